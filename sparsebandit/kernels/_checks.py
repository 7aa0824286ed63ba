"""The gate before compiled code, which checks nothing itself. It serves Python and `@njit` callers alike."""

import inspect
from collections.abc import Callable
from functools import wraps
from math import isnan
from typing import Any, TypeVar, cast

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from sparsebandit.checks import as_float
from sparsebandit.errors import InputError
from sparsebandit.kernels.runtime.compiler import kernel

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
def shape(name: str, values: Any, wanted: tuple[int, ...]) -> None:
    if values.size == 0:
        refuse(name + " must have one or more entries.", "Its shape is {}.", values.shape)
    if values.shape != wanted:
        refuse(name + " has the wrong shape.", "It must have shape {}, not {}.", wanted, values.shape)


@kernel
def _first_not_finite(values: Any) -> float:
    for value in values.flat:
        if not np.isfinite(value):
            return value
    return 0.0


@jitable
def finite(name: str, values: Any, *wanted: int) -> Any:
    """A float64 copy of an array of the `wanted` shape."""
    shape(name, values, wanted)
    result = values.astype(np.float64)
    if _first_not_finite(result) != 0:
        refuse(name + " must be finite.", "It holds {}.", _first_not_finite(result))
    return result


@jitable
def direction(values: Any, length: int) -> Any:
    """As `finite`, or an empty array for None."""
    return np.empty(0) if values is None else finite("direction", values, length)


@jitable
def weight(name: str, value: Any) -> float:
    if not 0 <= value < 1e300:
        refuse(name + " must be a finite number, 0 or more.", "It is {}.", value)
    return np.float64(value)


@jitable
def rows(among: Any, count: int) -> Any:
    """As int64, or an empty array for None."""
    if among is None:
        return np.empty(0, np.int64)
    shape("among", among, (len(among),))
    if among.min() < 0 or among.max() >= count:
        outside = among.min() if among.min() < 0 else among.max()
        refuse("among holds a row that features does not have.", "It is row {}, of {}.", outside, count)
    return among.astype(np.int64)


@jitable
def closed(marks: Any, count: int, steps: int) -> Any:
    """`marks` itself, or an empty array for None."""
    if marks is None:
        return np.empty(0, np.bool_)
    shape("closed", marks, (count,))
    left = count - np.count_nonzero(marks)
    if left < steps:
        refuse("closed must leave a row for each step.", "It leaves {:,} rows open for {:,}.", left, steps)
    return marks
