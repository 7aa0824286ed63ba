"""Users' names, the rewards that they gave before the population began, and a graph made from those."""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks, progress
from sparsebandit.bandit import Values
from sparsebandit.build.item_graph import item_graph
from sparsebandit.build.ratings import Log, factorize, read_log
from sparsebandit.errors import InputError
from sparsebandit.formats import Table
from sparsebandit.formats.nodes.matching import find_rows, unknown_ids
from sparsebandit.graph import Graph

HalfLife = float | timedelta | None
"""In rewards, or in time."""


def user_name(user: object) -> str:
    """As text, without blanks around it and with its accents in one Unicode form. 7 and "7" are one user."""
    # pandas turns whole numbers into floats when it takes a row of a frame.
    if isinstance(user, float | np.floating) and abs(float(user)) < 2**53 and user == int(user):
        user = int(user)
    if not (name := checks.checked_name("user", user)):
        raise InputError(f"a user's name must not be empty, as {user!r} is.")
    return name


@dataclass(frozen=True, eq=False)
class History:
    """Line i says that the user `names[users[i]]` gave the node in row `rows[i]` the reward `rewards[i]`."""

    names: list[str]
    users: NDArray[np.int64]
    rows: NDArray[np.int64]
    rewards: Values
    missing_reward: float | None = None
    """Of each pair of a user and a node that are both listed, but not together. None if it is unknown."""
    unknown: int = 0
    """Lines that were dropped because the graph lacks their node."""
    columns: dict[str, str] = field(default_factory=dict)
    """The names of the columns that were read as user, node and reward."""
    ages: Values | None = None
    """In half-lives before the newest line, if rewards fade."""

    def lines(self, chosen: NDArray[Any]) -> "History":
        columns = {name: getattr(self, name) for name in ("users", "rows", "rewards", "ages")}
        return replace(self, **{name: kept[chosen] for name, kept in columns.items() if kept is not None})

    def summary(self) -> dict[str, Any]:
        """How the history was understood."""
        return {
            "rewards": len(self.rows),
            "users": int(np.count_nonzero(np.bincount(self.users))),
            "nodes": int(np.count_nonzero(np.bincount(self.rows))),
            "missing_reward": self.missing_reward,
            "unknown": self.unknown,
            "columns": self.columns,
        }

    def __repr__(self) -> str:
        return "<History: {rewards:,} rewards by {users:,} users of {nodes:,} nodes>".format(**self.summary())


def missing_reward_of(log: Log, value: Any) -> float | None:
    """The checked `value`, or the default for this log."""
    if value is None:
        return 0.0 if log.rating is None else None
    if not abs(checks.as_float(value)) <= checks.LARGEST_REWARD:
        raise InputError(f"`missing_reward=` must be a finite number, not {value!r}.")
    return float(value)


def read_history(
    source: Any, graph: Graph, missing_reward: float | None = None, half_life: HalfLife = None, **options: Any
) -> History:
    """Read a file or frame of user, node and reward. `options` are those of `read_ratings`.

    A log of just users and nodes lists clicks: each line pays 1, and `missing_reward` is 0 unless given.
    """
    return history_of(read_log(source, **options), graph, missing_reward, half_life)


def history_of(
    log: Log, graph: Graph, missing_reward: float | None, half_life: HalfLife = None, own_graph: bool = False
) -> History:
    """It names all the log's users. Items that the log's `own_graph` left out bring no warning."""
    table, user, node, reward, rewards = log.table, log.user, log.item, log.rating, log.values
    missing_reward = missing_reward_of(log, missing_reward)
    if not len(table):
        progress.caution(f"{table.name} has no rows, so the history is empty and every user starts as new.")
    names, users = _users(table, user)
    rows = find_rows(table, node, graph)
    known = rows >= 0
    if len(rows) and not known.any():
        raise unknown_ids(table, node, graph, rows, "Give the history of this graph's nodes.")
    if not known.all() and not own_graph:
        progress.caution(str(unknown_ids(table, node, graph, rows, "Those rows were left out.")))
    rewards = rewards[known]
    if len(rewards) > 1 and np.ptp(rewards) == 0 and missing_reward in (None, rewards[0]):
        progress.caution(
            f"{table.name}: every reward is {rewards[0]:g}, so the history tells no node from another. If it "
            "lists only clicks or purchases, give the reward of all other pairs, as in `missing_reward=0`."
        )
    roles = {"user": user, "node": node, "reward": reward}
    columns = {role: table.columns[column] for role, column in roles.items() if column is not None}
    ages = None if half_life is None or not len(rows) else _ages(log, half_life)[known]
    unknown = int((~known).sum())
    history = History(names, users[known], rows[known], rewards, missing_reward, unknown, columns, ages)
    # Users are numbered as they come, and the order of the lines must change nothing but their ages.
    pairs = history.users * graph.n_nodes + history.rows
    return history.lines(np.lexsort((rewards, pairs)) if len(pairs) and np.ptp(rewards) else pairs.argsort())


def _ages(log: Log, half_life: float | timedelta) -> Values:
    """A `half_life` in rewards goes by the log's times, or else by the order of its lines."""
    times = log.times
    if isinstance(half_life, timedelta):
        if times is not None:
            return (times.max() - times) / half_life.total_seconds()
        progress.remark(f"{log.table.name} has no times, so all of it counts as given just now.")
        return np.zeros(len(log.values))
    order = np.arange(len(log.values), dtype=np.float64) if times is None else times
    return (len(order) - np.sort(order).searchsorted(order, "right")) / half_life


def _users(table: Table, column: int) -> tuple[list[str], NDArray[np.int64]]:
    distinct, users = factorize(table.ids(column))
    given, names = distinct.tolist(), []
    for number, user in enumerate(given):
        try:
            names.append(user_name(user))
        except InputError as error:
            raise table.error(int((users == number).argmax()), str(error)) from None
    return names, users


def graph_of(log: Log, missing_reward: float | None, min_ratings: int, seed: int) -> Graph:
    """The item graph: of the ratings where they differ, and else of who chose what."""
    ratings = log.ratings()
    missing = missing_reward_of(log, missing_reward) if np.ptp(log.values) == 0 else None
    return item_graph(ratings, min_ratings=min_ratings, seed=seed, missing_reward=missing)


def as_hits(log: Log, at_least: float | None) -> Log:
    """With a rating of `at_least` or more as the reward 1, and any other as 0."""
    if at_least is None:
        return log
    hits = log.values >= checks.finite_array("at_least", [at_least])[0]
    if not hits.any():
        raise InputError(f"no rating in {log.table.name} reaches {at_least:g}. Lower `at_least=`.")
    return log._replace(values=hits.astype(np.float64))
