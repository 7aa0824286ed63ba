"""The next nodes of a graph, from known rewards or a list of hits."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sparsebandit import formats
from sparsebandit.bandit.core import Rows
from sparsebandit.bandit.models.node_features import NodeFeatures
from sparsebandit.errors import ExhaustedError, InputError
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
    types = None if features is None else reading.pop("types", None)
    rows, rewards = formats.read_known(known, graph, minimize=request.minimize, **reading)
    side, notes = side_of(graph.ids, rows), []
    among = side if only is None else _listed(only, graph, reading)
    if only is None and side is not None:
        notes.append("The picks are from the side that has the rewards. `only=` chooses others.")
    count = graph.n_nodes if among is None else len(among)
    if not (left := count - len(np.unique(rows) if among is None else np.intersect1d(rows, among))):
        raise ExhaustedError(
            f"all {count:,} nodes {'' if among is None else 'that may be picked '}have a reward, so none is "
            "left to suggest. List only the nodes that were tried."
        )
    if (features := NodeFeatures.of(features, graph.ids, ignore=ignore, types=types, **reading)) is not None:
        features = features.without_leaks(rows, rewards)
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
    options = {name: reading[name] for name in ("ignore_unknown", "encoding") if name in reading}
    if not len(ids := formats.read_nodes(only, graph, **options)):
        raise InputError("`only=` lists no node. List those that may be picked, or leave it out.")
    return np.unique(graph.rows_of(ids))
