"""DataFrames as inputs. Each is written to a temporary Parquet file, which is then loaded like any other file."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from topictide.core.errors import TopictideError


@contextmanager
def materialise_inputs(inputs: Sequence[Any]) -> Iterator[list[str]]:
    """Yield a path for each input: a path, a DataFrame, or a list or tuple of them.

    Equal DataFrames give identical files, so a study recognises one that it has loaded by its checksum.
    """
    sources: list[Any] = []
    for argument in inputs:
        sources.extend(argument if isinstance(argument, list | tuple) else [argument])
    if all(isinstance(source, str | Path) for source in sources):
        yield [str(source) for source in sources]
        return
    with tempfile.TemporaryDirectory() as directory:
        paths = []
        for number, source in enumerate(sources, 1):
            if isinstance(source, str | Path):
                paths.append(str(source))
            else:
                path = Path(directory, f"dataframe-{number}.parquet")
                _write_dataframe(source, path)
                paths.append(str(path))
        yield paths


def _write_dataframe(frame: Any, path: Path) -> None:
    import pandas as pd
    import polars as pl

    if isinstance(frame, pl.DataFrame):
        frame.write_parquet(path)
        return
    if not isinstance(frame, pd.DataFrame):
        raise TopictideError(f"An input is a path or a DataFrame, not a {type(frame).__name__}.")
    from topictide.core.ingestion.column_names import make_unique_names

    # A named or datetime index may hold the ids or the times, so it becomes a column unless one has its name.
    if isinstance(frame.index, pd.DatetimeIndex) and not any(frame.index.names):
        frame = frame.rename_axis("time")
    keep_index = any(frame.index.names) and set(frame.index.names).isdisjoint(frame.columns)
    frame = frame.reset_index(drop=not keep_index)
    frame.columns = make_unique_names([str(name) for name in frame.columns])
    # Columns of Python objects often mix numbers with text, which Parquet cannot store.
    object_columns = frame.columns[frame.dtypes == "object"]
    frame.astype(dict.fromkeys(object_columns, "string")).to_parquet(path, index=False)
