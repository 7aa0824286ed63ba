"""A search that reads every row once: a float32 pass that bounds each tile's scores, then the choice."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels import _slots
from sparsebandit.kernels._compile import kernel
from sparsebandit.kernels._inner import inner
from sparsebandit.kernels._exact import FLOOR, Terms, adjust, new_contest, winner
from sparsebandit.kernels._shortlist import Words, enlist, holds, largest, new_shortlist, settle
from sparsebandit.kernels._simd import LANES
from sparsebandit.kernels._widths import narrow

Singles = NDArray[np.float32]

STRIDE = 4 * LANES
"""Rows read as one piece, in four streams at once: one stream leaves a third of the memory's speed unused."""
_SEEDS = 3


class Bounds(NamedTuple):
    """x'theta <= length * (products[row] + slack), and x' V^-1 x <= variances[row] where widths count."""

    products: Singles
    length: float
    slack: float
    variances: NDArray[np.float64]
    tops: NDArray[np.float64]
    """Per tile, a bound on the scores that its rows would have without adjustments."""


@inner
def _products(matrix: Singles, first: int, count: int, unit: Singles, out: Singles) -> None:
    quarter = (count + 3) // 4
    for a in range(quarter):
        b, c, e = (
            min(a + quarter, count - 1),
            min(a + 2 * quarter, count - 1),
            min(a + 3 * quarter, count - 1),
        )
        sum_a = sum_b = sum_c = sum_e = np.float32(0.0)
        for j in range(len(unit)):
            sum_a += matrix[first + a, j] * unit[j]
            sum_b += matrix[first + b, j] * unit[j]
            sum_c += matrix[first + c, j] * unit[j]
            sum_e += matrix[first + e, j] * unit[j]
        out[a], out[b], out[c], out[e] = sum_a, sum_b, sum_c, sum_e


@inner
def _paired_products(
    matrix: Singles, first: int, count: int, unit: Singles, out: Singles, other: Singles, other_out: Singles
) -> None:
    """`_products` with two vectors, so that the second's arithmetic hides in the wait for memory."""
    quarter = (count + 3) // 4
    for a in range(quarter):
        b, c, e = (
            min(a + quarter, count - 1),
            min(a + 2 * quarter, count - 1),
            min(a + 3 * quarter, count - 1),
        )
        sum_a = sum_b = sum_c = sum_e = other_a = other_b = other_c = other_e = np.float32(0.0)
        for j in range(len(unit)):
            x_a, x_b = matrix[first + a, j], matrix[first + b, j]
            x_c, x_e = matrix[first + c, j], matrix[first + e, j]
            sum_a, other_a = sum_a + x_a * unit[j], other_a + x_a * other[j]
            sum_b, other_b = sum_b + x_b * unit[j], other_b + x_b * other[j]
            sum_c, other_c = sum_c + x_c * unit[j], other_c + x_c * other[j]
            sum_e, other_e = sum_e + x_e * unit[j], other_e + x_e * other[j]
        out[a], out[b], out[c], out[e] = sum_a, sum_b, sum_c, sum_e
        other_out[a], other_out[b], other_out[c], other_out[e] = other_a, other_b, other_c, other_e


@kernel
def bound_tiles(start: int, stop: int, terms: Terms, bounds: Bounds) -> None:
    """Fill `bounds.tops` from the products and variances, for tiles `start` to `stop - 1`."""
    products, length, slack, variances, tops = bounds
    prior, prior_weight, exploration = terms.prior, terms.prior_weight, terms.exploration
    uppers = np.empty(LANES)
    for tile in range(start, stop):
        first = np.uint64(tile * LANES)
        count = np.uint64(min(LANES, len(products) - tile * LANES))
        for lane in range(count):
            uppers[lane] = length * (products[first + lane] + slack)
        if exploration != 0.0:
            for lane in range(count):
                uppers[lane] += exploration * np.sqrt(variances[first + lane])
        if prior_weight != 0.0:
            for lane in range(count):
                uppers[lane] += prior_weight * prior[first + lane]
        top = -np.inf
        for lane in range(count):
            top = max(top, uppers[lane])
        tops[tile] = top


@kernel
def sweep(
    start: int, stop: int, terms: Terms, bounds: Bounds, unit: Singles, updates: Singles, weights: NDArray
) -> None:
    """One pass over strides `start` to `stop - 1`: products with `unit`, and the variances narrowed by each
    of the `updates`, which come from `_widths.directions`."""
    matrix = terms.matrix
    along = np.empty(STRIDE, dtype=np.float32)
    for first in range(start * STRIDE, stop * STRIDE, STRIDE):
        count = min(STRIDE, len(matrix) - first)
        products, variances = bounds.products[first : first + count], bounds.variances[first : first + count]
        if len(updates) == 0:
            _products(matrix, first, count, unit, products)
        for update in range(len(updates)):
            if update == 0:
                _paired_products(matrix, first, count, unit, products, updates[0], along)
            else:
                _products(matrix, first, count, updates[update], along)
            for i in range(count):
                variances[i] = narrow(variances[i], along[i], bounds.slack, weights[update])
        bound_tiles(first // LANES, (first + count + LANES - 1) // LANES, terms, bounds)


@kernel
def choose(terms: Terms, bounds: Bounds, allowed: Words) -> int:
    """The winner among the rows marked in `allowed`, or among all if it is empty. Spoils `bounds.tops`."""
    products, length, slack, variances, tops = bounds
    prior, prior_weight, exploration = terms.prior, terms.prior_weight, terms.exploration
    table, rows, closed = terms.table, terms.rows, terms.closed
    gain, offset, spread = terms.gain, terms.offset, terms.spread
    contest, shortlist = new_contest(len(terms.theta)), new_shortlist()

    def plain(row: int) -> float:
        width = exploration * np.sqrt(variances[row]) if exploration != 0.0 else 0.0
        return length * (products[row] + slack) + width

    def prior_of(row: int) -> float:
        return prior_weight * prior[row] if prior_weight != 0.0 else 0.0

    # The best few tiles go first and raise the floor; then come all that still reach it.
    for turn in range(-_SEEDS, len(tops)):
        tile = largest(tops) if turn < 0 else turn
        if tops[tile] < contest[FLOOR] or tops[tile] == -np.inf:
            continue
        tops[tile] = -np.inf
        for row in range(tile * LANES, min((tile + 1) * LANES, len(products))):
            if len(allowed) and not holds(allowed, row):
                continue
            upper = plain(row) + prior_of(row)
            if upper < contest[FLOOR] or _slots.find(table, rows, row) >= 0:
                continue
            if enlist(shortlist, upper, row, row):
                settle(shortlist, contest, terms, variances)
        if turn < 0:
            settle(shortlist, contest, terms, variances)
    for slot in range(terms.size):
        row = rows[slot]
        upper = adjust(plain(row), gain[slot], offset[slot], terms.boost, spread[slot], prior_of(row))
        if upper < contest[FLOOR] or closed[slot] or (len(allowed) and not holds(allowed, row)):
            continue
        if enlist(shortlist, upper, row, row):
            settle(shortlist, contest, terms, variances)
    settle(shortlist, contest, terms, variances)
    return winner(contest, terms.key)


@kernel
def longest_row(start: int, stop: int, matrix: Singles) -> float:
    """NaN if any row holds one."""
    top = total = np.float32(0.0)
    for row in range(start, stop):
        squares = np.float32(0.0)
        for j in range(matrix.shape[1]):
            squares += matrix[row, j] * matrix[row, j]
        top = max(top, squares)
        total += squares
    return np.nan if np.isnan(total) else np.sqrt(top)
