"""The gate before compiled code, which checks nothing itself."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError


def array(
    name: str,
    value: Any,
    shape: tuple[int | None, ...],
    dtypes: tuple[type, ...] = (np.float64,),
    *,
    written: bool = False,
) -> NDArray[Any]:
    """`value` as a plain array, never a copy. None in `shape` is any length but 0."""
    kinds = " or ".join(np.dtype(dtype).name for dtype in dtypes)
    if not isinstance(value, np.ndarray) or isinstance(value, np.ma.MaskedArray):
        raise InputError(f"{name} must be a NumPy array of {kinds}, not a {type(value).__name__}.")
    if value.dtype not in dtypes:
        raise InputError(f"{name} must hold {kinds}, not {value.dtype}. Convert it once with astype.")
    lengths = zip(value.shape, shape, strict=False)
    if value.ndim != len(shape) or any(got == 0 or wanted not in (None, got) for got, wanted in lengths):
        wanted = str(shape).replace("None", "1 or more")
        raise InputError(f"{name} must have shape {wanted}, not {value.shape}.")
    if not (value.flags.c_contiguous and value.flags.aligned):
        raise InputError(f"{name} must be C-contiguous and aligned. Copy it once with {name}.copy().")
    if written and not value.flags.writeable:
        raise InputError(f"{name} is changed in place, so it cannot be read-only. Pass a copy.")
    return np.asarray(value)


def vector(name: str, value: Any, length: int | None) -> NDArray[np.float64]:
    """A finite float64 copy of a short float32 or float64 vector, which may have any strides."""
    value = value.copy() if isinstance(value, np.ndarray) else value
    result = array(name, value, (length,), (np.float32, np.float64)).astype(np.float64, copy=False)
    if not np.isfinite(result).all():
        raise InputError(f"{name} must be finite, but it holds {result[~np.isfinite(result)][0]}.")
    return result


def _finite(value: Any) -> bool:
    """Also for an int too large for a float."""
    return abs(value.item() if isinstance(value, np.generic) else value) < 1e300


def number(name: str, value: Any, least: float = -np.inf) -> float:
    if not isinstance(value, int | float | np.integer | np.floating | np.bool_) or not _finite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    if value < least:
        raise InputError(f"{name} must be {least:g} or more, not {value!r}.")
    return float(value)


def rows(name: str, value: Any, count: int) -> NDArray[np.int64]:
    """A private copy of row numbers, so that no other thread can change them once they are checked."""
    refusal = f"{name} must be a flat list of one or more whole row numbers."
    try:
        given = np.asarray(value)
    except ValueError:  # lists of unequal lengths
        raise InputError(refusal) from None
    if given.ndim != 1 or given.size == 0 or given.dtype.kind not in "iu" or np.ma.is_masked(value):
        raise InputError(refusal)
    result = given.astype(np.int64)
    if len(outside := given[(result < 0) | (result >= count)]):
        raise InputError(f"{name} holds row {outside[0]}, but the rows are 0 to {count - 1}.")
    return result
