"""Operations on sparse matrices whose results do not depend on the number of threads."""

import numpy as np

from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.threads import map_parallel
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, Vector, allocate_factor, multiply_sparse, pad_factor
from topictide.core.topics.nmf.solver import Indices, split_into_blocks


def multiply_by_factor(matrix: CsrMatrix, factor: Matrix) -> Matrix:
    """Return `matrix @ factor`. Both `factor` and the result are padded."""
    product = allocate_factor(matrix.row_count, factor.shape[1])
    blocks = split_into_blocks(0, matrix.row_count)

    def multiply_block(index: int) -> None:
        block = blocks[index]
        multiply_sparse(matrix.slice_rows(block.start, block.stop), factor, product[block])

    map_parallel(multiply_block, len(blocks))
    return product


def match_rows(matrix: CsrMatrix, patterns: Matrix, min_product: float) -> tuple[Indices, Indices, Vector]:
    """Return the rows whose largest product with a row of `patterns` reaches `min_product`, that pattern, and it."""
    if not len(patterns):
        return np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32)
    products = multiply_by_factor(matrix, pad_factor(patterns.T))
    max_products = products.max(axis=1)
    rows = np.flatnonzero(max_products >= min_product)
    return rows, products[rows].argmax(axis=1), max_products[rows]


def normalise_rows(matrix: Matrix) -> Matrix:
    """Scale each row to unit length in place, and return `matrix`. A row of zeros stays so."""
    matrix /= np.sqrt(np.einsum("ij,ij->i", matrix, matrix)).clip(1e-12)[:, None]
    return matrix


def get_row_columns(matrix: CsrMatrix, row: int) -> Indices:
    return matrix.columns[matrix.offsets[row] : matrix.offsets[row + 1]].astype(np.intp)


@jit_kernel
def build_postings(posts: CsrMatrix, post_weights: Vector, vocabulary_size: int) -> CsrMatrix:
    """Return the (vocabulary_size, post_count) matrix that has a post's weight for each of its words."""
    offsets = np.zeros(vocabulary_size + 1, np.int64)
    for column in posts.columns:
        offsets[column + 1] += 1
    for word in range(vocabulary_size):
        offsets[word + 1] += offsets[word]
    next_entries = offsets.copy()
    post_indices = np.empty(len(posts.columns), np.int32)
    values = np.empty(len(posts.columns), np.float32)
    for post in range(len(post_weights)):
        for entry in range(posts.offsets[post], posts.offsets[post + 1]):
            word = posts.columns[entry]
            post_indices[next_entries[word]] = post
            values[next_entries[word]] = post_weights[post]
            next_entries[word] += 1
    return CsrMatrix(offsets, post_indices, values)


@jit_kernel
def sum_rows_by_group(
    matrix: CsrMatrix,
    dense_rows: Matrix,
    rows: Indices,
    groups: Indices,
    weights: Vector,
    sums: Matrix,
    dense_sums: Matrix,
) -> None:
    """Add `weights[i]` times row `rows[i]` to row `groups[i]`: from `matrix` to `sums`, and likewise the dense rows."""
    for index in range(len(rows)):
        row = rows[index]
        group = groups[index]
        for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
            sums[group, matrix.columns[entry]] += weights[index] * matrix.values[entry]
        for column in range(dense_rows.shape[1]):
            dense_sums[group, column] += weights[index] * dense_rows[row, column]
