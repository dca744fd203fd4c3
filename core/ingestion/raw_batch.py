"""The output of every format reader: a file's own columns, before roles are assigned to them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from topictide.core.ingestion.platforms import REFERENCES_FIELD, RETWEETED_PREFIX

# Internal columns. Control characters are removed from a file's own column names, so these cannot collide.
LINE_COLUMN = "\x01line"  # The record's line, row or item number, from 1.
MALFORMED_COLUMN = "\x01broken"  # An excerpt of a record that cannot be parsed, otherwise null.
SHORT_ROW_COLUMN = "\x01short"  # True for a row with fewer cells than the header.
PRIVATE_COLUMN = "\x01private"  # True for a record that its reader detected as private.
INTERNAL_COLUMNS = (LINE_COLUMN, MALFORMED_COLUMN, SHORT_ROW_COLUMN, PRIVATE_COLUMN)

EXCERPT_LENGTH = 120  # Characters.


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows of one file, zip member or sheet."""

    rows: pl.DataFrame
    format: str
    columns: list[str]  # All columns of the file; `rows` may omit those that are not needed.
    encoding: str | None = None


def make_excerpt(record: bytes) -> str:
    # A character is at most 4 bytes of UTF-8.
    return record[: 4 * EXCERPT_LENGTH].decode(errors="replace").strip()[:EXCERPT_LENGTH]


def drop_empty_rows(rows: pl.DataFrame, column_count: int) -> pl.DataFrame:
    """Remove the rows whose first `column_count` cells are all null or whitespace."""
    # Fast path: blank strings sort first, so a non-blank minimum means that no row is empty.
    first_column = rows.to_series()
    minimum = first_column.min()
    if not first_column.has_nulls() and isinstance(minimum, str) and minimum.strip():
        return rows
    return rows.filter(pl.any_horizontal(pl.nth(index).str.contains(r"\S") for index in range(column_count)))


def flatten_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert nested fields to columns such as `user.name`, as JSON-to-CSV converters do."""
    return pl.DataFrame({leaf.name: leaf for column in rows for leaf in _iter_leaf_columns(column)})


def _iter_leaf_columns(column: pl.Series) -> Iterator[pl.Series]:
    """Yield the scalar columns within `column`, omitting those that cannot be cast to strings."""
    if isinstance(column.dtype, pl.Struct):
        for field in column.struct.unnest():
            yield from _iter_leaf_columns(field.alias(f"{column.name}.{field.name}"))
    elif isinstance(column.dtype, pl.List):
        item_type = column.dtype.inner
        if isinstance(item_type, pl.Struct) and "type" in item_type.to_schema() and column.name == REFERENCES_FIELD:
            retweeted = column.list.filter(pl.element().struct.field("type") == "retweeted").list.first()
            yield from _iter_leaf_columns(retweeted.alias(RETWEETED_PREFIX.rstrip(".")))
        elif item_type == pl.String:
            yield column.list.join(" ")
    elif column.dtype == pl.Binary:
        with suppress(pl.exceptions.ComputeError):
            yield column.cast(pl.String)
    elif not column.dtype.is_nested() and column.dtype != pl.Duration:
        yield column
