"""Chains of linked topics across slices. A chain is a consolidated topic before the user's edits."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from topictide.core.config.run_options import LinkOptions
from topictide.core.domain.calendar import TopicKey
from topictide.core.domain.records import Slice, Topic, find_last_full_slice
from topictide.core.evolution.links import find_linked_pairs
from topictide.core.evolution.scores import ScoreMatrix, WordIds, compute_evolution_scores


class Link(NamedTuple):
    source: Topic
    target: Topic
    score: float
    kind: str  # continues, splits or merges between adjacent slices; otherwise returns


def get_top_tokens(topics: Sequence[Topic], count: int) -> list[WordIds]:
    """Return the word ids of each topic's `count` top words."""
    return [np.frombuffer(topic.tokens, np.int32)[:count] for topic in topics]


class TopicChains:
    """The chains and links of a run. Slices are appended one by one, since links depend only on earlier slices.

    `members` holds each chain's topics in chronological order, and `chain_index_by_topic` indexes into it.
    """

    def __init__(
        self, link_options: LinkOptions, slices: Iterable[Slice] = (), previous: TopicChains | None = None
    ) -> None:
        """The score matrices that `previous` has computed are reused."""
        self.link_options = link_options
        self.slices: list[Slice] = []
        self.members: list[list[Topic]] = []
        self.chain_index_by_topic: dict[TopicKey, int] = {}
        self.links: list[Link] = []
        self._last_full_slice: Slice | None = None
        self._score_cache: dict[tuple[str, str, int], ScoreMatrix] = previous._score_cache if previous else {}
        for time_slice in slices:
            self.append_slice(time_slice)

    def compute_scores(self, before: Slice, after: Slice) -> ScoreMatrix:
        """Return the cached evolution scores, with shape (len(before.topics), len(after.topics))."""
        key = (before.file_name, after.file_name, self.link_options.top_words)
        if key not in self._score_cache:
            self._score_cache[key] = self._score_topics(before.topics, after.topics)
        return self._score_cache[key]

    def append_slice(self, new_slice: Slice) -> list[Topic]:
        """Link `new_slice` to the earlier slices, and return its topics that start a chain."""
        if self.slices:
            self._link_adjacent_slices(self.slices[-1], new_slice)
            self._link_returning_topics(new_slice)
        first_topics = self._find_unchained_topics(new_slice)
        for topic in first_topics:
            self.chain_index_by_topic[topic.key] = len(self.members)
            self.members.append([topic])
        self.slices.append(new_slice)
        self._last_full_slice = find_last_full_slice([new_slice], self._last_full_slice)
        return first_topics

    def _score_topics(self, sources: Sequence[Topic], targets: Sequence[Topic]) -> ScoreMatrix:
        word_count = self.link_options.top_words
        return compute_evolution_scores(get_top_tokens(sources, word_count), get_top_tokens(targets, word_count))

    def _find_unchained_topics(self, time_slice: Slice) -> list[Topic]:
        return [topic for topic in time_slice.topics if topic.key not in self.chain_index_by_topic]

    def _link_adjacent_slices(self, before: Slice, after: Slice) -> None:
        threshold = self.link_options.threshold
        adjacent_scores = self.compute_scores(before, after)
        candidates, candidate_scores = self._collect_candidates(before, after)
        for pair in find_linked_pairs(candidate_scores, threshold, self.link_options.link):
            source = candidates[pair.source]
            target = after.topics[pair.target]
            if pair.is_joined:
                self._extend_chain(source, target)
            if pair.source < len(adjacent_scores) and adjacent_scores[pair.source, pair.target] > threshold:
                score = float(adjacent_scores[pair.source, pair.target])
                self.links.append(Link(before.topics[pair.source], target, score, pair.kind))
            elif pair.is_joined:
                self.links.append(Link(source, target, pair.score, "returns"))

    def _link_returning_topics(self, new_slice: Slice) -> None:
        """Compare each topic that continues no chain with the last topics of the chains that paused recently."""
        targets = self._find_unchained_topics(new_slice)
        if not targets:
            return
        sources = [
            topic
            for time_slice in reversed(self.slices[-1 - self.link_options.pause : -1])
            for topic in time_slice.topics
            if self.members[self.chain_index_by_topic[topic.key]][-1] is topic
        ]
        if not sources:
            return
        for pair in find_linked_pairs(self._score_topics(sources, targets), self.link_options.threshold, "one-to-one"):
            if pair.is_joined:
                self._extend_chain(sources[pair.source], targets[pair.target])
                self.links.append(Link(sources[pair.source], targets[pair.target], pair.score, "returns"))

    def _extend_chain(self, source: Topic, target: Topic) -> None:
        chain_index = self.chain_index_by_topic[source.key]
        self.chain_index_by_topic[target.key] = chain_index
        self.members[chain_index].append(target)

    def _collect_candidates(self, before: Slice, after: Slice) -> tuple[list[Topic], ScoreMatrix]:
        """Return the possible sources of links into `after`, and their scores, with one row for each source.

        The first rows correspond to `before.topics`. An undersized slice lacks most chains and misrepresents the rest,
        so if `before` is one, each chain also competes with its topic in the last full slice. That topic becomes the
        row's source, and the row holds the higher of the two scores. Chains that `before` lacks get additional rows.
        """
        candidates = list(before.topics)
        score_rows = list(self.compute_scores(before, after))
        full_slice = self._last_full_slice
        if full_slice is not None and full_slice is not before:
            row_by_chain = {self.chain_index_by_topic[topic.key]: row for row, topic in enumerate(candidates)}
            for topic, scores in zip(full_slice.topics, self.compute_scores(full_slice, after), strict=True):
                row = row_by_chain.pop(self.chain_index_by_topic[topic.key], None)
                if row is None:
                    candidates.append(topic)
                    score_rows.append(scores)
                else:
                    candidates[row] = topic
                    score_rows[row] = np.maximum(score_rows[row], scores)
        return candidates, np.array(score_rows).reshape(len(candidates), len(after.topics))
