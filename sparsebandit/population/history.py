"""Rewards that users gave before the population began."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks, progress
from sparsebandit.build.ratings import Log, factorize, read_log
from sparsebandit.errors import InputError
from sparsebandit.formats import Table
from sparsebandit.formats.nodes.matching import find_rows, unknown_ids
from sparsebandit.graph import Graph
from sparsebandit.population.names import user_name


@dataclass(frozen=True, eq=False)
class History:
    """Line i says that the user `names[users[i]]` gave the node in row `rows[i]` the reward `rewards[i]`."""

    names: list[str]
    users: NDArray[np.int64]
    rows: NDArray[np.int64]
    rewards: NDArray[np.float64]
    missing_reward: float | None = None
    """Of each pair of a user and a node that are both listed, but not together. None if it is unknown."""
    unknown: int = 0
    """Lines that were dropped because the graph lacks their node."""
    columns: dict[str, str] = field(default_factory=dict)
    """The names of the columns that were read as user, node and reward."""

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

    def in_standard_order(self) -> "History":
        """By user, node and reward. The order of the lines means nothing, but a fit starts from it."""
        pairs = self.users * (int(self.rows.max(initial=0)) + 1) + self.rows
        if (pairs[1:] > pairs[:-1]).all():
            return self
        order = pairs.argsort()
        if (np.diff(pairs[order]) == 0).any() and np.ptp(self.rewards):
            order = np.lexsort((self.rewards, pairs))
        return replace(self, users=self.users[order], rows=self.rows[order], rewards=self.rewards[order])

    def __repr__(self) -> str:
        return "<History: {rewards:,} rewards by {users:,} users of {nodes:,} nodes>".format(**self.summary())


def missing_reward_of(log: Log, value: Any) -> float | None:
    """The checked `value`, or the default for this log."""
    if value is None:
        return 0.0 if log.rating is None else None
    if not abs(checks.as_float(value)) <= checks.LARGEST_REWARD:
        raise InputError(f"`missing_reward=` must be a finite number, not {value!r}.")
    return float(value)


def read_history(source: Any, graph: Graph, missing_reward: float | None = None, **options: Any) -> History:
    """Read a file or frame of user, node and reward. `options` are those of `read_ratings`.

    A log of just users and nodes lists clicks: each line pays 1, and `missing_reward` is 0 unless given.
    """
    return history_of(read_log(source, clicks=True, **options), graph, missing_reward)


def history_of(log: Log, graph: Graph, missing_reward: float | None) -> History:
    table, user, node, reward, rewards = log.table, log.user, log.item, log.rating, log.values
    missing_reward = missing_reward_of(log, missing_reward)
    if not len(table):
        progress.caution(f"{table.name} has no rows, so the history is empty and every user starts as new.")
    names, users = _users(table, user)
    rows = find_rows(table, node, graph)
    known = rows >= 0
    if len(rows) and not known.any():
        raise unknown_ids(table, node, graph, rows, "Give the history of this graph's nodes.")
    if not known.all():
        progress.caution(str(unknown_ids(table, node, graph, rows, "Those rows were left out.")))
    rewards = rewards[known]
    if len(rewards) > 1 and np.ptp(rewards) == 0 and missing_reward in (None, rewards[0]):
        progress.caution(
            f"{table.name}: every reward is {rewards[0]:g}, so the history tells no node from another. If it "
            "lists only clicks or purchases, give the reward of all other pairs, as in `missing_reward=0`."
        )
    roles = {"user": user, "node": node, "reward": reward}
    columns = {role: table.columns[column] for role, column in roles.items() if column is not None}
    return History(names, users[known], rows[known], rewards, missing_reward, int((~known).sum()), columns)


def caution_about_fading(history: History | None, half_life: float | None) -> None:
    if half_life is not None and history is not None and len(history.rows):
        progress.caution(
            "all of a history counts as equally recent, whatever its order or dates: `half_life=` fades it "
            "as a whole, as later rewards come in. To favour its recent rows, leave out the old ones."
        )


def _users(table: Table, column: int) -> tuple[list[str], NDArray[np.int64]]:
    distinct, users = factorize(table.ids(column))
    given, names = distinct.tolist(), []
    for number, user in enumerate(given):
        try:
            names.append(user_name(user))
        except InputError as error:
            raise table.error(int((users == number).argmax()), str(error)) from None
    return names, users
