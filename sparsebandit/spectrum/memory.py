"""What an embedding will need, known before any of it is spent."""

from bisect import bisect
from collections.abc import Callable

from sparsebandit import resources
from sparsebandit.errors import LimitError

DENSE_NODES = 1200
"""A graph this small is solved densely sooner than the kernels are loaded."""

LARGE_NODES = 700_000
NARROW_WINDOW = 2  # panels, one for each of two threads


def block_panels(wanted: int) -> int:
    """Panels of 16 in a block iteration. The spare vectors open a gap above the wanted ones."""
    return -(-(wanted + max(16, wanted // 5)) // 16)


def is_large(n_nodes: int) -> bool:
    """From here up, solvers give up a little speed to stay within 2.5 times the answer's memory."""
    return n_nodes >= LARGE_NODES


def lobpcg_panels(n_nodes: int, wanted: int) -> tuple[int, int]:
    """Panels of Ritz vectors, and panels in all."""
    if is_large(n_nodes):
        panels = -(-(wanted + max(12, wanted // 10)) // 16)
        return panels, panels + NARROW_WINDOW
    return block_panels(wanted), 3 * block_panels(wanted)


def ritz_panels(wanted: int) -> int:
    """Panels of Ritz vectors that Lanczos hands over. A few spare ones show the gap above the wanted."""
    return -(-(wanted + 8) // 16)


def condensed_size(n_nodes: int, wanted: int) -> int:
    """The length of Lanczos vectors. At 256 coordinates an eigenvector, condensation errs by about 1e-5."""
    size = max(256 * 16 * ritz_panels(wanted), n_nodes // 32)
    return size if 2 * size < n_nodes else n_nodes


def krylov_panels(wanted: int) -> int:
    """The most panels that block Lanczos builds."""
    return -(-5 * wanted // 32) + 10


def needs_dense(n_nodes: int, k: int) -> bool:
    """Whether a block iteration's search space would be most of the whole space."""
    return n_nodes < 64 * block_panels(k)


def solver_memory(solver: str, n_nodes: int, n_edges: int, k: int) -> int:
    """Peak bytes beside the graph and any factor. For "dense", `n_nodes` is the largest component."""
    if solver == "dense":
        return 42 * n_nodes**2
    block, iteration = block_panels(k), lobpcg_panels(n_nodes, k)[1] + 2
    short = krylov_panels(k) * (condensed_size(n_nodes, k) / n_nodes if is_large(n_nodes) else 1)
    # Panels and bytes an edge while it iterates, and bytes an edge while it sets up.
    panels, per_edge, setting_up = {
        "chebyshev": (block + 3, 50, 100),
        "lobpcg": (iteration, 80, 250),
        "shift-invert": (max(iteration, short + ritz_panels(k) + 2), 40, 100),
        "client": (0, 0, 60),
        "lanczos": (10 * block + 4, 120, 120),
    }[solver]
    peak = max(64 * panels * n_nodes + per_edge * n_edges, 100 * n_nodes + setting_up * n_edges)
    return int(peak) + 100 * n_nodes + 60 * (48 * block) ** 2


def estimate_memory(n_nodes: int, n_edges: int, k: int) -> int:
    """About the most bytes that `embed` needs beside the graph, whichever solver "auto" chooses."""
    k = min(k, n_nodes)
    dense = n_nodes <= DENSE_NODES or needs_dense(n_nodes, k)
    solvers = ["dense"] if dense else ["chebyshev", "lobpcg", "shift-invert"]
    return max(solver_memory(solver, n_nodes, n_edges, k) for solver in solvers)


def require(need: Callable[[int], int], k: int, hint: str) -> None:
    """Refuse a job whose `need(k)` is more bytes than are free, and name the largest k that would fit."""
    if need(k) <= (free := resources.available_memory()):
        return
    fits = bisect(range(1, k), free, key=need)
    advice = f"k = {fits} would fit." if fits else "No k would fit: free some memory."
    sizes = f"about {need(k) / 1e9:,.2f} GB of memory, and {free / 1e9:,.2f} GB is free"
    raise LimitError(f"k = {k} needs {sizes}. {advice}{hint}")


def require_more(size: float) -> None:
    """Refuse to go on without `size` more bytes. Going on in another way would give another basis."""
    if size > (free := resources.available_memory()):
        raise LimitError(
            f"the eigensolver needs {size / 1e9:,.2f} GB more memory, and {free / 1e9:,.2f} GB is free. "
            "Try a smaller `k=`, or `solver='chebyshev'`, which needs least."
        )
