"""`embed`: from a graph to its basis."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

from sparsebandit.errors import InputError
from sparsebandit.resources import single_blas_thread
from sparsebandit.spectrum.basis import Basis

SOLVERS = ("auto", "shift-invert", "lobpcg", "chebyshev", "lanczos", "dense")


def embed(
    graph: Any,
    k: int = 100,
    laplacian: str = "auto",
    solver: str = "auto",
    seed: int = 0,
    *,
    tol: float = 1e-3,
) -> Basis:
    """Compute a graph's `Basis`: the smallest eigenpairs of its Laplacian, counted with multiplicity.

    - `graph`: a `Graph`, a NetworkX or igraph graph, an adjacency matrix, or an edge index of shape (2, m).
    - `k`: how many. A graph of fewer nodes gives all that it has.
    - `laplacian`: "combinatorial", "normalized" or "regularized". "auto" takes the regularized one where
      there are hubs, else the combinatorial one, and gives the nodes of tiny components zero rows.
    - `solver`: "auto", "shift-invert", "lobpcg", "chebyshev", "lanczos" or "dense".
    - `seed`: fixes the solver's start.
    - `tol`: each eigenvalue is within `tol` (λₖ − λ₁) + 1e-12 ‖L‖ of the true one.

    Raises `ConvergenceError` if that accuracy is not reached, `LimitError` at once for a job that cannot fit
    in memory, and `InputError` for a bad argument.

    ```python
    basis = sb.embed(sb.read_graph("edges.csv"), k=20)
    ```
    """
    from sparsebandit.graph import as_graph
    from sparsebandit.graph import laplacian as laplacians
    from sparsebandit.spectrum.assembly import Job
    from sparsebandit.spectrum.components import Components

    graph = as_graph(graph)
    for name, value, least in (("k", k, 1), ("seed", seed, 0)):
        if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if not isinstance(tol, Real) or not 0 < tol < 1:
        raise InputError(f"tol must lie between 0 and 1, not {tol!r}. The default is 0.001.")
    if solver not in SOLVERS:
        raise InputError(f"there is no solver named {solver!r}. Choose from {', '.join(SOLVERS)}.")
    k = min(int(k), graph.n_nodes)
    kind = laplacians.choose_laplacian(graph) if laplacian == "auto" else laplacian
    components = Components(graph)
    kept = components.worth_vectors(k) if laplacian == "auto" else components.sizes > 0
    # BLAS rounds differently on each number of threads, and its idle ones would spin against the kernels.
    with single_blas_thread():
        job = Job(graph, kind, components, kept, k, float(tol), int(seed))
        eigenvalues, vectors, evidence = job.run(solver)
    return Basis(graph, eigenvalues, vectors, kind, evidence)
