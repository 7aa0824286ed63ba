"""From lists of edges to an adjacency matrix that follows the conventions.

Each edge becomes one int64 key with its row in the high half. NumPy sorts such keys with vector
instructions, several times faster than `argsort`. SciPy's own conversion can only sum repeated edges, and
`benchmarks/test_reading.py` compares with it.
"""

from collections.abc import Iterator, Mapping, ValuesView
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.errors import InputError
from sparsebandit.graph.ids import Rows

Weights = NDArray[np.float64]
_CACHED = 1 << 15  # edges whose temporaries fit in the processor's cache


class GraphParts(NamedTuple):
    """Arrays that follow the conventions already. `Graph(parts)` takes them with no copy and no check."""

    adjacency: sparse.csr_array
    ids: NDArray[Any]
    facts: Mapping[str, Any] = {}
    """For `Graph.summary`: what was merged or dropped, and how the file was understood."""


def bad_weights(weights: Weights) -> NDArray[np.bool_]:
    return ~(np.isfinite(weights) & (weights >= 0))


def checked_weights(given: Any, count: int, remedy: str) -> Weights | None:
    """`count` weights from a Python caller, as float64. None if there are none, or all are 1."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        raise InputError("`weights=` must be a list in the order of the edges, not a mapping.")
    if isinstance(given, Iterator | ValuesView):
        given = list(given)
    if np.ma.is_masked(given):
        raise InputError(f"a weight is masked. Fill it in. {remedy}")
    try:
        if np.iscomplexobj(given):
            raise TypeError("they are complex")
        weights = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"weights must be real numbers ({error}). {remedy}") from error
    if weights.shape != (count,):
        raise InputError(f"expected {count:,} weights, one for each edge, not shape {weights.shape}.")
    for bad in weights[bad_weights(weights)][:1]:
        raise InputError(f"weights must be finite and not negative, but one is {bad}. {remedy}")
    return None if (weights == 1).all() else weights


def _sort(keys: NDArray[np.int64]) -> None:
    """In place, and on two threads where there are many keys."""
    if len(keys) < 8 * _CACHED:
        keys.sort()
        return
    middle = len(keys) // 2
    keys.partition(middle)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(np.ndarray.sort, (keys[:middle], keys[middle:])))


def _row_starts(keys: NDArray[np.int64], n_nodes: int, kind: type) -> Rows:
    return keys.searchsorted(np.arange(n_nodes + 1, dtype=np.int64) << 32).astype(kind)


def _unweighted(n_nodes: int, sources: Rows, targets: Rows, kind: type) -> sparse.csr_array:
    """Sorting both directions reads memory in order, where a transpose would miss the cache at each edge."""
    both = np.empty((2, len(sources)), dtype=np.int64)
    for start in range(0, len(sources), _CACHED):
        span = slice(start, start + _CACHED)
        one, other = sources[span].astype(np.int64), targets[span].astype(np.int64)
        both[0, span], both[1, span] = one << 32 | other, other << 32 | one
        both[:, span][:, one == other] = n_nodes << 32  # a row beyond the last, which is cut off
    keys = both.ravel()
    _sort(keys)
    size, listed = 0, int(keys.searchsorted(n_nodes << 32))
    for start in range(0, listed, _CACHED):
        part = keys[start : min(start + _CACHED, listed)]
        part = part[np.append(size == 0 or part[0] != keys[size - 1], part[1:] != part[:-1])]
        keys[size : size + len(part)] = part
        size += len(part)
    starts = _row_starts(keys[:size], n_nodes, kind)
    columns: Rows = keys[:size].astype(np.int32).astype(kind, copy=False)  # the keys' low halves
    # Fresh memory is slow to get, so the keys' memory becomes the weights' unless much of it would be idle.
    ones = keys[:size].view(np.float64) if size > 0.9 * len(keys) else np.empty(size)
    ones.fill(1)
    return sparse.csr_array((ones, columns, starts), shape=(n_nodes, n_nodes))


def _weighted(n_nodes: int, sources: Rows, targets: Rows, weights: Weights, kind: type) -> sparse.csr_array:
    keys = np.minimum(sources, targets).astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(keys), dtype=kind)
    _sort(keys)
    starts = _row_starts(keys, n_nodes, kind)
    keys &= 0xFFFFFFFF
    columns: Rows = np.maximum(sources, targets).take(keys).astype(kind, copy=False)
    upper = sparse.csr_array((weights.take(keys), columns, starts), shape=(n_nodes, n_nodes))
    del keys
    upper.sort_indices()
    _keep_largest(upper)
    return upper + upper.T


def _keep_largest(upper: sparse.csr_array) -> None:
    """Merge repeated entries in place. SciPy can only sum them, so all but the largest are made zero."""
    repeats = np.append(False, upper.indices[1:] == upper.indices[:-1])[: upper.nnz]
    repeats[upper.indptr[upper.indptr < upper.nnz]] = False
    later = np.flatnonzero(repeats)
    if len(later):
        run_starts = np.flatnonzero(np.diff(later, prepend=-1) > 1)
        firsts = later[run_starts] - 1
        largest = np.maximum.reduceat(upper.data[later], run_starts)
        upper.data[firsts] = np.maximum(upper.data[firsts], largest)
        upper.data[later] = 0
        upper.sum_duplicates()


def parts_from_rows(
    ids: NDArray[Any], sources: Rows, targets: Rows, weights: Weights | None = None
) -> GraphParts:
    """Merge edges between rows of `ids`. The rows and the weights must be valid."""
    n_nodes, listed, loops = len(ids), len(sources), int(np.count_nonzero(sources == targets))
    kind = np.int32 if 2 * listed < 2**31 else np.int64
    if weights is None:
        adjacency, kept = _unweighted(n_nodes, sources, targets, kind), listed - loops
    else:
        if not (keep := (sources != targets) & (weights != 0)).all():
            sources, targets, weights = sources[keep], targets[keep], weights[keep]
        adjacency, kept = _weighted(n_nodes, sources, targets, weights, kind), len(weights)
    merged = {"zero_weights": listed - loops - kept, "duplicates": kept - adjacency.nnz // 2}
    return GraphParts(adjacency, ids, {"listed": listed, "self_loops": loops, **merged})
