"""Why a node was picked, in a few words: the known nodes and the attributes that raised its mean most."""

import numpy as np

from sparsebandit.bandit.core import Rows, Values
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.node_features import NodeFeatures
from sparsebandit.build.columns.categories import Categories
from sparsebandit.build.columns.column import Column
from sparsebandit.build.columns.dates import Dates
from sparsebandit.build.columns.numbers import Numbers
from sparsebandit.build.columns.text import Text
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
    gains = core.sign * (rewards - rewards.mean())
    if core.blank_reason():  # hits alone are all good, whatever their grades
        gains = np.ones(len(rows)) if (core.sign * rewards > core.miss).all() else gains
    wording, found = _Wording(graph, features, rows, gains), []
    for row in picks:
        effects: dict[str, float] = {}
        for source, part in core.parts(row).items():
            if source != "level":
                phrase = wording.of(source, row)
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
        found.append("; ".join(filter(None, phrases)) or _UNKNOWN)
    return found


class _Wording:
    """Says what a node's attributes are, in the terms in which they raised it."""

    def __init__(self, graph: Graph, features: NodeFeatures | None, rows: Rows, gains: Values) -> None:
        self._adjacency, self._rows, self._gains = graph.adjacency, rows, gains
        self._columns = {} if features is None else {column.name: column for column in features.typed}
        self._measures: dict[str, Values] = {}

    def of(self, source: str, row: int) -> str:
        """For one of the `parts` of its mean."""
        neighbours = self._adjacency.indices[self._adjacency.indptr[row] : self._adjacency.indptr[row + 1]]
        if source == "degree":
            return f"{len(neighbours):,} link{'s' * (len(neighbours) != 1)}"
        if (group := source.removeprefix("feature ")) == source:
            return _GRAPH
        if group in self._columns:
            return self._attribute(self._columns[group], np.array([row]), own=True)
        if (name := group.removesuffix(" nearby")) in self._columns and len(neighbours):
            return f"neighbours with {self._attribute(self._columns[name], neighbours, own=False)}"
        return "its features" if name == group else "its neighbours' features"

    def _attribute(self, column: Column, nodes: Rows, own: bool) -> str:
        name, codes = column.name, column.codes[nodes]
        blank = column.is_blank(codes)
        if 2 * blank.sum() > len(codes):
            return f"no {name}"
        codes = codes[~blank]
        if isinstance(column, Categories):
            return f"{name} {column.levels[np.bincount(codes).argmax()][:40]}"
        if isinstance(column, Numbers):
            words = (
                ("early", "middling", "late") if isinstance(column, Dates) else ("low", "middling", "high")
            )
            size = words[min(2, int(3 * self._measure(column)[codes].mean()))]
            return f"{size} {name}" + (f" ({column.spelled(codes[0])})" if own else "")
        if isinstance(column, Text):
            worths = self._measure(column) * column.counts[codes].sign().sum(axis=0)
            if worths.max() > 0:
                return f"{column.word(int(worths.argmax()))[:40]!r} in {name}"
        return f"such a {name}"

    def _measure(self, column: Numbers | Text) -> Values:
        """The quantile of each number, or how far each word goes with the good known nodes."""
        if column.name not in self._measures:
            counts = np.bincount(column.codes[~column.is_blank(column.codes)], minlength=len(column.levels))
            if isinstance(column, Text):
                holds = column.counts.sign()
                measure = self._gains @ holds[column.codes[self._rows]] / np.sqrt(counts @ holds)
            else:
                measure = (np.cumsum(counts) - counts / 2) / counts.sum()
            self._measures[column.name] = measure
        return self._measures[column.name]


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
