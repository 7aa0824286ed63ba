"""The search through the index. It skips every group, tile and row whose score is bounded below the best.

Each row keeps its score under reference coefficients, such as a recent posterior mean, so that only the
difference from those needs a bound. A box's bound is that of its best corner. The codes of what it holds say
how far short of that corner each falls, column by column. A tile's columns come longest first, so most tiles
are given up after a few.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import Rows, Singles, Values
from sparsebandit.bandit.posterior import Features
from sparsebandit.bandit.search import lanes, scoring
from sparsebandit.bandit.search.index import LARGEST_GROUP, TILE, Index
from sparsebandit.bandit.search.lanes import prefetch_item
from sparsebandit.bandit.search.scoring import FLOOR, NO_LEADER, UP, Request, Terms, new_scratch, score_rows
from sparsebandit.kernels.runtime.compiler import inner, kernel
from sparsebandit.kernels.runtime.simd import PANEL, add_product, load, prefetch, zeros
from sparsebandit.kernels.runtime.threads import split


class Bounds(NamedTuple):
    """Rows and boxes are in the index's order. A closed row need not be bounded."""

    reference: Values
    scale: float
    bases: Singles
    """Each row's x'reference + offset, over `scale`."""
    box_bases: Singles
    box_widths: Singles
    box_costs: Values
    """The least, or empty."""


@inner
def _at_least(value: float) -> np.float32:
    return np.float32(max(value + (UP - 1) * abs(value) + 1e-37, -1e38))


@kernel
def _fill_bases(
    start: int, stop: int, index: Index, bounds: Bounds, features: Features, offsets: Values, referred: bool
) -> None:
    """For these rows. Unless `referred`, the reference is 0 and the features need not be read."""
    theta = new_scratch(features, bounds.reference, np.int64(0)).theta
    for row in range(start, stop):
        base = offsets[row] if len(offsets) else 0.0
        if referred:
            prefetch(features.matrix, row + 8)
            base += scoring.linear(features, theta, row)
        if referred or base > 0:  # the others start at 0
            bounds.bases[index.places[row]] = _at_least(base / bounds.scale)


@kernel
def follow_changes(
    places: NDArray[np.int32], parents: NDArray[np.int64], bounds: Bounds, changes: Values
) -> None:
    """Take in and clear the `changes` of `Terms`."""
    for entry in range(1, np.int64(changes[0, 0]) + 1):
        place = np.int64(places[np.int64(changes[entry, 0])])
        if np.isfinite(bounds.bases[place]):
            bounds.bases[place] = _at_least(bounds.bases[place] + changes[entry, 1] / bounds.scale)
            for box in (place // TILE, parents[place // TILE]):
                bounds.box_bases[box] = max(bounds.box_bases[box], bounds.bases[place])
    changes[0, 0] = 0


@kernel
def _tile_maxima(bases: Singles) -> Singles:
    maxima = np.empty(len(bases) // TILE, np.float32)
    for tile in range(len(maxima)):
        maxima[tile] = lanes.largest(bases, tile)
    return maxima


def _with_groups(index: Index, of_tiles: NDArray[Any], combine: np.ufunc) -> NDArray[Any]:
    return np.append(of_tiles, combine.reduceat(of_tiles, index.first_tiles[:-1]))


def new_bounds(index: Index, costs: Values) -> Bounds:
    if len(costs):
        costs = _with_groups(index, np.append(costs, np.inf)[index.rows].min(axis=1), np.minimum)
    bases, of_boxes = np.zeros(index.rows.size, np.float32), np.zeros((2, len(index.boxes)), np.float32)
    return Bounds(np.zeros(0), 1.0, bases, of_boxes[0], of_boxes[1], costs)


def rebased(index: Index, bounds: Bounds, features: Features, offsets: Values, reference: Values) -> Bounds:
    """The same arrays, with the bases of these offsets and this reference."""
    most = max(offsets.max(initial=0.0), np.abs(reference) @ index.magnitudes[: len(reference)])
    bounds, referred = bounds._replace(reference=reference, scale=float(most) or 1.0), bool(reference.any())
    bounds.bases[:], n = 0.0, len(index.places)
    split(_fill_bases, n, index, bounds, features, offsets, referred, grain=LARGEST_GROUP if referred else n)
    bounds.box_bases[:] = _with_groups(index, _tile_maxima(bounds.bases), np.maximum)
    return bounds


def first_widths(index: Index, bounds: Bounds, inverse: Values, reach: Values) -> Singles:
    """Set the boxes' widths and return the rows'. None is wider than its tile's centre and half diagonal."""
    d, tiles, widths = len(reach), len(index.rows), []
    for boxes in np.array_split(index.boxes[:tiles, :, :d], 1 + tiles // LARGEST_GROUP):
        halves = 8.0 * boxes[:, 1].astype(np.float64)
        parts = (boxes[:, 0] + halves) @ inverse, (halves + 1e-6 * index.magnitudes[:d]) * reach
        widths.append(UP * sum(np.linalg.norm(part, axis=1) for part in parts))
    bounds.box_widths[:] = _with_groups(index, np.concatenate(widths), np.maximum)
    return (bounds.box_widths[:tiles, None] * (index.rows >= 0)).ravel()


_UNITS = 32_000 // 15  # a box's weights sum to at most this, so that shortfalls fit in 15 bits
_AHEAD = 3  # tiles
_BEST_FIRST = 8  # groups, which raise the floor; the others are read in order


class _Probe(NamedTuple):
    """The difference from the reference, in units of `size`, and room to weigh a box."""

    theta: Singles
    size: float
    weights: NDArray[np.int16]
    gains: NDArray[np.int16]
    shortfalls: NDArray[np.uint16]
    corners: NDArray[np.uint16]
    """The codes of the best corners of a group's tiles."""
    in_order: NDArray[np.uint16]
    tiles: Rows
    rows: Rows
    """Those that were listed, and wait to be read."""


@inner
def _corner(boxes: Singles, box: int, probe: _Probe) -> tuple[float, float]:
    """The largest product in the box, allowing for round-off, and what a step along every side adds up to."""
    blocks = len(probe.theta) // PANEL
    low = rise = span = zeros(boxes)
    for block in range(blocks):
        theta, steps = load(probe.theta, block), load(boxes, (2 * box + 1) * blocks + block)
        low = add_product(low, load(boxes, 2 * box * blocks + block), theta)
        rise, span = add_product(rise, steps, theta), add_product(span, steps, lanes.magnitude(theta))
    best = lanes.total(add_product(add_product(low, 8.0, rise), 8.0, span))
    return probe.size * (best + (blocks + 16) * 2.0**-22), np.float64(lanes.total(span))


@inner
def _weigh(boxes: Singles, box: int, span: float, probe: _Probe) -> float:
    """Set the box's weights, rounded towards 0 so that no shortfall is overstated. Returns their unit."""
    blocks, scale = len(probe.theta) // PANEL, np.float32(_UNITS / max(span, 1e-3))
    for block in range(blocks):
        steps = load(boxes, (2 * box + 1) * blocks + block)
        slopes = add_product(zeros(boxes), steps, load(probe.theta, block))
        lanes.store_weights(probe.weights, probe.gains, block, add_product(zeros(boxes), scale, slopes))
    return probe.size / np.float64(scale) / UP


@inner
def _sift(codes: Any, columns: Any, place: int, margin: float, probe: _Probe) -> int:
    """Add to the shortfalls those of the `place`th box. Returns a bit for each that is within `margin`."""
    blocks, allowed = len(probe.theta) // PANEL, np.uint16(margin if margin < 65_535 else 65_535.0)
    shortfalls, count = probe.shortfalls, len(probe.shortfalls) // 4
    for block in range(place * blocks, (place + 1) * blocks):
        least = lanes.add_shortfalls(codes, columns, probe.weights, probe.gains, shortfalls, block, count)
        if least > allowed:
            return 0
    return lanes.at_most(probe.shortfalls, allowed)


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
def _new_probe(index: Index, theta: Values, reference: Values) -> _Probe:
    width, size = len(index.magnitudes), 1e-300
    scaled, in_order = np.zeros(width, np.float32), np.empty(width, np.uint16)
    for j in range(len(theta)):
        size += (abs(theta[j] - reference[j]) + 1e-6 * abs(theta[j])) * index.magnitudes[j]
    for j in range(width):
        in_order[j], scaled[j] = j, (theta[j] - reference[j]) / size if index.magnitudes[j] else 0.0
    weights, gains = np.empty(width, np.int16), np.empty(width, np.int16)
    shortfalls, corners = np.empty(TILE, np.uint16), np.empty(width * PANEL, np.uint16)
    tiles, rows = np.empty(2 * TILE, np.int64), np.empty(2 * TILE, np.int64)
    return _Probe(scaled, size, weights, gains, shortfalls, corners, in_order, tiles, rows)


@inner
def _prefetch_tile(index: Index, bounds: Bounds, request: Request, tile: int) -> None:
    """Its box, its rows' bounds and its first columns, a cache line at a time."""
    width = len(index.magnitudes)
    for at in range(0, 2 * width, 16):
        prefetch_item(index.boxes, 2 * tile * width + at)
    for at in range(tile * TILE, (tile + 1) * TILE, 16):
        prefetch_item(bounds.bases, at)
        prefetch_item(request.widths if request.exploration else bounds.bases, at)
    for at in range(0, 2 * PANEL * PANEL, 32):
        prefetch_item(index.codes, tile * width * PANEL + at)
    prefetch_item(index.columns, tile * width)
    prefetch_item(index.columns, tile * width + 32)


@inner
def _list_tiles(
    index: Index, bounds: Bounds, request: Request, probe: _Probe, group: int, floor: float, count: int
) -> int:
    """Append to `probe.tiles[:count]` the group's tiles that may reach the `floor`, by their best corners."""
    box, first, stop = len(index.rows) + group, index.first_tiles[group], index.first_tiles[group + 1]
    corner, span = _corner(index.boxes, box, probe)
    base, widest = bounds.box_bases[first], bounds.box_widths[first]
    for tile in range(np.uint64(first), np.uint64(stop)):
        base = bounds.box_bases[tile] if bounds.box_bases[tile] > base else base
        widest = bounds.box_widths[tile] if bounds.box_widths[tile] > widest else widest
    bounds.box_bases[box], bounds.box_widths[box] = base, widest
    margin = corner + _beyond_product(bounds, request, box) - floor
    if not margin >= 0:
        return count
    for j in range(len(probe.theta)):
        side = 2 * (group * len(probe.theta) + j) + (probe.theta[j] < 0)
        lanes.copy_words(probe.corners, index.tile_codes, j, side)
    for place in range(TILE):
        probe.shortfalls[place] = 0
    unit = _weigh(index.boxes, box, span, probe)
    near = _sift(probe.corners, probe.in_order, 0, margin / unit, probe)
    while near:
        i, near = lanes.lowest_bit(near), near & (near - 1)
        if first + i < stop:
            probe.tiles[count] = first + i
            highest = corner - unit * probe.shortfalls[i] + _beyond_product(bounds, request, first + i)
            count += highest >= floor
    return count


@inner
def _list_rows(
    index: Index, bounds: Bounds, request: Request, probe: _Probe, tile: int, floor: float, count: int
) -> int:
    """Append to `probe.rows[:count]` the tile's open rows that may reach the `floor`. Strike closed ones."""
    corner, span = _corner(index.boxes, tile, probe)
    bounds.box_bases[tile] = lanes.largest(bounds.bases, tile)
    if request.exploration:
        bounds.box_widths[tile] = lanes.largest(request.widths, tile)
    margin = corner + _beyond_product(bounds, request, tile) - floor
    if not margin >= 0:
        return count
    unit = _weigh(index.boxes, tile, span, probe)
    _start_shortfalls(bounds, request, tile, unit, probe)
    near = _sift(index.codes, index.columns, tile, margin / unit, probe)
    while near:
        place, near = lanes.lowest_bit(near), near & (near - 1)
        row = index.rows[tile, place]
        if row < 0 or scoring.is_closed(request.closed, row):
            bounds.bases[tile * TILE + place] = -np.inf
            if request.exploration:
                request.widths[tile * TILE + place] = 0.0
        else:
            dearer = request.price * (request.costs[row] - bounds.box_costs[tile]) if request.price else 0.0
            probe.rows[count] = row
            count += not dearer > max(margin - unit * probe.shortfalls[place], 0.0)
    return count


@kernel
def descend(
    index: Index, bounds: Bounds, features: Features, terms: Terms, request: Request, hint: int, repeat: bool
) -> tuple[Values, int]:
    """The leader and the number of tiles read. It starts from the tile of the row `hint`."""
    tiles, groups = len(index.rows), len(index.first_tiles) - 1
    probe = _new_probe(index, request.theta, bounds.reference)
    scratch = new_scratch(features, request.theta, len(request.lower))
    listed, found, ceilings, leader = probe.tiles, probe.rows, np.empty(groups), NO_LEADER.copy()
    for group in range(groups):
        box = tiles + group
        ceilings[group] = _corner(index.boxes, box, probe)[0] + _beyond_product(bounds, request, box)

    # Tiles and rows are listed a few dozen ahead, so that memory is read while others are worked on.
    zero: Any = np.int64(0)  # numba would compile a callee anew for each literal
    eager = np.bool_(True)
    listed[0], count, waiting, read = index.places[hint] // TILE, zero + 1, zero, zero
    for turn in range(-_BEST_FIRST, groups + 1):
        if turn <= 0 or turn == groups or count >= TILE // 2:
            for i in range(-_AHEAD, count):
                if i + _AHEAD < count:
                    _prefetch_tile(index, bounds, request, listed[i + _AHEAD])
                if i >= 0:
                    waiting = _list_rows(index, bounds, request, probe, listed[i], leader[FLOOR], waiting)
                if waiting >= 2 * PANEL or (waiting and i == count - 1):
                    score_rows(zero, waiting, found, features, terms, request, scratch, leader, eager)
                    waiting = zero
            count, read = zero, read + count
        group = min(max(turn, 0), groups - 1)
        for other in range(groups if turn < 0 else 0):
            group = other if ceilings[other] > ceilings[group] else group
        if -np.inf < ceilings[group] >= leader[FLOOR]:
            count = _list_tiles(index, bounds, request, probe, group, leader[FLOOR], count)
        ceilings[group] = -np.inf

    # A tried row scores at most the larger of its common part, which was bounded above, and its mean reward.
    for slot in range(1, len(terms.tally) if repeat else 0):
        tried = terms.tally[slot]
        price = request.price * request.costs[tried.row] if request.price else 0.0
        found[waiting] = tried.row
        waiting += tried.pulls > 0 and tried.total / tried.pulls - price >= leader[FLOOR]
        if waiting == len(found) or slot == len(terms.tally) - 1:
            score_rows(zero, waiting, found, features, terms, request, scratch, leader, not eager)
            waiting = zero
    return leader, read
