"""The search through the index. It skips every group, tile and row whose score is bounded below the best.

A box's bound is the score of its best corner. A row's codes say how far short of that corner it falls, column
by column. The columns come longest first, so most tiles are given up after a few.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from sparsebandit.bandit.design import Features
from sparsebandit.bandit.search.index import LARGEST_GROUP, TILE, Index
from sparsebandit.bandit.search.scoring import (
    FLOOR,
    UP,
    Request,
    Scratch,
    Terms,
    is_closed,
    measure,
    new_scratch,
    score_rows,
)
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.inner import inner
from sparsebandit.kernels.runtime.simd import PANEL, intrinsic, prefetch_line

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]

_UNITS = 65_000 // 15  # a tile's weights sum to at most this, so that shortfalls fit in 16 bits


class Ceilings(NamedTuple):
    """For each box, bounds on what one policy adds to the linear scores of its open rows."""

    offsets: Floats
    widths: NDArray[np.float32]
    costs: Floats
    """The least, or empty."""


@intrinsic
def _add_shortfalls(typing: Any, codes: Any, columns: Any, block: Any, weights: Any, shortfalls: Any) -> Any:
    """Add to the 64 `shortfalls` those of the `block`th 16 columns, and return the least.

    `weights[j]` holds a column's signed weight q, and 15 max(q, 0). A code c falls short by the second less
    q c. The four codes of a word are never masked apart: modulo 2^16, a code is its word shifted down, less
    16 times the word shifted further. So it is enough to do that once, to the sums.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        short, word = ir.IntType(16), ir.IntType(32)
        vector = ir.VectorType(short, PANEL)

        def data(position: int, kind: Any) -> Any:
            array = context.make_array(signature.args[position])(context, builder, arguments[position])
            return builder.bitcast(array.data, kind.as_pointer())

        def repeated(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, word(0))
            return builder.shuffle_vector(first, first, ir.VectorType(word, PANEL)(None))

        sums, most = [vector(None)] * 4, short(0)
        for step in range(PANEL):
            at = builder.add(builder.mul(arguments[2], arguments[2].type(PANEL)), arguments[2].type(step))
            column = builder.zext(builder.load(builder.gep(data(1, short), [at])), ir.IntType(64))
            pair = builder.bitcast(builder.gep(data(3, word), [column]), short.as_pointer())
            weight = repeated(builder.load(pair))
            most = builder.add(most, builder.load(builder.gep(pair, [word(1)])))
            words = builder.load(builder.gep(data(0, vector), [at]), align=2)
            for part in range(4):
                shifted = builder.lshr(words, vector([4 * part] * PANEL))
                sums[part] = builder.add(sums[part], builder.mul(shifted, weight))
        least = None
        for part, higher in enumerate([*sums[1:], vector(None)]):
            address = builder.gep(data(4, vector), [word(part)])
            total = builder.sub(sums[part], builder.shl(higher, vector([4] * PANEL)))
            new = builder.add(builder.load(address, align=2), builder.sub(repeated(most), total))
            builder.store(new, address, align=2)
            least = (
                new if least is None else builder.select(builder.icmp_unsigned("<", new, least), new, least)
            )
        name, kind = f"llvm.vector.reduce.umin.v{PANEL}i16", ir.FunctionType(short, [vector])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [least])

    return types.uint16(codes, columns, types.int64, weights, shortfalls), generate


@inner
def _corner(index: Index, box: int, theta: Singles) -> tuple[float, float]:
    """The largest product of `theta` with a point of the box, and how far a step on each side moves it."""
    low = rise = span = np.float32(0.0)
    for j in range(len(theta)):
        slope = index.steps[np.uint64(box), j] * theta[j]
        low, rise, span = low + index.lows[np.uint64(box), j] * theta[j], rise + slope, span + abs(slope)
    return low + 8.0 * (rise + span), np.float64(span)


@inner
def _beyond_linear(ceilings: Ceilings, request: Request, box: int) -> float:
    total = ceilings.offsets[box]
    if request.exploration and total > -np.inf:
        total += request.exploration * ceilings.widths[box]
    return total - request.price * ceilings.costs[box] if request.price else total


@inner
def _narrow_tiles(
    index: Index,
    ceilings: Ceilings,
    request: Request,
    scratch: Scratch,
    first: int,
    bounds: Floats,
    floor: float,
) -> None:
    """Bound the widths in each small tile that may yet win, by its centre's width and its size."""
    queue, waiting = scratch.queue, 0
    for i in range(len(bounds)):
        tile = first + i
        if bounds[i] + _beyond_linear(ceilings, request, tile) >= floor:
            squares = 0.0
            for j in range(len(request.reach)):
                squares += (index.steps[tile, j] * request.reach[j]) ** 2
            if 16 * np.sqrt(squares) < ceilings.widths[tile]:
                for j in range(len(request.reach)):
                    scratch.lanes[j, waiting] = index.lows[tile, j] + 8.0 * index.steps[tile, j]
                queue[0, waiting], queue[1, waiting], waiting = tile, 8 * np.sqrt(squares), waiting + 1
        if waiting == PANEL or (waiting and i == len(bounds) - 1):
            measure(request.lower, scratch.lanes)
            for place in range(waiting):
                tile, width = np.int64(queue[0, place]), np.sqrt(scratch.lanes[len(request.lower), place])
                ceilings.widths[tile] = min(ceilings.widths[tile], (width + queue[1, place]) * (1 + 1e-4))
            waiting = 0


@inner
def _lower_ceilings(index: Index, ceilings: Ceilings, terms: Terms, request: Request, tile: int) -> None:
    offset, width = -np.inf, np.float32(0.0)
    for place in range(TILE):
        row = np.uint32(index.rows[tile, place])
        if not is_closed(request.closed, row):
            offset = max(offset, terms.offsets[row] if len(terms.offsets) else 0.0)
            width = max(width, request.widths[row]) if request.exploration else ceilings.widths[tile]
    ceilings.offsets[tile], ceilings.widths[tile] = offset, min(width, ceilings.widths[tile])


@inner
def _raise_ceilings(index: Index, ceilings: Ceilings, terms: Terms) -> None:
    """Take in the offsets that have risen: all of them, if more rose than were listed."""
    raised = terms.raised
    listed = raised[0] < len(raised)
    for i in range(raised[0] if listed else len(terms.offsets)):
        row = raised[i + 1] if listed else i
        ceilings.offsets[index.tile_of[row]] = max(ceilings.offsets[index.tile_of[row]], terms.offsets[row])
    raised[0] = 0
    for group in range(len(index.first_tiles) - 1):
        box, offset, width = len(index.rows) + group, -np.inf, np.float32(0.0)
        for tile in range(np.uint64(index.first_tiles[group]), np.uint64(index.first_tiles[group + 1])):
            offset, width = max(offset, ceilings.offsets[tile]), max(width, ceilings.widths[tile])
        ceilings.offsets[box], ceilings.widths[box] = offset, width


@inner
def _largest(values: Floats) -> int:
    best = 0
    for i in range(len(values)):
        best = i if values[i] > values[best] else best
    return best


@kernel
def descend(
    index: Index,
    ceilings: Ceilings,
    features: Features,
    terms: Terms,
    request: Request,
    hint: int,
    repeat: bool,
    leader: Floats,
) -> None:
    """Enter every row that may win. Those in the tile of the row `hint` come first, to raise the floor."""
    _raise_ceilings(index, ceilings, terms)
    width, tiles, groups = len(index.magnitudes), len(index.rows), len(index.first_tiles) - 1
    # Bounds are summed in float32, in units of the largest linear score, and then allow for the round-off.
    theta, size = np.zeros(width, np.float32), 1e-300
    for j in range(len(request.theta)):
        size += abs(request.theta[j]) * index.magnitudes[j]
    for j in range(len(request.theta)):
        theta[j] = request.theta[j] / size if index.magnitudes[j] else 0.0
    slack = size * (width + 16) * 2.0**-23
    scratch = new_scratch(features, request.theta, len(request.lower))
    weights, shortfalls = np.empty((width, 2), np.int16), np.empty(TILE, np.uint16)
    lines = index.codes.view(np.float32)  # 16 of these are a cache line
    group_bounds, bounds = np.empty(groups), np.empty((2, LARGEST_GROUP // TILE))
    found, loose = np.empty(LARGEST_GROUP, np.int64), np.empty(LARGEST_GROUP // TILE, np.int64)

    for place in range(TILE):
        found[place] = index.rows[index.tile_of[hint], place]
    score_rows(np.int64(0), np.int64(TILE), found, features, terms, request, scratch, leader)
    for group in range(groups):
        linear = size * _corner(index, tiles + group, theta)[0] + slack
        group_bounds[group] = linear + _beyond_linear(ceilings, request, tiles + group)
    for _ in range(groups):
        group = _largest(group_bounds)
        if not -np.inf < group_bounds[group] >= leader[FLOOR]:
            break
        group_bounds[group], first = -np.inf, index.first_tiles[group]
        count = index.first_tiles[group + 1] - first
        for i in range(count):
            corner, bounds[1, i] = _corner(index, first + i, theta)
            bounds[0, i] = size * corner + slack
        if request.exploration:
            _narrow_tiles(index, ceilings, request, scratch, first, bounds[0, :count], leader[FLOOR])
        waiting = loosened = np.int64(0)
        for i in range(count):
            tile, linear, span = first + i, bounds[0, i], bounds[1, i]
            margin = linear + _beyond_linear(ceilings, request, tile) - leader[FLOOR]
            if margin >= 0:
                # Weights are rounded towards 0, so no shortfall is overstated.
                scale = np.float32(_UNITS / span if span > 1e-30 else 0.0)
                unit = size / scale / UP if scale else 0.0
                allowed = margin / unit if margin < 65_535 * unit else 65_535.0
                for j in range(width):
                    weight = np.int32(index.steps[np.uint64(tile), j] * theta[j] * scale)
                    weights[j, 0], weights[j, 1] = weight, 15 * weight if weight > 0 else 0
                for place in range(TILE):
                    shortfalls[place] = 0
                near = 0
                for block in range(tile * (width // PANEL), (tile + 1) * (width // PANEL)):
                    for line in range(PANEL // 2):  # the same columns of a later tile
                        prefetch_line(lines, block * (PANEL // 2) + width + line)
                    if _add_shortfalls(index.codes, index.columns, block, weights, shortfalls) > allowed:
                        break
                else:
                    for place in range(TILE):
                        if shortfalls[place] <= allowed:
                            row, near = np.uint32(index.rows[tile, place]), near + 1
                            bound = linear - unit * shortfalls[place]
                            bound += terms.offsets[row] if len(terms.offsets) else 0.0
                            bound -= request.price * request.costs[row] if request.price else 0.0
                            if request.exploration:
                                bound += request.exploration * min(request.widths[row], ceilings.widths[tile])
                            found[waiting] = row
                            waiting += bound >= leader[FLOOR] and not is_closed(request.closed, row)
                loose[loosened] = tile
                loosened += near > TILE // 16
            if waiting >= 2 * PANEL or (waiting and i == count - 1):
                score_rows(np.int64(0), waiting, found, features, terms, request, scratch, leader)
                waiting = np.int64(0)
        for i in range(loosened):
            _lower_ceilings(index, ceilings, terms, request, loose[i])

    # A tried row scores at most the larger of its common part, which was bounded above, and its mean reward.
    waiting = np.int64(0)
    for slot in range(1, len(terms.tally) if repeat else 0):
        tried = terms.tally[slot]
        price = request.price * request.costs[tried.row] if request.price else 0.0
        found[waiting] = tried.row
        waiting += tried.pulls > 0 and tried.total / tried.pulls - price >= leader[FLOOR]
        if waiting == len(found) or slot == len(terms.tally) - 1:
            score_rows(np.int64(0), waiting, found, features, terms, request, scratch, leader)
            waiting = np.int64(0)
