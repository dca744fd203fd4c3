"""Online NMF: `posts ≈ weights @ dictionary.T`.

The dictionary has shape (vocabulary_size, topic_count), and the weights have shape (post_count, topic_count).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from topictide.core.config.fit_tuning import DEFAULT_TUNING, FitTuning
from topictide.core.runtime.threads import map_parallel
from topictide.core.topics.nmf.kernels import (
    CsrMatrix,
    Matrix,
    accumulate_statistics,
    add_transposed_product,
    allocate_factor,
    compute_gram_matrix,
    merge_partial_sums,
    pad_factor,
    run_coordinate_descent,
    run_momentum_descent,
    select_columns,
    update_weights,
)
from topictide.core.topics.nmf.pruning import select_strongest_topics

Indices = NDArray[np.intp]

# Only for the estimate of the remaining work.
_TYPICAL_STEP_COUNT = 28
# Inference runs enough sweeps to reach this relative error, up to the maximum.
_WEIGHT_TOLERANCE = 1e-4
_MAX_SWEEP_COUNT = 16
# Sweeps in a training step, for weights that start from zero and from an earlier step's solution.
_COLD_SWEEP_COUNT = 4
_WARM_SWEEP_COUNT = 2
# How many posts estimate each topic's energy, and the mean squared norm of its posts.
_ENERGY_SAMPLE_SIZE = 50_000
_NORM_SAMPLE_SIZE = 4000

# Work is partitioned by the size of the data and never by the number of threads, so that sums keep their order.
_ROW_BLOCK_SIZE = 2048  # small enough to stay in the processor's cache
_MAX_PARTITION_COUNT = 8
_MIN_ENTRIES_PER_WORD = 12  # fewer matrix entries do not justify a partition's own copy of the cross product


@dataclass(frozen=True)
class FitStep:
    """The state after one update of the dictionary, for progress reports."""

    post_count: int
    loss: float  # for NMF, the fraction of the energy of the step's posts that is unexplained
    remaining_post_count: int  # an estimate, since fitting stops on convergence; 0 after the last step
    dictionary: Matrix
    parent_columns: Indices  # as in Factorisation


@dataclass(frozen=True)
class Factorisation:
    """The result of `factorise_matrix`, with the strongest topic first."""

    dictionary: Matrix  # columns of unit norm
    parent_columns: Indices  # the column of the previous dictionary that initialised each topic, or -1
    unanchored_dictionary: Matrix  # solved from the same posts and weights without the anchors

    def assign_topic_numbers(self, previous_numbers: Indices) -> Indices:
        """Give each continued topic its parent's entry of `previous_numbers`, and new ones the lowest free numbers."""
        numbers = np.empty(len(self.parent_columns), np.intp)
        is_continued = self.parent_columns >= 0
        numbers[is_continued] = previous_numbers[self.parent_columns[is_continued]]
        free_numbers = np.setdiff1d(np.arange(len(numbers)), numbers[is_continued])
        numbers[~is_continued] = free_numbers[: np.sum(~is_continued)]
        return numbers


def infer_weights(posts: CsrMatrix, padded_dictionary: Matrix, gram: Matrix, sweep_count: int | None = None) -> Matrix:
    """Return the posts' non-negative least-squares weights, with shape (post_count, topic_count).

    `gram` is the Gram matrix of `padded_dictionary`. By default `sweep_count` is estimated from it.
    """
    weights = allocate_factor(posts.row_count, len(gram))
    blocks = split_into_blocks(0, posts.row_count)
    sweeps_per_block = sweep_count or estimate_sweep_count(gram)

    def solve_block(block_index: int) -> None:
        block = blocks[block_index]
        block_posts = posts.slice_rows(block.start, block.stop)
        update_weights(block_posts, padded_dictionary, gram, sweeps_per_block, weights[block])

    map_parallel(solve_block, len(blocks))
    return weights[:, : len(gram)]


def estimate_sweep_count(gram: Matrix) -> int:
    """Return how many sweeps of coordinate descent reach `_WEIGHT_TOLERANCE`.

    Each sweep multiplies the error by the spectral radius of Gauss-Seidel, which is small unless topics are similar.
    """
    lower = np.tril(gram) + 1e-12 * np.eye(len(gram))
    spectral_radius = np.abs(np.linalg.eigvals(np.linalg.solve(lower, np.triu(gram, 1)))).max(initial=0)
    return min(_MAX_SWEEP_COUNT, int(np.ceil(np.log(_WEIGHT_TOLERANCE) / np.log(np.clip(spectral_radius, 0.1, 0.9)))))


def split_into_blocks(start: int, stop: int) -> list[slice]:
    return [slice(first, min(stop, first + _ROW_BLOCK_SIZE)) for first in range(start, stop, _ROW_BLOCK_SIZE)]


def factorise_matrix(
    posts: CsrMatrix,
    vocabulary_size: int,
    topic_count: int,
    *,
    batch_size: int,
    rng: np.random.Generator,
    previous_dictionary: Matrix | None = None,
    continuity: float = 0.0,
    event_seeds: Matrix | None = None,
    tuning: FitTuning = DEFAULT_TUNING,
    on_step: Callable[[FitStep], None] | None = None,
) -> Factorisation:
    """Fit a dictionary to `posts`.

    Args:
        posts: Shape (post_count, vocabulary_size), in random order, with a mean squared row norm of 1.
        vocabulary_size: The number of columns of `posts`.
        topic_count: The maximum number of topics. Redundant ones are dropped.
        batch_size: The number of posts in the first step. Later steps have more.
        rng: Initialises the topics that are neither continued nor seeded.
        previous_dictionary: Topics to continue from, with shape (vocabulary_size, previous_topic_count).
        continuity: The strength, 0 or more, of the anchor that keeps each continued topic near its initial value.
        event_seeds: Shape (vocabulary_size, event_count). Each is anchored, and kept unless it duplicates a topic.
        tuning: The constants of anchoring, pruning and convergence.
        on_step: Called after each step.
    """
    no_topics = np.zeros((vocabulary_size, 0), np.float32)
    continued_topics = no_topics if previous_dictionary is None else previous_dictionary
    event_topics = no_topics if event_seeds is None else event_seeds
    random_count = _count_random_topics(topic_count, continued_topics.shape[1], event_topics.shape[1], tuning)
    random_topics = rng.random((vocabulary_size, random_count), np.float32)
    state = _SolverState(posts, continued_topics, event_topics, random_topics, continuity, tuning)

    tolerance = tuning.tolerance * max(1, posts.row_count / tuning.tolerance_post_count)
    next_batch_size = float(batch_size)
    previous_loss = np.inf  # of the previous step, if it covered every post and followed the last pruning
    for step_number in range(1, tuning.max_step_count + 1):
        post_count = min(int(next_batch_size), posts.row_count)
        loss = state.run_step(post_count)
        next_batch_size = min(next_batch_size * tuning.batch_growth_factor, posts.row_count)
        is_comparable = step_number > tuning.pruning_steps[-1] and post_count == posts.row_count
        has_converged = is_comparable and previous_loss - loss <= tolerance * (1 - loss)
        previous_loss = loss if is_comparable else np.inf
        if step_number in tuning.pruning_steps:
            # Each of the remaining rounds drops an equal part of the spare topics.
            round_count = len(tuning.pruning_steps) - tuning.pruning_steps.index(step_number)
            kept_spare_count = max(0, state.topic_count - topic_count) * (round_count - 1) // round_count
            state.keep_topics(state.select_strongest(topic_count + kept_spare_count))
        if on_step:
            remaining_step_count = 0 if has_converged else max(2, _TYPICAL_STEP_COUNT - step_number)
            batch_sizes = next_batch_size * tuning.batch_growth_factor ** np.arange(remaining_step_count)
            remaining_post_count = int(np.minimum(batch_sizes, posts.row_count).sum())
            dictionary = state.dictionary[:, : state.topic_count]
            on_step(FitStep(post_count, loss, remaining_post_count, dictionary, state.parent_columns))
        if has_converged:
            break
    return state.build_factorisation(topic_count)


def _count_random_topics(topic_count: int, continued_count: int, event_count: int, tuning: FitTuning) -> int:
    free_slot_count = max(topic_count - continued_count - event_count, 0)
    min_spare_count = min(tuning.spare_topic_count, tuning.min_random_spare_count)
    return free_slot_count + max(tuning.spare_topic_count - event_count, min_spare_count)


def _normalise_columns(matrix: Matrix) -> Matrix:
    norms = np.sqrt(np.einsum("wt,wt->t", matrix, matrix))
    return np.asarray(matrix / np.maximum(norms, 1e-20), np.float32)


class _BatchStatistics(NamedTuple):
    weight_gram: Matrix
    inner_product: float  # of the posts with their reconstruction
    partial_cross_products: Matrix  # one per partition


class _SolverState:
    """The dictionary, and the decayed sums that it is solved from.

    With posts V and weights H, these are `weight_gram` (A = HᵀH) and `cross_product` (B = VᵀH). Weights are solved
    against `lookahead`, the dictionary extrapolated by momentum.
    """

    def __init__(
        self,
        posts: CsrMatrix,
        continued_topics: Matrix,
        event_topics: Matrix,
        random_topics: Matrix,
        continuity: float,
        tuning: FitTuning,
    ) -> None:
        self.posts = posts
        self.tuning = tuning
        self.vocabulary_size, continued_count = continued_topics.shape
        event_count = event_topics.shape[1]
        random_count = random_topics.shape[1]
        self.parent_columns = np.concatenate((np.arange(continued_count), np.full(event_count + random_count, -1)))
        self.is_event = np.repeat([False, True, False], [continued_count, event_count, random_count])
        self.top_word_discount = tuning.continued_top_word_discount if continued_count else tuning.top_word_discount
        self._set_dictionary(_normalise_columns(np.hstack((continued_topics, event_topics, random_topics))))
        self.weights = allocate_factor(posts.row_count, self.topic_count)
        self.weight_gram = np.zeros((self.topic_count, self.topic_count), np.float32)
        self.cross_product = allocate_factor(self.vocabulary_size, self.topic_count)
        self.partial_cross_products = self._allocate_partial_sums()  # all zeros between steps
        self.effective_post_count = 0.0  # how many posts the sums represent, after decay
        self.next_row = 0
        self.visited_row_count = 0
        self.previous_loss = np.inf
        # For each post, an anchor adds anchor_penalty * |topic - anchor|² to the objective.
        self.anchor_penalty = np.zeros(self.topic_count, np.float32)
        self.anchor_targets = allocate_factor(self.vocabulary_size, self.topic_count)  # anchor_penalty * anchor
        anchor_strengths = np.repeat([continuity, tuning.event_anchor_strength], [continued_count, event_count])
        if anchor_strengths.any():
            self._set_anchors(anchor_strengths)

    @property
    def topic_count(self) -> int:
        return len(self.parent_columns)

    def _set_dictionary(self, dictionary: Matrix) -> None:
        self.dictionary = pad_factor(dictionary)
        self.lookahead = pad_factor(dictionary)
        self.lookahead_gram = compute_gram_matrix(self.lookahead, dictionary.shape[1])

    def _set_anchors(self, anchor_strengths: NDArray[np.float64]) -> None:
        """Anchor the leading topics. Each one's penalty is its strength times its mean squared weight in this slice."""
        anchor_count = len(anchor_strengths)
        sample = self.posts.slice_rows(0, _ENERGY_SAMPLE_SIZE)
        anchors = pad_factor(self.dictionary[:, :anchor_count])
        weights = infer_weights(sample, anchors, compute_gram_matrix(anchors, anchor_count))
        energies = np.einsum("pt,pt->t", weights, weights)
        self.anchor_penalty[:anchor_count] = anchor_strengths * energies / len(weights)
        # An anchor is capped by each word's current use, or words of the previous slice would persist in the topic.
        word_usage = allocate_factor(self.vocabulary_size, anchor_count)
        add_transposed_product(sample, pad_factor(weights), word_usage)
        caps = self.tuning.max_anchor_ratio * word_usage[:, :anchor_count] / energies.clip(1e-20)
        capped_anchors = np.minimum(anchors[:, :anchor_count], caps)
        self.anchor_targets[:, :anchor_count] = self.anchor_penalty[:anchor_count] * capped_anchors

    def _allocate_partial_sums(self) -> Matrix:
        partition_count = self._count_partitions(0, self.posts.row_count)
        stacked = allocate_factor(partition_count * self.vocabulary_size, self.topic_count)
        return stacked.reshape(partition_count, *self.cross_product.shape)

    def _count_partitions(self, start: int, stop: int) -> int:
        """Return into how many partitions, a power of two, posts `start:stop` are split."""
        entry_count = int(self.posts.offsets[stop] - self.posts.offsets[start])
        justified_count = entry_count // (_MIN_ENTRIES_PER_WORD * self.vocabulary_size)
        return min(_MAX_PARTITION_COUNT, 1 << max(0, justified_count.bit_length() - 1))

    def run_step(self, post_count: int) -> float:
        """Update the dictionary from the next `post_count` posts, and return their loss before the update."""
        is_full_sample = post_count == self.posts.row_count
        start = min(self.next_row, self.posts.row_count - post_count)
        self.next_row = (start + post_count) % self.posts.row_count
        batch = self._solve_batch(start, start + post_count)
        loss = float(1 - (2 * batch.inner_product - np.vdot(batch.weight_gram, self.lookahead_gram)) / post_count)
        # A step over every post supersedes all earlier steps.
        decay = 0.0 if is_full_sample else self.tuning.forgetting_factor
        self.weight_gram = decay * self.weight_gram + batch.weight_gram
        self.effective_post_count = decay * self.effective_post_count + post_count
        has_improved = is_full_sample and loss < self.previous_loss < np.inf
        self._update_dictionary(decay, batch.partial_cross_products, self.tuning.momentum if has_improved else 0.0)
        self.previous_loss = loss
        return loss

    def _solve_batch(self, start: int, stop: int) -> _BatchStatistics:
        """Solve the weights of posts `start:stop`."""
        partition_count = self._count_partitions(start, stop)
        bounds = [start + (stop - start) * index // partition_count for index in range(partition_count + 1)]
        sweep_count = _WARM_SWEEP_COUNT if stop <= self.visited_row_count else _COLD_SWEEP_COUNT
        self.visited_row_count = max(self.visited_row_count, stop)
        padded_width = self.weights.shape[1]
        partial_grams = np.zeros((partition_count, padded_width, padded_width), np.float32)

        def solve_partition(index: int) -> float:
            return accumulate_statistics(
                self.posts.slice_rows(bounds[index], bounds[index + 1]),
                self.lookahead,
                self.lookahead_gram,
                sweep_count,
                self.weights[bounds[index] : bounds[index + 1]],
                partial_grams[index],
                self.partial_cross_products[index],
            )

        inner_product = sum(map_parallel(solve_partition, partition_count))
        weight_gram = partial_grams[:, : self.topic_count, : self.topic_count].sum(axis=0)
        return _BatchStatistics(weight_gram, inner_product, self.partial_cross_products[:partition_count])

    def _update_dictionary(self, decay: float, partial_cross_products: Matrix, momentum: float) -> None:
        """Merge the partial sums into `cross_product`, solve the dictionary, and extrapolate it into `lookahead`."""
        penalised_gram = self.weight_gram + np.diag(self.effective_post_count * self.anchor_penalty)
        blocks = split_into_blocks(0, self.vocabulary_size)

        def update_block(block_index: int) -> Matrix:
            words = blocks[block_index]
            cross_product = self.cross_product[words]
            lookahead = self.lookahead[words]
            merge_partial_sums(partial_cross_products, words.start, np.float32(decay), cross_product)
            run_momentum_descent(
                penalised_gram,
                cross_product,
                np.float32(self.effective_post_count),
                self.anchor_targets[words],
                np.float32(momentum),
                self.dictionary[words],
                lookahead,
            )
            return compute_gram_matrix(lookahead, self.topic_count)

        self.lookahead_gram = np.sum(map_parallel(update_block, len(blocks)), axis=0)

    def select_strongest(self, max_topic_count: int) -> Indices:
        """Return the indices of at most `max_topic_count` topics, strongest first."""
        dictionary_gram = compute_gram_matrix(self.dictionary, self.topic_count).astype(float)
        top_word_weights = self.dictionary.max(axis=0)[: self.topic_count]
        top_word_fractions = top_word_weights**2 / np.maximum(np.diag(dictionary_gram), 1e-30)
        is_continued = self.parent_columns >= 0
        bonuses = np.where(is_continued, self.tuning.incumbent_bonus, 1)
        score_factors = (1 - self.top_word_discount * top_word_fractions) * bonuses
        score_factors /= self._compute_mean_squared_norms() ** self.tuning.length_compensation
        return select_strongest_topics(
            dictionary_gram,
            self.weight_gram.astype(float),
            max_topic_count,
            score_factors=score_factors,
            is_continued=is_continued,
            is_event=self.is_event,
            duplicate_event_cosine=self.tuning.duplicate_event_cosine,
        )

    def _compute_mean_squared_norms(self) -> NDArray[np.float64]:
        """Return, for each topic, the harmonic mean of its posts' squared norms, weighted by their squared weights."""
        posts = self.posts.slice_rows(0, min(self.visited_row_count, _NORM_SAMPLE_SIZE))
        values = posts.values[posts.offsets[0] : posts.offsets[-1]]
        cumulative_squares = np.append(0, np.square(values).cumsum(dtype=float))
        squared_norms = np.diff(cumulative_squares[posts.offsets - posts.offsets[0]]).clip(1e-12)
        energies = np.square(self.weights[: posts.row_count, : self.topic_count], dtype=float) + 1e-30
        return np.asarray(energies.sum(axis=0) / (1 / squared_norms @ energies), float)

    def keep_topics(self, columns: Indices) -> None:
        """Drop every topic but `columns`, and reset the momentum."""
        self._set_dictionary(self.dictionary[:, columns])
        self.weights = select_columns(self.weights, columns)
        self.cross_product = select_columns(self.cross_product, columns)
        self.anchor_targets = select_columns(self.anchor_targets, columns)
        self.anchor_penalty = self.anchor_penalty[columns]
        self.is_event = self.is_event[columns]
        self.weight_gram = self.weight_gram[np.ix_(columns, columns)]
        self.parent_columns = self.parent_columns[columns]
        self.previous_loss = np.inf
        if self.partial_cross_products.shape[2] != self.cross_product.shape[1]:
            self.partial_cross_products = self._allocate_partial_sums()

    def build_factorisation(self, max_topic_count: int) -> Factorisation:
        columns = self.select_strongest(max_topic_count)
        dictionary = _normalise_columns(self.dictionary.take(columns, axis=1))
        if not self.anchor_penalty.any():
            return Factorisation(dictionary, self.parent_columns[columns], dictionary)
        unanchored_dictionary = pad_factor(self.dictionary)
        run_coordinate_descent(self.weight_gram, self.cross_product, _MAX_SWEEP_COUNT, unanchored_dictionary)
        return Factorisation(dictionary, self.parent_columns[columns], unanchored_dictionary.take(columns, axis=1))
