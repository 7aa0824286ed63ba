"""`compare`: several policies on the same rewards and the same noise, and their results."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from sparsebandit import checks, formats, progress
from sparsebandit.advice import type_name
from sparsebandit.bandit import Values, registry
from sparsebandit.bandit.adaptive.belief import AdaptiveModel
from sparsebandit.bandit.published import PaperModel
from sparsebandit.bandit.side_information import PerNode
from sparsebandit.build.attributes.features import NodeFeatures
from sparsebandit.errors import InputError
from sparsebandit.experiment.environment import Conditions, Environment
from sparsebandit.experiment.execution import Executor, Result, Task, check_run_count, digest, make_folder
from sparsebandit.experiment.simulation import Maker, Run, make_and_play
from sparsebandit.graph import Graph
from sparsebandit.output import PathLike
from sparsebandit.plots.figure import figure
from sparsebandit.plots.simulations import Band, draw_bars, draw_curves, spaced_steps, write_comparison_page
from sparsebandit.spectrum import Basis
from sparsebandit.spectrum.basis import graph_arrays

_CURVE_POINTS = 250


def interval(samples: ArrayLike) -> tuple[Any, Any]:
    """The mean along the first axis, and the half-width of its Student interval (NaN from one sample)."""
    values = np.asarray(samples, dtype=np.float64)
    count, mean = len(values), values.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan
    return mean, stdtrit(count - 1, 0.975) * values.std(axis=0, ddof=1) / np.sqrt(count)


def _curve_points(steps: int, spend: float | None) -> NDArray[Any]:
    """Runs that last until a budget is spent differ in length, so their curves go by cost."""
    if spend is None:
        return spaced_steps(steps, _CURVE_POINTS)
    return np.linspace(0, spend, _CURVE_POINTS + 1)[1:]


def condense(run: Run, spend: float | None = None) -> Result:
    """What a comparison keeps of a run."""
    steps = len(run.nodes)
    result: Result = {"regret": run.regret, "total_reward": run.total_reward, "score": run.score}
    result |= {"seconds_per_step": run.seconds / steps, "best_found": run.best_found}
    result |= {} if run.costs is None else {"total_cost": run.total_cost}
    spent = np.arange(1, steps + 1) if spend is None or run.costs is None else np.cumsum(run.costs)
    curve = np.interp(_curve_points(steps, spend), np.append(0, spent), np.append(0, run.regret_curve))
    return result | {"curve": curve.tolist()}


class Comparison:
    """What `compare` returns.

    `runs` has one dict a run, with its policy, user, seed and `measures`: regret, total_reward, score,
    seconds_per_step, best_found (the best expected reward among its picks) and, with costs, total_cost.
    `resumed` counts the runs that were read from an earlier comparison's folder.
    """

    def __init__(
        self, results: Mapping[Task, Result], steps: int, spend: float | None = None, resumed: int = 0
    ) -> None:
        self.resumed = resumed
        self.measures = [name for name in next(iter(results.values())) if name != "curve"]
        self.runs: list[dict[str, Any]] = []
        self._steps, self._unit = _curve_points(steps, spend), "step" if spend is None else "cost"
        self._groups: dict[str, dict[Any, list[Result]]] = {}
        for (policy, user, seed, *_), result in results.items():
            measured = {name: result[name] for name in self.measures}
            self.runs.append({"policy": policy, "user": user, "seed": seed, **measured})
            self._groups.setdefault(policy, {}).setdefault(user, []).append(result)

    def _samples(self, policy: str, measure: str) -> NDArray[np.float64]:
        """One user's runs are not independent of each other, so several users count once each."""
        values = np.array([[result[measure] for result in runs] for runs in self._groups[policy].values()])
        return values[0] if len(values) == 1 else values.mean(axis=1)

    def _bands(self, measure: str) -> dict[str, Band]:
        return {policy: interval(self._samples(policy, measure)) for policy in self._groups}

    def mean(self, measure: str = "regret") -> dict[str, float]:
        """Each policy's mean of one of `measures`."""
        return {policy: mean for policy, (mean, _) in self.summary(measure).items()}

    def margin(self, measure: str = "regret") -> dict[str, float]:
        """The half-width of the mean's 95% interval: over seeds, or over users where there are several."""
        return {policy: margin for policy, (_, margin) in self.summary(measure).items()}

    def summary(self, measure: str) -> dict[str, tuple[float, float]]:
        """Each policy's `mean` and `margin`."""
        if measure not in self.measures:
            raise InputError(f"unknown measure {measure!r}. Choose from {', '.join(self.measures)}.")
        return {policy: (float(mean), float(half)) for policy, (mean, half) in self._bands(measure).items()}

    def save(self, folder: PathLike) -> list[Path]:
        """Write runs.csv, regret.csv, regret.png and time.png, and return their paths."""
        paths = [make_folder(folder) / name for name in ("runs.csv", "regret.csv", "regret.png", "time.png")]
        formats.write_csv(paths[0], list(self.runs[0]), (list(run.values()) for run in self.runs))
        points = [
            (policy, step, mean, mean - margin, mean + margin)
            for policy, band in self._bands("curve").items()
            for step, mean, margin in zip(*(part.tolist() for part in (self._steps, *band)), strict=True)
        ]
        formats.write_csv(paths[1], ["policy", self._unit, "regret", "low", "high"], points)
        with figure(paths[2]) as axes:
            self.draw_regret(axes)
        with figure(paths[3], size=(6, 1 + 0.35 * len(self._groups))) as axes:
            self.draw_time(axes)
        return paths

    def save_html(self, path: PathLike, title: str = "", setup: Sequence[tuple[str, str]] = ()) -> None:
        """Write one self-contained web page. `setup` are labelled facts about what was simulated."""
        # Runs of equal length that spend unequally have regrets that cannot be set side by side.
        by, sign = ("score", -1) if "total_cost" in self.measures and self._unit == "step" else ("regret", 1)
        means = self.mean(by)
        ranked = sorted(means, key=lambda policy: sign * means[policy])
        first, *others = (sign * self._samples(policy, by) for policy in ranked)
        lead = (by, *interval(others[0] - first)) if others else None
        runs = f"{len(self.runs) // len(ranked):,} for each policy, up to {self._unit} {self._steps[-1]:,g}"
        title, setup = title or ", ".join(means), setup or [("Runs", runs)]
        measures = {measure: self.summary(measure) for measure in self.measures}
        curves = self._bands("curve")
        write_comparison_page(path, title, setup, ranked, measures, lead, self._unit, self._steps, curves)

    def draw_regret(self, axes: Any) -> None:
        draw_curves(axes, self._steps, self._bands("curve"))
        axes.set(xlabel=self._unit, ylabel="cumulative regret", title="Mean regret, with 95% intervals")

    def draw_time(self, axes: Any) -> None:
        times = self.summary("seconds_per_step")
        draw_bars(axes, {policy: (1000 * mean, 1000 * margin) for policy, (mean, margin) in times.items()})
        axes.set(xlabel="milliseconds", title="Time per step, on one thread")

    def __repr__(self) -> str:
        regrets = ", ".join(f"{policy} {regret:.4g}" for policy, regret in self.mean().items())
        return f"Comparison({len(self.runs):,} runs; regret: {regrets})"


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


def check_rewards(names: Iterable[str], environments: Collection[Environment], known: Values) -> None:
    """Refuse, before any long work, what a named policy would refuse in mid-run."""
    for name, environment in product(names, environments):
        registry.check_rewards(name, np.concatenate([known, environment.means]))
        if name.startswith("logistic") and environment.noise:
            raise InputError(
                f"{name} needs rewards from 0 to 1, and `noise=` takes them outside. Use `clicks=True` for "
                "noisy rewards of 0 or 1, or choose spectral-ts or spectral-ucb."
            )


def features_for(
    given: Any, graph: Graph, rewards: Iterable[Values], conditions: Conditions, **reading: Any
) -> NodeFeatures | None:
    """One copy for all runs, less any column that gives away the `rewards` of the first few users."""
    if (features := NodeFeatures.of(given, graph.ids, **reading)) is None:
        return None
    for means in islice(rewards, 10):
        features = features.without_leaks(np.arange(graph.n_nodes), means)
    return features.without_leaks(conditions.known, conditions.known_rewards)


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
    warm_start: Any = None,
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
    executor, worlds = Executor(workers, scheduler, folder), list(users.values())
    conditions = Conditions(graph, steps, repeat, batch, delay, lost, warm_start, minimize, cost, budget)
    names = {label: entry for label, entry in entries.items() if isinstance(entry, str)}
    check_rewards(names.values(), worlds, conditions.known_rewards)
    conditions.check_hits(worlds[0].means)
    if prior_mean is not None:
        prior_mean = PerNode.of("prior_mean", prior_mean, graph.ids).array
    features = features_for(features, graph, (one.means for one in worlds), conditions)
    options = {"model": model, "exploration": exploration, "prior_mean": prior_mean}
    options |= {"features": features, "half_life": half_life}
    for option, value in options.items():
        if value is not None and not any(option in registry.POLICIES[name].takes for name in names.values()):
            progress.caution(f"`{option}=` has no effect: none of the policies given by name takes it.")

    def work(label: str, user: Any, seed: int, number: int, name: str | None) -> Result:
        seed = (seed + (number << 32)) % 2**63  # or all users would meet the same noise and random picks
        run = make_and_play(entries[label], basis, worlds[number], conditions, seed, **options)
        return condense(run, conditions.spend)

    identity = ""
    if folder is not None:
        identity = digest(
            *([basis.fingerprint] if isinstance(basis, Basis) else graph_arrays(basis).values()),
            *(part for one in worlds for part in (one.means, one.noise, one.clicks)),
            *vars(conditions).values(),
            repr(AdaptiveModel() if model in (None, "adaptive") else model),
            *(exploration, prior_mean, half_life, features and features.digest),
        )
    # Policies alternate, so that a bad one fails early and the first runs are a fair sample of the times.
    turns = product(enumerate(users), chosen, entries)
    tasks = [(label, user, seed, number, names.get(label)) for (number, user), seed, label in turns]
    size = _bytes_held(basis, graph, len(users), features)
    results, resumed = executor.run(work, tasks, identity, "Comparing", size)
    for task in tasks:  # no digest covers the user's own code, so its runs outlive only an interruption
        if task[0] not in names or type(model) not in (type(None), str, AdaptiveModel, PaperModel):
            executor.forget(identity, task)
    return Comparison(results, conditions.steps, conditions.spend, resumed)
