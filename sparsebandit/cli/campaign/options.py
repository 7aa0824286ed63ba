"""The arguments, options and output that the campaign commands have in common."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from sparsebandit import numerals, progress
from sparsebandit.cli.options import Command
from sparsebandit.errors import InputError

if TYPE_CHECKING:
    from sparsebandit.campaign import Campaign

_NOT_CSV = (".xls", ".ods", ".parquet", ".tsv")

ledger_argument = click.argument("path", metavar="C.db|URL")
_BASIS_HELP = "The file or folder where this host keeps the basis, if the recorded place is wrong here."
user_option = click.option("--user", metavar="NAME", help="The user, in a campaign that has several.")
output_option = click.option(
    "-o", "--output", metavar="FILE", help="Write CSV or .xlsx here, not to standard output."
)
id_column_option = click.option(
    "--id-column", metavar="COLUMN", help="The column of node ids, by name or number."
)
ignore_unknown_option = click.option(
    "--ignore-unknown", is_flag=True, help="Skip ids that are not in the graph."
)


def ledger_options(command: Command) -> Command:
    """The ledger, and where this host keeps its basis."""
    return ledger_argument(click.option("--basis", metavar="PATH", help=_BASIS_HELP)(command))


def open_campaign(path: str, basis: str | None = None, output: str | None = None) -> "Campaign":
    from sparsebandit.campaign import Campaign

    campaign = Campaign(path, basis)
    if output not in (None, "-"):
        campaign.check_output(str(output))
        if str(output).lower().endswith(_NOT_CSV):
            raise InputError(f"cannot write {output} in that format. End its name in .csv or .xlsx.")
    return campaign


def write_rows(output: str | None, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    from sparsebandit.formats import write_csv

    if str(output).lower().endswith(".xlsx"):
        from sparsebandit.build.saving import save_records

        save_records(str(output), [{name: row.get(name) for name in columns} for row in rows or [{}]])
        return
    cells = ([row[column] for column in columns] for row in rows)
    if output not in (None, "-"):
        write_csv(str(output), columns, cells)
        return
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as `tell` reads it, whatever the locale
        write_csv(sys.stdout, columns, cells)
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python tries again at exit
        raise InputError(f"cannot write the output: {error.strerror}.") from error


def say_why_blank(reason: str | None) -> None:
    if reason:
        progress.remark(f"Predictions are blank: {reason}.")


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def settings_in_words(status: Mapping[str, Any]) -> list[str]:
    from sparsebandit.campaign.durations import format_duration

    seconds, count = status["half_life_seconds"], status["half_life"]
    words = [
        "repeats allowed" if status["repeat"] else "no repeats",
        f"{status['holdout'] * 100:g}% of picks at random" if status["holdout"] else "no holdout",
        status["goal"] and f"goal {status['goal']}",
        status["minimize"] and "lower is better",
        status["budget"] and f"budget {number(status['budget'])}",
        seconds and f"half-life {format_duration(seconds)}",
        count and f"half-life {number(count)} rewards",
        *(
            status[name] and f"with {name.replace('_', ' ')}"
            for name in ("prior_mean", "features", "cost", "history")
        ),
    ]
    return [word for word in words if word]


def number(value: float | None) -> str:
    return "" if value is None else numerals.number(value)
