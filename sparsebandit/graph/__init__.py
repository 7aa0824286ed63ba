"""Graphs and their Laplacians."""

from sparsebandit.graph.conversion import as_graph, holds_graph
from sparsebandit.graph.graph import Graph

__all__ = ["Graph", "as_graph", "holds_graph"]
