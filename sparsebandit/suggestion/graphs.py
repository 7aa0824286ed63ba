"""The next nodes of a graph, from known rewards or a list of hits, and why each was picked."""

from typing import Any

import numpy as np

from sparsebandit import formats
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.errors import ExhaustedError, InputError
from sparsebandit.graph import Graph
from sparsebandit.ids import side_of
from sparsebandit.spectrum import Basis, embed
from sparsebandit.spectrum.embedding import cached_embed
from sparsebandit.suggestion.request import Request, learning_order
from sparsebandit.suggestion.result import Suggestions

_MOST_TERMS = _MOST_NODES = 3
_WORTH_SAYING = 0.25  # of the largest effect
_GRAPH = ""  # stands for the known nodes, until they are worked out


def suggest_nodes(
    source: Graph | Basis, known: Any, request: Request, features: Any, only: Any, ignore: Any, **reading: Any
) -> Suggestions:
    """All input is read before any basis is computed, so that a fault in it shows at once."""
    graph = source if isinstance(source, Graph) else source.graph
    if features is not None or ignore:  # a bare graph does not wait for these imports
        from sparsebandit.build.attributes.features import NodeFeatures
        from sparsebandit.build.attributes.reading import declarations

        features = NodeFeatures.of(features, graph.ids, ignore=ignore, **reading | declarations(reading))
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
    if features is not None:
        features, listed = features.without_leaks(rows, rewards), features.table.listed
        if listed is not None and len(rows) and not listed[rows].any():
            notes.append("The features have no row for any known node, so they teach little. Add those rows.")
    if isinstance(source, Graph):
        settings: dict[str, Any] = {"k": 100, "laplacian": "auto", "solver": "auto"}
        source = cached_embed(graph, **settings)[0] if request.cache else embed(graph, **settings)

    core = request.informed_core(source, rows, rewards, repeat=False, features=features)
    picks = core.select(request.batch_size(left), among)
    for row in picks:  # so that the deviations are those of the rewards alone
        core.release(row)
    means, deviations = core.predict(np.array(picks))
    if blank := core.blank_reason():
        notes.append(f"The mean and sd are blank, since {blank}.")
    order = learning_order(rows, rewards)
    why = _reasons(core, graph, features, picks, rows[order], rewards[order])
    records = [
        {"node": graph.ids.item(row), "mean": mean, "sd": deviation, "reason": reason}
        for row, mean, deviation, reason in zip(picks, means.tolist(), deviations.tolist(), why, strict=True)
    ]
    summary = {"results": len(rows), "candidates": left, "method": "model" if len(rows) else "spread"}
    columns = {} if features is None else features.descriptions()
    return Suggestions(records, picks, columns, {"notes": notes, **summary}, to_fill=("reward",))


def _listed(only: Any, graph: Graph, reading: dict[str, Any]) -> Rows:
    if np.shape(only) == (graph.n_nodes,) and graph.n_nodes > 2 and set(list(only)) <= {0, 1}:
        raise InputError("`only=` takes the ids of nodes, not a mask. Pass graph.ids[mask == 1].")
    options = {name: reading[name] for name in reading.keys() & {"encoding", "ignore_unknown"}}
    if not len(ids := formats.read_nodes(only, graph, **options)):
        raise InputError("`only=` lists no node. List those that may be picked, or leave it out.")
    return np.unique(graph.rows_of(ids))


def _side(graph: Graph, rows: Rows) -> Rows | None:
    """The kind of node that has the rewards, if every edge joins one of that kind to another."""
    if (side := side_of(graph.ids, rows)) is None:
        return None
    links = graph.adjacency[side]
    return side if links.nnz == graph.n_edges and not links[:, side].nnz and len(side) > 1 else None


def _reasons(
    core: ModelCore, graph: Graph, features: Any, picks: list[int], rows: Rows, rewards: Values
) -> list[str]:
    """The known nodes and attributes that raised each pick's mean most. `core` learned `rows` in order."""
    if not len(rows):
        return ["nothing is known yet"] * len(picks)
    gains = core.sign * (rewards - rewards.mean())
    if core.blank_reason():  # hits alone are all good, whatever their grades
        gains = np.ones(len(rows)) if (core.sign * rewards > core.miss).all() else gains
    wordings, found = {} if features is None else features.wordings(rows, gains), []
    for row in picks:
        effects: dict[str, float] = {}
        for source, part in core.parts(row).items():
            if source != "level":
                phrase = _phrase(source, row, _neighbours(graph, row), wordings)
                effects[phrase] = effects.get(phrase, 0.0) + core.sign * part
        least = _WORTH_SAYING * max(0.0, *effects.values())
        phrases = sorted((p for p in effects if effects[p] > least), key=lambda p: -effects[p])[:_MOST_TERMS]
        # Features without names mean little to a reader, so the nodes that have like ones are named too.
        if _GRAPH in phrases or any(phrase.endswith(" features") for phrase in phrases[:1]):
            influences = core.sign * core.influences(row, rows, rewards) * (gains > 0)
            nodes = _known_nodes(graph, row, rows, influences, "near" if _GRAPH in phrases else "like")
            phrases = [p or nodes for p in phrases] if _GRAPH in phrases else [*phrases[:2], nodes]
        if sum(effects.values()) <= 0:  # it is no better than the average, and was picked to learn from
            phrases = []
        found.append("; ".join(filter(None, phrases)) or "little is known of it")
    return found


def _neighbours(graph: Graph, row: int) -> Rows:
    return np.asarray(graph.adjacency.indices[graph.adjacency.indptr[row] : graph.adjacency.indptr[row + 1]])


def _phrase(source: str, row: int, neighbours: Rows, wordings: dict[str, Any]) -> str:
    """For one of the `parts` of a node's mean."""
    if source == "degree":
        return f"{len(neighbours):,} link{'s' * (len(neighbours) != 1)}"
    if (group := source.removeprefix("feature ")) == source:
        return _GRAPH
    if group in wordings:
        return str(wordings[group].of(np.array([row]), own=True))
    if (name := group.removesuffix(" nearby")) in wordings and len(neighbours):
        return f"neighbours with {wordings[name].of(neighbours, own=False)}"
    return "its features" if name == group else "its neighbours' features"


def _known_nodes(graph: Graph, row: int, rows: Rows, influences: Values, relation: str) -> str:
    distinct, places = np.unique(rows, return_inverse=True)
    totals = np.bincount(places, influences)
    best = np.argsort(-totals, kind="stable")[:_MOST_NODES]
    named = distinct[best[totals[best] > _WORTH_SAYING * max(0.0, totals.max())]]
    is_linked = np.isin(named, _neighbours(graph, row))
    groups = {"linked to": named[is_linked], relation: named[~is_linked]}
    listed = {word: ", ".join(map(str, graph.ids[some].tolist())) for word, some in groups.items()}
    return " and ".join(f"{word} {nodes}" for word, nodes in listed.items() if nodes)
