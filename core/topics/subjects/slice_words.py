"""The words of each subject's posts in one slice."""

import numpy as np
from numpy.typing import NDArray

from topictide.core.runtime.jit import jit_kernel
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, Vector
from topictide.core.topics.nmf.solver import Indices


class SubjectWordCounter:
    """Counts the posts of each subject that have each word. Reading it resets it, and touches only the used cells."""

    def __init__(self, word_factors: Matrix) -> None:
        """`word_factors` has shape (subject_count, vocabulary_size), and turns counts into relevances."""
        self._word_factors = word_factors
        self._counts = np.zeros(word_factors.shape, np.int32)
        self._used_words = np.empty(word_factors.shape, np.int32)
        self._used_counts = np.zeros(len(word_factors), np.int32)

    def add_posts(self, posts: CsrMatrix, subjects: NDArray[np.int32]) -> None:
        _count_words(posts, subjects, self._counts, self._used_words, self._used_counts)

    def pop_top_words(self, subject: int, count: int) -> tuple[Indices, Vector]:
        """Return the columns of the subject's most relevant words, and their weights, of which the first is 1."""
        words = np.sort(self._used_words[subject, : self._used_counts[subject]]).astype(np.intp)
        relevances = (self._counts[subject, words] * self._word_factors[subject, words]).astype(np.float32)
        self._counts[subject, words] = 0
        self._used_counts[subject] = 0
        best = np.argsort(-relevances, kind="stable")[:count]
        return words[best], relevances[best] / relevances[best[:1]]


@jit_kernel
def _count_words(
    posts: CsrMatrix,
    subjects: NDArray[np.int32],
    counts: NDArray[np.int32],
    used_words: NDArray[np.int32],
    used_counts: NDArray[np.int32],
) -> None:
    for post in range(len(subjects)):
        subject = subjects[post]
        if subject < 0:
            continue
        for entry in range(posts.offsets[post], posts.offsets[post + 1]):
            word = posts.columns[entry]
            if not counts[subject, word]:
                used_words[subject, used_counts[subject]] = word
                used_counts[subject] += 1
            counts[subject, word] += 1
