"""The last steps on a finished (n, k) array of vectors. None needs a compiled kernel."""

import numpy as np
from numpy.typing import NDArray

ROWS = 2048  # at a time: float32 sums drift over more than this
PIECE_ROWS = 1 << 17  # that travel together on a cluster


def overlaps(vectors: NDArray[np.float32]) -> NDArray[np.float64]:
    """V'V"""
    total = np.zeros((vectors.shape[1],) * 2)
    for first in range(0, len(vectors), ROWS):
        chunk = vectors[first : first + ROWS]
        total += chunk.T @ chunk
    return total


def sign_weights(n: int) -> NDArray[np.float32]:
    """A fixed, positive, random vector, with which each column of a basis has a positive product.

    Thompson sampling's picks depend on the signs.
    The usual rule, a positive largest entry, is left to rounding on any graph with a mirror symmetry.
    """
    return np.random.default_rng(0).random(n, dtype=np.float32)


def fix_signs(vectors: NDArray[np.float32]) -> None:
    weights, products = sign_weights(len(vectors)), np.zeros(vectors.shape[1])
    for first in range(0, len(vectors), ROWS):
        products += weights[first : first + ROWS] @ vectors[first : first + ROWS]
    vectors *= np.where(products < 0, -1, 1).astype(vectors.dtype)
