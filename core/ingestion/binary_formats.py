"""Readers for Parquet files and Excel workbooks."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl

from topictide.core.config.run_options import LoadOptions
from topictide.core.errors import TopictideError
from topictide.core.ingestion.column_names import HEADER_SEARCH_ROWS, find_header, make_unique_names
from topictide.core.ingestion.containers import FileContents
from topictide.core.ingestion.raw_batch import LINE_COLUMN, RawBatch, drop_empty_rows, flatten_columns

PARQUET_MAGIC = b"PAR1"
WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Zip (xlsx, ods) and OLE (xls).


def read_parquet(contents: FileContents, batch_size: int) -> Iterator[RawBatch]:
    """Yield batches of at most `batch_size` rows. Raise OSError for a corrupt file."""
    # Imported lazily, so that other formats do not pay the import time.
    import pyarrow
    import pyarrow.parquet

    with _open_seekable(contents) as stream:
        try:
            file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
            line_number = 1
            for batch in file.iter_batches(batch_size, use_threads=False):
                rows = flatten_columns(pl.DataFrame(batch.rename_columns(make_unique_names(batch.schema.names))))
                yield RawBatch(_add_line_numbers(rows, line_number), "Parquet", rows.columns)
                line_number += batch.num_rows
        except (pyarrow.ArrowException, pl.exceptions.PolarsError, UnicodeError) as error:
            raise OSError(str(error).partition("\n")[0].rstrip(".")) from None


def read_sheets(contents: FileContents, options: LoadOptions, batch_size: int) -> Iterator[tuple[str, list[RawBatch]]]:
    """Yield the name and batches of each non-empty sheet.

    A whole sheet is held in memory, which Excel's limit of a million rows allows.
    """
    import fastexcel

    try:
        workbook = fastexcel.read_excel(contents.stream.read())
        for sheet_name in workbook.sheet_names:
            cells = pl.DataFrame(workbook.load_sheet(sheet_name, header_row=None, skip_rows=0, dtypes="string"))
            first_rows = [[cell or "" for cell in row] for row in cells.head(HEADER_SEARCH_ROWS).rows()]
            if not any(cell.strip() for row in first_rows for cell in row):
                continue
            header_row_count, column_names = find_header(first_rows, options)
            cells.columns = column_names
            rows = drop_empty_rows(_add_line_numbers(cells, 1).slice(header_row_count), len(column_names))
            part_name = contents.name if len(workbook.sheet_names) == 1 else f"Sheet {sheet_name} of {contents.name}"
            yield part_name, [RawBatch(chunk, "Excel", column_names) for chunk in rows.iter_slices(batch_size)]
    except fastexcel.FastExcelError:
        raise TopictideError(
            f"{contents.name} is damaged, has a password or is not a workbook. Unpack it, or save it as xlsx or CSV."
        ) from None


def _add_line_numbers(rows: pl.DataFrame, start: int) -> pl.DataFrame:
    return rows.with_columns(pl.int_range(start, start + rows.height, dtype=pl.Int64, eager=True).alias(LINE_COLUMN))


@contextmanager
def _open_seekable(contents: FileContents) -> Iterator[IO[bytes]]:
    """Provide `contents` with random access, through a temporary file if it is compressed."""
    if not contents.is_packed:
        yield contents.stream
        return
    with tempfile.TemporaryFile() as temporary_file:
        shutil.copyfileobj(contents.stream, temporary_file)
        yield temporary_file
