"""The descent's inner loops in vector instructions, which LLVM lowers to whatever the processor has.

They are written by hand for the speed of a step, which benchmarks/test_steps.py measures.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sparsebandit.bandit.search.index import TILE
from sparsebandit.kernels.runtime.simd import PANEL, intrinsic

_SHORT, _WORD = ir.IntType(16), ir.IntType(32)
_SHORTS, _SINGLES = ir.VectorType(_SHORT, PANEL), ir.VectorType(ir.FloatType(), PANEL)


def _instructions(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Decorator: an intrinsic whose code a function of the builder and the arguments writes.

    A parameter of an LLVM type is a C-contiguous array, and comes as a pointer to that type. One of a numba
    type is converted to it, and one of None comes as it is.
    """

    def decorate(write: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = list(arguments)
            for i, kind in enumerate(parameters):
                if isinstance(kind, ir.Type):
                    data = context.make_array(signature.args[i])(context, builder, values[i]).data
                    values[i] = builder.bitcast(data, kind.as_pointer())
            return write(builder, *values)

        @wraps(write)
        def typed(typing: Any, *given: Any) -> Any:
            pairs = zip(parameters, given, strict=True)
            return result(*(kind if isinstance(kind, types.Type) else own for kind, own in pairs)), generate

        return intrinsic(typed)

    return decorate


def _repeated(builder: Any, value: Any, count: int = PANEL) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, count)(None))


def _folded(builder: Any, lanes: Any, combine: Any) -> Any:
    while half := lanes.type.count // 2:
        halves = (ir.VectorType(_WORD, half)(list(range(at, at + half))) for at in (0, half))
        lanes = combine(*(builder.shuffle_vector(lanes, lanes, chosen) for chosen in halves))
    return builder.extract_element(lanes, _WORD(0))


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    return lanes.dtype(lanes), lambda context, builder, _, values: _folded(builder, values[0], builder.fadd)


@intrinsic
def magnitude(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_SINGLES, [_SINGLES]), "llvm.fabs.v16f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return lanes(lanes), generate


@_instructions(types.none, _SHORTS, _SHORTS, types.int64, None)
def store_weights(builder: Any, weights: Any, gains: Any, block: Any, lanes: Any) -> None:
    """Round the lanes towards 0 into the `block`th 16 `weights`. `gains` get 15 times the positive ones."""
    words = builder.trunc(builder.fptosi(lanes, ir.VectorType(_WORD, PANEL)), _SHORTS)
    positive = builder.select(builder.icmp_signed(">", words, _SHORTS(None)), words, _SHORTS(None))
    builder.store(words, builder.gep(weights, [block]), align=2)
    builder.store(builder.mul(positive, _SHORTS([15] * PANEL)), builder.gep(gains, [block]), align=2)


@_instructions(types.uint16, _SHORTS, _SHORT, _SHORT, _SHORT, _SHORTS, types.int64, types.int64)
def add_shortfalls(
    builder: Any, codes: Any, columns: Any, weights: Any, gains: Any, out: Any, block: Any, count: Any
) -> Any:
    """Add to the 64 shortfalls in `out` those of the `block`th 16 columns, and return the least.

    A code c falls short by its column's gain, less its weight times c. The four codes of a word are never
    masked apart: modulo 2^16, a code is its word shifted down, less 16 times the word shifted further. So it
    is enough to do that once, to the sums. `count` is 16: if LLVM knew that, it would unroll the loop and run
    out of registers.
    """

    def least_of(left: Any, right: Any) -> Any:
        return builder.select(builder.icmp_unsigned("<", left, right), left, right)

    sum_slots = [cgutils.alloca_once_value(builder, _SHORTS(None)) for _ in range(4)]
    gain_slot, first = cgutils.alloca_once_value(builder, _SHORT(0)), builder.mul(block, block.type(PANEL))
    with cgutils.for_range(builder, count) as loop:
        at = builder.add(first, loop.index)
        column = builder.zext(builder.load(builder.gep(columns, [at])), first.type)
        weight, gain = (builder.load(builder.gep(array, [column])) for array in (weights, gains))
        builder.store(builder.add(builder.load(gain_slot), gain), gain_slot)
        words, weight = builder.load(builder.gep(codes, [at]), align=2), _repeated(builder, weight)
        for part, slot in enumerate(sum_slots):
            shifted = builder.lshr(words, _SHORTS([4 * part] * PANEL))
            builder.store(builder.add(builder.load(slot), builder.mul(shifted, weight)), slot)
    sums, gain = [builder.load(slot) for slot in sum_slots], builder.load(gain_slot)
    least = _SHORTS([-1] * PANEL)
    for part, higher in enumerate([*sums[1:], _SHORTS(None)]):
        address = builder.gep(out, [_WORD(part)])
        products = builder.sub(sums[part], builder.shl(higher, _SHORTS([4] * PANEL)))
        new = builder.add(builder.load(address, align=2), builder.sub(_repeated(builder, gain), products))
        builder.store(new, address, align=2)
        least = least_of(new, least)
    return _folded(builder, least, least_of)


@_instructions(types.none, _SHORTS, _SHORTS, types.int64, types.int64)
def copy_words(builder: Any, target: Any, source: Any, to: Any, at: Any) -> None:
    """The `at`th 16 words of `source` become the `to`th of `target`."""
    builder.store(builder.load(builder.gep(source, [at]), align=2), builder.gep(target, [to]), align=2)


@_instructions(types.int64, ir.VectorType(_SHORT, TILE), types.uint16)
def at_most(builder: Any, shortfalls: Any, allowed: Any) -> Any:
    """A bit for each of the 64 shortfalls, set where it is within what is `allowed`."""
    within = builder.icmp_unsigned("<=", builder.load(shortfalls, align=2), _repeated(builder, allowed, TILE))
    return builder.bitcast(within, ir.IntType(TILE))


@_instructions(types.float32, ir.VectorType(ir.FloatType(), TILE), types.int64)
def largest(builder: Any, values: Any, tile: Any) -> Any:
    """Of the `tile`th 64 float32 numbers, none of which is NaN."""
    lanes = builder.load(builder.gep(values, [tile]), align=4)
    return _folded(builder, lanes, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_instructions(types.int64, types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set. There must be one."""
    return builder.cttz(bits, ir.IntType(1)(1))


@intrinsic
def prefetch_item(typing: Any, array: Any, at: Any) -> Any:
    """Start loading the `at`th number of a C-contiguous array into the cache. It may be out of range."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _WORD, _WORD, _WORD])
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _WORD(0), _WORD(3), _WORD(1)])

    return types.none(array, types.int64), generate
