"""What `run` prints and writes. This imports the library, so `run` imports it only to run."""

from typing import Any

import click
import numpy as np

from sparsebandit import numerals
from sparsebandit.cli.printing import print_rows
from sparsebandit.cli.simulation_setup import Setup
from sparsebandit.experiment import Run
from sparsebandit.experiment.geonames import CREDIT
from sparsebandit.numerals import number
from sparsebandit.output import PathLike
from sparsebandit.plots.runs import plot_map

_MOST_COLUMNS, _WIDEST_CELL = 6, 24


def _cut(cell: object) -> str:
    return text if len(text := str(cell)) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..."


def _places_found(setup: Setup, run: Run) -> list[tuple[str, str]]:
    places = setup.scenario.places
    if places is None or run.minimize or not setup.scenario.seeks_population:
        return []
    played = places.population[np.unique(places.graph.rows_of(run.nodes))]
    typical = (
        f"{np.median(played):,.0f} people; the median of all places is {np.median(places.population):,.0f}"
    )
    large, everywhere = int((played >= 100_000).sum()), (places.population >= 100_000).mean()
    chance = f"{large:,} of 100,000 people or more; random play finds {everywhere * len(played):,.0f}"
    return [("Median find", typical), ("Cities found", chance)]


def print_summary(setup: Setup, run: Run, facts: dict[str, Any]) -> None:
    repeat = setup.schedule.repeat
    best = "always the best node" if repeat else f"the best {len(run.nodes):,} nodes"
    best = best if run.costs is None else "the most that this cost can buy"
    digits = numerals.digits_between(*sorted([run.random_reward, run.best_reward]))
    totals = (
        f"random play {number(run.random_reward, digits)}, best possible {number(run.best_reward, digits)}"
    )
    settings = [f"{key} {facts[key]}" for key in ("model", "exploration", "seed") if facts[key] is not None]
    scale = f"0 is random play, 1 is {best}" if np.isfinite(run.score) else "every policy does the same here"
    print_rows(
        [
            *setup.lines,
            ("Policy", ", ".join([facts["policy"], *settings])),
            ("", ""),
            ("Total reward", f"{number(run.total_reward, digits)}  ({totals})"),
            *(
                []
                if run.costs is None
                else [("Total cost", f"{number(run.total_cost)} in {len(run.nodes):,} steps")]
            ),
            ("Score", f"{numerals.score(run.score)}  ({scale})"),
            ("Regret", number(run.regret)),
            *_places_found(setup, run),
            (
                "Time",
                f"{facts['seconds']:.1f} s in all; {number(1000 * facts['seconds_per_step'], 2)} ms a step",
            ),
            ("Peak memory", f"{facts['peak_memory_bytes'] / 1e9:.2f} GB"),
        ]
    )
    headings = {"node": "best nodes found", "reward": "reward"}
    if setup.scenario.places is not None:
        sought = "population" if setup.scenario.seeks_population else "reward"
        headings = {"name": "best places found", "country": "country", sought: sought}
    headings |= {"rank": "rank", "first_step": "found at step"} | ({"plays": "plays"} if repeat else {})
    as_text = ("node", "name", "country")
    table = [
        [node[key] if key in as_text else number(node[key], digits) for key in headings]
        for node in facts["best_nodes"]
    ]
    titles = list(headings.values())
    if (source := setup.scenario.table) is not None:
        used = {column.name for column in source.columns}
        names = [name for name in source.descriptions if name in used][:_MOST_COLUMNS]
        numbered = np.array_equal(source.ids, np.arange(len(source.ids)))
        titles = ["best rows, from 0" if numbered else "best rows", *titles[1:], *names]
        for row, node in zip(table, facts["best_nodes"], strict=True):
            row += ["" if (cell := node["columns"][name]) is None else _cut(cell) for name in names]
    click.echo()
    print_rows([titles, *table])


def write_trace(path: str, setup: Setup, run: Run) -> None:
    extra = {}
    if (places := setup.scenario.places) is not None:
        rows = places.graph.rows_of(run.nodes)
        extra = {"name": np.array(places.names, dtype=object)[rows], "population": places.population[rows]}
    run.save_trace(path, **extra)


def write_plot(path: PathLike, setup: Setup, run: Run, facts: dict[str, Any]) -> None:
    title = f"{facts['policy']}, score {numerals.score(run.score)}"
    if (places := setup.scenario.places) is None:
        title += ", synthetic rewards" if facts["synthetic"] else ""
        run.plot(path, title)
        return
    graph = places.graph
    names = {graph.row_of(node["node"]): node["name"] for node in facts["best_nodes"]}
    title = f"{len(run.nodes):,} tries among {len(places.names):,} places: {title}"
    plot_map(path, title, CREDIT, places.coordinates, graph.rows_of(run.nodes), names)
