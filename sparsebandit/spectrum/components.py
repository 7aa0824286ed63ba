"""Connected components: the Laplacian is block diagonal, and each block can be treated by its size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, connected_components

from sparsebandit.graph import Graph
from sparsebandit.graph.laplacian import Laplacian


class Pair(NamedTuple):
    """An exact eigenpair, whose vector is zero outside `rows`."""

    value: float
    rows: NDArray[np.int32]
    entries: NDArray[np.float32]


class Components:
    def __init__(self, graph: Graph) -> None:
        self.labels: NDArray[np.int32] = np.zeros(graph.n_nodes, dtype=np.int32)
        if len(breadth_first_order(graph.adjacency, 0, return_predecessors=False)) < graph.n_nodes:
            # In a symmetric matrix the strong components are the components, and they need no transpose.
            self.labels = connected_components(graph.adjacency, connection="strong")[1]
        self.sizes = np.bincount(self.labels)
        self._members = np.argsort(self.labels, kind="stable").astype(np.int32)
        self._starts = np.cumsum(self.sizes) - self.sizes

    def rows(self, labels: NDArray[np.int64]) -> NDArray[np.int32]:
        """(components, size): the rows of some components of one size."""
        return self._members[self._starts[labels, None] + np.arange(self.sizes[labels[0]])]

    def least(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Of each component."""
        return np.minimum.reduceat(values[self._members], self._starts)

    def worth_vectors(self, k: int) -> NDArray[np.bool_]:
        """Components whose share of the nodes earns half a vector; or all, if those are too small a part."""
        n = len(self.labels)
        large = (2 * k * self.sizes >= n) & (self.sizes > 1)
        return large if self.sizes[large].sum() >= max(k, n / 10) else np.ones_like(large)

    def null_pairs(self, laplacian: Laplacian, chosen: NDArray[np.bool_], count: int) -> list[Pair]:
        """Up to `count` null vectors, written down. The largest components come first."""
        if not laplacian.singular:
            return []
        labels, pairs = np.flatnonzero(chosen), []
        for label in labels[np.argsort(-self.sizes[labels], kind="stable")[:count]]:
            rows = self._members[self._starts[label] :][: self.sizes[label]]
            ground = laplacian.ground[rows]
            pairs.append(Pair(0.0, rows, (ground / np.linalg.norm(ground)).astype(np.float32)))
        return pairs
