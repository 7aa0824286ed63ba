"""A compact index of a design: rows that are alike, in tiles of 64, at 4 bits a number.

Each tile has a box, which is the range of each column in it. A row's code says in which sixteenth of that
range it lies. Up to 64 tiles make a group, in whose box they have codes likewise. Only the speed
of a search depends on which rows share a tile. Building it reads the design once in order, and then once
group by group.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import Rows, Singles, Values
from sparsebandit.bandit.posterior import Design, Features, read_row
from sparsebandit.kernels.runtime.compiler import inner, kernel
from sparsebandit.kernels.runtime.simd import PANEL, prefetch
from sparsebandit.kernels.runtime.threads import split

TILE = 64
LARGEST_GROUP = TILE * TILE
_SAMPLED = 52  # one row in this many shapes the groups, which then have about as many tiles


class Index(NamedTuple):
    """Boxes are numbered tiles first, and then groups. Columns are padded with zeros to a multiple of 16."""

    rows: NDArray[np.int32]
    """Of shape (tiles, 64). A group's last tile is filled up with -1."""
    places: NDArray[np.int32]
    """Where each row is in `rows`, flattened."""
    first_tiles: Rows
    """Of each group, and then the number of tiles."""
    parents: Rows
    """The box of each tile's group."""
    boxes: Singles
    """Of shape (boxes, 2, columns): the lowest corner, and a sixteenth of the sides."""
    columns: NDArray[np.uint16]
    """Each tile's columns, from its longest side down."""
    codes: NDArray[np.uint16]
    """Of shape (tiles, columns, 16), in that order. Word w holds the rows w, w + 16, w + 32 and w + 48."""
    tile_codes: NDArray[np.uint16]
    """Of shape (groups, columns, 2, 16): the codes of the highest and lowest corners of a group's tiles."""
    magnitudes: Values
    """The largest size of a number in each column."""


@inner
def _product(points: Singles, row: int, axis: Singles) -> np.float32:
    total = np.float32(0.0)
    for j in range(len(axis)):
        total += points[row, j] * axis[j]
    return total


@inner
def _two_means(points: Singles, order: Rows, axis: Singles, sums: Singles) -> float:
    """Fit two centres to a sample of the rows in `order`. Past the returned level on `axis` is the second."""
    size = len(order)
    count, near, far = min(size, 24 + (size >> 5), 512), order[0], order[size >> 1]
    for _ in range(2):  # they start as two rows that lie far apart
        near, farthest = far, np.float32(-1.0)
        for i in range(count):
            row, squares = order[i * size // count], np.float32(0.0)
            for j in range(len(axis)):
                squares += (points[row, j] - points[near, j]) * (points[row, j] - points[near, j])
            if squares > farthest:
                far, farthest = row, squares
    for j in range(len(axis)):
        sums[0, j], sums[1, j] = points[near, j], points[far, j]
    before = beyond = 1
    for turn in range(3, -1, -1):
        level = 0.0
        for j in range(len(axis)):
            low, high = sums[0, j] / np.float32(before), sums[1, j] / np.float32(beyond)
            level += (high - low) * (high + low) * 0.5
            axis[j], sums[0, j], sums[1, j] = high - low, 0.0, 0.0
        beyond = 0
        for i in range(count if turn else 0):
            row = order[i * size // count]
            side = int(_product(points, row, axis) > level)
            beyond += side
            for j in range(len(axis)):
                sums[side, j] += points[row, j]
        before = count - beyond
        if before * beyond == 0:
            break
    return level


@inner
def _partition(keys: Singles, order: Rows, cut: int) -> None:
    """Reorder both, so that `keys[cut]` has no larger key before it and no smaller one after (Hoare)."""
    low, high = 0, len(keys) - 1
    while low < high:
        pivot, i, j = keys[cut], low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j], order[i], order[j] = keys[j], keys[i], order[j], order[i]
                i, j = i + 1, j - 1
        low, high = i if j < cut else low, j if cut < i else high


@kernel
def _bisect(points: Singles, smooth: int) -> tuple[Rows, Singles, Rows]:
    """Cut the rows in two again and again, until each part is a tile. Returns their order, and the tree.

    Node 0 is the root. A node has an axis followed by a level, and its rows' start, stop and first child.
    """
    most = 2 * -(-len(points) // TILE)
    order, keys = np.empty(len(points), np.int64), np.empty(len(points), np.float32)
    for i in range(len(order)):
        order[i] = i
    axes, nodes = np.zeros((most, smooth + 1), np.float32), np.zeros((most, 3), np.int64)
    sums, nodes[0, 1], made = np.empty((2, smooth), np.float32), len(points), 1
    for node in range(most - 1):
        start, stop, axis = nodes[node, 0], nodes[node, 1], axes[node, :smooth]
        if stop - start > TILE:
            level, below = _two_means(points, order[start:stop], axis, sums), 0
            for i in range(start, stop):
                keys[i] = _product(points, order[i], axis)
                below += keys[i] < level
            # Neither side may get very small, which bounds the depth whatever the rows.
            tiles = -(-(stop - start) // TILE)
            cut = TILE * min(max((below + TILE // 2) // TILE, 1 + tiles // 8), tiles - 1 - tiles // 8)
            _partition(keys[start:stop], order[start:stop], cut)
            axes[node, smooth], nodes[node, 2] = keys[start + cut], made
            nodes[made, 0], nodes[made, 1] = start, start + cut
            nodes[made + 1, 0], nodes[made + 1, 1] = start + cut, stop
            made += 2
    return order, axes, nodes


@kernel
def _find_leaves(start: int, stop: int, features: Features, axes: Singles, nodes: Rows, out: Rows) -> None:
    point, smooth = np.empty((1, len(features.scales)), np.float32), axes.shape[1] - 1
    for row in range(start, stop):
        read_row(features, row, point[0])
        node = 0
        while nodes[node, 2]:
            node = nodes[node, 2] + (_product(point, 0, axes[node, :smooth]) >= axes[node, smooth])
        out[row] = node


@inner
def _fit_box(points: Singles, order: Rows, lows: Singles, steps: Singles) -> None:
    d = points.shape[1]
    for j in range(d):
        lows[j] = steps[j] = points[order[0], j]
    for row in order:
        for j in range(d):
            value = points[row, j]
            lows[j], steps[j] = value if value < lows[j] else lows[j], value if value > steps[j] else steps[j]
    for j in range(d):
        steps[j] = (steps[j] - lows[j]) / 16


@kernel
def _fill_groups(
    start: int, stop: int, features: Features, smooth: int, members: Rows, starts: Rows, index: Index
) -> None:
    d, width = len(features.scales), index.boxes.shape[2]
    words, scales = np.empty((PANEL, d), np.uint16), np.empty(d)
    for group in range(start, stop):
        rows = members[starts[group] : starts[group + 1]]
        points, box = np.empty((len(rows), d), np.float32), len(index.rows) + group
        for i in range(len(rows)):
            prefetch(features.matrix, rows[min(i + 8, len(rows) - 1)])
            read_row(features, rows[i], points[i])
        order = _bisect(points, smooth)[0]
        _fit_box(points, order, index.boxes[box, 0], index.boxes[box, 1])
        for tile in range(index.first_tiles[group], index.first_tiles[group + 1]):
            first = (tile - index.first_tiles[group]) * TILE
            lows, steps, columns = index.boxes[tile, 0], index.boxes[tile, 1], index.columns[tile]
            _fit_box(points, order[first : first + TILE], lows, steps)
            for j in range(d):
                scales[j] = 1 / np.float64(steps[j]) if steps[j] > 0 else 0.0
            for place in range(TILE - 1, -1, -1):
                point, word = order[min(first + place, len(order) - 1)], words[place % PANEL]
                index.rows[tile, place] = rows[point] if first + place < len(order) else -1
                index.places[rows[point]] = tile * TILE + place
                for j in range(d):
                    code = np.int32((points[point, j] - lows[j]) * scales[j])
                    word[j] = word[j] << 4 | (code if code < 15 else 15)
            for j in range(width):  # by counting, which vectorises
                rank = 0
                for other in range(width):
                    rank += (steps[other] > steps[j]) | ((steps[other] == steps[j]) & (other < j))
                columns[rank] = j
                for place in range(PANEL if j < d else 0):
                    index.codes[tile, rank, place] = words[place, j]


def _code_tiles(index: Index, group: int) -> None:
    (first, stop), (lows, steps) = index.first_tiles[group : group + 2], index.boxes[len(index.rows) + group]
    boxes = index.boxes[np.minimum(first + np.arange(TILE), stop - 1)]
    corners = np.stack([boxes[:, 0] + 16 * boxes[:, 1], boxes[:, 0]]) - lows
    codes = (corners / np.where(steps > 0, steps, 1)).clip(0, 15).astype(np.uint16).reshape(2, 4, PANEL, -1)
    index.tile_codes[group] = np.einsum("cpwj,p->jcw", codes, 16 ** np.arange(4))


def build_index(design: Design) -> Index:
    (n, d), features = design.shape, design.features
    sample = np.sort(np.random.default_rng(0).integers(n, size=1 + n // _SAMPLED))
    points = np.concatenate([design.rows(part).astype(np.float32) for part in np.array_split(sample, 64)])
    leaves = np.empty(n, np.int64)
    split(_find_leaves, n, features, *_bisect(points, design.smooth)[1:], leaves, grain=LARGEST_GROUP)
    members, ends = np.argsort(leaves, kind="stable"), np.cumsum(np.bincount(leaves)).tolist()
    del points, leaves
    spans = zip([0, *ends], ends, strict=False)
    starts = np.array([*(start for span in spans for start in range(*span, LARGEST_GROUP)), n])
    first_tiles = np.cumsum([0, *-(-np.diff(starts) // TILE)])
    tiles, groups, width = first_tiles[-1], len(starts) - 1, -(-d // PANEL) * PANEL
    index = Index(
        np.empty((tiles, TILE), np.int32),
        np.empty(n, np.int32),
        first_tiles,
        tiles + np.repeat(np.arange(groups), np.diff(first_tiles)),
        np.zeros((tiles + groups, 2, width), np.float32),
        np.empty((tiles, width), np.uint16),
        np.zeros((tiles, width, PANEL), np.uint16),
        np.empty((groups, width, 2, PANEL), np.uint16),
        np.empty(width),
    )
    split(_fill_groups, groups, features, design.smooth, members, starts, index)
    for group in range(groups):
        _code_tiles(index, group)
    index.magnitudes[:] = (np.abs(index.boxes[tiles:, 0]) + 16 * index.boxes[tiles:, 1]).max(axis=0)
    return index
