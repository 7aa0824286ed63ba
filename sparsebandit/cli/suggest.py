"""`sparsebandit suggest`"""

import sys
from typing import TYPE_CHECKING, Any

import click

from sparsebandit.cli.bases import basis_for, basis_options, open_source
from sparsebandit.cli.campaign.options import counted, number, write_rows
from sparsebandit.cli.column_names import split_names
from sparsebandit.cli.options import graph_options, reward_options
from sparsebandit.cli.printing import json_option, print_json, print_rows
from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal
from sparsebandit.output import check_csv_output

if TYPE_CHECKING:
    from sparsebandit.suggestion import Suggestions

_DIALECT = ("roles", "types", "header", "delimiter", "decimal", "encoding", "sheet", "comments")
_METHODS = {"model": "by the model", "spread": "well spread, since no two results differ yet"}


@click.command("suggest")
@click.argument("source", metavar="TABLE|GRAPH|BASIS")
@click.option(
    "-n", "count", type=click.IntRange(min=1), help="How many picks.  [default: 5 rows, or 20 nodes]"
)
@click.option("--minimize", is_flag=True, help="Lower results are better.")
@click.option("--budget", type=click.IntRange(min=1), help="Tries planned in all, those so far included.")
@click.option("--ignore", metavar="A,B", multiple=True, help="Columns of the table to leave out.")
@click.option("--rewards", metavar="KNOWN.csv", help="For a graph: nodes and rewards, or a list of hits.")
@click.option("--exploration", type=float, help="The weight of uncertainty; 0 takes the best predictions.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Fixes all that is random.")
@click.option("-o", "--output", metavar="NEXT.csv", help="Write the picks here, not to standard output.")
@json_option
@graph_options
@reward_options
@basis_options
def command(
    source: str,
    count: int | None,
    ignore: tuple[str, ...],
    rewards: str | None,
    output: str | None,
    as_json: bool,
    reading: dict[str, Any],
    reward_reading: dict[str, Any],
    embedding: dict[str, Any],
    **options: Any,
) -> None:
    """Choose what to try next, from the results so far.

    \b
      sparsebandit suggest runs.csv --target yield -n 5 --budget 50
      sparsebandit suggest edges.csv --rewards hits.txt -n 20

    In a table, --target is the column of results, and the rows where it is blank are the candidates. The
    other columns may hold numbers, ordered levels, categories, sequences or SMILES. Fill in the new results
    and give the command again: the table is the only state.

    For a graph, --rewards lists the hits, or has the columns node and reward. Add the misses too, as you find
    them. In the output, `mean` is the predicted result and `sd` is its uncertainty.
    """
    if output not in (None, "-"):
        check_csv_output(str(output), [source, rewards])
    options["cache"] = not embedding.get("no_cache")
    if rewards is None:
        picks = _from_table(source, count or 5, ignore, reading, {**reward_reading, **embedding}, options)
    elif ignore:
        raise InputError("--ignore names columns of a table, and --rewards is for a graph. Give one of them.")
    else:
        from sparsebandit.suggestion import suggest

        opened = open_source(source, **reading)
        if embedding.keys() - {"no_cache"}:
            opened = basis_for(opened, **embedding)
        picks = suggest(opened, rewards, count or 20, **options, **reward_reading)
    _report(picks, output, as_json)


def _from_table(
    source: str,
    count: int,
    ignore: tuple[str, ...],
    reading: dict[str, Any],
    others: dict[str, Any],
    options: dict[str, Any],
) -> "Suggestions":
    from sparsebandit.suggestion import suggest

    if "target" not in reading:
        raise InputError(
            "say where the results are: --target COLUMN for a table, or --rewards KNOWN.csv for a graph."
        )
    given = {**others, **reading}
    if unused := [name for name in given if name not in (*_DIALECT, "target", "no_cache")]:
        raise InputError(f"`{unused[0]}=` is for a graph with --rewards, not for a table. Leave it out.")
    dialect = {name: given[name] for name in _DIALECT if name in given}
    picks: Suggestions = suggest(
        source, reading["target"], count, ignore=split_names(ignore), **options, **dialect
    )
    return picks


def _report(picks: "Suggestions", output: str | None, as_json: bool) -> None:
    columns, to_file = list(picks[0]), output not in (None, "-")
    rounded = [pick | {name: float(f"{pick[name]:.6g}") for name in columns[-2:]} for pick in picks]
    if to_file:
        write_rows(output, columns, rounded)
    if as_json:
        print_json(
            {"picks": picks, "rows": picks.rows, "columns": picks.columns, **picks.summary, "output": output}
        )
        return
    facts = picks.summary
    lines = [*picks.columns.items()]
    if facts.get("replicates"):
        lines.append(
            ("replicates:", f"{counted(facts['replicates'], 'row')} with the same settings as another")
        )
    width = max((len(for_terminal(label)) for label, _ in lines), default=0)
    for label, text in lines:
        click.echo(f"{for_terminal(label):{width}}  {for_terminal(text)}", err=True)
    click.echo(
        f"Chose {len(picks):,} of {counted(facts['candidates'], 'candidate')} after "
        f"{counted(facts['results'], 'result')}, {_METHODS[facts['method']]}."
        + (f" Saved {for_terminal(output)}." if to_file else ""),
        err=True,
    )
    if not to_file and output is None and sys.stdout.isatty():
        shown = [
            pick | {name: number(pick[name]).replace("nan", "") for name in columns[-2:]} for pick in picks
        ]
        print_rows([columns, *(["" if cell is None else cell for cell in pick.values()] for pick in shown)])
    elif not to_file:
        write_rows(None, columns, rounded)
