"""An algebraic multigrid preconditioner: pyamg's aggregates, and a cycle on 16 vectors at a time.

Its small levels also give the rough eigenvectors from which LOBPCG starts. Each has the pencil
(matrix, mass): the graph's problem, restricted to that level's functions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from pyamg.aggregation import fit_candidates, standard_aggregation
from pyamg.strength import classical_strength_of_connection
from scipy import sparse

from sparsebandit.spectrum.blocks import arrays, sparse_kernels
from sparsebandit.spectrum.blocks.arrays import PANEL, Block, Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Problem, unsigned
from sparsebandit.spectrum.solvers import ritz
from sparsebandit.spectrum.solvers.accuracy import Stalled

_COARSEST = 2000  # rows that are solved densely
_SMALL = 250  # a level this many times smaller than the graph costs little to find eigenvectors on
_DESCENT_STEPS = 3
_EXTRA = 1e-6  # of the diagonal, which keeps a rounded matrix positive definite


@dataclass(frozen=True)
class _Level:
    matrix: tuple[Any, ...]
    up: tuple[Any, ...]
    raised: float
    """About how far `_EXTRA` raises the low eigenvalues."""


def _csr(matrix: Any) -> tuple[Any, ...]:
    matrix = sparse.csr_array(matrix)
    return unsigned(matrix.indptr), unsigned(matrix.indices), matrix.data.astype(np.float32)


def _prolongation(matrix: sparse.csr_array, ground: Doubles) -> tuple[sparse.csr_array, Doubles]:
    """From the next level to this one, and the next level's ground vector."""
    # An edge is strong relative to both its ends, or a dangling cluster, which carries an eigenvector of its
    # own, would join the hub that it hangs from.
    scale = sparse.diags_array(1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-150)))
    counts = np.diff(matrix.indptr)
    threshold = 0.8 if counts.std() > 0.7 * counts.mean() else 0.1
    aggregates = standard_aggregation(
        classical_strength_of_connection(scale @ matrix @ scale, theta=threshold)
    )[0]
    tentative, coarse_ground = fit_candidates(aggregates, ground[:, None])
    tentative = sparse.csr_array(tentative)
    damping = 4 / 3 / np.maximum(abs(matrix).sum(axis=1), 1e-300)
    smoothed = sparse.csr_array(tentative - sparse.diags_array(damping) @ (matrix @ tentative))
    # Smoothing spreads a hub over all its neighbours' aggregates, and the coarse matrix then fills in.
    reach = np.diff(smoothed.indptr).astype(np.float64)
    fill = min(reach**2 @ np.diff(matrix.indptr), float(tentative.shape[1]) ** 2)
    cheap = fill <= 25 * matrix.nnz and reach @ np.diff(matrix.indptr) <= 12 * matrix.nnz
    return smoothed if cheap else tentative, coarse_ground.ravel()


class Multigrid:
    """Approximates (M + gap)^-1, with a gap well below the eigenvalue number `columns`."""

    def __init__(self, problem: Problem, columns: int, key: np.uint64) -> None:
        self._levels: list[_Level] = []
        rng = np.random.default_rng(key)
        matrix, ground, mass = problem.as_scipy(), problem.ground, None
        small = []
        while not self._levels or matrix.shape[0] > _COARSEST:
            up, ground = _prolongation(matrix, ground)
            if _SMALL * matrix.shape[0] < problem.n:
                small.append((len(self._levels), matrix, mass, up))
            if up.shape[1] > 0.9 * up.shape[0]:
                raise Stalled("the graph would not coarsen")
            down, diagonal = sparse.csr_array(up.T), matrix.diagonal()
            off = _csr(sparse.diags_array(diagonal) - matrix) if self._levels else problem.rounded[:3]
            safe = (diagonal * (1 + _EXTRA) + 1e-14).astype(np.float32)
            raised = _EXTRA * diagonal.sum() / (problem.n if mass is None else mass.trace())
            self._levels.append(_Level((*off, safe), _csr(up), raised))
            matrix, mass = down @ (matrix @ up), down @ (up if mass is None else mass @ up)
        self._inverse, self.gap, modes = _coarsest(problem, matrix, mass, columns + problem.nulls, rng)
        self._workspaces: list[list[Block]] = []
        for depth, matrix, mass, up in reversed(small):
            modes = _by_descent(matrix, mass, up @ modes, partial(self, depth=depth))
        self._modes = modes[:, problem.nulls : problem.nulls + columns].astype(np.float32)
        self._above_modes = self._levels[: len(self._levels) - len(small)]

    def __call__(self, b: Panel, out: Panel, depth: int = 0) -> None:
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            sizes = [*(len(level.up[0]) - 1 for level in self._levels[1:]), len(self._inverse)]
            workspace = [arrays.new_block(2, size) for size in sizes]
        self._cycle(depth, workspace, b, out)
        self._workspaces.append(workspace)

    def _cycle(self, depth: int, workspace: list[Block], b: Panel, x: Panel) -> None:
        """`workspace[depth]` holds the next level's right-hand side and solution."""
        if depth == len(self._levels):
            x[:] = self._inverse @ b
            return
        level, (coarse_b, coarse_x) = self._levels[depth], workspace[depth]
        x.fill(0)
        sweeps = (1, -1) if depth else (1,)  # the finest level is most of the cost
        for step in sweeps:
            sparse_kernels.relax(level.matrix, b, x, step)
        for _ in range(self._visits(depth)):
            coarse_b.fill(0)
            sparse_kernels.restrict(level.matrix, level.up, b, x, coarse_b)
            self._cycle(depth + 1, workspace, coarse_b, coarse_x)
            sparse_kernels.transfer(level.up, coarse_x, x)
        for step in reversed(sweeps):
            sparse_kernels.relax(level.matrix, b, x, -step)

    def _visits(self, depth: int) -> int:
        """A V-cycle weakens with each level. Where the next is cheap, two visits (a W-cycle) stop that.

        If this level's eigenvalues are raised past the gap, as on a long strip, the second would overshoot.
        """
        if not 0 < depth < len(self._levels) - 1 or self._levels[depth].raised > self.gap:
            return 1
        here, below = (len(level.matrix[1]) for level in self._levels[depth : depth + 2])
        return 2 if 4 * below < here else 1

    def guess(self, place: int, out: Panel) -> bool:
        """Write panel number `place` of a small level's eigenvectors, if it has so many."""
        x = np.ascontiguousarray(self._modes[:, place * PANEL : (place + 1) * PANEL])
        if x.shape[1] < PANEL:
            return False
        out.fill(0)
        for depth, level in reversed(list(enumerate(self._above_modes))):
            coarse, x = x, arrays.new_block(1, len(level.up[0]) - 1)[0] if depth else out
            sparse_kernels.transfer(level.up, coarse, x)
        return True


def _coarsest(
    problem: Problem, matrix: Any, mass: Any, count: int, rng: np.random.Generator
) -> tuple[Doubles, float, Doubles]:
    """The dense inverse of matrix + gap mass, the gap, and rough eigenvectors for the lowest `count`."""
    n = matrix.shape[0]
    mass = mass + 1e-9 * sparse.eye_array(n)
    if n > 2 * count:
        gap = max(0.03 * float(np.median(matrix.diagonal() / mass.diagonal())) * count / n, 1e-12)
    else:  # the level is too small to tell where eigenvalue number `count` lies
        gap = 0.03 * float(problem.diagonal.mean()) * count / problem.n
    inverse = scipy.linalg.inv((matrix + gap * mass).toarray())
    return inverse, gap, _by_inverse_iteration(matrix, mass, inverse, count, rng)


def _by_inverse_iteration(
    matrix: Any, mass: Any, inverse: Doubles, count: int, rng: np.random.Generator
) -> Doubles:
    """The lowest `count` eigenvectors and half as many again, which may be out of order."""
    vectors = rng.standard_normal((len(inverse), min(3 * count // 2, len(inverse))))
    for _ in range(5):
        vectors = np.linalg.qr(inverse @ (mass @ vectors))[0]
    return vectors @ scipy.linalg.eigh(vectors.T @ (matrix @ vectors), vectors.T @ (mass @ vectors))[1]


def _by_descent(
    matrix: Any, mass: Any, guess: Doubles, precondition: Callable[[Panel, Panel], None]
) -> Doubles:
    """Improve a coarser level's eigenvectors by preconditioned steepest descent.

    A level of a few hundred rows orders them wrongly, and one that is left out takes many sweeps over the
    whole graph to appear.
    """
    rows, count = guess.shape
    residuals, corrections = (arrays.new_block(arrays.panels_for(count), rows) for _ in range(2))
    values, vectors = _lowest(matrix, mass, guess, count)
    for _ in range(_DESCENT_STEPS):
        arrays.pack(matrix @ vectors - mass @ vectors * values, residuals)
        for residual, correction in zip(residuals, corrections, strict=True):
            precondition(residual, correction)
        values, vectors = _lowest(matrix, mass, np.hstack([vectors, *corrections]), count)
    return vectors


def _lowest(matrix: Any, mass: Any, space: Doubles, count: int) -> tuple[Doubles, Doubles]:
    """Up to `count` Ritz pairs from the span of the columns, which may be dependent or zero."""
    values, turn = ritz.small_problem(space.T @ (mass @ space), space.T @ (matrix @ space), least=1e-9)
    return values[:count], space @ turn[:, :count]
