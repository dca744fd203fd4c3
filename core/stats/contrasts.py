"""Comparisons of sets of posts: confidence intervals for proportions, and the keyness of words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from topictide.core.stats.bases import Vector
from topictide.core.stats.daily_series import Z_95


def compute_wilson_interval(count: NDArray[Any], total: NDArray[Any]) -> tuple[Vector, Vector]:
    """Return the lower and upper bounds of the 95% Wilson interval of `count / total`, elementwise."""
    centre = (count + Z_95**2 / 2) / (total + Z_95**2)
    margin = Z_95 * np.sqrt(count * (total - count) / total + Z_95**2 / 4) / (total + Z_95**2)
    return (centre - margin).clip(0, 1), (centre + margin).clip(0, 1)


def compute_keyness(
    target_counts: NDArray[Any], target_post_count: int, reference_counts: NDArray[Any], reference_post_count: int
) -> Vector:
    """Return the signed square root of Dunning's log-likelihood ratio for each word, which approximates a z-score.

    `target_counts` and `reference_counts` have shape (words,), and count the posts of each set that contain the word.
    The result is negative for a word that is more frequent in the reference set.
    """
    observed = np.array(
        [target_counts, target_post_count - target_counts, reference_counts, reference_post_count - reference_counts],
        float,
    )
    pooled_rate = (target_counts + reference_counts) / max(target_post_count + reference_post_count, 1)
    expected = np.array(
        [
            pooled_rate * target_post_count,
            (1 - pooled_rate) * target_post_count,
            pooled_rate * reference_post_count,
            (1 - pooled_rate) * reference_post_count,
        ]
    )
    log_likelihood_ratio = 2 * (observed * np.log(observed.clip(1e-12) / expected.clip(1e-12))).sum(axis=0)
    return np.asarray(np.sign(observed[0] - expected[0]) * np.sqrt(log_likelihood_ratio.clip(0)))
