"""Edge lists: CSV and its kin, SNAP, Network Repository, NCOL, Parquet and xlsx."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs import edge_columns, networkx_lists
from sparsebandit.formats.graphs.edges import (
    CUT_SHORT,
    Edges,
    Options,
    column_weights,
    missing_line_end,
    two_sided,
)
from sparsebandit.formats.source import Source
from sparsebandit.formats.tables.cells import Syntax, split
from sparsebandit.formats.tables.reader import parse_table
from sparsebandit.formats.tables.spellings import check_ids, respelled
from sparsebandit.formats.tables.syntax import leading_comments
from sparsebandit.formats.tables.table import Table, tabulate
from sparsebandit.graph.numbering import number_by_hashing, number_integers

_SNAP_SIZES = re.compile(
    rb"(?<![^\r\n])#[ \t]*Nodes:[ \t]*(?P<nodes>\d{1,18})[ \t]+Edges:[ \t]*(?P<edges>\d{1,18})\b"
)


def _ncol_table(source: Source) -> Table:
    """NCOL has no header, and a weight that is left out is 1."""
    advice = "An NCOL line is two names and perhaps a weight."
    table = tabulate(source.name, split(source, Syntax(marked_ids=True)), 3, 1, advice)
    if table.blank(2).all():
        return replace(table, cells=table.cells[:2], columns=table.columns[:2])
    table.cells[2] = pc.if_else(table.blank(2), "1", table.cells[2])
    return table


def _stated_counts(source: Source, comments: bytes, listed: int, notes: list[str]) -> int:
    """Check the edges that a SNAP file states, perhaps each both ways. Gives its nodes, or 0."""
    stated = _SNAP_SIZES.search(comments)
    if not stated:
        return 0
    if listed not in (count := int(stated["edges"]), 2 * count):
        problem = f"states {count:,} edges, but {listed:,} are listed."
        if listed < 2 * count:
            raise source.error_at(stated.start("edges"), f"this comment {problem} {CUT_SHORT}")
        notes.append(f"A comment {problem}")
    notes += missing_line_end(source)
    return int(stated["nodes"])


def unlisted_nodes(edges: Edges, stated: int) -> list[str]:
    if len(edges.ids) >= stated:
        return []
    problem = f"A comment states {stated:,} nodes, but the edges name {len(edges.ids):,}."
    return [f"{problem} The others are not in the graph."]


def _check_one_header(table: Table, ends: tuple[int, int]) -> None:
    row = pc.index(table.strings(ends[0]), table.columns[ends[0]]).as_py() if table.has_header else -1
    if row >= 0 and table.cell(row, ends[1]) == table.columns[ends[1]]:
        raise table.error(row, "the header is repeated, as when files are joined. Remove this line.")


def _number_side(table: Table, column: int) -> tuple[Any, Any]:
    integers = table.integers(column)
    if integers is not None:
        return number_integers(integers, integers)[:2]
    strings = table.strings(column)
    return number_by_hashing(strings, strings[:1])[:2]


def _number(table: Table, ends: tuple[int, int], bipartite: bool | None) -> Edges:
    for end in ends:
        table.require_ids(end, "An edge needs two ids: fill it in, or remove the row.")
    table = respelled(table, ends)
    if bipartite:
        (left, sources), (right, targets) = (_number_side(table, end) for end in ends)
        for end, ids in zip(ends, (left, right), strict=True):
            check_ids(table, [end], ids)
        return two_sided(left, right, sources, targets)
    if (first := table.integers(ends[0])) is not None and (second := table.integers(ends[1])) is not None:
        return Edges(*number_integers(first, second))
    _check_one_header(table, ends)
    edges = Edges(*number_by_hashing(*(table.strings(end) for end in ends)))

    def linked(twins: list[tuple[int, int]]) -> bool:
        return bool(np.isin([min(pair) << 32 | max(pair) for pair in twins], edges.pairs(False)).any())

    check_ids(table, ends, edges.ids, linked)
    return edges


def _check_sides(table: Table, ends: tuple[int, int], edges: Edges) -> None:
    if edge_columns.are_two_kinds(table, ends):
        for row in edges.targets[np.isin(edges.targets, edges.sources, kind="table")][:1]:
            raise InputError(
                f"{table.name}: {shown(edges.ids[row])} is in both {table.label(ends[0])} and "
                f"{table.label(ends[1])}. If those are two things, pass `bipartite=True`. If they are one "
                "node, pass `bipartite=False`."
            )


def read(source: Source, options: Options) -> Edges:
    dialect, comments, networkx = options.dialect, b"", b""
    notes: list[str] = []
    if not source.binary_format:
        comments = leading_comments(source.data)
        if networkx := networkx_lists.find_delimiter(source, len(comments)):
            networkx_lists.unwrap(source, networkx, options)
            options = replace(options, weight=None if options.weight is None else 3)
            dialect = replace(dialect, delimiter=networkx.decode())
    if options.format == "tsv":
        dialect = replace(dialect, delimiter=dialect.delimiter or "\t")
    if options.format == "ncol":
        dialect.check_applies(source.name, "in the ncol format", ())
        table = _ncol_table(source)
    else:
        table = parse_table(source, edge_columns.header_test(options), dialect)
        if not table.has_header and dialect.header is None and not networkx:
            table = edge_columns.with_unusual_header(table)
    if networkx and len(table) and len(table.columns) > 3:
        raise table.error(
            0, "an id holds the separator. Write the file with another delimiter, or as GraphML."
        )
    stated_nodes = _stated_counts(source, comments, len(table), notes)
    source.data = b""  # the table holds all that is needed, and the text is as large again

    if re.match(rb"%[ \t]*bip[ \t]", comments):  # KONECT's mark
        options = replace(options, bipartite=True)
    sure = comments or table.is_typed or dialect.header is not None or options.format == "ncol"
    edges = from_table(table, options, notes, guessed_header=not sure)
    edges.notes += unlisted_nodes(edges, stated_nodes)
    if edges.facts.get("format", "text") == "text":
        edges.facts["format"] = options.format if options.format in ("konect", "ncol") else "edges"
    return edges


def from_table(table: Table, options: Options, notes: list[str], guessed_header: bool = False) -> Edges:
    """The edges of a table, from a file or a frame. `notes` are the warnings so far."""
    if not len(table):
        raise InputError(f"{table.name} has a header but no edges. Check the export that made it.")
    source, target, weight, is_log, unused = edge_columns.find_columns(table, options)
    edges = _number(table, ends := (source, target), options.bipartite)
    weights = None if weight is None else column_weights(table, weight)
    if is_log is None and not options.repeats and not np.diff(np.sort(edges.pairs(directed=True))).all():
        raise InputError(
            f"{table.name} repeats pairs. If their values are amounts, pass `repeats='add'`. If they are "
            "similarities, pass `repeats='largest'`."
        )
    if guessed_header:
        edge_columns.check_first_row(table, ends, edges.ids)
    if options.bipartite is None:
        _check_sides(table, ends, edges)
    edges.weights, edges.notes = weights, notes
    if options.repeats == "add" or (is_log and not options.repeats and not options.unweighted):
        edges.add_repeats()
    if edges.weights is not None and np.all(edges.weights == 1):
        edges.weights = None
    names = [None if column is None else table.columns[column] for column in (*ends, weight)]
    edges.facts |= table.facts | {"columns": dict(zip(("source", "target", "weight"), names, strict=True))}
    edges.facts["unused_weights"] = [] if options.unweighted else unused
    return edges
