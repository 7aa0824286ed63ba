"""The classical bandits, for which a node's reward says nothing of any other node."""

from math import log, sqrt
from typing import Any

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit.baselines.tally import TallyCore
from sparsebandit.bandit.core import Rows, Values
from sparsebandit.graph import Graph


class GaussianArms(TallyCore):
    """A flat prior and noise of scale `exploration`, so an arm not yet tried comes first.

    The rule is Thompson sampling, or with `upper_bound` UCB with δ = 1 / horizon². Without a horizon,
    the number of the step stands in for it.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        upper_bound: bool,
        exploration: float | None = None,
        horizon: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(graph, **options)
        self._upper_bound, self._horizon = upper_bound, horizon
        self._exploration = checks.scale(
            "exploration", 1.0 if exploration is None else exploration, zero=True
        )

    def _choose(self, among: Rows | None) -> int:
        rng = self._generator()
        if self._fresh_count(among):
            if self.cost is None:
                return self._any_row(among, self._is_fresh, rng)
            fresh = (rows := self._open_rows(among))[self._is_fresh(rows)]
            return int(rng.choice(fresh[self.cost[fresh] == self.cost[fresh].min()]))
        rows = self._touched(among)
        counts = self._counts[rows]
        if (unanswered := rows[counts == 0]).size:
            return int(rng.choice(unanswered))
        steps = self._horizon or self.picks + 1
        luck = sqrt(4 * log(steps)) if self._upper_bound else rng.standard_normal(len(rows))
        scores = self._totals[rows] / counts + self._exploration * luck / np.sqrt(counts)
        if self.costs is not None:
            return self._best_per_cost(rows, scores, rng)
        return self._best_row(among, rows, scores, -np.inf, rng)

    def _held(self, pick: int, row: int) -> None:
        self.closed.touch(np.array([row]))

    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        counts = np.maximum(self._counts[rows], 1)
        return self._totals[rows] / counts, np.where(self._counts[rows] > 0, 1 / np.sqrt(counts), np.inf)


class BetaArms(TallyCore):
    """Thompson sampling from Beta(1 + hits, 1 + misses). `exploration` scales a draw about its mean."""

    needs_clicks = "thompson with clicks"

    def __init__(self, graph: Graph, *, exploration: float | None = None, **options: Any) -> None:
        super().__init__(graph, **options)
        self._exploration = checks.scale(
            "exploration", 1.0 if exploration is None else exploration, zero=True
        )

    def _shape(self, rows: Rows) -> tuple[Values, Values]:
        return 1 + self._totals[rows], 1 + self._counts[rows] - self._totals[rows]

    def _choose(self, among: Rows | None) -> int:
        rng, rows = self._generator(), self._touched(among) if self.costs is None else self._open_rows(among)
        hits, misses = self._shape(rows)
        mean = hits / (hits + misses)
        scores = mean + self._exploration * (rng.beta(hits, misses) - mean)
        if self.costs is not None:
            return self._best_per_cost(rows, scores, rng)
        # The largest of m uniform draws is one draw to the power 1/m.
        fresh = rng.random() ** (1 / max(1, self._fresh_count(among)))
        return self._best_row(among, rows, scores, 0.5 + self._exploration * (fresh - 0.5), rng)

    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        hits, misses = self._shape(rows)
        both = hits + misses
        return hits / both, np.sqrt(hits * misses / (both + 1)) / both
