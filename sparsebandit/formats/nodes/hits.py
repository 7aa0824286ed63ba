"""A bare list of hits, and what may be mistaken for one."""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.formats.nodes.id_column import could_be_ids, find_id_column
from sparsebandit.formats.nodes.joining import open_table
from sparsebandit.formats.nodes.matching import find_rows
from sparsebandit.formats.nodes.values import listed_ids
from sparsebandit.formats.tables.numbers import TRUTHS
from sparsebandit.formats.tables.reader import TableLike
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph import Graph
from sparsebandit.progress import caution

_FLAGS = {"", "0", "1", "0.0", "1.0", *TRUTHS}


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


def refuse_if_ids(table: Table, column: int, graph: Graph) -> None:
    """For a Series that is read as rewards by its index. Filtering a Series of hits leaves such an index."""
    table = table.select(~table.blank(column))
    rows = find_rows(table, column, graph)
    if (rows < 0).any() or len(np.unique(rows)) < len(rows):
        return
    values = table.numbers(column)
    filtered = getattr(table.row_labels, "is_monotonic_increasing", False)
    if filtered and (values % 1 == 0).all() and values.max() > max(1, min(10, graph.n_nodes / 2)):
        raise InputError(
            f"{table.name}: each value is a node's id. If the values are hits, pass list(series). If they "
            "are the rewards of the nodes in the index, pass series.rename('reward')."
        )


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


def read_hits(path: TableLike, graph: Graph, ignore_unknown: bool = False, **dialect: Any) -> NDArray[Any]:
    """The distinct ids in a file, a frame or a list that holds nothing else."""
    table = open_table(path, graph, [], is_list=True, **dialect)
    column = find_id_column(table, graph, None, is_list=True)
    return hit_ids(table, column, graph, ignore_unknown, dialect.get("header") is None)
