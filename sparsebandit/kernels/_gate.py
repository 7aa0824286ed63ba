"""The public kernels' checks, for Python and `@njit` callers alike, and the compiled loops behind them."""

import inspect
from collections.abc import Callable
from functools import wraps
from math import isnan
from typing import Any, TypeVar, cast

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable
from numpy.typing import NDArray

from sparsebandit.checks import as_float
from sparsebandit.errors import InputError
from sparsebandit.kernels import cholesky
from sparsebandit.kernels.cholesky import Floats
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.simd import prefetch
from sparsebandit.kernels.runtime.threads import split

Function = TypeVar("Function", bound=Callable[..., Any])

_FLOATS = "float32", "float64"
_VECTORS = "precision", "row", "theta", "direction", "means", "noise"
_ARRAYS: dict[str, tuple[tuple[int, ...], tuple[str, ...]]] = {  # the dimensions and dtypes of each argument
    **dict.fromkeys(_VECTORS, ((1,), _FLOATS)),
    "features": ((2,), _FLOATS),
    "normals": ((1, 2), _FLOATS),
    "posterior": ((2,), ("float64",)),
    "variances": ((1,), ("float64",)),
    "among": ((1,), tuple(sorted(map(str, types.integer_domain)))),
    "closed": ((1,), ("bool",)),
}

jitable: Any = register_jitable
"""Decorator: the function is plain Python, and is compiled only as a part of a caller's `@njit` function."""


def gated(function: Function) -> Function:
    """Decorator: check the arguments' types, at each call from Python and once when a caller compiles.

    The function's own body runs in both cases, and checks shapes and values. Those named update_* or
    play_* change their posterior in place.
    """
    signature, learns = inspect.signature(function), function.__name__.startswith(("update", "play"))

    @wraps(function)
    def from_python(*arguments: Any, **named: Any) -> Any:
        given = signature.bind(*arguments, **named).arguments
        written = {"posterior": learns, "variances": given.get("direction") is not None, "closed": True}
        for name, value in given.items():
            if value is not None or signature.parameters[name].default is not None:
                given[name] = _converted(name, value, written.get(name, False))
        if written["variances"] and np.may_share_memory(given["variances"], given["features"]):
            raise InputError("variances is changed in place, so it cannot share memory with features.")
        return function(**given)

    @overload(from_python, strict=False)
    def from_njit(*arguments: Any, **named: Any) -> Function:
        for name, kind in signature.bind(*arguments, **named).arguments.items():
            kind = kind.type if isinstance(kind, types.Optional) else kind
            if name in _ARRAYS and not isinstance(kind, types.NoneType | types.Omitted | None):
                axes, dtypes = _ARRAYS[name]
                if not (isinstance(kind, types.Array) and kind.ndim in axes and str(kind.dtype) in dtypes):
                    wanted = f"{' or '.join(map(str, axes))}-D array of {' or '.join(dtypes)}"
                    raise TypingError(f"{name} must be a {wanted}, not {kind}.")
        return function

    return cast(Function, from_python)


def _converted(name: str, value: Any, written: bool) -> Any:
    """A float, or a plain array of the one kind that the kernels are compiled for."""
    if name == "among":
        return _row_numbers(value)
    if name not in _ARRAYS:
        if isnan(number := as_float(value)):
            raise InputError(f"{name} must be a finite number, not {value!r}.")
        return number
    axes, dtypes = _ARRAYS[name]
    kinds = " or ".join(dtypes)
    if not isinstance(value, np.ndarray) or isinstance(value, np.ma.MaskedArray):
        raise InputError(f"{name} must be a NumPy array of {kinds}, not a {type(value).__name__}.")
    if value.dtype not in dtypes:
        raise InputError(f"{name} must hold {kinds}, not {value.dtype}. Convert it once with astype.")
    if value.ndim not in axes:
        raise InputError(f"{name} must be {' or '.join(map(str, axes))}-D, not of shape {value.shape}.")
    if value.ndim == 1 and name in (*_VECTORS, "normals"):  # they are copied, and so may have any strides
        return np.asarray(value)
    if not (value.flags.c_contiguous and value.flags.aligned):
        raise InputError(f"{name} must be C-contiguous and aligned. Copy it once with {name}.copy().")
    if written and not value.flags.writeable:
        raise InputError(f"{name} is changed in place, so it cannot be read-only. Pass a copy.")
    if name != "features":
        return np.require(np.asarray(value), requirements="W")
    view = value.view(np.ndarray)
    view.flags.writeable = False  # one compiled version then serves memory maps too
    return view


def _row_numbers(among: Any) -> Any:
    """A private copy, so that no other thread can change them once they are checked."""
    try:
        given = np.array(among)
    except ValueError:  # lists of unequal lengths
        given = np.empty(0)
    if given.ndim != 1 or given.dtype.kind not in "iu" or np.ma.is_masked(among):
        raise InputError("among must be a flat list of one or more whole row numbers.")
    return given


def refuse(message: str, detail: str, *values: Any) -> None:
    """Raise an `InputError`. Compiled code cannot format `values` into the `detail`, and leaves it out."""
    raise InputError(f"{message} {detail.format(*values)}")


@overload(refuse, strict=False)
def _refuse_compiled(message: Any, detail: Any, *values: Any) -> Any:
    def compiled(message: str, detail: str, *values: Any) -> None:
        raise InputError(message)

    return compiled


@jitable
def check_shape(name: str, values: Any, wanted: tuple[int, ...]) -> None:
    if values.size == 0:
        refuse(name + " must have one or more entries.", "Its shape is {}.", values.shape)
    if values.shape != wanted:
        refuse(name + " has the wrong shape.", "It must have shape {}, not {}.", wanted, values.shape)


@jitable
def finite(name: str, values: Any, *wanted: int) -> Any:
    """A float64 copy of an array of the `wanted` shape."""
    check_shape(name, values, wanted)
    if not np.isfinite(values).all():
        raise InputError(name + " must be finite, but holds a NaN or an infinity.")
    return values.astype(np.float64)


@jitable
def checked_weight(name: str, value: Any) -> float:
    if not 0 <= value < 1e300:
        refuse(name + " must be a finite number, 0 or more.", "It is {}.", value)
    return np.float64(value)


@jitable
def checked_rows(among: Any, count: int) -> Any:
    """As int64, or an empty array for None."""
    if among is None:
        return np.empty(0, np.int64)
    check_shape("among", among, (len(among),))
    if among.min() < 0 or among.max() >= count:
        outside = among.min() if among.min() < 0 else among.max()
        refuse("among holds a row that features does not have.", "It is row {}, of {}.", outside, count)
    return among.astype(np.int64)


_AHEAD = 8


@kernel
def assign(target: NDArray[Any], source: NDArray[Any]) -> None:
    """`target[:] = source`, which numba takes seconds to compile."""
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@kernel
def is_posterior(state: Floats) -> bool:
    sound = len(state) > 0 and state.shape[1] == len(state) + 1
    for i in range(len(state) if sound else 0):
        for j in range(len(state) + 1):
            sound &= np.isfinite(state[i, j]) & ((j >= i) | (state[i, j] == 0))
        sound &= state[i, i] > 0
    return sound


@jitable
def dimension(posterior: Floats) -> int:
    if not is_posterior(posterior):
        raise InputError(
            "posterior must be as new_posterior makes it: of shape (d, d + 1), finite, positive on its "
            "diagonal and 0 below it. Transpose a lower Cholesky factor."
        )
    return len(posterior)


@kernel
def _best_row(
    start: int,
    stop: int,
    features: NDArray[np.floating],
    among: NDArray[np.int64],
    theta: Floats,
    exploration: float,
    variances: Floats,
    direction: Floats,
    closed: NDArray[np.bool_],
) -> tuple[int, float]:
    """The first row with the largest score and that score, or the first whose score is not finite and NaN.

    It reads `among[start:stop]`, or those rows themselves if `among` is empty. The last three arrays
    may be empty too. With a direction, each row read has its variance lowered.
    """
    best, top = -1, -np.inf
    for i in range(start, stop):
        row = among[i] if len(among) else i
        prefetch(features, among[min(i + _AHEAD, stop - 1)] if len(among) else i + _AHEAD)
        score = along = 0.0
        if len(direction):
            for j in range(len(theta)):
                score += features[row, j] * theta[j]
                along += features[row, j] * direction[j]
            variances[row] = max(variances[row] - along * along, 0.0)
        else:
            for j in range(len(theta)):
                score += features[row, j] * theta[j]
        if len(variances):
            score += exploration * np.sqrt(variances[row])
        if not np.isfinite(score):
            return row, np.nan
        if score > top and not (len(closed) and closed[row]):
            best, top = row, score
    return best, top


def _best_rows(count: int, features: Any, *arguments: Any) -> list[tuple[int, float]]:
    """The result of each thread."""
    return split(_best_row, count, features, *arguments, grain=1 + 500_000 // features.shape[1])


@overload(_best_rows, strict=False)
def _on_one_thread(count: Any, features: Any, *arguments: Any) -> Any:
    return lambda count, features, *arguments: [_best_row(np.int64(0), count, features, *arguments)]


@jitable
def best(features: Any, rows: Any, theta: Any, weight: float, variances: Any, update: Any) -> Any:
    check_shape("features", features, features.shape)
    theta, count = finite("theta", theta, features.shape[1]), len(rows) or len(features)
    winner = -1, -np.inf
    for found in _best_rows(count, features, rows, theta, weight, variances, update, np.empty(0, np.bool_)):
        if np.isnan(found[1]):
            advice = "Check the features of row {}, and its variance if given."
            refuse("a row has no finite score.", advice, found[0])
        winner = found if found[1] > winner[1] else winner
    return winner


@kernel
def _play(
    features: Any, state: Floats, means: Floats, noise: Floats, normals: Floats, weight: float, closed: Any
) -> tuple[NDArray[np.int64], Floats]:
    """The rows and rewards of Thompson sampling, or of upper bounds if `normals` is empty.

    `closed` is empty if rows may repeat. It stops early at a score that is not finite.
    """
    count, d = features.shape
    rows, rewards = np.empty(len(noise), np.int64), np.empty(len(noise))
    vector, update = np.empty(d), np.zeros(0 if len(normals) else d)
    variances = np.empty(0 if len(normals) else count)
    for row in range(len(variances)):
        for j in range(d):
            vector[j] = features[row, j]
        variances[row] = cholesky.forward(state, vector)
    for step in range(len(noise)):
        theta = cholesky.draw(state, state, normals[step], weight) if len(normals) else cholesky.mean(state)
        row, top = _best_row(np.int64(0), count, features, rows[:0], theta, weight, variances, update, closed)
        if not np.isfinite(top):
            return rows[:step], rewards[:step]
        rows[step], rewards[step] = row, means[row] + noise[step]
        for j in range(d):
            vector[j] = features[row, j]
        if len(update):
            cholesky.narrowing(state, vector, update)
        cholesky.rotate_in(state, vector, rewards[step])
        if len(closed):
            closed[row] = True
    return rows, rewards


@jitable
def play(
    features: Any, posterior: Any, means: Any, noise: Any, normals: Any, weight: float, closed: Any
) -> Any:
    if features.shape[1] != dimension(posterior):
        raise InputError("posterior must have shape (d, d + 1), where d is the number of features.")
    values, errors = finite("means", means, len(features)), finite("noise", noise, len(noise))
    marks = np.empty(0, np.bool_) if closed is None else closed
    if closed is not None:
        check_shape("closed", marks, (len(features),))
        left = len(marks) - np.count_nonzero(marks)
        if left < len(noise):
            refuse("closed must leave a row for each step.", "It leaves {:,} rows open.", left)
    state, used = posterior.copy(), marks.copy()  # so that a failure changes nothing
    rows, rewards = _play(features, state, values, errors, normals, weight, used)
    if len(rows) < len(noise) or not is_posterior(state):
        raise InputError("a score or the posterior is not finite. Check the features, or scale them down.")
    assign(posterior, state)
    assign(marks, used)
    return rows, rewards
