"""Dense work on blocks of vectors. A block is (panels, n, 16) float32: column 16 p + c is `block[p, :, c]`.

BLAS would copy these tall, thin operands before multiplying them, which costs as much as the product.
"""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.simd import PANEL, add_product, lane, load, prefetch_line, store, zeros

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
Labels = NDArray[np.int32]
_CHUNK = 128  # rows that are summed in float32: two panels' worth stay in the first-level cache


@kernel
def inner(start: int, stop: int, left: Singles, right: Singles, top: int, out: Doubles) -> None:
    """out (right panels, left columns, 16) += left' right over some rows. `right` begins at row `top`."""
    n, columns = left.shape[1], len(left) * PANEL
    for first in range(start, stop, _CHUNK):
        last = min(first + _CHUNK, stop)
        for q in range(len(right)):
            for c in range(0, columns, 4):
                base, at = (c >> 4) * n, c & 15
                ahead = (base + n if c + PANEL < columns else _CHUNK) + first + at * (_CHUNK // PANEL)
                s0 = s1 = s2 = s3 = zeros(left)
                for i in range(first, last):
                    prefetch_line(left, ahead + ((i - first) >> 2))
                    row = load(right, q * right.shape[1] + i - top)
                    s0 = add_product(s0, lane(left, base + i, at), row)
                    s1 = add_product(s1, lane(left, base + i, at + 1), row)
                    s2 = add_product(s2, lane(left, base + i, at + 2), row)
                    s3 = add_product(s3, lane(left, base + i, at + 3), row)
                to = q * columns + c
                store(out, to, add_product(load(out, to), 1.0, s0))
                store(out, to + 1, add_product(load(out, to + 1), 1.0, s1))
                store(out, to + 2, add_product(load(out, to + 2), 1.0, s2))
                store(out, to + 3, add_product(load(out, to + 3), 1.0, s3))


@kernel
def combine(
    start: int, stop: int, source: Singles, weights: Singles, out: Singles, add: bool, scratch: Singles
) -> None:
    """out = source weights, or += with `add`. `weights` is (out panels, source columns, 16).

    `out` may overlap `source`. `scratch` is (out panels, a multiple of 4, 16).
    """
    n, chunk = source.shape[1], scratch.shape[1]
    for first in range(start, stop, chunk):
        count = min(chunk, stop - first)
        for q in range(len(out)):
            for i in range(0, count, 4):
                r0, last = first + i, first + count - 1
                r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
                s0 = s1 = s2 = s3 = zeros(out)
                if add:
                    s0, s1 = load(out, q * n + r0), load(out, q * n + r1)
                    s2, s3 = load(out, q * n + r2), load(out, q * n + r3)
                for p in range(len(source)):
                    base, table = p * n, (q * len(source) + p) * PANEL
                    for c in range(0, source.shape[2], 4):  # not PANEL: fully unrolled, it spills registers
                        prefetch_line(source, base + r0 + 16 + (c >> 2))
                        for d in range(4):
                            row = load(weights, table + c + d)
                            s0 = add_product(s0, lane(source, base + r0, c + d), row)
                            s1 = add_product(s1, lane(source, base + r1, c + d), row)
                            s2 = add_product(s2, lane(source, base + r2, c + d), row)
                            s3 = add_product(s3, lane(source, base + r3, c + d), row)
                store(scratch, q * chunk + i, s0)
                store(scratch, q * chunk + i + 1, s1)
                store(scratch, q * chunk + i + 2, s2)
                store(scratch, q * chunk + i + 3, s3)
        for q in range(len(out)):
            for i in range(count):
                store(out, q * n + first + i, load(scratch, q * chunk + i))


@kernel
def dots(start: int, stop: int, left: Singles, right: Singles, out: Doubles) -> None:
    """out (16,) += the dot product of each column of two panels."""
    total = load(out, 0)
    for i in range(start, stop):
        total = add_product(total, load(left, i), load(right, i))
    store(out, 0, total)


@kernel
def mix(start: int, stop: int, out: Singles, other: Singles, factors: Singles) -> None:
    """out = factors[0] out + factors[1] other, with one factor for each column of the panel."""
    own, added = load(factors, 0), load(factors, 1)
    for i in range(start, stop):
        store(out, i, add_product(add_product(zeros(out), own, load(out, i)), added, load(other, i)))


@kernel
def null_products(start: int, stop: int, panel: Singles, labels: Labels, null: Doubles, out: Doubles) -> None:
    """out (components, 16) += each column's product with `null` on the rows of each label."""
    label = labels[0]
    total = load(out, label)
    for i in range(np.uint64(start), np.uint64(stop)):
        if labels[i] != label:
            store(out, label, total)
            label = labels[i]
            total = load(out, label)
        total = add_product(total, null[i], load(panel, i))
    store(out, label, total)


@kernel
def subtract_null(
    start: int, stop: int, panel: Singles, labels: Labels, null: Doubles, sums: Doubles
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        row = add_product(zeros(sums), 1.0, load(panel, i))
        store(panel, i, add_product(row, -null[i], load(sums, labels[i])))


@kernel
def fill_random(start: int, stop: int, out: Singles, key: np.uint64) -> None:
    """Uniform numbers in (-1, 1) for a flat array: SplitMix64 of the position, whatever the threads."""
    for i in range(start, stop):
        z = key + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[np.uint64(i)] = np.float32(np.int32(z >> np.uint64(32))) * np.float32(2.0**-31)
