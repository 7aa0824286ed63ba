"""`sparsebandit population`"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sparsebandit import progress
from sparsebandit.cli.bases import basis_for, open_source
from sparsebandit.cli.options import basis_options, table_options
from sparsebandit.cli.printing import json_option, print_json, print_rows
from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal
from sparsebandit.output import check_writable

if TYPE_CHECKING:
    from sparsebandit.build.ratings import Log

_COUNT = click.IntRange(min=1)
_COLUMNS = ("user_column", "item_column", "rating_column")


def _log_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        json_option,
        table_options,
        *(
            click.option(f"--{name.replace('_', '-')}", metavar="COLUMN", help="By name or number from 1.")
            for name in reversed(_COLUMNS)
        ),
        basis_options,
        click.option("--seed", default=0, type=click.IntRange(min=0), help="Fixes all that is random."),
        click.option("--min-ratings", default=5, type=_COUNT, help="Without --basis, drop items with fewer."),
        click.option(
            "--basis", metavar="GRAPH|BASIS", help="The items' graph. By default it is made from LOG."
        ),
        click.option("--at-least", type=float, help="A rating of this or more pays 1, and any other 0."),
        click.option(
            "--missing-reward",
            type=float,
            help="The reward of the pairs that LOG lacks, such as 0. By default unknown, or 0 if LOG "
            "has no ratings.",
        ),
        click.argument("source", metavar="LOG"),
    ):
        function = option(function)
    return function


def _read(source: str, table: dict[str, Any], options: dict[str, Any]) -> "Log":
    from sparsebandit.build.ratings import read_log

    return read_log(source, **{name: options.pop(name) for name in _COLUMNS}, **table)


def _described(facts: dict[str, Any]) -> list[tuple[str, str]]:
    missing = facts["missing_reward"]
    lines = [
        ("history", "{rewards:,} rewards by {users:,} users of {nodes:,} nodes".format(**facts)),
        ("columns", ", ".join(f"{role} {title}" for role, title in facts["columns"].items())),
        ("other pairs", "unknown" if missing is None else f"pay {missing:g}"),
    ]
    if facts["unknown"]:
        lines.append(("left out", f"{facts['unknown']:,} rows whose node is not in the graph"))
    return lines


@click.group("population")
def command() -> None:
    """Recommend from a log of many users' ratings or clicks.

    \b
      sparsebandit population recommend clicks.csv -n 10 -o next.csv
      sparsebandit population compare ratings.csv --at-least 4 --missing-reward 0
    """


@command.command()
@_log_options
@click.option("-n", "count", default=10, type=_COUNT, help="Items for each user.")
@click.option("--user", "users", multiple=True, help="Only for this user, who may be new. Can be repeated.")
@click.option(
    "--repeat/--no-repeat", default=False, help="Whether a user may get an item from their history."
)
@click.option("--minimize", is_flag=True, help="Lower rewards are better.")
@click.option("-o", "--output", metavar="NEXT.csv", help="Write here, not to standard output.")
def recommend(
    source: str,
    basis: str | None,
    count: int,
    users: tuple[str, ...],
    output: str | None,
    embedding: dict[str, Any],
    table: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """List the best items for each user.

    \b
      sparsebandit population recommend clicks.csv -n 10 -o next.csv

    LOG has a user, an item and a rating on each line. Without ratings, each line is a click. The output is
    CSV with the columns user, rank and node, where a node is an item.
    """
    from sparsebandit.formats import write_csv
    from sparsebandit.population.population import Population
    from sparsebandit.population.reward_log import as_hits, graph_of, history_of, user_name

    if output is not None:
        check_writable(output)
        if any(Path(output).resolve() == Path(given).resolve() for given in (source, basis) if given):
            raise InputError(f"-o {output} would overwrite an input of this command. Choose a new name.")
    log = _read(source, table, options)
    hits, missing = as_hits(log, options.pop("at_least")), options.pop("missing_reward")
    min_ratings = options.pop("min_ratings")
    graph = open_source(basis) if basis else graph_of(log, missing, min_ratings, options["seed"])
    embedded = basis_for(graph, **embedding)
    history = history_of(hits, embedded.graph, missing, own_graph=not basis)
    names = list(dict.fromkeys(map(user_name, users) if users else history.names))
    if new := sorted(set(names) - set(history.names)):
        progress.remark(f"No history, so served as new users: {for_terminal(', '.join(new))}.")
    lists = Population(embedded, history, **options).recommend(names, count, allow_fewer=True)
    if short := [name for name, nodes in zip(names, lists, strict=True) if len(nodes) < count]:
        listed = ", ".join(short[:5]) + f" and {len(short) - 5:,} more" * (len(short) > 5)
        progress.remark(f"Fewer than {count:,} items are left for: {for_terminal(listed)}.")
    rows = ((name, *pair) for name, nodes in zip(names, lists, strict=True) for pair in enumerate(nodes, 1))
    if output is not None or not as_json:
        write_csv(output or sys.stdout, ["user", "rank", "node"], rows)
    if as_json:
        print_json({"history": history.summary(), "recommended": dict(zip(names, lists, strict=True))})
        return
    unused = [("not used", ", ".join(log.unused))] * bool(log.unused)
    for label, text in _described(history.summary()) + unused:
        progress.remark(for_terminal(f"{label:<11}  {text}"))


@command.command()
@_log_options
@click.option("--users", default=100, type=_COUNT, help="How many random users to hold out as new.")
@click.option("--picks", default=30, type=_COUNT, help="For each new user, without repeats.")
@click.option(
    "--withhold",
    default=0.0,
    type=click.FloatRange(0, 1, max_open=True),
    help="The share of the items that lose their history, as if they were new.",
)
def compare(
    source: str,
    basis: str | None,
    embedding: dict[str, Any],
    table: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Test a population on your log, beside the baselines.

    \b
      sparsebandit population compare ratings.csv --at-least 4 --missing-reward 0

    New users: some users are held out, and each policy starts from the others' history. It then picks for
    them in turn, and a pick pays what LOG says. If the pairs that LOG lacks are unknown, it picks only among
    a user's own items, and takes half of them at most.

    Known users: a fifth of LOG is held out, and each user gets a list of ten, which pays what was held out.
    This needs a reward for the pairs that LOG lacks. EASE is shown for up to 10,000 items.
    """
    from sparsebandit.experiment.log_replay import compare_population

    make_basis: Callable[..., Any] = partial(basis_for, **embedding)
    log = _read(source, table, options)
    result = compare_population(log, make_basis(open_source(basis)) if basis else make_basis, **options)
    if as_json:
        print_json(result)
        return
    new_users = "{new_users:,}, with up to {picks:,} picks each".format(**result)
    print_rows([*_described(result["history"]), ("new users", new_users)])
    for title, policies in (("new users", result["policies"]), ("lists of ten", result["lists"])):
        rows = [(title, "mean reward", "population's lead")]
        for row in policies:
            lead = "{lead:+.3g} ± {lead_half_width:.2g}".format(**row) * (row["policy"] != "population")
            rows.append((row["policy"], "{reward:.3g} ± {reward_half_width:.2g}".format(**row), lead))
        if policies:
            click.echo()
            print_rows(rows)
    click.echo("\n± gives 95% intervals over the users. A lead is significant if its interval excludes 0.")
