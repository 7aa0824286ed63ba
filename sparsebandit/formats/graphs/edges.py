"""What every format's reader is given, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats import limits
from sparsebandit.formats.source import Source
from sparsebandit.formats.tables.numbers import plain_integers
from sparsebandit.formats.tables.reader import Dialect
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph.edges import GraphParts, Rows, first_bad_weight, parts_from_rows
from sparsebandit.progress import caution, remark

IGNORE_WEIGHTS = "Correct it, or pass `unweighted=True` to ignore the weights."
CUT_SHORT = "The file is cut short or was edited: get it again, or correct the count."


@dataclass(frozen=True)
class Options:
    """The options of `read_graph`."""

    format: str
    source: str | int | None
    target: str | int | None
    weight: str | int | None
    unweighted: bool
    bipartite: bool | None
    dialect: Dialect
    repeats: str | None = None


@dataclass
class Edges:
    """The edges as the file lists them, between rows of `ids`, before any are merged or dropped."""

    ids: NDArray[Any]
    sources: Rows
    targets: Rows
    weights: NDArray[np.float64] | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # warnings for the user

    def pairs(self, directed: bool) -> NDArray[np.int64]:
        """A number for each edge, which those between the same nodes share."""
        first, second = self.sources, self.targets
        if not directed:
            first, second = np.minimum(first, second), np.maximum(first, second)
        return first.astype(np.int64) << 32 | second

    def add_repeats(self, directed: bool | None = None) -> None:
        """Give each edge the total weight of its pair, since merging keeps the largest.

        By default the two directions add up too, unless each pair is listed alike both ways.
        """
        self.facts["repeats"], pairs = "add", self.pairs(directed=False)
        if np.diff(np.sort(pairs)).all():
            return
        pair = np.unique(pairs, return_inverse=True)[1]
        weights = np.ones(len(pair)) if self.weights is None else self.weights
        there, back = (
            np.bincount(pair, weights * way)
            for way in (self.sources < self.targets, self.sources > self.targets)
        )
        apart = np.array_equal(there, back) if directed is None else directed
        if not np.isfinite(totals := np.maximum(there, back) if apart else there + back).all():
            raise InputError(f"the weights of a repeated pair add up to infinity. {IGNORE_WEIGHTS}")
        self.weights = np.where(weights > 0, totals[pair], 0)

    def parts(self, name: str) -> GraphParts:
        """Merge the edges, and give the warnings about the input `name`."""
        parts = parts_from_rows(self.ids, self.sources, self.targets, self.weights)
        if unused := self.facts.get("unused_weights"):
            said = f"{name}: the graph is unweighted. If {shown(unused[0])} is a similarity"
            remark(f"{said}, pass `weight={shown(unused[0])}`.")
        for note in self.notes:
            caution(f"{name}: {note}")
        return parts._replace(facts={**self.facts, **parts.facts, "notes": self.notes})


def check_weights(
    weights: NDArray[np.float64], error: Callable[[int, str], InputError]
) -> NDArray[np.float64]:
    if (bad := first_bad_weight(weights)) is not None:
        raise error(
            bad, f"the weight is {weights[bad]:g}, but must be finite and not negative. {IGNORE_WEIGHTS}"
        )
    return weights


def column_weights(table: Table, column: int) -> NDArray[np.float64]:
    return check_weights(table.numbers(column, remedy=IGNORE_WEIGHTS), table.error)


def numbered_rows(table: Table, column: int, count: int) -> Rows:
    """The rows of nodes that the file numbers from 1 to `count`."""
    numbers: Any = table.integers(column)
    if numbers is None:
        numbers = table.numbers(column, remedy="The file is cut short or damaged.")
    if (bad := (numbers < 1) | (numbers > count) | (numbers != np.floor(numbers))).any():
        row = int(bad.argmax())
        raise table.error(
            row,
            f"{shown(table.cell(row, column))} is not a node: the header numbers them from 1 to {count:,}. "
            "Correct one or the other.",
        )
    return np.asarray(numbers - 1, dtype=np.int32)


def numbered_ids(source: Source, count: int, first: int = 1) -> NDArray[np.int64]:
    limits.check_nodes(source.name, count, len(source.data))
    if count < 1:
        raise InputError(f"{source.name} has no nodes. Check the export that made it.")
    return np.arange(first, first + count, dtype=np.int64)


def named_ids(names: list[str]) -> NDArray[Any]:
    """int64 if all the names are plain integers, else the text."""
    integers = plain_integers(pa.chunked_array([names], pa.string()))
    return np.array(names, dtype=object) if integers is None else integers


def two_sided(left: NDArray[Any], right: NDArray[Any], sources: Rows, targets: Rows) -> Edges:
    """A bipartite graph, whose sides may use the same ids for different nodes."""
    ids = [f"{side}:{node}" for side, nodes in (("left", left), ("right", right)) for node in nodes.tolist()]
    facts = {"bipartite": [len(left), len(right)]}
    return Edges(np.array(ids, dtype=object), sources, targets + len(left), facts=facts)


def from_matrix(
    source: Source, shape: tuple[int, int], rows: Rows, columns: Rows, bipartite: bool | None, first: int = 1
) -> Edges:
    """A rectangular matrix is bipartite. A square one is too, if the user says so."""
    if bipartite or shape[0] != shape[1]:
        left, right = (numbered_ids(source, size, first) for size in shape)
        return two_sided(left, right, rows, columns)
    return Edges(numbered_ids(source, shape[0], first), rows, columns)


def missing_line_end(source: Source) -> list[str]:
    """Counts cannot show that a file was cut within its last number."""
    if source.data[-1:].isspace():
        return []
    return ["The last line has no line end. If the file was cut short there, its last edge is wrong."]
