"""Graphs and their Laplacians."""

from sparsebandit.graph.graph import Graph, as_graph, graph_of_ids, holds_graph

__all__ = ["Graph", "as_graph", "graph_of_ids", "holds_graph"]
