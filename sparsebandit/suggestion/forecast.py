"""What is expected of one column in the untried rows: known for a price, else learned on a warped scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.adaptive.belief import AdaptiveBelief
from sparsebandit.spectrum import Basis
from sparsebandit.suggestion.request import Criterion, Request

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
