"""One slice's fitted topics, in the form that every method produces."""

from dataclasses import dataclass

import numpy as np

from topictide.core.runtime.ragged import Int32Array
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, compute_gram_matrix, pad_factor
from topictide.core.topics.nmf.solver import Indices, infer_weights
from topictide.core.topics.vocabulary import Vocabulary

MIN_POSTS_PER_TOPIC = 5


@dataclass(frozen=True)
class SliceTopicModel:
    """A dictionary of topics, with the identities of its rows and columns.

    Attributes:
        word_numbers: The study's number for the word of each row.
        topic_numbers: The number, within the slice, of the topic of each column.
        dictionary: Non-negative word weights, with shape (vocabulary_size, topic_count).
        unanchored_dictionary: The dictionary that the same posts and weights give without anchors, if there is one.
    """

    word_numbers: Int32Array
    topic_numbers: Indices
    dictionary: Matrix
    unanchored_dictionary: Matrix | None = None

    @classmethod
    def from_dictionary(cls, vocabulary: Vocabulary, dictionary: Matrix) -> SliceTopicModel:
        """Return a model whose topics are numbered in column order."""
        return cls(vocabulary.word_numbers, np.arange(dictionary.shape[1]), dictionary)

    @property
    def topic_count(self) -> int:
        return len(self.topic_numbers)

    def select_topics(self, columns: Indices) -> SliceTopicModel:
        dictionary = np.ascontiguousarray(self.dictionary[:, columns])
        unanchored = None if self.unanchored_dictionary is None else self.unanchored_dictionary[:, columns]
        return SliceTopicModel(self.word_numbers, self.topic_numbers[columns], dictionary, unanchored)

    def reindex_dictionary(self, vocabulary: Vocabulary) -> Matrix:
        """Return the dictionary with a row for each word of another `vocabulary`. New words have weight 0."""
        dictionary = np.zeros((len(vocabulary), self.topic_count), np.float32)
        new_rows = vocabulary.columns[self.word_numbers]
        is_shared = new_rows >= 0
        dictionary[new_rows[is_shared]] = self.dictionary[is_shared]
        return dictionary


def limit_topic_count(post_count: int, topic_count: int) -> int:
    """Reduce `topic_count` to what `post_count` posts can support, which is at least one topic."""
    return min(topic_count, max(1, post_count // MIN_POSTS_PER_TOPIC))


def keep_most_used_topics(model: SliceTopicModel, posts: CsrMatrix, topic_count: int) -> SliceTopicModel:
    """Keep the `topic_count` topics with the largest sum of squared weights over the tf-idf rows `posts`."""
    padded_dictionary = pad_factor(model.dictionary)
    gram = compute_gram_matrix(padded_dictionary, model.topic_count)
    energies = np.square(infer_weights(posts, padded_dictionary, gram)).sum(axis=0)
    return model.select_topics(np.sort(np.argsort(-energies, kind="stable")[:topic_count]))
