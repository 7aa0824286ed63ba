"""The check that rewards are clicks, or chances of a click."""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError


def check_clicks(rewards: NDArray[np.float64], who: str = "a logistic policy") -> None:
    if (outside := rewards[(rewards < 0) | (rewards > 1)]).size:
        raise InputError(
            f"{who} needs rewards between 0 and 1, such as clicks, but one is {outside[0]:.10g}. "
            "Rescale them and add no noise, or use a policy for any numbers: spectral-ts, linear-ucb."
        )
