"""The evidence for the roles in an edge list: its two ends, its weight, and whether it is a log of events."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.tables.header import Row, key
from sparsebandit.formats.tables.numbers import is_number
from sparsebandit.formats.tables.reader import Dialect
from sparsebandit.formats.tables.roles import SIDES, Roles, is_named, named_ends
from sparsebandit.formats.tables.table import Table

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
