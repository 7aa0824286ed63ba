"""What is asked of `suggest`, and the model that answers it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit.core import Rows, Values
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.rules import UpperBound
from sparsebandit.progress import caution
from sparsebandit.spectrum import Basis


def learning_order(rows: Rows, rewards: Values) -> Rows:
    return np.random.default_rng(0).permutation(np.lexsort((rewards, rows)))


@dataclass(frozen=True)
class Request:
    count: int
    minimize: bool = False
    budget: int | None = None
    exploration: float | None = None
    seed: int = 0
    cache: bool = True

    def __post_init__(self) -> None:
        checks.whole_number("count", self.count, 1)
        checks.whole_number("seed", self.seed)
        checks.flag("minimize", self.minimize)
        if self.budget is not None:
            checks.whole_number("budget", self.budget, 1)
        if self.exploration is not None:
            checks.scale("exploration", self.exploration, zero=True)

    def batch_size(self, left: int) -> int:
        if left < self.count:
            caution(f"only {left:,} of the {self.count:,} that were asked for are left to try.")
        return min(int(self.count), left)

    def informed_core(
        self, basis: Basis, rows: Rows, rewards: Values, *, repeat: bool = False, features: Any = None
    ) -> ModelCore:
        """The default model under upper bounds, told the rewards in an order that they alone fix."""
        core = ModelCore(
            basis,
            None,
            UpperBound(),
            exploration=self.exploration,
            seed=self.seed,
            repeat=repeat,
            features=features,
            budget=self.budget,
            minimize=self.minimize,
        )
        core.refit()  # from now on, the weights are fitted on every reward
        order = learning_order(rows, rewards)
        core.update(rows[order], rewards[order])
        return core
