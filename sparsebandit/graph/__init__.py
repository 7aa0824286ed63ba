"""Graphs and their Laplacians."""

from sparsebandit.graph.graph import Graph, as_graph, holds_graph

__all__ = ["Graph", "as_graph", "holds_graph"]
