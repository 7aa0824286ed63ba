"""What the random picks show: the lift over random play, and what the untried nodes still hold.

The model cannot be asked: it has seen mostly good nodes, and overrates the rest. A random pick, though, is a
fair sample of the nodes that were untried when it was made. Its reward times their number, less what has been
taken from them since, is an unbiased estimate of what is left (Des Raj's estimator).
"""

import math
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from sparsebandit.bandit import Rows, Values
from sparsebandit.campaign.records import STANDING, User, trials_of
from sparsebandit.campaign.transaction import Settings, Transaction
from sparsebandit.errors import InputError
from sparsebandit.numerals import number

Flags = NDArray[np.bool_]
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


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Newcombe's way to combine two lopsided intervals."""
    value = first.value - second.value
    return Estimate(
        value,
        value - math.hypot(first.value - first.low, second.high - second.value),
        value + math.hypot(first.high - first.value, second.value - second.low),
    )


def _are_losses(gains: Values, costs: Values, random: Flags) -> bool:
    """Whether neither group gains on average. A loss divided by its cost looks better the dearer it was."""
    groups = [group for group in (random & ~np.isnan(gains), ~random & ~np.isnan(gains)) if group.any()]
    gaining = (gains[group].mean() > 0 and (gains[group] / costs[group]).mean() > 0 for group in groups)
    return bool((gains < 0).any()) and not any(gaining)


class Picks:
    """Arrays with an entry for each pick, in the order of the trials. `rewards` is NaN where there is none.

    Where there are costs, the rewards are divided by them (`per_cost`), unless they are `losses`.
    """

    def __init__(self, tx: Transaction, user: object) -> None:
        columns = "user, ask, CASE source WHEN 'random' THEN 1 ELSE 0 END, reward, coalesce(cost, 1)"
        query = f"SELECT {columns} FROM trials WHERE ask IS NOT NULL AND {trials_of(tx.db, user)} ORDER BY id"
        table = np.array(tx.db.execute(query).fetchall(), float).reshape(-1, 5)
        users, asks, random, rewards, self.costs = table.T
        self.random, sign = random == 1, -1 if tx.settings.minimize else 1
        self.losses = tx.has("cost") and _are_losses(sign * rewards, self.costs, self.random)
        self.per_cost = tx.has("cost") and not self.losses
        self.rewards = rewards / self.costs if self.per_cost else rewards
        self.used_share, self.used_mean = np.zeros((2, len(rewards)))
        self._read_depletion(tx, users, asks)

    def _read_depletion(self, tx: Transaction, users: Values, asks: Values) -> None:
        """Fill in `used_share` and `used_mean`."""
        filled, missing = self.rewards.copy(), np.isnan(self.rewards)
        for group in (self.random, ~self.random):  # a missing reward is taken to be like its group's others
            filled[group & missing] = filled[group & ~missing].mean() if (group & ~missing).any() else 0.0
        order = np.argsort(users, kind="stable")
        users, filled = users[order], filled[order]
        totals = np.append(0.0, filled.cumsum())
        query = "SELECT id, user, open, used FROM asks WHERE used IS NOT NULL"
        for ask, user, left, packed in tx.db.execute(query):
            if (batch := slice(*asks.searchsorted([ask, ask + 1]))).start < batch.stop:
                # Mostly all bits are set, so their leading run is taken from the running totals.
                rest, first = (bits := zlib.decompress(packed)).lstrip(b"\xff"), users.searchsorted(user)
                end = first + 8 * (len(bits) - len(rest))
                others = end + np.flatnonzero(np.unpackbits(np.frombuffer(rest, np.uint8)))
                if count := end - first + len(others):
                    self.used_share[batch] = count / (count + left)
                    self.used_mean[batch] = (totals[end] - totals[first] + filled[others].sum()) / count

    def estimates(self, stop: int | None = None) -> tuple[Estimate, Estimate, Estimate] | None:
        """The model's mean, random play's and the lift, from the first `stop` picks. None if too early.

        Without repeats the model uses up the good nodes, so the random picks' own mean would flatter it. At
        pick i, `used_share[i]` of the candidates had been tried, with the mean reward `used_mean[i]`. Putting
        them back (Des Raj's estimator) gives the mean over all candidates, however they were chosen.
        """
        rewards, random = self.rewards[:stop], self.random[:stop]
        recorded = ~np.isnan(rewards)
        ours, theirs = np.flatnonzero(recorded & ~random), np.flatnonzero(recorded & random)
        if min(len(ours), len(theirs)) < FEWEST:
            return None
        span = float(np.nanmin(rewards)), float(np.nanmax(rewards))
        if span[0] == span[1]:
            return None
        model = mean_estimate(rewards[ours], span)
        taken, open_share = (self.used_share * self.used_mean)[theirs].mean(), 1 - self.used_share[theirs]
        sampled = mean_estimate(rewards[theirs], span, open_share)
        baseline = Estimate(*(float(taken + open_share.mean() * mean) for mean in sampled))
        return model, baseline, difference(model, baseline)

    def curves(self) -> tuple[Values, Values]:
        """Counts of picks (m,), and the `estimates` after each (m, 3, 3), NaN while it is too early."""
        stops = np.unique(np.linspace(0, len(self.rewards), _CURVE_POINTS + 1).astype(int))
        blank = np.full((3, 3), np.nan)
        return stops.astype(float), np.array([self.estimates(stop) or blank for stop in stops.tolist()])


def _group(rewards: Values) -> dict[str, Any]:
    known = rewards[~np.isnan(rewards)]
    mean = float(known.mean()) if len(known) else None
    return {"picks": len(rewards), "recorded": len(known), "mean": mean}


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
    if not picks.losses:
        return Estimate(0.0, 0.0, 0.0), ""
    span, recorded = (float(picks.costs.min()), float(picks.costs.max())), ~np.isnan(picks.rewards)
    ours, theirs = (mean_estimate(picks.costs[recorded & (picks.random == kind)], span) for kind in (0, 1))
    return difference(ours, theirs), (
        f" Costs are compared separately: the model's picks cost {number(ours.value, 3)} on average, "
        f"and random ones {number(theirs.value, 3)}."
    )


def _verdict(settings: Settings, groups: list[Any], gain: Estimate | None, picks: Picks) -> tuple[str, str]:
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
    verdict, message = _verdict(settings, [model, random], gain, picks)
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


class Tried(NamedTuple):
    """One entry for each node that was tried, in the order of their first trials."""

    rewards: Values
    """NaN where none has come."""
    random: Flags
    """Whether the first trial was drawn from the whole graph, and has its reward."""
    batch_start: Rows
    """How many nodes had been tried before that trial's batch."""
    in_graph: Flags


def plausible_span(rewards: Values) -> tuple[float, float]:
    """How far the next reward may lie: the range seen, with each end moved out by the spread of the ten
    rewards nearest to it. A heavy tail reaches well beyond the largest reward seen, and a light one does not.
    Rewards of two values keep them, and rewards of one sign keep that."""
    ordered = np.sort(rewards)
    least, most = float(ordered[0]), float(ordered[-1])
    if np.isin(ordered, (least, most)).all():
        return least, most
    low, high = 2 * least - float(ordered[FEWEST - 1]), 2 * most - float(ordered[-FEWEST])
    return max(low, 0.0) if least >= 0 else low, min(high, 0.0) if most <= 0 else high


def estimate_remaining(tried: Tried, untried: int) -> Estimate:
    missing = np.isnan(tried.rewards)
    known, picks = tried.rewards[~missing], np.flatnonzero(tried.random)
    span = plausible_span(known)

    def since(values: Any) -> Values:
        """For each random pick, the sum over the nodes of today's graph that were tried from its batch on."""
        return np.cumsum(np.where(tried.in_graph, values, 0.0)[::-1])[::-1][tried.batch_start[picks]]

    sizes = untried + since(1.0)
    sampled = mean_estimate(tried.rewards[picks], span, sizes)
    taken, unknown = since(np.where(missing, 0.0, tried.rewards)).mean(), since(missing).mean()
    # Nodes that were taken but have no reward are put at the mean, and for the interval at either extreme.
    ends = zip(sampled, (known.mean(), span[1], span[0]), strict=True)
    totals = [sizes.mean() * mean - taken - unknown * guess for mean, guess in ends]
    return Estimate(*np.clip(totals, untried * span[0], untried * span[1]).tolist())


def _read_tried(tx: Transaction, user: User) -> tuple[Tried, int, bool]:
    """Also how many nodes are untried, and whether some random pick was made on an earlier basis."""
    rewards: dict[str, float | None] = {}
    random, starts, rebased, batch, start = [], [], False, None, 0
    for node, reward, source, ask, candidates, left, nodes, basis in tx.db.execute(
        "SELECT node, reward, source, ask, candidates, open, nodes, basis "
        "FROM trials LEFT JOIN asks ON ask = asks.id LEFT JOIN bases ON basis = bases.id "
        f"WHERE trials.user = {user.id:d} AND {STANDING} ORDER BY trials.id"
    ):
        if ask != batch or ask is None:
            batch, start = ask, len(rewards)
        if node not in rewards:
            # Version 1 of the ledger did not count the candidates, but without repeats it counted open ones.
            offered = candidates or (0 if left is None else left + start)
            random.append(source == "random" and reward is not None and offered >= nodes)
            rebased |= random[-1] and basis < tx.settings.basis_number
            starts.append(start)
        if rewards.get(node) is None:
            rewards[node] = reward
    in_graph, earlier = np.ones(len(rewards), dtype=bool), np.zeros(0, np.int64)
    if tx.settings.rebased or tx.settings.pooled:  # or else the ledger alone says which nodes are untried
        from sparsebandit.campaign.replay import replay_of

        rows, earlier = tx.rows(list(rewards)), replay_of(tx).known_rows(user)
        in_graph = (rows >= 0) & ~np.isin(rows, earlier)
    values = np.array(list(rewards.values()), float)
    tried = Tried(values, np.array(random, bool), np.array(starts, int), in_graph)
    return tried, tx.settings.nodes - len(earlier) - int(in_graph.sum()), rebased


def leading_figure(value: float, low: float, high: float) -> tuple[str, float]:
    """An estimate at one end of its interval, as when no random pick was a hit, says less than the other."""
    if value <= low < high:
        return "up to", high
    return ("at least", low) if low < high <= value else ("about", value)


def remaining(tx: Transaction, user: User | None) -> dict[str, Any]:
    """For rewards whose sum means nothing, the message gives their average, and there is no estimate."""
    found: dict[str, Any] = {"estimate": None, "interval": None, "untried": None, "random_picks": 0}
    cannot = "What the untried nodes hold cannot be estimated"
    if user is None:
        return found | {"message": f"{cannot} for several users at once. Choose one with `user=`."}
    try:
        tried, untried, rebased = _read_tried(tx, user)
    except InputError as error:
        return found | {"message": f"{cannot}: {error}"}
    known, picks = tried.rewards[~np.isnan(tried.rewards)], int(tried.random.sum())
    found |= {"untried": untried, "random_picks": picks}
    if not untried:
        found |= {"estimate": 0.0, "interval": [0.0, 0.0]} if tx.adds_up() else {}
        message = "Every node has been tried."
    elif not tx.adds_up():
        message = f"{untried:,} candidate{'s are' if untried > 1 else ' is'} untried."
        if picks >= FEWEST and np.ptp(known):
            means = (number(total / untried, 3) for total in estimate_remaining(tried, untried))
            message += " They would average {} (95% interval {} to {})".format(*means)
            message += f", going by {picks:,} random picks."
    elif picks < FEWEST:
        needs = f"{FEWEST} rewards of random picks from the whole graph, and there are {picks}"
        message = f"{cannot} yet: it takes {needs}. The model's own picks would overstate it. "
        message += "Ask for a batch with `random=True`, without `only=`, and tell its rewards."
    elif not np.ptp(known):
        message = f"{cannot} yet: every reward so far is {known[0]:.6g}, which gives no scale."
    else:
        value, low, high = estimate_remaining(tried, untried)
        found |= {"estimate": value, "interval": [low, high]}
        words, total = leading_figure(value, low, high)
        message = (
            f"The {untried:,} untried nodes hold {words} {number(total, 3)} in all "
            f"(95% interval {number(low, 3)} to {number(high, 3)}), "
            f"or {words} {number(total / untried, 3)} a node, going by {picks:,} random picks."
        )
        if rebased:
            message += " Nodes added since those picks are taken to be like the rest."
        if tx.settings.half_life_seconds or tx.settings.policy.get("half_life"):
            message += " This does not allow for drift."
    return found | {"message": message}
