"""The feature matrix, and what all searches over it share."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.search.index import Index
from sparsebandit.bandit.search.passes import SharedPasses
from sparsebandit.bandit.search.query import Query
from sparsebandit.kernels import _scan, _widths
from sparsebandit.kernels._simd import LANES
from sparsebandit.kernels._threads import split

# With fewer numbers than this, a scan takes no longer than the rest of a step.
_SMALLEST_INDEXED = 2_000_000
# What the index costs: this many scans to build, and as long as reading that many numbers to load its code.
_BUILD_SCANS = 40
_LOAD_NUMBERS = 300_000_000


class Features:
    """`matrix` is float32 of shape (n, d), and must not change. Its first `smooth` columns (by default all)
    are alike on nearby nodes; saying so changes only the speed."""

    def __init__(self, matrix: NDArray[np.float32], smooth: int | None = None) -> None:
        self.matrix = np.ascontiguousarray(matrix, dtype=np.float32).view()
        self.matrix.flags.writeable = False
        self.smooth = self.matrix.shape[1] if smooth is None else min(smooth, self.matrix.shape[1])
        self.passes = SharedPasses(self.matrix)
        self.index: Index | None = None
        self._local = threading.local()
        self._building = threading.Lock()
        self._scanned = 0.0
        self._expected = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, (self.matrix, self.smooth)

    def expect(self, steps: int) -> None:
        """A hint that this many searches are coming."""
        self._expected = steps

    def scanned(self, passes: float) -> None:
        """Count a search that the index would have sped up."""
        self._scanned += passes
        self._expected -= 1

    def worth_indexing(self) -> bool:
        """Whether the searches announced will repay the build, or those so far already would have.

        Without a hint, that never costs more than twice what the best choice in hindsight would.
        """
        if self.matrix.size < _SMALLEST_INDEXED or len(self.matrix) >= 2**31:
            return False
        cost = _BUILD_SCANS + _LOAD_NUMBERS / self.matrix.size
        return self._scanned >= cost or self._expected >= 2 * cost

    def build_index(self) -> Index:
        with self._building:
            self.index = self.index or Index(self.matrix, self.smooth)
            return self.index

    def prepare(self, queries: Sequence[Query]) -> None:
        """A hint that these very objects, of any policies, are searched for next, in order and unchanged."""
        self.passes.announce(queries)

    @cached_property
    def slack(self) -> float:
        """Bounds the error in a row's float32 product with a unit vector. NaN where float32 cannot be
        trusted: the rows are not finite, or so long or short that their squares leave its range."""
        longest = np.max(split(_scan.longest_row, len(self.matrix), self.matrix, grain=10_000))
        return _widths.round_off(self.matrix.shape[1]) * float(longest) if 1e-10 < longest < 1e10 else np.nan

    def scratch(self) -> NDArray[np.float32]:
        """A number per row, in tiles, for this thread to use within one search."""
        if not hasattr(self._local, "products"):
            self._local.products = np.empty((-(-len(self.matrix) // LANES), LANES), dtype=np.float32)
        return self._local.products
