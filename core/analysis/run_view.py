"""The read model of one run: its slices, links and consolidated topics. Every table and screen reads from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from heapq import nlargest
from typing import NamedTuple

from topictide.core.analysis.consolidated_topic import LARGEST_TOPIC_COUNT, ConsolidatedTopic, RunContext
from topictide.core.config.arguments import parse_id
from topictide.core.config.run_options import LinkOptions
from topictide.core.domain.calendar import TopicKey, is_undersized_slice
from topictide.core.domain.edits import Edit
from topictide.core.domain.records import Slice, Topic, fill_slice_gaps
from topictide.core.errors import TopictideError, format_shell_command
from topictide.core.evolution.chains import Link, TopicChains
from topictide.core.evolution.consolidation import consolidate_topics
from topictide.core.evolution.volumes import Volume, compute_volumes
from topictide.core.labels.replay import TopicAttributes, apply_merges_and_splits
from topictide.core.storage.anchors import count_anchors, read_anchors, read_candidates
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.diagnostics import read_refits
from topictide.core.storage.edits import read_edits
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.runs import find_run, has_measurements, read_slices

_COMPARED_WORD_COUNT = 10


class _GroupingKey(NamedTuple):
    """Everything that determines, within one run and corpus version, which topics are consolidated together."""

    link_options: LinkOptions | None  # None for a measured run, whose consolidated topics do not depend on links
    top_word_count: int
    slice_count: int
    anchor_count: int
    merges_and_splits: list[Edit]


class _SearchRank(NamedTuple):
    """The sort key of a search match. The lowest is the best."""

    offset_sum: int  # of the query's words within the topic's top words
    negated_share: float
    topic_index: int


class RunView:
    """An immutable snapshot of a run, by default the latest, with the user's edits applied.

    If an earlier snapshot is passed as `previous`, only what has changed since is read and linked.
    """

    def __init__(self, catalogue: Catalogue, number: int | None = None, previous: RunView | None = None) -> None:
        self.catalogue = catalogue
        with catalogue.transaction(writing=False):
            self.revision = catalogue.get_revision()
            run = find_run(catalogue, number)
            self.run = run
            if previous and (previous.run.number, previous.run.corpus_version) != (run.number, run.corpus_version):
                previous = None
            # Whether the consolidated topics exist. A measured run has none until its last slice is fitted.
            self.is_consolidated: bool = not run.is_measured or has_measurements(catalogue, run.number)
            if previous and (previous.is_consolidated, previous.run.fit_options) != (
                self.is_consolidated,
                run.fit_options,
            ):
                previous = None
            self.slices: list[Slice] = self._read_slices(previous.slices if previous else [])
            self.edits = read_edits(catalogue)
            self._candidates = read_candidates(catalogue, run.number)
            self._grouping_key: _GroupingKey = _GroupingKey(
                None if run.is_measured else run.link_options,
                run.link_options.top_words,
                len(self.slices),
                count_anchors(catalogue, run.number),
                [edit for edit in self.edits if edit.kind in ("merge", "split")],
            )
            is_grouping_unchanged = previous is not None and previous._grouping_key == self._grouping_key
            anchors = {} if is_grouping_unchanged else read_anchors(catalogue, run.number)
        # Those of an earlier snapshot, until `chains` is first read.
        self._latest_chains: TopicChains | None = previous._latest_chains if previous else None
        self.attributes = TopicAttributes(self.edits)
        # The number of topics of each slice that is not undersized, by its first day.
        self.full_slice_topic_counts: dict[int, int]
        self.consolidated: list[ConsolidatedTopic]
        if previous and is_grouping_unchanged:
            # An edit changes a few of thousands of topics. The others keep their cached properties.
            self.full_slice_topic_counts = previous.full_slice_topic_counts
            self.consolidated = [topic.with_attributes(self.attributes) for topic in previous.consolidated]
        else:
            self.full_slice_topic_counts = self._count_full_slice_topics()
            consolidation = consolidate_topics(run, self.slices, None if run.is_measured else self.chains)
            groups = apply_merges_and_splits(
                consolidation.members, consolidation.index_by_topic, anchors, self.edits, self.slices
            )
            post_counts = (sum(topic.post_count for topic in group.topics) for group in groups)
            context = RunContext(
                run, self.full_slice_topic_counts, min(nlargest(LARGEST_TOPIC_COUNT, post_counts), default=0)
            )
            self.consolidated = [ConsolidatedTopic(group, self.attributes, context) for group in groups]

    def _read_slices(self, cached_slices: list[Slice]) -> list[Slice]:
        if not cached_slices:
            return read_slices(self.catalogue, self.run.number)
        return cached_slices + read_slices(self.catalogue, self.run.number, cached_slices[-1].day)

    @cached_property
    def chains(self) -> TopicChains:
        """The links between slice topics. A measured run's consolidated topics do not need them."""
        self._latest_chains = self._build_chains(self._latest_chains)
        return self._latest_chains

    def _build_chains(self, previous: TopicChains | None) -> TopicChains:
        if previous and len(previous.slices) == len(self.slices) and previous.link_options == self.run.link_options:
            return previous
        return TopicChains(self.run.link_options, self.slices, previous)

    def _count_full_slice_topics(self) -> dict[int, int]:
        return {
            time_slice.day: len(time_slice.topics)
            for time_slice in self.slices
            if not is_undersized_slice(len(time_slice.topics), time_slice.post_count, self.max_topic_count)
        }

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.catalogue)

    # Slices

    @cached_property
    def slice_by_day(self) -> dict[int, Slice]:
        return {time_slice.day: time_slice for time_slice in self.slices}

    @cached_property
    def calendar(self) -> list[Slice]:
        """The finished slices, with an empty slice for each gap between them."""
        return fill_slice_gaps(self.slices, self.run.fit_options)

    @cached_property
    def calendar_index_by_day(self) -> dict[int, int]:
        """Each slice's index in `calendar`, by its first day."""
        return {time_slice.day: index for index, time_slice in enumerate(self.calendar)}

    @cached_property
    def max_topic_count(self) -> int:
        return max((len(time_slice.topics) for time_slice in self.slices), default=0)

    @cached_property
    def first_full_slice_index(self) -> int:
        """The index in `calendar` of the slice to show first. A corpus often starts with undersized slices."""
        return next((self.calendar_index_by_day[day] for day in self.full_slice_topic_counts), 0)

    # Look-up of consolidated topics

    @cached_property
    def by_id(self) -> dict[int, ConsolidatedTopic]:
        """Every id's consolidated topic. After a merge, the ids of all parts map to the merged topic."""
        return {id: topic for topic in self.consolidated for id in topic.ids}

    def find_topic(self, id: int) -> ConsolidatedTopic:
        """Return the consolidated topic that has `id`, which is user input. Raise TopictideError if there is none."""
        id = parse_id(id)
        if id not in self.by_id:
            command = format_shell_command("show", self.catalogue.directory, "consolidated")
            raise TopictideError(f"Run {self.run.number} has no consolidated topic {id}. List them with: {command}")
        return self.by_id[id]

    @cached_property
    def _owner_by_topic(self) -> dict[TopicKey, ConsolidatedTopic]:
        owners = {topic.key: owner for owner in self.consolidated for topic in owner.topics}
        for time_slice in self.slices:
            if time_slice.measurement:
                for number, owner_number in time_slice.measurement.owner_numbers.items():
                    owners[time_slice.day, number] = owners[time_slice.day, owner_number]
        return owners

    def get_owner(self, topic: Topic) -> ConsolidatedTopic | None:
        """Return the consolidated topic that has `topic` as a member, or that holds most of its typical posts.

        It is None for a slice topic of a run that is not consolidated yet, and for one whose posts have no topic.
        """
        return self._owner_by_topic.get(topic.key)

    @cached_property
    def _slice_topics_by_owner(self) -> dict[ConsolidatedTopic | None, list[Topic]]:
        slice_topics = defaultdict(list)
        for time_slice in self.slices:
            for topic in time_slice.topics:
                slice_topics[self.get_owner(topic)].append(topic)
        return slice_topics

    def get_slice_topics(self, owner: ConsolidatedTopic) -> Sequence[Topic]:
        """Return the slice topics whose owner this is, in chronological order. A small subject may have none."""
        return self._slice_topics_by_owner.get(owner, ())

    @cached_property
    def unassigned_share(self) -> float:
        """The fraction of the finished slices' posts that belong to no consolidated topic."""
        post_count = sum(time_slice.post_count for time_slice in self.slices)
        return sum(time_slice.no_topic_count for time_slice in self.slices) / max(post_count, 1)

    @cached_property
    def edited_topics(self) -> list[ConsolidatedTopic]:
        return [topic for topic in self.consolidated if topic.is_edited]

    @cached_property
    def themes(self) -> dict[str, list[ConsolidatedTopic]]:
        """The members of each theme, without junk, in order of the theme's name."""
        themes = defaultdict(list)
        for topic in self.edited_topics:
            if topic.theme and not topic.junk:
                themes[topic.theme].append(topic)
        return dict(sorted(themes.items()))

    @cached_property
    def largest_topics(self) -> list[ConsolidatedTopic]:
        """All but junk. Two rankings are interleaved: by total post count, and by peak, which favours short events."""
        by_total = sorted((topic for topic in self.consolidated if not topic.junk), key=lambda topic: -topic.post_count)
        by_peak = sorted(by_total, key=lambda owner: -max(topic.post_count for topic in owner.topics))
        return list(dict.fromkeys(topic for pair in zip(by_total, by_peak, strict=True) for topic in pair))

    @cached_property
    def newly_added_topics(self) -> list[ConsolidatedTopic]:
        """The topics that the latest addition of posts created, in descending order of post count."""
        last_add = Metadata(self.catalogue).last_add
        if (last_add.run_number, last_add.corpus_version) != (self.run.number, self.run.corpus_version):
            return []
        new_topics = (topic for topic in self.consolidated if topic.id > last_add.last_previous_id)
        return sorted(new_topics, key=lambda topic: -topic.post_count)

    def search_topics(self, query: str) -> list[tuple[ConsolidatedTopic, Topic]]:
        """Return the consolidated topics that match every word of `query`, best first, each with its best member.

        A word matches the id, label, theme or note, or the top words of that member.
        """
        query_words = query.casefold().split()
        rank_by_topic = {}
        for owner in self.consolidated:
            if rank := _compute_search_rank(owner, query_words, self.run.link_options.top_words):
                rank_by_topic[owner] = rank
        owners = sorted(rank_by_topic, key=rank_by_topic.__getitem__)
        return [(owner, owner.topics[rank_by_topic[owner].topic_index]) for owner in owners]

    def rank_by_similarity(self, reference: ConsolidatedTopic) -> list[ConsolidatedTopic]:
        """Return all other topics, in descending order of their largest member's word overlap with `reference`."""
        weights = dict(reference.weighted_words)

        def compute_similarity(other: ConsolidatedTopic) -> float:
            words = max(other.topics, key=lambda topic: topic.share).get_top_words(_COMPARED_WORD_COUNT)
            return sum(weights.get(word, 0) / rank for rank, word in enumerate(words, 2))

        others = (topic for topic in self.consolidated if topic is not reference)
        return sorted(others, key=compute_similarity, reverse=True)

    # Measures

    @cached_property
    def links_by_topic(self) -> dict[TopicKey, list[Link]]:
        """The incoming and outgoing links of each topic."""
        links = defaultdict(list)
        for link in self.chains.links:
            links[link.source.key].append(link)
            links[link.target.key].append(link)
        return links

    @cached_property
    def refits(self) -> list[set[TopicKey]]:
        """For each refit with another seed, the topics that it reproduced."""
        return list(read_refits(self.catalogue, self.run.number).values())

    def compute_stability(self, owner: ConsolidatedTopic) -> float | None:
        """Return the fraction of refits that reproduced at least half of `owner.topics`, or None without refits."""
        if not self.refits:
            return None
        reproduced_counts = (sum(topic.key in refit for topic in owner.topics) for refit in self.refits)
        return sum(2 * count >= len(owner.topics) for count in reproduced_counts) / len(self.refits)

    def compute_popularity(self, owner: ConsolidatedTopic) -> Counter[int]:
        """Count the slice topics that continue `owner`, split from it or merge into it, by the slice's first day."""
        slice_topics = self.get_slice_topics(owner)
        related_topics = {(topic.day, topic.key) for topic in slice_topics}
        for topic in slice_topics:
            for link in self.links_by_topic.get(topic.key, ()):
                if link.kind == "splits" and link.source is topic:
                    related_topics.add((link.target.day, link.target.key))
                elif link.kind == "merges" and link.target is topic and self.get_owner(link.source) is not owner:
                    related_topics.add((topic.day, link.source.key))
        return Counter(day for day, _ in related_topics)

    @staticmethod
    def sum_volumes(members: Iterable[ConsolidatedTopic]) -> dict[int, Volume]:
        """Return the combined volume of `members` by the slice's first day, in chronological order."""
        return dict(sorted(compute_volumes(topic for member in members for topic in member.topics).items()))

    # Suggestions

    @cached_property
    def _candidate_ids(self) -> dict[int, list[int]]:
        """For each consolidated topic's id, the edited ids that were matched with it without certainty."""
        candidate_ids = defaultdict(list)
        for key, id in self._candidates:
            if key in self._owner_by_topic:
                candidate_ids[self._owner_by_topic[key].id].append(id)
        return candidate_ids

    @cached_property
    def _words_by_orphaned_id(self) -> dict[int, set[str]]:
        """The top words of the annotated ids that this run lacks. Their runs may be deleted, or cover other days."""
        ids = sorted(self.attributes.find_annotated_ids() - self.by_id.keys())
        return {id: {word for edit in self.attributes.edits_by_id[id] for word in edit.words.split()} for id in ids}

    def get_suggestions(self, topic: ConsolidatedTopic, kind: str = "label") -> list[str]:
        """Return the labels or themes of topics that may be `topic` in another run or under another threshold."""
        ids = list(self._candidate_ids.get(topic.id, ()))
        if self._words_by_orphaned_id:
            top_words = set(topic.format_words(_COMPARED_WORD_COUNT).split())
            ids += [
                id for id, words in self._words_by_orphaned_id.items() if 2 * len(top_words & words) > len(top_words)
            ]
        values = (value for id in ids for value in self.attributes.get_values([id], kind))
        return [value for value in dict.fromkeys(values) if value not in topic.get_values(kind)]


def _compute_search_rank(owner: ConsolidatedTopic, query_words: list[str], top_word_count: int) -> _SearchRank | None:
    """Return the rank of the member of `owner` that best matches `query_words`, or None if no member matches."""
    annotations = f"#{owner.id} "
    if owner.is_edited:
        annotations += f"{owner.label} {owner.theme} {owner.note}".casefold()
    # A number must equal the id, or else occur in the top words.
    remaining_words = [
        word.lstrip("#")
        for word in query_words
        if word not in annotations or (word.isdigit() and word != str(owner.id))
    ]
    ranks = []
    for index, topic in enumerate(owner.topics):
        # Testing all stored words first is cheap, and rejects most topics.
        if not all(word in topic.words for word in remaining_words):
            continue
        top_words = " ".join(topic.get_top_words(top_word_count))
        if all(word in top_words for word in remaining_words):
            ranks.append(_SearchRank(sum(top_words.index(word) for word in remaining_words), -topic.share, index))
    return min(ranks, default=None)
