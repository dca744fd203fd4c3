"""BERT-LDA: LDA whose word weights are refined with an encoder's static word vectors."""

from typing import override

import numpy as np

from topictide.core.config.run_options import MAX_TOP_WORDS
from topictide.core.embeddings.static_vectors import compute_static_word_vectors
from topictide.core.topics.description import rank_words
from topictide.core.topics.methods.lda import Lda
from topictide.core.topics.nmf.kernels import Matrix
from topictide.core.topics.nmf.solver import Indices
from topictide.core.topics.slice_model import SliceTopicModel
from topictide.core.topics.vocabulary import Vocabulary

# A word's weight is multiplied by exp(this × its cosine similarity to the topic's centroid).
_SIMILARITY_SCALE = 2.0


class BertLda(Lda):
    @override
    def refine_model(self, model: SliceTopicModel, vocabulary: Vocabulary) -> SliceTopicModel:
        # Only the top words of some topic are embedded.
        words = np.unique(np.concatenate(rank_words(model.dictionary.T, MAX_TOP_WORDS)))
        vectors = compute_static_word_vectors(vocabulary.spellings.gather(words))
        dictionary = _reweight_by_similarity(model.dictionary, words, vectors)
        return SliceTopicModel(model.word_numbers, model.topic_numbers, dictionary)

    @override
    def describe_fit(self) -> str:
        return f"{super().describe_fit()}, and its word weights were refined with BERT's word embeddings"


def _reweight_by_similarity(dictionary: Matrix, words: Indices, vectors: Matrix) -> Matrix:
    """Return `dictionary` with its rows `words` reweighted, and each column normalised to sum to 1.

    `vectors` has shape (len(words), embedding_size).
    """
    vectors = vectors - vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    weights = dictionary[words]
    centroids = weights.T @ vectors
    # Each word is left out of the centroid that it is compared with, or the heaviest words would reinforce themselves.
    dot_products = vectors @ centroids.T - weights
    centroid_norms = np.sqrt((np.square(centroids).sum(axis=1) - 2 * weights * dot_products - weights**2).clip(1e-12))
    refined = dictionary.copy()
    refined[words] *= np.exp(_SIMILARITY_SCALE * dot_products / centroid_norms)
    return np.asarray(refined / refined.sum(axis=0))
