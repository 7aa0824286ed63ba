"""From lists of edges to an adjacency matrix that follows the conventions."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Rows = NDArray[np.integer[Any]]


def number_integers(
    sources: NDArray[np.int64], targets: NDArray[np.int64]
) -> tuple[NDArray[Any], Rows, Rows]:
    """The distinct ids in ascending order, and the row of each edge's two ends among them."""
    low = min(int(sources.min()), int(targets.min()))
    span = max(int(sources.max()), int(targets.max())) - low + 1
    if span > 4 * len(sources) + 1024:
        import pyarrow as pa

        return number_by_hashing(pa.chunked_array([sources]), pa.chunked_array([targets]))
    ends = (sources - low, targets - low) if low else (sources, targets)
    used = np.zeros(span, dtype=bool)
    used[ends[0]] = used[ends[1]] = True
    ids = np.flatnonzero(used) + low
    if len(ids) == span:
        return ids, ends[0].astype(np.int32), ends[1].astype(np.int32)
    row_of = np.cumsum(used, dtype=np.int32) - 1
    return ids, row_of[ends[0]], row_of[ends[1]]


def number_by_hashing(sources: Any, targets: Any) -> tuple[NDArray[Any], Rows, Rows]:
    """As `number_integers`, for two chunked Arrow arrays of text or of scattered integers."""
    import pyarrow as pa
    import pyarrow.compute as pc

    with ThreadPoolExecutor(2) as pool:
        ends = list(pool.map(lambda end: pc.dictionary_encode(end).combine_chunks(), (sources, targets)))
    both = pc.dictionary_encode(pa.concat_arrays([end.dictionary for end in ends]))
    order = pc.sort_indices(both.dictionary).to_numpy()
    rank = np.empty(len(order), dtype=np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    row_of = np.split(rank[both.indices.to_numpy()], [len(ends[0].dictionary)])
    ids = both.dictionary.take(order).to_numpy(zero_copy_only=False, writable=True)
    return ids, row_of[0][ends[0].indices.to_numpy()], row_of[1][ends[1].indices.to_numpy()]


def first_bad_weight(weights: NDArray[np.float64]) -> int | None:
    """The position of the first weight that is negative, NaN or infinite."""
    bad = ~(np.isfinite(weights) & (weights >= 0))
    return int(bad.argmax()) if bad.any() else None


def merge_edges(
    n_nodes: int, sources: Rows, targets: Rows, weights: NDArray[np.float64] | None
) -> tuple[sparse.csr_array, dict[str, int]]:
    """The symmetric matrix of these edges, and counts of those that were merged or dropped."""
    listed = len(sources)
    # One int64 for each pair, the smaller row in its high half: sorting these sorts the upper triangle.
    keys = np.minimum(sources, targets).astype(np.int64)
    keys <<= 32
    keys |= np.maximum(sources, targets)
    keep = sources != targets
    loops = listed - int(np.count_nonzero(keep))
    if weights is not None:
        keep &= weights != 0
    if not keep.all():
        keys, weights = keys[keep], None if weights is None else weights[keep]
    kept = len(keys)

    if weights is None:
        keys.sort()
    else:
        order = keys.argsort()
        keys, weights = keys[order], weights[order]
        del order
    is_first = np.ones(kept, dtype=bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    if not is_first.all():
        keys = keys[is_first]
        weights = None if weights is None else np.maximum.reduceat(weights, np.flatnonzero(is_first))

    index_type = np.int32 if 2 * len(keys) < 2**31 else np.int64
    starts = keys.searchsorted(np.arange(n_nodes + 1, dtype=np.int64) << 32).astype(index_type)
    keys &= 0xFFFFFFFF
    values = np.ones(len(keys), dtype=np.int8) if weights is None else weights
    upper = sparse.csr_array((values, keys.astype(index_type), starts), shape=(n_nodes, n_nodes))
    del keys
    adjacency = upper + upper.T
    adjacency.data = adjacency.data.astype(np.float64, copy=False)
    counts = {
        "listed": listed,
        "self_loops": loops,
        "zero_weights": listed - loops - kept,
        "duplicates": kept - upper.nnz,
    }
    return adjacency, counts
