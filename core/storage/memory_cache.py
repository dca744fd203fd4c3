"""What a `Catalogue` keeps in memory until it is closed, so that it is not read or computed twice."""

import threading
from collections import OrderedDict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import polars as pl

_MAX_TABLE_COUNT = 24


class WordTable(NamedTuple):
    paths: list[Path]  # The spellings files that `words` was read from, in segment order.
    words: pl.Series


class MemoryCache:
    """The last word table that was read, and the most recently used computed tables. It is thread-safe."""

    def __init__(self) -> None:
        self.word_table: WordTable | None = None
        self._tables: OrderedDict[str, pl.DataFrame] = OrderedDict()
        self._lock = threading.Lock()

    def get_table(self, key: str) -> pl.DataFrame | None:
        with self._lock:
            return self._tables.get(key)

    def put_table(self, key: str, table: pl.DataFrame) -> None:
        """Store `table` as the most recently used, and evict the least recently used if the cache is full."""
        with self._lock:
            self._tables[key] = table
            self._tables.move_to_end(key)
            if len(self._tables) > _MAX_TABLE_COUNT:
                self._tables.popitem(last=False)

    def clear(self) -> None:
        with self._lock:
            self.word_table = None
            self._tables.clear()
