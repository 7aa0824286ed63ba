"""Which iterative solver to try, from cheap facts about the graph, and which to try next.

Free memory never enters the choice, so that one graph and seed give one basis.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparsebandit import progress
from sparsebandit.errors import ConvergenceError
from sparsebandit.resources import single_blas_thread
from sparsebandit.spectrum import memory
from sparsebandit.spectrum.blocks.arrays import PANEL
from sparsebandit.spectrum.blocks.problem import Problem, Space
from sparsebandit.spectrum.solvers import chebyshev, lobpcg, shift_invert
from sparsebandit.spectrum.solvers.chebyshev import Density
from sparsebandit.spectrum.solvers.factor import BYTES_PER_ENTRY, Factoriser, fill_reducing_order
from sparsebandit.spectrum.solvers.ritz import Goal, Solution, Stalled

_MOST_OPERATIONS = 3e12  # in one factorisation: several minutes
_SURVEY_STEPS = 130  # a filter's degree is about four times the steps that resolve its edge


@dataclass
class SolverChoice:
    """Runs solvers on one problem until one succeeds: in this process, or in the space of a `cluster`."""

    problem: Problem
    goal: Goal
    rng: np.random.Generator
    cluster: Space | None = None
    _factoriser: Factoriser | None = None
    _density: Density | None = None

    def run(self, solver: str) -> tuple[Solution, str, str]:
        """The solution, the solver that found it, and why that one ran."""
        failures: list[str] = []
        for name, reason in self._candidates() if solver == "auto" else [(solver, "as asked")]:
            self.goal.bar.set_description_str(f"eigenvectors ({name})", refresh=False)
            try:
                with single_blas_thread():  # again, since the solvers' imports may have loaded SciPy's BLAS
                    return self._solve(name), name, "; ".join([*failures, reason])
            except Stalled as stall:
                failures.append(f"{name} gave up, as {stall}")
            self.problem.spares.clear()
            if solver == "auto":
                progress.remark(f"Solver {failures[-1]}.")
        advice = "a larger tol or another Laplacian" if solver == "auto" else "solver auto, or a larger tol"
        raise ConvergenceError(f"the eigenvalues did not converge: {'; '.join(failures)}. Try {advice}.")

    @property
    def _space(self) -> Space:
        return self.cluster or Space(self.problem)

    def _candidates(self) -> Iterator[tuple[str, str]]:
        n, local = self.problem.n, self.cluster is None
        # Breadth-first levels are separators: a few sqrt(n) wide in the plane, over 10 in 3-D. They misjudge
        # trees, and on a small graph it costs nothing to ask the ordering itself.
        thin = self.problem.widest < 8 * np.sqrt(n) or len(self.problem.columns) < 2.5 * n
        untried = ["shift-invert", "lobpcg", "chebyshev"] if thin else ["lobpcg", "chebyshev", "shift-invert"]
        is_spread = not self.problem.nulls and self._ground_energy() > 0.01
        if is_spread and (not (thin and local) or self._filter_is_short()):
            first = "chebyshev", "regularization spreads the low eigenvalues, so no factor is needed"
        elif local and (thin or n < 30_000) and (factoriser := self._factorised(self._patience())):
            first = (
                "shift-invert",
                f"separators are small ({factoriser.entries / n:.1f} factor entries a node)",
            )
        elif is_spread or self._filter_is_short():
            first = "chebyshev", "the low eigenvalues stand apart, so no factor is needed"
        else:
            first = "lobpcg", "the low eigenvalues are tiny, and a factor would be too large"
        yield first
        left = (name for name in untried if name != first[0] and (local or name != "shift-invert"))
        yield from ((name, f"{name} was next") for name in left)

    def _ground_energy(self) -> float:
        """How far the floor may be below λ_1. Near 0 on a regular graph, where regularization only shifts."""
        ground, product = self.problem.ground, self.problem.coupling() @ self.problem.ground
        return float(ground @ (self.problem.diagonal * ground - product) / (ground @ ground))

    def _filter_is_short(self) -> bool:
        """Whether a polynomial will beat multigrid. A graph that is far too long is not surveyed."""
        if self.problem.nulls and self.problem.depth > 8 * _SURVEY_STEPS:
            return False
        density = chebyshev.survey(self._space, self.goal, self.rng, _SURVEY_STEPS)
        width = memory.block_panels(self.goal.wanted) * PANEL
        if density.nodes.shape[1] < _SURVEY_STEPS or density.resolves(width):
            self._density = density
        return self._density is not None

    def _patience(self) -> float:
        """Multigrid slows down with each decade that the weights span, and a factor does not."""
        light, heavy = np.quantile(self.problem.weights[:: 1 + self.problem.n // 10_000], [0.1, 0.9])
        return float(1 + 2 * np.log10(heavy / max(light, 1e-6 * heavy))) if heavy else 1.0

    def _factorised(self, patience: float) -> Factoriser | None:
        """At a `patience` of 1, two factorisations may cost as much as a block iteration would."""
        operations = min(patience * 250.0 * self.problem.n * max(self.goal.wanted, 60), _MOST_OPERATIONS)
        if self._factoriser is None and self._sample_is_cheap(operations):
            order = fill_reducing_order(self.problem, operations)
            if order is not None:
                self._factoriser = Factoriser(self.problem, order)
                self.problem = self._factoriser.problem  # any solver can work in this order
                memory.require_more(BYTES_PER_ENTRY * self._factoriser.entries + 4 * self.goal.reserve)
        return self._factoriser

    def _sample_is_cheap(self, operations: float) -> bool:
        """An ordering that gives up has taken most of its time, so a large graph's is tried on a sample.

        In the plane, a sixteenth of the nodes takes a 64th of the operations, and in more dimensions fewer.
        """
        if not memory.is_large(self.problem.n):
            return True
        sample = self.problem.leading(self.problem.n // 16)
        return fill_reducing_order(sample, operations / 64) is not None

    def _solve(self, solver: str) -> Solution:
        if solver == "chebyshev":
            return chebyshev.solve(self._space, self.goal, self.rng, self._density)
        if solver == "lobpcg":
            return lobpcg.solve(self._space, self.goal, self.rng)
        if solver == "lanczos":
            factoriser = self._factorised(20)
            return shift_invert.solve_by_arpack(self.problem, factoriser, self.goal, self.rng)
        if (factoriser := self._factorised(np.inf)) is None:
            raise Stalled("its factor would take too long")
        return shift_invert.solve(factoriser, self.goal, self.rng)
