"""From the flags of `run` and `compare` to the library's arguments, and to lines that describe them.

All that can be refused is refused before the graph is embedded. This imports the library, so commands
import it only to run.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandit import checks, formats, progress
from sparsebandit.advice import as_flags
from sparsebandit.bandit.registry import POLICIES, check_name
from sparsebandit.build.candidates import CandidateTable, read_candidates
from sparsebandit.cli import bases
from sparsebandit.cli.options import DIALECT, node_reading, split_names
from sparsebandit.cli.simulation_options import Request
from sparsebandit.errors import InputError, LimitError
from sparsebandit.experiment.comparison import check_rewards, features_for
from sparsebandit.experiment.environment import Conditions, Environment, check_schedule, smooth_rewards
from sparsebandit.experiment.scenario import CREDIT, NEIGHBOURS, Scenario
from sparsebandit.graph import Graph
from sparsebandit.graph.edge_table import is_second_end
from sparsebandit.spectrum import Basis

_USUAL_STEPS = 1000
_MOST_SYNTHETIC_VALUES = 200_000_000
_POLICY_OPTIONS = ("model", "exploration", "prior_mean", "features", "half_life")


def _check_flags(request: Request, policies: Sequence[str]) -> None:
    """Refuse those that do not go together, before any file is read."""
    for name in policies:
        check_name(name)
    checks.scale("--noise", request.noise, zero=True)
    checks.whole_number("--seed", request.seed)
    for flag, value in (("--budget", request.budget), ("--half-life", request.half_life)):
        if value is not None:
            checks.scale(flag, value)
    check_schedule(request.steps or 1, request.lost)
    flags = request.reward_reading.keys() - node_reading(request.reward_reading).keys()
    if request.rewards is None and flags:
        raise InputError(f"`{min(flags)}=` describes a rewards file. Give --rewards FILE too.")
    if request.users > 1 and flags:
        raise InputError(
            "--users reads whole columns. Leave out --reward-column, --hit and --missing-reward."
        )
    for option in _POLICY_OPTIONS:
        flag, value = f"--{option.replace('_', '-')}", getattr(request, option)
        takers = [name for name, entry in POLICIES.items() if option in entry.takes]
        if option == "exploration" and isinstance(value, str):
            flag, takers = f"{flag} {value}", [name for name in takers if POLICIES[name].formula]
            modelled = any("model" in POLICIES[name].takes for name in policies if name in takers)
            if request.model == "adaptive" and modelled:
                raise InputError(
                    f"{flag} is for the paper model. Leave out --model adaptive, or give a number."
                )
        if value is not None and (others := [name for name in policies if name not in takers]):
            if option != "model" and len(others) == len(policies):
                raise InputError(f"{flag} is for {', '.join(takers)}. Choose one of them, or leave it out.")
            progress.remark(f"{flag} does not apply to {', '.join(others)}.")
    if request.features is not None and (request.model == "paper" or isinstance(request.exploration, str)):
        raise InputError("the published model takes no --features. Use the adaptive model for them.")


def open_table(request: Request, *skipped: str) -> CandidateTable | None:
    """The table of TABLE --target COLUMN, or None where the source is a graph.

    --target also names an edge list's second end. It does so beside any other sign of an edge list.
    """
    source, reading, target = request.source, request.reading, request.reading.get("target", "")
    ignores = request.ignore and request.features is None
    found = target and request.rewards is None and reading.keys() <= {"target", *DIALECT}
    if not found or target.isdigit() or bases.is_basis(source):
        if ignores:
            raise InputError("--ignore is for a table. Give TABLE --target COLUMN, without --rewards.")
        return None
    if not ignores and source != "-":
        dialect = {key: reading[key] for key in reading.keys() & DIALECT}
        if is_second_end(formats.read_table(source, expect=[target], **dialect), target):
            return None
    given = request.reward_reading | reading | request.embedding
    if unused := given.keys() - {"target", "id_column", "ignore_unknown", "k", "no_cache", *DIALECT}:
        raise InputError(f"`{min(unused)}=` is for a graph, not for a table. Leave it out.")
    reading = {name: given[name] for name in given.keys() & {"target", "id_column", *DIALECT}}
    return read_candidates(source, ignore=[*split_names(request.ignore), *skipped], **reading)


def describe_table(table: CandidateTable) -> list[tuple[str, str]]:
    """How each column was understood."""
    columns = [(f"  {name}", text) for name, text in table.descriptions.items()]
    more = [("", f"and {len(columns) - 30:,} more columns")] if len(columns) > 30 else []
    return [("Table", f"{len(table.ids):,} rows"), *columns[:30], *more]


def _open_scenario(request: Request, cost_column: str | None) -> Scenario:
    reading = request.reading
    if request.ratings is not None:
        dialect = {key: value for key, value in (reading | request.reward_reading).items() if key in DIALECT}
        return Scenario.of_ratings(
            request.ratings, request.users, request.min_ratings, request.seed, **dialect
        )
    if request.source == "places" and not Path("places").is_file():
        scenario = Scenario.of_places()
        if unused := reading.keys() - {"encoding", "decimal", "comments"}:  # these also apply to tables
            progress.remark(f"Ignoring --{', --'.join(sorted(unused))}: only a graph file is read with them.")
    elif (table := open_table(request, *filter(None, [cost_column]))) is not None:
        if request.users > 1:
            raise InputError("a table has one target, and so one user. Leave out --users.")
        table.require_results()
        return Scenario.of_table(table, **request.embedding)
    else:
        scenario = Scenario(bases.open_source(request.source, **reading))
    if request.rewards is None:
        return scenario
    return scenario.with_rewards(request.rewards, request.users, **request.reward_reading)


def _describe_source(scenario: Scenario) -> list[tuple[str, str]]:
    graph = scenario.graph
    if scenario.table is not None:
        return describe_table(scenario.table)
    if scenario.places is not None:
        size = f"{graph.n_nodes:,} places, each joined to its {NEIGHBOURS} nearest"
        return [("Graph", size), ("Source", CREDIT)]
    facts = graph.summary()
    size = f"{graph.n_nodes:,} nodes, {graph.n_edges:,} {'weighted ' * facts['weighted']}edges"
    fates = {
        "duplicates": "repeated pairs merged",
        "self_loops": "self-loops dropped",
        "zero_weights": "pairs of weight 0 dropped",
    }
    dropped = (f"{fate}: {facts[key]:,}" for key, fate in fates.items() if facts.get(key))
    return [("Graph", "; ".join([size, *dropped]))]


def _describe_play(conditions: Conditions, request: Request) -> str:
    length = f"{conditions.steps:,} steps" if conditions.spend is None else "until the budget is spent,"
    phrases = {
        f"{length} {'with' if conditions.repeat else 'without'} repeats": True,
        "lower is better": request.minimize,
        "by reward per cost": request.cost is not None,
        f"a budget of {request.budget or 0:,g}": request.budget is not None,
        f"a half-life of {request.half_life or 0:,g} rewards": request.half_life is not None,
        f"batches of {request.batch:,}": request.batch > 1,
        f"rewards delayed by {request.delay:,}": request.delay > 0,
        f"{100 * request.lost:g}% of rewards lost": request.lost > 0,
        f"noise {request.noise:g}": request.noise > 0,
        "clicks": request.clicks,
    }
    return ", ".join(phrase for phrase, holds in phrases.items() if holds)


class Setup:
    """`terms` are the arguments of `conditions`, and `options` go to the policies. `basis` is just the graph
    where nothing needs eigenvectors. `lines` describe it all for the summary, and `facts` for --json.
    """

    def __init__(self, request: Request, policies: Sequence[str]) -> None:
        _check_flags(request, policies)
        cost_column = None if request.cost is None or Path(request.cost).exists() else request.cost
        scenario = self.scenario = _open_scenario(request, cost_column)
        graph, table, synthetic = scenario.graph, scenario.table, not scenario.rewards
        self.terms = self._read_terms(request, cost_column)
        conditions = self.conditions = Conditions(graph, **self.terms)
        self.options, known = self._read_options(request)
        if synthetic and request.users * graph.n_nodes > _MOST_SYNTHETIC_VALUES:
            raise LimitError(f"users x nodes must be at most {_MOST_SYNTHETIC_VALUES:,}. Lower --users.")
        environment = partial(Environment, graph, noise=request.noise, clicks=request.clicks)
        # Until synthetic rewards can be drawn, zeros stand in for them in the checks.
        rewards = scenario.rewards or {0: np.zeros(graph.n_nodes)}
        self.environments = {user: environment(means) for user, means in rewards.items()}
        check_rewards(policies, self.environments.values(), conditions.known_rewards)

        self.facts: dict[str, Any] = {"nodes": graph.n_nodes, "edges": graph.n_edges, "synthetic": synthetic}
        self.facts |= {"credit": CREDIT} if scenario.places else {}
        self.facts |= {"columns": table.descriptions} if table else {}
        self.lines = _describe_source(scenario)
        self.basis: Basis | Graph = graph
        if synthetic or any(POLICIES[name].needs_basis for name in policies):
            basis = self.basis = bases.basis_for(scenario.opened, **({} if table else request.embedding))
            self.facts |= {"k": basis.k, "laplacian": basis.laplacian}
            self.lines += [] if table else [("Basis", bases.describe(basis))]
            for user in range(request.users if synthetic else 0):
                means = smooth_rewards(basis, seed=(request.seed + user) % 2**63)
                self.environments[user] = environment(means)
        self.lines += [("Rewards", as_flags(scenario.origin) if synthetic else scenario.origin)]
        self.lines += [("Play", _describe_play(conditions, request))]
        self.lines += [("Known", "; ".join(known))] if known else []
        names = ("steps", "repeat", "batch", "delay", "lost", "spend", "minimize", "budget")
        self.facts |= {name: getattr(conditions, name) for name in names}
        self.facts |= {"noise": request.noise, "clicks": request.clicks, "known": known}

    def _read_terms(self, request: Request, cost_column: str | None) -> dict[str, Any]:
        scenario, graph, reading = self.scenario, self.scenario.graph, node_reading(request.reward_reading)
        as_given = ("steps", "batch", "delay", "lost", "minimize", "budget")
        terms = {name: getattr(request, name) for name in as_given}
        of_table = isinstance(scenario.opened, Basis) and scenario.opened.features is not None
        terms["repeat"] = not (of_table or scenario.places) if request.repeat is None else request.repeat
        if request.steps is None and request.budget is None:
            terms["steps"] = min(_USUAL_STEPS, max(1, graph.n_nodes // 10)) if of_table else _USUAL_STEPS
        if request.warm_start is not None:
            rows, rewards = formats.read_known(request.warm_start, graph, **reading)
            terms["warm_start"] = graph.ids[rows], rewards
        if scenario.table is not None and cost_column is not None:
            cells = scenario.table.table
            terms["cost"] = cells.numbers(cells.column(cost_column, "`cost=`"))[scenario.table_rows]
        elif request.cost is not None:
            terms["cost"] = scenario.read_values(request.cost, "a cost", **reading)
        return terms

    def _read_options(self, request: Request) -> tuple[dict[str, Any], list[str]]:
        """With a phrase for each thing that is known beforehand."""
        scenario, reading = self.scenario, node_reading(request.reward_reading)
        options, known = {name: getattr(request, name) for name in _POLICY_OPTIONS}, []
        if request.warm_start is not None:
            told = self.conditions.known_rewards
            known.append(f"{len(told):,} {'hits' if set(told.tolist()) == {1} else 'past rewards'}")
        if request.prior_mean is not None:
            options["prior_mean"] = scenario.read_values(request.prior_mean, "a prior mean", **reading)
            known.append("a prior mean")
        if request.features is not None:
            reading |= {name: request.reward_reading.get(name) for name in ("reward_column", "hit")}
            given = request.features, scenario.graph, scenario.rewards.values(), self.conditions
            options["features"] = features_for(*given, ignore=split_names(request.ignore), **reading)
            known.append(f"features: {options['features'].describe()}")
        return options, known
