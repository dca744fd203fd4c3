"""Topic coherence: how often a topic's top words occur in the same post."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from topictide.core.runtime.jit import jit_kernel
from topictide.core.topics.nmf.kernels import CsrMatrix

# How many of a topic's top words are scored.
COHERENCE_WORD_COUNT = 10


class CoherenceAccumulator:
    """The NPMI and UMass coherence of topics, over posts that are added in batches."""

    def __init__(self, ranked_words: Sequence[NDArray[np.intp]], vocabulary_size: int) -> None:
        """`ranked_words` has each topic's vocabulary columns, best first."""
        top_words = [words[:COHERENCE_WORD_COUNT] for words in ranked_words]
        tracked_words = np.unique(np.concatenate([np.empty(0, np.intp), *top_words]))
        self._index_by_column = np.full(vocabulary_size, -1, np.int32)
        self._index_by_column[tracked_words] = np.arange(len(tracked_words))
        self._top_word_indices = [self._index_by_column[words] for words in top_words]
        self._pair_counts = np.zeros((len(tracked_words), len(tracked_words)), np.uint32)
        self._post_count = 0

    def add_posts(self, posts: CsrMatrix) -> None:
        self._post_count += _count_pairs(posts, self._index_by_column, self._pair_counts)

    def _compute_npmi(self, first: NDArray[np.int32], second: NDArray[np.int32]) -> NDArray[np.float64]:
        """Return the NPMI, from -1 to 1, of each pair of tracked words `(first[i], second[i])`."""
        pair_counts = self._pair_counts
        word_counts = pair_counts.diagonal().clip(1).astype(float)
        post_count = max(self._post_count, 1)
        joint_counts = (pair_counts[first, second] + pair_counts[second, first] * (first != second)).astype(float)
        with np.errstate(divide="ignore", invalid="ignore"):
            pmi = np.log(joint_counts * post_count / (word_counts[first] * word_counts[second]))
            npmi = pmi / np.log(post_count / joint_counts)
        npmi[joint_counts == post_count] = 1
        npmi[joint_counts == 0] = -1
        return np.asarray(npmi)

    def compute_scores(self) -> list[tuple[float | None, float | None]]:
        """Return each topic's (NPMI, UMass), as means over its pairs of top words. A one-word topic has neither."""
        higher_ranks, lower_ranks = np.triu_indices(COHERENCE_WORD_COUNT, 1)
        counts = self._pair_counts
        scores: list[tuple[float | None, float | None]] = []
        for words in self._top_word_indices:
            if len(words) < 2:
                scores.append((None, None))
                continue
            is_in_range = lower_ranks < len(words)
            higher = words[higher_ranks[is_in_range]]
            lower = words[lower_ranks[is_in_range]]
            umass = np.log((counts[higher, lower] + counts[lower, higher] + 1) / counts[higher, higher].clip(1))
            scores.append((float(self._compute_npmi(higher, lower).mean()), float(umass.mean())))
        return scores

    def compute_cross_npmi(self, first_topic: int, second_topic: int) -> float:
        """Return the mean NPMI, with negative values as 0, over pairs of different words, one from each topic."""
        first_grid, second_grid = np.meshgrid(self._top_word_indices[first_topic], self._top_word_indices[second_topic])
        is_distinct = (first_grid != second_grid).ravel()
        positive_npmi = self._compute_npmi(first_grid.ravel(), second_grid.ravel()).clip(0)
        return float((positive_npmi * is_distinct).sum() / max(1, np.sum(is_distinct)))


def count_cooccurrences(posts: CsrMatrix, index_by_column: NDArray[np.int32], word_count: int) -> NDArray[np.float64]:
    """Return how many posts contain each pair of tracked words, with each word's own count on the diagonal.

    `index_by_column` maps a column of `posts` to an index of the (word_count, word_count) result, or to -1.
    """
    pair_counts = np.zeros((word_count, word_count), np.uint32)
    _count_pairs(posts, index_by_column, pair_counts)
    return np.asarray(pair_counts + pair_counts.T - np.diag(pair_counts.diagonal()), float)


@jit_kernel
def _count_pairs(posts: CsrMatrix, index_by_column: NDArray[np.int32], pair_counts: NDArray[np.uint32]) -> int:
    """Add each pair to `pair_counts` once, on either side of the diagonal. Return the number of non-empty posts."""
    present_words = np.empty(len(pair_counts) + 1, np.int32)
    non_empty_count = 0
    for post in range(len(posts.offsets) - 1):
        present_count = 0
        non_empty_count += posts.offsets[post + 1] > posts.offsets[post]
        for column in posts.columns[posts.offsets[post] : posts.offsets[post + 1]]:
            # Branch-free: the next word overwrites an untracked one.
            present_words[present_count] = index_by_column[column]
            present_count += index_by_column[column] >= 0
        for first in range(present_count):
            for second in range(first + 1):
                pair_counts[np.uint32(present_words[first]), np.uint32(present_words[second])] += 1
    return non_empty_count
