"""The groups of posts from which clustering starts: those of a topical word, and those of a slice topic."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, Vector
from topictide.core.topics.nmf.solver import Indices
from topictide.core.topics.subjects.features import compute_mean_pair_similarity
from topictide.core.topics.subjects.sparse import get_row_columns, multiply_by_factor, normalise_rows
from topictide.core.topics.subjects.tuning import SubjectTuning

_MAX_CANDIDATE_WORD_COUNT = 3000
# A slice topic's seed is the posts of its slice that have this many of its top words.
MIN_SHARED_WORD_COUNT = 2
_MAX_TOPIC_SEED_COUNT = 60


class SliceTopicWords(NamedTuple):
    slice_index: int
    columns: Indices  # of its top words, in the subjects' vocabulary


def choose_seeds(
    postings: CsrMatrix,
    frequencies: Vector,
    dense: Matrix,
    slice_indices: Indices,
    slice_topics: Sequence[SliceTopicWords],
    min_size: int,
    tuning: SubjectTuning,
) -> list[Indices]:
    """Return the posts of each seed. The posts are sorted by `slice_indices`.

    Words find subjects that never reach a slice's top topics, and slice topics find events that are small in the run.
    """
    max_count = max(1, min(tuning.max_seed_count, int(tuning.seeds_per_root_post * len(dense) ** 0.5)))
    words = np.argsort(-frequencies, kind="stable")[:_MAX_CANDIDATE_WORD_COUNT]
    is_frequent = np.diff(postings.offsets)[words] >= 2 * min_size // 3
    words = words[is_frequent] if is_frequent.any() else words[:1]
    word_sums = multiply_by_factor(postings, dense)[words]
    directions = np.empty((0, dense.shape[1]), np.float32)
    chosen, directions = _select_distinct(
        word_sums, frequencies[words], directions, tuning.max_word_seed_similarity, max_count
    )
    seeds = [get_row_columns(postings, word) for word in words[chosen]]

    slice_starts = slice_indices.searchsorted(np.arange(slice_indices[-1] + 2))
    topic_posts = [find_topic_posts(postings, topic, slice_starts) for topic in slice_topics]
    topic_posts = [posts for posts in topic_posts if len(posts) >= min_size]
    if topic_posts:
        topic_sums = np.array([dense[posts].sum(axis=0) for posts in topic_posts])
        sizes = np.array([len(posts) for posts in topic_posts], np.float32)
        chosen, _ = _select_distinct(
            topic_sums, sizes, directions, tuning.max_topic_seed_similarity, _MAX_TOPIC_SEED_COUNT
        )
        seeds += [topic_posts[index] for index in chosen]
    return seeds


def _select_distinct(
    sums: Matrix, sizes: Vector, earlier_directions: Matrix, max_similarity: float, max_count: int
) -> tuple[list[int], Matrix]:
    """Choose groups, the large and coherent first, that are unlike earlier ones. Return them and their directions."""
    scores = compute_mean_pair_similarity(sums, sizes) * np.sqrt(sizes)
    directions = normalise_rows(sums)
    is_distinct = (directions @ earlier_directions.T < max_similarity).all(axis=1)
    chosen: list[int] = []
    for index in np.argsort(-scores, kind="stable").tolist():
        if is_distinct[index] and len(chosen) < max_count:
            chosen.append(index)
            is_distinct &= directions @ directions[index] < max_similarity
    return chosen, directions[chosen]


def find_topic_posts(postings: CsrMatrix, topic: SliceTopicWords, slice_starts: Indices) -> Indices:
    """Return the posts of the topic's slice that have enough of its words. Slice i starts at post `slice_starts[i]`."""
    bounds = slice_starts[topic.slice_index : topic.slice_index + 2].astype(np.int32)
    if len(bounds) < 2:
        return np.empty(0, np.intp)
    post_lists = [np.empty(0, np.int32)]
    for word in topic.columns:
        posts = postings.columns[postings.offsets[word] : postings.offsets[word + 1]]
        start, stop = posts.searchsorted(bounds)
        post_lists.append(posts[start:stop])
    shared_counts = np.bincount(np.concatenate(post_lists) - bounds[0])
    return np.flatnonzero(shared_counts >= MIN_SHARED_WORD_COUNT) + int(bounds[0])
