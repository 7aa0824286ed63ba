"""What `Graph.from_edges` does with a frame."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.edge_columns import Options
from sparsebandit.formats.graphs.edges import from_table
from sparsebandit.formats.tables.reader import read_table
from sparsebandit.graph.edges import GraphParts, checked_weights, parts_from_rows
from sparsebandit.graph.frames import is_default_index
from sparsebandit.graph.ids import IdIndex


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


def parts_from_frame(frame: Any, weights: Any, ids: NDArray[Any] | None) -> GraphParts:
    """For `Graph.from_edges`: as `read_graph`, but with `weights` and distinct `ids` of its own."""
    if hasattr(frame, "iloc") and frame.ndim == 1 and frame.index.nlevels == 2:  # the weights of pairs
        frame = frame.rename_axis(frame.index.names if all(frame.index.names) else ["source", "target"])
        frame = frame.rename("weight") if frame.name is None else frame
    table, named = read_table(frame), weights if isinstance(weights, str) else None
    if isinstance(frame, Mapping) and not Options().is_header(table.columns):
        cells = {cell for column in range(min(len(frame), 20)) for cell in table.head().text(column)}
        if cells.intersection(table.columns[:20]):
            raise InputError("the dict seems to list nodes' neighbours. Give a pair (id, id) for each edge.")
    if ids is not None and not len(table):
        return parts_from_rows(ids, *np.empty((2, 0), dtype=np.int32))
    try:
        edges = from_table(table, Options(weight=named, bipartite=None if ids is None else False))
    except InputError as error:  # it may advise arguments that `from_edges` lacks
        message = str(error).replace("`weight=", "`weights=")
        more = " sparsebandit.read_graph takes a frame too, with these arguments."
        raise InputError(message + more * bool(re.search(r"`(?!weights)\w+=", message))) from None
    unused, edges.facts["unused_weights"] = edges.facts["unused_weights"], []
    if weights is not None and named is None:
        if edges.facts["columns"]["weight"] is not None:
            raise InputError("the edges have a column of weights and `weights=` is given too. Give only one.")
        weights = _by_label(weights, table.row_labels)
        edges.weights = checked_weights(weights, len(table), "Correct `weights=`.")
        if edges.facts.get("repeats"):
            edges.add_repeats()
    elif unused and len(table.columns) == 3 + table.facts["index_columns"]:
        third = unused[0]
        raise InputError(f"if {shown(third)} holds the weights, pass `weights={third!r}`. If not, drop it.")
    if ids is not None:
        rows = IdIndex(ids).rows(edges.ids)
        edges.ids, edges.sources, edges.targets = ids, rows[edges.sources], rows[edges.targets]
    return edges.parts(table.name)
