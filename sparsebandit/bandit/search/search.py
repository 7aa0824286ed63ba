"""One policy's search: it takes the cheapest way to an answer that all ways share."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.bandit.search.features import Features
from sparsebandit.bandit.search.pruned import Pruned
from sparsebandit.bandit.search.query import Field, Query
from sparsebandit.bandit.search.scan import Scan
from sparsebandit.errors import InputError
from sparsebandit.kernels import _exact

_KINDS = ("auto", "scan", "index")


class Search:
    def __init__(self, features: Features, kind: str, prior: NDArray[np.float64] | None = None) -> None:
        if kind not in _KINDS:
            raise InputError(f"search must be 'auto', 'scan' or 'index', not {kind!r}.")
        if prior is not None and prior.shape != features.matrix.shape[:1]:
            raise ValueError(f"the prior has shape {prior.shape}, for {len(features.matrix)} rows")
        self.features = features
        self._kind = kind
        self._prior = np.ascontiguousarray(() if prior is None else prior, dtype=np.float64).view()
        self._prior.flags.writeable = False
        self._shared_prior = prior
        self._scan: Scan | None = None
        self._pruned: Pruned | None = None

    def prepare(self, queries: Sequence[Query]) -> None:
        """See `Features.prepare`."""
        self.features.prepare(queries)

    def best(self, query: Query, field: Field, posterior: GaussianPosterior) -> int:
        """The open row with the best score, or -1 if none is open."""
        matrix, among, slots = self.features.matrix, field.among, field.adjustments
        if query.theta.shape != matrix.shape[1:] or not query.exploration >= 0:
            raise ValueError(f"a query needs {matrix.shape[1]} coefficients and an exploration of 0 or more")
        real = factor = posterior.real
        if query.exploration:
            real.watch()
            factor = posterior.narrowed()
        terms = _exact.Terms(
            matrix,
            query.theta,
            float(query.exploration),
            factor.array,
            factor.diagonal,
            float(query.boost),
            self._prior,
            float(query.prior_weight) if len(self._prior) else 0.0,
            query.tie_key,
            slots.table,
            slots.size,
            slots.rows,
            slots.gain,
            slots.offset,
            slots.spread,
            slots.closed,
        )
        # Scoring one row exactly takes as long as scanning about this many.
        exact_cost = 8 + (matrix.shape[1] if query.exploration else 0)
        if among is not None and len(among) * exact_cost <= len(matrix):
            return _exact.best_of(terms, among)
        if math.isnan(self.features.slack):
            return _exact.best_of(terms, np.arange(len(matrix)) if among is None else among)
        features, kind = self.features, self._kind
        if self._pruned is None and (
            kind == "index" or (kind == "auto" and (features.index or features.worth_indexing()))
        ):
            self._pruned, self._scan = Pruned(features, features.build_index(), self._shared_prior), None
        if self._pruned is not None:
            return self._pruned.best(terms, field, real, factor)
        self._scan = self._scan or Scan(features)
        row = self._scan.best(query, terms, among, real, factor)
        if kind == "auto":
            features.scanned(self._scan.passes)
        return row
