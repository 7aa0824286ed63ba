"""What an iterative solver is given: the Laplacian of the large components, and a space for its vectors.

A matrix is diag(diagonal) - W, with W in CSR form: `offsets`, `columns`, `weights`. The indices are
unsigned, which spares numba its test for negative ones.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numba import uint64
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.graph.laplacian import Laplacian
from sparsebandit.kernels.runtime.compiler import inner, kernel
from sparsebandit.kernels.runtime.simd import add_product, load, prefetch_line, store, zeros
from sparsebandit.kernels.runtime.threads import split, thread_count, thread_limit
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import GRAIN, PANEL, Doubles, Panel
from sparsebandit.spectrum.memory import NARROW_WINDOW, is_large, require_more

Reals = NDArray[np.floating]
Indices = NDArray[np.uint32]
Longs = NDArray[np.int64]
Csr = tuple[Indices, Indices, Reals]
Matrix = tuple[Indices, Indices, Reals, Reals]

_AHEAD = 64  # entries: about as many rows as can be on their way from memory
TILE = 512  # rows that `recur_fused` takes at a time
_ROW_COST = 5  # in entries
_STRIDE = 16
_CACHED_ROWS, _MOST_FUSED = 40_000, 8  # a row of a recurrence takes about 170 bytes


@dataclass(frozen=True)
class Problem:
    """M = diag(diagonal) - W: the scaled Laplacian less `floor` I, so positive semidefinite, of norm <= 2.

    Row i is row `rows[i]` of the graph, and lies in component `labels[i]`. `ground` has length 1 on each
    component. Its parts are the null vectors where `nulls`, their number, is not 0; solvers work in their
    complement. `widest` and `depth` describe the levels of a breadth-first search.
    """

    offsets: Indices
    columns: Indices
    weights: NDArray[Any]
    diagonal: Doubles
    rows: NDArray[np.int32]
    labels: NDArray[np.int32]
    ground: Doubles
    nulls: int
    floor: float
    widest: int
    depth: int

    @classmethod
    def of(
        cls, laplacian: Laplacian, labels: NDArray[np.int32], chosen: NDArray[np.bool_], tol: float
    ) -> Problem:
        """The components whose label is `chosen`, in breadth-first order: neighbours then share the cache."""
        coupling, unvisited = laplacian.coupling, chosen[labels]
        offsets, columns = unsigned(coupling.indptr), unsigned(coupling.indices)
        floor = float(laplacian.floor[unvisited].min())
        order = np.empty(np.count_nonzero(unvisited), dtype=np.int32)
        widest, depth = breadth_first(offsets, columns, unvisited, order)
        weights, diagonal = coupling.data, laplacian.diagonal - floor
        if laplacian.singular and tol >= 1e-6 and weights.min() > 1e-30:
            # With the diagonal summed again, rounding moves each eigenvalue by under 1e-7 of itself.
            weights = weights.astype(np.float32)
            rounded = sparse.csr_array((weights, coupling.indices, coupling.indptr), coupling.shape)
            diagonal = rounded @ laplacian.ground / laplacian.ground
        lengths = np.sqrt(np.bincount(labels, laplacian.ground**2))
        return cls(
            offsets,
            columns,
            weights,
            diagonal,
            rows=np.arange(len(labels), dtype=np.int32),
            labels=(np.cumsum(chosen, dtype=np.int32) - 1)[labels],
            ground=laplacian.ground / lengths[labels],
            nulls=int(chosen.sum()) if laplacian.singular else 0,
            floor=floor,
            widest=widest,
            depth=depth,
        ).reordered(order)

    @property
    def n(self) -> int:
        return len(self.diagonal)

    @property
    def exact(self) -> Matrix:
        return self.offsets, self.columns, self.weights, self.diagonal

    @cached_property
    def rounded(self) -> Matrix:
        return (
            self.offsets,
            self.columns,
            np.asarray(self.weights, np.float32),
            self.diagonal.astype(np.float32),
        )

    @cached_property
    def spares(self) -> list[Panel]:
        return []

    @contextmanager
    def spare(self) -> Iterator[Panel]:
        """A panel of finite numbers, on loan. Fresh memory would cost as much as a product."""
        try:
            panel = self.spares.pop()
        except IndexError:
            panel = arrays.new_block(1, self.n)[0]
        yield panel
        self.spares.append(panel)

    @cached_property
    def cancelled(self) -> NDArray[np.bool_]:
        """Set on Ctrl-C, which only the main thread hears, so that the others stop too."""
        return np.zeros(1, dtype=np.bool_)

    @cached_property
    def _needs(self) -> NDArray[np.int64]:
        """For each tile of rows, how many leading tiles hold all the neighbours of it and those before it."""
        furthest = np.maximum.reduceat(self.columns, self.offsets[:-1:TILE])
        return np.maximum.accumulate(np.maximum(furthest // TILE, np.arange(len(furthest)))) + 1

    @cached_property
    def _fused(self) -> int:
        """The steps of a recurrence that can follow each other within the cache."""
        band = (self._needs - np.arange(len(self._needs))).max() * TILE
        return int(np.clip(_CACHED_ROWS // band, 1, _MOST_FUSED))

    @property
    def is_banded(self) -> bool:
        return self._fused > 1

    @cached_property
    def _work_before(self) -> NDArray[np.int64]:
        """Of a product, at every `_STRIDE`th row. Threads share it evenly, though hubs come together."""
        rows = np.append(np.arange(0, self.n, _STRIDE), self.n)
        return self.offsets[rows] + _ROW_COST * rows

    def reordered(self, order: NDArray[np.int32]) -> Problem:
        """Row i becomes the present row `order[i]`. Whole components may be left out."""
        position = np.zeros(self.n, dtype=np.uint32)
        position[order] = np.arange(len(order), dtype=np.uint32)
        offsets = np.zeros(len(order) + 1, dtype=np.uint32)
        np.cumsum(np.diff(self.offsets).take(order), out=offsets[1:])
        new = offsets, np.empty(offsets[-1], dtype=np.uint32), np.empty(offsets[-1], self.weights.dtype)
        split(renumber, len(order), self.exact[:3], order, position, new, grain=GRAIN)
        moved = {name: getattr(self, name).take(order) for name in ("diagonal", "rows", "labels", "ground")}
        return replace(self, offsets=new[0], columns=new[1], weights=new[2], **moved)

    def leading(self, n: int) -> Problem:
        """The first `n` rows and columns. In breadth-first order they are a compact part of the graph."""
        end = self.offsets[n]
        inside = self.columns[:end] < n
        offsets = np.append(0, np.cumsum(inside))[self.offsets[: n + 1]].astype(np.uint32)
        cut = {name: getattr(self, name)[:n] for name in ("diagonal", "rows", "labels", "ground")}
        columns, weights = self.columns[:end][inside], self.weights[:end][inside]
        return replace(self, offsets=offsets, columns=columns, weights=weights, **cut)

    def multiply(self, out: Panel, x: Panel, shift: Any = 0.0) -> None:
        """out = (M - shift) x, with one shift or one for each column.

        It is summed in float64: the terms of a smooth x cancel almost wholly, and float32 would leave noise
        in place of a small eigenvalue.
        """
        self._multiply(self.exact, arrays.factors(np.float64, 1, -shift, 0), x, x, out)

    def recur(self, x: Panel, previous: Panel, steps: Panel) -> tuple[Panel, Panel]:
        """Advance x, previous = a M x + b x + c previous, x for each (a, b, c) of `steps`, in float32.

        A factor has a number for each column. Returns the same two panels, the newest first.
        """
        fused = self._fused if thread_count() == 1 else 1
        for first in range(0, len(steps), fused):
            if self.cancelled[0]:
                raise KeyboardInterrupt
            some = steps[first : first + fused]
            if len(some) == 1:
                self._multiply(self.rounded, some[0], x, previous, previous)
            else:
                recur_fused(self.rounded, some, x, previous, self._needs, np.zeros(len(some), np.int64))
            if len(some) % 2:
                x, previous = previous, x
        return x, previous

    def _multiply(self, *arguments: Any) -> None:
        before = self._work_before

        def work(start: int, stop: int) -> None:
            first, last = np.minimum(_STRIDE * before.searchsorted((start, stop)), self.n)
            multiply_rows(first, last, *arguments, 0)

        split(work, int(before[-1]), grain=16 * GRAIN)

    def deflate(self, panel: Panel) -> None:
        """Remove the null vectors. They do not overlap, so any number of them cost one pass."""
        if self.nulls:
            arrays.deflate(panel, self.labels, self.ground, self.nulls)

    def randomise(self, panel: Panel, key: np.uint64) -> None:
        arrays.randomise(panel, key)
        self.deflate(panel)

    def __getstate__(self) -> dict[str, Any]:
        """The arguments that make it again, without all that it has cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def coupling(self) -> sparse.csr_array:
        parts = self.weights, self.columns.view(np.int32), self.offsets.view(np.int32)
        return sparse.csr_array(parts, (self.n, self.n))

    def as_scipy(self) -> sparse.csr_array:
        return sparse.csr_array(sparse.diags_array(self.diagonal) - self.coupling())


def unsigned(indices: NDArray[Any]) -> Indices:
    return np.require(indices, np.int32, ["C", "W"]).view(np.uint32)


@inner
def _product(
    start: int, stop: int, matrix: Matrix, factors: Reals, x: Panel, other: Panel, out: Panel, top: int
) -> None:
    offsets, columns, weights, diagonal = matrix
    scale = add_product(zeros(diagonal), -1.0, load(factors, 0))
    own, keep = load(factors, 1), load(factors, 2)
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
def multiply_rows(
    start: int, stop: int, matrix: Matrix, factors: Reals, x: Panel, other: Panel, out: Panel, top: int
) -> None:
    """out = factors[0] M x + factors[1] x + factors[2] other, column by column, in the diagonal's precision.

    `other` may be `out`, which begins at row `top`.
    """
    _product(start, stop, matrix, factors, x, other, out, top)


@kernel
def recur_fused(matrix: Matrix, steps: Panel, x: Panel, y: Panel, needs: Longs, done: Longs) -> None:
    """`multiply_rows` from x into y, then from y into x, and so on, all in one pass over the memory.

    Each step follows the one before as closely as it can: tile t may run when that has done `needs[t]` tiles.
    `done` has a place for each step, and starts at zero.
    """
    while done[-1] < len(needs):
        for step in range(len(steps)):
            tile = done[step]
            if tile < len(needs) and (step == 0 or needs[tile] <= done[step - 1]):
                source, out = (y, x) if step % 2 else (x, y)
                first = tile * TILE
                _product(first, min(first + TILE, len(x)), matrix, steps[step], source, out, out, 0)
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
    start: int, stop: int, matrix: Csr, order: NDArray[np.int32], position: Indices, out: Csr
) -> None:
    """Row i of `out`, whose offsets are given, becomes row `order[i]` with column c at `position[c]`."""
    offsets, columns, weights = matrix
    new_offsets, new_columns, new_weights = out
    for i in range(start, stop):
        to = np.uint64(new_offsets[i])
        for p in range(offsets[order[i]], offsets[order[i] + 1]):
            new_columns[to], new_weights[to] = position[columns[p]], weights[p]
            to += np.uint64(1)


Task = Callable[..., Any]
"""Called where the vectors are, with the `Problem` first. It must give the same result each time."""
Panels = Any
"""A block of a space: a sequence of panels of 16 columns, whose slices are views."""


class Space:
    """Where a solver's blocks of vectors live: here, as arrays. A solver that sees only this runs on a
    cluster too, since all work on a block is on each panel alone, or on each row alone."""

    window = NARROW_WINDOW
    """The panels that a solver should work on at once, if the graph is large."""
    inner: Callable[..., Doubles] = staticmethod(arrays.inner)
    combine: Callable[..., None] = staticmethod(arrays.combine)

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n, self.nulls, self.rows = problem, problem.n, problem.nulls, problem.rows

    def new(self, panels: int, reserve: int = 0) -> Panels:
        """A block to be written. `reserve` is the count of numbers that it may grow to."""
        return arrays.new_block(panels, self.n, reserve)

    def resized(self, block: Panels, panels: int) -> Panels:
        """The block with more panels or, at the very end, with fewer. The old one may not be used again."""
        self.problem.spares.extend(block[panels:])
        if panels * block[0].nbytes > block.base.nbytes:
            require_more((panels - len(block)) * block[0].nbytes)
        return arrays.resized(block, panels)

    def prepare(self, task: Task, *arguments: Any) -> Any:
        """Run a task once, and keep its result to be a `shared` argument of others."""
        return task(self.problem, *arguments)

    def read(self, task: Task, *each: Iterable[Any], **shared: Any) -> list[Any]:
        """As `map`: call `task(problem, each[0][i], each[1][i], ..., **shared)` for each i.

        Threads take a panel each, unless they had better share one panel's place in the cache.
        """
        calls, threads = list(enumerate(zip(*each, strict=True))), thread_count()
        apart = self.problem.is_banded or "precondition" in shared  # a preconditioner runs on one thread
        lanes = min(len(calls), threads, NARROW_WINDOW if is_large(self.n) else threads) if apart else 1
        results: list[Any] = [None] * len(calls)
        waiting = reversed(calls)  # the last panels take longest

        def work(*_: int) -> None:
            try:
                with thread_limit(threads // max(lanes, 1)):
                    for place, arguments in waiting:
                        results[place] = task(self.problem, *arguments, **shared)
            except KeyboardInterrupt:
                self.problem.cancelled[0] = True
                raise

        split(work, lanes)
        return results

    update = read
    """For a task that changes its panel of the first block."""
    write = read
    """For a task that changes that panel without reading it."""

    def upper(self, block: Panels, known: int, shift: float | None) -> Doubles:
        """The upper triangle of block' (M - shift) block, or else of block' block, past `known` panels.

        The product with M is made a few rows at a time, so that it takes no memory.
        """

        def add(start: int, stop: int, out: Doubles) -> None:
            product, factors = arrays.new_block(1, GRAIN), arrays.factors(np.float64, 1, -(shift or 0), 0)
            for first in range(start, stop, GRAIN):
                rows = first, min(first + GRAIN, stop)
                for end, sums in enumerate(out, known + 1):
                    x = block[end - 1]
                    if shift is not None:
                        multiply_rows(*rows, self.problem.exact, factors, x, x, product[0], first)
                    right = (x[None], 0) if shift is None else (product, first)
                    arrays.add_inner(*rows, block[:end], *right, sums[None, : end * PANEL])

        shape = len(block) - known, len(block) * PANEL, PANEL
        return np.hstack(list(arrays.summed(add, shape, self.n, shape[0] * len(block))))
