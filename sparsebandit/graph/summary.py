"""A graph's size, components, degrees and weights."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def _spread(values: Any) -> dict[str, Any]:
    return {
        "min": values.min().item(),
        "median": float(np.median(values)),
        "mean": float((values / len(values)).sum()),
        "max": values.max().item(),
    }


def summarize(adjacency: sparse.csr_array) -> dict[str, Any]:
    # In a symmetric matrix the strong components are the components, and finding them needs no transpose.
    components, labels = connected_components(adjacency, connection="strong")
    degrees = np.diff(adjacency.indptr)
    weighted = bool((adjacency.data != 1).any())
    return {
        "nodes": len(degrees),
        "edges": int(adjacency.nnz) // 2,
        "components": int(components),
        "largest_component": int(np.bincount(labels).max()),
        "isolated": int(np.count_nonzero(degrees == 0)),
        "degrees": _spread(degrees),
        "weighted": weighted,
        "weights": _spread(adjacency.data) if weighted else None,
    }
