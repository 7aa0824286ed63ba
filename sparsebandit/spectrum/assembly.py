"""From a Laplacian to its k smallest eigenpairs: nulls written down, small components solved densely, and
the rest by an iterative solver.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.linalg import eigh
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, connected_components

from sparsebandit import progress
from sparsebandit.errors import ConvergenceError, LimitError
from sparsebandit.graph import Graph
from sparsebandit.graph.laplacian import Laplacian, choose_laplacian, laplacian
from sparsebandit.output import PathLike
from sparsebandit.spectrum import memory
from sparsebandit.spectrum.basis import Basis, Evidence, graph_arrays, save_in_pieces
from sparsebandit.spectrum.columns import PIECE_ROWS, Doubles, Vectors, fix_signs, overlaps, sign_weights
from sparsebandit.spectrum.interruptible import in_background
from sparsebandit.spectrum.storage import Pieces

if TYPE_CHECKING:
    from sparsebandit.cluster import Cluster
    from sparsebandit.spectrum.solvers.ritz import Solution

Mask = NDArray[np.bool_]
Rows = NDArray[np.int32]

_BATCH = 1 << 18  # matrix entries that are solved densely at once
_SMALL = 64  # nodes: a component that is always solved densely
_RESCUE = 6000  # nodes: the components of a graph that "auto" solves densely when all else has failed
_ORTHOGONALITY = 1e-4


class Pair(NamedTuple):
    """An exact eigenpair, whose vector is zero outside `rows`."""

    value: float
    rows: Rows
    entries: Vectors


class Components:
    """The Laplacian is block diagonal, and each block can be treated by its size."""

    def __init__(self, graph: Graph) -> None:
        self.labels: Rows = np.zeros(graph.n_nodes, dtype=np.int32)
        if len(breadth_first_order(graph.adjacency, 0, return_predecessors=False)) < graph.n_nodes:
            # In a symmetric matrix the strong components are the components, and they need no transpose.
            self.labels = connected_components(graph.adjacency, connection="strong")[1]
        self.sizes = np.bincount(self.labels)
        self._members = np.argsort(self.labels, kind="stable").astype(np.int32)
        self._starts = np.cumsum(self.sizes) - self.sizes

    def worth_vectors(self, k: int) -> Mask:
        """Components whose share of the nodes earns half a vector; or all, if those are too small a part."""
        n = len(self.labels)
        large = (2 * k * self.sizes >= n) & (self.sizes > 1)
        return large if self.sizes[large].sum() >= max(k, n / 10) else np.ones_like(large)

    def null_pairs(self, laplacian: Laplacian, chosen: Mask, count: int) -> list[Pair]:
        """Up to `count` null vectors, written down. The largest components come first."""
        if not laplacian.singular:
            return []
        labels, pairs = np.flatnonzero(chosen), []
        for label in labels[np.argsort(-self.sizes[labels], kind="stable")[:count]]:
            rows = self._members[self._starts[label] :][: self.sizes[label]]
            ground = laplacian.ground[rows]
            pairs.append(Pair(0.0, rows, (ground / np.linalg.norm(ground)).astype(np.float32)))
        return pairs

    def dense_pairs(self, laplacian: Laplacian, chosen: Mask, count: int) -> list[Pair]:
        """The `count` smallest eigenpairs of the `chosen` components but the null vectors, by LAPACK."""
        best: list[Pair] = []
        floors = np.minimum.reduceat(laplacian.floor[self._members], self._starts)
        for size in np.unique(self.sizes[chosen & (self.sizes > laplacian.singular)])[::-1]:
            group = np.flatnonzero(chosen & (self.sizes == size))
            group = group[np.argsort(floors[group], kind="stable")]
            step = max(_BATCH // size**2, 1)
            for first in range(0, len(group), step):
                if len(best) == count and floors[group[first]] >= best[-1].value:
                    break
                rows = self._members[self._starts[group[first : first + step], None] + np.arange(size)]
                values, vectors = _decompose(laplacian, rows)
                for place in np.argsort(values, axis=None, kind="stable")[:count]:
                    which, column = divmod(place, values.shape[1])
                    vector = vectors[which, :, column].astype(np.float32)
                    best.append(Pair(float(values[which, column]), rows[which], vector))
                best = sorted(best, key=lambda pair: pair.value)[:count]
        return best


def _decompose(laplacian: Laplacian, rows: Rows) -> tuple[Doubles, Doubles]:
    count, size = rows.shape
    entries, order = laplacian.coupling[rows.ravel()].tocoo(), np.argsort(rows, axis=None)
    columns = order[np.searchsorted(rows.ravel()[order], entries.col)]
    matrices = np.zeros((count, size, size))
    if laplacian.singular:  # move the null vector to the top, or a tiny eigenvalue's vector would mix with it
        null = laplacian.ground[rows] / np.linalg.norm(laplacian.ground[rows], axis=1, keepdims=True)
        np.multiply(3 * null[:, :, None], null[:, None, :], out=matrices)
    matrices[entries.row // size, entries.row % size, columns % size] -= entries.data
    matrices[:, np.arange(size), np.arange(size)] += laplacian.diagonal[rows]
    values, vectors = in_background(lambda _: eigh(matrices)) if size > 1000 else eigh(matrices)
    return values[:, : size - laplacian.singular], vectors


@dataclass
class Eigenpairs:
    """The answer: `exact` pairs by their column, and those of a `solution`, which go to `places`.

    Either `basis` or `save` lays the vectors out and checks them, once.
    """

    graph: Graph
    laplacian: str
    values: Doubles
    facts: Evidence
    exact: dict[int, Pair]
    solution: Solution | None = None
    places: Any = ()
    _overlaps: Any = 0.0

    def basis(self) -> Basis:
        shape, threads = (self.graph.n_nodes, len(self.values)), 1
        if self.solution is None:
            vectors = np.zeros(shape, dtype=np.float32)
        else:
            from sparsebandit.kernels.runtime.threads import thread_count
            from sparsebandit.spectrum.blocks.arrays import unpack

            block, rows, self.solution = self.solution.block, self.solution.space.rows, None
            vectors, threads = unpack(block, rows, self.places, shape), thread_count()
        for column, pair in self.exact.items():
            vectors[pair.rows, column] = pair.entries
        self._overlaps = overlaps(vectors, threads)
        fix_signs(vectors, threads)
        return Basis(self.graph, self.values, vectors, self.laplacian, self._evidence())

    def save(self, path: PathLike) -> None:
        """From a cluster, a few rows at a time."""
        vectors = Pieces(np.dtype(np.float32), (self.graph.n_nodes, len(self.values)), self._pieces())
        arrays: dict[str, Any] = {"eigenvalues": self.values, **graph_arrays(self.graph), "vectors": vectors}
        save_in_pieces(path, self.laplacian, arrays, self._evidence)

    def _pieces(self) -> Iterator[Vectors]:
        n, places, first = self.graph.n_nodes, self.places, 0
        weights = sign_weights(n)
        signs = [-1 if weights[pair.rows] @ pair.entries < 0 else 1 for pair in self.exact.values()]
        if self.solution is None:
            solved = (np.zeros((min(PIECE_ROWS, n - row), 0)) for row in range(0, n, PIECE_ROWS))
        else:
            solved = self.solution.space.in_graph_order(self.solution.block, len(places), n)
        for part in solved:
            piece = np.zeros((len(part), len(self.values)), dtype=np.float32)
            piece[:, places] = part[:, : len(places)]
            for (column, (_, rows, entries)), sign in zip(self.exact.items(), signs, strict=True):
                inside = slice(*rows.searchsorted(np.array([first, first + len(piece)], rows.dtype)))
                piece[rows[inside] - first, column] = sign * entries[inside]
            self._overlaps, first = self._overlaps + overlaps(piece), first + len(piece)
            yield piece

    def _evidence(self) -> Evidence:
        orthogonality = float(np.abs(self._overlaps - np.eye(len(self.values))).max())
        if not orthogonality <= _ORTHOGONALITY:
            raise ConvergenceError(
                f"{self.facts.solver} left the vectors orthonormal only to {orthogonality:.0e}. "
                "Try another solver."
            )
        return replace(self.facts, orthogonality=orthogonality)


class Job:
    """Only the components that are `kept` get eigenvectors."""

    def __init__(
        self, graph: Graph, kind: str, k: int, tol: float, seed: int, cluster: Cluster | None
    ) -> None:
        self.graph, self.k, self.tol, self.seed, self.cluster = graph, k, tol, seed, cluster
        self.kind, self.components = choose_laplacian(graph) if kind == "auto" else kind, Components(graph)
        self.kept = self.components.worth_vectors(k) if kind == "auto" else self.components.sizes > 0
        left_out = int(self.components.sizes[~self.kept].sum())
        self._facts = partial(Evidence, orthogonality=np.nan, tol=tol, left_out=left_out)

    @cached_property
    def laplacian(self) -> Laplacian:
        """Dropped while an iterative solver, which has its own copy, needs the memory."""
        return laplacian(self.graph, self.kind)

    def run(self, solver: str) -> Eigenpairs:
        large, reason = self._large(solver, self.k)
        self._require(solver)
        nulls = self.components.null_pairs(self.laplacian, self.kept, self.k)
        if len(nulls) == self.k:
            return self._exact(nulls, "components", "there are at least k, and each has a known null vector")
        if large.any():
            try:
                return self._iterate(solver, nulls, large)
            except ConvergenceError:
                if solver != "auto" or self._cubes() > _RESCUE**3:
                    raise
                reason = "the iterative solvers gave up"
            self._require("dense")
        found = self.components.dense_pairs(self.laplacian, self.kept, self.k - len(nulls))
        return self._exact(nulls + found, "dense", reason)

    def _cubes(self) -> float:
        return float((self.components.sizes[self.kept].astype(np.float64) ** 3).sum())

    def _large(self, solver: str, k: int) -> tuple[Mask, str]:
        """The components for an iterative solver, and the reason in case there are none."""
        sizes, none = self.components.sizes, np.zeros_like(self.kept)
        large = self.kept & (sizes > _SMALL)
        if solver == "dense":
            return none, "as asked"
        if not large.any() or (solver == "auto" and self._cubes() <= memory.DENSE_NODES**3):
            return none, "the graph is small" if len(sizes) == 1 else "every component is small"
        if memory.needs_dense(int(sizes[large].sum() - large.sum()), k):
            return none, "k is a large share of the nodes"
        return large, ""

    def _require(self, solver: str) -> None:
        other = "try solver auto" if solver in ("dense", "lanczos") else "use a cluster: `scheduler=`"
        memory.require(partial(self._need, solver), self.k, "" if self.cluster else f" Or {other}.")

    def _need(self, solver: str, k: int) -> int:
        """Bytes in this process. "auto" needs enough for whichever solver it may begin with."""
        sizes, large = self.components.sizes, self._large(solver, k)[0]
        n, iterated, edges = int(sizes.sum()), int(sizes[large].sum()), self.graph.n_edges
        written_down = self.laplacian.singular and self.kept.sum() >= k
        answer = 4 * k * (3 * PIECE_ROWS if self.cluster else n - iterated * (not written_down)) + 24 * k * k
        if written_down:
            return answer
        if not iterated:
            return answer + memory.solver_memory("dense", int(sizes[self.kept].max()), 0, k)
        if self.cluster:
            return answer + memory.solver_memory("client", iterated, edges, k)
        likely = ["chebyshev", "lobpcg", "shift-invert"] if self.laplacian.singular else ["chebyshev"]
        names = likely if solver == "auto" else [solver]
        return answer + max(memory.solver_memory(name, iterated, edges, k) for name in names)

    def _exact(self, pairs: list[Pair], solver: str, reason: str) -> Eigenpairs:
        values = np.maximum([pair.value for pair in pairs], 0) * self.laplacian.unit
        facts = self._facts(solver, reason, 0, 0.0)
        return Eigenpairs(self.graph, self.kind, values, facts, dict(enumerate(pairs)))

    def _iterate(self, solver: str, nulls: list[Pair], large: Mask) -> Eigenpairs:
        # These load numba, which a small graph never needs.
        from sparsebandit.spectrum.blocks.arrays import room_to_unpack
        from sparsebandit.spectrum.blocks.problem import Problem
        from sparsebandit.spectrum.solvers.choice import SolverChoice
        from sparsebandit.spectrum.solvers.ritz import Goal

        if self.laplacian.coupling.nnz + len(self.components.labels) >= 2**31:
            raise LimitError("embed takes up to a billion edges. Keep only each node's strongest edges.")
        wanted, unit = self.k - len(nulls), self.laplacian.unit
        pairs = nulls + self.components.dense_pairs(self.laplacian, self.kept & ~large, wanted)
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        with progress.bar("eigenvectors", 1.0, bar_format=layout, miniters=0) as bar, progress.ticking(bar):
            problem = Problem.of(self.laplacian, self.components.labels, large, self.tol)
            del self.laplacian
            floor, known = problem.floor, np.array([pair.value for pair in pairs]) - problem.floor
            goal = Goal(self.k, wanted, self.tol, known, bar, room_to_unpack(self.graph.n_nodes, self.k))
            choice = SolverChoice(problem, goal, np.random.default_rng(self.seed))
            if self.cluster:
                from sparsebandit.spectrum.blocks.cluster import ClusterSpace

                choice.cluster = ClusterSpace(self.cluster, problem)
            del problem
            found, name, reason = choice.run(solver)
        values = np.concatenate([known, np.maximum(found.values[:wanted], 0)])
        order = np.argsort(values, kind="stable")
        columns = np.argsort(order)
        # Polishing can swap two nearly equal values across the k-th place. Either will do.
        count = int((columns[len(pairs) :] < self.k).sum())
        places = np.sort(columns[len(pairs) :])[:count][np.argsort(np.argsort(found.values[:count]))]
        values = values[order[: self.k]]
        values[places] = np.maximum(found.values[:count], 0)
        exact = {int(column): pair for column, pair in zip(columns, pairs, strict=False) if column < self.k}
        values = np.maximum(np.maximum.accumulate(values + floor), 0) * unit
        facts = self._facts(name, reason, found.iterations, goal.error(found.values, found.errors))
        return Eigenpairs(self.graph, self.kind, values, facts, exact, found, places)
