"""Functions for kernels that read or compare many bytes in one instruction.

Each intrinsic is a numba typing function: it receives argument types, and returns a signature and a function that
generates LLVM IR. Intrinsics check no bounds and can be called only from compiled code.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from topictide.core.runtime.jit import jit_inline, jit_kernel

ByteArray = NDArray[np.uint8]

BLOCK_SIZE = 64  # bytes compared at once, which gives one bit per byte in a uint64

_SPACE = ord(" ")
_ALL_BITS = np.uint64(2**64 - 1)
# Entry i keeps the lowest i - 8 bytes of a uint64, clamped to between 0 and 8 bytes.
_BYTE_MASKS = np.array([256 ** min(8, max(0, index - 8)) - 1 for index in range(25)], np.uint64)
_INT32_TYPE = ir.IntType(32)
_INT64_TYPE = ir.IntType(64)
_BLOCK_TYPE = ir.VectorType(ir.IntType(8), BLOCK_SIZE)


def _emit_unaligned_load(value_type: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a load of `value_type` from `data[start]`, where `data` and `start` are the first two `arguments`."""
    data, start = arguments[:2]
    array = context.make_array(signature.args[0])(context, builder, data)
    address = builder.gep(array.data, [start])
    return builder.load(builder.bitcast(address, value_type.as_pointer()), align=1)


def _define_load_uint64(_: Any, data: Any, start: Any) -> Any:
    """`_load_uint64(data, start)` returns `data[start : start + 8]` as one integer."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_unaligned_load(_INT64_TYPE, context, builder, signature, arguments)

    return types.uint64(data, types.intp), generate_code


def _make_block_comparison(operator: str) -> Any:
    """Return an intrinsic `compare(data, start, byte)` that sets bit i if `data[start + i] operator byte`."""

    def define_comparison(_: Any, data: Any, start: Any, byte: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            _, _, byte_value = arguments
            first_lane = builder.insert_element(ir.Constant(_BLOCK_TYPE, None), byte_value, _INT32_TYPE(0))
            zero_indices = ir.Constant(ir.VectorType(_INT32_TYPE, BLOCK_SIZE), None)
            broadcast = builder.shuffle_vector(first_lane, first_lane, zero_indices)
            block = _emit_unaligned_load(_BLOCK_TYPE, context, builder, signature, arguments)
            return builder.bitcast(builder.icmp_unsigned(operator, block, broadcast), _INT64_TYPE)

        return types.uint64(data, types.intp, types.uint8), generate_code

    return intrinsic(define_comparison)


def _define_count_trailing_zeros(_: Any, bits: Any) -> Any:
    """`count_trailing_zeros(bits)` returns the index of the lowest set bit, or 64 if there is none."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.intp(types.uint64), generate_code


def _define_count_set_bits(_: Any, bits: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.intp(types.uint64), generate_code


count_trailing_zeros = intrinsic(_define_count_trailing_zeros)
_count_set_bits = intrinsic(_define_count_set_bits)
_load_uint64 = intrinsic(_define_load_uint64)
_compare_block_less_equal = _make_block_comparison("<=")
_compare_block_equal = _make_block_comparison("==")


@jit_inline
def load_eight_bytes(data: ByteArray, start: int, stop: int) -> np.uint64:
    """Return the first 8 bytes of the non-empty `data[start:stop]` as a zero-padded little-endian integer."""
    if start + 8 <= len(data):
        excess_bit_count = np.uint64(8 * max(0, start + 8 - stop))
        return np.uint64(_load_uint64(data, start) & (_ALL_BITS >> excess_bit_count))
    value = np.uint64(0)
    for position in range(start, stop):
        value |= np.uint64(data[position]) << np.uint64(8 * (position - start))
    return value


@jit_inline
def load_sixteen_bytes(data: ByteArray, start: int, count: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return `count` bytes (0 to 16) from `start` as zero-padded (low, high) integers, without branching on `count`.

    `data` must have at least 16 bytes from `start`.
    """
    low = _load_uint64(data, start)
    high = _load_uint64(data, start + 8)
    return low & _BYTE_MASKS[count + np.uint64(8)], high & _BYTE_MASKS[count]


@jit_inline
def compute_whitespace_mask(data: ByteArray, start: int, stop: int) -> np.uint64:
    """Return a mask with bit i set if `data[start + i]` is a space or a control character, or if `start + i == stop`.

    Bits beyond `stop` are clear.
    """
    if start + BLOCK_SIZE <= len(data):
        mask = _compare_block_less_equal(data, start, _SPACE)
    else:
        mask = np.uint64(0)
        for position in range(start, stop):
            mask |= np.uint64(data[position] <= _SPACE) << np.uint64(position - start)
    if stop - start < BLOCK_SIZE:
        stop_bit = np.uint64(1) << np.uint64(stop - start)
        mask = (mask & (stop_bit - np.uint64(1))) | stop_bit
    return np.uint64(mask)


@jit_kernel
def find_byte_positions(data: ByteArray, byte: int) -> NDArray[np.intp]:
    """Return the ascending indices at which the contiguous `data` equals `byte`. NumPy takes twice as long."""
    tail_start = len(data) // BLOCK_SIZE * BLOCK_SIZE
    capacity = BLOCK_SIZE  # enough for the tail
    for start in range(0, tail_start, BLOCK_SIZE):
        capacity += _count_set_bits(_compare_block_equal(data, start, byte))
    positions = np.empty(capacity, np.intp)
    match_count = 0
    for start in range(0, tail_start, BLOCK_SIZE):
        mask = _compare_block_equal(data, start, byte)
        while mask:
            positions[np.uint64(match_count)] = start + count_trailing_zeros(mask)
            mask &= mask - np.uint64(1)  # clears the lowest set bit
            match_count += 1
    for position in range(tail_start, len(data)):
        if data[position] == byte:
            positions[match_count] = position
            match_count += 1
    return positions[:match_count]
