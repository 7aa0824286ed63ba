"""The evidence for which column of a table of nodes holds the ids."""

import numpy as np

from sparsebandit.errors import InputError
from sparsebandit.formats.nodes.matching import match_ids
from sparsebandit.formats.tables.roles import Roles
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph import Graph

Column = str | int | None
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


def _shares(roles: Roles, graph: Graph) -> dict[int, float]:
    """The distinct nodes that each likely column names, for each row. Random numbers below n reach 0.63."""
    table, free, shares = roles.table, roles.free, {}
    for column in sorted({*free[:_OUTER_COLUMNS], *free[-_OUTER_COLUMNS:], *roles.named("identifier")}):
        texts = table.strings(column)[:20_000].to_pylist() if roles.holds_ids(column) else []
        rows = graph.find_rows(texts)
        rows = rows if 2 * (rows >= 0).sum() > len(rows) else match_ids(texts[:200], graph)
        shares[column] = len(np.unique(rows[rows >= 0])) / max(len(rows), 1)
    return shares


def find_id_column(
    table: Table, graph: Graph | None, choice: Column, besides: int | None = None, is_list: bool = False
) -> int:
    """A column with a usual name, or else the one that lists the graph's nodes."""
    roles = Roles(table, ("id", "reward"))
    roles.declare("id", choice, "`id_column=`")
    if (named := roles.take("id", roles.named("user") * (graph is None), argument="id_column")) is not None:
        return named
    if (named := table.find(*ID_NAMES)) in roles.free:
        return named or 0
    others = [column for column in roles.free if column != besides] or [0]
    index, like_ids = roles.named("index"), roles.named("identifier")
    rest = [column for column in others if column not in index]
    # Of two columns, the second holds the values.
    if not table.has_header or (len(table.columns) == 2 and not (is_list or like_ids)):
        return others[0]
    if len(others) == 1 or graph is None:
        return [*like_ids, *rest, *others][0]
    shares = {column: share for column, share in _shares(roles, graph).items() if column in others}
    least = max([0.5, *(0.9 * share for column, share in shares.items() if column in rest)])
    fitting = [column for column in rest if shares.get(column, 0) > least]
    # Row numbers fit any graph whose ids count from 0 or 1, so an index comes last, and may have a rival.
    by_index = [column for column in index if shares.get(column, 0) > 0.5][:1]
    if by_index and besides is not None and table.text(by_index[0]) == list(map(str, range(len(table)))):
        by_index += [c for c in rest if could_be_ids(table, c) and (shares.get(c) or len(rest) == 1)]
    tiers = [column for column in like_ids if column in fitting], fitting, by_index, [*like_ids, *rest][:1]
    return roles.take("id", *tiers, argument="id_column") or 0


def frame_id_column(table: Table, graph: Graph) -> int | None:
    """The column or named index that holds a frame's ids, or None if its rows go by position."""
    roles, indexes = Roles(table), table.facts["index_columns"]
    if (usual := next(iter(roles.of("id")), table.find(*ID_NAMES))) is not None:
        return usual
    shares = {column: share for column, share in _shares(roles, graph).items() if table.columns[column]}
    named = [column for column in shares if column < indexes or roles.is_named(column, "identifier", "user")]
    if named and shares[best := max(named, key=shares.__getitem__)] > 0.5:
        return best

    def is_in_order(column: int) -> bool:
        return np.array_equal(match_ids(table.text(column), graph), np.arange(graph.n_nodes))

    for column in (c for c in shares if shares[c] > 0.9 and not (indexes and is_in_order(0))):
        numbers = table.integers(column)
        if numbers is None or numbers.max() > graph.n_nodes or roles.is_named(column, "person", "thing"):
            return column
        # Where ids count the nodes, a feature may look the same.
        is_alone = len(table.columns) <= indexes + 1
        if not (is_alone or roles.is_named(column, "numbering") or is_in_order(column)):
            problem = "may hold the ids. If so, name it `node`. If it is a feature, add a column `node`."
            raise InputError(f"{table.name}: {table.label(column)} {problem}")
    # Ids that match no node, as when they lost their leading zeros, are reported by the join.
    return next((c for c in named if c >= indexes and not shares[c] and could_be_ids(table, c)), None)
