"""Finds each point's nearest others: by SciPy's k-d tree in few dimensions, and by Faiss in many."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from sparsebandit import progress
from sparsebandit.errors import LimitError
from sparsebandit.kernels.runtime.threads import thread_count

_TREE_WORK = 3e8  # n² d, at which a tree that prunes nothing is still quick
_FEW_POINTS = 20_000
_MOST_WORK = 1e14  # n² d, at which comparing every pair takes about an hour
_MOST_SPARSE_POINTS = 500_000
_SAMPLE = 500
_RECALL = 0.98
_BLOCK_WORK = 2e10  # about a second's multiplications, after which Ctrl-C is heard

Query = Callable[[Any], NDArray[Any]]
"""From rows (a slice or an array) to the rows of their nearest points, nearest first."""


def search(
    points: NDArray[np.float64], count: int, exact: bool, seed: int
) -> tuple[NDArray[np.int32], str, float]:
    """For distinct `points` (n, d): the rows (n, count) of their nearest others, the method, its recall."""
    n, dimensions = points.shape
    if count == 0 or dimensions <= (12 if n <= _FEW_POINTS else 6) or n * n * dimensions <= _TREE_WORK:
        return _by_tree(points, count)

    with ThreadPoolExecutor(1, initializer=_set_threads, initargs=(thread_count(),)) as pool:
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
        return np.argpartition(distances, count, axis=1)[:, : count + 1]

    return _in_blocks(nearest, n, count, max(1, min(n // 50, 4_000_000 // n)))


def _set_threads(threads: int) -> None:
    import faiss

    faiss.omp_set_num_threads(threads)


def _by_faiss(
    points: NDArray[np.float64], count: int, exact: bool, seed: int, apart: Callable[..., Any]
) -> tuple[NDArray[np.int32], str, float]:
    """`apart(function, *arguments)` makes a call on a thread that lasts only as long as this search.

    OpenMP keeps a team for each thread that has used it. A forked process inherits the record of the team
    but not its threads, and would wait for them for ever.
    """
    import faiss

    n, dimensions = points.shape
    work = n * n * dimensions
    rng = np.random.default_rng(seed)
    # Faiss works in float32, where a large common offset would swamp the differences.
    centred = points - np.median(points[:: max(1, n // 1000)], axis=0)
    single = np.ascontiguousarray(centred / np.abs(centred).max(), dtype=np.float32)
    del centred
    # The settings are chosen on one half of the sample, and the recall is reported from the other.
    tuning, held_out = np.array_split(rng.choice(n, min(n, 2 * _SAMPLE), replace=False), 2)
    flat = faiss.IndexFlatL2(dimensions)
    apart(flat.add, single)
    truth = _true_distances(points, tuning, count)

    def nearest(index: Any, rows: Any) -> NDArray[Any]:
        return apart(index.search, single[rows], count + 1)[1]

    def recall_of(index: Any) -> float:
        return _recall(points, tuning, _others(nearest(index, tuning), tuning), truth)

    index: Any = flat
    method = "exhaustive"
    if not exact and n > _FEW_POINTS:
        lists = apart(_inverted_lists, single, int(rng.integers(2**31)))
        # A list is read several times slower than the exhaustive search's matrix product runs.
        while lists.nprobe <= lists.nlist / 8 and recall_of(lists) < _RECALL:
            lists.nprobe += max(1, lists.nprobe // 3)
        if lists.nprobe <= lists.nlist / 8:
            index, method = lists, "inverted lists"
    if index is flat and work > _MOST_WORK and not exact:
        raise LimitError(
            f"no index narrows the search among these {n:,} points of {dimensions} dimensions, and comparing "
            "every pair would take an hour or more. Reduce the dimensions, or give `exact=True` to wait."
        )
    share = 1 if index is flat else 4 * index.nprobe / index.nlist
    block = max(256, int(_BLOCK_WORK / (n * dimensions * share)))
    found = _in_blocks(lambda rows: nearest(index, rows), n, count, block)
    if (short := np.flatnonzero((found < 0).any(axis=1))).size:  # their lists held too few points
        found[short] = _others(nearest(flat, short), short)
    recall = _recall(points, held_out, found[held_out], _true_distances(points, held_out, count))
    if recall < (0.999 if index is flat else 0.9):
        # Tight clusters far apart defeat float32, and are what a tree is good at.
        return _by_tree(points, count)
    return found, method, recall


def _by_tree(points: NDArray[np.float64], count: int) -> tuple[NDArray[np.int32], str, float]:
    tree = KDTree(points)
    ranks = list(range(1, count + 2))
    block = 20_000 if points.shape[1] <= 4 else 1000
    found = _in_blocks(
        lambda rows: tree.query(points[rows], ranks, workers=thread_count())[1], len(points), count, block
    )
    return found, "k-d tree", 1.0


def _inverted_lists(single: NDArray[np.float32], seed: int) -> Any:
    import faiss

    n, dimensions = single.shape
    index: Any = faiss.index_factory(dimensions, f"IVF{int(2 * n**0.5)},Flat")
    index.cp.seed = seed
    index.cp.max_points_per_centroid = 64
    index.train(single)
    index.add(single)
    return index


def _in_blocks(query: Query, n: int, count: int, block: int) -> NDArray[np.int32]:
    found = np.empty((n, count), dtype=np.int32)
    with progress.bar("Finding neighbours", n, unit="point") as bar:
        for start in range(0, n, block):
            rows = np.arange(start, min(n, start + block))
            found[rows] = _others(query(rows), rows)
            bar.update(len(rows))
    return found


def _others(found: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Drop each point from its own list, or the list's last entry where rounding has left the point out."""
    drop = found == rows[:, None]
    drop[~drop.any(axis=1), -1] = True
    return found[~drop].reshape(len(rows), -1)


def _squared_distances(points: NDArray[np.float64], row: int, others: NDArray[Any]) -> NDArray[np.float64]:
    return np.square(points[others] - points[row]).sum(axis=1)


def _true_distances(points: NDArray[np.float64], rows: NDArray[Any], count: int) -> NDArray[np.float64]:
    """The squared distance from each of `rows` to its `count`-th nearest other point, in float64."""
    centred = points - points[rows].mean(axis=0)
    halves = 0.5 * np.einsum("ij,ij->i", centred, centred)
    limits = []
    for part in np.array_split(rows, max(1, min(len(rows), len(rows) * len(points) // 10_000_000))):
        for row, closeness in zip(part, centred[part] @ centred.T - halves, strict=True):
            nearest = np.argpartition(closeness, -count - 1)[-count - 1 :]
            limits.append(_squared_distances(points, row, nearest).max())
    return np.array(limits)


def _recall(points: NDArray[np.float64], rows: NDArray[Any], found: NDArray[Any], truth: Any) -> float:
    """Judged by distance, so that any of several equally near points counts."""
    hits = [
        (others >= 0) & (_squared_distances(points, row, others) <= limit * (1 + 1e-6))
        for row, others, limit in zip(rows, found, truth, strict=True)
    ]
    return float(np.mean(hits))
