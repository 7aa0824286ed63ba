"""Finds each point's nearest others: by SciPy's k-d tree in few dimensions, and by Faiss in many."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from sparsebandit import progress
from sparsebandit.errors import LimitError
from sparsebandit.kernels.runtime.threads import thread_count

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
