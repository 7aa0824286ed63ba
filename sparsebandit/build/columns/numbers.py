"""Numbers on any scale, and ordered levels such as low, medium and high."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.build.columns.column import Column, Variable, block

_WAVES = 5  # the fastest has three peaks across the range
_FIRST_WEIGHT = (
    1.5  # two fifths of the slowest wave are constant, and the rest then weighs as a category does
)
_DECAY = 0.3  # of the prior variance, from one wave to the next
_KNOTS = 24  # for what the waves miss

# Each list is in ascending order. Words on one step are separated by a slash.
_SCALES = (
    "none/no/zero/off, trace, verylow, low/lo, medium/med/mid/middle/moderate/normal, high/hi, veryhigh",
    "tiny/xs, small/s, medium/m, large/big/l, huge/xl, xxl",
    "none, weak/mild/light, medium/moderate, strong/severe/heavy/harsh",
    "veryslow, slow, medium/normal, fast, veryfast",
    "short, medium, long",
    "cold, cool, ambient/rt/room, warm, hot",
    "verypoor, poor/bad, fair/average, good, verygood, excellent",
    "never, rarely, sometimes, often, always",
)


def ranks_of_words(words: list[str]) -> list[int] | None:
    """The rank of each word, if all belong to one of the usual scales."""
    for scale in _SCALES:
        steps = {word: rank for rank, step in enumerate(scale.split(", ")) for word in step.split("/")}
        if all(word in steps for word in words):
            return np.unique([steps[word] for word in words], return_inverse=True)[1].tolist()
    return None


@dataclass(frozen=True, eq=False)
class Numbers(Column):
    """The last level is NaN if some cells are blank."""

    labels: tuple[str, ...] = ()
    """The words that the numbers stand for, if they are the ranks of ordered levels."""

    @property
    def _values(self) -> NDArray[np.float64]:
        return self.levels[~np.isnan(self.levels)]

    def describe(self) -> str:
        if self.labels:
            return f"ordered levels, {' < '.join(self.labels)}"
        values = self._values
        scale = ", on a log scale" if _is_logarithmic(values) else ""
        return f"numbers, {len(values):,} values from {values[0]:g} to {values[-1]:g}{scale}"

    def spelled(self, level: int) -> str:
        return (
            self.labels[level]
            if self.labels
            else f"{self.levels[level]:.{6 if abs(self.levels[level]) < 1e5 else 12}g}"
        )

    def variables(self) -> list[Variable]:
        values = self._values
        blanks = len(self.levels) - len(values)
        blocks = [block(np.isnan(self.levels)[:, None], 0.5)] if blanks else []
        if len(values) == 2:
            blocks.append(block([[-1.0], [1.0], [0.0]][: len(self.levels)], 0.5))
        elif len(values) > 2:
            positions = _positions(values)
            for frequency in range(1, min(_WAVES, (len(values) + 1) // 2) + 1):
                wave = np.pad(_wave(positions, frequency), ((0, blanks), (0, 0)), mode="mean")
                blocks.append(block(wave, _FIRST_WEIGHT * _DECAY ** (frequency - 1), frequency=frequency))
            if len(values) > 2 * _WAVES:
                hats = _hats(positions, min(_KNOTS, len(values)))
                hats.resize((len(self.levels), hats.shape[1]))
                blocks.append(block(hats, blocks[-1].weight, frequency=_WAVES + 1))
        return [Variable(self.name, self.codes, blocks, ordered=True)]


def _unit_range(values: NDArray[np.float64]) -> NDArray[np.float64]:
    values = values / np.abs(values).max()  # so that the range cannot overflow
    return (values - values[0]) / (values[-1] - values[0])


def _is_logarithmic(values: NDArray[np.float64]) -> bool:
    """Whether the values span a factor of ten, and their logarithms are the more evenly spaced."""
    if len(values) < 3 or values[0] <= 0 or values[-1] / 10 < values[0]:
        return False
    even = np.linspace(0, 1, len(values))
    return bool(np.abs(_unit_range(np.log(values)) - even).sum() < np.abs(_unit_range(values) - even).sum())


def _positions(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """From 0 to 1, halfway between value and rank, so that a far outlier does not squeeze the rest."""
    scaled = _unit_range(np.log(values) if _is_logarithmic(values) else values)
    return (scaled + np.linspace(0, 1, len(values))) / 2


def _wave(positions: NDArray[np.float64], frequency: int) -> NDArray[np.float64]:
    """A cosine and a sine, so that every position is equally uncertain. Polynomials are most uncertain at
    the ends, and would draw the picks to the corners of the design."""
    angles = np.pi * frequency * positions
    return np.column_stack([np.cos(angles), np.sin(angles)]).round(9)


def _hats(positions: NDArray[np.float64], knots: int) -> sparse.csr_array:
    """The weights that interpolate between the two nearest of evenly spaced knots."""
    left = np.minimum((positions * (knots - 1)).astype(int), knots - 2)
    share = positions * (knots - 1) - left
    weights, columns = np.column_stack([1 - share, share]), np.column_stack([left, left + 1])
    return sparse.csr_array((weights.ravel(), columns.ravel(), 2 * np.arange(len(positions) + 1)))
