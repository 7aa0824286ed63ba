"""Collects the nodes and edges of formats that declare each one: GraphML, GEXF and GML."""

import html
import re
from collections.abc import Collection

import numpy as np

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.edges import (
    IGNORE_WEIGHTS,
    Edges,
    Options,
    check_weights,
    named_ids,
)
from sparsebandit.formats.source import line_error
from sparsebandit.formats.tables.numbers import is_number
from sparsebandit.formats.tables.roles import NO_SIMILARITY, is_named


class GraphBuilder:
    """Keeps, of the edges' attributes, only those that may turn out to be the weight."""

    def __init__(self, name: str, options: Options) -> None:
        self._name, self._options = name, options
        self._wanted = ["weight", "value"] if options.weight is None else [str(options.weight).lower()]
        self._rows: dict[str, int] = {}
        self._ends: list[str] = []
        self._lines: list[int] = []
        self._values: dict[str, dict[int, str]] = {name: {} for name in self._wanted}
        self._examples: dict[str, str] = {}
        self.defaults: dict[str, str] = {}  # by the attribute's name in lower case

    def error(self, line: int, message: str) -> InputError:
        return line_error(self._name, line, message)

    def add_node(self, node: str | None, line: int) -> None:
        if not node:
            raise self.error(line, "a node has no id. Give it one.")
        if node in self._rows:
            raise self.error(line, f"node {shown(node)} is declared twice. Give each node its own id.")
        self._rows[node] = len(self._rows)

    def add_edge(self, source: str | None, target: str | None, line: int) -> None:
        if not source or not target:
            raise self.error(line, "an edge lacks its source or target. Give it both.")
        self._ends += source, target
        self._lines.append(line)

    def add_value(self, attribute: str, text: str) -> None:
        """An attribute of the last edge."""
        if (values := self._values.get(attribute.lower())) is not None and text.strip():
            values[len(self._lines) - 1] = text
        self._examples.setdefault(attribute, text)

    @property
    def node_ids(self) -> Collection[str]:
        return self._rows

    def _add_weights(self, edges: Edges) -> None:
        chosen = next((name for name in self._wanted if self._values[name] or name in self.defaults), None)
        if chosen is None:
            if self._options.weight is not None:
                others = ", ".join(map(shown, list(self._examples)[:12])) or "none"
                raise InputError(
                    f"{self._name}: no edge has the attribute {shown(self._options.weight)} for `weight=`. "
                    f"Their attributes are: {others}."
                )
            numeric = [name for name, text in self._examples.items() if is_number(text)]
            edges.facts["unused_weights"] = [name for name in numeric if not is_named(name, *NO_SIMILARITY)]
            return
        weights, values = np.empty(len(self._lines)), self._values[chosen]
        for edge, line in enumerate(self._lines):
            text = values.get(edge) or self.defaults.get(chosen, "1")
            try:
                weights[edge] = float(text)
            except ValueError:
                raise self.error(
                    line, f"the weight {shown(text)} is not a number. {IGNORE_WEIGHTS}"
                ) from None
        edges.weights = check_weights(weights, lambda edge, text: self.error(self._lines[edge], text))
        edges.facts["weight_attribute"] = chosen

    def edges(self, labels: list[str] | None = None) -> Edges:
        """The `labels`, if there are any, become the ids, provided that each node has its own."""
        if not self._rows:
            raise InputError(f"{self._name} has no nodes. Check the export that made it.")
        rows = np.array([self._rows.get(end, -1) for end in self._ends], dtype=np.int32)
        if (rows < 0).any():
            end = int(rows.argmin())
            raise self.error(self._lines[end // 2], f"node {shown(self._ends[end])} is not declared. Add it.")
        edges = labelled(Edges(named_ids(list(self._rows)), rows[0::2], rows[1::2]), labels or [])
        if not self._options.unweighted:
            self._add_weights(edges)
        return edges


def labelled(edges: Edges, labels: list[str]) -> Edges:
    """Use the labels as ids, unless some are missing or repeated."""
    if len(set(labels) - {""}) == len(labels) == len(edges.ids):
        edges.ids = named_ids(labels)
        edges.facts["labels_as_ids"] = True
    elif any(labels):
        edges.notes.append("Some nodes' labels are missing or repeated, so the file's own ids are used.")
    return edges


def character(entity: re.Match[str]) -> str:
    """What an entity such as `&#34;` or `&amp;` stands for."""
    number = entity[0][2:-1]
    # HTML drops the control characters, which NetworkX writes by number.
    return chr(int(number)) if number.isdecimal() and 0 < int(number) < 160 else html.unescape(entity[0])
