"""The graph that joins each point to its nearest: by a k-d tree in few dimensions, and by Faiss in many."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.spatial import KDTree

from sparsebandit import progress
from sparsebandit.checks import flag, whole_number
from sparsebandit.errors import InputError, LimitError
from sparsebandit.formats.nodes.points import Points, read_points
from sparsebandit.graph.graph import Graph
from sparsebandit.ids import distinct_ids
from sparsebandit.kernels.runtime.threads import thread_count
from sparsebandit.tables.frames import is_frame
from sparsebandit.tables.roles import is_named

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
    metric, scale, seed = metric or "euclidean", flag("scale", scale or False), whole_number("seed", seed)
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


Floats = NDArray[np.float64]
Found = tuple[NDArray[np.int32], str, float]
"""The rows of the nearest, of shape (n, count); the method; and its recall."""

_TREE_WORK = 3e8  # n² d, at which a tree that prunes nothing is still quick
_FEW_POINTS = 20_000
_MOST_WORK = 1e14  # n² d, at which comparing every pair takes about an hour
_MOST_SPARSE_POINTS = 500_000
_SAMPLE = 500
_RECALL = 0.98
_BLOCK_WORK = 2e10  # about a second's multiplications, after which Ctrl-C is heard


def search(points: Floats, count: int, exact: bool, seed: int) -> Found:
    """For distinct `points` (n, d), the `count` nearest others of each."""
    n, dimensions = points.shape
    if count == 0 or dimensions <= (12 if n <= _FEW_POINTS else 6) or n * n * dimensions <= _TREE_WORK:
        return _by_tree(points, count)
    import faiss

    # OpenMP keeps a team for each thread that has used it. A forked process inherits the record of the team
    # but not its threads, and would wait for them for ever. So Faiss runs on a thread that ends here.
    with ThreadPoolExecutor(1, initializer=faiss.omp_set_num_threads, initargs=(thread_count(),)) as pool:
        return _by_faiss(points, count, exact, seed, lambda *call: pool.submit(*call).result())


def search_sparse(points: sparse.csr_array, count: int, cosine: bool, exact: bool) -> NDArray[np.int32]:
    """The rows (n, count) of each sparse point's nearest others, by comparing every pair."""
    n = points.shape[0]
    if n > _MOST_SPARSE_POINTS and not exact:
        raise LimitError(
            f"comparing every pair of {n:,} sparse points would take hours. Reduce their dimensions, or give "
            "`exact=True` to wait."
        )
    squares = points.power(2).sum(axis=1)
    if cosine:
        points, squares = sparse.diags_array(squares**-0.5) @ points, np.ones(n)
    transposed, rng = points.T.tocsr(), np.random.default_rng(0)

    def nearest(rows: NDArray[Any]) -> NDArray[Any]:
        distances = squares - 2 * (points[rows] @ transposed).toarray()
        distances += rng.random(n) * 1e-12 * squares.mean()  # or ties would make hubs of the first rows
        distances[np.arange(len(rows)), rows] = -np.inf
        return _others(np.argpartition(distances, count, axis=1)[:, : count + 1], rows)

    return _in_blocks(nearest, n, count, max(1, min(n // 50, 4_000_000 // n)))


def _by_faiss(points: Floats, count: int, exact: bool, seed: int, apart: Callable[..., Any]) -> Found:
    """`apart(function, *arguments)` makes a call on Faiss's thread."""
    import faiss

    n, dimensions = points.shape
    rng = np.random.default_rng(seed)
    # Faiss works in float32, where a large common offset would swamp the differences.
    centred = points - np.median(points[:: max(1, n // 1000)], axis=0)
    single = np.ascontiguousarray(centred / np.abs(centred).max(), dtype=np.float32)
    del centred
    # The settings are chosen on one half of the sample, and the recall is reported from the other.
    tuning, held_out = np.array_split(rng.choice(n, min(n, 2 * _SAMPLE), replace=False), 2)
    flat = faiss.IndexFlatL2(dimensions)
    apart(flat.add, single)

    def nearest(index: Any, rows: Any) -> NDArray[Any]:
        return _others(apart(index.search, single[rows], count + 1)[1], rows)

    index: Any = flat
    if not exact and n > _FEW_POINTS:
        lists: Any = faiss.index_factory(dimensions, f"IVF{int(2 * n**0.5)},Flat")
        lists.cp.seed, lists.cp.max_points_per_centroid = int(rng.integers(2**31)), 64
        apart(lists.train, single)
        apart(lists.add, single)
        recall_of = _recall_meter(points, tuning, count)
        # A list is read several times slower than the exhaustive search's matrix product runs.
        while lists.nprobe <= lists.nlist / 8 and recall_of(nearest(lists, tuning)) < _RECALL:
            lists.nprobe += max(1, lists.nprobe // 3)
        index = lists if lists.nprobe <= lists.nlist / 8 else flat
    if index is flat and n * n * dimensions > _MOST_WORK and not exact:
        raise LimitError(
            f"no index narrows the search among these {n:,} points of {dimensions} dimensions, and comparing "
            "every pair would take an hour or more. Reduce the dimensions, or give `exact=True` to wait."
        )
    share = 1 if index is flat else 4 * index.nprobe / index.nlist
    block = max(256, int(_BLOCK_WORK / (n * dimensions * share)))
    found = _in_blocks(lambda rows: nearest(index, rows), n, count, block)
    if (short := np.flatnonzero((found < 0).any(axis=1))).size:  # their lists held too few points
        found[short] = nearest(flat, short)
    recall = _recall_meter(points, held_out, count)(found[held_out])
    if recall < (0.999 if index is flat else 0.9):
        # Tight clusters far apart defeat float32, and are what a tree is good at.
        return _by_tree(points, count)
    return found, "exhaustive" if index is flat else "inverted lists", recall


def _by_tree(points: Floats, count: int) -> Found:
    query = partial(KDTree(points).query, k=list(range(1, count + 2)), workers=thread_count())
    block = 20_000 if points.shape[1] <= 4 else 1000
    found = _in_blocks(lambda rows: _others(query(points[rows])[1], rows), len(points), count, block)
    return found, "k-d tree", 1.0


def _in_blocks(query: Callable[[Any], NDArray[Any]], n: int, count: int, block: int) -> NDArray[np.int32]:
    found = np.empty((n, count), dtype=np.int32)
    with progress.bar("Finding neighbours", n, unit="point") as bar:
        for start in range(0, n, block):
            rows = np.arange(start, min(n, start + block))
            found[rows] = query(rows)
            bar.update(len(rows))
    return found


def _others(found: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Drop each point from its own list, or the list's last entry where rounding has left the point out."""
    drop = found == rows[:, None]
    drop[~drop.any(axis=1), -1] = True
    return found[~drop].reshape(len(rows), -1)


def _recall_meter(points: Floats, rows: NDArray[Any], count: int) -> Callable[[NDArray[Any]], float]:
    """Of the points found for `rows`, the share that are as near as the true `count` nearest, in float64."""

    def distances(row: int, others: NDArray[Any]) -> Floats:
        return np.where(others < 0, np.inf, np.square(points[others] - points[row]).sum(axis=1))

    centred = points - points[rows].mean(axis=0)
    halves = 0.5 * np.einsum("ij,ij->i", centred, centred)
    limits = []
    for part in np.array_split(rows, max(1, min(len(rows), len(rows) * len(points) // 10_000_000))):
        for row, closeness in zip(part, centred[part] @ centred.T - halves, strict=True):
            limits.append([distances(row, np.argpartition(closeness, -count - 1)[-count - 1 :]).max()])
    return lambda found: float(np.mean([*map(distances, rows, found)] <= np.multiply(limits, 1 + 1e-6)))
