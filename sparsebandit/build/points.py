"""The graph that joins each point to its nearest neighbours."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from sparsebandit.build.nearest_search import search, search_sparse
from sparsebandit.checks import whole_number
from sparsebandit.errors import InputError, LimitError
from sparsebandit.formats.nodes.points import Points, read_points
from sparsebandit.formats.tables.roles import is_named
from sparsebandit.graph.frames import is_frame
from sparsebandit.graph.graph import Graph
from sparsebandit.graph.ids import distinct_ids

_METRICS = ("euclidean", "cosine", "sphere")
_MOST_LINKS = 100_000_000
_MOST_ATTRIBUTES = 100  # more columns are one kind of measurement, such as pixels or the counts of words
_NOT_FINITE = "has a NaN or infinite value. Fill it in or drop it."
_NO_COSINE = "is all zeros, so it has no cosine. Drop it or use another metric."


def nearest_graph(
    points: Any,
    ids: Iterable[Any] | None = None,
    *,
    neighbours: int = 10,
    metric: str | None = None,
    columns: Sequence[str] | None = None,
    scale: bool | None = None,
    exact: bool = False,
    seed: int = 0,
) -> Graph:
    """Join each row of `points` (n, d) to its `neighbours` nearest, by edges of weight 1.

    - `points`: an array, a sparse matrix, or a pandas or polars frame. Of a frame, the numeric columns are
      used, and the ids are a column named like one, a named index, or a first column of text.
    - `ids`: one for each point. By default the rows are numbered from 0.
    - `metric`: "euclidean", "cosine", or "sphere" for rows of (latitude, longitude) in degrees. The default
      is "sphere" for a frame with columns of those names, and else "euclidean".
    - `columns`: those of a frame to use.
    - `scale`: whether to divide each column by its standard deviation. By default that is done for a frame's
      named columns, such as income and age, if one varies over 3 times as much as another.
    - `exact`: without it, many points of many dimensions are searched approximately, aiming at a recall
      of 0.98, with random choices from `seed`.

    Raises `InputError` for a value that is not finite, and `LimitError` past 100 million links.

    ```python
    graph = sb.nearest_graph([[0, 0], [0, 1], [5, 5]], ids=["a", "b", "c"], neighbours=1)
    ```
    """
    if is_frame(points):
        points = read_points(points, columns=columns, row_ids=ids is not None)
    elif columns is not None:
        raise InputError("`columns=` names columns of a frame. Index the array instead.")
    return join_nearest(points, ids, neighbours, metric, scale, exact, seed)[0]


def _in_different_units(values: NDArray[np.float64], names: list[str]) -> bool:
    """Whether a table's columns need a common scale. Axes, such as x and y or pc1 and pc2, share theirs."""
    if not 2 <= len(names) <= _MOST_ATTRIBUTES:
        return False
    spreads = (values / max(np.abs(values).max(), 1e-300)).std(axis=0)
    ratio = spreads.max() / spreads[spreads > 0].min(initial=1)
    if not all(is_named(name, "axis") for name in names):
        return bool(ratio > 3)
    if ratio > 100 and len(names) <= 20:
        raise InputError(
            f"column {names[spreads.argmax()]!r} varies {ratio:,.0f} times as much as another, and would "
            "decide alone. If their units differ, pass `scale=True`. If they share one, pass `scale=False`."
        )
    return False


def join_nearest(
    points: Any, ids: Any, neighbours: int, metric: str | None, scale: bool | None, exact: bool, seed: int
) -> tuple[Graph, dict[str, Any]]:
    """`nearest_graph` for a matrix or for what `read_points` gave, with an account of the search.

    Its `recall` is the share of true neighbours found, and `duplicates` coincide with an earlier point.
    """
    if isinstance(points, Points):
        metric = metric or ("sphere" if points.on_sphere else "euclidean")
        if scale is None and metric == "euclidean":
            scale = _in_different_units(points.values, points.columns)
        points, ids = points.values, points.ids if ids is None else ids
    metric, scale, seed = metric or "euclidean", bool(scale), whole_number("seed", seed)
    vectors = _as_matrix(points)
    n = vectors.shape[0]
    names = np.arange(n) if ids is None else distinct_ids(ids)
    if len(names) != n:
        raise InputError(f"ids must be {n:,} distinct values, one for each point.")
    wanted = min(whole_number("neighbours", neighbours, 1), n - 1)
    if n * wanted > _MOST_LINKS:
        raise LimitError(f"{n:,} points x {wanted:,} links is over {_MOST_LINKS:,}. Use fewer neighbours.")
    if sparse.issparse(vectors):
        if scale or metric not in ("euclidean", "cosine"):
            raise InputError("sparse points take the metric euclidean or cosine, and no `scale=`.")
        _refuse(~np.isfinite(sizes := abs(vectors).sum(axis=1)), names, _NOT_FINITE)
        _refuse((sizes == 0) & (metric == "cosine"), names, _NO_COSINE)
        found = search_sparse(vectors / max(sizes.max(), 1e-300), wanted, metric == "cosine", exact)
        site, method, recall = np.arange(n), "exhaustive", 1.0
    else:
        if scale and metric != "sphere" and np.isfinite(vectors).all():
            vectors = vectors / np.where(spreads := vectors.std(axis=0), spreads, 1)
        vectors = _euclidean(vectors, names, metric)
        # Coincident points are searched once: a heap of them would cost a tree quadratic time.
        as_bytes = np.ascontiguousarray(vectors + 0.0).view(f"V{8 * vectors.shape[1]}").ravel()
        _, first, site = np.unique(as_bytes, return_index=True, return_inverse=True)
        del as_bytes
        found, method, recall = search(vectors[first], min(wanted, len(first) - 1), exact, seed)
    adjacency = sparse.coo_array((np.ones(n * wanted), _links(site, found, wanted)), shape=(n, n))
    account = {"scaled": scale, "metric": metric, "method": method, "recall": recall}
    return Graph(adjacency, names), account | {"duplicates": n - len(found)}


def _as_matrix(points: ArrayLike) -> Any:
    if np.ma.is_masked(points):
        raise InputError("a point has a masked value. Fill it in, or drop the point.")
    try:
        if np.iscomplexobj(points):
            raise TypeError("they are complex")
        vectors: Any = (sparse.csr_array if sparse.issparse(points) else np.asarray)(points, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"points must be a table of numbers, one row a point: {error}") from error
    if vectors.ndim != 2 or vectors.shape[0] < 2 or vectors.shape[1] == 0:
        raise InputError(f"points must have the shape (n, d), with n at least 2, not {vectors.shape}.")
    return vectors


def _refuse(bad: Any, names: NDArray[Any], fault: str) -> None:
    if bad.any():
        raise InputError(f"point {names[bad][:1].tolist()[0]!r} {fault}")


def _euclidean(vectors: NDArray[np.float64], names: NDArray[Any], metric: str) -> NDArray[np.float64]:
    """Vectors of modest size whose Euclidean distances are in the order of the metric's."""
    if metric not in _METRICS:
        raise InputError(f"unknown metric {metric!r}. Choose from {', '.join(_METRICS)}.")
    _refuse(~np.isfinite(vectors).all(axis=1), names, _NOT_FINITE)
    if metric == "sphere":
        if vectors.shape[1] != 2:
            raise InputError(f"the sphere needs two columns, latitude and longitude, not {vectors.shape[1]}.")
        advice = "Give latitude, then longitude, in degrees."
        _refuse(np.abs(vectors[:, 0]) > 90, names, f"has a latitude beyond 90. {advice}")
        _refuse(np.abs(vectors[:, 1]) > 360, names, f"has a longitude beyond 360. {advice}")
        latitude, longitude = np.radians(vectors.T)
        ring = np.cos(latitude)
        return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
    largest = np.abs(vectors).max(axis=1, keepdims=True)
    if metric == "cosine":
        _refuse(largest[:, 0] == 0, names, _NO_COSINE)
        vectors = vectors / largest
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    # A power of two rescales without rounding, so that squares neither overflow nor vanish.
    return np.ldexp(vectors, -np.frexp(largest.max())[1])


def _links(site: NDArray[np.intp], found: NDArray[np.int32], wanted: int) -> tuple[NDArray[Any], ...]:
    """Give each point `wanted` others: first those at its own site, then those at the sites `found`."""
    n = len(site)
    sizes = np.bincount(site).astype(np.int32)
    members = np.argsort(site, kind="stable").astype(np.int32)
    starts = np.cumsum(sizes) - sizes
    if len(sizes) == n:
        return np.repeat(members, wanted), members[found].ravel()
    own = site[members]
    sites = np.column_stack([own, found[own]])
    offered = sizes[sites]
    offered[:, 0] -= 1
    taken = np.clip(wanted - (np.cumsum(offered, axis=1) - offered), 0, offered).ravel()
    within = np.arange(n * wanted) - np.repeat(np.cumsum(taken) - taken, taken)
    target_site = np.repeat(sites.ravel(), taken)
    # Each point starts just after its own place in its site, so that ties make a ring and not a hub.
    place = np.repeat(np.arange(n) - starts[own] + 1, wanted) + within
    return np.repeat(members, wanted), members[starts[target_site] + place % sizes[target_site]]
