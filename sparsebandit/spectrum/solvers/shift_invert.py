"""Block Lanczos on (M - shift)^-1: for roads, trees and other graphs with small separators."""

from dataclasses import replace

import numpy as np

from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import PANEL, Doubles
from sparsebandit.spectrum.blocks.problem import Problem
from sparsebandit.spectrum.blocks.space import Space
from sparsebandit.spectrum.factor.factoriser import Factoriser, Inverse
from sparsebandit.spectrum.memory import condensed_size, lobpcg_panels
from sparsebandit.spectrum.solvers import lobpcg, ritz
from sparsebandit.spectrum.solvers.accuracy import Goal, Solution, Stalled
from sparsebandit.spectrum.solvers.krylov import Condensation, Krylov
from sparsebandit.spectrum.solvers.probe import preconditioned

MAX_SHIFTS = 12
_ATTEMPTS = 3  # each after one more inverse iteration, which is far cheaper than LOBPCG


def solve(factoriser: Factoriser, goal: Goal, rng: np.random.Generator) -> Solution:
    problem, space = factoriser.problem, Space(factoriser.problem)
    krylov, steps = _lanczos(factoriser, goal, rng)
    inverse, short, converged = (
        krylov.operator.inverse,
        krylov.finish(),
        goal.met(krylov.values, krylov.errors),
    )
    # The count needs a second factor, so it is taken before the long vectors exist.
    point = _widest_gap(krylov.values[goal.wanted - 1 :][:5])
    count = factoriser.count_below(point) if converged else None
    panels, room = lobpcg_panels(problem.n, goal.wanted)
    block = krylov.operator.expanded(short, krylov.values, max(room * problem.n * PANEL, goal.reserve))
    del short
    for attempt in range(_ATTEMPTS if converged else 0):
        if attempt:
            space.write(preconditioned, block, block, precondition=inverse)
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
    inverse, steps = first_inverse(factoriser, goal), 0
    for attempt in range(MAX_SHIFTS):
        krylov = Krylov(
            Condensation(problem, inverse, condensed_size(problem.n, goal.wanted), rng), goal, rng
        )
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


def first_shift(problem: Problem, goal: Goal) -> float:
    """A few hundredths of λ_k below zero, if the eigenvalues grow as they do in the plane."""
    return -0.02 * float(problem.diagonal.mean()) * max(goal.wanted, PANEL) / problem.n


def first_inverse(factoriser: Factoriser, goal: Goal) -> Inverse:
    if (inverse := factoriser.inverse(first_shift(factoriser.problem, goal))) is None:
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
