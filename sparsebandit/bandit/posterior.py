"""The Gaussian posterior over the coefficients, and the picks whose rewards it still expects."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsebandit.kernels import cholesky
from sparsebandit.resources import single_blas_thread

Floats = NDArray[np.float64]


class GaussianPosterior:
    """Coefficients with a Gaussian prior of mean zero, seen through rows with noise of variance 1."""

    def __init__(self, precision_diagonal: ArrayLike) -> None:
        roots = np.sqrt(np.asarray(precision_diagonal, dtype=np.float64))
        self.factor = np.column_stack([np.diag(roots), np.zeros(len(roots))])
        """[R | z], with precision V = R'R and mean R^-1 z. Whoever adds to it in place calls `added`."""
        self.widenings = 0
        """Counts the changes that may have widened `narrowed`. Between them, old widths bound new ones."""
        self._narrowed: Floats | None = None
        # Expected rows wait in `_new` until a pick needs them, as most are answered before that.
        self._new: dict[Hashable, Floats] = {}
        self._applied: dict[Hashable, Floats] = {}
        self._gram: Floats | float = 0.0  # of the applied rows, so that a step costs no more as they pile up

    def add(self, row: ArrayLike, target: float) -> None:
        """Observe `target` at `row`, of shape (d,); both are already divided by the noise's deviation."""
        cholesky.rotate_in(self.factor, self._vector(row), float(target))
        self.added()

    def added(self) -> None:
        self._narrowed = None

    def reset(self, precision_matrix: ArrayLike, rhs: ArrayLike) -> None:
        """Start again from precision V, of shape (d, d), and mean V^-1 rhs. Expected rows stay."""
        array = np.empty_like(self.factor)
        array[:, :-1] = np.linalg.cholesky(np.asarray(precision_matrix, dtype=np.float64)).T
        rotated = self._vector(rhs).copy()
        cholesky.forward(array, rotated)
        array[:, -1] = rotated
        self.state = array

    @property
    def state(self) -> Floats:
        """A copy of `factor`, of shape (d, d + 1). Expected rows are no part of it."""
        return self.factor.copy()

    @state.setter
    def state(self, state: ArrayLike) -> None:
        array = np.array(state, dtype=np.float64, order="C")
        if array.shape != self.factor.shape:
            raise ValueError(f"the state has shape {array.shape}, not {self.factor.shape}")
        self.factor, self._narrowed = array, None
        self.widenings += 1

    def mean(self) -> Floats:
        return cholesky.mean(self.factor)

    def draw(self, normals: ArrayLike, scale: float) -> Floats:
        """The mean plus `scale` times a draw, narrowed by the expected rows, from d standard normals."""
        return cholesky.draw(self.factor, self.narrowed(), self._vector(normals), float(scale))

    def variances(self, rows: ArrayLike, narrowed: bool = False) -> Floats:
        """x' V^-1 x for each row of an (m, d) array."""
        copy = np.array(rows, dtype=np.float64, order="C")
        if copy.shape[1:] != (len(self.factor),):
            raise ValueError(f"the rows have shape {copy.shape}, not (m, {len(self.factor)})")
        return cholesky.variances(self.narrowed() if narrowed else self.factor, copy)

    def solve(self, vector: ArrayLike) -> Floats:
        """V^-1 vector, from real observations only."""
        result = self._vector(vector).copy()
        cholesky.forward(self.factor, result)
        cholesky.backward(self.factor, result)
        return result

    def expect(self, key: Hashable, row: ArrayLike) -> None:
        """Narrow draws and widths as if `row` had been observed, without moving the mean."""
        self.forget(key)
        self._new[key] = self._vector(row).copy()

    def forget(self, key: Hashable) -> None:
        """Undo `expect`, if `key` is expected."""
        self._new.pop(key, None)
        if (row := self._applied.pop(key, None)) is not None:
            self._gram = self._gram - np.outer(row, row) if self._applied else 0.0
            self._narrowed = None
            self.widenings += 1

    def narrowed(self) -> Floats:
        """The factor with the expected rows in it. Only its R has a meaning."""
        if not (self._new or self._applied):
            return self.factor
        narrowed, self._narrowed = self._narrowed, None  # what an interrupt would leave
        if narrowed is None:
            narrowed = self.factor.copy()
            if self._applied:
                with single_blas_thread():
                    root = narrowed[:, :-1]
                    root[:] = np.linalg.cholesky(root.T @ root + self._gram).T
        for key, row in self._new.items():
            cholesky.rotate_in(narrowed, row, 0.0)
            self._applied[key], self._gram = row, self._gram + np.outer(row, row)
        self._new, self._narrowed = {}, narrowed
        return narrowed

    def _vector(self, values: ArrayLike) -> Floats:
        vector = np.ascontiguousarray(values, dtype=np.float64)
        if vector.shape != (len(self.factor),):
            raise ValueError(f"the vector has shape {vector.shape}, not ({len(self.factor)},)")
        return vector
