"""A cache of tables that are slow to compute, in memory and on disk. Any entry can be deleted safely."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import polars as pl

from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.files import generate_file_name

_MAX_FILE_COUNT = 100
# A table that is computed faster than this is not written to disk.
_MIN_COMPUTE_SECONDS = 0.25
# Increment it when the meaning of a cached table changes.
_CACHE_VERSION = 1


def get_or_compute_table(catalogue: Catalogue, key: object, compute: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    """Return the cached table, or call `compute`. `repr(key)` must include everything that the table depends on."""
    digest = hashlib.sha256(repr((_CACHE_VERSION, key)).encode()).hexdigest()[:24]
    table = catalogue.memory_cache.get_table(digest)
    if table is None:
        table = _read_or_compute_table(catalogue.cache_directory / f"{digest}.parquet", compute)
    catalogue.memory_cache.put_table(digest, table)
    return table


def _read_or_compute_table(path: Path, compute: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    with suppress(OSError, pl.exceptions.PolarsError):
        return pl.read_parquet(path.read_bytes())
    start_time = time.monotonic()
    table = compute()
    if time.monotonic() - start_time > _MIN_COMPUTE_SECONDS:
        _write_cache_file(path, table)
    return table


def _write_cache_file(path: Path, table: pl.DataFrame) -> None:
    """Write `table`, and delete the oldest files beyond the limit."""
    # The study's directory may be read-only.
    with suppress(OSError, pl.exceptions.PolarsError):
        path.parent.mkdir(exist_ok=True)
        temporary_path = path.with_name(f"{generate_file_name()}.parquet")
        table.write_parquet(temporary_path)
        temporary_path.replace(path)
        paths_by_age = sorted(path.parent.glob("*.parquet"), key=lambda cache_path: cache_path.stat().st_mtime)
        for expired_path in paths_by_age[:-_MAX_FILE_COUNT]:
            expired_path.unlink()
