"""The sparse factorisation M - shift I = L D L', without pivoting, and its use on panels.

Column j of L, below the diagonal, has the values `values[ends[j] : ends[j + 1]]`. Consecutive columns whose
rows are suffixes of one list form a supernode, and store that list once: column j's rows start at
`rows[where[j]]`.
"""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.simd import add_product, load, store, zeros

Integers = NDArray[np.int32]
Indices = NDArray[np.uint32]
Longs = NDArray[np.int64]
Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]


@kernel
def elimination_tree(
    offsets: Indices, columns: Indices, order: Integers, position: Integers, parent: Integers, root: Integers
) -> None:
    """The parent of each place in `order`, where `position` inverts it. A root's parent is n."""
    n = len(order)
    for j in range(n):
        parent[j] = root[j] = n
        for p in range(offsets[order[j]], offsets[order[j] + 1]):
            i = position[columns[p]]
            while i < j:
                above = root[i]
                root[i] = j
                if above == n:
                    parent[i] = j
                i = above


@kernel
def postorder(parent: Integers, size: Integers, place: Integers) -> None:
    """Give each subtree consecutive places, its root last. `size` (n + 1,) starts at 1."""
    n = len(parent)
    for j in range(n):
        size[parent[j]] += size[j]
    size[n] = n
    for j in range(n - 1, -1, -1):  # once a node is placed, its size is the end of its children's room
        end = size[parent[j]]
        size[parent[j]] = end - size[j]
        place[j] = size[j] = end - 1


@kernel
def trace_rows(
    matrix: tuple[Indices, Indices],
    parent: Integers,
    leader: Integers,
    cursor: Longs,
    rows: Indices,
    seen: Integers,
) -> None:
    """Advance `cursor[c]` for each entry of each column c that is a `leader`, and fill `rows` if given.

    Row j of L is the union of the tree's paths from its entries in M up to j. `parent` goes from a leader
    to the next one. `seen` (n,) is scratch space.
    """
    offsets, columns = matrix
    for j in range(len(parent)):
        seen[j] = j
        for p in range(offsets[j], offsets[j + 1]):
            i = leader[columns[p]] if columns[p] < j else j
            while i < j and seen[i] != j:
                if len(rows):
                    rows[cursor[i]] = j
                cursor[i] += 1
                seen[i] = j
                i = parent[i]


@kernel
def factorise(
    matrix: tuple[Indices, Indices, Doubles, Doubles],
    shift: float,
    pattern: tuple[Longs, Longs, Indices],
    leader: Integers,
    values: Doubles,
    pivots: Doubles,
    work: Doubles,
    lists: Integers,
    cancelled: NDArray[np.bool_],
) -> None:
    """Left-looking, a supernode at a time. `work` (2, n) starts at 0 and `lists` (3, n) at -1."""
    offsets, columns, weights, diagonal = matrix
    ends, where, rows = pattern
    x, update = work[0], work[1]
    heads, following, unused = lists[0], lists[1], lists[2]  # each supernode is listed at its next row
    for j in range(len(pivots)):
        if cancelled[0]:
            return
        x[j] = diagonal[j] - shift
        for p in range(offsets[j], offsets[j + 1]):
            if columns[p] > j:
                x[columns[p]] = -weights[p]
        s = np.int64(heads[j])
        while s >= 0:
            after, height = np.int64(following[s]), np.int64(unused[s])
            at = where[s] + ends[s + 1] - ends[s] - height
            for t in range(uint64(height)):
                update[t] = 0.0
            c = s
            while c + 3 < j and leader[c + 3] == s:
                p0, p1 = uint64(ends[c + 1] - height), uint64(ends[c + 2] - height)
                p2, p3 = uint64(ends[c + 3] - height), uint64(ends[c + 4] - height)
                f0, f1 = values[p0] * pivots[c], values[p1] * pivots[c + 1]
                f2, f3 = values[p2] * pivots[c + 2], values[p3] * pivots[c + 3]
                for t in range(uint64(height)):
                    pair = f0 * values[p0 + t] + f1 * values[p1 + t]
                    update[t] += pair + f2 * values[p2 + t] + f3 * values[p3 + t]
                c += 4
            while c < j and leader[c] == s:
                p0 = uint64(ends[c + 1] - height)
                f0 = values[p0] * pivots[c]
                for t in range(uint64(height)):
                    update[t] += f0 * values[p0 + t]
                c += 1
            for t in range(uint64(height)):
                x[rows[uint64(at) + t]] -= update[t]
            if height > 1:
                row = rows[at + 1]
                unused[s], following[s], heads[row] = height - 1, heads[row], s
            s = after
        pivots[j], height = x[j], ends[j + 1] - ends[j]
        inverse = 1.0 / x[j]
        for t in range(uint64(height)):
            row = rows[uint64(where[j]) + t]
            values[uint64(ends[j]) + t], x[row] = x[row] * inverse, 0.0
        if leader[j] == j and height:
            row = rows[where[j]]
            unused[j], following[j], heads[row] = height, heads[row], j


@kernel
def add_subtrees(pattern: tuple[Longs, Longs, Indices], weights: Doubles) -> None:
    """Add to each node's weight those of its descendants. A column's first row is its parent."""
    ends, where, rows = pattern
    for j in range(len(weights)):
        if ends[j] < ends[j + 1]:
            weights[rows[where[j]]] += weights[j]


@kernel
def forward(pattern: tuple[Longs, Longs, Indices], values: Singles, scales: Singles, x: Singles) -> None:
    """Overwrite the panel x with diag(scales) L^-1 x."""
    ends, where, rows = pattern
    for j in range(uint64(len(x))):
        known, at = load(x, j), uint64(where[j])
        store(x, j, add_product(zeros(x), scales[j], known))
        for p in range(uint64(ends[j]), uint64(ends[j + uint64(1)])):
            store(x, rows[at], add_product(load(x, rows[at]), -values[p], known))
            at += uint64(1)


@kernel
def backward(pattern: tuple[Longs, Longs, Indices], values: Singles, scales: Singles, x: Singles) -> None:
    """Overwrite the panel x with L'^-1 diag(scales) x."""
    ends, where, rows = pattern
    for j in range(len(x) - 1, -1, -1):
        total, at = add_product(zeros(x), scales[j], load(x, j)), uint64(where[j])
        for p in range(uint64(ends[j]), uint64(ends[j + 1])):
            total = add_product(total, -values[p], load(x, rows[at]))
            at += uint64(1)
        store(x, j, total)
