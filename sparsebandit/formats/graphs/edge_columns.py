"""The evidence for the roles in an edge list: its two ends, its weight, and whether it is a log of events."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.edges import Options
from sparsebandit.formats.roles import Roles, is_counter, is_named, named_ends
from sparsebandit.formats.tables.header import Row, key
from sparsebandit.formats.tables.numbers import is_number
from sparsebandit.formats.tables.table import Table

_SIDES = ("user", "person"), ("item", "thing", "device")
_ZEROS = ("0", "0.0")
_HEADER_OR_EDGE = "may be a header or an edge. Pass `header=True` or `header=False`."


class EdgeColumns(NamedTuple):
    source: int
    target: int
    weight: int | None
    is_log: bool
    """Whether each row is an event, so that the rows of one pair add up."""
    unused: list[str]
    """The columns of numbers that might be similarities, but are not named so."""


def is_usual(row: Row) -> bool:
    sides = (any(is_named(cell, *names) for cell in row[:99]) for names in _SIDES)
    return (
        any(named_ends(row, usual=True))
        or any(is_named(c, "weight", "similarity") for c in row[2:99])
        or all(sides)
    )


def are_two_kinds(names: Sequence[str]) -> bool:
    """Whether two ends are named as different things, such as users and items, or Neo4j's id spaces."""
    kinds = {tuple(is_named(name, *side) for side in _SIDES) for name in names}
    return (
        kinds == {(True, False), (False, True)} or len(set(re.findall(r"_ID\((.*?)\)", " ".join(names)))) > 1
    )


def header_test(options: Options) -> Callable[[Row], bool]:
    """A row is a header if it has usual names, or one that the user asked for."""
    choices = (options.source, options.target, options.weight, *(options.dialect.roles or ()))
    asked = {key(choice) for choice in choices if isinstance(choice, str) and not choice.isdigit()}
    return lambda row: is_usual(row) or any(key(cell) in asked for cell in row)


def with_unusual_header(table: Table) -> Table:
    """A first row of words that are never seen again is a header if it looks unlike the rows below."""
    first, rest = (
        [table.cell(0, column) for column in range(min(len(table.columns), 20))],
        table.after_first(),
    )
    if len(first) < 2 or not len(rest) or any(map(is_number, first)):
        return table
    if any(pc.index(cells, cell).as_py() >= 0 for cells in rest.cells[:2] for cell in first[:2]):
        return table
    below = [rest.head().text(column) for column in range(len(first))]
    is_coded = [
        [not cell.replace("_", " ").replace(" ", "").isalpha() for cell in c] for c in (first, *below)
    ]
    unlike = len(rest) > 2 and not any(is_coded[0]) and any(map(all, is_coded[1:]))
    if unlike or all(is_named(cell, *_SIDES[0], *_SIDES[1], "identifier") for cell in first[:2]):
        names = [table.cell(0, column) for column in range(len(table.columns))]
        return replace(rest, columns=names, has_header=True, facts=table.facts | {"header": True})
    dense = 2 < len(pc.unique(_both(rest, 0, 1))) <= len(rest)
    if (dense and not (all(is_coded[0]) and all(is_coded[1]))) or any(named_ends(first)):
        raise table.error(0, f"{', '.join(map(shown, first[:2]))} {_HEADER_OR_EDGE}")
    return table


def _both(table: Table, one: int, other: int) -> Any:
    return pa.chunked_array([*table.strings(one).chunks, *table.strings(other).chunks], pa.string())


def check_first_row(table: Table, ends: tuple[int, int], ids: Any) -> None:
    """Refuse a guessed header that may be an edge, and a first edge that may state the graph's size."""
    if not table.has_header:
        nodes, edges = (table.cell(0, end) for end in ends)
        if edges == str(len(table) - 1) and len(table) > 6 and nodes in map(str, len(ids) - np.arange(3)):
            raise table.error(0, f"this row could count the nodes and edges, so it {_HEADER_OR_EDGE}")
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
    return Roles(table, None).holds_ids(column) and (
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
    if len(table) <= 3 and width > 6 and all(map(table.is_numeric, range(1, 7))):
        raise InputError(f"{table.name} seems to have a column for each edge. Transpose it: give each a row.")


def _evident_ends(roles: Roles) -> list[tuple[int, ...]]:
    """The likeliest readings, each with the one or two ends that were not declared."""
    table, given = roles.table, roles.of("source", "target")
    for pairs in named_ends(table.columns) if table.has_header else ():
        found = [tuple(end for end in pair if end not in given) for pair in pairs]
        found = [ends for ends in found if len(ends) == 2 - len(given) and set(ends) <= set(roles.free)]
        if found := [ends for ends in found if len(table.columns) == 2 or all(map(roles.holds_ids, ends))]:
            return found
    own = [column for column in roles.free if table.columns[column] or not table.has_header]
    alike = len(own) + len(given) == 2 and len({*map(roles.holds_ids, own)}) == 1
    usable = own if alike else roles.id_columns(2 - len(given))
    if all(map(roles.is_unnamed, own)) and 2 < len(own) <= 4 and not given:
        numbered = is_counter(table, own[0]) and _overlap(table, *own[1:3]) > 0.5 and len(table) > 3
        if all(map(table.is_numeric, own[2:])) and not (numbered and not is_counter(table, own[1])):
            return [tuple(own[:2])]  # two ids, a weight and a time
    readings = list(combinations(usable[:8], 2 - len(given)))
    if len(readings) > 1 and (table.has_header or not table.is_numeric(usable[0])):
        return [ends for ends in readings if _overlap(table, *given, *ends) > 0.25] or readings
    return readings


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
        raise InputError(
            f"{table.name}: cannot tell which columns the edges join. {table.listing()} Pass {advice}."
        )
    roles.given |= zip(readings[0], wanted, strict=True)


def find_columns(table: Table, options: Options) -> EdgeColumns:
    roles = Roles(table, ("source", "target", "weight"))
    for role in ("source", "target", "weight"):
        roles.declare(role, getattr(options, role), f"`{role}=`")
    _find_ends(roles)
    source, target = roles.take("source"), roles.take("target")
    assert source is not None and target is not None
    times = [column for column in roles.free[:100] if roles.holds_times(column)]
    others = [
        c for c in roles.free[:100] if c not in times and not roles.is_index(c) and not table.blank(c).all()
    ]
    third = [
        c for c in others[:1] if c == max(source, target) + 1 and roles.is_unnamed(c) and table.is_numeric(c)
    ]
    tiers = [
        [c for c in roles.named(name) if c in others] for name in ("weight", "similarity", "count", "value")
    ]
    weight = None if options.unweighted else roles.take("weight", *tiers, third, argument="weight")
    names = table.columns
    of_events = not any(
        roles.is_unnamed(end) or is_named(names[end], "graph end") for end in (source, target)
    )
    is_log = bool(times or roles.named("amount", "event") or of_events)
    if weight is not None and not roles.is_unnamed(weight):
        is_log = is_named(names[weight], "count", "amount") or (is_log and is_named(names[weight], "value"))
    unused = [
        names[c] for c in others if c in roles.free and roles.meaning(c) is None and table.is_numeric(c)
    ]
    return EdgeColumns(source, target, weight, is_log, unused if weight is None and table.has_header else [])
