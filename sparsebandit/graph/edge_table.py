"""A table's edges: which columns hold the ends and the weight, and how repeated rows add up."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.graph.adjacency import GraphParts, checked_weights, parts_from_rows
from sparsebandit.ids import IdIndex, Rows
from sparsebandit.progress import caution, remark
from sparsebandit.tables.frames import is_default_index
from sparsebandit.tables.layout import Row, key
from sparsebandit.tables.numbers import is_number
from sparsebandit.tables.reader import Dialect, read_table
from sparsebandit.tables.roles import SIDES, Roles, check_ids, is_named, named_ends, respelled
from sparsebandit.tables.source import empty
from sparsebandit.tables.table import Table

_CODE = re.compile(r"[\d@/.:]")
_WEIGHTS = ("weight", "similarity", "count", "value")
_ZEROS = ("0", "0.0")
_HEADER_OR_EDGE = "may be a header or an edge. Pass `header=True` or `header=False`."


@dataclass(frozen=True)
class Options(Dialect):
    """The options of `read_graph`."""

    source: str | int | None = None
    target: str | int | None = None
    weight: str | int | None = None
    unweighted: bool = False
    bipartite: bool | None = None
    repeats: str | None = None
    format: str = "edges"

    def is_header(self, row: Row) -> bool:
        """Whether a row has usual names, or one that the user asked for."""
        choices = (self.source, self.target, self.weight, *(self.roles or ()))
        asked = {key(choice) for choice in choices if isinstance(choice, str) and not choice.isdigit()}
        sides = all(any(is_named(cell, *side) for cell in row[:99]) for side in SIDES)
        weighted = any(is_named(cell, "weight", "similarity") for cell in row[2:99])
        return sides or weighted or any(named_ends(row, usual=True)) or any(key(c) in asked for c in row)


def are_two_kinds(table: Table, ends: Sequence[int]) -> bool:
    """Whether two ends are named as different things, such as users and items, or Neo4j's id spaces."""
    names = [table.columns[end] for end in ends]
    kinds = sorted([is_named(name, *side) for side in SIDES] for name in names)
    return kinds == [[False, True], [True, False]] or len({*re.findall(r"_ID\((.*?)\)", " ".join(names))}) > 1


def with_unusual_header(table: Table) -> Table:
    """A first row of words that are never seen again is a header if it looks unlike the rows below."""
    first, rest = table.row(0), table.span(1)
    if len(first) < 2 or not len(rest) or any(map(is_number, first)):
        return table
    if any(pc.index(cells, cell).as_py() >= 0 for cells in rest.cells[:2] for cell in first[:2]):
        return table
    coded = [all(map(_CODE.search, cells)) for cells in map(rest.head().text, range(min(len(first), 20)))]
    unlike = len(rest) > 2 and any(coded) and not any(map(_CODE.search, first))
    if unlike or all(is_named(cell, *SIDES[0], *SIDES[1], "identifier") for cell in first[:2]):
        return replace(rest, columns=first, has_header=True)
    dense = 2 < len(pc.unique(_both(rest, 0, 1))) <= len(rest) + 2
    if (dense and not (coded[0] and _CODE.search(first[0]))) or any(named_ends(first)):
        raise table.error(0, f"{', '.join(map(shown, first[:2]))} {_HEADER_OR_EDGE}")
    return table


def _both(table: Table, one: int, other: int) -> Any:
    return pa.chunked_array([*table.strings(one).chunks, *table.strings(other).chunks], pa.string())


def check_first_row(table: Table, ends: Sequence[int], ids: Any) -> None:
    """Refuse a guessed header that may be an edge, and a first edge that may state the graph's size."""
    if not table.has_header:
        nodes, edges = (table.cell(0, end) for end in ends)
        if edges == str(len(table) - 1) and len(table) > 6 and nodes in map(str, len(ids) - np.arange(3)):
            raise table.error(0, f"this row could count the nodes and edges, so it {_HEADER_OR_EDGE}")
        if (nodes, edges) == ("0", "1") and ids.dtype != object and len(ids) > 2 and ids[2] >= 10:
            raise table.error(0, f"0 and 1 could be pandas's names, so this row {_HEADER_OR_EDGE}")
    elif ids.dtype == object and not named_ends(table.columns)[0]:
        for name in (table.columns[end] for end in ends if table.columns[end] in ids):
            raise InputError(f"{table.name}: {shown(name)} is a node too, so the first row {_HEADER_OR_EDGE}")


def _overlap(table: Table, one: int, other: int) -> float:
    """The share of two columns' ids that are in both."""
    counts = [len(pc.unique(cells)) for cells in (table.strings(one), table.strings(other))]
    return sum(counts) / len(pc.unique(_both(table, one, other))) - 1


def is_second_end(table: Table, name: str) -> bool:
    """Whether this column holds the far ends of edges, and not the results of experiments."""
    column = table.find(name)
    if column is None or len(table.columns) < 2 or table.blank(column).any():
        return False
    named = any(column in pair for pairs in named_ends(table.columns, usual=True) for pair in pairs)
    return Roles(table).holds_ids(column) and (
        named or (len(table.columns) <= 3 and _overlap(table, column, int(column == 0)) > 0.25)
    )


def _refuse_matrix(table: Table) -> None:
    width = len(table.columns)
    labelled = table.has_header and len(table) == width - 1 > 2 and table.text(0) == table.columns[1:]
    square = len(table) == width > 3 and (
        all(table.cell(i, i) in _ZEROS for i in range(width))
        or (not table.has_header and set(table.text(0)) <= {*_ZEROS, "1", "1.0"})
    )
    if labelled or square or (len(table) == width > 8):
        raise InputError(
            f"{table.name} looks like an adjacency matrix, not a list of edges. Save it as Matrix Market or "
            "npz, or pass `source=1` and `target=2` if it is a list."
        )
    if len(table) <= 3 and width > 6 and all(Roles(table).is_named(c, "made up") for c in range(1, 7)):
        raise InputError(f"{table.name} seems to have a column for each edge. Transpose it: give each a row.")


def _rivals(roles: Roles, ends: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Two further columns of users or items, as where payments go between accounts as well as banks."""
    names = roles.table.columns
    paired = {column for pairs in named_ends(names)[:3] for pair in pairs for column in pair}
    others = [c for c in roles.free[:100] if c not in {*ends, *paired}]
    others = [c for c in others if is_named(names[c].removesuffix(".1"), "user", "person", "item", "thing")]
    is_rival = len(ends) == 2 <= len(others) and not are_two_kinds(roles.table, ends)
    return [tuple(others[:2])] if is_rival else []


def _evident_ends(roles: Roles) -> list[tuple[int, ...]]:
    """The likeliest readings, each with the one or two ends that were not declared."""
    table, given = roles.table, roles.of("source", "target")
    own, wanted = [column for column in roles.free if table.columns[column]], 2 - len(given)
    for pairs in named_ends(table.columns):
        found = [ends for pair in pairs if len(ends := tuple(c for c in pair if c in roles.free)) == wanted]
        fitting = [p for p in found if all(roles.holds_ids(c) and not roles.holds_times(c) for c in p)]
        if found := fitting or found * (len(own) == wanted):
            return found + _rivals(roles, found[0])
    if len(own) == wanted and len({*map(roles.holds_ids, own)}) == 1:
        return [tuple(own)]
    if not given and 2 < len(own) <= 4 and own == [c for c in roles.named("made up") if c in own]:
        counts_rows = roles.is_counter(own[0]) and not roles.is_counter(own[1])
        if all(map(table.is_numeric, own[2:])) and not (counts_rows and _overlap(table, *own[1:3]) > 0.5):
            return [tuple(own[:2])]  # two ids, a weight and a time
    readings = list(combinations(roles.id_columns(wanted)[:8], wanted))
    if len(readings) < 2 or (not table.has_header and table.is_numeric(0)):
        return readings
    sharing = [ends for ends in readings if _overlap(table, *given, *ends) > 0.25]
    return sharing or [ends for ends in readings if are_two_kinds(table, (*given, *ends))] or readings


def _find_ends(roles: Roles) -> None:
    table, wanted = roles.table, [role for role in ("source", "target") if not roles.of(role)]
    if len(table.columns) < 2:
        problem = f"{shown(table.cell(0, 0))} is one cell, but an edge needs two ids."
        raise table.error(0, f"{problem} If it is a graph, pass `delimiter=` or `format=`.")
    if len(wanted) == 2:
        if table.is_typed and any(named_ends([name[:-2] for name in table.columns if name.endswith("_0")])):
            raise InputError(f"{table.name}: the ids are lists. Turn each into a text.")
        _refuse_matrix(table)
    if len(readings := _evident_ends(roles) if wanted else [()]) != 1:
        options = [
            " and ".join(f"`{role}={table.choice(end)!r}`" for role, end in zip(wanted, ends, strict=True))
            for ends in readings[:3]
        ]
        advice = ", or ".join(options) or "`source=` and `target=`"
        problem = f"cannot tell which columns the edges join. {table.listing()}"
        raise InputError(f"{table.name}: {problem} Pass {advice}.")
    roles.given |= zip(readings[0], wanted, strict=True)


def find_columns(table: Table, options: Options) -> tuple[list[int], int | None, bool | None, list[str]]:
    """The two ends; the weight; whether each row is an event, so that the rows of one pair add up, or None if
    that cannot be told; and the other columns of numbers that might be similarities."""
    roles = Roles(table, ("source", "target", "weight", "time"))
    for role in ("source", "target", "weight"):
        roles.declare(role, getattr(options, role), f"`{role}=`")
    _find_ends(roles)
    ends = [roles.take("source") or 0, roles.take("target") or 0]
    times = [column for column in roles.free[:100] if roles.holds_times(column)]
    others = [c for c in roles.free[:100] if c not in times and not table.blank(c).all()]
    others = [column for column in others if not roles.is_named(column, "distance")]
    tiers = [[c for c in others if roles.is_named(c, name)] for name in _WEIGHTS]
    third = [c for c in others if c == max(ends) + 1 and roles.is_named(c, "made up") and table.is_numeric(c)]
    third = [column for column in third if len(table) < 20 or not roles.is_counter(column)]
    weight = None if options.unweighted else roles.take("weight", *tiers, third, argument="weight")
    is_plain = any(roles.is_named(end, "made up", "graph end") for end in ends)
    is_log: bool | None = bool(times or roles.of("time") or roles.named("amount", "event") or not is_plain)
    if weight is not None and not roles.is_named(weight, "made up"):
        is_log = roles.is_named(weight, "count", "amount", *["value"] * bool(is_log))
        is_log = None if key(table.columns[weight]) == "value" and not is_log else is_log
    if weight is not None or options.unweighted or not table.has_header:
        return ends, weight, is_log, []
    for column in roles.named("feedback"):
        if column in others and set(pc.unique(table.strings(column)).to_pylist()) == {"0", "1"}:
            raise roles.doubt(column, "is 0 in some rows", weight="those are no edges", note="they are edges")
    unused = [c for c in others if table.is_numeric(c) and not roles.is_bookkeeping(c)]
    unused = [c for c in unused if not (len(table) > 20 and roles.holds_ids(c) and roles.is_distinct(c))]
    unused.sort(key=lambda column: not roles.is_named(column, "result"))  # such as combined_score
    return ends, weight, is_log, [table.columns[column] for column in unused]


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


def _between(table: Table, ends: list[int], bipartite: bool | None) -> Edges:
    for end in ends:
        table.require_ids(end, "An edge needs two ids: fill it in, or remove the row.")
    table = respelled(table, ends)
    if bipartite:
        (left, (sources,)), (right, (targets,)) = (table.numbered([end]) for end in ends)
        check_ids(table, ends[:1], left)
        check_ids(table, ends[1:], right)
        return two_sided(left, right, sources, targets)
    ids, (sources, targets) = table.numbered(ends)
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


def _by_label(weights: Any, labels: Any) -> Any:
    """A Series goes with the frame's rows by its index."""
    if labels is None or not hasattr(weights, "iloc") or weights.index.equals(labels):
        return weights
    if weights.index.is_unique and labels.isin(weights.index).all():
        return weights.loc[labels]
    if is_default_index(weights.index) or is_default_index(labels):
        return weights
    raise InputError(
        "the index of `weights=` is not that of the edges. Give them the same, or pass weights.to_numpy()."
    )


def parts_from_frame(frame: Any, weights: Any, ids: NDArray[Any] | None) -> GraphParts:
    """For `Graph.from_edges`: as `read_graph`, but with `weights` and distinct `ids` of its own."""
    if hasattr(frame, "iloc") and frame.ndim == 1 and frame.index.nlevels == 2:  # the weights of pairs
        frame = frame.rename_axis(frame.index.names if all(frame.index.names) else ["source", "target"])
        frame = frame.rename("weight") if frame.name is None else frame
    table, named = read_table(frame), weights if isinstance(weights, str) else None
    if isinstance(frame, Mapping) and not Options().is_header(table.columns):
        cells = {cell for column in range(min(len(frame), 20)) for cell in table.head().text(column)}
        if cells.intersection(table.columns[:20]):
            raise InputError("the dict seems to list nodes' neighbours. Give a pair (id, id) for each edge.")
    if ids is not None and not len(table):
        return parts_from_rows(ids, *np.empty((2, 0), dtype=np.int32))
    try:
        edges = from_table(table, Options(weight=named, bipartite=None if ids is None else False))
    except InputError as error:  # it may advise arguments that `from_edges` lacks
        message = str(error).replace("`weight=", "`weights=")
        more = " sparsebandit.read_graph takes a frame too, with these arguments."
        raise InputError(message + more * bool(re.search(r"`(?!weights)\w+=", message))) from None
    unused, edges.facts["unused_weights"] = edges.facts["unused_weights"], []
    if weights is not None and named is None:
        if edges.facts["columns"]["weight"] is not None:
            raise InputError("the edges have a column of weights and `weights=` is given too. Give only one.")
        weights = _by_label(weights, table.row_labels)
        edges.weights = checked_weights(weights, len(table), "Correct `weights=`.")
        if edges.facts.get("repeats"):
            edges.add_repeats()
    elif unused and len(table.columns) == 3 + table.facts["index_columns"]:
        third = unused[0]
        raise InputError(f"if {shown(third)} holds the weights, pass `weights={third!r}`. If not, drop it.")
    if ids is not None:
        rows = IdIndex(ids).rows(edges.ids)
        edges.ids, edges.sources, edges.targets = ids, rows[edges.sources], rows[edges.targets]
    return edges.parts(table.name)
