"""The ids of consolidated topics: their allocation for chains, and their inheritance from other runs."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from topictide.core.config.run_options import LinkOptions
from topictide.core.domain.calendar import DayRange, TopicKey
from topictide.core.domain.records import Run, Slice, Topic
from topictide.core.errors import CorruptStudyError
from topictide.core.evolution.chains import TopicChains
from topictide.core.evolution.consolidation import Consolidation, consolidate_topics
from topictide.core.evolution.matching import ChainMatch, match_chains
from topictide.core.evolution.volumes import pool_top_words
from topictide.core.labels.replay import TopicGroup, apply_merges_and_splits
from topictide.core.runtime.progress import ProgressReporter
from topictide.core.storage.anchors import (
    add_candidates,
    allocate_topic_ids,
    has_edited_id_missing_from,
    read_anchors,
    save_anchors,
)
from topictide.core.storage.arrays import Array
from topictide.core.storage.assignments import read_assignments
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.edits import read_edits
from topictide.core.storage.runs import (
    delete_snapshot,
    find_run,
    find_snapshot,
    list_runs,
    read_slice_names,
    read_slices,
    update_run,
)

# Two runs are matched on a regular sample of at least this many posts.
_POST_SAMPLE_SIZE = 500_000
_COMPARED_WORD_COUNT = 10
# A new run is always matched with this many of the most recently used runs.
_RECENT_RUN_COUNT = 3


class TopicIdAllocator:
    """Anchors a new id at the first topic of every chain."""

    def __init__(self, catalogue: Catalogue, run: Run, finished_slices: Sequence[Slice]) -> None:
        self._catalogue = catalogue
        self._run_number = run.number
        self._chains = TopicChains(run.link_options, finished_slices)

    def append_slice(self, new_slice: Slice) -> None:
        # The user may have relinked the run from the app while it was being fitted.
        link_options = find_run(self._catalogue, self._run_number).link_options
        if link_options != self._chains.link_options:
            self._chains = TopicChains(link_options, self._chains.slices, self._chains)
        first_topics = self._chains.append_slice(new_slice)
        allocate_topic_ids(self._catalogue, self._run_number, [topic.key for topic in first_topics])


def relink_run(
    catalogue: Catalogue, run_number: int, link_options: LinkOptions, cached_chains: TopicChains | None = None
) -> TopicChains:
    """Link a run again with `link_options`, and return its new chains.

    Where chains are the consolidated topics, a part that is detached from its chain gets a new id, and the chain's
    label as a suggestion.
    `cached_chains`, which may be out of date, only saves reading slices and computing scores again.
    """
    with catalogue.transaction():
        run = find_run(catalogue, run_number)
        old_chains = _load_current_chains(catalogue, run, cached_chains)
        new_chains = TopicChains(link_options, old_chains.slices, old_chains)
        update_run(catalogue, run, link_options=link_options)
        if run.is_measured:
            return new_chains
        anchors = read_anchors(catalogue, run_number)
        anchored_keys = set(anchors.values())
        old_ids_by_chain = _group_ids_by_chain(old_chains.chain_index_by_topic, anchors)
        first_keys = [chain[0].key for chain in new_chains.members]
        allocate_topic_ids(catalogue, run_number, [key for key in first_keys if key not in anchored_keys])
        candidates = []
        for key in first_keys:
            old_index = old_chains.chain_index_by_topic[key]
            if old_chains.members[old_index][0].key != key:
                candidates += [(key, id, 1.0) for id in old_ids_by_chain[old_index]]
        add_candidates(catalogue, run_number, candidates)
    return new_chains


def _load_current_chains(catalogue: Catalogue, run: Run, cached_chains: TopicChains | None) -> TopicChains:
    """Return the run's chains under its stored link options, reusing what is still valid in `cached_chains`."""
    stored_names = read_slice_names(catalogue, run.number)
    cached_names = [time_slice.file_name for time_slice in cached_chains.slices] if cached_chains else []
    # The names differ if adding posts has refitted some of the cached slices.
    if not cached_chains or not cached_names or cached_names != stored_names[: len(cached_names)]:
        return TopicChains(run.link_options, read_slices(catalogue, run.number))
    new_slices = read_slices(catalogue, run.number, cached_chains.slices[-1].day)
    if not new_slices and cached_chains.link_options == run.link_options:
        return cached_chains
    return TopicChains(run.link_options, cached_chains.slices + new_slices, cached_chains)


def _group_ids_by_chain(index_by_topic: Mapping[TopicKey, int], anchors: dict[int, TopicKey]) -> dict[int, list[int]]:
    ids_by_chain = defaultdict(list)
    for id, key in anchors.items():
        ids_by_chain[index_by_topic[key]].append(id)
    return ids_by_chain


def inherit_ids(catalogue: Catalogue, run_number: int, reporter: ProgressReporter) -> None:
    """Match a fitted run with all snapshots, the latest runs, and any other run that has an edited id which it lacks.

    Another run has a snapshot if adding posts to it was interrupted. Its ids may then be in that snapshot alone.
    """
    runs = sorted(list_runs(catalogue), key=lambda run: (run.number != run_number, -run.last_used))
    snapshots = [snapshot for run in runs if (snapshot := find_snapshot(catalogue, run.number))]
    source_runs = snapshots + [run for run in runs if run.number != run_number]
    if not source_runs:
        return
    reporter.begin_stage("matching", len(source_runs))
    new_chains = consolidate_topics(find_run(catalogue, run_number), read_slices(catalogue, run_number))
    for index, source_run in enumerate(source_runs):
        is_snapshot = index < len(snapshots)
        is_recent = index < len(snapshots) + _RECENT_RUN_COUNT
        if is_recent or has_edited_id_missing_from(catalogue, source_run.number, run_number):
            _inherit_from_run(catalogue, source_run, run_number, new_chains, is_snapshot=is_snapshot)
        reporter.update_progress(done=index + 1)
    delete_snapshot(catalogue, run_number)


def _inherit_from_run(
    catalogue: Catalogue, source_run: Run, run_number: int, new_chains: Consolidation, *, is_snapshot: bool
) -> None:
    """Anchor the ids of certain matches in the new run, and record all other matched ids as candidates."""
    old_chains = consolidate_topics(source_run, read_slices(catalogue, source_run.number, snapshot=is_snapshot))
    # After an add, the slices that were not refitted are the same in both, and need no comparison.
    new_names = {(time_slice.measurement or time_slice).file_name for time_slice in new_chains.slices}
    changed_slices = [
        time_slice
        for time_slice in old_chains.slices
        if (time_slice.measurement or time_slice).file_name not in new_names
    ]
    if not changed_slices or not old_chains.members:
        return
    common_days = DayRange(
        max(changed_slices[0].day, new_chains.slices[0].day),
        min(old_chains.slices[-1].last_day, new_chains.slices[-1].last_day),
    )
    matches = _match_runs(catalogue, old_chains, new_chains, common_days)
    with catalogue.transaction():
        old_anchors = read_anchors(catalogue, source_run.number, snapshot=is_snapshot)
        existing_anchors = read_anchors(catalogue, run_number)
        old_ids_by_chain = _group_ids_by_chain(old_chains.index_by_topic, old_anchors)
        groups = apply_merges_and_splits(
            old_chains.members, old_chains.index_by_topic, old_anchors, read_edits(catalogue), old_chains.slices
        )
        group_by_topic = {topic.key: group for group in groups for topic in group.topics}
        for match in matches:
            old_chain = old_chains.members[match.old_index]
            new_chain = new_chains.members[match.new_index]
            inherited_anchors = {}
            if match.is_certain:
                for id in old_ids_by_chain[match.old_index]:
                    if id in existing_anchors:
                        continue
                    if key := _find_new_anchor(id, old_anchors[id], old_chain, new_chain, group_by_topic):
                        inherited_anchors[id] = key
            save_anchors(catalogue, run_number, inherited_anchors.items())
            # The label that the user saw on a merged topic may belong to the id of any of its parts.
            related_ids = {id for topic in old_chain for id in group_by_topic[topic.key].ids} - inherited_anchors.keys()
            add_candidates(catalogue, run_number, ((new_chain[0].key, id, match.score) for id in related_ids))


def _match_runs(
    catalogue: Catalogue, old_chains: Consolidation, new_chains: Consolidation, days: DayRange
) -> list[ChainMatch]:
    """Match the chains of two runs on a sample of the posts in the slices that overlap `days`."""
    post_count = sum(time_slice.post_count for time_slice in _find_overlapping_slices(old_chains, days))
    stride = max(1, post_count // _POST_SAMPLE_SIZE)
    old_posts, old_chain_indices = _sample_post_chains(catalogue, old_chains, stride, days)
    new_posts, new_chain_indices = _sample_post_chains(catalogue, new_chains, stride, days)
    _, old_rows, new_rows = np.intersect1d(old_posts, new_posts, assume_unique=True, return_indices=True)

    @cache
    def get_top_words(chain_index: int, *, is_old: bool) -> set[str]:
        chains = old_chains if is_old else new_chains
        return {word for word, _ in pool_top_words(chains.members[chain_index], _COMPARED_WORD_COUNT)}

    def compute_word_overlap(old_index: int, new_index: int) -> float:
        old_words = get_top_words(old_index, is_old=True)
        new_words = get_top_words(new_index, is_old=False)
        return len(old_words & new_words) / len(old_words | new_words)

    return list(match_chains(old_chain_indices[old_rows], new_chain_indices[new_rows], compute_word_overlap))


def _find_new_anchor(
    id: int,
    old_anchor: TopicKey,
    old_chain: Sequence[Topic],
    new_chain: Sequence[Topic],
    group_by_topic: Mapping[TopicKey, TopicGroup],
) -> TopicKey | None:
    """Return the topic of `new_chain` to anchor `id` at, or None if that chain lacks the period that `id` covers.

    The period ends where a split has put the rest of `old_chain` in another group.
    """
    anchor_day, _ = old_anchor
    group = group_by_topic[old_anchor]
    end_day = next(
        (topic.day for topic in old_chain if topic.day > anchor_day and group_by_topic[topic.key] is not group),
        math.inf,
    )
    eligible_topics = [topic for topic in new_chain if topic.day < end_day]
    if not eligible_topics:
        return None
    if old_anchor == old_chain[0].key:
        return eligible_topics[0].key
    for topic in eligible_topics:
        if topic.day >= anchor_day:
            return topic.key
    identifies_whole_chain = id == group.ids[0] and group is group_by_topic[old_chain[0].key]
    return eligible_topics[0].key if identifies_whole_chain else None


def _find_overlapping_slices(chains: Consolidation, days: DayRange) -> list[Slice]:
    """Return the slices that have topics and overlap `days`."""
    return [
        time_slice
        for time_slice in chains.slices
        if time_slice.member_topics and time_slice.day <= days.last and time_slice.last_day >= days.first
    ]


def _sample_post_chains(
    catalogue: Catalogue, chains: Consolidation, stride: int, days: DayRange
) -> tuple[Array, Array]:
    """Return the numbers of the assigned posts that are multiples of `stride`, and the index of each one's chain."""
    post_numbers = [np.empty(0, np.uint32)]
    chain_indices = [np.empty(0, np.intp)]
    for time_slice in _find_overlapping_slices(chains, days):
        chain_by_topic_number = np.zeros(time_slice.member_topics[-1].number + 1, np.intp)
        for topic in time_slice.member_topics:
            chain_by_topic_number[topic.number] = chains.index_by_topic[topic.key]
        # A slice whose file is missing is left out of the comparison, so an old run cannot block a new one.
        with suppress(CorruptStudyError):
            for assignments in read_assignments(catalogue, time_slice):
                sample = assignments[(assignments["post"] % stride == 0) & (assignments["member"] >= 0)]
                post_numbers.append(sample["post"].copy())
                chain_indices.append(chain_by_topic_number[sample["member"]])
    return np.concatenate(post_numbers), np.concatenate(chain_indices)
