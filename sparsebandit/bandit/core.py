"""Choosing and learning on rows, with costs. Policies, campaigns and populations drive a `Core`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.side_information import PerNode
from sparsebandit.errors import ExhaustedError, InputError
from sparsebandit.graph import Graph

# Within these, no ratio of a reward to a cost can overflow.
_LEAST, _MOST = 1e-20, 1e20
_ROUND_OFF = 1e-9


class Costs:
    """What a try of each node costs, and the level from which rewards count as gains.

    A ratio of losses would favour the dearest node. So where zero is out of reach, as when a positive
    quantity is minimised, gains count from the worst reward so far. Here larger rewards are better.
    """

    def __init__(self, values: Any, ids: NDArray[Any]) -> None:
        self.array = PerNode.of("cost", values, ids).array
        for row in (int(self.array.argmin()), int(self.array.argmax())):
            if not _LEAST <= self.array[row] <= _MOST:
                raise InputError(
                    f"each cost must be above 0 (from {_LEAST:g} to {_MOST:g}), but node {ids.item(row)!r} "
                    f"costs {self.array[row]:g}. Give a free node a small cost."
                )
        self.worst, self.best = 0.0, -np.inf

    def note(self, rewards: Values) -> None:
        self.worst, self.best = min(self.worst, float(rewards.min())), max(self.best, float(rewards.max()))

    def _level(self, reward: float) -> float | None:
        """From which gains count if this `reward` is the best on offer. None if it is no gain."""
        return 0.0 if min(self.best, reward) > 0 else self.worst if reward > self.worst else None

    def ratios(self, rows: NDArray[np.int64], rewards: Values) -> Values:
        """Gains per cost, for the `rewards` that `rows` promise. If none is a gain, the rewards."""
        level = self._level(rewards.max())
        return rewards if level is None else (rewards - level) / self.array[rows]

    def best_ratio(self, search: Callable[[float], tuple[int, float]]) -> int:
        """The row with the largest of `ratios`, by Dinkelbach's method.

        `search(price)` gives the row with the largest reward - price * cost, and its reward. At the price
        of the best ratio so far, that row has a better ratio unless there is none.
        """
        row, reward = search(0.0)
        level = self._level(reward)
        while level is not None:
            ratio = (reward - level) / self.array.item(row)
            other, reward = search(ratio)
            if not (reward - level) / self.array.item(other) > ratio * (1 + _ROUND_OFF):
                break
            row = other
        return row


def check_clicks(rewards: Values, who: str = "a logistic policy") -> None:
    if (outside := rewards[(rewards < 0) | (rewards > 1)]).size:
        raise InputError(
            f"{who} needs rewards between 0 and 1, such as clicks, but one is {outside[0]:.10g}. "
            "Rescale them and add no noise, or use a policy for any numbers: spectral-ts, linear-ucb."
        )


class ClosedRows:
    """The rows that a policy may not choose, as one bit for each: bit `row % 8` of `bits[row // 8]`."""

    def __init__(self, n_nodes: int) -> None:
        self.bits = np.zeros(-(-n_nodes // 8), dtype=np.uint8)
        self.reopened: set[int] = set()
        """For a search that has left them out of its bounds. It takes them from here."""
        self._n_nodes, self._count = n_nodes, 0

    def __len__(self) -> int:
        return self._count

    def rows(self, closed: bool = True) -> Rows:
        """The closed rows, or the open ones, in ascending order."""
        bits = self.bits if closed else ~self.bits
        return np.flatnonzero(np.unpackbits(bits, count=self._n_nodes, bitorder="little"))

    def set(self, row: int, closed: bool) -> bool:
        """Close or open one row. Returns whether that changed anything."""
        byte, bit = self.bits.item(row >> 3), 1 << int(row & 7)
        if bool(byte & bit) == closed:
            return False
        if not closed:
            self.reopened.add(row)
        self.bits[row >> 3] = byte ^ bit
        self._count += 1 if closed else -1
        return True

    def contains(self, rows: Rows) -> NDArray[np.bool_]:
        return self.bits[rows >> 3] >> (rows & 7) & 1 == 1


class Core(ABC):
    """Takes rows and rewards that are already checked. A subclass supplies `_choose`, `_learn`, `_predict`.

    Rewards come in and go out in the user's sign. For those three methods, larger is always better.
    """

    needs_clicks: ClassVar[str | None] = None
    """For a policy that takes only rewards from 0 to 1, its name in messages."""

    def __init__(
        self, graph: Graph, *, seed: int = 0, repeat: bool = True, minimize: bool = False, cost: Any = None
    ) -> None:
        self.n_nodes = graph.n_nodes
        self.seed = checks.whole_number("seed", seed)
        self.repeat = checks.flag("repeat", repeat)
        self.minimize = checks.flag("minimize", minimize)
        self.sign = -1.0 if self.minimize else 1.0
        self.miss = -1.0 if self.minimize and not self.needs_clicks else 0.0
        """What the worse of the rewards 0 and 1 becomes in `_learn`."""
        self.costs = None if cost is None else Costs(cost, graph.ids)
        self.rewards = 0
        """Learned so far."""
        self.used = 0.0
        """The tries so far, or their cost. A pick and its reward are one try, and so is either alone."""
        self.closed = ClosedRows(self.n_nodes)
        self.picks = 0
        """Made so far. With the seed, this fixes the next pick's random numbers."""
        self.pending: dict[int, list[int]] = {}
        """For each row, the numbers of its unanswered picks, oldest first."""

    @abstractmethod
    def _choose(self, among: Rows | None) -> int:
        """A row of `among` (ascending; None for all) that is not closed. There is one."""

    @abstractmethod
    def _learn(self, rows: Rows, rewards: Values, clock: Values | None) -> None:
        """Take in finite rewards, in order. Only a core that lets rewards fade is given a `clock`."""

    @abstractmethod
    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        """The mean and deviation of each row's expected reward."""

    def _plan(self, count: int, among: Rows | None) -> None:
        """`count` picks come next, with no reward between them."""
        if among is None:
            self.expect(count)

    def expect(self, steps: int) -> None:  # noqa: B027
        """A hint that this many picks are coming. It changes their speed only."""

    @property
    def cost(self) -> Values | None:
        """Of a try of each row."""
        return None if self.costs is None else self.costs.array

    def _mirrored(self, rewards: Values) -> Values:
        """From the user's sign to that of `_learn`, or back."""
        return float(bool(self.needs_clicks)) - rewards if self.minimize else rewards

    def cost_of(self, row: int) -> float:
        return 1.0 if self.costs is None else self.costs.array.item(row)

    def predict(self, rows: Rows) -> tuple[Values, Values]:
        """The mean and deviation of each row's expected reward."""
        means, deviations = self._predict(rows)
        return self._mirrored(means), deviations

    def open_count(self, among: Rows | None) -> int:
        """How many of `among` may be chosen."""
        if among is None:
            return self.n_nodes - len(self.closed)
        return len(among) - int(np.count_nonzero(self.closed.contains(among)))

    def select(self, count: int, among: Rows | None = None, exclude: Iterable[int] = ()) -> list[int]:
        """A batch of distinct rows of `among` (ascending), each chosen with the earlier ones pending.

        Rows in `exclude`, which the caller has just taken, are barred from this batch.
        """
        barred = [row for row in exclude if self.closed.set(row, True)]
        try:
            if count > (left := self.open_count(among)):
                raise ExhaustedError(
                    f"out of nodes: asked for {count:,}, with {left:,} left to offer. Ask for fewer"
                    f"{'' if among is None else ', give more candidates'}"
                    f"{'' if self.repeat else ', or allow repeats'}."
                )
            if count:
                self._plan(count, among)
            rows: list[int] = []
            for _ in range(count):
                rows.append(row := int(self._choose(among)))
                self.take(row)
                if self.repeat and len(rows) < count and self.closed.set(row, True):
                    barred.append(row)
            return rows
        finally:
            for row in barred:
                self.closed.set(row, False)

    def update(self, rows: Rows, rewards: Values, clock: Values | None = None) -> None:
        """Learn finite rewards in order. Each answers the oldest pending pick of its row, if there is one.

        For rewards that fade by time, `clock` gives the time of each in half-lives, never falling.
        """
        if len(rows) == 0:
            return
        if self.needs_clicks:
            check_clicks(rewards, self.needs_clicks)
        rewards = self._mirrored(rewards)
        self._learn(rows, rewards, clock)
        self.rewards += len(rows)
        if self.costs is not None:
            self.costs.note(rewards)
        for row in rows.tolist():
            if row in self.pending:
                self.release(row)
            else:
                self.used += self.cost_of(row)
        self.spend(rows)

    def take(self, row: int) -> None:
        """Make `row` the next pick, whoever chose it."""
        self.hold(self.picks, row)
        self.picks += 1

    def hold(self, pick: int, row: int) -> None:
        """Let pick number `pick`, of `row`, wait for its reward."""
        self.pending.setdefault(row, []).append(pick)
        self.used += self.cost_of(row)
        if not self.repeat:
            self.closed.set(row, True)

    def release(self, row: int) -> int:
        """Stop waiting for the oldest pending pick of `row`, and return its number."""
        pick = self.pending[row].pop(0)
        if not self.pending[row]:
            del self.pending[row]
        return pick

    def spend(self, rows: Rows) -> None:
        """Without repeats, never offer `rows` again."""
        if not self.repeat:
            for row in rows.tolist():
                self.closed.set(row, True)
