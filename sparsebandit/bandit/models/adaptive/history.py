"""The rewards so far, which are the whole truth of a belief, and when they call for a refit."""

from typing import NamedTuple

import numpy as np

from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.models.adaptive.recipe import Recipe
from sparsebandit.bandit.models.adaptive.units import Units, clip_outliers, measure
from sparsebandit.bandit.side_information import SideInformation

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
        rows, values, raw, weights = self.counted(stop)
        distinct, first, node = np.unique(rows, return_index=True, return_inverse=True)
        pulls, freshness = np.bincount(node, weights).astype(np.float64), np.zeros(len(distinct))
        np.maximum.at(freshness, node, weights)
        means, raw_means = (np.bincount(node, weights * each) / pulls for each in (values, raw))
        repeats = (pulls - np.bincount(node, weights**2) / pulls).sum() if len(pulls) < len(rows) else 0.0
        within = weights @ np.square(values - means[node]) / (repeats or 1.0)
        played = Played(distinct, pulls, means, raw_means, freshness, float(repeats), float(within))
        return played.take(np.argsort(first))
