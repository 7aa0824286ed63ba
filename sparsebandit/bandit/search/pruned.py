"""The search through the index, and what it keeps for one policy."""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.adjustments import Adjustments
from sparsebandit.bandit.posterior import Factor
from sparsebandit.bandit.search.features import Features
from sparsebandit.bandit.search.index import Index
from sparsebandit.bandit.search.query import Field
from sparsebandit.kernels import _prune, _widths
from sparsebandit.kernels._exact import Terms
from sparsebandit.kernels._simd import LANES, PANEL
from sparsebandit.kernels._threads import split

# Inverting the factor costs as much as replaying this many updates on a few dozen tiles.
_INVERSE_AGE = 8

_NO_PLACES = np.empty(0, dtype=np.int32)
_EVERY_PLACE = np.empty(0, dtype=np.uint64)
_NO_PRIOR = np.empty(0), np.empty((2, 0))
_NO_INVERSE = _widths.Inverse(np.empty((0, 0, PANEL), dtype=np.float32), 0.0, 0.0)
_NO_WIDTHS = _prune.Widths(
    np.empty(0), np.empty(0), np.empty(0, np.int64), 0, np.empty((0, 0), np.float32), np.empty(0), _NO_INVERSE, 0
)


class _Kept:
    """The arrays of a `_prune.Widths`, for as long as one factor lasts."""

    def __init__(self, tiles: int) -> None:
        self.variances = np.zeros(tiles * LANES)
        self.widest = np.empty(tiles)
        self.stamps = np.empty(tiles, dtype=np.int64)
        self.factor: Factor | None = None
        self.inverse, self.inverse_count = _NO_INVERSE, 0

    def invert(self, factor: Factor, slack: float) -> None:
        self.inverse, self.inverse_count = _widths.invert(factor.array, slack), factor.count

    def widths(self, factor: Factor, slack: float) -> _prune.Widths:
        if self.inverse_count < max(factor.oldest, factor.count - _INVERSE_AGE):
            self.invert(factor, slack)
        updates = _widths.directions(factor.watch(), factor.oldest, factor.count)
        return _prune.Widths(
            self.variances, self.widest, self.stamps, factor.count, *updates, self.inverse, self.inverse_count
        )


class Pruned:
    def __init__(self, features: Features, index: Index, prior: NDArray[np.float64] | None) -> None:
        self._features, self._index = features, index
        self._prior = _NO_PRIOR if prior is None else index.arrange(prior)
        self._adjustments: Adjustments | None = None
        self._real: _Kept | None = None
        self._narrowed: _Kept | None = None
        self.counts = np.zeros(3, dtype=np.int64)
        """The work done so far, by `_prune.OPENED`, `MEASURED` and `EXACT`."""

    def best(self, terms: Terms, field: Field, real: Factor, factor: Factor) -> int:
        """`factor` gives the widths: `real`, or a branch of it with the pending picks."""
        index, allowed = self._index, _EVERY_PLACE
        self._place_slots(field.adjustments)
        if field.among is not None:
            allowed = np.zeros(index.count, dtype=np.uint64)
            _prune.mark_places(allowed, index.places, field.among, _NO_PLACES)
        marks = _prune.Marks(self._slot_places, self._adjusted, allowed, *self._prior)
        widths = self._widths(real, factor) if terms.exploration else (_NO_WIDTHS, _NO_WIDTHS)
        # A product passes through the centre, the codes and their errors, each up to twice a row's length.
        slack = 8 * self._features.slack
        return _prune.search(terms, index.tiles, marks, *widths, slack, self._features.scratch(), self.counts)

    def _place_slots(self, slots: Adjustments) -> None:
        if slots is not self._adjustments:
            self._slot_places, self._placed = _NO_PLACES, 0
            self._adjusted = np.zeros(self._index.count, dtype=np.uint64)
            self._adjusted[-1] = 2**LANES - 2 ** (LANES - -len(self._index.places) % LANES)
            self._adjustments = slots
        if slots.size > self._placed:
            if slots.size > len(self._slot_places):
                self._slot_places = np.resize(self._slot_places, len(slots.rows))
            new = slice(self._placed, slots.size)
            _prune.mark_places(self._adjusted, self._index.places, slots.rows[new], self._slot_places[new])
            self._placed = slots.size

    def _widths(self, real: Factor, factor: Factor) -> tuple[_prune.Widths, _prune.Widths]:
        matrix, slack = self._features.matrix, self._features.slack
        kept = self._real = self._real or _Kept(self._index.count)
        if kept.factor is not real:
            kept.factor = None
            kept.invert(real, slack)
            order = self._index.tiles.order
            split(_widths.measure, len(matrix), matrix, order, kept.inverse, kept.variances, grain=1024)
            kept.widest[:] = np.sqrt(kept.variances.reshape(-1, LANES).max(axis=1))
            kept.stamps[:] = real.count
            kept.factor = real
        real_widths = kept.widths(real, slack)
        if factor is real:
            return real_widths, real_widths
        narrowed = self._narrowed = self._narrowed or _Kept(self._index.count)
        if narrowed.factor is not factor:
            narrowed.widest[:], narrowed.stamps[:] = kept.widest, _prune.UNSET
            narrowed.inverse, narrowed.inverse_count = kept.inverse, _prune.UNSET
            narrowed.factor = factor
        return real_widths, narrowed.widths(factor, slack)
