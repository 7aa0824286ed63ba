"""Block Lanczos on (M - shift)^-1: for roads, trees and other graphs with small separators.

With (M - shift)^-1 = G G', the matrix K = G'G has the same eigenvalues, and G maps its eigenvectors to
M's. In K's coordinates a smooth vector lies almost wholly on the separators, which are eliminated last.
Keeping only those is Guyan's static condensation. With its mass matrix lumped onto the diagonal, a step
needs only their part of the factor. With m of them, eigenvalue number k is off by a share of roughly k / m,
and one product with the whole of K squares that error.
"""

from dataclasses import replace

import numpy as np

from sparsebandit.spectrum import memory
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import PANEL, Block, Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Problem, Space
from sparsebandit.spectrum.solvers import lobpcg, ritz
from sparsebandit.spectrum.solvers.factor import Factoriser, Inverse
from sparsebandit.spectrum.solvers.ritz import ABSOLUTE, Goal, Solution, Stalled

MAX_SHIFTS, MAX_PRODUCTS = 12, 50_000
_ATTEMPTS = 3  # each after one more inverse iteration, which is far cheaper than LOBPCG


class Condensation:
    """K between `size` of its coordinates, with M's null vectors projected out."""

    def __init__(self, problem: Problem, inverse: Inverse, size: int, rng: np.random.Generator) -> None:
        self.problem, self.inverse, self._trunk = problem, inverse, inverse
        kept, mass = np.ones(problem.n, dtype=np.bool_), np.ones(problem.n)
        if size < problem.n:  # keep the coordinates on which smooth random vectors are largest
            with problem.spare() as panel:
                problem.randomise(panel, ritz.random_keys(rng, 1)[0])
                inverse.forward(panel)
                self._multiply(panel)
                panel /= max(panel.max(), -panel.min())
                weights = np.einsum("ij,ij->i", panel, panel).astype(np.float64)
                trunk = inverse.trunk(weights, size)
                # A long strip is eliminated from its ends, and has no such coordinates.
                if memory.is_large(problem.n) or weights[trunk].sum() > 0.98 * weights.sum():
                    kept, self._trunk = trunk, inverse.on(trunk)
                    mass = inverse.lumped_mass(trunk, problem.ground, panel)
        self._kept, self._labels, self.size = np.flatnonzero(kept), problem.labels[kept], len(mass)
        self._roots, null = np.sqrt(mass).astype(np.float32)[:, None], np.sqrt(mass) * problem.ground[kept]
        self._null = null / np.sqrt(np.bincount(self._labels, null**2))[self._labels]

    def __call__(self, short: Panel) -> None:
        """Multiply in place."""
        self._trunk.backward(short)
        short *= self._roots
        if self.problem.nulls:
            arrays.deflate(short, self._labels, self._null, self.problem.nulls)
        short *= self._roots
        self._trunk.forward(short)

    def expanded(self, short: Block, values: Doubles, reserve: int) -> Block:
        """G K times Ritz vectors with these `values` of M: its approximate eigenvectors, of length near 1."""
        block = arrays.new_block(len(short), self.problem.n, reserve)
        scales = ((values - self.inverse.shift) ** 1.5).astype(np.float32).reshape(-1, 1, PANEL)

        def expand(problem: Problem, panel: Panel, coordinates: Panel, precondition: Inverse) -> None:
            arrays.cells(panel)[self._kept] = arrays.cells(coordinates)
            self._multiply(panel)
            precondition.backward(panel)
            problem.deflate(panel)

        short *= scales
        Space(self.problem).write(expand, block, short, precondition=self.inverse)
        return block

    def _multiply(self, panel: Panel) -> None:
        self.inverse.backward(panel)
        self.problem.deflate(panel)
        self.inverse.forward(panel)


class Krylov:
    """An orthonormal basis of `size` panels and one more, with the inverse's projection on it."""

    def __init__(self, operator: Condensation, goal: Goal, rng: np.random.Generator) -> None:
        self.operator, self._rng = operator, rng
        self._shift, self._nulls = operator.inverse.shift, operator.problem.nulls
        room = min(memory.krylov_panels(goal.wanted), (operator.size - self._nulls) // PANEL - 1)
        self._basis = arrays.new_block(room, operator.size)
        self._projection = np.zeros((room * PANEL, room * PANEL))
        self.size = 0
        arrays.randomise(self._basis[0], ritz.random_keys(rng, 1)[0])
        operator(self._basis[0])
        self._orthonormalise()

    def run(self, goal: Goal, may_move: bool) -> float | None:
        """Grow until the goal is met or room runs out; or return a better shift, if this one is poor."""
        needed = arrays.panels_for(goal.wanted)
        due = min(needed + 3 + needed // 2, len(self._basis) - 1)
        while self.size < len(self._basis) - 1:
            self._grow()
            if self.size < due:
                continue
            due = min(self.size + 1 + self.size // 24, len(self._basis) - 1)
            self._estimate(goal.wanted)
            if may_move and (better := self._better_shift(goal)) is not None:
                return better
            if goal.met(self.values, 1.5 * self.errors):
                break
        return None

    def _grow(self) -> None:
        self.size = size = self.size + 1
        new, end = self._basis[size : size + 1], size * PANEL
        arrays.copy(new[0], self._basis[size - 1])
        self.operator(new[0])
        # Nearly all the overlap is with the last two panels. Without it, one pass over the rest is enough.
        recent = arrays.project_out(self._basis[max(size - 2, 0) : size], new)
        overlap = self._orthonormalise()
        overlap[-len(recent) :] += recent
        self._projection[:end, end - PANEL : end] = overlap

    def _orthonormalise(self) -> Doubles:
        """Make the newest panel orthonormal to all. It was basis @ result + itself @ `_coupling`."""
        basis, new = self._basis[: self.size], self._basis[self.size : self.size + 1]
        total, self._coupling = np.zeros((self.size * PANEL, PANEL)), np.eye(PANEL)
        for attempt in range(8):
            overlap = arrays.project_out(basis, new) if self.size else total
            total = total + overlap @ self._coupling
            sizes, turn = np.linalg.eigh(arrays.inner(new, new))
            largest = max(sizes[-1], (overlap**2).sum(axis=0).max(), 1.0 if attempt else 1e-30)
            lengths = np.sqrt(np.maximum(sizes, 1e-6 * largest))
            arrays.combine(new, turn / lengths, new)
            self._coupling = (turn * lengths).T @ self._coupling
            if sizes[0] > 3e-3 * largest and (attempt or self.size):
                return total
            if attempt:  # the space is invariant, as on stars and cliques: go on from random vectors
                lost = np.flatnonzero(sizes < 1e-6 * largest)
                noise = self._rng.standard_normal((self.operator.size, len(lost)), dtype=np.float32)
                new[0][:, lost], self._coupling[lost] = noise / np.sqrt(self.operator.size), 0
        raise Stalled("its vectors stayed dependent")

    def _estimate(self, wanted: int) -> None:
        end, count = self.size * PANEL, memory.ritz_panels(wanted) * PANEL
        inverted, turn = np.linalg.eigh(self._projection[:end, :end], UPLO="U")
        inverted = np.maximum(inverted[::-1], 1e-9 * inverted[-1])
        self._turn = turn[:, ::-1][:, :count]
        relative = np.linalg.norm(self._coupling @ self._turn[-PANEL:], axis=0) / inverted[:count]
        gaps = 1 - inverted[min(count + PANEL, end - 1)] / inverted[:count]
        self.values = self._shift + 1 / inverted[:count]
        self.errors = relative**2 / np.maximum(np.maximum(gaps, relative), 1e-30) / inverted[:count]
        self.errors[wanted:] = 0  # the count of eigenvalues will speak for these

    def _better_shift(self, goal: Goal) -> float | None:
        """Far below the eigenvalues, a shift does not separate them. Too near, float32 sees only λ_1."""
        lowest = 0.0 if self._nulls else float(self.values[0])
        gap, spread = lowest - self._shift, float(self.values[goal.wanted - 1]) - lowest
        if gap < 2e-4 * spread:
            return lowest - 0.02 * spread
        if gap < max(2 * spread, 10 * ABSOLUTE) or goal.met(self.values, 1.5 * self.errors + 1e-6 * gap):
            return None
        doubt = 0.0 if self._nulls else 2 * float(self.errors[0])
        return lowest - min(max(0.05 * spread, doubt, 1e-4 * gap, ABSOLUTE), gap / 2)

    def finish(self) -> Block:
        """Turn the basis into the Ritz vectors of `values`."""
        basis, panels = self._basis, len(self.values) // PANEL
        del self._basis
        arrays.combine(basis[: self.size], self._turn, basis[:panels])
        return arrays.resized(basis, panels, shrink=True)


def solve(factoriser: Factoriser, goal: Goal, rng: np.random.Generator) -> Solution:
    problem, space = factoriser.problem, Space(factoriser.problem)
    krylov, steps = _lanczos(factoriser, goal, rng)
    inverse, short = krylov.operator.inverse, krylov.finish()
    converged = goal.met(krylov.values, krylov.errors)
    # The count needs a second factor, so it is taken before the long vectors exist.
    point = _widest_gap(krylov.values[goal.wanted - 1 :][:5])
    count = factoriser.count_below(point) if converged else None
    panels, room = memory.lobpcg_panels(problem.n, goal.wanted)
    block = krylov.operator.expanded(short, krylov.values, max(room * problem.n * PANEL, goal.reserve))
    del short
    for attempt in range(_ATTEMPTS if converged else 0):
        if attempt:
            space.update(lobpcg.preconditioned, block, precondition=inverse)
        values = ritz.rayleigh_ritz(space, block, krylov.values[0], rng)
        values, sizes = ritz.residuals(space, block, values, inverse.forward)
        # Lanczos sees neither what was condensed away nor the rounding in the factor. The exact matrix does.
        if krylov.operator.size < problem.n:
            errors = _temple_bounds(values - inverse.shift, sizes, goal.wanted)
        else:
            errors = krylov.errors + np.maximum(values - krylov.values, 0)
        if goal.met(values, errors):
            counted = point >= goal.threshold(values) and count == problem.nulls + (values < point).sum()
            if counted or _complete(factoriser, goal, values):
                return Solution(values, errors, block, space, steps + attempt)
            break
    # A Krylov space holds at most 16 copies of an eigenvalue. A block as wide as the answer has room for all.
    found = len(block)
    block = arrays.resized(block, panels)
    for panel, key in zip(block[found:], ritz.random_keys(rng, panels), strict=False):
        problem.randomise(panel, key)
        inverse(panel)
    solution = lobpcg.refine(space, goal, block, inverse, inverse.shift, rng)
    return replace(solution, iterations=steps + solution.iterations)


def _lanczos(factoriser: Factoriser, goal: Goal, rng: np.random.Generator) -> tuple[Krylov, int]:
    """A Krylov space with unchecked Ritz pairs, and the steps that it took with all shifts."""
    problem = factoriser.problem
    inverse, steps = _first_inverse(factoriser, goal), 0
    for attempt in range(MAX_SHIFTS):
        size = memory.condensed_size(problem.n, goal.wanted)
        krylov = Krylov(Condensation(problem, inverse, size, rng), goal, rng)
        better = krylov.run(goal, may_move=attempt < MAX_SHIFTS - 1)
        steps += krylov.size
        if better is None:
            break
        inverse = _move(factoriser, inverse, better)
    return krylov, steps


def _temple_bounds(values: Doubles, sizes: Doubles, wanted: int) -> Doubles:
    """Errors of shifted Ritz values, from their residuals in the inverse's norm and the gap above them."""
    relative = sizes / np.sqrt(values)
    bounds = values * relative**2 / np.maximum(np.maximum(1 - values / values[-1], relative), 1e-30)
    bounds[wanted:] = 0
    return bounds


def _widest_gap(marks: Doubles) -> float:
    """Its middle. A count is taken far from any Ritz value, whose eigenvalue might be on the other side."""
    widest = int(np.diff(marks).argmax())
    return float(marks[widest : widest + 2].mean())


def _first_shift(problem: Problem, goal: Goal) -> float:
    """A few hundredths of λ_k below zero, if the eigenvalues grow as they do in the plane."""
    return -0.02 * float(problem.diagonal.mean()) * max(goal.wanted, PANEL) / problem.n


def _first_inverse(factoriser: Factoriser, goal: Goal) -> Inverse:
    if (inverse := factoriser.inverse(_first_shift(factoriser.problem, goal))) is None:
        raise Stalled("its shifted matrix was not positive definite")
    return inverse


def _move(factoriser: Factoriser, inverse: Inverse, better: float) -> Inverse:
    """Factorise at `better`, or as near to it as stays below every eigenvalue."""
    shifts = (better + retreat * (inverse.shift - better) for retreat in (0.0, 0.01, 0.1, 0.5))
    return next(filter(None, map(factoriser.inverse, shifts)), inverse)


def _complete(factoriser: Factoriser, goal: Goal, values: Doubles) -> bool:
    """Whether every eigenvalue that matters has its Ritz value. Small residuals cannot show that."""
    low = goal.threshold(values)
    if low <= 0:
        return True
    high = low + 0.75 * goal.allowed(values)
    point = _widest_gap(np.concatenate([[low], values[(low < values) & (values < high)], [high]]))
    return factoriser.count_below(point) == factoriser.problem.nulls + int((values < point).sum())


def solve_by_arpack(
    problem: Problem, factoriser: Factoriser | None, goal: Goal, rng: np.random.Generator
) -> Solution:
    """SciPy's Lanczos, one vector at a time: on the inverse where there is a factor, else on 2 - M.

    It drops copies of repeated eigenvalues without notice, so its vectors only start the block iteration,
    which finds what is missing and otherwise ends at once.
    """
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    problem = factoriser.problem if factoriser else problem
    pole = _first_shift(problem, goal)
    matrix, panel, products = problem.as_scipy(), arrays.new_block(1, problem.n)[0], 0

    def jacobi(x: Panel) -> Doubles:
        b = x.copy()
        return arrays.dots(b, np.divide(b, (problem.diagonal - pole).astype(np.float32)[:, None], out=x))

    precondition = _first_inverse(factoriser, goal) if factoriser else jacobi

    def operator(x: Doubles) -> Doubles:
        nonlocal products
        products += 1
        if products > MAX_PRODUCTS:
            raise Stalled(f"it did not converge in {MAX_PRODUCTS:,} products")
        if factoriser:
            panel[:, 0] = x
            precondition(panel)
        y = panel[:, 0].astype(np.float64) if factoriser else 2 * x - matrix @ x
        if problem.nulls:
            y -= problem.ground * np.bincount(problem.labels, problem.ground * y)[problem.labels]
        return y

    panels = memory.block_panels(goal.wanted)
    count, start = panels * arrays.PANEL, operator(rng.standard_normal(problem.n))
    linear = LinearOperator(matrix.shape, operator, dtype=np.float64)
    try:
        vectors = eigsh(linear, count, which="LA", v0=start, tol=goal.tol * (1 if factoriser else 0.01))[1]
    except ArpackError as error:
        raise Stalled(f"ARPACK failed ({error})") from error
    block = arrays.new_block(panels, problem.n)
    arrays.pack(vectors, block)
    del vectors
    solution = lobpcg.refine(Space(problem), goal, block, precondition, pole, rng)
    return replace(solution, iterations=products + solution.iterations)
