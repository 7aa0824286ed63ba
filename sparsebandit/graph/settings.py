"""The settings of a table's rows, in the table's own words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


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
