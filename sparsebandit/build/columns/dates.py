"""Dates and times."""

from dataclasses import dataclass

import numpy as np

from sparsebandit.build.columns.numbers import Numbers


@dataclass(frozen=True, eq=False)
class Dates(Numbers):
    """`levels` are seconds since 1970. Dates that are near each other are alike, as numbers are."""

    def describe(self) -> str:
        first, last = self._values[[0, -1]].astype(np.int64).astype("datetime64[s]").astype("datetime64[D]")
        return f"dates, from {first} to {last}"
