"""Means with 95% intervals."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def interval(samples: ArrayLike) -> tuple[Any, Any]:
    """The mean along the first axis, and the half-width of its Student interval (NaN from one sample)."""
    values = np.asarray(samples, dtype=np.float64)
    count, mean = len(values), values.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan
    return mean, stdtrit(count - 1, 0.975) * values.std(axis=0, ddof=1) / np.sqrt(count)
