"""GraphML, GEXF and GML, in which nodes and edges are nested records.

igraph does not read GEXF, makes NaN of absent GraphML weights, and rounds GML's long ids or refuses text.
"""

import re
from collections import Counter
from collections.abc import Iterator
from xml.parsers import expat

from sparsebandit.errors import InputError, LimitError
from sparsebandit.formats.graphs.builder import CUT_SHORT, GraphBuilder, character
from sparsebandit.formats.graphs.edge_columns import Options
from sparsebandit.formats.graphs.edges import Edges
from sparsebandit.formats.source import Source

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
