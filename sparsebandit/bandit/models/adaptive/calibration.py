"""Brings the model's numbers into line with how its own forecasts turned out."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy  # it loads `special` on first use, which picking never needs
from numpy.typing import NDArray

from sparsebandit.bandit import Values
from sparsebandit.bandit.models.adaptive.history import History
from sparsebandit.bandit.posterior import fit_logistic


class Calibration:
    """Turns the common part's standard means and variances, and nodes' tallies, into the rewards' units.

    It learns from the forecast that was made just before each node's first reward. Those nodes were chosen
    as the next ones will be, so their errors include the bias of choosing the best.
    """

    def __init__(self, tally: NDArray[Any], history: History, own: float, noise: float) -> None:
        self.played = tally[tally["pulls"] > 0]  # in the order of first play
        self._forecast = self.played[self.played["variance"] > 0]
        self.units, self.recipe, self.own, self.noise = history.units, history.recipe, own, noise
        self.forgotten = history.forgotten  # it widens what rests on the prior, and not on a node's rewards

    @cached_property
    def _widening(self) -> float:
        """For errors that were larger than forecast, and for a scale that was measured on few rewards."""
        played = self._forecast[-self.recipe.most_fitted :]
        errors = played["clipped"] / played["pulls"] - played["forecast"]
        squares = errors**2 / (played["variance"] + self.own + self.noise / played["pulls"])
        freedom = max(self.played["pulls"].sum() - 1, 1)
        student = scipy.special.stdtrit(freedom, 0.975) / scipy.special.ndtri(0.975)
        return float(student * np.sqrt(max(1.0, squares.sum() / max(len(squares), 1))))

    @cached_property
    def _link(self) -> tuple[float, float]:
        """The intercept and slope that turn a standard mean into the log odds of a hit (Platt's scaling)."""
        recipe = self.recipe
        played = self._forecast[:: 1 + len(self._forecast) // recipe.most_exact]
        hits = np.clip(recipe.hit_rate + recipe.hit_scale * played["clipped"] / played["pulls"], 0.0, 1.0)
        # The prior starts at the hit rate, and is half as steep as the linear model, which may know nothing.
        odds = scipy.special.logit(recipe.hit_rate)
        start = np.array([odds, -odds * recipe.hit_scale / (1 - 2 * recipe.hit_rate)])
        rows = np.column_stack([np.ones(len(played)), played["forecast"]])
        intercept, slope = start + fit_logistic(rows, hits, np.ones(2), rows @ start)[0]
        if slope < (least := recipe.hit_rate * start[1]):  # so that chances keep the order of the means
            slope = least
            intercept = odds + fit_logistic(rows[:, :1], hits, np.ones(1), odds + slope * rows[:, 1])[0][0]
        return float(intercept), float(slope)

    def means(self, common: Values, tried: NDArray[Any]) -> Values:
        units, recipe, ratio = self.units, self.recipe, self.own / self.noise
        if units.binary:
            chances = scipy.special.expit(self._link[0] + self._link[1] * common)
            common = (chances - recipe.hit_rate) / recipe.hit_scale
        means = units.centre + units.scale * (common + ratio * tried["total"]) / (1 + ratio * tried["pulls"])
        return means.clip(*units.levels) if units.binary and units.levels else means

    def deviations(self, common: Values, variances: Values, tried: NDArray[Any], pending: bool) -> Values:
        """Until there are repeats, the noise may be a part of the node's own, or that part may be noise. So a
        result that is far from its common part, as a winner's is, stays uncertain by a share of the gap."""
        units, pulls = self.units, tried["pulls"]
        ambiguity = 1 / (1 + 2 * np.maximum(self.played["pulls"] - 1, 0).sum()) ** 0.5
        gains = self.noise / (self.noise + self.own * (pulls + pending * tried["pending"]))
        variances = gains**2 * (variances + ambiguity * self.noise + self.forgotten) + gains * self.own
        gaps = tried["total"] / np.where(pulls > 0, pulls, 1.0) - common
        leads = (pulls > 0) * 2 * ambiguity * gains * (1 - gains) * gaps
        deviations = units.scale * np.hypot(self._widening * np.sqrt(variances), leads)
        if not (units.binary and units.levels):
            return deviations
        (miss, hit), means = units.levels, self.means(common, tried)
        return np.minimum(deviations, np.sqrt(means - miss) * np.sqrt(hit - means))  # a chance's largest
