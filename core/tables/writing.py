"""Tables as CSV, JSON and Excel workbooks."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from topictide.core.config.paths import expand_user_path
from topictide.core.errors import TopictideError, translate_os_errors
from topictide.core.labels.sheets import FORMULA_START
from topictide.core.storage.files import replace_atomically, replace_text

_MAX_WORKBOOK_ROWS = 2**20 - 1
_TEXT_COLUMN_WIDTH = 24  # in characters


def _format_times(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.selectors.datetime().dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z"))


def format_csv(frames: Iterable[pl.DataFrame]) -> Iterator[str]:
    """Yield one CSV document in chunks. Text that a spreadsheet would read as a formula gets a leading apostrophe."""
    text = pl.selectors.string()
    is_formula = text.str.contains(f"^{FORMULA_START}") & ~text.str.contains(r"^[+-]\d+(\.\d+)?$")
    escaped_text = pl.when(is_formula).then("'" + text).otherwise(text).name.keep()
    for index, frame in enumerate(frames):
        escaped_names = {name: f"'{name}" for name in frame.columns if re.match(FORMULA_START, name)}
        yield _format_times(frame.with_columns(escaped_text)).rename(escaped_names).write_csv(include_header=index == 0)


def write_spreadsheet(path: Path, frames: Iterable[pl.DataFrame]) -> None:
    """Create a file atomically: a workbook if `path` ends in .xlsx, and otherwise CSV."""
    with translate_os_errors():
        path = expand_user_path(path)
        if path.exists():
            raise TopictideError(f"{path} exists already. Name a new file.")
        if path.suffix.lower() == ".xlsx":
            _write_workbook(path, frames)
        else:
            # Without the byte-order mark, Excel misreads everything but ASCII.
            replace_text(path, chain("\ufeff", format_csv(frames)))


def _write_workbook(path: Path, frames: Iterable[pl.DataFrame]) -> None:
    import xlsxwriter

    with replace_atomically(path) as file, xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        worksheet = workbook.add_worksheet()
        text_format = workbook.add_format({"num_format": "@"})
        # The default handler of strings turns some into formulas and links.
        worksheet.add_write_handler(str, type(worksheet).write_string)
        worksheet.freeze_panes(1, 0)
        row_count = 0
        for frame in map(_format_times, frames):
            if row_count + len(frame) > _MAX_WORKBOOK_ROWS:
                raise TopictideError(f"A workbook holds at most {_MAX_WORKBOOK_ROWS:,} rows. Name a .csv file.")
            for column_index, column in enumerate(frame):
                if column.dtype == pl.String:
                    # In a text column, Excel does not convert a typed label such as 9/11 to a date.
                    worksheet.set_column(column_index, column_index, _TEXT_COLUMN_WIDTH, text_format)
                worksheet.write(0, column_index, column.name)
                worksheet.write_column(
                    row_count + 1, column_index, column.fill_nan(None) if column.dtype.is_float() else column
                )
            row_count += len(frame)


def format_json(frames: Iterable[pl.DataFrame]) -> Iterator[str]:
    """Yield one JSON array in chunks, with one object on each line."""
    is_empty = True
    for frame in frames:
        if len(frame):
            prefix = "[\n" if is_empty else ",\n"
            yield prefix + _format_times(frame).write_ndjson().removesuffix("\n").replace("\n", ",\n")
            is_empty = False
    yield "[]\n" if is_empty else "\n]\n"
