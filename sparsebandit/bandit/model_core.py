"""The core made of a model (what is believed) and a rule (how to choose)."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any, cast

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.adaptive.belief import AdaptiveBelief, AdaptiveModel
from sparsebandit.bandit.belief import Model, StoredBelief
from sparsebandit.bandit.core import Core
from sparsebandit.bandit.rules import Rule, step_key
from sparsebandit.bandit.search.search import Search
from sparsebandit.bandit.side_information import PerNode, SideInformation, check_basis
from sparsebandit.errors import InputError
from sparsebandit.spectrum import Basis

# predict works through this many rows at a time, to bound its float64 copies of the features.
_PREDICT_ROWS = 16_384


def _in_parts(function: Callable[[Rows], Values], rows: Rows) -> Values:
    values = np.empty(len(rows))
    for start in range(0, len(rows), _PREDICT_ROWS):
        values[start : start + _PREDICT_ROWS] = function(rows[start : start + _PREDICT_ROWS])
    return values


def checked_half_life(half_life: Any) -> float:
    if isinstance(half_life, timedelta | np.timedelta64):
        raise InputError("a policy counts `half_life=` in rewards. To fade by time, use a Campaign.")
    if (rewards := checks.scale("half_life", half_life)) < 1:
        raise InputError(f"half_life counts rewards, and must be at least 1, not {half_life!r}.")
    return rewards


class ModelCore(Core):
    """`SpectralPolicy` describes the arguments."""

    def __init__(
        self,
        basis: Basis,
        model: Model | None,
        rule: Rule,
        *,
        exploration: float | None = None,
        search: str = "auto",
        prior_mean: Any = None,
        features: Any = None,
        budget: float | None = None,
        half_life: float | None = None,
        **options: Any,
    ) -> None:
        check_basis(basis, "a policy")
        model = AdaptiveModel() if model is None else model
        if not hasattr(model, "start") or isinstance(model, type):
            raise InputError(f"model must be AdaptiveModel(), PaperModel() or a parts.Model, not {model!r}.")
        self.model, self.rule = model, rule
        if exploration is None:
            exploration = model.default_exploration("thompson" if rule.random else "upper-bound")
        self.exploration = checks.scale("exploration", exploration, zero=True)
        super().__init__(basis.graph, **options)
        self.budget = None if budget is None else checks.scale("budget", budget)
        self.half_life = None if half_life is None else checked_half_life(half_life)
        prior = None if prior_mean is None else PerNode.of("prior_mean", prior_mean, basis.ids)
        prior = prior.negated if prior and self.minimize else prior
        if features is not None:
            from sparsebandit.build.attributes.features import NodeFeatures

            features = NodeFeatures.of(features, basis.ids)
        self.side = SideInformation(basis, prior, features, self.miss)
        self.belief = model.start(self.side)
        if self.half_life is not None and not hasattr(self.belief, "learn_fading"):
            raise InputError("half_life needs the default model, AdaptiveModel().")
        self.search = Search(self.belief.design, search, self.closed, self.repeat, self.cost)
        self._waiting = 0  # the number of pending picks

    def _choose(self, among: Rows | None) -> int:
        belief, posterior = self.belief, self.belief.posterior
        spent = None if self.budget is None else self.used / self.budget
        warm = self.rewards + self._waiting > self.picks
        factor = belief.exploration_factor(self.picks, self.rule.random, spent, warm)
        query = self.rule.query(posterior, step_key(self.seed, self.picks), self.exploration * factor)
        if among is None and query.exploration:
            sample = belief.opening_rows(factor, self.seed)
            among = sample if sample is not None and self.open_count(sample) else None
        terms = belief.terms(query.boost)
        if self.costs is None:
            return self.search.best(query, posterior, terms, among)[0]
        origin, scale = belief.units()

        def search(price: float) -> tuple[int, float]:
            row, score = self.search.best(query, posterior, terms, among, price / scale)
            return row, origin + scale * score + price * self.cost_of(row)

        return self.costs.best_ratio(search)

    def _learn(self, rows: Rows, rewards: Values, clock: Values | None) -> None:
        if clock is None and self.half_life is not None:
            clock = (self.rewards + np.arange(1, len(rows) + 1)) / self.half_life
        if clock is None:
            self.belief.learn(rows, rewards)
        else:
            cast(AdaptiveBelief, self.belief).learn_fading(rows, rewards, clock)

    def refit(self) -> None:
        """See `Belief.refit`."""
        self.belief.refit()

    def blank_reason(self) -> str | None:
        """Why `predict` gives NaN, as a clause, or None if it gives numbers."""
        return self.belief.blank_reason()

    def means(self, rows: Rows) -> Values:
        """Never NaN. Where `predict` is blank, they are only a ranking."""
        return self._mirrored(_in_parts(self.belief.means, rows))

    def deviations(self, rows: Rows) -> Values:
        """Never NaN. The default model narrows them by the pending picks."""
        if isinstance(self.belief, AdaptiveBelief):
            return _in_parts(partial(self.belief.deviations, pending=True), rows)
        return _in_parts(self.belief.deviations, rows)

    def bounds(self) -> Values:
        """The least and the most that an expected reward can be, in the user's sign."""
        return np.sort(self._mirrored(np.array(self.belief.bounds())))

    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        if self.blank_reason() is None:
            return _in_parts(self.belief.means, rows), _in_parts(self.belief.deviations, rows)
        means, deviations = np.full((2, len(rows)), np.nan)
        prior = self.side.prior_mean
        return means if prior is None or self.rewards else prior[rows], deviations

    def parts(self, row: int) -> dict[str, float]:
        """What makes up the mean of `row`, by source."""
        return {source: self.sign * part + 0.0 for source, part in self.belief.parts(row).items()}

    def influences(self, row: int, rows: Rows, rewards: Values) -> Values:
        """How far each reward learned so far, given in order, moved the mean of `row`."""
        return self._mirrored(cast(StoredBelief, self.belief).influences(row, rows, self._mirrored(rewards)))

    def hold(self, pick: int, row: int) -> None:
        super().hold(pick, row)
        self._waiting += 1
        self.belief.count_pending(row, 1)
        if not self.rule.random and (expected := self.belief.pending_row(row)) is not None:
            self.belief.posterior.expect(pick, expected)

    def release(self, row: int) -> int:
        self.belief.posterior.forget(pick := super().release(row))
        self.belief.count_pending(row, -1)
        self._waiting -= 1
        return pick

    def expect(self, steps: int) -> None:
        self.search.expect(steps)
