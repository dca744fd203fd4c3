from collections.abc import Callable
from pathlib import Path

import polars as pl
import pytest

from topictide.core.config.run_options import LoadOptions
from topictide.core.ingestion import reader
from topictide.core.ingestion.formats import BatchLimits


@pytest.fixture
def read_posts(tmp_path: Path) -> Callable[..., pl.DataFrame]:
    """Return a function that reads a path or file contents as records, and sets `read_posts.layout`."""

    def read_file(contents: str | bytes | Path, name: str = "posts.csv", **options: object) -> pl.DataFrame:
        path = contents
        if not isinstance(path, Path):
            path = tmp_path / name
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        batches = list(reader.read_records(path, LoadOptions(**options)))
        read_file.layout = batches[-1].layout
        return pl.concat([batch.records for batch in batches], how="diagonal")

    return read_file


@pytest.fixture
def small_batches(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(reader, "_LOAD_LIMITS", BatchLimits(block_bytes=1500, row_count=7))
