"""A sparse L D L' factorisation whose cost is known, and can be refused, before it is paid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Problem
from sparsebandit.spectrum.factor import ldl, minimum_degree
from sparsebandit.spectrum.interruptible import in_background

Integers = NDArray[np.int32]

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
        ldl.forward(*self.factor, panel)

    def backward(self, panel: Panel) -> None:
        """Multiply by G."""
        ldl.backward(*self.factor, panel)

    def __call__(self, panel: Panel) -> Doubles:
        """As a preconditioner, which returns each column's b'T b."""
        self.forward(panel)
        sizes = arrays.dots(panel, panel)
        self.backward(panel)
        return sizes

    def trunk(self, weights: Doubles, size: int) -> NDArray[np.bool_]:
        """The `size` nodes of the elimination tree whose subtrees weigh most: its top."""
        ldl.add_subtrees(self.factor[0], totals := weights + 1e-12 * weights.mean())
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
        ldl.backward(*rest, panel)
        ldl.forward(*rest, panel)
        return np.maximum(panel[trunk, 0] / np.maximum(ground[trunk], 1e-30), 1)


class Factoriser:
    """The pattern of the factor, for any shift. It applies to `problem`, whose rows are in its order."""

    def __init__(self, problem: Problem, order: Integers) -> None:
        n = problem.n
        nodes = np.arange(n, dtype=np.int32)
        position, parent, place = (np.empty(n, dtype=np.int32) for _ in range(3))
        position[order] = nodes
        ldl.elimination_tree(problem.offsets, problem.columns, order, position, parent, place)
        # In postorder a subtree's rows are consecutive, which forms supernodes and suits the cache.
        ldl.postorder(parent, np.ones(n + 1, dtype=np.int32), place)
        position[place] = nodes
        parent = np.append(place, np.int32(n))[parent[position]]
        self.problem = problem = problem.reordered(order[position])

        counts = np.zeros(n, dtype=np.int64)
        ldl.trace_rows(problem.exact[:2], parent, nodes, counts, np.empty(0, np.uint32), place)
        leads = np.append(True, (parent[:-1] != nodes[1:]) | (counts[:-1] != counts[1:] + 1))
        self._leader = leader = np.maximum.accumulate(nodes * leads)
        last = np.append(leads[1:], True)
        parent[leads] = np.append(leader, np.int32(n))[parent[last]]
        cursor = np.cumsum(counts * leads) - counts * leads
        where, rows = cursor[leader] + nodes - leader, np.empty(counts[leads].sum(), dtype=np.uint32)
        ldl.trace_rows(problem.exact[:2], parent, leader, cursor, rows, place)
        self._pattern = np.append(0, np.cumsum(counts)), where, rows
        self.entries = int(counts.sum())

    def _factorise(self, shift: float) -> tuple[Doubles, Doubles]:
        n = self.problem.n
        values, pivots = np.empty(self.entries), np.empty(n)
        work, lists = np.zeros((2, n)), np.full((3, n), -1, dtype=np.int32)
        arguments = self.problem.exact, shift, self._pattern, self._leader, values, pivots, work, lists
        in_background(lambda cancelled: ldl.factorise(*arguments, cancelled))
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
