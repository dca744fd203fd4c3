"""Matching of the chains of two runs by their shared posts and top words."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The Jaccard indices of a certain match. Above 0.5, no other chain can match either of the two equally well.
MIN_CERTAIN_POST_OVERLAP = 0.5
MIN_CERTAIN_WORD_OVERLAP = 0.3
# Any match shares this fraction of the smaller chain's posts, and has this Jaccard index of top words.
MIN_LIKELY_POST_SHARE = 0.3
MIN_LIKELY_WORD_OVERLAP = 0.1


class ChainMatch(NamedTuple):
    old_index: int
    new_index: int
    score: float  # the Jaccard index of the two chains' posts
    is_certain: bool


def match_chains(
    old_chain_indices: NDArray[np.intp],
    new_chain_indices: NDArray[np.intp],
    compute_word_overlap: Callable[[int, int], float],
) -> Iterator[ChainMatch]:
    """Yield the pairs of chains that are likely to be the same topic.

    Both arrays have shape (post_count,), and give the chain of the same posts in the two runs.
    `compute_word_overlap(old_index, new_index)` returns the Jaccard index of two chains' top words.
    """
    if not len(old_chain_indices):
        return
    old_sizes = np.bincount(old_chain_indices)
    new_sizes = np.bincount(new_chain_indices)
    pair_codes, shared_counts = np.unique(old_chain_indices * len(new_sizes) + new_chain_indices, return_counts=True)
    old_indices, new_indices = np.divmod(pair_codes, len(new_sizes))
    post_overlaps = shared_counts / (old_sizes[old_indices] + new_sizes[new_indices] - shared_counts)
    smaller_sizes = np.minimum(old_sizes[old_indices], new_sizes[new_indices])
    for pair_index in np.flatnonzero(shared_counts >= MIN_LIKELY_POST_SHARE * smaller_sizes):
        old_index = int(old_indices[pair_index])
        new_index = int(new_indices[pair_index])
        post_overlap = float(post_overlaps[pair_index])
        word_overlap = compute_word_overlap(old_index, new_index)
        if word_overlap >= MIN_LIKELY_WORD_OVERLAP:
            is_certain = post_overlap > MIN_CERTAIN_POST_OVERLAP and word_overlap >= MIN_CERTAIN_WORD_OVERLAP
            yield ChainMatch(old_index, new_index, post_overlap, is_certain)
