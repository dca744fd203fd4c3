"""Runs, their slices and the slices' topics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from topictide.core.config.run_options import FitOptions, LinkOptions, SelectionOptions
from topictide.core.domain.calendar import DayRange, TopicKey, generate_slices, is_undersized_slice

# A subject's measured topics have this number plus the subject's index, so no slice topic has the same key.
FIRST_MEASURED_NUMBER = 1000


class RunOptions(NamedTuple):
    """The options that define a run. Changing `link_options` needs no refit."""

    selection: SelectionOptions
    fit_options: FitOptions
    link_options: LinkOptions


@dataclass(frozen=True)
class Run:
    """One fit of the selected posts of one corpus version."""

    number: int
    corpus_version: int
    selection: SelectionOptions
    fit_options: FitOptions  # Its `slice` is the unit that was used, and never "auto".
    link_options: LinkOptions
    status: str  # "finished" or "unfinished".
    post_count: int
    slice_count: int  # Excludes gaps.
    elapsed_seconds: float
    last_used: int  # A counter value: the most recently used run has the highest.
    algorithm_version: int
    is_slice_automatic: bool

    @property
    def options(self) -> RunOptions:
        """The options that were requested, which repeat the run."""
        fit_options = replace(self.fit_options, slice="auto") if self.is_slice_automatic else self.fit_options
        return RunOptions(self.selection, fit_options, self.link_options)

    @property
    def is_measured(self) -> bool:
        """Whether its consolidated topics are subjects measured in every slice, and not chains of linked topics."""
        return self.algorithm_version > 1

    @property
    def has_current_algorithm(self) -> bool:
        return self.algorithm_version == self.fit_options.tuning.algorithm_version

    def format_arguments(self) -> Iterator[str]:
        """Yield the command-line arguments for the options that differ from their defaults."""
        for group in self.options:
            yield from group.to_arguments()


@dataclass(frozen=True, slots=True)
class Topic:
    """A slice topic, which a method fitted to one slice; or a measured topic, which is a subject's posts in a slice."""

    day: int  # The slice's first day.
    number: int  # Its index within the slice, or its subject's index plus FIRST_MEASURED_NUMBER.
    share: float
    post_count: int
    npmi: float | None
    umass: float | None
    words: str  # The top words, separated by spaces, in descending order of relevance.
    tokens: bytes  # int32: one for each top word.
    weights: bytes  # float32: each top word's relevance, scaled so that the highest is 1.

    @property
    def key(self) -> TopicKey:
        return self.day, self.number

    @property
    def is_measured(self) -> bool:
        return self.number >= FIRST_MEASURED_NUMBER

    def get_top_words(self, count: int) -> list[str]:
        return self.words.split(" ", count)[:count]


@dataclass(frozen=True, slots=True)
class Measurement:
    """The assignment of one slice's posts to the run's subjects."""

    file_name: str
    topics: Sequence[Topic]  # One for each subject that has posts in the slice, in order of number.
    # For each slice topic's number, the number of the measured topic that holds most of its typical posts.
    owner_numbers: Mapping[int, int]


@dataclass(frozen=True, slots=True)
class Slice:
    """The posts and topics of the days from `day` to `last_day` inclusive, in days since 1970. A gap has no posts."""

    day: int
    last_day: int
    post_count: int
    unassigned_count: int  # The posts that have no slice topic, because they have no known word.
    is_partial: bool  # The corpus or the selection covers only some of its days.
    fingerprint: str  # A hash of its posts, to detect whether an add changed them.
    file_name: str  # The stem of its files. It is empty for a gap, and until the slice is fitted.
    topics: Sequence[Topic] = ()
    measurement: Measurement | None = None

    @property
    def member_topics(self) -> Sequence[Topic]:
        """The topics that are members of consolidated topics."""
        return self.measurement.topics if self.measurement else self.topics

    @property
    def no_topic_count(self) -> int:
        """The number of posts that belong to no consolidated topic."""
        return self.post_count - sum(topic.post_count for topic in self.member_topics)


def find_last_full_slice(slices: Iterable[Slice], previous_slice: Slice | None = None) -> Slice | None:
    """Return the latest slice that is not undersized relative to the full slice before it.

    `previous_slice` is the last full slice before `slices`, and the result if all of them are undersized.
    """
    for time_slice in slices:
        previous_topic_count = len(previous_slice.topics) if previous_slice else 0
        if not is_undersized_slice(len(time_slice.topics), time_slice.post_count, previous_topic_count):
            previous_slice = time_slice
    return previous_slice


def fill_slice_gaps(slices: Sequence[Slice], fit_options: FitOptions) -> list[Slice]:
    """Return `slices`, which must be in order, with an empty slice for each calendar period missing between them."""
    if not slices:
        return []
    slices_by_day = {time_slice.day: time_slice for time_slice in slices}
    periods = generate_slices(DayRange(slices[0].day, slices[-1].last_day), fit_options)
    return [slices_by_day.get(period.first) or create_unfitted_slice(period) for period in periods]


def create_unfitted_slice(days: DayRange, post_count: int = 0, fingerprint: str = "") -> Slice:
    """Return a slice with no topics and no files. With no posts, it is a gap."""
    return Slice(
        days.first, days.last, post_count, unassigned_count=0, is_partial=False, fingerprint=fingerprint, file_name=""
    )
