"""`embed`: from a graph to its basis."""

from __future__ import annotations

import uuid
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from sparsebandit.checks import whole_number
from sparsebandit.errors import InputError
from sparsebandit.output import PathLike, check_writable
from sparsebandit.resources import cache_folder, single_blas_thread
from sparsebandit.spectrum.basis import Basis

SOLVERS = ("auto", "shift-invert", "lobpcg", "chebyshev", "lanczos", "dense")
_CLUSTER_SOLVERS = ("auto", "lobpcg", "chebyshev")


def embed(
    graph: Any,
    k: int = 100,
    laplacian: str = "auto",
    solver: str = "auto",
    seed: int = 0,
    *,
    tol: float = 1e-3,
    scheduler: str | None = None,
    output: PathLike | None = None,
) -> Basis:
    """Compute a graph's `Basis`: the smallest eigenpairs of its Laplacian, counted with multiplicity.

    - `graph`: a `Graph`, a NetworkX or igraph graph, an adjacency matrix, or an edge index of shape (2, m).
    - `k`: how many. A graph of fewer nodes gives all that it has.
    - `laplacian`: "combinatorial", "normalized" or "regularized". "auto" takes the regularized one where
      there are hubs, else the combinatorial one, and gives the nodes of tiny components zero rows.
    - `solver`: "auto", "shift-invert", "lobpcg", "chebyshev", "lanczos" or "dense".
    - `seed`: fixes the solver's start.
    - `tol`: each eigenvalue is within `tol` (λₖ − λ₁) + 1e-12 ‖L‖ of the true one.
    - `scheduler`: the address of a Dask cluster, whose workers then hold the vectors. The basis is written
      piece by piece, and comes back mapped from its file. The solver is "lobpcg" or "chebyshev".
    - `output`: a file to save the basis in. Without it, a cluster's goes to a temporary one.

    Raises `ConvergenceError` if that accuracy is not reached, `LimitError` for a job that cannot fit in
    memory, and `InputError` for a bad argument.

    ```python
    basis = sb.embed(sb.read_graph("edges.csv"), k=20)
    ```
    """
    from sparsebandit.graph import as_graph
    from sparsebandit.spectrum.assembly import Job

    graph = as_graph(graph)
    k, seed = whole_number("k", k, 1), whole_number("seed", seed)
    if not isinstance(tol, Real) or not 0 < tol < 1:
        raise InputError(f"tol must lie between 0 and 1, not {tol!r}. The default is 0.001.")
    if solver not in SOLVERS:
        raise InputError(f"there is no solver named {solver!r}. Choose from {', '.join(SOLVERS)}.")
    if scheduler is not None and solver not in _CLUSTER_SOLVERS:
        raise InputError(
            f"{solver} runs on one machine only. On a cluster, choose from {', '.join(_CLUSTER_SOLVERS)}."
        )
    if output is not None:
        check_writable(output)
    settings = graph, laplacian, min(k, graph.n_nodes), float(tol), seed
    # BLAS rounds differently on each number of threads, and its idle ones would spin against the kernels.
    if scheduler is None:
        with single_blas_thread():
            basis = Job(*settings, None).run(solver).basis()
        if output is not None:
            basis.save(output)
        return basis

    from sparsebandit.cluster import connected

    path = _temporary_file() if output is None else output
    with connected(scheduler) as cluster, single_blas_thread():
        Job(*settings, cluster).run(solver).save(path)
    basis = Basis.load(path)
    basis.graph, basis.ids = graph, graph.ids
    if output is None:
        with suppress(PermissionError):  # Windows keeps a mapped file, and the cache then evicts it
            Path(path).unlink()
    return basis


def _temporary_file() -> Path:
    """In the cache's folder, since the system's temporary one is often held in memory."""
    path = cache_folder("bases") / f".partial-{uuid.uuid4().hex}.basis"
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    check_writable(path)
    return path
