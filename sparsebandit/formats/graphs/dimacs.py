"""DIMACS (`p sp`, `p edge`, with `a` or `e` lines) and PACE (`p tw`, with bare pairs)."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.edges import (
    CUT_SHORT,
    Edges,
    Options,
    column_weights,
    missing_line_end,
    numbered_ids,
    numbered_rows,
)
from sparsebandit.formats.graphs.registry import DIMACS_PROBLEM_LINE
from sparsebandit.formats.source import Source, line_at
from sparsebandit.formats.tables.cells import Syntax, split
from sparsebandit.formats.tables.table import tabulate

_UNDIRECTED = ("edge", "edges", "col", "clq")


def _check_count(source: Source, edges: Edges, stated: int, undirected: bool) -> list[str]:
    """Writers of undirected graphs differ: some list each edge both ways, and some count each twice."""
    listed = len(edges.sources)
    if listed == stated:
        return []
    ends = (edges.sources.astype(np.int64), edges.targets.astype(np.int64))
    mirrored = np.isin(ends[0] << 32 | ends[1], ends[1] << 32 | ends[0]) & (ends[0] != ends[1])
    if listed == 2 * stated and mirrored.all():
        return []
    if undirected and stated == 2 * listed and not mirrored.any():
        return [
            f"The header states {stated:,} edges, which is each of the {listed:,} counted twice. "
            "If it counts them once, half of the file is missing."
        ]
    raise InputError(f"{source.name} states {stated:,} edges, but has {listed:,}. {CUT_SHORT}")


def read(source: Source, options: Options) -> Edges:
    problem = re.match(DIMACS_PROBLEM_LINE, source.data)
    if not problem:
        raise InputError(
            f"{source.name} does not start with a line `p KIND NODES EDGES`, as DIMACS and PACE files do. "
            "If it is in another format, pass `format=`."
        )
    kind, ids, stated = problem[1].decode(), numbered_ids(source, int(problem[2])), int(problem[3])
    if kind in ("cnf", "wcnf", "sat"):
        raise InputError(f"{source.name} holds a logical formula (p {kind}), not a graph.")
    first_line = line_at(source.data, problem.end()) + 1
    lettered = re.compile(rb"[\r\n][ \t]*[aendvx][ \t]").search(
        source.data, problem.end(), problem.end() + 10**6
    )
    # Lines with n, d, v or x describe the nodes or the generator, and are skipped like the `c` of comments.
    blocks = split(source, Syntax(marks="cndvx#%"))
    width = 6 if kind == "min" else 4 if lettered else 3
    table = tabulate(source.name, blocks, width, first_line, "Expected one edge on a line.")
    if lettered:
        other = ~np.asarray(pc.match_substring_regex(table.cells[0], "^[ae]$"), dtype=bool)
        if other.any():
            row = int(other.argmax())
            raise table.error(
                row, f"an edge starts with a or e, not {shown(table.cell(row, 0))}. Correct it."
            )
        table = replace(table, cells=table.cells[1:], columns=table.columns[1:])
    edges = Edges(ids, numbered_rows(table, 0, len(ids)), numbered_rows(table, 1, len(ids)))
    notes = _check_count(source, edges, stated, undirected=bool(lettered) and kind in _UNDIRECTED)
    edges.facts["format"] = "dimacs" if lettered else "pace"
    edges.notes = notes + missing_line_end(source)
    # A flow's bounds and costs are no similarities, and neither are the lengths of a shortest-path problem.
    if kind not in ("min", "sp") and not options.unweighted and not table.blank(2).all():
        edges.weights = column_weights(table, 2)
    return edges
