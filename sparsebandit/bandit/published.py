"""The published models, whose priors are fixed, and SpectralEliminator (Valko, Munos, Kveton and Kocák)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.adaptive.graph import graph_features
from sparsebandit.bandit.adaptive.recipe import RECIPE
from sparsebandit.bandit.belief import StoredBelief, shared
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.posterior import Design, GaussianPosterior, LogisticPosterior
from sparsebandit.bandit.rules import Query, UpperBound, step_key
from sparsebandit.bandit.search.scoring import Terms
from sparsebandit.bandit.side_information import SideInformation
from sparsebandit.errors import InputError
from sparsebandit.spectrum import Basis

# For the logistic model. They were chosen on two real graphs with yes-or-no rewards.
_LOGIT_VARIANCE = 4.0
_LOGIT_EXPLORATION = {"thompson": 0.25, "upper-bound": 0.5}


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

    def precision(self, eigenvalues: Values) -> Values:
        return np.maximum(eigenvalues, 0.0) + self.regularization

    def start(self, side: SideInformation) -> "LinearBelief":
        if side.features is not None:
            raise InputError("the published model takes no node features. Use the adaptive model for them.")
        basis = side.basis
        design = shared(basis, "eigenvectors", lambda: Design(basis.vectors))
        return LinearBelief(design, self.precision(basis.eigenvalues), side.prior_mean)

    def default_exploration(self, rule: str) -> float:
        return 1.0


class FlatModel(PaperModel):
    """Λ = I: the published model, blind to the eigenvalues."""

    def precision(self, eigenvalues: Values) -> Values:
        return np.ones(len(eigenvalues))


class LinearBelief(StoredBelief):
    """A `Belief` by ridge regression, with noise of variance 1.

    - `design`: the nodes' features, with d columns.
    - `precision`: the fixed diagonal of the prior precision, d positive numbers.
    - `prior`: a prior mean for each node, in the reward's units.

    ```python
    belief = sb.parts.LinearBelief(sb.parts.Design(basis.vectors), basis.eigenvalues + 0.01)
    ```
    """

    def __init__(self, design: Design, precision: Values, prior: Values | None = None) -> None:
        self.design, self.posterior = design, GaussianPosterior(precision)
        self.offsets = None if prior is None else np.require(prior, np.float64, ["C", "W"])

    def _prior_of(self, rows: Rows) -> Values | float:
        return 0.0 if self.offsets is None else self.offsets[rows]

    def learn(self, rows: Rows, rewards: Values) -> None:
        for row, target in zip(rows.tolist(), (rewards - self._prior_of(rows)).tolist(), strict=True):
            self.posterior.add(self.design.rows(row), target)

    def means(self, rows: Rows) -> Values:
        return self.posterior.means(self.design.rows(rows)) + self._prior_of(rows)

    def deviations(self, rows: Rows) -> Values:
        return self.posterior.deviations(self.design.rows(rows))

    def snapshot(self) -> dict[str, NDArray[Any]]:
        return {"factor": self.posterior.state}

    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        self.posterior.state = snapshot["factor"]

    def influences(self, row: int, rows: Rows, rewards: Values) -> Values:
        weights = self.design.rows(rows) @ self.posterior.solve(self.design.rows(row))
        return weights * (rewards - self._prior_of(rows))


class _LogisticBelief(LinearBelief):
    posterior: LogisticPosterior

    def __init__(self, design: Design, precision: Values) -> None:
        self.design, self.posterior = design, LogisticPosterior(precision)

    def pending_row(self, row: int) -> Values:
        return self.posterior.weighted(self.design.rows(row))


@dataclass(frozen=True)
class LogisticModel:
    """A reward is 1 with probability sigmoid(x'θ). The rules work on x'θ, which orders nodes alike.

    With `paper`, it has that model's features and prior. Without, it has the default model's features.
    """

    paper: PaperModel | None = None

    def start(self, side: SideInformation) -> LinearBelief:
        if (paper := self.paper) is not None:
            return _LogisticBelief(paper.start(side).design, paper.precision(side.basis.eigenvalues))
        design = graph_features(side, RECIPE).design
        return _LogisticBelief(design, np.full(design.shape[1], 1 / _LOGIT_VARIANCE))

    def default_exploration(self, rule: str) -> float:
        return _LOGIT_EXPLORATION[rule] if self.paper is None else 1.0


class Eliminator(ModelCore):
    """Phases start at picks 1, 2, 4, 8, ... Each forgets the rewards before it, and plays the active node
    with the largest width. At its end, a node stays active if its upper bound reaches the best lower bound.

    Widths count the phase's picks, answered or not. Bounds count the rewards that came during the phase.
    Where no active node is on offer, the last phase's upper bounds choose among the others.
    """

    def __init__(self, basis: Basis, model: Any, **options: Any) -> None:
        model = model if isinstance(model, PaperModel) else PaperModel()
        super().__init__(basis, model, UpperBound(), **options)
        self._precision = model.precision(basis.eigenvalues)
        self._this_phase = GaussianPosterior(self._precision)
        self._last_phase = GaussianPosterior(self._precision)
        self._active: Rows | None = None  # None while every node is
        self._next_phase = 1

    def _choose(self, among: Rows | None) -> int:
        if self.picks >= self._next_phase:
            self._end_phase()
        key, active = step_key(self.seed, self.picks), self._active
        if among is not None:
            active = among if active is None else np.intersect1d(active, among, assume_unique=True)
        if self.open_count(active):
            widest = Query(np.zeros(len(self._precision)), key, exploration=1.0)
            return self.search.best(widest, self._this_phase, Terms(), active)[0]
        highest = Query(self._last_phase.mean(), key, self.exploration)
        return self.search.best(highest, self._last_phase, self.belief.terms(0.0), among)[0]

    def hold(self, pick: int, row: int) -> None:
        super().hold(pick, row)
        self._this_phase.add(self.belief.design.rows(row), 0.0)

    def _end_phase(self) -> None:
        rows = np.arange(self.n_nodes) if self._active is None else self._active
        mean, width = self._predict(rows)
        margin = self.exploration * width
        stays = mean + margin >= (mean - margin).max()
        if not stays.all():
            self._active = rows[stays]
        self._last_phase, self.belief.posterior = self.belief.posterior, GaussianPosterior(self._precision)
        self._this_phase = GaussianPosterior(self._precision)
        self._next_phase = 2 * self.picks + 1
