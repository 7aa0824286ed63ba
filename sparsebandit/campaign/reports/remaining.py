"""Is it worth going on? The sum of the rewards of the nodes that have not been tried.

The model cannot be asked: it has seen mostly good nodes, and overrates the rest. A random pick, though, is a
fair sample of the nodes that were untried when it was made. Its reward times their number, less what has been
taken from them since, is an unbiased estimate of what is left (Des Raj's estimator).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.campaign.queries import STANDING, User
from sparsebandit.campaign.reports.lift import FEWEST, Estimate, Values, mean_estimate
from sparsebandit.campaign.transaction import Transaction
from sparsebandit.errors import InputError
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
        message = f"{cannot} yet: it takes {needs}. The model's own picks would overstate it. {_HOW}"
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
