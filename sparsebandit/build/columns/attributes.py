"""Attributes of nodes as a few dense columns, with their averages over each node's neighbourhood."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.build.columns.column import principal_components
from sparsebandit.build.columns.text import tf_idf


class AttributeColumns(NamedTuple):
    matrix: NDArray[np.float32]
    """Of shape (n, d), in C order, and centred. d is 0 if no attribute varies."""
    groups: NDArray[np.int32]
    """The group of each column, from 0. A group's columns are side by side."""
    variances: NDArray[np.float64]
    """For each group, the prior variance of each of its coefficients, where rewards have variance 1."""
    names: tuple[str, ...]
    """Of the groups, for people."""


def attribute_columns(
    matrix: Any, names: tuple[str, ...] | None, adjacency: sparse.csr_array
) -> AttributeColumns:
    n, width = matrix.shape
    parts = {}
    if sparse.issparse(matrix) or width > 16:
        rows = (
            tf_idf(matrix) if sparse.issparse(matrix) else (matrix - matrix.mean(0)) / (matrix.std(0) + 1e-30)
        )
        parts["columns"] = principal_components(sparse.csr_array(rows, dtype=np.float32), 32)
    else:
        for j in range(width):
            ordered = np.sort(matrix[:, j])
            ranks = (ordered.searchsorted(matrix[:, j]) + ordered.searchsorted(matrix[:, j], "right")) / (
                2 * n
            )
            waves = np.arange(1, 4)
            parts[names[j] if names else f"column {j + 1}"] = np.cos(np.pi * np.outer(ranks, waves)) / waves
    degrees = adjacency.sum(axis=1)[:, None]
    for name, own in list(parts.items()):
        near = own
        for _ in range(2):
            near = np.where(degrees > 0, adjacency @ near / np.maximum(degrees, 1e-300), near)
        parts[f"{name} nearby"] = near
    parts = {name: part - part.mean(axis=0) for name, part in parts.items() if np.ptp(part, axis=0).any()}
    blocks = [part / np.sqrt(part.var(axis=0).sum()) for part in parts.values()]
    return AttributeColumns(
        np.ascontiguousarray(np.hstack([np.empty((n, 0)), *blocks]), dtype=np.float32),
        np.repeat(np.arange(len(blocks), dtype=np.int32), [part.shape[1] for part in blocks]),
        np.full(len(blocks), 1 / max(1, len(blocks))),
        tuple(parts),
    )
