"""The lift of the model's picks over random play, with an interval that holds for rare and skewed rewards."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

Values = NDArray[np.float64]
_TAIL = 0.025


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def _quantile(unit: Values, weights: Values, extra: float, level: float) -> float:
    """Of the mean's Bayesian bootstrap with one more observation at `extra`, by a Beta of its moments."""
    unit, weights = np.append(unit, extra), np.append(weights / weights.mean(), 1.0)
    mean = float(np.average(unit, weights=weights))
    effective = weights.sum() ** 2 / (weights @ weights)
    variance = float(np.average((unit - mean) ** 2, weights=weights)) / (effective + 1)
    if variance < 1e-24:
        return mean
    size = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * size, (1 - mean) * size, level))


def mean_estimate(values: Values, span: tuple[float, float], weights: Values | None = None) -> Estimate:
    """Each end allows for one more reward at that end of `span`, the range of all rewards seen.

    For rewards of 0 and 1 this is the Clopper-Pearson interval. A t interval would have no width after
    fifty random picks without a hit, which is the usual case where hits are rare.
    """
    least, width = span[0], span[1] - span[0]
    weights = np.ones(len(values)) if weights is None else weights
    unit = (values - least) / (width or 1.0)
    mean = float(np.average(unit, weights=weights))
    low, high = _quantile(unit, weights, 0.0, _TAIL), _quantile(unit, weights, 1.0, 1 - _TAIL)
    return Estimate(*(least + width * share for share in (mean, min(low, mean), max(high, mean))))


def random_play(
    rewards: Values, used_share: Values, used_mean: Values, span: tuple[float, float]
) -> Estimate:
    """The mean over all candidates, from random picks among those that were still open.

    Without repeats the model uses up the good nodes, so the random picks' own mean would flatter it. When
    pick i was made, `used_share[i]` of the candidates had been tried, with the mean reward `used_mean[i]`.
    Putting them back (Des Raj's estimator) is unbiased however they were chosen.
    """
    known, open_share = float(np.mean(used_share * used_mean)), 1 - used_share
    return Estimate(*(known + float(open_share.mean()) * x for x in mean_estimate(rewards, span, open_share)))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Newcombe's way to combine two lopsided intervals."""
    value = first.value - second.value
    return Estimate(
        value,
        value - math.hypot(first.value - first.low, second.high - second.value),
        value + math.hypot(first.high - first.value, second.value - second.low),
    )
