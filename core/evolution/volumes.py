"""Aggregates over a set of linked topics: volumes, significance and top words."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from topictide.core.domain.records import Topic

_ROUNDING_TOLERANCE = 1e-9


class Volume(NamedTuple):
    share: float
    post_count: int


def compute_volumes(topics: Iterable[Topic]) -> dict[int, Volume]:
    """Return the summed share and post count of `topics` in each slice that has one, by the slice's first day."""
    volumes: dict[int, Volume] = {}
    for topic in topics:
        share, post_count = volumes.get(topic.day, (0.0, 0))
        volumes[topic.day] = Volume(share + topic.share, post_count + topic.post_count)
    return volumes


def is_significant(share: float, topic_count: float) -> bool:
    """Apply the 1/K rule: whether `share` is at least 1 / `topic_count`, within rounding error."""
    return share * topic_count >= 1 - _ROUNDING_TOLERANCE


def get_weighted_words(topic: Topic, count: int) -> list[tuple[str, float]]:
    """Return the topic's `count` top words, each with its relevance. The first has relevance 1."""
    return list(zip(topic.get_top_words(count), np.frombuffer(topic.weights, np.float32).tolist(), strict=False))


def pool_top_words(topics: Iterable[Topic], count: int) -> list[tuple[str, float]]:
    """Return the `count` top (word, weight) pairs of `topics`, which are weighted by their post counts.

    The weights are scaled so that the first is 1.
    """
    totals: dict[str, float] = defaultdict(float)
    for topic in topics:
        for word, weight in get_weighted_words(topic, count):
            totals[word] += weight * (topic.post_count + 1)
    top_words = sorted(totals, key=lambda word: (-totals[word], word))[:count]
    return [(word, totals[word] / totals[top_words[0]]) for word in top_words]
