"""From a Laplacian to its k smallest eigenpairs: nulls written down, small components solved densely, and
the rest by an iterative solver."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import progress, resources
from sparsebandit.errors import ConvergenceError, LimitError
from sparsebandit.graph import Graph
from sparsebandit.graph.laplacian import Laplacian, choose_laplacian, laplacian
from sparsebandit.spectrum import memory
from sparsebandit.spectrum.basis import Evidence
from sparsebandit.spectrum.columns import PIECE_ROWS, fix_signs, overlaps, sign_weights
from sparsebandit.spectrum.components import Components, Pair, solve_densely
from sparsebandit.spectrum.solvers.accuracy import Goal, Solution

if TYPE_CHECKING:
    from sparsebandit.cluster import Cluster

Mask = NDArray[np.bool_]
Vectors = NDArray[np.float32]

_SMALL = 64  # nodes: a component that is always solved densely
_RESCUE = 6000  # nodes: the components of a graph that "auto" solves densely when all else has failed
_ORTHOGONALITY = 1e-4


@dataclass
class Eigenpairs:
    """The answer: `exact` pairs by their column, and those of a `solution`, which go to `places`.

    Either `vectors` or `pieces` lays the vectors out, once. Then `evidence` checks them.
    """

    values: NDArray[np.float64]
    n_nodes: int
    laplacian: str
    facts: Evidence
    exact: dict[int, Pair]
    solution: Solution | None = None
    places: Any = None
    _overlaps: Any = 0.0

    def vectors(self) -> Vectors:
        shape, threads = (self.n_nodes, len(self.values)), 1
        if self.solution is None:
            vectors = np.zeros(shape, dtype=np.float32)
        else:
            from sparsebandit.kernels.runtime.threads import thread_count
            from sparsebandit.spectrum.blocks.unpacking import unpack

            block, rows, self.solution = self.solution.block, self.solution.space.rows, None
            vectors, threads = unpack(block, rows, self.places, shape), thread_count()
        for column, pair in self.exact.items():
            vectors[pair.rows, column] = pair.entries
        self._overlaps = overlaps(vectors, threads)
        fix_signs(vectors, threads)
        return vectors

    def pieces(self) -> Iterator[Vectors]:
        """Consecutive rows, fetched from a cluster."""
        weights, first = sign_weights(self.n_nodes), 0
        signs = {
            column: -1 if weights[pair.rows] @ pair.entries < 0 else 1 for column, pair in self.exact.items()
        }
        if self.solution is None:
            sizes = np.diff(np.append(np.arange(0, self.n_nodes, PIECE_ROWS), self.n_nodes))
            solved, places = (np.zeros((size, 0)) for size in sizes), []
        else:
            places = self.places
            solved = self.solution.space.in_graph_order(self.solution.block, len(places), self.n_nodes)
        for part in solved:
            piece = np.zeros((len(part), len(self.values)), dtype=np.float32)
            piece[:, places] = part[:, : len(places)]
            for column, pair in self.exact.items():
                inside = slice(
                    *pair.rows.searchsorted(np.array([first, first + len(piece)], pair.rows.dtype))
                )
                piece[pair.rows[inside] - first, column] = signs[column] * pair.entries[inside]
            self._overlaps, first = self._overlaps + overlaps(piece), first + len(piece)
            yield piece

    def evidence(self) -> Evidence:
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
        self, graph: Graph, kind: str, k: int, tol: float, seed: int, cluster: Cluster | None = None
    ) -> None:
        self.graph, self.k, self.tol, self.seed, self.cluster = graph, k, tol, seed, cluster
        self.kind, self.components = choose_laplacian(graph) if kind == "auto" else kind, Components(graph)
        self.kept = self.components.worth_vectors(k) if kind == "auto" else self.components.sizes > 0

    @cached_property
    def laplacian(self) -> Laplacian:
        """Dropped while an iterative solver, which has its own copy, needs the memory."""
        matrix = laplacian(self.graph, self.kind)
        self._unit = matrix.unit
        return matrix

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
        found = solve_densely(self.laplacian, self.components, self.kept, self.k - len(nulls))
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
        hint = (
            " Or try solver auto." if solver in ("dense", "lanczos") else " Or use a cluster: `scheduler=`."
        )
        free = resources.available_memory()
        memory.require(lambda k: self._need(solver, k), self.k, free, "" if self.cluster else hint)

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
        return self._answer(np.array([pair.value for pair in pairs]), dict(enumerate(pairs)), solver, reason)

    def _iterate(self, solver: str, nulls: list[Pair], large: Mask) -> Eigenpairs:
        # These load numba, which a small graph never needs.
        from sparsebandit.spectrum.blocks.problem import Problem
        from sparsebandit.spectrum.blocks.unpacking import room_to_unpack
        from sparsebandit.spectrum.solvers.choice import SolverChoice

        if self.laplacian.coupling.nnz + len(self.components.labels) >= 2**31:
            raise LimitError("embed takes up to a billion edges. Keep only each node's strongest edges.")
        wanted = self.k - len(nulls)
        pairs = nulls + solve_densely(self.laplacian, self.components, self.kept & ~large, wanted)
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
        values, error = np.maximum.accumulate(values + floor), goal.error(found.values, found.errors)
        answer = self._answer(values, exact, name, reason, found.iterations, error)
        return replace(answer, solution=found, places=places)

    def _answer(
        self,
        values: NDArray[np.float64],
        exact: dict[int, Pair],
        solver: str,
        reason: str,
        iterations: int = 0,
        error: float = 0.0,
    ) -> Eigenpairs:
        left_out = int(self.components.sizes[~self.kept].sum())
        facts = Evidence(solver, reason, iterations, error, np.nan, self.tol, left_out)
        return Eigenpairs(np.maximum(values, 0) * self._unit, self.graph.n_nodes, self.kind, facts, exact)
