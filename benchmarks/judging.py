"""Quality measures that are computed in the same way for every library's dictionary."""

from typing import NamedTuple

import numpy as np

from topictide.core.topics.coherence import COHERENCE_WORD_COUNT, CoherenceAccumulator
from topictide.core.topics.description import rank_words
from topictide.core.topics.nmf.kernels import (
    CsrMatrix,
    Matrix,
    allocate_factor,
    compute_gram_matrix,
    multiply_sparse,
    pad_factor,
)
from topictide.core.topics.nmf.solver import infer_weights

# Doubling this changes the explained variance by less than 1e-6.
_SWEEP_COUNT = 100


class DictionaryQuality(NamedTuple):
    explained: float  # 1 − ‖V − WH‖² / ‖V‖², with H solved to convergence
    npmi: float  # of each topic's top words
    diversity: float  # the share of distinct words among those


def evaluate_dictionary(posts: CsrMatrix, dictionary: Matrix) -> DictionaryQuality:
    """`posts` has rows of unit length, and `dictionary` has shape (vocabulary_size, topic_count)."""
    vocabulary_size, topic_count = dictionary.shape
    factor = pad_factor(dictionary / np.maximum(np.linalg.norm(dictionary, axis=0), 1e-20))
    gram = compute_gram_matrix(factor, topic_count)
    targets = allocate_factor(posts.row_count, topic_count)
    multiply_sparse(posts, factor, targets)
    weights = infer_weights(posts, factor, gram, _SWEEP_COUNT)
    explained = (weights * (2 * targets[:, :topic_count] - weights @ gram)).sum(dtype=float) / posts.row_count
    top_words = rank_words(dictionary.T, COHERENCE_WORD_COUNT)
    coherence = CoherenceAccumulator(top_words, vocabulary_size)
    coherence.add_posts(posts)
    npmi = np.mean([npmi for npmi, _ in coherence.compute_scores() if npmi is not None])
    diversity = len(np.unique(np.concatenate(top_words))) / (topic_count * COHERENCE_WORD_COUNT)
    return DictionaryQuality(float(explained), float(npmi), diversity)
