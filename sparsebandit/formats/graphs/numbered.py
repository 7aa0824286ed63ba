"""Formats that count their nodes and number them: npz, Matrix Market, METIS, DIMACS, PACE and Pajek.

SciPy's `mmread` refuses the liberties that Network Repository takes with Matrix Market, and doubles the
weights of a symmetric file that lists both triangles.

METIS has a header `n m [flags [ncon]]`, then a line of neighbours for each node. DIMACS has `p KIND n m`,
then lines that start with `a` or `e`. PACE has the same header, then bare pairs.
"""

import io
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.errors import InputError, LimitError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.builder import character, labelled
from sparsebandit.formats.graphs.registry import DIMACS_PROBLEM_LINE, MATRIX_MARKET_BANNER
from sparsebandit.graph.adjacency import bad_weights, summed_entries
from sparsebandit.graph.edge_table import CUT_SHORT, IGNORE_WEIGHTS, Edges, Options, column_weights, two_sided
from sparsebandit.ids import Rows
from sparsebandit.tables.cells import Block, Syntax, split
from sparsebandit.tables.numbers import is_number
from sparsebandit.tables.source import Source, empty, line_at, line_error, parsing
from sparsebandit.tables.table import Table, tabulate

_COMMENTS = re.compile(rb"\s*+(?:%[^\r\n]*+\s*+)*+")
_COMMENTED_SIZES = re.compile(rb"%[ \t]*(\d{1,30})[ \t]+(\d{1,30})[ \t]+(\d{1,30})[ \t]*[\r\n]")

# Isolated nodes take no room in a file, so a header may claim some without the bytes to show for them.
_MOST_NODES, _FREELY_CLAIMED_NODES = 500 * 10**6, 10 * 10**6


def check_nodes(source: Source, claimed: int) -> None:
    if claimed > min(_MOST_NODES, max(_FREELY_CLAIMED_NODES, len(source.data))):
        raise LimitError(
            f"{source.name} claims {claimed:,} nodes in {len(source.data):,} bytes. The limit is "
            f"{_MOST_NODES:,}, and one for each byte beyond {_FREELY_CLAIMED_NODES:,}. Check its header."
        )


def numbered_ids(source: Source, count: int, first: int = 1) -> NDArray[np.int64]:
    check_nodes(source, count)
    if count < 1:
        raise empty(source.name, "has no nodes")
    return np.arange(first, first + count, dtype=np.int64)


def numbered_rows(table: Table, column: int, count: int) -> Rows:
    """The rows of nodes that the file numbers from 1 to `count`."""
    numbers: Any = table.integers(column)
    if numbers is None:
        numbers = table.numbers(column, remedy="The file is cut short or damaged.")
    problem = f"is not a node: the header numbers them from 1 to {count:,}. Correct one or the other."
    table.refuse((numbers < 1) | (numbers > count) | (numbers != np.floor(numbers)), problem, column)
    return np.asarray(numbers - 1, dtype=np.int32)


def missing_line_end(source: Source) -> list[str]:
    """Counts cannot show that a file was cut within its last number."""
    if source.data[-1:].isspace():
        return []
    return ["The last line has no line end. If the file was cut short there, its last edge is wrong."]


def _between(source: Source, shape: Any, rows: Rows, columns: Rows, options: Options, first: int) -> Edges:
    """A rectangular matrix is bipartite. A square one is too, if the user says so."""
    left, right = (numbered_ids(source, size, first) for size in shape)
    is_bipartite = options.bipartite or len(left) != len(right)
    return two_sided(left, right, rows, columns) if is_bipartite else Edges(left, rows, columns)


def load_matrix(source: Source) -> sparse.coo_array:
    """What `scipy.sparse.save_npz` wrote. Nothing in it is unpickled."""
    with parsing(source.name, sizes_checked=True), warnings.catch_warnings(action="ignore"):
        with np.load(io.BytesIO(source.data), allow_pickle=False) as arrays:
            if not {"format", "shape", "data"} <= set(arrays):
                raise InputError(f"{source.name} holds no sparse matrix. Write it with SciPy's save_npz.")
            check_nodes(source, int(arrays["shape"].max()))
        matrix = sparse.load_npz(io.BytesIO(source.data))
        if matrix.ndim != 2:
            raise ValueError("it is not a matrix")
        if hasattr(matrix, "check_format"):
            # SciPy's compiled loops trust the indices, and its constructors do not look at them all.
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("its rows overlap")
            matrix.check_format(full_check=True)
        return summed_entries(matrix)


def read_npz(source: Source, options: Options) -> Edges:
    matrix = load_matrix(source)
    edges = _between(source, matrix.shape, matrix.row, matrix.col, options, first=0)
    if not options.unweighted:
        if matrix.dtype.kind not in "biuf":
            raise InputError(f"{source.name} has entries of type {matrix.dtype}, not real. {IGNORE_WEIGHTS}")
        edges.weights = matrix.data.astype(np.float64)
        for i in np.flatnonzero(bad_weights(edges.weights))[:1]:
            problem = f"the weight is {matrix.data[i]:g}, but must be finite and not negative."
            place = f"row {matrix.row[i]}, column {matrix.col[i]}"
            raise InputError(f"{source.name}, {place}: {problem} {IGNORE_WEIGHTS}")
    return edges


def _take_sizes(source: Source, table: Table, count: int) -> tuple[list[int], Table]:
    """The size line's numbers, and the rows after it."""
    cells = table.row(0) if len(table) else []
    whole = all(re.fullmatch("[0-9]{1,30}", cell) for cell in cells[:count]) and not any(cells[count:])
    sizes = [int(cell) for cell in cells[:count]] if cells and whole else None
    commented = _COMMENTED_SIZES.findall(_COMMENTS.match(source.data)[0])  # type: ignore[index]
    if commented and count == 3:
        stated = [int(number) for number in commented[-1]]
        could_be_entry = sizes is None or (sizes != stated and sizes[2] != len(table) - 1)
        if could_be_entry or (sizes != stated and stated[2] == len(table)):
            return stated, table
    if sizes is None:
        raise InputError(
            f"{source.name}, line {table.line(0) if cells else 1}: expected Matrix Market's size line, with "
            "the numbers of rows, columns and entries. For a plain list, pass `format='edges'`."
        )
    return sizes, table.span(1)


def read_matrix_market(source: Source, options: Options) -> Edges:
    banner = re.match(MATRIX_MARKET_BANNER, source.data)
    words = banner[1].decode().lower().split() if banner else []
    dense, symmetric = "array" in words, any("symmetric" in word or word == "hermitian" for word in words)
    if "complex" in words and not options.unweighted:
        raise source.error_at(0, f"the entries are complex, so they are not weights. {IGNORE_WEIGHTS}")
    table = tabulate(source.name, split(source, Syntax()), 4, 1, "Check that it is a Matrix Market file.")
    sizes, table = _take_sizes(source, table, 2 if dense else 3)
    height, width = sizes[:2]
    check_nodes(source, max(height, width))
    if symmetric and height != width:
        raise source.error_at(0, f"it is called symmetric, but is {height:,} by {width:,}. Correct that.")
    skew = "skew-symmetric" in words
    stated = sizes[2] if not dense else height * (height + 1 - 2 * skew) // 2 if symmetric else height * width
    if len(table) != stated:
        raise InputError(f"{source.name} states {stated:,} entries, but has {len(table):,}. {CUT_SHORT}")

    notes = missing_line_end(source)
    if dense:
        columns, rows = np.triu_indices(height, skew) if symmetric else np.divmod(np.arange(stated), height)
        present = table.numbers(0) != 0
        if "complex" in words:
            present |= table.numbers(1) != 0
        table, rows, columns = table.select(present), rows[present], columns[present]
    else:
        rows, columns = numbered_rows(table, 0, height), numbered_rows(table, 1, width)
    valued = dense or bool({"real", "integer", "double"} & set(words)) or not table.blank(2).all()
    if valued and "pattern" in words and not options.unweighted:
        notes.append("The banner says pattern, so the third column is ignored. Change it to real to use it.")
    edges = _between(source, (height, width), rows, columns, options, first=1)
    if valued and "pattern" not in words and not options.unweighted:
        edges.weights = column_weights(table, 0 if dense else 2)
    edges.notes = notes
    return edges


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


Line = tuple[int, list[str]]  # its number and its words
_WORD = re.compile(r'"((?:\\"(?!\s|$)|[^"])*+)"|(\S+)')
_PAJEK_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#x[0-9a-fA-F]{1,6}|quot|amp|apos|lt|gt);")
_RELATION = re.compile(r"([0-9]+):(.*)")
_EDGE_SECTIONS = ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")


def _label(word: str) -> str:
    """Pajek spells a line end as \\n and any character as &#NUMBER;. Other writers escape quotes."""
    text = word.replace('\\"', '"').replace("\\n", "\n")
    return _PAJEK_ENTITY.sub(character, text) if "&" in text else text


def _sections(source: Source) -> Iterator[tuple[str, Line, list[Line]]]:
    """Each section's name, its heading and its lines. What precedes the first heading has no name."""
    name, heading = "", (0, [""])
    body: list[Line] = []
    for line, raw in enumerate(source.data.splitlines(), 1):
        if (text := raw.decode().strip()) and not text.startswith("%"):
            words = [a or b for a, b in _WORD.findall(text)] if '"' in text else text.split()
            if words[0].startswith("*"):
                yield name, heading, body
                name, heading, body = words[0].lower().partition(":")[0], (line, words), []
            else:
                body.append((line, words))
    yield name, heading, body


def _pajek_table(source: Source, lines: list[Line], width: int) -> Table:
    rows = Block.of([words for _, words in lines], [line for line, _ in lines])
    return tabulate(source.name, [rows], width, 1, "")


def _pajek_matrix(source: Source, line: int, body: list[Line], count: int, first_mode: int) -> Iterator[Line]:
    """In a two-mode network, the rows are the `first_mode` nodes and the columns are the rest."""
    entries = [(place, [word]) for place, words in body for word in words]
    height, width = first_mode or count, count - first_mode
    if len(entries) != height * width:
        problem = f"the matrix has {len(entries):,} entries, not {height:,} by {width:,}."
        raise line_error(source.name, line, f"{problem} {CUT_SHORT}")
    for i in np.flatnonzero(_pajek_table(source, entries, 1).numbers(0)):
        yield entries[i][0], [str(1 + i // width), str(1 + first_mode + i % width), *entries[i][1]]


def _edge(words: list[str], notes: set[str]) -> list[str]:
    """Two nodes and a weight, without drawing attributes or times such as [1-5]."""
    has_weight = (len(words) == 3 and words[2][:1] != "[") or (len(words) > 3 and is_number(words[2]))
    weight = words[2] if has_weight else "1"
    if weight.startswith("-") and "c" in words[3::2]:
        notes.add("Minus signs beside drawing attributes were read as Pajek's dotted lines.")
        weight = weight[1:]
    return [*[*words, ""][:2], weight]


def read_pajek(source: Source, options: Options) -> Edges:
    """`*Vertices`, then sections of edges, lists or a matrix."""
    ids, first_mode, has_edges, vertices = None, 0, False, []
    listed: list[Line] = []  # each with two nodes and a weight
    relations: set[str] = set()  # the numbers of a network's several kinds of edge
    notes: set[str] = set()
    for name, (line, heading), body in _sections(source):
        if name in ("*partition", "*vector", "*permutation", "*cluster") and has_edges:
            break  # a project file goes on with values for the nodes
        if name == "*vertices" and ids is None:
            if not re.fullmatch("[0-9]{1,30}( [0-9]{1,30})?", " ".join(heading[1:])):
                raise line_error(source.name, line, "*Vertices needs the number of nodes. Add it.")
            ids, first_mode = numbered_ids(source, int(heading[1])), int([*heading, "0"][2])
            vertices, body = body, []
        elif name in _EDGE_SECTIONS:
            has_edges = ids is not None  # before the nodes, it only names a relation
            relations.update(re.findall(r"^\S+? ?: ?([0-9]+)", " ".join(heading)))
            for _, words in body:
                if numbered := _RELATION.fullmatch(words[0]):
                    relations.add(numbered[1])
                    words[:] = [word for word in (numbered[2], *words[1:]) if word] or words
        elif name and (name != "*network" or ids is not None):
            raise line_error(source.name, line, f"{shown(heading[0])} is out of place. Give one network.")
        if ids is None:
            if body:
                break
        elif name == "*matrix" and (body or not relations):
            listed += _pajek_matrix(source, line, body, len(ids), first_mode)
        elif name.endswith("list"):
            listed += [(i, [words[0], end.removeprefix("-"), "1"]) for i, words in body for end in words[1:]]
        else:
            listed += [(i, _edge(words, notes)) for i, words in body]
    if ids is None or not has_edges:
        problem = f"{source.name} needs *Vertices, and then *Edges, *Arcs or *Matrix."
        raise InputError(f"{problem} It is cut short, or is not a Pajek file.")
    nodes = _pajek_table(source, [(i, words[:2]) for i, words in vertices], 2)
    table = _pajek_table(source, listed, 3)
    labels = dict(zip(numbered_rows(nodes, 0, len(ids)).tolist(), nodes.cells[1].to_pylist(), strict=True))
    edges = Edges(ids, numbered_rows(table, 0, len(ids)), numbered_rows(table, 1, len(ids)))
    edges.weights = None if options.unweighted else column_weights(table, 2)
    edges.notes = missing_line_end(source) + ([] if options.unweighted else list(notes))
    if len(relations) > 1:
        merged = f"The network's {len(relations)} relations are merged into one graph."
        edges.notes.append(f"{merged} If some do not mean likeness, remove them.")
    return labelled(edges, [_label(label) for _, label in sorted(labels.items())])
