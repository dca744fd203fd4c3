"""Selection and classification of the links between the topics of two slices."""

from typing import NamedTuple

import numpy as np

from topictide.core.evolution.scores import ScoreMatrix


class LinkedPair(NamedTuple):
    source: int  # row index in the score matrix
    target: int  # column index in the score matrix
    score: float
    kind: str  # continues, splits or merges
    is_joined: bool  # whether the link puts its two topics in one chain


class _Candidate(NamedTuple):
    source: int
    target: int
    score: float


def find_linked_pairs(scores: ScoreMatrix, threshold: float, rule: str) -> list[LinkedPair]:
    """Return every pair whose score exceeds `threshold`, in descending order of score.

    `scores` has shape (source_count, target_count). A target joins at most one source. If `rule` is "one-to-one", a
    source also joins at most one target; if it is "best-match", every target joins its best source.

    Pairs are joined greedily, so a higher threshold only removes links and never reassigns them.
    """
    sources, targets = np.nonzero(scores > threshold)
    candidates = list(
        map(_Candidate, sources.tolist(), targets.tolist(), scores[sources, targets].tolist(), strict=True)
    )
    # Among equal scores, a pair with the same index on both sides comes first.
    candidates.sort(key=lambda candidate: (-candidate.score, candidate.source != candidate.target))
    predecessors: dict[int, int] = {}
    successors: dict[int, int] = {}
    for source, target, _ in candidates:
        if target not in predecessors and (rule == "best-match" or source not in successors):
            predecessors[target] = source
            successors.setdefault(source, target)

    def classify_link(source: int, target: int) -> str:
        if successors.get(source) == target:
            return "continues"
        return "splits" if predecessors.get(target, source) == source else "merges"

    return [
        LinkedPair(source, target, score, classify_link(source, target), predecessors.get(target) == source)
        for source, target, score in candidates
    ]
