"""A model is a set of settings; a belief is what one policy has learned under them."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import checks
from sparsebandit.bandit.adjustments import Adjustments
from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.bandit.search import Features
from sparsebandit.errors import InputError
from sparsebandit.spectrum import Basis

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]
Shared = TypeVar("Shared")
_shared: WeakKeyDictionary[Basis, dict[Hashable, Any]] = WeakKeyDictionary()


class PerNode:
    """A checked, private copy of numbers in the order of `basis.ids`. Many policies can be given one
    in place of the array, and then share the copy."""

    def __init__(self, name: str, values: Any, ids: NDArray[Any], dimensions: int) -> None:
        array, n_nodes = checks.node_array(name, values, ids), len(ids)
        array = array[:, None] if (array.ndim, dimensions) == (1, 2) else array
        if array.ndim != dimensions or len(array) != n_nodes or array.size == 0:
            raise InputError(
                f"{name} must have one {'row' if dimensions == 2 else 'value'} for each of the "
                f"{n_nodes:,} nodes, in the order of basis.ids, but its shape is {array.shape}."
            )
        self.array: Floats = np.array(array, order="C")

    @cached_property
    def centred(self) -> tuple[Floats, float]:
        """The values less their mean, and their deviation."""
        shifted = self.array - self.array[0]
        shifted -= shifted.mean()
        return shifted, float(shifted.std())

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.array.data).digest()


class Knowledge:
    """What is known of the nodes before any reward: a prior mean of shape (n,), in the reward's units,
    and attributes of shape (n, f). Either may be None."""

    def __init__(self, basis: Basis, prior_mean: Any = None, attributes: Any = None) -> None:
        self.basis = basis
        self._prior = self._checked("prior_mean", prior_mean, 1)
        self.prior_mean = None if self._prior is None else self._prior.array
        self._attributes = self._checked("features", attributes, 2)
        self.attributes = None if self._attributes is None else self._attributes.array

    def _checked(self, name: str, values: Any, dimensions: int) -> PerNode | None:
        if values is None or isinstance(values, PerNode):
            return values
        return PerNode(name, values, self.basis.ids, dimensions)

    @property
    def centred_prior(self) -> tuple[Floats | None, float]:
        return (None, 0.0) if self._prior is None else self._prior.centred

    @property
    def attributes_key(self) -> bytes | None:
        return None if self._attributes is None else self._attributes.digest


class Belief(ABC):
    """Linear in fixed features, but for what it writes into the policy's `Adjustments`."""

    features: Features
    posterior: GaussianPosterior
    prior: Floats | None
    prior_weight: float = 1.0
    """Brings `prior` to the units of the posterior."""

    @abstractmethod
    def learn(self, rows: Rows, rewards: Floats) -> None: ...

    @abstractmethod
    def means(self, rows: Rows) -> Floats:
        """Of the expected rewards, in the reward's units."""

    @abstractmethod
    def deviations(self, rows: Rows) -> Floats:
        """Of the expected rewards, in the reward's units."""

    def daring(self, pick: int, random: bool) -> float:
        """Multiplies the exploration at this pick, for a rule that is `random` or not."""
        return 1.0

    def pending_row(self, row: int) -> Floats | None:
        """What a reward of `row` will add to the posterior, or None if pending picks are to be ignored."""
        return None

    def wait(self, row: int, change: int) -> None:  # noqa: B027
        """The number of pending picks of `row` has changed by this much."""


class StoredBelief(Belief):
    """A belief that campaigns and saved policies can keep."""

    @abstractmethod
    def snapshot(self) -> dict[str, NDArray[Any]]:
        """All that was learned. Saved policies hold these arrays, so their meaning may never change."""

    @abstractmethod
    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        """Bring a new belief to exactly the state of the one that gave `snapshot`."""

    @abstractmethod
    def influences(self, row: int, rows: Rows, rewards: Floats) -> Floats:
        """How far each reward learned so far, given in order, moved the mean of `row`."""


class Model(Protocol):
    def _start(self, knowledge: Knowledge, adjustments: Adjustments) -> Belief: ...

    def _exploration(self, rule: str) -> float:
        """The default scale for the rule named "thompson" or "upper-bound"."""


def shared(basis: Basis, key: Hashable, make: Callable[[], Shared]) -> Shared:
    """Make something once for all policies on a basis. If it refers to the basis, neither is freed."""
    made = _shared.setdefault(basis, {})
    if key not in made:
        made[key] = make()
    return made[key]
