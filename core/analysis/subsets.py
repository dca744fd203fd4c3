"""Streaming a filtered subset of a run's posts in batches."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from topictide.core.analysis.run_view import RunView
from topictide.core.domain.records import Slice, Topic
from topictide.core.storage.arrays import Array
from topictide.core.storage.assignments import get_number_field, read_assignments
from topictide.core.storage.columns import PostColumns
from topictide.core.storage.corpus import Segment


@dataclass(frozen=True)
class PostFilter:
    """Selects the posts that satisfy `where` and contain every word of `search`, ignoring case."""

    where: tuple[str, ...] = ()  # COLUMN=VALUE conditions
    search: str = ""
    model: str | None = None  # the model whose classes a condition on `sentiment` refers to


class PostBatch(NamedTuple):
    """Posts of one slice and one segment. `rows` are their ascending row indices in the segment."""

    slice: Slice
    segment: Segment
    rows: Array
    assignments: Array

    @property
    def days(self) -> Array:
        """The day number of each post."""
        day_offsets = self.segment.day_offsets
        return np.repeat(day_offsets["day"][:-1], np.diff(self.rows.searchsorted(day_offsets["row"])))

    def apply_mask(self, mask: Array) -> PostBatch:
        """Return the posts for which the Boolean `mask` is true."""
        return self._replace(rows=self.rows[mask], assignments=self.assignments[mask])

    def read_group_names(self, columns: PostColumns, column_name: str) -> pl.Series:
        """Return each post's value in the column as text, without surrounding white space."""
        values = columns.read_values(self.segment, self.rows, [column_name])[column_name]
        return values.cast(pl.String).str.strip_chars()


def read_post_batches(
    view: RunView,
    subset: PostFilter,
    topics: Iterable[Topic] | None = None,
    days: Collection[int] = (),
    stride: int = 1,
) -> Iterator[PostBatch]:
    """Yield the posts that pass `subset`, limited to the main `topics` and to `days` if these are given.

    Only every `stride`-th batch is read. A batch without matches is yielded empty, so a long search can be cancelled.
    """
    columns = PostColumns(view.catalogue, subset.model)
    word_conditions = [pl.col("text").str.contains(f"(?i){pl.escape_regex(word)}") for word in subset.search.split()]
    conditions = columns.build_conditions(subset.where) + word_conditions
    column_names = columns.list_referenced_columns(subset.where)
    if word_conditions:
        column_names = [*column_names, "text"]
    for index, batch in enumerate(_read_unfiltered_batches(view, topics, days)):
        if index % stride:
            continue
        if conditions:
            values = columns.read_values(batch.segment, batch.rows, column_names)
            yield batch.apply_mask(values.select(pl.all_horizontal(conditions)).to_series().to_numpy())
        else:
            yield batch


def _read_unfiltered_batches(
    view: RunView, topics: Iterable[Topic] | None, days: Collection[int]
) -> Iterator[PostBatch]:
    """Yield the non-empty batches of the posts of `topics` and `days`."""
    for time_slice, assignments in _read_topic_assignments(view, topics, days):
        for segment, indices, rows in view.corpus.locate_posts(assignments["post"]):
            batch = PostBatch(time_slice, segment, rows, assignments[indices[0] : indices[-1] + 1])
            if days:
                batch = batch.apply_mask(np.isin(batch.days, list(days)))
            if len(batch.rows):
                yield batch


def _read_topic_assignments(
    view: RunView, topics: Iterable[Topic] | None, days: Collection[int]
) -> Iterator[tuple[Slice, Array]]:
    """Yield the assignments to `topics`, or all assignments, in the slices that contain any of `days`, or in all."""
    slices = view.slices
    topic_numbers_by_day: dict[int, list[int]] = defaultdict(list)
    number_field = "member"
    if topics is not None:
        for topic in topics:
            number_field = get_number_field(topic)
            topic_numbers_by_day[topic.day].append(topic.number)
        slices = [view.slice_by_day[day] for day in sorted(topic_numbers_by_day)]
    for time_slice in slices:
        if days and not any(time_slice.day <= day <= time_slice.last_day for day in days):
            continue
        for assignments in read_assignments(view.catalogue, time_slice):
            if topics is not None:
                assignments = assignments[np.isin(assignments[number_field], topic_numbers_by_day[time_slice.day])]
            yield time_slice, assignments
