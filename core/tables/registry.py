"""The registry of tables, which `show`, `export`, the app and the Python API all read from.

To add a table, create a module in this package and add its name to `_TABLE_MODULES`:

    def _read_slice_sizes(query: TableQuery) -> Frames:
        rows = ((time_slice.day, len(time_slice.topics)) for time_slice in query.view.slices)
        yield build_frame({"slice": pl.Date, "topics": pl.Int64}, rows)

    TABLES = {"slice-sizes": TableDefinition(_read_slice_sizes)}
"""

from dataclasses import replace
from importlib import import_module

from topictide.core.errors import TopictideError
from topictide.core.storage.filters import build_equality_conditions, split_condition
from topictide.core.tables.query import Frames, TableDefinition, TableQuery

# Tables are listed and exported in this order.
_TABLE_MODULES = (
    "study_tables",
    "topic_tables",
    "post_tables",
    "diagnostic_tables",
    "sentiment_tables",
    "model_tables",
)

TABLES: dict[str, TableDefinition] = {
    name: definition
    for module_name in _TABLE_MODULES
    for name, definition in import_module(f"topictide.core.tables.{module_name}").TABLES.items()
}


def read_table(name: str, query: TableQuery) -> Frames:
    """Yield the table in one or more frames. An underscore in `name` stands for a hyphen.

    A condition of `query.where` selects posts if the table accepts that and it names one of their columns.
    Otherwise it selects rows of the result.
    """
    name = name.replace("_", "-")
    if name not in TABLES:
        raise TopictideError(f"There is no table '{name}'. The tables are {', '.join(TABLES)}.")
    definition = TABLES[name]
    _validate_options(name, definition, query)
    post_columns = _list_filterable_post_columns(definition, query)
    post_conditions = []
    row_conditions = []
    for condition in query.where:
        column, _ = split_condition(condition)
        if column.lower() in post_columns:
            post_conditions.append(condition)
        else:
            row_conditions.append(condition)
    description = f"the {name} table and its posts" if post_columns else f"the {name} table"
    for frame in definition.read(replace(query, where=tuple(post_conditions))):
        valid_columns = [*frame.columns, *(column for column in post_columns if column not in frame.columns)]
        predicates = build_equality_conditions(row_conditions, valid_columns, description)
        yield frame.filter(predicates) if predicates else frame


def _validate_options(name: str, definition: TableDefinition, query: TableQuery) -> None:
    if query.has_topic_filter and "topics" not in definition.accepted_options:
        raise TopictideError(f"The {name} table has no rows by topic. Leave out --consolidated and --theme.")
    for option in query.reading.list_options():
        if option.name not in definition.accepted_options and getattr(query.reading, option.name) != option.default:
            alternatives = [other for other in TABLES if option.name in TABLES[other].accepted_options]
            raise TopictideError(
                f"The {name} table takes no {option.flag}. Those that do are {', '.join(alternatives)}."
            )


def _list_filterable_post_columns(definition: TableDefinition, query: TableQuery) -> list[str]:
    """Return the lower-case names of the post columns that `query.where` may refer to."""
    if "posts" not in definition.accepted_options or not query.where:
        return []
    columns = [column.lower() for column in query.columns.names]
    if query.reading.by or definition.is_always_grouped:
        # The table's own `group` column takes precedence.
        return [column for column in columns if column != "group"]
    return columns
