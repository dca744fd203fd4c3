"""The evolution score: the Jaccard index of two topics' top words."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

WordIds = NDArray[np.int32]
ScoreMatrix = NDArray[np.float64]


def compute_evolution_scores(before: Sequence[WordIds], after: Sequence[WordIds]) -> ScoreMatrix:
    """Return the Jaccard index of each pair of topics, in [0, 1], with shape (len(before), len(after)).

    Each topic is an array of distinct word ids. A topic without words scores 0 against every other.
    """
    topics = [*before, *after]
    word_counts = np.array([len(word_ids) for word_ids in topics], int)
    distinct_ids, column_indices = np.unique(np.concatenate([np.empty(0, np.int32), *topics]), return_inverse=True)
    incidence = np.zeros((len(topics), len(distinct_ids)), np.float32)
    incidence[np.repeat(np.arange(len(topics)), word_counts), column_indices] = 1
    intersection_sizes = (incidence[: len(before)] @ incidence[len(before) :].T).astype(float)
    union_sizes = word_counts[: len(before), None] + word_counts[None, len(before) :] - intersection_sizes
    return np.asarray(intersection_sizes / np.maximum(union_sizes, 1))


def compute_diversity(topics: Sequence[WordIds]) -> float | None:
    """Return 1 minus the mean evolution score of all pairs of one slice's topics, or None if there is no pair."""
    if len(topics) < 2:
        return None
    return float(1 - compute_evolution_scores(topics, topics)[np.triu_indices(len(topics), 1)].mean())
