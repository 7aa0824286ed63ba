"""What the readers of graph files share: nodes that a header counts, and nodes that a file declares."""

import html
import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparsebandit.errors import InputError, LimitError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.edge_columns import Options
from sparsebandit.formats.graphs.edges import Edges, column_weights
from sparsebandit.formats.source import Source, empty, line_error
from sparsebandit.formats.tables.numbers import is_number
from sparsebandit.formats.tables.roles import NO_SIMILARITY, is_named
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph.ids import Rows, as_integer

CUT_SHORT = "The file is cut short or was edited: get it again, or correct the count."
# Isolated nodes take no room in a file, so a header may claim some without the bytes to show for them.
_MOST_NODES, _FREELY_CLAIMED_NODES = 500 * 10**6, 10 * 10**6


def check_nodes(source: Source, claimed: int) -> None:
    if claimed > min(_MOST_NODES, max(_FREELY_CLAIMED_NODES, len(source.data))):
        raise LimitError(
            f"{source.name} claims {claimed:,} nodes in {len(source.data):,} bytes. The limit is "
            f"{_MOST_NODES:,}, and one for each byte beyond {_FREELY_CLAIMED_NODES:,}. Check its header."
        )


def numbered_ids(source: Source, count: int, first: int = 1) -> NDArray[np.int64]:
    check_nodes(source, count)
    if count < 1:
        raise empty(source.name, "has no nodes")
    return np.arange(first, first + count, dtype=np.int64)


def numbered_rows(table: Table, column: int, count: int) -> Rows:
    """The rows of nodes that the file numbers from 1 to `count`."""
    numbers: Any = table.integers(column)
    if numbers is None:
        numbers = table.numbers(column, remedy="The file is cut short or damaged.")
    problem = f"is not a node: the header numbers them from 1 to {count:,}. Correct one or the other."
    table.refuse((numbers < 1) | (numbers > count) | (numbers != np.floor(numbers)), problem, column)
    return np.asarray(numbers - 1, dtype=np.int32)


def missing_line_end(source: Source) -> list[str]:
    """Counts cannot show that a file was cut within its last number."""
    if source.data[-1:].isspace():
        return []
    return ["The last line has no line end. If the file was cut short there, its last edge is wrong."]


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
