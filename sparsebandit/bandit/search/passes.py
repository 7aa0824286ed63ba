"""Several draws multiplied with the features in one pass over memory."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.search.query import Query
from sparsebandit.kernels import _widths

# Draws in one product. More would gain little, and each holds a number per row.
_TOGETHER = 32
# Fewer are no faster than a pass each.
_FEWEST = 4


class SharedPasses(threading.local):
    """The queries that this thread has announced. A search is exact without them."""

    def __init__(self, matrix: NDArray[np.float32]) -> None:
        self._matrix = matrix
        self.announce([])

    def announce(self, queries: Sequence[Query]) -> None:
        self._waiting = [query for query in queries if not query.exploration]
        self._next = 0
        self._ready: list[tuple[NDArray[np.float32], float]] = []

    def take(self, query: Query) -> tuple[NDArray[np.float32], float] | None:
        """If `query` is the next one announced: every row's product with theta over its length, and that."""
        if self._next == len(self._waiting):
            return None
        if self._waiting[self._next] is not query:
            self.announce([])
            return None
        if not self._ready:
            group = self._waiting[self._next : self._next + _TOGETHER]
            if len(group) < _FEWEST:
                self.announce([])
                return None
            units = np.empty((len(group), self._matrix.shape[1]), dtype=np.float32)
            lengths = [_widths.normalise(each.theta, unit) for each, unit in zip(group, units, strict=True)]
            self._ready = list(zip(units @ self._matrix.T, lengths, strict=True))[::-1]
        self._next += 1
        return self._ready.pop()
