"""An algebraic multigrid preconditioner: pyamg's aggregates, and a cycle on 16 vectors at a time.

pyamg's own cycle takes one vector, and keeps several copies of it. This one works in place. With a level's
matrix D - L - L', a forward Gauss-Seidel sweep from zero leaves the residual L'x (Eisenstat). So with the
prolongation P, one matrix L P both restricts that and feeds the correction to the backward sweep.

The small levels also give the rough eigenvectors from which LOBPCG starts. Each has the pencil
(matrix, mass): the graph's problem, restricted to that level's functions.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from pyamg.aggregation import fit_candidates, standard_aggregation
from pyamg.strength import classical_strength_of_connection
from scipy import sparse

from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.simd import add_product, load, store, zeros
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import PANEL, Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Csr, Problem, multiply_rows, unsigned
from sparsebandit.spectrum.solvers import ritz
from sparsebandit.spectrum.solvers.ritz import Stalled

_COARSEST = 2000  # rows that are solved densely
_SMALL = 250  # a level this many times smaller than the graph costs little to find eigenvectors on
_DESCENT_STEPS = 3
_EXTRA = 1e-6  # of the diagonal, which keeps a rounded matrix positive definite


@kernel
def _descend(upper: Csr, link: Csr, scales: Panel, x: Panel, coarse: Panel, sizes: Doubles) -> None:
    """Sweep forwards over the right-hand side x, restrict its residual into `coarse`, and sum x'D x."""
    total = zeros(sizes)
    for i in range(np.uint64(len(x))):
        known = load(x, i)
        solved = add_product(zeros(x), scales[i], known)
        store(x, i, solved)
        total = add_product(total, known, solved)
        for p in range(upper[0][i], upper[0][i + np.uint64(1)]):
            store(x, upper[1][p], add_product(load(x, upper[1][p]), upper[2][p], known))
        for p in range(link[0][i], link[0][i + np.uint64(1)]):
            store(coarse, link[1][p], add_product(load(coarse, link[1][p]), link[2][p], known))
    store(sizes, 0, total)


@kernel
def _ascend(upper: Csr, link: Csr, x: Panel, coarse: Panel) -> None:
    """Add the coarse correction, and sweep backwards."""
    for i in range(len(x) - 1, -1, -1):
        total = load(x, i)
        for p in range(link[0][i], link[0][i + 1]):
            total = add_product(total, link[2][p], load(coarse, link[1][p]))
        for p in range(upper[0][i], upper[0][i + 1]):
            total = add_product(total, upper[2][p], load(x, upper[1][p]))
        store(x, i, total)


def _csr(matrix: Any, divisors: Any = 1.0) -> Csr:
    matrix = sparse.csr_array(matrix)
    weights = matrix.data / np.repeat(np.broadcast_to(divisors, matrix.shape[0]), np.diff(matrix.indptr))
    return unsigned(matrix.indptr), unsigned(matrix.indices), weights.astype(np.float32)


class _Level:
    """`upper` is L' and `link` is L P, both over D.

    A V-cycle weakens with each level, and two visits (a W-cycle) stop that. They need the `matrix`, which is
    kept if it has far fewer entries than the level `above`.
    """

    def __init__(self, matrix: sparse.csr_array, mass: Any, up: sparse.csr_array, above: int) -> None:
        diagonal, upper = matrix.diagonal(), -sparse.triu(matrix, 1, format="csr")
        safe = diagonal * (1 + _EXTRA) + 1e-14
        self.scales, self.coarse_rows = (1 / safe).astype(np.float32), up.shape[1]
        self.upper, self.link = _csr(upper, safe), _csr(upper.T.tocsr() @ up, safe)
        self.matrix, self.raised = None, 0.0
        if 4 * upper.nnz < above:
            self.matrix = *_csr(sparse.diags_array(diagonal) - matrix), safe.astype(np.float32)
            self.raised = _EXTRA * diagonal.sum() / mass.trace()  # the low eigenvalues, by about this much


def _prolongation(matrix: sparse.csr_array, ground: Doubles) -> tuple[sparse.csr_array, Doubles]:
    """From the next level to this one, and the next level's ground vector."""
    # An edge is strong relative to both its ends, or a dangling cluster, which carries an eigenvector of its
    # own, would join the hub that it hangs from.
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-150))
    counts = np.diff(matrix.indptr)
    threshold = 0.8 if counts.std() > 0.7 * counts.mean() else 0.1
    scaled = matrix.copy()
    scaled.data *= np.repeat(scale, counts) * scale[matrix.indices]
    aggregates = standard_aggregation(classical_strength_of_connection(scaled, theta=threshold))[0]
    del scaled
    tentative, coarse_ground = fit_candidates(aggregates, ground[:, None])
    tentative = sparse.csr_array(tentative)
    damping = 4 / 3 / np.maximum(abs(matrix).sum(axis=1), 1e-300)
    smoothed = sparse.csr_array(tentative - sparse.diags_array(damping) @ (matrix @ tentative))
    # Smoothing spreads a hub over all its neighbours' aggregates, and the coarse matrix then fills in.
    reach = np.diff(smoothed.indptr).astype(np.float64)
    fill = min(reach**2 @ counts, float(tentative.shape[1]) ** 2)
    cheap = fill <= 25 * matrix.nnz and reach @ counts <= 12 * matrix.nnz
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
            above = len(self._levels[-1].upper[1]) if self._levels else 0
            self._levels.append(_Level(matrix, mass, up, above))
            down = sparse.csr_array(up.T)
            matrix, mass = down @ (matrix @ up), down @ (up if mass is None else mass @ up)
        self._inverse, self.gap, modes = _coarsest(problem, matrix, mass, columns + problem.nulls, rng)
        for depth, matrix, mass, up in reversed(small):
            modes = _by_descent(matrix, mass, up @ modes, partial(self, depth=depth))
        self._modes = modes[:, problem.nulls : problem.nulls + columns].astype(np.float32)
        self._above_modes = self._levels[: len(self._levels) - len(small)]

    def __call__(self, x: Panel, depth: int = 0) -> Doubles:
        """Turn each column b into T b, and return b'T b."""
        if depth == len(self._levels):
            sizes = np.einsum("ij,ij->j", x, solved := self._inverse @ x)
            x[:] = solved
            return sizes
        level = self._levels[depth]
        if not level.matrix or level.raised > self.gap:  # as on a long strip: a second visit would overshoot
            return self._cycle(x, depth)
        residual, factors = x.copy(), arrays.factors(np.float32, -1, 0, 1)
        sizes = self._cycle(x, depth)
        multiply_rows(0, len(x), level.matrix, factors, x, residual, residual, 0)
        sizes += arrays.dots(x, residual)
        self._cycle(residual, depth)
        x += residual
        return sizes

    def _cycle(self, x: Panel, depth: int) -> Doubles:
        level, sizes = self._levels[depth], np.empty(PANEL)
        coarse = arrays.new_block(1, level.coarse_rows)[0]
        _descend(level.upper, level.link, level.scales, x, coarse, sizes)
        sizes += self(coarse, depth + 1)
        _ascend(level.upper, level.link, x, coarse)
        return sizes

    def guess(self, place: int, out: Panel) -> bool:
        """Write panel number `place` of a small level's eigenvectors, if it has so many."""
        x = np.ascontiguousarray(self._modes[:, place * PANEL : (place + 1) * PANEL])
        if x.shape[1] < PANEL:
            return False
        out.fill(0)
        for depth, level in reversed(list(enumerate(self._above_modes))):
            coarse, x = x, arrays.new_block(1, len(level.scales))[0] if depth else out
            _ascend(level.upper, level.link, x, coarse)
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
    modes = rng.standard_normal((n, min(3 * count // 2, n)))  # the extra ones may be out of order
    for _ in range(5):
        modes = np.linalg.qr(inverse @ (mass @ modes))[0]
    return inverse, gap, modes @ scipy.linalg.eigh(modes.T @ (matrix @ modes), modes.T @ (mass @ modes))[1]


def _by_descent(matrix: Any, mass: Any, guess: Doubles, precondition: Callable[[Panel], Any]) -> Doubles:
    """Improve a coarser level's eigenvectors by preconditioned steepest descent.

    A level of a few hundred rows orders them wrongly, and one that is left out takes many sweeps over the
    whole graph to appear.
    """
    rows, count = guess.shape
    corrections = arrays.new_block(arrays.panels_for(count), rows)
    values, vectors = _lowest(matrix, mass, guess, count)
    for _ in range(_DESCENT_STEPS):
        arrays.pack(matrix @ vectors - mass @ vectors * values, corrections)
        for panel in corrections:
            precondition(panel)
        values, vectors = _lowest(matrix, mass, np.hstack([vectors, *corrections]), count)
    return vectors


def _lowest(matrix: Any, mass: Any, space: Doubles, count: int) -> tuple[Doubles, Doubles]:
    """Up to `count` Ritz pairs from the span of the columns, which may be dependent or zero."""
    values, turn = ritz.small_problem(space.T @ (mass @ space), space.T @ (matrix @ space), least=1e-9)
    return values[:count], space @ turn[:, :count]
