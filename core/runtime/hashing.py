"""Stable 64-bit hashes. Studies store them, so they must never change, as libraries' hashes do between releases."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from topictide.core.runtime.jit import jit_inline, jit_kernel
from topictide.core.runtime.ragged import Int32Array, Offsets
from topictide.core.runtime.simd_bytes import ByteArray, load_eight_bytes

Hashes = NDArray[np.uint64]
StringColumn = pl.Series | Any  # a Series, or the Arrow array that `pack_strings` returns

_MIN_CAPACITY_BITS = 15
_EMPTY_SLOT = -1


def pack_strings(strings: StringColumn) -> Any:
    """Return an Arrow array with the strings stored contiguously. This copies a Series, so pack once for reuse."""
    if not isinstance(strings, pl.Series):
        return strings
    return strings.fill_null("").rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


def get_string_buffers(strings: StringColumn) -> tuple[Offsets, ByteArray]:
    """Return (offsets, data), where string i is the UTF-8 bytes `data[offsets[i]:offsets[i + 1]]`. A null is empty."""
    _, offsets, data = pack_strings(strings).buffers()
    return np.frombuffer(offsets, np.int64, len(strings) + 1), np.frombuffer(data or b"", np.uint8)


def hash_strings(strings: StringColumn) -> Hashes:
    """Return one non-zero hash per string."""
    return _hash_packed_strings(*get_string_buffers(strings))


def mix_integers(values: NDArray[Any], salt: int = 0) -> Hashes:
    """Hash integers bijectively with the SplitMix64 finaliser. Each `salt` gives a different bijection."""
    mixed = values.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def compute_post_hashes(index: NDArray[Any]) -> Hashes:
    """Hash the `text` and `time` fields of a segment's `index` records, so that storage order has no effect."""
    return mix_integers(index["text"] ^ mix_integers(index["time"]))


@jit_inline
def mix_bits(value: np.uint64) -> np.uint64:
    """Apply two rounds of multiply and xor-shift."""
    # With one round, a change in the last bytes could be cancelled by a change in the next eight.
    value *= np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return value ^ (value >> np.uint64(29))


@jit_inline
def hash_bytes(data: ByteArray, start: int, stop: int) -> np.uint64:
    """Hash `data[start:stop]`. The result is never zero, which marks an empty table slot or a missing key."""
    value = np.uint64(stop - start + 1) * np.uint64(0xCBF29CE484222325)
    for position in range(start, stop, 8):
        value = mix_bits(value ^ load_eight_bytes(data, position, stop))
    return max(value, np.uint64(1))


@jit_kernel
def _hash_packed_strings(offsets: Offsets, data: ByteArray) -> Hashes:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        hashes[index] = hash_bytes(data, offsets[index], offsets[index + 1])
    return hashes


class HashIndexer:
    """Assigns the indices 0, 1, 2... to distinct hashes, in order of first occurrence.

    It holds at least `capacity` hashes before it has to grow. `size` is the number of distinct hashes so far.
    """

    def __init__(self, capacity: int = 0) -> None:
        self.size = 0
        self._allocate_table(1 << max(_MIN_CAPACITY_BITS, capacity.bit_length()))

    @property
    def hashes(self) -> Hashes:
        """The distinct hashes, in index order."""
        return self._keys[: self.size]

    def assign_indices(self, hashes: Hashes) -> tuple[Int32Array, Int32Array]:
        """Return the index of every hash, and the position in `hashes` of each new hash's first occurrence."""
        indices = np.empty(len(hashes), np.int32)
        new_positions = np.empty(len(hashes), np.int32)
        initial_size = self.size
        start = 0
        while True:
            first_new = self.size - initial_size
            processed_count, self.size = _insert_hashes(
                hashes[start:], self._slots, self._keys, self.size, indices[start:], new_positions[first_new:]
            )
            new_count = self.size - initial_size
            # The kernel's positions are relative to `start`.
            new_positions[first_new:new_count] += start
            start += processed_count
            if start == len(hashes):
                return indices, new_positions[:new_count]
            self._grow_table()

    def _allocate_table(self, capacity: int) -> None:
        self._keys = np.empty(capacity, np.uint64)
        self._slots = np.full(2 * capacity, _EMPTY_SLOT, np.int32)

    def _grow_table(self) -> None:
        old_keys = self._keys
        self._allocate_table(2 * len(old_keys))
        scratch = np.empty(self.size, np.int32)
        _insert_hashes(old_keys, self._slots, self._keys, 0, scratch, scratch)


@jit_kernel
def _insert_hashes(
    hashes: Hashes, slots: Int32Array, keys: Hashes, size: int, indices: Int32Array, new_positions: Int32Array
) -> tuple[int, int]:
    """Insert `hashes` into a table with linear probing, until `keys` is full. Return (hashes processed, new size).

    `slots` has a power-of-two length and holds indices into `keys`, of which the first `size` are in use. `indices` and
    `new_positions` are outputs, as `HashIndexer.assign_indices` returns them.
    """
    slot_mask = np.uint64(len(slots) - 1)
    initial_size = size
    for position in range(len(hashes)):
        slot = hashes[position] & slot_mask
        while slots[slot] >= 0 and keys[np.uint32(slots[slot])] != hashes[position]:
            slot = (slot + np.uint64(1)) & slot_mask
        if slots[slot] < 0:
            if size == len(keys):
                return position, size
            key = hashes[position]
            slots[slot] = size
            keys[size] = key
            new_positions[size - initial_size] = position
            size += 1
        indices[position] = slots[slot]
    return len(hashes), size
