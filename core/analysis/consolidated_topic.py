"""A consolidated topic: a subject or a chain of linked topics, with the user's edits."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import harmonic_mean
from typing import NamedTuple

from topictide.core.domain.records import Run, Topic
from topictide.core.evolution.volumes import Volume, compute_volumes, is_significant, pool_top_words
from topictide.core.labels.replay import TopicAttributes, TopicGroup

_NAME_WORD_COUNT = 4
# This many of a measured run's largest topics are always significant.
LARGEST_TOPIC_COUNT = 20
# A measured topic is active in the slices where its share reaches this fraction of its peak share.
_ACTIVE_PEAK_FRACTION = 0.25


class RunContext(NamedTuple):
    """What a consolidated topic's measures need to know about its run."""

    run: Run
    full_slice_topic_counts: Mapping[int, int]  # of each slice that is not undersized, by its first day
    min_largest_post_count: int  # of the last of the LARGEST_TOPIC_COUNT largest consolidated topics


class ConsolidatedTopic:
    """`topics` are its members in chronological order. `ids` are all ids anchored at them, and `id` is the oldest."""

    def __init__(self, group: TopicGroup, attributes: TopicAttributes, context: RunContext) -> None:
        self.id = group.ids[0]
        self.ids: Sequence[int] = group.ids
        self.topics: Sequence[Topic] = group.topics
        self.is_edited = not attributes.edits_by_id.keys().isdisjoint(group.ids)
        self._attributes = attributes
        self._context = context
        self._run = context.run

    def with_attributes(self, attributes: TopicAttributes) -> ConsolidatedTopic:
        """Return the same members with other labels, themes, notes and junk marks. An unedited topic is reused."""
        if not self.is_edited and attributes.edits_by_id.keys().isdisjoint(self.ids):
            return self
        return ConsolidatedTopic(TopicGroup([*self.topics], [*self.ids]), attributes, self._context)

    def get_values(self, kind: str) -> list[str]:
        """Return the active labels, themes or notes. The first is displayed, and any others conflict with it."""
        return self._attributes.get_values(self.ids, kind) if self.is_edited else []

    @property
    def label(self) -> str:
        return next(iter(self.get_values("label")), "")

    @property
    def theme(self) -> str:
        return next(iter(self.get_values("theme")), "")

    @property
    def note(self) -> str:
        return " / ".join(self.get_values("note"))

    @property
    def junk(self) -> bool:
        return self.is_edited and self._attributes.is_junk(self.ids)

    @property
    def name(self) -> str:
        """The label, or the top words if there is none."""
        return self.label or self.format_words(_NAME_WORD_COUNT)

    @cached_property
    def volumes(self) -> dict[int, Volume]:
        """The share and post count in each of its slices, by the slice's first day."""
        return compute_volumes(self.topics)

    @cached_property
    def slice_count(self) -> int:
        return len({topic.day for topic in self.topics})

    @property
    def first_day(self) -> int:
        """The first day of its first slice."""
        return self.topics[0].day

    @property
    def last_day(self) -> int:
        """The first day of its last slice."""
        return self.topics[-1].day

    @cached_property
    def share(self) -> float:
        """Its posts over all the run's posts. For a chain, it is the mean share of the slices in which it occurs."""
        if self._run.is_measured:
            return self.post_count / self._run.post_count
        return sum(topic.share for topic in self.topics) / self.slice_count

    @cached_property
    def post_count(self) -> int:
        return sum(topic.post_count for topic in self.topics)

    @cached_property
    def _full_slice_shares(self) -> dict[int, float]:
        """Its share in each slice that is not undersized. A few posts can have any share of a tiny slice."""
        full_slice_days = self._context.full_slice_topic_counts
        return {day: volume.share for day, volume in self.volumes.items() if day in full_slice_days}

    @cached_property
    def active_days(self) -> list[int]:
        """The first days of the slices in which it is more than background. For a chain, that is all of its slices."""
        if not self._run.is_measured or not self._full_slice_shares:
            return list(self.volumes)
        min_share = _ACTIVE_PEAK_FRACTION * max(self._full_slice_shares.values())
        return [day for day, share in self._full_slice_shares.items() if share >= min_share]

    @property
    def active_slice_count(self) -> int:
        return len(self.active_days)

    @cached_property
    def is_significant(self) -> bool:
        """Whether it passes the 1/K rule, outside undersized slices, or is among a measured run's largest topics.

        A chain's mean share must reach 1/K, and a subject's share must do so in some slice.
        """
        if self._run.is_measured and self.post_count >= self._context.min_largest_post_count:
            return True
        if not self._full_slice_shares:
            return False
        topic_count: float
        if self._run.fit_options.topics == "auto":
            topic_count = harmonic_mean([self._context.full_slice_topic_counts[day] for day in self._full_slice_shares])
        else:
            topic_count = self._run.fit_options.topics
        return is_significant(
            max(self._full_slice_shares.values()) if self._run.is_measured else self.share, topic_count
        )

    @cached_property
    def weighted_words(self) -> list[tuple[str, float]]:
        """The pooled top words of its members, as (word, weight) pairs in descending order of weight."""
        return pool_top_words(self.topics, self._run.link_options.top_words)

    def format_words(self, count: int | None = None) -> str:
        """Return the first `count` top words, by default all, separated by spaces."""
        return " ".join(word for word, _ in self.weighted_words[:count])
