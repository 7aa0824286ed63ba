"""The last steps on a finished (n, k) array of vectors. None needs a compiled kernel."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Doubles = NDArray[np.float64]

ROWS = 2048  # at a time: float32 sums drift over more than this
PIECE_ROWS = 1 << 17  # that travel together on a cluster


def _by_chunks(work: Callable[[slice], Any], n: int, threads: int) -> Any:
    """The float64 sum of `work` on each few rows, with the same rounding on any threads."""

    def some(first: int) -> Any:
        chunks = range(first, min(first + 8 * ROWS, n), ROWS)
        return sum(np.float64(1) * work(slice(row, row + ROWS)) for row in chunks)

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(some, range(0, n, 8 * ROWS)))


def overlaps(vectors: Vectors, threads: int = 1) -> Doubles:
    """V'V"""
    return _by_chunks(lambda rows: vectors[rows].T @ vectors[rows], len(vectors), threads)


def sign_weights(n: int) -> Vectors:
    """A fixed, positive, random vector, with which each column of a basis has a positive product.

    Thompson sampling's picks depend on the signs.
    The usual rule, a positive largest entry, is left to rounding on any graph with a mirror symmetry.
    """
    return np.random.default_rng(0).random(n, dtype=np.float32)


def fix_signs(vectors: Vectors, threads: int = 1) -> None:
    weights = sign_weights(len(vectors))
    products = _by_chunks(lambda rows: weights[rows] @ vectors[rows], len(vectors), threads)
    signs = np.where(products < 0, -1, 1).astype(vectors.dtype)
    _by_chunks(lambda rows: len(np.multiply(vectors[rows], signs, out=vectors[rows])), len(vectors), threads)
