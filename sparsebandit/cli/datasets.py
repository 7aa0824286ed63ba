"""`sparsebandit datasets`"""

import click

from sparsebandit.cli.printing import json_option, print_json, print_rows
from sparsebandit.escaping import for_terminal


@click.group("datasets")
def command() -> None:
    """List and fetch public graphs and tables.

    \b
      sparsebandit datasets fetch lastfm-asia

    Their names work wherever a file does.
    """


@command.command("list")
@json_option
def list_entries(as_json: bool) -> None:
    """Show the data sets, with the credit and terms of each.

    \b
      sparsebandit datasets list
    """
    from dataclasses import asdict

    from sparsebandit.tables import catalogue

    entries = list(catalogue.entries().values())
    if as_json:
        print_json({"datasets": [{**asdict(entry), "fetched": entry.path.is_file()} for entry in entries]})
        return
    rows = [
        (e.name, e.kind, f"{e.bytes / 1e6:.1f}", "yes" if e.path.is_file() else "no", e.about)
        for e in entries
    ]
    print_rows([("name", "kind", "MB", "fetched", "about"), *rows])
    for credit, terms in dict.fromkeys((entry.credit, entry.terms) for entry in entries):
        names = ", ".join(entry.name for entry in entries if (entry.credit, entry.terms) == (credit, terms))
        click.echo(f"\n{names}\n  {credit}. Terms: {terms}.")


@command.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@json_option
def fetch(names: tuple[str, ...], as_json: bool) -> None:
    """Download data sets, check them, and print their paths.

    \b
      sparsebandit datasets fetch lastfm-asia lastfm-asia-target
    """
    from sparsebandit.tables import catalogue

    entries = [catalogue.entry(name) for name in names]
    paths = {entry.name: str(catalogue.fetch(entry)) for entry in entries}
    if as_json:
        print_json({"paths": paths})
    else:
        click.echo("\n".join(map(for_terminal, paths.values())))
