"""The feature matrix, and what all searches over it share."""

import numpy as np
from numpy.typing import NDArray


class Features:
    def __init__(self, matrix: NDArray[np.float32], smooth: int | None = None) -> None:
        self.matrix = np.asarray(matrix).view()
        self.matrix.flags.writeable = False

    def expect(self, steps: int) -> None:
        """A hint that this many searches are coming."""

    def prepare(self, queries: list) -> None:
        """A hint that these queries come next."""
