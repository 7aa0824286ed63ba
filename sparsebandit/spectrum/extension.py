"""A basis for a changed graph without an eigensolve: new nodes take their rows from their neighbours'."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from sparsebandit import progress
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph, as_graph
from sparsebandit.graph.laplacian import Laplacian, laplacian
from sparsebandit.resources import single_blas_thread
from sparsebandit.spectrum.columns import ROWS, Doubles, Vectors, overlaps

Rows = NDArray[np.int64]

STALE = 0.3
"""Embedding again is due past this share of change, or this mean drift of eigenvalues over their spread."""

_AVERAGING_SWEEPS = 4
_EIGEN_SWEEPS = 2  # few, since they diverge on a new cluster that deserves an eigenvector of its own
_CHECKED_COLUMNS = 8


def extend(basis: Any, graph: Any) -> Any:
    """`Basis.extend`. That class imports this module, so it is not named here."""
    graph = as_graph(graph)
    sources = basis.graph.find_rows(graph.ids)
    kept = sources >= 0
    if not kept.any():
        raise InputError(
            f"the graph has none of the basis's nodes: its ids start with {graph.ids[:1].tolist()[0]!r}, and "
            f"the basis's with {basis.ids[:1].tolist()[0]!r}. Give the whole graph, old nodes included."
        )
    features = basis.features
    if features is not None:
        if not kept.all():
            raise InputError(
                "the basis carries features, which the new nodes would lack. Make the basis again from the "
                "whole table, or extend `basis.with_features(None)`."
            )
        settings = features.settings and replace(features.settings, codes=features.settings.codes[sources])
        features = replace(features, matrix=features.matrix[sources], settings=settings)
    changed = _change(basis.graph, graph, sources)
    same_rows = np.array_equal(sources, np.arange(basis.n_nodes))
    if same_rows and not (graph.adjacency != basis.graph.adjacency).nnz:
        return basis

    matrix = laplacian(graph, basis.laplacian)
    vectors = np.asarray(basis.vectors).take(sources, axis=0)
    known = kept & vectors.any(axis=1)  # a node of a tiny component has no row yet, and may have been joined
    # Under the scaled Laplacians an entry is a smooth function times the root of the node's degree.
    growth = matrix.ground / laplacian(basis.graph, basis.laplacian).ground[sources]
    scales = growth / np.median(growth[known]) * known if known.any() else known
    vectors *= scales.astype(np.float32)[:, None]
    unreached = _interpolate(matrix, basis.eigenvalues / matrix.unit, vectors, known)
    with single_blas_thread():
        vectors, columns = _orthonormalised(vectors)
        sampled = np.unique(np.linspace(0, len(columns) - 1, _CHECKED_COLUMNS).astype(int))
        sample, values = vectors.take(sampled, axis=1), basis.eigenvalues[columns]
        orthogonality = float(np.abs(overlaps(sample) - np.eye(len(sampled))).max())
    drift = np.abs(_energies(matrix, sample) - values[sampled]) / (np.ptp(values) or matrix.unit)

    added, gone = int((~kept).sum()), basis.n_nodes - int(kept.sum())
    evidence = replace(
        basis.evidence,
        solver="extend",
        reason=f"{added:,} nodes added and {gone:,} removed",
        iterations=0,
        error=float(drift.max()),
        tol=max(basis.evidence.tol, float(drift.max())),
        orthogonality=orthogonality,
        left_out=int(unreached.sum()),
        changed=min(basis.evidence.changed + changed, 1.0),
    )
    stranded = int((unreached & ~kept & (np.diff(graph.adjacency.indptr) > 0)).sum())
    doubt = None
    if evidence.changed > STALE:
        doubt = f"About {evidence.changed:.0%} of the graph has changed since it was embedded."
    elif drift.mean() > STALE:
        doubt = "The new edges join or part regions that shaped the old eigenvectors."
    elif stranded * len(columns) > graph.n_nodes:  # their share of the nodes would earn a vector
        doubt = f"{stranded:,} new nodes have no path to an embedded one, and got zero rows."
    if doubt:
        progress.caution(f"{doubt} Embed the graph again for better picks.")
    return type(basis)(graph, values, vectors, basis.laplacian, evidence, features)


def _change(old: Graph, new: Graph, sources: Rows) -> float:
    """The share of the nodes, or of their degrees if that is more, that the graphs do not have in common.

    This is Jaccard's distance, a metric, so its sum over several extensions bounds their joint change.
    """
    rows = np.flatnonzero(sources >= 0)
    nodes = 1 - len(rows) / (old.n_nodes + new.n_nodes - len(rows))
    heaviest = max(graph.adjacency.data.max(initial=1.0) for graph in (old, new))
    before, after = (graph.adjacency @ np.full(graph.n_nodes, 1 / heaviest) for graph in (old, new))
    shared = np.minimum(before[sources[rows]], after[rows]).sum()
    total = before.sum() + after.sum() - shared
    return max(nodes, round(float(1 - shared / total), 12) if total else 0.0)


def _interpolate(
    matrix: Laplacian, values: Doubles, vectors: Vectors, known: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Fill in the zero rows that are not `known`. Returns those with no path to a known one, which stay zero.

    A row starts as the mean of the nearest known rows. Sweeps then relax it towards the mean of all its
    neighbours, and last towards the eigenvalue equation (Nyström's extension).
    """
    rows, unreached = np.flatnonzero(~known), ~known
    edges = matrix.coupling[rows]
    edges.eliminate_zeros()
    reach = edges @ (matrix.ground * known)
    reach[reach <= 1e-30 * matrix.diagonal[rows] * matrix.ground[rows]] = 0  # nothing in float32
    if not (border := np.flatnonzero(reach)).size:
        return unreached
    among = edges[:, rows]
    nearest = dijkstra(among, indices=border, unweighted=True, min_only=True, return_predecessors=True)[2]
    reached = np.flatnonzero(nearest >= 0)
    rows, nearest = rows[reached], nearest[reached]
    diagonal = np.maximum(matrix.diagonal[rows], np.finfo(float).tiny)

    def scaled(part: sparse.csr_array, divisors: Doubles) -> sparse.csr_array:
        """Divided before rounding, since a node's weights may all be far below float32's range."""
        weights = part.data / np.repeat(divisors, np.diff(part.indptr))
        return sparse.csr_array((weights.astype(np.float32), part.indices, part.indptr), shape=part.shape)

    pull = scaled(edges[reached], diagonal) @ vectors
    start = np.searchsorted(reached, nearest)
    lift = matrix.ground[rows] * diagonal[start] / reach[nearest]
    among, x = scaled(among[reached][:, reached], diagonal), (pull[start] * lift[:, None]).astype(np.float32)
    for _ in range(_AVERAGING_SWEEPS):
        x = pull + among @ x
    # Where an eigenvalue nears a node's own diagonal entry, the equation would put the whole vector on it.
    own = diagonal[:, None]
    gain = (own / np.maximum(own - values, own / 2)).astype(np.float32)
    for _ in range(_EIGEN_SWEEPS):
        x = gain * (pull + among @ x)
    vectors[rows], unreached[rows] = x, False
    return unreached


def _orthonormalised(vectors: Vectors) -> tuple[Vectors, Rows]:
    """The nearest orthonormal columns (Löwdin's), in place, less any that lived on nodes that have gone."""
    gram = overlaps(vectors)
    columns = np.flatnonzero(np.diag(gram) > 0.01)
    if len(columns) < len(gram):
        vectors, gram = vectors.take(columns, axis=1), gram[np.ix_(columns, columns)]
    sizes, turn = np.linalg.eigh(gram)
    if not len(columns) or sizes[0] < 1e-3 * sizes[-1]:
        raise InputError(
            "too little of the embedded graph is left to extend its basis. Embed the graph again."
        )
    correction = (turn / np.sqrt(sizes) @ turn.T).astype(np.float32)
    for first in range(0, len(vectors), ROWS):
        vectors[first : first + ROWS] = vectors[first : first + ROWS] @ correction
    return vectors, columns


def _energies(matrix: Laplacian, vectors: Vectors) -> Doubles:
    """Rayleigh quotients of unit columns, in float64, since a smooth column's terms nearly cancel."""
    x = vectors.astype(np.float64)
    own = np.einsum("i,ij,ij->j", matrix.diagonal, x, x)
    return matrix.unit * (own - np.einsum("ij,ij->j", x, matrix.coupling @ x))
