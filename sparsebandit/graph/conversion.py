"""The graph that a caller already holds, in another library's type, as a `Graph`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.advice import type_name
from sparsebandit.errors import InputError
from sparsebandit.graph.edges import parts_from_rows
from sparsebandit.graph.frames import is_frame
from sparsebandit.graph.graph import Graph


def holds_graph(value: Any) -> bool:
    """Whether `as_graph` takes a value of this type. Paths, frames and lists are left to other readers."""
    if isinstance(value, Graph) or sparse.issparse(value):
        return True
    if is_frame(value):
        return False
    return hasattr(type(value), "get_edgelist") or hasattr(type(value), "adj") or _is_array(value)


def as_graph(held: Any) -> Graph:
    """A `Graph` from a NetworkX or igraph graph, an adjacency matrix or Laplacian, or an edge index.

    An edge index is an integer array or tensor of shape (2, m). Its nodes are the numbers from 0 to its
    largest, so that rows of features line up with them.
    """
    if isinstance(held, Graph):
        return held
    if not holds_graph(held):
        if isinstance(getattr(held, "graph", None), Graph):
            advice = "Pass its `graph`."
        elif hasattr(held, "edge_index"):
            advice = "Pass its `edge_index`."
        else:
            advice = (
                "Use read_graph for a file, Graph.from_edges for pairs or a frame of edges, Graph for a "
                "frame that is a matrix, and numpy.array for an edge index in lists."
            )
        raise InputError(
            "expected a graph of sparsebandit, NetworkX or igraph, an adjacency matrix or an edge index of "
            f"shape (2, m), not {type_name(held)}. {advice}"
        )
    if hasattr(type(held), "get_edgelist"):
        return Graph.from_igraph(held)
    if hasattr(type(held), "adj"):
        return Graph.from_networkx(held)
    if sparse.issparse(held):
        return Graph(held)
    array = np.asanyarray(held)
    if array.ndim != 2 or len(array) != 2 or (array.shape == (2, 2) and array.dtype.kind not in "iu"):
        return Graph(array)
    if array.shape == (2, 2) and array.tolist() != [[0, 1], [1, 0]]:
        raise InputError(
            "a 2 by 2 array of integers may be an adjacency matrix or an edge index. "
            "Pass Graph(array) for the one, or Graph.from_edges(array.T) for the other."
        )
    return _from_edge_index(array)


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "__array__") and hasattr(value, "ndim")


def _from_edge_index(index: NDArray[Any]) -> Graph:
    remedy = "If these are ids, pass Graph.from_edges(index.T)."
    if index.dtype.kind not in "iu" or np.ma.is_masked(index) or not index.size or index.min() < 0:
        raise InputError(f"an edge index must hold at least one edge, as whole numbers from 0 up. {remedy}")
    n_nodes = int(index.max()) + 1
    if n_nodes > 2 * index.size or n_nodes > 2 * np.count_nonzero(
        np.bincount(index.ravel().astype(np.int64))
    ):
        raise InputError(
            f"an edge index numbers its nodes from 0, so most of these {n_nodes:,} would have no edge. "
            f"{remedy} To keep such nodes, add `ids=range({n_nodes})` to that call."
        )
    sources, targets = np.asarray(index, dtype=np.int64)
    return Graph(parts_from_rows(np.arange(n_nodes, dtype=np.int64), sources, targets))
