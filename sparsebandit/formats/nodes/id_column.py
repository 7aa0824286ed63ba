"""The evidence for which column of a table of nodes holds the ids."""

from typing import Any

import numpy as np

from sparsebandit.errors import InputError
from sparsebandit.formats.nodes.matching import match_ids
from sparsebandit.formats.roles import Roles, is_counter, is_named
from sparsebandit.formats.tables.reader import read_table
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph import Graph

ID_NAMES = ("node", "node id", "id", "vertex", "vertex id", "nodes", "ids", "item", "item id")
"""In the order in which they count."""
_OUTER_COLUMNS = 20  # at each end of a wide table; those between count only if they are named like ids


def could_be_ids(table: Table, column: int) -> bool:
    """Whether the column's first cells are text, or distinct whole numbers."""
    head = table.head()
    head = head.select(~head.blank(column))
    if head.integers(column) is None:
        return not head.is_numeric(column, or_truth=True) or all(map(str.isdigit, head.text(column)))
    return len(set(head.text(column))) == len(head)


def _likely(names: list[Any]) -> list[int]:
    last = len(names) - 1
    return [
        c
        for c in range(last + 1)
        if min(c, last - c) < _OUTER_COLUMNS or is_named(str(names[c]), "identifier")
    ]


def _share_of_nodes(table: Table, column: int, graph: Graph) -> float:
    """The distinct nodes that a column names, for each row. Random whole numbers below n reach 0.63."""
    rows = match_ids(
        table.head().text(column) if graph.n_nodes > 10_000 else table.text(column)[:20_000], graph
    )
    return len(np.unique(rows[rows >= 0])) / max(len(rows), 1)


def find_id_column(
    table: Table,
    graph: Graph | None,
    choice: str | int | None,
    besides: int | None = None,
    is_list: bool = False,
) -> int:
    """A column with a usual name, or else the one that lists the graph's nodes."""
    roles = Roles(table, ("id", "reward"))
    roles.declare("id", choice, "`id_column=`")
    users = roles.named("user") if graph is None else []
    usual = [column for column in [None if roles.of("id") else table.find(*ID_NAMES)] if column is not None]
    if (named := roles.take("id", users, usual, argument="id_column")) is not None:
        return named
    others = [column for column in _likely(table.columns) if column != besides and column in roles.free] or [
        0
    ]
    index = [column for column in others if roles.is_index(column)]
    like_ids, rest = roles.named("identifier"), [column for column in others if column not in index]
    if besides is None and len(table.columns) == 2 and not (is_list or like_ids):
        return others[0]  # the second of two columns holds the values
    if len(others) == 1 or not table.has_header or graph is None:
        return [*like_ids, *rest, *others][0] if table.has_header else others[0]
    shares = {column: _share_of_nodes(table, column, graph) for column in others}
    # Row numbers fit any graph whose ids count from 0 or 1, so an index comes last.
    best = max([shares[column] for column in rest], default=0)
    fitting = [column for column in rest if shares[column] > max(0.5, 0.9 * best)]
    rivals = [column for column in rest if could_be_ids(table, column) and (shares[column] or len(rest) == 1)]
    by_index = [column for column in index if shares[column] > 0.5][:1]
    by_index += rivals if by_index and besides is not None and is_counter(table, by_index[0]) else []
    tiers = [column for column in like_ids if column in fitting], fitting, by_index, [*like_ids, *rest][:1]
    return roles.take("id", *tiers, argument="id_column") or 0


def frame_id_column(frame: Any, graph: Graph) -> str | None:
    """The name of the column or index that holds the frame's ids, or None if its rows go by position."""
    if hasattr(frame, "iloc") and (frame := frame.iloc[:, _likely(list(frame.columns))]).empty:
        return None
    table = read_table(frame)
    if (usual := table.find(*ID_NAMES)) is not None:
        return table.columns[usual]
    roles, indexes = Roles(table, ()), table.facts["index_columns"]
    columns = [c for c in _likely(table.columns) if table.columns[c] and table.cells[c].type != "double"]
    shares = {column: _share_of_nodes(table, column, graph) for column in columns}
    named = [column for column in columns if column < indexes or column in roles.named("identifier", "user")]
    for column in sorted((column for column in named if shares[column] > 0.5), key=lambda c: -shares[c]):
        return table.columns[column]

    def is_in_order(column: int) -> bool:
        return np.array_equal(match_ids(table.text(column), graph), np.arange(graph.n_nodes))

    if indexes and is_in_order(0):
        return None
    for column in (column for column in columns if shares[column] > 0.9):
        numbers = table.integers(column)
        if (
            numbers is None
            or numbers.max() > graph.n_nodes
            or column in roles.named("person", "thing", "device")
        ):
            return table.columns[column]
        # Where ids count the nodes, a feature may look the same.
        if (
            len(table.columns) > indexes + 1
            and column not in roles.named("numbering")
            and not is_in_order(column)
        ):
            problem = "may hold the ids. If so, name it `node`. If it is a feature, add a column `node`."
            raise InputError(f"{table.name}: {table.label(column)} {problem}")
    # Ids that match no node, as when they lost their leading zeros, are reported by the join.
    return next(
        (table.columns[c] for c in named if c >= indexes and could_be_ids(table, c) and not shares[c]), None
    )
