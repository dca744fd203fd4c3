"""Daily sufficient statistics of sentiment scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from topictide.core.stats.bases import Vector

# The standard normal quantile of a two-sided 95% interval.
Z_95 = 1.96
# The variance of the uniform distribution on [0, 1]: the prior for when there are too few posts to estimate it.
_PRIOR_VARIANCE = 1 / 12
# The weight of the pooled variance, in posts, in each day's variance estimate.
_PRIOR_POST_COUNT = 4


@dataclass(frozen=True)
class DailyScores:
    """Sums of scores in [0, 1] for consecutive days. Arrays have shape (days,). A gap is a day with no scored post."""

    first_day: int  # in days since 1970-01-01
    scored_counts: Vector
    score_sums: Vector
    squared_score_sums: Vector

    @property
    def days(self) -> NDArray[np.int64]:
        return np.arange(self.first_day, self.first_day + len(self.scored_counts))

    @cached_property
    def observed_indices(self) -> NDArray[np.intp]:
        """The indices of the days that are not gaps."""
        return np.flatnonzero(self.scored_counts)

    @cached_property
    def mean(self) -> Vector:
        """Each day's mean score, with NaN in gaps."""
        return np.asarray(self.score_sums / np.where(self.scored_counts > 0, self.scored_counts, np.nan))

    @cached_property
    def _squared_deviation_sums(self) -> Vector:
        return np.asarray((self.squared_score_sums - self.score_sums**2 / self.scored_counts.clip(1)).clip(0))

    @cached_property
    def variance(self) -> float:
        """The pooled variance of a post's score about its day's mean."""
        degrees_of_freedom = self.scored_counts.sum() - len(self.observed_indices) + 1
        return float((self._squared_deviation_sums.sum() + _PRIOR_VARIANCE) / degrees_of_freedom)

    def compute_confidence_interval(self) -> tuple[Vector, Vector]:
        """Return the 95% bounds of each day's mean. A day's variance is shrunk towards the pooled variance."""
        degrees_of_freedom = self.scored_counts - 1 + _PRIOR_POST_COUNT
        variances = (self._squared_deviation_sums + _PRIOR_POST_COUNT * self.variance) / degrees_of_freedom
        margin = Z_95 * np.sqrt(variances / self.scored_counts.clip(1))
        return (self.mean - margin).clip(0, 1), (self.mean + margin).clip(0, 1)
