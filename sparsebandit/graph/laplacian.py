"""The Laplacians of a graph, and which of them serves a bandit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.errors import InputError
from sparsebandit.graph.graph import Graph

LAPLACIANS = ("combinatorial", "normalized", "regularized")
_USUAL_K = 100
# With this many neighbours, the low eigenvalues are as large as the least degrees. The lightest nodes then
# take the combinatorial eigenvectors as soon as the degrees spread more than those of a mesh.
_MANY_NEIGHBOURS, _EVEN_SPREAD = 16, 0.4


@dataclass(frozen=True)
class Laplacian:
    """The matrix `unit * (diag(diagonal) - coupling)`, scaled so that its norm is between 1 and 2.

    `ground` (n,) is positive. Where `singular`, its part on each component is a null vector. Otherwise
    it approximates the lowest eigenvector. No eigenvalue of a component is below the least `floor` (n,)
    of its nodes.
    """

    diagonal: NDArray[np.float64]
    coupling: sparse.csr_array
    ground: NDArray[np.float64]
    floor: NDArray[np.float64]
    singular: bool
    unit: float = 1.0


def laplacian(graph: Graph, kind: str) -> Laplacian:
    if kind not in LAPLACIANS:
        raise InputError(f"there is no Laplacian named {kind!r}. Choose from auto, {', '.join(LAPLACIANS)}.")
    adjacency, n = graph.adjacency, graph.n_nodes

    def weighted(weights: NDArray[np.float64]) -> sparse.csr_array:
        return sparse.csr_array((weights, adjacency.indices, adjacency.indptr), shape=(n, n))

    # Degrees are summed after scaling, so that weights near the ends of float64 neither overflow nor vanish.
    # An edge that is lighter than the heaviest by more than float64's range then counts as none.
    heaviest = float(adjacency.data.max()) if adjacency.nnz else 1.0
    weights = adjacency.data / heaviest
    degrees = weighted(weights) @ np.ones(n)
    if kind == "combinatorial":
        top = max(float(degrees.max()), 1.0)
        if not np.isfinite(2 * top * heaviest):
            raise InputError("the weights are so large that the eigenvalues overflow. Scale them down.")
        weights /= top
        return Laplacian(degrees / top, weighted(weights), np.ones(n), np.zeros(n), True, top * heaviest)
    if kind == "normalized" and degrees[np.diff(adjacency.indptr) > 0].min(initial=1.0) < 1e-300:
        raise InputError(
            "the nodes' degrees span more than 300 orders of magnitude, which the normalized Laplacian "
            "cannot hold. Drop the lightest edges, or pass `laplacian='regularized'`."
        )
    extra = float(degrees.mean()) if kind == "regularized" else 0.0
    ground = np.sqrt(np.where(degrees + extra > 0, degrees + extra, 1.0))
    weights /= np.repeat(ground, np.diff(adjacency.indptr)) * ground[adjacency.indices]
    if kind == "normalized":
        return Laplacian((degrees > 0).astype(np.float64), weighted(weights), ground, np.zeros(n), True)
    # Collatz and Wielandt: the lowest eigenvalue is at least the least (L x)_i / x_i, for any positive x.
    return Laplacian(np.ones(n), weighted(weights), ground, 1 - degrees / ground**2, False)


def _is_heavy_tailed(values: NDArray[Any]) -> bool:
    """The deviation of the numbers of neighbours is 0.1 to 0.4 of their mean on roads, meshes and neighbour
    graphs, and 1 or more under preferential attachment."""
    return bool(values.size and values.std() > 0.7 * values.mean())


def _has_many_weak_nodes(degrees: NDArray[np.float64]) -> bool:
    """Whether nodes with next to no weight, such as a Gaussian kernel's outliers, would take half of a basis.

    Such a node has a combinatorial eigenvector to itself, with its degree for the eigenvalue. Even in a
    plane graph, where smooth eigenvalues are lowest, the k-th is above k / 2n of the median degree.
    """
    k = min(_USUAL_K, len(degrees) / 20)
    weak = np.count_nonzero(degrees < np.median(degrees) * k / (2 * len(degrees)))
    return bool(weak > max(k, 10) / 2)


def choose_laplacian(graph: Graph) -> str:
    """Regularized where the low eigenvectors of the other two would each sit on a few dangling nodes.

    Uneven weights alone are no reason: on a sparse mesh they mislead only the regularized Laplacian.
    """
    adjacency, counts = graph.adjacency, np.diff(graph.adjacency.indptr)
    if not adjacency.nnz or adjacency.data.min() == adjacency.data.max():
        return "regularized" if _is_heavy_tailed(counts[counts > 0]) else "combinatorial"
    starts = adjacency.indptr[:-1][counts > 0]
    weights = adjacency.data / adjacency.data.max()
    degrees = np.add.reduceat(weights, starts)
    squares = np.add.reduceat(np.square(weights, out=weights), starts)
    # Kish's effective number: c equal edges count as c, and edges far lighter than a node's others as none.
    neighbours = np.divide(degrees**2, squares, out=np.ones(len(starts)), where=squares > 1e-300)
    well_mixed = np.median(neighbours) >= _MANY_NEIGHBOURS
    hubs = _is_heavy_tailed(neighbours) or (well_mixed and degrees.std() > _EVEN_SPREAD * degrees.mean())
    return "regularized" if hubs or _has_many_weak_nodes(degrees) else "combinatorial"
