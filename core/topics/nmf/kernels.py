"""The compiled steps of non-negative matrix factorisation, which serve both of its factors.

A factor has one row per post or word and one column per topic, padded with zeros to a multiple of `LANE_COUNT`
columns. Each kernel runs on one thread, and callers distribute blocks of rows between threads.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from topictide.core.runtime.jit import jit_callable, jit_kernel
from topictide.core.runtime.simd_floats import (
    LANE_COUNT,
    TILE_SIZE,
    add_scaled_vector,
    clip_vector,
    copy_transposed_tile,
    load_vector,
    make_zero_vector,
    store_vector,
)

Matrix = NDArray[np.float32]
Vector = NDArray[np.float32]

# Rows of a factor that are summed before the result is added to its Gram matrix.
_GRAM_BLOCK_SIZE = 2 * LANE_COUNT
# Rows that coordinate descent solves together. With fewer, each addition would wait for the previous one, and more
# would not fit in AVX2's registers.
_DESCENT_BLOCK_SIZE = 3 * LANE_COUNT
_CACHE_LINE_BYTES = 64


class CsrMatrix(NamedTuple):
    """A compressed sparse row matrix: row i has entries `offsets[i]:offsets[i + 1]` of `columns` and `values`."""

    offsets: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: Vector

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    def slice_rows(self, start: int, stop: int) -> CsrMatrix:
        """Return a view of rows `start:stop`. It shares `columns` and `values`, so its offsets need not start at 0."""
        return CsrMatrix(self.offsets[start : stop + 1], self.columns, self.values)


@jit_callable
def allocate_factor(row_count: int, topic_count: int) -> Matrix:
    """Return a padded factor of zeros in which each row starts on a cache line."""
    padded_width = -(-topic_count // LANE_COUNT) * LANE_COUNT
    memory = np.zeros(row_count * padded_width + _CACHE_LINE_BYTES, np.float32)
    start = -np.intp(memory.ctypes.data) % _CACHE_LINE_BYTES // memory.itemsize
    return memory[start : start + row_count * padded_width].reshape(row_count, padded_width)


def pad_factor(matrix: NDArray[np.floating]) -> Matrix:
    """Copy a (row_count, topic_count) matrix into a new padded factor."""
    factor = allocate_factor(*matrix.shape)
    factor[:, : matrix.shape[1]] = matrix
    return factor


def select_columns(factor: Matrix, columns: NDArray[np.intp]) -> Matrix:
    """Return `factor[:, columns]` as a new padded factor."""
    selected = allocate_factor(len(factor), len(columns))
    _copy_columns(factor, columns, selected)
    return selected


@jit_kernel
def _copy_columns(factor: Matrix, columns: NDArray[np.intp], out: Matrix) -> None:
    for row in range(len(factor)):
        for index in range(len(columns)):
            out[row, index] = factor[row, np.uint64(columns[index])]


@jit_kernel
def multiply_sparse(matrix: CsrMatrix, factor: Matrix, out: Matrix) -> None:
    """Compute `out = matrix @ factor`, where `factor` and `out` are padded."""
    offsets, columns, values = matrix
    for row in range(len(offsets) - 1):
        for topic in range(0, factor.shape[1], LANE_COUNT):
            total = make_zero_vector()
            for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                total = add_scaled_vector(total, values[entry], load_vector(factor, columns[entry], topic))
            store_vector(out, row, topic, total)


@jit_kernel
def add_transposed_product(matrix: CsrMatrix, factor: Matrix, out: Matrix) -> None:
    """Compute `out += matrix.T @ factor`, where `factor` and `out` are padded."""
    offsets, columns, values = matrix
    for row in range(len(offsets) - 1):
        for topic in range(0, factor.shape[1], LANE_COUNT):
            vector = load_vector(factor, row, topic)
            for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                column = columns[entry]
                total = add_scaled_vector(load_vector(out, column, topic), values[entry], vector)
                store_vector(out, column, topic, total)


@jit_kernel
def run_coordinate_descent(gram: Matrix, targets: Matrix, sweep_count: int, out: Matrix) -> None:
    """Move each row x of `out` towards the x >= 0 that minimises `x @ gram @ x / 2 - target @ x`.

    Blocks of rows are transposed, so that each SIMD lane solves one row.

    Args:
        gram: Shape (topic_count, topic_count), unpadded. A topic with a zero diagonal entry gets weight 0.
        targets: A padded factor with one target per row of `out`.
        sweep_count: How many times every coordinate is updated.
        out: A padded factor that holds the initial values and receives the result.
    """
    topic_count = len(gram)
    padded_width = out.shape[1]
    inverse_diagonal = np.zeros(topic_count, np.float32)
    coefficients = np.zeros((topic_count, topic_count), np.float32)
    for topic in range(topic_count):
        if gram[topic, topic] > 1e-20:
            inverse_diagonal[topic] = 1 / gram[topic, topic]
        for other in range(topic_count):
            coefficients[topic, other] = -gram[topic, other] * inverse_diagonal[topic] * (other != topic)
    block_targets = allocate_factor(padded_width, _DESCENT_BLOCK_SIZE)
    solution = allocate_factor(padded_width, _DESCENT_BLOCK_SIZE)
    for first_row in range(0, len(out), _DESCENT_BLOCK_SIZE):
        row_count = min(_DESCENT_BLOCK_SIZE, len(out) - first_row)
        _transpose_block(targets[first_row:], row_count, padded_width, block_targets)
        _transpose_block(out[first_row:], row_count, padded_width, solution)
        for _ in range(sweep_count):
            for topic in range(topic_count):
                inverse = inverse_diagonal[topic]
                low = add_scaled_vector(make_zero_vector(), inverse, load_vector(block_targets, topic, 0))
                middle = add_scaled_vector(make_zero_vector(), inverse, load_vector(block_targets, topic, LANE_COUNT))
                high = add_scaled_vector(make_zero_vector(), inverse, load_vector(block_targets, topic, 2 * LANE_COUNT))
                for other in range(topic_count):
                    coefficient = coefficients[topic, other]
                    low = add_scaled_vector(low, coefficient, load_vector(solution, other, 0))
                    middle = add_scaled_vector(middle, coefficient, load_vector(solution, other, LANE_COUNT))
                    high = add_scaled_vector(high, coefficient, load_vector(solution, other, 2 * LANE_COUNT))
                store_vector(solution, topic, 0, clip_vector(low))
                store_vector(solution, topic, LANE_COUNT, clip_vector(middle))
                store_vector(solution, topic, 2 * LANE_COUNT, clip_vector(high))
        _transpose_block(solution, padded_width, row_count, out[first_row:])


@jit_kernel
def update_weights(posts: CsrMatrix, dictionary: Matrix, gram: Matrix, sweep_count: int, weights: Matrix) -> float:
    """Improve `weights` in place, and return the inner product of `posts` with their reconstruction.

    `dictionary` (a row per word) and `weights` (a row per post) are padded. `gram` is the Gram matrix of `dictionary`.
    """
    targets = np.empty_like(weights)
    multiply_sparse(posts, dictionary, targets)
    run_coordinate_descent(gram, targets, sweep_count, weights)
    total = make_zero_vector()
    for row in range(len(weights)):
        for topic in range(0, weights.shape[1], LANE_COUNT):
            total = add_scaled_vector(total, load_vector(targets, row, topic), load_vector(weights, row, topic))
    lane_sums = np.empty((1, LANE_COUNT), np.float32)
    store_vector(lane_sums, 0, 0, total)
    # Loading a kernel that calls `sum` would import SciPy.
    inner_product = 0.0
    for lane in range(LANE_COUNT):
        inner_product += lane_sums[0, lane]
    return inner_product


@jit_kernel
def accumulate_statistics(
    posts: CsrMatrix,
    dictionary: Matrix,
    gram: Matrix,
    sweep_count: int,
    weights: Matrix,
    weight_gram: Matrix,
    cross_product: Matrix,
) -> float:
    """Call `update_weights` and return its result, after adding the statistics that the dictionary is solved from.

    These are `weight_gram += weights.T @ weights` and `cross_product += posts.T @ weights`. Both are padded.
    """
    inner_product = update_weights(posts, dictionary, gram, sweep_count, weights)
    _add_gram_matrix(weights, len(gram), weight_gram)
    add_transposed_product(posts, weights, cross_product)
    return inner_product


@jit_kernel
def merge_partial_sums(partial_sums: Matrix, first_row: int, decay: np.float32, total: Matrix) -> None:
    """Compute `total = decay * total + partial_sums[:, rows].sum(axis=0)`, and zero those rows of `partial_sums`.

    `rows` are the `len(total)` rows from `first_row`.
    """
    flat_total = total.ravel()
    for partition in range(len(partial_sums)):
        partial_sum = partial_sums[partition, first_row : first_row + len(total)].ravel()
        scale = decay if partition == 0 else np.float32(1)
        for index in range(len(flat_total)):
            flat_total[index] = scale * flat_total[index] + partial_sum[index]
            partial_sum[index] = 0


@jit_kernel
def run_momentum_descent(
    gram: Matrix,
    targets: Matrix,
    anchor_scale: np.float32,
    anchor_targets: Matrix,
    momentum: np.float32,
    out: Matrix,
    lookahead: Matrix,
) -> None:
    """Run two sweeps of coordinate descent on `out`, with the targets `targets + anchor_scale * anchor_targets`.

    `lookahead` receives `max(out + momentum * (the change in out), 0)`. All but `gram` are padded factors of one shape.
    """
    flat_lookahead = lookahead.ravel()
    previous = out.ravel().copy()
    flat_targets = targets.ravel()
    flat_anchors = anchor_targets.ravel()
    current = out.ravel()
    # `lookahead` holds the combined targets until the descent is done.
    for index in range(len(flat_lookahead)):
        flat_lookahead[index] = flat_targets[index] + anchor_scale * flat_anchors[index]
    run_coordinate_descent(gram, lookahead, 2, out)
    for index in range(len(flat_lookahead)):
        flat_lookahead[index] = max(current[index] + momentum * (current[index] - previous[index]), np.float32(0))


@jit_kernel
def _transpose_block(source: Matrix, row_count: int, column_count: int, out: Matrix) -> None:
    """Compute `out[:column_count, :row_count] = source[:row_count, :column_count].T`."""
    if row_count % TILE_SIZE == 0 and column_count % TILE_SIZE == 0:
        for row in range(0, row_count, TILE_SIZE):
            for column in range(0, column_count, TILE_SIZE):
                copy_transposed_tile(source, row, column, out)
    else:
        for row in range(row_count):
            for column in range(column_count):
                out[column, row] = source[row, column]


def compute_gram_matrix(factor: Matrix, topic_count: int) -> Matrix:
    """Return `factor.T @ factor` for a padded factor, with shape (topic_count, topic_count)."""
    padded_width = factor.shape[1]
    padded_gram = np.zeros((padded_width, padded_width), np.float32)
    _add_gram_matrix(factor, topic_count, padded_gram)
    return np.ascontiguousarray(padded_gram[:topic_count, :topic_count])


@jit_kernel
def _add_gram_matrix(factor: Matrix, topic_count: int, gram: Matrix) -> None:
    """Compute `gram += factor.T @ factor`, where `gram` is padded in both dimensions."""
    row_count, padded_width = factor.shape
    for first_row in range(0, row_count, _GRAM_BLOCK_SIZE):
        for column in range(0, padded_width, LANE_COUNT):
            # Four independent sums hide the latency of each addition. Each block starts from zero to limit rounding.
            for topic in range(0, topic_count, 4):
                sum0 = sum1 = sum2 = sum3 = make_zero_vector()
                for row in range(np.uint64(first_row), np.uint64(min(row_count, first_row + _GRAM_BLOCK_SIZE))):
                    vector = load_vector(factor, row, column)
                    sum0 = add_scaled_vector(sum0, factor[row, np.uint32(topic)], vector)
                    sum1 = add_scaled_vector(sum1, factor[row, np.uint32(topic + 1)], vector)
                    sum2 = add_scaled_vector(sum2, factor[row, np.uint32(topic + 2)], vector)
                    sum3 = add_scaled_vector(sum3, factor[row, np.uint32(topic + 3)], vector)
                store_vector(gram, topic, column, add_scaled_vector(load_vector(gram, topic, column), 1, sum0))
                store_vector(gram, topic + 1, column, add_scaled_vector(load_vector(gram, topic + 1, column), 1, sum1))
                store_vector(gram, topic + 2, column, add_scaled_vector(load_vector(gram, topic + 2, column), 1, sum2))
                store_vector(gram, topic + 3, column, add_scaled_vector(load_vector(gram, topic + 3, column), 1, sum3))
