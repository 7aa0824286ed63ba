"""KONECT: `% FORMAT WEIGHTS`, then lines of two nodes, perhaps a weight, and perhaps a time."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.formats.graphs import edge_list
from sparsebandit.formats.graphs.edges import CUT_SHORT, Edges, Options, missing_line_end
from sparsebandit.formats.graphs.registry import KONECT_BANNER
from sparsebandit.formats.source import Source
from sparsebandit.formats.tables.cells import split
from sparsebandit.formats.tables.reader import decimal_mark
from sparsebandit.formats.tables.syntax import delimiter_name, find_syntax
from sparsebandit.formats.tables.table import Table, tabulate

_SIZES = re.compile(rb"[^\r\n]*[\r\n]+%[ \t]*(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t]*[\r\n]")
_WIDTH = 4
# What a negative third column means, by the kind of weights.
_NEGATIVE = {
    "signed": "an edge between foes",
    "multisigned": "an edge between foes",
    "weighted": "a rating, on a scale with no true zero",
    "multiweighted": "a rating, on a scale with no true zero",
}
# The kinds whose repeated lines are parallel edges. Those of "multiweighted" are ratings, which have no sum.
_ADDITIVE = ("positive", "multiposweighted", "multisigned")


def _read_table(source: Source, options: Options) -> Table:
    """Each line has as many columns as it needs, and a weight that is left out is 1."""
    syntax = find_syntax(source, options.dialect.delimiter, options.dialect.comments)
    advice = "A KONECT line is two nodes, a weight and a time. For another layout, pass `format='edges'`."
    table = tabulate(source.name, split(source, syntax), _WIDTH, 1, advice)
    width = next((size for size in (4, 3) if not table.blank(size - 1).all()), 2)
    table = replace(table, cells=table.cells[:width], columns=table.columns[:width])
    if width > 2 and (absent := table.blank(2)).any():
        table.cells[2] = pc.if_else(absent, "1", table.cells[2])
    table.decimal = decimal_mark(options.dialect.decimal)
    table.facts = {"delimiter": delimiter_name(syntax.delimiter), "header": False}
    return table


def _check_count(source: Source, table: Table, sizes: re.Match[bytes], kind: str) -> None:
    """The count is of lines. Some files list each edge both ways, or count all that a line sums up."""
    stated = int(sizes[1])
    if len(table) not in (stated, 2 * stated):
        summed = kind == "positive" and len(table.columns) > 2 and table.numbers(2).sum() == stated
        if not summed:
            problem = f"this comment states {stated:,} edges, but {len(table):,} are listed. {CUT_SHORT}"
            raise source.error_at(sizes.start(1), problem)


def _remaining(edges: Edges, table: Table, directed: bool) -> NDArray[np.float64]:
    """For each event of a dynamic network, 1 if its edge is there after the last of them, else 0."""
    changes = table.numbers(2)
    if (bad := np.abs(changes) != 1).any():
        raise table.error(
            int(bad.argmax()), "a dynamic network has +1 or -1 in its third column. Correct it."
        )
    times = table.numbers(3) if len(table.columns) > 3 else np.zeros(len(table))
    order = np.lexsort((times, pairs := edges.pairs(directed)))
    starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    sizes = np.diff(starts, append=len(order))
    counts = np.cumsum(changes[order])
    counts -= np.repeat(counts[starts] - changes[order][starts], sizes)
    # An edge that is removed before it is added was there when the record began.
    left = counts[starts + sizes - 1] - np.minimum(np.minimum.reduceat(counts, starts), 0)
    present = np.empty(len(order))
    present[order] = np.repeat(left > 0, sizes)
    return present


def _check_weights(table: Table, kind: str, notes: list[str]) -> None:
    if kind not in _NEGATIVE:
        return
    weights = table.numbers(2)
    if (negative := weights < 0).any():
        raise table.error(
            int(negative.argmax()),
            f"in this {kind} network a negative weight is {_NEGATIVE[kind]}, and no similarity. Remove those "
            "lines, or pass `unweighted=True` to keep every edge with the weight 1.",
        )
    if "weighted" in kind and (zeros := np.count_nonzero(weights == 0)):
        notes.append(f"A rating of 0 gives no edge, and {zeros:,} are 0. `unweighted=True` keeps them.")


def read(source: Source, options: Options) -> Edges:
    banner = re.match(KONECT_BANNER, source.data)
    layout, kind = (word.decode().lower() for word in banner.groups()) if banner else ("sym", "")
    options = replace(options, bipartite=options.bipartite or layout == "bip")
    repeats, options = options.repeats, replace(options, repeats=options.repeats or "largest")
    if options.dialect.header:
        return edge_list.read(source, options)
    options.dialect.check_applies(source.name, "text", ["delimiter", "header"])
    if not re.search(rb"(?<![^\r\n])[ \t]*[^%\s]", source.data):
        raise InputError(f"{source.name} has no edges, only comments. Check the download that made it.")
    table, notes = _read_table(source, options), []
    sizes = _SIZES.match(source.data) if banner else None
    if sizes:
        _check_count(source, table, sizes, kind)
        notes += missing_line_end(source)
    source.data = b""
    has_third = len(table.columns) > 2 and options.weight is None and not options.unweighted
    if has_third and kind == "dynamic":
        edges = edge_list.from_table(table, replace(options, unweighted=True), notes)
        edges.weights = _remaining(edges, table, layout != "sym")
        if not edges.weights.all():
            edges.notes.append("The network changes over time, and the graph is its last state.")
    else:
        if has_third and banner and kind != "unweighted":  # the banner says what the third column is
            _check_weights(table, kind, notes)
            options = replace(options, weight=3)
        elif kind == "dynamic" and options.unweighted:
            notes.append("With `unweighted=True`, the edges that the network later lost are kept too.")
        edges = edge_list.from_table(table, options, notes)
        third = table.columns[2] if len(table.columns) > 2 else None
        if (
            kind in _ADDITIVE
            and not (repeats or options.unweighted)
            and edges.facts["columns"]["weight"] == third
        ):
            both_ways = sizes is not None and len(table) == 2 * int(sizes[1])
            edges.add_repeats(layout != "sym" or both_ways)
    if sizes:
        edges.notes += edge_list.unlisted_nodes(edges, int(sizes[2]) + int(sizes[3]) * (layout == "bip"))
    return edges
