"""Edges as an input lists them, and the way to them from a table, whether of a file or of a frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.edge_columns import Options, are_two_kinds, check_first_row, find_columns
from sparsebandit.formats.source import empty
from sparsebandit.formats.tables.spellings import check_ids, respelled
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph.edges import GraphParts, parts_from_rows
from sparsebandit.graph.ids import Rows, number_ids
from sparsebandit.progress import caution, remark

CUT_SHORT = "The file is cut short or was edited: get it again, or correct the count."
IGNORE_WEIGHTS = "Correct it, or pass `unweighted=True` to ignore the weights."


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
        ways = self.sources < self.targets, self.sources > self.targets
        there, back = (np.bincount(pair, weights * way) for way in ways)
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


def column_weights(table: Table, column: int) -> NDArray[np.float64]:
    weights = table.amounts(column, remedy=IGNORE_WEIGHTS)
    for row in np.flatnonzero(weights < 0)[:1]:
        raise table.error(row, f"the weight is {weights[row]:g}, but must not be negative. {IGNORE_WEIGHTS}")
    return weights


def two_sided(left: NDArray[Any], right: NDArray[Any], sources: Rows, targets: Rows) -> Edges:
    """A bipartite graph, whose sides may use the same ids for different nodes."""
    ids = [f"{side}:{node}" for side, nodes in (("left", left), ("right", right)) for node in nodes.tolist()]
    facts = {"bipartite": [len(left), len(right)]}
    return Edges(np.array(ids, dtype=object), sources, targets + len(left), facts=facts)


def _numbered(table: Table, columns: list[int]) -> tuple[NDArray[Any], list[Rows]]:
    integers = [values for column in columns if (values := table.integers(column)) is not None]
    return number_ids(integers if len(integers) == len(columns) else [table.strings(c) for c in columns])


def _between(table: Table, ends: list[int], bipartite: bool | None) -> Edges:
    for end in ends:
        table.require_ids(end, "An edge needs two ids: fill it in, or remove the row.")
    table = respelled(table, ends)
    if bipartite:
        (left, (sources,)), (right, (targets,)) = (_numbered(table, [end]) for end in ends)
        check_ids(table, ends[:1], left)
        check_ids(table, ends[1:], right)
        return two_sided(left, right, sources, targets)
    ids, (sources, targets) = _numbered(table, ends)
    edges, names = Edges(ids, sources, targets), [table.columns[end] for end in ends]
    may_repeat = table.has_header and ids.dtype == object
    row = pc.index(table.strings(ends[0]), names[0]).as_py() if may_repeat else -1
    if row >= 0 and table.cell(row, ends[1]) == names[1]:
        raise table.error(row, "the header is repeated, as when files are joined. Remove this line.")

    def linked(twins: list[tuple[int, int]]) -> bool:
        return bool(np.isin([min(pair) << 32 | max(pair) for pair in twins], edges.pairs(False)).any())

    check_ids(table, ends, ids, linked)
    return edges


def from_table(table: Table, options: Options, guessed_header: bool = False) -> Edges:
    if not len(table):
        raise empty(table.name, "has a header but no edges")
    ends, weight, is_log, unused = find_columns(table, options)
    (source, target), edges = ends, _between(table, ends, options.bipartite)
    edges.weights = None if weight is None else column_weights(table, weight)
    if is_log is None and not options.repeats and not np.diff(np.sort(edges.pairs(directed=True))).all():
        raise InputError(
            f"{table.name} repeats pairs. If their values are amounts, pass `repeats='add'`. If they are "
            "similarities, pass `repeats='largest'`."
        )
    if guessed_header:
        check_first_row(table, ends, edges.ids)
    if options.bipartite is None and are_two_kinds(table, ends):
        for row in edges.targets[np.isin(edges.targets, edges.sources, kind="table")][:1]:
            raise InputError(
                f"{table.name}: {shown(edges.ids[row])} is in both {table.label(source)} and "
                f"{table.label(target)}. If those are two things, pass `bipartite=True`. If they are one "
                "node, pass `bipartite=False`."
            )
    if options.repeats == "add" or (is_log and not options.repeats and not options.unweighted):
        edges.add_repeats()
    if edges.weights is not None and np.all(edges.weights == 1):
        edges.weights = None
    roles = {"source": source, "target": target, "weight": weight}
    names = {role: None if column is None else table.columns[column] for role, column in roles.items()}
    edges.facts |= table.facts | {"header": table.has_header, "columns": names, "unused_weights": unused}
    return edges
