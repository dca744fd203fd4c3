"""Document frequencies: how many posts contain each word.

A token is twice a word's number, plus one if the word is written as a hashtag.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.ragged import Int32Array, Offsets

Counts = NDArray[np.uint32]

# The columns of WordCounter's table. A token's lowest bit selects one of the first two.
_PLAIN_COUNT = 0
_HASHTAG_COUNT = 1
_POST_COUNT = 2
_LAST_POST_NUMBER = 3  # counted from 1, so that 0 means none
_COLUMN_COUNT = 4


@dataclass(frozen=True)
class DocumentFrequencies:
    """The frequencies in `post_count` posts. They are sparse, since a slice has few of a study's millions of words."""

    post_count: int
    words: Int32Array  # the numbers of the words that occur, ascending
    counts: Counts  # how many posts contain each of `words`
    is_mostly_hashtag: NDArray[np.bool_]

    def get_counts(self, words: Int32Array) -> Counts:
        """Return how many posts contain each of `words`, which need not occur."""
        if not len(self.words):
            return np.zeros(len(words), np.uint32)
        indices = self.words.searchsorted(words).clip(max=len(self.words) - 1)
        return np.asarray(self.counts[indices] * (self.words[indices] == words))

    def get_frequent_words(self, min_post_count: int) -> Int32Array:
        return self.words[self.counts >= min_post_count]

    def subtract_subset(self, subset: DocumentFrequencies, scale: float = 1) -> DocumentFrequencies:
        """Return the frequencies without a `subset` of the same posts, each of which represents `scale` posts."""
        counts = self.counts.copy()
        indices = self.words.searchsorted(subset.words)
        counts[indices] = (counts[indices] - float(scale) * subset.counts).clip(0)
        return replace(self, post_count=self.post_count - round(scale * subset.post_count), counts=counts)

    def get_dominant_tokens(self, words: Int32Array) -> Int32Array:
        """Return the token of the more frequent form, plain or hashtag, of each of `words`, which must all occur."""
        return np.asarray(2 * words + self.is_mostly_hashtag[self.words.searchsorted(words)], np.int32)


class WordCounter:
    """A table with a row for every word of the study. Reading and resetting it touch only the words that occurred."""

    def __init__(self, word_count: int) -> None:
        self._allocate_table(word_count)

    def _allocate_table(self, word_count: int) -> None:
        self._table = np.zeros((word_count, _COLUMN_COUNT), np.uint32)
        self._seen_words = np.empty(word_count, np.int32)  # the first `_seen_count` are valid
        self._seen_count = 0
        self._peak_seen_count = 0
        self._post_count = 0

    def add_posts(self, offsets: Offsets, tokens: Int32Array) -> None:
        """Count posts, of which post i has the tokens `tokens[offsets[i]:offsets[i + 1]]`."""
        self._seen_count = _count_words(
            offsets, tokens, self._post_count, self._table, self._seen_words, self._seen_count
        )
        self._post_count += len(offsets) - 1

    def get_frequencies(self) -> DocumentFrequencies:
        """Return the frequencies in the posts that were added since the last reset."""
        words = np.sort(self._seen_words[: self._seen_count])
        counts, is_mostly_hashtag = _read_counts(self._table, words)
        return DocumentFrequencies(self._post_count, words, counts, is_mostly_hashtag)

    def get_hashtag_counts(self, words: Int32Array) -> Counts:
        """Return how many times each of `words` was written as a hashtag."""
        return np.asarray(self._table[words, _HASHTAG_COUNT])

    def reset_counts(self) -> None:
        _clear_rows(self._table, self._seen_words[: self._seen_count])
        self._peak_seen_count = max(self._peak_seen_count, self._seen_count)
        self._seen_count = 0
        self._post_count = 0

    def free_memory(self) -> None:
        """Reset the counts, and replace a table that was mostly written to: a new one has no resident pages."""
        self.reset_counts()
        word_count = len(self._seen_words)
        if 2 * self._peak_seen_count > word_count:
            self._allocate_table(word_count)


@jit_kernel
def _count_words(
    offsets: Offsets,
    tokens: Int32Array,
    earlier_post_count: int,
    table: Counts,
    seen_words: Int32Array,
    seen_count: int,
) -> int:
    """Add the posts to `table`, append new words to `seen_words`, and return the new `seen_count`."""
    for post in range(len(offsets) - 1):
        post_number = earlier_post_count + post + 1
        for token in tokens[offsets[post] : offsets[post + 1]]:
            word = np.uint32(token >> 1)
            if not table[word, _POST_COUNT]:
                seen_words[seen_count] = word
                seen_count += 1
            table[word, token & 1] += 1
            table[word, _POST_COUNT] += table[word, _LAST_POST_NUMBER] != post_number
            table[word, _LAST_POST_NUMBER] = post_number
    return seen_count


@jit_kernel
def _read_counts(table: Counts, words: Int32Array) -> tuple[Counts, NDArray[np.bool_]]:
    counts = np.empty(len(words), np.uint32)
    is_mostly_hashtag = np.empty(len(words), np.bool_)
    for index, word in enumerate(words):
        counts[index] = table[word, _POST_COUNT]
        is_mostly_hashtag[index] = table[word, _HASHTAG_COUNT] > table[word, _PLAIN_COUNT]
    return counts, is_mostly_hashtag


@jit_kernel
def _clear_rows(table: Counts, words: Int32Array) -> None:
    for word in words:
        for column in range(_COLUMN_COUNT):
            table[word, column] = 0
