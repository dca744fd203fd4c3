"""Word vectors from the corpus itself: a truncated SVD of the positive PMI of the words that share a post."""

import numpy as np

from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.threads import map_parallel
from topictide.core.topics.nmf.kernels import CsrMatrix, Matrix, Vector, pad_factor
from topictide.core.topics.subjects.sparse import multiply_by_factor, normalise_rows

# The exponent of a context word's frequency. Below 1, it keeps rare contexts from having the highest PMI.
_CONTEXT_SMOOTHING = 0.75
# The pairs of a post grow with the square of its length, so only this many of its distinct words are contexts.
_MAX_CONTEXT_COUNT = 64
# The extra dimensions of the randomised SVD.
_OVERSAMPLING = 32
# A word in this many posts has a vector of half the full length, since it is estimated from little.
_HALF_LENGTH_FREQUENCY = 5
_WORDS_PER_DIMENSION = 4


def compute_word_vectors(
    posts: CsrMatrix, postings: CsrMatrix, frequencies: Vector, dimension: int, rng: np.random.Generator
) -> Matrix:
    """Return padded (vocabulary_size, dimension) vectors of at most unit length. A small corpus gets fewer.

    `postings` is the weighted transpose of `posts`, and `frequencies` are its row sums.
    """
    vocabulary_size = len(frequencies)
    dimension = max(1, min(dimension, vocabulary_size // _WORDS_PER_DIMENSION, int(2 * posts.row_count**0.5)))
    context_counts = np.minimum(np.diff(posts.offsets) - 1, _MAX_CONTEXT_COUNT).astype(np.float32)
    pair_totals = multiply_by_factor(postings, pad_factor(context_counts[:, None]))[:, 0].clip(1e-6)
    context_shares = pair_totals**_CONTEXT_SMOOTHING / np.sum(pair_totals**_CONTEXT_SMOOTHING)
    marginals = [(pair_totals, context_shares), (context_shares, pair_totals)]
    ppmi, transposed_ppmi = map_parallel(lambda index: _compute_ppmi(posts, postings, *marginals[index]), 2)

    basis = pad_factor(rng.standard_normal((vocabulary_size, dimension + _OVERSAMPLING), np.float32))
    for matrix in (ppmi, transposed_ppmi, ppmi, transposed_ppmi):
        basis, _ = _compute_left_singular_vectors(multiply_by_factor(matrix, basis))
    left_vectors, singular_values = _compute_left_singular_vectors(multiply_by_factor(ppmi, basis))
    vectors = normalise_rows(left_vectors[:, :dimension] * np.sqrt(singular_values[:dimension]))
    return pad_factor(vectors * (frequencies / (frequencies + _HALF_LENGTH_FREQUENCY))[:, None])


def _compute_left_singular_vectors(matrix: Matrix) -> tuple[Matrix, Vector]:
    """Return them and the singular values, largest first. Columns beyond the matrix's rank are zero."""
    eigenvalues, eigenvectors = np.linalg.eigh((matrix.T @ matrix).astype(np.float64))
    singular_values = np.sqrt(eigenvalues[::-1].clip(0))
    is_within_rank = singular_values > 1e-3 * singular_values[0]
    transform = eigenvectors[:, ::-1] * is_within_rank / singular_values.clip(1e-12)
    return matrix @ transform.astype(np.float32), singular_values.astype(np.float32)


@jit_kernel
def _compute_ppmi(posts: CsrMatrix, postings: CsrMatrix, row_marginals: Vector, column_marginals: Vector) -> CsrMatrix:
    """Return the positive values of log(co-occurrences / (row marginal * column marginal))."""
    vocabulary_size = len(row_marginals)
    capacity = 0
    for word in range(vocabulary_size):
        capacity += min(vocabulary_size, (postings.offsets[word + 1] - postings.offsets[word]) * _MAX_CONTEXT_COUNT)
    offsets = np.zeros(vocabulary_size + 1, np.int64)
    # Pages that are never written take no memory.
    columns = np.empty(capacity, np.int32)
    values = np.empty(capacity, np.float32)
    counts = np.zeros(vocabulary_size, np.float32)
    contexts = np.empty(vocabulary_size + 1, np.int32)
    end = 0
    for word in range(vocabulary_size):
        context_count = 0
        for posting in range(postings.offsets[word], postings.offsets[word + 1]):
            post = postings.columns[posting]
            start = posts.offsets[post]
            for entry in range(start, min(posts.offsets[post + 1], start + _MAX_CONTEXT_COUNT)):
                context = np.uint32(posts.columns[entry])
                contexts[context_count] = context
                context_count += counts[context] == 0
                counts[context] += postings.values[posting]
        for index in range(context_count):
            context = np.uint32(contexts[index])
            ratio = counts[context] / (row_marginals[word] * column_marginals[context])
            counts[context] = 0
            if ratio > 1 and context != word:
                columns[end] = context
                values[end] = np.log(ratio)
                end += 1
        offsets[word + 1] = end
    return CsrMatrix(offsets, columns[:end], values[:end])
