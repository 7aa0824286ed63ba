"""`sparsebandit run`, `compare` and `reproduce`: the commands that simulate."""

from __future__ import annotations

import math
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

from sparsebandit import numerals
from sparsebandit.advice import as_flags
from sparsebandit.cli.options import count_option, executor_options, simulation_options
from sparsebandit.cli.printing import json_option, peak_memory, print_json, print_rows
from sparsebandit.errors import InputError
from sparsebandit.numerals import counted, number
from sparsebandit.output import PathLike, check_csv_output, check_distinct, whole_file
from sparsebandit.plots.figure import check_figure_path
from sparsebandit.plots.page import check_page_path

if TYPE_CHECKING:
    from sparsebandit.cli.simulation_setup import Setup
    from sparsebandit.experiment.simulation import Run

_MOST_COLUMNS, _WIDEST_CELL = 6, 24
_STUDIES = ("barabasi-albert", "erdos-renyi", "lattice", "thompson", "movies", "reduced-basis", "linear")


def _input_files(request: SimpleNamespace) -> list[str | None]:
    names = ("source", "ratings", "rewards", "warm_start", "prior_mean", "features", "cost")
    return [getattr(request, name) for name in names]


@click.command("run")
@click.argument("source", metavar="GRAPH|BASIS|TABLE|places")
@click.option("--policy", default="spectral-ts", metavar="NAME", help="The policy to play; see below.")
@click.option("--trace", metavar="T.csv", help="Write each step's node and reward.")
@click.option("--plot", metavar="P.png", help="Plot reward and regret, or the map for `places`.")
@json_option
@simulation_options
def run_command(policy: str, trace: str | None, plot: str | None, as_json: bool, **options: Any) -> None:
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
    started, request = time.perf_counter(), SimpleNamespace(users=1, ratings=None, **options)
    if trace is not None:
        check_csv_output(trace, _input_files(request))
    if plot is not None:
        check_figure_path(plot)
        check_distinct(plot, [*_input_files(request), trace])

    from sparsebandit.cli.simulation_setup import Setup
    from sparsebandit.experiment.simulation import make_and_play

    setup = Setup(request, [policy])
    environment, places = setup.environments[0], setup.places
    setup.conditions.check_hits(environment.means)
    run = make_and_play(policy, setup.basis, environment, setup.conditions, request.seed, **setup.options)

    measures = ("total_reward", "random_reward", "best_reward", "regret", "score", "best_found", "total_cost")
    facts = {"policy": policy, "seed": request.seed, **setup.facts, "steps": len(run.nodes)}
    facts |= {name: getattr(run, name) for name in measures}
    facts |= {name: getattr(request, name) for name in ("model", "exploration", "half_life")}
    facts["best_nodes"] = [node | setup.about(node["node"]) for node in run.best_nodes()]
    facts["seconds_per_step"] = run.seconds / len(run.nodes)
    with ExitStack() as held:  # the plot appears only once the trace is written too
        if plot is not None:
            _write_plot(held.enter_context(whole_file(plot)), setup, run, facts)
        if trace is not None:
            run.save_trace(trace, **(places.columns(run.nodes, "name", "population") if places else {}))
    facts |= {"seconds": time.perf_counter() - started, "peak_memory_bytes": peak_memory()}
    if as_json:
        print_json(facts)
        return
    digits = numerals.digits_between(*sorted([run.random_reward, run.best_reward]))
    _print_summary(setup, run, facts, digits)
    click.echo()
    _print_best(setup, facts, digits)


def _print_summary(setup: Setup, run: Run, facts: dict[str, Any], digits: int) -> None:
    best = "always the best node" if facts["repeat"] else f"the best {len(run.nodes):,} nodes"
    best = best if run.costs is None else "the most that this cost can buy"
    scale = "every policy does the same here" if math.isnan(run.score) else f"0 is random play, 1 is {best}"
    total, random, most = (number(x, digits) for x in (run.total_reward, run.random_reward, run.best_reward))
    settings = [f"{key} {facts[key]}" for key in ("model", "exploration", "seed") if facts[key] is not None]
    lines = {"Policy": ", ".join([facts["policy"], *settings]), "": ""}
    lines["Total reward"] = f"{total}  (random play {random}, best possible {most})"
    if run.costs is not None:
        lines["Total cost"] = f"{number(run.total_cost)} in {len(run.nodes):,} steps"
    lines["Score"], lines["Regret"] = f"{numerals.score(run.score)}  ({scale})", number(run.regret)
    if setup.places and setup.seeks_population and not run.minimize:
        lines |= setup.places.describe_finds(run.nodes)
    each = number(1000 * facts["seconds_per_step"], 2)
    lines["Time"] = f"{facts['seconds']:.1f} s in all; {each} ms a step"
    lines["Peak memory"] = f"{facts['peak_memory_bytes'] / 1e9:.2f} GB"
    print_rows([*setup.lines, *lines.items()])


def _print_best(setup: Setup, facts: dict[str, Any], digits: int) -> None:
    headings = {"node": "best nodes found", "reward": "reward"}
    if setup.places is not None:
        sought = "population" if setup.seeks_population else "reward"
        headings = {"name": "best places found", "country": "country", sought: sought}
    headings |= {"rank": "rank", "first_step": "found at step"}
    headings |= {"plays": "plays"} if facts["repeat"] else {}
    as_text = ("node", "name", "country")
    table = [
        [node[key] if key in as_text else number(node[key], digits) for key in headings]
        for node in facts["best_nodes"]
    ]
    titles = list(headings.values())
    if (source := setup.table) is not None:
        used = {column.name for column in source.columns}
        names = [name for name in source.descriptions if name in used][:_MOST_COLUMNS]
        numbered = source.ids.tolist() == list(range(len(source.ids)))
        titles = ["best rows, from 0" if numbered else "best rows", *titles[1:], *names]
        for row, node in zip(table, facts["best_nodes"], strict=True):
            cells = ("" if (cell := node["columns"][name]) is None else str(cell) for name in names)
            row += [text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..." for text in cells]
    print_rows([titles, *table])


def _write_plot(path: PathLike, setup: Setup, run: Run, facts: dict[str, Any]) -> None:
    from sparsebandit.plots.simulations import plot_map

    title, graph = f"{facts['policy']}, score {numerals.score(run.score)}", setup.graph
    if setup.places is None:
        run.plot(path, title + ", synthetic rewards" * facts["synthetic"])
        return
    names = {graph.row_of(node["node"]): node["name"] for node in facts["best_nodes"]}
    title = f"{len(run.nodes):,} tries among {graph.n_nodes:,} places: {title}"
    plot_map(path, title, facts["credit"], setup.places.coordinates, graph.rows_of(run.nodes), names)


def _check_source(request: SimpleNamespace) -> None:
    source, ratings = request.source, request.ratings
    if ratings is None and source is None:
        raise InputError("give a graph or a basis to compare on, or --ratings FILE.")
    if ratings is not None and (source, request.rewards) != (None, None):
        raise InputError(
            "--ratings makes the graph from half of the users and the rewards from the other half. "
            "Leave out GRAPH and --rewards."
        )
    if ratings is None and request.min_ratings is not None:
        raise InputError("--min-ratings filters a ratings file. Give --ratings FILE too.")


@click.command("compare")
@click.argument("source", metavar="GRAPH|BASIS|TABLE|places", required=False)
@click.option(
    "--policies",
    default="spectral-ts,spectral-ucb,neighbours,random",
    metavar="A,B,C",
    help="Policies, named as in `run --help`.",
)
@count_option("--seeds", "Runs, from --seed up.", default=10)
@count_option("--users", "Users: columns of --rewards, simulated from --ratings, or synthetic.", default=1)
@click.option("--ratings", metavar="FILE", help="Make the graph and the users from this ratings file.")
@count_option("--min-ratings", "Drop items with fewer ratings.")
@click.option("--html", metavar="PAGE.html", help="Write the results as one self-contained web page.")
@executor_options
@json_option
@simulation_options
def compare_command(
    policies: str, seeds: int, html: str | None, folder: str | None, as_json: bool, **options: Any
) -> None:
    """Compare policies on the same rewards and noise.

    \b
      sparsebandit compare edges.csv --rewards rewards.csv --no-repeat -o results
      sparsebandit compare runs.csv --target yield --budget 50 --batch 5

    Each policy plays once for each seed and user, up to 100,000 runs in all. With one user, a seed gives the
    run that `run --seed` gives on the same rewards. An option such as --model goes to the policies that take
    it.

    -o DIR gets runs.csv, regret.csv and two plots. Each run is saved in DIR/finished as it ends, so the same
    command resumes after an interruption. It is safe to delete that folder.

    Each run has one thread. A search index counts towards the run that built it, so on a large graph the
    first policy's mean time is too high; runs.csv has each run's own.
    """
    _check_source(request := SimpleNamespace(**options))
    if html is not None:
        page = Path(html).absolute()
        is_made_later = page.parent == Path(folder or "").absolute() and not page.parent.exists()
        if not is_made_later or page.suffix.lower() not in (".html", ".htm"):
            check_page_path(html)
        check_distinct(html, _input_files(request))

    from sparsebandit.cli.simulation_setup import Setup
    from sparsebandit.experiment.comparison import compare
    from sparsebandit.experiment.execution import Executor, check_run_count
    from sparsebandit.plots.simulations import table_of

    names = list(dict.fromkeys(name.strip() for name in policies.strip(", ").split(",")))
    check_run_count(len(names) * seeds * request.users)
    executor = Executor(request.workers, request.scheduler, folder)
    executor.check_usable()
    setup = Setup(request, names)
    plan = {"seeds": range(request.seed, request.seed + seeds), **setup.terms, **setup.options}
    result = compare(setup.basis, setup.environments, names, **plan, **vars(executor))

    users = len(setup.environments)
    each = counted(seeds, "seed") + (f" x {users:,} users" if users > 1 else "")
    over = f"; ± is a 95% interval over {'users' if users > 1 else 'seeds'}" if seeds * users > 1 else ""
    lines = [*setup.lines, ("Runs", f"{each} for each policy{over}")]
    written = [] if folder is None else [str(path) for path in result.save(folder)]
    if html is not None:
        result.save_html(html, Path(request.source or request.ratings).name, lines)
        written.append(html)
    if as_json:
        facts = {"policies": names, "seed": request.seed, "seeds": seeds, "users": users, **setup.facts}
        facts |= {measure: result.mean(measure) for measure in result.measures}
        margins = {measure: result.margin(measure) for measure in result.measures}
        print_json({**facts, "margin": margins, "resumed": result.resumed, "files": written})
        return
    print_rows([*lines, ("Score", "0 is random play, 1 is perfect play")])
    click.echo()
    headings, rows = table_of({measure: result.summary(measure) for measure in result.measures})
    print_rows([headings, *([name, *(" ".join(cell).strip() for cell in row)] for name, row in rows.items())])
    if written:
        click.echo()
        print_rows([("Wrote", ", ".join(written))])


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return numerals.with_margin(value[0], value[1], 3)
    if isinstance(value, float):
        return numerals.number(value, 3 if value < 100 else 4)
    return "-" if value is None else str(value)


@click.command("reproduce")
@click.argument("study", type=click.Choice(_STUDIES), metavar="STUDY")
@count_option("--seeds", "Seeds or users.  [default: the study's own]")
@click.option("--ratings", metavar="FILE", help="MovieLens ratings, for movies, thompson, reduced-basis.")
@count_option(
    "--min-ratings", "Drop movies with fewer ratings.  [default: 100 in a file of a million ratings, else 30]"
)
@executor_options
@json_option
def reproduce_command(
    study: str, seeds: int | None, ratings: str | None, min_ratings: int | None, as_json: bool, **where: Any
) -> None:
    """Repeat a published study, beside its published figures.

    \b
      sparsebandit reproduce barabasi-albert -o studies

    \b
    barabasi-albert  SpectralUCB against LinUCB on random graphs (ICML 2014)
    erdos-renyi      the same, on graphs without hubs
    lattice          the same, on a four-dimensional grid
    thompson         Thompson sampling against UCB: regret and time (AAAI 2014)
    movies           recommending movies; needs --ratings FILE
    reduced-basis    regret and time with 20, 200 and 2,000 eigenvectors
    linear           how a linear bandit's regret grows with time, arms and features

    -o DIR gets STUDY.png, and STUDY.csv with a row for each run. Given --ratings, `thompson` and
    `reduced-basis` play on movies. The study `movies` uses the full basis, so it takes at most 4,000 movies.
    """
    from sparsebandit.experiment.execution import Executor
    from sparsebandit.experiment.studies import reproduce

    report = reproduce(study, executor := Executor(**where), seeds, ratings, min_ratings)
    written = [] if executor.folder is None else [str(path) for path in report.save(executor.folder, study)]
    if as_json:
        print_json({"study": study, **report.facts, "findings": report.findings, "files": written})
        return
    print_rows((label, as_flags(text)) for label, text in report.setup)
    click.echo()
    print_rows([list(report.table[0]), *([*map(_cell, row.values())] for row in report.table)])
    click.echo()
    ending = f"Wrote {', '.join(written)}" if written else "Give -o DIR for the plots and each run's figures."
    print_rows([line] for line in [*report.findings, f"± is a 95% interval. {ending}"])
