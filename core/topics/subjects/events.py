"""Events that cut across subjects: words that burst together in one slice, in posts that are otherwise unlike.

Clustering compares whole posts, so it scatters such an event over the subjects that its posts also speak of.
"""

from collections.abc import Sequence

import numpy as np

from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix
from topictide.core.topics.nmf.solver import Indices
from topictide.core.topics.subjects.seeding import MIN_SHARED_WORD_COUNT, SliceTopicWords, find_topic_posts
from topictide.core.topics.subjects.sparse import match_rows

# A word bursts in a slice if it is this many times as common there as in the other slices.
_MIN_BURST_RATIO = 20
_MIN_EVENT_WORD_COUNT = 4
_MIN_SLICE_SHARE = 0.007
# An event is left to the clusters if one of them holds this share of its posts.
_MAX_CLUSTER_RECALL = 0.7


def find_events(
    postings: CsrMatrix,
    slice_indices: Indices,
    slice_topics: Sequence[SliceTopicWords],
    clusters: Indices,
    min_size: int,
    max_count: int,
) -> Matrix:
    """Return an (event_count, vocabulary_size) matrix with 1 for each event's words, the largest event first.

    `clusters` has each post's cluster, or -1. The posts are sorted by `slice_indices`.
    """
    slice_starts = slice_indices.searchsorted(np.arange(slice_indices[-1] + 2))
    candidates = []
    for topic in slice_topics:
        if topic.slice_index > slice_indices[-1]:
            continue
        start, stop = slice_starts[topic.slice_index : topic.slice_index + 2]
        words = [word for word in topic.columns if _is_bursting(postings, word, start, stop, len(slice_indices))]
        if len(words) < _MIN_EVENT_WORD_COUNT:
            continue
        posts = find_topic_posts(postings, SliceTopicWords(topic.slice_index, np.array(words)), slice_starts)
        largest_part = np.bincount(clusters[posts] + 1)[1:].max(initial=0)
        is_large = len(posts) >= max(min_size, _MIN_SLICE_SHARE * (stop - start))
        if is_large and largest_part < _MAX_CLUSTER_RECALL * len(posts):
            candidates.append((len(posts), words))
    events = np.zeros((0, postings.row_count), np.float32)
    for _, words in sorted(candidates, key=lambda candidate: -candidate[0]):
        if len(events) < max_count and events[:, words].sum(axis=1).max(initial=0) < MIN_SHARED_WORD_COUNT:
            events = np.vstack((events, np.isin(np.arange(postings.row_count), words)))
    return events


def match_events(posts: CsrMatrix, events: Matrix) -> tuple[Indices, Indices, Indices]:
    """Return the posts that have enough of an event's words, each one's event, and how many of its words it has."""
    occurrences = posts._replace(values=np.ones_like(posts.values))
    rows, event_indices, word_counts = match_rows(occurrences, events, MIN_SHARED_WORD_COUNT)
    return rows, event_indices, word_counts.astype(np.intp)


def _is_bursting(postings: CsrMatrix, word: int, start: int, stop: int, post_count: int) -> bool:
    """Whether `word` bursts in the posts from `start` to `stop`."""
    posts = postings.columns[postings.offsets[word] : postings.offsets[word + 1]]
    inside_count = int(np.diff(posts.searchsorted(np.array([start, stop], np.int32)))[0])
    outside_rate = (len(posts) - inside_count + 0.5) / (post_count - (stop - start) + 1)
    return bool(inside_count > _MIN_BURST_RATIO * outside_rate * (stop - start))
