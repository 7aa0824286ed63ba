"""What kind of rewards these are, and the standard units in which models learn them. Larger is better."""

from dataclasses import dataclass

import numpy as np

from sparsebandit.bandit import Values
from sparsebandit.bandit.models.adaptive.recipe import RECIPE, Recipe


@dataclass(frozen=True)
class Units:
    """A reward r is (r - centre) / scale in standard units."""

    centre: float = 0.0
    scale: float = 1.0
    levels: tuple[float, float] | None = None
    """What a miss and the best hit pay, where the rewards are hits and misses."""
    binary: bool = False
    """Whether they take no values but those two."""
    only_hits: bool = False
    flat: bool = False
    """Whether all are equal, at a value that is not known to be a hit's or a miss's."""
    unknown: str | None = "there is no reward yet"
    """Why the rewards do not yet tell what others might be, or None if they do."""

    def standard(self, rewards: Values) -> Values:
        return (rewards - self.centre) / self.scale


def are_binary(rewards: Values, miss: float) -> bool:
    """Whether each is a miss or a hit, which pays 1 more."""
    return bool(((rewards == miss) | (rewards == miss + 1)).all())


def clip_outliers(rewards: Values, miss: float = 0.0, recipe: Recipe = RECIPE) -> Values:
    """Pull rewards that lie far beyond all the rest back to one range beyond, so that they cannot flatten it.

    Up to a third may be penalties. Of great results only a lone one is clipped, as several are a pattern.
    Among hits and misses, a penalty is a miss.
    """
    ordered, count = np.sort(rewards), len(rewards)
    least, most = -np.inf, np.inf
    if count and ordered[0] < miss - recipe.outlier_gap:
        rest = ordered[ordered > ordered[0]]
        if len(rest) and are_binary(rest, miss):
            return np.maximum(rewards, miss)
    if count < recipe.fewest // 2:
        return rewards
    high = ordered[-2] if count >= recipe.fewest else ordered[-1]
    lows = ordered[1 : count // 3 + 1]
    far = np.flatnonzero((lows - ordered[: len(lows)] > recipe.outlier_gap * (high - lows)) & (lows < high))
    low = lows[far[-1]] if len(far) else ordered[0]
    if len(far):
        least = low - (high - low)
    if 0 < recipe.outlier_gap * (high - low) < ordered[-1] - high:
        most = high + (high - low)
    return np.clip(rewards, least, most)


def _are_grades(values: Values, count: int, recipe: Recipe) -> bool:
    """Whether these distinct values are grades of hits, or 0 for a miss: round numbers on a short scale.

    Many rewards that reach down to the bottom of the scale are ratings of any nodes, and not of hits.
    """
    if values[0] < 0 or len(values) > recipe.most_grades + 1:
        return False
    shares = values[values > 0] / values[-1]
    multiples = np.outer(np.arange(1, recipe.most_grades + 1), shares)
    grades = multiples.round()
    on_scale = (np.abs(multiples - grades) < 1e-9).all(axis=1) & np.diff(grades, prepend=0).all(axis=1)
    return bool(on_scale.any() and (count < recipe.fewest or shares[0] > 2 / recipe.most_grades))


def measure(
    rewards: Values, miss: float = 0.0, fallback: float = 1.0, grades: bool = True, recipe: Recipe = RECIPE
) -> Units:
    """The units of one or more clipped rewards.

    `miss` is what a miss pays if a hit pays 1 more: 0, or -1 where a minimised 1 was negated. `fallback` is
    the scale of a single reward. With `grades`, rewards such as 5, 4, 3, 4 are all hits.
    """
    values, counts = np.unique(rewards, return_counts=True)
    low, high, count = values.item(0), values.item(-1), len(rewards)
    levels, unknown = None, None if low < high else "no two rewards differ yet"
    if are_binary(values, miss):
        levels = miss, miss + 1
    elif low == high:  # known hits, unless they are the -1 that stands for a miss beside +1
        levels = (low, low + 1) if low == -1 else (high - (abs(high) or fallback), high)
    elif grades and _are_grades(values, count, recipe) and (len(values) > 2 or count < recipe.fewest):
        levels = 0.0, high
    elif len(values) == 2 and high == miss and counts[1] > counts[0]:  # misses, and a few penalties
        levels = miss, miss + (high - low)
    elif len(values) == 2 < count:
        levels = low, high
        if counts.min() == 1:
            unknown = "all rewards but one are equal"
    if levels is None:
        spread = (rewards - low) / (high - low)  # squares of the rewards themselves could underflow
        return Units(low + (high - low) * spread.mean(), (high - low) * spread.std(), unknown=unknown)
    if (only_hits := low > levels[0]) and (low < high or high == miss + 1):
        unknown = "every reward so far is a hit, so nothing tells how common hits are"
    elif count < recipe.fewest:
        unknown = unknown or f"a chance needs at least {recipe.fewest} rewards"
    flat = low == high and levels != (miss, miss + 1)
    gap, binary = levels[1] - levels[0], set(values[:3].tolist()) <= set(levels)
    centre = levels[0] + recipe.hit_rate * gap
    return Units(centre, recipe.hit_scale * gap, levels, binary, only_hits, flat, unknown)
