"""A policy made of a model (what is believed) and a rule (how to choose)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsebandit.bandit import checks
from sparsebandit.bandit.belief import Knowledge, Model
from sparsebandit.bandit.policy import Policy, Rows, Values
from sparsebandit.bandit.rules import Rule
from sparsebandit.bandit.search import Search
from sparsebandit.bandit.search.query import Field, Query
from sparsebandit.errors import InputError
from sparsebandit.kernels._random import step_key
from sparsebandit.spectrum import Basis

# predict works through this many rows at a time, to bound its float64 copies of the features.
_PREDICT_ROWS = 16_384


def _in_parts(function: Callable[[Rows], Values], rows: Rows) -> Values:
    values = np.empty(len(rows))
    for start in range(0, len(rows), _PREDICT_ROWS):
        values[start : start + _PREDICT_ROWS] = function(rows[start : start + _PREDICT_ROWS])
    return values


class ComposedPolicy(Policy):
    def __init__(
        self,
        basis: Basis,
        model: Model,
        rule: Callable[[float], Rule],
        *,
        exploration: float | None = None,
        seed: int = 0,
        repeat: bool = True,
        search: str = "auto",
        prior_mean: Any = None,
        features: Any = None,
    ) -> None:
        if not isinstance(basis, Basis):
            raise InputError(
                f"a policy needs a Basis, not a {type(basis).__name__}. Call embed(graph) first."
            )
        if not hasattr(model, "_start") or isinstance(model, type):
            raise InputError(f"model must be AdaptiveModel() or PaperModel(), not {model!r}.")
        super().__init__(basis.graph, seed=seed, repeat=repeat)
        self._model = model
        self._rule = rule(0.0)
        chosen = model._exploration(self._rule.name) if exploration is None else exploration
        self._rule.exploration = checks.scale("exploration", chosen, zero=True)
        self._knowledge = Knowledge(basis, prior_mean, features)
        self._belief = model._start(self._knowledge, self._adjustments)
        self._search = Search(self._belief.features, search, self._belief.prior)
        self._planned: dict[int, Query] = {}  # draws made ahead, by the number of their pick

    def _query(self, pick: int) -> Query:
        daring = self._belief.daring(pick, self._rule.random)
        return self._rule.query(self._belief, step_key(self._seed, pick), daring)

    def _plan(self, count: int, among: Rows | None) -> None:
        if self._rule.random and among is None:
            self._planned = {pick: self._query(pick) for pick in range(self._picks, self._picks + count)}
            self._belief.features.prepare(list(self._planned.values()))

    def _choose(self, among: Rows | None) -> int:
        query = self._planned.pop(self._picks, None) or self._query(self._picks)
        return self._search.best(query, Field(self._adjustments, among), self._belief.posterior)

    def _learn(self, rows: Rows, rewards: Values) -> None:
        self._planned.clear()
        self._belief.learn(rows, rewards)

    def _means(self, rows: Rows) -> Values:
        return _in_parts(self._belief.means, rows)

    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        return self._means(rows), _in_parts(self._belief.deviations, rows)

    def _held(self, pick: int, row: int) -> None:
        if self._repeat:
            self._belief.wait(row, 1)
        if not self._rule.random and (expected := self._belief.pending_row(row)) is not None:
            self._belief.posterior.expect(pick, expected)

    def _released(self, pick: int, row: int) -> None:
        if self._repeat:
            self._belief.wait(row, -1)
        self._belief.posterior.forget(pick)

    def _expect(self, steps: int) -> None:
        self._belief.features.expect(steps)


def plan_together(policies: Sequence[ComposedPolicy]) -> None:
    """Let the next picks of policies on the same features share passes over memory. Pick in this order."""
    drawing = [policy for policy in policies if policy._rule.random]
    for policy in drawing:
        policy._planned = {policy._picks: policy._query(policy._picks)}
    if drawing:
        drawing[0]._belief.features.prepare([policy._planned[policy._picks] for policy in drawing])
