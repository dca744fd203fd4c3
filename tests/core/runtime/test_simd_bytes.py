import numpy as np

from topictide.core.runtime.simd_bytes import find_byte_positions


def test_find_byte_positions_matches_numpy_at_every_length():
    random = np.random.default_rng(0)
    for length in range(200):
        for distinct_byte_count in (1, 3, 40):
            data = (255 - random.integers(0, distinct_byte_count, length + 1)).astype(np.uint8)[1:]
            assert find_byte_positions(data, 255).tolist() == np.flatnonzero(data == 255).tolist()
