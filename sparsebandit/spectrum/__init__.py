"""Eigenpairs of a graph's Laplacian. Importing this loads no solver: a stored basis must open at once."""

from sparsebandit.spectrum.basis import Basis
from sparsebandit.spectrum.embedding import embed

__all__ = ["Basis", "embed"]
