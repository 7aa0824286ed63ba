"""The one run loop, and `simulate`: one policy against an environment."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from time import perf_counter
from typing import Any, Protocol

import numpy as np
from numba.core import event

from sparsebandit import progress
from sparsebandit.advice import type_name
from sparsebandit.bandit import registry
from sparsebandit.bandit.policy import Policy, core_of
from sparsebandit.errors import InputError
from sparsebandit.experiment.conditions import Conditions
from sparsebandit.experiment.environment import Environment, stream
from sparsebandit.experiment.outcome import Run, yardsticks
from sparsebandit.graph import Graph
from sparsebandit.spectrum import Basis


class Player(Protocol):
    """All that the loop needs of a policy. `simulate` lists what else it uses."""

    def select(self) -> Any: ...

    def update(self, node: Any, reward: float) -> None: ...


Maker = Callable[..., Player]
"""Called as `maker(basis, seed=..., repeat=...)`, as the policy classes are."""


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
    costs, (best, random) = None if cost is None else cost[rows], yardsticks(conditions, means, rows)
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
        return play(
            maker(basis, seed=seed, **_settings_for(maker, conditions)), environment, conditions, seed
        )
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
    core = core_of(policy) if isinstance(policy, Policy) else None
    conditions = Conditions(
        environment.graph,
        steps,
        getattr(policy, "repeat", True) if repeat is None else repeat,
        batch,
        delay,
        lost,
        warm_start,
        minimize=getattr(core, "minimize", False) if minimize is None else minimize,
        cost=getattr(core, "cost", None) if cost is None else cost,
        budget=getattr(core, "budget", None) if budget is None else budget,
    )
    conditions.check_hits(environment.means)
    return play(policy, environment, conditions, seed)
