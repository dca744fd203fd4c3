"""The fractions of a topic's posts that come from its top authors, or are near-duplicates of each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topictide.core.analysis.posts import sample_post_numbers
from topictide.core.analysis.run_view import RunView
from topictide.core.domain.records import Topic
from topictide.core.storage import texts
from topictide.core.storage.arrays import Array
from topictide.core.storage.corpus import Corpus

TOP_AUTHOR_COUNT = 3
_POST_SAMPLE_SIZE = 400
# A near-duplicate has at least this Jaccard index with another sampled post, and at least this many distinct words.
_MIN_DUPLICATE_SIMILARITY = 0.7
_MIN_DUPLICATE_WORD_COUNT = 5


class TopicSources(NamedTuple):
    """The shares are fractions of `sample_size` posts."""

    sample_size: int
    top_author_share: float | None  # None if no sampled post has an author
    near_duplicate_share: float
    authors: list[str]  # in descending order of post count


def compute_topic_sources(view: RunView, topics: Sequence[Topic]) -> TopicSources | None:
    """Measure a reproducible random sample of the posts of `topics`. Return None if they have no posts."""
    post_numbers = np.sort(sample_post_numbers(view, topics, _POST_SAMPLE_SIZE, seed=0))
    if not len(post_numbers):
        return None
    author_counts = texts.fetch_posts(view.corpus, post_numbers, ["author"]).drop_nulls()["author"].value_counts()
    top_authors = author_counts.sort("count", "author", descending=[True, False]).head(TOP_AUTHOR_COUNT)
    return TopicSources(
        sample_size=len(post_numbers),
        top_author_share=int(top_authors["count"].sum()) / len(post_numbers) if len(top_authors) else None,
        near_duplicate_share=_compute_near_duplicate_share(view.corpus, post_numbers),
        authors=top_authors["author"].to_list(),
    )


def _compute_near_duplicate_share(corpus: Corpus, post_numbers: Array) -> float:
    """`post_numbers` must be in ascending order."""
    batches = [segment.read_tokens(rows) for segment, _, rows in corpus.locate_posts(post_numbers)]
    token_counts = np.concatenate([counts for counts, _ in batches])
    word_ids = np.concatenate([tokens for _, tokens in batches]) >> 1  # The lowest bit marks a hashtag.
    distinct_ids, column_indices = np.unique(word_ids, return_inverse=True)
    incidence = np.zeros((len(post_numbers), len(distinct_ids)), np.float32)
    incidence[np.repeat(np.arange(len(post_numbers)), token_counts), column_indices] = 1
    word_counts = incidence.sum(axis=1)
    shared_word_incidence = incidence[:, incidence.sum(axis=0) > 1]
    intersection_sizes = shared_word_incidence @ shared_word_incidence.T
    union_sizes = word_counts + word_counts[:, None] - intersection_sizes
    is_similar = intersection_sizes >= _MIN_DUPLICATE_SIMILARITY * union_sizes
    is_similar &= (word_counts >= _MIN_DUPLICATE_WORD_COUNT)[:, None]
    # One of a post's matches is the post itself.
    return float((is_similar.sum(axis=1) > 1).mean())
