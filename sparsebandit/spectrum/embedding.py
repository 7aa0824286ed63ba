"""`embed`: from a graph to its basis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sparsebandit.spectrum.basis import Basis, Evidence

if TYPE_CHECKING:
    from sparsebandit.graph import Graph


def embed(
    graph: Graph,
    k: int = 100,
    laplacian: str = "auto",
    solver: str = "auto",
    seed: int = 0,
    *,
    tol: float = 1e-3,
) -> Basis:
    """The `k` smallest eigenpairs of a Laplacian of `graph`."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import eigsh

    from sparsebandit.graph import laplacian as laplacians

    n, k = graph.n_nodes, min(k, graph.n_nodes)
    kind = laplacians.choose_laplacian(graph) if laplacian == "auto" else laplacian
    parts = laplacians.laplacian(graph, kind)
    labels = connected_components(graph.adjacency)[1]
    rows = np.flatnonzero(np.bincount(labels)[labels] * 2 * k >= n)
    if laplacian != "auto" or len(rows) < max(k, n / 10):
        rows = np.arange(n)
    matrix = (sparse.diags_array(parts.diagonal) - parts.coupling).tocsr()[rows][:, rows]
    solver = "dense" if solver == "dense" or len(rows) <= max(1500, 6 * k) else "lanczos"
    start = np.random.default_rng(seed).standard_normal(len(rows))
    if solver == "dense":
        values, found = np.linalg.eigh(matrix.toarray())
    elif kind == "regularized":
        values, found = eigsh(matrix, k, which="SA", tol=tol, v0=start)
    else:
        values, found = eigsh(matrix.tocsc(), k, sigma=-1e-6, tol=tol, v0=start)
    order = np.argsort(values)[:k]
    vectors = np.zeros((n, k), dtype=np.float32)
    vectors[rows] = found[:, order]
    orthogonality = float(abs(vectors.T @ vectors - np.eye(k)).max())
    evidence = Evidence(solver, "by size", 0, tol, orthogonality, tol, n - len(rows))
    return Basis(graph, np.maximum(values[order], 0) * parts.unit, vectors, kind, evidence)
