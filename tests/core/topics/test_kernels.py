import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import nnls

from topictide.core.topics.nmf.kernels import (
    CsrMatrix,
    accumulate_statistics,
    add_transposed_product,
    allocate_factor,
    compute_gram_matrix,
    multiply_sparse,
    pad_factor,
    run_coordinate_descent,
)
from topictide.core.topics.nmf.solver import infer_weights

POST_COUNT = 131
VOCABULARY_SIZE = 300

# One SIMD vector holds 32 topics.
parametrize_topic_count = pytest.mark.parametrize("topic_count", [1, 7, 32, 33, 70])


def generate_sparse_array(rng, shape, density):
    return (rng.random(shape) * (rng.random(shape) < density)).astype(np.float32)


def generate_problem(topic_count):
    """Return random posts, of which one is empty, as a dense array and as a CsrMatrix, and a random dictionary."""
    rng = np.random.default_rng(topic_count)
    dense_posts = generate_sparse_array(rng, (POST_COUNT, VOCABULARY_SIZE), 0.05)
    dense_posts[5] = 0
    dictionary = generate_sparse_array(rng, (VOCABULARY_SIZE, topic_count), 0.2)
    csr = sparse.csr_array(dense_posts)
    return dense_posts, CsrMatrix(csr.indptr.astype(np.int64), csr.indices.astype(np.int32), csr.data), dictionary


def solve_exact_weights(dense_posts, dictionary):
    return np.array([nnls(dictionary.astype(float), row.astype(float))[0] for row in dense_posts])


@parametrize_topic_count
def test_coordinate_descent_converges_to_the_non_negative_least_squares_solution(topic_count):
    dense_posts, _, dictionary = generate_problem(topic_count)
    weights = allocate_factor(POST_COUNT, topic_count)
    run_coordinate_descent(dictionary.T @ dictionary, pad_factor(dense_posts @ dictionary), 200, weights)
    np.testing.assert_allclose(weights[:, :topic_count], solve_exact_weights(dense_posts, dictionary), atol=1e-5)
    assert not weights[:, topic_count:].any()


@parametrize_topic_count
def test_inference_is_accurate_with_the_default_sweep_count(topic_count):
    dense_posts, posts, dictionary = generate_problem(topic_count)
    factor = pad_factor(dictionary)
    weights = infer_weights(posts, factor, compute_gram_matrix(factor, topic_count))
    np.testing.assert_allclose(weights, solve_exact_weights(dense_posts, dictionary), atol=1e-3)


def test_an_all_zero_topic_gets_zero_weight():
    dense_posts, posts, dictionary = generate_problem(4)
    dictionary[:, 2] = 0
    factor = pad_factor(dictionary)
    weights = infer_weights(posts, factor, compute_gram_matrix(factor, 4))
    np.testing.assert_allclose(weights, solve_exact_weights(dense_posts, dictionary), atol=1e-4)


@parametrize_topic_count
def test_multiply_sparse_overwrites_the_output_with_the_product(topic_count):
    dense_posts, posts, dictionary = generate_problem(topic_count)
    out = pad_factor(np.ones((100, topic_count)))
    multiply_sparse(posts.slice_rows(3, 103), pad_factor(dictionary), out)
    np.testing.assert_allclose(out[:, :topic_count], sparse.csr_array(dense_posts[3:103]) @ dictionary, rtol=1e-5)


@parametrize_topic_count
@pytest.mark.parametrize("row_count", [1, 65, 9000])
def test_gram_matrix_equals_the_product_with_the_transpose(topic_count, row_count):
    factor = np.random.default_rng(0).random((row_count, topic_count))
    np.testing.assert_allclose(compute_gram_matrix(pad_factor(factor), topic_count), factor.T @ factor, rtol=1e-4)


@parametrize_topic_count
def test_add_transposed_product_accumulates_into_the_output(topic_count):
    dense_posts, posts, _ = generate_problem(topic_count)
    weights = np.random.default_rng(0).random((100, topic_count))
    out = pad_factor(np.ones((VOCABULARY_SIZE, topic_count)))
    add_transposed_product(posts.slice_rows(3, 103), pad_factor(weights), out)
    np.testing.assert_allclose(out[:, :topic_count], 1 + dense_posts[3:103].T @ weights, rtol=1e-5)


@parametrize_topic_count
def test_accumulated_statistics_match_those_of_the_exact_weights(topic_count):
    dense_posts, posts, dictionary = generate_problem(topic_count)
    factor = pad_factor(dictionary)
    gram = compute_gram_matrix(factor, topic_count)
    weights = allocate_factor(100, topic_count)
    weight_gram = np.zeros((factor.shape[1], factor.shape[1]), np.float32)
    cross_product = allocate_factor(VOCABULARY_SIZE, topic_count)
    inner_product = accumulate_statistics(
        posts.slice_rows(3, 103), factor, gram, 200, weights, weight_gram, cross_product
    )
    batch = dense_posts[3:103]
    exact_weights = solve_exact_weights(batch, dictionary)
    np.testing.assert_allclose(weight_gram[:topic_count, :topic_count], exact_weights.T @ exact_weights, atol=1e-4)
    np.testing.assert_allclose(cross_product[:, :topic_count], batch.T @ exact_weights, atol=1e-4)
    assert inner_product == pytest.approx(np.vdot(batch, exact_weights @ dictionary.T), rel=1e-4)
