"""What every policy on a graph shares: node ids, candidates, batches, pending picks and no repeats."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import checks
from sparsebandit.bandit.adjustments import Adjustments
from sparsebandit.errors import ExhaustedError, InputError
from sparsebandit.graph import Graph
from sparsebandit.graph.ids import NodeId

Rows = NDArray[np.int64]
Values = NDArray[np.float64]


class Policy(ABC):
    """Chooses nodes and learns from their rewards. A call that raises has changed nothing.

    A subclass works on rows, not ids, and supplies `_choose`, `_learn` and `_predict`.
    """

    def __init__(self, graph: Graph, *, seed: int = 0, repeat: bool = True) -> None:
        self._graph = graph
        self._seed = checks.whole_number("seed", seed)
        self._repeat = bool(repeat)
        self._adjustments = Adjustments()
        self._picks = 0  # made so far; with the seed, this fixes the next pick's random numbers
        self._pending: dict[int, list[int]] = {}  # row -> numbers of its unanswered picks, oldest first
        self._spent = 0  # rows closed for good

    @abstractmethod
    def _choose(self, among: Rows | None) -> int:
        """A row of `among` (ascending; None for all) that `_adjustments` has not closed. There is one."""

    @abstractmethod
    def _learn(self, rows: Rows, rewards: Values) -> None:
        """Take in finite rewards, in order."""

    @abstractmethod
    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        """The mean and deviation of each row's expected reward."""

    def _check(self, rewards: Values) -> None:  # noqa: B027
        """Raise for finite rewards that this policy cannot take."""

    def _plan(self, count: int, among: Rows | None) -> None:  # noqa: B027
        """A batch of `count` picks comes next."""

    def _held(self, pick: int, row: int) -> None:  # noqa: B027
        """Pick number `pick` now waits for its reward."""

    def _released(self, pick: int, row: int) -> None:  # noqa: B027
        """Pick number `pick` waits no longer."""

    def _expect(self, steps: int) -> None:  # noqa: B027
        """A hint that this many picks are coming. It changes their speed only."""

    @property
    def repeat(self) -> bool:
        """Whether a node may be offered again."""
        return self._repeat

    def expect(self, steps: int) -> None:
        """Say that this many picks are coming, so that the search can prepare. It changes no pick."""
        self._expect(checks.whole_number("steps", steps))

    def select(self, among: Iterable[NodeId] | None = None) -> NodeId:
        """The next node to try, out of `among` if given. It is pending until `update` or `cancel`."""
        return self.select_many(1, among)[0]

    def select_many(self, count: int, among: Iterable[NodeId] | None = None) -> list[NodeId]:
        """A batch of `count` distinct nodes, each chosen with the earlier ones pending."""
        count = checks.whole_number("count", count)
        candidates = None if among is None else np.unique(self._graph._index.rows(among))
        return [self._graph.ids.item(row) for row in self._select_rows(count, candidates)]

    def update(self, node: NodeId, reward: float) -> None:
        """Learn a reward of any node, selected or not, at any time."""
        if not isinstance(reward, Real | np.bool_) or not abs(reward + 0) <= checks.LARGEST_REWARD:
            raise InputError(
                f"the reward of node {node!r} must be a finite number within ±{checks.LARGEST_REWARD:g}, "
                f"not {reward!r}. For a reward that will never come, call cancel(node)."
            )
        self._update_rows(np.array([self._graph._index.row(node)]), np.array([float(reward)]))

    def update_many(self, nodes: Iterable[NodeId], rewards: Iterable[float]) -> None:
        """`update` for each pair in turn: all of them, or none if any is refused."""
        rows = self._graph._index.rows(nodes)
        values = checks.finite_array("rewards", rewards)
        if values.shape != rows.shape:
            raise InputError(
                f"{len(rows)} nodes need a flat list of as many rewards, not shape {values.shape}."
            )
        self._update_rows(rows, values.copy())

    def cancel(self, node: NodeId) -> None:
        """Stop waiting for the oldest pending pick of `node`. Without repeats it stays used up."""
        row = self._graph._index.row(node)
        if row not in self._pending:
            raise InputError(f"node {node!r} is not pending, so there is nothing to cancel.")
        self._release(row)

    def predict(self, nodes: Iterable[NodeId]) -> tuple[Values, Values]:
        """The mean and deviation of each node's expected reward, in the reward's units, without the noise."""
        return self._predict(self._graph._index.rows(nodes))

    def _open_count(self, among: Rows | None) -> int:
        if among is None:
            return self._graph.n_nodes - self._spent
        slots = self._adjustments.find(among)
        return len(among) - int(self._adjustments.closed[slots[slots >= 0]].sum())

    def _select_rows(self, count: int, among: Rows | None, exclude: Iterable[int] = ()) -> list[int]:
        """`select_many` on rows. Those in `exclude` are barred from this batch."""
        barred = [row for row in exclude if self._set_closed(row, True)]
        try:
            left = self._open_count(among) - (len(barred) if among is None else 0)
            if count > left:
                raise ExhaustedError(
                    f"out of nodes: asked for {count:,}, with {left:,} left to offer. Ask for fewer"
                    f"{'' if among is None else ', give more candidates'}"
                    f"{'' if self._repeat else ', or allow repeats'}."
                )
            if count > 1:
                self._plan(count, among)
            rows: list[int] = []
            for _ in range(count):
                rows.append(row := int(self._choose(among)))
                self._hold(self._picks, row)
                self._picks += 1
                if self._repeat and len(rows) < count and self._set_closed(row, True):
                    barred.append(row)
            return rows
        finally:
            for row in barred:
                self._set_closed(row, False)

    def _update_rows(self, rows: Rows, rewards: Values) -> None:
        if len(rows) == 0:
            return
        self._check(rewards)
        self._learn(rows, rewards)
        for row in rows.tolist() if self._pending else ():
            if row in self._pending:
                self._release(row)
        self._spend_all(rows)

    def _hold(self, pick: int, row: int) -> None:
        self._pending.setdefault(row, []).append(pick)
        self._spend(row)
        self._held(pick, row)

    def _release(self, row: int) -> None:
        pick = self._pending[row].pop(0)
        if not self._pending[row]:
            del self._pending[row]
        self._released(pick, row)

    def _spend(self, row: int) -> None:
        """Without repeats, never offer `row` again."""
        if not self._repeat:
            self._spent += self._set_closed(row, True)

    def _spend_all(self, rows: Rows) -> None:
        if not self._repeat:
            self._spent += self._adjustments.close(rows)

    def _set_closed(self, row: int, closed: bool) -> bool:
        """Returns whether that changed anything."""
        slot = self._adjustments.claim(row)
        changed = bool(self._adjustments.closed[slot]) != closed
        self._adjustments.closed[slot] = closed
        return changed
