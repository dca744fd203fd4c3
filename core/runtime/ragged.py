"""Ragged arrays: rows of different lengths, concatenated into one array.

Kernels here and elsewhere cast indices to an unsigned type, which removes numba's check for negative indices.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from topictide.core.runtime.jit import jit_kernel

Int32Array = NDArray[np.int32]
Offsets = NDArray[np.int64]


def compute_offsets(lengths: NDArray[np.integer[Any]]) -> Offsets:
    """Return the start of each row followed by the total length, with shape (len(lengths) + 1,)."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


class RaggedArray(NamedTuple):
    """Row i is `items[offsets[i]:offsets[i + 1]]`."""

    offsets: Offsets
    items: Int32Array

    @classmethod
    def concatenate(cls, parts: Sequence[RaggedArray]) -> RaggedArray:
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(compute_offsets(lengths), np.concatenate([part.items for part in parts]))

    def take_rows(self, rows: NDArray[np.intp]) -> RaggedArray:
        """Return a copy of the rows with the indices `rows`, in that order."""
        return RaggedArray(*copy_spans(self.offsets[rows], self.offsets[rows + 1], self.items))


@jit_kernel
def copy_spans(starts: Offsets, stops: Offsets, items: NDArray[Any]) -> tuple[Offsets, NDArray[Any]]:
    """Return the (offsets, items) of a ragged array whose row i is `items[starts[i]:stops[i]]`."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        offsets[row + 1] = offsets[row] + stops[row] - starts[row]
    copied_items = np.empty(offsets[-1], items.dtype)
    for row in range(len(starts)):
        for position in range(stops[row] - starts[row]):
            copied_items[np.uint64(offsets[row] + position)] = items[np.uint64(starts[row] + position)]
    return offsets, copied_items
