"""From a solver's block to the basis's (n, k) array, within the block's own memory.

A second array would double the peak, and touching new memory takes longer than these three passes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.threads import split
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import GRAIN, PANEL, Block

_TILE = 1024  # rows, which stay in the cache across all panels


def room_to_unpack(n: int, k: int) -> int:
    """The numbers that a block must have in reserve, for `unpack` to need no copy."""
    return arrays.panels_for(k) * -(-n // _TILE) * _TILE * PANEL


def unpack(block: Block, rows: NDArray[np.int32], columns: NDArray[Any], shape: tuple[int, int]) -> Block:
    """An array with `block`'s row i and column c at [rows[i], columns[c]], else 0. The block is used up."""
    (n, k), solved = shape, block.shape[1]
    tiles, panels = -(-n // _TILE), arrays.panels_for(k)
    flat = arrays.reallocated(block, room_to_unpack(n, k))
    _spread_rows(flat.reshape(panels, -1, PANEL), rows, solved, arrays.panels_for(len(columns)))
    _transpose(flat.reshape(panels * tiles, -1), tiles)
    runs = np.split(np.arange(len(columns)), np.flatnonzero(np.diff(columns) != 1) + 1)
    wide = np.empty((_TILE, panels, PANEL), dtype=np.float32)
    out, unused = flat[: tiles * _TILE * k].reshape(tiles, _TILE, k), np.setdiff1d(np.arange(k), columns)
    for tile, source in zip(out, flat.reshape(tiles, panels, _TILE, PANEL), strict=True):
        # k is at most a tile's width, so no later tile is overwritten.
        arrays.cells(wide)[:] = arrays.cells(source).T
        tile[:, unused] = 0
        for run in filter(len, runs):
            tile[:, columns[run[0]] :][:, : len(run)] = wide.reshape(_TILE, -1)[:, run[0] : run[-1] + 1]
    return arrays.reallocated(flat, n * k).reshape(n, k)


def _spread_rows(block: Block, rows: NDArray[np.int32], solved: int, panels: int) -> None:
    """Give the first `panels`, which lie packed with `solved` rows each, all rows in the graph's order."""
    source = np.full(block.shape[1], solved)
    source[rows] = np.arange(solved)
    packed, saved = block.reshape(-1, PANEL), arrays.new_block(1, solved + 1)[0]

    def gather(start: int, stop: int, panel: Block) -> None:
        saved.take(source[start:stop], axis=0, out=panel[start:stop], mode="clip")

    for place in reversed(range(panels)):
        arrays.copy(saved[:solved], packed[place * solved : (place + 1) * solved])
        split(gather, len(source), block[place], grain=GRAIN)


def _transpose(pieces: NDArray[np.float32], width: int) -> None:
    """Reorder the pieces of a (height, width) table into a (width, height) one, a cycle at a time."""
    source = np.arange(len(pieces)).reshape(-1, width).T.ravel().tolist()
    for start in range(len(pieces)):
        if source[start] == start:
            continue
        saved, place = pieces[start].copy(), start
        while source[place] != start:
            following = source[place]
            pieces[place], source[place], place = pieces[following], place, following
        pieces[place], source[place] = saved, place
