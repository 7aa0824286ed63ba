"""`sparsebandit build`"""

import time
from typing import Any

import click
from click.core import ParameterSource

from sparsebandit.cli.candidates import command as candidates_command
from sparsebandit.cli.column_names import split_names
from sparsebandit.cli.options import table_options
from sparsebandit.cli.printing import json_option, peak_memory, print_json, print_rows
from sparsebandit.errors import InputError
from sparsebandit.output import check_csv_output, check_distinct, check_writable, whole_file

_COUNT = click.IntRange(min=1)


def _shared_options(function: Any) -> Any:
    for option in (
        json_option,
        table_options,
        click.option("--seed", default=0, type=click.IntRange(min=0), help="Fixes all that is random."),
        click.option("-k", "--neighbours", default=10, type=_COUNT, help="Join each to this many nearest."),
        click.option("-o", "--output", required=True, metavar="EDGES.csv", help="Where to write the edges."),
        click.argument("source", metavar="FILE"),
    ):
        function = option(function)
    return function


def _report(
    graph: Any, facts: dict[str, Any], lines: list[tuple[str, str]], started: float, as_json: bool
) -> None:
    summary, seconds = graph.summary(), time.perf_counter() - started
    counts = {name: summary[name] for name in ("nodes", "edges", "components")}
    if as_json:
        print_json({**counts, **facts, "seconds": seconds, "peak_memory": peak_memory()})
        return
    print_rows(
        [
            *lines,
            (
                "graph",
                ", ".join(f"{count:,} {name[:-1] if count == 1 else name}" for name, count in counts.items()),
            ),
            ("cost", f"{seconds:.1f} s, peak memory {peak_memory() / 1e9:.2f} GB"),
            ("saved", " and ".join(facts[name] for name in ("output", "rewards") if facts.get(name))),
        ]
    )


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 30 else [*names[:25], f"... ({len(names):,} in all)", names[-1]])


@click.group("build")
def command() -> None:
    """Make a graph from points or ratings, or a table's basis.

    \b
      sparsebandit build points points.csv -o edges.csv
      sparsebandit build table runs.csv --ignore yield -o runs.basis
    """


command.add_command(candidates_command)


@command.command("table")
@click.argument("source", metavar="TABLE")
@click.option("-o", "--output", required=True, metavar="T.basis", help="Where to write the basis.")
@click.option("--ignore", metavar="A,B", multiple=True, help="Columns to leave out, such as the results.")
@click.option("--id-column", metavar="COLUMN", help="The nodes' ids.  [default: row numbers from 0]")
@click.option("-k", type=_COUNT, help="Eigenvectors.  [default: to suit the table]")
@table_options
@json_option
def candidates(
    source: str,
    output: str,
    ignore: tuple[str, ...],
    id_column: str | None,
    k: int | None,
    table: dict[str, Any],
    as_json: bool,
) -> None:
    """Make a basis with a node for each row of a table.

    \b
      sparsebandit build table runs.csv --ignore yield -o runs.basis

    The basis carries features of the columns, and serves `campaign init`, `run` and `compare`.
    A column that is named like results, such as yield, is left out. Name any other in --ignore.
    """
    from sparsebandit.build.candidates import read_candidates
    from sparsebandit.build.table_basis import basis_of

    started = time.perf_counter()
    check_writable(output)
    check_distinct(output, [source])
    read = read_candidates(source, ignore=split_names(ignore), id_column=id_column, **table)
    basis = basis_of(read, k, cache=False)
    basis.save(output)
    lines = [*read.descriptions.items(), ("", ""), ("ids", id_column or "row numbers from 0")]
    lines.append(("basis", f"k = {basis.k}; {basis.evidence.solver} solver"))
    facts = {"columns": read.descriptions, "k": basis.k, "solver": basis.evidence.solver, "output": output}
    _report(basis.graph, facts, lines, started, as_json)


@command.command()
@_shared_options
@click.option(
    "--metric",
    type=click.Choice(["euclidean", "cosine", "sphere"]),
    help="By default sphere for columns named latitude and longitude, else euclidean.",
)
@click.option(
    "--columns", metavar="A,B,...", help="The coordinates, by name or number. By default all numeric."
)
@click.option("--id-column", metavar="COLUMN", help="The points' ids, by name or number from 1.")
@click.option("--row-ids", is_flag=True, help="There are no ids: number the rows from 0.")
@click.option("--scale/--no-scale", default=None, help="Whether to give every column the same spread.")
@click.option("--exact", is_flag=True, help="Compare every pair, however long that takes.")
def points(
    source: str,
    output: str,
    neighbours: int,
    seed: int,
    table: dict[str, Any],
    as_json: bool,
    metric: str | None,
    columns: str | None,
    id_column: str | None,
    row_ids: bool,
    scale: bool | None,
    exact: bool,
) -> None:
    """Join each point to its nearest neighbours.

    \b
      sparsebandit build points points.csv -o edges.csv

    FILE is a table with an id and a vector, or a latitude and longitude, on each line; or a .npy array.
    Named columns of very different spread, such as income and age, are brought to one scale.

    The ids are a column named like one, else a first column that is text or counts up, else row numbers from
    0. Each edge has weight 1 and no direction, so a point may end with more than -k neighbours.

    Many points of many dimensions are searched approximately. The summary then gives the share of true
    neighbours that were found.
    """
    from sparsebandit.build.edge_file import write_edges
    from sparsebandit.build.points import in_different_units, join_nearest
    from sparsebandit.formats.nodes.points import read_points

    started = time.perf_counter()
    check_csv_output(output, [source])
    chosen = split_names((columns,)) if columns else None
    read = read_points(source, id_column=id_column, columns=chosen, row_ids=row_ids, **table)
    metric = metric or ("sphere" if read.on_sphere else "euclidean")
    scale = in_different_units(read.values, read.columns, metric) if scale is None else scale
    joined = join_nearest(
        read.values, read.ids, neighbours=neighbours, metric=metric, exact=exact, seed=seed, scale=scale
    )
    write_edges(output, joined.graph)
    n, dimensions = read.values.shape
    accuracy = "exact" if joined.method == "k-d tree" else f"recall {joined.recall:.3f} on a sample"
    coincide = f"; {joined.duplicates:,} coincide with another" if joined.duplicates else ""
    lines = [("points", f"{n:,} of {dimensions} dimensions{coincide}"), ("ids", read.id_source)]
    if read.columns:
        lines.append(("columns", _listed(read.columns) + "; each divided by its standard deviation" * scale))
    if read.dropped:
        lines.append(("not used", ", ".join(f"{name} ({reason})" for name, reason in read.dropped.items())))
    lines.append(("search", f"{min(neighbours, n - 1)} nearest, {metric}, by {joined.method}; {accuracy}"))
    facts = {
        "dimensions": dimensions,
        "columns": read.columns,
        "scaled": scale,
        "unused": list(read.dropped),
        "dropped": read.dropped,
    }
    search = {
        "metric": metric,
        "method": joined.method,
        "recall": joined.recall,
        "duplicates": joined.duplicates,
    }
    _report(joined.graph, {**facts, **search, "output": output}, lines, started, as_json)


@command.command()
@_shared_options
@click.option("--rank", default=10, type=_COUNT, help="Factors for each item, at most 100.")
@click.option("--min-ratings", default=1, type=_COUNT, help="Leave out items with fewer ratings.")
@click.option("--missing-reward", type=float, help="For logs of clicks: what an absent pair counts as.")
@click.option("--user-column", metavar="COLUMN", help="By name or number from 1.")
@click.option("--item-column", metavar="COLUMN", help="By name or number from 1.")
@click.option("--rating-column", metavar="COLUMN", help="By name or number from 1.")
@click.option(
    "--rewards",
    metavar="R.csv",
    help="Also write simulated users' rewards, a column each. The other users then make the graph.",
)
@click.option("--users", default=50, type=_COUNT, help="How many users to simulate for --rewards.")
def ratings(
    source: str,
    output: str,
    table: dict[str, Any],
    as_json: bool,
    rewards: str | None,
    users: int,
    missing_reward: float | None,
    **options: Any,
) -> None:
    """Join items that users rate alike.

    \b
      sparsebandit build ratings ratings.csv --min-ratings 20 -o edges.csv

    FILE has a user, an item and a rating on each line, as in MovieLens's CSV, tab and :: files. If a user
    rated an item twice, the later one counts. A log without ratings lists clicks.

    The ratings are completed at a low rank, and each item is joined to those with the nearest factors. An
    item with one or two ratings is placed poorly, so set --min-ratings.
    """
    from sparsebandit.build.edge_file import write_edges
    from sparsebandit.build.item_graph import item_graph
    from sparsebandit.build.ratings import read_log
    from sparsebandit.build.simulated_users import simulate_users
    from sparsebandit.formats import write_csv

    started = time.perf_counter()
    check_csv_output(output, [source])
    if rewards is not None:
        check_csv_output(rewards, [source, output])
    if (
        rewards is None
        and click.get_current_context().get_parameter_source("users") != ParameterSource.DEFAULT
    ):
        raise InputError("--users counts the users to simulate. Give --rewards R.csv too, or leave it out.")
    if rewards is not None and missing_reward is not None:
        raise InputError("--rewards simulates users from ratings alone. Leave out --missing-reward.")
    columns = {name: options.pop(name) for name in ("user_column", "item_column", "rating_column")}
    read = read_log(source, clicks=rewards is None, **columns, **table).ratings()
    if len(read.columns) == 2 and missing_reward is None:
        missing_reward = 0
    if rewards is None:
        graph = item_graph(read, missing_reward=missing_reward, **options)
        write_edges(output, graph)
    else:
        simulated = simulate_users(read, users=users, **options)
        graph, header = simulated.graph, ["node", *(f"user_{user}" for user in simulated.users)]
        with whole_file(rewards) as scratch:  # it appears only if the edges do
            write_csv(scratch, header, zip(graph.ids.tolist(), *simulated.rewards.tolist(), strict=True))
            write_edges(output, graph)
    facts = {"ratings": read.matrix.nnz, "users": len(read.users), "items": len(read.items)}
    noun = "clicks" if len(read.columns) == 2 else "ratings"
    lines = [
        ("read", "{ratings:,} {noun} by {users:,} users of {items:,} items".format(**facts, noun=noun)),
        ("columns", ", ".join(map("{} {}".format, ("user", "item", "rating"), read.columns))),
    ]
    if read.replaced:
        lines.append(
            ("merged", f"{read.replaced:,} {noun} gave way to a later one of the same user and item")
        )
    if left_out := len(read.items) - graph.n_nodes:
        lines.append(("left out", f"{left_out:,} items with too few ratings"))
    _report(
        graph,
        {**facts, "replaced": read.replaced, "output": output, "rewards": rewards},
        lines,
        started,
        as_json,
    )
