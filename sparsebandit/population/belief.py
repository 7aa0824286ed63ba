"""One user's belief, made for one request from the shared fit and the user's rewards."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparsebandit.bandit.design import Design
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.models.belief import Belief, Floats, Rows
from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.bandit.side_information import SideInformation
from sparsebandit.kernels.runtime.compiler import strict_kernel
from sparsebandit.population.fit import Fit
from sparsebandit.population.reward_log import Entries, RewardLog
from sparsebandit.population.user import OWN_SHARE, read_user

_OPTIMISM = 0.75  # deviations of a node's shared mean that its score gains, since all users learn from a try
_FIRST_NODES = 16  # that bonus is doubled when this many nodes have rewards
_TASTE_EXPLORATION = 0.5  # the scale of Thompson sampling over a user's taste, when many picks are left
_LONG_HORIZON = 200.0  # with fewer left, that scale falls in proportion: over 30 picks, greedy play was best
_BURST = 64  # between two fits, only this many rewards of one user move the nodes' means
_MARGIN = 1e-5  # of the gap between a no and a yes


@strict_kernel
def _move_means(fit: Fit, log: Entries, start: int, stop: int, optimism: float, bonus: Floats) -> None:
    """Average the entries in [start, stop) into the means. Only a user's first reward of a node counts."""
    low, high = (fit.low, fit.high) if fit.low < fit.high else (-np.inf, np.inf)
    for entry in range(start, stop):
        row, recent, walk = log.rows[entry], 0, log.previous[entry]
        while walk >= 0 and recent < _BURST and log.rows[walk] != row:
            recent, walk = recent + (walk >= fit.size), log.previous[walk]
        if walk < 0 and recent < _BURST:
            value = (min(max(log.rewards[entry], low), high) - fit.origin) / fit.scale
            fit.evidence[row] += 1.0
            fit.means[row] += (value - fit.means[row]) / fit.evidence[row]
            bonus[row] = optimism * np.sqrt(fit.noise[row] / fit.evidence[row])


class Shared:
    """A fit whose means follow the rewards that came after it."""

    def __init__(self, fitted: Fit, log: RewardLog, n_nodes: int, exploration: float) -> None:
        self.fitted, self.log, self.design = fitted, log, Design(fitted.design[:n_nodes])
        self.fit = fitted._replace(means=fitted.means.copy(), evidence=fitted.evidence.copy())
        # A few nodes say little of how good others may be, and a long stay on them is reason to look again.
        seen = max(fitted.seen, 1)
        extra = _FIRST_NODES * max(1 / seen - 1 / n_nodes, 0.0) + np.log1p(fitted.size / seen**2)
        self.size, self._optimism = fitted.size, _OPTIMISM * exploration * (1 + extra)
        self.bonus = self._optimism * np.sqrt(fitted.noise / fitted.evidence)

    @cached_property
    def lengths(self) -> Floats:
        """Of each row's factors, and of the rest of its design, rounded up."""
        blocks = np.split(self.fit.design, [self.fit.known.shape[1] - 1], axis=1)
        return 1.001 * np.sqrt([np.einsum("ij,ij->i", block, block) for block in blocks], dtype=np.float64).T

    def follow(self) -> None:
        if self.size < self.log.size:
            _move_means(self.fit, self.log.entries, self.size, self.log.size, self._optimism, self.bonus)
            self.size = self.log.size


def _between(means: Floats, low: float, high: float) -> Floats:
    """Means beyond a level are squeezed into a thin margin inside it, so that they keep their order."""
    if high == np.inf:
        return means
    margin = _MARGIN * (high - low)
    above, below = (margin / (2 - np.minimum(inside / margin, 1.0)) for inside in (means - low, high - means))
    return np.select([means < low + margin, means > high - margin], [low + above, high - below], means)


@dataclass(slots=True)
class UserModel:
    name: str
    shared: Callable[[], Shared]
    teach: Callable[[list[str], Rows, Floats], None]
    """Gives the pool rewards, in the user's sign."""
    planned_tries: float | None

    def start(self, side: SideInformation) -> "UserBelief":
        return UserBelief(self)

    def default_exploration(self, rule: str) -> float:
        return 1.0


class UserBelief(Belief):
    """A node's expected reward is its shared mean, plus the user's taste, plus the links from their other
    rewards. Where they tried the node itself, it moves towards what they got."""

    def __init__(self, model: UserModel) -> None:
        self._model, self._shared = model, model.shared()
        self.design = self._shared.design
        self._read()

    def _read(self) -> None:
        fit, log = self._shared.fit, self._shared.log
        user = log.entries, log.head(self._model.name), log.implicit_size, log.time(log.size)
        state, linked, terms, tried, shares, own = read_user(fit, *user)
        self.posterior = GaussianPosterior(np.ones(len(state)))
        self.posterior.state = state
        self._taste, self._terms = self.posterior.mean(), fit.means.copy()
        self._terms[linked] += terms
        moves = shares * (own - self._terms[tried] - fit.design[tried] @ self._taste)
        self._terms[tried] += moves
        self._own = tried, shares, moves
        scores = self._terms + self._shared.bonus
        scores[tried] -= shares * self._shared.bonus[tried]
        self.offsets = scores[: len(self.design.matrix)]

    def learn(self, rows: Rows, rewards: Floats) -> None:
        self._model.teach([self._model.name] * len(rows), rows, self._shared.log.sign * rewards)
        self._shared.follow()
        self._read()

    def units(self) -> tuple[float, float]:
        return self._shared.fit.origin, self._shared.fit.scale

    def blank_reason(self) -> str | None:
        kind = self._shared.log.kind()
        return kind.unknown if self._shared.log.size == 0 or (kind.only_hits and not kind.flat) else None

    def bounds(self) -> tuple[float, float]:
        kind = self._shared.log.kind()
        return kind.levels if kind.levels and kind.binary and not kind.flat else super().bounds()

    def _rewards(self, values: Floats) -> Floats:
        return _between(self._shared.fit.origin + self._shared.fit.scale * values, *self.bounds())

    def means(self, rows: Rows) -> Floats:
        return self._rewards(self._terms[rows] + self.design.matrix[rows] @ self._taste)

    def deviations(self, rows: Rows) -> Floats:
        fit, (tried, shares, _) = self._shared.fit, self._own
        left = np.ones(len(fit.means))
        left[tried] -= shares
        left, noise = left[rows], fit.noise[rows]
        variances = self.posterior.variances(self.design.matrix[rows]) + noise / fit.evidence[rows]
        return fit.scale * np.sqrt(left * (left * variances + OWN_SHARE * noise))

    def parts(self, row: int) -> dict[str, float]:
        """The "region" is what the graph predicts, and "others" what the node's rewards add to that."""
        fit, (tried, _, moves) = self._shared.fit, self._own
        expected = self._terms[row] + fit.design[row] @ self._taste
        stages = [
            fit.level,
            fit.graph_means[row],
            fit.means[row],
            expected - moves[tried == row].sum(),
            expected,
        ]
        steps = np.diff(self._rewards(np.array(stages)), prepend=0.0)
        return dict(zip(("level", "region", "others", "taste", "own"), steps.tolist(), strict=True))

    def exploration_factor(
        self, pick: int, random: bool, spent: float | None = None, warm: bool = False
    ) -> float:
        """Without a budget, a user is expected to stay for as many picks as they have had."""
        planned = self._model.planned_tries
        left = pick if planned is None or spent is None else planned * max(1 - spent, 0.0)
        return _TASTE_EXPLORATION * min(left / _LONG_HORIZON, 1.0)


class UserCore(ModelCore):
    belief: UserBelief

    def parts(self, row: int) -> dict[str, float]:
        return {source: self.sign * part + 0.0 for source, part in self.belief.parts(row).items()}
