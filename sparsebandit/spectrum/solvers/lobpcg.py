"""Block LOBPCG, with multigrid: for 3-D meshes and other graphs whose factor would explode."""

from typing import Any

import numpy as np

from sparsebandit.spectrum import memory
from sparsebandit.spectrum.blocks.arrays import PANEL, Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Problem
from sparsebandit.spectrum.blocks.space import Panels, Space
from sparsebandit.spectrum.solvers import ritz
from sparsebandit.spectrum.solvers.accuracy import Goal, Solution, Stalled
from sparsebandit.spectrum.solvers.probe import preconditioned, probe

MAX_ITERATIONS = 300
_PATIENCE = 30  # iterations in which the error must halve
_REFRESH = 6  # updates after which rounding in the carried Gram matrices is cleared
_ACTIVE = 0.5  # the shortfall past which a panel is corrected: a margin for the probe's verdict
_NARROW_SWEEPS = 12  # a narrow window is widened once more than these seem to be left


def solve(space: Space, goal: Goal, rng: np.random.Generator) -> Solution:
    from sparsebandit.spectrum.solvers.multigrid import Multigrid  # pyamg is slow to import

    panels, room = memory.lobpcg_panels(space.n, goal.wanted)
    multigrid = space.prepare(Multigrid, panels * PANEL, ritz.random_keys(rng, 1)[0])
    block = space.new(panels, max(room * space.n * PANEL, goal.reserve))
    gap = space.write(_start, block, range(panels), ritz.random_keys(rng, panels), precondition=multigrid)[0]
    return refine(space, goal, block, multigrid, -gap, rng)


def _start(problem: Problem, panel: Panel, place: int, key: np.uint64, precondition: Any) -> float:
    """Smooth a coarse level's eigenvectors, or else noise. Returns the multigrid's gap."""
    if not precondition.guess(place, panel):
        problem.randomise(panel, key)
    precondition(panel)
    return float(precondition.gap)


def _correction(problem: Problem, out: Panel, panel: Panel, values: Doubles, precondition: Any) -> Doubles:
    problem.multiply(out, panel, values)
    return preconditioned(problem, out, out, precondition)


def refine(
    space: Space, goal: Goal, block: Panels, precondition: Any, pole: float, rng: np.random.Generator
) -> Solution:
    """Iterate from `block`, which is used up, until the goal is met and a probe finds nothing missed.

    `precondition` multiplies a panel in place by T, which approximates (M - pole)^-1, and returns each b'T b.
    """
    state = _State(space, goal, block, precondition, pole, rng)
    history: list[float] = []
    for iteration in range(MAX_ITERATIONS):
        state.sweep()
        if state.met() and state.probed is None:
            state.probe()
            history = []
        if state.met():
            return state.solution(iteration)
        shortfall = state.shortfall()
        history.append(max(shortfall[np.isfinite(shortfall)].max(initial=0), 1))
        if len(history) > _PATIENCE and min(history[-_PATIENCE:]) > 0.5 * min(history[:-_PATIENCE]):
            break
        # The last steps double an iteration's cost, so they are kept only once plain descent has slowed.
        if len(history) > 5 and (rate := history[-1] / history[-2]) > 0.4:
            state.keep_steps(urgent=history[-1] * min(rate, 1) ** _NARROW_SWEEPS > 1)
    raise Stalled(f"it stopped converging after {iteration + 1} iterations")


class _State:
    """`block` holds the Ritz vectors, then any last steps, then the corrections of a `window` of panels.

    On a large graph the window is narrow, and each correction is used before the next is made. That takes
    about as many sweeps as correcting all at once, and a third more dense work, in half the memory.
    """

    def __init__(
        self,
        space: Space,
        goal: Goal,
        block: Panels,
        precondition: Any,
        pole: float,
        rng: np.random.Generator,
    ) -> None:
        self.space, self.goal, self.precondition = space, goal, precondition
        self.pole, self.rng, self.panels = pole, rng, len(block)
        self.window = min(space.window, self.panels) if memory.is_large(space.n) else self.panels
        self.block = space.resized(block, self.panels + max(self.window, 2))  # the probe needs two
        self.probed: float | None = None
        self.keeps_steps = False
        self._restart(max(pole, 0.0))

    def _restart(self, shift: float) -> None:
        self.space.update(Problem.deflate, self.block[: self.panels])
        self.values = ritz.rayleigh_ritz(self.space, self.block[: self.panels], shift, self.rng)
        self.sizes = np.full(len(self.values), np.inf)  # r'T r of each, as last measured
        self.held, self.updates, self.shift = self.panels, 0, self.values[0]
        self.overlaps, self.energies = np.eye(len(self.values)), np.diag(self.values - self.shift)

    def errors(self) -> Doubles:
        room = (self.values[-1] - self.goal.threshold(self.values)) / (self.values[-1] - self.pole)
        return self.sizes / (self.probed or 0.5 * room)

    def shortfall(self) -> Doubles:
        return self.goal.shortfall(self.values, self.errors())

    def met(self) -> bool:
        return self.goal.met(self.values, self.errors())

    def keep_steps(self, urgent: bool) -> None:
        """Turn steepest descent into LOBPCG. A narrow window must widen for that."""
        if not self.keeps_steps and (urgent or self.window == self.panels):
            self.block = self.space.resized(self.block, 3 * self.panels)
            self.window, self.keeps_steps = self.panels, True

    def sweep(self) -> None:
        """The panels past the first unconverged one all stay active: its speed depends on theirs."""
        first = int(np.argmax(self.shortfall() > _ACTIVE)) // PANEL
        for stop in reversed(range(self.panels, first, -self.window)):
            start = max(stop - self.window, first)
            self._correct(start, stop)
            if self.met():
                return
            if self.shortfall()[: stop * PANEL].max() > 1 or stop == self.panels:
                self._update(start, stop)

    def _correct(self, start: int, stop: int) -> None:
        """Put T r of these panels after those held, and note each r'T r."""
        shifts, out = self.values.reshape(-1, PANEL)[start:stop], self.block[self.held :][: stop - start]
        sizes = self.space.write(
            _correction, out, self.block[start:stop], shifts, precondition=self.precondition
        )
        self.sizes[start * PANEL : stop * PANEL] = np.abs(sizes).ravel()

    def _update(self, start: int, stop: int) -> None:
        used, width = self.block[: self.held + stop - start], self.panels * PANEL
        self.updates += 1
        known: tuple[Doubles | None, Doubles | None] = self.overlaps, self.energies
        if self.updates * self.window % (_REFRESH * self.panels) < self.window:
            self.shift, known = self.values[0], (None, None)
        overlaps = ritz.independent(self.space, used, self.held, known[0], self.rng)
        energies = ritz.gram(self.space, used, known[1], self.shift)
        values, turn = _next_space(overlaps, energies, width, start * PANEL if self.keeps_steps else width)
        self.values, self.held = values + self.shift, turn.shape[1] // PANEL
        self.sizes = _inherited(self.sizes, turn[:width, :width] ** 2)
        self.space.combine(used, turn, self.block[: self.held])
        self.overlaps, self.energies = turn.T @ overlaps @ turn, turn.T @ energies @ turn

    def probe(self) -> None:
        """It takes the place of the last steps."""
        block, corner = self.block[: self.panels + 2], (slice(len(self.values)),) * 2
        self.held, self.overlaps, self.energies = self.panels, self.overlaps[corner], self.energies[corner]
        self.probed = probe(self.space, self.goal, block, self.values, self.precondition, self.pole, self.rng)
        if self.probed is None:
            self.space.write(Problem.copy, block[-3:-2], block[-2:-1])
            self._restart(self.values[0])

    def solution(self, iterations: int) -> Solution:
        block = self.space.resized(self.block, self.panels)
        if self.goal.allowed(self.values) < np.finfo(np.float32).eps:  # the updates' rounding would show
            self.values = ritz.rayleigh_ritz(self.space, block, self.values[0], self.rng)
        values = ritz.residuals(self.space, block, self.values)[0]
        return Solution(values, self.errors(), block, self.space, iterations)


def _inherited(sizes: Doubles, shares: Doubles) -> Doubles:
    """Converged vectors are not measured again, so each new vector takes the sizes of those it is made of.

    `shares[i, j]` is old vector i's part in new vector j. One that is mostly new has no known size.
    """
    shares = np.where(shares > 1e-3, shares, 0)
    total = shares.sum(axis=0)
    mixed = (shares * np.where(shares > 0, sizes[:, None], 0)).sum(axis=0)
    return np.where(total > 0.5, mixed / np.maximum(total, 0.5), np.inf)


def _next_space(overlaps: Doubles, energies: Doubles, width: int, first: int) -> tuple[Doubles, Doubles]:
    """The new Ritz values, and coefficients of their vectors and of the steps that columns `first` on took.

    The steps are expressed in the other Ritz vectors, which makes the whole orthonormal at no cost.
    """
    values, turn = ritz.small_problem(overlaps, energies)
    moved = turn[:, first:width].copy()
    moved[:width] = 0
    others = turn[:, width:]
    steps = others @ np.linalg.qr(others.T @ overlaps @ moved)[0]
    return values[:width], np.hstack([turn[:, :width], steps])
