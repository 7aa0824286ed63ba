"""Logistic regression that is updated online, and refitted exactly at 1, 2, 4, 8, ... rewards."""

import math

import numpy as np
import scipy  # it loads `special` on first use, which picking never needs
from numpy.typing import NDArray

from sparsebandit.bandit.core import check_clicks
from sparsebandit.bandit.models.regression import Regression
from sparsebandit.errors import ConvergenceError

Floats = NDArray[np.float64]

_NEWTON_STEPS = 200
_LEAST_WEIGHT = 1e-12


class ClickRegression(Regression):
    """`posterior` is Laplace's approximation: its mean is the estimate and its precision the Hessian."""

    def __init__(self, precision: Floats) -> None:
        super().__init__(precision)
        self._precision = precision
        self._rows: list[Floats] = []
        self._clicks: list[float] = []

    def check(self, rewards: Floats) -> None:
        check_clicks(rewards)

    def add(self, row: Floats, reward: float) -> None:
        rows, clicks, click = self._rows, self._clicks, reward
        if len(rows) & (len(rows) + 1) == 0:
            theta, hessian = fit_logistic(np.array([*rows, row]), np.array([*clicks, click]), self._precision)
            self.posterior.reset(hessian, hessian @ theta)
        else:
            # A Newton step from the old estimate overshoots under a weak prior. Linearising at the new
            # estimate's own logit instead lands on the mode of (Gaussian posterior x this likelihood).
            variance = self.posterior.variances(row[None])[0]
            logit = _new_logit(float(row @ self.posterior.mean()), float(variance), click)
            root = math.sqrt(_weight(logit))
            self.posterior.add(root * row, root * logit + (click - scipy.special.expit(logit)) / root)
        rows.append(row.copy())
        clicks.append(click)

    def pending_row(self, row: Floats) -> Floats:
        """What a reward at `row` is expected to add to the Hessian, as a row."""
        return row * math.sqrt(_weight(float(row @ self.posterior.mean())))

    def means(self, rows: NDArray[np.floating]) -> Floats:
        return scipy.special.expit(rows @ self.posterior.mean())

    def deviations(self, rows: NDArray[np.floating]) -> Floats:
        """Half the range of each row's chance, as its logit moves one deviation either way."""
        logits, widths = rows @ self.posterior.mean(), np.sqrt(self.posterior.variances(rows))
        return (scipy.special.expit(logits + widths) - scipy.special.expit(logits - widths)) / 2


def _weight(logit: float) -> float:
    return max(_LEAST_WEIGHT, float(scipy.special.expit(logit) * scipy.special.expit(-logit)))


def _new_logit(old: float, variance: float, click: float) -> float:
    """The root of z = old + variance (click - sigmoid(z)), by bisection."""
    low, high = old + variance * (click - 1), old + variance * click
    while high - low > 1e-12 * max(1.0, abs(low)):
        middle = (low + high) / 2
        if middle < old + variance * (click - 0.5 - 0.5 * math.tanh(middle / 2)):
            low = middle
        else:
            high = middle
    return (low + high) / 2


def fit_logistic(
    rows: Floats, clicks: Floats, precision: Floats, offsets: Floats | float = 0.0
) -> tuple[Floats, Floats]:
    """Minimise the log loss plus θ' diag(precision) θ / 2 by damped Newton steps. Gives θ and the Hessian.

    The log odds are `rows @ θ + offsets`.
    """

    def loss(theta: Floats) -> float:
        logits = rows @ theta + offsets
        misfit = clicks @ np.logaddexp(0, -logits) + (1 - clicks) @ np.logaddexp(0, logits)
        return float(misfit + precision @ theta**2 / 2)

    theta = np.zeros(len(precision))
    for _ in range(_NEWTON_STEPS):
        hit, miss = scipy.special.expit(rows @ theta + offsets), scipy.special.expit(-rows @ theta - offsets)
        hessian = (rows.T * (hit * miss)) @ rows
        # The second term keeps the matrix positive definite where round-off would swallow the prior.
        hessian += np.diag(precision + 1e-13 * hessian.diagonal())
        gradient = rows.T @ ((1 - clicks) * hit - clicks * miss) + precision * theta
        step = np.linalg.solve(hessian, gradient)
        before, decrement, length = loss(theta), float(gradient @ step), 1.0
        if decrement <= 1e-13 * (1 + before):
            return theta - step, hessian
        while loss(theta - length * step) > before - length * decrement / 4 and length > 1e-10:
            length /= 2
        theta = theta - length * step
    raise ConvergenceError("logistic regression did not converge. Standardise the features.")
