"""A scikit-learn transformer on `embed`. Importing this needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn import manifold
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from sparsebandit.build.points import search
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.spectrum import embed

Doubles = NDArray[np.float64]

_MOST_NEIGHBOURS = 100  # by default
_TOL, _LEAST_TOL = 1e-4, 1e-7
_BATCH = 1 << 22  # numbers in a temporary array


class SpectralEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, manifold.SpectralEmbedding):
    """scikit-learn's `SpectralEmbedding` with a faster eigensolver, and with `transform` for new points.

    It takes the same arguments, and computes the same eigenvectors of the normalized Laplacian.

    - `n_components`: the dimension of the embedding.
    - `affinity`: "nearest_neighbors", "rbf", "precomputed", "precomputed_nearest_neighbors" or a function.
    - `n_neighbors`: the point itself counts as one. By default a tenth of the points, and at most 100.
      Equal points count once. Over 20,000 points in more than 6 dimensions are searched approximately.
    - `gamma`: of the "rbf" kernel. By default 1 over the number of features.
    - `eigen_tol`: the `tol` of `embed`. "auto" is 0.0001.
    - `eigen_solver`: accepted, but the solver is always chosen from the graph.
    - `random_state`, `n_jobs`: as in scikit-learn.

    After `fit` it has `embedding_` (n, n_components), its `eigenvalues_`, and the `affinity_matrix_`.

    ```python
    from sparsebandit.sklearn import SpectralEmbedding

    points = np.random.default_rng(0).random((500, 3))
    model = SpectralEmbedding(4, n_neighbors=10).fit(points[:400])
    placed = model.transform(points[400:])
    ```
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` holds points (n, d), or precomputed affinities or distances (n, n)."""
        self._validate_params()
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, ensure_min_samples=2)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self._keys, first, place = np.unique(_row_keys(X), return_index=True, return_inverse=True)
        self._twins = first
        if self.affinity == "nearest_neighbors":  # a heap of equal points would have no other neighbours
            self._twins, X = np.argsort(np.argsort(first)), X[np.sort(first)]
        if self.n_components >= X.shape[0]:
            raise InputError(
                f"n_components={self.n_components} needs more than {X.shape[0]} different samples. Lower it."
            )
        self.affinity_matrix_ = self._own_affinities(X, seed)
        graph = Graph((self.affinity_matrix_ + self.affinity_matrix_.T) / 2)
        tol = _TOL if self.eigen_tol == "auto" else float(np.clip(self.eigen_tol, _LEAST_TOL, 0.1))
        self.eigenvalues_, self._coordinates = _eigenmap(graph, self.n_components, tol, seed)
        self.embedding_ = self._coordinates[self._twins[place]]
        self._n_features_out = self.n_components
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Doubles:
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Doubles:
        """Place each new point by the eigenvalue equation, from its affinities (Nyström's extension).

        A precomputed `X` has a column for each fitted sample. A row that was fitted keeps its place, and one
        with no affinity to any fitted sample goes to the origin.
        """
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        keys = _row_keys(X)
        found = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        placed, new = self._coordinates[self._twins[found]], np.flatnonzero(self._keys[found] != keys)
        # An eigenvalue of 1 says nothing about a point's neighbours, so it must not be divided by.
        gain = (1 - self.eigenvalues_) / np.maximum((1 - self.eigenvalues_) ** 2, 1e-6)
        is_dense = self.affinity == "rbf" or callable(self.affinity)
        size = max(min(_BATCH // len(self._coordinates), 1000), 1) if is_dense else _BATCH
        for batch in gen_batches(len(new), size) if len(new) else ():
            weights = self._new_affinities(X[new[batch]])
            check_non_negative(weights, "SpectralEmbedding's affinities")
            totals = np.asarray(weights.sum(axis=1)).reshape(-1, 1)
            placed[new[batch]] = gain * (weights @ self._coordinates) / np.where(totals > 0, totals, 1)
        return placed

    def _own_affinities(self, X: Any, seed: int) -> Any:
        n = X.shape[0]
        if self.affinity == "precomputed":
            if X.shape != (n, n):
                raise InputError(f"precomputed affinities must be a square matrix, not of shape {X.shape}.")
            return X
        if self.affinity == "rbf" or callable(self.affinity):
            self._points, self.gamma_ = X, 1 / X.shape[1] if self.gamma is None else self.gamma
            return self.affinity(X) if callable(self.affinity) else rbf_kernel(X, gamma=self.gamma_)
        if self.affinity == "precomputed_nearest_neighbors":
            self.n_neighbors_, metric = self.n_neighbors or min(5, n), "precomputed"
        else:
            usual = int(np.clip(n // 10, 3, _MOST_NEIGHBOURS))
            self.n_neighbors_, metric = min(self.n_neighbors or usual, n), "euclidean"
        if self.n_neighbors_ < 2:
            raise InputError("n_neighbors must be 2 or more, since each point counts as its own neighbour.")
        self._index = NearestNeighbors(metric=metric, n_jobs=self.n_jobs).fit(X)
        self._fitted_sparse = sparse.issparse(X) or metric == "precomputed"
        if self._fitted_sparse:
            links = self._index.kneighbors_graph(X, self.n_neighbors_)
        else:
            found = np.column_stack([np.arange(n), search(X, self.n_neighbors_ - 1, False, seed)[0]])
            links = sparse.csr_array((np.ones(found.size), found.ravel(), np.arange(n + 1) * found.shape[1]))
        return (links + links.T) / 2

    def _new_affinities(self, X: Any) -> Any:
        if self.affinity == "precomputed":
            return X
        if self.affinity == "rbf":
            return rbf_kernel(X, self._points, gamma=self.gamma_)
        if callable(self.affinity):  # it takes one set of points
            stack = sparse.vstack if sparse.issparse(X) or sparse.issparse(self._points) else np.vstack
            both = sparse.csr_array(self.affinity(stack([X, self._points])))
            return ((both + both.T) / 2)[: X.shape[0], X.shape[0] :]
        points = X.toarray() if sparse.issparse(X) and not self._fitted_sparse else X
        return self._index.kneighbors_graph(points, self.n_neighbors_ - 1)


def _eigenmap(graph: Graph, count: int, tol: float, seed: int) -> tuple[Doubles, Doubles]:
    """The first `count` eigenpairs of L y = λ D y after the constant, each with a positive largest entry."""
    degrees = graph.adjacency.sum(axis=1)
    degrees[degrees == 0] = 1
    components, labels = connected_components(graph.adjacency, connection="strong")
    # Null vectors are mixed at random, so that even a few of them keep all the components apart.
    nulls, roots = min(components - 1, count), np.sqrt(np.bincount(labels, degrees))[:, None]
    mixed = np.hstack([roots, np.random.default_rng(seed).standard_normal((components, nulls))])
    values, vectors = np.zeros(nulls), (np.linalg.qr(mixed)[0][:, 1:] / roots)[labels]
    if nulls < count:
        basis = embed(graph, count + 1, "normalized", seed=seed, tol=tol)
        values = basis.eigenvalues[1:].copy()
        vectors = np.hstack([vectors, basis.vectors[:, components:] / np.sqrt(degrees)[:, None]])
    return values, vectors * np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(count)])


def _row_keys(X: Any) -> NDArray[np.uint64]:
    """A 64-bit hash of each row, the same whether it is dense or sparse."""
    salts = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64) | np.uint64(1)

    def mixed(values: Doubles, salt: NDArray[np.uint64]) -> NDArray[np.uint64]:
        bits = (values + 0.0).view(np.uint64)  # adding zero turns -0 into 0
        bits = (bits ^ bits >> np.uint64(32)) * salt
        return (bits ^ bits >> np.uint64(29)) * salt

    if sparse.issparse(X):
        sums = np.append(np.uint64(0), np.cumsum(mixed(X.data, salts[X.indices])))
        return np.diff(sums[X.indptr])
    batches = gen_batches(len(X), max(_BATCH // X.shape[1], 1))
    return np.concatenate([mixed(X[batch], salts).sum(axis=1) for batch in batches])
