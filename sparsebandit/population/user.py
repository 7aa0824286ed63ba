"""One user's belief and best rows, made for one request from the shared fit and the user's rewards."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sparsebandit.bandit import Rows, Singles, Values
from sparsebandit.bandit.belief import Belief
from sparsebandit.bandit.posterior import Design, GaussianPosterior
from sparsebandit.bandit.side_information import SideInformation
from sparsebandit.kernels.cholesky import mean, rotate_in
from sparsebandit.kernels.runtime.compiler import kernel, strict_kernel
from sparsebandit.population.fit import Fit
from sparsebandit.population.reward_log import Entries, Numbers, RewardLog, totals
from sparsebandit.population.tastes import Lists, offer

OWN_SHARE = 0.25  # of a node's noise, which stays the same when a user tries the node again
_DRIFT = 0.5  # the variance of a returning user's taste around what their history shows; a stranger's is 1
_WILDEST = 1e6  # in ranges of the rewards, so that no sum overflows


@kernel
def _dot(row: Singles, taste: Values) -> float:
    total = 0.0
    for k in range(len(taste)):
        total += row[k] * taste[k]
    return total


@kernel
def _pass_on(
    links: Lists, source: int, amount: float, slots: Numbers, rows: Rows, terms: Values, count: int
) -> int:
    """Add along the links from `source` to the first `count` of `rows` and `terms`, and count them again."""
    starts, targets, weights = links
    for link in range(starts[source], starts[source + 1]):
        target = targets[link]
        if slots[target] < 0:
            slots[target], rows[count], terms[count] = count, target, 0.0
            count += 1
        terms[slots[target]] += amount * weights[link]
    return count


@kernel
def read_user(
    fit: Fit, log: Entries, head: int, now: float
) -> tuple[Values, Rows, Values, Rows, Values, Values]:
    """Of the user whose newest entry is `head`.

    Returns the posterior of their taste as [R | z]; the rows that their links reach, and the terms there;
    and the rows that they tried, with how far their own rewards count there, and the values of those.
    """
    d, slots = fit.design.shape[1], log.slots
    listed, fading, profile = totals(log, head, 0, log.implicit, now)
    later, weights, rewards = totals(log, head, log.implicit, head + 1, now)
    tried, shares, own = totals(log, head, 0, head + 1, now)
    for i in range(len(tried)):
        shares[i] = OWN_SHARE / (OWN_SHARE + (1.0 - OWN_SHARE) / shares[i])
        own[i] = (own[i] - fit.origin) / fit.scale
    rows, terms, count = np.empty(len(slots), np.int64), np.empty(len(slots)), 0

    # An implicit history gives the prior's mean.
    state, returning = np.zeros((d, d + 1)), len(listed) > 0 and log.users[head] < len(fit.known)
    for k in range(d):
        state[k, k] = _DRIFT**-0.5 if returning else 1.0
    if returning:
        known, newest = fit.known[log.users[head]], 0.0
        for k in range(len(known) - 1):
            state[k, d] = state[k, k] * known[k]
        for i in range(len(listed)):
            fading[i] = min(fading[i], 1.0)
            newest = max(newest, fading[i])
        for i in range(len(listed)):
            value = (min(max(profile[i], fit.low), fit.high) - fit.origin) / fit.scale * fading[i] / newest
            if value:
                count = _pass_on(fit.links, listed[i], known[-1] * value, slots, rows, terms, count)

    # Any other rewards are observations of it.
    scaled = np.empty(d)
    for i in range(len(later)):
        row, value = later[i], min(max((rewards[i] - fit.origin) / fit.scale, -_WILDEST), _WILDEST)
        weights[i] = 1.0 / (OWN_SHARE + (1.0 - OWN_SHARE) / weights[i])
        rewards[i] = value - fit.means[row] - (terms[slots[row]] if slots[row] >= 0 else 0.0)
        precision = np.sqrt(weights[i] / fit.noise[row])
        for k in range(d):
            scaled[k] = precision * fit.design[row, k]
        rotate_in(state, scaled, precision * rewards[i])
    taste = mean(state)
    for i in range(len(later)):
        left = min(weights[i], 1.0) * (rewards[i] - _dot(fit.design[later[i]], taste))
        count = _pass_on(fit.links, later[i], fit.link_weights[later[i]] * left, slots, rows, terms, count)

    for i in range(count if len(fit.stand_ins[1]) else 0):
        count = _pass_on(fit.stand_ins, rows[i], terms[i], slots, rows, terms, count)
    for i in range(count):
        slots[rows[i]] = -1
    return state, rows[:count], terms[:count], tried, shares, own


class Offered(NamedTuple):
    """The rows that lists may hold, with bounds by which the long tail is seldom read."""

    order: Rows
    sizes: Values
    """Each row's mean, and the lengths of its factors and of the rest of its design."""
    tail: Values
    """The most that these can be from each place in `order` on."""
    level: float
    gains: Values
    """A value above `level` is scaled by this, for its cost. It is at most 1, and 0 outside `order`."""


@kernel
def best_rows(
    fit: Fit, log: Entries, now: float, users: tuple[Any, ...], offered: Offered, scores: Values, best: Rows
) -> None:
    """Fill each user's heap of `scores` and `best` rows with the largest expected values.

    `users` has their newest entries, the rows to leave out for each as CSR, and whether rows may repeat.
    """
    (heads, starts, closed, repeat), (order, sizes, tail, level, gains) = users, offered
    rank = fit.known.shape[1] - 1
    terms, kept = np.zeros(len(gains)), np.ones(len(gains))
    done = np.full(len(gains), -1, np.int32)
    for user in range(len(heads)):
        state, linked, amounts, tried, shares, own = read_user(fit, log, heads[user], now)
        taste, heap, rows = mean(state), scores[user], best[user]
        squares, rest = 0.0, 0.0
        for k in range(len(taste)):
            squares, rest = squares + (k < rank) * taste[k] ** 2, rest + (k >= rank) * taste[k] ** 2
        length, rest = np.sqrt(squares), np.sqrt(rest)
        for i in range(len(linked)):
            terms[linked[i]] = amounts[i]
        for i in range(len(tried)):
            kept[tried[i]], done[tried[i]] = 1.0 - shares[i], -1 if repeat else user
            terms[tried[i]] += shares[i] * (own[i] - terms[tried[i]])
        for i in range(starts[user], starts[user + 1]):
            done[closed[i]] = user
        for stage, candidates in enumerate((tried, linked, order)):
            for i in range(len(candidates)):
                if stage == 2 and tail[i, 0] + tail[i, 1] * length + tail[i, 2] * rest - level < heap[0]:
                    break
                row = candidates[i]
                most = sizes[row, 0] + sizes[row, 1] * length + sizes[row, 2] * rest
                if kept[row] * most + terms[row] - level >= heap[0] and done[row] != user and gains[row] > 0:
                    done[row] = user
                    value = kept[row] * (sizes[row, 0] + _dot(fit.design[row], taste)) + terms[row] - level
                    offer(heap, rows, value * gains[row] if value > 0 else value, row)
        for row in linked:
            terms[row] = 0.0
        for row in tried:
            terms[row], kept[row] = 0.0, 1.0


_OPTIMISM = 0.75  # deviations of a node's shared mean that its score gains, since all users learn from a try
_FIRST_NODES = 16  # that bonus is doubled when this many nodes have rewards
_TASTE_EXPLORATION = 0.5  # the scale of Thompson sampling over a user's taste, when many picks are left
_LONG_HORIZON = 200.0  # with fewer left, that scale falls in proportion: over 30 picks, greedy play was best
_BURST = 64  # between two fits, only this many rewards of one user move the nodes' means
_MARGIN = 1e-5  # of the gap between a no and a yes


@strict_kernel
def _move_means(fit: Fit, log: Entries, start: int, stop: int, optimism: float, bonus: Values) -> None:
    """Average the entries in [start, stop) into the means. Only a user's first reward of a node counts."""
    low, high = (fit.low, fit.high) if fit.low < fit.high else (-np.inf, np.inf)
    for entry in range(start, stop):
        row, recent, walk = log.rows[entry], 0, log.previous[entry]
        while walk >= 0 and recent < _BURST and log.rows[walk] != row:
            recent, walk = recent + (walk >= fit.size), log.previous[walk]
        if walk < 0 and recent < _BURST:
            value = (min(max(log.rewards[entry], low), high) - fit.origin) / fit.scale
            fit.evidence[row] += 1.0
            fit.means[row] += (value - fit.means[row]) / fit.evidence[row]
            bonus[row] = optimism * np.sqrt(fit.noise[row] / fit.evidence[row])


class Shared:
    """A fit whose means follow the rewards that came after it."""

    def __init__(self, fitted: Fit, log: RewardLog, n_nodes: int, exploration: float) -> None:
        self.fitted, self.log, self.design = fitted, log, Design(fitted.design[:n_nodes])
        self.fit = fitted._replace(means=fitted.means.copy(), evidence=fitted.evidence.copy())
        # A few nodes say little of how good others may be, and a long stay on them is reason to look again.
        seen = max(fitted.seen, 1)
        extra = _FIRST_NODES * max(1 / seen - 1 / n_nodes, 0.0) + np.log1p(fitted.size / seen**2)
        self.size, self._optimism = fitted.size, _OPTIMISM * exploration * (1 + extra)
        self.bonus = self._optimism * np.sqrt(fitted.noise / fitted.evidence)

    @cached_property
    def lengths(self) -> Values:
        """Of each row's factors, and of the rest of its design, rounded up."""
        blocks = np.split(self.fit.design, [self.fit.known.shape[1] - 1], axis=1)
        return 1.001 * np.sqrt([np.einsum("ij,ij->i", block, block) for block in blocks], dtype=np.float64).T

    def follow(self) -> None:
        if self.size < self.log.size:
            _move_means(self.fit, self.log.entries, self.size, self.log.size, self._optimism, self.bonus)
            self.size = self.log.size


def _between(means: Values, low: float, high: float) -> Values:
    """Means beyond a level are squeezed into a thin margin inside it, so that they keep their order."""
    if high == np.inf:
        return means
    margin = _MARGIN * (high - low)
    above, below = (margin / (2 - np.minimum(inside / margin, 1.0)) for inside in (means - low, high - means))
    return np.select([means < low + margin, means > high - margin], [low + above, high - below], means)


class UserBelief(Belief):
    """A node's expected reward is its shared mean, plus the user's taste, plus the links from their other
    rewards. Where they tried the node itself, it moves towards what they got."""

    def __init__(self, name: str, shared: Shared, teach: Callable[..., None], planned_tries: float | None):
        """`teach` gives the pool rewards, in the user's sign."""
        self._name, self._shared, self._teach, self._planned = name, shared, teach, planned_tries
        self.design = shared.design
        self._read()

    def start(self, side: SideInformation) -> Belief:
        """It serves one request, and so is its own model."""
        return self

    def default_exploration(self, rule: str) -> float:
        return 1.0

    def _read(self) -> None:
        fit, log = self._shared.fit, self._shared.log
        head = log.head(self._name)
        state, linked, terms, tried, shares, own = read_user(fit, log.entries, head, log.time())
        self.posterior = GaussianPosterior(np.ones(len(state)))
        self.posterior.state = state
        self._taste, self._terms = self.posterior.mean(), fit.means.copy()
        self._terms[linked] += terms
        moves = shares * (own - self._terms[tried] - fit.design[tried] @ self._taste)
        self._terms[tried] += moves
        self._own = tried, shares, moves
        scores = self._terms + self._shared.bonus
        scores[tried] -= shares * self._shared.bonus[tried]
        self.offsets = scores[: len(self.design.matrix)]

    def learn(self, rows: Rows, rewards: Values) -> None:
        self._teach([self._name] * len(rows), rows, self._shared.log.sign * rewards)
        self._shared.follow()
        self._read()

    def units(self) -> tuple[float, float]:
        return self._shared.fit.origin, self._shared.fit.scale

    def blank_reason(self) -> str | None:
        kind = self._shared.log.kind()
        return kind.unknown if self._shared.log.size == 0 or (kind.only_hits and not kind.flat) else None

    def bounds(self) -> tuple[float, float]:
        kind = self._shared.log.kind()
        return kind.levels if kind.levels and kind.binary and not kind.flat else super().bounds()

    def _rewards(self, values: Values) -> Values:
        return _between(self._shared.fit.origin + self._shared.fit.scale * values, *self.bounds())

    def means(self, rows: Rows) -> Values:
        return self._rewards(self._terms[rows] + self.design.matrix[rows] @ self._taste)

    def deviations(self, rows: Rows) -> Values:
        fit, (tried, shares, _) = self._shared.fit, self._own
        left = np.ones(len(fit.means))
        left[tried] -= shares
        left, noise = left[rows], fit.noise[rows]
        variances = self.posterior.variances(self.design.matrix[rows]) + noise / fit.evidence[rows]
        return fit.scale * np.sqrt(left * (left * variances + OWN_SHARE * noise))

    def parts(self, row: int) -> dict[str, float]:
        """The "region" is what the graph predicts, and "others" what the node's rewards add to that."""
        fit, (tried, _, moves) = self._shared.fit, self._own
        expected = self._terms[row] + fit.design[row] @ self._taste
        shared = fit.level, fit.graph_means[row], fit.means[row]
        stages = np.array([*shared, expected - moves[tried == row].sum(), expected])
        steps = np.diff(self._rewards(stages), prepend=0.0)
        return dict(zip(("level", "region", "others", "taste", "own"), steps.tolist(), strict=True))

    def exploration_factor(
        self, pick: int, random: bool, spent: float | None = None, warm: bool = False
    ) -> float:
        """Without a budget, a user is expected to stay for as many picks as they have had."""
        left = pick if self._planned is None or spent is None else self._planned * max(1 - spent, 0.0)
        return _TASTE_EXPLORATION * min(left / _LONG_HORIZON, 1.0)
