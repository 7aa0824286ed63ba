"""What an iterative solver is given: the Laplacian of the large components, as kernels want it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.graph.laplacian import Laplacian
from sparsebandit.kernels.runtime.threads import split, thread_count
from sparsebandit.spectrum.blocks import arrays, sparse_kernels
from sparsebandit.spectrum.blocks.arrays import GRAIN, Doubles, Panel

Indices = NDArray[np.uint32]
_ROW_COST = 5  # in entries
_STRIDE = 16
_CACHED_ROWS, _MOST_FUSED = 40_000, 8  # a row of a recurrence takes about 170 bytes


@dataclass(frozen=True)
class Problem:
    """M = diag(diagonal) - W: the scaled Laplacian less `floor` I, so positive semidefinite, of norm <= 2.

    W is in CSR form. Row i is row `rows[i]` of the graph, and lies in component `labels[i]`. `ground` has
    length 1 on each component. Its parts are the null vectors where `nulls`, their number, is not 0;
    solvers work in their complement. `widest` and `depth` describe the levels of a breadth-first search.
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
        widest, depth = sparse_kernels.breadth_first(offsets, columns, unvisited, order)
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
    def exact(self) -> sparse_kernels.Matrix:
        return self.offsets, self.columns, self.weights, self.diagonal

    @cached_property
    def rounded(self) -> sparse_kernels.Matrix:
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
        furthest = np.maximum.reduceat(self.columns, self.offsets[: -1 : sparse_kernels.TILE])
        return (
            np.maximum.accumulate(np.maximum(furthest // sparse_kernels.TILE, np.arange(len(furthest)))) + 1
        )

    @cached_property
    def _fused(self) -> int:
        """The steps of a recurrence that can follow each other within the cache."""
        band = (self._needs - np.arange(len(self._needs))).max() * sparse_kernels.TILE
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
        split(sparse_kernels.renumber, len(order), self.exact[:3], order, position, new, grain=GRAIN)
        moved = {name: getattr(self, name).take(order) for name in ("diagonal", "rows", "labels", "ground")}
        return replace(self, offsets=new[0], columns=new[1], weights=new[2], **moved)

    def leading(self, n: int) -> Problem:
        """The first `n` rows and columns. In breadth-first order they are a compact part of the graph."""
        end = self.offsets[n]
        inside = self.columns[:end] < n
        offsets = np.append(0, np.cumsum(inside))[self.offsets[: n + 1]].astype(np.uint32)
        cut = {name: getattr(self, name)[:n] for name in ("diagonal", "rows", "labels", "ground")}
        return replace(
            self,
            offsets=offsets,
            columns=self.columns[:end][inside],
            weights=self.weights[:end][inside],
            **cut,
        )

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
                sparse_kernels.recur(
                    self.rounded, some, x, previous, self._needs, np.zeros(len(some), np.int64)
                )
            if len(some) % 2:
                x, previous = previous, x
        return x, previous

    def _multiply(self, *arguments: Any) -> None:
        before = self._work_before

        def work(start: int, stop: int) -> None:
            first, last = np.minimum(_STRIDE * before.searchsorted((start, stop)), self.n)
            sparse_kernels.multiply(first, last, *arguments, 0)

        split(work, int(before[-1]), grain=16 * GRAIN)

    def deflate(self, panel: Panel) -> None:
        """Remove the null vectors. They do not overlap, so any number of them cost one pass."""
        if self.nulls:
            arrays.deflate(panel, self.labels, self.ground, self.nulls)

    def randomise(self, panel: Panel, key: np.uint64) -> None:
        arrays.randomise(panel, key)
        self.deflate(panel)

    def parts(self) -> dict[str, Any]:
        """The arguments that make it again, without all that it has cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        return self.parts()

    def coupling(self) -> sparse.csr_array:
        parts = self.weights, self.columns.view(np.int32), self.offsets.view(np.int32)
        return sparse.csr_array(parts, (self.n, self.n))

    def as_scipy(self) -> sparse.csr_array:
        return sparse.csr_array(sparse.diags_array(self.diagonal) - self.coupling())


def unsigned(indices: NDArray[Any]) -> Indices:
    return np.require(indices, np.int32, ["C", "W"]).view(np.uint32)
