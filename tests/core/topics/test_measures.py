from math import log

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from topictide.core.topics.coherence import CoherenceAccumulator
from topictide.core.topics.description import TopicShareAccumulator, rank_words
from topictide.core.topics.nmf.kernels import CsrMatrix


def make_csr_matrix(matrix):
    csr = sparse.csr_array(np.array(matrix, np.float32))
    return CsrMatrix(csr.indptr.astype(np.int64), csr.indices.astype(np.int32), csr.data)


def accumulate_shares(weights, dictionary):
    accumulator = TopicShareAccumulator(np.array(dictionary, np.float32))
    main_topics, _ = accumulator.assign_posts(
        make_csr_matrix(np.ones((len(weights), len(dictionary)))), np.array(weights, np.float32)
    )
    return accumulator, main_topics.tolist()


def compute_shares(weights, dictionary):
    accumulator, _ = accumulate_shares(weights, dictionary)
    return accumulator.shares


def test_shares_are_mean_normalised_weights_scaled_by_mass():
    # The topics have masses 1 and 3, so the posts divide as 1:0, 1:3, 3:1 and not at all.
    accumulator, main_topics = accumulate_shares([[5, 0], [1, 1], [9, 1], [0, 0]], [[1, 1], [0, 2]])
    assert accumulator.shares == pytest.approx([2 / 3, 1 / 3])
    assert main_topics == [0, 1, 0, -1]
    assert accumulator.post_counts.tolist() == [2, 1]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    arrays(int, (6, 3), elements=st.integers(0, 9)).filter(np.any),
    arrays(int, (4, 3), elements=st.integers(1, 9)),
    arrays(float, 3, elements=st.floats(0.01, 100)),
)
def test_shares_sum_to_one_and_ignore_the_scale_of_topics_and_the_order_of_posts(weights, dictionary, scales):
    shares = compute_shares(weights, dictionary)
    assert shares.sum() == pytest.approx(1)
    assert shares.min() >= 0
    assert compute_shares(weights / scales, dictionary * scales) == pytest.approx(shares, abs=1e-6)
    assert compute_shares(weights[::-1], dictionary).tolist() == shares.tolist()


def test_coherence_matches_the_formulas_for_known_pair_counts():
    coherence = CoherenceAccumulator([np.array(words) for words in ([0, 1], [0, 2], [2, 3], [1])], 4)
    coherence.add_posts(make_csr_matrix([[1, 1, 0, 0], [1, 1, 0, 0]]))
    coherence.add_posts(make_csr_matrix([[1, 0, 0, 0], [0, 0, 1, 1]]))
    partial_overlap, no_overlap, full_overlap, single_word = coherence.compute_scores()
    assert partial_overlap == pytest.approx((log((2 / 4) / (3 / 4 * 2 / 4)) / -log(2 / 4), log((2 + 1) / 3)))
    assert no_overlap == pytest.approx((-1, log(1 / 3)))
    assert full_overlap == pytest.approx((1, log(2)))
    assert single_word == (None, None)


def test_ranking_excludes_zeros_and_breaks_ties_by_column():
    ranked = rank_words(np.array([[1, 0, 2, 1, 1], [0, 3, 0, 0, 0]], np.float32), 3)
    assert [words.tolist() for words in ranked] == [[2, 0, 3], [1]]
