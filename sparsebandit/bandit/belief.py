"""A model is a set of settings; a belief is what one policy has learned under them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.adjustments import Adjustments
from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.bandit.search import Features
from sparsebandit.spectrum import Basis

Shared = TypeVar("Shared")
_shared: WeakKeyDictionary[Basis, dict[Hashable, Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Knowledge:
    """What is known of the nodes before any reward, in the order of `basis.ids`."""

    basis: Basis
    prior_mean: NDArray[np.float64] | None = None
    """Shape (n,), in the reward's units."""
    attributes: NDArray[np.float64] | None = None
    """Shape (n, f)."""


class Belief(Protocol):
    """Linear in fixed features, but for what it writes into the policy's `Adjustments`."""

    features: Features
    posterior: GaussianPosterior
    prior: NDArray[np.float64] | None
    prior_weight: float

    def learn(self, rows: NDArray[np.int64], rewards: NDArray[np.float64]) -> None: ...

    def predict(self, rows: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...

    def pending_row(self, row: int) -> NDArray[np.float64] | None:
        """What a reward of `row` will add to the posterior, or None if pending picks are to be ignored."""


class Model(Protocol):
    def _start(self, knowledge: Knowledge, adjustments: Adjustments) -> Belief: ...

    def _exploration(self, rule: str) -> float:
        """The default scale for the rule named "thompson" or "upper-bound"."""


def shared(basis: Basis, key: Hashable, make: Callable[[], Shared]) -> Shared:
    """Make something once for all policies on a basis. It must not refer to the basis, or neither is freed."""
    made = _shared.setdefault(basis, {})
    if key not in made:
        made[key] = make()
    return made[key]
