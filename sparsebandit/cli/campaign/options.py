"""The arguments, options and output that the campaign commands have in common."""

import os
import sys
from collections.abc import Mapping, Sequence
from functools import wraps
from typing import Any

import click

from sparsebandit import numerals, progress
from sparsebandit.cli.options import Command
from sparsebandit.cli.printing import json_option, print_json
from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal

_INPUTS = ("prior_mean", "features", "cost", "history")
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60}

ledger = click.argument("path", metavar="C.db|URL")
user = click.option("--user", metavar="NAME", help="The user, in a campaign that has several.")
output = click.option("-o", "--output", metavar="FILE", help="A .csv or .xlsx file, or - to print the CSV.")
id_column = click.option("--id-column", metavar="COLUMN", help="The column of node ids, by name or number.")
ignore_unknown = click.option("--ignore-unknown", is_flag=True, help="Skip ids that are not in the graph.")
_BASIS_HELP = "The file or folder where this host keeps the basis, if the recorded place is wrong here."


def on_campaign(function: Command) -> click.Command:
    """A command whose function gets the open campaign in place of its ledger and --basis. It has --json."""

    @wraps(function)
    def opened(path: str, basis: str | None, **options: Any) -> None:
        from sparsebandit.campaign import Campaign
        from sparsebandit.tables.writing import check_table_output

        campaign = Campaign(path, basis)
        if (file := options.get("output")) not in (None, "-"):
            campaign.check_output(str(file))
            check_table_output(str(file), map(options.get, ("only", "users")))
        function(campaign, **options)

    basis = click.option("--basis", metavar="PATH", help=_BASIS_HELP)
    return json_option(click.command()(ledger(basis(opened))))


def say(*lines: str) -> None:
    for line in lines:
        click.echo(for_terminal(line))


def answer(as_json: bool, result: Mapping[str, Any], *lines: str) -> None:
    print_json(result) if as_json else say(*lines)


def write_rows(output: str | None, rows: Sequence[Mapping[str, Any]], usual: Sequence[str] = ()) -> None:
    """The rows share their keys. Without a row, the header has the `usual` columns."""
    from sparsebandit.formats import write_csv

    if str(output).lower().endswith(".xlsx"):
        from sparsebandit.tables.writing import save_records

        return save_records(str(output), rows or [dict.fromkeys(usual)])
    columns, cells = list(rows[0] if rows else usual), (list(row.values()) for row in rows)
    if output not in (None, "-"):
        return write_csv(str(output), columns, cells)
    try:
        write_csv(sys.stdout, columns, cells)
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python tries again at exit
        raise InputError(f"cannot write the output: {error.strerror}.") from error


def end_predictions(as_json: bool, name: str, rows: Any) -> None:
    if as_json:
        print_json({name: rows, "blank_reason": rows.blank_reason})
    elif rows.blank_reason:
        progress.remark(f"Predictions are blank: {rows.blank_reason}.")


def _duration(seconds: float) -> str:
    unit, size = next((pair for pair in _UNITS.items() if seconds >= pair[1]), ("second", 1))
    return f"{seconds / size:g} {unit}{'s' * (seconds != size)}"


def settings_in_words(status: Mapping[str, Any]) -> str:
    seconds, count = status["half_life_seconds"], status["half_life"]
    words = [
        "repeats allowed" if status["repeat"] else "no repeats",
        f"{status['holdout'] * 100:g}% of picks at random" if status["holdout"] else "no holdout",
        status["goal"] and f"goal {status['goal']}",
        status["minimize"] and "lower is better",
        status["budget"] and f"budget {number(status['budget'])}",
        seconds and f"half-life {_duration(seconds)}",
        count and f"half-life {number(count)} rewards",
    ]
    words += [status[name] and f"with {name.replace('_', ' ')}" for name in _INPUTS]
    return ", ".join(filter(None, words))


def number(value: float | None) -> str:
    return "" if value is None else numerals.number(value)
