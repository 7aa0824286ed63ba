"""Why a node was picked, in a few words: the known nodes and the attributes that raised its mean most."""

import numpy as np

from sparsebandit.bandit.core import Rows, Values
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.models.node_features import NodeFeatures
from sparsebandit.build.columns.column import Column
from sparsebandit.graph import Graph

_MOST_TERMS, _MOST_NODES = 3, 3
_WORTH_SAYING = 0.25  # of the largest effect
_POOLS = {"counts": "features", "numbers": "features", "small columns": "features"}


def reasons(
    core: ModelCore,
    graph: Graph,
    features: NodeFeatures | None,
    picks: list[int],
    rows: Rows,
    rewards: Values,
) -> list[str]:
    """`rows` and `rewards` are all that `core` has learned, in that order."""
    columns = {} if features is None else {column.name: column for column in features.typed}
    is_good = core.sign * rewards >= np.mean(core.sign * rewards) - 1e-12 * np.abs(rewards).max()
    degrees, found = np.diff(graph.adjacency.indptr), []
    for row in picks:
        effects: dict[str, float] = {}
        for source, part in core.parts(row).items():
            if source.startswith("feature "):
                phrase = _attribute(source.removeprefix("feature "), columns, row)
            elif source == "degree":
                phrase = f"{degrees[row]:,} link{'s' * int(degrees[row] != 1)}"
            else:
                phrase = ""
            effects[phrase] = effects.get(phrase, 0.0) + core.sign * part
        least = _WORTH_SAYING * max(0.0, *effects.values())
        phrases = [phrase for phrase in sorted(effects, key=lambda p: -effects[p]) if effects[phrase] > least]
        phrases = phrases[:_MOST_TERMS]
        # Pooled features mean little to a reader, so the nodes that have like ones are named too.
        if "" in phrases or (phrases and phrases[0].endswith("features")):
            influences = core.sign * core.influences(row, rows, rewards) * is_good
            nodes = _known_nodes(graph, row, rows, influences, "near" if "" in phrases else "like")
            phrases = [phrase or nodes for phrase in phrases] if "" in phrases else [*phrases[:2], nodes]
        found.append("; ".join(filter(None, phrases)) or "little is known of it")
    return found


def _attribute(group: str, columns: dict[str, Column], row: int) -> str:
    if group in columns:
        return columns[group].phrase(row)
    name = group.removesuffix(" nearby")
    return ("its " if name == group else "its neighbours' ") + _POOLS.get(name, name)


def _known_nodes(graph: Graph, row: int, rows: Rows, influences: Values, relation: str) -> str:
    distinct, places = np.unique(rows, return_inverse=True)
    totals = np.bincount(places, influences)
    best = np.argsort(-totals, kind="stable")[:_MOST_NODES]
    named = distinct[best[totals[best] > _WORTH_SAYING * max(0.0, totals.max())]]
    adjacency = graph.adjacency
    is_linked = np.isin(named, adjacency.indices[adjacency.indptr[row] : adjacency.indptr[row + 1]])
    groups = {"linked to": named[is_linked], relation: named[~is_linked]}
    listed = {word: ", ".join(map(str, graph.ids[some].tolist())) for word, some in groups.items()}
    return " and ".join(f"{word} {nodes}" for word, nodes in listed.items() if nodes)
