"""Sorting, filtering and summarising consolidated topics for labelling."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.run_view import RunView
from topictide.core.domain.records import Topic
from topictide.core.evolution.volumes import pool_top_words

_MAX_DRIFT_WORD_COUNT = 3
# A subject's words in a slice are compared only if it has this many posts there, and this fraction of its maximum.
_MIN_COMPARED_POST_COUNT = 10
_MIN_COMPARED_PEAK_FRACTION = 0.1
# The number of slices whose words are pooled on each side of a subject's split candidate.
_SPLIT_WINDOW_SIZE = 3


def _is_review_needed(view: RunView, topic: ConsolidatedTopic) -> bool:
    """Whether `topic` has several labels, or none but a doubtful match with a labelled topic."""
    if topic.label:
        return len(topic.get_values("label")) > 1
    return bool(view.get_suggestions(topic))


TOPIC_SORT_KEYS: dict[str, Callable[[ConsolidatedTopic], Any]] = {
    "size": lambda topic: -topic.post_count,
    "start": lambda topic: (topic.active_days[0], -topic.post_count),
    "length": lambda topic: (-topic.active_slice_count, -topic.post_count),
    "share": lambda topic: -topic.share,
    "theme": lambda topic: (not topic.theme, topic.theme.casefold(), -topic.post_count),
}
TOPIC_FILTERS: dict[str, Callable[[RunView, ConsolidatedTopic], bool]] = {
    "all": lambda view, topic: True,
    "significant": lambda view, topic: topic.is_significant and not topic.junk,
    "unlabelled": lambda view, topic: not topic.label and not topic.junk,
    "to review": _is_review_needed,
    "junk": lambda view, topic: topic.junk,
    "just added": lambda view, topic: topic in view.newly_added_topics,
}


class WordDrift(NamedTuple):
    early_day: int  # the first day of the earlier slice
    late_day: int
    lost_words: list[str]  # top words of the earlier slice that the later lacks
    gained_words: list[str]  # the reverse


class SplitCandidate(NamedTuple):
    day: int  # the first day of the later part
    score: float  # the evolution score across the split; 0 for a chain that has no link there


def list_topics(view: RunView, sort_name: str, filter_name: str, query: str = "") -> list[ConsolidatedTopic]:
    """Return the topics that match `query` and TOPIC_FILTERS[`filter_name`], by TOPIC_SORT_KEYS[`sort_name`]."""
    candidates = [topic for topic, _ in view.search_topics(query)] if query else view.consolidated
    is_included = TOPIC_FILTERS[filter_name]
    return sorted((topic for topic in candidates if is_included(view, topic)), key=TOPIC_SORT_KEYS[sort_name])


def count_labelled_topics(view: RunView) -> tuple[int, int]:
    """Return the number of labelled topics and the number of all topics, both excluding junk."""
    labelled_count = sum(bool(topic.label) for topic in view.edited_topics if not topic.junk)
    junk_count = sum(topic.junk for topic in view.edited_topics)
    return labelled_count, len(view.consolidated) - junk_count


def _group_populated_slices(topic: ConsolidatedTopic) -> dict[int, list[Topic]]:
    """Return the members of `topic` by day, in the slices where it has enough posts for reliable top words."""
    max_post_count = max(volume.post_count for volume in topic.volumes.values())
    min_post_count = max(_MIN_COMPARED_POST_COUNT, _MIN_COMPARED_PEAK_FRACTION * max_post_count)
    members_by_day = defaultdict(list)
    for member in topic.topics:
        if topic.volumes[member.day].post_count >= min_post_count:
            members_by_day[member.day].append(member)
    return members_by_day


def _pool_words(view: RunView, members: Iterable[Topic]) -> list[str]:
    return [word for word, _ in pool_top_words(members, view.run.link_options.top_words)]


def compute_word_drift(view: RunView, topic: ConsolidatedTopic) -> WordDrift | None:
    """Compare the top words of a chain's first and last slices, or of a subject's first and last well-populated ones.

    Return None if the words are equal, or there are no two such slices.
    """
    if view.run.is_measured:
        members_by_day = _group_populated_slices(topic)
        if not members_by_day:
            return None
        early_day = min(members_by_day)
        late_day = max(members_by_day)
        early_words = _pool_words(view, members_by_day[early_day])
        late_words = _pool_words(view, members_by_day[late_day])
    else:
        early_day = topic.first_day
        late_day = topic.last_day
        early_words = topic.topics[0].get_top_words(view.run.link_options.top_words)
        late_words = topic.topics[-1].get_top_words(view.run.link_options.top_words)
    lost_words = [word for word in early_words if word not in late_words]
    gained_words = [word for word in late_words if word not in early_words]
    if early_day == late_day or not (lost_words or gained_words):
        return None
    return WordDrift(early_day, late_day, lost_words[:_MAX_DRIFT_WORD_COUNT], gained_words[:_MAX_DRIFT_WORD_COUNT])


def _score_word_changes(view: RunView, topic: ConsolidatedTopic) -> list[SplitCandidate]:
    """Return each well-populated slice but the first, with the Jaccard index of the top words before it and from it."""
    members_by_day = _group_populated_slices(topic)
    days = list(members_by_day)

    def pool_window(start: int, stop: int) -> set[str]:
        return set(_pool_words(view, (member for day in days[max(0, start) : stop] for member in members_by_day[day])))

    candidates = []
    for index, day in enumerate(days[1:], 1):
        earlier_words = pool_window(index - _SPLIT_WINDOW_SIZE, index)
        later_words = pool_window(index, index + _SPLIT_WINDOW_SIZE)
        score = len(earlier_words & later_words) / max(1, len(earlier_words | later_words))
        candidates.append(SplitCandidate(day, score))
    return candidates


def rank_split_candidates(view: RunView, topic: ConsolidatedTopic, preferred_day: int | None) -> list[SplitCandidate]:
    """Return slices at which to split `topic`, best first.

    For a subject, these are the slices where its words change most. For a chain, the slice of `preferred_day` is
    first, and the weakest links follow.
    """
    if view.run.is_measured:
        return sorted(_score_word_changes(view, topic), key=lambda candidate: candidate.score)
    scores_by_day = {
        link.target.day: link.score
        for member in topic.topics
        for link in view.links_by_topic.get(member.key, ())
        if link.target is member and view.get_owner(link.source) is topic
    }
    candidates = [SplitCandidate(day, scores_by_day.get(day, 0)) for day in list(topic.volumes)[1:]]
    return sorted(candidates, key=lambda candidate: (candidate.day != preferred_day, candidate.score))
