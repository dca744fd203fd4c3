"""Which topics form each consolidated topic, before the user's merges and splits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from topictide.core.domain.calendar import TopicKey
from topictide.core.domain.records import Run, Slice, Topic
from topictide.core.evolution.chains import TopicChains


class Consolidation(NamedTuple):
    """Each element of `members` is a subject's measured topics, or a chain of slice topics, in chronological order."""

    slices: Sequence[Slice]
    members: Sequence[list[Topic]]
    index_by_topic: Mapping[TopicKey, int]


def consolidate_topics(run: Run, slices: Sequence[Slice], chains: TopicChains | None = None) -> Consolidation:
    """A measured run has no members until all its slices are measured. `chains` saves linking `slices` again."""
    if not run.is_measured:
        chains = chains or TopicChains(run.link_options, slices)
        return Consolidation(slices, chains.members, chains.chain_index_by_topic)
    topics_by_number = defaultdict(list)
    for time_slice in slices:
        for topic in time_slice.member_topics if time_slice.measurement else ():
            topics_by_number[topic.number].append(topic)
    members = [topics_by_number[number] for number in sorted(topics_by_number)]
    return Consolidation(
        slices, members, {topic.key: index for index, topics in enumerate(members) for topic in topics}
    )
