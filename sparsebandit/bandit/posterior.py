"""A regression on fixed features: the design matrix, and the posterior over its coefficients."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import scipy  # it loads `special` and `optimize` on first use, which the default model's picks never need
from numpy.typing import ArrayLike, NDArray

from sparsebandit.bandit import Singles, Values
from sparsebandit.errors import ConvergenceError
from sparsebandit.kernels import cholesky
from sparsebandit.kernels.runtime.compiler import inner
from sparsebandit.resources import single_blas_thread


def read_only(array: Any, dtype: Any = None) -> NDArray[Any]:
    """numba compiles anew for each kind of array, and those of a stored basis are read-only."""
    view = np.ascontiguousarray(array, dtype).view(np.ndarray)
    view.flags.writeable = False
    return view


class Features(NamedTuple):
    """Row i is [row_scales[i] * matrix[i], extra[i]] * scales - centre, so that a model can rescale and
    extend a basis without copying it. `row_scales` is empty where all are 1."""

    matrix: Singles
    row_scales: Singles
    extra: Singles
    scales: Values
    centre: Values


@inner
def read_row(features: Features, row: int, out: Any) -> None:
    k = features.matrix.shape[1]
    scale = np.float64(features.row_scales[row]) if len(features.row_scales) else 1.0
    for j in range(k):
        out[j] = scale * features.matrix[row, j] * features.scales[j] - features.centre[j]
    for j in range(np.uint64(k), np.uint64(len(features.scales))):
        out[j] = features.extra[row, j - np.uint64(k)] * features.scales[j] - features.centre[j]


class Design:
    """The features that a belief is linear in, with a row for each node.

    - `matrix`: float32 of shape (n, d). It must not change afterwards.
    - `smooth`: how many of its first columns are alike on nearby nodes; by default all. It changes the speed
      only.

    Beliefs that share one `Design` share the search's index of it.

    ```python
    design = sb.parts.Design(basis.vectors)
    ```
    """

    def __init__(self, matrix: Singles, smooth: int | None = None) -> None:
        self.matrix = read_only(matrix, np.float32)
        n, d = self.shape = self.matrix.shape
        self.smooth = d if smooth is None else min(smooth, d)
        no_scales, no_extra = read_only([], np.float32), read_only(np.empty((n, 0)), np.float32)
        self.features = Features(self.matrix, no_scales, no_extra, np.ones(d), np.zeros(d))
        self.index: Any = None
        self.scans = self.expected_scans = 0
        """Of all searches together. They build the `index` once it pays."""

    def rows(self, rows: Any) -> Values:
        """The features of these rows, or of one, in float64."""
        matrix, row_scales, extra, scales, centre = self.features
        values = np.concatenate([matrix[rows], extra[rows]], axis=-1, dtype=np.float64)
        if len(row_scales):
            values[..., : matrix.shape[1]] *= row_scales[rows, None]
        return values * scales - centre

    @classmethod
    def of(cls, features: Features) -> "Design":
        design = cls(features.matrix)
        row_scales, extra = (read_only(array, np.float32) for array in features[1:3])
        design.features = features._replace(matrix=design.matrix, row_scales=row_scales, extra=extra)
        design.shape, design.smooth = (len(design.matrix), len(features.scales)), len(features.scales)
        return design


_NEWTON_STEPS = 200
_LEAST_WEIGHT = 1e-12


class GaussianPosterior:
    """Coefficients with a Gaussian prior of mean zero, seen through rows with noise of variance 1."""

    def __init__(self, precision_diagonal: ArrayLike) -> None:
        roots = np.sqrt(np.asarray(precision_diagonal, dtype=np.float64))
        self.factor = np.column_stack([np.diag(roots), np.zeros(len(roots))])
        """[R | z], with precision V = R'R and mean R^-1 z. Whoever adds to it in place calls `added`."""
        self.widenings = 0
        """Counts the changes that may have widened `narrowed`. Between them, old widths bound new ones."""
        self._narrowed: Values | None = None
        # Expected rows wait in `_new` until a pick needs them, as most are answered before that.
        self._new: dict[Hashable, Values] = {}
        self._applied: dict[Hashable, Values] = {}
        self._gram: Values | float = 0.0  # of the applied rows, so that a step costs no more as they pile up

    def add(self, row: ArrayLike, target: float) -> None:
        """Observe `target` at `row`, of shape (d,); both are already divided by the noise's deviation."""
        cholesky.rotate_in(self.factor, self._vector(row), float(target))
        self.added()

    def added(self) -> None:
        self._narrowed = None

    def reset(self, precision_matrix: ArrayLike, rhs: ArrayLike) -> None:
        """Start again from precision V, of shape (d, d), and mean V^-1 rhs. Expected rows stay."""
        lower = np.linalg.cholesky(np.asarray(precision_matrix, dtype=np.float64))
        self.state = np.column_stack([lower.T, scipy.linalg.solve_triangular(lower, rhs, lower=True)])

    @property
    def state(self) -> Values:
        """A copy of `factor`, of shape (d, d + 1). Expected rows are no part of it."""
        return self.factor.copy()

    @state.setter
    def state(self, state: ArrayLike) -> None:
        array = np.array(state, dtype=np.float64, order="C")
        if array.shape != self.factor.shape:
            raise ValueError(f"the state has shape {array.shape}, not {self.factor.shape}")
        self.factor, self._narrowed = array, None
        self.widenings += 1

    def mean(self) -> Values:
        return cholesky.mean(self.factor)

    def draw(self, normals: ArrayLike, scale: float) -> Values:
        """The mean plus `scale` times a draw, narrowed by the expected rows, from d standard normals."""
        return cholesky.draw(self.factor, self.narrowed(), self._vector(normals), float(scale))

    def variances(self, rows: ArrayLike, narrowed: bool = False) -> Values:
        """x' V^-1 x for each row of an (m, d) array."""
        copy = np.array(rows, dtype=np.float64, order="C")
        if copy.shape[1:] != (len(self.factor),):
            raise ValueError(f"the rows have shape {copy.shape}, not (m, {len(self.factor)})")
        return cholesky.variances(self.narrowed() if narrowed else self.factor, copy)

    def solve(self, vector: ArrayLike) -> Values:
        """V^-1 vector, from real observations only."""
        return scipy.linalg.cho_solve((self.factor[:, :-1], False), vector)

    def means(self, rows: Values) -> Values:
        """Of the expected reward at each row of an (m, d) array."""
        return rows @ self.mean()

    def deviations(self, rows: Values) -> Values:
        return np.sqrt(self.variances(rows))

    def expect(self, key: Hashable, row: ArrayLike) -> None:
        """Narrow draws and widths as if `row` had been observed, without moving the mean."""
        self.forget(key)
        self._new[key] = self._vector(row).copy()

    def forget(self, key: Hashable) -> None:
        """Undo `expect`, if `key` is expected."""
        self._new.pop(key, None)
        if (row := self._applied.pop(key, None)) is not None:
            self._gram = self._gram - np.outer(row, row) if self._applied else 0.0
            self._narrowed = None
            self.widenings += 1

    def narrowed(self) -> Values:
        """The factor with the expected rows in it. Only its R has a meaning."""
        if not (self._new or self._applied):
            return self.factor
        narrowed, self._narrowed = self._narrowed, None  # what an interrupt would leave
        if narrowed is None:
            narrowed = self.factor.copy()
            if self._applied:
                with single_blas_thread():
                    root = narrowed[:, :-1]
                    root[:] = np.linalg.cholesky(root.T @ root + self._gram).T
        for key, row in self._new.items():
            cholesky.rotate_in(narrowed, row, 0.0)
            self._applied[key], self._gram = row, self._gram + np.outer(row, row)
        self._new, self._narrowed = {}, narrowed
        return narrowed

    def _vector(self, values: ArrayLike) -> Values:
        vector = np.ascontiguousarray(values, dtype=np.float64)
        if vector.shape != (len(self.factor),):
            raise ValueError(f"the vector has shape {vector.shape}, not ({len(self.factor)},)")
        return vector


class LogisticPosterior(GaussianPosterior):
    """Laplace's approximation for rewards from 0 to 1: its mean is the estimate, its precision the Hessian.

    It is updated online, and refitted exactly at 1, 2, 4, 8, ... rewards.
    """

    def __init__(self, precision: Values) -> None:
        super().__init__(precision)
        self._precision = precision
        self._rows: list[Values] = []
        self._clicks: list[float] = []

    def add(self, row: ArrayLike, target: float) -> None:
        rows, clicks, row = self._rows, self._clicks, np.array(row)
        if len(rows) & (len(rows) + 1) == 0:
            theta, hessian = fit_logistic(np.array([*rows, row]), np.append(clicks, target), self._precision)
            self.reset(hessian, hessian @ theta)
        else:
            # A Newton step from the old estimate overshoots under a weak prior. Linearising at the new
            # estimate's own logit instead lands on the mode of (Gaussian posterior x this likelihood).
            logit = _new_logit(float(row @ self.mean()), self.variances(row[None]).item(), target)
            root = _root_weight(logit)
            super().add(root * row, root * logit + (target - scipy.special.expit(logit)) / root)
        rows.append(row)
        clicks.append(target)

    def weighted(self, row: Values) -> Values:
        """What a reward at `row` is expected to add to the Hessian, as a row."""
        return row * _root_weight(float(row @ self.mean()))

    def means(self, rows: Values) -> Values:
        return scipy.special.expit(super().means(rows))

    def deviations(self, rows: Values) -> Values:
        """Half the range of each row's chance, as its logit moves one deviation either way."""
        logits, widths = super().means(rows), super().deviations(rows)
        return (scipy.special.expit(logits + widths) - scipy.special.expit(logits - widths)) / 2


def _root_weight(logit: float) -> float:
    return math.sqrt(max(_LEAST_WEIGHT, scipy.special.expit(logit) * scipy.special.expit(-logit)))


def _new_logit(old: float, variance: float, click: float) -> float:
    """The root of z = old + variance (click - sigmoid(z))."""
    bracket = old + variance * (click - 1) - 1, old + variance * click + 1
    expit, solve = scipy.special.expit, scipy.optimize.brentq
    return solve(lambda z: old + variance * (click - expit(z)) - z, *bracket, maxiter=2000)


def fit_logistic(
    rows: Values, clicks: Values, precision: Values, offsets: Values | float = 0.0
) -> tuple[Values, Values]:
    """Minimise the log loss plus θ' diag(precision) θ / 2 by damped Newton steps. Gives θ and the Hessian.

    The log odds are `rows @ θ + offsets`.
    """

    def loss(theta: Values) -> float:
        logits = rows @ theta + offsets
        misfit = clicks @ np.logaddexp(0, -logits) + (1 - clicks) @ np.logaddexp(0, logits)
        return float(misfit + precision @ theta**2 / 2)

    theta = np.zeros(len(precision))
    for _ in range(_NEWTON_STEPS):
        hit, miss = scipy.special.expit(np.outer([1, -1], rows @ theta + offsets))
        hessian = (rows.T * (hit * miss)) @ rows
        # The second term keeps the matrix positive definite where round-off would swallow the prior.
        hessian += np.diag(precision + 1e-13 * hessian.diagonal())
        gradient = rows.T @ ((1 - clicks) * hit - clicks * miss) + precision * theta
        step = np.linalg.solve(hessian, gradient)
        before, decrement, length = loss(theta), float(gradient @ step), 1.0
        if decrement <= 1e-13 * (1 + before):
            return theta - step, hessian
        while loss(theta - length * step) > before - length * decrement / 4 and length > 1e-10:
            length /= 2
        theta = theta - length * step
    raise ConvergenceError("logistic regression did not converge. Standardise the features.")
