"""Graphs and their Laplacians."""

from sparsebandit.graph.graph import Graph

__all__ = ["Graph"]
