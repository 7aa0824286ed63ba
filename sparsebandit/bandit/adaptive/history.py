"""The rewards so far: their kind, their standard units, and when they call for a refit. Larger is better."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.adaptive.recipe import RECIPE, Recipe
from sparsebandit.bandit.side_information import SideInformation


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


_NEGLIGIBLE = 7.0  # half-lives, after which a reward counts for under 1%


class Played(NamedTuple):
    """Standard rewards by node, in the order of first play. A reward that has faded counts as part of one."""

    rows: Rows
    pulls: Values
    means: Values
    """With outliers clipped."""
    raw_means: Values
    freshness: Values
    """What each node's latest reward still counts for."""
    repeats: float
    within: float
    """The mean square of the `repeats` around their nodes' means."""

    def noise(self, own: float, noise: float) -> Values:
        """The variance of each node's mean around what it has in common with others."""
        return own / self.freshness + noise / self.pulls

    def take(self, chosen: Rows) -> "Played":
        return Played._make(part[chosen] if isinstance(part, np.ndarray) else part for part in self)

    def sample(self, most: int) -> "Played":
        """At most so many nodes, evenly spaced."""
        count = min(most, len(self.rows))
        return self.take(np.arange(count) * len(self.rows) // max(count, 1))


class History:
    """Refits fall on counts that the ordered rewards alone fix, however they are split into calls. So a
    replay can skip every refit but the last. `units` were measured on the first `fitted` rewards."""

    def __init__(self, side: SideInformation, recipe: Recipe, is_table: bool) -> None:
        self.recipe, self._miss, self._is_table = recipe, side.miss, is_table
        self.count = self.fitted = 0
        centre = 0.0 if side.prior_mean is None else float(side.prior_mean.mean())
        self.units = self._widest = self._first_units = Units(centre, side.centred_prior[1] or 1.0)
        self.rows, self.rewards = np.zeros(16, np.int64), np.zeros(16)
        self.clock = np.zeros(16)
        """The time of each reward in half-lives, or 0 where they do not fade. All three have spare room."""
        self._due, self._fades_at, self._surprise = 1.0, np.inf, 0.0
        self._least = self.most = self._floor = 0.0  # at the last refit; the floor is the least, clipped

    def extend(self, rows: Rows, rewards: Values, clock: Values | None) -> None:
        start, self.count = self.count, self.count + len(rows)
        if self.count > len(self.rows):
            self.rows = np.pad(self.rows, (0, self.count))
            self.rewards, self.clock = np.pad([self.rewards, self.clock], ((0, 0), (0, self.count)))
        self.rows[start : self.count], self.rewards[start : self.count] = rows, rewards
        if clock is not None:
            self.clock[start : self.count] = clock
        first = max(start, min(self.count, self.recipe.fewest) - 1)  # its refit supersedes the earlier ones
        for count, reward in enumerate(self.rewards[first : self.count].tolist(), first + 1):
            units, reward = self.units, self._floor if reward == self._least else reward
            value = (reward - units.centre) / units.scale
            self._surprise += value * value
            if (
                count >= self._due
                or self.clock.item(count - 1) >= self._fades_at
                or self._surprise > count * self.recipe.growth**2  # the rewards have outgrown their scale
                or (units.unknown and not self._least <= reward <= self.most)
                or (units.binary and reward not in (units.levels or ()))
            ):
                self.fit_on(count)

    def fit_on(self, count: int) -> None:
        recipe, self.fitted, self._surprise = self.recipe, count, 0.0
        rewards = self.rewards[self.first : count]
        clipped = clip_outliers(rewards, self._miss, recipe)
        self.units = measure(clipped, self._miss, self._first_units.scale, not self._is_table, recipe)
        self._least, self.most, self._floor = float(rewards.min()), float(rewards.max()), float(clipped.min())
        growth = recipe.growth ** (1 + (count > recipe.most_fitted))  # the fit's sample no longer grows
        latest = count + recipe.most_exact if self._is_table else np.inf
        self._due = count + 1 if count < recipe.fewest else min(count * growth, latest)
        if count <= recipe.fewest or self.units.scale > self._widest.scale:
            self._widest = self.units
        self._fades_at = self.clock.item(count - 1) + recipe.fading_step

    @property
    def first(self) -> int:
        """How many rewards had faded away at the last refit."""
        return int(self.clock[: self.fitted].searchsorted(self.clock[self.fitted - 1] - _NEGLIGIBLE))

    @property
    def forgotten(self) -> float:
        """The standard variance that fading has hidden. The rewards that are left are mostly the best, so
        this is how much further they lay from today's centre when they spread most."""
        if not self.clock[self.fitted - 1]:
            return 0.0
        shift = self._widest.centre - self.units.centre
        return max(float(np.hypot(self._widest.scale, shift) / self.units.scale) ** 2 - 1.0, 0.0)

    def clipped(self, start: int, stop: int) -> Values:
        """Of rewards since the last refit. A penalty that it clipped needs no refit when it comes again."""
        rewards = self.rewards[start:stop]
        if self._floor == self._least:
            return rewards
        return np.where(rewards == self._least, self._floor, rewards)

    def counted(self, stop: int) -> tuple[Rows, Values, Values, Values]:
        """From `first` to `stop`: rows, clipped and raw standard rewards, and what each counts for."""
        kept, fitted = slice(self.first, stop), self.rewards[self.first : self.fitted]
        clipped = np.append(clip_outliers(fitted, self._miss, self.recipe), self.clipped(self.fitted, stop))
        weights = np.exp2(np.minimum(self.clock[kept] - self.clock[self.fitted - 1], 0.0))
        return self.rows[kept], self.units.standard(clipped), self.units.standard(self.rewards[kept]), weights

    def played(self, stop: int) -> Played:
        if not stop:  # every new policy asks, and a campaign makes one for each user
            return Played._make((self.rows[:0], *np.zeros((4, 0)), 0.0, 0.0))
        rows, values, raw, weights = self.counted(stop)
        distinct, first, node = np.unique(rows, return_index=True, return_inverse=True)
        pulls, freshness = np.bincount(node, weights).astype(np.float64), np.zeros(len(distinct))
        np.maximum.at(freshness, node, weights)
        means, raw_means = (np.bincount(node, weights * each) / pulls for each in (values, raw))
        repeats = (pulls - np.bincount(node, weights**2) / pulls).sum() if len(pulls) < len(rows) else 0.0
        within = weights @ np.square(values - means[node]) / (repeats or 1.0)
        played = Played(distinct, pulls, means, raw_means, freshness, float(repeats), float(within))
        return played.take(np.argsort(first))
