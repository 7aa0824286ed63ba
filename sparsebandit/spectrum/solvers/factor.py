"""M - shift I = L D L', without pivoting, at a cost that is known, and can be refused, before it is paid.

Column j of L, below the diagonal, has the values `values[ends[j] : ends[j + 1]]`. Consecutive columns whose
rows are suffixes of one list form a supernode, and store that list once: column j's rows start at
`rows[where[j]]`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.simd import add_product, load, store, zeros
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Indices, Longs, Matrix, Problem
from sparsebandit.spectrum.interruptible import in_background
from sparsebandit.spectrum.solvers import minimum_degree

Integers = NDArray[np.int32]
Singles = NDArray[np.float32]
Pattern = tuple[Longs, Longs, Indices]

BYTES_PER_ENTRY = 14  # a float64 value, its float32 copy, and a share of the supernode's rows


def fill_reducing_order(problem: Problem, operations: float) -> Integers | None:
    """None if the factor would take more operations than given."""
    n, used = problem.n, len(problem.columns)
    counts = np.diff(problem.offsets).astype(np.int32)
    # The largest hubs go last unexamined: each would be rescanned once for every neighbour.
    hubs = counts > max(10 * np.sqrt(n), 4 * used / n)
    node = np.zeros((n, minimum_degree.FIELDS), dtype=np.int32)
    node[:, minimum_degree.START], node[:, minimum_degree.WEIGHT] = problem.offsets[:-1], ~hubs
    node[:, minimum_degree.LENGTH] = node[:, minimum_degree.DEGREE] = counts
    node[:, minimum_degree.MEMBER], node[:, minimum_degree.LAST] = -1, np.arange(n)
    pool = np.empty(int(min(used + n + 40 * used, 2**31 - 1)), dtype=np.int32)
    pool[:used] = problem.columns
    heads, mark = np.full((2, n + 1), -1, dtype=np.int32), np.ones(n, dtype=np.int64)
    order = np.empty(n, dtype=np.int32)
    budget = float(operations - n * hubs.sum() ** 2)
    done = in_background(
        lambda stop: minimum_degree.minimum_degree(node, pool, used, heads, mark, order, budget, stop)
    )
    if done < 0:
        return None
    order[done:] = np.flatnonzero(hubs)
    return order


@dataclass(frozen=True)
class Inverse:
    """(M - shift)^-1 = G G', with G = L'^-1 D^-1/2. Its halves work on a panel in place."""

    shift: float
    factor: tuple[Any, ...]

    def forward(self, panel: Panel) -> None:
        """Multiply by G'."""
        forward(*self.factor, panel)

    def backward(self, panel: Panel) -> None:
        """Multiply by G."""
        backward(*self.factor, panel)

    def __call__(self, panel: Panel) -> Doubles:
        """As a preconditioner, which returns each column's b'T b."""
        self.forward(panel)
        sizes = arrays.dots(panel, panel)
        self.backward(panel)
        return sizes

    def trunk(self, weights: Doubles, size: int) -> NDArray[np.bool_]:
        """The `size` nodes of the elimination tree whose subtrees weigh most: its top."""
        add_subtrees(self.factor[0], totals := weights + 1e-12 * weights.mean())
        return totals > np.partition(totals, -size - 1)[-size - 1]

    def on(self, trunk: NDArray[np.bool_]) -> Inverse:
        """The inverse of the Schur complement on a trunk, whose factor is those columns of L."""
        (ends, where, rows), values, scales = self.factor
        counts, places = np.diff(ends), np.cumsum(trunk, dtype=np.uint32) - np.uint32(1)
        pattern = np.append(0, np.cumsum(counts[trunk])), where[trunk], places[rows]
        return Inverse(self.shift, (pattern, values[np.repeat(trunk, counts)], scales[trunk]))

    def lumped_mass(self, trunk: NDArray[np.bool_], ground: Doubles, panel: Panel) -> Doubles:
        """X'X ground / ground, where X extends a vector from the trunk with the least energy."""
        pattern, values, scales = self.factor
        rest = pattern, values * np.repeat(~trunk, np.diff(pattern[0])), np.ones_like(scales)
        panel[:, 0] = ground * trunk
        backward(*rest, panel)
        forward(*rest, panel)
        return np.maximum(panel[trunk, 0] / np.maximum(ground[trunk], 1e-30), 1)


class Factoriser:
    """The pattern of the factor, for any shift. It applies to `problem`, whose rows are in its order."""

    def __init__(self, problem: Problem, order: Integers) -> None:
        n = problem.n
        nodes = np.arange(n, dtype=np.int32)
        position, parent, place = (np.empty(n, dtype=np.int32) for _ in range(3))
        position[order] = nodes
        elimination_tree(problem.offsets, problem.columns, order, position, parent, place)
        # In postorder a subtree's rows are consecutive, which forms supernodes and suits the cache.
        postorder(parent, np.ones(n + 1, dtype=np.int32), place)
        position[place] = nodes
        parent = np.append(place, np.int32(n))[parent[position]]
        self.problem = problem = problem.reordered(order[position])

        counts = np.zeros(n, dtype=np.int64)
        trace_rows(problem.exact[:2], parent, nodes, counts, np.empty(0, np.uint32), place)
        leads = np.append(True, (parent[:-1] != nodes[1:]) | (counts[:-1] != counts[1:] + 1))
        self._leader = leader = np.maximum.accumulate(nodes * leads)
        last = np.append(leads[1:], True)
        parent[leads] = np.append(leader, np.int32(n))[parent[last]]
        cursor = np.cumsum(counts * leads) - counts * leads
        where, rows = cursor[leader] + nodes - leader, np.empty(counts[leads].sum(), dtype=np.uint32)
        trace_rows(problem.exact[:2], parent, leader, cursor, rows, place)
        self._pattern = np.append(0, np.cumsum(counts)), where, rows
        self.entries = int(counts.sum())

    def _factorise(self, shift: float) -> tuple[Doubles, Doubles]:
        n = self.problem.n
        values, pivots = np.empty(self.entries), np.empty(n)
        work, lists = np.zeros((2, n)), np.full((3, n), -1, dtype=np.int32)
        arguments = self.problem.exact, shift, self._pattern, self._leader, values, pivots, work, lists
        in_background(lambda cancelled: factorise(*arguments, cancelled))
        return values, pivots

    def count_below(self, shift: float) -> int | None:
        """The eigenvalues below `shift`, by Sylvester's law of inertia. None if a pivot vanished."""
        pivots = self._factorise(shift)[1]
        return int((pivots < 0).sum()) if np.isfinite(pivots).all() else None

    def inverse(self, shift: float) -> Inverse | None:
        """None unless the shift is below λ_1."""
        exact, pivots = self._factorise(shift)
        if not (pivots > 0).all():
            return None
        return Inverse(shift, (self._pattern, exact.astype(np.float32), (pivots**-0.5).astype(np.float32)))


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
    matrix: Matrix,
    shift: float,
    pattern: Pattern,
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
def add_subtrees(pattern: Pattern, weights: Doubles) -> None:
    """Add to each node's weight those of its descendants. A column's first row is its parent."""
    ends, where, rows = pattern
    for j in range(len(weights)):
        if ends[j] < ends[j + 1]:
            weights[rows[where[j]]] += weights[j]


@kernel
def forward(pattern: Pattern, values: Singles, scales: Singles, x: Panel) -> None:
    """Overwrite the panel x with diag(scales) L^-1 x."""
    ends, where, rows = pattern
    for j in range(uint64(len(x))):
        known, at = load(x, j), uint64(where[j])
        store(x, j, add_product(zeros(x), scales[j], known))
        for p in range(uint64(ends[j]), uint64(ends[j + uint64(1)])):
            store(x, rows[at], add_product(load(x, rows[at]), -values[p], known))
            at += uint64(1)


@kernel
def backward(pattern: Pattern, values: Singles, scales: Singles, x: Panel) -> None:
    """Overwrite the panel x with L'^-1 diag(scales) x."""
    ends, where, rows = pattern
    for j in range(len(x) - 1, -1, -1):
        total, at = add_product(zeros(x), scales[j], load(x, j)), uint64(where[j])
        for p in range(uint64(ends[j]), uint64(ends[j + 1])):
            total = add_product(total, -values[p], load(x, rows[at]))
            at += uint64(1)
        store(x, j, total)
