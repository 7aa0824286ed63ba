"""How a posterior becomes a question for the search, with random numbers that the seed and the step fix."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from sparsebandit.bandit import Values
from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.kernels.cholesky import draw
from sparsebandit.kernels.runtime.compiler import kernel, strict_inner, strict_kernel


@strict_inner
def split_mix(key: int, counter: int) -> np.uint64:
    """The SplitMix64 output at this position of the stream `key`. No two positions give the same."""
    bits = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@strict_kernel
def step_key(seed: int, step: int) -> Any:
    """63 random bits for one step, so that a stored policy needs no generator."""
    stream = np.int64(split_mix(seed, np.int64(1)) >> np.uint64(1))
    return np.int64(split_mix(stream, step + 1) >> np.uint64(1))


@strict_kernel
def _normals(key: int, count: int) -> Values:
    """Independent standard normals, by Box and Muller's transform."""
    values = np.empty(count + 1)
    for i in range(0, count, 2):
        radius = np.sqrt(-2.0 * np.log(((split_mix(key, i + 1) >> np.uint64(12)) + 0.5) / 2.0**52))
        angle = 2.0 * np.pi * (split_mix(key, i + 2) >> np.uint64(12)) / 2.0**52
        values[i], values[i + 1] = radius * np.cos(angle), radius * np.sin(angle)
    return values[:count]


@dataclass(slots=True)
class Query:
    """How to score the nodes for one pick. The search finds the best score.

    A node with the features x scores x'theta + exploration × √(x'V⁻¹x). The default model also gives nodes a
    deviation of their own, which `boost` weighs. Neither weight may be negative.

    ```python
    query = sb.parts.Query(theta=np.ones(basis.k), tie_key=0, exploration=2.0)
    ```
    """

    theta: Values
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
def _draw(factor: Values, narrowed: Values, key: int, scale: float) -> tuple[Values, float]:
    noise = _normals(key, len(factor) + 1)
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
