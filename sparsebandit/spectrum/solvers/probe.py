"""A search for eigenvalues that a block has missed, where no factorisation can count them.

K is M - threshold, with the block's own Ritz values lifted above the threshold. It is positive definite
only if nothing below the threshold lies outside the block. Conjugate gradients on K x = b cannot shrink
the part of the residual along a negative direction without meeting negative curvature. So if 16 random
residuals all fall well below 1 / sqrt(n), which is such a part's size, there is none.
"""

from typing import Any

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Problem
from sparsebandit.spectrum.blocks.space import Panels, Space
from sparsebandit.spectrum.solvers import ritz
from sparsebandit.spectrum.solvers.accuracy import Goal, Stalled

_STEPS = 2000


def probe(
    space: Space,
    goal: Goal,
    block: Panels,
    values: Doubles,
    precondition: Any,
    pole: float,
    direction: Panels,
    rng: np.random.Generator,
) -> float | None:
    """The least eigenvalue of T K; or None, and then the panel `direction` leads to a missed eigenvector.

    With T the preconditioner, near (M - pole)^-1, and r a residual,
    r'T r over that number bounds a Ritz value's error.
    """
    threshold = goal.threshold(values)
    # T magnifies a vector by 1 / (value - pole). Lifting the low ones less keeps T K well conditioned.
    share = np.clip(2 * (values - pole) / (values[-1] - pole), 0.05, 1)
    height = share * (values[-1] - threshold + 0.2 * (values[-1] - values[0])) + 4 * goal.allowed(values)
    lift = (threshold + height - values)[:, None]
    sizes: list[Doubles] = []
    steps: list[Doubles] = []
    with space.temporary(1) as residual, space.temporary(1) as scratch:
        space.write(Problem.randomise, residual, ritz.random_keys(rng, 1))
        space.write(Problem.copy, direction, residual)
        for _ in range(_STEPS):
            sizes += space.write(preconditioned, scratch, residual, precondition=precondition)
            if (sizes[-1] < 0).any():  # rounding has made T indefinite, so r'T r no longer measures r
                break
            # Each column hides a direction this well with a chance of about 1/4, so all do with one of 1e-9.
            if (sizes[-1] < 0.1 / space.n * sizes[0]).all():
                return _least_eigenvalue(np.array(sizes), np.array(steps))
            space.update(_mix, direction, scratch, own=sizes[-1] / sizes[-2] if steps else 0, added=1)
            space.write(Problem.multiply, scratch, direction, shift=threshold)
            space.combine(block, lift * space.inner(block, direction), scratch, add=True)
            curvature = space.read(_dots, direction, scratch)[0]
            if not (np.isfinite(curvature) & (sizes[-1] > 0)).all():
                break
            if (curvature <= 0).any():
                return None
            steps.append(sizes[-1] / curvature)
            space.update(_mix, residual, scratch, own=1, added=-steps[-1])
    raise Stalled("it could not show that no eigenvalue was missed")


def preconditioned(problem: Problem, out: Panel, residual: Panel, precondition: Any) -> Doubles:
    """Write T r, and return each r'T r."""
    precondition(residual, out)
    problem.deflate(out)
    return arrays.dots(residual, out)


def _mix(problem: Problem, out: Panel, other: Panel, own: Any, added: Any) -> None:
    arrays.mix(out, own, other, added)


def _dots(problem: Problem, left: Panel, right: Panel) -> Doubles:
    return arrays.dots(left, right)


def _least_eigenvalue(sizes: Doubles, steps: Doubles) -> float:
    """From the Lanczos matrix that the coefficients of conjugate gradients define."""
    ratios = sizes[1:-1] / sizes[:-2]
    diagonal, beside = 1 / steps, np.sqrt(ratios) / steps[:-1]
    diagonal[1:] += ratios / steps[:-1]
    return min(float(eigvalsh_tridiagonal(d, e)[0]) for d, e in zip(diagonal.T, beside.T, strict=True))
