"""Bandits without a graph: each step offers a new set of arms, as feature vectors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsebandit import checks
from sparsebandit.bandit import Values
from sparsebandit.bandit.core import check_clicks
from sparsebandit.bandit.posterior import GaussianPosterior, LogisticPosterior
from sparsebandit.bandit.rules import Thompson, UpperBound, step_key
from sparsebandit.bandit.theory import linear_radius
from sparsebandit.errors import InputError, LimitError

_NAMES = ("linear-ucb", "linear-ts", "logistic-ucb", "logistic-ts")
_MOST_DIMENSIONS = 10_000


def _names(values: Any) -> dict[str, int]:
    """The position of each column of a frame, or of one row of it. Empty unless they have distinct names."""
    labels = getattr(values, "columns", values.index if hasattr(values, "iloc") else ())
    names = {label: position for position, label in enumerate(labels) if isinstance(label, str)}
    return names if len(names) == len(labels) else {}


class FeatureBandit:
    """A bandit without a graph: each step offers a new set of arms, as feature vectors.

    - `policy`: "linear-ucb", "linear-ts", "logistic-ucb" or "logistic-ts". The logistic pair takes rewards
      from 0 to 1.
    - `dimension`: the number of features. There is no intercept, so add a column of ones if you want one.
    - `regularization`: V starts as this times I.
    - `exploration`: scales the width or the draw. By default it is 1 for the logistic pair, `noise` for
      linear-ts, and `theory.linear_radius` for linear-ucb.
    - `noise`, `norm`, `delta`: that radius holds with probability 1 − `delta`, for noise of this scale and
      coefficients no longer than `norm`.
    - `seed`: fixes draws and ties.

    Arms may be frames, whose columns are matched by name with those of the first one. Bad input raises
    `InputError`, and over 10,000 features `LimitError`. A call that raises has changed nothing.

    ```python
    bandit = sb.FeatureBandit("linear-ucb", 3)
    arms = np.array([[1.0, 0.2, 0.0], [1.0, 0.5, 0.9]])
    choice = bandit.select(arms)
    bandit.update(arms[choice], 0.7)
    ```
    """

    def __init__(
        self,
        policy: str,
        dimension: int,
        *,
        regularization: float = 1.0,
        exploration: float | None = None,
        noise: float = 1.0,
        norm: float = 1.0,
        delta: float = 0.01,
        seed: int = 0,
    ) -> None:
        if policy not in _NAMES:
            raise InputError(
                f"unknown policy {policy!r} for feature vectors. Choose from {', '.join(_NAMES)}."
            )
        self._dimension = checks.whole_number("dimension", dimension, 1)
        if dimension > _MOST_DIMENSIONS:
            raise LimitError(f"{dimension:,} features are over the limit of {_MOST_DIMENSIONS:,}. Use fewer.")
        self._settings = {"regularization": regularization, "noise": noise, "norm": norm, "delta": delta}
        linear_radius(0.0, **self._settings)  # refuses bad settings now, not at the first step
        self._settings = {name: float(value) for name, value in self._settings.items()}
        if exploration is None and policy != "linear-ucb":
            exploration = noise if policy == "linear-ts" else 1.0
        self._fixed = None if exploration is None else checks.scale("exploration", exploration, zero=True)
        self._rule = Thompson() if policy.endswith("-ts") else UpperBound()
        self._seed, self._picks = checks.whole_number("seed", seed), 0
        posterior = LogisticPosterior if policy.startswith("logistic") else GaussianPosterior
        self._name, self._posterior = policy, posterior(np.full(dimension, float(regularization)))
        self._columns: dict[str, int] = {}

    def __repr__(self) -> str:
        return f"<FeatureBandit {self._name} on {self._dimension:,} features: {self._picks:,} picks>"

    @property
    def coefficients(self) -> Values:
        """The estimate of θ, of shape (dimension,)."""
        return self._posterior.mean()

    @property
    def exploration(self) -> float:
        """The scale that the next `select` will use."""
        if self._fixed is not None:
            return self._fixed
        gain = np.log(self._posterior.factor.diagonal() ** 2 / self._settings["regularization"]).sum()
        return linear_radius(max(0.0, gain), **self._settings)

    def select(self, arms: ArrayLike) -> int:
        """The position of the row of `arms` (m, dimension) to play. Ties are broken by the seed."""
        rows, key = self._rows(arms, 2), step_key(self._seed, self._picks)
        if len(rows) == 0:
            raise InputError("there are no arms to choose from. Give at least one row.")
        query = self._rule.query(self._posterior, key, self.exploration)
        scores = rows @ query.theta
        if query.exploration:
            scores += query.exploration * np.sqrt(self._posterior.variances(rows))
        best = scores.max()
        tied = np.flatnonzero(scores >= best - 1e-12 * abs(best))
        self._picks += 1
        self._columns = self._columns or _names(arms)
        return int(tied[key % len(tied)])

    def update(self, arm: ArrayLike, reward: float) -> None:
        """Learn the reward of the feature vector `arm` (dimension,), selected or not, at any time."""
        row, rewards = self._rows(arm, 1), checks.finite_array("the reward", [reward])
        if rewards.shape != (1,):
            raise InputError(f"the reward must be one number, not {reward!r}.")
        if isinstance(self._posterior, LogisticPosterior):
            check_clicks(rewards)
        self._posterior.add(row, float(rewards[0]))
        self._columns = self._columns or _names(arm)

    def predict(self, arms: ArrayLike) -> tuple[Values, Values]:
        """Each row's estimated reward and its width √(x'V⁻¹x); for clicks, the chance and its deviation."""
        rows = self._rows(arms, 2)
        return self._posterior.means(rows), self._posterior.deviations(rows)

    def _rows(self, values: ArrayLike, axes: int) -> Values:
        array = checks.finite_array("features", [values] if np.isscalar(values) else values)
        if array.ndim != axes or array.shape[-1] != self._dimension:
            width = self._dimension
            wanted = {1: "the played arm's row, arms[i]", 2: f"one row for each arm, shape (m, {width})"}
            raise InputError(
                f"this bandit takes {width} features for an arm, but was given the shape {array.shape}. "
                f"Give {wanted[axes]}, or make a bandit of another dimension."
            )
        if self._columns and (names := _names(values)):
            if names.keys() != self._columns.keys():
                raise InputError(
                    f"this bandit's features are {list(self._columns)}, but it was given {list(names)}. "
                    "Use the same names, or pass .to_numpy() to match them by position."
                )
            array = array[..., [names[name] for name in self._columns]]
        return np.ascontiguousarray(array)
