"""The papers' two kinds of problem: smooth rewards on random graphs, and users of a ratings file."""

from dataclasses import dataclass
from functools import partial

from threadpoolctl import threadpool_limits

from sparsebandit.experiment.environment import Values, stream
from sparsebandit.experiment.finished import digest
from sparsebandit.experiment.studies.arena import Problem
from sparsebandit.graph import Graph
from sparsebandit.spectrum import Basis, embed


def published_basis(graph: Graph, k: int | None = None) -> Basis:
    """The papers use the combinatorial Laplacian and, unless they say otherwise, all its eigenvectors."""
    with threadpool_limits(1):  # the rounding, and so the picks, must not depend on the number of cores
        return embed(graph, k or graph.n_nodes, laplacian="combinatorial", solver="dense")


def published_rewards(basis: Basis, coefficients: int, seed: int) -> Values:
    """The first few eigenvectors with coefficients from U(-1, 1), not rescaled."""
    weights = stream(seed, "coefficients").uniform(-1, 1, coefficients)
    return (basis.vectors[:, :coefficients] * weights).sum(axis=1)


@dataclass(frozen=True)
class RandomGraphs:
    """Each seed has its own graph, with weights from U(0, 1), and its own rewards."""

    generator: partial[Graph]
    coefficients: int

    @property
    def identity(self) -> str:
        return digest(self.generator.func.__name__, self.generator.args, self.coefficients)

    def __call__(self, seed: int) -> Problem:
        basis = published_basis(self.generator(weighted=True, seed=seed))
        return Problem(basis, published_rewards(basis, self.coefficients, seed))


@dataclass(frozen=True, eq=False)
class OneGraph:
    """Seed i plays row i of `rewards`."""

    basis: Basis
    rewards: Values
    prior_mean: Values | None = None

    @property
    def identity(self) -> str:
        return digest(self.basis.fingerprint, self.rewards, self.prior_mean)

    def __call__(self, seed: int) -> Problem:
        return Problem(self.basis, self.rewards[seed], self.prior_mean)
