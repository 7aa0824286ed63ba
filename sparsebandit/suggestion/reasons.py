"""Why a node was picked, in a few words: the known nodes and the attributes that raised its mean most."""

import numpy as np

from sparsebandit.bandit.core import Rows, Values
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.models.node_features import NodeFeatures
from sparsebandit.build.columns.column import Column
from sparsebandit.graph import Graph

_MOST_TERMS = _MOST_NODES = 3
_WORTH_SAYING = 0.25  # of the largest effect
_GRAPH = ""  # stands for the known nodes, until they are worked out
_UNKNOWN = "little is known of it"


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
    found = []
    for row in picks:
        effects: dict[str, float] = {}
        for source, part in core.parts(row).items():
            if source != "level":
                phrase = _phrase(source, graph, columns, row)
                effects[phrase] = effects.get(phrase, 0.0) + core.sign * part
        least = _WORTH_SAYING * max(0.0, *effects.values())
        phrases = sorted((p for p in effects if effects[p] > least), key=lambda p: -effects[p])[:_MOST_TERMS]
        # Features without names mean little to a reader, so the nodes that have like ones are named too.
        if _GRAPH in phrases or any(phrase.endswith(" features") for phrase in phrases[:1]):
            influences = core.sign * core.influences(row, rows, rewards) * is_good
            nodes = _known_nodes(graph, row, rows, influences, "near" if _GRAPH in phrases else "like")
            phrases = [p or nodes for p in phrases] if _GRAPH in phrases else [*phrases[:2], nodes]
        if sum(effects.values()) <= 0:  # it is no better than the average, and was picked to learn from
            phrases = []
        found.append("; ".join(filter(None, phrases)) or _UNKNOWN)
    return found


def _phrase(source: str, graph: Graph, columns: dict[str, Column], row: int) -> str:
    if source == "degree":
        links = int(graph.adjacency.indptr[row + 1] - graph.adjacency.indptr[row])
        return f"{links:,} link{'s' * (links != 1)}"
    if (group := source.removeprefix("feature ")) == source:
        return _GRAPH
    if group in columns:
        return columns[group].phrase(row)
    name = group.removesuffix(" nearby")
    is_pool = name not in columns and name in ("counts", "numbers", "small columns")
    return ("its " if name == group else "its neighbours' ") + ("features" if is_pool else name)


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
