"""Assignment of the text, time, id and author roles to a file's columns.

The order of precedence is the user's options, a platform's mapping, conventional names, and then the values.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.ingestion.column_names import (
    AUTHOR_NAMES,
    ID_NAMES,
    TEXT_NAMES,
    TIME_NAMES,
    TIME_OF_DAY_NAMES,
    has_required_columns,
    normalise_column_name,
)
from topictide.core.ingestion.dates import is_date_column
from topictide.core.ingestion.platforms import PLATFORMS, FieldNames, Platform, detect_platform
from topictide.core.ingestion.raw_batch import RawBatch
from topictide.core.ingestion.sources import NoPostsError

_SAMPLE_SIZE = 200  # Rows whose values are inspected.
_MAX_LISTED_COLUMNS = 30
_MIN_PROSE_SCORE = 2  # For a text column without a conventional name; see _compute_prose_score.

# Normalised names of columns that describe something other than the post itself.
_UNRELATED_NAME = re.compile(r"user|author|account|profile|join|birth|retriev|collect|scrap|crawl|updat|edit|id$")
_AUTHOR_PROFILE_NAME = re.compile(r"(user|author|account|profile).*(desc|bio|name|location)")
# Conventional names that are also used for other data, so that the values must confirm them.
_AMBIGUOUS_TEXT_NAMES = ("status", "post", "tweet", "tweets", "comment")
_AMBIGUOUS_TIME_NAMES = ("data", "day")

_TIME_OF_DAY = r"^\s*(1899-12-3.|19[07]0-01-0[01])?[ T]?(上午|下午)?[0-9]{1,2}[:时点][0-9]{1,2}"
_ISO_MIDNIGHT = r"[ T]00:00:00(\.0+)?$"
# A boundary between two words, or two characters of a script that has no spaces.
_WORD_BOUNDARY = r"\pL\pM*[ ,.!?]+\pL|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}"


@dataclass(frozen=True)
class ColumnRoles:
    mapping: Platform  # With the field names as this file spells them.
    time_of_day: FieldNames  # A separate column for the time of day, if there is one.
    has_date_parts: bool  # Whether `mapping.time` is (year, month, day) rather than alternatives.
    is_id_guessed: bool  # Whether the id column came from neither the options nor a platform's mapping.


@dataclass(frozen=True)
class _TimeColumns:
    date: FieldNames
    time_of_day: FieldNames = ()
    has_date_parts: bool = False


def assign_roles(file_name: str, batch: RawBatch, options: LoadOptions, notes: list[str]) -> ColumnRoles:
    """Assign roles from a file's first `batch`. A role without a column is left empty; `check_roles` reports it."""
    platform = detect_platform(batch.columns) or _find_platform(batch.format)
    mapping = platform or Platform(batch.format, ())
    resolver = _ColumnResolver(file_name, batch)
    head = batch.rows.head(_SAMPLE_SIZE)
    sample = pl.DataFrame([head[column] for column in batch.columns if column in head])

    time = _TimeColumns(resolver.resolve_role("time", options.time_column, mapping.time))
    is_time_mapped = time.date and mapping.time
    if not is_time_mapped and set(time.date) <= set(sample.columns):
        time = _infer_time_columns(sample, time.date, notes)

    title: FieldNames = ()
    if not options.text_column:
        title = resolver.resolve_fields(mapping.title) or mapping.title
    text = resolver.resolve_role("text", options.text_column, mapping.text)
    if not text and title:
        text = _match_exact_names(sample.columns, TEXT_NAMES)[:1] or mapping.text
    elif not text:
        text = _infer_text_column(sample.drop(time.date, strict=False), notes)
    if not (options.text_column or platform) and text and normalise_column_name(text[0]) in ("body", "selftext"):
        title = _match_exact_names(sample.columns, ["title"])[:1]
    if text and set(title) & set(batch.columns):
        body_columns = " or ".join(column for column in text if column in batch.columns)
        notes.append(f"Text is {title[0]} followed by {body_columns}")

    id_fields = resolver.resolve_role("id", options.id_column, mapping.id)
    author = resolver.resolve_role("author", options.author_column, mapping.author)
    mapping = replace(
        mapping,
        text=text,
        title=title,
        time=time.date,
        id=id_fields or _match_exact_names(sample.columns, ID_NAMES)[:1],
        author=author or _match_exact_names(batch.columns, AUTHOR_NAMES)[:1],
        zone=resolver.resolve_fields(mapping.zone),
        original_author=resolver.resolve_fields(mapping.original_author),
        extras={name: column for name, field in mapping.extras.items() for column in resolver.resolve_fields([field])},
    )
    return ColumnRoles(mapping, time.time_of_day, time.has_date_parts, is_id_guessed=not id_fields)


def check_roles(file_name: str, batch: RawBatch, roles: ColumnRoles) -> None:
    """Raise NoPostsError unless `roles` has a text and a time column."""
    for role, fields in (("text", roles.mapping.text + roles.mapping.title), ("time", roles.mapping.time)):
        if not fields:
            raise NoPostsError(f"{file_name} has no {role} column. {_format_column_hint(batch, role)}")


def extract_time_of_day(column: pl.Expr) -> pl.Expr:
    # Spreadsheets store a time of day as a time on their epoch date.
    return column.str.replace(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T]", "").str.strip_chars()


def strip_midnight(column: pl.Expr) -> pl.Expr:
    return column.str.strip_chars().str.replace(_ISO_MIDNIGHT, "")


class _ColumnResolver:
    """Maps the field names of a platform, and the column names in options, to the columns of one file."""

    def __init__(self, file_name: str, batch: RawBatch) -> None:
        self._file_name = file_name
        self._batch = batch
        self._columns_by_lowercase = {column.lower(): column for column in (*batch.rows.columns, *batch.columns)}

    def resolve_fields(self, fields: Iterable[str]) -> FieldNames:
        """Return `fields` as the file spells them, or () if it has none of them."""
        # Absent fields are kept, since a platform's JSON may set them only in later records.
        columns = tuple(self._columns_by_lowercase.get(field.lower(), field) for field in fields)
        return columns if any(column.lower() in self._columns_by_lowercase for column in columns) else ()

    def resolve_role(self, role: str, specified_name: str | None, mapped_fields: FieldNames) -> FieldNames:
        """Return the column that the user specified for `role`, or else the platform's `mapped_fields`."""
        mapped_columns = self.resolve_fields(mapped_fields)
        if specified_name is None:
            return mapped_columns
        column = self._find_specified_column(role, specified_name)
        # Specifying one of the mapped fields keeps the others, which have the full texts and the originals' ids.
        return mapped_columns if column in mapped_columns else (column,)

    def _find_specified_column(self, role: str, name: str) -> str:
        columns = list(self._columns_by_lowercase.values())
        if name in columns:
            return name
        if matches := _match_exact_names(columns, [normalise_column_name(name)]):
            return matches[0]
        # A file that evidently has posts must not be skipped because of a wrong option.
        error_type = TopictideError if has_required_columns(self._batch.columns, LoadOptions()) else NoPostsError
        raise error_type(f"{self._file_name} has no column '{name}'. {_format_column_hint(self._batch, role)}")


def _find_platform(name: str) -> Platform | None:
    return next((platform for platform in PLATFORMS if platform.name == name), None)


def _format_column_hint(batch: RawBatch, role: str) -> str:
    listing = ", ".join(column[:40] for column in batch.columns[:_MAX_LISTED_COLUMNS])
    if len(batch.columns) > _MAX_LISTED_COLUMNS:
        listing += " and more"
    if not listing:
        return "It holds no JSON objects."
    return f"Its columns are {listing}. Choose one with --{role}-column."


def _match_exact_names(columns: list[str], names: Iterable[str]) -> FieldNames:
    """Return the first column for each of the normalised `names`, in the order of `names`."""
    columns_by_name = {normalise_column_name(column): column for column in reversed(columns)}
    return tuple(columns_by_name[name] for name in names if name in columns_by_name)


def _match_similar_names(columns: list[str], names: tuple[str, ...]) -> FieldNames:
    """Return the exact matches of `names`, then nested (`data.text`) and qualified (`Date (UTC)`) ones."""
    base_names = {column: normalise_column_name(re.sub(r"^.*\.|[(\[].*", "", column)) for column in columns}
    similar_columns = [column for name in names for column, base_name in base_names.items() if base_name == name]
    return tuple(dict.fromkeys([*_match_exact_names(columns, names), *_drop_unrelated_columns(similar_columns)]))


def _drop_unrelated_columns(columns: list[str]) -> list[str]:
    return [column for column in columns if not _UNRELATED_NAME.search(normalise_column_name(column))]


def _get_non_null_strings(values: pl.Series) -> pl.Series:
    return values.cast(pl.String, strict=False).drop_nulls()


def _has_majority_match(values: pl.Series, pattern: str) -> bool:
    strings = _get_non_null_strings(values)
    return 2 * strings.str.contains(pattern).sum() > len(strings)


def _is_time_of_day_column(values: pl.Series) -> bool:
    if not _has_majority_match(values, _TIME_OF_DAY):
        return False
    # A spreadsheet's epoch date is invalidated, so that it does not count as a date.
    return not is_date_column(_get_non_null_strings(values).str.replace("^(1899|19[07]0)-", "x"))


def _is_date_only_column(values: pl.Series) -> bool:
    """Return whether the dates in `values` are too short to include a time of day, and are not Unix times."""
    return _has_majority_match(values, r"^.{6,10}$") and not _has_majority_match(values, "^[0-9]+$")


def _has_time_of_day(values: pl.Series) -> bool:
    stripped_values = values.to_frame().select(strip_midnight(pl.first().cast(pl.String))).to_series()
    return _has_majority_match(stripped_values, "[0-9]:[0-9]|^[0-9]{9}")


def _infer_time_columns(sample: pl.DataFrame, specified: FieldNames, notes: list[str]) -> _TimeColumns:
    """Find the date columns, unless `specified` has one, and a time-of-day column if the dates need it."""
    time_of_day_columns = tuple(
        column
        for column in _match_similar_names(sample.columns, TIME_OF_DAY_NAMES)
        if _is_time_of_day_column(sample[column])
    )
    date_columns = specified
    if set(specified) <= set(time_of_day_columns):  # Nothing is specified, or only a time of day.
        similar_columns = _match_similar_names(sample.columns, TIME_NAMES)
        candidates = [column for column in similar_columns if column not in time_of_day_columns]
        date_parts = _match_exact_names(sample.columns, ["year", "month", "day"])
        if len(date_parts) == 3 and set(candidates) <= set(date_parts):
            return _TimeColumns(date_parts, time_of_day_columns[:1], has_date_parts=True)
        date_columns = _infer_date_column(sample, candidates, notes)
    if date_columns and time_of_day_columns and not _has_time_of_day(sample[date_columns[0]]):
        notes.append(f"Time is {date_columns[0]} and {time_of_day_columns[0]} together")
        return _TimeColumns(date_columns, time_of_day_columns[:1])
    return _TimeColumns(date_columns)


def _infer_date_column(sample: pl.DataFrame, candidates: list[str], notes: list[str]) -> FieldNames:
    """Return one column or (). `candidates` have conventional names, in order of preference."""
    if len(candidates) == 1 and normalise_column_name(candidates[0]) not in _AMBIGUOUS_TIME_NAMES:
        return (candidates[0],)
    if date_columns := [column for column in candidates if is_date_column(sample[column])]:
        # A full timestamp is preferred to a date.
        return (min(date_columns, key=lambda column: _is_date_only_column(sample[column])),)
    date_columns = [column for column in _drop_unrelated_columns(sample.columns) if is_date_column(sample[column])]
    date_columns = date_columns or candidates[:1]
    if len(date_columns) != 1:
        return ()
    notes.append(f"Took {date_columns[0]} for the time, by its values")
    return (date_columns[0],)


def _compute_prose_score(values: pl.Series) -> float:
    """Return the mean number of word boundaries in a value."""
    return float(_get_non_null_strings(values).str.count_matches(_WORD_BOUNDARY).sum()) / max(len(values), 1)


def _infer_text_column(sample: pl.DataFrame, notes: list[str]) -> FieldNames:
    """Return one column, or () if none clearly contains the text."""
    candidates = _match_similar_names(sample.columns, TEXT_NAMES)
    if len(candidates) == 1 and normalise_column_name(candidates[0]) not in _AMBIGUOUS_TEXT_NAMES:
        return candidates
    post_columns = [name for name in sample.columns if not _AUTHOR_PROFILE_NAME.search(normalise_column_name(name))]
    scores = {
        column: _compute_prose_score(sample[column])
        for column in (*post_columns, *candidates)
        if normalise_column_name(column) not in AUTHOR_NAMES
    }
    max_score = max(scores.values(), default=0)
    for column in candidates:
        if scores[column] >= max_score / 4:
            return (column,)
    top_columns = [column for column, score in scores.items() if score > max_score / 2]
    if max_score < _MIN_PROSE_SCORE or len(top_columns) > 1:
        return ()
    notes.append(f"Took {top_columns[0]} for the text, by its values")
    return (top_columns[0],)
