"""Tables of numbers for each node, and lists of ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.nodes.id_column import could_be_ids, find_id_column
from sparsebandit.formats.nodes.joining import Column, by_node, check_complete, join, open_table
from sparsebandit.formats.tables.numbers import TRUTHS
from sparsebandit.formats.tables.reader import TableLike
from sparsebandit.formats.tables.roles import Roles, is_named
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph import Graph
from sparsebandit.progress import caution

_FLAGS = {"", "0", "1", "0.0", "1.0", *TRUTHS}


def read_node_values(
    path: TableLike,
    graph: Graph,
    *,
    id_column: Column = None,
    columns: Sequence[str | int] | None = None,
    ignore_unknown: bool = False,
    partial: bool = False,
    **dialect: Any,
) -> tuple[list[str], NDArray[np.float64]]:
    """The names of the chosen columns, or of all numeric ones, and their values, shape (n, f).

    A node that has no row is an error, or else gets NaN with `partial`.
    """
    table = open_table(path, graph, [id_column, *(columns or ())], **dialect)
    ids = find_id_column(table, graph, id_column)
    others = [column for column in Roles(table).free if column != ids and table.columns[column]]
    numeric = [column for column in others if table.is_numeric(column, or_truth=True)]
    if not (chosen := [table.column(column, "`columns=`") for column in columns or ()] or numeric):
        raise InputError(f"{table.name} needs a column of numbers beside the ids. {table.listing()}")
    table, rows = join(table, ids, graph, ignore_unknown)
    values = by_node(table, graph, rows, np.column_stack([table.amounts(column) for column in chosen]))
    if not partial:
        check_complete(table, graph, np.isnan(values[:, 0]), "row", "Add them.")
    return [table.columns[column] for column in chosen], values


def refuse_values(table: Table, column: int, graph: Graph) -> None:
    """Refuse a mask or a vector of rewards, whose 0s and 1s would pass for ids.

    Neither is read by position: a 0 may be a miss, or a node that was never tried.
    """
    if len(table) < 3 or not table.is_numeric(column, or_truth=True):
        return
    distinct = pc.unique(table.strings(column))
    if len(table) == graph.n_nodes and (len(distinct) < len(table) or not could_be_ids(table, column)):
        found = f"a value for each of the {graph.n_nodes:,} nodes"
    elif len(distinct) <= 3 and {text.lower() for text in distinct.to_pylist()} <= _FLAGS:
        found = f"{len(table):,} values that are all 0 or 1"
    else:
        return
    example = ", as in graph.ids[mask == 1]" * (table.facts["format"] == "frame")
    raise InputError(
        f"the list of hits in {table.name} has {found}, so it looks like a mask or rewards, not ids. "
        f"List each hit's id once{example}, or give the nodes that were tried beside their rewards."
    )


def listed_ids(
    table: Table, column: int, graph: Graph | None, ignore_unknown: bool, guessed: bool
) -> NDArray[Any]:
    """The column's distinct ids. If the header was `guessed`, it may turn out to be the first of them."""
    ids = table.ids(column) if graph is None else graph.ids[join(table, column, graph, ignore_unknown)[1]]
    first, guessed = table.columns[column], guessed and table.has_header and not table.is_typed
    # A word above numbers passes for a header, but among text ids it may as well be one of them.
    if guessed and not is_named(first, "node", "person", "counter"):
        if graph is None:
            problem = f"{shown(first)} may be a header or an id. Start with the line user."
            raise InputError(f"{table.name}: {problem}")
        if ids.dtype == object and graph.find_rows([first])[0] >= 0:
            ids = np.concatenate([np.array([first], dtype=object), ids])
    return np.array(list(dict.fromkeys(ids.tolist())), dtype=ids.dtype)


def hit_ids(table: Table, column: int, graph: Graph, ignore_unknown: bool, guessed: bool) -> NDArray[Any]:
    """The column's distinct ids. `guessed` says that the user left the header to be worked out."""
    refuse_values(table, column, graph)
    ids = listed_ids(table, column, graph, ignore_unknown, guessed)
    in_lines = not table.has_header and len(table) > 1 and table.line(0) != table.line(1)
    if guessed and in_lines and table.cell(0, column) == "0" == str(ids[0]):
        caution(
            f"{table.name}: the 0 on {table.place(0)} counts as a hit, but it may be the header that pandas "
            "writes. Start the list with the header node to settle it."
        )
    return ids


def read_nodes(
    path: TableLike, graph: Graph | None = None, *, id_column: Column = None, **dialect: Any
) -> NDArray[Any]:
    """Distinct ids in the file's order: nodes of the graph or, without one, any ids, such as users'."""
    ignore_unknown = dialect.pop("ignore_unknown", False)
    table = open_table(path, graph, [id_column], is_list=True, **dialect)
    column = find_id_column(table, graph, id_column, is_list=True)
    guessed = dialect.get("header") is None and id_column is None
    return listed_ids(table, column, graph, ignore_unknown, guessed)


def read_hits(path: TableLike, graph: Graph, ignore_unknown: bool = False, **dialect: Any) -> NDArray[Any]:
    """The distinct ids in a file, a frame or a list that holds nothing else."""
    table = open_table(path, graph, [], is_list=True, **dialect)
    column = find_id_column(table, graph, None, is_list=True)
    return hit_ids(table, column, graph, ignore_unknown, dialect.get("header") is None)
