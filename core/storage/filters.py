"""The --where, --match and --exclude options, translated to polars expressions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import polars as pl

from topictide.core.config.run_options import SelectionOptions
from topictide.core.errors import TopictideError


def split_condition(condition: str) -> tuple[str, str]:
    """Split COLUMN=VALUE into the column name and the lower-case value."""
    name, _, value = condition.partition("=")
    return name.strip(), value.strip().lower()


def resolve_column_name(name: str, columns: Sequence[str], table_description: str, flag: str = "--where") -> str:
    """Return the column that `name` refers to. An exact match takes precedence over a case-insensitive one."""
    by_name = {column.lower(): column for column in columns} | {column: column for column in columns}
    if not (column := by_name.get(name) or by_name.get(name.lower())):
        raise TopictideError(f"{flag} names '{name}', but the columns of {table_description} are {', '.join(columns)}.")
    return column


def build_equality_conditions(
    conditions: Iterable[str], columns: Sequence[str], table_description: str
) -> list[pl.Expr]:
    """Return one case-insensitive expression for each column in `conditions`. It matches any of the column's values."""
    values_by_column: dict[str, list[str]] = defaultdict(list)
    for name, value in map(split_condition, conditions):
        values_by_column[resolve_column_name(name, columns, table_description)].append(value)
    return [
        pl.selectors.by_name(column)
        .as_expr()
        .cast(pl.String)
        .fill_null("")
        .str.strip_chars()
        .str.to_lowercase()
        .is_in(values)
        for column, values in values_by_column.items()
    ]


def build_text_conditions(selection: SelectionOptions) -> list[pl.Expr]:
    """Return the expressions for --match and --exclude. An invalid pattern raises `TopictideError`."""
    conditions = []
    if selection.match:
        conditions.append(_build_pattern_condition(selection.match, "--match"))
    if selection.exclude:
        conditions.append(~_build_pattern_condition(selection.exclude, "--exclude"))
    return conditions


def _build_pattern_condition(pattern: str, flag: str) -> pl.Expr:
    condition = pl.col("text").str.contains(f"(?i){pattern}")
    try:
        pl.DataFrame({"text": [""]}).select(condition)
    except pl.exceptions.PolarsError as error:
        causes = (line.removeprefix("error: ") for line in str(error).splitlines() if line.startswith("error: "))
        cause = next(causes, "it is too large")
        raise TopictideError(f"{flag} '{pattern}' is not a usable regular expression: {cause}.") from None
    return condition
