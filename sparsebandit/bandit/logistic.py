"""The model for clicks: a reward is 1 with probability sigmoid(x'θ)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.adaptive.layout import layout_of
from sparsebandit.bandit.adjustments import Adjustments
from sparsebandit.bandit.belief import Belief, Knowledge
from sparsebandit.bandit.click_regression import ClickRegression, Floats
from sparsebandit.bandit.clicks import check_clicks
from sparsebandit.bandit.paper import PaperModel
from sparsebandit.bandit.search import Features

# Chosen on two real graphs; docs/policies.md says which.
_LOGIT_VARIANCE = 4.0
_EXPLORATION = {"thompson": 0.25, "upper-bound": 0.5}


@dataclass(frozen=True)
class LogisticModel:
    """With `paper`, that model's features and prior. Without, the default model's features."""

    paper: PaperModel | None = None

    def _start(self, knowledge: Knowledge, adjustments: Adjustments) -> "LogisticBelief":
        basis = knowledge.basis
        if self.paper is not None:
            features = self.paper._start(knowledge, adjustments).features
            return LogisticBelief(features, self.paper._precision(basis.eigenvalues))
        features = layout_of(knowledge).features
        precision = np.full(features.matrix.shape[1], 1 / _LOGIT_VARIANCE)
        if knowledge.attributes is not None:
            # The attributes come last, and together weigh as much as the graph.
            count = knowledge.attributes.shape[1]
            precision[-count:] *= count
        return LogisticBelief(features, precision)

    def _exploration(self, rule: str) -> float:
        return _EXPLORATION[rule] if self.paper is None else 1.0


class LogisticBelief(Belief):
    """The rules work on the logit, which orders nodes as the chance of a click does."""

    def __init__(self, features: Features, precision: Floats) -> None:
        self.features, self.prior = features, None
        self._regression = ClickRegression(precision)
        self.posterior = self._regression.posterior

    def learn(self, rows: NDArray[np.int64], rewards: Floats) -> None:
        check_clicks(rewards)
        for row, click in zip(rows.tolist(), rewards.tolist(), strict=True):
            self._regression.add(self.features.matrix[row].astype(np.float64), click)

    def means(self, rows: NDArray[np.int64]) -> Floats:
        return self._regression.chances(self.features.matrix[rows])

    def deviations(self, rows: NDArray[np.int64]) -> Floats:
        return self._regression.deviations(self.features.matrix[rows])

    def pending_row(self, row: int) -> Floats:
        return self._regression.weighted(self.features.matrix[row].astype(np.float64))
