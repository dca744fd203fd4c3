"""The vocabulary of one slice or window, and the conversion of posts' tokens to tf-idf rows over it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.ragged import Int32Array, Offsets
from topictide.core.topics.frequencies import DocumentFrequencies
from topictide.core.topics.nmf.kernels import CsrMatrix, Vector

# A word that is in more than this fraction of the posts is excluded.
MAX_DOCUMENT_FREQUENCY = 0.5
# With fewer posts, document frequencies are too noisy to filter words by.
_MIN_POSTS_FOR_FILTERING = 20


def compute_min_frequency(post_count: int) -> int:
    """Return how many posts must contain a word: 3 of 5,000, and about the paper's 40 of its 3.5 million a week."""
    if post_count < _MIN_POSTS_FOR_FILTERING:
        return 1
    return max(2, round(post_count**0.4 / 10))


@dataclass(frozen=True)
class Vocabulary:
    """The words that are the columns of a slice's matrix, sorted by spelling to be independent of the load order.

    A word and its hashtag are one column, or else each would get a topic. It is spelled in its more frequent form.

    Attributes:
        word_numbers: The study's word number of each column.
        tokens: The token of each column's more frequent form.
        spellings: The text of that token.
        idf: The smoothed inverse document frequency of each column.
        columns: For each word number of the study, its column or -1.
    """

    word_numbers: Int32Array
    tokens: Int32Array
    spellings: pl.Series
    idf: Vector
    columns: Int32Array

    @classmethod
    def from_frequencies(
        cls,
        thinned: DocumentFrequencies,
        unthinned: DocumentFrequencies,
        spellings: pl.Series,
        excluded_words: Int32Array,
        max_size: int,
    ) -> Vocabulary:
        """Select the `max_size` most frequent words that are not too rare, too common or in `excluded_words`.

        `thinned` and `unthinned` are the frequencies after and before flood thinning. A word is too common only if it
        is so in both. `spellings` has the text of every word of the study.
        """
        frequent_words = thinned.get_frequent_words(compute_min_frequency(thinned.post_count))
        words = np.setdiff1d(frequent_words, excluded_words, assume_unique=True)
        is_informative = thinned.get_counts(words) <= MAX_DOCUMENT_FREQUENCY * thinned.post_count
        is_informative |= unthinned.get_counts(words) <= MAX_DOCUMENT_FREQUENCY * unthinned.post_count
        if is_informative.any() and thinned.post_count >= _MIN_POSTS_FOR_FILTERING:
            words = words[is_informative]
        return cls._from_words(words, thinned, unthinned, spellings, max_size)

    @classmethod
    def from_sample(
        cls, frequencies: DocumentFrequencies, spellings: pl.Series, excluded_words: Int32Array, max_size: int
    ) -> Vocabulary:
        """Select words for a run's subjects, which are smaller than a slice's topics and so need rarer words."""
        min_frequency = compute_min_frequency(frequencies.post_count)
        min_frequency = max(min(2, min_frequency), min_frequency // 2)
        words = np.setdiff1d(frequencies.get_frequent_words(min_frequency), excluded_words, assume_unique=True)
        if not len(words):
            words = np.setdiff1d(frequencies.words, excluded_words, assume_unique=True)
        return cls._from_words(words, frequencies, frequencies, spellings, max_size)

    @classmethod
    def _from_words(
        cls,
        words: Int32Array,
        thinned: DocumentFrequencies,
        unthinned: DocumentFrequencies,
        spellings: pl.Series,
        max_size: int,
    ) -> Vocabulary:
        words = words[spellings.gather(words).arg_sort().to_numpy()]
        most_frequent = np.argsort(-thinned.get_counts(words).astype(np.int64), kind="stable")[:max_size]
        words = words[np.sort(most_frequent)].astype(np.int32)
        columns = np.full(len(spellings), -1, np.int32)
        columns[words] = np.arange(len(words))
        idf = (np.log((1 + thinned.post_count) / (1.0 + thinned.get_counts(words))) + 1).astype(np.float32)
        tokens = unthinned.get_dominant_tokens(words)
        prefixes = pl.Series(["", "#"]).gather(tokens & 1)
        return cls(words, tokens, prefixes + spellings.gather(words), idf, columns)

    def __len__(self) -> int:
        return len(self.word_numbers)

    def compute_tfidf(self, offsets: Offsets, tokens: Int32Array, *, use_raw_counts: bool = False) -> CsrMatrix:
        """Return a (post_count, len(self)) matrix of unit-norm tf-idf rows, or of word counts if `use_raw_counts`.

        Post i has the tokens `tokens[offsets[i]:offsets[i + 1]]`. Those outside the vocabulary are ignored.
        """
        word_weights = np.ones_like(self.idf) if use_raw_counts else self.idf
        return _build_rows(offsets, tokens, self.columns, word_weights, not use_raw_counts)


@jit_kernel
def _build_rows(
    offsets: Offsets, tokens: Int32Array, column_by_word: Int32Array, word_weights: Vector, is_normalised: bool
) -> CsrMatrix:
    row_offsets = np.zeros(len(offsets), np.int64)
    columns = np.empty(len(tokens), np.int32)
    values = np.empty(len(tokens), np.float32)
    # Each column's latest entry. One before the current row's start means that the row does not have the column yet.
    latest_entries = np.full(len(word_weights), -1, np.int64)
    for post in range(len(offsets) - 1):
        start = end = row_offsets[post]
        for token in tokens[offsets[post] : offsets[post + 1]]:
            column = column_by_word[np.uint32(token >> 1)]
            if column < 0:
                continue
            if latest_entries[column] < start:
                values[end] = word_weights[column]
                columns[end] = column
                latest_entries[column] = end
                end += 1
            else:
                values[latest_entries[column]] += word_weights[column]
        squared_norm = np.float32(0)
        for entry in range(start, end):
            squared_norm += values[entry] * values[entry]
        scale = 1 / np.sqrt(squared_norm) if is_normalised else np.float32(1)
        for entry in range(start, end):
            values[entry] *= np.float32(scale)
        row_offsets[post + 1] = end
    return CsrMatrix(row_offsets, columns[: row_offsets[-1]], values[: row_offsets[-1]])
