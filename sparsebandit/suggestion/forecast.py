"""What is expected of one column in the rows that are not yet tried: known for a price, else learned."""

from dataclasses import replace

import numpy as np
from scipy import special

from sparsebandit.bandit.core import Rows, Values
from sparsebandit.bandit.models.adaptive.belief import AdaptiveBelief
from sparsebandit.spectrum import Basis
from sparsebandit.suggestion.criteria import Criterion
from sparsebandit.suggestion.request import Request
from sparsebandit.suggestion.warping import Warp, warp_for, without_penalties

_LOGISTIC = 1.7  # this slope matches a Gaussian's middle, and the heavier tails suit a model of few results
_LEAST_DEVIATION = 0.03  # of the results' spread, so that rows are still ranked where nothing is in doubt
_WITH_BUDGET = 2 / 3  # of the usual exploration: a project that will end has less time to profit from it
_WIDENING = 1.35  # picks are chosen for their promise, so they miss by more than other rows do
_FEWEST = 8  # with fewer results, the model's weights are not fitted and their scale is a guess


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
        self.results = without_penalties(results, criterion.direction, [x for x in marks if np.isfinite(x)])
        self.penalties = int((self.results != results).sum())
        self.warp = warp_for(self.results, criterion.direction)
        warped = self.warp.forward(self.results)
        self.spread, self._warped_spread = float(self.results.std()), float(warped.std())
        # A yield that was never seen below 0 is not predicted to be.
        at_zero = results.min() == 0 or (results.min() > 0 and criterion.direction > 0)
        self._least = 0.0 if at_zero else -np.inf
        self.core = replace(request, minimize=criterion.direction < 0).informed_core(
            basis, nodes, warped, repeat=True
        )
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

    def held_out(self, folds: int = 5) -> tuple[Values, Values]:
        """Each result's mean and deviation under a model that saw neither it nor its replicates."""
        distinct, places = np.unique(self.nodes, return_inverse=True)
        fold_of = np.random.default_rng(0).permutation(len(distinct))[places] % folds
        found = np.full((2, len(self.nodes)), np.nan)
        for out in (fold_of == fold for fold in range(folds)):
            if np.ptp(self.results[~out]):
                rest = Learned(
                    self.criterion, self.nodes[~out], self.results[~out], self._basis, self._request
                )
                found[:, out] = rest.predict(self.nodes[out])[:2]
        return found[0], found[1]
