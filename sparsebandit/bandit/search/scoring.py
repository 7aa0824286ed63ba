"""A row's exact score, and the rule for ties. Every search ends here, so all pick the same row.

    common = x'theta + exploration * width + offset
    score = gain * common + (1 - gain) * (the mean of its rewards) - bonus lost by its tries - price * cost

x is the row's features, and width = sqrt(x' V^-1 x) under the posterior's precision V. A row that was never
tried has gain 1, and has lost no bonus.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import Rows, Singles, Values
from sparsebandit.bandit.posterior import Features, read_row
from sparsebandit.bandit.rules import split_mix
from sparsebandit.bandit.search.lanes import prefetch_item
from sparsebandit.kernels.runtime.compiler import inner, kernel, strict_inner
from sparsebandit.kernels.runtime.simd import PANEL, add_product, lane, load, prefetch, store, zeros

TALLY = np.dtype(
    [
        ("row", np.int64),
        ("pending", np.float64),  # picks that wait for their reward
        ("pulls", np.float64),
        ("total", np.float64),  # of the rewards
        ("clipped", np.float64),  # the same, with outliers pulled back
        ("forecast", np.float64),  # the mean and variance of the common part, just before the first reward
        ("variance", np.float64),
    ]
)
UP = 1 + 1e-6
"""Keeps a bound a bound when it is rounded to float32."""
SCORE, ROW, FLOOR = range(3)
"""The fields of a leader: the best row so far, its score, and the score that another needs to matter."""
NO_LEADER = np.array([-np.inf, -1.0, -np.inf])
_AHEAD = 8


class Terms(NamedTuple):
    """What a belief adds to the linear scores. Any array may be empty."""

    offsets: Values = np.zeros(0)
    changes: Values = np.zeros((2, 2))
    """A count in entry (0, 0), and then the rows whose offsets changed in place since the last search,
    with their changes. If it is full, more may have changed."""
    slots: NDArray[np.int32] = np.zeros(0, np.int32)
    """Each row's place in `tally`, whose place 0 is for the rows that were never tried."""
    tally: NDArray[Any] = np.zeros(0, TALLY)
    ratio: float = 0.0
    """Of the variance of a node's own part to that of the noise."""
    bonus: float = 0.0
    """What endless tries take off a row's score, for each unit of `boost`."""


class Request(NamedTuple):
    """One search, and the state that a policy's searches carry from one to the next."""

    theta: Values
    key: int
    exploration: float
    boost: float
    price: float
    costs: Values
    closed: NDArray[np.uint8]
    lower: Values
    """R', where V = R'R, padded with the identity to an even size."""
    reach: Values
    """No vector v is wider than the length of v * reach."""
    widths: Singles
    """Each row's width when it was last measured. Widths only shrink, so it is an upper bound."""
    places: NDArray[np.int32]
    """Where each row is in `widths`, which follow the index once there is one. Until then, empty."""


@strict_inner
def _rounded(score: float) -> float:
    """To 20 bits, by Veltkamp's splitting, so that round-off breaks no tie."""
    large = score * (2.0**33 + 1)
    return large - (large - score) if abs(large) < np.inf else score


@kernel
def enter(leader: Values, key: int, row: float, score: float) -> None:
    """The winner has the best rounded score and, among equals, the least hash, in any order of entry."""
    new, old = _rounded(score), _rounded(leader[SCORE])
    ahead = new == old and split_mix(key, np.int64(row)) < split_mix(key, np.int64(leader[ROW]))
    if leader[ROW] < 0 or new > old or ahead:
        leader[SCORE], leader[ROW], leader[FLOOR] = score, row, new - 2e-6 * abs(new)


@inner
def is_closed(closed: NDArray[np.uint8], row: int) -> bool:
    return closed[row >> 3] >> (row & 7) & 1 == 1


@inner
def measure(lower: Values, lanes: Values) -> None:
    """Solve R'z = x for the 16 columns x of `lanes`, and leave their squared widths in its last row."""
    d, squares = len(lower), zeros(lanes)
    for j in range(0, d, 2):  # two rows at a time share their loads
        first = second = zeros(lanes)
        for i in range(j):
            solved = load(lanes, i)
            first = add_product(first, lane(lower, 0, j * d + i), solved)
            second = add_product(second, lane(lower, 0, j * d + d + i), solved)
        scale = 1.0 / lower[j, j]
        first = add_product(add_product(zeros(lanes), scale, load(lanes, j)), -scale, first)
        second, scale = add_product(second, lower[j + 1, j], first), 1.0 / lower[j + 1, j + 1]
        second = add_product(add_product(zeros(lanes), scale, load(lanes, j + 1)), -scale, second)
        store(lanes, j, first)
        store(lanes, j + 1, second)
        squares = add_product(add_product(squares, first, first), second, second)
    store(lanes, d, squares)


class Scratch(NamedTuple):
    """One thread's working memory."""

    theta: Values
    """Times the features' scales, and then its product with their centre."""
    row: Values
    lanes: Values
    queue: Values
    """The rows that wait in `lanes` for their widths, their scores without, those weights, and places."""


@kernel
def new_scratch(features: Features, theta: Values, width_rows: int) -> Scratch:
    d = len(theta)
    scaled = np.zeros(d + 1)
    for j in range(d):
        scaled[j] = theta[j] * features.scales[j]
        scaled[d] += theta[j] * features.centre[j]
    return Scratch(scaled, np.zeros(d), np.zeros((width_rows + 1, PANEL)), np.zeros((4, PANEL)))


@inner
def linear(features: Features, theta: Values, row: int) -> float:
    k, total = features.matrix.shape[1], 0.0
    for j in range(k):
        total += features.matrix[row, j] * theta[j]
    if len(features.row_scales):
        total *= features.row_scales[row]
    for j in range(features.extra.shape[1]):
        total += features.extra[row, j] * theta[np.uint64(k + j)]
    return total - theta[len(theta) - 1]


@inner
def _enqueue(features: Features, request: Request, scratch: Scratch, row: int, at: int, place: int) -> None:
    """Put the row's features in the lanes, and bound its width in O(d)."""
    read_row(features, row, scratch.row)
    squares = 0.0
    for j in range(len(scratch.row)):
        squares += (scratch.row[j] * request.reach[j]) ** 2
    request.widths[at] = min(request.widths[at], UP * np.sqrt(squares))
    for j in range(len(scratch.row)):
        scratch.lanes[j, np.uint64(place)] = scratch.row[j]


@inner
def _prefetch_row(features: Features, terms: Terms, request: Request, row: int) -> None:
    prefetch(features.matrix, row)
    prefetch(features.extra, row)
    prefetch_item(features.row_scales, row)
    prefetch_item(terms.offsets, row)
    prefetch_item(terms.slots, row)
    prefetch_item(request.places, row)


@kernel
def score_rows(
    start: int,
    stop: int,
    rows: Rows,
    features: Features,
    terms: Terms,
    request: Request,
    scratch: Scratch,
    leader: Values,
    eager: bool,
) -> None:
    """Enter the open rows of `rows[start:stop]`, or those rows themselves if `rows` is empty.

    If `eager`, a width is measured even where its old value would do, so that the row comes up less often.
    """
    queue, waiting = scratch.queue, 0
    for i in range(start, min(start + _AHEAD, stop) if len(rows) else start):
        _prefetch_row(features, terms, request, rows[i])
    for i in range(start, stop):
        row = rows[i] if len(rows) else i
        if not len(rows):
            prefetch(features.matrix, i + _AHEAD)
        elif i + _AHEAD < stop:
            _prefetch_row(features, terms, request, rows[i + _AHEAD])
        if not is_closed(request.closed, row):
            score, weight = linear(features, scratch.theta, row), request.exploration
            if len(terms.offsets):
                score += terms.offsets[row]
            if len(terms.slots) and terms.slots[row]:
                tried = terms.tally[terms.slots[row]]
                gain = 1 / (1 + terms.ratio * tried.pulls)
                score, weight = gain * (score + terms.ratio * tried.total), gain * weight
                left = 1 / np.sqrt(1 + terms.ratio * (tried.pulls + tried.pending))
                score -= request.boost * terms.bonus * (1 - left)
            if request.price:
                score -= request.price * request.costs[row]
            if weight == 0:
                if score >= leader[FLOOR]:
                    enter(leader, request.key, np.float64(row), score)
            else:
                at = np.int64(request.places[row]) if len(request.places) else row
                if eager or score + weight * request.widths[at] >= leader[FLOOR]:
                    _enqueue(features, request, scratch, row, at, waiting)
                    queue[0, waiting], queue[1, waiting], queue[2, waiting] = row, score, weight
                    queue[3, waiting] = at
                    waiting += eager or score + weight * request.widths[at] >= leader[FLOOR]
        if waiting == PANEL or (waiting and i == stop - 1):
            measure(request.lower, scratch.lanes)
            for place in range(waiting):
                width = np.sqrt(scratch.lanes[len(request.lower), place])
                request.widths[np.int64(queue[3, place])] = UP * width
                upper = queue[1, place] + queue[2, place] * width
                if upper >= leader[FLOOR]:
                    enter(leader, request.key, queue[0, place], upper)
            waiting = 0
