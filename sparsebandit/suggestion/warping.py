"""Monotone transforms that make skewed results fit a Gaussian model, and the way back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsebandit.bandit.core import Values

_SKEWED = 1.5  # a Gaussian sample of 20 passes it about once in 100
_FEWEST = 10  # fewer results say too little of their shape
_PENALTY = 10.0  # times the size of the largest ordinary result
_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


@dataclass(frozen=True)
class Warp:
    """Shrinks distances from `edge`, the end at which the results crowd. `direction` points to their tail."""

    name: str = "linear"
    edge: float = 0.0
    direction: float = 1.0
    unit: float = 1.0
    farthest: float = np.inf

    def forward(self, results: Values) -> Values:
        if self.name == "linear":
            return results
        distances = self.direction * (results - self.edge) / self.unit
        shrink = np.sqrt if self.name == "square root" else np.log1p
        return self.direction * np.sign(distances) * shrink(np.abs(distances))

    def moments(self, means: Values, deviations: Values) -> tuple[Values, Values]:
        """The mean and deviation, in the results' units, of Gaussians on the warped scale."""
        if self.name == "linear":
            return means, deviations
        warped = self.direction * (means[:, None] + deviations[:, None] * _POINTS)
        if self.name == "square root":
            distances = np.maximum(warped, 0) ** 2
        else:  # an exponential would make much of the Gaussian's far tail, where there is no evidence
            distances = np.minimum(np.expm1(np.minimum(warped, 700)), self.farthest)
        weights = _WEIGHTS / _WEIGHTS.sum()
        centre = distances @ weights
        spread = np.sqrt((distances - centre[:, None]) ** 2 @ weights)
        return self.edge + self.direction * self.unit * centre, self.unit * spread


def without_penalties(results: Values, better: int, marks: Sequence[float] = ()) -> Values:
    """A result such as -1e6 says that a run was bad, and not how bad. It moves to just beyond the others.

    `better` is 1 if higher results are, -1 if lower ones are, and 0 if both ends are bad. `marks` are values
    that are known to be ordinary, such as a limit.
    """
    values = np.concatenate([results, marks])
    sizes = np.unique(np.abs(values))
    for size in sizes[2:-1][sizes[3:] > _PENALTY * sizes[2:-1]]:  # three values show what is ordinary
        ordinary = values[np.abs(values) <= size]
        room = np.ptp(ordinary) / 4
        low = ordinary.min() - room if better >= 0 else -np.inf
        moved = np.clip(results, low, ordinary.max() + room if better <= 0 else np.inf)
        # Many distinct values out there are a second range of real results.
        if 0 < len(np.unique(results[moved != results])) <= 1 + len(results) // 10:
            return moved
    return results


def warp_for(results: Values, better: int) -> Warp:
    """A long tail of bad results is shrunk hard, by a logarithm, since their differences do not matter.
    A long tail of good ones is what is sought, so it is shrunk gently, by a square root."""
    if len(np.unique(results)) < _FEWEST:
        return Warp()
    ordered = np.sort(results)
    centred = (ordered - ordered.mean()) / np.ptp(ordered)
    skewness = float(np.mean(centred**3) / np.mean(centred**2) ** 1.5)
    if abs(skewness) < _SKEWED:
        return Warp()
    direction, edge = (1.0, ordered[0]) if skewness > 0 else (-1.0, ordered[-1])
    distances = direction * (ordered - edge)
    if direction * better >= 0:
        return Warp("square root", float(edge), direction, float(distances.max()))
    unit = float(np.quantile(distances[distances > 0], 0.25))
    return Warp("logarithm", float(edge), direction, unit, 2 * float(distances.max()) / unit)
