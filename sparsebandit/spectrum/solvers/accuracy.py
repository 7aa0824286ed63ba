"""The one stopping rule, and the one result that every iterative solver returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

ABSOLUTE = 1e-12  # of the scaled Laplacian, whose norm is at least 1
_MARGIN = 0.5  # errors are estimates, so they must fall to this share of what is allowed


class Stalled(Exception):
    """A solver cannot reach the goal, or cannot afford to. Another may."""


@dataclass(frozen=True)
class Solution:
    """Ritz pairs in ascending order: at least as many as the goal wants."""

    values: Doubles
    errors: Doubles
    block: Any
    space: Any
    """The `Space` that holds the block."""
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
