"""What a simulated policy plays against: each node's expected reward, and the noise around it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit import Values
from sparsebandit.bandit.side_information import PerNode, check_basis
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.spectrum import Basis

_SMOOTH_COLUMNS = 20


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers unrelated to other purposes', and to a policy's `default_rng(seed)`."""
    key = tuple(purpose.encode())
    return np.random.default_rng(np.random.SeedSequence(checks.whole_number("seed", seed), spawn_key=key))


class Environment:
    """Known rewards for `simulate` and `compare` to play against.

    - `graph`: a Graph or a Basis.
    - `means`: each node's expected reward, in the order of `graph.ids`.
    - `noise`: the deviation of Gaussian noise that is added to each reward.
    - `clicks`: a node pays 1 with its mean as the probability, else 0. It cannot go with `noise`.

    Raises `InputError` unless `means` holds one finite number for each node, from 0 to 1 for clicks.

    ```python
    world = sb.Environment(basis, rewards, noise=0.1)
    ```
    """

    def __init__(self, graph: Graph | Basis, means: Any, *, noise: float = 0.0, clicks: bool = False) -> None:
        if not isinstance(graph, Graph | Basis):
            raise InputError(f"an environment needs a Graph or a Basis, not a {type(graph).__name__}.")
        self.graph = graph if isinstance(graph, Graph) else graph.graph
        self.means = PerNode("means", means, self.graph.ids).array
        self.noise, self.clicks = checks.scale("noise", noise, zero=True), bool(clicks)
        if self.clicks and self.noise:
            raise InputError("clicks have a noise of their own. Give `clicks=` or `noise=`, not both.")
        if self.clicks and (outside := np.flatnonzero((self.means < 0) | (self.means > 1))).size:
            raise InputError(
                f"clicks need probabilities from 0 to 1, but node {self.graph.ids.item(outside[0])!r} has "
                f"{self.means[outside[0]]:g}. Rescale the rewards, or leave out `clicks=`."
            )

    def __repr__(self) -> str:
        noise = "clicks" if self.clicks else f"noise {self.noise:g}"
        span = f"{self.means.min():.4g} to {self.means.max():.4g}"
        return f"Environment({len(self.means):,} nodes, means {span}, {noise})"

    def reward_sampler(self, steps: int, seed: int) -> Callable[[int, float], float]:
        """From a step and the expected reward of the node played there, to the reward paid.

        Each step's luck is drawn beforehand, so every policy meets the same under one seed.
        """
        random = stream(seed, "noise")
        if self.clicks:
            thresholds = random.random(steps)
            return lambda step, mean: float(thresholds[step] < mean)
        errors = self.noise * random.standard_normal(steps)
        return lambda step, mean: float(mean + errors[step])


def smooth_rewards(basis: Basis, *, seed: int = 0) -> Values:
    """A synthetic reward: a random mix of the first 20 eigenvectors, scaled to run from 0 to 1.

    It is in the order of `basis.ids`, and `seed` fixes the mix. Being smooth by construction, it flatters the
    spectral policies. Raises `InputError` for anything but a Basis.

    ```python
    world = sb.Environment(basis, sb.smooth_rewards(basis, seed=1))
    ```
    """
    check_basis(basis, "smooth_rewards")
    weights = stream(seed, "smooth").standard_normal(_SMOOTH_COLUMNS)
    mix = np.zeros(len(basis.ids))
    # Column by column, so that the sums do not depend on BLAS or its threads.
    for column, weight in zip(basis.vectors.T, weights, strict=False):
        mix += weight * column.astype(np.float64)
    span = np.ptp(mix)
    if span <= 1e-5 * np.abs(mix).max():  # constant, but for float32's rounding
        return np.full(len(mix), 0.5)
    return (mix - mix.min()) / span
