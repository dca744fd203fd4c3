"""MinHash detection of floods of near-identical posts, so that one campaign has no more weight than one topic."""

import numpy as np
from numpy.typing import NDArray

from topictide.core.config.fit_tuning import FitTuning
from topictide.core.runtime.hashing import mix_integers
from topictide.core.runtime.jit import jit_kernel
from topictide.core.runtime.ragged import RaggedArray

# Two posts that share 80% of their words agree on all hashes of some band with probability 98%; at 30%, it is 6%.
_BAND_COUNT = 8
_HASHES_PER_BAND = 4
_HASH_COUNT = _BAND_COUNT * _HASHES_PER_BAND
_HASH_MULTIPLIERS = (mix_integers(np.arange(_HASH_COUNT)) | np.uint64(1)).astype(np.uint32)
_BUCKET_BITS = 17
# Shorter posts are similar by chance, and are never surplus.
_MIN_WORD_COUNT = 5


def find_surplus_copies(posts: RaggedArray, word_hashes: NDArray[np.uint32], tuning: FitTuning) -> NDArray[np.bool_]:
    """Return a mask of the posts that follow more similar posts than `tuning` keeps.

    `posts` holds tokens. `word_hashes` is indexed by word number, and a word whose hash is 0 is ignored.
    """
    post_count = len(posts.offsets) - 1
    max_copy_count = max(tuning.min_flood_kept_count, round(tuning.flood_kept_fraction * post_count))
    bucket_counts = np.zeros(1 << _BUCKET_BITS, np.int32)
    return _mark_surplus(*posts, word_hashes, _HASH_MULTIPLIERS, max_copy_count, bucket_counts)


@jit_kernel
def _mark_surplus(
    offsets: NDArray[np.int64],
    tokens: NDArray[np.int32],
    word_hashes: NDArray[np.uint32],
    multipliers: NDArray[np.uint32],
    max_copy_count: int,
    bucket_counts: NDArray[np.int32],
) -> NDArray[np.bool_]:
    """Collisions in `bucket_counts` are not resolved, since they add far less than `max_copy_count` to a bucket."""
    is_surplus = np.zeros(len(offsets) - 1, np.bool_)
    min_hashes = np.empty(_HASH_COUNT, np.uint32)
    for post in range(len(is_surplus)):
        min_hashes[:] = 2**32 - 1
        word_count = 0
        for token in tokens[offsets[post] : offsets[post + 1]]:
            word_hash = word_hashes[np.uint32(token >> 1)]
            if word_hash:
                word_count += 1
                for index in range(_HASH_COUNT):
                    min_hashes[index] = min(min_hashes[index], np.uint32(word_hash * multipliers[index]))
        if word_count < _MIN_WORD_COUNT:
            continue
        for band in range(_BAND_COUNT):
            band_hash = np.uint64(band)
            for index in range(band * _HASHES_PER_BAND, (band + 1) * _HASHES_PER_BAND):
                band_hash = (band_hash + min_hashes[index]) * np.uint64(0x9E3779B97F4A7C15)
            bucket = band_hash >> np.uint64(64 - _BUCKET_BITS)
            bucket_counts[bucket] += 1
            is_surplus[post] |= bucket_counts[bucket] > max_copy_count
    return is_surplus
