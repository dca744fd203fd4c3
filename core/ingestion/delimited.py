"""The reader for CSV and TSV, with detection of the separator, the header and the quoting style."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import polars as pl

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.ingestion.column_names import (
    HEADER_SEARCH_ROWS,
    find_header,
    has_required_columns,
    make_unique_names,
)
from topictide.core.ingestion.csv_quoting import CsvRowBoundaries, count_cells, find_row_boundaries
from topictide.core.ingestion.decoding import MAX_RECORD_BYTES, TextDecoder, make_record_size_error, skip_lines
from topictide.core.ingestion.raw_batch import (
    LINE_COLUMN,
    MALFORMED_COLUMN,
    SHORT_ROW_COLUMN,
    RawBatch,
    drop_empty_rows,
    make_excerpt,
)
from topictide.core.ingestion.sources import NoPostsError

MAX_COLUMN_COUNT = 5000

_SEPARATORS = ",\t;|"
_HEAD_BYTES = 120_000  # Searched for the header. Below the csv module's field size limit.
_MAX_OVERFLOW_COLUMNS = 32  # Cells beyond the header's width that are checked for content.
_DOS_END_OF_FILE = b"\x1a"
_QUOTE_PLACEHOLDER = "\x1a"  # Replaces literal quotes while polars parses a block.


@dataclass(frozen=True)
class _Header:
    separator: str
    column_names: list[str]
    line_count: int  # Lines before the first post.
    has_padding: bool  # Whether a space follows the separator.


@dataclass(frozen=True)
class _HeadSample:
    """The first rows of a file, parsed with one candidate separator."""

    separator: str
    rows: list[list[str]]
    last_line_numbers: list[int]  # Of each row, from 1.


def read_delimited(
    decoder: TextDecoder, first_block: bytes, remaining_blocks: Iterator[bytes], options: LoadOptions
) -> Iterator[RawBatch]:
    """Yield a batch of string columns for each block that completes a row."""
    header = _read_header(decoder.name, first_block, options)
    format_name = "TSV" if header.separator == "\t" else "CSV"
    data_start = skip_lines(first_block, header.line_count)
    blocks = _normalise_quoting(chain([first_block[data_start:]], remaining_blocks), header)
    line_number = header.line_count + 1
    incomplete_row = b""
    block: bytes | None = next(blocks)
    while block is not None:
        next_block = next(blocks, None)
        is_final = next_block is None
        block = incomplete_row + block.removesuffix(_DOS_END_OF_FILE)
        if is_final and not block.endswith(b"\n"):
            block += b"\n"
        boundaries = find_row_boundaries(block, ord(header.separator), len(header.column_names), is_final)
        if len(boundaries.row_ends):
            incomplete_row = block[boundaries.row_ends[-1] + 1 :]
            rows = _parse_block(decoder.name, block, boundaries, header, line_number)
            yield RawBatch(rows, format_name, header.column_names, decoder.encoding)
            line_number += int(boundaries.last_line_indices[-1]) + 1
        else:
            incomplete_row = block
        if len(incomplete_row) > MAX_RECORD_BYTES:
            raise make_record_size_error(decoder.name, line_number)
        block = next_block


def _read_header(file_name: str, first_block: bytes, options: LoadOptions) -> _Header:
    head = first_block[:_HEAD_BYTES].decode(errors="ignore").replace("\r", "")
    if len(first_block) > _HEAD_BYTES and "\n" not in head:
        raise NoPostsError(
            f"{file_name} starts with a line over {_HEAD_BYTES // 1000} kB, not a header. Save one post a line."
        )
    separators = _SEPARATORS
    # Excel's "sep=;" line is blanked rather than removed, which preserves line numbers.
    if declaration := re.match(r'"?sep=([ -~\t])"?[,;\t]*\n', head, re.IGNORECASE):
        separators = declaration[1]
        head = "\n" + head[declaration.end() :]
    sample = _detect_separator(head, separators, options)
    if not any(cell.strip() for row in sample.rows for cell in row):
        raise NoPostsError(f"{file_name} is empty. Give a file with posts in it.")
    header_row_count, column_names = find_header(sample.rows, options)
    if len(column_names) > MAX_COLUMN_COUNT:
        raise NoPostsError(f"{file_name} has more than {MAX_COLUMN_COUNT:,} columns. Save it with one post a row.")
    if _has_unnamed_row_numbers(sample.rows[header_row_count:], len(column_names)):
        column_names = make_unique_names(["", *column_names])
    line_count = sample.last_line_numbers[header_row_count - 1] if header_row_count else 0
    header_line = head.split("\n", line_count)[max(line_count - 1, 0)]
    return _Header(sample.separator, column_names, line_count, has_padding=f"{sample.separator} " in header_line[:500])


def _detect_separator(head: str, separators: str, options: LoadOptions) -> _HeadSample:
    """Parse `head` with the first separator that gives a header, or else the one with the most rows of equal width."""
    samples = []
    for separator in separators:
        reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        sample = _HeadSample(separator, [], [])
        for row in islice(reader, HEADER_SEARCH_ROWS):
            sample.rows.append(row)
            sample.last_line_numbers.append(reader.line_num)
        if any(has_required_columns(row, options) for row in sample.rows):
            return sample
        samples.append(sample)
    return max(samples, key=_count_equal_width_rows)


def _count_equal_width_rows(sample: _HeadSample) -> int:
    row_counts_by_width = Counter(len(row) for row in sample.rows if len(row) > 1)
    return max(row_counts_by_width.values(), default=0)


def _has_unnamed_row_numbers(data_rows: list[list[str]], column_count: int) -> bool:
    """Return whether each row starts with a row number that has no header cell, as in files written by R."""
    # The last row may be truncated.
    rows = [row for row in data_rows[:-1] or data_rows if row]
    return bool(rows) and all(len(row) == column_count + 1 and row[0].isdigit() and row[-1] for row in rows)


def _normalise_quoting(blocks: Iterator[bytes], header: _Header) -> Iterator[bytes]:
    """Convert backslash-escaped quotes (Spark, MySQL) and space-padded quoted cells to standard CSV."""
    separator = re.escape(header.separator).encode()
    escaped_quote = re.compile(rb'\\"[^"\r\n%s]' % separator)
    quoted_cell = re.compile(rb'(?:^|(?<=%s)) *("(?:[^"]|"")*+") *(?=%s|\r?$)' % (separator, separator), re.MULTILINE)
    doubled_quote = re.compile(rb'""(?<=\w"")')
    has_backslash_escapes = None  # Unknown until a block has an escaped quote in either style.
    for block in blocks:
        if has_backslash_escapes is None:
            if doubled_quote.search(block):
                has_backslash_escapes = False
            elif b"\\" in block and escaped_quote.search(block):
                has_backslash_escapes = re.search(rb'[%s\n]"' % separator, block) is not None
        if has_backslash_escapes:
            block = b"\\".join(segment.replace(b'\\"', b'""') for segment in block.split(b"\\\\"))
        yield quoted_cell.sub(rb"\1", block) if header.has_padding else block


def _parse_block(
    file_name: str, block: bytes, boundaries: CsvRowBoundaries, header: _Header, first_line_number: int
) -> pl.DataFrame:
    """Return the complete, non-empty rows of `block`, with the line, malformed and short-row columns."""
    data = block[: boundaries.row_ends[-1] + 1]
    literal_quotes = boundaries.literal_quotes[boundaries.literal_quotes < len(data)]
    if len(literal_quotes):
        masked_data = np.frombuffer(data, np.uint8).copy()
        masked_data[literal_quotes] = ord(_QUOTE_PLACEHOLDER)
        data = masked_data.tobytes()

    row_count = len(boundaries.row_ends)
    column_count = len(header.column_names)
    rows = None
    if data.count(header.separator.encode(), 0, boundaries.row_ends[0]) < MAX_COLUMN_COUNT:
        rows = _parse_cells(data, header.column_names, header.separator, row_count, is_ragged=False)
    # Cells are counted only if a row may be too long or too short.
    cell_counts = np.full(row_count, column_count)
    if rows is None or rows.to_series(-1).has_nulls():
        cell_counts = count_cells(data, boundaries, ord(header.separator))
    overflow_columns = []
    if rows is None:
        overflow_count = min(int(cell_counts.max()) - column_count, _MAX_OVERFLOW_COLUMNS)
        overflow_columns = [f"\x01{index}" for index in range(overflow_count)]
        rows = _parse_cells(data, header.column_names + overflow_columns, header.separator, row_count, is_ragged=True)
    if rows is None:
        raise TopictideError(
            f"{file_name} has quotes that cannot be matched, after line {first_line_number:,}. Save it again as CSV."
        )
    if len(literal_quotes):
        rows = rows.select(pl.all().str.replace_all(_QUOTE_PLACEHOLDER, '"', literal=True))

    line_numbers = np.append(0, boundaries.last_line_indices[:-1] + 1) + first_line_number
    internal_columns = [
        pl.Series(LINE_COLUMN, line_numbers, dtype=pl.Int64),
        _make_overflow_excerpts(rows, overflow_columns, block, boundaries).alias(MALFORMED_COLUMN),
        pl.Series(SHORT_ROW_COLUMN, cell_counts < column_count),
    ]
    return drop_empty_rows(rows.hstack(internal_columns), column_count + len(overflow_columns)).drop(overflow_columns)


def _parse_cells(
    data: bytes, column_names: list[str], separator: str, row_count: int, is_ragged: bool
) -> pl.DataFrame | None:
    """Parse `data` with polars. Return None unless it has `row_count` rows, none too wide unless `is_ragged`."""
    parsed_row_count = row_count
    if is_ragged:
        # polars skips leading blank lines and takes the width from the first row, so a full-width row is prepended.
        data = (separator.join("x" * len(column_names)) + "\n").encode() + data
        parsed_row_count += 1
    schema = dict.fromkeys(column_names, pl.String)
    try:
        cells = pl.read_csv(data, has_header=False, schema=schema, separator=separator, truncate_ragged_lines=is_ragged)
    except pl.exceptions.PolarsError:
        return None
    return cells.tail(row_count) if len(cells) == parsed_row_count else None


def _make_overflow_excerpts(
    rows: pl.DataFrame, overflow_columns: list[str], block: bytes, boundaries: CsvRowBoundaries
) -> pl.Series:
    """Return an excerpt for each row with content in `overflow_columns`, and null for the others."""
    excerpts = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    if not overflow_columns:
        return excerpts
    indices = rows.select(pl.any_horizontal(pl.col(overflow_columns).str.contains(r"\S"))).to_series().arg_true()
    row_starts = np.append(0, boundaries.row_ends + 1)
    values = [make_excerpt(block[row_starts[index] : boundaries.row_ends[index]]) for index in indices]
    return excerpts.scatter(indices, pl.Series(values, dtype=pl.String))
