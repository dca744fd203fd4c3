"""The daily scores of a set of posts, with their smoothed curve and its turning points."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from topictide.core.analysis.sentiment_aggregates import SentimentAggregates
from topictide.core.domain.polarity import POLARITY_SCORES
from topictide.core.stats.daily_series import DailyScores
from topictide.core.stats.smoothing import Curve, SmootherSelector
from topictide.core.stats.turning_points import TurningPoint, find_turning_points
from topictide.core.storage.arrays import Array


@dataclass(frozen=True)
class SentimentSeries:
    """At least one post of `aggregates` must be scored. Arrays have one element for each day of `daily`."""

    name: str
    aggregates: SentimentAggregates
    basis: str = "auto"
    degree: int | None = None
    # A series of the same aggregates, whose daily counts and fitted smoothers are reused.
    source: SentimentSeries | None = field(default=None, compare=False, repr=False)

    @property
    def daily(self) -> DailyScores:
        return self.aggregates.daily

    @cached_property
    def post_counts(self) -> Array:
        if self.source:
            return self.source.post_counts
        return self.aggregates.sum_by_day(pl.col("posts")).astype(int)

    @cached_property
    def class_counts(self) -> dict[str, Array]:
        if self.source:
            return self.source.class_counts
        return {name: self.aggregates.count_class_by_day(name).astype(int) for name in reversed(POLARITY_SCORES)}

    @cached_property
    def _smoothers(self) -> SmootherSelector:
        return self.source._smoothers if self.source else SmootherSelector(self.daily)

    def with_smoothing(self, basis: str, degree: int | None) -> SentimentSeries:
        """Return the same series with another `basis` and `degree`. The two share their fitted smoothers."""
        return replace(self, basis=basis, degree=degree, source=self.source or self)

    @cached_property
    def curve(self) -> Curve:
        return self._smoothers.select_smoother(self.basis, self.degree).fit_curve(self.degree)

    @cached_property
    def turning_points(self) -> list[TurningPoint]:
        return find_turning_points(self.daily, self.curve)

    @property
    def stable_degrees(self) -> list[int]:
        """The degrees whose curves have no ringing."""
        basis = "bernstein" if self.basis == "bernstein" else "spline"
        return self._smoothers.select_smoother(basis).candidate_degrees
