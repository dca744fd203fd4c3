"""Reading and sampling the posts of topics. A post is identified by its number in the corpus."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from topictide.core.analysis.run_view import RunView
from topictide.core.analysis.subsets import PostFilter, read_post_batches
from topictide.core.domain.records import Topic
from topictide.core.storage import texts
from topictide.core.storage.arrays import Array
from topictide.core.storage.assignments import ASSIGNMENT_DTYPE, get_number_field, sample_assignments
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.scores import Scorer
from topictide.core.text.han import HAN_RANGE

# The Jaccard index of their terms from which two posts are near-duplicates.
NEAR_DUPLICATE_SIMILARITY = 0.5
_POST_BATCH_SIZE = 1 << 16
_MAX_SEARCHED_BATCH_COUNT = 120
# A long-lived topic is sampled only in its largest slices, and from a limited number of their assignments in total.
_MAX_SAMPLED_SLICE_COUNT = 24
_MAX_SCANNED_POST_COUNT = 500_000
# This many times the requested posts are sampled, since near-duplicates are then dropped.
_OVERSAMPLING_FACTOR = 10
# A term is a word, or a pair of Han characters.
_TERM_PATTERN = re.compile(rf"[{HAN_RANGE}]{{2}}|[^\W{HAN_RANGE}]+")
_URL_OR_MENTION_PATTERN = re.compile(r"https?://\S+|@\w+")
_STORED_COLUMNS = ("time", "author", "id", "text")


class Post(NamedTuple):
    time: datetime
    author: str | None
    id: str | None
    text: str
    score: float | None = None


def read_post_frames(catalogue: Catalogue, corpus: Corpus, post_numbers: Array) -> Iterator[pl.DataFrame]:
    """Yield the posts in one or more batches, with times in the study's time zone."""
    local_time = pl.col("time").dt.convert_time_zone(Metadata(catalogue).load_options.timezone)
    for start in range(0, max(1, len(post_numbers)), _POST_BATCH_SIZE):
        frame = texts.fetch_posts(corpus, post_numbers[start : start + _POST_BATCH_SIZE], _STORED_COLUMNS)
        yield frame.with_columns(local_time)


def read_posts(view: RunView, post_numbers: Array, scorer: Scorer | None = None) -> list[Post]:
    """Return the posts in the order of `post_numbers`, with the scores of `scorer` where it has any."""
    posts = [
        Post(*row) for frame in read_post_frames(view.catalogue, view.corpus, post_numbers) for row in frame.rows()
    ]
    if not scorer:
        return posts
    scores = scorer.compute_scores(scorer.fetch_records(view.corpus, post_numbers))
    return [post._replace(score=None if np.isnan(score) else score) for post, score in zip(posts, scores, strict=True)]


def read_first_posts(catalogue: Catalogue, count: int) -> list[Post]:
    """Return up to `count` posts from the start of the first segment, without duplicates."""
    corpus = Corpus(catalogue)
    post_numbers = np.flatnonzero(corpus.kept_mask.unpack_range(0, corpus.segments[0].post_count))[:count]
    return [Post(*row) for row in next(read_post_frames(catalogue, corpus, post_numbers)).rows()]


def find_first_matches(view: RunView, topics: Iterable[Topic] | None, query: str, count: int) -> list[Post]:
    """Return up to `count` posts that contain every word of `query`. Only a fixed number of batches is searched."""
    post_numbers = np.empty(0, np.uint32)
    for batch in islice(read_post_batches(view, PostFilter(search=query), topics), _MAX_SEARCHED_BATCH_COUNT):
        post_numbers = np.append(post_numbers, batch.assignments["post"])
        if len(post_numbers) >= count:
            break
    return read_posts(view, post_numbers[:count])


def sample_post_numbers(view: RunView, topics: Sequence[Topic], count: int, seed: int | None = None) -> Array:
    """Return the numbers of up to `count` posts of `topics`: the most typical first or, with `seed`, random ones."""
    if seed is None:
        sampled_topics = sorted(topics, key=lambda topic: -topic.post_count)[:_MAX_SAMPLED_SLICE_COUNT]
    else:
        # Each slice contributes in proportion to its posts, so that every post is equally likely.
        rng = np.random.default_rng(seed)
        post_counts = np.array([topic.post_count for topic in topics], np.int64)
        draw_counts = rng.multivariate_hypergeometric(post_counts, min(count, int(post_counts.sum())))
        quotas = {topic.key: int(draw_count) for topic, draw_count in zip(topics, draw_counts, strict=True)}
        sampled_topics = [topic for topic in topics if quotas[topic.key]]
    topic_assignments = [np.empty(0, ASSIGNMENT_DTYPE)]
    for topic in sorted(sampled_topics, key=lambda topic: topic.key):
        scan_limit = _MAX_SCANNED_POST_COUNT // len(sampled_topics)
        assignments = sample_assignments(view.catalogue, view.slice_by_day[topic.day], scan_limit)
        indices = np.flatnonzero(assignments[get_number_field(topic)] == topic.number)
        if seed is not None:
            indices = rng.permutation(indices)[: quotas[topic.key]]
        topic_assignments.append(assignments.take(indices))
    candidates = np.concatenate(topic_assignments)
    if seed is not None:
        return np.asarray(rng.permutation(candidates["post"]))
    typicality_field = "member_typicality" if any(topic.is_measured for topic in topics) else "typicality"
    sort_keys = -candidates[typicality_field].astype(float)
    if len(candidates) > count:
        selected_indices = np.sort(np.argpartition(sort_keys, count)[:count])
    else:
        selected_indices = np.arange(len(candidates))
    return np.asarray(candidates["post"][selected_indices[np.argsort(sort_keys[selected_indices], kind="stable")]])


def sample_posts(view: RunView, topics: Sequence[Topic], count: int, seed: int | None = None) -> list[Post]:
    """Return up to `count` posts in the order of `sample_post_numbers`, without near-duplicates."""
    return read_distinct_posts(view, sample_post_numbers(view, topics, _OVERSAMPLING_FACTOR * count, seed), count)


def read_distinct_posts(view: RunView, post_numbers: Array, count: int) -> list[Post]:
    """Return the first `count` posts of `post_numbers` that are not near-duplicates of an earlier result."""
    posts: list[Post] = []
    term_sets: list[set[str]] = []
    start = 0
    while len(posts) < count and start < len(post_numbers):
        # The number of posts still to read is estimated from the fraction of near-duplicates so far.
        batch_size = (count - len(posts)) * (start + 1) // (len(posts) + 1)
        batch_numbers = post_numbers[start : start + batch_size]
        start += len(batch_numbers)
        for post in read_posts(view, batch_numbers):
            terms = set(_TERM_PATTERN.findall(_URL_OR_MENTION_PATTERN.sub(" ", post.text.lower())))
            if all(len(terms & other) < NEAR_DUPLICATE_SIMILARITY * len(terms | other) for other in term_sets):
                posts.append(post)
                term_sets.append(terms)
    return posts[:count]
