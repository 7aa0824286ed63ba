"""What describes a node before it has rewards: its eigenvectors, its degree, any features, its neighbours."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparsebandit.bandit.core import Values
from sparsebandit.bandit.node_features import NodeFeatures
from sparsebandit.build.columns.column import principal_components
from sparsebandit.population.links import Singles
from sparsebandit.spectrum import Basis

_DEGREE_SCALE = 0.3  # beside the eigenvectors, which together have length 1
_SMOOTH_COLUMNS = 10  # the weight of an eigenvector's variance halves at this many
_COMPONENTS = 32  # of the features, since every fit reads them for every node
_RIDGE = 1.0  # the graph's part of a node varies as much as the node's own part
_ROWS_AT_ONCE = 16_384


class MainFeatures(NamedTuple):
    matrix: Singles
    """Of shape (n, components), largest first. The mean squared length of a row is 1."""


def main_features(features: Any, basis: Basis) -> MainFeatures | None:
    """The principal components of `features`, which are as a policy takes them."""
    if isinstance(features, MainFeatures):
        return features
    checked = NodeFeatures.of(features, basis.ids)
    if checked is None or not (columns := checked.columns(basis.graph).scaled()).any():
        return None
    scores = principal_components(columns, _COMPONENTS)
    return MainFeatures((scores / np.sqrt(np.square(scores).sum(axis=1).mean())).astype(np.float32))


def _unit_rows(matrix: Singles) -> Singles:
    matrix /= np.sqrt(np.einsum("ij,ij->i", matrix, matrix) + np.float32(1e-30))[:, None]
    return matrix


class Descriptors:
    """Arrays by row may be longer than the graph. Their last rows are of nodes that have left it."""

    def __init__(self, basis: Basis, features: MainFeatures | None) -> None:
        self._vectors, adjacency = np.asarray(basis.vectors), basis.graph.adjacency
        self.n_nodes, k = self._vectors.shape
        features = features or main_features(basis.features, basis)
        self._features = np.empty((self.n_nodes, 0), np.float32) if features is None else features.matrix
        self._damping = ((1 + np.arange(k) / _SMOOTH_COLUMNS) ** -0.5).astype(np.float32)
        counts = np.diff(adjacency.indptr)
        degree = np.log1p(counts)
        # Degrees that hardly vary, as on roads and meshes, say little.
        degree = _DEGREE_SCALE * (degree - degree.mean()) / max(degree.std(), 0.5)
        self._others = np.column_stack([np.ones(self.n_nodes), degree]).astype(np.float32)
        weights = adjacency.data / np.repeat(adjacency.sum(axis=1), counts) * np.repeat(counts, counts)
        self._edges = sparse.csr_array(
            (weights.astype(np.float32), adjacency.indices, adjacency.indptr), adjacency.shape
        )
        """Each counts relative to the mean edge of its row."""

    def _of(self, rows: Any) -> Singles:
        smooth = _unit_rows(self._vectors[rows] * self._damping)
        return np.hstack([smooth, self._others[rows], self._features[rows]])

    def regions(self, count: int) -> Singles:
        """At most `count` columns, in rows of length 1: the smoothest eigenvectors, and features."""
        features = self._features[:, : count // 2]
        smooth = self._vectors[:, : count - features.shape[1]] * self._damping[: count - features.shape[1]]
        return _unit_rows(np.hstack([_unit_rows(smooth), features]))

    def predict(self, values: Singles, reliability: Values) -> Singles:
        """Each row of `values` from the others: a regression on the descriptors, and then on what that leaves
        of the neighbours. A row counts by its `reliability`, from 0 to 1."""
        n, result = self.n_nodes, np.zeros_like(values)
        weights = reliability[:n, None].astype(np.float32)
        width, known = self._of([0]).shape[1], np.flatnonzero(weights)
        gram, right = _RIDGE * np.eye(width), np.zeros((width, values.shape[1]))
        for rows in np.split(known, range(_ROWS_AT_ONCE, len(known), _ROWS_AT_ONCE)):
            weighted = (described := self._of(rows)).T * weights[rows, 0]
            gram += weighted @ described
            right += weighted @ values[rows]
        coefficients = np.linalg.solve(gram, right).astype(np.float32)
        for start in range(0, n, _ROWS_AT_ONCE):
            part = slice(start, min(start + _ROWS_AT_ONCE, n))
            result[part] = self._of(part) @ coefficients
        residuals = weights * (values[:n] - result[:n])
        near = self._edges @ residuals / (self._edges @ weights + 1)
        agreement = float(np.vdot(near, residuals)) / (float(np.vdot(near, weights * near)) + 1e-30)
        result[:n] += min(max(agreement, 0.0), 1.0) * near
        return result

    def stand_ins(self, reliability: Values) -> sparse.csr_array:
        """Square. Column j, of a node with few rewards, averages its neighbours that have many."""
        known = reliability[: self.n_nodes] >= 0.5
        new = np.flatnonzero(~known)
        edges = (self._edges[new] @ sparse.diags_array(known.astype(np.float32))).tocoo()
        shares = edges.data * ((1 - reliability[new]) / np.maximum(edges.sum(axis=1), 1e-30))[edges.row]
        return sparse.csr_array((shares, (edges.col, new[edges.row])), (len(reliability),) * 2)
