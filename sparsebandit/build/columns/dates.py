"""Dates and times."""

from dataclasses import dataclass

import numpy as np

from sparsebandit.build.columns.numbers import Numbers


@dataclass(frozen=True, eq=False)
class Dates(Numbers):
    """`levels` are seconds since 1970. Dates that are near each other are alike, as numbers are."""

    def describe(self) -> str:
        return f"dates, from {self.spelled(0)} to {self.spelled(len(self._values) - 1)}"

    def spelled(self, level: int) -> str:
        return str(np.datetime64(int(self.levels[level] // 86_400), "D"))
