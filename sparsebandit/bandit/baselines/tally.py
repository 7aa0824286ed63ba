"""The base of the policies that keep a count and a total for each node, and use no eigenvectors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.core import ClosedRows, Core, Rows, Values
from sparsebandit.graph import Graph

RANDOM_PLAYS = 20
"""The opening of the baselines that follow good rewards: enough to tell what a good one is."""


class _ClosedAndTouched(ClosedRows):
    """Also keeps the rows that were ever closed or credited, in order. The others are fresh."""

    def __init__(self, n_nodes: int) -> None:
        super().__init__(n_nodes)
        self.is_touched, self.touched = np.zeros(n_nodes, np.bool_), np.empty(n_nodes, np.int64)[:0]

    def touch(self, rows: Rows) -> None:
        """`rows` are distinct."""
        new, count = rows[~self.is_touched[rows]], len(self.touched)
        self.touched = self.touched.base[: count + len(new)]  # type: ignore[index]
        self.touched[count:], self.is_touched[new] = new, True

    def set(self, row: int, closed: bool) -> bool:
        self.touch(np.array([row]))
        return super().set(row, closed)


class TallyCore(Core):
    """Fresh rows are all alike, so none is scored, and a step's cost follows the trials, not the graph."""

    closed: _ClosedAndTouched

    def __init__(self, graph: Graph, **options: Any) -> None:
        self._graph = graph
        super().__init__(graph, _ClosedAndTouched(graph.n_nodes), **options)
        self._counts = np.zeros(graph.n_nodes)
        self._totals = np.zeros(graph.n_nodes)

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.picks, 0x7461])

    def _tally(self, rows: Rows, reward: float) -> None:
        """Credit distinct `rows` with one reward each."""
        self.closed.touch(rows)
        self._counts[rows] += 1
        self._totals[rows] += reward

    def _learn(self, rows: Rows, rewards: Values) -> None:
        for position, reward in enumerate(rewards.tolist()):
            self._tally(rows[position : position + 1], reward)

    def _is_open(self, rows: Rows) -> NDArray[np.bool_]:
        return ~self.closed.contains(rows)

    def _open_rows(self, among: Rows | None) -> Rows:
        if among is not None:
            return among[self._is_open(among)]
        return np.flatnonzero(np.unpackbits(~self.closed.bits, count=self.n_nodes, bitorder="little"))

    def _best_per_cost(self, rows: Rows, rewards: Values, rng: np.random.Generator) -> int:
        """Costs set fresh rows apart, so all open `rows` are scored by the `rewards` that they promise."""
        assert self.costs is not None
        ratios = self.costs.ratios(rows, rewards)
        return int(rng.choice(rows[ratios == ratios.max()]))

    def _is_fresh(self, rows: Rows) -> NDArray[np.bool_]:
        return ~self.closed.is_touched[rows]

    def _fresh_count(self, among: Rows | None) -> int:
        return self.n_nodes - len(self.closed.touched) if among is None else self._is_fresh(among).sum()

    def _touched(self, among: Rows | None) -> Rows:
        """The open rows that are not fresh."""
        if among is not None:
            return among[self._is_open(among) & ~self._is_fresh(among)]
        rows = self.closed.touched
        return rows[self._is_open(rows)]

    def _any_row(
        self, among: Rows | None, wanted: Callable[[Rows], NDArray[np.bool_]], rng: np.random.Generator
    ) -> int:
        """One of the `wanted` rows, of which there is at least one, each as likely as the next."""
        size = 4
        while True:
            rows = rng.integers(self.n_nodes, size=size) if among is None else rng.choice(among, size)
            if (rows := rows[wanted(rows)]).size:
                return int(rows[0])
            size = min(2 * size, 1 << 20)

    def _best_row(
        self, among: Rows | None, rows: Rows, scores: Values, fresh_score: float, rng: np.random.Generator
    ) -> int:
        """The best of the touched `rows` and the fresh ones, with ties broken evenly."""
        fresh = self._fresh_count(among)
        best = max(scores.max(initial=-np.inf), fresh_score if fresh else -np.inf)
        # Equal scores may differ by round-off.
        floor = best - 1e-12 * np.abs(scores[np.isfinite(scores)]).max(initial=0)
        tied = rows[scores >= floor]
        choice = rng.integers(len(tied) + (fresh if fresh_score >= floor else 0))
        return int(tied[choice]) if choice < len(tied) else self._any_row(among, self._is_fresh, rng)
