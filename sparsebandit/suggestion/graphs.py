"""The next nodes of a graph, from known rewards or a list of hits."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sparsebandit import formats
from sparsebandit.bandit.core import Rows
from sparsebandit.bandit.node_features import NodeFeatures
from sparsebandit.build.attributes.reading import declarations
from sparsebandit.errors import ExhaustedError, InputError
from sparsebandit.formats.nodes.id_column import find_id_column
from sparsebandit.formats.nodes.joining import open_table
from sparsebandit.formats.nodes.values import listed_ids
from sparsebandit.graph import Graph
from sparsebandit.graph.sides import side_of
from sparsebandit.spectrum import Basis, embed
from sparsebandit.spectrum.cache import cached_embed
from sparsebandit.suggestion.reasons import reasons
from sparsebandit.suggestion.request import Request, learning_order
from sparsebandit.suggestion.result import Suggestions


def suggest_nodes(
    source: Graph | Basis,
    known: Any,
    request: Request,
    features: Any = None,
    only: Any = None,
    ignore: Collection[str] | str = (),
    **reading: Any,
) -> Suggestions:
    """All input is read before any basis is computed, so that a fault in it shows at once."""
    graph = source if isinstance(source, Graph) else source.graph
    declared = {} if features is None else declarations(reading)
    rows, rewards = formats.read_known(known, graph, minimize=request.minimize, **reading)
    side, notes = _side(graph, rows), []
    among = side if only is None else _listed(only, graph, reading)
    if only is None and side is not None:
        notes.append("The picks are from the side that has the rewards. `only=` chooses others.")
    count = graph.n_nodes if among is None else len(among)
    if not (left := count - len(np.unique(rows) if among is None else np.intersect1d(rows, among))):
        raise ExhaustedError(
            f"all {count:,} nodes {'' if among is None else 'that may be picked '}have a reward, so none is "
            "left to suggest. List only the nodes that were tried."
        )
    if (features := NodeFeatures.of(features, graph.ids, ignore=ignore, **reading | declared)) is not None:
        features, listed = features.without_leaks(rows, rewards), features.table.listed
        if listed is not None and len(rows) and not listed[rows].any():
            notes.append("The features have no row for any known node, so they teach little. Add those rows.")
    if isinstance(source, Graph):
        settings: dict[str, Any] = {"k": 100, "laplacian": "auto", "solver": "auto"}
        source = cached_embed(graph, **settings)[0] if request.cache else embed(graph, **settings)

    core = request.informed_core(source, rows, rewards, features=features)
    picks = core.select(request.batch_size(left), among)
    for row in picks:  # so that the deviations are those of the rewards alone
        core.release(row)
    means, deviations = core.predict(np.array(picks))
    if blank := core.blank_reason():
        notes.append(f"The mean and sd are blank, since {blank}.")
    why = ["nothing is known yet"] * len(picks)
    if len(rows):
        order = learning_order(rows, rewards)
        why = reasons(core, graph, features, picks, rows[order], rewards[order])
    records = [
        {"node": graph.ids.item(row), "mean": mean, "sd": deviation, "reason": reason}
        for row, mean, deviation, reason in zip(picks, means.tolist(), deviations.tolist(), why, strict=True)
    ]
    summary = {"results": len(rows), "candidates": left, "method": "model" if len(rows) else "spread"}
    columns = {} if features is None else features.descriptions()
    return Suggestions(records, picks, columns, summary | {"notes": notes})


def _listed(only: Any, graph: Graph, reading: dict[str, Any]) -> Rows:
    if np.shape(only) == (graph.n_nodes,) and graph.n_nodes > 2 and set(list(only)) <= {0, 1}:
        raise InputError("`only=` takes the ids of nodes, not a mask. Pass graph.ids[mask == 1].")
    table = open_table(only, graph, [], is_list=True, encoding=reading.get("encoding"))
    column = find_id_column(table, graph, None, is_list=True)
    if not len(ids := listed_ids(table, column, graph, bool(reading.get("ignore_unknown")), True)):
        raise InputError("`only=` lists no node. List those that may be picked, or leave it out.")
    others = [other for other, name in enumerate(table.columns) if other != column and name]
    is_flagged = len(others) == 1 and table.is_numeric(others[0], or_truth=True)
    if is_flagged and set(np.unique(table.numbers(others[0], blank=True)).tolist()) == {0, 1}:
        raise InputError(
            f"every node in `only=` may be picked, whatever {table.label(others[0])} says. Keep the rows "
            "that are meant, or remove that column."
        )
    return np.unique(graph.rows_of(ids))


def _side(graph: Graph, rows: Rows) -> Rows | None:
    """The kind of node that has the rewards, if every edge joins one of that kind to another."""
    if (side := side_of(graph.ids, rows)) is None:
        return None
    links = graph.adjacency[side]
    return side if links.nnz == graph.n_edges and not links[:, side].nnz and len(side) > 1 else None
