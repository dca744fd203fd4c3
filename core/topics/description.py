"""Summaries of fitted topics: their top words, their shares, and each post's main topic."""

import numpy as np
from numpy.typing import NDArray

from topictide.core.runtime.jit import jit_kernel
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, Vector

# λ of the relevance formula: 1 ranks words by probability, and 0 by lift.
RELEVANCE_LAMBDA = 0.6
# Added to each word's total over the topics, so that a word of two or three posts cannot rank first by its rarity.
RELEVANCE_SMOOTHING = 0.2
# The main topic of a post whose weights are all zero.
UNASSIGNED = -1

# How many of a topic's top words are reordered by the unanchored dictionary.
_REORDERED_WORD_COUNT = 30
# Shares are summed in fixed point, with this many units per post, so that the order of the posts cannot change them.
_SHARE_UNITS_PER_POST = 2**30
# Typicality is scaled down for posts with fewer words: a one-word post matches a topic perfectly but is a poor example.
FULL_TYPICALITY_WORD_COUNT = 10


def compute_relevance(dictionary: Matrix) -> Matrix:
    """Return (topic_count, vocabulary_size) relevance scores of a (vocabulary_size, topic_count) dictionary.

    They are proportional to exp(λ log p(word|topic) + (1 − λ) log(p(word|topic) / p(word))), where p(word) is the
    smoothed mean of p(word|topic) over the topics.
    """
    topics = np.ascontiguousarray(dictionary.T)
    likelihood = topics / np.maximum(topics.sum(axis=1, keepdims=True), 1e-20)
    return np.asarray(likelihood * (likelihood.sum(axis=0) + RELEVANCE_SMOOTHING) ** (RELEVANCE_LAMBDA - 1), np.float32)


def rank_words(relevance: Matrix, word_count: int) -> list[NDArray[np.intp]]:
    """Return the columns of the `word_count` highest non-zero scores of each row. Ties go to the lower column."""
    ranked_words = []
    for scores in relevance:
        words = np.flatnonzero(scores)
        if len(words) > word_count:
            min_score = np.partition(scores[words], -word_count)[-word_count]
            words = words[scores[words] >= min_score]
        ranked_words.append(words[np.argsort(-scores[words], kind="stable")[:word_count]])
    return ranked_words


def compute_top_words(
    dictionary: Matrix, unanchored_dictionary: Matrix | None, word_count: int
) -> list[tuple[NDArray[np.intp], Vector]]:
    """Return each topic's `word_count` most relevant words, and their non-increasing weights, of which the first is 1.

    An anchored topic retains words that the current slice rarely uses, so its leading words are ordered and weighted by
    `unanchored_dictionary`.
    """
    relevance = compute_relevance(dictionary)
    slice_relevance = relevance if unanchored_dictionary is None else compute_relevance(unanchored_dictionary)
    top_words = []
    for words, slice_scores in zip(rank_words(relevance, word_count), slice_relevance, strict=True):
        leading_words = words[:_REORDERED_WORD_COUNT]
        words[:_REORDERED_WORD_COUNT] = leading_words[np.argsort(-slice_scores[leading_words], kind="stable")]
        weights = np.minimum.accumulate(slice_scores[words].clip(1e-20))
        top_words.append((words, np.asarray(weights / weights[:1], np.float32)))
    return top_words


class TopicShareAccumulator:
    """Each topic's share of a slice and number of posts, over posts that are added in batches."""

    def __init__(self, dictionary: Matrix) -> None:
        self._dictionary = dictionary
        # The scale of a topic is arbitrary, so weights are comparable only after multiplying by each topic's mass.
        self._topic_masses = dictionary.sum(axis=0)
        self._share_units = np.zeros(dictionary.shape[1], np.int64)
        self.post_counts = np.zeros(dictionary.shape[1], np.int64)

    def assign_posts(self, posts: CsrMatrix, weights: Matrix) -> tuple[NDArray[np.int16], Vector]:
        """Add tf-idf rows `posts` with their (post_count, topic_count) `weights` to the totals.

        Returns:
            The column of each post's main topic or `UNASSIGNED`, and the post's typicality of it, from 0 to 1.
        """
        return _assign_main_topics(
            posts, weights, self._dictionary, self._topic_masses, self._share_units, self.post_counts
        )

    @property
    def shares(self) -> NDArray[np.float64]:
        """The mean of the assigned posts' normalised weights, with shape (topic_count,)."""
        return self._share_units / max(float(self._share_units.sum()), 1)


@jit_kernel
def _assign_main_topics(
    posts: CsrMatrix,
    weights: Matrix,
    dictionary: Matrix,
    topic_masses: Vector,
    share_units: NDArray[np.int64],
    post_counts: NDArray[np.int64],
) -> tuple[NDArray[np.int16], Vector]:
    main_topics = np.full(len(weights), UNASSIGNED, np.int16)
    typicality = np.zeros(len(weights), np.float32)
    for post in range(len(weights)):
        total_mass = 0.0
        max_mass = np.float32(0)
        main_topic = 0
        for topic in range(len(topic_masses)):
            mass = weights[post, topic] * topic_masses[topic]
            total_mass += mass
            main_topic = topic if mass > max_mass else main_topic
            max_mass = max(max_mass, mass)
        if total_mass == 0:
            continue
        scale = _SHARE_UNITS_PER_POST / total_mass
        for topic in range(len(topic_masses)):
            share_units[topic] += int(weights[post, topic] * topic_masses[topic] * scale)
        main_topics[post] = main_topic
        post_counts[main_topic] += 1
        start = posts.offsets[post]
        stop = posts.offsets[post + 1]
        for entry in range(start, stop):
            typicality[post] += posts.values[entry] * dictionary[posts.columns[entry], main_topic]
        typicality[post] *= min(1, (stop - start) / FULL_TYPICALITY_WORD_COUNT)
    return main_topics, typicality
