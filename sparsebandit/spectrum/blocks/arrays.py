"""Blocks of vectors, stored as (panels, n, 16) float32, and the threaded dense operations on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.simd import PANEL
from sparsebandit.kernels.runtime.threads import split, thread_count
from sparsebandit.resources import release_freed_memory
from sparsebandit.spectrum.blocks import dense_kernels

Block = NDArray[np.float32]
Panel = NDArray[np.float32]
Doubles = NDArray[np.float64]

GRAIN = 8192  # rows worth a thread
_PARTIAL_SUMS = 1 << 20  # numbers held at once by a sum over rows
_PRODUCTS_PER_CALL = 50_000_000  # of one row by two panels: under a second, so that Ctrl-C is heard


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
    split(dense_kernels.fill_random, panel.size, panel.reshape(-1), key, grain=GRAIN * PANEL)


def _by_rows(work: Callable[[int, int], Any], n: int, products: int) -> list[Any]:
    step = max(_PRODUCTS_PER_CALL // max(products, 1), 1024)
    results = []
    for first in range(0, n, step):
        size = min(step, n - first)
        results += split(lambda a, b, at: work(at + a, at + b), size, first, grain=GRAIN // products + 256)
    return results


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
    total = summed(dense_kernels.inner, shape, left.shape[1], len(left) * len(right), left, right, 0)
    return total.transpose(1, 0, 2).reshape(len(left) * PANEL, -1)


def combine(source: Block, weights: Doubles, out: Block, *, add: bool = False) -> None:
    """out = source weights, or += with `add`. The two may overlap."""
    shaped = weights.reshape(len(source) * PANEL, len(out), PANEL).transpose(1, 0, 2)
    table = new_block(len(out), len(source) * PANEL)
    table[:] = shaped

    def work(start: int, stop: int) -> None:
        dense_kernels.combine(start, stop, source, table, out, add, new_block(len(out), 64))

    _by_rows(work, source.shape[1], len(source) * len(out))


def project_out(basis: Block, block: Block) -> Doubles:
    """Remove from `block` its part along the orthonormal `basis`, and return that part's coefficients."""
    overlap = inner(basis, block)
    combine(basis, -overlap, block, add=True)
    return overlap


def dots(left: Panel, right: Panel) -> Doubles:
    """The dot product of each column, in float64."""
    return summed(dense_kernels.dots, (PANEL,), len(left), 1, left, right)


def deflate(panel: Panel, labels: NDArray[np.int32], null: Doubles, count: int) -> None:
    """Project out `count` unit vectors, each `null` on the rows of one label and zero elsewhere."""
    sums = summed(dense_kernels.null_products, (count, PANEL), len(panel), 1, panel, labels, null)
    split(dense_kernels.subtract_null, len(panel), panel, labels, null, sums, grain=4 * GRAIN)


def mix(out: Panel, own: Any, other: Panel, added: Any) -> None:
    """out = own out + added other. Each factor is a number, or one for each column."""
    split(dense_kernels.mix, len(out), out, other, factors(np.float32, own, added), grain=4 * GRAIN)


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
