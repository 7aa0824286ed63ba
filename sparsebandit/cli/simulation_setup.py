"""From the flags of `run` and `compare` to the library's arguments, and to lines that describe them.

All that can be refused is refused before the graph is embedded. This imports the library, so commands
import it only to run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandit import formats, progress
from sparsebandit.advice import as_flags
from sparsebandit.bandit.registry import POLICIES
from sparsebandit.cli import bases, simulation_tables
from sparsebandit.cli.column_names import split_names
from sparsebandit.cli.options import node_reading
from sparsebandit.cli.simulation_options import Request
from sparsebandit.errors import InputError
from sparsebandit.experiment import Environment
from sparsebandit.experiment.driver import check_run, features_for
from sparsebandit.experiment.geonames import CREDIT, NEIGHBOURS
from sparsebandit.experiment.objective import Objective
from sparsebandit.experiment.scenario import Scenario, check_synthetic_size, read_one_value, synthetic_rewards
from sparsebandit.experiment.schedule import Schedule
from sparsebandit.experiment.simulation import NOTHING_KNOWN, Known
from sparsebandit.graph import Graph
from sparsebandit.spectrum import Basis

_USUAL_STEPS = 1000


@dataclass(frozen=True)
class Setup:
    scenario: Scenario
    basis: Basis | Graph
    """Just the graph, where nothing needs eigenvectors."""
    environments: dict[Any, Environment]
    schedule: Schedule
    objective: Objective
    known: Known
    options: dict[str, Any]
    facts: dict[str, Any]
    """For --json."""
    lines: list[tuple[str, str]]
    """For the summary."""


def open_scenario(source: str, request: Request, users: int = 1) -> Scenario:
    reading = request.reading
    if source == "places" and not Path(source).is_file():
        scenario = Scenario.of_places()
        if unused := reading.keys() - {"encoding", "decimal", "comments"}:  # these also apply to tables
            progress.remark(f"Ignoring --{', --'.join(sorted(unused))}: only a graph file is read with them.")
    elif simulation_tables.is_table(
        source, request.rewards, reading, () if request.features else request.ignore
    ):
        if users > 1:
            raise InputError("a table has one target, and so one user. Leave out --users.")
        ignore = [*request.ignore, *([f'"{request.cost}"'] if _is_cost_column(request) else [])]
        table = simulation_tables.read_source(
            source, ignore, request.reward_reading, reading, request.embedding
        )
        table.require_results()
        return simulation_tables.embedded(table, request.embedding)
    else:
        scenario = Scenario(bases.open_source(source, **reading))
    if request.rewards is None:
        return scenario
    return scenario.with_rewards(request.rewards, users, **request.reward_reading)


def _is_cost_column(request: Request) -> bool:
    return request.cost is not None and not Path(request.cost).exists()


def _read_cost(scenario: Scenario, request: Request) -> Any:
    if scenario.table is not None and _is_cost_column(request):
        table = scenario.table.table
        return table.numbers(table.column(request.cost, "`cost=`"))[scenario.table_rows]
    reading = node_reading(request.reward_reading)
    return None if request.cost is None else read_one_value(request.cost, scenario.graph, "a cost", **reading)


def _read_side(request: Request, scenario: Scenario) -> tuple[Known, dict[str, Any], list[str]]:
    """The warm start, the policy's options, and a phrase for each thing known beforehand."""
    graph, reading = scenario.graph, node_reading(request.reward_reading)
    known, phrases = NOTHING_KNOWN, []
    options: dict[str, Any] = {
        "model": request.model,
        "exploration": request.exploration,
        "half_life": request.half_life,
    }
    if request.warm_start is not None:
        known = formats.read_known(request.warm_start, graph, **reading)
        phrases.append(f"{len(known[0]):,} {'hits' if set(known[1].tolist()) == {1} else 'past rewards'}")
    if request.prior_mean is not None:
        options["prior_mean"] = read_one_value(request.prior_mean, graph, "a prior mean", **reading)
        phrases.append("a prior mean")
    if request.features is not None:
        reading |= {
            "ignore": split_names(request.ignore),
            **{name: request.reward_reading.get(name) for name in ("reward_column", "hit")},
        }
        options["features"] = features_for(
            request.features, graph, scenario.rewards.values(), known, **reading
        )
        phrases.append(f"features: {options['features'].describe()}")
    return known, options, phrases


def _describe_source(scenario: Scenario) -> list[tuple[str, str]]:
    graph = scenario.graph
    if scenario.table is not None:
        return simulation_tables.describe(scenario.table)
    if scenario.places is not None:
        return [
            ("Graph", f"{graph.n_nodes:,} places, each joined to its {NEIGHBOURS} nearest"),
            ("Source", CREDIT),
        ]
    facts = graph.summary()
    size = f"{graph.n_nodes:,} nodes, {graph.n_edges:,} {'weighted ' * facts['weighted']}edges"
    fates = {
        "duplicates": "repeated pairs merged",
        "self_loops": "self-loops dropped",
        "zero_weights": "pairs of weight 0 dropped",
    }
    dropped = (f"{fate}: {facts[key]:,}" for key, fate in fates.items() if facts.get(key))
    return [("Graph", "; ".join([size, *dropped]))]


def _describe_play(schedule: Schedule, objective: Objective, request: Request) -> str:
    length = f"{schedule.steps:,} steps" if schedule.spend is None else "until the budget is spent,"
    phrases = {
        f"{length} {'with' if schedule.repeat else 'without'} repeats": True,
        "lower is better": objective.minimize,
        "by reward per cost": objective.cost is not None,
        f"a budget of {objective.budget or 0:,g}": objective.budget is not None,
        f"a half-life of {request.half_life or 0:,g} rewards": request.half_life is not None,
        f"batches of {schedule.batch:,}": schedule.batch > 1,
        f"rewards delayed by {schedule.delay:,}": schedule.delay > 0,
        f"{100 * schedule.lost:g}% of rewards lost": schedule.lost > 0,
        f"noise {request.noise:g}": request.noise > 0,
        "clicks": request.clicks,
    }
    return ", ".join(phrase for phrase, holds in phrases.items() if holds)


def prepare(scenario: Scenario, request: Request, policies: Sequence[str], users: int = 1) -> Setup:
    """`users` is the number of synthetic rewards to draw, where the scenario has none of its own."""
    graph, synthetic, is_table = scenario.graph, not scenario.rewards, scenario.table is not None
    known, options, phrases = _read_side(request, scenario)
    objective = Objective.checked(graph, request.minimize, _read_cost(scenario, request), request.budget)
    of_rows = isinstance(scenario.opened, Basis) and scenario.opened.features is not None  # a table's basis
    repeat = not (of_rows or scenario.places) if request.repeat is None else request.repeat
    usual = min(_USUAL_STEPS, max(1, graph.n_nodes // 10)) if of_rows else _USUAL_STEPS
    steps = usual if (request.steps, request.budget) == (None, None) else request.steps
    schedule = objective.schedule(steps, known[0], repeat, request.batch, request.delay, request.lost)
    if synthetic:
        check_synthetic_size(graph, users)

    def environments_of(rewards: dict[Any, Any]) -> dict[Any, Environment]:
        luck = {"noise": request.noise, "clicks": request.clicks}
        made = {user: Environment(graph, means, **luck) for user, means in rewards.items()}
        check_run(policies, made.values(), schedule, known)
        return made

    # Until synthetic rewards can be drawn, zeros stand in for them in the checks.
    environments = environments_of(scenario.rewards or {0: np.zeros(graph.n_nodes)})
    facts: dict[str, Any] = {"nodes": graph.n_nodes, "edges": graph.n_edges, "synthetic": synthetic}
    facts |= {"credit": CREDIT} if scenario.places else {}
    facts |= {"columns": scenario.table.descriptions} if scenario.table else {}
    lines = _describe_source(scenario)
    basis: Basis | Graph = graph
    if synthetic or any(POLICIES[name].needs_basis for name in policies):
        basis = bases.basis_for(scenario.opened, **({} if is_table else request.embedding))
        facts |= {"k": basis.k, "laplacian": basis.laplacian}
        lines += [] if is_table else [("Basis", bases.describe(basis))]
        if synthetic:
            environments = environments_of(synthetic_rewards(basis, users, request.seed))
    lines += [("Rewards", as_flags(scenario.origin) if synthetic else scenario.origin)]
    lines += [("Play", _describe_play(schedule, objective, request))]
    lines += [("Known", "; ".join(phrases))] if phrases else []
    facts |= {**vars(schedule), "noise": request.noise, "clicks": request.clicks, "known": phrases}
    facts |= {"minimize": objective.minimize, "budget": objective.planned(schedule, known[0])}
    return Setup(scenario, basis, environments, schedule, objective, known, options, facts, lines)
