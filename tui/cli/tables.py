"""Printing tables as aligned text, CSV or JSON."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import polars as pl
from rich.cells import cell_len, set_cell_size

from topictide.core import Study
from topictide.core.storage.runs import find_run, list_runs
from topictide.core.tables.registry import TABLES
from topictide.core.tables.writing import format_csv, format_json
from topictide.tui.cli.progress import print_messages, show_progress
from topictide.tui.sanitizing import sanitize_line, sanitize_text

_MAX_COLUMN_WIDTH = 100
# A text column is never narrowed below this to fit the terminal.
_MIN_TRUNCATED_COLUMN_WIDTH = 24
_WIDTH_SAMPLE_ROW_COUNT = 2000
_COLUMN_SEPARATOR = "  "
_MAX_REMARKS = 8


def show_table(study: Study, table_name: str, output_format: str, options: dict[str, Any]) -> None:
    """Implement `topictide show`. `options` are keyword arguments of `Study.frames`."""
    remarks: list[str] = []
    with show_progress() as report_progress:
        frames = study.frames(table_name, remarks=remarks, progress=report_progress, **options)
        first_frame = next(frames)
    print_table(chain([first_frame], frames), output_format)
    print_messages(*remarks[:_MAX_REMARKS])
    if TABLES[table_name.replace("_", "-")].is_per_run and list_runs(study.catalogue):
        run = find_run(study.catalogue, options["run"])
        prefix = f"Run {run.number} is not finished"
        if run.status != "finished" and not any(remark.startswith(prefix) for remark in remarks):
            sys.stderr.write(f"{prefix}, so this table covers only its first slices.\n")


def print_table(frames: Iterable[pl.DataFrame], output_format: str) -> None:
    """Write `frames` to standard output as one table. `output_format` is "table", "csv" or "json"."""
    is_terminal = sys.stdout.isatty()
    if output_format == "csv":
        chunks = format_csv(frames)
    elif output_format == "json":
        chunks = format_json(frames)
    else:
        chunks = _format_aligned(frames, shutil.get_terminal_size().columns if is_terminal else None)
    for chunk in chunks:
        # A file or a pipe receives the posts unchanged, and as UTF-8 whatever the locale.
        sys.stdout.buffer.write((sanitize_text(chunk) if is_terminal else chunk).encode())
    sys.stdout.buffer.flush()


def _format_aligned(frames: Iterable[pl.DataFrame], terminal_width: int | None) -> Iterator[str]:
    """Yield aligned text, with widths taken from the first rows. Cells are truncated only with a `terminal_width`."""
    widths: list[int] = []
    header: list[str] = []
    truncate = bool(terminal_width)
    for frame in frames:
        header = [sanitize_line(name) for name in frame.columns]
        rows = [list(map(_format_cell, row)) for row in frame.rows()]
        if rows and not widths:
            rows.insert(0, header)
            widths = _compute_column_widths(rows[: 1 + _WIDTH_SAMPLE_ROW_COUNT], frame.dtypes, terminal_width)
        numeric_flags = [dtype.is_numeric() for dtype in frame.dtypes]
        lines = []
        for row in rows:
            cells = (
                _align_cell(text, width, is_numeric=is_numeric, truncate=truncate)
                for text, width, is_numeric in zip(row, widths, numeric_flags, strict=True)
            )
            lines.append(_COLUMN_SEPARATOR.join(cells).rstrip() + "\n")
        yield "".join(lines)
    if not widths:
        yield _COLUMN_SEPARATOR.join(header) + "\n"


def _compute_column_widths(rows: list[list[str]], dtypes: list[pl.DataType], terminal_width: int | None) -> list[int]:
    """Return each column's width, after narrowing the widest text columns until a row fits `terminal_width`."""
    widths = [min(_MAX_COLUMN_WIDTH, max(map(cell_len, column))) for column in zip(*rows, strict=True)]
    text_indices = [index for index, dtype in enumerate(dtypes) if dtype == pl.String]
    if not terminal_width or not text_indices:
        return widths
    available_width = terminal_width - len(_COLUMN_SEPARATOR) * (len(widths) - 1)
    while sum(widths) > available_width:
        widest_index = max(text_indices, key=lambda index: widths[index])
        if widths[widest_index] <= _MIN_TRUNCATED_COLUMN_WIDTH:
            break
        widths[widest_index] -= 1
    return widths


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) >= 0.01 or not value else f"{value:.2g}"
    return sanitize_line(value)


def _align_cell(text: str, width: int, *, is_numeric: bool, truncate: bool) -> str:
    if is_numeric:
        return text.rjust(width)
    padding_width = width - cell_len(text)
    if truncate and padding_width < 0:
        return set_cell_size(text, width - 1) + "…"
    return text + " " * padding_width
