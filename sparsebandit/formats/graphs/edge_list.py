"""Lists of edges: CSV and its kin, Parquet, xlsx, SNAP, NetworkX, KONECT, NCOL and LGL."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.builder import GraphBuilder
from sparsebandit.formats.graphs.numbered import missing_line_end
from sparsebandit.formats.graphs.registry import KONECT_BANNER
from sparsebandit.graph.edge_table import CUT_SHORT, Edges, Options, from_table, with_unusual_header
from sparsebandit.tables.cells import Syntax, split
from sparsebandit.tables.layout import delimiter_name, find_syntax, leading_comments
from sparsebandit.tables.reader import parse_table
from sparsebandit.tables.source import Source, empty
from sparsebandit.tables.table import Table, tabulate

_SNAP_SIZES = re.compile(rb"(?<![^\r\n])#[ \t]*Nodes:[ \t]*(\d{1,18})[ \t]+Edges:[ \t]*(\d{1,18})\b")
_KONECT_SIZES = re.compile(rb"[^\r\n]*[\r\n]+%[ \t]*(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t]*[\r\n]")
_NETWORKX_LINE = re.compile(rb"[^\r\n{]*([ \t,;|])\{(?:'[^\r\n]*)?\}[ \t]*(?:[\r\n]|\Z)")
# What a negative third column means in KONECT, by the kind of weights.
_NEGATIVE = {"signed": "an edge between foes", "weighted": "a rating, on a scale with no true zero"}
# The kinds whose repeated lines are parallel edges. Those of "multiweighted" are ratings, which have no sum.
_ADDITIVE = ("positive", "multiposweighted", "multisigned")


def _without_dictionaries(source: Source, delimiter: bytes, options: Options) -> Options:
    """NetworkX ends each line with a dictionary such as `{'weight': 2}`. Put its weight there, or 1."""
    attribute = str(options.weight or "weight")
    number = re.compile(rf"'{re.escape(attribute)}': (?:np\.\w+\()?'?([^,)}}']*)".encode())
    if options.weight is not None and not number.search(source.data):
        raise InputError(f"{source.name}: no edge has the attribute {shown(attribute)}. Check `weight=`.")
    dictionary = re.compile(rb"(?<=%s)\{(?=['}])[^\r\n]*" % re.escape(delimiter))
    source.data = dictionary.sub(lambda d: found[1] if (found := number.search(d[0])) else b"1", source.data)
    return replace(options, delimiter=delimiter.decode(), weight=None if options.weight is None else 3)


def _ragged_table(source: Source, syntax: Syntax, most: int, advice: str, options: Options) -> Table:
    """Lines of two nodes and up to `most` cells, with no header. A weight that is left out is 1."""
    table = tabulate(source.name, split(source, syntax), most, 1, advice)
    width = next((size for size in range(most, 2, -1) if not table.blank(size - 1).all()), 2)
    table = table.only(slice(width))
    if width > 2 and (absent := table.blank(2)).any():
        table.cells[2] = pc.if_else(absent, "1", table.cells[2])
    return options.apply(table)


def _miscount(stated: int, listed: int) -> str | None:
    """Some files list each edge both ways."""
    return None if listed in (stated, 2 * stated) else f"states {stated:,} edges, but {listed:,} are listed."


def _unlisted_nodes(edges: Edges, stated: int) -> list[str]:
    problem = f"A comment states {stated:,} nodes, but the edges name {len(edges.ids):,}."
    return [f"{problem} The others are not in the graph."] * (len(edges.ids) < stated)


def read(source: Source, options: Options) -> Edges:
    comments = b"" if source.binary_format else leading_comments(source.data)
    if networkx := not source.binary_format and _NETWORKX_LINE.match(source.data, len(comments)):
        options = _without_dictionaries(source, networkx[1], options)
    if options.format == "tsv":
        options = replace(options, delimiter=options.delimiter or "\t")
    if re.match(rb"%[ \t]*bip[ \t]", comments):  # KONECT's mark
        options = replace(options, bipartite=True)
    if options.format == "ncol":
        options.check_unused(source.name, "in the ncol format", "sheet", "delimiter", "header")
        advice = "An NCOL line is two names and perhaps a weight."
        table = _ragged_table(source, Syntax(marked_ids=True), 3, advice, options)
    else:
        table = parse_table(source, options.is_header, options)
        if not table.has_header and options.header is None and not networkx:
            table = with_unusual_header(table)
    if networkx and len(table) and len(table.columns) > 3:
        raise table.error(0, "an id holds the separator. Write the file with another one, or as GraphML.")
    notes = missing_line_end(source) if (sizes := _SNAP_SIZES.search(comments)) else []
    if sizes and (problem := _miscount(int(sizes[2]), len(table))):
        if len(table) < 2 * int(sizes[2]):
            raise source.error_at(sizes.start(2), f"this comment {problem} {CUT_SHORT}")
        notes.insert(0, f"A comment {problem}")
    source.data, networkx = b"", None  # the table holds all that is needed, and the text is as large again
    sure = comments or table.is_typed or options.header is not None or options.format == "ncol"
    edges = from_table(table, options, guessed_header=not sure)
    edges.notes += notes + _unlisted_nodes(edges, int(sizes[1]) if sizes else 0)
    if edges.facts.get("format", "text") == "text":
        edges.facts["format"] = options.format if options.format in ("konect", "ncol") else "edges"
    return edges


def _remaining(edges: Edges, table: Table, directed: bool) -> NDArray[np.float64]:
    """For each event of a dynamic network, 1 if its edge is there after the last of them, else 0."""
    changes = table.numbers(2)
    table.refuse(np.abs(changes) != 1, "a dynamic network has +1 or -1 in its third column. Correct it.")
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


def read_konect(source: Source, options: Options) -> Edges:
    """`% LAYOUT KIND`, then lines of two nodes, perhaps a weight, and perhaps a time."""
    layout, kind = "sym", ""
    if banner := re.match(KONECT_BANNER, source.data):
        layout, kind = (word.decode().lower() for word in banner.groups())
    adds = kind in _ADDITIVE and not (options.repeats or options.unweighted)
    bipartite = options.bipartite or layout == "bip"
    options = replace(options, bipartite=bipartite, repeats=options.repeats or "largest")
    if options.header:
        return read(source, options)
    options.check_unused(source.name, "text", "sheet")
    if not re.search(rb"(?<![^\r\n])[ \t]*[^%\s]", source.data):
        raise empty(source.name, "has no edges, only comments")
    syntax = find_syntax(source, options.delimiter, options.comments)
    advice = "A KONECT line is two nodes, a weight and a time. For another layout, pass `format='edges'`."
    table = _ragged_table(source, syntax, 4, advice, options)
    table.facts["delimiter"] = delimiter_name(syntax.delimiter)
    third = table.columns[2] if len(table.columns) > 2 else None
    sizes = _KONECT_SIZES.match(leading_comments(source.data)) if banner else None
    stated, left, right = map(int, sizes.groups()) if sizes else (len(table), 0, 0)
    problem, notes = _miscount(stated, len(table)), missing_line_end(source) if sizes else []
    # Some files count all that their lines sum up.
    if sizes and problem and not (kind == "positive" and third and table.numbers(2).sum() == stated):
        raise source.error_at(sizes.start(1), f"this comment {problem} {CUT_SHORT}")
    source.data, banner = b"", None
    has_third = third and options.weight is None and not options.unweighted
    if has_third and (meaning := _NEGATIVE.get(kind.removeprefix("multi"))):
        problem = f"in this {kind} network a negative weight is {meaning}, and no similarity. Remove those "
        problem += "lines, or pass `unweighted=True` to keep every edge with the weight 1."
        table.refuse((weights := table.numbers(2)) < 0, problem)
        if "weighted" in kind and (zeros := np.count_nonzero(weights == 0)):
            notes.append(f"A rating of 0 gives no edge, and {zeros:,} are 0. `unweighted=True` keeps them.")
    if has_third and kind == "dynamic":
        edges = from_table(table, replace(options, unweighted=True))
        edges.weights = _remaining(edges, table, layout != "sym")
        notes += ["The network changes over time, and the graph is its last state."] * (0 in edges.weights)
    else:  # a banner says what the third column is
        is_weight = has_third and kind not in ("", "unweighted")
        edges = from_table(table, replace(options, weight=3) if is_weight else options)
    if kind == "dynamic" and options.unweighted:
        notes.append("With `unweighted=True`, the edges that the network later lost are kept too.")
    if adds and edges.facts["columns"]["weight"] == third:
        edges.add_repeats(layout != "sym" or len(table) == 2 * stated)
    edges.notes += notes + _unlisted_nodes(edges, left + right * (layout == "bip"))
    return edges


def read_lgl(source: Source, options: Options) -> Edges:
    """A line `# name` starts a node, and each line below gives a neighbour and perhaps a weight."""
    graph, node = GraphBuilder(source.name, options), None
    for line, raw in enumerate(source.data.splitlines(), 1):
        starts_node = raw.lstrip().startswith(b"#")
        words = [word.decode() for word in raw.lstrip().removeprefix(b"#").split()]
        if not words and not starts_node:
            continue
        if not words or len(words) > 2 - starts_node or (node is None and not starts_node):
            raise graph.error(line, "expected `# NAME`, then lines of `NAME [WEIGHT]`. Is it an LGL file?")
        if words[0] not in graph.node_ids:
            graph.add_node(words[0], line)
        if starts_node:
            node = words[0]
        else:
            graph.add_edge(node, words[0], line)
            graph.add_value("weight", "".join(words[1:]))
    return graph.edges()
