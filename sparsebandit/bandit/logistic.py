"""The model for clicks: a reward is 1 with probability sigmoid(x'θ)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.adjustments import Adjustments
from sparsebandit.bandit.belief import Knowledge
from sparsebandit.bandit.click_regression import ClickRegression, Floats
from sparsebandit.bandit.clicks import check_clicks
from sparsebandit.bandit.paper import PaperModel
from sparsebandit.bandit.search import Features


@dataclass(frozen=True)
class LogisticModel:
    paper: PaperModel

    def _start(self, knowledge: Knowledge, adjustments: Adjustments) -> "LogisticBelief":
        features = self.paper._start(knowledge, adjustments).features
        return LogisticBelief(features, self.paper._precision(knowledge.basis.eigenvalues))

    def _exploration(self, rule: str) -> float:
        return 1.0


class LogisticBelief:
    """The rules work on the logit, which orders nodes as the chance of a click does."""

    prior: Floats | None = None
    prior_weight = 0.0

    def __init__(self, features: Features, precision: Floats) -> None:
        self.features = features
        self._regression = ClickRegression(precision)
        self.posterior = self._regression.posterior

    def learn(self, rows: NDArray[np.int64], rewards: Floats) -> None:
        check_clicks(rewards)
        for row, click in zip(rows.tolist(), rewards.tolist(), strict=True):
            self._regression.add(self.features.matrix[row].astype(np.float64), click)

    def predict(self, rows: NDArray[np.int64]) -> tuple[Floats, Floats]:
        return self._regression.chances(self.features.matrix[rows].astype(np.float64))

    def pending_row(self, row: int) -> Floats:
        return self._regression.weighted(self.features.matrix[row].astype(np.float64))
