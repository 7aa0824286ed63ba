"""Connected components: the Laplacian is block diagonal, and each block can be treated by its size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order, connected_components

from sparsebandit.graph import Graph
from sparsebandit.graph.laplacian import Laplacian
from sparsebandit.spectrum.interruptible import in_background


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


_BATCH = 1 << 18  # matrix entries


def solve_densely(
    laplacian: Laplacian, components: Components, chosen: NDArray[np.bool_], count: int
) -> list[Pair]:
    """The `count` smallest eigenpairs of the `chosen` components, null vectors aside: LAPACK, in batches."""
    best: list[Pair] = []
    floors = components.least(laplacian.floor)
    for size in np.unique(components.sizes[chosen & (components.sizes > laplacian.singular)])[::-1]:
        group = np.flatnonzero(chosen & (components.sizes == size))
        group = group[np.argsort(floors[group], kind="stable")]
        step = max(_BATCH // size**2, 1)
        for first in range(0, len(group), step):
            if len(best) == count and floors[group[first]] >= best[-1].value:
                break
            rows = components.rows(group[first : first + step])
            values, vectors = _decompose(laplacian, rows)
            for place in np.argsort(values, axis=None, kind="stable")[:count]:
                which, column = divmod(place, values.shape[1])
                vector = vectors[which, :, column].astype(np.float32)
                best.append(Pair(float(values[which, column]), rows[which], vector))
            best = sorted(best, key=lambda pair: pair.value)[:count]
    return best


def _decompose(
    laplacian: Laplacian, rows: NDArray[np.int32]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    count, size = rows.shape
    entries, order = laplacian.coupling[rows.ravel()].tocoo(), np.argsort(rows, axis=None)
    columns = order[np.searchsorted(rows.ravel()[order], entries.col)]
    matrices = np.zeros((count, size, size))
    if laplacian.singular:  # move the null vector to the top, or a tiny eigenvalue's vector would mix with it
        null = laplacian.ground[rows] / np.linalg.norm(laplacian.ground[rows], axis=1, keepdims=True)
        np.multiply(3 * null[:, :, None], null[:, None, :], out=matrices)
    matrices[entries.row // size, entries.row % size, columns % size] -= entries.data
    matrices[:, np.arange(size), np.arange(size)] += laplacian.diagonal[rows]
    values, vectors = (
        in_background(lambda _: np.linalg.eigh(matrices)) if size > 1000 else np.linalg.eigh(matrices)
    )
    return values[:, : size - laplacian.singular], vectors
