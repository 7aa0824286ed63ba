"""Graphs that are saved as matrices: SciPy's npz, and Matrix Market with Network Repository's liberties.

SciPy's `mmread` refuses those, and doubles the weights of a symmetric file that lists both triangles.
"""

import io
import re
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from sparsebandit.errors import InputError
from sparsebandit.formats.graphs.builder import (
    CUT_SHORT,
    check_nodes,
    missing_line_end,
    numbered_ids,
    numbered_rows,
)
from sparsebandit.formats.graphs.edge_columns import Options
from sparsebandit.formats.graphs.edges import IGNORE_WEIGHTS, Edges, column_weights, two_sided
from sparsebandit.formats.graphs.registry import MATRIX_MARKET_BANNER
from sparsebandit.formats.source import Source, parsing
from sparsebandit.formats.tables.cells import Syntax, split
from sparsebandit.formats.tables.table import Table, tabulate
from sparsebandit.graph.arrays import summed_entries
from sparsebandit.graph.edges import bad_weights
from sparsebandit.graph.ids import Rows

_COMMENTS = re.compile(rb"\s*+(?:%[^\r\n]*+\s*+)*+")
_COMMENTED_SIZES = re.compile(rb"%[ \t]*(\d{1,30})[ \t]+(\d{1,30})[ \t]+(\d{1,30})[ \t]*[\r\n]")


def _between(source: Source, shape: Any, rows: Rows, columns: Rows, options: Options, first: int) -> Edges:
    """A rectangular matrix is bipartite. A square one is too, if the user says so."""
    left, right = (numbered_ids(source, size, first) for size in shape)
    is_bipartite = options.bipartite or len(left) != len(right)
    return two_sided(left, right, rows, columns) if is_bipartite else Edges(left, rows, columns)


def load_matrix(source: Source) -> sparse.csr_array:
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
    matrix = load_matrix(source).tocoo(copy=False)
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
