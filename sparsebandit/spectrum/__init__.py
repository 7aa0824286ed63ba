"""Eigenpairs of a graph's Laplacian."""
