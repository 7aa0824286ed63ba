"""Turns the ids at the two ends of each edge into rows. Ids are put in ascending order."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.graph.edges import Rows

Numbered = tuple[NDArray[Any], Rows, Rows]


def number_integers(sources: NDArray[np.int64], targets: NDArray[np.int64]) -> Numbered:
    """The distinct ids, and the row of each edge's two ends among them."""
    low = min(int(sources.min()), int(targets.min()))
    high = max(int(sources.max()), int(targets.max()))
    reach = 4 * len(sources) + 1024
    if high - low > reach:
        import pyarrow as pa

        return number_by_hashing(pa.chunked_array([sources]), pa.chunked_array([targets]))
    low = 0 if low >= 0 and high <= reach else low
    ends = (sources - low, targets - low) if low else (sources, targets)
    used = np.zeros(high - low + 1, dtype=bool)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda end: used.__setitem__(end, True), ends))
        row_of = np.cumsum(used, dtype=np.int32) - 1
        first, second = pool.map(lambda end: row_of[end], ends)
    return np.flatnonzero(used) + low, first, second


def number_by_hashing(sources: Any, targets: Any) -> Numbered:
    """As `number_integers`, for two chunked Arrow arrays of text or of scattered integers."""
    import pyarrow as pa
    import pyarrow.compute as pc

    both = pa.chunked_array([chunk for chunk in (*sources.chunks, *targets.chunks) if len(chunk)])
    chunks = both.dictionary_encode().chunks
    distinct = chunks[-1].dictionary
    order = pc.sort_indices(distinct).to_numpy()
    rank = np.empty(len(order), dtype=np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    rows = np.concatenate([rank.take(chunk.indices.to_numpy()) for chunk in chunks])
    ids = distinct.take(order).to_numpy(zero_copy_only=False, writable=True)
    return ids, rows[: len(sources)], rows[len(sources) :]
