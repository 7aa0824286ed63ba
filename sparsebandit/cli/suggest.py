"""`sparsebandit suggest`"""

import sys
from typing import TYPE_CHECKING, Any

import click

from sparsebandit.advice import as_flags
from sparsebandit.cli.bases import basis_for, open_source
from sparsebandit.cli.campaign.options import write_rows
from sparsebandit.cli.options import DIALECT, basis_options, graph_options, reward_options, split_names
from sparsebandit.cli.printing import json_option, print_json, print_rows
from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal
from sparsebandit.numerals import counted

if TYPE_CHECKING:
    from sparsebandit.suggestion import Suggestions

_METHODS = {"model": "by the model", "spread": "well spread, since no two results differ yet"}
_MOST_BEST = 8  # of the results that nothing beats; --json and --html have them all
_SECTIONS = {
    "The batch": "-n --budget -o --json",
    "From a table": "--goal --limit --same --html --ignore --target --minimize",
    "From a graph": "--rewards --features --only",
    "Choosing": "--exploration --seed",
    "Reading the table or the graph": "--sheet --role --type --header --delimiter --decimal --encoding "
    "--comments --format --source --weight --unweighted --bipartite",
    "Embedding the graph": "-k --laplacian --solver --no-cache",
}


def _once(context: click.Context, option: click.Parameter, columns: tuple[str, ...]) -> str | None:
    if len(columns) > 1:
        raise InputError("--target takes one column. For several, use --goal, as in --goal yield:max.")
    return columns[0] if columns else None


class _Sectioned(click.Command):
    """Lists its options by job. Those that no section names come last."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        target: Any = next(each for each in self.params if each.name == "reading_target")
        target.multiple, target.callback = True, _once
        target.help = "One goal, to maximise. For a graph: the other end of each edge."

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        rest = {each.opts[0]: text for each in options if (text := each.get_help_record(ctx))}
        sections = {name: [rest.pop(f) for f in flags.split()] for name, flags in _SECTIONS.items()}
        sections["Other options, mostly for tables of nodes"] = list(rest.values())
        for name, records in sections.items():
            with formatter.section(name):
                formatter.write_dl(records)


@click.command("suggest", cls=_Sectioned)
@click.argument("sources", metavar="TABLE...|GRAPH|BASIS", nargs=-1, required=True)
@click.option("-n", "count", type=click.IntRange(min=1), help="How many.  [default: 5 rows, or 20 nodes]")
@click.option("--budget", type=click.IntRange(min=1), help="Tries planned in all, those so far included.")
@click.option("-o", "--output", metavar="NEXT.xlsx", help="Write the picks here, as .xlsx or .csv.")
@click.option("--goal", "goals", metavar="COLUMN:AIM", multiple=True, help="yield:max, cost:min or ph:7.")
@click.option("--limit", "limits", metavar="RULE", multiple=True, help='"purity>=95" or "solvent=water".')
@click.option("--same", metavar="A,B", multiple=True, help="Settings that the whole batch must share.")
@click.option("--html", metavar="PAGE.html", help="Write a page about the results and the picks.")
@click.option("--ignore", metavar="A,B", multiple=True, help="Columns to leave out.")
@click.option("--minimize", is_flag=True, help="Lower is better, for --target or --rewards.")
@click.option("--rewards", metavar="KNOWN.csv", help="Nodes and their rewards, or a list of hits.")
@click.option("--features", metavar="TABLE", help="The nodes' attributes, with a column of ids.")
@click.option("--only", metavar="IDS", help="A file of the nodes that may be picked.")
@click.option("--exploration", type=float, help="The weight of uncertainty; 0 takes the best predictions.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Fixes all that is random.")
@json_option
@graph_options
@reward_options
@basis_options
def command(
    sources: tuple[str, ...],
    count: int | None,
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
      sparsebandit suggest runs.xlsx --goal yield:max -o next.xlsx
      sparsebandit suggest runs.xlsx next.xlsx --goal yield:max --goal cost:min
      sparsebandit suggest edges.csv --rewards hits.txt -n 20

    In a table, the rows whose results are blank are the candidates. Fill in the results, in the table or in
    the file of picks, and give the command again with every file: they are the only state. A result is a
    number, a bound such as <1 or n.d., `running` or `failed`. Repeat --goal and --limit for several.

    For a graph, --rewards lists the hits, or has the columns node and reward. Add the misses too, as you find
    them. In the output, `mean` is the predicted result and `sd` is its uncertainty.
    """
    from sparsebandit.suggestion import suggest
    from sparsebandit.tables.writing import check_table_output

    if to_file := output not in (None, "-"):
        check_table_output(str(output), [*sources, rewards, options["features"], options["only"]])
    options |= {name: split_names(options[name]) for name in ("same", "ignore")}
    options["goals"] = options["goals"] or None
    options["cache"] = not embedding.get("no_cache")
    if rewards is None:
        target = reading.pop("target", None)
        if target is None and options["goals"] is None:
            raise InputError(
                "say where the results are: --goal COLUMN:max or --target COLUMN for a table, or "
                "--rewards KNOWN.csv for a graph."
            )
        given = {**reward_reading, **embedding, **reading}
        if unused := [name for name in given if name not in (*DIALECT, "no_cache")]:
            raise InputError(f"`{unused[0]}=` is for a graph with --rewards, not for a table. Leave it out.")
        dialect = {name: given[name] for name in given.keys() & DIALECT}
        picks = suggest(sources, target, count or 5, **options, **dialect)
    elif len(sources) > 1:
        raise InputError(f"--rewards goes with one graph, and {len(sources)} files are named. Give one.")
    else:
        opened = open_source(sources[0], **reading)
        if embedding.keys() - {"no_cache"}:
            opened = basis_for(opened, **embedding)
        picks = suggest(opened, rewards, count or 20, **options, **reward_reading)
    if to_file:
        picks.save(str(output))
    if as_json:
        facts = {"picks": picks, "rows": picks.rows, "columns": picks.columns, **picks.summary}
        print_json(facts | {"output": output})
        return
    _summarise(picks, [path for path in (output if to_file else None, options["html"]) if path])
    if output is None and sys.stdout.isatty():
        print_rows(picks.texts())
    elif not to_file:
        write_rows(None, picks.rounded())


def _summarise(picks: "Suggestions", saved: list[str]) -> None:
    facts, labelled = picks.summary, [*picks.columns.items()]
    if facts.get("replicates") and len(picks.sources) < 2:
        same = f"{counted(facts['replicates'], 'row')} with the same settings as another"
        labelled.append(("replicates:", same))
    width = max((len(for_terminal(label)) for label, _ in labelled), default=0)
    lines = [f"{for_terminal(label):{width}}  {text}" for label, text in labelled]
    if best := facts.get("best"):
        lines.append("Best so far:" if len(best) == 1 else f"Nothing beats these {len(best):,} results:")
        for record in best[:_MOST_BEST]:
            cells = [(name, f"{x:.12g}" if isinstance(x, float) else x) for name, x in record.items()]
            lines.append("  " + ", ".join(f"{name}={x}" for name, x in cells if x is not None))
        lines += [f"  and {len(best) - _MOST_BEST:,} more"] * (len(best) > _MOST_BEST)
    lines += map(as_flags, facts["notes"])
    lines.append(
        f"Chose {len(picks):,} of {counted(facts['candidates'], 'candidate')} after "
        f"{counted(facts['results'], 'result')}, {_METHODS[facts['method']]}."
        + (f" Saved {' and '.join(saved)}." if saved else "")
    )
    click.echo("\n".join(map(for_terminal, lines)), err=True)
