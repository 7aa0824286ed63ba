"""Choosing by reward per cost."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import Values
from sparsebandit.bandit.side_information import PerNode
from sparsebandit.errors import InputError

# Within these, no ratio of a reward to a cost can overflow.
_LEAST, _MOST = 1e-20, 1e20
_ROUND_OFF = 1e-9


class Costs:
    """What a try of each node costs, and the level from which rewards count as gains.

    A ratio of losses would favour the dearest node. So where zero is out of reach, as when a positive
    quantity is minimised, gains count from the worst reward so far. Here larger rewards are better.
    """

    def __init__(self, values: Any, ids: NDArray[Any]) -> None:
        self.array = PerNode.of("cost", values, ids).array
        for row in (int(self.array.argmin()), int(self.array.argmax())):
            if not _LEAST <= self.array[row] <= _MOST:
                raise InputError(
                    f"each cost must be above 0 (from {_LEAST:g} to {_MOST:g}), but node {ids.item(row)!r} "
                    f"costs {self.array[row]:g}. Give a free node a small cost."
                )
        self.worst, self.best = 0.0, -np.inf

    def note(self, rewards: Values) -> None:
        self.worst, self.best = min(self.worst, float(rewards.min())), max(self.best, float(rewards.max()))

    def _level(self, reward: float) -> float | None:
        """From which gains count if this `reward` is the best on offer. None if it is no gain."""
        return 0.0 if min(self.best, reward) > 0 else self.worst if reward > self.worst else None

    def ratios(self, rows: NDArray[np.int64], rewards: Values) -> Values:
        """Gains per cost, for the `rewards` that `rows` promise. If none is a gain, the rewards."""
        level = self._level(rewards.max())
        return rewards if level is None else (rewards - level) / self.array[rows]

    def best_ratio(self, search: Callable[[float], tuple[int, float]]) -> int:
        """The row with the largest of `ratios`, by Dinkelbach's method.

        `search(price)` gives the row with the largest reward - price * cost, and its reward. At the price
        of the best ratio so far, that row has a better ratio unless there is none.
        """
        row, reward = search(0.0)
        level = self._level(reward)
        while level is not None:
            ratio = (reward - level) / self.array.item(row)
            other, reward = search(ratio)
            if not (reward - level) / self.array.item(other) > ratio * (1 + _ROUND_OFF):
                break
            row = other
        return row
