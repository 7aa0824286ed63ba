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

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsebandit.errors import InputError
from sparsebandit.kernels import _gate, cholesky
from sparsebandit.kernels.cholesky import Floats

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


@_gate.gated
def new_posterior(precision: NDArray[np.floating]) -> Floats:
    """The posterior before any reward: mean 0, and V = diag(precision) for d positive numbers.

    A row's variance is then `(row**2 / precision).sum()`.

    ```python
    posterior = sb.kernels.new_posterior(np.ones(8))
    ```
    """
    diagonal = _gate.finite("precision", precision, len(precision))
    if diagonal.min() <= 0:
        _gate.refuse("precision must be positive.", "It holds {}.", diagonal.min())
    posterior = np.zeros((len(diagonal), len(diagonal) + 1))
    for i in range(len(diagonal)):
        posterior[i, i] = np.sqrt(diagonal[i])
    return posterior


@_gate.gated
def update_posterior(posterior: Floats, row: NDArray[np.floating], reward: float) -> Floats:
    """Learn, in place and in O(d²), that `row` (d,) gave `reward` with noise of variance 1.

    For noise of deviation σ, divide both by σ. Returns the direction u (d,) for which V⁻¹ has lost uu', to be
    passed to `best_upper_bound`. Raises `InputError` if the posterior would overflow.

    ```python
    direction = sb.kernels.update_posterior(posterior, features[0], means[0])
    ```
    """
    vector, updated = _gate.finite("row", row, _gate.dimension(posterior)), posterior.copy()
    direction = np.empty(len(vector))
    cholesky.narrowing(posterior, vector, direction)
    cholesky.rotate_in(updated, vector, np.float64(reward))
    if not (_gate.is_posterior(updated) and np.isfinite(direction).all()):
        raise InputError("row and reward must be finite, and not overflow the posterior. Scale them down.")
    _gate.assign(posterior, updated)
    return direction


@_gate.gated
def posterior_mean(posterior: Floats) -> Floats:
    """The mean of the coefficients under `posterior`, of shape (d,), in O(d²).

    ```python
    theta = sb.kernels.posterior_mean(posterior)
    ```
    """
    _gate.dimension(posterior)
    return cholesky.mean(posterior)


@_gate.gated
def draw_posterior(posterior: Floats, normals: NDArray[np.floating], scale: float = 1.0) -> Floats:
    """A draw (d,) with the posterior's mean and covariance `scale`² V⁻¹, from d standard `normals`, in O(d²).

    ```python
    theta = sb.kernels.draw_posterior(posterior, random.standard_normal(8))
    ```
    """
    noise = _gate.finite("normals", normals, _gate.dimension(posterior))
    return cholesky.draw(posterior, posterior, noise, _gate.checked_weight("scale", scale))


@_gate.gated
def best_score(
    features: NDArray[np.floating], theta: NDArray[np.floating], among: ArrayLike | None = None
) -> tuple[int, float]:
    """The row with the largest x'theta, and that score, in O(nd). Of equal rows it gives the first listed.

    `features` is float32 or float64 of shape (n, d), and may be read-only or memory-mapped. `among` lists the
    rows to choose from. Sums are float64. A row with no finite score raises `InputError`, which names it.

    ```python
    row, score = sb.kernels.best_score(features, theta, among=[3, 5, 8])
    ```
    """
    return _gate.best(
        features, _gate.checked_rows(among, len(features)), theta, 0.0, np.empty(0), np.empty(0)
    )


@_gate.gated
def best_upper_bound(
    features: NDArray[np.floating],
    theta: NDArray[np.floating],
    variances: Floats,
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
    rows, weight = (
        _gate.checked_rows(among, len(features)),
        _gate.checked_weight("exploration", exploration),
    )
    update = np.empty(0) if direction is None else _gate.finite("direction", direction, features.shape[1])
    _gate.check_shape("variances", variances, (len(features),))
    if len(update) and not variances.min() >= 0:
        _gate.refuse("variances must be 0 or more.", "It holds {}.", variances.min())
    if len(update) and len(rows):  # every variance is brought up to date, and not only those of `among`
        _gate.best(features, rows[:0], theta, weight, variances, update)
        update = update[:0]
    return _gate.best(features, rows, theta, weight, variances, update)


@_gate.gated
def play_thompson(
    features: NDArray[np.floating],
    posterior: Floats,
    means: NDArray[np.floating],
    noise: NDArray[np.floating],
    normals: NDArray[np.floating],
    scale: float = 1.0,
    closed: NDArray[np.bool_] | None = None,
) -> tuple[NDArray[np.int64], Floats]:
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
    draws = _gate.finite("normals", normals, len(noise), features.shape[1])
    return _gate.play(features, posterior, means, noise, draws, _gate.checked_weight("scale", scale), closed)


@_gate.gated
def play_upper_bound(
    features: NDArray[np.floating],
    posterior: Floats,
    means: NDArray[np.floating],
    noise: NDArray[np.floating],
    exploration: float = 1.0,
    closed: NDArray[np.bool_] | None = None,
) -> tuple[NDArray[np.int64], Floats]:
    """As `play_thompson`, but each step plays the row with the largest mean plus `exploration` deviations.

    On a basis that is SpectralUCB. The call starts by computing every row's variance, in O(nd²).

    ```python
    rows, paid = sb.kernels.play_upper_bound(features, posterior, means, np.zeros(50))
    ```
    """
    weight = _gate.checked_weight("exploration", exploration)
    return _gate.play(features, posterior, means, noise, np.empty((0, 0)), weight, closed)
