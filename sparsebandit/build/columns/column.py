"""What every kind of column gives: its distinct values, and features of each."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Codes = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Block:
    """Features of a variable's levels, whose coefficients share a prior variance."""

    values: sparse.csr_array
    """A row for each level."""
    weight: float
    """Its prior variance, beside 1 for the main block of an ordinary column."""
    frequency: int = 1
    """Above 1 for the faster waves along an ordered variable, which fade first when it matters little."""
    similarity: bool = False
    """Whether it holds outside knowledge of which levels are alike, which may or may not help."""
    interacts: bool = True
    """Whether it takes part in interactions, or only has a main effect."""


@dataclass(frozen=True, eq=False)
class Variable:
    """One thing that varies between rows: a column, or one position of a short sequence."""

    name: str
    codes: Codes
    """Each row's level."""
    blocks: list[Block]
    ordered: bool = False

    @property
    def n_levels(self) -> int:
        return int(self.blocks[0].values.shape[0])


@dataclass(frozen=True, eq=False)
class Column(ABC):
    """`levels` are the distinct values in ascending order, so that nothing depends on the order of rows."""

    name: str
    codes: Codes
    levels: NDArray[Any]

    def is_blank(self, codes: Codes) -> NDArray[np.bool_]:
        """A blank is the last level among numbers, and the first among texts."""
        if self.levels.dtype.kind == "f":
            return np.asarray((codes == len(self.levels) - 1) & np.isnan(self.levels[-1]))
        return np.asarray((codes == 0) & (not self.levels[0]))

    @abstractmethod
    def describe(self) -> str:
        """How the column was understood, for people."""

    @abstractmethod
    def variables(self) -> list[Variable]:
        """The features. They may be slow to make, and are not asked for when the basis is in the cache."""

    def recipe(self) -> str:
        """All that the features depend on besides the levels, for the cache's key."""
        return type(self).__name__


def block(values: ArrayLike | sparse.sparray, weight: float, **traits: Any) -> Block:
    return Block(sparse.csr_array(values, dtype=np.float32), weight, **traits)


def one_hot(labels: Sequence[int] | NDArray[Any]) -> sparse.csr_array:
    """A row for each label, with a 1 in the column of its rank among the distinct labels."""
    ranks = np.unique(labels, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(ranks), np.float32), ranks, np.arange(len(ranks) + 1)))


def total_variance(values: sparse.csr_array) -> float:
    """The sum of the columns' variances."""
    means = np.asarray(values.mean(axis=0, dtype=np.float64))
    return float(np.square(values.data, dtype=np.float64).sum() / values.shape[0] - means @ means)


def principal_components(values: Any, count: int, rows: NDArray[Any] | None = None) -> NDArray[np.float32]:
    """The rows' coordinates along about the `count` directions in which the given `rows` vary most.

    `values` are dense or sparse. By default the directions come from a sample of them.
    """
    n, width = values.shape
    sample = values[:: max(1, n // 20_000)] if rows is None else values[rows]
    means = np.asarray(sample.mean(axis=0), dtype=np.float32)
    # Subspace iteration on the centred matrix, which is never formed.
    directions = np.random.default_rng(0).standard_normal((width, min(count + 8, width, n)), np.float32)
    for _ in range(4):
        scores = sample @ directions - means @ directions
        directions = np.linalg.qr(sample.T @ scores)[0]
    _, spreads, turn = np.linalg.svd(sample @ directions - means @ directions, full_matrices=False)
    directions = directions @ turn[: min(count, int((spreads > 1e-4 * max(spreads[0], 0.1)).sum()))].T
    return np.asarray(values @ directions - means @ directions)
