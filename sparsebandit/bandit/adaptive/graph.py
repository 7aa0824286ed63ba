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

from sparsebandit.bandit import Rows, Singles, Values
from sparsebandit.bandit.adaptive.history import Played
from sparsebandit.bandit.adaptive.prior import FIRST_GROUP, LEVEL, PRIOR_MEAN, Prior, Sample, square_root
from sparsebandit.bandit.adaptive.recipe import Recipe
from sparsebandit.bandit.belief import shared
from sparsebandit.bandit.posterior import Design, Features, GaussianPosterior, read_only, read_row
from sparsebandit.bandit.search.scoring import Terms
from sparsebandit.bandit.side_information import SideInformation
from sparsebandit.kernels.cholesky import forward, rotate_in
from sparsebandit.kernels.runtime.compiler import inner, kernel
from sparsebandit.spectrum import Basis

SPECTRUM, SHARED, DEGREE = range(FIRST_GROUP, FIRST_GROUP + 3)
"""The graph's groups. Those of the side information follow."""
_ROWS_AT_ONCE = 4096
_MOST_DENSE = 50_000  # numbers; fewer are multiplied sooner than SciPy makes a sparse matrix of them


class Neighbourhoods(NamedTuple):
    """The rows of (A + I) D^-1/2 at length 1, where a node's loop has the mean weight of its edges."""

    indptr: NDArray[np.integer]
    indices: NDArray[np.integer]
    weights: NDArray[np.floating]
    loops: Values
    column_scales: Values
    row_scales: Values

    def entries(self, rows: Rows) -> tuple[Rows, Rows, Values]:
        """The place in `rows`, the column and the value of each of their entries."""
        counts = self.indptr[rows + 1] - self.indptr[rows]
        edges = np.arange(counts.sum()) + np.repeat(self.indptr[rows] - counts.cumsum() + counts, counts)
        places = np.append(np.repeat(np.arange(len(rows)), counts), np.arange(len(rows)))
        columns = np.append(self.indices[edges], rows)
        weights = np.append(self.weights[edges], self.loops[rows])
        return places, columns, self.row_scales[rows[places]] * weights * self.column_scales[columns]


class SideColumns:
    """The prior mean and the attributes, as dense columns whose coefficients have a prior variance of 1."""

    def __init__(self, side: SideInformation, first: int) -> None:
        """The attributes' groups are numbered from `first`."""
        self.blocks: list[NDArray[Any]] = []
        scales, groups, sources = [], [], []
        centred, deviation = side.centred_prior
        if centred is not None:
            self.blocks, scales, groups = [centred[:, None] / (deviation or 1.0)], [1.0], [PRIOR_MEAN]
        if side.features is not None and side.features.grouped is None:
            columns = side.features.columns(side.basis.graph)
            self.blocks.append(columns.matrix)
            scales += np.sqrt(columns.variances[columns.groups]).tolist()
            groups += (first + columns.groups).tolist()
            sources += [f"feature {name}" for name in columns.names]
        self.scales, self.groups, self.sources = np.array(scales), np.array(groups, np.int64), sources
        # All attributes share a weight. They differ widely in worth, so each one's own may move twice as far.
        self.loadings = np.column_stack([np.ones(len(sources)), 2 * np.eye(len(sources))])


def _neighbourhoods(adjacency: sparse.csr_array, hub: int) -> Neighbourhoods:
    degrees, totals = np.diff(adjacency.indptr), adjacency @ np.ones(adjacency.shape[0])
    loops = np.where(totals > 0, totals / np.maximum(degrees, 1), 1.0)
    column_scales = np.where(degrees <= hub, (totals + loops) ** -0.5, 0.0)
    squares = np.square(adjacency.data, dtype=np.float64), adjacency.indices, adjacency.indptr
    lengths = sparse.csr_array(squares, adjacency.shape) @ column_scales**2 + (loops * column_scales) ** 2
    row_scales = np.where(lengths > 0, lengths, np.inf) ** -0.5
    parts = adjacency.indptr, adjacency.indices, adjacency.data, loops, column_scales, row_scales
    return Neighbourhoods(*map(read_only, parts))


def _degree_waves(adjacency: sparse.csr_array) -> Singles:
    """Three cosine waves each of the log degree and of its mean over neighbours. The first rises with it.

    A linear term would be most uncertain at its extremes, and draw UCB's picks there.
    """
    own, totals = np.log1p(np.diff(adjacency.indptr)), adjacency @ np.ones(adjacency.shape[0])
    waves = np.empty((len(own), 6), np.float32)
    for first, values in ((0, own), (3, adjacency @ own / np.where(totals > 0, totals, 1.0))):
        # Degrees that hardly vary, as on roads, meshes and neighbour graphs, are not stretched.
        angles = np.clip((values - values.mean()) / max(values.std(), 0.5), -2, 2).round(9) * np.pi / 4
        for wave in range(3):
            waves[:, first + wave] = -np.cos((wave + 1) * (angles + np.pi / 2).astype(np.float32))
    return waves


def _graph_columns(basis: Basis, recipe: Recipe) -> tuple[Features, Neighbourhoods]:
    """Each node's k numbers are damped and brought to length 1, so that the prior does not shrink as the
    graph grows. All columns but the constant are centred. This reads the basis once, in order."""
    vectors, above = basis.vectors, np.maximum(basis.eigenvalues - basis.eigenvalues[0], 0.0)
    distinct = above[above > 1e-9 * above[-1]][: recipe.gap_at]  # components repeat the first eigenvalue
    damping = (1.0 + above / (distinct[-1] if len(distinct) else 1.0)) ** -recipe.damping
    row_scales, total = np.empty(len(vectors), np.float32), np.zeros(len(damping))
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        block = np.asarray(vectors[(rows := slice(start, start + _ROWS_AT_ONCE))], np.float64)
        squares = np.einsum("ij,ij,j->i", block, block, damping**2)
        row_scales[rows] = np.where(squares > 1e-60, squares, np.inf) ** -0.5
        total += np.einsum("i,ij->j", row_scales[rows].astype(np.float64), block)
    waves, heights = _degree_waves(basis.graph.adjacency), np.tile(1 / np.arange(1.0, 4.0), 2)
    scales = np.concatenate([damping * recipe.spectrum**0.5, heights * recipe.degree**0.5, [1.0]])
    centre = np.concatenate([total / len(vectors), waves.mean(axis=0, dtype=np.float64), [0.0]]) * scales
    extra = np.column_stack([waves, np.ones(len(waves), np.float32)])
    neighbourhoods = _neighbourhoods(basis.graph.adjacency, recipe.hub)
    return Features(vectors, row_scales, extra, scales, centre), neighbourhoods


class GraphFeatures:
    """The design's columns are k eigenvectors, the degree's, a constant, and then the `SideColumns`.

    `groups` has each column's group, and `sources` each group's name in `Belief.parts`.
    """

    def __init__(self, side: SideInformation, recipe: Recipe) -> None:
        basis, given = side.basis, SideColumns(side, DEGREE + 1)
        features, self.neighbourhoods = shared(
            basis, (Features, recipe), lambda: _graph_columns(basis, recipe)
        )
        if given.blocks:
            features = features._replace(
                extra=np.concatenate([features.extra, *given.blocks], axis=1, dtype=np.float32),
                scales=np.append(features.scales, given.scales),
                centre=np.append(features.centre, 0 * given.scales),
            )
        self.design = Design.of(features)
        self.groups = np.concatenate([np.full(basis.k, SPECTRUM), np.full(6, DEGREE), [LEVEL], given.groups])
        loadings = np.zeros((3 + len(given.sources), 3 + given.loadings.shape[1]))
        deviation = (
            1.0 if given.sources else recipe.graph_weights
        )  # attributes may have to displace the graph
        loadings[:3, :3], loadings[3:, 3:] = deviation * np.eye(3), given.loadings
        bases = np.array([1.0, recipe.shared, 1.0, *np.ones(len(given.sources))])
        self.prior = Prior.of(recipe.own, deviation, bases, loadings)
        self.sources = ["level", "own", "own", "prior", "region", "neighbours", "degree", *given.sources]


def graph_features(side: SideInformation, recipe: Recipe) -> GraphFeatures:
    """Built once for a basis, its features and its prior mean."""
    given = [numbers for numbers in (side.features, side.prior) if numbers is not None]
    return shared(side.basis, recipe, lambda: GraphFeatures(side, recipe), given)


class Local(NamedTuple):
    offsets: Values
    changes: Values
    """As in `Terms`."""
    explained: Singles
    """The share of each coefficient's variance that is gone."""
    variance: float


@inner
def _entry(graph: Neighbourhoods, node: int, place: int) -> tuple[Any, Any]:
    """A neighbour and the edge's weight. The place after the last is the node's loop."""
    if place == graph.indptr[node + 1]:
        return np.int64(node), graph.loops[node]
    return np.int64(graph.indices[place]), np.float64(graph.weights[place])


@kernel
def _observe(features: Features, graph: Neighbourhoods, factor: Values, local: Local, told: Any) -> None:
    rows, observations, slots, tally = told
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
        surprise = (observations[0, i] - mean) / (noise + dense_variance)
        for place in places:
            column, weight = _entry(graph, row, place)
            entry = graph.row_scales[row] * weight * graph.column_scales[column]
            covariance = entry * local.variance * (1 - local.explained[column])
            local.explained[column] += covariance * covariance / (noise * local.variance)
            change = covariance * surprise * graph.column_scales[column]
            for onward in range(graph.indptr[column], graph.indptr[column + 1] + 1 if change else 0):
                node, weight = _entry(graph, column, onward)
                moved, count = graph.row_scales[node] * weight * change, np.int64(changes[0, 0]) + 1
                local.offsets[node] += moved
                if count < len(changes):
                    changes[0, 0], changes[count, 0], changes[count, 1] = count, node, moved


class GraphProcess:
    """The posterior of the common part in standard units, for given weights of its prior."""

    def __init__(self, side: SideInformation, recipe: Recipe) -> None:
        self._features = graph_features(side, recipe)
        self.design, self.prior = self._features.design, self._features.prior
        self.posterior = GaussianPosterior(np.ones(self.design.shape[1]))
        self.most_fitted, n = recipe.most_fitted, self.design.shape[0]
        self._local = Local(np.zeros(n), np.zeros((2 + n // 16, 2)), np.zeros(n, np.float32), 0.0)

    def centre(self, level: float, slope: float, hubs: bool) -> None:
        """Set the prior means of the coefficients of the level, the prior mean and, for `hubs`, degree."""
        groups = self._features.groups
        self._means = level * (groups == LEVEL) + slope * (groups == PRIOR_MEAN)
        if hubs:  # by one deviation: until rewards say otherwise, a hub tells of more other nodes
            self._means[np.argmax(groups == DEGREE)] = 1.0

    def sample(self, rows: Rows) -> Sample:
        dense, (places, columns, values) = self.design.rows(rows), self._features.neighbourhoods.entries(rows)
        distinct, columns = np.unique(columns, return_inverse=True)
        if (size := len(rows) * len(distinct)) <= _MOST_DENSE:
            near: Any = np.bincount(places * len(distinct) + columns, values, size).reshape(len(rows), -1)
            gram = near @ near.T
        else:
            gram = ((wide := sparse.csr_array((values, (places, columns)))) @ wide.T).toarray()
        joined = np.column_stack([dense, square_root(gram)])
        groups = np.append(self._features.groups, np.full(len(rows), SHARED))
        return Sample(dense @ self._means, joined, groups)

    def reset(self, variances: Values, played: Played, noise: Values, slots: Any, tally: Any) -> None:
        """Start again from the prior, with these variances of its groups, and observe `played`."""
        roots = variances[self._features.groups] ** -0.5
        self.posterior.state = np.column_stack([np.diag(roots), roots * self._means])
        offsets, changes, explained, _ = self._local
        self._local, self._variances = self._local._replace(variance=variances.item(SHARED)), variances
        if len(played.rows):  # else they are new, and take no memory until they are written
            offsets[:], explained[:], changes[0, 0] = 0.0, 0.0, len(changes) - 1
            self.observe(played.rows, np.array([played.means, noise]), slots, tally)

    def observe(self, rows: Rows, observations: Values, slots: Any, tally: Any) -> None:
        """Learn values (row 0) with noise (row 1), and note the forecast of each tally that has none."""
        graph, factor = self._features.neighbourhoods, self.posterior.factor
        _observe(self.design.features, graph, factor, self._local, (rows, observations, slots, tally))
        self.posterior.added()

    def offsets(self, boost: float, pending: Collection[int]) -> Terms:
        return Terms(self._local.offsets, self._local.changes)

    def means(self, rows: Rows) -> Values:
        return np.einsum("ij,j->i", self.design.rows(rows), self.posterior.mean()) + self._local.offsets[rows]

    def variances(self, rows: Rows, pending: Collection[int]) -> Values:
        local, (places, columns, values) = self._local, self._features.neighbourhoods.entries(rows)
        left = np.bincount(places, values**2 * (1 - local.explained[columns]))
        return self.posterior.variances(self.design.rows(rows), len(pending) > 0) + local.variance * left

    def covariances(self, row: int, rows: Rows) -> Values:
        """Under the prior."""
        graph, near = self._features.neighbourhoods, np.zeros(self.design.shape[0])
        np.put(near, *graph.entries(np.array([row]))[1:])
        places, columns, values = graph.entries(rows)
        dense = self.design.rows(rows) @ (self.design.rows(row) * self._variances[self._features.groups])
        return dense + self._local.variance * np.bincount(places, values * near[columns])

    def parts(self, row: int) -> dict[str, float]:
        effects = np.bincount(self._features.groups, self.design.rows(row) * self.posterior.mean())
        effects[SHARED] = self._local.offsets[row]
        return dict(zip(self._features.sources, effects.tolist(), strict=False))
