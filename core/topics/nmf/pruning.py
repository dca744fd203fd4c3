"""The selection of the topics that keep their slots when spare topics are dropped."""

import numpy as np
from numpy.typing import NDArray

# A topic whose unique energy is below this fraction of the largest topic's energy is dropped even if a slot is free.
_NEGLIGIBLE_FRACTION = 1e-4


def select_strongest_topics(
    dictionary_gram: NDArray[np.float64],
    weight_gram: NDArray[np.float64],
    max_topic_count: int,
    *,
    score_factors: NDArray[np.float64],
    is_continued: NDArray[np.bool_],
    is_event: NDArray[np.bool_],
    duplicate_event_cosine: float,
) -> NDArray[np.intp]:
    """Repeatedly drop the topic that the others replace best, until few enough remain and none is redundant.

    Args:
        dictionary_gram: The Gram matrix of the dictionary, with shape (topic_count, topic_count).
        weight_gram: The Gram matrix of the posts' weights, with the same shape.
        max_topic_count: The number of topic slots.
        score_factors: A positive multiplier of each topic's score. The lowest score is dropped first.
        is_continued: Which topics continue from the previous slice. They precede the events.
        is_event: Which topics were seeded by an event, largest first. They are dropped last.
        duplicate_event_cosine: The similarity to a continued topic or an earlier event that ends that protection.

    Returns:
        The indices of the remaining topics, by descending energy (the squared norm of a topic's reconstruction).
    """
    squared_norms = np.diag(dictionary_gram)
    energies = squared_norms * np.diag(weight_gram)
    cosines = dictionary_gram / np.sqrt(np.outer(squared_norms, squared_norms)).clip(1e-30)
    kept = np.flatnonzero(energies > 0)
    while len(kept) > 1:
        unique_energies = (
            energies[kept]
            * _compute_unique_fractions(dictionary_gram, kept)
            * _compute_unique_fractions(weight_gram, kept)
        )
        if len(kept) <= max_topic_count and unique_energies.min() > _NEGLIGIBLE_FRACTION * energies.max():
            break
        # An event yields to a similar continued topic or earlier event. Any other similar topic yields to the event.
        candidates = np.append(kept[is_continued[kept]], kept[is_event[kept]])
        is_earlier = candidates < kept[:, None]
        max_cosines = (cosines[np.ix_(kept, candidates)] * is_earlier).max(axis=1, initial=0)
        is_protected = is_event[kept] & (max_cosines < duplicate_event_cosine)
        scores = unique_energies * score_factors[kept] * np.where(is_protected, 1 / _NEGLIGIBLE_FRACTION, 1)
        kept = np.delete(kept, np.argmin(scores))
    return np.asarray(kept[np.argsort(-energies[kept], kind="stable")])


def _compute_unique_fractions(gram: NDArray[np.float64], columns: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return the fraction of each column's squared norm that no linear combination of the other `columns` explains."""
    norms = np.sqrt(np.diag(gram)[columns])
    cosines = gram[np.ix_(columns, columns)] / np.outer(norms, norms)
    return np.asarray(1 / np.diag(np.linalg.inv(cosines + 1e-5 * np.eye(len(columns)))), float)
