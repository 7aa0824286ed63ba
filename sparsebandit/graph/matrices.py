"""An adjacency matrix from a Python caller, as a graph's parts."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.advice import type_name
from sparsebandit.errors import InputError
from sparsebandit.graph.edges import GraphParts, checked_weights, parts_from_rows
from sparsebandit.graph.frames import is_default_index
from sparsebandit.graph.ids import IdIndex, as_ids, distinct_ids


def summed_entries(matrix: Any) -> sparse.csr_array:
    """A SciPy matrix with its repeated entries summed, which is what they mean, in a type that holds sums."""
    kind = np.dtype({"b": bool, "c": complex}.get(matrix.dtype.kind, float))
    if matrix.format in ("csr", "csc", "bsr"):
        matrix = type(matrix)(
            (matrix.data.astype(kind, copy=False), matrix.indices, matrix.indptr), matrix.shape
        )
    else:
        entries = matrix.tocoo()
        matrix = sparse.coo_array((entries.data.astype(kind, copy=False), entries.coords), matrix.shape)
    matrix = sparse.csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _dense_entries(adjacency: Any) -> sparse.coo_array:
    """Only the entries change their type, so a matrix of booleans or float16 is never copied whole."""
    if np.ma.is_masked(adjacency):
        raise InputError(
            "the adjacency matrix has masked entries. Pass adjacency.filled(0) if they are no edges."
        )
    dense = np.asarray(adjacency)
    if dense.dtype == object:
        dense = dense.astype(np.float64)
    if dense.dtype.kind not in "biufc" or dense.ndim == 0:
        raise TypeError
    places = np.nonzero(dense)
    return sparse.coo_array(
        (dense[places].astype(complex if dense.dtype.kind == "c" else float), places), dense.shape
    )


def _by_labels(frame: Any, ids: NDArray[Any] | None) -> tuple[Any, NDArray[Any] | None]:
    """A pandas frame with its rows and columns in the order of the ids, which are its labels by default."""
    sides = [side for side in (frame.index, frame.columns) if not is_default_index(side)]
    if not sides or frame.shape[0] != frame.shape[1]:
        return frame, ids
    nodes = distinct_ids(sides[0])
    if ids is not None and len(ids) == len(nodes) and IdIndex(nodes).find(ids).min() >= 0:
        nodes = ids
    orders = []
    for side in (frame.index, frame.columns):
        rows = IdIndex(nodes).find(as_ids(side))
        if not np.array_equal(np.sort(rows), np.arange(len(nodes))):
            if ids is None and not is_default_index(side):
                raise InputError(
                    "the frame's rows and columns have different labels. Give them the same, or pass "
                    "frame.to_numpy() if they are in one order already."
                )
            rows = IdIndex(nodes).find(as_ids(sides[0]))
        orders.append(np.argsort(rows))
    return frame.iloc[orders[0], orders[1]], nodes if ids is None else ids


def _adjacency_of(matrix: sparse.coo_array) -> sparse.coo_array:
    """The matrix itself, or W if it is the Laplacian D - W or its negative. Other Laplacians are refused."""
    if matrix.dtype.kind != "f" or not np.isfinite(matrix.data).all() or not (matrix.data < 0).any():
        return matrix
    off, diagonal = matrix.row != matrix.col, matrix.diagonal()
    sign = -1.0 if (diagonal < 0).any() else 1.0
    weights = -sign * matrix.data[off]
    if (weights < 0).any() or (sign * diagonal < 0).any() or not diagonal.any():
        return matrix
    for ends in (matrix.row[off], matrix.col[off]):  # a directed graph's has one kind of degree or the other
        if np.allclose(np.bincount(ends, weights, len(diagonal)), sign * diagonal, rtol=1e-4, atol=0):
            return sparse.coo_array((weights, (matrix.row[off], matrix.col[off])), matrix.shape)
    if sign < 0:  # only self-loops are negative
        return matrix
    raise InputError(
        "this looks like a normalized or shifted Laplacian, from which the weights cannot be told. Pass the "
        "adjacency matrix, and choose the Laplacian with `laplacian=`."
    )


def parts_from_matrix(adjacency: Any, ids: Iterable[Any] | None) -> GraphParts:
    nodes = None if ids is None else distinct_ids(ids)
    if hasattr(adjacency, "iloc") and adjacency.ndim == 2:
        adjacency, nodes = _by_labels(adjacency, nodes)
    try:
        if hasattr(adjacency, "adj"):  # NumPy would make an array of a NetworkX graph's nodes
            raise TypeError
        matrix = (
            summed_entries(adjacency).tocoo(copy=False)
            if sparse.issparse(adjacency)
            else _dense_entries(adjacency)
        )
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"expected an adjacency matrix of numbers, not {type_name(adjacency)}. "
            "See read_graph, Graph.from_edges, Graph.from_igraph and Graph.from_networkx."
        ) from error
    n_nodes = matrix.shape[0]
    if matrix.shape != (n_nodes, n_nodes) or n_nodes == 0:
        raise InputError(
            f"an adjacency matrix must be square and not empty, not of shape {matrix.shape}. "
            "For a list of edges, use Graph.from_edges."
        )
    nodes = np.arange(n_nodes, dtype=np.int64) if nodes is None else nodes
    if len(nodes) != n_nodes:
        raise InputError(f"ids must be {n_nodes:,} distinct values, one for each row of the matrix.")
    matrix = _adjacency_of(matrix)
    weights = checked_weights(matrix.data, matrix.nnz, "Pass `adjacency != 0` to ignore them.")
    parts = parts_from_rows(nodes, matrix.row, matrix.col, weights)
    return parts._replace(facts={"self_loops": parts.facts["self_loops"]})
