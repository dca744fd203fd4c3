"""The two representations of a post that subjects compare: its weighted words, and a dense vector of their meaning."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from topictide.core.runtime.ragged import RaggedArray
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, Vector, pad_factor
from topictide.core.topics.subjects.sparse import multiply_by_factor, normalise_rows
from topictide.core.topics.vocabulary import Vocabulary

# A word's topicality is shrunk towards the median as if this many more posts had the median.
_TOPICALITY_PRIOR_POST_COUNT = 10
# The approximate squared length of a post's unit vector without one of its words.
_CONTEXT_SQUARED_LENGTH = 0.8


class PostFeatures(NamedTuple):
    """Both have one row of unit length for each post, or an empty or zero row for a post with no known word."""

    lexical: CsrMatrix
    dense: Matrix


@dataclass(frozen=True)
class FeatureSpace:
    vocabulary: Vocabulary  # Its `idf` holds the words' lexical weights.
    word_vectors: Matrix  # Padded and centred, and scaled to multiply the lexical weights.
    encoder_mean: Vector | None = None
    encoder_weight: float = 0.0

    def compute_features(self, tokens: RaggedArray, encoder_vectors: Matrix | None = None) -> PostFeatures:
        lexical = self.vocabulary.compute_tfidf(*tokens)
        dense = normalise_rows(multiply_by_factor(lexical, self.word_vectors))
        if encoder_vectors is not None and self.encoder_mean is not None:
            encoded = normalise_rows(encoder_vectors - self.encoder_mean)
            dense = pad_factor(
                np.hstack((dense * (1 - self.encoder_weight) ** 0.5, encoded * self.encoder_weight**0.5))
            )
        return PostFeatures(lexical, dense)


def fit_feature_space(
    tokens: RaggedArray, vocabulary: Vocabulary, postings: CsrMatrix, frequencies: Vector, word_vectors: Matrix
) -> FeatureSpace:
    """Weight each word by its idf and its topicality: how much alike the rest of its posts are.

    Words such as "today" and "great" occur in posts about anything, and would otherwise form subjects of their own.
    """
    initial_space = _create_space(vocabulary, frequencies, word_vectors, np.ones_like(frequencies))
    lexical, dense = initial_space.compute_features(tokens)
    post_lengths = np.linalg.norm(multiply_by_factor(lexical, initial_space.word_vectors), axis=1).clip(1e-6)
    own_parts = lexical.values / np.repeat(post_lengths, np.diff(lexical.offsets))
    occurrence_counts = np.diff(postings.offsets).clip(1)
    own_totals = np.bincount(lexical.columns, own_parts, len(vocabulary)) * frequencies / occurrence_counts
    context_sums = multiply_by_factor(postings, dense) - own_totals[:, None] * initial_space.word_vectors
    similarities = compute_mean_pair_similarity(context_sums, frequencies, _CONTEXT_SQUARED_LENGTH)
    prior = float(np.median(similarities[frequencies >= min(20.0, float(np.median(frequencies)))])) + 1e-3
    shrunk = (similarities * frequencies + prior * _TOPICALITY_PRIOR_POST_COUNT) / (
        frequencies + _TOPICALITY_PRIOR_POST_COUNT
    )
    return _create_space(vocabulary, frequencies, word_vectors, np.sqrt(shrunk))


def compute_mean_pair_similarity(sums: Matrix, counts: Vector, squared_length: float = 1.0) -> Vector:
    """Return the mean product of two different vectors of each group, from the group's sum and count, at least 0."""
    pair_totals = np.einsum("ij,ij->i", sums, sums) - squared_length * counts
    return np.asarray((pair_totals / (counts * (counts - 1)).clip(1)).clip(0), np.float32)


def _create_space(vocabulary: Vocabulary, frequencies: Vector, vectors: Matrix, topicality: Vector) -> FeatureSpace:
    """A word's lexical weight is sqrt(idf) * topicality, and its vector's weight is idf * topicality."""
    root_idf = np.sqrt(vocabulary.idf)
    mean_vector = np.average(vectors, axis=0, weights=frequencies * vocabulary.idf * topicality)
    lexical_vocabulary = replace(vocabulary, idf=np.asarray(root_idf * topicality, np.float32))
    return FeatureSpace(lexical_vocabulary, pad_factor((vectors - mean_vector) * root_idf[:, None]))
