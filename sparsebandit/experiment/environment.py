"""What a simulated policy plays against: the rewards and their noise, and the conditions of a run."""

import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np

from sparsebandit import checks, formats, progress
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.core import Costs
from sparsebandit.bandit.policy import paired
from sparsebandit.bandit.side_information import PerNode, check_basis
from sparsebandit.errors import InputError, LimitError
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
        self.noise, self.clicks = checks.scale("noise", noise, zero=True), checks.flag("clicks", clicks)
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


_MOST_STEPS = 10_000_000


def check_schedule(steps: int, lost: float) -> None:
    if checks.whole_number("steps", steps, 1) > _MOST_STEPS:
        raise LimitError(f"a run has at most {_MOST_STEPS:,} steps, not {steps:,}. Ask for fewer.")
    if not isinstance(lost, Real) or not 0 <= float(lost) <= 1:
        raise InputError(f"`lost=` must be a share from 0 to 1, such as 0.2, not {lost!r}.")


def _read_warm_start(graph: Graph, given: Any) -> tuple[Rows, Values]:
    if given is None:
        return np.empty(0, dtype=np.int64), np.empty(0)
    has_two = isinstance(given, tuple | list) and len(given) == 2
    if has_two and any(isinstance(part, Iterable) and not isinstance(part, str) for part in given):
        return paired(graph, *given)
    return formats.read_known(given, graph)


class Conditions:
    """The arguments of `simulate`, checked, with these filled in:

    - `known` and `known_rewards`: the warm start's rows and rewards.
    - `steps`: the most picks that a run makes.
    - `spend`: if it is not None, a run ends early, with the pick that brings its cost to this.
    - `budget`: what a policy plans for, in tries or in units of cost, the warm start included.
    """

    def __init__(
        self,
        graph: Graph,
        steps: int | None = None,
        repeat: bool = True,
        batch: int = 1,
        delay: int = 0,
        lost: float = 0.0,
        warm_start: Any = None,
        minimize: bool = False,
        cost: Any = None,
        budget: float | None = None,
    ) -> None:
        self.repeat, self.minimize = checks.flag("repeat", repeat), checks.flag("minimize", minimize)
        self.batch = checks.whole_number("batch", batch, 1)
        self.delay = checks.whole_number("delay", delay)
        self.cost = None if cost is None else Costs(cost, graph.ids).array
        budget = None if budget is None else checks.scale("budget", budget)
        self.known, self.known_rewards = _read_warm_start(graph, warm_start)
        used = len(self.known) if self.cost is None else float(self.cost[self.known].sum())
        self.spend: float | None = None
        if steps is None:
            if budget is None:
                raise InputError("a run needs a length. Give `steps=`, or a `budget=` to spend.")
            if budget <= used:
                raise InputError(
                    f"the warm start uses {used:,g}, which leaves nothing of the budget of {budget:,g}. "
                    "Raise `budget=`, since it includes the warm start."
                )
            steps, self.spend = self._most_steps(budget - used), None if cost is None else budget - used
        check_schedule(steps, lost)
        self.steps, self.lost = int(steps), float(lost)
        # Seeking reward per cost favours cheap nodes, so a step is taken to cost the harmonic mean.
        each = 1 if self.cost is None else 1 / float(np.mean(1 / self.cost))
        self.budget = budget or used + self.steps * each
        self._check_fits(graph.n_nodes)

    def _most_steps(self, left: float) -> int:
        if self.cost is None:
            return math.ceil(left)
        if self.repeat:
            usual, most = left / self.cost.mean(), left / self.cost.min()
            return math.ceil(usual if usual > _MOST_STEPS else min(most, _MOST_STEPS))
        totals = np.cumsum(np.sort(np.delete(self.cost, self.known)))
        return 1 + int(np.searchsorted(totals[:-1], left))

    def _check_fits(self, n_nodes: int) -> None:
        untried = n_nodes - len(np.unique(self.known))
        if not self.repeat and self.steps > untried:
            raise InputError(
                f"{self.steps:,} steps without repeats need as many nodes, but the graph has {untried:,}"
                f"{' outside the warm start' * (untried < n_nodes)}. Lower `steps=`, or pass `repeat=True`."
            )
        if min(self.batch, self.steps) > n_nodes:
            raise InputError(
                f"a batch holds distinct nodes, and the graph has only {n_nodes:,}. Lower `batch=`."
            )

    def check_hits(self, means: Values) -> None:
        """Each of a bare list of hits counts as a reward of 1, which is a hit only on some scales."""
        if (self.known_rewards == 1).all() and (means[self.known] != 1).any():
            best = means.min() if self.minimize else means.max()
            if best < 1 if self.minimize else best > 1:
                progress.caution(
                    "Each node of the warm start counts as a reward of 1, but the best reward here is "
                    f"{best:g}. If they are good nodes, give their rewards beside them."
                )
