"""The order in which a slow model scores a study: one random post of every day, then a second, and so on.

Each post has a pseudo-random key in [0, 1), derived from its hash. Its rank is its position, by key, within its day.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from topictide.core.domain.calendar import DayRange
from topictide.core.runtime.hashing import compute_post_hashes, mix_integers
from topictide.core.storage.arrays import Array
from topictide.core.storage.corpus import Corpus
from topictide.core.storage.scores import PENDING, Scorer

# The approximate number of posts in a round.
_FIRST_ROUND_SIZE = 4_000
_MAX_ROUND_SIZE = 250_000
_ROUND_GROWTH_FACTOR = 4
_KEY_SALT = 2**41


class _Candidates(NamedTuple):
    """Parallel arrays, with one element per post."""

    post_numbers: Array
    day_indices: Array
    random_keys: Array
    states: Array


def iterate_scoring_rounds(
    corpus: Corpus, scorer: Scorer, quotas_by_day: dict[int, int], post_counts_by_day: dict[int, int], seed: int
) -> Iterator[Array]:
    """Yield arrays of the numbers of pending posts, in scoring order. Each round covers a range of ranks.

    `quotas_by_day`, in ascending order of day, gives the number of ranks to cover for each day.
    """
    days = np.array(list(quotas_by_day))
    quotas = np.array(list(quotas_by_day.values()))
    post_counts = np.array([post_counts_by_day[day] for day in quotas_by_day])
    start_rank = 0
    round_size = _FIRST_ROUND_SIZE
    while start_rank < quotas.max(initial=0):
        unfinished_day_count = int(np.count_nonzero(quotas > start_rank))
        stop_rank = start_rank + max(1, round_size // unfinished_day_count)
        rank_limits = np.minimum(quotas, stop_rank)
        # Keys are uniform, so a post with a larger key than this is almost certainly beyond its day's rank limit.
        max_keys = (rank_limits + 8 * np.sqrt(rank_limits) + 20) / post_counts
        candidates = _read_candidates(corpus, scorer, days, max_keys, seed)
        ranks = _rank_within_days(candidates)
        is_due = (ranks >= start_rank) & (ranks < rank_limits[candidates.day_indices]) & (candidates.states == PENDING)
        post_numbers = candidates.post_numbers[is_due]
        # Days are shuffled within a rank, so that a cancelled job does not favour any range of dates.
        yield post_numbers[np.lexsort((mix_integers(post_numbers, seed), ranks[is_due]))]
        start_rank = stop_rank
        round_size = min(_ROUND_GROWTH_FACTOR * round_size, _MAX_ROUND_SIZE)


def _read_candidates(corpus: Corpus, scorer: Scorer, days: Array, max_keys: Array, seed: int) -> _Candidates:
    """Return the non-duplicate posts of `days` whose keys are below their day's element of `max_keys`."""
    chunks = []
    for segment, start, stop in corpus.iter_day_ranges(DayRange(days[0], days[-1])):
        post_index = segment.read_index(start["row"], stop["row"])
        first_post = segment.first_post + start["row"]
        random_keys = mix_integers(compute_post_hashes(post_index), _KEY_SALT + seed) / 2.0**64
        day_indices = days.searchsorted(post_index["day"])
        is_kept = corpus.kept_mask.unpack_range(first_post, first_post + len(post_index))
        rows = np.flatnonzero(is_kept & (random_keys < max_keys[day_indices.clip(max=len(days) - 1)]))
        states = scorer.read_records(segment, start["row"], stop["row"])["state"][rows]
        chunks.append(_Candidates(first_post + rows, day_indices[rows], random_keys[rows], states))
    return _Candidates(*map(np.concatenate, zip(*chunks, strict=True)))


def _rank_within_days(candidates: _Candidates) -> Array:
    order = np.lexsort((candidates.random_keys, candidates.day_indices))
    sorted_days = candidates.day_indices[order]
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - sorted_days.searchsorted(sorted_days)
    return ranks
