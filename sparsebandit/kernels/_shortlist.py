"""Rows whose upper bound reaches the floor wait here, so that the likeliest are rescored first.

A search numbers rows by place, in tiles of `LANES`, and marks sets of places with one word per tile.
A shortlist is a float64 array: its length, then triples of upper bound, row and place.
"""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels._compile import kernel
from sparsebandit.kernels._inner import inner
from sparsebandit.kernels._exact import FLOOR, VARIANCE, Terms, offer
from sparsebandit.kernels._simd import LANES

Words = NDArray[np.uint64]

_CAPACITY = 512
_LEADERS = 6

MARGIN = 1 + 1e-7
"""A kept variance times this covers the float64 round-off in the factor that it came from."""


@kernel
def new_shortlist() -> NDArray[np.float64]:
    shortlist = np.empty(1 + 3 * _CAPACITY)
    shortlist[0] = 0.0
    return shortlist


@inner
def enlist(shortlist: NDArray[np.float64], upper: float, row: int, place: int) -> bool:
    """Returns whether the list is now full and must be settled."""
    at = 1 + 3 * int(shortlist[0])
    shortlist[at], shortlist[at + 1], shortlist[at + 2] = upper, row, place
    shortlist[0] += 1
    return shortlist[0] == _CAPACITY


@inner
def settle(
    shortlist: NDArray[np.float64], contest: NDArray[np.float64], terms: Terms, variances: NDArray[np.float64]
) -> None:
    """Empty the list into the contest. Each variance computed on the way replaces the kept one."""
    end = 1 + 3 * int(shortlist[0])
    shortlist[0] = 0.0
    for turn in range(end // 3):
        at = 1 + 3 * turn
        if turn < _LEADERS:
            best = at
            for other in range(at + 3, end, 3):
                if shortlist[other] > shortlist[best]:
                    best = other
            if shortlist[best] < contest[FLOOR]:
                return
            for field in range(3):
                shortlist[at + field], shortlist[best + field] = (
                    shortlist[best + field],
                    shortlist[at + field],
                )
        if shortlist[at] >= contest[FLOOR] and offer(contest, terms, int(shortlist[at + 1])):
            variances[int(shortlist[at + 2])] = contest[VARIANCE] * MARGIN


@inner
def largest(values: NDArray[np.float64]) -> int:
    """Where the largest value is."""
    best, top = 0, values[0]
    for i in range(len(values)):
        if values[i] > top:
            best, top = i, values[i]
    return best


@kernel
def mark(words: Words, places: NDArray[np.int64]) -> None:
    for place in places:
        words[place // LANES] |= np.uint64(1) << np.uint64(place % LANES)


@inner
def holds(words: Words, place: int) -> bool:
    return (words[place // LANES] >> np.uint64(place % LANES)) & np.uint64(1) != 0
