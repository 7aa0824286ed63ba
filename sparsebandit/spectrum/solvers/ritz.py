"""Ritz pairs, the best approximations to eigenpairs within a block's span, and the one rule for stopping."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import PANEL, Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Panels, Problem, Space

ABSOLUTE = 1e-12  # of the scaled Laplacian, whose norm is at least 1
_MARGIN = 0.5  # errors are estimates, so they must fall to this share of what is allowed
_RESOLVED = 1e-6  # float32 products leave noise in a Gram matrix's eigenvalues below this share
_WELL_CONDITIONED = 2e-3


class Stalled(Exception):
    """A solver cannot reach the goal, or cannot afford to. Another may."""


@dataclass(frozen=True)
class Solution:
    """Ritz pairs in ascending order: at least as many as the goal wants."""

    values: Doubles
    errors: Doubles
    block: Panels
    space: Any  # the `Space` that holds the block
    iterations: int


@dataclass(frozen=True)
class Goal:
    """Each of the k smallest eigenvalues within `tol` (λ_k - λ_1) + 1e-12.

    `known` are exact ones, of null vectors and small components. They compete with a solver's `wanted`
    Ritz values for the k places, and so narrow the spread that the tolerance refers to.
    """

    k: int
    wanted: int
    tol: float
    known: Doubles
    bar: Any = None
    reserve: int = 0
    """The numbers that the solution's block should have room for, to become the basis in place."""

    def smallest(self, values: Doubles) -> Doubles:
        return np.sort(np.concatenate([self.known, values]))[: self.k]

    def allowed(self, values: Doubles) -> float:
        return self.tol * float(np.ptp(self.smallest(values))) + ABSOLUTE

    def threshold(self, values: Doubles) -> float:
        """An eigenvalue that was missed matters only if it is below this."""
        return float(self.smallest(values)[-1]) - self.allowed(values)

    def shortfall(self, values: Doubles, errors: Doubles) -> Doubles:
        """By what factor each Ritz value's error must still fall. One past the k-th need only stay there."""
        beyond = np.maximum(values - self.smallest(values)[-1], 0)
        return errors / (_MARGIN * self.allowed(values) + beyond)

    def error(self, values: Doubles, errors: Doubles) -> float:
        """The largest error among the k smallest, on the scale of `tol`."""
        worst = float((self.smallest(values) - self.smallest(values - errors)).max())
        return self.tol * worst / self.allowed(values)

    def met(self, values: Doubles, errors: Doubles) -> bool:
        """Ritz values are upper bounds, and `errors` estimate how far the true ones lie below."""
        if not np.isfinite(values).all() or np.isnan(errors).any():
            raise Stalled("its arithmetic overflowed")
        worst = float(self.shortfall(values, errors).max())
        if self.bar is not None:
            error = min(worst * _MARGIN * self.tol, 1.0)
            digits = np.log(max(error, 1e-300)) / np.log(_MARGIN * self.tol)
            self.bar.set_postfix_str(f"error {error:.0e}, goal {self.tol:g}", refresh=False)
            self.bar.update(max(min(float(digits), 1.0) - self.bar.n, 0))
        return worst <= 1


def random_keys(rng: np.random.Generator, count: int) -> NDArray[np.uint64]:
    """One for each panel of `Problem.randomise`."""
    return rng.integers(2**64, size=count, dtype=np.uint64)


def gram(space: Space, block: Panels, known: Doubles | None = None, shift: float | None = None) -> Doubles:
    """block' block, or block' (M - shift) block, of which the top left corner may be `known`.

    A shift near the lowest eigenvalue keeps a narrow spread resolved.
    """
    done = 0 if known is None else len(known)
    matrix = np.zeros((len(block) * PANEL,) * 2)
    matrix[:done, :done], matrix[:, done:] = known, space.upper(block, done // PANEL, shift)
    if not np.isfinite(matrix).all():
        raise Stalled("its arithmetic overflowed")
    return np.triu(matrix) + np.triu(matrix, 1).T


def _directions(overlaps: Doubles) -> tuple[Doubles, Doubles]:
    """Squared lengths, ascending, and coefficients of orthogonal directions, once the columns are scaled."""
    lengths = np.sqrt(np.diag(overlaps))
    lengths[lengths < 1e-17] = np.inf  # its square underflowed in float32
    sizes, turn = np.linalg.eigh(overlaps / np.outer(lengths, lengths))
    return sizes, turn / lengths[:, None]


def independent(
    space: Space, block: Panels, sound: int, known: Doubles | None, rng: np.random.Generator
) -> Doubles:
    """The block's Gram matrix, once float32 can trust it. The first `sound` panels are orthonormal already.

    Nearly dependent columns among the others are separated, and lost ones are drawn anew.
    """
    rest = block[sound:]
    for attempt in range(8):
        overlaps = gram(space, block, known)
        if _directions(overlaps)[0][0] > _WELL_CONDITIONED:
            return overlaps
        if sound:
            space.combine(block[:sound], -overlaps[: sound * PANEL, sound * PANEL :], rest, add=True)
        sizes, turn = _directions(gram(space, rest) if sound else overlaps)
        least = _RESOLVED * max(sizes[-1], 1.0)
        space.combine(rest, turn / np.sqrt(np.maximum(sizes, least)), rest)
        lost = (sizes < least) & (attempt > 0)
        if space.nulls or lost.any():
            space.update(_redraw, rest, lost.reshape(-1, PANEL), random_keys(rng, len(rest)))
    raise Stalled("its vectors stayed dependent")


def _redraw(problem: Problem, panel: Panel, lost: NDArray[np.bool_], key: np.uint64) -> None:
    if lost.any():
        panel[:, lost] = np.random.default_rng(key).standard_normal((problem.n, lost.sum()), np.float32)
    problem.deflate(panel)


def small_problem(overlaps: Doubles, energies: Doubles, least: float = -np.inf) -> tuple[Doubles, Doubles]:
    """Ritz values, and the coefficients of their vectors.

    Directions whose squared length is below `least` are left out, for columns that may be dependent.
    """
    sizes, turn = _directions(overlaps)
    first = sizes.searchsorted(least)
    turn = turn[:, first:] / np.sqrt(sizes[first:])
    values, rotation = np.linalg.eigh(turn.T @ energies @ turn)
    return values, turn @ rotation


def rayleigh_ritz(space: Space, block: Panels, shift: float, rng: np.random.Generator) -> Doubles:
    """Turn a block that is free of the null vectors into orthonormal Ritz vectors. Returns their values."""
    overlaps = independent(space, block, 0, None, rng)
    values, coefficients = small_problem(overlaps, gram(space, block, shift=shift))
    space.combine(block, coefficients, block)
    return values + shift


def residuals(
    space: Space, block: Panels, values: Doubles, precondition: Any = None
) -> tuple[Doubles, Doubles]:
    """The Rayleigh quotient of each unit column, to more than float32's digits, and its residual's length.

    `precondition` changes a panel of residuals in place, to measure them in another norm.
    """
    shifts = values.reshape(-1, PANEL)[: len(block)]
    weighing = {"precondition": precondition} if precondition else {}
    corrections, squares = np.hstack(space.read(_residual_sums, block, shifts, **weighing))
    return shifts.ravel() + corrections, np.sqrt(squares)


def _residual_sums(
    problem: Problem, panel: Panel, shifts: Doubles, precondition: Any = None
) -> tuple[Doubles, Doubles]:
    with problem.spare() as residual:
        problem.multiply(residual, panel, shifts)
        correction = arrays.dots(panel, residual)
        if precondition:
            precondition(residual)
        return correction, arrays.dots(residual, residual)
