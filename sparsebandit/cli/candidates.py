"""`sparsebandit build candidates`"""

from typing import Any

import click

from sparsebandit.cli.options import table_options
from sparsebandit.cli.printing import json_option, print_json, print_rows
from sparsebandit.escaping import for_terminal


@click.command("candidates")
@click.argument("source", metavar="LEVELS")
@click.option("-o", "--output", required=True, metavar="TABLE", help="Where to write it, as .xlsx or .csv.")
@click.option(
    "--exclude", metavar="RULE", multiple=True, help='Leave out, as in "solvent=water and heat>100".'
)
@click.option("--mixture", metavar="SUM", multiple=True, help='Settings with a total, as in "a+b+c=100".')
@click.option("--sample", type=click.IntRange(min=1), help="Keep this many rows, drawn at random.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Fixes the sample.")
@table_options
@json_option
def command(source: str, output: str, table: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Make a table of every combination of some levels, for `suggest`.

    \b
      sparsebandit build candidates levels.xlsx -o candidates.xlsx

    LEVELS has a column for each setting, with its levels listed below the name. A cell such as
    `40 to 100 step 20` stands for a range. A column with a name and no levels is for results.
    """
    from sparsebandit.build.levels import candidates
    from sparsebandit.build.saving import check_table_output, save_records

    check_table_output(output, [source])
    rows = candidates(source, **options, **table)
    levels = {name: len({row[name] for row in rows} - {None}) for name in rows[0]}
    save_records(output, rows, to_fill=[name for name, count in levels.items() if not count])
    if as_json:
        print_json({"rows": len(rows), "levels": levels, "output": output})
        return
    words = {0: "blank, for results", 1: "1 level"}
    print_rows((name, words.get(count, f"{count:,} levels")) for name, count in levels.items())
    click.echo(f"Saved {len(rows):,} candidates in {for_terminal(output)}.")
