"""What a user's model predicts: its best nodes, the parts of a mean, and the trials that moved it."""

import warnings
from typing import Any

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit import Rows, Values
from sparsebandit.campaign import records
from sparsebandit.campaign.records import JOINED, Predictions, User, known_user, or_blank, user_name
from sparsebandit.campaign.replay import Replay, replaying
from sparsebandit.campaign.transaction import Cache
from sparsebandit.errors import InputError
from sparsebandit.ids import NodeId, examples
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
_DEVIATIONS_95 = 1.959964
_SMALLEST_SHARE = 0.02
"""Of all that moved the mean. Smaller parts are not worth a sentence."""
_UNTRACED = "No trials are named: a pooled mean comes from all users' rewards together, not from single ones."


class Beliefs:
    """A user's model now, or after their first `known` rewards, for looking only."""

    def __init__(self, replay: Replay, user: User, known: int | None = None, pool_known: int | None = None):
        known = user.rewards if known is None else known
        self._replay, self._graph, self._user = replay, replay.basis.graph, user
        self.core, self.told = replay.as_of(user, known, pool_known), replay.rewards(user, 0, known)

    def ranked(self, rows: Rows, count: int, per_cost: bool = False) -> dict[int, dict[str, Any]]:
        """The best `count` of `rows`, with their means and 95% intervals. `per_cost` ranks as picks do."""
        core = self.core
        scores = core.sign * core.means(rows)
        if per_cost and core.costs is not None and len(rows):
            scores = core.costs.ratios(rows, scores)
        rows = rows[np.argsort(-scores, kind="stable")[:count]]
        (means, deviations), bounds = core.predict(rows), core.bounds().tolist()
        means, margins = means.clip(*bounds), _DEVIATIONS_95 * deviations
        figures = np.column_stack([means, deviations, *np.clip([means - margins, means + margins], *bounds)])
        names = ("node", "mean", "sd", "low", "high")
        return {
            row: dict(zip(names, (self._graph.ids.item(row), *map(or_blank, values)), strict=True))
            for row, values in zip(rows.tolist(), figures.tolist(), strict=True)
        }

    def parts(self, row: int) -> list[dict[str, Any]]:
        """The general level, then the other sources from the strongest down. They add up to the mean, so
        there are none where that is blank."""
        if self.core.blank_reason():
            return []
        effects = self.core.parts(row)
        if len(effects) == 1:  # the model does not split its mean, but its rewards' share can be told apart
            moved, prior = float(self._influences(row).sum()), self._replay.values.get("prior_mean")
            given = 0.0 if prior is None else prior.array.item(row)
            effects = {"level": sum(effects.values()) - moved - given, "prior": given, "trials": moved}
        rounding = 1e-12 * sum(map(abs, effects.values()))
        order = sorted(effects, key=lambda source: (source != "level", -abs(effects[source])))
        return [
            {"source": source, "effect": effects[source], "words": self._in_words(source, row)}
            for source in order
            if abs(effects[source]) > rounding or source == "level"
        ]

    def why(self, row: int, most: int | None = None) -> list[str]:
        """Sentences on the `most` parts that matter, and on how the row's neighbours did."""
        moves, told, adjacency = self.parts(row)[1:], self.told, self._graph.adjacency
        least = _SMALLEST_SHARE * sum(abs(part["effect"]) for part in moves)
        said = [
            f"{'Raised' if part['effect'] > 0 else 'Lowered'} by {size:.2g} for {part['words']}."
            for part in moves[:most]
            if (size := abs(part["effect"])) >= least
        ]
        near = np.isin(told.rows, adjacency.indices[adjacency.indptr[row] : adjacency.indptr[row + 1]])
        if not near.any() or self._replay.words:  # a table's model does not use its graph
            return said
        nodes, mean = self._graph.ids[np.unique(told.rows[near])], number(told.values[near].mean(), 3)
        if len(nodes) == 1:
            return [*said, f"Its neighbour {nodes[0]} has been tried, and gave {mean}."]
        return [*said, f"{len(nodes):,} of its neighbours have been tried, and gave {mean} on average."]

    def explained(self, node: NodeId, count: int) -> dict[str, Any]:
        from scipy.sparse.csgraph import dijkstra

        graph, told, words = self._graph, self.told, self._replay.words
        effects, blank_reason = self._influences(row := graph.row_of(node)), self.core.blank_reason()
        strongest = [i for i in np.argsort(-np.abs(effects), kind="stable")[:count].tolist() if effects[i]]
        (mean,), (sd,) = (values.tolist() for values in self.core.predict(np.array([row])))
        if blank_reason:  # the order of the effects holds, but their sizes are in no unit
            effects = effects * np.nan
        hops = dijkstra(graph.adjacency, indices=row, unweighted=True)[told.rows] if strongest else []
        influences = [
            {"trial": told.trials[i], "node": graph.ids.item(told.rows[i]), "reward": told.values.item(i)}
            | {"effect": or_blank(effects.item(i)), "distance": int(hops[i]) if hops[i] < np.inf else None}
            for i in strongest
        ]
        return {
            "user": self._user.name,
            "node": graph.ids.item(row),
            "mean": or_blank(mean),
            "sd": or_blank(sd),
            "blank_reason": blank_reason,
            "settings": words and words.describe(node),
            "rewards_known": len(told.rows),
            "parts": self.parts(row),
            "why": self.why(row),
            "start": or_blank(mean - float(effects.sum())),
            "influences": self._replay.worded(influences),
            "others": or_blank(float(effects.sum() - effects[strongest].sum())),
            "note": _UNTRACED if self._replay.settings.pooled else None,
        }

    def _influences(self, row: int) -> Values:
        """How far each reward moved the mean of `row`. A pooled model does not trace that."""
        if self._replay.settings.pooled or not len(self.told.rows):
            return np.zeros(len(self.told.rows))
        return self.core.influences(row, self.told.rows, self.told.values)

    def _in_words(self, source: str, row: int) -> str:
        if source.startswith("feature ") and source not in _SOURCES and self._replay.words:
            return f"its {source.removeprefix('feature ')}"
        if source != "degree":
            return _SOURCES.get(source, f"the {source}")
        degrees = np.diff(self._graph.adjacency.indptr)
        own, fewer, more = degrees[row], np.mean(degrees < degrees[row]), np.mean(degrees > degrees[row])
        if max(fewer, more) < 2 / 3:
            return f"its number of links ({own:,})"
        kind, than = ("well", "more") if fewer > more else ("poorly", "fewer")
        share = f"{than} than {int(100 * max(fewer, more))}% of nodes"
        return f"being {kind} connected ({own:,} link{'' if own == 1 else 's'}, {share})"


def _user(replay: Replay, given: object) -> User:
    """In a pooled campaign, those who are only in the history can be looked at too, and so can a newcomer."""
    if records.find_user(replay.db, name := user_name(given)) or not replay.settings.pooled:
        return known_user(replay.db, name)
    if name and not len(replay.known_rows(User(0, name))):  # it may be misspelt
        warnings.warn(f"user {name!r} has no trials, so this is what any newcomer gets.", stacklevel=4)
    return User(0, name)


def top(cache: Cache, name: object, count: int, tried: bool | None) -> Predictions:
    with replaying(cache, "read") as replay:
        user = _user(replay, name)
        beliefs, size = Beliefs(replay, user), replay.basis.n_nodes
        counts, totals = (np.bincount(beliefs.told.rows, each, size) for each in (None, beliefs.told.values))
        has_reward, failed = counts > 0, replay.failed_rows(user)
        has_reward[replay.known_rows(user)] = True
        listed = np.ones(size, dtype=bool) if tried is None else has_reward == tried
        listed[list(failed)] &= tried is None or bool(tried)
        nodes = beliefs.ranked(np.flatnonzero(listed), checks.whole_number("count", count, 1))
    if named := examples(replay.basis.ids[[row for row in nodes if row in failed]], 10):
        warnings.warn(f"some nodes listed failed, and are not offered again: {named}.", stacklevel=3)
    for row, node in nodes.items():
        node["rewards"] = rewards = counts.item(row)
        node["observed"] = totals.item(row) / rewards if rewards else None
    return Predictions(replay.worded(list(nodes.values())), beliefs.core.blank_reason())


def explain(cache: Cache, trial: Any, node: NodeId | None, user: object, count: int) -> dict[str, Any]:
    """A trial is explained from the rewards that were known when it was picked."""
    if (trial is None) == (node is None):
        raise InputError("give either a trial's number, or a node.")
    count = checks.whole_number("count", count, 1)
    with replaying(cache, "read") as replay:
        if node is not None:
            unpicked = {"trial": None, "source": None, "rebased": False, "mean_when_picked": None}
            return unpicked | Beliefs(replay, _user(replay, user)).explained(node, count)
        query = f"SELECT name, node, source, mean, basis, known, pool_known FROM {JOINED} WHERE trials.id = ?"
        if not (found := replay.db.row(query, trial := checks.whole_number("trial", trial))):
            raise InputError(f"{replay.no_such_trial(trial)} Give a trial's number, or `node=` for a node.")
        name, stored, source, mean, basis, *known = found
        node = replay.settings.node_id(stored)
        if source == "elsewhere":
            raise InputError(
                f"trial {trial} was observed elsewhere, not picked. Give `node=` to explain its node."
            )
        if replay.rows([node])[0] < 0:
            raise InputError(f"node {node!r} left the graph in a rebase, so the model has no view of it now.")
        if user is not None and user_name(user) != name:
            raise InputError(f"trial {trial} was not for user {user!r}. A trial needs no `user=`.")
        rebased = basis != replay.settings.basis_number
        picked = {"trial": trial, "source": source, "rebased": rebased, "mean_when_picked": mean}
        return picked | Beliefs(replay, known_user(replay.db, name), *known).explained(node, count)
