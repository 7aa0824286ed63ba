"""Reads the rewards out of what earlier releases stored of the default model. All else is refitted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def with_whole_rewards(
    snapshot: Mapping[str, NDArray[Any]], prior_mean: NDArray[np.float64] | None
) -> Mapping[str, NDArray[Any]]:
    """The first model, whose snapshots have an "anchor", stored each reward less its node's prior mean.

    Adding that back may be out in the last bit, and a 1 would then no longer be a hit. So each reward is the
    shortest decimal that gives the stored difference.
    """
    if "anchor" not in snapshot or prior_mean is None:
        return snapshot

    def whole(difference: float, prior: float) -> float:
        shortest = (0.0, *(float(f"{difference + prior:.{digits}e}") for digits in range(17)))
        return next((reward for reward in shortest if reward - prior == difference), difference + prior)

    rewards = map(whole, snapshot["rewards"].tolist(), prior_mean[snapshot["rows"]].tolist())
    return {**snapshot, "rewards": np.fromiter(rewards, np.float64)}
