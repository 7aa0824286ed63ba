"""Random numbers as a pure function of a seed and a step, so that a stored policy needs no generator."""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.compiler import strict_kernel


@strict_kernel
def _mix(key: int, counter: int) -> int:
    """The SplitMix64 output for this position in the stream `key`, cut to 63 bits."""
    bits = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


def step_key(seed: int, step: int) -> int:
    """`_mix` of the seed and then of the step, in Python's own integers."""
    for counter in (0, int(step)):
        bits = (int(seed) + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        seed = (bits ^ bits >> 31) >> 1
    return seed


@strict_kernel
def normals(key: int, count: int) -> NDArray[np.float64]:
    """Independent standard normals, by Box and Muller's transform."""
    values = np.empty(count + 1)
    for i in range(0, count, 2):
        radius = np.sqrt(-2.0 * np.log(((_mix(key, i) >> 11) + 0.5) / 2.0**52))
        angle = 2.0 * np.pi * (_mix(key, i + 1) >> 11) / 2.0**52
        values[i], values[i + 1] = radius * np.cos(angle), radius * np.sin(angle)
    return values[:count]
