"""An undirected graph with non-negative weights."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.advice import type_name
from sparsebandit.errors import InputError
from sparsebandit.graph.edges import GraphParts, checked_weights, parts_from_rows
from sparsebandit.graph.frames import is_frame
from sparsebandit.graph.ids import IdIndex, as_ids, distinct_ids, examples
from sparsebandit.graph.matrices import parts_from_matrix
from sparsebandit.graph.pairs import parts_from_pairs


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
        nodes = (
            None
            if ids is None
            else distinct_ids(np.sort(as_ids(ids)) if isinstance(ids, set | frozenset) else ids)
        )
        holds_pairs = hasattr(type(edges), "to_frame") and _is_pair(next(iter(edges), None))
        if isinstance(edges, Iterator) or holds_pairs:
            edges = list(edges)
        if is_frame(edges):
            from sparsebandit.formats.graphs.frame_edges import parts_from_frame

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
        pairs = np.array(graph.get_edgelist(), dtype=np.int64).reshape(-1, 2)
        given = graph.es[weight] if weight in graph.es.attributes() else []
        return cls(parts_from_rows(ids, pairs[:, 0], pairs[:, 1], _attribute_weights(given, weight)))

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
        pairs = np.array([(row_of[u], row_of[v]) for u, v in graph.edges()], dtype=np.int64).reshape(-1, 2)
        given = [data.get(weight) for *_, data in graph.edges(data=True)]
        ids = distinct_ids(row_of)
        return cls(parts_from_rows(ids, pairs[:, 0], pairs[:, 1], _attribute_weights(given, weight)))

    @property
    def n_nodes(self) -> int:
        return int(self.adjacency.shape[0])

    @property
    def n_edges(self) -> int:
        return int(self.adjacency.nnz) // 2

    def summary(self) -> dict[str, Any]:
        """Size, components, degrees and weights, what was merged or dropped, and how the file was read."""
        from sparsebandit.graph.summary import summarize

        kind = "text" if self.ids.dtype == object else "integer"
        return {**summarize(self.adjacency), "ids": kind, **deepcopy(dict(self._facts))}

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


def _is_pair(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _attribute_weights(given: list[Any], name: str | None) -> NDArray[np.float64] | None:
    """An edge that lacks the attribute weighs 1."""
    if all(value is None for value in given):
        if name not in (None, "weight"):
            raise InputError(
                f"no edge has the attribute {name!r}. Pass `weight=None` for an unweighted graph."
            )
        return None
    filled = [1 if value is None else value for value in given]
    return checked_weights(filled, len(given), "Pass `weight=None` to ignore them.")


def _check_kind(graph: Any, attribute: str, kind: str) -> None:
    if not hasattr(graph, attribute):
        raise InputError(f"expected {kind} graph, not {type_name(graph)}.")
