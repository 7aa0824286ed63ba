"""The search that reads every row, and the widths that it keeps for one policy."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.posterior import TRAIL, Factor
from sparsebandit.bandit.search.features import Features
from sparsebandit.bandit.search.query import Query
from sparsebandit.kernels import _scan, _shortlist, _widths
from sparsebandit.kernels._exact import Terms
from sparsebandit.kernels._simd import LANES
from sparsebandit.kernels._threads import split

# Less than this many numbers are read sooner than a thread wakes.
_GRAIN = 500_000

_IN_ORDER = np.empty(0, dtype=np.int32)
_NO_VARIANCES = np.empty(0)
_EVERY_ROW = np.empty(0, dtype=np.uint64)


@dataclass
class _Kept:
    """Bounds on every row's variance after `count` updates of `factor`."""

    variances: NDArray[np.float64]
    factor: Factor | None = None
    count: int = 0

    def follows(self, factor: Factor) -> bool:
        return self.factor is factor and self.count >= factor.oldest


class Scan:
    def __init__(self, features: Features) -> None:
        self._features = features
        self._real: _Kept | None = None
        self._narrowed: _Kept | None = None
        self.passes = 0.0
        """What the last search cost, in passes over the matrix."""

    def best(
        self, query: Query, terms: Terms, among: NDArray[np.int64] | None, real: Factor, factor: Factor
    ) -> int:
        """`factor` gives the widths: `real`, or a branch of it with the pending picks."""
        self.passes = 0.0
        if terms.exploration:
            bounds = self._sweep(terms, self._kept_for(terms, real, factor))
        elif (prepared := self._features.passes.take(query)) is not None:
            bounds = self._bounds(*prepared, _NO_VARIANCES)
            _scan.bound_tiles(0, len(bounds.tops), terms, bounds)
            self.passes = 0.3
        else:
            bounds = self._sweep(terms, None)
        allowed = _EVERY_ROW
        if among is not None:
            allowed = np.zeros(len(bounds.tops), dtype=np.uint64)
            _shortlist.mark(allowed, among)
        return _scan.choose(terms, bounds, allowed)

    def _bounds(self, products: NDArray[np.float32], length: float, variances: NDArray) -> _scan.Bounds:
        tops = np.empty(-(-len(products) // LANES))
        return _scan.Bounds(products, length, self._features.slack, variances, tops)

    def _sweep(self, terms: Terms, kept: _Kept | None) -> _scan.Bounds:
        count, dimension = terms.matrix.shape
        unit = np.empty(dimension, dtype=np.float32)
        length = _widths.normalise(terms.theta, unit)
        updates, weights, variances = np.empty((0, dimension), dtype=np.float32), np.empty(0), _NO_VARIANCES
        if kept is not None and (factor := kept.factor) is not None:
            updates, weights = _widths.directions(factor.watch(), kept.count, factor.count)
            variances = kept.variances
            kept.factor = None  # until the pass is whole: an interrupt must not leave an update half applied
        bounds = self._bounds(self._features.scratch().ravel()[:count], length, variances)
        strides, grain = -(-count // _scan.STRIDE), 1 + _GRAIN // (_scan.STRIDE * dimension)
        split(_scan.sweep, strides, terms, bounds, unit, updates, weights, grain=grain)
        if kept is not None and factor is not None:
            kept.factor, kept.count = factor, factor.count
        self.passes += 1 + len(updates) / 5
        return bounds

    def _kept_for(self, terms: Terms, real: Factor, factor: Factor) -> _Kept:
        """Variances that the factor's trail brings up to date.

        Those under pending picks are kept apart, since the picks are later taken back.
        """
        self._real = self._real or _Kept(np.empty(len(terms.matrix)))
        if factor is real:
            return self._catch_up(self._real, real)
        narrowed = self._narrowed = self._narrowed or _Kept(np.empty(len(terms.matrix)))
        if not narrowed.follows(factor) and factor.count - real.count <= TRAIL:
            if self._catch_up(self._real, real).count < real.count:
                self._sweep(terms, self._real)
            narrowed.factor = None
            narrowed.variances[:] = self._real.variances
            narrowed.factor, narrowed.count = factor, real.count
        return self._catch_up(narrowed, factor)

    def _catch_up(self, kept: _Kept, factor: Factor) -> _Kept:
        """Measure the variances anew if the trail does not reach back to them."""
        if not kept.follows(factor):
            matrix = self._features.matrix
            inverse = _widths.invert(factor.array, self._features.slack)
            kept.factor = None
            split(_widths.measure, len(matrix), matrix, _IN_ORDER, inverse, kept.variances, grain=1024)
            kept.factor, kept.count = factor, factor.count
            self.passes += matrix.shape[1] / 16
        return kept
