"""How a posterior becomes a question for the search."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.kernels.posterior.cholesky import draw
from sparsebandit.kernels.posterior.counter_random import normals
from sparsebandit.kernels.runtime.compiler import kernel

Floats = NDArray[np.float64]


@dataclass(slots=True)
class Query:
    """How to score the nodes for one pick. The search finds the best score.

    A node with the features x scores x'theta + exploration × √(x'V⁻¹x). The default model also gives nodes a
    deviation of their own, which `boost` weighs. Neither weight may be negative.

    ```python
    query = sb.parts.Query(theta=np.ones(basis.k), tie_key=0, exploration=2.0)
    ```
    """

    theta: Floats
    """Coefficients: the posterior's mean for an upper bound, a draw for Thompson sampling."""
    tie_key: int
    """A hash of seed and step in [0, 2^63). Hashed with each tied row, it picks among them."""
    exploration: float = 0.0
    """The weight of the width. At 0 no widths are computed or kept."""
    boost: float = 0.0


@runtime_checkable
class Rule(Protocol):
    """Says how to score the nodes for one pick. It keeps no state: the search finds the best score.

    Any object with these two members is a rule. The posterior has `mean()` and `draw(normals, scale)`.

    ```python
    class Bold:
        random = False

        def query(self, posterior, key, exploration):
            return sb.parts.Query(posterior.mean(), key, 3 * exploration)

    class SpectralBold(sb.SpectralPolicy):
        rule = Bold()

    node = SpectralBold(basis).select()
    ```
    """

    random: ClassVar[bool]
    """Whether its picks differ by chance. If not, pending picks narrow the posterior to spread them."""

    def query(self, posterior: GaussianPosterior, key: int, exploration: float) -> Query:
        """`key` is a hash of the seed and the pick's number, and must be the only source of randomness."""


@kernel
def _draw(factor: Floats, narrowed: Floats, key: int, scale: float) -> tuple[Floats, float]:
    noise = normals(key, len(factor) + 1)
    return draw(factor, narrowed, noise[:-1], scale), scale * abs(noise[-1])


class Thompson:
    """The best node under a draw from the posterior, with its deviation scaled by `exploration`.

    ```python
    class MyTS(sb.SpectralPolicy):
        rule = sb.parts.Thompson()
    ```
    """

    random: ClassVar[bool] = True

    def query(self, posterior: GaussianPosterior, key: int, exploration: float) -> Query:
        # All nodes share one draw for their own parts: the best of n separate draws would be pure chance.
        theta, boost = _draw(posterior.factor, posterior.narrowed(), key, float(exploration))
        return Query(theta, key, boost=boost)


class UpperBound:
    """The node with the largest mean plus `exploration` deviations.

    ```python
    class MyUCB(sb.SpectralPolicy):
        rule = sb.parts.UpperBound()
    ```
    """

    random: ClassVar[bool] = False

    def query(self, posterior: GaussianPosterior, key: int, exploration: float) -> Query:
        return Query(posterior.mean(), key, exploration, boost=exploration)
