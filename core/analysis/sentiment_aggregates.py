"""A run's scores, summed by day, topic, class and group. All sentiment tables and screens derive from these sums."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.subsets import PostBatch, PostFilter, read_post_batches
from topictide.core.domain.calendar import TopicKey
from topictide.core.domain.records import Topic
from topictide.core.errors import TopictideError
from topictide.core.stats.daily_series import DailyScores
from topictide.core.storage.arrays import Array
from topictide.core.storage.cache import get_or_compute_table
from topictide.core.storage.columns import PostColumns
from topictide.core.storage.filters import resolve_column_name
from topictide.core.storage.scores import FIRST_CLASS, PENDING, Scorer, list_scorers

MAX_GROUP_COUNT = 1000
# Rows of single posts are folded into the sums whenever more than this many are buffered.
_POST_BATCH_SIZE = 1 << 19
_KEY_SCHEMA: dict[str, Any] = {
    "group": pl.String,
    "slice": pl.Int32,
    "day": pl.Int32,
    "topic": pl.Int16,
    "state": pl.UInt8,
}
_SUM_SCHEMA: dict[str, Any] = {"posts": pl.Int64, "total": pl.Float64, "squares": pl.Float64}
_IS_SCORED = pl.col("state") >= FIRST_CLASS
_UNUSED_STATE = 255
# A topic's key is packed into one integer as day * _TOPICS_PER_DAY + number.
_TOPICS_PER_DAY = 1 << 16


@dataclass(eq=False)
class SentimentAggregates:
    """The score sums of the posts that pass `subset`, limited to `topics` if given, and grouped by the column `by`.

    Results are cached, so derive a variant with `dataclasses.replace` instead of assigning to a field.
    """

    view: RunView
    scorer: Scorer | None
    subset: PostFilter = field(default_factory=PostFilter)
    topics: Sequence[Topic] | None = None
    by: str | None = None
    # A group's partition of its parent's sums. It is not an argument, so that `replace` does not copy it.
    _group_sums: pl.DataFrame | None = field(default=None, init=False, repr=False)

    @cached_property
    def cache_key(self) -> object:
        """A value that changes whenever the sums of `subset` do. Edits and links do not affect it."""
        # `by` and `where` may name the class column of any model.
        other_scorers = list_scorers(self.view.catalogue) if self.by or self.subset.where else []
        scorer_states = [
            (scorer.key, scorer.scored_count, scorer.unscored_count)
            for scorer in (self.scorer, *other_scorers)
            if scorer
        ]
        slice_names = [(time_slice.measurement or time_slice).file_name for time_slice in self.view.slices]
        return slice_names, scorer_states, self.subset.where, self.subset.search, self.by

    @cached_property
    def sums(self) -> pl.DataFrame:
        """One row for each combination of `group`, `slice`, `day`, `topic` and score `state`.

        `topic` is the number of a member of a consolidated topic, or -1.
        `posts` is its post count, and `total` and `squares` are the sums of its scores and of their squares.
        `weight` is the number of posts that each scored post represents. It exceeds 1 while scoring is incomplete,
        and is 0 for posts without a score.
        """
        if self._group_sums is not None:
            return self._group_sums
        sums = get_or_compute_table(self.view.catalogue, self.cache_key, self._compute_sums)
        if self.topics is None:
            return sums
        selected_keys = pl.Series([topic.day * _TOPICS_PER_DAY + topic.number for topic in self.topics], dtype=pl.Int64)
        packed_key = pl.col("slice").cast(pl.Int64) * _TOPICS_PER_DAY + pl.col("topic")
        return sums.filter(packed_key.is_in(selected_keys.implode()))

    def _compute_sums(self) -> pl.DataFrame:
        columns = PostColumns(self.view.catalogue, self.subset.model)
        group_column = resolve_column_name(self.by, columns.names, "the posts", "--by") if self.by else None
        frames = [pl.DataFrame(schema=_KEY_SCHEMA | _SUM_SCHEMA)]
        buffered_count = 0
        for batch in read_post_batches(self.view, self.subset):
            if not len(batch.rows):
                continue
            frames.append(self._build_post_frame(batch, columns, group_column).cast(frames[0].schema))
            buffered_count += len(batch.rows)
            if buffered_count > _POST_BATCH_SIZE:
                frames = [_sum_frames(frames, group_column)]
                buffered_count = 0
        posts = pl.col("posts")
        processed_posts = posts * (pl.col("state") != PENDING)
        weight = posts.sum().over("day") / processed_posts.sum().over("day").clip(1)
        return _sum_frames(frames, group_column).with_columns(weight=weight * _IS_SCORED)

    def _build_post_frame(self, batch: PostBatch, columns: PostColumns, group_column: str | None) -> pl.DataFrame:
        """Return one row for each post of `batch`, with the columns of `sums` except `weight`."""
        states: Array | int = PENDING
        scores = np.zeros(len(batch.rows))
        if self.scorer:
            records = self.scorer.read_rows(batch.segment, batch.rows)
            states = np.array(records["state"])
            scores = np.nan_to_num(self.scorer.compute_scores(records))
        return pl.DataFrame(
            {
                "group": batch.read_group_names(columns, group_column) if group_column else "",
                "slice": batch.slice.day,
                "day": batch.days,
                "topic": np.array(batch.assignments["member"]),
                "state": states,
                "posts": 1,
                "total": scores,
                "squares": scores**2,
            }
        )

    @cached_property
    def groups(self) -> dict[str, SentimentAggregates]:
        """The aggregates of each value of `by`, in descending order of post count. Null values form no group."""
        partitions = self.sums.drop_nulls("group").partition_by("group", as_dict=True)
        sums_by_name = {name: sums for (name,), sums in partitions.items()}
        groups = {}
        for name in sorted(sums_by_name, key=lambda name: (-sums_by_name[name]["posts"].sum(), name)):
            subset = replace(self.subset, where=(*self.subset.where, f"{self.by}={name}"))
            group = replace(self, subset=subset, by=None)
            group._group_sums = sums_by_name[name]
            groups[name] = group
        return groups

    @cached_property
    def _first_day(self) -> int:
        days = self.sums["day"].to_numpy()
        return int(days.min()) if len(days) else 0

    @cached_property
    def _day_offsets(self) -> Array:
        return np.asarray(self.sums["day"].to_numpy() - self._first_day)

    def sum_by_day(self, amount: pl.Expr) -> Array:
        """Sum an expression over `sums` for each day from the first to the last. The shape is (day_count,)."""
        return np.bincount(self._day_offsets, self.sums.select(amount).to_series().to_numpy()).astype(float)

    @cached_property
    def daily(self) -> DailyScores:
        return DailyScores(
            self._first_day,
            self.sum_by_day(pl.col("posts") * _IS_SCORED),
            self.sum_by_day(pl.col("total")),
            self.sum_by_day(pl.col("squares")),
        )

    def count_class_by_day(self, class_name: str) -> Array:
        """Return each day's count of posts in the class, which is 0 if the model has no such class."""
        classes = self.scorer.classes if self.scorer else []
        state = FIRST_CLASS + classes.index(class_name) if class_name in classes else _UNUSED_STATE
        return self.sum_by_day(pl.col("posts") * (pl.col("state") == state))

    def compute_weighted_sums(self, by: Sequence[str], days: Sequence[int] = ()) -> pl.DataFrame:
        """Return `posts` and `total`, scaled by `weight` and grouped by the columns `by`, over `days` or all days."""
        sums = self.sums.filter(pl.col("day").is_in(days)) if days else self.sums
        return sums.group_by(by, maintain_order=True).agg((pl.col("posts", "total") * pl.col("weight")).sum())

    @cached_property
    def _sums_by_topic(self) -> dict[TopicKey, tuple[float, float]]:
        """Each topic's weighted post count and total score."""
        rows = self.compute_weighted_sums(["slice", "topic"]).rows()
        return {(day, topic_number): (post_count, total) for day, topic_number, post_count, total in rows}

    def compute_mean(self, topics: Iterable[Topic]) -> float | None:
        """Return the mean score of the posts whose main topic is in `topics`, or None if none of them is scored."""
        # Evaluated even if `topics` is empty, so that a caller can load the sums ahead of their use.
        sums_by_topic = self._sums_by_topic
        sums = [sums_by_topic.get(topic.key, (0, 0)) for topic in topics]
        post_count = sum(count for count, _ in sums)
        return sum(total for _, total in sums) / post_count if post_count else None

    def compute_mean_by_slice(self, topics: Iterable[Topic]) -> dict[int, float | None]:
        """Return `compute_mean` for each slice of `topics`, by the slice's first day."""
        topics_by_day: dict[int, list[Topic]] = {}
        for topic in topics:
            topics_by_day.setdefault(topic.day, []).append(topic)
        return {day: self.compute_mean(slice_topics) for day, slice_topics in topics_by_day.items()}

    def add_consolidated_ids(self, sums: pl.DataFrame) -> pl.DataFrame:
        """Add the column `consolidated` to a frame with `slice` and `topic`. It is null for unassigned posts."""
        rows = [(*topic.key, owner.id) for owner in self.view.consolidated for topic in owner.topics]
        schema = {"slice": _KEY_SCHEMA["slice"], "topic": _KEY_SCHEMA["topic"], "consolidated": pl.Int64}
        owners = pl.DataFrame(rows, schema, orient="row")
        return sums.join(owners, ["slice", "topic"], "left", maintain_order="left")


def _sum_frames(frames: list[pl.DataFrame], group_column: str | None) -> pl.DataFrame:
    sums = pl.concat(frames).group_by(*_KEY_SCHEMA, maintain_order=True).sum()
    if sums["group"].n_unique() > MAX_GROUP_COUNT:
        raise TopictideError(
            f"{group_column} has over {MAX_GROUP_COUNT:,} values, too many to compare. Choose another column."
        )
    return sums
