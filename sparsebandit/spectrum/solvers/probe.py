"""A search for eigenvalues that a block has missed, where no factorisation can count them.

K is M - threshold, with the block's own Ritz values lifted above the threshold. It is positive definite
only if nothing below the threshold lies outside the block. Conjugate gradients on K x = b cannot shrink
the part of the residual along a negative direction without meeting negative curvature. So if several random
residuals all fall well below the size of such a part, there is none.

That size does not depend on how good the preconditioner T is. With D the diagonal of M - pole, every T here
has T^-1 <= 4 D. So if b has entries of variance D / 3, any direction adds 1 / 12 or more to b'T b.
"""

from typing import Any

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import GRAIN, PANEL, Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Problem
from sparsebandit.spectrum.blocks.space import Panels, Space
from sparsebandit.spectrum.solvers import ritz
from sparsebandit.spectrum.solvers.accuracy import Goal, Stalled

_STEPS = 2000
_RUNS = PANEL // 2  # a panel holds their residuals, and then their directions
# Each run hides a direction this well with a chance of at most 0.3, and far less if T is of any use on it.
_VANISHED = 0.01


def probe(
    space: Space,
    goal: Goal,
    block: Panels,
    values: Doubles,
    precondition: Any,
    pole: float,
    rng: np.random.Generator,
) -> float | None:
    """The least eigenvalue of T K, or None. With r a residual, r'T r over it bounds a Ritz value's error.

    `block` has two spare panels after the Ritz vectors. After None, the first leads to a missed eigenvector.
    """
    threshold, state, scratch = goal.threshold(values), block[-2:-1], block[-1:]
    # T magnifies a vector by 1 / (value - pole). Lifting the low ones less keeps T K well conditioned.
    share = np.clip(2 * (values - pole) / (values[-1] - pole), 0.05, 1)
    height = share * (values[-1] - threshold + 0.2 * (values[-1] - values[0]))
    height += 4 * goal.allowed(values) + max(values[0] - pole - 0.05 * np.ptp(values), 0)
    lift = (threshold + height - values)[:, None]
    sizes: list[Doubles] = []
    steps: list[Doubles] = []
    residuals, directions = np.split(np.eye(PANEL), 2, axis=1)  # these pick out the halves of a panel
    space.write(_right_hand_sides, state, ritz.random_keys(rng, 1), pole=pole)
    for _ in range(_STEPS):
        sizes.append(space.write(preconditioned, scratch, state, precondition=precondition)[0][:_RUNS])
        if (sizes[-1] < 0).any():  # rounding has made T indefinite, so r'T r no longer measures r
            break
        if steps and (sizes[-1] < _VANISHED).all():
            return _least_eigenvalue(np.array(sizes), np.array(steps))
        kept = directions * (sizes[-1] / sizes[-2] if steps else 0)
        space.combine(block[-2:], np.block([[residuals, kept], [0 * residuals, residuals]]), state)
        space.write(Problem.multiply, scratch, state, shift=threshold)
        products = space.inner(block, state)[:, _RUNS:]
        along = products[: len(values)]
        curvature = np.diag(products[-_RUNS:]) + (lift * along**2).sum(axis=0)
        if not (np.isfinite(curvature) & (sizes[-1] > 0)).all():
            break
        if (curvature <= 0).any():
            return None
        steps.append(sizes[-1] / curvature)
        weights = np.zeros((len(products), PANEL))
        weights[:, :_RUNS] = -steps[-1] * np.vstack([lift * along, 0 * directions, directions])
        space.combine(block, weights, state, add=True)
    raise Stalled("it could not show that no eigenvalue was missed")


def _right_hand_sides(problem: Problem, out: Panel, key: np.uint64, pole: float) -> None:
    arrays.randomise(out, key)
    for first in range(0, problem.n, GRAIN):
        out[first : first + GRAIN] *= np.sqrt(problem.diagonal[first : first + GRAIN, None] - pole)
    problem.deflate(out)


def preconditioned(problem: Problem, out: Panel, residual: Panel, precondition: Any) -> Doubles:
    """Write T r, which may overwrite r, and return each r'T r."""
    if not np.may_share_memory(out, residual):
        arrays.copy(out, residual)
    sizes = precondition(out)
    problem.deflate(out)
    return sizes


def _least_eigenvalue(sizes: Doubles, steps: Doubles) -> float:
    """From the Lanczos matrix that the coefficients of conjugate gradients define."""
    ratios = sizes[1:-1] / sizes[:-2]
    diagonal, beside = 1 / steps, np.sqrt(ratios) / steps[:-1]
    diagonal[1:] += ratios / steps[:-1]
    return min(float(eigvalsh_tridiagonal(d, e)[0]) for d, e in zip(diagonal.T, beside.T, strict=True))
