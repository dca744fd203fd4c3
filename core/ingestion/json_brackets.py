"""Vectorised search for the brackets in a block of JSON, which locates values without parsing them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topictide.core.errors import TopictideError
from topictide.core.ingestion.csv_quoting import QUOTE, Offsets
from topictide.core.runtime.simd_bytes import ByteArray, find_byte_positions

MAX_NESTING_DEPTH = 500

OPEN_ARRAY = ord("[")
OPEN_OBJECT = ord("{")
_CLOSE_OBJECT = ord("}")
_BACKSLASH = ord("\\")


@dataclass(frozen=True)
class Brackets:
    """The square and curly brackets outside strings. Each array has shape (bracket_count,)."""

    offsets: Offsets
    characters: ByteArray
    is_opening: NDArray[np.bool_]
    depths: NDArray[np.int64]  # The number of pairs that enclose the bracket's own pair.

    def find_spans(self, depth: int) -> tuple[Offsets, Offsets]:
        """Return the starts and exclusive ends of the objects and arrays at `depth`. The last may have no end."""
        is_at_depth = self.depths == depth
        return self.offsets[is_at_depth & self.is_opening], self.offsets[is_at_depth & ~self.is_opening] + 1


def make_nesting_error(file_name: str) -> TopictideError:
    return TopictideError(
        f"{file_name} is nested more than {MAX_NESTING_DEPTH} levels deep. Give JSON with one object a post."
    )


def find_brackets(file_name: str, block: bytes, initial_depth: int = 0) -> Brackets:
    """Find the brackets of `block`, which starts outside a string and inside `initial_depth` open brackets."""
    data = np.frombuffer(block, np.uint8)
    is_quote = _mark_unescaped_quotes(data)
    folded: Any = data | 0x20  # Maps square brackets to curly ones.
    offsets = np.concatenate([find_byte_positions(folded, OPEN_OBJECT), find_byte_positions(folded, _CLOSE_OBJECT)])
    offsets = np.sort(offsets, kind="stable")

    # A bracket is in a string if an odd number of quotes precede it. Counting packed bits is 8 times less work,
    # and uint8 overflow preserves parity.
    quote_bits = np.packbits(is_quote, bitorder="little")
    cumulative_counts = np.cumsum(np.bitwise_count(quote_bits), dtype=np.uint8)
    byte_indices = offsets >> 3
    preceding_counts = cumulative_counts[byte_indices] - np.bitwise_count(quote_bits[byte_indices] >> (offsets & 7))
    offsets = offsets[preceding_counts & 1 == 0]

    is_opening = folded[offsets] == OPEN_OBJECT
    depths = initial_depth + np.cumsum(np.where(is_opening, 1, -1)) - is_opening
    if depths.max(initial=0) >= MAX_NESTING_DEPTH:
        raise make_nesting_error(file_name)
    return Brackets(offsets, data[offsets], is_opening, depths)


def _mark_unescaped_quotes(data: ByteArray) -> NDArray[np.bool_]:
    is_quote: NDArray[np.bool_] = data == QUOTE
    backslashes = find_byte_positions(data[:-1], _BACKSLASH)
    # In a run of backslashes, those at even positions escape the next byte.
    indices = np.arange(len(backslashes))
    run_starts = np.maximum.accumulate(np.where(np.diff(backslashes, prepend=-2) > 1, indices, 0))
    is_quote[backslashes[(indices - run_starts) & 1 == 0] + 1] = False
    return is_quote
