"""`sparsebandit reproduce`."""

from typing import Any

import click

from sparsebandit import numerals
from sparsebandit.advice import as_flags
from sparsebandit.cli.printing import json_option, print_json, print_rows
from sparsebandit.cli.simulation_options import count_option, executor_options

_STUDIES = ("barabasi-albert", "erdos-renyi", "lattice", "thompson", "movies", "reduced-basis", "linear")


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return numerals.with_margin(value[0], value[1], 3)
    if isinstance(value, float):
        return numerals.number(value, 3 if value < 100 else 4)
    return "-" if value is None else str(value)


@click.command()
@click.argument("study", type=click.Choice(_STUDIES), metavar="STUDY")
@count_option("--seeds", "Seeds or users.  [default: the study's own]")
@click.option("--ratings", metavar="FILE", help="MovieLens ratings, for movies, thompson, reduced-basis.")
@count_option(
    "--min-ratings", "Drop movies with fewer ratings.  [default: 100 in a file of a million ratings, else 30]"
)
@executor_options
@json_option
def command(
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
