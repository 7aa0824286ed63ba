"""A policy made of a model (what is believed) and a rule (how to choose)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsebandit.bandit import checks
from sparsebandit.bandit.belief import Knowledge, Model
from sparsebandit.bandit.policy import Policy, Rows, Values
from sparsebandit.bandit.rules import Rule
from sparsebandit.bandit.search import Search
from sparsebandit.bandit.search.query import Field
from sparsebandit.errors import InputError
from sparsebandit.kernels._random import step_key
from sparsebandit.spectrum import Basis

# predict works through this many rows at a time, to bound its float64 copies of the features.
_PREDICT_ROWS = 16_384


def _per_node(name: str, values: Any, basis: Basis, dimensions: int) -> Values | None:
    if values is None:
        return None
    array = checks.finite_array(name, values)
    array = array[:, None] if (array.ndim, dimensions) == (1, 2) else array
    if array.ndim != dimensions or len(array) != len(basis.ids) or array.size == 0:
        raise InputError(
            f"{name} must have one {'row' if dimensions == 2 else 'value'} for each of the "
            f"{len(basis.ids):,} nodes, in the order of basis.ids, but its shape is {array.shape}."
        )
    return np.ascontiguousarray(array)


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
        self._knowledge = Knowledge(
            basis, _per_node("prior_mean", prior_mean, basis, 1), _per_node("features", features, basis, 2)
        )
        self._belief = model._start(self._knowledge, self._adjustments)
        self._search = Search(self._belief.features, search, self._belief.prior)

    def _choose(self, among: Rows | None) -> int:
        query = self._rule.query(self._belief, step_key(self._seed, self._picks))
        return self._search.best(query, Field(self._adjustments, among), self._belief.posterior)

    def _learn(self, rows: Rows, rewards: Values) -> None:
        self._belief.learn(rows, rewards)

    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        mean, deviation = np.empty(len(rows)), np.empty(len(rows))
        for start in range(0, len(rows), _PREDICT_ROWS):
            part = slice(start, start + _PREDICT_ROWS)
            mean[part], deviation[part] = self._belief.predict(rows[part])
        return mean, deviation

    def _held(self, pick: int, row: int) -> None:
        if (expected := self._belief.pending_row(row)) is not None:
            self._belief.posterior.expect(pick, expected)

    def _released(self, pick: int, row: int) -> None:
        self._belief.posterior.forget(pick)

    def _expect(self, steps: int) -> None:
        self._belief.features.expect(steps)
