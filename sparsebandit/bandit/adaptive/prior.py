"""The prior variance of each part of the kernel, and how the rewards reweigh them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from sparsebandit.bandit import Values
from sparsebandit.bandit.adaptive.history import Played

LEVEL, OWN, NOISE, PRIOR_MEAN, FIRST_GROUP = range(5)
"""The groups that every prior has. Those of a graph or a table follow."""

# Newton's method. Weights are then rounded, so that round-off changes no pick.
_LONGEST_STEPS, _CLOSE_ENOUGH, _GRID = (1.5, 1.5, 1.0, 1.0, 0.5, 0.5), 0.15, 256
_MOST_REPEATS = 200.0  # these already fix the noise to a tenth
_LEAST_NOISE = 1e-4  # keeps exact repeats from making the covariance singular


class Prior(NamedTuple):
    """Coefficients come in groups. At log weights w, those of group g have the variance
    bases[g] exp(loadings[g] · w). Each weight has a standard Gaussian prior."""

    bases: Values
    loadings: Values

    @classmethod
    def of(cls, own: float, deviation: float, bases: Values, loadings: Values) -> "Prior":
        """Adds the common groups, and weights: two of this `deviation`, for all groups but the level and
        for the own part with the noise. The noise alone, which may be none or nearly all, has one too."""
        joined = np.zeros((FIRST_GROUP + len(bases), FIRST_GROUP + loadings.shape[1]))
        joined[OWN:, 0] = joined[OWN : NOISE + 1, OWN] = deviation
        joined[NOISE, NOISE], joined[PRIOR_MEAN, PRIOR_MEAN] = 2.0, 1.0
        joined[FIRST_GROUP:, FIRST_GROUP:] = loadings
        return cls(np.append([1.0, own, own, 1.0], bases), joined)

    def with_variances(self, level: float, prior_mean: float) -> "Prior":
        bases = self.bases.copy()
        bases[LEVEL], bases[PRIOR_MEAN] = level, prior_mean
        return Prior(bases, self.loadings)

    def variances(self, weights: Values | None = None) -> Values:
        return np.maximum(self.bases * (1.0 if weights is None else np.exp(self.loadings @ weights)), 1e-12)


class Sample(NamedTuple):
    """Some nodes' prior means, and columns whose products, by group, make up their prior covariance."""

    means: Values
    columns: Values
    groups: NDArray[np.integer]

    def covariance(self, variances: Values) -> Values:
        scaled = self.columns * np.sqrt(variances[self.groups])
        return scaled @ scaled.T


def square_root(gram: Values) -> Values:
    """As many columns as rows, in place of the many whose products are `gram`."""
    return np.asarray(np.linalg.cholesky(gram + np.diag(1e-9 * gram.diagonal() + 1e-15)), np.float64)


def _slopes(prior: Prior, weights: Values, sample: Sample, played: Played) -> tuple[Values, Values]:
    """The log-likelihood's gradient, and its average information (Gilmour, Thompson and Cullis, 1995)."""
    variances, columns = prior.variances(weights), sample.columns
    covariance = sample.covariance(variances)
    noise = played.noise(variances[OWN], variances[NOISE])
    covariance.flat[:: len(noise) + 1] += noise + 1e-10 * covariance.diagonal()
    half = lapack.dpotri(lapack.dpotrf(covariance.T, overwrite_a=True)[0], overwrite_c=True)[0].T
    inverse = half + np.tril(half, -1).T
    alpha = inverse @ (played.means - sample.means)

    # For each weight: the covariance's derivative times alpha, and the trace of the inverse times it.
    loadings = prior.loadings * variances[:, None]
    of_columns = loadings[sample.groups]
    diagonal = np.outer(1 / played.freshness, loadings[OWN]) + np.outer(1 / played.pulls, loadings[NOISE])
    moves = columns @ (of_columns * (alpha @ columns)[:, None]) + diagonal * alpha[:, None]
    traces = np.einsum("ij,ij->j", inverse @ columns, columns) @ of_columns + inverse.diagonal() @ diagonal
    gradient, information = (alpha @ moves - traces) / 2, moves.T @ inverse @ moves / 2

    # Repeats of a node tell of the noise alone.
    repeats, of_noise = min(played.repeats, _MOST_REPEATS), prior.loadings[NOISE]
    ratio = (played.within + _LEAST_NOISE) / variances[NOISE]
    gradient += repeats * (ratio - 1) / 2 * of_noise
    return gradient, information + repeats * (ratio + 1) / 4 * np.outer(of_noise, of_noise)


def fit_weights(prior: Prior, sample: Sample, played: Played, stands_for: float = 1.0) -> Values:
    """Log weights near the mode of their posterior, by a few Newton steps from 0.

    Each node of the sample `stands_for` so many played ones, so that more rewards outweigh the prior more.
    """
    weights, precision = np.zeros(prior.loadings.shape[1]), np.full(prior.loadings.shape[1], 1 / stands_for)
    if not played.repeats:  # nothing else tells the noise from a node's own part
        precision[NOISE] = 1e9
    for longest in _LONGEST_STEPS:
        gradient, information = _slopes(prior, weights, sample, played)
        step = np.linalg.solve(information + np.diag(precision), gradient - precision * weights)
        size = float(np.abs(step).max())
        weights += step * min(1.0, longest / (size or 1.0))
        if size < _CLOSE_ENOUGH:
            break
    return np.rint(weights * _GRID) / _GRID
