"""Attributes that give the reward away. A model would lean on them, and learn nothing of the other nodes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import gammaln

from sparsebandit.build.attributes.table import Rows
from sparsebandit.build.columns.column import Column, Floats, Numbers
from sparsebandit.tables.roles import is_named

# A good predictor can match a few rewards perfectly, and must not be lost for that. So a match counts only
# where an unrelated column would show it this seldom, unless the column is named like a result.
_BY_CHANCE, _BY_CHANCE_IF_NAMED = 1e-12, 1e-4
_FEWEST_RANKED = 30


def leak(column: Column, rows: Rows, rewards: Floats, untried: Rows) -> str | None:
    """Why the column is no attribute, where the distinct `rows` have these `rewards`; or None."""
    codes, first = column.codes[rows], column.codes[untried[:100]]
    chance = _BY_CHANCE_IF_NAMED if is_named(column.name, "result") else _BY_CHANCE
    # A few untried nodes settle it for most columns, which spares a pass over all.
    stands_apart = len(first) and np.ptp(first) == 0 and np.mean(codes == first[0]) ** len(untried) < chance
    if stands_apart and (column.codes[untried] == first[0]).all():
        return "filled only where the reward is known"
    filled = ~column.is_blank(codes)
    if 2 * filled.sum() < len(filled) and _names(filled, rewards, chance):
        return "whether it is blank gives the reward away"
    codes, rewards = codes[filled], rewards[filled]
    if isinstance(column, Numbers) and len(np.unique(rewards)) > 2:
        return "the reward itself" if _measures(column.levels[codes], rewards) else None
    return "the reward itself" if _names(codes, rewards, chance) else None


def _names(labels: NDArray[Any], rewards: Floats, chance: float) -> bool:
    """Whether the labels stand for the rewards, one to one."""
    _, ranks, counts = np.unique(rewards, return_inverse=True, return_counts=True)
    groupings = gammaln(len(rewards) + 1) - gammaln(counts + 1).sum() - gammaln(len(counts) + 1)
    if groupings < -np.log(chance):
        return False
    own = np.unique(labels, return_inverse=True)[1]
    return bool(len(np.unique(own * len(counts) + ranks)) == own.max() + 1 == len(counts))


def _measures(values: Floats, rewards: Floats) -> bool:
    """Whether the values are the rewards in some unit or, given enough of them, on some scale."""
    if np.ptp(values) == 0 or len(values) < 5:
        return bool(np.array_equal(values, rewards))
    if _correlation(values, rewards) > 1 - 1e-9:
        return True
    others = len(rewards) - np.unique(rewards, return_counts=True)[1].max()  # than the commonest
    return bool(others >= _FEWEST_RANKED and _correlation(_ranks(values), _ranks(rewards)) > 0.9999)


def _correlation(one: Floats, other: Floats) -> float:
    return float(abs(np.corrcoef(one / np.abs(one).max(), other / np.abs(other).max())[0, 1]))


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
