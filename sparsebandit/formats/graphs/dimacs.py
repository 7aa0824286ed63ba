"""The formats of the DIMACS and PACE challenges, whose headers count the nodes and the edges.

METIS has a header `n m [flags [ncon]]`, then a line of neighbours for each node. DIMACS has `p KIND n m`,
then lines that start with `a` or `e`. PACE has the same header, then bare pairs.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.formats.graphs.builder import (
    CUT_SHORT,
    missing_line_end,
    numbered_ids,
    numbered_rows,
)
from sparsebandit.formats.graphs.edge_columns import Options
from sparsebandit.formats.graphs.edges import Edges, column_weights
from sparsebandit.formats.graphs.registry import DIMACS_PROBLEM_LINE
from sparsebandit.formats.source import Source, empty, line_at, line_error
from sparsebandit.formats.tables.cells import Syntax, split
from sparsebandit.formats.tables.table import Table, tabulate

_HEADER = re.compile(r"([0-9]{1,30}) ([0-9]{1,30})(?: 0*([01]{1,3})(?: ([0-9]{1,6}))?)?")
_OTHER_FORMAT = "If this is not a METIS file, pass `format=`, such as `format='edges'`."


def _read_words(source: Source) -> tuple[Table, NDArray[np.int64], NDArray[np.int64]]:
    """All words in one column, and each line's count of words and number. An empty line is a node too."""
    blocks = list(split(source, Syntax(marks="%", keep_empty=True)))
    if not blocks:
        raise empty(source.name, "holds only comments")
    lines = np.concatenate([block.lines for block in blocks])
    counts = np.concatenate([np.diff(block.starts) for block in blocks], dtype=np.int64)
    words = pa.chunked_array([block.cells for block in blocks])
    table = Table(source.name, ["neighbours"], True, [words], np.repeat(lines, counts))
    blank = table.blank(0)
    counts -= np.add.reduceat(blank, np.cumsum(counts) - counts, dtype=np.int64)
    return table.select(~blank), counts, lines


def _both_ways(edges: Edges) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return edges.pairs(directed=True), edges.targets.astype(np.int64) << 32 | edges.sources


def _count_distinct(table: Table, edges: Edges) -> int:
    """Check that each edge is listed at both ends, and count the entries without their repeats."""
    forward, backward = _both_ways(edges)
    one, other = (keys[np.diff(keys, prepend=-1) > 0] for keys in map(np.sort, (forward, backward)))
    if not np.array_equal(one, other):
        row = int(np.isin(forward, backward).argmin())
        problem = f"node {edges.sources[row] + 1} lists {edges.targets[row] + 1}, but METIS lists each edge"
        raise table.error(row, f"{problem} at both ends. The file is damaged. {_OTHER_FORMAT}")
    return len(one)


def read_metis(source: Source, options: Options) -> Edges:
    words, counts, lines = _read_words(source)
    top = int(np.argmax(counts > 0))
    header = _HEADER.fullmatch(" ".join(words.cell(i, 0) for i in range(min(counts[top], 5))))
    if not header:
        raise line_error(source.name, lines[top], f"expected `NODES EDGES [FLAGS]`. {_OTHER_FORMAT}")
    ids, stated = numbered_ids(source, int(header[1])), int(header[2])
    has_size, has_node_weights, has_weights = (flag == "1" for flag in (header[3] or "").zfill(3))
    # The 10th DIMACS Challenge marks a graph with loops or repeated edges by 100, and counts its entries.
    multigraph = header[3] == "100" and counts[top + 1 :].sum() in (stated, 2 * stated)
    has_size = has_size and not multigraph
    leading, stride = has_size + has_node_weights * max(int(header[4] or 1), 1), 1 + has_weights

    header_words, counts, lines = counts[top], counts[top + 1 :], lines[top + 1 :]
    # Editors strip the empty lines of isolated nodes at the end; the count of edges still guards the file.
    absent = len(ids) - len(counts)
    may_lack_lines = not leading and (multigraph or counts.sum() == 2 * stated * stride)
    if counts[len(ids) :].any() or (absent > 0 and not may_lack_lines):
        problem = f"states {len(ids):,} nodes, but has {np.flatnonzero(counts).max(initial=-1) + 1:,}."
        raise InputError(f"{source.name} {problem} {CUT_SHORT} {_OTHER_FORMAT}")
    notes = [f"The last {absent:,} nodes have no line, and are kept as isolated nodes."] * (absent > 0)
    counts = counts[: len(ids)]
    for line in lines[: len(ids)][(counts < leading) | ((counts - leading) % stride != 0)][:1]:
        expected = f"{leading} numbers for the node, then neighbours" + " with a weight each" * has_weights
        raise line_error(source.name, line, f"the header's flags call for {expected}. Correct it.")

    # Each word's place among its line's neighbours and weights; negative for the words before them.
    sizes = np.append(header_words, counts)
    place = np.arange(len(words)) - np.repeat(np.cumsum(sizes) - sizes + leading, sizes)
    place[:header_words] = -1
    neighbours = words.select((place >= 0) & (place % stride == 0))
    sources = np.repeat(np.arange(len(counts), dtype=np.int32), (counts - leading) // stride)
    edges = Edges(ids, sources, numbered_rows(neighbours, 0, len(ids)), notes=notes)
    loops, listed = int(np.count_nonzero(sources == edges.targets)), len(sources)
    entries = {n + sign * loops for n in (listed, _count_distinct(neighbours, edges)) for sign in (0, 1, -1)}
    # Every node has its line and every edge its two ends, so a count of entries hides no missing part.
    if 2 * stated not in entries and stated != listed:
        raise InputError(f"{source.name} states {stated:,} edges, but has {listed / 2:,.10g}. {CUT_SHORT}")
    if has_weights and not options.unweighted:
        edges.weights = column_weights(words.select((place >= 0) & (place % 2 == 1)), 0)
    return edges


def _check_count(source: Source, edges: Edges, stated: int, undirected: bool) -> list[str]:
    """Writers of undirected graphs differ: some list each edge both ways, and some count each twice."""
    listed = len(edges.sources)
    if listed == stated:
        return []
    mirrored = np.isin(*_both_ways(edges)) & (edges.sources != edges.targets)
    if listed == 2 * stated and mirrored.all():
        return []
    if undirected and stated == 2 * listed and not mirrored.any():
        problem = f"The header states {stated:,} edges, which is each of the {listed:,} counted twice."
        return [f"{problem} If it counts them once, half of the file is missing."]
    raise InputError(f"{source.name} states {stated:,} edges, but has {listed:,}. {CUT_SHORT}")


def read_dimacs(source: Source, options: Options) -> Edges:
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
    lettered = re.search(rb"[\r\n][ \t]*[aendvx][ \t]", source.data[problem.end() : problem.end() + 10**6])
    # Lines with n, d, v or x describe the nodes or the generator, and are skipped like the `c` of comments.
    blocks = split(source, Syntax(marks="cndvx#%"))
    width = 6 if kind == "min" else 4 if lettered else 3
    table = tabulate(source.name, blocks, width, first_line, "Expected one edge on a line.")
    if lettered:
        is_edge = np.asarray(pc.match_substring_regex(table.cells[0], "^[ae]$"), dtype=bool)
        table.refuse(~is_edge, "is not the a or e that starts an edge. Correct it.", 0)
        table = table.only(slice(1, None))
    edges = Edges(ids, numbered_rows(table, 0, len(ids)), numbered_rows(table, 1, len(ids)))
    undirected = bool(lettered) and kind in ("edge", "edges", "col", "clq")
    edges.notes = _check_count(source, edges, stated, undirected) + missing_line_end(source)
    edges.facts["format"] = "dimacs" if lettered else "pace"
    # A flow's bounds and costs are no similarities, and neither are the lengths of a shortest-path problem.
    if kind not in ("min", "sp") and not options.unweighted and not table.blank(2).all():
        edges.weights = column_weights(table, 2)
    return edges
