"""The interface between the pipeline and a topic method."""

import pkgutil
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from topictide.core.config.run_options import FitOptions
from topictide.core.runtime.ragged import RaggedArray
from topictide.core.topics.frequencies import DocumentFrequencies
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, compute_gram_matrix, pad_factor
from topictide.core.topics.nmf.solver import FitStep, estimate_sweep_count, infer_weights
from topictide.core.topics.slice_model import SliceTopicModel
from topictide.core.topics.training_sample import TrainingSample
from topictide.core.topics.vocabulary import Vocabulary

# Maps a batch of posts, as tokens and as tf-idf rows, to non-negative weights of shape (post_count, topic_count).
WeightSolver = Callable[[RaggedArray, CsrMatrix], Matrix]


@dataclass(frozen=True)
class PreviousSlice:
    """What a method may use of the latest slice that was not undersized."""

    model: SliceTopicModel
    frequencies: DocumentFrequencies


@dataclass(frozen=True)
class SliceFitTask:
    """The input for fitting one slice."""

    sample: TrainingSample  # has at least one post and one word
    topic_count: int  # the maximum, from 1 to the vocabulary size
    rng: np.random.Generator  # seeded by --seed and the slice's first day; a method uses no other randomness
    previous_slice: PreviousSlice | None
    on_step: Callable[[FitStep], None]  # reports progress, and raises if the job was cancelled


class TopicMethod(Protocol):
    """A way to fit one slice's topics.

    A subclass must define `fit_dictionary` and `describe_fit`. With the defaults of the other members, each slice is
    fitted independently on tf-idf rows, and posts are assigned by non-negative least squares. A method keeps no state
    between slices, since a run can resume at any slice, and its results must not depend on the number of threads.
    """

    options: FitOptions

    def __init__(self, options: FitOptions) -> None:
        self.options = options

    @abstractmethod
    def fit_dictionary(
        self, posts: CsrMatrix, vocabulary_size: int, topic_count: int, rng: np.random.Generator
    ) -> Matrix:
        """Fit `posts` independently of other slices. `--topics auto` calls this for each topic count that it tries.

        Args:
            posts: Shape (post_count, vocabulary_size), in random order. Its offsets need not start at 0.
            vocabulary_size: The number of columns of `posts`.
            topic_count: The maximum number of topics.
            rng: The only source of randomness.

        Returns:
            Non-negative float32 word weights, with a row per word and a column per topic.
        """

    @abstractmethod
    def describe_fit(self) -> str:
        """Return the phrase that completes "We fitted 25 topics a slice by ..." in the report's methods paragraph."""

    @property
    def window_size(self) -> int:
        """How many slices, ending with the current one, the training sample is drawn from."""
        return 1

    @property
    def uses_raw_counts(self) -> bool:
        """Whether the training sample holds word counts instead of tf-idf weights."""
        return False

    @property
    def is_anchored(self) -> bool:
        """Whether topics are anchored to the previous slice's, which allows a smaller training sample."""
        return False

    @property
    def has_event_seeds(self) -> bool:
        """Whether detected events initialise topics. The methods paragraph reports it."""
        return False

    def fit_model(self, task: SliceFitTask) -> SliceTopicModel:
        """Fit one slice. Override this to use `task.previous_slice` or to report progress."""
        vocabulary = task.sample.vocabulary
        dictionary = self.fit_dictionary(task.sample.posts, len(vocabulary), task.topic_count, task.rng)
        return SliceTopicModel.from_dictionary(vocabulary, dictionary)

    def refine_model(self, model: SliceTopicModel, vocabulary: Vocabulary) -> SliceTopicModel:
        """Adjust a model, which has at least one topic, after any surplus topics have been dropped."""
        return model

    def compute_perplexity(self, held_out_posts: CsrMatrix, dictionary: Matrix) -> float | None:
        """Return the perplexity for the `sweep` table, or None if the method is not probabilistic."""
        return None

    def make_weight_solver(self, model: SliceTopicModel, vocabulary: Vocabulary) -> WeightSolver:
        """Return the function that infers posts' topic weights under `model`. It may be called on any thread."""
        padded_dictionary = pad_factor(model.dictionary)
        gram = compute_gram_matrix(padded_dictionary, model.topic_count)
        sweep_count = estimate_sweep_count(gram)

        def solve_weights(_tokens: RaggedArray, tfidf_rows: CsrMatrix) -> Matrix:
            return infer_weights(tfidf_rows, padded_dictionary, gram, sweep_count)

        return solve_weights


def create_topic_method(options: FitOptions) -> TopicMethod:
    """Import and instantiate the class that is registered for `options.method`."""
    method_class: Callable[[FitOptions], TopicMethod] = pkgutil.resolve_name(options.method_declaration.entry_point)
    return method_class(options)
