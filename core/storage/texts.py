"""The Parquet files of segments: the posts' text and other columns, and the spellings of words."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from topictide.core.errors import CorruptStudyError
from topictide.core.storage.arrays import Array
from topictide.core.storage.corpus import Corpus, Segment
from topictide.core.storage.files import create_durable_file
from topictide.core.storage.memory_cache import WordTable

# Small row groups keep the cost of fetching one post near a millisecond.
ROW_GROUP_SIZE = 2048
# Up to this many row groups are read on the calling thread.
_MAX_SERIAL_ROW_GROUPS = 8
# Spellings files are concatenated in batches of about this many words.
_WORD_BATCH_SIZE = 50_000


def write_parquet(path: Path, frame: pl.DataFrame, row_group_size: int = ROW_GROUP_SIZE) -> pa.Table:
    """Write `frame` to a new file, durably, and return the Arrow table that was written."""
    table = frame.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    with create_durable_file(path) as file:
        pq.write_table(table, file, row_group_size, compression="lz4", use_dictionary=False, write_statistics=False)
    return table


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise CorruptStudyError(path) from error


@contextmanager
def _open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    with _translate_read_errors(path), pq.ParquetFile(path, metadata=_read_metadata(path)) as file:
        yield file


@lru_cache(maxsize=64)
def _read_metadata(path: Path) -> pq.FileMetaData:
    """The files are immutable and their names unique, so the metadata can be cached by path."""
    return pq.read_metadata(path)


def read_column_names(segments: Sequence[Segment]) -> list[str]:
    names: dict[str, None] = {}
    for segment in segments:
        with _open_parquet(segment.get_path("posts.parquet")) as file:
            names |= dict.fromkeys(file.schema_arrow.names)
    return list(names)


def read_rows(segment: Segment, rows: Array, columns: Sequence[str]) -> pl.DataFrame:
    """Return `columns` for `rows` of the segment, in that order. A column that the segment lacks is null."""
    row_groups, group_indices = np.unique(rows // ROW_GROUP_SIZE, return_inverse=True)
    use_threads = len(row_groups) > _MAX_SERIAL_ROW_GROUPS
    with _open_parquet(segment.get_path("posts.parquet")) as file:
        present_columns = [name for name in columns if name in file.schema_arrow.names]
        # At least one column must be read, so that the frame has rows.
        table = file.read_row_groups(row_groups.tolist(), present_columns or ["line"], use_threads=use_threads)
        frame = pl.DataFrame(table)
    null_columns = {name: pl.lit(None, pl.String) for name in columns if name not in present_columns}
    selected_rows: pl.DataFrame = frame[group_indices * ROW_GROUP_SIZE + rows % ROW_GROUP_SIZE]
    return selected_rows.with_columns(**null_columns)[list(columns)]


def fetch_posts(corpus: Corpus, post_numbers: Array, columns: Sequence[str]) -> pl.DataFrame:
    """Return `columns` for `post_numbers`, in that order."""
    locations = list(corpus.locate_posts(post_numbers))
    if not locations:
        # Read no rows of the first segment, so that the empty result has the right schema.
        locations = [(corpus.segments[0], np.empty(0, int), np.empty(0, int))]
    frame = pl.concat(read_rows(segment, rows, columns) for segment, _, rows in locations)
    return frame[np.argsort(np.concatenate([indices for _, indices, _ in locations]))]


def read_word_table(corpus: Corpus) -> pl.Series:
    """Return every word of the study, indexed by word number.

    The result is kept in the catalogue's memory cache. After a load, only the new segments' files are read.
    """
    paths = [segment.get_path("spellings.parquet") for segment in corpus.segments]
    cached = corpus.memory_cache.word_table
    if cached is None or cached.paths != paths[: len(cached.paths)]:
        cached = WordTable([], pl.Series("word", [], pl.String))
    words = cached.words
    # Concatenating all the files at once would triple the peak memory.
    batch: list[pa.Table] = []
    for path in paths[len(cached.paths) :]:
        batch.append(_read_spellings(path))
        if sum(map(len, batch)) > _WORD_BATCH_SIZE or path is paths[-1]:
            new_words = pl.DataFrame(pa.concat_tables(batch).combine_chunks()).to_series()
            batch = []
            # Adding "" copies the strings, so that Arrow's buffers can be freed.
            words = pl.concat([words, new_words + ""], rechunk=False)
    corpus.memory_cache.word_table = WordTable(paths, words)
    return words


def _read_spellings(path: Path) -> pa.Table:
    # There are thousands of these small files, and pyarrow is slow to open one.
    with _translate_read_errors(path):
        return pq.ParquetFile(pa.BufferReader(path.read_bytes())).read(use_threads=False)
