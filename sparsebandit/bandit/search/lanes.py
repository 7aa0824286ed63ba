"""The descent's inner loops in vector instructions, which LLVM lowers to whatever the processor has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sparsebandit.kernels.runtime.simd import PANEL, intrinsic

_SHORT, _WORD = ir.IntType(16), ir.IntType(32)
_SHORTS, _SINGLES = ir.VectorType(_SHORT, PANEL), ir.VectorType(ir.FloatType(), PANEL)


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any, *kinds: Any) -> list[Any]:
    """To the data of the first arguments, which are C-contiguous arrays."""
    arrays = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    return [
        builder.bitcast(array.data, kind.as_pointer()) for kind, array in zip(kinds, arrays, strict=False)
    ]


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, PANEL)(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, PANEL)(None))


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
        kind = ir.FunctionType(_SINGLES, [_SINGLES])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.fabs.v16f32"), arguments
        )

    return lanes(lanes), generate


@intrinsic
def store_weights(typing: Any, weights: Any, gains: Any, block: Any, lanes: Any) -> Any:
    """Round the lanes towards 0 into the `block`th 16 `weights`. `gains` get 15 times the positive ones."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = builder.trunc(builder.fptosi(arguments[3], ir.VectorType(_WORD, PANEL)), _SHORTS)
        positive = builder.select(builder.icmp_signed(">", words, _SHORTS(None)), words, _SHORTS(None))
        pointers = _pointers(context, builder, signature, arguments, _SHORTS, _SHORTS)
        for pointer, values in zip(
            pointers, (words, builder.mul(positive, _SHORTS([15] * PANEL))), strict=True
        ):
            builder.store(values, builder.gep(pointer, [arguments[2]]), align=2)

    return types.none(weights, gains, types.int64, lanes), generate


@intrinsic
def add_shortfalls(
    typing: Any, codes: Any, columns: Any, weights: Any, gains: Any, out: Any, block: Any, count: Any
) -> Any:
    """Add to the 64 shortfalls in `out` those of the `block`th 16 columns, and return the least.

    A code c falls short by its column's gain, less its weight times c. The four codes of a word are never
    masked apart: modulo 2^16, a code is its word shifted down, less 16 times the word shifted further. So it
    is enough to do that once, to the sums. `count` is 16: if LLVM knew that, it would unroll the loop and run
    out of registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def least_of(left: Any, right: Any) -> Any:
            return builder.select(builder.icmp_unsigned("<", left, right), left, right)

        kinds = _SHORTS, _SHORT, _SHORT, _SHORT, _SHORTS
        codes, columns, weights, gains, out = _pointers(context, builder, signature, arguments, *kinds)
        *sum_slots, gain_slot = (
            cgutils.alloca_once_value(builder, kind(None)) for kind in [*[_SHORTS] * 4, _SHORT]
        )
        first = builder.mul(arguments[5], arguments[5].type(PANEL))
        with cgutils.for_range(builder, arguments[6]) as loop:
            at = builder.add(first, loop.index)
            column = builder.zext(builder.load(builder.gep(columns, [at])), first.type)
            weight = _repeated(builder, builder.load(builder.gep(weights, [column])))
            builder.store(
                builder.add(builder.load(gain_slot), builder.load(builder.gep(gains, [column]))), gain_slot
            )
            words = builder.load(builder.gep(codes, [at]), align=2)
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

    return types.uint16(codes, columns, weights, gains, out, types.int64, types.int64), generate


@intrinsic
def copy_words(typing: Any, target: Any, source: Any, to: Any, at: Any) -> Any:
    """The `at`th 16 words of `source` become the `to`th of `target`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, source = _pointers(context, builder, signature, arguments, _SHORTS, _SHORTS)
        words = builder.load(builder.gep(source, [arguments[3]]), align=2)
        builder.store(words, builder.gep(target, [arguments[2]]), align=2)

    return types.none(target, source, types.int64, types.int64), generate


@intrinsic
def at_most(typing: Any, shortfalls: Any, allowed: Any) -> Any:
    """A bit for each of the 64 shortfalls, set where it is within what is `allowed`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.VectorType(_SHORT, 4 * PANEL)
        values = builder.load(*_pointers(context, builder, signature, arguments, wide), align=2)
        limit = builder.shuffle_vector(
            *[_repeated(builder, arguments[1])] * 2, ir.VectorType(_WORD, wide.count)(None)
        )
        return builder.bitcast(builder.icmp_unsigned("<=", values, limit), ir.IntType(wide.count))

    return types.int64(shortfalls, types.uint16), generate


@intrinsic
def largest(typing: Any, values: Any, tile: Any) -> Any:
    """Of the `tile`th 64 float32 numbers, none of which is NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointers(context, builder, signature, arguments, ir.VectorType(ir.FloatType(), 4 * PANEL))[
            0
        ]
        lanes = builder.load(builder.gep(pointer, [arguments[1]]), align=4)
        return _folded(builder, lanes, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))

    return types.float32(values, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set. There must be one."""
    return bits(bits), lambda context, builder, _, values: builder.cttz(values[0], ir.IntType(1)(1))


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
