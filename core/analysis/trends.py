"""Time series of shares and post counts, by consolidated topic or by theme."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.periods import PeriodCounts, PeriodSums
from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.topic_activity import find_peak_day
from topictide.core.domain.calendar import DayRange
from topictide.core.domain.records import Slice, Topic

# A topic is "Lasting" if it is active in this many slices, or in every full slice of a shorter run.
MIN_LASTING_SLICE_COUNT = 4
# A period with this many posts, or with half the median count, is not undersized.
_SUFFICIENT_PERIOD_POST_COUNT = 20
# The member number of a post that has no consolidated topic.
_NO_TOPIC_NUMBER = -1


class Trends:
    """One series for each element of `members`, which is the sum of its consolidated topics.

    The columns are `periods`: those of `period_counts`, or else the slices of `view.calendar`.
    `shares` and `post_counts` have shape (len(members) + 2, len(periods)). The row `no_topic_row` has the posts with no
    consolidated topic, and the last, `other_row`, has the topics that belong to no series.
    """

    def __init__(
        self, view: RunView, members: Sequence[Sequence[ConsolidatedTopic]], period_counts: PeriodCounts | None = None
    ) -> None:
        self.members = [list(series_members) for series_members in members]
        self.no_topic_row = len(members)
        self.other_row = len(members) + 1
        # A chain's share of a slice is a mean weight. Those sum to 1, which leaves no share for `no_topic_row`.
        self.are_shares_of_posts = view.run.is_measured or period_counts is not None
        self.period_counts = period_counts
        self._view = view
        if period_counts:
            self.periods = period_counts.periods
            self.total_counts = period_counts.total_counts
        else:
            self.periods = [DayRange(time_slice.day, time_slice.last_day) for time_slice in view.calendar]
            self.total_counts = np.array([time_slice.post_count for time_slice in view.calendar])
        self.has_data: NDArray[np.bool_] = self.total_counts > 0
        if not self.are_shares_of_posts:
            self.has_data = np.array([bool(time_slice.topics) for time_slice in view.calendar], bool)

    @cached_property
    def is_full(self) -> NDArray[np.bool_]:
        """Whether each period has enough posts to set a chart's scale. A few posts can have any share."""
        if not self.period_counts:
            return np.array([period.first in self._view.full_slice_topic_counts for period in self.periods], bool)
        min_post_count = min(_SUFFICIENT_PERIOD_POST_COUNT, float(np.median(self.total_counts[self.has_data])) / 2)
        return np.asarray(self.total_counts >= min_post_count)

    @cached_property
    def _topics_by_row(self) -> list[list[Topic]]:
        other_members = set(self._view.consolidated).difference(*self.members)
        no_topic_members = map(_create_no_topic_member, self._view.slices) if self.are_shares_of_posts else ()
        return [
            *map(_list_member_topics, self.members),
            list(no_topic_members),
            _list_member_topics(topic for topic in self._view.consolidated if topic in other_members),
        ]

    def list_topics(self, row: int, period_index: int | None = None) -> list[Topic]:
        """Return the member topics whose posts `row` counts: in the slices that overlap the period, or in all."""
        if period_index is None:
            return self._topics_by_row[row]
        period = self.periods[period_index]
        slices = self._view.slice_by_day
        return [
            topic
            for topic in self._topics_by_row[row]
            if topic.day <= period.last and period.first <= slices[topic.day].last_day
        ]

    def _sum_by_slice(self, field: str) -> NDArray[np.float64]:
        matrix = np.zeros((len(self._topics_by_row), len(self.periods)))
        index_by_day = self._view.calendar_index_by_day
        for row, topics in enumerate(self._topics_by_row):
            columns = np.array([index_by_day[topic.day] for topic in topics], int)
            np.add.at(matrix[row], columns, [getattr(topic, field) for topic in topics])
        return matrix

    @cached_property
    def period_sums(self) -> PeriodSums | None:
        """The post counts and mean scores of every row, or None if the columns are slices."""
        return self.period_counts.sum_series(self._topics_by_row) if self.period_counts else None

    @cached_property
    def post_counts(self) -> NDArray[np.float64]:
        return self.period_sums.post_counts if self.period_sums else self._sum_by_slice("post_count")

    @cached_property
    def shares(self) -> NDArray[np.float64]:
        if self.are_shares_of_posts:
            return np.asarray(self.post_counts / np.maximum(self.total_counts, 1))
        return self._sum_by_slice("share")

    def find_series_within(self, period_indices: range) -> NDArray[np.intp]:
        """Return the indices of the series that have a positive share in any of the periods."""
        return np.flatnonzero(self.shares[: len(self.members), period_indices.start : period_indices.stop].any(axis=1))

    def find_largest_series(self, count: int, period_indices: range, *, by_peak: bool = False) -> list[int]:
        """Return the ascending indices of the `count` series with the most posts in the periods, or in one of them."""
        post_counts = self.post_counts[: len(self.members), period_indices.start : period_indices.stop]
        sizes = post_counts.max(axis=1) if by_peak else post_counts.sum(axis=1)
        return sorted(np.argsort(-sizes, kind="stable")[:count].tolist())

    def compute_overall_share(self, row: int) -> float:
        """Return the row's posts over all posts or, where shares are weights, its mean share of the fitted slices."""
        if self.are_shares_of_posts:
            return float(self.post_counts[row].sum() / max(1, self.total_counts.sum()))
        return float(self.shares[row].sum() / max(1, self.has_data.sum()))


def _list_member_topics(owners: Iterable[ConsolidatedTopic]) -> list[Topic]:
    return [topic for owner in owners for topic in owner.topics]


def _create_no_topic_member(time_slice: Slice) -> Topic:
    """Return a record that selects the slice's posts that have no consolidated topic."""
    post_count = time_slice.no_topic_count
    share = post_count / max(time_slice.post_count, 1)
    return Topic(
        time_slice.day, _NO_TOPIC_NUMBER, share, post_count, npmi=None, umass=None, words="", tokens=b"", weights=b""
    )


def select_visible_topics(view: RunView) -> list[ConsolidatedTopic]:
    """Return the topics that are significant or have a label or a theme, without junk."""
    return [
        topic for topic in view.consolidated if not topic.junk and (topic.is_significant or topic.label or topic.theme)
    ]


def select_band_members(view: RunView, kind: str) -> list[list[ConsolidatedTopic]]:
    """Return the topics of each band of a chart, bottom first. `kind` is Lasting, Short-lived, Themes or Continuity."""
    if kind == "Themes":
        return sorted(view.themes.values(), key=lambda members: -sum(member.post_count for member in members))
    topics = select_visible_topics(view)
    is_measured = view.run.is_measured
    if kind == "Continuity":
        topics.sort(
            key=lambda topic: (-topic.active_slice_count, -topic.post_count if is_measured else topic.first_day)
        )
        return [[topic] for topic in topics]
    min_slice_count = min(MIN_LASTING_SLICE_COUNT, len(view.full_slice_topic_counts if is_measured else view.slices))
    if kind == "Lasting":
        topics = [topic for topic in topics if topic.active_slice_count >= min_slice_count]
    else:
        topics = [topic for topic in topics if topic.active_slice_count < min_slice_count]
    if not is_measured:
        topics.sort(key=lambda topic: (topic.first_day, -topic.last_day, -topic.post_count))
    elif kind == "Lasting":
        topics.sort(key=lambda topic: -topic.post_count)
    else:
        topics.sort(key=lambda topic: (find_peak_day(view, topic), -topic.post_count))
    return [[topic] for topic in topics]
