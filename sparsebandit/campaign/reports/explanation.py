"""Why a user's model thinks well or badly of a node: the parts of its mean, and the trials that moved it."""

from typing import Any

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.campaign.models.replay import Replay, Rewards
from sparsebandit.campaign.records.queries import or_blank
from sparsebandit.campaign.records.users import User, known_user, user_name
from sparsebandit.errors import InputError
from sparsebandit.graph.ids import NodeId
from sparsebandit.numerals import number

_SOURCES = {
    "level": "the general level of rewards",
    "region": "results in its part of the graph",
    "neighbours": "results of its neighbours, and of nodes that share them",
    "own": "its own results",
    "prior": "the prior mean that was given for it",
    "others": "how it did for other users",
    "taste": "how it did for users with similar results",
    "feature interactions": "how its features combine",
    "feature similarity": "results of others with similar features",
    "trials": "the results of similar nodes",
}
_SMALLEST_SHARE = 0.02
"""Of all that moved the mean. Smaller parts are not worth a sentence."""
_UNTRACED = "No trials are named: a pooled mean comes from all users' rewards together, not from single ones."


def _in_words(replay: Replay, source: str, row: int) -> str:
    if source.startswith("feature ") and source not in _SOURCES and replay.words:
        return f"its {source.removeprefix('feature ')}"
    if source != "degree":
        return _SOURCES.get(source, f"the {source}")
    degrees = np.diff(replay.basis.graph.adjacency.indptr)
    own, fewer, more = degrees[row], np.mean(degrees < degrees[row]), np.mean(degrees > degrees[row])
    links = f"{own:,} link{'' if own == 1 else 's'}"
    if max(fewer, more) < 2 / 3:
        return f"its number of links ({own:,})"
    kind, than = ("well", "more") if fewer > more else ("poorly", "fewer")
    return f"being {kind} connected ({links}, {than} than {int(100 * max(fewer, more))}% of nodes)"


def parts(replay: Replay, core: ModelCore, row: int, told: Rewards) -> list[dict[str, Any]]:
    """The general level, then the other sources from the strongest down. They add up to the mean, so
    there are none where that is blank."""
    if core.blank_reason():
        return []
    effects = core.parts(row)
    if len(effects) == 1:  # the model does not split its mean, but its rewards' share can still be told apart
        moved = float(replay.influences(core, row, told).sum())
        prior = replay.node_values.get("prior_mean")
        given = 0.0 if prior is None else prior.array.item(row)
        effects = {"level": sum(effects.values()) - moved - given, "prior": given, "trials": moved}
    rounding = 1e-12 * sum(map(abs, effects.values()))
    order = sorted(effects, key=lambda source: (source != "level", -abs(effects[source])))
    return [
        {"source": source, "effect": effects[source], "words": _in_words(replay, source, row)}
        for source in order
        if abs(effects[source]) > rounding or source == "level"
    ]


def reasons(found: list[dict[str, Any]]) -> list[str]:
    """The `parts` that matter, as sentences."""
    moves = [part for part in found if part["source"] != "level"]
    least = _SMALLEST_SHARE * sum(abs(part["effect"]) for part in moves)
    return [
        f"{'Raised' if part['effect'] > 0 else 'Lowered'} by {abs(part['effect']):.2g} for {part['words']}."
        for part in moves
        if abs(part["effect"]) >= least
    ]


def tried_neighbours(replay: Replay, row: int, told: Rewards) -> list[str]:
    """A sentence on how the nodes next to `row` did, if any of them has a reward."""
    adjacency = replay.basis.graph.adjacency
    near = np.isin(told.rows, adjacency.indices[adjacency.indptr[row] : adjacency.indptr[row + 1]])
    if not near.any() or replay.words:  # a table's model does not use its graph
        return []
    count, mean = len(np.unique(told.rows[near])), number(float(told.values[near].mean()), 3)
    if count == 1:
        return [f"Its neighbour {replay.basis.ids.item(told.rows[near][0])} has been tried, and gave {mean}."]
    return [f"{count:,} of its neighbours have been tried, and gave {mean} on average."]


def _influences(replay: Replay, row: int, told: Rewards, effects: Any, strongest: list[int]) -> Any:
    from scipy.sparse.csgraph import dijkstra

    graph = replay.basis.graph
    hops = dijkstra(graph.adjacency, indices=row, unweighted=True)[told.rows] if strongest else np.zeros(0)
    return [
        {
            "trial": told.trials.item(i),
            "node": graph.ids.item(told.rows[i]),
            "reward": told.values.item(i),
            "effect": or_blank(effects.item(i)),
            "distance": int(hops[i]) if np.isfinite(hops[i]) else None,
        }
        for i in strongest
    ]


def explain(replay: Replay, trial: Any, node: NodeId | None, user: object, count: int) -> dict[str, Any]:
    if (trial is None) == (node is None):
        raise InputError("give either a trial's number, or a node.")
    if node is not None:
        return _explain_node(replay, replay.user(user_name(user)), node, count)
    explained = _explain_trial(replay, checks.whole_number("trial", trial), count)
    if user is not None and user_name(user) != explained["user"]:
        raise InputError(f"trial {trial} was not for user {user!r}. A trial needs no `user=`.")
    return explained


def _explain_trial(replay: Replay, trial: int, count: int) -> dict[str, Any]:
    """From the rewards that were known when it was picked."""
    found = replay.db.execute(
        "SELECT name, node, source, mean, basis, known, pool_known FROM trials "
        "JOIN users ON trials.user = users.id LEFT JOIN asks ON ask = asks.id WHERE trials.id = ?",
        (trial,),
    ).fetchone()
    if found is None:
        raise InputError(
            f"there is no trial {trial}. Give a number from the trial column, or `node=` for a node."
        )
    name, stored, source, mean, basis, *known = found
    node = replay.settings.node_id(stored)
    if source == "elsewhere":
        raise InputError(
            f"trial {trial} was observed elsewhere, not picked. Give `node=` to explain its node."
        )
    if replay.rows([node])[0] < 0:
        raise InputError(f"node {node!r} left the graph in a rebase, so the model has no view of it now.")
    explained = _explain_node(replay, known_user(replay.db, name), node, count, *known)
    rebased = basis != replay.settings.basis_number
    return explained | {"trial": trial, "source": source, "rebased": rebased, "mean_when_picked": mean}


def _explain_node(
    replay: Replay,
    user: User,
    node: NodeId,
    count: int,
    known: int | None = None,
    pool_known: int | None = None,
) -> dict[str, Any]:
    row, known = replay.basis.graph.row_of(node), user.rewards if known is None else known
    core, told = replay.as_of(user, known, pool_known), replay.rewards(user, 0, known)
    effects = replay.influences(core, row, told)
    strongest = [i for i in np.argsort(-np.abs(effects), kind="stable")[:count].tolist() if effects[i]]
    (mean,), (sd,) = (values.tolist() for values in core.predict(np.array([row])))
    sources, blank_reason = parts(replay, core, row, told), core.blank_reason()
    if blank_reason:  # the order of the effects holds, but their sizes are in no unit
        effects = effects * np.nan
    return {
        "trial": None,
        "user": user.name,
        "node": replay.basis.ids.item(row),
        "source": None,
        "rebased": False,
        "mean_when_picked": None,
        "mean": or_blank(mean),
        "sd": or_blank(sd),
        "blank_reason": blank_reason,
        "settings": replay.words and replay.words.describe(replay.basis.ids.item(row)),
        "rewards_known": len(told.rows),
        "parts": sources,
        "why": reasons(sources) + tried_neighbours(replay, row, told),
        "start": or_blank(mean - float(effects.sum())),
        "influences": replay.worded(_influences(replay, row, told, effects, strongest)),
        "others": or_blank(float(effects.sum() - effects[strongest].sum())),
        "note": _UNTRACED if replay.settings.pooled else None,
    }
