"""Subspace iteration with a polynomial filter: for hubs and meshes, whose low eigenvalues are not tiny.

The filters are Jacobi polynomials, of which Chebyshev's are the case α = -1/2. Those are equally large over
the whole unwanted interval. These fade towards its far end, where nearly all the eigenvalues lie, and reach
the same accuracy at about two thirds of the degree.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.special import eval_jacobi

from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import PANEL, Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Panels, Problem, Space
from sparsebandit.spectrum.memory import block_panels
from sparsebandit.spectrum.solvers import ritz
from sparsebandit.spectrum.solvers.ritz import Goal, Solution, Stalled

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


MAX_DEGREE = 4000  # of all filters together
_SAFETY = 1.5  # the estimates take the block's edge for the first eigenvalue outside it, which may be lower
_OPENING_ALPHA, _CLOSING_ALPHA = 3.0, 0.5
_OPENING_GAIN = 2.0  # the logarithm of what the last wanted eigenvector should gain on the edge
# Logarithms of the growth that float32 can bear: in a filter, more for accurate vectors, between deflations.
_RANGE, _EXTRA_RANGE, _DEFLATED_RANGE = 11.0, 9.0, 12.0
_MARGIN = 4  # a closing filter aims this much further, since another round would cost more
_ROUNDING = 1e-5  # a residual that float32 may not shorten
_WIDEN = 1.25  # in blocks: an edge that is guessed too low costs more than one too high


@dataclass(frozen=True)
class _Filter:
    """The Jacobi polynomial P(α, -1/2), with its main lobe below `edge` and its last at `ceiling`.

    `degree` may be an array, to compare several.
    """

    edge: float
    ceiling: float
    alpha: float
    degree: Any

    def _angle(self, phase: Any) -> Any:
        """Near the main lobe, the polynomial is a Bessel function of the phase."""
        return np.minimum(phase / (self.degree + self.alpha / 2 + 0.25), 2.0)

    def _slope(self, scatter: Any = 1.0) -> Any:
        """The polynomial's argument is slope (ceiling - λ) - 1."""
        return (1 + np.cos(self._angle(scatter * (1.3 * self.alpha + 1.7)))) / (self.ceiling - self.edge)

    def gain(self, values: Any) -> Any:
        """The logarithm of its size over that at the edge. Beyond the edge, that of its envelope."""
        x, at_edge = (self._slope() * (self.ceiling - at) - 1 for at in (values, self.edge))
        with np.errstate(over="ignore", invalid="ignore"):
            sizes = [
                eval_jacobi(self.degree, self.alpha, -0.5, at) for at in (np.maximum(x, at_edge), at_edge)
            ]
            rise = np.log(np.nan_to_num(sizes[0] / sizes[1], nan=np.inf))
        side_lobe = 1 - np.cos(self._angle(1.2 * self.alpha + 4))
        return rise - (self.alpha + 0.5) / 2 * np.log(np.maximum((1 - x) / side_lobe, 1))

    def steps(self) -> Any:
        """The factors of `Problem.recur`, for the polynomial scaled to 1 at the argument 1.

        Each column has its roots in slightly other places, so that no eigenvector is erased from all.
        """
        a, n = self.alpha, np.arange(1.0, self.degree + 1)[:, None]
        total = 2 * n + a - 0.5
        linear = (total - 1) * total / (2 * (n + a - 0.5) * (n + a))
        keep = -(n - 1) * (n - 1.5) * total / ((n + a - 0.5) * (n + a) * np.maximum(total - 2, 1e-9))
        slope = self._slope(np.linspace(0.97, 1.03, PANEL))
        own = 1 - keep + linear * (slope * self.ceiling - 2)
        return np.stack(np.broadcast_arrays(-linear * slope, own, keep), axis=1).astype(np.float32)

    def stride(self, lowest: float) -> int:
        """The steps in which a vector that was projected out may grow back."""
        rate = np.arccosh(max(self._slope() * (self.ceiling - lowest) - 1, 1 + 1e-12))
        return max(int(_DEFLATED_RANGE / rate), 1)


def survey(space: Space, goal: Goal, rng: np.random.Generator, most_steps: int = 400) -> Density:
    count = block_panels(goal.wanted) * PANEL
    return space.read(estimate_density, ritz.random_keys(rng, 1), count=count, most_steps=most_steps)[0]


def solve(space: Space, goal: Goal, rng: np.random.Generator, density: Density | None = None) -> Solution:
    density = density or survey(space, goal, rng)
    block = space.new(block_panels(goal.wanted), goal.reserve)
    space.write(Problem.randomise, block, ritz.random_keys(rng, len(block)))
    plan = _Plan(goal, density, len(block) * PANEL)
    if plan.has_outliers:
        _apply(space, block[:1], plan)
        plan.begin(*ritz.residuals(space, block[:1], ritz.rayleigh_ritz(space, block[:1], plan.lowest, rng)))
    while (total := sum(past.degree for past in plan.filters)) <= MAX_DEGREE:
        _apply(space, block, plan)
        values = ritz.rayleigh_ritz(space, block, plan.lowest, rng)
        values, lengths = ritz.residuals(space, block, values)
        unproven = plan.unproven(values)
        errors = _errors(goal, values, lengths, unproven, density.ceiling)
        if goal.met(values, errors) and unproven <= 0:
            return Solution(values, errors, block, space, total)
        plan.advance(values, lengths, errors)
    raise Stalled(f"the eigenvalues are too close for a polynomial of degree {MAX_DEGREE:,}")


def _errors(goal: Goal, values: Doubles, lengths: Doubles, unproven: float, ceiling: float) -> Doubles:
    """Temple's bound, from the residuals' lengths and the gap up to the eigenvalues outside the block."""
    errors = lengths**2 / np.maximum((_edge(goal, values) - values) / _SAFETY, lengths + 1e-300)
    # Rounding keeps a residual from falling further. Then the filters' gain bounds the angle to the
    # eigenvector, and that times the residual bounds the error, unless it all lies at the ceiling.
    stalled = lengths * np.maximum(np.exp(min(unproven, 0)), 3 * lengths / np.maximum(ceiling - values, 1e-9))
    errors = np.where(lengths < _ROUNDING, np.minimum(errors, stalled), errors)
    errors[goal.wanted :] = 0  # the spare vectors need not converge: `unproven` speaks for them
    return np.minimum(errors, np.maximum(values, 0))


def _edge(goal: Goal, values: Doubles) -> float:
    """Where the eigenvalues outside the block begin. The very last Ritz values lag too far to tell."""
    return float(values[-1 - (len(values) - goal.wanted) // 8])


class _Plan:
    """The `filters` so far. The last is next, at each panel's own of `degrees`, on all but `locked` columns.

    The opening filters aim at the density's eigenvalues, since early Ritz values are far too high. The
    closing ones aim at the Ritz values, and give each panel the degree that its residuals ask for.
    """

    def __init__(self, goal: Goal, density: Density, width: int) -> None:
        self.goal, self.density, self.filters = goal, density, list[_Filter]()
        self.guesses = density.node_at(1.3 * np.arange(width) + 1.5)
        self.lowest, self.locked, self.opening = float(density.nodes.min()), 0, True
        self.guesses[0] = self.lowest
        self._open(self.guesses, np.ones(width))

    @property
    def has_outliers(self) -> bool:
        """Whether a few eigenvalues far below the rest cut the first filter short. One panel finds those."""
        return self.opening and self.filters[0].gain(self.guesses[PANEL // 2]) < _RANGE / 4

    def begin(self, values: Doubles, lengths: Doubles) -> None:
        """Start afresh, with the first panel's Ritz values and residuals."""
        errors, angles = np.full(len(self.guesses), np.inf), np.ones(len(self.guesses))
        angles[:PANEL] = lengths / np.maximum(self.filters.pop().edge - values, lengths + 1e-300)
        errors[:PANEL] = lengths * angles[:PANEL]
        self.guesses[:PANEL] = np.minimum(values, self.guesses[:PANEL])
        self._open(self.guesses, angles, self.goal.shortfall(self.guesses, errors))

    def advance(self, values: Doubles, lengths: Doubles, errors: Doubles) -> None:
        shortfall, self.lowest = self.goal.shortfall(values, errors), float(values[0])
        angles = lengths / np.maximum(_edge(self.goal, values) - values, lengths + 1e-300)
        if self.opening:
            self._open(np.minimum(values, self.guesses), angles, shortfall)
        else:
            self._close(values, angles, shortfall)

    def _open(self, values: Doubles, angles: Doubles, shortfall: Any = np.inf) -> None:
        top = self.density.quantile(self.goal.wanted)
        choices = self._choices(top, self.density.quantile(_WIDEN * len(values)), _OPENING_ALPHA)
        enough = choices.gain(top)[:, 0] + sum(past.gain(top) for past in self.filters) >= _OPENING_GAIN
        wanted = _first(enough)
        allowed = self._lock(choices, wanted, values, angles, shortfall)
        self.opening = allowed < 0.9 * wanted and len(self.filters) < 3
        self._adopt(choices, np.full(len(values) // PANEL, allowed))

    def _close(self, values: Doubles, angles: Doubles, shortfall: Doubles) -> None:
        last, top = _edge(self.goal, values), float(self.goal.smallest(values)[-1])
        guess, edge = self.density.quantile([self.goal.wanted, _WIDEN * len(values)])
        edge = min(last, max(edge, top + edge - guess, top + (last - top) / 4))
        choices = self._choices(top, edge, _CLOSING_ALPHA)
        needs = _first(2 * choices.gain(values) >= np.log(np.maximum(_MARGIN * shortfall, 1)))
        needs[shortfall <= 0.5] = -1
        unproven = self.unproven(values)
        proof = (
            _first(choices.gain(self.goal.threshold(values))[:, 0] > unproven + 0.3) if unproven > 0 else 0
        )
        allowed = self._lock(choices, max(needs.max(), proof), values, angles, shortfall)
        # A vector may yet trade places with the first few of the next panel.
        ends = np.arange(PANEL + 2, len(needs) + 3, PANEL)
        places = np.minimum(np.maximum.accumulate(needs).take(ends, mode="clip"), allowed)
        places[min(self.goal.wanted - 1, int(values.searchsorted(top))) // PANEL :] = allowed
        self._adopt(choices, places)

    def _choices(self, top: float, edge: float, alpha: float) -> _Filter:
        """Filters of rising degree. The edge may still fall, so none is far longer than all before it."""
        ceiling, spent = self.density.ceiling, sum(past.degree for past in self.filters)
        is_guided = self.density.resolves(len(self.guesses))
        longest = max(2 * spent, 6 * self.density.nodes.shape[1] if is_guided else 60)
        # If a repeated eigenvalue runs past the block, an edge at the last Ritz value separates nothing.
        edge = max(edge, top + (ceiling - top) * (0.7 / longest) ** 2)
        degrees = np.unique(np.geomspace(3, longest, 100).astype(int))[:, None]
        return _Filter(edge, max(ceiling, edge + 0.01 * (edge - self.lowest) + 1e-6), alpha, degrees)

    def _lock(self, choices: _Filter, wanted: int, values: Doubles, angles: Doubles, shortfall: Any) -> int:
        """Lock the converged vectors that would swamp the others. Returns the choice that the rest allow."""
        growth = choices.gain(values) + np.maximum(np.log(angles + 1e-300), -_EXTRA_RANGE)
        swamping = (growth[wanted] > _RANGE) & (angles < 1e-3) & (shortfall <= 0.5)
        self.locked = int(np.argmin(swamping))
        bearable = (growth[: wanted + 1, self.locked :] <= _RANGE).all(axis=1)
        return max(int(bearable.sum()) - 1, 0)

    def _adopt(self, choices: _Filter, places: Any) -> None:
        self.degrees = np.where(places < 0, 0, choices.degree[places, 0])
        self.filters.append(replace(choices, degree=int(self.degrees[-1])))

    def unproven(self, values: Doubles) -> float:
        """The logarithm of the gain that is still needed to show that no eigenvalue was missed.

        Each eigenvector starts with the same share of the block. One below the threshold cannot be missing
        once the filters have made it far larger than all those beyond the block together.
        """
        threshold, last = self.goal.threshold(values), _edge(self.goal, values)
        if threshold <= 0:
            return 0.0
        numbers = np.geomspace(len(values), self.density.counts[0].sum(), 200)
        beyond = np.maximum(np.append(last, self.density.at_least(numbers[:-1])), last)
        sizes = np.exp(2 * sum(past.gain(beyond) for past in self.filters))
        rest = np.append(PANEL, np.diff(numbers)) @ sizes
        # Beyond its edge a filter has roots, and only the scatter among its columns kept the vector alive.
        gained = sum(past.gain(threshold) - 3 * (threshold > past.edge) for past in self.filters)
        return float(np.log(4 * np.sqrt(rest / PANEL) + 1e-300) - gained)


def _first(enough: Any) -> Any:
    """The first choice, down the rows, that is enough; or else the last."""
    return np.where(enough.any(axis=0), enough.argmax(axis=0), len(enough) - 1)[()]


def _apply(space: Space, block: Panels, plan: _Plan) -> None:
    """A panel that is partly locked goes first, as the others read it."""
    whole, extra = divmod(plan.locked, PANEL)
    fixed = whole + bool(extra)
    first = max(fixed, int(np.argmax(plan.degrees > 0)))
    settings = {"lowest": 0.0 if space.nulls else plan.lowest, "locked": plan.locked}
    filters = [replace(plan.filters[-1], degree=degree) for degree in plan.degrees[: len(block)]]
    if extra and plan.degrees[whole]:
        space.update(_filter, block[whole:fixed], filters[whole:fixed], fixed=list(block[:whole]), **settings)
    space.update(_filter, block[first:], filters[first:], fixed=list(block[:fixed]), **settings)


def _filter(
    problem: Problem, panel: Panel, polynomial: _Filter, fixed: list[Panel], lowest: float, locked: int
) -> None:
    """Take one panel through all its degrees, free of the first `locked` columns of `fixed` and of itself."""
    steps, own = polynomial.steps(), max(locked - len(fixed) * PANEL, 0)
    steps[:, :, :own] = np.array([0, 1, 0])[:, None]
    stride = polynomial.stride(lowest) if locked or problem.nulls else len(steps)
    with problem.spare() as other:
        pair = panel, other
        for done in range(0, len(steps), stride):
            pair = problem.recur(*pair, steps[done : done + stride])
            for x in pair[: 2 if done + stride < len(steps) else 1]:
                problem.deflate(x)
                for place, basis in enumerate([*fixed, x] if own else fixed):
                    overlap = arrays.inner(basis[None], x[None])
                    overlap[locked - place * PANEL :], overlap[:, :own] = 0, 0
                    arrays.combine(basis[None], -overlap, x[None], add=True)
        if pair[0] is not panel:
            arrays.copy(panel, other)
