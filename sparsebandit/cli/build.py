"""`sparsebandit build`"""

import time
from typing import Any

import click
from click.core import ParameterSource

from sparsebandit.cli.options import split_names, table_options
from sparsebandit.cli.printing import json_option, peak_memory, print_json, print_rows
from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal
from sparsebandit.output import check_csv_output, check_distinct, check_writable, whole_file
from sparsebandit.tables.writing import check_table_output, save_records, write_csv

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


def _write_edges(path: str, graph: Any) -> None:
    """Each pair once, without weights."""
    edges = graph.adjacency.tocoo()
    ends = (graph.ids[rows[edges.row < edges.col]].tolist() for rows in edges.coords)
    write_csv(path, ["source", "target"], zip(*ends, strict=True))


def _report(graph: Any, facts: dict[str, Any], lines: list[Any], started: float, as_json: bool) -> None:
    summary, seconds = graph.summary(), time.perf_counter() - started
    counts = {name: summary[name] for name in ("nodes", "edges", "components")}
    if as_json:
        print_json({**counts, **facts, "seconds": seconds, "peak_memory": peak_memory()})
        return
    size = ", ".join(f"{count:,} {name[:-1] if count == 1 else name}" for name, count in counts.items())
    cost = f"{seconds:.1f} s, peak memory {peak_memory() / 1e9:.2f} GB"
    saved = " and ".join(facts[name] for name in ("output", "rewards") if facts.get(name))
    print_rows([*lines, ("graph", size), ("cost", cost), ("saved", saved)])


@click.group("build")
def command() -> None:
    """Make a graph from points or ratings, or a table's basis.

    \b
      sparsebandit build points points.csv -o edges.csv
      sparsebandit build table runs.csv --ignore yield -o runs.basis
    """


@command.command("candidates")
@click.argument("source", metavar="LEVELS")
@click.option("-o", "--output", required=True, metavar="TABLE", help="Where to write it, as .xlsx or .csv.")
@click.option("--exclude", metavar="RULE", multiple=True, help='Leave out, as in "base=KOH and heat>100".')
@click.option("--mixture", metavar="SUM", multiple=True, help='Settings with a total, as in "a+b+c=100".')
@click.option("--sample", type=_COUNT, help="Keep this many rows, drawn at random.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Fixes the sample.")
@table_options
@json_option
def combine(source: str, output: str, table: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Make a table of every combination of some levels, for `suggest`.

    \b
      sparsebandit build candidates levels.xlsx -o candidates.xlsx

    LEVELS has a column for each setting, with its levels listed below the name. A cell such as
    `40 to 100 step 20` stands for a range. A column with a name and no levels is for results.
    """
    from sparsebandit.build.levels import candidates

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


@command.command("table")
@click.argument("source", metavar="TABLE")
@click.option("-o", "--output", required=True, metavar="T.basis", help="Where to write the basis.")
@click.option("--ignore", metavar="A,B", multiple=True, help="Columns to leave out, such as the results.")
@click.option("--id-column", metavar="COLUMN", help="The nodes' ids.  [default: row numbers from 0]")
@click.option("-k", type=_COUNT, help="Eigenvectors.  [default: to suit the table]")
@table_options
@json_option
def embed(source: str, output: str, k: int | None, table: Any, as_json: bool, **options: Any) -> None:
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
    read = read_candidates(source, ignore=split_names(options.pop("ignore")), **options, **table)
    basis = basis_of(read, k, cache=False)
    basis.save(output)
    lines = [*read.descriptions.items(), ("", ""), ("ids", options["id_column"] or "row numbers from 0")]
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
@click.option("--columns", metavar="A,B,...", help="The coordinates, by name or number; else all numeric.")
@click.option("--id-column", metavar="COLUMN", help="The points' ids, by name or number from 1.")
@click.option("--row-ids", is_flag=True, help="There are no ids: number the rows from 0.")
@click.option("--scale/--no-scale", default=None, help="Whether to give every column the same spread.")
@click.option("--exact", is_flag=True, help="Compare every pair, however long that takes.")
def points(source: str, output: str, table: dict[str, Any], as_json: bool, **options: Any) -> None:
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
    from sparsebandit.build.points import join_nearest
    from sparsebandit.formats.nodes.points import read_points

    started = time.perf_counter()
    check_csv_output(output, [source])
    table["columns"] = split_names((columns,)) if (columns := options.pop("columns")) else None
    read = read_points(source, id_column=options.pop("id_column"), row_ids=options.pop("row_ids"), **table)
    graph, search = join_nearest(read, None, **options)
    _write_edges(output, graph)
    (n, dimensions), names = read.values.shape, read.columns
    coincide = f"; {search['duplicates']:,} coincide with another" * bool(search["duplicates"])
    lines = [("points", f"{n:,} of {dimensions} dimensions{coincide}"), ("ids", read.id_source)]
    if names:
        shown = names if len(names) <= 30 else [*names[:25], f"... ({len(names):,} in all)", names[-1]]
        scaled = "; each divided by its standard deviation" * search["scaled"]
        lines.append(("columns", ", ".join(shown) + scaled))
    if read.dropped:
        lines.append(("not used", ", ".join(f"{name} ({reason})" for name, reason in read.dropped.items())))
    accuracy = "exact" if search["method"] == "k-d tree" else f"recall {search['recall']:.3f} on a sample"
    nearest = f"{min(options['neighbours'], n - 1)} nearest, {search['metric']}, by {search['method']}"
    lines.append(("search", f"{nearest}; {accuracy}"))
    facts = {"dimensions": dimensions, "columns": names, "unused": [*read.dropped], "dropped": read.dropped}
    _report(graph, {**facts, **search, "output": output}, lines, started, as_json)


@command.command()
@_shared_options
@click.option("--rank", default=10, type=_COUNT, help="Factors for each item, at most 100.")
@click.option("--min-ratings", default=1, type=_COUNT, help="Leave out items with fewer ratings.")
@click.option("--missing-reward", type=float, help="For logs of clicks: what an absent pair counts as.")
@click.option("--user-column", metavar="COLUMN", help="By name or number from 1.")
@click.option("--item-column", metavar="COLUMN", help="By name or number from 1.")
@click.option("--rating-column", metavar="COLUMN", help="By name or number from 1.")
@click.option("--rewards", metavar="R.csv", help="Also write simulated users' rewards, a column each.")
@click.option("--users", default=50, type=_COUNT, help="How many users to simulate for --rewards.")
def ratings(source: str, output: str, rewards: str | None, table: Any, as_json: bool, **options: Any) -> None:
    """Join items that users rate alike.

    \b
      sparsebandit build ratings ratings.csv --min-ratings 20 -o edges.csv

    FILE has a user, an item and a rating on each line, as in MovieLens's CSV, tab and :: files. If a user
    rated an item twice, the later one counts. A log without ratings lists clicks.

    The ratings are completed at a low rank, and each item is joined to those with the nearest factors. An
    item with one or two ratings is placed poorly, so set --min-ratings. With --rewards, the users who are
    not simulated make the graph.
    """
    from sparsebandit.build.item_graph import item_graph, simulate_users
    from sparsebandit.build.ratings import read_ratings

    started = time.perf_counter()
    check_csv_output(output, [source])
    users, missing_reward = options.pop("users"), options.pop("missing_reward")
    if rewards is not None:
        check_csv_output(rewards, [source, output])
        if missing_reward is not None:
            raise InputError("--rewards simulates users from ratings alone. Leave out --missing-reward.")
    elif click.get_current_context().get_parameter_source("users") != ParameterSource.DEFAULT:
        raise InputError("--users counts the users to simulate. Give --rewards R.csv too, or leave it out.")
    columns = {name: options.pop(name) for name in ("user_column", "item_column", "rating_column")}
    read = read_ratings(source, **columns, **table)
    if rewards is None:
        graph = item_graph(read, missing_reward=missing_reward, **options)
        _write_edges(output, graph)
    else:
        simulated = simulate_users(read, users=users, **options)
        graph, header = simulated.graph, ["node", *(f"user_{user}" for user in simulated.users)]
        with whole_file(rewards) as scratch:  # it appears only if the edges do
            write_csv(scratch, header, zip(graph.ids.tolist(), *simulated.rewards.tolist(), strict=True))
            _write_edges(output, graph)
    facts = {"ratings": read.matrix.nnz, "users": len(read.users), "items": len(read.items)}
    noun = "clicks" if read.are_clicks else "ratings"
    lines = [
        ("read", "{ratings:,} {noun} by {users:,} users of {items:,} items".format(**facts, noun=noun)),
        ("columns", ", ".join(map("{} {}".format, ("user", "item", "rating"), read.columns))),
    ]
    if read.replaced:
        lines.append(("merged", f"{read.replaced:,} {noun} gave way to a later one of the same pair"))
    if left_out := len(read.items) - graph.n_nodes:
        lines.append(("left out", f"{left_out:,} items with too few ratings"))
    written = {"replaced": read.replaced, "output": output, "rewards": rewards}
    _report(graph, facts | written, lines, started, as_json)
