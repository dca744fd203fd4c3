"""Latent Dirichlet allocation: tomotopy's Gibbs sampler fits the topics, and a fold-in infers any post's weights."""

import warnings
from collections.abc import Callable
from typing import Any, override

import numpy as np

from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.ragged import RaggedArray
from topictide.core.runtime.threads import map_parallel
from topictide.core.topics.methods.base import SliceFitTask, TopicMethod, WeightSolver
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix
from topictide.core.topics.nmf.solver import FitStep, split_into_blocks
from topictide.core.topics.slice_model import SliceTopicModel
from topictide.core.topics.vocabulary import Vocabulary

# Gibbs iterations for a slice's model, for a trial of --topics auto, and between two progress reports.
_ITERATION_COUNT = 200
_TRIAL_ITERATION_COUNT = 100
_ITERATIONS_PER_STEP = 10
# The symmetric Dirichlet prior on a post's topic mixture.
_ALPHA = 0.1
_FOLD_IN_ITERATION_COUNT = 8
# The probability mass that perplexity reserves for words that were never assigned to a topic.
_UNSEEN_WORD_MASS = 0.02


class Lda(TopicMethod):
    @property
    @override
    def uses_raw_counts(self) -> bool:
        return True

    @override
    def fit_dictionary(
        self, posts: CsrMatrix, vocabulary_size: int, topic_count: int, rng: np.random.Generator
    ) -> Matrix:
        return _run_gibbs_sampler(posts, vocabulary_size, topic_count, rng, _TRIAL_ITERATION_COUNT, on_step=None)

    @override
    def fit_model(self, task: SliceFitTask) -> SliceTopicModel:
        vocabulary = task.sample.vocabulary
        dictionary = _run_gibbs_sampler(
            task.sample.posts, len(vocabulary), task.topic_count, task.rng, _ITERATION_COUNT, task.on_step
        )
        return SliceTopicModel.from_dictionary(vocabulary, dictionary)

    @override
    def compute_perplexity(self, held_out_posts: CsrMatrix, dictionary: Matrix) -> float:
        """Infer each post's topic mixture from alternate words, and return the perplexity of its remaining words."""
        posts = held_out_posts
        smoothed = np.asarray((1 - _UNSEEN_WORD_MASS) * dictionary + _UNSEEN_WORD_MASS / len(dictionary), np.float32)
        is_predicted = np.arange(len(posts.values)) % 2 == 1
        mixtures = _fold_in_posts(posts._replace(values=posts.values * ~is_predicted), smoothed) + _ALPHA
        entries = np.arange(posts.offsets[0], posts.offsets[-1])
        entry_rows = np.repeat(np.arange(posts.row_count), np.diff(posts.offsets))
        likelihoods = (mixtures[entry_rows] * smoothed[posts.columns[entries]]).sum(axis=1)
        probabilities = likelihoods / mixtures.sum(axis=1)[entry_rows]
        word_counts = posts.values[entries] * is_predicted[entries]
        return float(np.exp(-(word_counts @ np.log(probabilities)) / max(word_counts.sum(), 1)))

    @override
    def make_weight_solver(self, model: SliceTopicModel, vocabulary: Vocabulary) -> WeightSolver:
        def solve_weights(tokens: RaggedArray, _tfidf_rows: CsrMatrix) -> Matrix:
            return _fold_in_posts(vocabulary.compute_tfidf(*tokens, use_raw_counts=True), model.dictionary)

        return solve_weights

    @override
    def describe_fit(self) -> str:
        return "latent Dirichlet allocation (collapsed Gibbs sampling) on each slice alone"


def _create_sampler(posts: CsrMatrix, vocabulary_size: int, topic_count: int, seed: int) -> Any:
    """Return a tomotopy model that holds `posts`. It takes words as strings, so each is spelled as its column index."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        import tomotopy

    sampler = tomotopy.LDAModel(k=topic_count, alpha=_ALPHA, seed=seed)
    # Optimising α during the first, random, iterations makes it large, and every post a mixture of all the topics.
    sampler.optim_interval = 0
    entries = slice(posts.offsets[0], posts.offsets[-1])
    word_counts = posts.values[entries].astype(int)
    column_names = np.array([str(column) for column in range(vocabulary_size)], object)
    tokens = column_names[posts.columns[entries].repeat(word_counts)]
    post_boundaries = np.append(0, word_counts.cumsum())[posts.offsets[1:-1] - entries.start]
    for post_tokens in np.split(tokens, post_boundaries):
        sampler.add_doc(post_tokens.tolist())
    return sampler


def _run_gibbs_sampler(
    posts: CsrMatrix,
    vocabulary_size: int,
    topic_count: int,
    rng: np.random.Generator,
    iteration_count: int,
    on_step: Callable[[FitStep], None] | None,
) -> Matrix:
    """Return p(word | topic), with a row per word and at most `topic_count` columns, from rows of word counts.

    The loss that `on_step` receives is the negative log-likelihood per word.
    """
    sampler = _create_sampler(posts, vocabulary_size, topic_count, int(rng.integers(2**31)))
    dictionary = np.zeros((vocabulary_size, topic_count), np.float32)
    for remaining_step_count in reversed(range(iteration_count // _ITERATIONS_PER_STEP)):
        # With more workers, the result would depend on how their updates interleave.
        sampler.train(_ITERATIONS_PER_STEP, workers=1)
        if on_step or remaining_step_count == 0:
            used_words = np.array(list(sampler.used_vocabs), int)
            dictionary[used_words] = np.transpose([sampler.get_topic_word_dist(topic) for topic in range(topic_count)])
        if on_step:
            remaining_post_count = remaining_step_count * posts.row_count
            no_parents = np.full(topic_count, -1)
            on_step(FitStep(posts.row_count, -sampler.ll_per_word, remaining_post_count, dictionary, no_parents))
    # The prior η is subtracted, so that a topic has only the words assigned to it. A topic with none is dropped.
    topic_sizes = np.array(sampler.get_count_by_topics())
    assigned_counts = np.rint(dictionary * (topic_sizes + sampler.eta * len(used_words)) - sampler.eta).clip(0)
    assigned_counts = assigned_counts[:, topic_sizes > 0]
    return np.asarray(assigned_counts / assigned_counts.sum(axis=0), np.float32)


def _fold_in_posts(posts: CsrMatrix, dictionary: Matrix) -> Matrix:
    """Return the expected number of each post's words from each topic, with shape (post_count, topic_count)."""
    weights = np.zeros((posts.row_count, dictionary.shape[1]), np.float32)
    blocks = split_into_blocks(0, posts.row_count)
    contiguous_dictionary = np.ascontiguousarray(dictionary)

    def solve_block(block_index: int) -> None:
        block = blocks[block_index]
        _fold_in_block(posts.slice_rows(block.start, block.stop), contiguous_dictionary, weights[block])

    map_parallel(solve_block, len(blocks))
    return weights


@jit_kernel
def _fold_in_block(posts: CsrMatrix, dictionary: Matrix, weights: Matrix) -> None:
    mixture = np.empty(weights.shape[1], np.float32)
    for post in range(len(weights)):
        for _ in range(_FOLD_IN_ITERATION_COUNT):
            for topic in range(len(mixture)):
                mixture[topic] = weights[post, topic] + _ALPHA
                weights[post, topic] = 0
            for entry in range(posts.offsets[post], posts.offsets[post + 1]):
                word = posts.columns[entry]
                total = np.float32(1e-30)
                for topic in range(len(mixture)):
                    total += mixture[topic] * dictionary[word, topic]
                for topic in range(len(mixture)):
                    weights[post, topic] += posts.values[entry] / total * mixture[topic] * dictionary[word, topic]
