"""Matching the rows of a sheet with a run's consolidated topics by their top words."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

# Shares of the top words that a row and a topic have in common.
_MIN_CERTAIN_OVERLAP = 0.7
_MIN_LIKELY_OVERLAP = 0.3
_MIN_SHARED_WORD_COUNT = 2


class WordMatch(NamedTuple):
    topic_id: int
    overlap: float
    is_certain: bool


def match_by_words(row_words: Sequence[Set[str]], topic_words: Mapping[int, Set[str]]) -> list[WordMatch | None]:
    """Return each row's best topic, or None. A match is certain only if neither side has an equally good one."""
    topic_ids_by_word = defaultdict(list)
    for topic_id, words in topic_words.items():
        for word in words:
            topic_ids_by_word[word].append(topic_id)
    overlaps_by_row = []
    overlaps_by_topic = defaultdict(list)
    for words in row_words:
        shared_counts = Counter(topic_id for word in words for topic_id in topic_ids_by_word.get(word, ()))
        overlaps = {
            topic_id: shared_count / max(len(words), len(topic_words[topic_id]))
            for topic_id, shared_count in sorted(shared_counts.items())
            if shared_count >= _MIN_SHARED_WORD_COUNT
        }
        overlaps_by_row.append(overlaps)
        for topic_id, overlap in overlaps.items():
            overlaps_by_topic[topic_id].append(overlap)

    matches: list[WordMatch | None] = []
    for overlaps in overlaps_by_row:
        topic_id = max(overlaps, key=overlaps.__getitem__, default=0)
        best_overlap = overlaps.get(topic_id, 0.0)
        if best_overlap < _MIN_LIKELY_OVERLAP:
            matches.append(None)
            continue
        # The pair itself is counted once from each side.
        competing_overlaps = (*overlaps.values(), *overlaps_by_topic[topic_id])
        is_unique = sum(overlap >= best_overlap for overlap in competing_overlaps) == 2
        matches.append(WordMatch(topic_id, best_overlap, is_unique and best_overlap >= _MIN_CERTAIN_OVERLAP))
    return matches
