"""A search that opens only the tiles of the index whose bound reaches the best score found so far."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels._compile import kernel
from sparsebandit.kernels._exact import FLOOR, RESCORED, Terms, adjust, new_contest, winner
from sparsebandit.kernels._inner import inner
from sparsebandit.kernels._shortlist import Words, enlist, holds, largest, new_shortlist, settle
from sparsebandit.kernels._simd import LANES
from sparsebandit.kernels._tiles import RADIUS, Tiles, bound_products, products, smooth_length
from sparsebandit.kernels._widths import Inverse, measure_into, narrow, normalise, width_work

Singles = NDArray[np.float32]
Floats = NDArray[np.float64]

UNSET = -1
"""The stamp of a tile whose variances under pending picks have yet to be derived from the real ones."""
OPENED, MEASURED, EXACT = range(3)
"""What a search counts: products with a tile, tiles whose variances were measured anew, rows rescored."""

_SEEDS = 3
_SLOTS_AT_ONCE = 512


class Widths(NamedTuple):
    """Bounds on the variances under one factor. They hold at any age, and are tightened when they matter."""

    variances: Floats
    """By place."""
    widest: Floats
    """By tile: the root of its largest variance."""
    stamps: NDArray[np.int64]
    """By tile: how many of the factor's updates its variances allow for."""
    count: int
    updates: Singles
    weights: Floats
    """With `updates`, the last few before `count`, as `_widths.directions` gives them."""
    inverse: Inverse
    inverse_count: int
    """The count when `inverse` was taken. `updates` reach back to it."""


class Marks(NamedTuple):
    """What one policy knows of places."""

    slot_places: NDArray[np.int32]
    adjusted: Words
    """Places with a slot, and those past the last row."""
    allowed: Words
    """Or empty, for all."""
    prior: Floats
    """By place, or empty."""
    prior_range: Floats
    """(2, tiles): each tile's least and greatest prior."""


class _Work(NamedTuple):
    unit: Singles
    length: float
    slack: float
    opened: NDArray[np.bool_]
    products: Singles
    """(tiles, LANES): for an open tile, x'theta <= length * (products + slack)."""
    uppers: Floats
    weights: Singles
    along: Singles
    rows: NDArray[np.int64]
    squares: Singles
    counts: NDArray[np.int64]


@inner
def _open(tiles: Tiles, work: _Work, tile: int) -> None:
    out = work.products
    error = products(tiles, tile, work.unit, work.weights, out, tile)
    for lane in range(LANES):
        out[tile, lane] += error
    work.opened[tile] = True
    work.counts[OPENED] += 1


@inner
def _tighten(matrix: Singles, tiles: Tiles, work: _Work, widths: Widths, tile: int) -> None:
    first, stamp, oldest = tile * LANES, widths.stamps[tile], widths.count - len(widths.updates)
    if stamp == widths.count:
        return
    if stamp < oldest:
        stop = min(first + LANES, len(matrix))
        measure_into(first, stop, matrix, tiles.order, widths.inverse, widths.variances, work.rows, work.squares)
        stamp = widths.inverse_count
        work.counts[MEASURED] += 1
    variances, along = widths.variances[first : first + LANES], work.along
    for update in range(stamp - oldest, len(widths.updates)):
        slack = work.slack + products(tiles, tile, widths.updates[update], work.weights, along, np.int64(0))
        weight = widths.weights[update]
        for lane in range(LANES):
            variances[lane] = narrow(variances[lane], along[0, lane], slack, weight)
        work.counts[OPENED] += 1
    top = 0.0
    for lane in range(LANES):
        top = max(top, variances[lane])
    widths.widest[tile], widths.stamps[tile] = np.sqrt(top), widths.count


@inner
def _refresh(matrix: Singles, tiles: Tiles, work: _Work, real: Widths, widths: Widths, tile: int) -> None:
    if widths.stamps[tile] == UNSET and real.count >= widths.count - len(widths.updates):
        _tighten(matrix, tiles, work, real, tile)
        for place in range(tile * LANES, (tile + 1) * LANES):
            widths.variances[place] = real.variances[place]
        widths.stamps[tile] = real.count
    _tighten(matrix, tiles, work, widths, tile)


@inner
def _reaching(terms: Terms, marks: Marks, work: _Work, variances: Floats, tile: int, floor: float) -> np.uint64:
    """The lanes of an open tile whose bound, left in `work.uppers`, reaches the floor."""
    uppers, first = work.uppers, np.uint64(tile * LANES)
    for lane in range(LANES):
        uppers[lane] = work.length * (work.products[tile, lane] + work.slack)
    if terms.exploration != 0.0:
        for lane in range(LANES):
            uppers[lane] += terms.exploration * np.sqrt(variances[first + np.uint64(lane)])
    if terms.prior_weight != 0.0:
        for lane in range(LANES):
            uppers[lane] += terms.prior_weight * marks.prior[first + np.uint64(lane)]
    lanes = np.uint64(0)
    for lane in range(LANES):
        lanes |= np.uint64(uppers[lane] >= floor) << np.uint64(lane)
    return lanes


@inner
def _visit_tile(
    terms: Terms,
    tiles: Tiles,
    marks: Marks,
    work: _Work,
    real: Widths,
    widths: Widths,
    contest: Floats,
    shortlist: Floats,
    tile: int,
) -> None:
    """Enter the tile's rows that have no slot."""
    lanes = ~marks.adjusted[tile] & marks.allowed[tile] if len(marks.allowed) else ~marks.adjusted[tile]
    if lanes == 0:
        return
    if not work.opened[tile]:
        _open(tiles, work, tile)
    stale = terms.exploration != 0.0 and widths.stamps[tile] != widths.count
    variances = real.variances if stale and widths.stamps[tile] == UNSET else widths.variances
    lanes &= _reaching(terms, marks, work, variances, tile, contest[FLOOR])
    if lanes != 0 and stale:
        _refresh(terms.matrix, tiles, work, real, widths, tile)
        lanes &= _reaching(terms, marks, work, widths.variances, tile, contest[FLOOR])
    if lanes != 0:
        for lane in range(LANES):
            if (lanes >> np.uint64(lane)) & np.uint64(1):
                enlist(shortlist, work.uppers[lane], tiles.order[tile * LANES + lane], tile * LANES + lane)
        settle(shortlist, contest, terms, widths.variances)


@inner
def _visit_slots(
    terms: Terms,
    tiles: Tiles,
    marks: Marks,
    work: _Work,
    real: Widths,
    widths: Widths,
    contest: Floats,
    shortlist: Floats,
    tops: Floats,
) -> None:
    """Enter the rows that have a slot, the newest first. `tops` bounds x'theta + exploration * width."""
    gain, offset, spread, boost, exploration = terms.gain, terms.offset, terms.spread, terms.boost, terms.exploration
    for slot in range(terms.size - 1, -1, -1):
        if slot % _SLOTS_AT_ONCE == 0:
            settle(shortlist, contest, terms, widths.variances)
        place = np.uint64(marks.slot_places[np.uint64(slot)])
        tile, lane, s = place // np.uint64(LANES), place % np.uint64(LANES), np.uint64(slot)
        prior = terms.prior_weight * marks.prior[place] if terms.prior_weight != 0.0 else 0.0
        if adjust(tops[tile], gain[s], offset[s], boost, spread[s], prior) < contest[FLOOR]:
            continue
        if terms.closed[s] or (len(marks.allowed) and not holds(marks.allowed, np.int64(place))):
            continue
        if not work.opened[tile]:
            _open(tiles, work, np.int64(tile))
        plain = linear = work.length * (work.products[tile, lane] + work.slack)
        if exploration != 0.0:
            if widths.stamps[tile] != widths.count:
                variance = real.variances[place] if widths.stamps[tile] == UNSET else widths.variances[place]
                plain = linear + exploration * np.sqrt(variance)
                if adjust(plain, gain[s], offset[s], boost, spread[s], prior) < contest[FLOOR]:
                    continue
                _refresh(terms.matrix, tiles, work, real, widths, np.int64(tile))
            plain = linear + exploration * np.sqrt(widths.variances[place])
        upper = adjust(plain, gain[s], offset[s], boost, spread[s], prior)
        if upper >= contest[FLOOR] and enlist(shortlist, upper, terms.rows[s], np.int64(place)):
            settle(shortlist, contest, terms, widths.variances)
    settle(shortlist, contest, terms, widths.variances)


@kernel
def search(
    terms: Terms,
    tiles: Tiles,
    marks: Marks,
    real: Widths,
    widths: Widths,
    slack: float,
    scratch: Singles,
    counts: NDArray[np.int64],
) -> int:
    """The winner. `widths` is `real` unless picks are pending; `scratch` has a number for each place."""
    count, d = tiles.centres.shape
    unit = np.empty(d, dtype=np.float32)
    length = normalise(terms.theta, unit)
    rows, squares = width_work()
    work = _Work(
        unit,
        length,
        slack,
        np.zeros(count, dtype=np.bool_),
        scratch,
        np.empty(LANES),
        np.empty(d, dtype=np.float32),
        np.empty((1, LANES), dtype=np.float32),
        rows,
        squares,
        counts,
    )
    contest, shortlist = new_contest(d), new_shortlist()
    linear = np.empty((len(tiles.centre_codes), LANES), dtype=np.float32)
    flat, reach = linear.reshape(-1), length * smooth_length(tiles, unit)
    bound_products(tiles, unit, linear, flat)
    tops, promise = np.empty(count), np.empty(count)
    priors = marks.prior_range[1 if terms.prior_weight > 0.0 else 0]
    for tile in range(count):
        tops[tile] = length * (flat[tile] + slack)
        if terms.exploration != 0.0:
            tops[tile] += terms.exploration * widths.widest[tile]
        # The highest bounds belong to wide tiles, but a good first floor comes from good centres.
        promise[tile] = tops[tile] - 0.8 * reach * tiles.balls[RADIUS, tile]
        if terms.prior_weight != 0.0:
            promise[tile] += terms.prior_weight * priors[tile]
    for _ in range(_SEEDS):
        tile = largest(promise)
        promise[tile] = -np.inf
        _visit_tile(terms, tiles, marks, work, real, widths, contest, shortlist, tile)
    _visit_slots(terms, tiles, marks, work, real, widths, contest, shortlist, tops)
    for tile in range(count):
        prior = terms.prior_weight * priors[tile] if terms.prior_weight != 0.0 else 0.0
        if tops[tile] + prior >= contest[FLOOR] and promise[tile] != -np.inf:
            _visit_tile(terms, tiles, marks, work, real, widths, contest, shortlist, tile)
    counts[EXACT] += int(contest[RESCORED])
    return winner(contest, terms.key)


@kernel
def mark_places(words: Words, places: NDArray[np.int32], rows: NDArray[np.int64], found: NDArray[np.int32]) -> None:
    """Mark the place of each row, and write it to `found` unless that is empty."""
    for i in range(len(rows)):
        place = places[rows[i]]
        words[place // LANES] |= np.uint64(1) << np.uint64(place % LANES)
        if len(found):
            found[i] = place
