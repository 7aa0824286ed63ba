"""One policy's search for the row with the best score: by a scan, or through an index once that pays."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.core import ClosedRows
from sparsebandit.bandit.posterior import Design, GaussianPosterior
from sparsebandit.bandit.rules import Query
from sparsebandit.bandit.search import descent, scoring
from sparsebandit.bandit.search.descent import descend, first_widths, follow_changes, new_bounds, rebased
from sparsebandit.bandit.search.index import TILE, Index, build_index
from sparsebandit.bandit.search.scoring import ROW, SCORE, UP, Request, Terms
from sparsebandit.errors import InputError
from sparsebandit.kernels.runtime.threads import split
from sparsebandit.resources import single_blas_thread

_SMALLEST_INDEXED = 2_000_000  # numbers in the design; fewer are scanned sooner than the index compiles
_BUILD_COST = 50  # in scans
_THREAD_SHARE = 500_000  # numbers: a thread with fewer to read costs more than it saves
_REFERENCE_COST = 30  # readings of all tiles; a new reference takes as long as about 4
_WIDEST = 1e30
_EVERY_ROW, _NONE = np.zeros(0, np.int64), np.zeros(0)


class Search:
    """Without `repeat`, every row that has a reward must be closed."""

    def __init__(
        self, design: Design, kind: str, closed: ClosedRows, repeat: bool, costs: Values | None = None
    ) -> None:
        if not isinstance(kind, str) or kind not in ("auto", "scan", "index"):
            raise InputError(f"search must be 'auto', 'scan' or 'index', not {kind!r}.")
        n, d = design.shape
        self._design = design
        self._kind = "scan" if kind == "auto" and (n * d < _SMALLEST_INDEXED or d < 8) else kind
        self._closed, self._repeat, self._costs = closed, repeat, _NONE if costs is None else costs
        self._last = 0  # the latest winner
        self._bounds: descent.Bounds  # once this search uses the index
        self._read = 0  # tiles, since the reference was last set
        self._places = np.zeros(0, np.int32)  # the index's, once this search uses it
        self._offsets: Values | None = None  # those that the bounds are of
        self._lower, self._reach, self._widths = np.zeros((0, 0)), _NONE, np.zeros(0, np.float32)
        self._measured: tuple[GaussianPosterior, int] | None = None

    def expect(self, steps: int) -> None:
        """A hint that this many searches are coming."""
        self._design.expected_scans = max(steps, self._design.expected_scans)

    def best(
        self, query: Query, posterior: GaussianPosterior, terms: Terms, among: Rows | None, price: float = 0.0
    ) -> tuple[int, float]:
        """The open row of `among` (None for all) with the best score, and that score."""
        (n, d), features = self._design.shape, self._design.features
        theta = np.ascontiguousarray(query.theta, np.float64)
        if theta.shape != (d,) or len(posterior.factor) != d or len(terms.offsets) not in (0, n):
            raise ValueError(f"a search needs {d} coefficients, and {n} offsets or none")
        if not (query.exploration >= 0 and query.boost >= 0):
            raise ValueError("a search needs an exploration and a boost of 0 or more")
        index = self._index() if among is None else None
        if index is not None:
            self._update_bounds(index, terms, posterior)
        if query.exploration:
            self._follow(posterior)
        weights = float(query.exploration), float(query.boost), float(price)
        widths: tuple[Any, ...] = self._lower, self._reach, self._widths, self._places
        request = Request(theta, int(query.tie_key), *weights, self._costs, self._closed.bits, *widths)
        if index is None:
            rows, count = (_EVERY_ROW, n) if among is None else (among, len(among))
            leader, *others = split(self._scan, count, rows, terms, request, grain=1 + _THREAD_SHARE // d)
            for other in others:
                if other[ROW] >= 0:
                    scoring.enter(leader, request.key, other[ROW], other[SCORE])
        else:  # on one thread: waking another takes as long as it would save
            leader, read = descend(index, self._bounds, features, terms, request, self._last, self._repeat)
            self._read += read
        if leader[ROW] < 0:
            raise InputError("no node has a score that is a number. Check the model's features and the rule.")
        self._last = int(leader[ROW])
        return self._last, leader.item(SCORE)

    def _scan(self, start: int, stop: int, rows: Rows, terms: Terms, request: Request) -> Values:
        features, leader = self._design.features, scoring.NO_LEADER.copy()
        scratch = scoring.new_scratch(features, request.theta, len(request.lower))
        scoring.score_rows(start, stop, rows, features, terms, request, scratch, leader, False)
        return leader

    def _index(self) -> Index | None:
        design = self._design
        if self._kind == "scan":
            return None
        if design.index is None:
            design.scans += 1
            if self._kind == "index" or max(design.scans, design.expected_scans) > _BUILD_COST:
                design.index = build_index(design)
        return design.index

    def _update_bounds(self, index: Index, terms: Terms, posterior: GaussianPosterior) -> None:
        """For what the descent cannot know: new offsets, and rows that are open again.

        A reference costs a pass over the design, so it is taken only once reading tiles has cost more.
        """
        if not len(self._places):
            self._bounds, self._places, self._measured = new_bounds(index, self._costs), index.places, None
        bounds, offsets, due = self._bounds, terms.offsets, self._read / len(index.rows) / _REFERENCE_COST
        if due > 1 or offsets is not self._offsets or terms.changes[0, 0] == len(terms.changes) - 1:
            self._offsets, reference = None, posterior.mean() * (due > 1 / 2)  # None if it is interrupted
            self._bounds = bounds = rebased(index, bounds, self._design.features, offsets, reference)
            self._offsets, self._read, terms.changes[0, 0] = offsets, self._read * (due <= 1 / 2), 0
        elif terms.changes[0, 0]:
            follow_changes(index.places, index.parents, bounds, terms.changes)
        while self._closed.reopened:
            place = index.places[row := self._closed.reopened.pop()]
            boxes = [place // TILE, index.parents[place // TILE]]
            base = self._design.rows(row) @ bounds.reference + (offsets[row] if len(offsets) else 0.0)
            with np.errstate(over="ignore"):
                bounds.bases[place] = np.nextafter(np.float32(base / bounds.scale), np.inf)
            bounds.box_bases[boxes] = np.maximum(bounds.box_bases[boxes], bounds.bases[place])
            if self._measured is not None and self._widths[place] == 0:
                bounds.box_widths[boxes] = self._widths[place] = _WIDEST

    def _follow(self, posterior: GaussianPosterior) -> None:
        """Take the posterior's factor. If it may have widened, so may the stored widths."""
        factor, d = posterior.narrowed(), len(posterior.factor)
        if self._measured != (posterior, posterior.widenings):
            with single_blas_thread():
                inverse = lapack.dtrtri(factor[:, :d])[0]  # the width of x is the length of x' R^-1
                deviations = np.sqrt((inverse**2).sum(axis=1))
                self._reach = UP * deviations * _spectral_norm(inverse / deviations[:, None])
                if self._measured is not None:
                    self._widen(max(1.0, _spectral_norm(self._lower[:d, :d].T @ inverse)))
                elif len(self._places):
                    self._widths = first_widths(self._design.index, self._bounds, inverse, self._reach)
                else:
                    self._widths = np.full(self._design.shape[0], np.inf, np.float32)
            self._lower, self._measured = np.eye(d + d % 2), (posterior, posterior.widenings)
        self._lower[:d, :d] = factor[:, :d].T

    def _widen(self, growth: float) -> None:
        for widths in (self._widths, self._bounds.box_widths) if len(self._places) else (self._widths,):
            with np.errstate(over="ignore"):
                widths *= np.float32(min(UP * growth, _WIDEST))
            np.minimum(widths, _WIDEST, out=widths)


def _spectral_norm(matrix: Values) -> float:
    return float(np.linalg.eigvalsh(matrix @ matrix.T)[-1]) ** 0.5
