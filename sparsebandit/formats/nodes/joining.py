"""Opens a table of nodes, and joins its rows to a graph's."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparsebandit.advice import type_name
from sparsebandit.errors import InputError
from sparsebandit.formats.nodes.id_column import ID_NAMES, Column, could_be_ids
from sparsebandit.formats.nodes.matching import find_rows, unknown_ids
from sparsebandit.formats.source import empty
from sparsebandit.formats.tables.reader import TableLike, read_table
from sparsebandit.formats.tables.roles import is_named
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph import Graph
from sparsebandit.graph.frames import is_frame
from sparsebandit.graph.ids import examples
from sparsebandit.progress import caution


def _as_frame(given: Any, is_list: bool) -> Any:
    if isinstance(given, str | bytes | PathLike) or is_frame(given):
        return given
    if isinstance(given, Mapping):
        return {"node": list(given), "value": list(given.values())}
    if is_list and isinstance(given, Iterable) and not hasattr(given, "read"):
        ids = sorted(given, key=str) if isinstance(given, set | frozenset) else given
        return {"node": ids if isinstance(ids, np.ndarray) and ids.ndim == 1 else list(ids)}
    return given


def with_row_numbers(table: Table, values: Collection[Any]) -> Table:
    """pandas's default index holds the ids, if no column can. `values` are names of other columns."""
    if not table.default_index or table.find(*ID_NAMES) is not None:
        return table
    others = [column for column, name in enumerate(table.columns) if name not in values]
    like_ids = (is_named(table.columns[c], "identifier") or could_be_ids(table, c) for c in others[:20])
    if len(table.columns) > 1 and any(like_ids):
        return table
    cells = [pa.chunked_array([np.arange(len(table))]), *table.cells]
    facts = table.facts | {"index_columns": 1}
    return replace(table, columns=["", *table.columns], cells=cells, facts=facts, default_index=False)


def open_table(
    given: TableLike, graph: Graph | None, names: Collection[Column], is_list: bool = False, **dialect: Any
) -> Table:
    """`names` are those that the columns are likely to have. `is_list` expects ids alone.

    The graph's ids show whether a line such as `#a` is a comment, and whether spaces separate cells.
    """
    if not isinstance(graph, Graph) and (graph is not None or not is_list):
        raise InputError(
            f"expected a sparsebandit.Graph, not {type_name(graph)}. For a basis, pass basis.graph; "
            "for another library's graph, see Graph.from_networkx and Graph.from_igraph."
        )
    text_ids = graph.ids.tolist() if graph is not None and graph.ids.dtype == object else []
    if dialect.get("comments") is None and any(node.startswith(("#", "%")) for node in text_ids):
        dialect["comments"] = False
    expect = [*ID_NAMES, "name", *(name for name in names if isinstance(name, str))]
    blanks = not is_list or (graph is not None and not any(" " in node for node in text_ids))
    usual, dialect["shared"] = ["user"] * (graph is None), dialect.get("shared", True)
    table = read_table(_as_frame(given, is_list), expect=expect, usual=usual, blanks=blanks, **dialect)
    if not len(table) and table.facts["format"] != "frame":
        raise empty(table.name, "has a header but no rows")
    return table if is_list else with_row_numbers(table, names)


def join(table: Table, column: int, graph: Graph, ignore_unknown: bool) -> tuple[Table, NDArray[np.int64]]:
    """The table's rows whose ids are nodes, and the graph's row for each."""
    rows = find_rows(table, column, graph)
    if count := np.count_nonzero(~(known := rows >= 0)):
        if not (ignore_unknown and known.any()):
            remedy = "Correct those rows, or pass `ignore_unknown=True` to skip them." * bool(known.any())
            raise unknown_ids(table, column, graph, rows, remedy)
        which = "1 row whose id is" if count == 1 else f"{count:,} rows whose ids are"
        caution(f"{table.name}: skipped {which} not in the graph.")
    return table.select(known), rows[known]


def repeated_node(table: Table, graph: Graph, rows: NDArray[np.int64], first: int, other: int) -> InputError:
    node = examples(graph.ids[rows[[first]]])
    return table.error(other, f"node {node} has another value on {table.place(first)}. Keep one of them.")


def by_node(table: Table, graph: Graph, rows: NDArray[np.int64], values: NDArray[np.float64]) -> NDArray[Any]:
    """Values in the graph's order, NaN where there are none. A node may be repeated only with the same."""
    placed = np.full((graph.n_nodes, *values.shape[1:]), np.nan)
    placed[rows[::-1]] = values[::-1]
    differs = (placed[rows] != values).reshape(len(rows), math.prod(values.shape[1:])).any(axis=1)
    for other in np.flatnonzero(differs)[:1]:
        raise repeated_node(table, graph, rows, int(np.argmax(rows == rows[other])), other)
    return placed


def check_complete(table: Table, graph: Graph, absent: NDArray[np.bool_], what: str, remedy: str) -> None:
    if absent.any():
        problem = f"has no {what} for {absent.sum():,} of the graph's {graph.n_nodes:,} nodes"
        raise InputError(f"{table.name} {problem}: {examples(graph.ids[absent])}. {remedy}")
