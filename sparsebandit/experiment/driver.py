"""Plays named policies on problems. `compare` and the studies all run through one `Driver`."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from inspect import signature
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from sparsebandit.bandit import registry
from sparsebandit.bandit.node_features import NodeFeatures
from sparsebandit.bandit.policy import Policy
from sparsebandit.errors import InputError
from sparsebandit.experiment.comparison import condense
from sparsebandit.experiment.environment import Environment
from sparsebandit.experiment.execution.result_cache import Result, Task
from sparsebandit.experiment.loop import Player, checked_player
from sparsebandit.experiment.objective import Objective
from sparsebandit.experiment.outcome import Run
from sparsebandit.experiment.schedule import Schedule
from sparsebandit.experiment.simulation import NOTHING_KNOWN, Known, check_hits, run_policy
from sparsebandit.graph import Graph
from sparsebandit.spectrum import Basis

Maker = Callable[..., Player]
"""Called as `maker(basis, seed=..., repeat=...)`, as the policy classes are."""
BEST_MEAN = "best-mean"


def check_run(
    names: Iterable[str], environments: Collection[Environment], schedule: Schedule, known: Known
) -> None:
    """Refuse, before any long work, what a named policy would refuse in mid-run."""
    graph = next(iter(environments)).graph
    schedule.check_fits(graph.n_nodes, len(np.unique(known[0])))
    for name, environment in product(names, environments):
        registry.check_rewards(name, np.concatenate([known[1], environment.means]))
        if name.startswith("logistic") and environment.noise:
            raise InputError(
                f"{name} needs rewards from 0 to 1, and `noise=` takes them outside. Use `clicks=True` for "
                "noisy rewards of 0 or 1, or choose spectral-ts or spectral-ucb."
            )


def named_policy(
    name: str, basis: Basis | Graph, environment: Environment, schedule: Schedule, seed: int, **options: Any
) -> Player:
    """`options` go to the policy if it takes them."""
    exact = environment.noise == 0
    clicks = environment.clicks or (exact and bool(np.isin(environment.means, (0, 1)).all()))
    # The papers' formulas want a bound on the noise: clicks stray at most as a Gaussian of deviation 1/2.
    if not exact or environment.clicks:
        options["noise"] = environment.noise or 0.5
    return registry.make_policy(
        name, basis, seed=seed, repeat=schedule.repeat, horizon=schedule.steps, clicks=clicks, **options
    )


def _settings_for(maker: Maker, minimize: bool, budget: float) -> dict[str, Any]:
    """A maker of the user's own is told nothing new but to minimise, and that only if it can be told."""
    taken = signature(maker).parameters
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    settings: dict[str, Any] = {"minimize": True} if minimize and (is_open or "minimize" in taken) else {}
    made, fixed = getattr(maker, "func", maker), getattr(maker, "keywords", {})
    if isinstance(made, type) and issubclass(made, Policy) and "budget" in taken.keys() - fixed.keys():
        settings["budget"] = budget
    return settings


class Problem(NamedTuple):
    basis: Any
    """A Basis, or a Graph where no policy needs eigenvectors."""
    environment: Environment
    prior_mean: Any = None


class OneForEachUser(list[Problem]):
    def __call__(self, seed: int, user: int) -> Problem:
        return self[user]


class Entrant(NamedTuple):
    """A policy in a comparison. Its repr is part of the key of a study's stored runs."""

    policy: str | Maker
    """A name, a maker, or `BEST_MEAN` for always the node with the best prior mean."""
    k: int | None = None
    uses_prior: bool = False


class _Always(NamedTuple):
    node: Any

    def select(self) -> Any:
        return self.node

    def update(self, node: Any, reward: float) -> None:
        """It never learns."""


@dataclass(frozen=True, eq=False)
class Driver:
    """All that the runs share. It travels to each worker once. `problems` takes a seed and a user."""

    problems: Callable[[int, int], Problem]
    entrants: Mapping[str, Entrant]
    schedule: Schedule
    options: dict[str, Any]
    objective: Objective = field(default_factory=Objective)
    known: Known = NOTHING_KNOWN

    def __call__(self, task: Task) -> Result:
        return condense(self.play(*task), self.schedule.spend)

    def play(self, label: str, exploration: float | str | None, seed: int, user: int = 0) -> Run:
        (entry, k, uses_prior), (basis, environment, prior) = self.entrants[label], self.problems(seed, user)
        basis, schedule, objective = basis if k is None else basis.leading(k), self.schedule, self.objective
        # Users would otherwise all meet the same noise and start with the same random picks.
        seed, budget = (seed + (user << 32)) % 2**63, objective.planned(schedule, self.known[0])
        if callable(entry):
            settings = _settings_for(entry, objective.minimize, budget)
            if objective.cost is not None and "cost" not in getattr(entry, "keywords", ()):
                settings.pop("budget", None)  # it is in units that this policy knows nothing of
            policy = entry(basis, seed=seed, repeat=schedule.repeat, **settings)
        elif entry == BEST_MEAN:
            policy = _Always(basis.ids.item(int(np.argmax(prior))))
        else:
            options = self.options | vars(objective) | {"budget": budget}
            options |= {"exploration": exploration, "prior_mean": prior if uses_prior else None}
            policy = named_policy(entry, basis, environment, schedule, seed, **options)
        return run_policy(checked_player(policy), environment, schedule, objective, self.known, seed)


def run_named(
    name: str,
    basis: Basis | Graph,
    environment: Environment,
    schedule: Schedule,
    objective: Objective,
    known: Known,
    seed: int,
    **options: Any,
) -> Run:
    """The whole of the run that a comparison would make with this seed."""
    check_hits(known, environment, objective.minimize)
    problems = OneForEachUser([Problem(basis, environment, options.get("prior_mean"))])
    driver = Driver(problems, {name: Entrant(name, uses_prior=True)}, schedule, options, objective, known)
    return driver.play(name, options.get("exploration"), seed)


def features_for(
    given: Any, graph: Graph, rewards: Iterable[Any], known: Known, **reading: Any
) -> NodeFeatures | None:
    """One copy for all runs, less any column that gives away the `rewards` of the first few users."""
    if (features := NodeFeatures.of(given, graph.ids, **reading)) is None:
        return None
    for means in islice(rewards, 10):
        features = features.without_leaks(np.arange(graph.n_nodes), means)
    return features.without_leaks(*known)
