"""A model is a set of settings; a belief is what one policy has learned under them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.posterior import Design, GaussianPosterior
from sparsebandit.bandit.search.scoring import Terms
from sparsebandit.bandit.side_information import SideInformation
from sparsebandit.spectrum import Basis

Shared = TypeVar("Shared")
_shared: WeakKeyDictionary[Basis, dict[Hashable, Any]] = WeakKeyDictionary()
_borrowed: WeakKeyDictionary[Basis, WeakValueDictionary[Hashable, Any]] = WeakKeyDictionary()


class Belief(ABC):
    """What one policy has learned. It works on rows, which are positions in `basis.ids`.

    It is linear in the fixed features of its `design`, plus any `offsets`. A subclass needs a `posterior`,
    `learn`, `means` and `deviations`. For `half_life=` it also needs `learn_fading(rows, rewards, clock)`,
    where `clock` gives each reward's time in half-lives. It is simplest to start from `LinearBelief`:

    ```python
    class Clipped(sb.parts.LinearBelief):
        def learn(self, rows, rewards):
            super().learn(rows, rewards.clip(-1, 1))
    ```
    """

    design: Design
    posterior: GaussianPosterior
    offsets: Values | None = None
    """Added to each node's score: float64 of shape (n,). To change them, assign a new array."""

    @abstractmethod
    def learn(self, rows: Rows, rewards: Values) -> None:
        """Take in a reward for each of `rows`."""

    @abstractmethod
    def means(self, rows: Rows) -> Values:
        """The means of these rows' expected rewards, in the reward's units."""

    @abstractmethod
    def deviations(self, rows: Rows) -> Values:
        """The deviations of these rows' expected rewards, in the reward's units."""

    def exploration_factor(
        self, pick: int, random: bool, spent: float | None = None, warm: bool = False
    ) -> float:
        """Multiplies the exploration at this pick, for a rule that is `random` or not. `spent` is the share
        of the budget used before the pick: None without a budget, and 1 or more past it. A `warm` policy has
        rewards that it did not ask for."""
        return 1.0

    def opening_rows(self, factor: float, seed: int) -> Rows | None:
        """The rows that an upper bound chooses among at this `exploration_factor`, or None for all."""
        return None

    def terms(self, boost: float) -> Terms:
        """What the search adds to the linear scores."""
        return Terms() if self.offsets is None else Terms(self.offsets)

    def blank_reason(self) -> str | None:
        """Why `means` and `deviations` cannot yet be believed as numbers, or None if they can."""
        return None

    def units(self) -> tuple[float, float]:
        """The origin and scale that turn a search's score into a reward: origin + scale * score."""
        return 0.0, 1.0

    def bounds(self) -> tuple[float, float]:
        """The least and the most that an expected reward can be."""
        return -np.inf, np.inf

    def refit(self) -> None:  # noqa: B027
        """Learn the model's settings from all the rewards, now and at every later call, not on a schedule.
        The state then depends on how rewards were split into calls, so this is not for stored policies."""

    def pending_row(self, row: int) -> Values | None:
        """What a reward of `row` will add to the posterior, or None if pending picks are to be ignored."""
        return None

    def count_pending(self, row: int, change: int) -> None:  # noqa: B027
        """The number of pending picks of `row` has changed by this much."""

    def parts(self, row: int) -> dict[str, float]:
        """What makes up the mean of `row`, in the reward's units, by source. The parts sum to the mean.

        The sources are "level", "region", "degree", "neighbours", "own", "prior", and "feature NAME".
        """
        return {"level": float(self.means(np.array([row]))[0])}


class StoredBelief(Belief):
    """A belief that campaigns and saved policies can keep."""

    @abstractmethod
    def snapshot(self) -> dict[str, NDArray[Any]]:
        """All that was learned. Saved policies hold these arrays, so their meaning may never change."""

    @abstractmethod
    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        """Bring a new belief to exactly the state of the one that gave `snapshot`."""

    @abstractmethod
    def influences(self, row: int, rows: Rows, rewards: Values) -> Values:
        """How far each reward learned so far, given in order, moved the mean of `row`."""


class Model(Protocol):
    """What a policy takes as its `model`: any object with these two methods.

    ```python
    class Heat:
        def start(self, side):
            design = sb.parts.Design(side.basis.vectors)
            return sb.parts.LinearBelief(design, np.exp(side.basis.eigenvalues))

        def default_exploration(self, rule):
            return 0.5

    node = sb.SpectralTS(basis, model=Heat()).select()
    ```
    """

    def start(self, side: SideInformation) -> Belief:
        """A new belief for one policy. `side` has its `basis`, and any `prior_mean` and `features`."""

    def default_exploration(self, rule: str) -> float:
        """The default scale for the rule named "thompson" or "upper-bound"."""


def shared(basis: Basis, key: Hashable, make: Callable[[], Shared], given: Sequence[Any] = ()) -> Shared:
    """Make something once for all policies on a basis. If it refers to the basis, neither is freed.

    What is made of `given` numbers, each a `PerNode` or `NodeFeatures`, lives as long as those do.
    """
    if not given:
        made: Any = _shared.setdefault(basis, {})
    else:
        made, key = _borrowed.setdefault(basis, WeakValueDictionary()), (key, *(g.digest for g in given))
    if (found := made.get(key)) is None:
        found = made[key] = make()
    if given:
        given[0].derived[type(found)] = found
    return found
