"""Splits texts at whitespace into fragments, and finds the words in each fragment.

The regular expressions that find words are slow, so they run once per distinct fragment.
"""

import threading
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from topictide.core.runtime.hashing import Hashes, HashIndexer, hash_bytes, hash_strings, mix_bits
from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.ragged import Int32Array, Offsets, RaggedArray, compute_offsets, copy_spans
from topictide.core.runtime.simd_bytes import (
    BLOCK_SIZE,
    ByteArray,
    compute_whitespace_mask,
    count_trailing_zeros,
    load_eight_bytes,
    load_sixteen_bytes,
)
from topictide.core.text.words import find_words

_TEXT_BATCH_SIZE = 1024
_MAX_CACHED_FRAGMENTS = 500_000
_URL_PREFIX = np.uint64(int.from_bytes(b"https://", "little"))


class Fragments(NamedTuple):
    """The fragments of a batch of texts. Each distinct fragment has an index."""

    text_fragments: RaggedArray  # one row of fragment indices per text
    hashes: Hashes  # (fragment_count,)
    spans: Offsets  # (fragment_count, 2): the start and stop of each fragment in `data`
    data: ByteArray

    def get_strings(self, indices: Int32Array) -> pl.Series:
        offsets, data = copy_spans(self.spans[indices, 0], self.spans[indices, 1], self.data)
        return pl.Series(pa.LargeStringArray.from_buffers(len(indices), pa.py_buffer(offsets), pa.py_buffer(data)))


def split_fragments(text_spans: Offsets, data: ByteArray) -> Fragments:
    """`text_spans` has shape (text_count, 2), and holds the start and stop of each text in the UTF-8 `data`."""
    indexer = HashIndexer()
    # The empty arrays let np.concatenate work when there are no texts.
    count_batches = [np.empty(0, np.int64)]
    index_batches = [np.empty(0, np.int32)]
    span_batches = [np.empty((0, 2), np.int64)]
    for start in range(0, len(text_spans), _TEXT_BATCH_SIZE):
        counts, hashes, spans = _split_at_whitespace(text_spans[start : start + _TEXT_BATCH_SIZE], data)
        indices, new_positions = indexer.assign_indices(hashes)
        count_batches.append(counts)
        index_batches.append(indices)
        span_batches.append(spans.take(new_positions, axis=0))
    text_fragments = RaggedArray(compute_offsets(np.concatenate(count_batches)), np.concatenate(index_batches))
    return Fragments(text_fragments, indexer.hashes, np.concatenate(span_batches), data)


@jit_kernel
def _split_at_whitespace(text_spans: Offsets, data: ByteArray) -> tuple[Offsets, Hashes, Offsets]:
    """Return the number of fragments in each text, and the hash and (start, stop) of every fragment."""
    capacity = 1
    for text_index in range(len(text_spans)):
        capacity += (text_spans[text_index, 1] - text_spans[text_index, 0] + 1) // 2
    counts = np.empty(len(text_spans), np.int64)
    hashes = np.empty(capacity, np.uint64)
    spans = np.empty((capacity, 2), np.int64)
    fragment_count = np.uint64(0)
    for text_index in range(len(counts)):
        first_fragment = fragment_count
        start = text_spans[text_index, 0]
        text_stop = text_spans[text_index, 1]
        for block_start in range(start, text_stop + 1, BLOCK_SIZE):
            whitespace_mask = compute_whitespace_mask(data, block_start, text_stop)
            while whitespace_mask:
                stop = block_start + count_trailing_zeros(whitespace_mask)
                whitespace_mask &= whitespace_mask - np.uint64(1)  # clears the lowest set bit
                spans[fragment_count, 0] = start
                spans[fragment_count, 1] = stop
                # The two branches hash differently. A fragment that is hashed by both is merely looked up twice.
                if 0 < stop - start <= 16 <= len(data) - start:
                    low, high = load_sixteen_bytes(data, start, np.uint64(stop - start))
                    hashes[fragment_count] = mix_bits(mix_bits(low) ^ high)
                    fragment_count += np.uint64(1)
                # URLs contain no words, and would be the majority of the distinct fragments.
                elif stop > start and load_eight_bytes(data, start, stop) != _URL_PREFIX:
                    hashes[fragment_count] = hash_bytes(data, start, stop)
                    fragment_count += np.uint64(1)
                start = stop + 1
        counts[text_index] = fragment_count - first_fragment
    return counts, hashes[:fragment_count], spans[:fragment_count]


class FragmentCache:
    """A thread-safe cache of the words in each fragment. It is cleared when it exceeds `_MAX_CACHED_FRAGMENTS`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._clear_entries()

    def _clear_entries(self) -> None:
        self._indexer = HashIndexer()
        # The fragment with index i has the words `_words[_word_offsets[i]:_word_offsets[i + 1]]`.
        self._word_offsets = np.zeros(1, np.int64)
        self._words = pl.DataFrame(schema={"word": pl.String, "is_hashtag": pl.Boolean, "hash": pl.UInt64})

    def look_up_words(self, fragments: Fragments) -> tuple[Offsets, pl.DataFrame]:
        """Return (offsets, words), where distinct fragment i has the rows `words[offsets[i]:offsets[i + 1]]`.

        The columns are `word`, `is_hashtag` and `hash`.
        """
        with self._lock:
            if self._indexer.size > _MAX_CACHED_FRAGMENTS:
                self._clear_entries()
            cache_indices, new_positions = self._indexer.assign_indices(fragments.hashes)
            self._append_entries(fragments.get_strings(new_positions))
            words = self._words
            word_offsets = self._word_offsets
        rows_by_fragment = RaggedArray(word_offsets, np.arange(len(words), dtype=np.int32))
        offsets, rows = rows_by_fragment.take_rows(cache_indices.astype(np.intp))
        return offsets, words[rows]

    def _append_entries(self, new_fragments: pl.Series) -> None:
        new_words = find_words(new_fragments)
        word_counts = np.bincount(new_words["fragment_index"].to_numpy(), minlength=len(new_fragments))
        self._word_offsets = np.append(self._word_offsets, self._word_offsets[-1] + word_counts.cumsum())
        self._words = self._words.vstack(new_words.select("word", "is_hashtag", hash=hash_strings(new_words["word"])))
