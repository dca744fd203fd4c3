"""Post counts and mean scores by calendar period, whatever the run's slices are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from topictide.core.analysis.run_view import RunView
from topictide.core.config.model_options import PERIOD_UNITS
from topictide.core.domain.calendar import DayRange, generate_slices
from topictide.core.domain.records import Topic

if TYPE_CHECKING:
    from topictide.core.analysis.sentiment_aggregates import SentimentAggregates

# The default period is the shortest with at most this many periods, and at least this mean post count.
_MAX_DEFAULT_PERIOD_COUNT = 60
_MIN_DEFAULT_POST_COUNT = 50
# A topic's key is packed into one integer as day * _TOPICS_PER_DAY + number.
_TOPICS_PER_DAY = 1 << 16


class PeriodSums(NamedTuple):
    """Both arrays have shape (series_count, period_count)."""

    post_counts: NDArray[np.float64]
    mean_scores: NDArray[np.float64]  # NaN where no post is scored


def _list_periods(view: RunView, days: DayRange, unit: str) -> list[DayRange]:
    return list(generate_slices(days, replace(view.run.fit_options, slice=unit)))


def choose_default_period(view: RunView) -> str | None:
    """Return the unit that suits the span of a measured run with one slice. None means that the slices are used."""
    if not view.run.is_measured or view.run.slice_count != 1 or not view.slices:
        return None
    (time_slice,) = view.slices
    max_period_count = min(_MAX_DEFAULT_PERIOD_COUNT, time_slice.post_count // _MIN_DEFAULT_POST_COUNT)
    chosen_unit = None
    for unit in PERIOD_UNITS:
        period_count = len(_list_periods(view, DayRange(time_slice.day, time_slice.last_day), unit))
        if period_count > 1:
            chosen_unit = unit
        if period_count <= max_period_count:
            break
    return chosen_unit


class PeriodCounts:
    """The sums of `aggregates`, by member topic and by the period `unit`. Edits do not affect them.

    `periods` are consecutive, from that of the first post to that of the last. `total_counts` has all their posts.
    """

    def __init__(self, aggregates: SentimentAggregates, unit: str) -> None:
        sums = aggregates.sums
        days = sums["day"].to_numpy()
        self.unit = unit
        self.periods: list[DayRange] = []
        if len(days):
            self.periods = _list_periods(aggregates.view, DayRange(int(days.min()), int(days.max())), unit)
        self._period_indices = np.searchsorted([period.last for period in self.periods], days)
        packed_keys = sums["slice"].to_numpy().astype(np.int64) * _TOPICS_PER_DAY + sums["topic"].to_numpy()
        distinct_keys, self._key_indices = np.unique(packed_keys, return_inverse=True)
        self._index_by_key = {key: index for index, key in enumerate(distinct_keys.tolist())}
        self._post_counts = sums["posts"].to_numpy()
        self._scored_counts = self._post_counts * sums["weight"].to_numpy()
        self._score_totals = sums["total"].to_numpy() * sums["weight"].to_numpy()
        self.total_counts = np.bincount(self._period_indices, self._post_counts, len(self.periods))

    def sum_series(self, series: Sequence[Iterable[Topic]]) -> PeriodSums:
        """Sum the posts of each element of `series`, which must be disjoint sets of member topics."""
        # The last row receives the posts that are in no series.
        shape = (len(series) + 1, len(self.periods))
        row_by_key_index = np.full(len(self._index_by_key), len(series))
        for row, topics in enumerate(series):
            keys = (topic.day * _TOPICS_PER_DAY + topic.number for topic in topics)
            row_by_key_index[[self._index_by_key[key] for key in keys if key in self._index_by_key]] = row
        cells = row_by_key_index[self._key_indices] * shape[1] + self._period_indices
        post_counts, scored_counts, score_totals = (
            np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)[:-1].astype(float)
            for values in (self._post_counts, self._scored_counts, self._score_totals)
        )
        return PeriodSums(post_counts, score_totals / np.where(scored_counts > 0, scored_counts, np.nan))
