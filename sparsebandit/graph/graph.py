"""An undirected graph with non-negative weights."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.errors import InputError
from sparsebandit.graph.ids import IdIndex, as_ids


class Graph:
    """`adjacency` is a symmetric float64 `csr_array` with sorted indices, its rows in the order of `ids`.

    Direction is ignored, a pair given twice keeps its larger weight, and self-loops are dropped.
    """

    adjacency: sparse.csr_array
    ids: NDArray[Any]

    def __init__(self, adjacency: Any, ids: Iterable[Any] | None = None) -> None:
        matrix = sparse.csr_array(adjacency, dtype=np.float64, copy=True)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
            raise InputError(
                f"an adjacency matrix must be square and not empty, not of shape {matrix.shape}."
            )
        if not (np.isfinite(matrix.data) & (matrix.data >= 0)).all():
            raise InputError("weights must be finite and not negative. Pass `adjacency != 0` to ignore them.")
        upper = sparse.triu(matrix.maximum(matrix.T), k=1, format="csr")
        self.adjacency = sparse.csr_array(upper + upper.T)
        self.adjacency.sort_indices()
        self.ids = np.arange(self.n_nodes, dtype=np.int64) if ids is None else as_ids(ids)
        if self.ids.shape != (self.n_nodes,) or len(set(self.ids.tolist())) != self.n_nodes:
            raise InputError(f"ids must be {self.n_nodes:,} distinct values, one for each row of the matrix.")

    @classmethod
    def _trusted(cls, adjacency: sparse.csr_array, ids: NDArray[Any]) -> Self:
        """Wrap arrays that already follow the conventions, with no copy and no check."""
        graph = cls.__new__(cls)
        graph.adjacency, graph.ids = adjacency, ids
        return graph

    @property
    def n_nodes(self) -> int:
        return int(self.adjacency.shape[0])

    @property
    def n_edges(self) -> int:
        return int(self.adjacency.nnz) // 2

    @cached_property
    def _index(self) -> IdIndex:
        return IdIndex(self.ids)

    def __repr__(self) -> str:
        return f"Graph({self.n_nodes:,} nodes, {self.n_edges:,} edges)"
