"""From a graph to its basis: computed by embed, or kept from an earlier run under a key of its content."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsebandit import __version__, progress
from sparsebandit.checks import whole_number
from sparsebandit.errors import InputError
from sparsebandit.output import PathLike, check_writable
from sparsebandit.resources import cache_folder, single_blas_thread
from sparsebandit.spectrum.basis import Basis, basis_arrays, digest, graph_arrays

if TYPE_CHECKING:
    from sparsebandit.graph import Graph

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


_DEFAULT_GIGABYTES = 5.0
# Only files that the cache wrote are ever removed, wherever the folder points.
_ENTRY = re.compile(r"[0-9a-f]{40}\.basis|\.partial-[0-9a-f]+\.basis")


def cache_limit() -> int:
    """The most bytes of bases that are kept between runs."""
    text = os.environ.get("SPARSEBANDIT_CACHE_GB") or _DEFAULT_GIGABYTES
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 1e9)
    raise InputError(f"SPARSEBANDIT_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 5.")


def cache_entries() -> list[tuple[Path, int]]:
    """Each file and its size, the most recently used first."""
    found = []
    for path in cache_folder("bases").glob("*.basis"):
        with suppress(OSError):  # another process may be evicting
            if _ENTRY.fullmatch(path.name):
                found.append((path.stat().st_mtime_ns, path, path.stat().st_size))
    return [(path, size) for _, path, size in sorted(found, reverse=True)]


def shrink_cache(limit: int) -> None:
    """Remove the least recently used files until the rest take at most `limit` bytes."""
    total = 0
    for path, size in cache_entries():
        total += size
        if total > limit or limit == 0:
            with suppress(OSError):
                path.unlink()


def cached_embed(graph: Graph, **settings: Any) -> tuple[Basis, bool]:
    """`embed(graph, **settings)`, and whether it came from the cache."""
    key = digest(f"{__version__} {sorted(settings.items())}", graph_arrays(graph).values())
    return cached(key, lambda: embed(graph, **settings), graph)


def cached(key: str, make: Callable[[], Basis], graph: Graph | None = None) -> tuple[Basis, bool]:
    """The basis kept under `key` or else a new one, and whether it was kept. A failing cache costs only time.

    `key` is a `digest` of all that `make` depends on. A caller that has the basis's `graph` spares its copy.
    """
    limit = cache_limit()
    if limit == 0:
        return make(), False
    path = cache_folder("bases") / f"{key[:40]}.basis"
    with suppress(InputError, OSError):
        basis = Basis.load(path)
        if graph is not None:
            basis.graph, basis.ids = graph, graph.ids
        _ = basis.vectors, basis.graph, basis.features  # damage shows while it can still be made again
        with suppress(OSError):
            os.utime(path)
        return basis, True
    basis = make()
    size = sum(array.nbytes for array in basis_arrays(basis).values()) + 4096
    if size > limit:
        progress.remark("The basis is too large for the cache. Keep it with `sparsebandit embed`.")
        return basis, False
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        shrink_cache(limit - size)
        basis.save(path)
    except (InputError, OSError):
        progress.remark("The basis could not be cached. Set SPARSEBANDIT_CACHE to a writable folder.")
    return basis, False
