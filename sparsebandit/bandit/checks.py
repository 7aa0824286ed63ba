"""Checks on the numbers that callers hand to models and policies."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError

# Squares of rewards, summed, must stay far from overflow.
LARGEST_REWARD = 1e100


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < 2**63:
        raise InputError(f"{name} must be a whole number from {least} to 2**63 - 1, not {value!r}.")
    return int(value)


def scale(name: str, value: Any, *, zero: bool = False) -> float:
    """A finite number above 0, or from 0 up if `zero`."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        raise InputError(
            f"{name} must be a finite number {'from 0 up' if zero else 'above 0'}, not {value!r}."
        )
    return number


def finite_array(name: str, values: Any, *, blanks: bool = False) -> NDArray[np.float64]:
    """`values` as float64, with no copy where they are so already. `blanks` allows NaN."""
    try:
        given = np.asarray(values if hasattr(values, "__len__") else list(values))
        if given.dtype.kind not in "biufO":
            raise TypeError
        array = given.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numbers.") from None
    usable = np.abs(array) <= LARGEST_REWARD
    if blanks:
        usable |= np.isnan(array)
    if not usable.all():
        place = np.unravel_index(usable.argmin(), array.shape)
        raise InputError(
            f"{name} must be finite and within ±{LARGEST_REWARD:g}, "
            f"but entry {', '.join(map(str, place))} is {given[place]}."
        )
    return array
