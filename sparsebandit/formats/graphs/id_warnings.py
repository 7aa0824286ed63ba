"""Ids are kept exactly as written. These checks say when an edge list's ids look unintended."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow.compute as pc

from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.edge_columns import is_usual
from sparsebandit.formats.graphs.edges import Edges
from sparsebandit.formats.tables.numbers import MISSING, is_number
from sparsebandit.formats.tables.table import Table

_COMPARED_IDS = 100_000
_WHOLE_FLOAT = re.compile(r"-?\d{1,15}\.0+|-?\d(\.\d+)?e\+\d\d")


def stray_text(table: Table, ends: tuple[int, int], edges: Edges) -> Iterator[str]:
    """One word or `12.0` among integer ids makes all of them text."""
    sample = edges.ids[:: max(1, len(edges.ids) // 1000)]
    if 2 * sum(map(is_number, sample)) > len(sample):
        for end in ends:
            plain = pc.match_substring_regex(table.strings(end), r"^-?[0-9]+$")
            if (row := pc.index(plain, False).as_py()) >= 0:
                cell, place = shown(table.cell(row, end)), table.place(row)
                yield f"Ids are kept as text, since {cell} on {place} is not a plain integer."
                return


def lookalike_pair(ids: Iterable[str]) -> tuple[str, str] | None:
    """The first two ids that differ only in case, Unicode form or the spelling of a number."""
    seen: dict[str, str] = {}
    for node in ids:
        plain = unicodedata.normalize("NFKC", node).casefold().replace("’", "'")
        plain = f"{float(plain):.15g}" if _WHOLE_FLOAT.fullmatch(plain) else plain
        if (other := seen.setdefault(plain, node)) != node:
            return other, node
    return None


def lookalikes(edges: Edges) -> Iterator[str]:
    if len(edges.ids) <= _COMPARED_IDS and (pair := lookalike_pair(edges.ids.tolist())):
        yield f"{shown(pair[0])} and {shown(pair[1])} are two nodes. If they are one, spell them alike."


def _has_id(edges: Edges, node: str) -> bool:
    place = int(edges.ids.searchsorted(node))
    return place < len(edges.ids) and edges.ids[place] == node


def missing_values(edges: Edges) -> Iterator[str]:
    """All edges whose end is missing would meet in one node."""
    for node in sorted(MISSING):
        if _has_id(edges, node):
            yield f"{shown(node)} is kept as a node. If it stands for a missing value, remove its rows."
            return


def edge_as_header(table: Table, ends: tuple[int, int], edges: Edges) -> Iterator[str]:
    """Usual column names, such as `u v`, may be ids."""
    for name in (table.columns[end] for end in ends):
        if _has_id(edges, name):
            advice = "If it is an edge, pass `header=False`."
            yield f"The first row was read as a header, though {shown(name)} is a node. {advice}"
            return


def shared_by_sides(edges: Edges) -> Iterator[str]:
    """For two columns that hold different kinds of thing."""
    is_source = np.zeros(len(edges.ids), dtype=bool)
    is_source[edges.sources] = True
    if (shared := is_source[edges.targets]).any():
        node = shown(edges.ids[edges.targets[shared.argmax()]])
        yield f"{node} is in both columns, and is one node. If they have separate ids, pass `bipartite=True`."


def split_tuples(edges: Edges) -> Iterator[str]:
    """NetworkX and Python write `(0, 1)` without quotes."""
    first = edges.ids[edges.sources[0]]
    if first[0] in "([" and not any(bracket in first for bracket in ")]"):
        yield f"The id {shown(first)} looks like part of a tuple. Remove the brackets, or quote each id."


def unseen_header(edges: Edges) -> Iterator[str]:
    """A first row that could be the graph's size, or unusual column names above text ids."""
    first = [edges.sources[0], edges.targets[0]]
    ends, nodes, listed = edges.ids[first].tolist(), len(edges.ids), len(edges.sources)
    advice = "was read as an edge. If it is a header, pass `header=True`."
    if edges.ids.dtype != object:
        if ends[1] == listed - 1 > 5 and nodes - 2 <= ends[0] <= nodes:
            yield f"The first row, which could be the counts of nodes and edges, {advice}"
        return
    uses = sum(np.count_nonzero(rows == row) for rows in (edges.sources, edges.targets) for row in first)
    if uses == 2 and (listed >= nodes - 2 > 2 or is_usual(ends)):
        yield f"The first row, {', '.join(map(shown, ends))}, {advice}"
