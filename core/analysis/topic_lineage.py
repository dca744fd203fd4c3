"""The history of one consolidated topic: its slices, and the topics that split from it or merged into it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from topictide.core.analysis.consolidated_topic import ConsolidatedTopic
from topictide.core.analysis.run_view import RunView
from topictide.core.domain.records import Topic
from topictide.core.evolution.chains import Link

# A branch's relation, by the kind of its link.
_INCOMING_RELATIONS = {
    "merges": "merged in",
    "splits": "split from",
    "continues": "continues from",
    "returns": "returns from",
}
_OUTGOING_RELATIONS = {
    "merges": "merges into",
    "splits": "splits off",
    "continues": "continues as",
    "returns": "returns as",
}


class LineageEntry(NamedTuple):
    """A member of the consolidated topic, or a slice topic that it owns.

    If `relation` is set, it is a branch: a slice topic with another owner or none, linked to one that it owns.
    """

    topic: Topic
    score: float | None  # the evolution score of the link; None without one, and for a measured topic
    relation: str = ""
    predecessor: Topic | None = None  # the source of that link, or the same subject's previous measured topic
    internal_links: Sequence[Link] = ()  # the links into `topic` from slice topics with the same owner

    @property
    def is_incoming_branch(self) -> bool:
        return self.relation in _INCOMING_RELATIONS.values()


def trace_lineage(view: RunView, topic: ConsolidatedTopic) -> Iterator[LineageEntry]:
    """Yield the entries of `topic` in time order. In each slice, its measured topics precede its slice topics."""
    if not view.run.is_measured:
        for member in topic.topics:
            yield from _trace_slice_topic(view, topic, member)
        return
    slice_topics_by_day = defaultdict(list)
    for slice_topic in view.get_slice_topics(topic):
        slice_topics_by_day[slice_topic.day].append(slice_topic)
    # After a merge, a slice has one member for each of the merged subjects.
    previous_by_number: dict[int, Topic] = {}
    for day, members in groupby(topic.topics, key=lambda member: member.day):
        for member in members:
            yield LineageEntry(member, None, predecessor=previous_by_number.get(member.number))
            previous_by_number[member.number] = member
        for slice_topic in sorted(slice_topics_by_day[day], key=lambda slice_topic: -slice_topic.share):
            yield from _trace_slice_topic(view, topic, slice_topic)


def _trace_slice_topic(view: RunView, owner: ConsolidatedTopic, topic: Topic) -> Iterator[LineageEntry]:
    """Yield the entry of `topic`, after its incoming branches and before its outgoing ones."""

    def get_relation_kind(link: Link) -> str:
        # A chain continues into another consolidated topic only where the user has split it.
        return link.kind if view.run.is_measured or link.kind == "merges" else "splits"

    links = view.links_by_topic.get(topic.key, [])
    internal_links = []
    for link in links:
        if link.target is not topic:
            continue
        if view.get_owner(link.source) is owner:
            internal_links.append(link)
        else:
            yield LineageEntry(link.source, link.score, _INCOMING_RELATIONS[get_relation_kind(link)])
    if internal_links:
        yield LineageEntry(topic, internal_links[0].score, "", internal_links[0].source, internal_links)
    else:
        yield LineageEntry(topic, None)
    for link in links:
        if link.source is topic and view.get_owner(link.target) is not owner:
            yield LineageEntry(link.target, link.score, _OUTGOING_RELATIONS[get_relation_kind(link)])
