"""Is it working? The lift of the model's picks over random play, with an interval that holds for rare and
skewed rewards."""

import math
import zlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from sparsebandit.campaign.records.queries import user_filter
from sparsebandit.campaign.records.settings import Settings
from sparsebandit.campaign.records.users import User
from sparsebandit.campaign.store import Database, archives
from sparsebandit.numerals import number

Values = NDArray[np.float64]
FEWEST = 10
"""Rewards that each group needs before there is an interval."""
MISSING_REWARDS = (
    "If a reward is likelier to come when it is good, wait, or tell 0 for those that never came."
)
_CURVE_POINTS = 100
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


@dataclass(frozen=True)
class Picks:
    """One entry for each pick, in the order of the trials. See `random_play` for the last two."""

    random: NDArray[np.bool_]
    rewards: Values
    """NaN where there is none."""
    used_share: Values
    used_mean: Values
    per_cost: bool = False
    """Whether each reward is divided by its trial's cost."""
    costs: Values | None = None
    """Given where there are costs, but the rewards are losses and so are not divided by them."""

    def estimates(self, stop: int | None = None) -> tuple[Estimate, Estimate, Estimate] | None:
        """The model's mean, random play's and the lift, from the first `stop` picks. None if too early."""
        rewards, random = self.rewards[:stop], self.random[:stop]
        recorded = ~np.isnan(rewards)
        ours, theirs = np.flatnonzero(recorded & ~random), np.flatnonzero(recorded & random)
        if min(len(ours), len(theirs)) < FEWEST:
            return None
        span = float(np.nanmin(rewards)), float(np.nanmax(rewards))
        if span[0] == span[1]:
            return None
        model = mean_estimate(rewards[ours], span)
        baseline = random_play(rewards[theirs], self.used_share[theirs], self.used_mean[theirs], span)
        return model, baseline, difference(model, baseline)

    def curves(self) -> tuple[Values, Values]:
        """Counts of picks (m,), and the `estimates` after each (m, 3, 3), NaN while it is too early."""
        stops = np.unique(np.linspace(0, len(self.rewards), _CURVE_POINTS + 1).astype(int))
        blank = np.full((3, 3), np.nan)
        return stops.astype(float), np.array([self.estimates(stop) or blank for stop in stops.tolist()])


def _are_losses(gains: Values, costs: Values, random: NDArray[np.bool_]) -> bool:
    """Whether neither group gains on average. A loss divided by its cost looks better the dearer it was."""
    groups = [group for group in (random & ~np.isnan(gains), ~random & ~np.isnan(gains)) if group.any()]
    gaining = (gains[group].mean() > 0 and (gains[group] / costs[group]).mean() > 0 for group in groups)
    return bool((gains < 0).any()) and not any(gaining)


def read_picks(db: Database, user: User | None, minimize: bool) -> Picks:
    rows = db.execute(
        f"SELECT user, ask, source = 'random', reward, coalesce(cost, 1) FROM trials "
        f"WHERE ask IS NOT NULL AND {user_filter(user)} ORDER BY id"
    ).fetchall()
    random = np.array([row[2] for row in rows], dtype=bool)
    rewards, costs = (np.array([row[column] for row in rows], dtype=np.float64) for column in (3, 4))
    has_costs = archives.has(db, "cost")
    losses = has_costs and _are_losses(-rewards if minimize else rewards, costs, random)
    if not losses:
        rewards /= costs
    filled = rewards.copy()  # a reward that is missing is taken to be like the others of its group
    for group in (random, ~random):
        known = rewards[group & ~np.isnan(rewards)]
        filled[group & np.isnan(rewards)] = known.mean() if len(known) else 0.0
    of_user, of_ask = defaultdict(list), defaultdict(list)
    for position, (owner, ask, at_random, *_) in enumerate(rows):
        of_user[owner].append(position)
        if at_random:
            of_ask[ask].append(position)
    own_rewards = {owner: filled[positions] for owner, positions in of_user.items()}
    running_totals = {owner: np.append(0.0, own.cumsum()) for owner, own in own_rewards.items()}
    used_share, used_mean = np.zeros(len(rows)), np.zeros(len(rows))
    for ask, owner, left, packed in db.execute(
        "SELECT id, user, open, used FROM asks WHERE used IS NOT NULL"
    ):
        if ask in of_ask:
            count, total = _used(zlib.decompress(packed), own_rewards[owner], running_totals[owner])
            if count:
                used_share[of_ask[ask]], used_mean[of_ask[ask]] = count / (count + left), total / count
    return Picks(random, rewards, used_share, used_mean, has_costs and not losses, costs if losses else None)


def _used(bits: bytes, rewards: Values, running_totals: Values) -> tuple[int, float]:
    """The count and sum of the rewards whose bits are set. Mostly all are, so the leading run is skipped."""
    rest = bits.lstrip(b"\xff")
    start = 8 * (len(bits) - len(rest))
    others = start + np.flatnonzero(np.unpackbits(np.frombuffer(rest, np.uint8)))
    return start + len(others), float(running_totals[start] + rewards[others].sum())


def _group(rewards: Values) -> dict[str, Any]:
    known = rewards[~np.isnan(rewards)]
    return {
        "picks": len(rewards),
        "recorded": len(known),
        "mean": float(known.mean()) if len(known) else None,
    }


def _warnings(model: dict[str, Any], random: dict[str, Any]) -> list[str]:
    ours, theirs = (group["recorded"] / group["picks"] for group in (model, random))
    both = (model["recorded"] + random["recorded"]) / (model["picks"] + random["picks"])
    error = np.sqrt(both * (1 - both) * (1 / model["picks"] + 1 / random["picks"]))
    if abs(ours - theirs) > 3 * error:
        return [
            f"Rewards have come for {ours:.0%} of the model's picks but {theirs:.0%} of the random ones, "
            f"so the lift may be biased. {MISSING_REWARDS}"
        ]
    if both < 0.75:
        return [f"{1 - both:.0%} of the picks have no reward, and count as like the rest. {MISSING_REWARDS}"]
    return []


def _extra_cost(picks: Picks) -> tuple[Estimate, str]:
    """How much dearer the model's picks were, where the lift leaves costs out, and a sentence on that."""
    if picks.costs is None:
        return Estimate(0.0, 0.0, 0.0), ""
    span, recorded = (float(picks.costs.min()), float(picks.costs.max())), ~np.isnan(picks.rewards)
    ours, theirs = (
        mean_estimate(picks.costs[recorded & group], span) for group in (~picks.random, picks.random)
    )
    return difference(ours, theirs), (
        f" Costs are compared separately: the model's picks cost {number(ours.value, 3)} on average, "
        f"and random ones {number(theirs.value, 3)}."
    )


def _verdict(
    settings: Settings, groups: tuple[dict[str, Any], ...], gain: Estimate | None, picks: Picks
) -> tuple[str, str]:
    if not settings.holdout and not groups[1]["picks"]:
        return "no-holdout", (
            "Cannot tell: this campaign makes no random picks to compare with. "
            "Ask for some with `random=True`, or start campaigns with `holdout=0.1`."
        )
    early = "It is too early to tell"
    if min(counts := [group["recorded"] for group in groups]) < FEWEST:
        return "too-early", (
            f"{early}: it takes {FEWEST} rewards of each kind, and there are {counts[0]:,} for the model's "
            f"picks and {counts[1]:,} for random ones."
        )
    if gain is None:
        return "too-early", f"{early}: every reward so far is {groups[0]['mean']:.6g}."
    unit = "a unit of cost" if picks.per_cost else "a pick"
    figures = f"{gain.value:+.3g} {unit} (95% interval {gain.low:+.3g} to {gain.high:+.3g})"
    above, below = gain.low > 0, gain.high < 0
    if settings.minimize:
        above, below, figures = below, above, f"{figures}, where lower is better"
    extra, costs = _extra_cost(picks)
    if (above and extra.low > 0) or (below and extra.high < 0):
        trade = "better but cost more" if above else "worse but cost less"
        return "trade-off", f"The picks do {trade}: the lift over random play is {figures}.{costs}"
    if above:
        return "better", f"It is working: the lift over random play is {figures}.{costs}"
    if below:
        return "worse", f"It is doing worse than random play: the lift is {figures}.{costs}"
    return "unclear", f"{early}: the lift over random play is {figures}. There may be none.{costs}"


def summarise(picks: Picks, settings: Settings) -> dict[str, Any]:
    model, random = _group(picks.rewards[~picks.random]), _group(picks.rewards[picks.random])
    _, baseline, gain = picks.estimates() or (None, None, None)
    verdict, message = _verdict(settings, (model, random), gain, picks)
    return {
        "verdict": verdict,
        "message": message,
        "lift": gain and gain.value,
        "interval": gain and [gain.low, gain.high],
        "random_play": baseline and baseline.value,
        "model": model,
        "random": random,
        "holdout": settings.holdout,
        "minimize": settings.minimize,
        "per": "cost" if picks.per_cost else "pick",
        "warnings": _warnings(model, random) if gain else [],
    }
