"""Attributes that give the reward away. A model would lean on them, and learn nothing of the other nodes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import gammaln

from sparsebandit.build.columns.column import Column
from sparsebandit.build.columns.numbers import Numbers

Rows = NDArray[np.int64]
Floats = NDArray[np.float64]

_BY_CHANCE = 1e-6  # a match that an unrelated column would show more often than this proves nothing


def leak(column: Column, rows: Rows, rewards: Floats, untried: Rows) -> str | None:
    """Why the column is no attribute, where the distinct `rows` have these `rewards`; or None."""
    codes, others = column.codes[rows], column.codes[untried]
    if not len(rows):
        return None
    if len(others) and np.ptp(others) == 0 and np.mean(codes == others[0]) ** len(others) < _BY_CHANCE:
        return "filled only where the reward is known"
    filled = ~column.blank[rows]
    if _names(filled, rewards):
        return "whether it is blank gives the reward away"
    if isinstance(column, Numbers) and _measures(column.levels[codes[filled]], rewards[filled]):
        return "the reward itself"
    if len(column.levels) < len(column.codes) / 2 and _names(codes[filled], rewards[filled]):
        return "the reward itself"
    return None


def _orderings(counts: NDArray[np.intp]) -> float:
    """The log of the number of ways in which to deal out values that come this often."""
    return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())


def _names(labels: NDArray[Any], rewards: Floats) -> bool:
    """Whether the labels stand for the rewards, one to one."""
    _, ranks, counts = np.unique(rewards, return_inverse=True, return_counts=True)
    if _orderings(counts) - gammaln(len(counts) + 1) < -np.log(_BY_CHANCE):
        return False
    own = np.unique(labels, return_inverse=True)[1]
    return bool(len(np.unique(own * len(counts) + ranks)) == own.max() + 1 == len(counts))


def _measures(values: Floats, rewards: Floats) -> bool:
    """Whether the values are the rewards, in any unit or on any scale, and perhaps rounded."""
    counts = np.unique(rewards, return_counts=True)[1]
    if len(counts) > 2 and np.array_equal(values, rewards):
        return True
    if _orderings(counts) < -np.log(_BY_CHANCE) or np.ptp(values) == 0:
        return False
    return bool(abs(np.corrcoef(_ranks(values), _ranks(rewards))[0, 1]) > 0.9999)


def _ranks(values: Floats) -> Floats:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes])


def suspects(matrix: Any, rows: Rows, rewards: Floats) -> list[int]:
    """The columns of a wide matrix that follow the rewards closely enough to be worth testing."""
    if np.count_nonzero(rewards) < 5:  # many a rare word is held by just so few nodes
        return []
    marks = np.zeros(matrix.shape[0])
    marks[rows] = rewards / np.abs(rewards).max()
    found: set[int] = set()
    # First among the nodes tried, and then among all, for a column that is 0 until there is a reward.
    for some, values in ((matrix[rows], marks[rows]), (matrix, marks)):
        with np.errstate(all="ignore"):
            some = some.astype(np.float32)
            np.nan_to_num(some.data if sparse.issparse(some) else some, copy=False)
            squares = (some * some).sum(axis=0) - some.sum(axis=0) ** 2 / len(values)
            centred = (values - values.mean()).astype(np.float32)
            correlations = np.abs(centred @ some) / np.sqrt(squares * (centred @ centred))
        found.update(np.flatnonzero((correlations > 0.8) & np.isfinite(correlations))[:100].tolist())
    return sorted(found)
