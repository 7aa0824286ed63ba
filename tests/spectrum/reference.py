"""Test graphs as SciPy matrices, and their Laplacians written plainly. Nothing here uses the package."""

import numpy as np
from scipy import sparse


def from_pairs(first, second, weights=1.0, n=None):
    n = n or int(max(np.max(first), np.max(second))) + 1
    matrix = sparse.coo_array((np.broadcast_to(weights, len(first)), (first, second)), shape=(n, n)).tocsr()
    upper = sparse.triu(matrix.maximum(matrix.T), 1)
    return sparse.csr_array(upper + upper.T)


def path(n):
    return from_pairs(np.arange(n - 1), np.arange(1, n))


def cycle(n):
    return from_pairs(np.arange(n), (np.arange(n) + 1) % n)


def star(n):
    return from_pairs(np.zeros(n - 1, dtype=int), np.arange(1, n))


def clique(n):
    return sparse.csr_array(1 - np.eye(n))


def tree(n, children=2):
    return from_pairs(np.arange(1, n), np.arange(n - 1) // children)


def isolated(n):
    return sparse.csr_array((n, n))


def product(*graphs):
    """The Cartesian product. Its combinatorial eigenvalues are the sums of its factors'."""
    return graphs[0] if len(graphs) == 1 else sparse.kronsum(graphs[0], product(*graphs[1:]), format="csr")


def union(*graphs):
    return sparse.block_diag(graphs, format="csr")


def reweighted(graph, decades, seed):
    edges = sparse.triu(graph).tocoo()
    weights = 10 ** np.random.default_rng(seed).uniform(-decades / 2, decades / 2, edges.nnz)
    return from_pairs(edges.row, edges.col, weights, graph.shape[0])


def uniform(n, degree, seed):
    return from_pairs(*np.random.default_rng(seed).integers(n, size=(2, int(n * degree / 2))), n=n)


def heavy_tailed(n, degree, seed):
    chances = np.arange(1, n + 1) ** -0.8
    ends = np.random.default_rng(seed).choice(n, size=(2, int(n * degree / 2)), p=chances / chances.sum())
    return from_pairs(*ends, n=n)


def neighbours(n, dimension, count, seed):
    from scipy.spatial import KDTree

    points = np.random.default_rng(seed).random((n, dimension))
    return from_pairs(
        np.repeat(np.arange(n), count), KDTree(points).query(points, count + 1)[1][:, 1:].ravel()
    )


def laplacian(graph, kind):
    degrees = graph.sum(axis=1)
    if kind == "combinatorial":
        return sparse.csr_array(sparse.diags_array(degrees) - graph)
    padded = degrees + (degrees.mean() if kind == "regularized" else 0)
    scale = sparse.diags_array(np.divide(1, np.sqrt(padded), out=np.zeros(len(padded)), where=padded > 0))
    diagonal = np.ones(len(degrees)) if kind == "regularized" else (degrees > 0) * 1.0
    return sparse.csr_array(sparse.diags_array(diagonal) - scale @ graph @ scale)


def path_spectrum(n):
    return 4 * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2


def cycle_spectrum(n):
    return 4 * np.sin(np.pi * np.arange(n) / n) ** 2


def sums(*spectra):
    return spectra[0] if len(spectra) == 1 else np.add.outer(spectra[0], sums(*spectra[1:])).ravel()


def assert_right(basis, matrix, k, spectrum=None, tol=1e-3):
    """The whole contract: the k smallest eigenvalues, as Ritz values of orthonormal float32 vectors."""
    spectrum = np.sort(np.linalg.eigvalsh(matrix.toarray()) if spectrum is None else spectrum)
    true = spectrum[:k]
    allowed = tol * (true[-1] - true[0]) + 1e-12 * spectrum[-1]
    assert basis.vectors.shape == (matrix.shape[0], len(true))
    assert basis.vectors.dtype == np.float32 and basis.vectors.flags.c_contiguous
    assert (np.diff(basis.eigenvalues) >= 0).all()
    assert np.abs(basis.eigenvalues - true).max() <= allowed
    vectors = basis.vectors.astype(np.float64)
    overlaps = vectors.T @ vectors
    assert np.abs(overlaps - np.eye(len(true))).max() <= 1e-4
    residuals = matrix @ vectors - vectors * basis.eigenvalues
    assert np.abs(vectors.T @ residuals).max() <= max(allowed, 1e-5 * (true[-1] - true[0]))
    assert basis.evidence.error <= tol
