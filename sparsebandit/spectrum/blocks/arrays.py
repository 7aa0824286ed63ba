"""Blocks of vectors, and the threaded dense operations on them.

A block is (panels, n, 16) float32: column 16 p + c is `block[p, :, c]`.
BLAS would copy these tall, thin operands before multiplying them, which costs as much as the product.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.simd import PANEL, add_product, lane, load, prefetch_line, store, zeros
from sparsebandit.kernels.runtime.threads import split, thread_count
from sparsebandit.resources import release_freed_memory
from sparsebandit.spectrum.columns import Doubles

Block = NDArray[np.float32]
Panel = NDArray[np.float32]
Labels = NDArray[np.int32]

GRAIN = 8192  # rows worth a thread
_PARTIAL_SUMS = 1 << 20  # numbers held at once by a sum over rows
_PRODUCTS_PER_CALL = 50_000_000  # of one row by two panels: under a second, so that Ctrl-C is heard
_CHUNK = 128  # rows that are summed in float32: two panels' worth stay in the first-level cache
_TILE = 1024  # rows that are unpacked at once, and stay in the cache across all panels


def panels_for(columns: int) -> int:
    return -(-columns // PANEL)


def new_block(panels: int, n: int, reserve: int = 0) -> Block:
    """Zeros, with every row on one cache line, in room for `reserve` numbers or more.

    No part takes memory until it is written.
    """
    if reserve:  # a solver's main block, which sets the peak
        release_freed_memory()
    flat = np.zeros(max(panels * n * PANEL, reserve) + PANEL, dtype=np.float32)
    skip = -flat.ctypes.data % 64 // 4
    return flat[skip : skip + panels * n * PANEL].reshape(panels, n, PANEL)


def reallocated(block: Block, size: int, *, shrink: bool = True) -> NDArray[np.float32]:
    """The first `size` numbers of the memory of a block from `new_block`, with the rest given back.

    Only growing past the reserve makes a copy. No earlier view of the block may be used again.
    """
    owner = block.base
    assert isinstance(owner, np.ndarray)
    skip = (block.ctypes.data - owner.ctypes.data) // 4
    if shrink or skip + size > len(owner):
        owner.resize(skip + size, refcheck=False)
    return owner[skip : skip + size]


def resized(block: Block, panels: int, *, shrink: bool = False) -> Block:
    """`reallocated` to a number of panels. New ones hold any finite numbers."""
    n = block.shape[1]
    return reallocated(block, panels * n * PANEL, shrink=shrink).reshape(panels, n, PANEL)


def cells(array: NDArray[np.float32]) -> NDArray[np.void]:
    """Each row of 16 as one element, which NumPy moves whole."""
    return array.view(f"V{4 * PANEL}")[..., 0]


def randomise(panel: Panel, key: np.uint64) -> None:
    split(_fill_random, panel.size, panel.reshape(-1), key, grain=GRAIN * PANEL)


def summed(
    kernel: Callable[..., None], shape: tuple[int, ...], n: int, products: int, *operands: Any
) -> Doubles:
    """Add up `kernel(start, stop, *operands, out)` over the rows, with the same rounding on any threads.

    The rows are cut into segments by their number alone, and the segments' sums are added in order.
    """
    most = int(np.clip(_PARTIAL_SUMS // np.prod(shape), 2, 64))
    count = 1 << int(np.log2(np.clip(n * products // (2 * GRAIN), 1, most)))  # shared evenly by most machines
    cuts, sums = [n * segment // count for segment in range(count + 1)], np.zeros((count, *shape))

    def work(start: int, stop: int, first: int) -> None:
        for segment in range(first + start, first + stop):
            kernel(cuts[segment], cuts[segment + 1], *operands, sums[segment])

    step = max(count * _PRODUCTS_PER_CALL // (n * products), thread_count())
    for first in range(0, count, step):
        split(work, min(step, count - first), first)
    return sums.sum(axis=0)


def inner(left: Block, right: Block) -> Doubles:
    """left' right"""
    shape = len(right), len(left) * PANEL, PANEL
    total = summed(add_inner, shape, left.shape[1], len(left) * len(right), left, right, 0)
    return total.transpose(1, 0, 2).reshape(len(left) * PANEL, -1)


def combine(source: Block, weights: Doubles, out: Block, *, add: bool = False) -> None:
    """out = source weights, or += with `add`. The two may overlap."""
    shaped = weights.reshape(len(source) * PANEL, len(out), PANEL).transpose(1, 0, 2)
    table = new_block(len(out), len(source) * PANEL)
    table[:] = shaped

    def work(start: int, stop: int, first: int) -> None:
        _combine(first + start, first + stop, source, table, out, add, new_block(len(out), 64))

    n, products = source.shape[1], len(source) * len(out)
    step = max(_PRODUCTS_PER_CALL // max(products, 1), 1024)
    for first in range(0, n, step):
        split(work, min(step, n - first), first, grain=GRAIN // products + 256)


def project_out(basis: Block, block: Block) -> Doubles:
    """Remove from `block` its part along the orthonormal `basis`, and return that part's coefficients."""
    overlap = inner(basis, block)
    combine(basis, -overlap, block, add=True)
    return overlap


def dots(left: Panel, right: Panel) -> Doubles:
    """The dot product of each column, in float64."""
    return summed(_dots, (PANEL,), len(left), 1, left, right)


def deflate(panel: Panel, labels: NDArray[np.int32], null: Doubles, count: int) -> None:
    """Project out `count` unit vectors, each `null` on the rows of one label and zero elsewhere."""
    sums = summed(_null_products, (count, PANEL), len(panel), 1, panel, labels, null)
    split(_subtract_null, len(panel), panel, labels, null, sums, grain=4 * GRAIN)


def mix(out: Panel, own: Any, other: Panel, added: Any) -> None:
    """out = own out + added other. Each factor is a number, or one for each column."""
    split(_mix, len(out), out, other, factors(np.float32, own, added), grain=4 * GRAIN)


def copy(out: Panel, source: Panel) -> None:
    """On all threads, which also share the cost of touching new memory."""
    split(lambda start, stop: np.copyto(out[start:stop], source[start:stop]), len(out), grain=4 * GRAIN)


def factors(dtype: Any, *rows: Any) -> NDArray[Any]:
    table = np.empty((len(rows), PANEL), dtype=dtype)
    for place, row in enumerate(rows):
        table[place] = row
    return table


def pack(vectors: NDArray[Any], out: Block) -> None:
    """Write the columns of an (n, m) array over the first m columns of `out`."""
    for place in range(panels_for(vectors.shape[1])):
        part = vectors[:, place * PANEL : (place + 1) * PANEL]
        out[place, :, : part.shape[1]] = part


@kernel
def add_inner(start: int, stop: int, left: Block, right: Block, top: int, out: Doubles) -> None:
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
def _combine(
    start: int, stop: int, source: Block, weights: Block, out: Block, add: bool, scratch: Block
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
def _dots(start: int, stop: int, left: Block, right: Block, out: Doubles) -> None:
    """out (16,) += the dot product of each column of two panels."""
    total = load(out, 0)
    for i in range(start, stop):
        total = add_product(total, load(left, i), load(right, i))
    store(out, 0, total)


@kernel
def _mix(start: int, stop: int, out: Block, other: Block, factors: Block) -> None:
    """out = factors[0] out + factors[1] other, with one factor for each column of the panel."""
    own, added = load(factors, 0), load(factors, 1)
    for i in range(start, stop):
        store(out, i, add_product(add_product(zeros(out), own, load(out, i)), added, load(other, i)))


@kernel
def _null_products(start: int, stop: int, panel: Block, labels: Labels, null: Doubles, out: Doubles) -> None:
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
def _subtract_null(start: int, stop: int, panel: Block, labels: Labels, null: Doubles, sums: Doubles) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        row = add_product(zeros(sums), 1.0, load(panel, i))
        store(panel, i, add_product(row, -null[i], load(sums, labels[i])))


@kernel
def _fill_random(start: int, stop: int, out: Block, key: np.uint64) -> None:
    """Uniform numbers in (-1, 1) for a flat array: SplitMix64 of the position, whatever the threads."""
    for i in range(start, stop):
        z = key + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[np.uint64(i)] = np.float32(np.int32(z >> np.uint64(32))) * np.float32(2.0**-31)


def room_to_unpack(n: int, k: int) -> int:
    """The numbers that a block must have in reserve, for `unpack` to need no copy."""
    return panels_for(k) * -(-n // _TILE) * _TILE * PANEL


def unpack(block: Block, rows: NDArray[np.int32], columns: NDArray[Any], shape: tuple[int, int]) -> Block:
    """An array with `block`'s row i and column c at [rows[i], columns[c]], else 0. The block is used up.

    A second array would double the peak, and touching new memory takes longer than these three passes.
    """
    (n, k), solved = shape, block.shape[1]
    tiles, panels = -(-n // _TILE), panels_for(k)
    flat = reallocated(block, room_to_unpack(n, k))
    _spread_rows(flat.reshape(panels, -1, PANEL), rows, solved, panels_for(len(columns)))
    _transpose(flat.reshape(panels * tiles, -1), tiles)
    runs = np.split(np.arange(len(columns)), np.flatnonzero(np.diff(columns) != 1) + 1)
    wide = np.empty((_TILE, panels, PANEL), dtype=np.float32)
    out, unused = flat[: tiles * _TILE * k].reshape(tiles, _TILE, k), np.setdiff1d(np.arange(k), columns)
    for tile, source in zip(out, flat.reshape(tiles, panels, _TILE, PANEL), strict=True):
        # k is at most a tile's width, so no later tile is overwritten.
        cells(wide)[:] = cells(source).T
        tile[:, unused] = 0
        for run in filter(len, runs):
            tile[:, columns[run[0]] :][:, : len(run)] = wide.reshape(_TILE, -1)[:, run[0] : run[-1] + 1]
    return reallocated(flat, n * k).reshape(n, k)


def _spread_rows(block: Block, rows: NDArray[np.int32], solved: int, panels: int) -> None:
    """Give the first `panels`, which lie packed with `solved` rows each, all rows in the graph's order."""
    source = np.full(block.shape[1], solved)
    source[rows] = np.arange(solved)
    packed, saved = block.reshape(-1, PANEL), new_block(1, solved + 1)[0]

    def gather(start: int, stop: int, panel: Block) -> None:
        saved.take(source[start:stop], axis=0, out=panel[start:stop], mode="clip")

    for place in reversed(range(panels)):
        copy(saved[:solved], packed[place * solved : (place + 1) * solved])
        split(gather, len(source), block[place], grain=GRAIN)


def _transpose(pieces: NDArray[np.float32], width: int) -> None:
    """Reorder the pieces of a (height, width) table into a (width, height) one, a cycle at a time."""
    source = np.arange(len(pieces)).reshape(-1, width).T.ravel().tolist()
    for start in range(len(pieces)):
        if source[start] == start:
            continue
        saved, place = pieces[start].copy(), start
        while source[place] != start:
            following = source[place]
            pieces[place], source[place], place = pieces[following], place, following
        pieces[place], source[place] = saved, place
