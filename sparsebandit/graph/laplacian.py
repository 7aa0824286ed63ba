"""The Laplacians of a graph, and which of them serves a bandit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.errors import InputError
from sparsebandit.graph.graph import Graph

LAPLACIANS = ("combinatorial", "normalized", "regularized")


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
    heaviest = float(adjacency.data.max()) if adjacency.nnz else 1.0
    weights = adjacency.data / heaviest
    if weights.min(initial=1.0) < 1e-300:
        raise InputError("the weights span more than 300 orders of magnitude. Drop the lightest edges.")
    degrees = weighted(weights) @ np.ones(n)
    if kind == "combinatorial":
        top = max(float(degrees.max()), 1.0)
        if not np.isfinite(2 * top * heaviest):
            raise InputError("the weights are so large that the eigenvalues overflow. Scale them down.")
        weights /= top
        return Laplacian(degrees / top, weighted(weights), np.ones(n), np.zeros(n), True, top * heaviest)
    extra = float(degrees.mean()) if kind == "regularized" else 0.0
    ground = np.sqrt(np.where(degrees + extra > 0, degrees + extra, 1.0))
    weights /= np.repeat(ground, np.diff(adjacency.indptr)) * ground[adjacency.indices]
    if kind == "normalized":
        return Laplacian((degrees > 0).astype(np.float64), weighted(weights), ground, np.zeros(n), True)
    # Collatz and Wielandt: the lowest eigenvalue is at least the least (L x)_i / x_i, for any positive x.
    return Laplacian(np.ones(n), weighted(weights), ground, 1 - degrees / ground**2, False)


def has_hubs(graph: Graph) -> bool:
    """Whether the numbers of neighbours are heavy-tailed, as in social, web and citation graphs.

    Their deviation is 0.1 to 0.4 of their mean on roads, meshes and neighbour graphs, and 1 or more
    under preferential attachment.
    """
    counts = np.diff(graph.adjacency.indptr)
    counts = counts[counts > 0]
    return bool(counts.size and counts.std() > 0.7 * counts.mean())


def choose_laplacian(graph: Graph) -> str:
    """With hubs, the low eigenvectors of the other two each sit on a few dangling nodes."""
    return "regularized" if has_hubs(graph) else "combinatorial"
