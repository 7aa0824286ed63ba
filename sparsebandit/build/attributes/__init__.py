"""Attributes of nodes: from a table or a matrix, to the few dense columns that models use.

The modules here load Arrow, so import them only where there are attributes. This file is light.
"""

from os import PathLike
from typing import Any

from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.graph import Graph
from sparsebandit.graph.adjacency import GraphParts
from sparsebandit.tables.frames import has_columns


def is_file_or_frame(values: Any) -> bool:
    return isinstance(values, str | PathLike) or has_columns(values)


def graph_of_ids(ids: NDArray[Any]) -> Graph:
    """Without edges, as for the readers that match rows to nodes."""
    return Graph(GraphParts(sparse.csr_array((len(ids), len(ids))), ids))
