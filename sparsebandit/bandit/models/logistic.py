"""The model for clicks: a reward is 1 with probability sigmoid(x'θ)."""

from dataclasses import dataclass

import numpy as np

from sparsebandit.bandit.models.adaptive.graph import graph_features
from sparsebandit.bandit.models.adaptive.recipe import RECIPE
from sparsebandit.bandit.models.click_regression import ClickRegression
from sparsebandit.bandit.models.paper import PaperModel
from sparsebandit.bandit.models.regression import RegressionBelief
from sparsebandit.bandit.side_information import SideInformation

# Chosen on two real graphs with yes-or-no rewards.
_LOGIT_VARIANCE = 4.0
_EXPLORATION = {"thompson": 0.25, "upper-bound": 0.5}


@dataclass(frozen=True)
class LogisticModel:
    """With `paper`, that model's features and prior. Without, the default model's features.

    The rules work on the logit, which orders nodes as the chance of a click does.
    """

    paper: PaperModel | None = None

    def start(self, side: SideInformation) -> RegressionBelief:
        basis = side.basis
        if self.paper is not None:
            design = self.paper.start(side).design
            return RegressionBelief(design, ClickRegression(self.paper.precision(basis.eigenvalues)))
        design = graph_features(side, RECIPE).design
        precision = np.full(design.shape[1], 1 / _LOGIT_VARIANCE)
        return RegressionBelief(design, ClickRegression(precision))

    def default_exploration(self, rule: str) -> float:
        return _EXPLORATION[rule] if self.paper is None else 1.0
