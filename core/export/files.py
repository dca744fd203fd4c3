"""Writing export files through a staging directory: a failed export leaves nothing, and overwriting is opt-in."""

import hashlib
import os
import shutil
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from topictide.core.errors import TopictideError
from topictide.core.export.style import MISSING_FONT_WARNING, FigureDefinition, render_figure
from topictide.core.storage.files import create_directory, generate_file_name, rename_durably, sync_directory, sync_file
from topictide.core.tables.writing import write_spreadsheet

# A staging directory's name is this prefix, a hash of the host name, the process id and a random suffix.
_STAGING_PREFIX = ".topictide-export-"
_REMOTE_STAGING_TIMEOUT_SECONDS = 24 * 3600


def require_paths_absent(directory: Path, relative_paths: Iterable[str | Path], advice: str) -> None:
    """Raise `TopictideError`, with a message that ends in `advice`, if any of `relative_paths` exists."""
    for relative_path in relative_paths:
        if os.path.lexists(directory / relative_path):
            raise TopictideError(f"{directory / relative_path} exists already. {advice}")


@contextmanager
def stage_directory(output_directory: Path, *, overwrite: bool, advice: str) -> Iterator[Path]:
    """Yield a hidden directory, whose files are moved into `output_directory` only if the block raises no exception.

    Without `overwrite`, a file that already exists is an error, whose message ends in `advice`.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise TopictideError(f"{output_directory} is a file. Name a folder.")
    parent_directory = output_directory if output_directory.is_dir() else output_directory.resolve().parent
    create_directory(parent_directory)
    _remove_abandoned_staging_directories(parent_directory)
    staging_directory = parent_directory / f"{_get_local_staging_prefix()}{os.getpid()}-{generate_file_name()}"
    staging_directory.mkdir()
    try:
        yield staging_directory
        _commit_staged_files(staging_directory, output_directory, overwrite=overwrite, advice=advice)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _commit_staged_files(staging_directory: Path, output_directory: Path, *, overwrite: bool, advice: str) -> None:
    file_paths = sorted(path.relative_to(staging_directory) for path in staging_directory.rglob("*") if path.is_file())
    subdirectories = sorted({path.parent for path in file_paths} - {Path()})
    for path in file_paths:
        sync_file(staging_directory / path)

    if not output_directory.exists():
        for directory in (*subdirectories, Path()):
            sync_directory(staging_directory / directory)
        rename_durably(staging_directory, output_directory)
        return

    protected_paths = [path for path in file_paths if not overwrite or (output_directory / path).is_dir()]
    require_paths_absent(output_directory, protected_paths, advice)
    symlinks = [directory for directory in subdirectories if (output_directory / directory).is_symlink()]
    require_paths_absent(output_directory, symlinks, "It is a link.")
    for directory in subdirectories:
        create_directory(output_directory / directory)
    for path in file_paths:
        rename_durably(staging_directory / path, output_directory / path)


def _get_local_staging_prefix() -> str:
    return f"{_STAGING_PREFIX}{hashlib.sha256(socket.gethostname().encode()).hexdigest()[:12]}-"


def _remove_abandoned_staging_directories(parent_directory: Path) -> None:
    """Remove the staging directories of exports that were killed."""
    for staging_directory in parent_directory.glob(f"{_STAGING_PREFIX}*"):
        with suppress(OSError, ValueError):
            if _is_abandoned(staging_directory):
                shutil.rmtree(staging_directory, ignore_errors=True)


def _is_abandoned(staging_directory: Path) -> bool:
    """Check whether its process has ended. Another host's process cannot be checked, so a timeout applies there."""
    local_prefix = _get_local_staging_prefix()
    if os.name != "posix" or not staging_directory.name.startswith(local_prefix):
        last_write_time = max(path.lstat().st_mtime for path in (staging_directory, *staging_directory.rglob("*")))
        return time.time() - last_write_time > _REMOTE_STAGING_TIMEOUT_SECONDS
    process_id, _, _ = staging_directory.name.removeprefix(local_prefix).partition("-")
    try:
        os.kill(int(process_id), 0)
    except ProcessLookupError:
        return True
    return False


def write_table(path: Path, frames: Iterable[pl.DataFrame]) -> None:
    """Write `frames`, of which there is at least one, as Parquet, CSV or xlsx according to the suffix of `path`."""
    path.parent.mkdir(exist_ok=True)
    if path.suffix != ".parquet":
        write_spreadsheet(path, frames)
        return
    arrow_tables = (frame.to_arrow(compat_level=pl.CompatLevel.oldest()) for frame in frames)
    first_table = next(arrow_tables)
    with pq.ParquetWriter(path, first_table.schema, compression="zstd") as writer:
        writer.write_table(first_table)
        for arrow_table in arrow_tables:
            writer.write_table(arrow_table)


def write_figure(path_stem: Path, definition: FigureDefinition, remarks: list[str]) -> bytes:
    """Write `path_stem`.svg and .png, and return the SVG. A warning about missing fonts is appended to `remarks`."""
    path_stem.parent.mkdir(exist_ok=True)
    rendered = render_figure(definition)
    for suffix, content in rendered.files.items():
        path_stem.with_name(f"{path_stem.name}.{suffix}").write_bytes(content)
    if rendered.has_missing_glyphs and MISSING_FONT_WARNING not in remarks:
        remarks.append(MISSING_FONT_WARNING)
    return rendered.files["svg"]


def export_view(path: Path, frames: Iterable[pl.DataFrame], figure: FigureDefinition | None) -> list[str]:
    """Write a screen's table, and its figure if it has one, with the stem of `path`. Return messages for the user.

    The table is xlsx if `path` has that suffix, and CSV otherwise.
    """
    suffix = path.suffix.lower()
    stem = path.stem if suffix in (".csv", ".xlsx", ".svg", ".png") else path.name
    table_name = f"{stem}.xlsx" if suffix == ".xlsx" else f"{stem}.csv"
    file_names = [table_name]
    message = f"Wrote {path.parent / table_name}"
    if figure:
        file_names += [f"{stem}.svg", f"{stem}.png"]
        message += ", .svg and .png"

    advice = "Give another name."
    require_paths_absent(path.parent, file_names, advice)
    remarks = [message]
    with stage_directory(path.parent, overwrite=False, advice=advice) as staging_directory:
        write_table(staging_directory / table_name, frames)
        if figure:
            write_figure(staging_directory / stem, figure, remarks)
    return remarks
