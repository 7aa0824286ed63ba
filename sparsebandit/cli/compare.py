"""`sparsebandit compare`."""

from pathlib import Path
from typing import Any

import click

from sparsebandit.cli.printing import json_option, print_json, print_rows
from sparsebandit.cli.simulation_options import (
    Request,
    count_option,
    executor_options,
    input_files,
    simulation_options,
)
from sparsebandit.errors import InputError
from sparsebandit.output import check_distinct
from sparsebandit.plots.page import check_page_path


def _check_source(request: Request) -> None:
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
    if request.users > 1 and source == "places" and request.rewards is None:
        raise InputError("`places` has one reward, and so one user. Leave out --users.")


@click.command()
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
def command(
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
    _check_source(request := Request(**options))
    if html is not None:
        # It may go into the folder of results, which is made later.
        if Path(html).parent != Path(folder or "") or Path(html).parent.exists():
            check_page_path(html)
        check_distinct(html, input_files(request))

    from sparsebandit.cli.simulation_setup import Setup
    from sparsebandit.experiment.comparison import compare
    from sparsebandit.experiment.execution import Executor, check_run_count
    from sparsebandit.plots.comparison_page import table_of

    names = list(dict.fromkeys(name.strip() for name in policies.strip(", ").split(",")))
    check_run_count(len(names) * seeds * request.users)
    executor = Executor(request.workers, request.scheduler, folder)
    executor.check_usable()
    setup = Setup(request, names)
    plan = {"seeds": range(request.seed, request.seed + seeds), **setup.terms, **setup.options}
    result = compare(setup.basis, setup.environments, names, **plan, **vars(executor))

    users = len(setup.environments)
    each = f"{seeds:,} {'seed' if seeds == 1 else 'seeds'}" + (f" x {users:,} users" if users > 1 else "")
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
