"""Pairs and triples from a Python caller, as a graph's parts."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.graph.edges import GraphParts, checked_weights, parts_from_rows
from sparsebandit.graph.ids import IdIndex, as_ids
from sparsebandit.graph.numbering import number_by_hashing, number_integers

_FORMS = "edges must all be pairs (id, id), or all be triples (id, id, weight)."


def _listed(edges: Any, has_weights: bool) -> list[Any]:
    if isinstance(edges, str | bytes) or not isinstance(edges, Iterable):
        raise InputError(f"{_FORMS} For a file, use read_graph.")
    first = next(iter(edges.values()), None) if isinstance(edges, Mapping) else None
    if isinstance(first, Mapping):  # NetworkX's `edges`, whose third entry is a multigraph's key
        return [edge[:2] if isinstance(edge, tuple) else edge for edge in edges]
    if (
        isinstance(edges, Mapping) and isinstance(first, Real) and not has_weights
    ):  # such as a Counter of pairs
        return [(*edge, weight) if isinstance(edge, tuple) else edge for edge, weight in edges.items()]
    return list(edges)


def _as_array(edges: Any, has_weights: bool) -> NDArray[Any]:
    """Of shape (m, 2) or (m, 3). An id may be a tuple, which NumPy would take for a further axis."""
    if np.ma.is_masked(edges):
        raise InputError("an id or a weight is masked, and so missing. Drop that edge, or fill it in.")
    if isinstance(edges, np.ndarray) and edges.ndim == 2:
        return np.asarray(edges)
    listed = _listed(edges, has_weights)
    if any(issubclass(kind, str | bytes) or not hasattr(kind, "__len__") for kind in set(map(type, listed))):
        raise InputError(_FORMS)
    if len(lengths := set(map(len, listed))) > 1:
        raise InputError(_FORMS)
    width = lengths.pop() if lengths else 2
    cells = (cell for edge in listed for cell in edge)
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
    if ends.dtype == object:
        import pyarrow as pa

        columns = (pa.chunked_array([ends[side::2]], pa.string()) for side in (0, 1))
        return parts_from_rows(*number_by_hashing(*columns), values)
    return parts_from_rows(*number_integers(ends[0::2], ends[1::2]), values)
