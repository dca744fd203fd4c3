"""SIMD operations on vectors of `LANE_COUNT` float32 values, for kernels.

numba's auto-vectoriser skips loops as short as one row of topics. These intrinsics compile to the widest vector
instructions that the processor has. They check no bounds and can be called only from compiled code. Every matrix must
be a C-contiguous 2-D float32 array.

Each `_define_*` function is a numba typing function: it receives argument types, and returns a signature and a function
that generates LLVM IR, or None if the types are unsupported.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANE_COUNT = 32  # float32 values in a vector
TILE_SIZE = 8  # rows and columns that `copy_transposed_tile` copies

# Smaller values would decay into denormals, on which some processors are a hundred times slower.
_FLUSH_THRESHOLD = 1e-12
_FLOAT_ALIGNMENT = 4  # bytes
_INT32_TYPE = ir.IntType(32)
_LLVM_VECTOR_TYPE = ir.VectorType(ir.FloatType(), LANE_COUNT)
_LLVM_TILE_ROW_TYPE = ir.VectorType(ir.FloatType(), TILE_SIZE)
_ZERO_VECTOR = ir.Constant(_LLVM_VECTOR_TYPE, None)


class _FloatVectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="FloatVector")


@register_model(_FloatVectorType)
class _FloatVectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _LLVM_VECTOR_TYPE)


_VECTOR_TYPE = _FloatVectorType()


def _is_float32_matrix(array_type: Any) -> bool:
    return bool(array_type.dtype == types.float32 and array_type.ndim == 2 and array_type.layout == "C")


def _emit_vector_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a vector pointer to `matrix[row, column]`, where these are the first three `arguments`."""
    matrix, row, column = arguments[:3]
    matrix_type = signature.args[0]
    array = context.make_array(matrix_type)(context, builder, matrix)
    address = cgutils.get_item_pointer(context, builder, matrix_type, array, [row, column])
    return builder.bitcast(address, _LLVM_VECTOR_TYPE.as_pointer())


def _emit_tile_row_addresses(
    context: Any, builder: Any, matrix_type: Any, matrix: Any, row: Any, column: Any
) -> list[Any]:
    """Emit a pointer to each row of the tile whose first element is `matrix[row, column]`."""
    array = context.make_array(matrix_type)(context, builder, matrix)
    addresses = []
    for row_offset in range(TILE_SIZE):
        indices = [builder.add(row, row.type(row_offset)), column]
        address = cgutils.get_item_pointer(context, builder, matrix_type, array, indices)
        addresses.append(builder.bitcast(address, _LLVM_TILE_ROW_TYPE.as_pointer()))
    return addresses


def _emit_tile_transpose(builder: Any, rows: list[Any]) -> list[Any]:
    """Transpose 8 rows of 8 values by interleaving the upper rows with the lower rows three times."""
    order = [lane // 2 + lane % 2 * TILE_SIZE for lane in range(2 * TILE_SIZE)]
    mask_type = ir.VectorType(_INT32_TYPE, TILE_SIZE)
    masks = [ir.Constant(mask_type, order[:TILE_SIZE]), ir.Constant(mask_type, order[TILE_SIZE:])]
    for _ in range(3):
        pairs = zip(rows[: TILE_SIZE // 2], rows[TILE_SIZE // 2 :], strict=True)
        rows = [builder.shuffle_vector(upper, lower, mask) for upper, lower in pairs for mask in masks]
    return rows


def _define_load_vector(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`load_vector(matrix, row, column)` returns `matrix[row, column : column + LANE_COUNT]`."""
    if not _is_float32_matrix(matrix):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_vector_address(context, builder, signature, arguments), align=_FLOAT_ALIGNMENT)

    return _VECTOR_TYPE(matrix, types.intp, types.intp), generate_code


def _define_store_vector(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """`store_vector(matrix, row, column, vector)` writes to `matrix[row, column : column + LANE_COUNT]`."""
    if not _is_float32_matrix(matrix):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        *_, values = arguments
        builder.store(values, _emit_vector_address(context, builder, signature, arguments), align=_FLOAT_ALIGNMENT)

    return types.void(matrix, types.intp, types.intp, _VECTOR_TYPE), generate_code


def _define_make_zero_vector(_: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _ZERO_VECTOR

    return _VECTOR_TYPE(), generate_code


def _define_add_scaled_vector(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """`add_scaled_vector(total, factor, vector)` returns `total + factor * vector`. `factor` may be a vector."""
    is_scalar_factor = factor != _VECTOR_TYPE

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        totals, factors, values = arguments
        if is_scalar_factor:
            first_lane = builder.insert_element(_ZERO_VECTOR, factors, _INT32_TYPE(0))
            zero_indices = ir.Constant(ir.VectorType(_INT32_TYPE, LANE_COUNT), None)
            factors = builder.shuffle_vector(first_lane, _ZERO_VECTOR, zero_indices)
        function_type = ir.FunctionType(_LLVM_VECTOR_TYPE, [_LLVM_VECTOR_TYPE] * 3)
        multiply_add = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.fmuladd.v{LANE_COUNT}f32")
        return builder.call(multiply_add, [factors, values, totals])

    factor_type = types.float32 if is_scalar_factor else _VECTOR_TYPE
    return _VECTOR_TYPE(_VECTOR_TYPE, factor_type, _VECTOR_TYPE), generate_code


def _define_clip_vector(_: Any, vector: Any) -> Any:
    """`clip_vector(vector)` replaces negative values, and positive values up to `_FLUSH_THRESHOLD`, with zero."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (values,) = arguments
        thresholds = ir.Constant(_LLVM_VECTOR_TYPE, [_FLUSH_THRESHOLD] * LANE_COUNT)
        return builder.select(builder.fcmp_ordered(">", values, thresholds), values, _ZERO_VECTOR)

    return _VECTOR_TYPE(_VECTOR_TYPE), generate_code


def _define_copy_transposed_tile(_: Any, source: Any, row: Any, column: Any, out: Any) -> Any:
    """`copy_transposed_tile(source, row, column, out)` transposes the tile at (row, column) to `out[column, row]`."""
    if not (_is_float32_matrix(source) and _is_float32_matrix(out)):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source_type, _, _, out_type = signature.args
        source_matrix, first_row, first_column, out_matrix = arguments
        source_addresses = _emit_tile_row_addresses(
            context, builder, source_type, source_matrix, first_row, first_column
        )
        rows = [builder.load(address, align=_FLOAT_ALIGNMENT) for address in source_addresses]
        columns = _emit_tile_transpose(builder, rows)
        out_addresses = _emit_tile_row_addresses(context, builder, out_type, out_matrix, first_column, first_row)
        for values, address in zip(columns, out_addresses, strict=True):
            builder.store(values, address, align=_FLOAT_ALIGNMENT)

    return types.void(source, types.intp, types.intp, out), generate_code


load_vector = intrinsic(_define_load_vector)
store_vector = intrinsic(_define_store_vector)
make_zero_vector = intrinsic(_define_make_zero_vector)
add_scaled_vector = intrinsic(_define_add_scaled_vector)
clip_vector = intrinsic(_define_clip_vector)
copy_transposed_tile = intrinsic(_define_copy_transposed_tile)
