"""Numbers that describe each node, how they belong together, and the table's cells that they stand for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Settings:
    names: tuple[str, ...]
    levels: list[list[Any]]
    """Each column's distinct values: numbers, text, or None for a blank."""
    codes: NDArray[np.int32]
    """Of shape (rows, columns): the position of each cell among its column's levels."""
    results: tuple[str, ...]
    """The names of the table's columns of results."""

    def record(self, row: int) -> dict[str, Any]:
        cells = zip(self.names, self.levels, self.codes[row].tolist(), strict=True)
        return {name: levels[code] for name, levels, code in cells}

    def describe(self, row: int) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.record(row).items() if value is not None)


@dataclass(frozen=True, eq=False)
class GroupedFeatures:
    """Features whose coefficients share a prior variance within each group. Columns are used as they are,
    with no standardising, so whoever makes them chooses their scale.

    The default model gives a coefficient of group g the variance exp(w + factors[g] · v), and learns w and v
    from the rewards. At w = 0 and v = 0, the summed variance of a node's features should be about 1.
    A factor is usually a column of a table, and a group is the features of one column or of several together.
    """

    matrix: sparse.csr_array
    """float32, of shape (n, f), with sorted indices."""
    groups: NDArray[np.int32]
    """The group of each feature, of shape (f,), from 0 to G - 1."""
    factors: NDArray[np.float64]
    """Of shape (G, F): how far each factor takes part in each group."""
    names: tuple[str, ...]
    """Of the F factors, for people to read."""
    settings: Settings | None = None
    """For a table, the cells that the features describe. They are shown to people, and change no pick."""
