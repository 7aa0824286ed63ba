"""From a caller's matrix, pairs or triples to an adjacency matrix that follows the conventions.

Each edge becomes one int64 key with its row in the high half. NumPy sorts such keys with vector
instructions, several times faster than `argsort`. SciPy's own conversion can only sum repeated edges, and
`benchmarks/test_reading.py` compares with it.
"""

from collections.abc import Iterable, Iterator, Mapping, ValuesView
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.advice import type_name
from sparsebandit.errors import InputError
from sparsebandit.ids import IdIndex, Rows, as_ids, distinct_ids, number_ids
from sparsebandit.tables.frames import is_default_index

Weights = NDArray[np.float64]
_CACHED = 1 << 15  # edges whose temporaries fit in the processor's cache


class GraphParts(NamedTuple):
    """Arrays that follow the conventions already. `Graph(parts)` takes them with no copy and no check."""

    adjacency: sparse.csr_array
    ids: NDArray[Any]
    facts: Mapping[str, Any] = {}
    """For `Graph.summary`: what was merged or dropped, and how the file was understood."""


def bad_weights(weights: Weights) -> NDArray[np.bool_]:
    return ~(np.isfinite(weights) & (weights >= 0))


def checked_weights(given: Any, count: int, remedy: str) -> Weights | None:
    """`count` weights from a Python caller, as float64. None if there are none, or all are 1."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        raise InputError("`weights=` must be a list in the order of the edges, not a mapping.")
    if isinstance(given, Iterator | ValuesView):
        given = list(given)
    if np.ma.is_masked(given):
        raise InputError(f"a weight is masked. Fill it in. {remedy}")
    try:
        if np.iscomplexobj(given):
            raise TypeError("they are complex")
        weights = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"weights must be real numbers ({error}). {remedy}") from error
    if weights.shape != (count,):
        raise InputError(f"expected {count:,} weights, one for each edge, not shape {weights.shape}.")
    for bad in weights[bad_weights(weights)][:1]:
        raise InputError(f"weights must be finite and not negative, but one is {bad}. {remedy}")
    return None if (weights == 1).all() else weights


def _sort(keys: NDArray[np.int64]) -> None:
    """In place, and on two threads where there are many keys."""
    if len(keys) < 8 * _CACHED:
        keys.sort()
        return
    middle = len(keys) // 2
    keys.partition(middle)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(np.ndarray.sort, (keys[:middle], keys[middle:])))


def _row_starts(keys: NDArray[np.int64], n_nodes: int, kind: type) -> Rows:
    return keys.searchsorted(np.arange(n_nodes + 1, dtype=np.int64) << 32).astype(kind)


def _unweighted(n_nodes: int, sources: Rows, targets: Rows, kind: type) -> sparse.csr_array:
    """Sorting both directions reads memory in order, where a transpose would miss the cache at each edge."""
    both = np.empty((2, len(sources)), dtype=np.int64)
    for start in range(0, len(sources), _CACHED):
        span = slice(start, start + _CACHED)
        one, other = sources[span].astype(np.int64), targets[span].astype(np.int64)
        both[0, span], both[1, span] = one << 32 | other, other << 32 | one
        both[:, span][:, one == other] = n_nodes << 32  # a row beyond the last, which is cut off
    keys = both.ravel()
    _sort(keys)
    size, listed = 0, int(keys.searchsorted(n_nodes << 32))
    for start in range(0, listed, _CACHED):
        part = keys[start : min(start + _CACHED, listed)]
        part = part[np.append(size == 0 or part[0] != keys[size - 1], part[1:] != part[:-1])]
        keys[size : size + len(part)] = part
        size += len(part)
    starts = _row_starts(keys[:size], n_nodes, kind)
    columns: Rows = keys[:size].astype(np.int32).astype(kind, copy=False)  # the keys' low halves
    # Fresh memory is slow to get, so the keys' memory becomes the weights' unless much of it would be idle.
    ones = keys[:size].view(np.float64) if size > 0.9 * len(keys) else np.empty(size)
    ones.fill(1)
    return sparse.csr_array((ones, columns, starts), shape=(n_nodes, n_nodes))


def _weighted(n_nodes: int, sources: Rows, targets: Rows, weights: Weights, kind: type) -> sparse.csr_array:
    keys = np.minimum(sources, targets).astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(keys), dtype=kind)
    _sort(keys)
    starts = _row_starts(keys, n_nodes, kind)
    keys &= 0xFFFFFFFF
    columns: Rows = np.maximum(sources, targets).take(keys).astype(kind, copy=False)
    upper = sparse.csr_array((weights.take(keys), columns, starts), shape=(n_nodes, n_nodes))
    del keys
    upper.sort_indices()
    _keep_largest(upper)
    return upper + upper.T


def _keep_largest(upper: sparse.csr_array) -> None:
    """Merge repeated entries in place. SciPy can only sum them, so all but the largest are made zero."""
    repeats = np.append(False, upper.indices[1:] == upper.indices[:-1])[: upper.nnz]
    repeats[upper.indptr[upper.indptr < upper.nnz]] = False
    if len(later := np.flatnonzero(repeats)):
        firsts = np.maximum.accumulate(np.where(repeats[later - 1], 0, later - 1))
        np.maximum.at(upper.data, firsts, upper.data[later])
        upper.data[later] = 0
        upper.sum_duplicates()


def parts_from_rows(
    ids: NDArray[Any], sources: Rows, targets: Rows, weights: Weights | None = None
) -> GraphParts:
    """Merge edges between rows of `ids`. The rows and the weights must be valid."""
    n_nodes, listed, loops = len(ids), len(sources), int(np.count_nonzero(sources == targets))
    kind = np.int32 if 2 * listed < 2**31 else np.int64
    if weights is None:
        adjacency, kept = _unweighted(n_nodes, sources, targets, kind), listed - loops
    else:
        if not (keep := (sources != targets) & (weights != 0)).all():
            sources, targets, weights = sources[keep], targets[keep], weights[keep]
        adjacency, kept = _weighted(n_nodes, sources, targets, weights, kind), len(weights)
    merged = {"zero_weights": listed - loops - kept, "duplicates": kept - adjacency.nnz // 2}
    return GraphParts(adjacency, ids, {"listed": listed, "self_loops": loops, **merged})


_FORMS = "edges must all be pairs (id, id), or all be triples (id, id, weight)."


def summed_entries(matrix: Any) -> sparse.coo_array:
    """A SciPy matrix with its repeated entries summed, which is what they mean, in a type that holds sums."""
    typed = copy(matrix.tocoo() if matrix.format in ("lil", "dok") else matrix)
    # The matrix's own `astype` would sum them first, in the old type.
    typed.data = typed.data.astype({"b": bool, "c": complex}.get(matrix.dtype.kind, float), copy=False)
    entries = sparse.coo_array(typed)
    return entries if getattr(typed, "has_canonical_format", False) else entries.tocsr().tocoo(copy=False)


def _entries(adjacency: Any) -> sparse.coo_array:
    """Only the entries change their type, so a matrix of booleans or float16 is never copied whole."""
    if np.ma.is_masked(adjacency):
        raise InputError("the matrix has masked entries. Pass adjacency.filled(0) if they are no edges.")
    with suppress(TypeError, ValueError):
        if sparse.issparse(adjacency):
            return summed_entries(adjacency)
        # NumPy would make an array of a NetworkX graph's nodes.
        dense = np.asarray("" if hasattr(adjacency, "adj") else adjacency)
        dense = dense.astype(np.float64) if dense.dtype == object else dense
        if dense.dtype.kind in "biufc" and dense.ndim:
            places, kind = np.nonzero(dense), complex if dense.dtype.kind == "c" else float
            return sparse.coo_array((dense[places].astype(kind), places), dense.shape)
    raise InputError(
        f"expected an adjacency matrix of numbers, not {type_name(adjacency)}. "
        "See read_graph, Graph.from_edges, Graph.from_igraph and Graph.from_networkx."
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
    matrix = _entries(adjacency)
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


def _as_array(edges: Any, has_weights: bool) -> NDArray[Any]:
    """Of shape (m, 2) or (m, 3). An id may be a tuple, which NumPy would take for a further axis."""
    if np.ma.is_masked(edges):
        raise InputError("an id or a weight is masked, and so missing. Drop that edge, or fill it in.")
    if isinstance(edges, np.ndarray) and edges.ndim == 2:
        return np.asarray(edges)
    if isinstance(edges, str | bytes) or not isinstance(edges, Iterable):
        raise InputError(f"{_FORMS} For a file, use read_graph.")
    first, listed = next(iter(edges.values()), None) if isinstance(edges, Mapping) else None, list(edges)
    if isinstance(first, Mapping):  # NetworkX's `edges`, whose third entry is a multigraph's key
        listed = [edge[:2] if isinstance(edge, tuple) else edge for edge in listed]
    elif isinstance(edges, Mapping) and isinstance(first, Real) and not has_weights:  # a Counter of pairs
        listed = [(*edge, weight) if isinstance(edge, tuple) else edge for edge, weight in edges.items()]
    sized = all(hasattr(k, "__len__") and not issubclass(k, str | bytes) for k in set(map(type, listed)))
    if not sized or len(lengths := set(map(len, listed))) > 1:
        raise InputError(_FORMS)
    width, cells = lengths.pop() if lengths else 2, (cell for edge in listed for cell in edge)
    return np.fromiter(cells, dtype=object, count=width * len(listed)).reshape(len(listed), width)


def parts_from_pairs(edges: Any, weights: Any, ids: NDArray[Any] | None) -> GraphParts:
    table = _as_array(edges, weights is not None)
    if not table.size:
        table = np.empty((0, 2), dtype=np.int64)
    if table.shape[1] not in (2, 3):
        raise InputError(_FORMS)
    if table.shape[1] == 3:
        if weights is not None:
            raise InputError("the edges have three columns and `weights=` is given too. Give only one.")
        weights = table[:, 2]
        if isinstance(weights[0], Mapping):  # NetworkX's `edges(data=True)`
            weights = [data.get("weight", 1) if isinstance(data, Mapping) else data for data in weights]
    values = checked_weights(weights, len(table), "Give pairs alone to ignore them.")
    if ids is not None:
        index = IdIndex(ids)
        return parts_from_rows(ids, index.rows(table[:, 0]), index.rows(table[:, 1]), values)
    if not len(table):
        raise InputError("there are no edges. Give at least one, or name the nodes in `ids=`.")
    ends = as_ids(table[:, :2].ravel())
    ids, (sources, targets) = number_ids([ends[0::2], ends[1::2]])
    return parts_from_rows(ids, sources, targets, values)
