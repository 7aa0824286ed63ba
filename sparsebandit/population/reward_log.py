"""Every reward of every user, in order, at 20 bytes each. All else in a pool is computed from it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.models.adaptive.units import Units, measure
from sparsebandit.errors import LimitError
from sparsebandit.kernels.runtime.compiler import strict_kernel
from sparsebandit.population.history import History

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
