"""Block LOBPCG, with multigrid: for large grids, and other graphs whose factor would not fit."""

from typing import Any

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from sparsebandit.spectrum import memory
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import GRAIN, PANEL, Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Panels, Problem, Space
from sparsebandit.spectrum.solvers import ritz
from sparsebandit.spectrum.solvers.ritz import Goal, Solution, Stalled

MAX_ITERATIONS = 300
_PATIENCE = 30  # iterations in which the error must halve
_REFRESH = 6  # updates after which rounding in the carried Gram matrices is cleared
_POOR = 0.01  # the least eigenvalue of T K, with a poor preconditioner
_ACTIVE = 0.5  # the shortfall past which a panel is corrected: a margin for the probe's verdict
_NARROW_SWEEPS = 12  # a narrow window is widened once more than these seem to be left
_STEPS, _IDLE_STEPS = 2000, 200  # of the probe's conjugate gradients: in all, and without progress
_RUNS = PANEL // 2  # a panel holds their residuals, and then their directions
# Each run hides a direction this well with a chance of at most 0.3, and far less if T is of any use on it.
_VANISHED = 0.01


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


def _correction(
    problem: Problem, out: Panel, panel: Panel, values: Doubles, precondition: Any, least: float
) -> Doubles:
    """Write T r. Returns sizes that bound the errors, once divided by the `least` eigenvalue of T K."""
    problem.multiply(out, panel, values)
    if least > _POOR:
        return preconditioned(problem, out, precondition)
    # r'T r would never fall far enough, because of rounding. T removes that noise, so measure what it leaves.
    residual, product = out.copy(), np.empty_like(out)
    sizes = preconditioned(problem, out, precondition)
    problem.multiply(product, out, values)
    return 2 * least * sizes + precondition(residual - product)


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
        shared = {"precondition": self.precondition, "least": self.probed or 1}
        sizes = self.space.write(_correction, out, self.block[start:stop], shifts, **shared)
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
        corner = (slice(len(self.values)),) * 2
        self.held, self.overlaps, self.energies = self.panels, self.overlaps[corner], self.energies[corner]
        self.probed = self._search()
        if self.probed is None:
            self._restart(self.values[0])

    def _search(self) -> float | None:
        """Search for eigenvalues that the Ritz vectors have missed.

        K is M - threshold, with the block's own Ritz values lifted above the threshold. It is positive
        definite only if nothing below the threshold lies outside the block. Conjugate gradients on K x = b
        cannot shrink the part of the residual along a negative direction without meeting negative curvature.
        So if several random residuals all fall well below the size of such a part, there is none.

        That size does not depend on how good the preconditioner T is. With D the diagonal of M - pole, every
        T here has T^-1 <= 4 D. So if b has entries of variance D / 3, any direction adds 1 / 12 or more to
        b'T b.

        Returns the least eigenvalue of T K: with r a residual, r'T r over it bounds a Ritz value's error. Or
        returns None, and then the last Ritz panel leads to a missed eigenvector.
        """
        space, goal, values, pole = self.space, self.goal, self.values, self.pole
        block = self.block[: self.panels + 2]
        threshold, state, scratch = goal.threshold(values), block[-2:-1], block[-1:]
        # T magnifies a vector by 1 / (value - pole). Lifting the low ones less keeps T K well conditioned.
        share = np.clip(2 * (values - pole) / (values[-1] - pole), 0.05, 1)
        height = share * (values[-1] - threshold + 0.2 * (values[-1] - values[0]))
        height += 4 * goal.allowed(values) + max(values[0] - pole - 0.05 * np.ptp(values), 0)
        lift = (threshold + height - values)[:, None]
        sizes: list[Doubles] = []
        steps: list[Doubles] = []
        residuals, directions = np.split(np.eye(PANEL), 2, axis=1)  # these pick out the halves of a panel
        space.write(_right_hand_sides, state, ritz.random_keys(self.rng, 1), pole=pole)
        for step in range(_STEPS):
            sizes.append(space.write(_sizes, scratch, state, precondition=self.precondition)[0][:_RUNS])
            if (sizes[-1] < 0).any():  # rounding has made T indefinite, so r'T r no longer measures r
                break
            if step > _IDLE_STEPS and np.max(sizes, axis=1).argmin() < step - _IDLE_STEPS:
                break
            if steps and (sizes[-1] < _VANISHED).all():
                return _least_eigenvalue(np.array(sizes), np.array(steps))
            kept = directions * (sizes[-1] / sizes[-2] if steps else 0)
            space.combine(block[-2:], np.block([[residuals, kept], [0 * residuals, residuals]]), state)
            space.write(Problem.multiply, scratch, state, shift=threshold)
            products = space.inner(block, state)[:, _RUNS:]
            along = products[: len(values)]
            curvature = np.diag(products[-_RUNS:]) + (lift * along**2).sum(axis=0)
            if not (np.isfinite(curvature) & (sizes[-1] > 0)).all():
                break
            if (curvature <= 0).any():
                space.write(_sizes, scratch, state, precondition=self.precondition)
                halves = np.block([[0 * residuals, directions], [residuals, 0 * directions]])
                space.combine(block[-2:], halves, block[-3:-2])
                return None
            steps.append(sizes[-1] / curvature)
            weights = np.zeros((len(products), PANEL))
            weights[:, :_RUNS] = -steps[-1] * np.vstack([lift * along, 0 * directions, directions])
            space.combine(block, weights, state, add=True)
        raise Stalled("it could not show that no eigenvalue was missed")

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


def _right_hand_sides(problem: Problem, out: Panel, key: np.uint64, pole: float) -> None:
    arrays.randomise(out, key)
    for first in range(0, problem.n, GRAIN):
        out[first : first + GRAIN] *= np.sqrt(problem.diagonal[first : first + GRAIN, None] - pole)
    problem.deflate(out)


def preconditioned(problem: Problem, panel: Panel, precondition: Any) -> Doubles:
    """Turn r into T r, and return each r'T r."""
    sizes = precondition(panel)
    problem.deflate(panel)
    return sizes


def _sizes(problem: Problem, out: Panel, residual: Panel, precondition: Any) -> Doubles:
    """Write T r. This r'T r leaves out the null vectors, which rounding adds to r and no step removes."""
    arrays.copy(out, residual)
    preconditioned(problem, out, precondition)
    return arrays.dots(residual, out)


def _least_eigenvalue(sizes: Doubles, steps: Doubles) -> float:
    """From the Lanczos matrix that the coefficients of conjugate gradients define."""
    ratios = sizes[1:-1] / sizes[:-2]
    diagonal, beside = 1 / steps, np.sqrt(ratios) / steps[:-1]
    diagonal[1:] += ratios / steps[:-1]
    return min(float(eigvalsh_tridiagonal(d, e)[0]) for d, e in zip(diagonal.T, beside.T, strict=True))
