"""One policy's search."""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.bandit.search.features import Features
from sparsebandit.bandit.search.query import Field, Query
from sparsebandit.kernels import _exact


class Search:
    def __init__(self, features: Features, kind: str, prior: NDArray[np.float64] | None = None) -> None:
        self.features = features
        self._prior = np.empty(0) if prior is None else prior

    def prepare(self, queries: list[Query]) -> None:
        self.features.prepare(queries)

    def best(self, query: Query, field: Field, posterior: GaussianPosterior) -> int:
        factor = posterior.narrowed() if query.exploration else posterior.real
        slots = field.adjustments
        terms = _exact.Terms(
            self.features.matrix,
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
        among = np.arange(len(self.features.matrix)) if field.among is None else field.among
        return _exact.best_of(terms, among)
