"""The inner steps of a linear bandit, for any feature matrix. Callers supply the random numbers.

A posterior is a float64 array `[R | z]` of shape (d, d + 1): R is upper triangular, the precision is V = R'R,
and the mean is R⁻¹z. Arrays are C-contiguous, and vectors are finite float32 or float64. An argument of the
wrong type, dtype, shape or range raises `InputError` before anything is changed.

Each function can also be called from your own `@numba.njit` function. There it takes one thread, `among` must
be an array, and an array of the wrong dtype is refused when your function compiles.

The examples below continue from these lines:

```python
random = np.random.default_rng(0)
features = random.standard_normal((1000, 8))
means = features @ random.standard_normal(8)
```
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsebandit.errors import InputError
from sparsebandit.kernels import _checks, _in_njit, _scan
from sparsebandit.kernels.posterior import cholesky
from sparsebandit.kernels.runtime.threads import split

__all__ = [
    "best_score",
    "best_upper_bound",
    "draw_posterior",
    "new_posterior",
    "play_thompson",
    "play_upper_bound",
    "posterior_mean",
    "update_posterior",
]

_Floats = NDArray[np.float64]
_NO_ROW = np.empty(0, dtype=np.bool_)


@_in_njit.runs_as(_in_njit.new_posterior)
def new_posterior(precision: NDArray[np.floating]) -> _Floats:
    """The posterior before any reward: mean 0, and V = diag(precision) for d positive numbers.

    A row's variance is then `(row**2 / precision).sum()`.

    ```python
    posterior = sb.kernels.new_posterior(np.ones(8))
    ```
    """
    diagonal = _checks.vector("precision", precision, None)
    if diagonal.min() <= 0:
        raise InputError(f"precision must be positive, but it holds {diagonal.min()}.")
    return np.column_stack([np.diag(np.sqrt(diagonal)), np.zeros(len(diagonal))])


@_in_njit.runs_as(_in_njit.update_posterior)
def update_posterior(posterior: _Floats, row: NDArray[np.floating], reward: float) -> _Floats:
    """Learn, in place and in O(d²), that `row` (d,) gave `reward` with noise of variance 1.

    For noise of deviation σ, divide both by σ. Returns the direction u (d,) for which V⁻¹ has lost uu', to be
    passed to `best_upper_bound`. Raises `InputError` if the posterior would overflow.

    ```python
    direction = sb.kernels.update_posterior(posterior, features[0], means[0])
    ```
    """
    state = _checked_posterior(posterior, written=True)
    vector, target = _checks.vector("row", row, len(state)), _checks.number("reward", reward)
    direction, updated = np.empty(len(state)), state.copy()
    cholesky.narrowing(state, vector, direction)
    cholesky.rotate_in(updated, vector, target)
    if not (np.isfinite(updated).all() and np.isfinite(direction).all()):
        raise InputError("this row and reward would overflow the posterior. Scale them down.")
    state[:] = updated
    return direction


@_in_njit.runs_as(_in_njit.posterior_mean)
def posterior_mean(posterior: _Floats) -> _Floats:
    """The mean of the coefficients under `posterior`, of shape (d,), in O(d²).

    ```python
    theta = sb.kernels.posterior_mean(posterior)
    ```
    """
    return cholesky.mean(_checked_posterior(posterior))


@_in_njit.runs_as(_in_njit.draw_posterior)
def draw_posterior(posterior: _Floats, normals: NDArray[np.floating], *, scale: float = 1.0) -> _Floats:
    """A draw (d,) with the posterior's mean and covariance `scale`² V⁻¹, from d standard `normals`, in O(d²).

    ```python
    theta = sb.kernels.draw_posterior(posterior, random.standard_normal(8))
    ```
    """
    state = _checked_posterior(posterior)
    noise = _checks.vector("normals", normals, len(state))
    return cholesky.draw(state, state, noise, _checks.number("scale", scale, least=0))


@_in_njit.runs_as(_in_njit.best_score)
def best_score(
    features: NDArray[np.floating], theta: NDArray[np.floating], *, among: ArrayLike | None = None
) -> tuple[int, float]:
    """The row with the largest x'theta, and that score, in O(nd). Of equal rows it gives the first listed.

    `features` is float32 or float64 of shape (n, d), and may be read-only or memory-mapped. `among` lists the
    rows to choose from. Sums are float64. A row with no finite score raises `InputError`, which names it.

    ```python
    row, score = sb.kernels.best_score(features, theta, among=[3, 5, 8])
    ```
    """
    matrix = _checked_features(features)
    return _best_row(matrix, among, theta, 0.0, np.empty(0), np.empty(0))


@_in_njit.runs_as(_in_njit.best_upper_bound)
def best_upper_bound(
    features: NDArray[np.floating],
    theta: NDArray[np.floating],
    variances: _Floats,
    *,
    exploration: float = 1.0,
    direction: NDArray[np.floating] | None = None,
    among: ArrayLike | None = None,
) -> tuple[int, float]:
    """The row with the largest x'theta + exploration × √variance, and that bound, in O(nd).

    `variances` (n,) is float64, and holds each row's x'V⁻¹x. Given the `direction` that `update_posterior`
    returned, the same pass first brings them all up to date, in place. Pass each direction exactly once. The
    rest is as in `best_score`. If a row has no finite score, `variances` may be left partly updated.

    Each update costs a variance about 1e-16 of its starting value. If yours shrink by ten orders of
    magnitude, compute them again as in the first line here:

    ```python
    variances = ((features @ np.linalg.inv(posterior[:, :-1])) ** 2).sum(axis=1)
    direction = sb.kernels.update_posterior(posterior, features[1], means[1])
    theta = sb.kernels.posterior_mean(posterior)
    row, bound = sb.kernels.best_upper_bound(features, theta, variances, direction=direction)
    ```
    """
    matrix = _checked_features(features)
    kept = _checks.array("variances", variances, (len(matrix),), written=direction is not None)
    weight = _checks.number("exploration", exploration, least=0)
    if direction is None:
        return _best_row(matrix, among, theta, weight, np.require(kept, requirements="W"), np.empty(0))
    if np.may_share_memory(kept, matrix):
        raise InputError("variances is changed in place, so it cannot share memory with features.")
    if not kept.min() >= 0:
        raise InputError(f"variances must be 0 or more, but it holds {kept.min()}.")
    update = _checks.vector("direction", direction, matrix.shape[1])
    rows = None if among is None else _checks.rows("among", among, len(matrix))
    best = _best_row(matrix, None, theta, weight, kept, update)
    return best if rows is None else _best_row(matrix, rows, theta, weight, kept, np.empty(0))


@_in_njit.runs_as(_in_njit.play_thompson)
def play_thompson(
    features: NDArray[np.floating],
    posterior: _Floats,
    means: NDArray[np.floating],
    noise: NDArray[np.floating],
    normals: NDArray[np.floating],
    *,
    scale: float = 1.0,
    closed: NDArray[np.bool_] | None = None,
) -> tuple[NDArray[np.int64], _Floats]:
    """Play a step of Thompson sampling for each entry of `noise`, in one compiled call on one thread.

    Step t draws from `posterior` with `normals[t]` (d,) and `scale`, plays the best row of `features` (n, d),
    and learns the reward `means[row] + noise[t]`. `posterior` is changed in place, so a later call goes on
    from there. With `closed`, n booleans, a marked row is never played and each row played is marked.

    Returns the rows and their rewards. Raises `InputError` if too few rows are open, or a score is not
    finite. On `basis.vectors`, with the precision `basis.eigenvalues + 0.01`, this is the published
    SpectralTS.

    ```python
    noise, normals = random.normal(0, 0.1, 50), random.standard_normal((50, 8))
    rows, paid = sb.kernels.play_thompson(features, posterior, means, noise, normals)
    ```
    """
    matrix, errors = _checked_features(features), _checks.vector("noise", noise, None)
    shape = len(errors), matrix.shape[1]
    draws = _checks.array("normals", normals, shape, (np.float32, np.float64)).reshape(-1)
    draws = _checks.vector("normals", draws, None).reshape(shape)
    return _play(matrix, posterior, means, errors, draws, _checks.number("scale", scale, least=0), closed)


@_in_njit.runs_as(_in_njit.play_upper_bound)
def play_upper_bound(
    features: NDArray[np.floating],
    posterior: _Floats,
    means: NDArray[np.floating],
    noise: NDArray[np.floating],
    *,
    exploration: float = 1.0,
    closed: NDArray[np.bool_] | None = None,
) -> tuple[NDArray[np.int64], _Floats]:
    """As `play_thompson`, but each step plays the row with the largest mean plus `exploration` deviations.

    On a basis that is SpectralUCB. The call starts by computing every row's variance, in O(nd²).

    ```python
    rows, paid = sb.kernels.play_upper_bound(features, posterior, means, np.zeros(50))
    ```
    """
    matrix, errors = _checked_features(features), _checks.vector("noise", noise, None)
    weight = _checks.number("exploration", exploration, least=0)
    return _play(matrix, posterior, means, errors, np.empty((0, 0)), weight, closed)


def _play(
    matrix: NDArray[np.floating],
    posterior: Any,
    means: Any,
    noise: _Floats,
    normals: _Floats,
    weight: float,
    closed: Any,
) -> tuple[NDArray[np.int64], _Floats]:
    count, d = matrix.shape
    state = _checks.array("posterior", _checked_posterior(posterior, written=True), (d, d + 1))
    used = _NO_ROW if closed is None else _checks.array("closed", closed, (count,), (np.bool_,), written=True)
    if closed is not None and (left := count - np.count_nonzero(used)) < len(noise):
        raise InputError(f"closed leaves {left:,} rows open, but noise asks for {len(noise):,} steps.")
    values = _checks.vector("means", means, count)
    rows, rewards = _scan.play(matrix, state, values, noise, normals, weight, used)
    if len(rows) < len(noise):
        raise InputError("a score or the posterior is not finite. Check the features, or scale them down.")
    return rows, rewards


@lru_cache(maxsize=4)
def _below_diagonal(d: int) -> NDArray[np.bool_]:
    return np.tri(d, d + 1, -1, dtype=np.bool_)


def _checked_posterior(posterior: Any, written: bool = False) -> _Floats:
    state = _checks.array("posterior", posterior, (None, None), written=written)
    if state.shape[1] != len(state) + 1 or not state.diagonal().min() > 0:
        raise InputError(
            f"posterior must have shape (d, d + 1) and a positive diagonal, as new_posterior makes it. "
            f"This one has shape {state.shape}, and {state.diagonal().min()} on its diagonal."
        )
    if not np.isfinite(state).all():
        raise InputError(f"posterior must be finite, but it holds {state[~np.isfinite(state)][0]}.")
    if state[_below_diagonal(len(state))].any():
        raise InputError("posterior must be 0 below its diagonal. Transpose a lower Cholesky factor.")
    return np.require(state, requirements="W")


def _checked_features(features: Any) -> NDArray[np.floating]:
    matrix = _checks.array("features", features, (None, None), (np.float32, np.float64)).view()
    matrix.flags.writeable = False  # one compiled version then serves memory maps too
    return matrix


def _best_row(
    matrix: NDArray[np.floating], among: Any, theta: Any, weight: float, variances: _Floats, update: _Floats
) -> tuple[int, float]:
    coefficients = _checks.vector("theta", theta, matrix.shape[1])
    rows = np.empty(0, dtype=np.int64) if among is None else _checks.rows("among", among, len(matrix))
    count, grain = len(rows) or len(matrix), 1 + 500_000 // matrix.shape[1]
    found = split(
        _scan.best_row,
        count,
        matrix,
        rows,
        coefficients,
        weight,
        variances,
        update,
        _NO_ROW,
        grain=grain,
    )
    for row, score in found:
        if np.isnan(score):
            raise InputError(f"row {row} has no finite score. Check its features, and its variance if given.")
    return max(found, key=lambda pair: pair[1])
