"""`simulate`: the one run loop, and how a `Run` compares with random and with perfect play."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import signature
from time import perf_counter
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba.core import event
from numpy.typing import NDArray

from sparsebandit import checks, progress
from sparsebandit.advice import type_name
from sparsebandit.bandit import Rows, Values, registry
from sparsebandit.bandit.policy import Policy, core_of
from sparsebandit.errors import InputError
from sparsebandit.experiment.environment import Conditions, Environment, stream
from sparsebandit.formats import write_csv
from sparsebandit.graph import Graph
from sparsebandit.output import PathLike
from sparsebandit.plots.simulations import plot_run
from sparsebandit.spectrum import Basis


class Player(Protocol):
    """All that the loop needs of a policy. `simulate` lists what else it uses."""

    def select(self) -> Any: ...

    def update(self, node: Any, reward: float) -> None: ...


Maker = Callable[..., Player]
"""Called as `maker(basis, seed=..., repeat=...)`, as the policy classes are."""


class _Yardstick(NamedTuple):
    """Another way to play, to measure a run by."""

    par: Values
    """The expected reward that each of the run's steps needs in order to do as well."""
    total: float


def _yardsticks(conditions: Conditions, means: Values, played: Rows) -> tuple[_Yardstick, _Yardstick]:
    """Perfect and random play. With costs, each may spend what the run did, and buy part of a node."""
    sign, steps, repeat = -1 if conditions.minimize else 1, len(played), conditions.repeat
    offered = np.full(len(means), True)
    offered[conditions.known] = repeat
    means = means[offered]
    gains = sign * means
    if conditions.cost is None:
        best = np.full(steps, gains.max()) if repeat else np.sort(np.partition(gains, -steps)[-steps:])
        best, average = sign * best[::-1], float(means.mean())
        return _Yardstick(best, float(best.sum())), _Yardstick(np.full(steps, average), average * steps)
    # As for a policy, gains count from the worst reward where none is above zero.
    level = 0.0 if gains.max() > 0 else gains.min()
    gains, costs, spent = gains - level, conditions.cost[offered], conditions.cost[played]

    def in_proportion(rows: Any) -> _Yardstick:
        shares = spent / costs[rows].sum()
        par = sign * (level + shares * gains[rows].sum())
        return _Yardstick(par, float(shares.sum() * means[rows].sum()))

    if repeat:
        return in_proportion([np.argmax(gains / costs)]), in_proportion(slice(None))
    order = np.argsort(-gains / costs)
    prices, gained, paid = (np.append(0, np.cumsum(part[order])) for part in (costs, gains, means))
    best = sign * (level + np.diff(np.interp(np.cumsum(spent), prices, gained), prepend=0))
    return _Yardstick(best, float(np.interp(spent.sum(), prices, paid))), in_proportion(slice(None))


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
    _best: _Yardstick
    _random: _Yardstick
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


@contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Reads the seconds since the block began, less those in which numba compiled or loaded kernels."""
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiling:
        started = perf_counter()
        yield lambda: perf_counter() - started - (compiling.duration if compiling.done else 0)


def _check_policy(policy: Any, minimize: bool) -> None:
    if isinstance(policy, type) or not (hasattr(policy, "select") and hasattr(policy, "update")):
        raise InputError(f"a policy is an object with select() and update(node, reward), not {policy!r}.")
    if isinstance(policy, Policy) and core_of(policy).minimize != minimize:
        raise InputError(
            f"the run has minimize={minimize}, and its policy seeks the opposite. "
            "Give both the same `minimize=`."
        )


def _ask(policy: Any, count: int) -> list[Any]:
    if count == 1 or not hasattr(policy, "select_many"):
        return [policy.select() for _ in range(count)]
    nodes = list(policy.select_many(count))
    if len(nodes) != count:
        raise InputError(f"the policy's select_many({count}) gave {len(nodes)} nodes. It must give {count}.")
    return nodes


def _tell(policy: Any, nodes: list[Any], rewards: list[float]) -> None:
    if len(nodes) > 1 and hasattr(policy, "update_many"):
        policy.update_many(nodes, rewards)
    else:
        for node, reward in zip(nodes, rewards, strict=True):
            policy.update(node, reward)


def play(policy: Any, environment: Environment, conditions: Conditions, seed: int) -> Run:
    _check_policy(policy, conditions.minimize)
    graph, means, cost, steps = environment.graph, environment.means, conditions.cost, conditions.steps
    rows, rewards = np.empty(steps, dtype=np.int64), np.empty(steps)
    sample = environment.reward_sampler(steps, seed)
    lost = stream(seed, "lost").random(steps) < conditions.lost
    played = np.zeros(graph.n_nodes, dtype=np.bool_)
    played[conditions.known] = True
    cancel = getattr(policy, "cancel", lambda node: None)

    def pay(step: int, node: Any) -> float:
        """Record a pick and its reward, and return its cost."""
        row = rows[step] = graph.row_of(node)
        if played[row] and not conditions.repeat:
            raise InputError(
                f"the policy offered node {node!r} again at step {step + 1}, in a run without repeats. "
                "It must skip the nodes that it has selected or been told of."
            )
        played[row], rewards[step] = True, sample(step, means.item(row))
        return 1 if cost is None else cost.item(row)

    def deliver(start: int, nodes: list[Any]) -> None:
        told, values = [], []
        for step, node in enumerate(nodes, start):
            if lost[step]:
                cancel(node)
            else:
                told.append(node)
                values.append(rewards.item(step))
        _tell(policy, told, values)

    _tell(policy, graph.ids[conditions.known].tolist(), conditions.known_rewards.tolist())
    waiting: deque[tuple[int, list[Any]]] = deque()
    step, left = 0, conditions.spend or math.inf
    with progress.bar("Playing", steps, unit="step") as bar, stopwatch() as elapsed:
        if hasattr(policy, "expect"):
            policy.expect(steps)
        while step < steps and left > 0:
            start, nodes = step, _ask(policy, min(conditions.batch, steps - step))
            while step - start < len(nodes) and left > 0:
                left -= pay(step, nodes[step - start])
                step += 1
            waiting.append((start, nodes[: step - start]))
            if len(waiting) > conditions.delay:
                deliver(*waiting.popleft())
            bar.update(step - start)
        for batch in waiting:
            deliver(*batch)
        for node in nodes[step - start :]:  # the budget ran out before these
            cancel(node)
        seconds = elapsed()
    rows = rows[:step]
    paid = graph.ids[rows], rewards[:step], means[rows], lost[:step], seconds
    costs, (best, random) = None if cost is None else cost[rows], _yardsticks(conditions, means, rows)
    return Run(*paid, costs, conditions.minimize, best, random, means, conditions.batch)


def _settings_for(maker: Maker, conditions: Conditions) -> dict[str, Any]:
    """A maker of the user's own is told nothing new but to minimise, and that only if it can be told."""
    taken, settings = signature(maker).parameters, dict[str, Any](repeat=conditions.repeat)
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    if conditions.minimize and (is_open or "minimize" in taken):
        settings["minimize"] = True
    made, fixed = getattr(maker, "func", maker), getattr(maker, "keywords", {})
    is_ours = isinstance(made, type) and issubclass(made, Policy)
    knows_units = conditions.cost is None or "cost" in fixed
    if is_ours and knows_units and "budget" in taken.keys() - fixed.keys():
        settings["budget"] = conditions.budget
    return settings


def make_and_play(
    maker: str | Maker,
    basis: Basis | Graph,
    environment: Environment,
    conditions: Conditions,
    seed: int,
    **options: Any,
) -> Run:
    """One run of a new policy. `options` go to a policy that is given by name, if it takes them."""
    if callable(maker):
        policy = maker(basis, seed=seed, **_settings_for(maker, conditions))
        return play(policy, environment, conditions, seed)
    # The papers' formulas want a bound on the noise: clicks stray at most as a Gaussian of deviation 1/2.
    if environment.noise or environment.clicks:
        options["noise"] = environment.noise or 0.5
    is_binary = environment.clicks or (not environment.noise and np.isin(environment.means, (0, 1)).all())
    options |= {name: getattr(conditions, name) for name in ("repeat", "minimize", "cost", "budget")}
    options |= {"seed": seed, "horizon": conditions.steps, "clicks": bool(is_binary)}
    return play(registry.make_policy(maker, basis, **options), environment, conditions, seed)


def simulate(
    policy: Player,
    environment: Environment,
    steps: int | None = None,
    *,
    batch: int = 1,
    delay: int = 0,
    lost: float = 0.0,
    repeat: bool | None = None,
    warm_start: Any = None,
    seed: int = 0,
    minimize: bool | None = None,
    cost: Any = None,
    budget: float | None = None,
) -> Run:
    """Play one policy against known rewards, and return the `Run`.

    - `policy`: any object with `select()` and `update(node, reward)`. If it has them, the loop also uses
      `select_many(count)`, `update_many(nodes, rewards)`, `cancel(node)` for a lost reward, `expect(steps)`
      before the first pick, and the attribute `repeat`.
    - `steps`: the number of picks. Without it, the run ends with the pick that uses up the budget.
    - `batch`, `delay`: nodes are picked `batch` at a time, and their rewards come `delay` batches late.
    - `lost`: the share of rewards that never come.
    - `warm_start`: told to the policy first. It is a pair (node ids, rewards), a dict, a frame, a file,
      or a bare list of hits, each of which counts as a reward of 1.
    - `seed`: fixes the noise and the losses.
    - `repeat`, `minimize`, `cost`, `budget`: how the run is ended and judged. Each is the policy's own
      setting unless given. Giving one here does not change the policy.

    Raises `InputError` for a run that cannot work, such as more steps than nodes without repeats.

    ```python
    run = sb.simulate(sb.SpectralTS(basis, budget=50), sb.Environment(basis, rewards))
    print(run.score, run.best_nodes(3))
    ```
    """
    if not isinstance(environment, Environment):
        raise InputError(
            f"expected an Environment, not a {type_name(environment)}. Call Environment(graph, means)."
        )
    core, aims = core_of(policy) if isinstance(policy, Policy) else None, dict[str, Any]()
    for name, given, usual in (("minimize", minimize, False), ("cost", cost, None), ("budget", budget, None)):
        aims[name] = getattr(core, name, usual) if given is None else given
    repeat = getattr(policy, "repeat", True) if repeat is None else repeat
    conditions = Conditions(environment.graph, steps, repeat, batch, delay, lost, warm_start, **aims)
    conditions.check_hits(environment.means)
    return play(policy, environment, conditions, seed)
