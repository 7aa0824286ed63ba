"""`compare`: several policies on the same rewards and the same noise."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sparsebandit import checks, progress
from sparsebandit.advice import type_name
from sparsebandit.bandit import registry
from sparsebandit.bandit.models.adaptive.belief import AdaptiveModel
from sparsebandit.bandit.models.paper import PaperModel
from sparsebandit.bandit.node_features import NodeFeatures
from sparsebandit.errors import InputError
from sparsebandit.experiment.comparison import Comparison
from sparsebandit.experiment.driver import (
    Driver,
    Entrant,
    Maker,
    OneForEachUser,
    Problem,
    check_run,
    features_for,
)
from sparsebandit.experiment.environment import Environment
from sparsebandit.experiment.execution.executor import Executor, check_run_count
from sparsebandit.experiment.execution.result_cache import ResultCache, Task
from sparsebandit.experiment.objective import Objective
from sparsebandit.experiment.run_keys import identity_of
from sparsebandit.experiment.simulation import WarmStart, check_hits, known_rows
from sparsebandit.graph import Graph
from sparsebandit.output import PathLike
from sparsebandit.spectrum import Basis


def _entries(policies: Any) -> dict[str, str | Maker]:
    if isinstance(policies, Iterable) and not isinstance(policies, str | Mapping):
        policies = list(policies)
    if not isinstance(policies, list | Mapping) or not policies:
        raise InputError(
            "policies must be a list of names, or a dict from labels to names or policy classes."
        )
    entries = dict(policies) if isinstance(policies, Mapping) else {name: name for name in policies}
    for label, entry in entries.items():
        if not isinstance(label, str) or not (isinstance(entry, str) or callable(entry)):
            raise InputError(
                f"cannot compare {entry!r}. Give a policy's name, or {{label: maker}} where "
                "maker(basis, seed=..., repeat=...) makes a new policy for each run."
            )
        if isinstance(entry, str):
            registry.check_name(entry)
    return entries


def _users(environments: Any, graph: Graph) -> dict[Any, Environment]:
    if isinstance(environments, Environment):
        environments = [environments]
    if isinstance(environments, Sequence):
        environments = dict(enumerate(environments))
    if not isinstance(environments, Mapping) or not environments:
        raise InputError("give an Environment, or a list or dict of them, one for each user.")
    for one in environments.values():
        if not isinstance(one, Environment) or not np.array_equal(one.graph.ids, graph.ids):
            raise InputError("each user needs an Environment on this graph. Call Environment(basis, means).")
    return {user if isinstance(user, int) else str(user): one for user, one in environments.items()}


def _seeds(seeds: int | Iterable[int], runs_per_seed: int) -> list[int]:
    if not isinstance(seeds, Iterable):
        seeds = range(checks.whole_number("seeds", seeds, 1))
    seeds = seeds if isinstance(seeds, range) else list(seeds)
    check_run_count(len(seeds) * runs_per_seed)
    chosen = [checks.whole_number("seed", seed) for seed in seeds]
    if not chosen or len(set(chosen)) < len(chosen):
        raise InputError("seeds must be a count, or a list of distinct whole numbers.")
    return chosen


def _warn_of_unused(options: dict[str, Any], names: Iterable[str | None]) -> None:
    taken = {option for name in filter(None, names) for option in registry.POLICIES[name].takes}
    for option, value in options.items():
        if value is not None and option not in taken:
            progress.caution(f"`{option}=` has no effect: none of the policies given by name takes it.")


def _bytes_held(basis: Basis | Graph, graph: Graph, users: int, features: Any) -> int:
    """About the size of the basis, the graph, the rewards and the features."""
    size = graph.n_nodes * (4 * getattr(basis, "k", 0) + 8 * users + 16) + 24 * graph.n_edges
    if (features := features or NodeFeatures.of(getattr(basis, "features", None), graph.ids)) is not None:
        size += sum(array.nbytes for array in features.arrays().values())
    return size


def compare(
    basis: Basis | Graph,
    environments: Environment | Sequence[Environment] | Mapping[Any, Environment],
    policies: Iterable[str] | Mapping[str, str | Maker],
    *,
    steps: int | None = None,
    seeds: int | Iterable[int] = 10,
    repeat: bool = True,
    batch: int = 1,
    delay: int = 0,
    lost: float = 0.0,
    warm_start: WarmStart | None = None,
    model: Any = None,
    exploration: float | str | None = None,
    prior_mean: Any = None,
    features: Any = None,
    budget: float | None = None,
    minimize: bool = False,
    cost: Any = None,
    half_life: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    folder: PathLike | None = None,
) -> Comparison:
    """`simulate` each policy for each environment (user) and seed, and return the `Comparison`.

    - `environments`: one `Environment`, or a list or dict with one for each user.
    - `policies`: names, or a dict from labels to names or makers. A maker, such as a policy's class, is
      called as `maker(basis, seed=..., repeat=...)`, and with `minimize=True` where that applies.
      A maker from a script or notebook travels to the workers; one from a module needs that module there.
    - `seeds`: a count, or a list of seeds.
    - `steps`, `repeat`, `batch`, `delay`, `lost`, `warm_start`: as in `simulate`.
    - `budget`: what the policies plan for. By default it is the steps and the warm start. Without `steps`,
      each run lasts until it is spent.
    - `minimize`, `cost`: what the policies seek, and how they are judged. With costs, give `budget` and no
      `steps`, so that all spend alike.
    - `model`, `exploration`, `prior_mean`, `features`, `half_life`: for the named policies that take them.
    - `workers`, `scheduler`: runs use up to this many local processes, or the Dask cluster at this address.
      The numbers are the same either way.
    - `folder`: finished runs are kept here, and a later call with the same settings resumes from them.
      Runs of your own maker or model are kept only until the comparison completes. If you edit that code
      after an interruption, delete the subfolder `finished`.

    Raises `InputError` for settings that cannot work, and `LimitError` for more than 100,000 runs.

    ```python
    world = sb.Environment(basis, rewards, noise=0.1)
    result = sb.compare(basis, world, ["spectral-ts", "random"], steps=20, seeds=3, workers=1)
    print(result.mean("score"))
    result.save_html("comparison.html")
    ```
    """
    if not isinstance(basis, Basis | Graph):
        raise InputError(f"compare needs a Basis, not a {type_name(basis)}. Call embed(graph) first.")
    graph = basis.graph if isinstance(basis, Basis) else basis
    entries, users = _entries(policies), _users(environments, graph)
    chosen = _seeds(seeds, len(entries) * len(users))
    executor, objective = (
        Executor(workers, scheduler, folder),
        Objective.checked(graph, minimize, cost, budget),
    )
    known = known_rows(graph, warm_start)
    schedule = objective.schedule(steps, known[0], bool(repeat), batch, delay, lost)
    names = {label: entry if isinstance(entry, str) else None for label, entry in entries.items()}
    check_run(filter(None, names.values()), users.values(), schedule, known)
    check_hits(known, next(iter(users.values())), objective.minimize)
    if prior_mean is not None:
        prior_mean = checks.node_array("prior_mean", prior_mean, graph.ids)
    features = features_for(features, graph, (one.means for one in users.values()), known)
    options = {"model": model, "exploration": exploration, "prior_mean": prior_mean}
    options |= {"features": features, "half_life": half_life}
    _warn_of_unused(options, names.values())
    problems = OneForEachUser(Problem(basis, one, prior_mean) for one in users.values())
    entrants = {label: Entrant(entry, uses_prior=True) for label, entry in entries.items()}
    driver = Driver(problems, entrants, schedule, options, objective, known)

    # Policies alternate, so that a bad one fails early and the first runs are a fair sample of the times.
    tasks = {
        (label, exploration, seed, number): (label, user, seed, number, name)
        for number, user in enumerate(users)
        for seed in chosen
        for label, name in names.items()
    }
    identity = "" if folder is None else identity_of(basis, users.values(), driver, options)

    def keys(task: Task) -> tuple[str, Task]:
        return identity, tasks[task]

    size = _bytes_held(basis, graph, len(users), features)
    results, resumed = executor.run(driver, list(tasks), keys, label="Comparing", size=size)
    if folder is not None:
        # No digest covers the user's own code, so its runs outlive only an interruption.
        is_own, cache = (
            type(model) not in (type(None), str, AdaptiveModel, PaperModel),
            ResultCache(folder, keys),
        )
        for task in tasks:
            if is_own or names[task[0]] is None:
                cache.discard(task)
    return Comparison([key[:3] for key in tasks.values()], results, schedule, resumed)
