"""What one would do without a graph: the most popular nodes, a low-rank model, or EASE."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, svds

from sparsebandit.bandit import Rows, Values
from sparsebandit.build.item_graph import complete
from sparsebandit.population.reward_log import History

RANK = 20
MOST_EASE_ITEMS = 10_000  # it inverts a dense matrix of them
_EASE_RIDGES = 100.0, 500.0
# Where pairs are unknown, a node's mean starts from this many rewards at the overall mean.
_PRIOR_REWARDS = 5


@dataclass(frozen=True)
class Gaussian:
    """Users' rewards have these means, and the covariance factors factors' + diag(noise)."""

    means: Values
    factors: Values
    noise: Values


class GreedyUser:
    """Picks the node with the largest mean, given this user's rewards so far."""

    def __init__(self, model: Gaussian) -> None:
        rank = model.factors.shape[1]
        self._model, self._taste, self._covariance = model, np.zeros(rank), np.eye(rank)
        self._used: list[int] = []

    def select(self, among: Rows | None = None) -> int:
        """Never the same row twice."""
        scores = self._model.means + self._model.factors @ self._taste
        scores[self._used] = -np.inf
        self._used.append(int(scores.argmax() if among is None else among[scores[among].argmax()]))
        return self._used[-1]

    def update(self, row: int, reward: float) -> None:
        model, factor = self._model, self._model.factors[row]
        direction = self._covariance @ factor
        gain = direction / (direction @ factor + model.noise[row])
        self._taste += gain * (reward - model.means[row] - factor @ self._taste)
        self._covariance -= np.outer(gain, direction)


def reward_table(history: History, n_nodes: int) -> sparse.csr_array:
    """Of shape (names, nodes): each pair's mean reward."""
    pairs, pair = np.unique(history.users * n_nodes + history.rows, return_inverse=True)
    means = np.bincount(pair, history.rewards) / np.bincount(pair)
    return sparse.csr_array((means, np.divmod(pairs, n_nodes)), (len(history.names), n_nodes))


def ease(table: sparse.csr_array) -> Iterator[Values]:
    """For each ridge, the weights of Steck's (2019) regression of every item on all the others."""
    scaled = (table / (abs(table).max() or 1.0)).astype(np.float32)
    gram = (scaled.T @ scaled).toarray()
    for ridge in _EASE_RIDGES:
        weights = gram.copy()
        np.fill_diagonal(weights, gram.diagonal() + ridge)
        weights = linalg.inv(weights, overwrite_a=True)
        weights /= -weights.diagonal()
        np.fill_diagonal(weights, 0.0)
        yield weights


def low_rank(history: History, n_nodes: int, rank: int = RANK) -> Gaussian:
    """The history's mean, and the best covariance of this rank. It learns nothing from later users."""
    table = reward_table(history, n_nodes)[np.unique(history.users)]
    rank = min(rank, min(table.shape) - 1)
    if history.missing_reward is None:
        return _from_observed(table, rank)
    table.data -= history.missing_reward
    means, factors = table.mean(axis=0), np.zeros((n_nodes, 0))
    variances = np.maximum(table.power(2).mean(axis=0) - means**2, 0.0)
    if rank and variances.any():
        centred = LinearOperator(
            table.shape,
            matvec=lambda nodes: table @ nodes.ravel() - means @ nodes.ravel(),
            rmatvec=lambda users: table.T @ users.ravel() - means * users.sum(),
            dtype=np.float64,
        )
        _, sizes, axes = svds(centred, rank, rng=0)
        factors = axes.T * sizes / np.sqrt(table.shape[0])
    # On MovieLens, a node's whole variance as its noise earns more than the part that the factors leave.
    return Gaussian(means + history.missing_reward, factors, variances + 0.01 * variances.mean() + 1e-300)


def _from_observed(table: sparse.csr_array, rank: int) -> Gaussian:
    n_nodes, level = table.shape[1], table.data.mean()
    counts = np.bincount(table.indices, minlength=n_nodes) + _PRIOR_REWARDS
    means = level + np.bincount(table.indices, table.data - level, n_nodes) / counts
    noise = np.full(n_nodes, (table.data - means[table.indices]).var() + 1e-300)
    if not rank or np.ptp(table.data) == 0:
        return Gaussian(means, np.zeros((n_nodes, 0)), noise)
    _, users, items = complete(table, rank, 0)
    sizes, axes = np.linalg.eigh(np.atleast_2d(np.cov(users.T)))
    return Gaussian(means, items @ axes * np.sqrt(np.maximum(sizes, 0.0)), noise)
