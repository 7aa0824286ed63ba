"""The papers' quantities: effective dimensions, smoothness, confidence widths and regret bounds.

They describe `PaperModel`; no bound covers the default model. Logarithms are natural. An argument out of
range raises `InputError`.

Sources: Valko, Munos, Kveton and Kocák (ICML 2014); Kocák, Valko, Munos and Agrawal (AAAI 2014); Kocák et al.
(JMLR 2020); Lattimore and Szepesvári, "Bandit Algorithms".

```python
theory = sb.theory.SpectralTheory(basis, horizon=100, noise=0.1)
print(theory.effective_dimension().value, theory.ucb_bound(rewards))
print(sb.theory.smoothness(graph, rewards))
```
"""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from math import ceil, e, inf, log, log1p, log2, pi, sqrt
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from sparsebandit import checks
from sparsebandit.bandit import Values
from sparsebandit.bandit.side_information import PerNode, check_basis
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.spectrum import Basis

__all__ = [
    "Bound",
    "EffectiveDimension",
    "SpectralTheory",
    "linear_radius",
    "linear_ucb_bound",
    "smoothness",
    "ucb_bound",
]


class EffectiveDimension(NamedTuple):
    """The effective dimension, as a whole `value` and `unrounded`."""

    value: int
    exact: bool
    """False where the basis has too few eigenvalues to tell, and `value` is a lower bound."""
    unrounded: float


@dataclass(frozen=True)
class Bound:
    """An upper bound on regret, with what a reader must know before believing it.

    It is `vacuous` if its `value` is no lower than `worst`, and it `applies` if there are no `caveats`.
    """

    value: float
    worst: float
    """The regret of playing the worst arm at every step, at most."""
    caveats: tuple[str, ...] = ()
    """Why the theorem does not cover this case. Empty where it does."""

    @property
    def applies(self) -> bool:
        return not self.caveats

    @property
    def vacuous(self) -> bool:
        return self.value >= self.worst

    def __str__(self) -> str:
        worst = f"{self.worst:,.0f}" if self.worst >= 100 else f"{self.worst:.3g}"
        notes = [f"vacuous: no policy can lose more than {worst}"] if self.vacuous else []
        notes += [f"does not apply: {caveat}" for caveat in self.caveats]
        return f"{self.value:,.2f}" + (f" ({'; '.join(notes)})" if notes else "")


def _checked(low: float, high: float = inf, closed: bool = False, **values: Any) -> list[float]:
    """The values as floats, so that a float32 cannot round the formulas."""
    numbers = [checks.as_float(value) for value in values.values()]
    for (name, value), number in zip(values.items(), numbers, strict=True):
        if not low <= number < high or (number == low and not closed):
            limits = f"{'at least' if closed else 'above'} {low}" + (f" and below {high}" * (high < inf))
            raise InputError(f"{name} must be a finite number {limits}, not {value!r}.")
    return numbers


def smoothness(graph: Graph, rewards: ArrayLike) -> float:
    """f'Lf under the combinatorial Laplacian: the sum over edges of weight x (difference in reward)²."""
    if not isinstance(graph, Graph):
        raise InputError(f"smoothness needs a Graph, such as basis.graph, not a {type(graph).__name__}.")
    values = PerNode("rewards", rewards, graph.ids).array
    edges = graph.adjacency.tocoo()
    return float(edges.data @ np.square(values[edges.row] - values[edges.col])) / 2


@dataclass(frozen=True)
class SpectralTheory:
    """The spectral papers' formulas, for one basis and one horizon T.

    `regularization` is λ, `noise` is R, `delta` is δ, and `norm` is C, a bound on ‖μ‖_Λ.
    Where a method takes `paper`, 2014 or 2020 chooses between the two published forms.
    """

    basis: Basis
    horizon: int
    _: KW_ONLY
    regularization: float = 0.01
    noise: float = 0.01
    delta: float = 0.001
    norm: float = 1.0

    def __post_init__(self) -> None:
        check_basis(self.basis, "the theory")
        (horizon,) = _checked(1, closed=True, horizon=self.horizon)
        object.__setattr__(self, "horizon", int(horizon) if horizon.is_integer() else horizon)
        numbers = _checked(0, regularization=self.regularization) + _checked(0, 1, delta=self.delta)
        numbers += _checked(0, closed=True, noise=self.noise, norm=self.norm)
        for name, number in zip(("regularization", "delta", "noise", "norm"), numbers, strict=True):
            object.__setattr__(self, name, number)

    @cached_property
    def _prior(self) -> Values:
        return np.maximum(np.asarray(self.basis.eigenvalues, dtype=np.float64), 0) + self.regularization

    @cached_property
    def _components(self) -> int:
        return int(scipy.sparse.csgraph.connected_components(self.basis.graph.adjacency, directed=False)[0])

    def effective_dimension(self, paper: int = 2014) -> EffectiveDimension:
        """The paper's d: about how many eigenvectors can matter within the horizon."""
        prior, horizon = self._prior, self.horizon
        k = len(prior)
        if paper == 2014:
            used = int(np.sum(np.arange(k) * prior <= horizon / log1p(horizon / self.regularization)))
            unrounded = float(used)
        elif paper == 2020:
            # Water-filling: the pulls raise the smallest entries of Λ to one common level.
            levels = (horizon + np.cumsum(prior)) / np.arange(1, k + 1)
            used = max(1, int(np.sum(levels > prior)))
            gain = float(np.log(levels[used - 1] / prior[:used]).sum())
            unrounded = gain / log1p(horizon / (self._components * self.regularization))
        else:
            raise InputError(f"paper must be 2014 or 2020, not {paper!r}.")
        exact = used < k or k == self.basis.graph.n_nodes
        return EffectiveDimension(max(1, ceil(unrounded - 1e-9)), exact, unrounded)

    def ucb_exploration(self, paper: int = 2014, *, step: int | None = None) -> float:
        """SpectralUCB's c. The 2014 form grows with the `step`, which is the horizon unless given."""
        d, surprise = self.effective_dimension(paper).value, log(1 / self.delta)
        if paper == 2020:
            growth = log1p(self.horizon / (self._components * self.regularization))
            return self.noise * sqrt(2 * d * growth + 8 * surprise) + self.norm
        (steps,) = _checked(0, closed=True, step=self.horizon if step is None else step)
        return 2 * self.noise * sqrt(d * log1p(steps / self.regularization) + 2 * surprise) + self.norm

    def ts_exploration(self, paper: int = 2014) -> float:
        """SpectralTS's v."""
        d = self.effective_dimension(paper).value
        weight, components = (6, 1) if paper == 2014 else (3, self._components)
        growth = log((1 + self.horizon / (self.regularization * components)) / self.delta)
        return self.noise * sqrt(weight * d * growth) + self.norm

    def eliminator_exploration(self) -> float:
        """SpectralEliminator's β."""
        events = 2 * self.basis.graph.n_nodes * max(1, log2(self.horizon))
        return 2 * self.noise * sqrt(14 * log(events / self.delta)) + self.norm

    def reward_norm(self, rewards: ArrayLike) -> float:
        """‖μ‖_Λ of the part of `rewards` (n,) that the basis spans: the least valid `norm`."""
        values = PerNode("rewards", rewards, self.basis.ids).array
        coefficients = np.einsum("ij,i->j", self.basis.vectors, values, dtype=np.float64)
        return sqrt(self._prior @ coefficients**2)

    def widths(self, played: Any = (), nodes: Any = None) -> Values:
        """‖x‖ under V⁻¹ for `nodes` (all by default), once the ids in `played` have each been tried."""
        graph, vectors = self.basis.graph, self.basis.vectors
        tried = vectors[graph.rows_of(played)].astype(np.float64)
        whiten = np.linalg.inv(np.linalg.cholesky(np.diag(self._prior) + tried.T @ tried)).T
        rows = np.arange(len(vectors)) if nodes is None else graph.rows_of(nodes)
        parts = np.array_split(rows, 1 + len(rows) // 20_000)
        return np.concatenate([np.linalg.norm(vectors[part] @ whiten, axis=1) for part in parts])

    def ucb_bound(self, rewards: ArrayLike | None = None) -> Bound:
        """SpectralUCB's regret, with probability 1 - δ. Given mean `rewards` (n,), it checks them too."""
        growth = self.effective_dimension().value * log1p(self.horizon / self.regularization)
        radius = 8 * self.noise * sqrt(growth + 2 * log(1 / self.delta)) + 4 * self.norm + 4
        return self._bound(radius * sqrt(growth * self.horizon), rewards)

    def ts_bound(self, rewards: ArrayLike | None = None) -> Bound:
        """As `ucb_bound`, for SpectralTS."""
        d, horizon, ridge = self.effective_dimension().value, self.horizon, self.regularization
        growth = log1p(horizon / ridge)
        p = 1 / (4 * e * sqrt(pi))
        learning = 11 * sqrt((4 + 4 * ridge) / ridge * d * horizon * growth)
        luck = (11 / sqrt(ridge) + 2) * sqrt(2 * horizon * log(2 / self.delta))
        return self._bound(self._ts_deviation() / p * (learning + luck) + 1 / horizon, rewards)

    def _ts_deviation(self) -> float:
        """The paper's g: how many widths a draw's value may lie from the truth."""
        d, horizon = self.effective_dimension().value, self.horizon
        surprise = log1p(horizon / self.regularization) + log(horizon**2 / self.delta)
        drawn = sqrt(4 * log(horizon * self.basis.graph.n_nodes)) * self.ts_exploration()
        return drawn + self.noise * sqrt(2 * d * surprise) + self.norm

    def _bound(self, value: float, rewards: ArrayLike | None) -> Bound:
        caveats, gap = [], 2.0
        if self.basis.laplacian != "combinatorial":
            caveats.append(f"the Laplacian is {self.basis.laplacian}, not combinatorial")
        if not self.effective_dimension().exact:
            caveats.append("k is too small to find the effective dimension")
        if rewards is not None:
            values = PerNode("rewards", rewards, self.basis.ids).array
            gap = float(np.ptp(values))
            if np.abs(values).max() > 1:
                caveats.append("the mean rewards leave [-1, 1]")
            if (norm := self.reward_norm(values)) > self.norm * (1 + 1e-6):
                caveats.append(f"the reward's norm is {norm:.3g}, above {self.norm:.3g}")
            spanned = np.einsum("ij,i->j", self.basis.vectors, values, dtype=np.float64)
            if spanned @ spanned < (1 - 1e-3) * (values @ values):
                caveats.append("the basis does not span the rewards")
        return Bound(value, gap * self.horizon, tuple(caveats))


def linear_radius(
    log_det_ratio: float, *, regularization: float, noise: float, norm: float, delta: float
) -> float:
    """LinUCB's confidence radius, where `log_det_ratio` is log(det V / λ^d) and `norm` bounds ‖θ‖."""
    (regularization,) = _checked(0, regularization=regularization)
    (delta,) = _checked(0, 1, delta=delta)
    noise, norm, log_det_ratio = _checked(0, closed=True, noise=noise, norm=norm, log_det_ratio=log_det_ratio)
    return sqrt(regularization) * norm + noise * sqrt(2 * log(1 / delta) + log_det_ratio)


def linear_ucb_bound(
    dimension: int,
    horizon: int,
    *,
    regularization: float = 1.0,
    noise: float = 1.0,
    norm: float = 1.0,
    delta: float = 0.001,
    arm_length: float = 1.0,
) -> Bound:
    """LinUCB's regret, with probability 1 - δ, for arms no longer than `arm_length` and gaps of at most 1."""
    size, steps = _checked(0, dimension=dimension, horizon=horizon)
    regularization, arm_length = _checked(0, regularization=regularization, arm_length=arm_length)
    growth = size * log1p(steps * arm_length**2 / (size * regularization))
    radius = linear_radius(growth, regularization=regularization, noise=noise, norm=norm, delta=delta)
    # The theorem takes a radius of at least 1.
    return Bound(max(1, radius) * sqrt(8 * steps * growth), steps)


def ucb_bound(n_arms: int, horizon: int, *, gaps: ArrayLike | None = None) -> Bound:
    """UCB's expected regret on independent arms, with δ = 1/T² and noise of scale 1.

    Without `gaps` (n_arms,), each arm's distance below the best, this is the worst case's leading term,
    8 √(kT log T). With them it is the smaller of that and Σ 16 log(T) / Δ, plus the 3 ΣΔ of the first tries.
    """
    arms, steps = _checked(1, closed=True, n_arms=n_arms, horizon=horizon)
    value = 8 * sqrt(arms * steps * log(steps))
    if gaps is None:
        return Bound(value, steps)
    behind = np.asarray(gaps, dtype=np.float64)
    if behind.shape != (n_arms,) or not (np.isfinite(behind) & (behind >= 0)).all():
        raise InputError(f"gaps must be {n_arms:,} finite numbers, none of them negative.")
    value = min(value, 16 * log(steps) * float(np.sum(1 / behind[behind > 0])))
    return Bound(value + 3 * float(behind.sum()), steps * float(behind.max()))
