"""Tables of numbers for each node, and lists of ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.nodes.id_column import find_id_column
from sparsebandit.formats.nodes.joining import Column, by_node, check_complete, join, open_table
from sparsebandit.formats.tables.reader import TableLike
from sparsebandit.formats.tables.roles import Roles, is_named
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph import Graph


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
    values = by_node(table, graph, rows, np.column_stack([table.numbers(column) for column in chosen]))
    if not partial:
        check_complete(table, graph, np.isnan(values[:, 0]), "row", "Add them.")
    return [table.columns[column] for column in chosen], values


def read_nodes(
    path: TableLike,
    graph: Graph | None = None,
    *,
    id_column: Column = None,
    ignore_unknown: bool = False,
    **dialect: Any,
) -> NDArray[Any]:
    """Distinct ids in the file's order: nodes of the graph or, without one, any ids, such as users'."""
    table = open_table(path, graph, [id_column], is_list=True, **dialect)
    column = find_id_column(table, graph, id_column, is_list=True)
    guessed = dialect.get("header") is None and id_column is None
    return listed_ids(table, column, graph, ignore_unknown, guessed)


def listed_ids(
    table: Table, column: int, graph: Graph | None, ignore_unknown: bool, guessed: bool
) -> NDArray[Any]:
    """The column's distinct ids. If the header was `guessed`, it may turn out to be the first of them."""
    ids = table.ids(column) if graph is None else graph.ids[join(table, column, graph, ignore_unknown)[1]]
    first = table.columns[column]
    if (
        table.has_header
        and guessed
        and not table.is_typed
        and not is_named(first, "node", "person", "counter")
    ):
        # A word above numbers passes for a header, but among text ids it may as well be one of them.
        if graph is None:
            raise InputError(
                f"{table.name}: {shown(first)} may be a header or an id. Start with the line user."
            )
        if ids.dtype == object and graph.find_rows([first])[0] >= 0:
            ids = np.concatenate([np.array([first], dtype=object), ids])
    return np.array(list(dict.fromkeys(ids.tolist())), dtype=ids.dtype)
