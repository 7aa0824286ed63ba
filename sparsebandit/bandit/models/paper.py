"""The model of Valko, Munos, Kveton and Kocák (2014), exactly as published."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks
from sparsebandit.bandit.belief import Floats, Rows, StoredBelief, shared
from sparsebandit.bandit.design import Design
from sparsebandit.bandit.models.regression import Regression, RegressionBelief
from sparsebandit.bandit.side_information import SideInformation
from sparsebandit.errors import InputError


@dataclass(frozen=True)
class PaperModel:
    """The published model, with nothing added. Use it to check the papers, not to search a large graph.

    A node's features x are its row of the basis, and V starts as diag(eigenvalues) + `regularization` I. Its
    mean is x'V⁻¹f, where f sums x × reward, and its deviation is √(x'V⁻¹x).

    It learns nothing about the rewards' scale, so `exploration` needs tuning. Pending picks change nothing. A
    prior mean is subtracted from each reward and added back to each estimate. Raises `InputError` for a
    `regularization` that is not positive, and a policy does so if it is also given `features`.

    ```python
    policy = sb.SpectralUCB(basis, model=sb.PaperModel(regularization=0.01), exploration=0.3)
    ```
    """

    regularization: float = 0.01

    def __post_init__(self) -> None:
        object.__setattr__(self, "regularization", checks.scale("regularization", self.regularization))

    def precision(self, eigenvalues: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.maximum(eigenvalues, 0.0) + self.regularization

    def start(self, side: SideInformation) -> "LinearBelief":
        if side.features is not None:
            raise InputError("the published model takes no node features. Use the adaptive model for them.")
        basis = side.basis
        design = shared(basis, "eigenvectors", lambda: Design(basis.vectors))
        return LinearBelief(design, self.precision(basis.eigenvalues), side.prior_mean)

    def default_exploration(self, rule: str) -> float:
        return 1.0


class LinearBelief(RegressionBelief, StoredBelief):
    """A `Belief` by ridge regression, with noise of variance 1.

    - `design`: the nodes' features, with d columns.
    - `precision`: the fixed diagonal of the prior precision, d positive numbers.
    - `prior`: a prior mean for each node, in the reward's units.

    ```python
    belief = sb.parts.LinearBelief(sb.parts.Design(basis.vectors), basis.eigenvalues + 0.01)
    ```
    """

    def __init__(self, design: Design, precision: Floats, prior: Floats | None = None) -> None:
        super().__init__(design, Regression(precision), prior)

    def snapshot(self) -> dict[str, NDArray[Any]]:
        return {"factor": self.posterior.state}

    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        self.posterior.state = snapshot["factor"]

    def influences(self, row: int, rows: Rows, rewards: Floats) -> Floats:
        weights = self.design.rows(rows) @ self.posterior.solve(self.design.rows(row))
        return weights * (rewards - self._prior_of(rows))
