"""What one run played, and how that compares with random and with perfect play."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks
from sparsebandit.experiment.conditions import Conditions
from sparsebandit.experiment.environment import Rows, Values
from sparsebandit.formats import write_csv
from sparsebandit.output import PathLike
from sparsebandit.plots.runs import plot_run


class Yardstick(NamedTuple):
    """Another way to play, to measure a run by."""

    par: Values
    """The expected reward that each of the run's steps needs in order to do as well."""
    total: float


def yardsticks(conditions: Conditions, means: Values, played: Rows) -> tuple[Yardstick, Yardstick]:
    """Perfect and random play. With costs, each may spend what the run did, and buy part of a node."""
    sign, steps, repeat = -1 if conditions.minimize else 1, len(played), conditions.repeat
    offered = np.full(len(means), True)
    offered[conditions.known] = repeat
    means = means[offered]
    gains = sign * means
    if conditions.cost is None:
        best = np.full(steps, gains.max()) if repeat else np.sort(np.partition(gains, -steps)[-steps:])
        best, average = sign * best[::-1], float(means.mean())
        return Yardstick(best, float(best.sum())), Yardstick(np.full(steps, average), average * steps)
    # As for a policy, gains count from the worst reward where none is above zero.
    level = 0.0 if gains.max() > 0 else gains.min()
    gains, costs, spent = gains - level, conditions.cost[offered], conditions.cost[played]

    def in_proportion(rows: Any) -> Yardstick:
        shares = spent / costs[rows].sum()
        return Yardstick(sign * (level + shares * gains[rows].sum()), float(shares.sum() * means[rows].sum()))

    if repeat:
        return in_proportion([np.argmax(gains / costs)]), in_proportion(slice(None))
    order = np.argsort(-gains / costs)
    prices, gained, paid = (np.append(0, np.cumsum(part[order])) for part in (costs, gains, means))
    best = sign * (level + np.diff(np.interp(np.cumsum(spent), prices, gained), prepend=0))
    return Yardstick(best, float(np.interp(spent.sum(), prices, paid))), in_proportion(slice(None))


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `simulate` returns. `nodes` holds the ids played, and each array has one entry for each step.

    `total_reward` sums what was paid, with the noise. Lost rewards count: they were earned, but not seen.
    With repeats and batches, a `score` of 1 is out of reach, since a batch holds the best node only once.
    """

    nodes: NDArray[Any]
    rewards: Values
    """What was paid, with the noise, whether or not the policy was told."""
    means: Values
    """The expected reward of each node played."""
    lost: NDArray[np.bool_]
    """Where the policy was never told the reward."""
    seconds: float
    """In the loop, without numba's compiling."""
    costs: Values | None
    """The cost of each node played, in a run with costs."""
    minimize: bool
    """Rewards are always in the user's sign. Regret is how far they fall on the wrong side of the best."""
    _best: Yardstick
    _random: Yardstick
    _all_means: Values
    _batch: int

    @property
    def _sign(self) -> int:
        return -1 if self.minimize else 1

    @property
    def total_cost(self) -> float:
        """Without costs, each step costs 1."""
        return float(len(self.nodes) if self.costs is None else self.costs.sum())

    @property
    def best_found(self) -> float:
        """The best expected reward among the nodes played."""
        return float(self.means.min() if self.minimize else self.means.max())

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    @property
    def random_reward(self) -> float:
        """The total that random play expects, for the same number of steps or the same cost."""
        return self._random.total

    @property
    def best_reward(self) -> float:
        """The total that perfect play expects, for the same number of steps or the same cost."""
        return self._best.total

    @property
    def regret(self) -> float:
        """How far the expected rewards of the nodes played fall short of `best_reward`.

        With costs, where no reward is on the good side of zero, rewards count from the worst one.
        """
        return float((self._sign * self._best.par - np.sort(self._sign * self.means)[::-1]).sum())

    @property
    def regret_curve(self) -> Values:
        """The regret that the run would have had, had it ended at each step."""
        return np.cumsum(self._sign * self._best.par - self._sign * self.means)

    @property
    def score(self) -> float:
        """0 is random play and 1 is `best_reward`, by expected rewards. NaN where the two are equal."""
        room = self._sign * float((self._best.par - self._random.par).sum())
        rounding = 1e-14 * float(np.abs(self._best.par).sum())
        return 1 - self.regret / room if room > rounding else float("nan")

    def best_nodes(self, count: int = 10) -> list[dict[str, Any]]:
        """The best nodes played: node, reward, rank (shared by ties), first_step and plays."""
        _, first, plays = np.unique(self.nodes, return_index=True, return_counts=True)
        order, found = np.lexsort((first, -self._sign * self.means[first])), []
        for index in order[: checks.whole_number("count", count)]:
            step, mean = first.item(index), self.means.item(first[index])
            rank = 1 + int((self._sign * self._all_means > self._sign * mean).sum())
            node = {"node": self.nodes.item(step), "reward": mean, "rank": rank}
            found.append(node | {"first_step": step + 1, "plays": plays.item(index)})
        return found

    def save_trace(self, path: PathLike, **extra: NDArray[Any]) -> None:
        """Write a CSV file with a row for each step. `extra` are further columns.

        The columns are step, node, reward, expected (without the noise), regret (had the run ended there),
        batch, lost and any cost. A name that ends in `.gz` is compressed.
        """
        steps = np.arange(len(self.nodes))
        columns = {"step": steps + 1, "node": self.nodes, "reward": self.rewards, "expected": self.means}
        columns |= dict(regret=self.regret_curve, batch=steps // self._batch + 1, lost=self.lost.astype(int))
        columns |= extra if self.costs is None else {"cost": self.costs, **extra}
        write_csv(path, list(columns), zip(*(column.tolist() for column in columns.values()), strict=True))

    def plot(self, path: PathLike, title: str = "") -> None:
        """Draw reward and regret beside random play's, as .png, .svg or .pdf."""
        plot_run(path, title, self.rewards, self.means, self._random.par, self._best.par, self._sign)

    def __repr__(self) -> str:
        return f"Run({len(self.nodes):,} steps, regret {self.regret:.4g}, score {self.score:.3f})"
