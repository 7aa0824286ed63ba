"""An undirected graph with non-negative weights, and the ways to one from other libraries' types."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.advice import type_name
from sparsebandit.errors import InputError
from sparsebandit.graph.adjacency import (
    GraphParts,
    checked_weights,
    parts_from_matrix,
    parts_from_pairs,
    parts_from_rows,
)
from sparsebandit.ids import IdIndex, as_ids, distinct_ids, examples
from sparsebandit.tables.frames import is_frame


class Graph:
    """An undirected graph whose nodes have ids. A larger weight means more alike.

    - `adjacency`: a square SciPy or NumPy matrix of any real type, or a pandas frame, whose labels are then
      the ids. A Laplacian D − W is understood as W.
    - `ids`: an integer or a text for each row. By default the rows are numbered from 0.

    Direction is ignored, a pair given twice keeps its larger weight, and self-loops are dropped. Raises
    `InputError` for a weight that is negative or not finite.

    The graph has the attributes `n_nodes`, `n_edges`, `ids` and `adjacency`. That is a symmetric float64
    `csr_array` with sorted indices, and its rows are in the order of `ids`.

    ```python
    pair = sb.Graph([[0, 2], [2, 0]], ids=["a", "b"])
    ```
    """

    adjacency: sparse.csr_array
    ids: NDArray[Any]

    def __init__(self, adjacency: Any, ids: Iterable[Any] | None = None) -> None:
        parts = adjacency if isinstance(adjacency, GraphParts) else parts_from_matrix(adjacency, ids)
        self.adjacency, self.ids, self._facts = parts

    @classmethod
    def from_edges(cls, edges: Any, weights: Any = None, *, ids: Iterable[Any] | None = None) -> Self:
        """Build from pairs of ids, from (id, id, weight) triples, or from a pandas or polars frame.

        - `edges`: a list, an array of shape (m, 2) or (m, 3), or a frame. A frame's columns go by their
          names and get the same checks as a file's, as in `read_graph`.
        - `weights`: of shape (m,), or the name of a frame's column.
        - `ids`: every node, which fixes their order and allows isolated ones. Without it the nodes are the
          ends of the edges, in ascending order.

        An id is an integer or a text. A tuple such as `(0, 1)` stands for its text.
        Raises `InputError` for a missing id, or a weight that is negative or not finite.

        ```python
        chain = sb.Graph.from_edges([("a", "b", 2.0), ("b", "c", 0.5)])
        ```
        """
        ids = np.sort(as_ids(ids)) if isinstance(ids, set | frozenset) else ids
        nodes = None if ids is None else distinct_ids(ids)
        first = next(iter(edges), None) if hasattr(type(edges), "to_frame") else None  # of a Series
        holds_pairs = hasattr(first, "__len__") and not isinstance(first, str | bytes)
        if isinstance(edges, Iterator) or holds_pairs:
            edges = list(edges)
        if is_frame(edges):
            from sparsebandit.graph.edge_table import parts_from_frame

            return cls(parts_from_frame(edges, weights, nodes))
        return cls(parts_from_pairs(edges, weights, nodes))

    @classmethod
    def from_igraph(cls, graph: Any, *, weight: str | None = "weight") -> Self:
        """Convert an igraph graph. Ids are the vertices' `name`s, or else their indices.

        `weight` names the edges' attribute, and None ignores weights. Errors are as in `from_edges`.

        ```python
        import igraph

        karate = sb.Graph.from_igraph(igraph.Graph.Famous("Zachary"))
        ```
        """
        _check_kind(graph, "get_edgelist", "an igraph")
        ids = distinct_ids(graph.vs["name"] if "name" in graph.vs.attributes() else range(graph.vcount()))
        given = graph.es[weight] if weight in graph.es.attributes() else []
        return cls(_parts(ids, graph.get_edgelist(), given, weight))

    @classmethod
    def from_networkx(cls, graph: Any, *, weight: str | None = "weight") -> Self:
        """Convert a NetworkX graph. Nodes keep their order; unless all are integers, their `str` is their id.

        `weight` and the errors are as in `from_igraph`.

        ```python
        import networkx

        karate = sb.Graph.from_networkx(networkx.karate_club_graph(), weight=None)
        ```
        """
        _check_kind(graph, "adj", "a NetworkX")
        row_of = {node: row for row, node in enumerate(graph)}
        pairs = [(row_of[u], row_of[v]) for u, v in graph.edges()]
        given = [data.get(weight) for *_, data in graph.edges(data=True)]
        return cls(_parts(distinct_ids(row_of), pairs, given, weight))

    @property
    def n_nodes(self) -> int:
        return int(self.adjacency.shape[0])

    @property
    def n_edges(self) -> int:
        return int(self.adjacency.nnz) // 2

    def summary(self) -> dict[str, Any]:
        """Size, components, degrees and weights, what was merged or dropped, and how the file was read."""
        from scipy.sparse.csgraph import connected_components

        # In a symmetric matrix the strong components are the components, and they need no transpose.
        components, labels = connected_components(self.adjacency, connection="strong")
        degrees, weighted = np.diff(self.adjacency.indptr), bool((self.adjacency.data != 1).any())
        return {
            "nodes": self.n_nodes,
            "edges": self.n_edges,
            "components": int(components),
            "largest_component": int(np.bincount(labels).max()),
            "isolated": int(np.count_nonzero(degrees == 0)),
            "degrees": _spread(degrees),
            "weighted": weighted,
            "weights": _spread(self.adjacency.data) if weighted else None,
            "ids": "text" if self.ids.dtype == object else "integer",
            **deepcopy(dict(self._facts)),
        }

    def rows_of(self, nodes: Iterable[Any]) -> NDArray[np.int64]:
        """The position of each node in `ids`. An unknown node raises `InputError`.

        ```python
        some = rewards[graph.rows_of([7, 42])]
        ```
        """
        return self._index.rows(nodes)

    def row_of(self, node: Any) -> int:
        """`rows_of` for one node, at a fraction of its overhead."""
        return self._index.row(node)

    def find_rows(self, nodes: Iterable[Any]) -> NDArray[np.int64]:
        """As `rows_of`, with -1 for an unknown node."""
        return self._index.find(nodes)

    @cached_property
    def _index(self) -> IdIndex:
        return IdIndex(self.ids)

    def __repr__(self) -> str:
        kind = "weighted edges" if (self.adjacency.data != 1).any() else "edges"
        return f"Graph({self.n_nodes:,} nodes, {self.n_edges:,} {kind}, ids {examples(self.ids, 3)})"


def graph_of_ids(ids: NDArray[Any]) -> Graph:
    """Without edges, as for the readers that match rows to nodes."""
    return Graph(GraphParts(sparse.csr_array((len(ids), len(ids))), ids))


def _spread(values: Any) -> dict[str, Any]:
    median, mean = float(np.median(values)), float((values / len(values)).sum())
    return {"min": values.min().item(), "median": median, "mean": mean, "max": values.max().item()}


def _parts(ids: NDArray[Any], pairs: list[tuple[int, int]], given: list[Any], name: str | None) -> GraphParts:
    """`given` is each edge's attribute `name`. An edge that lacks it weighs 1."""
    weights = None
    if any(value is not None for value in given):
        filled = [1 if value is None else value for value in given]
        weights = checked_weights(filled, len(given), "Pass `weight=None` to ignore them.")
    elif name not in (None, "weight"):
        raise InputError(f"no edge has the attribute {name!r}. Pass `weight=None` for an unweighted graph.")
    sources, targets = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return parts_from_rows(ids, sources, targets, weights)


def _check_kind(graph: Any, attribute: str, kind: str) -> None:
    if not hasattr(graph, attribute):
        raise InputError(f"expected {kind} graph, not {type_name(graph)}.")


def holds_graph(value: Any) -> bool:
    """Whether `as_graph` takes a value of this type. Paths, frames and lists are left to other readers."""
    kind = type(value)
    is_array = hasattr(kind, "__array__") and hasattr(value, "ndim")
    is_foreign = hasattr(kind, "get_edgelist") or hasattr(kind, "adj") or is_array
    return isinstance(value, Graph) or sparse.issparse(value) or (is_foreign and not is_frame(value))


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


def _from_edge_index(index: NDArray[Any]) -> Graph:
    remedy = "If these are ids, pass Graph.from_edges(index.T)."
    if index.dtype.kind not in "iu" or np.ma.is_masked(index) or not index.size or index.min() < 0:
        raise InputError(f"an edge index must hold at least one edge, as whole numbers from 0 up. {remedy}")
    n_nodes = int(index.max()) + 1
    sources, targets = ends = np.asarray(index, dtype=np.int64)
    if n_nodes > 2 * index.size or n_nodes > 2 * np.count_nonzero(np.bincount(ends.ravel())):
        raise InputError(
            f"an edge index numbers its nodes from 0, so most of these {n_nodes:,} would have no edge. "
            f"{remedy} To keep such nodes, add `ids=range({n_nodes})` to that call."
        )
    return Graph(parts_from_rows(np.arange(n_nodes, dtype=np.int64), sources, targets))
