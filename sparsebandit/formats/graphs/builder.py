"""Formats that declare each node and edge: their builder, and the readers of GraphML, GEXF and GML.

igraph does not read GEXF, makes NaN of absent GraphML weights, and rounds GML's long ids or refuses text.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparsebandit.errors import InputError, LimitError
from sparsebandit.escaping import shown
from sparsebandit.graph.edge_table import CUT_SHORT, Edges, Options, column_weights
from sparsebandit.ids import as_integer
from sparsebandit.tables.numbers import is_number
from sparsebandit.tables.roles import NO_SIMILARITY, is_named
from sparsebandit.tables.source import Source, empty, line_error
from sparsebandit.tables.table import Table


def _named_ids(names: list[str]) -> NDArray[Any]:
    """int64 if all the names are plain integers, else the text."""
    integers = list(map(as_integer, names))
    return np.array(names, dtype=object) if None in integers else np.array(integers, dtype=np.int64)


def labelled(edges: Edges, labels: list[str]) -> Edges:
    """Use the labels as ids, unless some are missing or repeated."""
    if len(set(labels) - {""}) == len(labels) == len(edges.ids):
        edges.ids = _named_ids(labels)
        edges.facts["labels_as_ids"] = True
    elif any(labels):
        edges.notes.append("Some nodes' labels are missing or repeated, so the file's own ids are used.")
    return edges


def character(entity: re.Match[str]) -> str:
    """What an entity such as `&#34;` or `&amp;` stands for."""
    number = entity[0][2:-1]
    # HTML drops the control characters, which NetworkX writes by number.
    return chr(int(number)) if number.isdecimal() and 0 < int(number) < 160 else html.unescape(entity[0])


class GraphBuilder:
    """For formats that declare each node and edge. It keeps only the attributes that may be the weight."""

    def __init__(self, name: str, options: Options) -> None:
        self._name, self._options = name, options
        wanted = ["weight", "value"] if options.weight is None else [str(options.weight).lower()]
        self.node_ids: dict[str, int] = {}  # with their rows
        self.defaults: dict[str, str] = {}  # by the attribute's name in lower case
        self._ends: list[str] = []
        self._lines: list[int] = []
        self._values: dict[str, dict[int, str]] = {name: {} for name in wanted}
        self._examples: dict[str, str] = {}

    def error(self, line: int, message: str) -> InputError:
        return line_error(self._name, line, message)

    def add_node(self, node: str | None, line: int) -> None:
        if not node:
            raise self.error(line, "a node has no id. Give it one.")
        if node in self.node_ids:
            raise self.error(line, f"node {shown(node)} is declared twice. Give each node its own id.")
        self.node_ids[node] = len(self.node_ids)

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

    def edges(self, labels: list[str] | None = None) -> Edges:
        """The `labels`, if there are any, become the ids, provided that each node has its own."""
        if not self.node_ids:
            raise empty(self._name, "has no nodes")
        rows = np.array([self.node_ids.get(end, -1) for end in self._ends], dtype=np.int32)
        for end in np.flatnonzero(rows < 0)[:1]:
            raise self.error(self._lines[end // 2], f"node {shown(self._ends[end])} is not declared. Add it.")
        edges = labelled(Edges(_named_ids(list(self.node_ids)), rows[0::2], rows[1::2]), labels or [])
        chosen = next((name for name, found in self._values.items() if found or name in self.defaults), None)
        if self._options.unweighted:
            return edges
        if chosen is not None:
            values, default = self._values[chosen], self.defaults.get(chosen, "1")
            texts = [values.get(edge, default).strip() for edge in range(len(self._lines))]
            cells = [pa.chunked_array([texts], pa.string())]
            edges.weights = column_weights(Table(self._name, [chosen], True, cells, np.array(self._lines)), 0)
            edges.facts["weight_attribute"] = chosen
        elif self._options.weight is not None:
            others = ", ".join(map(shown, list(self._examples)[:12])) or "none"
            problem = f"no edge has the attribute {shown(self._options.weight)} for `weight=`."
            raise InputError(f"{self._name}: {problem} Their attributes are: {others}.")
        else:
            numeric = [name for name, text in self._examples.items() if is_number(text)]
            edges.facts["unused_weights"] = [name for name in numeric if not is_named(name, *NO_SIMILARITY)]
        return edges


_DEPTH = 1000
# The end of a list, or a key with the start of a list, a string or a number; else the end, or a fault.
_ITEM = re.compile(r'(?:\s++|#[^\r\n]*+)*+(?:(\])|(\w++)\s*+(?:(\[)|"([^"]*+)"|([^\s\[\]"]++))|(\Z)|)')
_ENTITY = re.compile(r"&#?\w{1,10};")


class _Xml:
    """Handlers for Expat. GraphML has `key` and `data` where GEXF has `attribute` and `attvalue`."""

    def __init__(self, source: Source, options: Options) -> None:
        self.name, self.graph = source.name, GraphBuilder(source.name, options)
        self.open: list[tuple[str, dict[str, str]]] = [("", {})] * 2  # the elements around the current one
        self.names: dict[tuple[str, str], str] = {}  # of attributes, by what they describe and by their key
        self.counts: Counter[tuple[str, int]] = Counter()  # of elements, by their tag and depth
        self.labels: list[str] = []
        self.text: list[str] = []
        parser = self.parser = expat.ParserCreate("utf-8")
        parser.buffer_text, parser.CharacterDataHandler = True, self.text.append
        parser.StartElementHandler, parser.EndElementHandler = self.start, self.end
        parser.EntityDeclHandler = parser.AttlistDeclHandler = self.refuse_declaration

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, (parent, around), get = tag.rpartition(":")[2], self.open[-1], attributes.get
        line, depth = self.parser.CurrentLineNumber, len(self.open) - 2
        self.counts[tag, depth] += 1
        if tag == "node" and parent in ("graph", "nodes"):
            self.graph.add_node(get("id"), line)
        elif tag == "edge" and parent in ("graph", "edges"):
            self.graph.add_edge(get("source"), get("target"), line)
            if parent == "edges" and "weight" in attributes:
                self.graph.add_value("weight", attributes["weight"])
        elif tag == "attvalue" and self.open[-2][0] == "edge":
            key = get("for", get("id", ""))
            self.graph.add_value(self.names.get(("edge", key), key), get("value", ""))
        elif tag in ("key", "attribute"):
            owner = around.get("class", "node") if tag == "attribute" else get("for", "all")
            attributes["for"], key = owner.replace("all", "edge"), get("id", "")
            self.names[attributes["for"], key] = get("attr.name", get("title", key))
        elif tag == "hyperedge":
            raise self.graph.error(line, "hyperedges are not read. Turn each into ordinary edges.")
        elif tag == "graph" and depth == 1 and self.counts[tag, depth] > 1:
            raise self.graph.error(line, "a second graph starts here. Save each in its own file.")
        if depth + 1 >= _DEPTH:
            raise LimitError(f"{self.name} nests elements over {_DEPTH:,} deep, which is the limit.")
        self.open.append((tag, attributes))
        self.text.clear()

    def end(self, _: str) -> None:
        (tag, attributes), (parent, around), text = self.open.pop(), self.open[-1], "".join(self.text)
        self.text.clear()
        key = attributes.get("key", "")
        if tag == "data" and parent == "edge":
            self.graph.add_value(self.names.get((parent, key), key), text)
        elif tag == "data" and parent == "node" and self.names.get((parent, key)) == "name":
            self.labels.append(text)
        elif tag == "default" and parent in ("key", "attribute") and around["for"] == "edge" and text.strip():
            self.graph.defaults[self.names["edge", around.get("id", "")].lower()] = text
        elif tag in ("nodes", "edges") and len(self.open) == 4:
            stated, found = attributes.get("count", ""), self.counts.pop((tag[:-1], 3), 0)
            if stated.isdigit() and stated != str(found):
                problem = f"{stated[:20]} {tag} are stated, but {found} listed. {CUT_SHORT}"
                raise self.graph.error(self.parser.CurrentLineNumber, problem)

    def refuse_declaration(self, *_: object) -> None:
        raise LimitError(
            f"{self.name}, line {self.parser.CurrentLineNumber}: XML entity and attribute declarations are "
            "refused, since they can expand without limit. Remove the DOCTYPE."
        )


def read_xml(source: Source, options: Options) -> Edges:
    xml = _Xml(source, options)
    try:
        xml.parser.Parse(source.data, True)
    except expat.ExpatError as error:
        problem = f"the XML is cut short or damaged ({expat.ErrorString(error.code)}). Export it again."
        raise xml.graph.error(error.lineno, problem) from None
    # igraph numbers the nodes n0, n1, ... and keeps their real ids in the attribute `name`.
    numbered = all(node == f"n{row}" for node, row in xml.graph.node_ids.items())
    return xml.graph.edges(xml.labels if numbered else [])


def _gml_records(source: Source, graph: GraphBuilder) -> Iterator[tuple[str, dict[str, str], int]]:
    """The name, plain values and line of each list that lies directly within the graph."""
    text = source.data.decode().replace("\r\n", "\n").replace("\r", "\n")
    values: dict[str, str] = {}
    depth, graphs, in_graph, kind, line, counted = 0, 0, False, "", 1, 0
    for item in _ITEM.finditer(text):
        close, key, opening, string, number, end = item.groups()
        if opening:
            depth += 1
            if depth == 1:
                in_graph = key == "graph"
                graphs += in_graph
            elif depth == 2:
                line, counted = line + text.count("\n", counted, item.end()), item.end()
                kind, values = key, {}
        elif key:
            if depth == 2:
                values[key] = number or _ENTITY.sub(character, string)
        elif close and depth:
            depth -= 1
            if depth == 1 and in_graph:
                yield kind, values, line
        elif end is None or depth:
            line += text.count("\n", counted, item.end())
            raise graph.error(line, "the GML is cut short or damaged here. Export it again.")
    if graphs != 1:
        raise InputError(f"{source.name} holds {graphs} GML graphs. Give a file with one, or pass `format=`.")


def read_gml(source: Source, options: Options) -> Edges:
    graph, labels = GraphBuilder(source.name, options), []
    for kind, values, line in _gml_records(source, graph):
        if kind == "node":
            graph.add_node(values.get("id"), line)
            labels.append(values.get("label", values.get("name", "")))
        elif kind == "edge":
            graph.add_edge(values.pop("source", None), values.pop("target", None), line)
            for attribute, text in values.items():
                graph.add_value(attribute, text)
    return graph.edges(labels)
