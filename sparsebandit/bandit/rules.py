"""How a belief becomes a question for the search."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

from sparsebandit.bandit.belief import Belief
from sparsebandit.bandit.search.query import Query
from sparsebandit.kernels._random import normals


class Rule(Protocol):
    name: ClassVar[str]
    exploration: float

    def query(self, belief: Belief, key: int) -> Query:
        """`key` is a hash of the seed and the pick's number, and the only source of randomness."""


@dataclass
class Thompson:
    """The best node under a draw from the posterior, with its deviation scaled by `exploration`."""

    name: ClassVar[str] = "thompson"
    exploration: float

    def query(self, belief: Belief, key: int) -> Query:
        noise = normals(key, belief.features.matrix.shape[1] + 1)
        theta = belief.posterior.draw(noise[:-1], self.exploration)
        return Query(theta, key, boost=self.exploration * abs(noise[-1]), prior_weight=belief.prior_weight)


@dataclass
class UpperBound:
    """The node with the largest mean plus `exploration` deviations."""

    name: ClassVar[str] = "upper-bound"
    exploration: float

    def query(self, belief: Belief, key: int) -> Query:
        return Query(belief.posterior.mean(), key, self.exploration, self.exploration, belief.prior_weight)
