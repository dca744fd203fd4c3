"""Format detection, and dispatch of each file, zip member and sheet to the reader of its format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from topictide.core.config.run_options import LoadOptions
from topictide.core.ingestion.binary_formats import PARQUET_MAGIC, WORKBOOK_MAGICS, read_parquet, read_sheets
from topictide.core.ingestion.containers import FileContents, open_contents
from topictide.core.ingestion.decoding import TextDecoder
from topictide.core.ingestion.delimited import read_delimited
from topictide.core.ingestion.json_reader import read_json
from topictide.core.ingestion.json_splitting import JSON_START, OBJECT_LINE
from topictide.core.ingestion.raw_batch import RawBatch


@dataclass(frozen=True)
class BatchLimits:
    block_bytes: int  # Bytes of a text file that are read at a time.
    row_count: int  # The target size of a batch. Batches of a text file are whole blocks, so they can be larger.


@dataclass(frozen=True)
class FilePart:
    """A sequence of rows with one set of columns: a file, a zip member or a sheet."""

    name: str  # For messages.
    batches: Iterable[tuple[RawBatch, int]]  # (non-empty batch, bytes of the file on disk read so far)


def read_parts(
    path: Path, member: str | None, options: LoadOptions, limits: BatchLimits, notes: list[str]
) -> Iterator[FilePart]:
    """Yield the parts of `path`, or of its zip member `member`. Consume each part before requesting the next.

    Messages for the user about how the file was read are appended to `notes`.
    """
    with open_contents(path, member) as contents:
        parts: Iterable[tuple[str, Iterable[RawBatch]]]
        if contents.head.startswith(PARQUET_MAGIC):
            parts = [(contents.name, read_parquet(contents, limits.row_count))]
        elif contents.head.startswith(WORKBOOK_MAGICS):
            parts = read_sheets(contents, options, limits.row_count)
        else:
            parts = [(contents.name, _coalesce_batches(_read_text(contents, options, limits, notes), limits))]
        for name, batches in parts:
            yield FilePart(name, ((batch, contents.get_bytes_read()) for batch in batches if len(batch.rows)))


def _read_text(
    contents: FileContents, options: LoadOptions, limits: BatchLimits, notes: list[str]
) -> Iterator[RawBatch]:
    decoder = TextDecoder(contents, options.encoding, limits.block_bytes, notes)
    blocks = decoder.iter_blocks()
    first_block = next(blocks)
    # A fragment of a JSON Lines stream may start in the middle of a line.
    second_line_start = first_block.find(b"\n") + 1
    if JSON_START.match(first_block) or OBJECT_LINE.match(first_block, second_line_start):
        yield from read_json(decoder, first_block, blocks, options)
    else:
        yield from read_delimited(decoder, first_block, blocks, options)


def _coalesce_batches(batches: Iterator[RawBatch], limits: BatchLimits) -> Iterator[RawBatch]:
    """Concatenate small batches: a block of JSON tweets has few rows, and each batch has a fixed cost."""
    pending: list[RawBatch] = []
    row_count = 0
    byte_count = 0.0
    for batch in batches:
        pending.append(batch)
        row_count += len(batch.rows)
        byte_count += batch.rows.estimated_size()
        if row_count >= limits.row_count or byte_count >= 4 * limits.block_bytes:
            yield _concatenate_batches(pending)
            pending = []
            row_count = 0
            byte_count = 0.0
    if pending:
        yield _concatenate_batches(pending)


def _concatenate_batches(batches: list[RawBatch]) -> RawBatch:
    columns = list(dict.fromkeys(column for batch in batches for column in batch.columns))
    return replace(batches[-1], columns=columns, rows=pl.concat([batch.rows for batch in batches], how="diagonal"))
