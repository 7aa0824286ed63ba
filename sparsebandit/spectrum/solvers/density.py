"""Roughly where the eigenvalues lie, from the Gauss quadratures of 16 short Lanczos runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh_tridiagonal

from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import PANEL, Doubles
from sparsebandit.spectrum.blocks.problem import Problem

_FIRST_STEPS = 14
# The most eigenvalues, in blocks, that a node may stand for: at the block's edge, and at a quarter of it.
_RESOLUTION = np.array([1.5, 0.4])


@dataclass(frozen=True)
class Density:
    """In each run (a row), about `counts[j]` eigenvalues lie around `nodes[j]`, between its neighbours."""

    nodes: Doubles
    counts: Doubles

    @property
    def ceiling(self) -> float:
        """A bound on the highest eigenvalue."""
        return float(self.nodes.max() + 0.01 * np.ptp(self.nodes) + 1e-3)

    def resolves(self, count: int) -> bool:
        """Whether the nodes are close enough to place eigenvalue number `count`, and those well below it."""
        passing = (self.counts.cumsum(axis=1) >= count / np.array([[[1]], [[4]]])).argmax(axis=2)
        return bool((np.median(self.counts[np.arange(PANEL), passing], axis=1) <= _RESOLUTION * count).all())

    def node_at(self, numbers: Doubles) -> Doubles:
        """The node that stands for each of these eigenvalues. An outlier has a node to itself."""
        order = np.argsort(self.nodes, axis=None)
        places = np.searchsorted(self.counts.ravel()[order].cumsum() / PANEL, numbers)
        return self.nodes.ravel()[order].take(places, mode="clip")

    def quantile(self, numbers: Any) -> Any:
        """These eigenvalues, between the nodes, as if their count grew as it does in three dimensions."""
        above = 0.5 + 1 / (6 * np.arange(1, self.nodes.shape[1] + 1))  # the share of a node's count
        return self._interpolated(numbers, self.counts.cumsum(axis=1) - above * self.counts, None)

    def at_least(self, numbers: Any) -> Any:
        """As `quantile`, with each node's whole count below it, which is the most that can be."""
        return self._interpolated(numbers, self.counts.cumsum(axis=1), 0.0)

    def _interpolated(self, numbers: Any, below: Doubles, first: float | None) -> Any:
        runs = zip(below ** (2 / 3), self.nodes, strict=True)
        return np.mean([np.interp(np.power(numbers, 2 / 3), *run, left=first) for run in runs], axis=0)


def estimate_density(problem: Problem, key: np.uint64, count: int, most_steps: int) -> Density:
    """Run until the density resolves eigenvalue number `count`, or for `most_steps`."""
    x, previous = arrays.new_block(2, problem.n)
    problem.randomise(x, key)
    length, before = np.sqrt(arrays.dots(x, x)), np.full(PANEL, np.inf)  # the vectors are scaled on use
    diagonal, beside, due = [], [], _FIRST_STEPS
    while True:
        problem.recur(x, previous, arrays.factors(np.float32, 1 / length, 0, -length / before)[None])
        diagonal.append(arrays.dots(x, previous) / length)
        arrays.mix(previous, 1, x, -diagonal[-1] / length)
        x, previous, before = previous, x, length
        if len(diagonal) % 8 == 0:  # rounding brings the null vectors back
            problem.deflate(x)
            problem.deflate(previous)
        length = np.sqrt(arrays.dots(x, x))
        beside.append(length)
        ended = length.min() < 1e-5 or len(diagonal) >= most_steps
        if ended or len(diagonal) >= due:
            runs = zip(np.transpose(diagonal), np.transpose(beside), strict=True)
            pairs = [eigh_tridiagonal(d, e[:-1]) for d, e in runs]
            nodes = np.maximum([values for values, _ in pairs], 0)
            density = Density(nodes, problem.n * np.square([vectors[0] for _, vectors in pairs]))
            if ended or density.resolves(count):
                return density
            due += 2 + due // 8
