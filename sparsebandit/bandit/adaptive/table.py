"""The common part of a table's results: an exact Gaussian process on its wide, sparse features.

Those features overlap too much to be learned one by one, as a graph's neighbours are, and each result tells
of every row. So a step reads all rows, and the search is given their finished scores.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import linalg, sparse

from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.adaptive import prior
from sparsebandit.bandit.adaptive.graph import SideColumns
from sparsebandit.bandit.adaptive.history import Played
from sparsebandit.bandit.adaptive.prior import FIRST_GROUP, LEVEL, PRIOR_MEAN, Prior, Sample
from sparsebandit.bandit.adaptive.recipe import Recipe
from sparsebandit.bandit.posterior import Design, GaussianPosterior, read_only
from sparsebandit.bandit.search.scoring import Terms
from sparsebandit.bandit.side_information import SideInformation
from sparsebandit.graph.node_features import GroupedFeatures
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.simd import PANEL, add_product, load, store, zeros
from sparsebandit.kernels.runtime.threads import split

_MOST_SAMPLED = 8_000_000  # numbers in the columns that the weights are fitted on
_ROWS_AT_ONCE = 1 << 15


@kernel
def _multiply(start: int, stop: int, rows: Rows, matrix: tuple[Any, ...], panel: Values, out: Values) -> None:
    """out = [matrix[rows], 1] @ panel, which has 16 columns."""
    indptr, indices, values = matrix
    for i in range(start, stop):
        total = add_product(zeros(panel), 1.0, load(panel, len(panel) - 1))
        for place in range(np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])):
            total = add_product(total, values[place], load(panel, indices[place]))
        store(out, i, total)


class TableProcess:
    """It has the methods of `GraphProcess`. Pending rows narrow its variances.

    Observations are held in a Cholesky factor, with any pending picks after them. A refit on more than it can
    hold solves for the mean with all of them, and holds a sample, so its deviations err on the wide side.
    """

    def __init__(self, side: SideInformation, features: GroupedFeatures, recipe: Recipe) -> None:
        given = SideColumns(side, FIRST_GROUP + (count := len(features.factors)))
        self._matrix, self._recipe = features.matrix, recipe
        if given.blocks:
            extra = sparse.csr_array(np.column_stack(given.blocks) * given.scales, dtype=np.float32)
            self._matrix = sparse.hstack([self._matrix, extra], format="csr")
        self._arrays = tuple(map(read_only, (self._matrix.indptr, self._matrix.indices, self._matrix.data)))
        self._groups = np.concatenate([FIRST_GROUP + features.groups, given.groups, [LEVEL]])
        loadings = linalg.block_diag(np.column_stack([np.ones(count), features.factors]), given.loadings)
        self.prior = Prior.of(recipe.table_own, 1.0, np.ones(len(loadings)), loadings)
        self._features, self._sources = features, given.sources
        self.design = Design(np.zeros((side.basis.n_nodes, 1), np.float32))
        self.posterior = GaussianPosterior([1.0])
        widths, self.most_fitted = np.bincount(self._groups), 3 * recipe.most_fitted
        while self.most_fitted * np.minimum(widths, self.most_fitted).sum() > _MOST_SAMPLED:
            self.most_fitted = self.most_fitted * 3 // 4

    def _rows(self, rows: Rows) -> sparse.csr_array:
        """With the constant as their last column."""
        return sparse.hstack([self._matrix[rows], np.ones((len(rows), 1))], format="csr", dtype=np.float64)

    def _product(self, rows: Rows, vectors: Values) -> Values:
        """`_rows(rows) @ vectors`, for up to 16 vectors."""
        panel, out = np.zeros((len(vectors), PANEL)), np.empty((len(rows), PANEL))
        panel[:, : vectors.shape[1]] = vectors
        split(_multiply, len(rows), rows, self._arrays, panel, out, grain=2000)
        return out[:, : vectors.shape[1]]

    def _covariance(self, rows: Rows, others: sparse.csr_array) -> Values:
        panels = (others[at : at + PANEL].toarray() * self._prior for at in range(0, others.shape[0], PANEL))
        return np.hstack([np.zeros((len(rows), 0)), *(self._product(rows, panel.T) for panel in panels)])

    def centre(self, level: float, slope: float, hubs: bool) -> None:
        self._means = level * (self._groups == LEVEL) + slope * (self._groups == PRIOR_MEAN)

    def sample(self, rows: Rows) -> Sample:
        matrix = self._rows(rows).tocsc()
        used = np.flatnonzero(np.diff(matrix.indptr))
        wide = np.flatnonzero(np.bincount(self._groups[used]) > len(rows))
        narrow = used[~np.isin(self._groups[used], wide)]
        columns = [matrix[:, narrow].toarray()]
        for group in wide:
            part = matrix[:, used[self._groups[used] == group]]
            common = np.diff(part.indptr) > len(rows) // 16  # BLAS is quicker on these
            dense, rest = part[:, common].toarray(), part[:, ~common]
            columns.append(prior.square_root(dense @ dense.T + (rest @ rest.T).toarray()))
        groups = np.append(self._groups[narrow], np.repeat(wide, len(rows)))
        return Sample(matrix @ self._means, np.column_stack(columns), groups)

    def reset(self, variances: Values, played: Played, noise: Values, slots: Any, tally: Any) -> None:
        self._prior, self._start = variances[self._groups], self._means
        self._pending_noise = variances[prior.OWN] + variances[prior.NOISE]
        self._held, self._lower, self._whitened = np.zeros(0, np.int64), np.zeros((0, 0)), np.zeros(0)
        self._variances: dict[int, Values] = {}  # of every row, after so many of those held
        self._estimates: Values | None = None
        self._all_means: Values | None = None
        count, most = len(played.rows), self._recipe.most_exact
        chosen = np.arange(count) if count <= most else np.arange(most) * count // most
        if count:
            self.observe(played.rows[chosen], np.array([played.means[chosen], noise[chosen]]), slots, tally)
        if count > most:
            from scipy.sparse.linalg import lsqr

            matrix, roots = self._rows(played.rows), np.sqrt(self._prior)
            residuals = (played.means - matrix @ self._means) * noise**-0.5
            scaled = sparse.diags_array(noise**-0.5) @ matrix @ sparse.diags_array(roots)
            self._start = self._means + roots * lsqr(scaled, residuals, damp=1.0, iter_lim=300)[0]
            self._whitened[:] = 0.0

    def _solve(self, values: Values, trans: str = "N") -> Values:
        """With the factor of the first `len(values)` held rows, or with its transpose."""
        lower = self._lower[: len(values), : len(values)]
        return linalg.solve_triangular(lower, values, trans, lower=True, check_finite=False)

    def _hold(self, rows: Rows, noise: Values) -> tuple[Values, Any]:
        """Extend the factor. Returns its new rows, in their old and their new columns."""
        first, self._held = len(self._held), np.append(self._held, rows)
        covariance = self._covariance(self._held, self._rows(rows))
        old, own = self._solve(covariance[:first]).T, covariance[first:]
        new = np.linalg.cholesky(own + np.diag(noise + 1e-10 * own.diagonal()) - old @ old.T)
        self._lower = np.block([[self._lower, np.zeros((first, len(rows)))], [old, new]])
        return old, new

    def _keep(self, count: int) -> None:
        self._held, self._lower = self._held[:count], self._lower[:count, :count]
        self._variances = {known: values for known, values in self._variances.items() if known <= count}

    def observe(self, rows: Rows, observations: Values, slots: Any, tally: Any) -> None:
        self._keep(len(self._whitened))
        old, new = self._hold(rows, observations[1])
        residuals = observations[0] - self._product(rows, self._start[:, None])[:, 0] - old @ self._whitened
        whitened = linalg.solve_triangular(new, residuals, lower=True)
        self._whitened, self._estimates, self._all_means = np.append(self._whitened, whitened), None, None
        first = np.unique(rows, return_index=True)[1]
        first = first[tally["variance"][slots[rows[first]]] == 0]
        tally["forecast"][slots[rows[first]]] = (observations[0] - whitened * new.diagonal())[first]
        tally["variance"][slots[rows[first]]] = (new.diagonal() ** 2 - observations[1])[first].clip(1e-12)

    def _expect(self, pending: Collection[int]) -> None:
        """Hold the first of these rows after the observations, and no others."""
        known = len(self._whitened)
        rows = np.fromiter(pending, np.int64, min(len(pending), self._recipe.most_exact))
        shorter = min(len(rows), len(self._held) - known)
        same = np.append(rows[:shorter] == self._held[known : known + shorter], False).argmin()
        self._keep(known + int(same))
        if same < len(rows):
            self._hold(rows[same:], np.full(len(rows) - same, self._pending_noise))

    def _narrow(self, rows: Rows, variances: Values, start: int, stop: int) -> Values:
        """Take off what the held rows from `start` to `stop` explain."""
        held, weights = self._rows(self._held[:stop]).T, self._solve(np.eye(stop, stop - start, -start), "T")
        for at in range(0, stop - start, PANEL):
            directions = held @ weights[:, at : at + PANEL] * self._prior[:, None]
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                explained = self._product(rows[(part := slice(first, first + _ROWS_AT_ONCE))], directions)
                variances[part] -= np.einsum("ij,ij->i", explained, explained)
        return variances

    def _prior_variances(self, rows: Rows) -> Values:
        parts = np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)
        squares = (self._matrix[part].astype(np.float64).power(2) for part in parts)
        return np.concatenate([part @ self._prior[:-1] for part in squares]) + self._prior[-1]

    def offsets(self, boost: float, pending: Collection[int]) -> Terms:
        rows = np.arange(self.design.shape[0])
        if self._all_means is None:
            self._all_means = self.means(rows)
        if not boost:
            return Terms(self._all_means)
        self._expect(pending)
        known, held = len(self._whitened), len(self._held)
        self._variances = self._variances or {0: self._prior_variances(rows)}
        for stop in (known, held):
            if (start := max(self._variances)) < stop:
                self._variances[stop] = self._narrow(rows, self._variances[start].copy(), start, stop)
        self._variances = {count: self._variances[count] for count in (known, held)}
        return Terms(self._all_means + boost * np.sqrt(np.maximum(self._variances[held], 0.0)))

    def _coefficients(self) -> Values:
        if self._estimates is None:
            held, alpha = self._rows(self._held[: len(self._whitened)]), self._solve(self._whitened, "T")
            self._estimates = self._start + self._prior * (held.T @ alpha)
        return self._estimates

    def means(self, rows: Rows) -> Values:
        parts, coefficients = np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE), self._coefficients()
        return np.concatenate([self._product(part, coefficients[:, None])[:, 0].copy() for part in parts])

    def variances(self, rows: Rows, pending: Collection[int]) -> Values:
        self._expect(pending)
        covariance = self._prior_variances(rows)
        if len(rows) < len(self._held):
            covariance -= (self._solve(self._covariance(self._held, self._rows(rows))) ** 2).sum(axis=0)
        else:
            self._narrow(rows, covariance, 0, len(self._held))
        return np.maximum(covariance, 0.0)

    def covariances(self, row: int, rows: Rows) -> Values:
        return self._covariance(rows, self._rows(np.array([row])))[:, 0]

    def parts(self, row: int) -> dict[str, float]:
        """A group's effect is shared equally among the factors that take part in it."""
        entries, factors = self._rows(np.array([row])), self._features.factors != 0
        effects = entries.data * self._coefficients()[entries.indices]
        groups = np.bincount(self._groups[entries.indices], effects, len(self.prior.bases))
        own, members = groups[FIRST_GROUP:][: len(factors)], factors.sum(axis=1)
        parts = {
            "level": groups[LEVEL],
            "prior": groups[PRIOR_MEAN],
            "feature values": own[members == 0].sum(),
        }
        shares = own / np.maximum(members, 1) @ factors
        parts |= {f"feature {name}": share for name, share in zip(self._features.names, shares, strict=True)}
        for source, effect in zip(self._sources, groups[FIRST_GROUP + len(factors) :], strict=True):
            parts[source] = parts.get(source, 0.0) + effect
        return {source: float(effect) for source, effect in parts.items()}
