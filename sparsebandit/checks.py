"""Checks on the numbers and names that callers give."""

import math
import unicodedata
from collections.abc import Mapping, MappingView, Set
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError

# Squares of rewards, summed, must stay far from overflow.
LARGEST_REWARD = 1e100
_LARGEST_SCALE = 1e20  # searches bound their scores in float32


def as_float(value: Any) -> float:
    """A real number of any type as a float, and NaN for anything else.

    Compare only the result with limits: NumPy would round a limit to the precision of a float32.
    """
    if type(value) is np.ndarray and value.ndim == 0:
        value = value[()]
    if not isinstance(value, float | Real | Decimal | np.bool_) or isinstance(value, np.timedelta64):
        return math.nan
    try:
        return float(value)
    except (OverflowError, ValueError):
        return math.nan


def flag(name: str, value: Any) -> bool:
    """Text such as "false" would count as true, so it is refused."""
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if (
        isinstance(value, bool | np.timedelta64)
        or not isinstance(value, Integral)
        or not least <= int(value) < 2**63
    ):
        raise InputError(f"{name} must be a whole number from {least} to 2**63 - 1, not {value!r}.")
    return int(value)


def scale(name: str, value: Any, *, zero: bool = False) -> float:
    """A finite number above 0, or from 0 up if `zero`."""
    number = as_float(value)
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        raise InputError(
            f"{name} must be a finite number {'from 0 up' if zero else 'above 0'}, not {value!r}."
        )
    if number > _LARGEST_SCALE:
        raise InputError(f"{name} must be at most {_LARGEST_SCALE:g}, not {value!r}.")
    return number


def checked_name(kind: str, name: object) -> str:
    """A user's name or a key as text. Blanks around it go, and its accents take one Unicode form."""
    if isinstance(name, bool) or not (isinstance(name, str) or hasattr(name, "__index__")):
        raise InputError(f"a {kind} must be text or a whole number, not {name!r}.")
    text = unicodedata.normalize("NFC", str(name).strip())
    if any(c < " " or "\ud800" <= c <= "\udfff" for c in text):
        raise InputError(f"the {kind} {text!r} holds a control character or broken text. Remove that.")
    return text


def finite_array(name: str, values: Any, *, blanks: bool = False) -> NDArray[np.float64]:
    """`values` as float64, with no copy where they are so already. `blanks` allows NaN."""
    if isinstance(values, Mapping):
        raise InputError(f"{name} must be a list or an array of numbers, not a mapping.")
    if isinstance(values, Set) and not isinstance(values, MappingView):
        raise InputError(f"{name} must be a list or an array of numbers, not a set, which has no order.")
    try:
        sized = hasattr(values, "__len__") and not isinstance(values, MappingView)
        given = np.asarray(values if sized else list(values))
        if given.dtype.kind not in "biufO":
            raise TypeError
        with np.errstate(over="ignore"):  # a long double may become infinite, which is refused below
            array = given.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numbers.") from None
    if np.ma.is_masked(values):
        given = array = np.where(np.ma.getmaskarray(values), np.nan, array)
    if array.size and array.min() >= -LARGEST_REWARD and array.max() <= LARGEST_REWARD:
        return array
    usable = np.abs(array) <= LARGEST_REWARD
    if blanks:
        usable |= np.isnan(array)
    if not usable.all():
        position = np.unravel_index(usable.argmin(), array.shape)
        raise InputError(
            f"{name} must be finite and within ±{LARGEST_REWARD:g}, "
            f"but entry {', '.join(map(str, position))} is {given[position]}."
        )
    return array


def node_array(name: str, values: Any, ids: NDArray[Any], *, blanks: bool = False) -> NDArray[np.float64]:
    """`finite_array` of numbers that must be in the order of `ids`. The caller checks the shape."""
    if isinstance(values, Mapping):
        raise InputError(
            f"{name} must be an array in the order of the graph's ids, not a mapping. "
            f"Pass [{name}[node] for node in graph.ids]."
        )
    if hasattr(values, "reindex") and not _in_order(np.asarray(values.index), ids):
        raise InputError(
            f"the index of {name} is not the graph's ids in their order. Pass {name}.reindex(graph.ids) to "
            f"match rows by id, or {name}.to_numpy() if they are in that order already."
        )
    return finite_array(name, values, blanks=blanks)


def _in_order(labels: NDArray[Any], ids: NDArray[Any]) -> bool:
    """Whether a pandas index is the ids, or else mere row numbers that cannot be taken for them."""
    if np.array_equal(labels, ids):
        return True
    rows = np.arange(len(ids))
    return np.array_equal(labels, rows) and not (ids.dtype != object and np.array_equal(np.sort(ids), rows))
