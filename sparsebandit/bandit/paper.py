"""The model of Valko, Munos, Kveton and Kocák (2014), exactly as published."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import checks
from sparsebandit.bandit.adjustments import Adjustments
from sparsebandit.bandit.belief import Knowledge, shared
from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.bandit.search import Features
from sparsebandit.errors import InputError


@dataclass(frozen=True)
class PaperModel:
    """Features are rows of the basis, and V starts as diag(eigenvalues) + `regularization` I.

    mean = x'V⁻¹f and sd = sqrt(x'V⁻¹x). Nothing is learned about the rewards' scale, and pending picks
    change nothing. A prior mean is subtracted from each reward and added back to each estimate.
    """

    regularization: float = 0.01

    def __post_init__(self) -> None:
        object.__setattr__(self, "regularization", checks.scale("regularization", self.regularization))

    def _precision(self, eigenvalues: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.maximum(eigenvalues, 0.0) + self.regularization

    def _start(self, knowledge: Knowledge, adjustments: Adjustments) -> "LinearBelief":
        if knowledge.attributes is not None:
            raise InputError("the published model takes no node features. Use the adaptive model for them.")
        basis = knowledge.basis
        features = shared(basis, "eigenvectors", lambda: Features(basis.vectors))
        return LinearBelief(features, self._precision(basis.eigenvalues), knowledge.prior_mean)

    def _exploration(self, rule: str) -> float:
        return 1.0


class LinearBelief:
    """Ridge regression with a fixed diagonal prior precision and noise of variance 1."""

    prior_weight = 1.0

    def __init__(
        self, features: Features, precision: NDArray[np.float64], prior: NDArray[np.float64] | None
    ) -> None:
        self.features, self.prior = features, prior
        self.posterior = GaussianPosterior(precision)

    def _prior_of(self, rows: NDArray[np.int64]) -> NDArray[np.float64] | float:
        return 0.0 if self.prior is None else self.prior[rows]

    def learn(self, rows: NDArray[np.int64], rewards: NDArray[np.float64]) -> None:
        for row, target in zip(rows.tolist(), (rewards - self._prior_of(rows)).tolist(), strict=True):
            self.posterior.add(self.features.matrix[row].astype(np.float64), target)

    def predict(self, rows: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        features = self.features.matrix[rows].astype(np.float64)
        mean = features @ self.posterior.mean() + self._prior_of(rows)
        return mean, np.sqrt(self.posterior.variances(features))

    def pending_row(self, row: int) -> None:
        return None
