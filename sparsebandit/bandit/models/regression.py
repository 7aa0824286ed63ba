"""Ridge regression that is updated online, and the belief that any such regression gives on a design."""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.belief import Belief, Floats, Rows
from sparsebandit.bandit.design import Design
from sparsebandit.bandit.posterior import GaussianPosterior


class Regression:
    """The prior has a diagonal `precision`, and the noise has variance 1. `rows` are of shape (m, d)."""

    def __init__(self, precision: Floats) -> None:
        self.posterior = GaussianPosterior(precision)

    def check(self, rewards: Floats) -> None:
        """Raise for rewards that `add` cannot take."""

    def add(self, row: Floats, reward: float) -> None:
        self.posterior.add(row, reward)

    def pending_row(self, row: Floats) -> Floats | None:
        return None

    def means(self, rows: NDArray[np.floating]) -> Floats:
        return rows @ self.posterior.mean()

    def deviations(self, rows: NDArray[np.floating]) -> Floats:
        return np.sqrt(self.posterior.variances(rows))


class RegressionBelief(Belief):
    """`prior`, of shape (n,), is subtracted from each reward and added back to each estimate."""

    def __init__(self, design: Design, regression: Regression, prior: Floats | None = None) -> None:
        self.design, self.posterior, self._regression = design, regression.posterior, regression
        self.offsets = None if prior is None else np.require(prior, np.float64, ["C", "W"])

    def _prior_of(self, rows: Rows) -> Floats | float:
        return 0.0 if self.offsets is None else self.offsets[rows]

    def learn(self, rows: Rows, rewards: Floats) -> None:
        self._regression.check(rewards)
        for row, target in zip(rows.tolist(), (rewards - self._prior_of(rows)).tolist(), strict=True):
            self._regression.add(self.design.rows(row), target)

    def means(self, rows: Rows) -> Floats:
        return self._regression.means(self.design.rows(rows)) + self._prior_of(rows)

    def deviations(self, rows: Rows) -> Floats:
        return self._regression.deviations(self.design.rows(rows))

    def pending_row(self, row: int) -> Floats | None:
        return self._regression.pending_row(self.design.rows(row))
