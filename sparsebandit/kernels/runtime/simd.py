"""Sixteen numbers as one SIMD value, for kernels that work on panels.

A panel is a C-contiguous (n, 16) array, so a float32 row is one cache line. numba unrolls a loop of 16
before it can vectorise it and then keeps the sums in memory. These intrinsics hand LLVM the vector
itself, which it lowers to whatever the processor has. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from sparsebandit.kernels.runtime.compiler import inner

PANEL = 16
"""Columns in a panel, and numbers in a SIMD value."""

intrinsic: Any = extending.intrinsic  # numba's annotation would make callers pass the typing context


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


def _vector(dtype: Any) -> ir.VectorType:
    return ir.VectorType(ir.FloatType() if dtype == types.float32 else ir.DoubleType(), PANEL)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _vector(kind.dtype))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """Convert lanes to `dtype`, or repeat a scalar."""
    if isinstance(kind, _Lanes):
        convert = builder.fptrunc if dtype == types.float32 else builder.fpext
        return value if kind.dtype == dtype else convert(value, _vector(dtype))
    index, blank = ir.IntType(32), ir.Constant(_vector(dtype), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, dtype), index(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(index, PANEL), None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, row = signature.args[:2]
    data = context.make_array(array)(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], row, types.intp)
    element = builder.gep(data, [builder.mul(index, index.type(PANEL))])
    return builder.bitcast(element, _vector(array.dtype).as_pointer())


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """The `row`th group of 16 in a C-contiguous array of any shape."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return (_Lanes(array.dtype)(array, row), generate) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _as_lanes(context, builder, arguments[2], lanes, array.dtype)
        builder.store(value, _address(context, builder, signature, arguments), align=4)

    return (types.none(array, row, lanes), generate) if array.layout == "C" else None


@intrinsic
def prefetch_line(typing: Any, array: Any, row: Any) -> Any:
    """Start loading the `row`th group of 16 into the cache. One past the array's end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, PANEL * array.dtype.bitwidth // 8, 64):
            builder.call(function, [builder.gep(address, [word(offset)]), word(0), word(3), word(1)])

    return types.none(array, row), generate


@intrinsic
def zeros(typing: Any, array: Any) -> Any:
    """Zero lanes, in the precision of `array`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(_vector(array.dtype), None)

    return _Lanes(array.dtype)(array), generate


@intrinsic
def add_product(typing: Any, total: Any, left: Any, right: Any) -> Any:
    """`total + left * right` in the precision of `total`. A factor is lanes or a scalar."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a = _as_lanes(context, builder, arguments[1], left, total.dtype)
        b = _as_lanes(context, builder, arguments[2], right, total.dtype)
        return builder.fadd(arguments[0], builder.fmul(a, b, flags=["fast"]), flags=["contract", "nsz"])

    return total(total, left, right), generate


@intrinsic
def lane(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """The number `column` places from the start of the `row`th group, with no test for negatives."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_data_type(array.dtype).as_pointer()
        first = builder.bitcast(_address(context, builder, signature, arguments), pointer)
        return builder.load(builder.gep(first, [context.cast(builder, arguments[2], column, types.intp)]))

    return (array.dtype(array, row, column), generate) if array.layout == "C" else None


@inner
def prefetch(matrix: Any, row: int) -> None:
    """Start loading `matrix[row]` into the cache. A row out of range does no harm."""
    width = matrix.shape[1]
    for group in range(row * width >> 4, (row * width + width + PANEL - 1) >> 4):
        prefetch_line(matrix, group)
