"""Sparse matrices applied to panels of 16 vectors, and the renumbering that keeps their rows near each other.

A matrix is diag(diagonal) - W, with W in CSR form: `offsets`, `columns`, `weights`. The indices are
unsigned, which spares numba its test for negative ones.
"""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.compiler import inner, kernel
from sparsebandit.kernels.runtime.simd import add_product, load, prefetch_line, store, zeros

Singles = NDArray[np.float32]
Reals = NDArray[np.floating]
Indices = NDArray[np.uint32]
Longs = NDArray[np.int64]
Matrix = tuple[Indices, Indices, Reals, Reals]

_AHEAD = 64  # entries: about as many rows as can be on their way from memory
TILE = 512
"""Rows that `recur` takes at a time."""


@inner
def _multiply(
    start: int, stop: int, matrix: Matrix, factors: Reals, x: Singles, other: Singles, out: Singles, top: int
) -> None:
    offsets, columns, weights, diagonal = matrix
    scale, own, keep = (
        add_product(zeros(diagonal), -1.0, load(factors, 0)),
        load(factors, 1),
        load(factors, 2),
    )
    p = uint64(offsets[start])
    for i in range(uint64(start), uint64(stop)):
        row, end = load(x, i), uint64(offsets[i + uint64(1)])
        ahead = uint64(_AHEAD if end + uint64(_AHEAD) < uint64(len(columns)) else 0)
        total = add_product(zeros(diagonal), -diagonal[i], row)
        while p < end:
            prefetch_line(x, columns[p + ahead])
            total = add_product(total, weights[p], load(x, columns[p]))
            p += uint64(1)
        rest = add_product(add_product(zeros(diagonal), own, row), keep, load(other, i))
        store(out, i - uint64(top), add_product(rest, scale, total))


@kernel
def multiply(
    start: int, stop: int, matrix: Matrix, factors: Reals, x: Singles, other: Singles, out: Singles, top: int
) -> None:
    """out = factors[0] M x + factors[1] x + factors[2] other, column by column, in the diagonal's precision.

    `other` may be `out`, which begins at row `top`.
    """
    _multiply(start, stop, matrix, factors, x, other, out, top)


@kernel
def recur(matrix: Matrix, steps: Singles, x: Singles, y: Singles, needs: Longs, done: Longs) -> None:
    """`multiply` from x into y, then from y into x, and so on, all in one pass over the memory.

    Each step follows the one before as closely as it can: tile t may run when that has done `needs[t]` tiles.
    `done` has a place for each step, and starts at zero.
    """
    while done[-1] < len(needs):
        for step in range(len(steps)):
            tile = done[step]
            if tile < len(needs) and (step == 0 or needs[tile] <= done[step - 1]):
                source, out = (y, x) if step % 2 else (x, y)
                first = tile * TILE
                _multiply(first, min(first + TILE, len(x)), matrix, steps[step], source, out, out, 0)
                done[step] += 1


@kernel
def breadth_first(
    offsets: Indices, columns: Indices, unvisited: NDArray[np.bool_], order: NDArray[np.int32]
) -> tuple[int, int]:
    """Put the `unvisited` nodes, whole components, in `order`. Returns the widest level and the depth."""
    head = tail = widest = deepest = 0
    for root in range(len(unvisited)):
        if not unvisited[root]:
            continue
        unvisited[root], order[tail] = False, root
        tail, depth = tail + 1, 0
        while head < tail:
            widest, depth, level_end = max(widest, tail - head), depth + 1, tail
            for node in order[head:level_end]:
                for p in range(offsets[node], offsets[node + 1]):
                    if unvisited[columns[p]]:
                        unvisited[columns[p]], order[tail] = False, columns[p]
                        tail += 1
            head = level_end
        deepest = max(deepest, depth)
    return widest, deepest


@kernel
def renumber(
    start: int,
    stop: int,
    matrix: tuple[Indices, Indices, Reals],
    order: NDArray[np.int32],
    position: Indices,
    out: tuple[Indices, Indices, Reals],
) -> None:
    """Row i of `out`, whose offsets are given, becomes row `order[i]` with column c at `position[c]`."""
    offsets, columns, weights = matrix
    new_offsets, new_columns, new_weights = out
    for i in range(start, stop):
        to = np.uint64(new_offsets[i])
        for p in range(offsets[order[i]], offsets[order[i] + 1]):
            new_columns[to], new_weights[to] = position[columns[p]], weights[p]
            to += np.uint64(1)
