"""The design matrix: the fixed row of numbers by which a model knows each node."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import Singles, Values
from sparsebandit.kernels.runtime.inner import inner


def read_only(array: Any, dtype: Any = None) -> NDArray[Any]:
    """numba compiles anew for each kind of array, and those of a stored basis are read-only."""
    view = np.ascontiguousarray(array, dtype).view(np.ndarray)
    view.flags.writeable = False
    return view


class Features(NamedTuple):
    """Row i is [row_scales[i] * matrix[i], extra[i]] * scales - centre, so that a model can rescale and
    extend a basis without copying it. `row_scales` is empty where all are 1."""

    matrix: Singles
    row_scales: Singles
    extra: Singles
    scales: Values
    centre: Values


@inner
def read_row(features: Features, row: int, out: Any) -> None:
    k = features.matrix.shape[1]
    scale = np.float64(features.row_scales[row]) if len(features.row_scales) else 1.0
    for j in range(k):
        out[j] = scale * features.matrix[row, j] * features.scales[j] - features.centre[j]
    for j in range(np.uint64(k), np.uint64(len(features.scales))):
        out[j] = features.extra[row, j - np.uint64(k)] * features.scales[j] - features.centre[j]


class Design:
    """The features that a belief is linear in, with a row for each node.

    - `matrix`: float32 of shape (n, d). It must not change afterwards.
    - `smooth`: how many of its first columns are alike on nearby nodes; by default all. It changes the speed
      only.

    Beliefs that share one `Design` share the search's index of it.

    ```python
    design = sb.parts.Design(basis.vectors)
    ```
    """

    def __init__(self, matrix: Singles, smooth: int | None = None) -> None:
        self.matrix = read_only(matrix, np.float32)
        n, d = self.shape = self.matrix.shape
        self.smooth = d if smooth is None else min(smooth, d)
        no_scales, no_extra = read_only([], np.float32), read_only(np.empty((n, 0)), np.float32)
        self.features = Features(self.matrix, no_scales, no_extra, np.ones(d), np.zeros(d))
        self.index: Any = None
        self.scans = self.expected_scans = 0
        """Of all searches together. They build the `index` once it pays."""

    def rows(self, rows: Any) -> Values:
        """The features of these rows, or of one, in float64."""
        matrix, row_scales, extra, scales, centre = self.features
        values = np.concatenate([matrix[rows], extra[rows]], axis=-1, dtype=np.float64)
        if len(row_scales):
            values[..., : matrix.shape[1]] *= row_scales[rows, None]
        return values * scales - centre

    @classmethod
    def of(cls, features: Features) -> "Design":
        design = cls(features.matrix)
        row_scales, extra = (read_only(array, np.float32) for array in features[1:3])
        design.features = features._replace(matrix=design.matrix, row_scales=row_scales, extra=extra)
        design.shape, design.smooth = (len(design.matrix), len(features.scales)), len(features.scales)
        return design
