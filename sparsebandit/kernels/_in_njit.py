"""What the public kernels are inside a user's `@njit` function.

Types are checked when that function compiles, and shapes and values at each call. The passes take one thread.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from sparsebandit.errors import InputError
from sparsebandit.kernels import _scan
from sparsebandit.kernels.posterior import cholesky

Function = TypeVar("Function", bound=Callable[..., Any])

_FLOATS = types.float32, types.float64
_ARRAYS = {  # the dimensions and dtypes of each array argument
    **dict.fromkeys(("precision", "row", "theta", "direction", "means", "noise"), ((1,), _FLOATS)),
    "features": ((2,), _FLOATS),
    "normals": ((1, 2), _FLOATS),
    "posterior": ((2,), (types.float64,)),
    "variances": ((1,), (types.float64,)),
    "among": ((1,), tuple(sorted(types.integer_domain, key=str))),
    "closed": ((1,), (types.boolean,)),
}

_helper: Any = register_jitable


def runs_as(implementation: Callable[..., Any]) -> Callable[[Function], Function]:
    """Decorator: in compiled code, a call of the function runs `implementation`."""

    def resolve(*arguments: Any, **named: Any) -> Callable[..., Any]:
        for name, kind in inspect.signature(implementation).bind(*arguments, **named).arguments.items():
            kind = kind.type if isinstance(kind, types.Optional) else kind
            if name in _ARRAYS and not isinstance(kind, types.NoneType | types.Omitted | None):
                dimensions, dtypes = _ARRAYS[name]
                if not (isinstance(kind, types.Array) and kind.ndim in dimensions and kind.dtype in dtypes):
                    wanted = f"{' or '.join(map(str, dimensions))}-D array of {' or '.join(map(str, dtypes))}"
                    raise TypingError(f"{name} must be a {wanted}, not {kind}.")
        return implementation

    def register(function: Function) -> Function:
        overload(function, strict=False)(resolve)
        return function

    return register


@_helper
def _vector(name: str, values: Any, length: int) -> Any:
    """A finite float64 copy, or an empty array for None."""
    if values is None:
        return np.empty(0)
    if len(values) != length:
        raise InputError(name + " has the wrong length.")
    result = np.empty(length)
    for j in range(length):
        result[j] = values[j]
        if not np.isfinite(result[j]):
            raise InputError(name + " must be finite.")
    return result


@_helper
def _weight(name: str, value: Any) -> float:
    if not 0 <= value < np.inf:
        raise InputError(name + " must be a finite number, 0 or more.")
    return np.float64(value)


@_helper
def _dimension(posterior: Any) -> int:
    d = len(posterior)
    if d == 0 or posterior.shape[1] != d + 1:
        raise InputError("posterior must have shape (d, d + 1), as new_posterior makes it.")
    for i in range(d):
        if not posterior[i, i] > 0:
            raise InputError("posterior must have a positive diagonal, as new_posterior makes it.")
    return d


@_helper
def _rows(among: Any, count: int) -> Any:
    if among is None:
        return np.empty(0, np.int64)
    if len(among) == 0:
        raise InputError("among must list one or more rows.")
    rows = np.empty(len(among), np.int64)
    for i in range(len(rows)):
        rows[i] = among[i]
        if not 0 <= rows[i] < count:
            raise InputError("among holds a row that features does not have.")
    return rows


@_helper
def _best_row(features: Any, rows: Any, theta: Any, weight: float, variances: Any, direction: Any) -> Any:
    if features.size == 0:
        raise InputError("features must have one or more rows and columns.")
    count, closed = len(rows) if len(rows) else len(features), np.empty(0, np.bool_)
    best = _scan.best_row(np.int64(0), count, features, rows, theta, weight, variances, direction, closed)
    if np.isnan(best[1]):
        raise InputError("a row has no finite score. Check its features, and its variance if given.")
    return best


@_helper
def _play(
    features: Any, posterior: Any, means: Any, noise: Any, normals: Any, weight: float, closed: Any
) -> Any:
    if features.shape[1] != _dimension(posterior) or len(features) == 0:
        raise InputError(
            "features must have one or more rows, and a column for each of the posterior's rows."
        )
    values, errors = _vector("means", means, len(features)), _vector("noise", noise, len(noise))
    rows, rewards = _scan.play(features, posterior, values, errors, normals, weight, closed)
    if len(rows) < len(noise):
        raise InputError("a score or the posterior is not finite. Check the features, or scale them down.")
    return rows, rewards


@_helper
def _closed(closed: Any, count: int, steps: int) -> Any:
    if closed is None:
        return np.empty(0, np.bool_)
    if len(closed) != count or count - np.count_nonzero(closed) < steps:
        raise InputError("closed must have an entry for each row, and leave one open for each step.")
    return closed


def new_posterior(precision: Any) -> Any:
    d = len(precision)
    diagonal, posterior = _vector("precision", precision, d), np.zeros((d, d + 1))
    if d == 0 or not diagonal.min() > 0:
        raise InputError("precision must hold one or more positive numbers.")
    for i in range(d):
        posterior[i, i] = np.sqrt(diagonal[i])
    return posterior


def update_posterior(posterior: Any, row: Any, reward: Any) -> Any:
    vector = _vector("row", row, _dimension(posterior))
    if not abs(reward) + np.abs(vector).max() < 1e150:
        raise InputError("reward must be finite, and row and reward small enough to square.")
    direction = np.empty(len(vector))
    cholesky.narrowing(posterior, vector, direction)
    cholesky.rotate_in(posterior, vector, np.float64(reward))
    return direction


def posterior_mean(posterior: Any) -> Any:
    _dimension(posterior)
    return cholesky.mean(posterior)


def draw_posterior(posterior: Any, normals: Any, scale: Any = 1.0) -> Any:
    noise = _vector("normals", normals, _dimension(posterior))
    return cholesky.draw(posterior, posterior, noise, _weight("scale", scale))


def best_score(features: Any, theta: Any, among: Any = None) -> Any:
    rows, coefficients = _rows(among, len(features)), _vector("theta", theta, features.shape[1])
    return _best_row(features, rows, coefficients, 0.0, np.empty(0), np.empty(0))


def best_upper_bound(
    features: Any,
    theta: Any,
    variances: Any,
    exploration: Any = 1.0,
    direction: Any = None,
    among: Any = None,
) -> Any:
    rows, coefficients = _rows(among, len(features)), _vector("theta", theta, features.shape[1])
    update, weight = _vector("direction", direction, features.shape[1]), _weight("exploration", exploration)
    if len(variances) != len(features):
        raise InputError("variances must have an entry for each row of features.")
    if len(rows) and len(update):  # every variance is brought up to date, and not only those of `among`
        _best_row(features, rows[:0], coefficients, weight, variances, update)
        update = update[:0]
    return _best_row(features, rows, coefficients, weight, variances, update)


def play_thompson(
    features: Any, posterior: Any, means: Any, noise: Any, normals: Any, scale: Any = 1.0, closed: Any = None
) -> Any:
    if normals.shape != (len(noise), features.shape[1]):
        raise InputError("normals must have a row for each step, and a column for each feature.")
    draws, used = normals.astype(np.float64), _closed(closed, len(features), len(noise))
    return _play(features, posterior, means, noise, draws, _weight("scale", scale), used)


def play_upper_bound(
    features: Any, posterior: Any, means: Any, noise: Any, exploration: Any = 1.0, closed: Any = None
) -> Any:
    weight, used = _weight("exploration", exploration), _closed(closed, len(features), len(noise))
    return _play(features, posterior, means, noise, np.empty((0, 0)), weight, used)
