"""The search through the index. It skips every group, tile and row whose score is bounded below the best.

Each row keeps its score under reference coefficients, such as a recent posterior mean, so that only the
difference from those needs a bound. A box's bound is that of its best corner. The codes of what it holds say
how far short of that corner each falls, column by column. A tile's columns come longest first, so most tiles
are given up after a few.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.design import Features
from sparsebandit.bandit.search.bounds import Bounds, at_least
from sparsebandit.bandit.search.index import LARGEST_GROUP, TILE, Index
from sparsebandit.bandit.search.lanes import (
    add_shortfalls,
    at_most,
    copy_words,
    largest,
    lowest_bit,
    magnitude,
    store_weights,
    total,
)
from sparsebandit.bandit.search.scoring import (
    FLOOR,
    UP,
    Request,
    Terms,
    is_closed,
    new_scratch,
    score_rows,
)
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.inner import inner
from sparsebandit.kernels.runtime.simd import PANEL, add_product, load, prefetch_line, zeros

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]

_UNITS = 32_000 // 15  # a box's weights sum to at most this, so that shortfalls fit in 15 bits
_BEST_FIRST = 8  # groups, which raise the floor; the others are read in order
_PATIENCE = 8  # openings of a tile after which all its widths are measured, at about the same cost


class _Probe(NamedTuple):
    """The difference from the reference, in units of `size`, and room to weigh a box."""

    theta: Singles
    size: float
    weights: NDArray[np.int16]
    gains: NDArray[np.int16]
    shortfalls: NDArray[np.uint16]


@inner
def _corner(boxes: Singles, box: int, probe: _Probe) -> tuple[float, float]:
    """The largest product in the box, allowing for round-off, and what a step along every side adds up to."""
    blocks = len(probe.theta) // PANEL
    low = rise = span = zeros(boxes)
    for block in range(blocks):
        theta, steps = load(probe.theta, block), load(boxes, (2 * box + 1) * blocks + block)
        low = add_product(low, load(boxes, 2 * box * blocks + block), theta)
        rise, span = add_product(rise, steps, theta), add_product(span, steps, magnitude(theta))
    best = total(add_product(add_product(low, 8.0, rise), 8.0, span))
    return probe.size * (best + (blocks + 16) * 2.0**-22), np.float64(total(span))


@inner
def _weigh(boxes: Singles, box: int, span: float, probe: _Probe) -> float:
    """Set the box's weights, rounded towards 0 so that no shortfall is overstated. Returns their unit."""
    blocks, scale = len(probe.theta) // PANEL, np.float32(_UNITS / max(span, 1e-3))
    for block in range(blocks):
        slopes = add_product(
            zeros(boxes), load(boxes, (2 * box + 1) * blocks + block), load(probe.theta, block)
        )
        store_weights(probe.weights, probe.gains, block, add_product(zeros(boxes), scale, slopes))
    return probe.size / scale / UP


@inner
def _sift(codes: Any, columns: Any, place: int, margin: float, probe: _Probe) -> int:
    """Add to the shortfalls those of the `place`th box. Returns a bit for each that is within `margin`."""
    blocks, allowed = len(probe.theta) // PANEL, np.uint16(margin if margin < 65_535 else 65_535.0)
    count = len(probe.shortfalls) // 4
    for block in range(place * blocks, (place + 1) * blocks):
        if (
            add_shortfalls(codes, columns, probe.weights, probe.gains, probe.shortfalls, block, count)
            > allowed
        ):
            return 0
    return at_most(probe.shortfalls, allowed)


@inner
def _beyond_product(bounds: Bounds, request: Request, box: int) -> float:
    most = bounds.scale * bounds.box_bases[box] + request.exploration * bounds.box_widths[box]
    return most - request.price * bounds.box_costs[box] if request.price else most


@inner
def _start_shortfalls(bounds: Bounds, request: Request, tile: int, unit: float, probe: _Probe) -> None:
    """With how far each row's base and width fall short of the tile's."""
    base, per_base = bounds.box_bases[tile], np.float32(min(bounds.scale / unit / UP, 1e30))
    width, per_width = bounds.box_widths[tile], np.float32(min(request.exploration / unit / UP, 1e30))
    first, most = np.uint64(tile * TILE), np.float32(32_000)
    for place in range(np.uint64(len(probe.shortfalls))):
        gap = (base - bounds.bases[first + place]) * per_base
        if request.exploration:
            gap += (width - request.widths[first + place]) * per_width
        gap = gap if gap > 0 else np.float32(0.0)
        probe.shortfalls[place] = np.int32(gap if gap < most else most)


@kernel
def descend(
    index: Index,
    bounds: Bounds,
    features: Features,
    terms: Terms,
    request: Request,
    hint: int,
    repeat: bool,
    leader: Floats,
) -> int:
    """Enter every row that may win, from the tile of the row `hint` on. Returns the number of tiles read."""
    for entry in range(1, np.int64(terms.raised[0, 0]) + 1):
        place = np.int64(index.places[np.int64(terms.raised[entry, 0])])
        if bounds.bases[place] > -np.inf:
            bounds.bases[place] = at_least(bounds.bases[place] + terms.raised[entry, 1] / bounds.scale)
            for box in (place // TILE, index.parents[place // TILE]):
                bounds.box_bases[box] = max(bounds.box_bases[box], bounds.bases[place])
    terms.raised[0, 0] = 0

    width, tiles, groups = len(index.magnitudes), len(index.rows), len(index.first_tiles) - 1
    theta, size = np.zeros(width, np.float32), 1e-300
    for j in range(len(request.theta)):
        size += (
            abs(request.theta[j] - bounds.reference[j]) + 1e-6 * abs(request.theta[j])
        ) * index.magnitudes[j]
    for j in range(len(request.theta)):
        theta[j] = (request.theta[j] - bounds.reference[j]) / size if index.magnitudes[j] else 0.0
    probe = _Probe(
        theta, size, np.empty(width, np.int16), np.empty(width, np.int16), np.empty(TILE, np.uint16)
    )
    scratch = new_scratch(features, request.theta, len(request.lower))
    boxes, lines, box_lines = index.boxes, index.codes.view(np.float32), 2 * width // PANEL
    corners, in_order = np.empty((width, PANEL), np.uint16), np.empty(width, np.uint16)
    for j in range(width):
        in_order[j] = j
    found, waiting, start = np.empty(LARGEST_GROUP, np.int64), np.int64(0), np.int64(0)
    listed, of_groups, eager, read = np.empty(TILE, np.int64), np.empty((3, groups)), np.bool_(True), 0

    for row in index.rows[index.places[hint] // TILE]:
        found[waiting] = row
        waiting += row >= 0
    score_rows(start, waiting, found, features, terms, request, scratch, leader, not eager)
    for group in range(groups):
        of_groups[1, group], of_groups[2, group] = _corner(boxes, tiles + group, probe)
        of_groups[0, group] = of_groups[1, group] + _beyond_product(bounds, request, tiles + group)
    for turn in range(-_BEST_FIRST, groups):
        group = max(turn, 0)
        for other in range(groups if turn < 0 else 0):
            group = other if of_groups[0, other] > of_groups[0, group] else group
        bound = of_groups[0, group]
        if not -np.inf < bound >= leader[FLOOR]:
            continue

        # Which of the group's tiles may win, by their best corners?
        of_groups[0, group], first, count = -np.inf, index.first_tiles[group], 0
        for j in range(width):
            copy_words(corners, index.tile_codes, j, 2 * (group * width + j) + (theta[j] < 0))
        for place in range(TILE):
            probe.shortfalls[place] = 0
        unit = _weigh(boxes, tiles + group, of_groups[2, group], probe)
        near = _sift(corners, in_order, 0, (bound - leader[FLOOR]) / unit, probe)
        while near:
            i, near = lowest_bit(near), near & (near - 1)
            if first + i < index.first_tiles[group + 1]:
                listed[count], corner = first + i, of_groups[1, group] - unit * probe.shortfalls[i]
                count += corner + _beyond_product(bounds, request, first + i) >= leader[FLOOR]

        # Which of those tiles' rows?
        waiting, read = start, read + count
        for i in range(count):
            tile, later = listed[i], listed[min(i + 2, count - 1)]
            for line in range(box_lines):  # 16 float32 numbers are a cache line
                prefetch_line(boxes, later * box_lines + line)
            for line in range(TILE // PANEL):
                prefetch_line(bounds.bases, later * (TILE // PANEL) + line)
                for part in range(3):
                    prefetch_line(lines, later * (width // 2) + 3 * line + part)
            corner, span = _corner(boxes, tile, probe)
            margin, near = corner + _beyond_product(bounds, request, tile) - leader[FLOOR], 0
            if margin >= 0:
                unit = _weigh(boxes, tile, span, probe)
                _start_shortfalls(bounds, request, tile, unit, probe)
                near = _sift(index.codes, index.columns, tile, margin / unit, probe)
                if request.exploration and bounds.openings[tile] <= _PATIENCE:
                    bounds.openings[tile] += 1
                    near = -1 if bounds.openings[tile] == _PATIENCE else near
            while near:
                place, near = lowest_bit(near), near & (near - 1)
                row = index.rows[tile, place]
                if row < 0 or is_closed(request.closed, row):
                    bounds.bases[tile * TILE + place] = -np.inf
                    bounds.box_bases[tile] = largest(bounds.bases, tile)
                    if request.exploration:
                        request.widths[tile * TILE + place] = 0.0
                else:
                    dearer = (
                        request.price * (request.costs[row] - bounds.box_costs[tile])
                        if request.price
                        else 0.0
                    )
                    found[waiting] = row
                    waiting += not dearer > max(margin - unit * probe.shortfalls[place], 0.0)
            if waiting >= 2 * PANEL or (waiting and i == count - 1):
                score_rows(start, waiting, found, features, terms, request, scratch, leader, eager)
                waiting = start
        for i in range(count if request.exploration else 0):
            bounds.box_widths[listed[i]] = largest(request.widths, listed[i])
        base, widest = bounds.box_bases[first], bounds.box_widths[first]
        for tile in range(np.uint64(first), np.uint64(index.first_tiles[group + 1])):
            base, widest = max(base, bounds.box_bases[tile]), max(widest, bounds.box_widths[tile])
        bounds.box_bases[tiles + group], bounds.box_widths[tiles + group] = base, widest

    # A tried row scores at most the larger of its common part, which was bounded above, and its mean reward.
    waiting = start
    for slot in range(1, len(terms.tally) if repeat else 0):
        tried = terms.tally[slot]
        price = request.price * request.costs[tried.row] if request.price else 0.0
        found[waiting] = tried.row
        waiting += tried.pulls > 0 and tried.total / tried.pulls - price >= leader[FLOOR]
        if waiting == len(found) or slot == len(terms.tally) - 1:
            score_rows(start, waiting, found, features, terms, request, scratch, leader, not eager)
            waiting = start
    return read
