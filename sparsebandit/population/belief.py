"""One user's belief, made for one request from the shared prior and the user's rewards."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from sparsebandit.bandit.models.belief import Floats, Rows, StoredBelief
from sparsebandit.bandit.models.side_information import SideInformation
from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.errors import InputError
from sparsebandit.kernels.population import tastes, top_scores
from sparsebandit.population.live_prior import LivePrior
from sparsebandit.population.recipe import Recipe
from sparsebandit.population.reward_log import RewardLog

_MARGIN = 1e-5  # of the gap between a no and a yes


def _between(means: Floats, levels: tuple[float, float] | None) -> Floats:
    """Means beyond a level are squeezed into a thin margin inside it, so that they keep their order."""
    if levels is None:
        return means
    low, high = levels
    margin = _MARGIN * (high - low)
    above, below = (margin / (2 - np.minimum(inside / margin, 1.0)) for inside in (means - low, high - means))
    return np.select([means < low + margin, means > high - margin], [low + above, high - below], means)


@dataclass(slots=True)
class UserModel:
    """The model of one user, who is -1 if the log has no reward of theirs."""

    shared: LivePrior
    log: RewardLog
    recipe: Recipe
    user: int
    repeat: bool
    planned_tries: float | None

    def start(self, side: SideInformation) -> "UserBelief":
        return UserBelief(self)

    def default_exploration(self, rule: str) -> float:
        return 1.0


class UserBelief(StoredBelief):
    """A node's expected reward is its shared mean, plus the user's taste, plus a part of this pair's own."""

    def __init__(self, model: UserModel) -> None:
        self._model, shared, log = model, model.shared, model.log
        self.design, self.offsets = shared.fit.design, shared.scores
        self._log_now = log.size, log.time(log.size), log.slots
        head = log.head(model.user)
        state = tastes.posterior_state(shared.taste_model, log.entries, model.user, head, *self._log_now)
        self.posterior = GaussianPosterior(np.ones(len(state)))
        self.posterior.state = state
        if model.repeat and head >= 0:  # without repeats, the nodes that it would adjust are closed
            self._adjust()

    @cached_property
    def _tried(self) -> top_scores.Tried:
        shared, log = self._model.shared, self._model.log
        heads = np.array([log.head(self._model.user)])
        return top_scores.tried_rows(shared.taste_model, log.entries, heads, *self._log_now)

    def _adjust(self) -> None:
        (_, rows, shares, values), self.offsets = self._tried, self._model.shared.scores.copy()
        self.offsets[rows] += shares * (values - self._expected(rows))

    def _own_variances(self, rows: Rows) -> Floats:
        return self._model.recipe.own_share * self._model.shared.fit.noise[rows]

    def _own(self, rows: Rows) -> tuple[Floats, Floats]:
        """How far the user's own rewards of each row count, and their mean."""
        _, tried, shares, values = self._tried
        if len(tried) == 0:
            return np.zeros(len(rows)), np.zeros(len(rows))
        order = tried.argsort()
        found = order[np.minimum(tried.searchsorted(rows, sorter=order), len(tried) - 1)]
        return shares[found] * (tried[found] == rows), values[found]

    def _expected(self, rows: Rows) -> Floats:
        return self._model.shared.means[rows] + self.design.matrix[rows] @ self.posterior.mean()

    def units(self) -> tuple[float, float]:
        return self._model.shared.fit.units[2:]

    def means(self, rows: Rows) -> Floats:
        (origin, scale), (shares, values), expected = self.units(), self._own(rows), self._expected(rows)
        return _between(origin + scale * (expected + shares * (values - expected)), self._model.log.levels())

    def bounds(self) -> tuple[float, float]:
        return self._model.log.levels() or super().bounds()

    def deviations(self, rows: Rows) -> Floats:
        left = 1 - self._own(rows)[0]
        variances = self.posterior.variances(self.design.matrix[rows]) + self._model.shared.mean_variances(
            rows
        )
        return self._deviation_scale() * np.sqrt(left * (left * variances + self._own_variances(rows)))

    def _deviation_scale(self) -> float:
        """A fit that saw no two different rewards has no scale of its own, so the later rewards give one.

        Their range includes the origin, since the means start from there.
        """
        fit = self._model.shared.fit
        low, high, origin, scale = fit.units
        if low < high:
            return scale
        later = self._model.log.entries.rewards[fit.size : self._log_now[0]]
        return float(later.max(initial=origin) - later.min(initial=origin)) or scale

    def parts(self, row: int) -> dict[str, float]:
        """The "region" is what the graph predicts, and "others" what the node's rewards add to that."""
        rows, shared, (origin, scale) = np.array([row]), self._model.shared, self.units()
        levels = [shared.fit.level, shared.fit.graph_means[row], shared.means[row], self._expected(rows)[0]]
        stages = _between(origin + scale * np.array(levels), self._model.log.levels())
        steps = np.diff([0.0, *stages, self.means(rows)[0]])
        return dict(zip(("level", "region", "others", "taste", "own"), steps.tolist(), strict=True))

    def exploration_factor(
        self, pick: int, random: bool, spent: float | None = None, warm: bool = False
    ) -> float:
        """Without a budget, a user is expected to stay for as many picks as they have had."""
        recipe, planned = self._model.recipe, self._model.planned_tries
        left = pick if planned is None or spent is None else planned * max(1 - spent, 0.0)
        return recipe.taste_exploration * min(left / recipe.long_horizon, 1.0)

    def learn(self, rows: Rows, rewards: Floats) -> NoReturn:
        raise InputError("a pooled user's rewards go to the pool.")

    def snapshot(self) -> NoReturn:
        raise InputError("a pooled user is stored with the pool.")

    def restore(self, snapshot: Mapping[str, Any]) -> NoReturn:
        self.snapshot()

    def influences(self, row: int, rows: Rows, rewards: Floats) -> NoReturn:
        raise InputError("a pooled mean comes from all users' rewards, and cannot be traced to single ones.")
