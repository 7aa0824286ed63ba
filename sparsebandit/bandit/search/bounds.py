"""What one policy keeps beside the index: bounds for each row, tile and group. The descent tightens them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.design import Features
from sparsebandit.bandit.search.index import LARGEST_GROUP, TILE, Index
from sparsebandit.bandit.search.lanes import largest
from sparsebandit.bandit.search.scoring import UP, linear, new_scratch
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.inner import inner
from sparsebandit.kernels.runtime.simd import prefetch
from sparsebandit.kernels.runtime.threads import split

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]


class Bounds(NamedTuple):
    """Rows and boxes are in the index's order. A closed row need not be bounded."""

    reference: Floats
    scale: float
    bases: Singles
    """Each row's x'reference + offset, over `scale`."""
    box_bases: Singles
    box_widths: Singles
    box_costs: Floats
    """The least, or empty."""


@inner
def _at_least(value: float) -> np.float32:
    return np.float32(max(value + (UP - 1) * abs(value) + 1e-37, -1e38))


@kernel
def _fill_bases(
    start: int, stop: int, index: Index, bounds: Bounds, features: Features, offsets: Floats, referred: bool
) -> None:
    """For these rows. Unless `referred`, the reference is 0 and the features need not be read."""
    theta = new_scratch(features, bounds.reference, np.int64(0)).theta
    for row in range(start, stop):
        base = offsets[row] if len(offsets) else 0.0
        if referred:
            prefetch(features.matrix, row + 8)
            base += linear(features, theta, row)
        if referred or base > 0:  # the others start at 0
            bounds.bases[index.places[row]] = _at_least(base / bounds.scale)


@kernel
def follow_changes(
    places: NDArray[np.int32], parents: NDArray[np.int64], bounds: Bounds, changes: Floats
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
        maxima[tile] = largest(bases, tile)
    return maxima


def _with_groups(index: Index, of_tiles: NDArray[Any], combine: np.ufunc) -> NDArray[Any]:
    return np.append(of_tiles, combine.reduceat(of_tiles, index.first_tiles[:-1]))


def new_bounds(index: Index, costs: Floats) -> Bounds:
    if len(costs):
        costs = _with_groups(index, np.append(costs, np.inf)[index.rows].min(axis=1), np.minimum)
    bases, (box_bases, box_widths) = (
        np.zeros(index.rows.size, np.float32),
        np.zeros((2, len(index.boxes)), np.float32),
    )
    return Bounds(np.zeros(0), 1.0, bases, box_bases, box_widths, costs)


def rebased(index: Index, bounds: Bounds, features: Features, offsets: Floats, reference: Floats) -> Bounds:
    """The same arrays, with the bases of these offsets and this reference."""
    most = max(offsets.max(initial=0.0), np.abs(reference) @ index.magnitudes[: len(reference)])
    bounds, referred = (
        bounds._replace(reference=reference, scale=float(most) or 1.0),
        bool(reference.any()),
    )
    bounds.bases[:], n = 0.0, len(index.places)
    split(_fill_bases, n, index, bounds, features, offsets, referred, grain=LARGEST_GROUP if referred else n)
    bounds.box_bases[:] = _with_groups(index, _tile_maxima(bounds.bases), np.maximum)
    return bounds


def first_widths(index: Index, bounds: Bounds, inverse: Floats, reach: Floats) -> Singles:
    """Set the boxes' widths and return the rows'. None is wider than its tile's centre and half diagonal."""
    d, tiles, widths = len(reach), len(index.rows), []
    for boxes in np.array_split(index.boxes[:tiles, :, :d], 1 + tiles // LARGEST_GROUP):
        halves = 8.0 * boxes[:, 1].astype(np.float64)
        parts = (boxes[:, 0] + halves) @ inverse, (halves + 1e-6 * index.magnitudes[:d]) * reach
        widths.append(UP * sum(np.linalg.norm(part, axis=1) for part in parts))
    bounds.box_widths[:] = _with_groups(index, np.concatenate(widths), np.maximum)
    return (bounds.box_widths[:tiles, None] * (index.rows >= 0)).ravel()
