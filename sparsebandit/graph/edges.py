"""From lists of edges to an adjacency matrix that follows the conventions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Rows = NDArray[np.integer[Any]]


def first_bad_weight(weights: NDArray[np.float64]) -> int | None:
    """The position of the first weight that is negative, NaN or infinite."""
    bad = ~(np.isfinite(weights) & (weights >= 0))
    return int(bad.argmax()) if bad.any() else None


def _pair_keys(high: Rows, low: Rows) -> NDArray[np.int64]:
    """One int64 for each pair. NumPy sorts these with vector instructions, much faster than `argsort`."""
    keys = high.astype(np.int64)
    keys <<= 32
    keys |= low
    return keys


def _upper_triangle(
    n_nodes: int, rows: Rows, columns: Rows, weights: NDArray[np.float64] | None
) -> sparse.csr_array:
    """Sorted by row and column, with repeated entries side by side. Without weights the entries are int8."""
    index_type = np.int32 if 2 * len(rows) < 2**31 else np.int64
    keys = _pair_keys(rows, columns if weights is None else np.arange(len(rows), dtype=index_type))
    keys.sort()
    starts = keys.searchsorted(np.arange(n_nodes + 1, dtype=np.int64) << 32).astype(index_type)
    keys &= 0xFFFFFFFF
    parts: tuple[NDArray[Any], ...]
    if weights is None:
        parts = np.ones(len(keys), dtype=np.int8), keys.astype(index_type), starts
    else:
        parts = weights.take(keys), columns.take(keys).astype(index_type, copy=False), starts
    upper = sparse.csr_array(parts, shape=(n_nodes, n_nodes))
    upper.sort_indices()
    return upper


def _keep_largest(upper: sparse.csr_array) -> None:
    """Merge repeated entries in place. SciPy can only sum them, so all but the largest are made zero."""
    repeats = np.append(False, upper.indices[1:] == upper.indices[:-1])[: upper.nnz]
    repeats[upper.indptr[upper.indptr < upper.nnz]] = False
    later = np.flatnonzero(repeats)
    if len(later):
        run_starts = np.flatnonzero(np.diff(later, prepend=-1) > 1)
        firsts = later[run_starts] - 1
        upper.data[firsts] = np.maximum(
            upper.data[firsts], np.maximum.reduceat(upper.data[later], run_starts)
        )
        upper.data[later] = 0
        upper.sum_duplicates()


def merge_edges(
    n_nodes: int, sources: Rows, targets: Rows, weights: NDArray[np.float64] | None
) -> tuple[sparse.csr_array, dict[str, int]]:
    """The symmetric matrix of these edges, and counts of those that were merged or dropped."""
    keep = sources != targets
    listed, loops = len(keep), len(keep) - int(np.count_nonzero(keep))
    if weights is not None:
        keep &= weights != 0
    if not keep.all():
        sources, targets, weights = sources[keep], targets[keep], None if weights is None else weights[keep]
    kept = len(sources)
    upper = _upper_triangle(n_nodes, np.minimum(sources, targets), np.maximum(sources, targets), weights)
    del sources, targets, weights
    _keep_largest(upper)
    adjacency = upper + upper.T
    adjacency.data = adjacency.data.astype(np.float64, copy=False)
    zeros = listed - loops - kept
    return adjacency, {
        "listed": listed,
        "self_loops": loops,
        "zero_weights": zeros,
        "duplicates": kept - upper.nnz,
    }
