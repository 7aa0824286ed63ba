"""What a policy has to beat: rules that keep a count and a total for each node, and use no eigenvectors."""

from math import log, sqrt
from typing import Any

import numpy as np
from numpy.random import Generator

from sparsebandit import checks
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.adaptive.history import are_binary
from sparsebandit.bandit.core import Core
from sparsebandit.graph import Graph

RANDOM_PLAYS = 20
"""The opening of the baselines that follow good rewards: enough to tell what a good one is."""
RESTART = 0.15
_PICKS_PER_RANKING = 10


class TallyCore(Core):
    """A row is fresh until it is picked or credited. Fresh rows are all alike, so none is scored, and a
    step's cost follows the trials, not the graph."""

    def __init__(self, graph: Graph, *, exploration: float | None = None, **options: Any) -> None:
        super().__init__(graph, **options)
        self._graph, self._is_fresh = graph, np.ones(graph.n_nodes, np.bool_)
        self._touched, self._n_touched = np.empty(graph.n_nodes, np.int64), 0
        self._counts, self._totals = np.zeros((2, graph.n_nodes))
        self._scale = 1.0 if exploration is None else checks.scale("exploration", exploration, zero=True)

    def _generator(self) -> Generator:
        return np.random.default_rng([self.seed, self.picks, 0x7461])

    def _tally(self, rows: Rows, total: float, count: int = 1) -> None:
        """Credit each of the distinct `rows` with `count` rewards."""
        new, start = rows[self._is_fresh[rows]], self._n_touched
        self._n_touched += len(new)
        self._touched[start : self._n_touched], self._is_fresh[new] = new, False
        self._counts[rows] += count
        self._totals[rows] += total

    def hold(self, pick: int, row: int) -> None:
        super().hold(pick, row)
        if self._is_fresh[row]:
            self._tally(np.array([row]), 0.0, count=0)

    def _learn(self, rows: Rows, rewards: Values, clock: Values | None) -> None:
        for position, reward in enumerate(rewards.tolist()):
            self._tally(rows[position : position + 1], reward)

    def _open_rows(self, among: Rows | None) -> Rows:
        return self.closed.rows(False) if among is None else among[~self.closed.contains(among)]

    def _fresh_count(self, among: Rows | None) -> int:
        return self.n_nodes - self._n_touched if among is None else int(self._is_fresh[among].sum())

    def _any_row(self, among: Rows | None, rng: Generator, fresh: bool = True) -> int:
        """One of the `fresh` rows, or else of the open ones, each as likely as the next. There is one."""
        size = 4
        while True:
            rows = rng.integers(self.n_nodes, size=size) if among is None else rng.choice(among, size)
            if (rows := rows[self._is_fresh[rows]] if fresh else self._open_rows(rows)).size:
                return int(rows[0])
            size = min(2 * size, 1 << 20)

    def _scored(self, among: Rows | None) -> Rows:
        """The open rows that are not fresh, or all open ones if costs set the fresh ones apart."""
        if self.costs is None:
            among = self._touched[: self._n_touched] if among is None else among[~self._is_fresh[among]]
        return self._open_rows(among)

    def _best(self, among: Rows | None, rows: Rows, scores: Values, of_fresh: float, rng: Generator) -> int:
        """The best of the scored `rows` and the fresh ones, with ties broken evenly."""
        if self.costs is not None:
            ratios = self.costs.ratios(rows, scores)
            return int(rng.choice(rows[ratios == ratios.max()]))
        fresh = self._fresh_count(among)
        best = max(scores.max(initial=-np.inf), of_fresh if fresh else -np.inf)
        # Equal scores may differ by round-off.
        floor = best - 1e-12 * np.abs(scores[np.isfinite(scores)]).max(initial=0)
        tied = rows[scores >= floor]
        choice = rng.integers(len(tied) + (fresh if of_fresh >= floor else 0))
        return int(tied[choice]) if choice < len(tied) else self._any_row(among, rng)


class RandomPlay(TallyCore):
    """Every node on offer is as likely as the next. It predicts the rewards' mean and deviation."""

    # Rewards are kept as differences from the first, so that a large offset costs no precision.
    _origin = _sum = _sum_of_squares = 0.0

    def _choose(self, among: Rows | None) -> int:
        return self._any_row(among, self._generator(), fresh=False)

    def _learn(self, rows: Rows, rewards: Values, clock: Values | None) -> None:
        if self.rewards == 0:
            self._origin = float(rewards[0])
        for difference in (rewards - self._origin).tolist():
            self._sum += difference
            self._sum_of_squares += difference**2

    def _mean(self) -> float:
        return self._sum / max(1, self.rewards)

    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        variance = self._sum_of_squares / self.rewards - self._mean() ** 2 if self.rewards > 1 else np.inf
        return np.full(len(rows), self._origin + self._mean()), np.full(len(rows), max(0, variance) ** 0.5)


class Neighbours(RandomPlay):
    """After 20 random plays, the node with the largest Σ(r - mean r) / (count + 1) over played neighbours.

    A node's own rewards count as a neighbour's. That matters only with repeats, where a poor node beside
    a good one would otherwise be played for ever.
    """

    def _scores(self, rows: Rows) -> Values:
        return (self._totals[rows] - self._counts[rows] * self._mean()) / (self._counts[rows] + 1)

    def _choose(self, among: Rows | None) -> int:
        if max(self.picks, self.rewards) < RANDOM_PLAYS:
            return super()._choose(among)
        rows = self._scored(among)
        scores = self._scores(rows) if self.costs is None else self._predict(rows)[0]
        return self._best(among, rows, scores, 0.0, self._generator())

    def _learn(self, rows: Rows, rewards: Values, clock: Values | None) -> None:
        super()._learn(rows, rewards, clock)
        starts, others = self._graph.adjacency.indptr, self._graph.adjacency.indices
        for row, reward in zip(rows.tolist(), rewards.tolist(), strict=True):
            self._tally(np.append(others[starts[row] : starts[row + 1]], row), reward - self._origin)

    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        mean, deviation = super()._predict(rows)
        return mean + self._scores(rows), deviation / np.sqrt(self._counts[rows] + 1)


class GaussianArms(TallyCore):
    """A flat prior and noise of scale `exploration`, so an arm not yet tried comes first.

    The rule is Thompson sampling, or with `upper_bound` UCB with δ = 1 / horizon². Without a horizon,
    the number of the step stands in for it.
    """

    def __init__(self, graph: Graph, upper_bound: bool, horizon: int | None = None, **options: Any) -> None:
        super().__init__(graph, **options)
        self._upper_bound, self._horizon = upper_bound, horizon

    def _choose(self, among: Rows | None) -> int:
        rng = self._generator()
        if self.cost is None and self._fresh_count(among):
            return self._any_row(among, rng)
        rows = self._scored(among)
        if self.cost is not None and (fresh := rows[self._is_fresh[rows]]).size:
            return int(rng.choice(fresh[self.cost[fresh] == self.cost[fresh].min()]))
        counts = self._counts[rows]
        if (unanswered := rows[counts == 0]).size:
            return int(rng.choice(unanswered))
        steps = self._horizon or self.picks + 1
        bonus = sqrt(4 * log(steps)) if self._upper_bound else rng.standard_normal(len(rows))
        scores = self._totals[rows] / counts + self._scale * bonus / np.sqrt(counts)
        return self._best(among, rows, scores, -np.inf, rng)

    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        counts = np.maximum(self._counts[rows], 1)
        return self._totals[rows] / counts, np.where(self._counts[rows] > 0, 1 / np.sqrt(counts), np.inf)


class BetaArms(TallyCore):
    """Thompson sampling from Beta(1 + hits, 1 + misses). `exploration` scales a draw about its mean."""

    needs_clicks = "thompson with clicks"

    def _shape(self, rows: Rows) -> tuple[Values, Values]:
        return 1 + self._totals[rows], 1 + self._counts[rows] - self._totals[rows]

    def _choose(self, among: Rows | None) -> int:
        rng, rows = self._generator(), self._scored(among)
        hits, misses = self._shape(rows)
        mean = hits / (hits + misses)
        scores = mean + self._scale * (rng.beta(hits, misses) - mean)
        # The largest of m uniform draws is one draw to the power 1/m.
        fresh = rng.random() ** (1 / max(1, self._fresh_count(among)))
        return self._best(among, rows, scores, 0.5 + self._scale * (fresh - 0.5), rng)

    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        hits, misses = self._shape(rows)
        both = hits + misses
        return hits / both, np.sqrt(hits * misses / (both + 1)) / both


class PageRank(TallyCore):
    """Plays the nodes in order of PageRank, computed afresh every 10 picks and for each batch.

    The walk restarts at each node whose mean reward is above the average, in proportion to the excess.
    For yes-or-no rewards those are the hits. Rewards that are all equal are hits, unless they are misses.
    Other rewards are first sampled for 20 picks, unless there is a warm start. Until there is a hit, and
    beyond the walk's reach, nodes are drawn in proportion to their degree. With repeats, tried nodes that
    are no hits come last. `predict` gives the PageRank, which ranks nodes and does not estimate a reward.
    """

    def __init__(self, graph: Graph, **options: Any) -> None:
        super().__init__(graph, **options)
        degrees = np.asarray(graph.adjacency.sum(axis=1), dtype=np.float64).ravel()
        self._degrees = np.where(degrees > 0, degrees, degrees[degrees > 0].min(initial=1.0))
        self._restarts = self._pagerank = self._scores = np.zeros(graph.n_nodes)
        self._next_ranking = 0
        self._batch: list[int] = []

    def _restart_weights(self) -> Values:
        weights, tried = np.zeros(self.n_nodes), np.flatnonzero(self._counts)
        if len(tried):
            means = self._totals[tried] / self._counts[tried]
            excess = np.maximum(means - means.mean(), 0) if np.ptp(means) else means != self.miss
            weights[tried] = excess / (excess.max() or 1.0)
        return weights

    def _walk(self, restarts: Values) -> Values:
        """Solve p = RESTART s + (1 - RESTART) A D⁻¹ p, which is symmetric in p / √degree.

        igraph's PageRank would need a second copy of the graph, and could not start from the last solution.
        """
        from scipy.sparse.linalg import LinearOperator, cg

        roots, edges = np.sqrt(self._degrees), self._graph.adjacency
        shrink = (1 - RESTART) / roots
        system = LinearOperator(edges.shape, lambda x: x - shrink * (edges @ (x / roots)), dtype=float)
        solution, _ = cg(system, RESTART * restarts / roots, self._pagerank / roots, rtol=1e-6)
        return np.maximum(solution * roots, 0)

    def _rank(self) -> None:
        restarts = self._restart_weights()
        if self.rewards <= self.picks < RANDOM_PLAYS:
            tried = self._counts > 0
            restarts *= are_binary(self._totals[tried] / self._counts[tried], self.miss)
        if not np.array_equal(restarts, self._restarts):
            self._restarts, self._pagerank = restarts, self._walk(restarts)
        # The order of exponential draws over weights is that of sampling in proportion to the weights.
        draws = self._generator().standard_exponential(self.n_nodes)
        scores = self._pagerank * (1 + 1e-9 * draws)  # the seed breaks ties
        waits = draws / self._degrees
        if self.costs is not None:
            scores, waits = scores / self.costs.array, waits * self.costs.array
        self._scores = np.where(scores > 0, scores, -waits)
        self._next_ranking = self.picks + _PICKS_PER_RANKING

    def _learn(self, rows: Rows, rewards: Values, clock: Values | None) -> None:
        super()._learn(rows, rewards, clock)
        if not self._restarts.any() and (rewards != self.miss).any():
            self._next_ranking = 0  # the first hit is followed at once

    def _plan(self, count: int, among: Rows | None) -> None:
        """List the best open rows, the very best last."""
        if count > 1 or self.picks >= self._next_ranking:
            self._rank()
        rows = self._open_rows(among)
        scores = self._scores[rows]
        if self.repeat:
            misses = (self._counts[rows] > 0) & (self._restarts[rows] == 0)
            scores[misses] = (scores.min() - 1) * (1 + self._counts[rows[misses]])
        best = np.argpartition(scores, -count)[-count:] if count > 1 else np.array([scores.argmax()])
        self._batch = rows[best[np.argsort(scores[best])]].tolist()

    def _choose(self, among: Rows | None) -> int:
        return self._batch.pop()

    def _predict(self, rows: Rows) -> tuple[Values, Values]:
        restarts = self._restart_weights()
        return self._walk(restarts)[rows] / (restarts.sum() or 1.0), np.full(len(rows), np.inf)
