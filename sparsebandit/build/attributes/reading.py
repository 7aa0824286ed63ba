"""Attributes of the nodes, from a table or a matrix, in the graph's order.

Plain numbers go into one matrix, which stays sparse if it is wide and mostly zero. Other columns stay cells.
"""

import io
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit import checks
from sparsebandit.build.attributes.table import FeatureTable, as_text
from sparsebandit.errors import InputError
from sparsebandit.formats.graphs.numbered import load_matrix
from sparsebandit.formats.nodes import joining
from sparsebandit.formats.nodes.joining import Column, find_id_column, find_rows, open_table
from sparsebandit.graph import Graph
from sparsebandit.ids import examples
from sparsebandit.progress import caution
from sparsebandit.tables.cells import line_end_after, split
from sparsebandit.tables.layout import SAMPLE_ROWS, find_syntax, key
from sparsebandit.tables.reader import TableLike, read_table
from sparsebandit.tables.roles import is_named
from sparsebandit.tables.source import Source, parsing, unpack
from sparsebandit.tables.table import Table

# A sparse entry takes half as much again as a dense one, and narrow tables gain too little.
_SPARSE_COLUMNS, _SPARSE_SHARE = 64, 0.25
_WIDE_LINE_BYTES = 128
_ZEROS = ("0", "0.0", "0,0", "False", "FALSE", "false")
_LIKE_AN_ID = re.compile(r"(?![-+]?\d*[.,]\d+$|\d{4}-\d\d-\d\d)\S+")  # one word, but no fraction or date


def _from_matrix(source: Source, graph: Graph) -> FeatureTable:
    """A matrix has no ids. Ids that are row numbers pick its rows, and else it is in the graph's order."""
    with parsing(name := source.name):
        matrix = load_matrix(source) if source.binary_format else np.load(io.BytesIO(source.data))
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.shape[1]:
        raise InputError(f"{name} holds {matrix.dtype} of shape {matrix.shape}. Save numbers, a row a node.")
    ids, height = graph.ids, matrix.shape[0]
    numbered = ids.dtype != object and ids.min() >= 0
    first = int(numbered and ids.min() >= 1 and ids.max() == height)
    if numbered and ids.max() - first < height:
        rows = ids - first
    elif height == graph.n_nodes:
        rows = np.arange(height)
        caution(f"{name} has no ids, so its rows are taken to be in the order of the graph's ids.")
    else:
        raise InputError(
            f"{name} has {height:,} rows, but the graph has {graph.n_nodes:,} nodes. Give a row for each, "
            "in the order of the graph's ids, or give a table with a column of ids."
        )
    if height > graph.n_nodes:
        said = f"{name} has {height:,} rows for {graph.n_nodes:,} nodes"
        caution(f"{said}, whose ids are taken as row numbers from {first}.")
    return FeatureTable(sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix).take(rows)


def _is_wide_and_empty(table: Table, chosen: list[int]) -> bool:
    if len(chosen) < _SPARSE_COLUMNS:
        return False
    head = table.head()
    sample = [_plain_numbers(head, column) for column in chosen[:: len(chosen) // _SPARSE_COLUMNS]]
    return bool(np.mean([1 if values is None else np.mean(values != 0) for values in sample]) < _SPARSE_SHARE)


def _plain_numbers(table: Table, column: int) -> NDArray[np.float64] | None:
    """None for a column whose type must be worked out from its cells, as for a table of experiments."""
    name = table.columns[column]
    if column in table.declared_types or is_named(name, "identifier", "counter", "sequence", "code"):
        return None
    try:
        return table.numbers(column, blank=True) if table.is_numeric(column) else None
    except InputError:  # perhaps a unit; if it is a slip, the error comes again
        return None


def _attributes(table: Table, roles: dict[int, str]) -> FeatureTable:
    """Of the columns that have no other role, in the table's order of rows."""
    chosen = [column for column in range(len(table.columns)) if column not in roles]
    is_sparse, plain = _is_wide_and_empty(table, chosen), {}
    for column in chosen:
        if (values := _plain_numbers(table, column)) is not None:
            plain[column] = sparse.csr_array(values[None]) if is_sparse else values
    if is_sparse:
        return _described(table, roles, sparse.vstack([*plain.values()], format="csr").T.tocsr(), [*plain])
    return _described(table, roles, np.column_stack([np.empty((len(table), 0)), *plain.values()]), [*plain])


def _roles(table: Table, ids: int | None, ignore: Collection[str], reward: str) -> dict[int, str]:
    """What becomes of each column that is no attribute."""
    roles = {c: "left out: row numbers" for c, name in enumerate(table.columns) if is_named(name, "index")}
    roles |= {c: "left out: the reward" for c, name in enumerate(table.columns) if key(name) == key(reward)}
    notes = [name for name, role in table.declared_roles.items() if role == "note" and name in table.columns]
    roles |= {table.column(name, "`ignore=`"): "left out: as asked" for name in (*ignore, *notes)}
    return roles if ids is None else roles | {ids: "the ids"}


def _in_graph_order(table: Table, ids: int, graph: Graph, read: FeatureTable, lenient: bool) -> FeatureTable:
    """A table often lists more than the graph has, if only because an edge list omits nodes without edges."""
    found = np.count_nonzero((rows := find_rows(table, ids, graph)) >= 0)
    if not found and not joining.could_be_ids(table, ids):
        raise InputError(f"{table.name} has no column that lists the nodes. Add one, named `node`.")
    if found < len(rows) and not (lenient and found):
        few = 2 * found <= min(len(rows), graph.n_nodes)
        if few or joining.misspelling(table.ids(ids), table.ids(ids)[rows < 0], graph):
            raise joining.unknown_ids(table, ids, graph, rows, joining.SKIP_UNKNOWN * bool(found))
    positions = joining.first_rows(table, graph, rows, read.differs)
    counts = {"nodes with no row": (positions < 0).sum(), "rows not in the graph": (rows < 0).sum()}
    remarks = read.remarks + tuple((f"{what}:", f"{count:,}") for what, count in counts.items() if count)
    return replace(read.take(positions), remarks=remarks, listed=positions >= 0)


def _described(table: Table, roles: dict[int, str], matrix: Any, plain: list[int]) -> FeatureTable:
    rest = sorted(set(range(len(table.columns))).difference(roles, plain))
    if not plain and not rest:
        raise InputError(f"{table.name} needs a column of attributes beside the ids. {table.listing()}")
    uses = Counter(table.columns if table.has_header else ())
    titles = [n if n and uses[n] == 1 else f"column {table.choice(c)}" for c, n in enumerate(table.columns)]
    remarks = tuple((titles[column], role) for column, role in sorted(roles.items()) if table.columns[column])
    others = as_text(table, {titles[column]: column for column in rest})
    return FeatureTable(matrix, tuple(titles[column] for column in plain), others, remarks)


def _from_wide_text(
    source: Source, graph: Graph, id_column: Column, reward: str, dialect: dict[str, Any]
) -> FeatureTable | None:
    """A plain table of ids and mostly zeros, without keeping the zeros. None for any other, or a bad one.

    This is ten times as fast as reading it whole, in half the memory (`test_sparse_features`).
    """
    source.decode(dialect.get("encoding"))
    end = 0
    for _ in range(SAMPLE_ROWS):
        end = line_end_after(source.data, end)
    if not SAMPLE_ROWS * _WIDE_LINE_BYTES <= end <= len(source.data) / 2:
        return None
    with suppress(InputError):  # the whole table gives the better message
        head = open_table(replace(source, data=source.data[:end]), graph, [id_column], **dialect)
        if head.facts["skipped_lines"] or len(head.columns) <= _SPARSE_COLUMNS or head.declared_types:
            return None
        ids = find_id_column(head, graph, id_column)
        roles = _roles(head, ids, (), reward)
        chosen = [column for column in range(len(head.columns)) if column not in roles]
        if _is_wide_and_empty(head, chosen):
            table, matrix = _nonzero_cells(source, head, ids, np.array(chosen, np.int32))
            return _in_graph_order(table, 0, graph, _described(head, roles, matrix, chosen), False)
    return None


def _nonzero_cells(source: Source, head: Table, ids: int, columns: NDArray[np.int32]) -> tuple[Table, Any]:
    """A table of the column `ids`, and a sparse matrix of `columns`, of a text that starts with `head`."""
    width, parts = len(head.columns), []
    for block in split(source, find_syntax(source, head.facts["delimiter"], comments=False)):
        starts = block.starts[(skip := block.lines.searchsorted(head.line(0))) :]
        if (np.diff(starts) != width).any():
            raise InputError("its rows differ in length.")
        is_zero = np.asarray(pc.is_in(block.cells, pa.array(_ZEROS)))
        kept = ~is_zero[starts[0] : starts[-1]].reshape(-1, width)[:, columns]
        rows, places = np.nonzero(kept)
        texts = block.cells.take(starts[:-1] + ids), block.cells.take(starts[rows] + columns[places])
        parts.append((*texts, block.lines[skip:], places.astype(np.int32), kept.sum(axis=1)))
    names, cells, *arrays = zip(*parts, strict=True)
    lines, places, lengths = map(np.concatenate, arrays)
    table = replace(head, columns=[head.columns[ids]], cells=[pa.chunked_array(names)], lines=lines)
    values = replace(table, cells=[pa.chunked_array(cells)], lines=np.repeat(lines, lengths)).numbers(0)
    matrix = sparse.csr_array((values, places, np.append(0, np.cumsum(lengths))), (len(table), len(columns)))
    matrix.eliminate_zeros()
    return table, matrix


def _open_frame(frame: Any, graph: Graph, id_column: Column, **dialect: Any) -> tuple[Table, int | None]:
    """The table, and its column of ids, or None if its rows are in the graph's order."""
    table = read_table(frame, **dialect)
    if id_column is not None and table.find(str(id_column)) is not None:
        return table, table.column(id_column, "`id_column=`")
    if (column := joining.frame_id_column(table, graph)) is not None:
        return table, column
    # Sorting leaves an index that is a permutation of the row numbers, so such a one may not be the ids.
    if table.facts["index_columns"] == 1 and (find_rows(table, 0, graph) >= 0).mean() > 0.9:
        numbers = table.integers(0)
        if numbers is None or not np.array_equal(np.sort(numbers), np.arange(graph.n_nodes)):
            return table, 0
    if len(table) != graph.n_nodes:
        raise InputError(
            f"the features have {len(table):,} rows for {graph.n_nodes:,} nodes, and no column that lists "
            f"the nodes. Name the column of ids `node`. {table.listing()}"
        )
    if hasattr(frame, "iloc"):
        checks.node_array("features", frame.iloc[:, :0], graph.ids)  # for its index
    for column in range(table.facts["index_columns"], len(table.columns)):
        cells = table.cells[column]
        is_word = cells.type == pa.string() and all(map(_LIKE_AN_ID.fullmatch, table.head().text(column)))
        if is_word and len(pc.unique(cells)) == len(table) > 2:
            raise InputError(
                f"{table.name}: {table.label(column)} looks like ids, but not the graph's, which look like "
                f"{examples(graph.ids)}. Correct them or, if the rows are in the graph's order, add those as "
                "a column `node`."
            )
    return table, None


def _check_ids(table: Table, ids: int, graph: Graph) -> None:
    """Row numbers fit any graph whose ids count from 0 or 1, so they may stand beside the real ids."""
    numbers = table.integers(ids)
    if numbers is None or key(table.columns[ids]) == "node" or (np.diff(numbers) != 1).any():
        return
    for column, name in enumerate(table.columns):
        if column != ids and is_named(name, "identifier", "node") and not table.blank(column).any():
            rows = np.unique(find_rows(table, column, graph))
            if (rows >= 0).sum() > 0.9 * len(table) and table.text(column) != table.text(ids):
                raise InputError(
                    f"{table.name}: both {table.label(ids)}, a row number, and {table.label(column)} "
                    "may hold the nodes. Name the right one `node`, or give `id_column=`."
                )


def declarations(reading: dict[str, Any]) -> dict[str, Any]:
    """Take out of options that the rewards share those that can only be meant for the features."""
    roles, types = reading.pop("roles", None) or {}, reading.pop("types", None)
    reading["roles"] = {name: role for name, role in roles.items() if role != "note"}
    return {"roles": {name: role for name, role in roles.items() if role == "note"}, "types": types}


def read_features(
    given: TableLike,
    graph: Graph,
    *,
    id_column: Column = None,
    reward_column: Column = None,
    ignore: Collection[str] | str = (),
    ignore_unknown: bool = False,
    **dialect: Any,
) -> FeatureTable:
    """From a table or a frame with a row for some nodes, a SciPy .npz, or a .npy array.

    The options are `read_rewards`'s. The column `reward_column`, or `reward`, is left out, as are those to
    `ignore`.
    """
    ignore = [ignore] if isinstance(ignore, str) else ignore
    if isinstance(hit := dialect.get("hit"), str) and "=" in hit:
        reward_column = hit.partition("=")[0].strip()
    dialect = {name: value for name, value in dialect.items() if name not in ("hit", "missing_reward")}
    reward = reward_column if isinstance(reward_column, str) else "reward"
    if isinstance(given, str | PathLike):
        source = unpack(given)
        if source.binary_format == "npz" or source.data.startswith(b"\x93NUMPY"):
            if ignore:
                raise InputError(f"{source.name} is a matrix, with no named columns. Leave `ignore=` out.")
            return _from_matrix(source, graph)
        is_plain = not source.binary_format and not ignore
        if is_plain and (read := _from_wide_text(source, graph, id_column, reward, dialect)):
            return read
        table = open_table(source, graph, [id_column, *ignore], **dialect)
        is_named_here = isinstance(id_column, int) or table.find(str(id_column)) is not None
        ids: int | None = find_id_column(table, graph, id_column if is_named_here else None)
    else:
        table, ids = _open_frame(given, graph, id_column, **dialect)
    if ids is not None and id_column is None and "id" not in table.declared_roles.values():
        _check_ids(table, ids, graph)
    read = _attributes(table, _roles(table, ids, ignore, reward))
    if ids is not None:
        return _in_graph_order(table, ids, graph, read, ignore_unknown)
    remark = "rows:", "matched by position, as no column lists the nodes"
    return replace(read, remarks=(*read.remarks, remark))
