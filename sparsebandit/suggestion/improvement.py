"""Forecasts for the untried rows, and a batch by expected improvement of the best result or hypervolume.

The expected gain in hypervolume is the integral, over the points that no result yet dominates, of the chance
that a row dominates the point. That chance is a product over goals, and a limit is one more factor in it.
The integral is taken over a sample of points just beyond the front, along rays from a reference point.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.adaptive.belief import AdaptiveBelief
from sparsebandit.spectrum import Basis
from sparsebandit.suggestion.request import Criterion, Request, pareto_front

_SKEWED = 1.5  # a Gaussian sample of 20 passes it about once in 100
_FEWEST_WARPED = 10  # fewer results say too little of their shape
_PENALTY = 10.0  # times the size of the largest ordinary result
_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)
_LOGISTIC = 1.7  # this slope matches a Gaussian's middle, and the heavier tails suit a model of few results
_LEAST_DEVIATION = 0.03  # of the results' spread, so that rows are still ranked where nothing is in doubt
_WITH_BUDGET = 2 / 3  # of the usual exploration: a project that will end has less time to profit from it
_WIDENING = 1.35  # picks are chosen for their promise, so they miss by more than other rows do
_FOLDS = 5
_FEWEST = 8  # with fewer results, the model's weights are not fitted and their scale is a guess


@dataclass(frozen=True)
class Warp:
    """Shrinks distances from `edge`, the end at which the results crowd. `direction` points to their tail."""

    name: str = "linear"
    edge: float = 0.0
    direction: float = 1.0
    unit: float = 1.0
    farthest: float = np.inf

    def forward(self, results: Values) -> Values:
        if self.name == "linear":
            return results
        distances = self.direction * (results - self.edge) / self.unit
        shrink = np.sqrt if self.name == "square root" else np.log1p
        return self.direction * np.sign(distances) * shrink(np.abs(distances))

    def moments(self, means: Values, deviations: Values) -> tuple[Values, Values]:
        """The mean and deviation, in the results' units, of Gaussians on the warped scale."""
        if self.name == "linear":
            return means, deviations
        warped = self.direction * (means[:, None] + deviations[:, None] * _POINTS)
        if self.name == "square root":
            distances = np.maximum(warped, 0) ** 2
        else:  # an exponential would make much of the Gaussian's far tail, where there is no evidence
            distances = np.minimum(np.expm1(np.minimum(warped, 700)), self.farthest)
        weights = _WEIGHTS / _WEIGHTS.sum()
        centre = distances @ weights
        spread = np.sqrt((distances - centre[:, None]) ** 2 @ weights)
        return self.edge + self.direction * self.unit * centre, self.unit * spread


def _without_penalties(results: Values, better: int, marks: Sequence[float] = ()) -> Values:
    """A result such as -1e6 says that a run was bad, and not how bad. It moves to just beyond the others.

    `better` is 1 if higher results are, -1 if lower ones are, and 0 if both ends are bad. `marks` are values
    that are known to be ordinary, such as a limit.
    """
    values = np.concatenate([results, marks])
    sizes = np.unique(np.abs(values))
    for size in sizes[2:-1][sizes[3:] > _PENALTY * sizes[2:-1]]:  # three values show what is ordinary
        ordinary = values[np.abs(values) <= size]
        room = np.ptp(ordinary) / 4
        low = ordinary.min() - room if better >= 0 else -np.inf
        moved = np.clip(results, low, ordinary.max() + room if better <= 0 else np.inf)
        # Many distinct values out there are a second range of real results.
        if 0 < len(np.unique(results[moved != results])) <= 1 + len(results) // 10:
            return moved
    return results


def warp_for(results: Values, better: int) -> Warp:
    """A long tail of bad results is shrunk hard, by a logarithm, since their differences do not matter.
    A long tail of good ones is what is sought, so it is shrunk gently, by a square root."""
    if len(np.unique(results)) < _FEWEST_WARPED:
        return Warp()
    ordered = np.sort(results)
    centred = (ordered - ordered.mean()) / np.ptp(ordered)
    skewness = float(np.mean(centred**3) / np.mean(centred**2) ** 1.5)
    if abs(skewness) < _SKEWED:
        return Warp()
    direction, edge = (1.0, ordered[0]) if skewness > 0 else (-1.0, ordered[-1])
    distances = direction * (ordered - edge)
    if direction * better >= 0:
        return Warp("square root", float(edge), direction, float(distances.max()))
    unit = float(np.quantile(distances[distances > 0], 0.25))
    return Warp("logarithm", float(edge), direction, unit, 2 * float(distances.max()) / unit)


class Forecast:
    """Of a column that has a value for every node."""

    warp = Warp()

    def __init__(self, criterion: Criterion, values: Values) -> None:
        self.criterion, self._values = criterion, values
        self.spread = self._warped_spread = float(np.nanstd(values)) or 1.0

    def values(self, nodes: Rows) -> Values:
        return self._values[nodes]

    def _posterior(self, nodes: Rows, rough: bool) -> tuple[Values, Values]:
        return self._values[nodes], np.zeros(len(nodes))

    def hold(self, nodes: Rows) -> None:
        """Results of these are on their way."""

    def chances(self, nodes: Rows, low: Values, high: Values, exploration: float, rough: bool) -> Values:
        """That each node lies in each range. With `rough`, all nodes get one deviation, which is quick."""
        means, deviations = self._posterior(nodes, rough)
        slopes = _LOGISTIC / np.hypot(exploration * deviations, _LEAST_DEVIATION * self._warped_spread)
        low, high = self.warp.forward(low), self.warp.forward(high)
        # The difference of two logistic curves, as a product that is exact far out in either tail.
        chances = np.ones((len(nodes), 1))
        if np.isfinite(low).any():
            chances = special.expit(slopes[:, None] * (means[:, None] - low))
        if np.isfinite(high).any():
            chances = chances * special.expit(slopes[:, None] * (high - means[:, None]))
        if np.isfinite(widths := np.maximum(high - low, 0)).any():
            chances *= -np.expm1(-slopes[:, None] * widths)
        return chances


def _between_results(criterion: Criterion, results: Values) -> Criterion:
    """Results often sit on a limit, as a pass of 1 or `>99` does. A smooth model would give such rows an
    even chance at best, so that limit moves halfway to the nearest result that misses it."""
    ends = []
    for end, missing in (criterion.low, results < criterion.low), (criterion.high, results > criterion.high):
        tied = np.isclose(results, end, rtol=1e-12, atol=0).sum() > 1 and missing.any()
        ends.append(float(end + min(results[missing] - end, key=abs) / 2) if tied else end)
    return replace(criterion, low=ends[0], high=ends[1])


class Learned(Forecast):
    """The default model, told the `results` of `nodes`. Two of them must differ."""

    def __init__(self, criterion: Criterion, nodes: Rows, results: Values, basis: Basis, request: Request):
        self.criterion, self.nodes = _between_results(criterion, results), nodes
        self._basis, self._request = basis, request
        marks = [x for x in (criterion.aim, criterion.low, criterion.high) if isinstance(x, float)]
        self.results = _without_penalties(results, criterion.direction, [x for x in marks if np.isfinite(x)])
        self.penalties = int((self.results != results).sum())
        self.warp = warp_for(self.results, criterion.direction)
        warped = self.warp.forward(self.results)
        self.spread, self._warped_spread = float(self.results.std()), float(warped.std())
        # A yield that was never seen below 0 is not predicted to be.
        at_zero = results.min() == 0 or (results.min() > 0 and criterion.direction > 0)
        self._least = 0.0 if at_zero else -np.inf
        request = replace(request, minimize=criterion.direction < 0)
        self.core = request.informed_core(basis, nodes, warped, repeat=True)
        if request.budget is not None and request.exploration is None:
            self.core.exploration *= _WITH_BUDGET

    def values(self, nodes: Rows) -> Values:
        return np.maximum(self.warp.moments(self.core.means(nodes), np.zeros(len(nodes)))[0], self._least)

    def _posterior(self, nodes: Rows, rough: bool) -> tuple[Values, Values]:
        if rough:
            return self.core.means(nodes), np.full(len(nodes), self._warped_spread / 2)
        return self.core.means(nodes), self.core.deviations(nodes)

    def hold(self, nodes: Rows) -> None:
        for node in nodes.tolist():
            self.core.take(node)

    def why_blank(self) -> str | None:
        """Why no deviation can be trusted yet, if that is so."""
        if len(np.unique(self.nodes)) < _FEWEST:
            return f"fewer than {_FEWEST} settings have a result"
        if np.unique(self.results, return_counts=True)[1].max() > len(self.results) - 4:
            return "nearly all its results are the same, which says nothing of how far others may differ"
        return self.core.blank_reason()

    def predict(self, nodes: Rows) -> tuple[Values, Values, Values]:
        """The mean and deviation of each node's result, and its chance of being within the limits."""
        if self.why_blank():
            return (blank := np.full(len(nodes), np.nan)), blank, blank
        for node, picks in list(self.core.pending.items()):  # so that only results narrow the deviations
            for _ in range(len(picks)):
                self.core.release(node)
        means, deviations = self.core.predict(nodes)
        belief = self.core.belief
        assert isinstance(belief, AdaptiveBelief)
        deviations = _WIDENING * np.hypot(deviations, belief.noise())  # of a result, not of its expectation
        low, high = self.warp.forward(np.array([self.criterion.low, self.criterion.high]))
        chances = special.ndtr((high - means) / deviations) - special.ndtr((low - means) / deviations)
        means, deviations = self.warp.moments(means, deviations)
        return np.maximum(means, self._least), deviations, chances

    def held_out(self) -> Values:
        """Each result's mean and deviation under a model that saw neither it nor its replicates."""
        distinct, places = np.unique(self.nodes, return_inverse=True)
        fold_of = np.random.default_rng(0).permutation(len(distinct))[places] % _FOLDS
        found = np.full((2, len(self.nodes)), np.nan)
        for out in (fold_of == fold for fold in range(_FOLDS)):
            if np.ptp(self.results[~out]):
                seen = self.nodes[~out], self.results[~out]
                rest = Learned(self.criterion, *seen, self._basis, self._request)
                found[:, out] = rest.predict(self.nodes[out])[:2]
        return found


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
