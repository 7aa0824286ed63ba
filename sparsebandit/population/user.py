"""One user's taste and score terms, computed from the shared fit and their rewards, and their best rows."""

import numpy as np

from sparsebandit.bandit.core import Rows, Values
from sparsebandit.kernels.posterior.cholesky import mean, rotate_in
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.population.fit import Fit
from sparsebandit.population.links import Lists, Singles, offer
from sparsebandit.population.reward_log import Entries, Numbers, totals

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
    fit: Fit, log: Entries, head: int, implicit: int, now: float
) -> tuple[Values, Rows, Values, Rows, Values, Values]:
    """Of the user whose newest entry is `head`, where the first `implicit` entries are an implicit history.

    Returns the posterior of their taste as [R | z]; the rows that their links reach, and the terms there;
    and the rows that they tried, with how far their own rewards count there, and the values of those.
    """
    d, slots = fit.design.shape[1], log.slots
    listed, fading, profile = totals(log, head, 0, implicit, now)
    later, weights, rewards = totals(log, head, implicit, head + 1, now)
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


@kernel
def best_rows(
    fit: Fit,
    log: Entries,
    heads: Rows,
    implicit: int,
    now: float,
    closed: tuple[Rows, Rows],
    repeat: bool,
    order: Rows,
    bounds: tuple[Values, Values],
    per_cost: tuple[float, Values],
    scores: Values,
    best: Rows,
) -> None:
    """Fill each user's heap of `scores` and `best` rows with the largest expected values among `order`.

    `closed` lists, as CSR, the rows to leave out for each user, beside those that they tried unless they may
    `repeat`. The first of `bounds` has each row's mean, and the lengths of its factors and of the rest of its
    design. The second has the most that these can be from each place in `order` on, so the long tail is
    seldom read. A value above the level that `per_cost` gives is scaled by the row's number there, which is
    at most 1, and 0 for rows outside `order`.
    """
    (level, gains), (sizes, tail), rank = per_cost, bounds, fit.known.shape[1] - 1
    terms, kept = np.zeros(len(gains)), np.ones(len(gains))
    done = np.full(len(gains), -1, np.int32)
    for user in range(len(heads)):
        state, linked, amounts, tried, shares, own = read_user(fit, log, heads[user], implicit, now)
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
        for i in range(closed[0][user], closed[0][user + 1]):
            done[closed[1][i]] = user
        for stage, candidates in enumerate((tried, linked, order)):
            for i in range(len(candidates)):
                if stage == 2 and tail[i, 0] + tail[i, 1] * length + tail[i, 2] * rest - level < heap[0]:
                    break
                row = candidates[i]
                most = sizes[row, 0] + sizes[row, 1] * length + sizes[row, 2] * rest
                if kept[row] * most + terms[row] - level >= heap[0] and done[row] != user and gains[row] > 0:
                    done[row] = user
                    value = kept[row] * (fit.means[row] + _dot(fit.design[row], taste)) + terms[row] - level
                    offer(heap, rows, value * gains[row] if value > 0 else value, row)
        for row in linked:
            terms[row] = 0.0
        for row in tried:
            terms[row], kept[row] = 0.0, 1.0
