"""What `Graph.from_edges` does with a frame: as `read_graph`, but with `weights` and `ids` of its own."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs import edge_columns, edge_list
from sparsebandit.formats.graphs.edges import Options
from sparsebandit.formats.tables.reader import Dialect, parse_frame
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph.edges import GraphParts, checked_weights, parts_from_rows
from sparsebandit.graph.frames import is_default_index
from sparsebandit.graph.ids import IdIndex

_READ_GRAPH = "sparsebandit.read_graph takes a frame too, with these arguments."


def _by_label(weights: Any, labels: Any) -> Any:
    """A Series goes with the frame's rows by its index."""
    if labels is None or not hasattr(weights, "iloc") or weights.index.equals(labels):
        return weights
    if weights.index.is_unique and labels.isin(weights.index).all():
        return weights.loc[labels]
    if is_default_index(weights.index) or is_default_index(labels):
        return weights
    raise InputError(
        "the index of `weights=` is not that of the edges. Give them the same, or pass weights.to_numpy()."
    )


def _parts(table: Table, weights: Any, ids: Any) -> GraphParts:
    named = weights if isinstance(weights, str) else None
    sides = None if ids is None else False
    edges = edge_list.from_table(table, Options("edges", None, None, named, False, sides, Dialect()), [])
    if weights is not None and named is None:
        if edges.facts["columns"]["weight"] is not None:
            raise InputError("the edges have a column of weights and `weights=` is given too. Give only one.")
        edges.weights = checked_weights(
            _by_label(weights, table.row_labels), len(table), "Correct `weights=`."
        )
        if edges.facts.get("repeats"):
            edges.add_repeats()
    elif (third := edges.facts["unused_weights"]) and len(table.columns) == 3 + table.facts["index_columns"]:
        raise InputError(
            f"if {shown(third[0])} holds the weights, pass `weights={third[0]!r}`. If not, drop it."
        )
    edges.facts["unused_weights"] = []
    if ids is not None:
        rows = IdIndex(ids).rows(edges.ids)
        edges.ids, edges.sources, edges.targets = ids, rows[edges.sources], rows[edges.targets]
    return edges.parts(table.name)


def _for_from_edges(message: str) -> str:
    """`from_edges` has `weights`, but none of the other arguments that a message may advise."""
    message = message.replace("`weight=", "`weights=")
    return f"{message} {_READ_GRAPH}" if re.search(r"`(?!weights|ids)\w+=", message) else message


def parts_from_frame(frame: Any, weights: Any, ids: Any) -> GraphParts:
    """`ids` is None, or an array of distinct ids."""
    if hasattr(frame, "iloc") and frame.ndim == 1 and frame.index.nlevels == 2:  # the weights of pairs
        frame = frame.rename_axis(frame.index.names if all(frame.index.names) else ["source", "target"])
        frame = frame.rename("weight") if frame.name is None else frame
    table = parse_frame(frame, Dialect())
    if (
        isinstance(frame, Mapping)
        and not edge_columns.is_usual(table.columns)
        and any(
            name in table.head().text(column)
            for column in range(min(len(frame), 20))
            for name in table.columns[:20]
        )
    ):
        raise InputError("the dict seems to list each node's neighbours. Give a pair (id, id) for each edge.")
    if ids is not None and not len(table):
        return parts_from_rows(ids, *np.empty((2, 0), dtype=np.int32))
    try:
        return _parts(table, weights, ids)
    except InputError as error:
        raise InputError(_for_from_edges(str(error))) from None
