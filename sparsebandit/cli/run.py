"""`sparsebandit run`."""

from __future__ import annotations

import math
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from sparsebandit import numerals
from sparsebandit.cli.printing import json_option, peak_memory, print_json, print_rows
from sparsebandit.cli.simulation_options import Request, input_files, simulation_options
from sparsebandit.numerals import number
from sparsebandit.output import PathLike, check_csv_output, check_distinct, whole_file
from sparsebandit.plots.figure import check_figure_path

if TYPE_CHECKING:
    from sparsebandit.cli.simulation_setup import Setup
    from sparsebandit.experiment.scenario import Scenario
    from sparsebandit.experiment.simulation import Run

_MOST_COLUMNS, _WIDEST_CELL = 6, 24


@click.command()
@click.argument("source", metavar="GRAPH|BASIS|TABLE|places")
@click.option("--policy", default="spectral-ts", metavar="NAME", help="The policy to play; see below.")
@click.option("--trace", metavar="T.csv", help="Write each step's node and reward.")
@click.option("--plot", metavar="P.png", help="Plot reward and regret, or the map for `places`.")
@json_option
@simulation_options
def command(policy: str, trace: str | None, plot: str | None, as_json: bool, **options: Any) -> None:
    """Simulate one policy on known rewards.

    \b
      sparsebandit run edges.csv --rewards rewards.csv --steps 500 --no-repeat
      sparsebandit run screen.csv --target score --minimize --batch 100
      sparsebandit run places

    The score is 0 for random play and 1 for perfect play. Without --rewards, the reward is synthetic and
    smooth, which flatters the spectral policies. A table must have a result in every row.

    `places` needs the extra of that name, and no file. It joins each of GeoNames' places (CC BY 4.0) to its
    10 nearest, and looks for the most populous. With --rewards, keyed by GeoNames id, it seeks your reward.

    The papers' formulas for --exploration take C = 1, delta = 0.001 and R = --noise (0.01 without it, and
    0.5 with --clicks).

    \b
    Policies: spectral-ts, spectral-ucb, spectral-eliminator, linear-ts,
    linear-ucb, logistic-ts, logistic-ucb, thompson, ucb, neighbours,
    pagerank, random.
    """
    started, request = time.perf_counter(), Request(users=1, ratings=None, **options)
    if trace is not None:
        check_csv_output(trace, input_files(request))
    if plot is not None:
        check_figure_path(plot)
        check_distinct(plot, [*input_files(request), trace])

    from sparsebandit.cli.simulation_setup import Setup
    from sparsebandit.experiment.simulation import make_and_play

    setup = Setup(request, [policy])
    scenario, environment = setup.scenario, setup.environments[0]
    setup.conditions.check_hits(environment.means)
    run = make_and_play(policy, setup.basis, environment, setup.conditions, request.seed, **setup.options)

    measures = ("total_reward", "random_reward", "best_reward", "regret", "score", "best_found", "total_cost")
    facts = {"policy": policy, "seed": request.seed, **setup.facts, "steps": len(run.nodes)}
    facts |= {name: getattr(run, name) for name in measures}
    facts |= {name: getattr(request, name) for name in ("model", "exploration", "half_life")}
    facts["best_nodes"] = [node | scenario.about(node["node"]) for node in run.best_nodes()]
    facts["seconds_per_step"] = run.seconds / len(run.nodes)
    with ExitStack() as held:  # the plot appears only once the trace is written too
        if plot is not None:
            _write_plot(held.enter_context(whole_file(plot)), scenario, run, facts)
        if trace is not None:
            run.save_trace(trace, **scenario.place_columns(run.nodes, "name", "population"))
    facts |= {"seconds": time.perf_counter() - started, "peak_memory_bytes": peak_memory()}
    if as_json:
        print_json(facts)
        return
    digits = numerals.digits_between(*sorted([run.random_reward, run.best_reward]))
    _print_summary(setup, run, facts, digits)
    click.echo()
    _print_best(scenario, facts, digits)


def _print_summary(setup: Setup, run: Run, facts: dict[str, Any], digits: int) -> None:
    import numpy as np

    best = "always the best node" if facts["repeat"] else f"the best {len(run.nodes):,} nodes"
    best = best if run.costs is None else "the most that this cost can buy"
    scale = (
        f"0 is random play, 1 is {best}" if math.isfinite(run.score) else "every policy does the same here"
    )
    total, random, most = (number(x, digits) for x in (run.total_reward, run.random_reward, run.best_reward))
    settings = [f"{key} {facts[key]}" for key in ("model", "exploration", "seed") if facts[key] is not None]
    lines = {"Policy": ", ".join([facts["policy"], *settings]), "": ""}
    lines["Total reward"] = f"{total}  (random play {random}, best possible {most})"
    if run.costs is not None:
        lines["Total cost"] = f"{number(run.total_cost)} in {len(run.nodes):,} steps"
    lines["Score"], lines["Regret"] = f"{numerals.score(run.score)}  ({scale})", number(run.regret)
    if (places := setup.scenario.places) and setup.scenario.seeks_population and not run.minimize:
        people = places.population
        found = people[np.unique(setup.scenario.graph.rows_of(run.nodes))]
        ours, usual = np.median(found), np.median(people)
        lines["Median find"] = f"{ours:,.0f} people; the median of all places is {usual:,.0f}"
        large, chance = (found >= 100_000).sum(), (people >= 100_000).mean() * len(found)
        lines["Cities found"] = f"{large:,} of 100,000 people or more; random play finds {chance:,.0f}"
    lines["Time"] = (
        f"{facts['seconds']:.1f} s in all; {number(1000 * facts['seconds_per_step'], 2)} ms a step"
    )
    lines["Peak memory"] = f"{facts['peak_memory_bytes'] / 1e9:.2f} GB"
    print_rows([*setup.lines, *lines.items()])


def _print_best(scenario: Scenario, facts: dict[str, Any], digits: int) -> None:
    headings = {"node": "best nodes found", "reward": "reward"}
    if scenario.places is not None:
        sought = "population" if scenario.seeks_population else "reward"
        headings = {"name": "best places found", "country": "country", sought: sought}
    headings |= {"rank": "rank", "first_step": "found at step"} | (
        {"plays": "plays"} if facts["repeat"] else {}
    )
    as_text = ("node", "name", "country")
    table = [
        [node[key] if key in as_text else number(node[key], digits) for key in headings]
        for node in facts["best_nodes"]
    ]
    titles = list(headings.values())
    if (source := scenario.table) is not None:
        used = {column.name for column in source.columns}
        names = [name for name in source.descriptions if name in used][:_MOST_COLUMNS]
        numbered = source.ids.tolist() == list(range(len(source.ids)))
        titles = ["best rows, from 0" if numbered else "best rows", *titles[1:], *names]
        for row, node in zip(table, facts["best_nodes"], strict=True):
            cells = ("" if (cell := node["columns"][name]) is None else str(cell) for name in names)
            row += [text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..." for text in cells]
    print_rows([titles, *table])


def _write_plot(path: PathLike, scenario: Scenario, run: Run, facts: dict[str, Any]) -> None:
    from sparsebandit.plots.simulations import plot_map

    title, graph = f"{facts['policy']}, score {numerals.score(run.score)}", scenario.graph
    if scenario.places is None:
        run.plot(path, title + ", synthetic rewards" * facts["synthetic"])
        return
    names = {graph.row_of(node["node"]): node["name"] for node in facts["best_nodes"]}
    title = f"{len(run.nodes):,} tries among {graph.n_nodes:,} places: {title}"
    plot_map(path, title, facts["credit"], scenario.places.coordinates, graph.rows_of(run.nodes), names)
