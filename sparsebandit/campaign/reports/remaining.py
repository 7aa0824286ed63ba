"""Is it worth going on? The sum of the rewards of the nodes that have not been tried.

The model cannot be asked: it has seen mostly good nodes, and overrates the rest. A random pick, though, is a
fair sample of the nodes that were untried when it was made. Its reward times their number, less what has been
taken from them since, is an unbiased estimate of what is left (Des Raj's estimator).
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.campaign.records.queries import STANDING
from sparsebandit.campaign.records.settings import Settings
from sparsebandit.campaign.records.users import User
from sparsebandit.campaign.reports.lift import FEWEST, Estimate, Values, mean_estimate
from sparsebandit.campaign.store import Database
from sparsebandit.graph.ids import NodeId
from sparsebandit.numerals import number

Flags = NDArray[np.bool_]
_HOW = "Ask for a batch with `random=True`, without `only=`, and tell its rewards."


class Tried(NamedTuple):
    """One entry for each node that was tried, in the order of their first trials."""

    rewards: Values
    """NaN where none has come."""
    random: Flags
    """Whether the first trial was drawn from the whole graph, and has its reward."""
    batch_start: NDArray[np.int64]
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


def _read_tried(
    db: Database, user: User, earlier: int, in_graph: Callable[[Sequence[NodeId]], Flags]
) -> tuple[Tried, bool]:
    """Also whether some random pick was made on an earlier basis."""
    positions: dict[NodeId, int] = {}
    rewards: list[float | None] = []
    random, starts, rebased, batch, start = [], [], False, None, 0
    for node, reward, source, ask, candidates, left, nodes, old_basis in db.execute(
        "SELECT node, reward, source, ask, candidates, open, nodes, basis < (SELECT max(id) FROM bases) "
        "FROM trials LEFT JOIN asks ON ask = asks.id LEFT JOIN bases ON basis = bases.id "
        f"WHERE trials.user = ? AND {STANDING} ORDER BY trials.id",
        (user.id,),
    ):
        if ask != batch or ask is None:
            batch, start = ask, len(rewards)
        if (position := positions.setdefault(node, len(rewards))) < len(rewards):
            rewards[position] = reward if rewards[position] is None else rewards[position]
            continue
        # Version 1 of the ledger did not count the candidates, but without repeats it counted the open ones.
        offered = candidates if candidates is not None else 0 if left is None else left + start + earlier
        random.append(source == "random" and reward is not None and offered >= nodes)
        rebased |= random[-1] and bool(old_basis)
        rewards.append(reward)
        starts.append(start)
    arrays = np.array(rewards, np.float64), np.array(random, bool), np.array(starts, np.int64)
    return Tried(*arrays, in_graph(list(positions))), rebased


def leading_figure(value: float, low: float, high: float) -> tuple[str, float]:
    """An estimate at one end of its interval, as when no random pick was a hit, says less than the other."""
    if value <= low < high:
        return "up to", high
    return ("at least", low) if low < high <= value else ("about", value)


def unknown(message: str, untried: int | None = None, random_picks: int = 0) -> dict[str, Any]:
    message = f"What the untried nodes hold cannot be estimated{message}"
    return {
        "estimate": None,
        "interval": None,
        "untried": untried,
        "random_picks": random_picks,
        "message": message,
    }


def as_average(found: dict[str, Any]) -> dict[str, Any]:
    """In place of what `remaining` found, for rewards whose sum means nothing."""
    untried, message = found["untried"], found["message"]
    if untried:
        message = f"{untried:,} candidate{'s are' if untried > 1 else ' is'} untried."
    if untried and found["estimate"] is not None:
        mean, low, high = (number(total / untried, 3) for total in (found["estimate"], *found["interval"]))
        message += (
            f" They would average {mean} (95% interval {low} to {high}), going by "
            f"{found['random_picks']:,} random picks."
        )
    return found | {"estimate": None, "interval": None, "message": message}


def remaining(
    db: Database, settings: Settings, user: User, earlier: int, in_graph: Callable[[Sequence[NodeId]], Flags]
) -> dict[str, Any]:
    """`earlier` counts the nodes in the user's history, which `in_graph` must leave out."""
    tried, rebased = _read_tried(db, user, earlier, in_graph)
    untried, picks = settings.nodes - earlier - int(tried.in_graph.sum()), int(tried.random.sum())
    known = tried.rewards[~np.isnan(tried.rewards)]
    found: dict[str, Any] = {"untried": untried, "random_picks": picks}
    if not untried:
        return {"estimate": 0.0, "interval": [0.0, 0.0], **found, "message": "Every node has been tried."}
    if picks < FEWEST:
        needs = f"{FEWEST} rewards of random picks from the whole graph, and there are {picks}"
        return unknown(f" yet: it takes {needs}. The model's own picks would overstate it. {_HOW}", **found)
    if known.min() == known.max():
        return unknown(f" yet: every reward so far is {known[0]:.6g}, which gives no scale.", **found)
    value, low, high = estimate_remaining(tried, untried)
    words, total = leading_figure(value, low, high)
    message = (
        f"The {untried:,} untried nodes hold {words} {number(total, 3)} in all "
        f"(95% interval {number(low, 3)} to {number(high, 3)}), "
        f"or {words} {number(total / untried, 3)} a node, going by {picks:,} random picks."
    )
    if rebased:
        message += " Nodes added since those picks are taken to be like the rest."
    if settings.half_life_seconds or settings.policy.get("half_life"):
        message += " This does not allow for drift."
    return {"estimate": value, "interval": [low, high], **found, "message": message}
