"""From the flags of `run` and `compare` to the library's arguments, and to lines that describe them.

All that can be refused is refused before the graph is embedded. This imports the library, so commands
import it only to run.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparsebandit import checks, formats, progress
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.registry import POLICIES, check_name
from sparsebandit.build.candidates import CandidateTable, read_candidates
from sparsebandit.build.item_graph import simulate_users
from sparsebandit.build.ratings import read_ratings
from sparsebandit.build.table_basis import basis_of
from sparsebandit.cli import bases
from sparsebandit.cli.options import DIALECT, node_reading, split_names
from sparsebandit.errors import InputError, LimitError
from sparsebandit.experiment.comparison import check_rewards, features_for
from sparsebandit.experiment.environment import Conditions, Environment, check_schedule, smooth_rewards
from sparsebandit.experiment.places import CREDIT, NEIGHBOURS, Places
from sparsebandit.experiment.studies import usual_filter
from sparsebandit.graph import Graph
from sparsebandit.graph.edge_table import is_second_end
from sparsebandit.numerals import counted
from sparsebandit.spectrum import Basis

Request = SimpleNamespace
"""A simulation as the command line gave it: an attribute for each option, and a dict for each group."""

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


def shuffled_basis(table: CandidateTable, k: int | None = None, no_cache: bool = False) -> tuple[Basis, Rows]:
    """A node for each row, and the table's row of each node.

    Policies break ties by row, and tables are often sorted by their results, which would then leak. So the
    nodes are in an order that looks random, and is the same however the rows are ordered.
    """
    rows = np.random.default_rng(0).permutation(np.lexsort((table.results, table.settings)))
    return basis_of(
        replace(table, columns=table.columns_at(rows), ids=table.ids[rows]), k, not no_cache
    ), rows


def _describe_graph(graph: Graph) -> list[tuple[str, str]]:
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
    """A simulation that is ready to play: its `graph`, `environments` and `conditions`.

    `terms` are the arguments of `conditions`, and `options` go to the policies. `basis` is just the graph
    where nothing needs eigenvectors. `lines` describe it all for the summary, and `facts` for --json.
    """

    places: Places | None = None
    table: CandidateTable | None = None

    def __init__(self, request: Request, policies: Sequence[str]) -> None:
        _check_flags(request, policies)
        self._reading = node_reading(request.reward_reading)
        self._cost_column = None if request.cost is None or Path(request.cost).exists() else request.cost
        self.lines: list[tuple[str, str]] = []
        opened, rewards, origin = self._open(request)
        graph = self.graph = opened.graph if isinstance(opened, Basis) else opened
        if request.rewards is not None:
            rewards, origin = self._read_rewards(request), request.rewards
        table, synthetic = self.table, not rewards
        self.seeks_population = self.places is not None and request.rewards is None
        self.terms = self._read_terms(request, isinstance(opened, Basis) and opened.features is not None)
        conditions = self.conditions = Conditions(graph, **self.terms)
        self.options, known = self._read_options(request, rewards)
        if synthetic and request.users * graph.n_nodes > _MOST_SYNTHETIC_VALUES:
            raise LimitError(f"users x nodes must be at most {_MOST_SYNTHETIC_VALUES:,}. Lower --users.")
        environment = partial(Environment, graph, noise=request.noise, clicks=request.clicks)
        # Until synthetic rewards can be drawn, zeros stand in for them in the checks.
        rewards = rewards or {0: np.zeros(graph.n_nodes)}
        self.environments = {user: environment(means) for user, means in rewards.items()}
        check_rewards(policies, self.environments.values(), conditions.known_rewards)

        self.facts: dict[str, Any] = {"nodes": graph.n_nodes, "edges": graph.n_edges, "synthetic": synthetic}
        self.facts |= {"credit": CREDIT} if self.places else {}
        self.facts |= {"columns": table.descriptions} if table else {}
        self.lines = self.lines or _describe_graph(graph)
        self.basis: Basis | Graph = graph
        if synthetic or any(POLICIES[name].needs_basis for name in policies):
            basis = self.basis = bases.basis_for(opened, **({} if table else request.embedding))
            self.facts |= {"k": basis.k, "laplacian": basis.laplacian}
            self.lines += [] if table else [("Basis", bases.describe(basis))]
            for user in range(request.users if synthetic else 0):
                means = smooth_rewards(basis, seed=(request.seed + user) % 2**63)
                self.environments[user] = environment(means)
        self.lines += [("Rewards", origin), ("Play", _describe_play(conditions, request))]
        self.lines += [("Known", "; ".join(known))] if known else []
        names = ("steps", "repeat", "batch", "delay", "lost", "spend", "minimize", "budget")
        self.facts |= {name: getattr(conditions, name) for name in names}
        self.facts |= {"noise": request.noise, "clicks": request.clicks, "known": known}

    def _open(self, request: Request) -> tuple[Graph | Basis, dict[Any, Values], str]:
        """The source, each user's rewards if it has its own, and where the rewards come from."""
        reading = request.reading
        if request.ratings is not None:
            given = reading | request.reward_reading
            ratings = read_ratings(request.ratings, **{key: given[key] for key in given.keys() & DIALECT})
            least = request.min_ratings or usual_filter(ratings)
            made = simulate_users(ratings, users=request.users, min_ratings=least, seed=request.seed)
            origin = f"completed from {request.ratings}, for the items with at least {least:,} ratings"
            return made.graph, dict(zip(made.users.tolist(), made.rewards, strict=True)), origin
        is_places = request.source == "places" and not Path("places").is_file()
        table = None if is_places else open_table(request, *filter(None, [self._cost_column]))
        if (is_places or table is not None) and request.rewards is None and request.users > 1:
            raise InputError(f"{request.source} has one reward, and so one user. Leave out --users.")
        if is_places:
            self.places = places = Places()
            if unused := reading.keys() - {"encoding", "decimal", "comments"}:  # these reach tables too
                progress.remark(f"Ignoring --{', --'.join(sorted(unused))}: `places` reads no graph file.")
            size = f"{places.graph.n_nodes:,} places, each joined to its {NEIGHBOURS} nearest"
            self.lines = [("Graph", size), ("Source", CREDIT)]
            return places.graph, {0: np.log1p(places.population)}, "log(1 + population)"
        if table is None:
            origin = "synthetic: a random smooth function from 0 to 1 (give --rewards FILE for your own)"
            return bases.open_source(request.source, **reading), {}, origin
        table.require_results()
        self.table, self.lines = table, describe_table(table)
        basis, self._rows = shuffled_basis(table, **request.embedding)
        target = list(table.descriptions)[table.target or 0]
        return basis, {0: table.results[self._rows]}, f"the column {target}"

    def _read_rewards(self, request: Request) -> dict[Any, Values]:
        path, users = request.rewards, request.users
        if users == 1:
            return {0: formats.read_rewards(path, self.graph, **request.reward_reading)}
        names, values = formats.read_node_values(path, self.graph, **self._reading)
        if len(set(names[:users])) < users:
            raise InputError(
                f"{path}: {users:,} users need as many columns of rewards with distinct names, and there are "
                f"{len(set(names)):,}. Lower --users, or add columns."
            )
        return dict(zip(names[:users], values.T, strict=False))

    def _read_values(self, path: str, what: str) -> Values:
        names, values = formats.read_node_values(path, self.graph, **self._reading)
        if len(names) != 1:
            raise InputError(
                f"{path}: {what} is one number a node, but there are {len(names)} numeric columns "
                f"({', '.join(names[:5])}). Keep just the node and its value."
            )
        return values[:, 0]

    def _read_terms(self, request: Request, of_table: bool) -> dict[str, Any]:
        as_given = ("steps", "batch", "delay", "lost", "minimize", "budget")
        terms = {name: getattr(request, name) for name in as_given}
        terms["repeat"] = not (of_table or self.places) if request.repeat is None else request.repeat
        if request.steps is None and request.budget is None:
            terms["steps"] = min(_USUAL_STEPS, max(1, self.graph.n_nodes // 10)) if of_table else _USUAL_STEPS
        if request.warm_start is not None:
            rows, rewards = formats.read_known(request.warm_start, self.graph, **self._reading)
            terms["warm_start"] = self.graph.ids[rows], rewards
        if self.table is not None and self._cost_column is not None:
            cells = self.table.table
            terms["cost"] = cells.numbers(cells.column(self._cost_column, "`cost=`"))[self._rows]
        elif request.cost is not None:
            terms["cost"] = self._read_values(request.cost, "a cost")
        return terms

    def _read_options(self, request: Request, rewards: dict[Any, Values]) -> tuple[dict[str, Any], list[str]]:
        """With a phrase for each thing that is known beforehand."""
        options, known = {name: getattr(request, name) for name in _POLICY_OPTIONS}, []
        if request.warm_start is not None:
            told = self.conditions.known_rewards
            known.append(counted(len(told), "hit" if set(told.tolist()) == {1} else "past reward"))
        if request.prior_mean is not None:
            options["prior_mean"] = self._read_values(request.prior_mean, "a prior mean")
            known.append("a prior mean")
        if request.features is not None:
            sought = {name: request.reward_reading.get(name) for name in ("reward_column", "hit")}
            reading = self._reading | sought
            given = request.features, self.graph, rewards.values(), self.conditions
            options["features"] = features_for(*given, ignore=split_names(request.ignore), **reading)
            known.append(f"features: {options['features'].describe()}")
        return options, known

    def about(self, node: Any) -> dict[str, Any]:
        """What is known of a node beside its id."""
        if self.table is not None:
            return {"columns": self.table.records([int(self._rows[self.graph.row_of(node)])])[0]}
        columns = self.places.columns([node], "name", "country", "population") if self.places else {}
        return {name: column[0] for name, column in columns.items()}
