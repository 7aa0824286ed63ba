"""A batch by expected improvement: of the best result or, with several goals, of the hypervolume.

The expected gain in hypervolume is the integral, over the points that no result yet dominates, of the chance
that a row dominates the point. That chance is a product over goals, and a limit is one more factor in it.
The integral is taken over a sample of points just beyond the front, along rays from a reference point.
"""

from collections.abc import Sequence

import numpy as np

from sparsebandit.bandit import Rows, Values
from sparsebandit.suggestion.forecast import Forecast
from sparsebandit.suggestion.request import pareto_front

_RAYS = 24  # for one goal; each further goal adds three times as many
_STEPS = (0.005, 1.5)  # how far they lie beyond the front, where a typical row is at 0 and the best at 1
_TYPICAL = 0.5  # the quantile of the predictions from which gains are counted
_WIDE = 0.5  # the share of rays that start below the whole front
_BEHIND = 0.01  # what a point just behind the front counts for
_CAUTION = 1.5  # the power of the chance of meeting a limit: a result that misses it is of no use
_POOL = 2_000  # rows that are scored with their own deviations, which cost far more than means
_LEADERS = 100
_CHUNK = 20_000


class Improvement:
    """`achieved` has a row for each result within the limits, with its utility in each goal."""

    def __init__(
        self, forecasts: Sequence[Forecast], achieved: Values, among: Rows, exploration: float, seed: int
    ) -> None:
        self._rng, self._exploration = np.random.default_rng(seed), exploration
        self._goals = [forecast for forecast in forecasts if forecast.criterion.aim is not None]
        self._limits = [forecast for forecast in forecasts if forecast.criterion.aim is None]
        self._weights, self._behind = np.ones(1), np.ones(1, dtype=bool)
        self._ranges: list[tuple[Values, Values]] = []
        if self._goals:
            self._place_points(achieved, self._rng.permutation(among)[:500])

    def _place_points(self, achieved: Values, sample: Rows) -> None:
        """Set the points' weights, which lie behind the front, and each goal's values that reach them."""
        goals = len(self._goals)
        predicted = np.column_stack([goal.criterion.utility(goal.values(sample)) for goal in self._goals])
        likely = self._within_limits(sample) + 1e-12
        typical = np.quantile(predicted, _TYPICAL, axis=0, weights=likely, method="inverted_cdf")
        expected = np.vstack([achieved, predicted[likely >= likely.max() / 2]])
        best = expected.max(axis=0)
        scales = np.maximum(best - typical, [0.1 * goal.spread for goal in self._goals])
        count = _RAYS * (3 * min(goals, 4) - 2)
        origins = np.tile(np.minimum(typical, best - scales), (count, 1))
        # From a typical row, the rays would miss the ends of a steep trade-off, so some start below them.
        worst = expected[pareto_front(expected)].min(axis=0)
        origins[self._rng.random(count) < _WIDE] = np.minimum(origins[0], worst - 0.1 * scales)
        rays = np.abs(self._rng.standard_normal((count, goals)))
        rays *= (best - origins) / np.linalg.norm(rays, axis=1, keepdims=True)
        reached = [((result - origins) / rays).min(axis=1) for result in achieved[pareto_front(achieved)]]
        steps = np.geomspace(*_STEPS, count)
        # Where no gain is in reach, a row near the front is worth more than one that will miss a limit.
        self._behind = behind = (np.arange(count) % 4 == 3) & (steps < 0.5)
        lengths = np.max([np.zeros(count), *reached], axis=0) + np.where(behind, -steps, steps)
        self._weights = steps * np.where(behind, _BEHIND, 1.0) * np.abs(lengths) ** (goals - 1)
        points = origins + lengths[:, None] * rays
        self._ranges = [goal.criterion.range_for(u) for goal, u in zip(self._goals, points.T, strict=True)]

    def _within_limits(self, nodes: Rows, rough: bool = False) -> Values:
        chance = np.ones(len(nodes))
        for limit in self._limits:
            ends = np.array([limit.criterion.low]), np.array([limit.criterion.high])
            chance *= limit.chances(nodes, *ends, 1.0, rough)[:, 0] ** _CAUTION
        return chance

    def _chances(self, nodes: Rows, rough: bool = False) -> Values:
        """That each row meets the limits and dominates each point."""
        chances = self._within_limits(nodes, rough)[:, None]
        for goal, ends in zip(self._goals, self._ranges, strict=True):
            chances = chances * goal.chances(nodes, *ends, self._exploration, rough)
        return chances

    def scores(self, nodes: Rows, rough: bool = False) -> Values:
        parts = np.array_split(nodes, 1 + len(nodes) // _CHUNK)
        return np.concatenate([self._chances(part, rough) @ self._weights for part in parts])

    def shortlist(self, among: Rows, count: int) -> Rows:
        """In random order, which breaks ties. Of many rows, the best by their means, and some at random."""
        among, size = self._rng.permutation(among), _POOL + 4 * count
        if len(among) <= size:
            return among
        some, rest = among[: size // 4], among[size // 4 :]
        best = np.argsort(-self.scores(rest, rough=True), kind="stable")[: size - len(some)]
        return np.concatenate([some, rest[best]])

    def expect(self, nodes: Rows) -> None:
        """These rows are under way: a point counts only if none of them will dominate it."""
        if len(nodes):
            self._discount(self._chances(nodes))

    def _discount(self, chances: Values) -> None:
        self._weights = self._weights * np.where(self._behind, 1.0, np.prod(1 - chances, axis=0))

    def select(self, count: int, among: Rows) -> list[int]:
        """Each pick narrows the others' deviations. Only the rows that then lead are worked out again."""
        pool, picks = self.shortlist(among, count), list[int]()
        chances, stale = self._chances(pool), np.zeros(len(pool), dtype=bool)
        while len(picks) < count:
            scores = chances @ self._weights
            scores[picks] = -1.0
            if stale[best := int(scores.argmax())]:
                leaders = np.argsort(np.where(stale, -scores, np.inf))[:_LEADERS]
                chances[leaders], stale[leaders] = self._chances(pool[leaders]), False
                continue
            picks.append(best)
            self._discount(chances[best : best + 1])
            for forecast in (*self._goals, *self._limits):
                forecast.hold(pool[best : best + 1])
            stale[:] = True
        return list(pool[picks].tolist())
