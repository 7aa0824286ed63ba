"""What one run played, and how that compares with random and with perfect play."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


def best_play(means: Values, steps: int, repeat: bool) -> Values:
    """What an oracle expects at each step: always the best mean, or the best `steps` in falling order."""
    if repeat:
        return np.full(steps, means.max())
    return np.sort(np.partition(means, -steps)[-steps:])[::-1]


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The arrays have one entry per step. `simulate` makes these."""

    nodes: NDArray[Any]
    rewards: Values
    """What was paid, with the noise, whether or not the policy was told."""
    means: Values
    """The expected reward of each node played."""
    lost: NDArray[np.bool_]
    """Where the policy was never told the reward."""
    seconds: float
    """In the loop, without numba's compiling."""
    _best: Values = field(kw_only=True)
    _average: float = field(kw_only=True)

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    @property
    def random_reward(self) -> float:
        """The total that random play expects."""
        return self._average * len(self.nodes)

    @property
    def best_reward(self) -> float:
        """The total expected from always the best node or, without repeats, from the best `steps` nodes."""
        return float(self._best.sum())

    @property
    def regret(self) -> float:
        """`best_reward` less the expected rewards of the nodes played."""
        return float((self._best - np.sort(self.means)[::-1]).sum())

    @property
    def regret_curve(self) -> Values:
        """The regret that the run would have had, had it ended at each step."""
        return np.cumsum(self._best - self.means)

    @property
    def score(self) -> float:
        """0 is random play and 1 is `best_reward`, by expected rewards. NaN where the two are equal."""
        room = float((self._best - self._average).sum())
        rounding = 1e-14 * float(np.abs(self._best).sum())
        return 1 - self.regret / room if room > rounding else float("nan")

    def __repr__(self) -> str:
        return f"Run({len(self.nodes):,} steps, regret {self.regret:.4g}, score {self.score:.3f})"
