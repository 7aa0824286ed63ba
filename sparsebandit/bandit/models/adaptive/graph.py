"""The common part of a graph's rewards, learned in compiled code at a cost that does not grow with them.

    common part = x'theta + s'beta

x is a node's dense row and s its sparse row of neighbours. The posterior of theta is a full Gaussian. Each of
beta's coefficients keeps only a mean and a variance (assumed density filtering), so a reward changes the
nodes within two edges alone. Only the sums s'beta are stored, as the search's offsets.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.bandit.design import Features, read_row
from sparsebandit.bandit.models.adaptive.features import DEGREE, SHARED, Neighbourhoods, graph_features
from sparsebandit.bandit.models.adaptive.history import Played
from sparsebandit.bandit.models.adaptive.prior import GUESS, LEVEL, Sample, square_root
from sparsebandit.bandit.models.adaptive.recipe import Recipe
from sparsebandit.bandit.models.belief import Floats, Rows
from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.bandit.search.scoring import Terms
from sparsebandit.bandit.side_information import SideInformation
from sparsebandit.kernels.posterior.cholesky import forward, rotate_in
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.inner import inner


class Local(NamedTuple):
    offsets: Floats
    changes: Floats
    """As in `Terms`."""
    explained: NDArray[np.float32]
    """The share of each coefficient's variance that is gone."""
    variance: float


@inner
def _entry(graph: Neighbourhoods, node: int, place: int) -> tuple[Any, Any]:
    """A neighbour and the edge's weight. The place after the last is the node's loop."""
    if place == graph.indptr[node + 1]:
        return np.int64(node), graph.loops[node]
    return np.int64(graph.indices[place]), np.float64(graph.weights[place])


@kernel
def _observe(
    features: Features,
    graph: Neighbourhoods,
    factor: Floats,
    local: Local,
    rows: Rows,
    observations: Floats,
    slots: NDArray[np.int32],
    tally: NDArray[Any],
) -> None:
    d = len(factor)
    x, solved, changes = np.empty(d), np.empty(d), local.changes
    for i in range(len(rows)):
        row, sparse_variance = rows[i], 0.0
        places = range(graph.indptr[row], graph.indptr[row + 1] + 1)
        for place in places:
            column, weight = _entry(graph, row, place)
            entry = graph.row_scales[row] * weight * graph.column_scales[column]
            sparse_variance += entry * entry * local.variance * (1 - local.explained[column])
        read_row(features, row, x)
        noise, mean = sparse_variance + observations[1, i], local.offsets[row]
        for j in range(d):
            solved[j], x[j] = x[j], x[j] / np.sqrt(noise)
        dense_variance = forward(factor, solved)
        for j in range(d):
            mean += solved[j] * factor[j, d]
        tried = tally[slots[row]]
        if tried.variance == 0:
            tried.forecast, tried.variance = mean, dense_variance + sparse_variance

        rotate_in(factor, x, (observations[0, i] - local.offsets[row]) / np.sqrt(noise))
        surpmoved = (observations[0, i] - mean) / (noise + dense_variance)
        for place in places:
            column, weight = _entry(graph, row, place)
            entry = graph.row_scales[row] * weight * graph.column_scales[column]
            covariance = entry * local.variance * (1 - local.explained[column])
            local.explained[column] += covariance * covariance / (noise * local.variance)
            change = covariance * surpmoved * graph.column_scales[column]
            for onward in range(graph.indptr[column], graph.indptr[column + 1] + 1 if change else 0):
                node, weight = _entry(graph, column, onward)
                moved, count = graph.row_scales[node] * weight * change, np.int64(changes[0, 0]) + 1
                local.offsets[node] += moved
                if count < len(changes):
                    changes[0, 0], changes[count, 0], changes[count, 1] = count, node, moved


class GraphProcess:
    """In standard units. `belief.Process` describes the methods."""

    def __init__(self, side: SideInformation, recipe: Recipe) -> None:
        self._features = graph_features(side, recipe)
        self.design, self.prior = self._features.design, self._features.prior
        self.posterior = GaussianPosterior(np.ones(self.design.shape[1]))
        self.most_fitted, n = recipe.most_fitted, self.design.shape[0]
        self._local = Local(np.zeros(n), np.zeros((2 + n // 16, 2)), np.zeros(n, np.float32), 0.0)

    def centre(self, level: float, slope: float, hubs: bool) -> None:
        groups = self._features.groups
        self._means = level * (groups == LEVEL) + slope * (groups == GUESS)
        if hubs:  # by one deviation: until rewards say otherwise, a hub tells of more other nodes
            self._means[np.argmax(groups == DEGREE)] = 1.0

    def sample(self, rows: Rows) -> Sample:
        dense, (places, columns, values) = self.design.rows(rows), self._features.neighbourhoods.entries(rows)
        near = sparse.csr_array((values, (places, np.unique(columns, return_inverse=True)[1])))
        joined = np.column_stack([dense, square_root((near @ near.T).toarray())])
        return Sample(
            dense @ self._means, joined, np.append(self._features.groups, np.full(len(rows), SHARED))
        )

    def reset(self, variances: Floats, played: Played, noise: Floats, slots: Any, tally: Any) -> None:
        roots = variances[self._features.groups] ** -0.5
        self.posterior.state = np.column_stack([np.diag(roots), roots * self._means])
        offsets, changes, explained, _ = self._local
        if len(played.rows):  # else they are new, and take no memory until they are written
            offsets[:], explained[:], changes[0, 0] = 0.0, 0.0, len(changes) - 1
        self._local = self._local._replace(variance=variances.item(SHARED))
        self._variances = variances
        if len(played.rows):
            self.observe(played.rows, np.array([played.means, noise]), slots, tally)

    def observe(self, rows: Rows, observations: Floats, slots: Any, tally: Any) -> None:
        graph, factor = self._features.neighbourhoods, self.posterior.factor
        _observe(self.design.features, graph, factor, self._local, rows, observations, slots, tally)
        self.posterior.added()

    def offsets(self, boost: float, pending: Collection[int]) -> Terms:
        return Terms(self._local.offsets, self._local.changes)

    def means(self, rows: Rows) -> Floats:
        return np.einsum("ij,j->i", self.design.rows(rows), self.posterior.mean()) + self._local.offsets[rows]

    def variances(self, rows: Rows, pending: Collection[int]) -> Floats:
        local, (places, columns, values) = self._local, self._features.neighbourhoods.entries(rows)
        left = np.bincount(places, values**2 * (1 - local.explained[columns]))
        return self.posterior.variances(self.design.rows(rows), len(pending) > 0) + local.variance * left

    def covariances(self, row: int, rows: Rows) -> Floats:
        graph, near = self._features.neighbourhoods, np.zeros(self.design.shape[0])
        np.put(near, *graph.entries(np.array([row]))[1:])
        places, columns, values = graph.entries(rows)
        dense = self.design.rows(rows) @ (self.design.rows(row) * self._variances[self._features.groups])
        return dense + self._local.variance * np.bincount(places, values * near[columns])

    def parts(self, row: int) -> dict[str, float]:
        effects = np.bincount(self._features.groups, self.design.rows(row) * self.posterior.mean())
        effects[SHARED] = self._local.offsets[row]
        return dict(zip(self._features.sources, effects.tolist(), strict=False))
