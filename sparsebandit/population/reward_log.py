"""Every reward of every user: the history that a population starts from, and the log that it keeps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks, progress
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.adaptive.history import Units, measure
from sparsebandit.build.item_graph import item_graph
from sparsebandit.build.ratings import Log, factorize, read_log
from sparsebandit.errors import InputError, LimitError
from sparsebandit.formats import Table
from sparsebandit.formats.nodes.joining import find_rows, unknown_ids
from sparsebandit.graph import Graph
from sparsebandit.kernels.runtime.compiler import strict_kernel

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


Numbers = NDArray[np.int32]

_MOST_ENTRIES = 2**31 - 1
_LEAST_WEIGHT = 1e-9  # of a faded reward, so that a mean never divides by 0


class Entries(NamedTuple):
    """The log's arrays, which are longer than the log."""

    users: Numbers
    rows: Numbers
    rewards: Values
    previous: Numbers
    """The same user's entry before this one, or -1."""
    clock: Values
    """Each entry's time in half-lives. Empty if rewards do not fade."""
    slots: Numbers
    """Working space for the kernels, with -1 for every row before and after a call."""
    implicit: int = 0
    """The first so many entries list the exceptions to `missing_reward`."""


@strict_kernel
def totals(log: Entries, entry: int, first: int, stop: int, now: float) -> tuple[Rows, Values, Values]:
    """The distinct rows, their summed weights and their mean rewards, over the entries in [first, stop) of
    the user whose newest is `entry`."""
    while entry >= stop:
        entry = log.previous[entry]
    count, walk, slots = 0, entry, log.slots
    while walk >= first:
        if slots[log.rows[walk]] < 0:
            slots[log.rows[walk]] = count
            count += 1
        walk = log.previous[walk]
    rows, weights, means = np.empty(count, np.int64), np.zeros(count), np.zeros(count)
    while entry >= first:
        slot = slots[log.rows[entry]]
        weight = max(2.0 ** (log.clock[entry] - now), _LEAST_WEIGHT) if len(log.clock) else 1.0
        rows[slot] = log.rows[entry]
        weights[slot] += weight
        means[slot] += (log.rewards[entry] - means[slot]) * (weight / weights[slot])
        entry = log.previous[entry]
    for row in rows:
        slots[row] = -1
    return rows, weights, means


@strict_kernel
def _link(start: int, stop: int, users: Numbers, previous: Numbers, newest: Numbers) -> None:
    """Put the entries in [start, stop) at the heads of their users' chains."""
    for entry in range(start, stop):
        previous[entry] = newest[users[entry]]
        newest[users[entry]] = entry


def _grown(array: NDArray[Any], size: int, fill: int = 0) -> NDArray[Any]:
    if size <= len(array):
        return array
    larger = np.full(max(size, len(array) * 5 // 4 + 256), fill, dtype=array.dtype)
    larger[: len(array)] = array
    return larger


class RewardLog:
    """Users are numbered in order of their first reward. Rewards are multiplied by `sign`.

    An entry never changes, so another thread may read those that are there while more are added.
    """

    def __init__(self, n_rows: int, history: History | None, sign: float) -> None:
        self.n_rows, self.size, self.sign = n_rows, 0, sign
        self.numbers: dict[str, int] = {}
        none, slots = np.empty(0, dtype=np.int32), np.full(n_rows, -1, dtype=np.int32)
        self.entries = Entries(none, none, np.empty(0), none, np.empty(0), slots)
        self._newest = none
        self.missing_reward: float | None = None
        self.values: dict[float, int] = {}
        """The first few distinct rewards, each with the log's size when it came."""
        self.unproven = np.zeros(n_rows, np.bool_)
        """The rows that an implicit history lacks, and that have never paid more than `missing_reward`."""
        self.ages = None if history is None else history.ages
        if history is not None and len(history.rows):
            in_order = history.users[np.sort(np.unique(history.users, return_index=True)[1])]
            numbers = np.zeros(len(history.names), dtype=np.int32)
            numbers[in_order] = self._number([history.names[user] for user in in_order.tolist()])
            if history.missing_reward is not None:
                self.missing_reward = sign * history.missing_reward
                self.values[self.missing_reward] = 0
                self.unproven = np.bincount(history.rows, minlength=n_rows) == 0
            self._append(numbers[history.users], history.rows, history.rewards)
            if self.ages is not None:
                self.entries = self.entries._replace(clock=-self.ages)
        self.history_size = self.size
        if self.missing_reward is not None:
            self.entries = self.entries._replace(implicit=self.size)
        self._start_time = 0.0

    def append(self, names: Sequence[str], rows: Rows, rewards: Values, clock: Values | None) -> None:
        """`clock` is given always or never. The history ends at the time of the first reward after it."""
        if self.size + len(rows) > _MOST_ENTRIES:
            raise LimitError(f"a population holds at most {_MOST_ENTRIES:,} rewards.")
        if clock is not None:
            if self.size == self.history_size:
                self._start_time = clock[0]
            times = _grown(self.entries.clock, self.size + len(rows))
            times[self.size : self.size + len(rows)] = clock - self._start_time
            self.entries = self.entries._replace(clock=times)
        if self.missing_reward is not None:
            self.unproven[rows[self.sign * rewards > self.missing_reward]] = False
        self._append(self._number(names), rows, rewards)

    def time(self) -> float:
        """Of the latest reward, in half-lives since the history."""
        fades = len(self.entries.clock) and self.size > self.history_size
        return self.entries.clock.item(self.size - 1) if fades else 0.0

    def kind(self) -> Units:
        """Whether the rewards so far are yes or no. A policy's test for that needs just a few of them."""
        sample = np.resize(list(self.values), min(self.size + (self.missing_reward is not None), 16))
        return measure(sample, min(0.0, self.sign), grades=False) if len(sample) else Units()

    def head(self, name: str) -> int:
        """The user's latest entry, or -1."""
        return self._newest.item(self.numbers[name]) if name in self.numbers else -1

    def tries(self, name: str, first: int = 0) -> tuple[Rows, Values]:
        """The user's distinct rows from entry `first` on, and the count of rewards of each."""
        unfaded = self.entries._replace(clock=np.empty(0)) if len(self.entries.clock) else self.entries
        return totals(unfaded, self.head(name), first, self.size, 0.0)[:2]

    def lines(self, name: str | None) -> Iterable[tuple[str, int, float]]:
        """The user, row and reward of one user's entries or of all. If the history has ages, oldest first."""
        log, order = self.entries, np.arange(self.size)
        if self.ages is not None:
            order[: self.history_size] = np.argsort(-self.ages, kind="stable")
        if name is not None:
            order = order[log.users[order] == self.numbers.get(name, -1)]
        names = map(list(self.numbers).__getitem__, log.users[order].tolist())
        return zip(names, log.rows[order].tolist(), (self.sign * log.rewards[order]).tolist(), strict=True)

    def _number(self, names: Sequence[str]) -> list[int]:
        return [self.numbers.setdefault(name, len(self.numbers)) for name in names]

    def _append(self, users: Any, rows: Rows, rewards: Values) -> None:
        start, stop, log = self.size, self.size + len(rows), self.entries
        if stop > len(log.rows):
            names = ("users", "rows", "rewards", "previous")
            larger: dict[str, Any] = {name: _grown(getattr(log, name), stop) for name in names}
            log = self.entries = log._replace(**larger)
        self._newest = _grown(self._newest, len(self.numbers), -1)
        log.users[start:stop], log.rows[start:stop] = users, rows
        log.rewards[start:stop] = added = self.sign * rewards
        if len(self.values) < 3 and (len(added) > 1 or added.item() not in self.values):
            firsts = np.unique(added, return_index=True)[1]
            for first in np.sort(firsts)[:3].tolist():
                self.values.setdefault(added.item(first), start + first + 1)
        _link(start, stop, log.users, log.previous, self._newest)
        self.size = stop
