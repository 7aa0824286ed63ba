"""Opens a table of nodes, finds its column of ids, joins its rows to a graph's, and explains mismatches."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sparsebandit.advice import type_name
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.ids import examples
from sparsebandit.progress import caution
from sparsebandit.tables.frames import is_frame
from sparsebandit.tables.numbers import WHOLE
from sparsebandit.tables.reader import TableLike, read_table
from sparsebandit.tables.roles import Roles, is_named
from sparsebandit.tables.source import empty
from sparsebandit.tables.table import Table

# Other spellings of one id: a whole number saved as a float, and accents as one character or two.
_SAME_NUMBER: list[Callable[[str], str]] = [
    partial(re.compile(r"^(-?[0-9]+)(?:\.0|,0|\.00)$").sub, r"\1"),
    partial(re.compile(WHOLE, re.A).sub, lambda number: f"{float(number[0].replace(',', '.')):.17g}"),
]
_SAME_TEXT: list[Callable[[str], str]] = [partial(unicodedata.normalize, form) for form in ("NFC", "NFD")]
_DIFFERENCES: list[tuple[str, Callable[[str], str]]] = [
    ("blanks around them", str.strip),
    ("letter case", str.casefold),
    ("leading zeros, which spreadsheets drop; format the column as text", lambda text: text.lstrip("0")),
    ("a decimal point, as when ids were stored as floats", lambda text: re.sub(r"[.,]0+$", "", text)),
    ("thousands separators", lambda text: re.sub(r"(?<=\d)[,.'\s](?=\d{3})", "", text)),
    ("the Unicode form of accents, digits or spaces", lambda text: unicodedata.normalize("NFKC", text)),
    ("accents; check `encoding=`", lambda text: text.encode("ascii", "ignore").decode() or text),
    ("the prefix left: or right: of a bipartite graph", lambda text: re.sub("^(left|right):", "", text)),
    ("punctuation or spaces", lambda text: re.sub(r"[\W_]", "", text)),
]


def _ungarbled(text: str) -> str:
    """Undo Excel's reading of UTF-8 as Windows-1252, which passes on the five bytes that it lacks."""
    try:
        return b"".join(c.encode("latin-1" if c <= "\xff" else "cp1252") for c in text).decode()
    except UnicodeError:
        return text


def match_ids(ids: Any, graph: Graph) -> NDArray[np.int64]:
    """The graph's row for each id from a table, or -1. An id may be spelled as other programs save it."""
    rows = graph.find_rows(ids)
    for respell in [*_SAME_TEXT, _ungarbled, _SAME_NUMBER[0]] if graph.ids.dtype == object else _SAME_NUMBER:
        if len(unknown := np.flatnonzero(rows < 0)):
            rows[unknown] = graph.find_rows([respell(str(ids[place])) for place in unknown])
    return rows


def find_rows(table: Table, column: int, graph: Graph) -> NDArray[np.int64]:
    """The graph's row for each row of the table, or -1."""
    ids = table.ids(column)
    if ids.dtype == object:
        return match_ids(ids, graph)
    return match_ids(table.text(column), graph) if graph.ids.dtype == object else graph.find_rows(ids)


def misspelling(ids: NDArray[Any], unknown: NDArray[Any], graph: Graph) -> str | None:
    """How the `unknown` ones among `ids` differ from nodes of the graph, if they seem to stand for some."""
    if ids.dtype == graph.ids.dtype != object and 2 * len(ids) > graph.n_nodes:
        for shift in (1, -1):
            if (graph.find_rows(ids + shift) >= 0).all():
                return "The two files seem to number the nodes differently, one from 0 and one from 1."
    sample = [str(node) for node in unknown[:100].tolist()]
    if any(re.fullmatch(r"\d[.,]?\d*E\+\d+", text, re.IGNORECASE) for text in sample):
        return "A spreadsheet seems to have rounded long ids. Format the column as text and export it again."
    if [text.casefold() for text in sample] in (["total"], ["sum"]):
        return "It looks like a row of totals."
    known = [str(node) for node in graph.ids[:200_000].tolist()]
    for difference, simplify in _DIFFERENCES:
        simplified = set(map(simplify, known))
        if 2 * sum(simplify(text) in simplified for text in sample) > len(sample):
            return f"They differ from the graph's ids in {difference}."
    return None


def _likely_cause(ids: NDArray[Any], unknown: NDArray[Any], graph: Graph) -> str:
    if 2 * len(unknown) <= len(ids):
        return "They may be mistyped, or be nodes without edges, which an edge list leaves out."
    cause = f"The graph's ids look like {examples(graph.ids)}. Is it the right file, and `id_column=`?"
    if ids.dtype == object and np.array_equal(graph.ids, np.arange(graph.n_nodes)):
        cause += " A basis that was built from a table numbers its rows from 0, unless `id_column=` names its"
        cause += " ids: if this is one, build it again with that."
    return cause


def unknown_ids(table: Table, column: int, graph: Graph, rows: NDArray[np.int64], remedy: str) -> InputError:
    ids = table.ids(column)
    unknown = ids[rows < 0]
    verb = "is" if len(unknown) == 1 else "are"
    count = f"{len(unknown):,} of {len(ids):,} ids in {table.label(column)} {verb}"
    cause = misspelling(ids, unknown, graph) or _likely_cause(ids, unknown, graph)
    if not table.has_header and len(unknown) == 1 < len(ids) and rows[0] < 0:
        cause += " If this row is a header, name its column of ids `node`."
    message = f"{count} not in the graph: {examples(unknown)}. {cause} {remedy}"
    return table.error(int(rows.argmin()), message.rstrip())


Column = str | int | None
SKIP_UNKNOWN = "Correct those rows, or pass `ignore_unknown=True` to skip them."
ID_NAMES = ("node", "node id", "id", "vertex", "vertex id", "nodes", "ids", "item", "item id")
"""In the order in which they count."""
_OUTER_COLUMNS = 20  # at each end of a wide table; those between count only if they are named like ids


def could_be_ids(table: Table, column: int) -> bool:
    """Whether the column's first cells are text, or distinct whole numbers."""
    head = table.head()
    head = head.select(~head.blank(column))
    if head.integers(column) is None:
        return not head.is_numeric(column, or_truth=True) or all(map(str.isdigit, head.text(column)))
    return len(set(head.text(column))) == len(head)


def _shares(roles: Roles, graph: Graph) -> dict[int, float]:
    """The distinct nodes that each likely column names, for each row. Random numbers below n reach 0.63."""
    table, free, shares = roles.table, roles.free, {}
    for column in sorted({*free[:_OUTER_COLUMNS], *free[-_OUTER_COLUMNS:], *roles.named("identifier")}):
        texts = table.strings(column)[:20_000].to_pylist() if roles.holds_ids(column) else []
        rows = graph.find_rows(texts)
        rows = rows if 2 * (rows >= 0).sum() > len(rows) else match_ids(texts[:200], graph)
        shares[column] = len(np.unique(rows[rows >= 0])) / max(len(rows), 1)
    return shares


def find_id_column(
    table: Table, graph: Graph | None, choice: Column, besides: int | None = None, is_list: bool = False
) -> int:
    """A column with a usual name, or else the one that lists the graph's nodes."""
    roles = Roles(table, ("id", "reward"))
    roles.declare("id", choice, "`id_column=`")
    if (named := roles.take("id", roles.named("user") * (graph is None), argument="id_column")) is not None:
        return named
    if (named := table.find(*ID_NAMES)) in roles.free:
        return named or 0
    others = [column for column in roles.free if column != besides] or [0]
    index, like_ids = roles.named("index"), roles.named("identifier")
    rest = [column for column in others if column not in index]
    # Of two columns, the second holds the values.
    if not table.has_header or (len(table.columns) == 2 and not (is_list or like_ids)):
        return others[0]
    if len(others) == 1 or graph is None:
        return [*like_ids, *rest, *others][0]
    shares = {column: share for column, share in _shares(roles, graph).items() if column in others}
    least = max([0.5, *(0.9 * share for column, share in shares.items() if column in rest)])
    fitting = [column for column in rest if shares.get(column, 0) > least]
    # Row numbers fit any graph whose ids count from 0 or 1, so an index comes last, and may have a rival.
    by_index = [column for column in index if shares.get(column, 0) > 0.5][:1]
    if by_index and besides is not None and table.text(by_index[0]) == list(map(str, range(len(table)))):
        by_index += [c for c in rest if could_be_ids(table, c) and (shares.get(c) or len(rest) == 1)]
    tiers = [column for column in like_ids if column in fitting], fitting, by_index, [*like_ids, *rest][:1]
    return roles.take("id", *tiers, argument="id_column") or 0


def frame_id_column(table: Table, graph: Graph) -> int | None:
    """The column or named index that holds a frame's ids, or None if its rows go by position."""
    roles, indexes = Roles(table), table.facts["index_columns"]
    if (usual := next(iter(roles.of("id")), table.find(*ID_NAMES))) is not None:
        return usual
    shares = {column: share for column, share in _shares(roles, graph).items() if table.columns[column]}
    named = [column for column in shares if column < indexes or roles.is_named(column, "identifier", "user")]
    if named and shares[best := max(named, key=shares.__getitem__)] > 0.5:
        return best

    def is_in_order(column: int) -> bool:
        return np.array_equal(match_ids(table.text(column), graph), np.arange(graph.n_nodes))

    for column in (c for c in shares if shares[c] > 0.9 and not (indexes and is_in_order(0))):
        numbers = table.integers(column)
        if numbers is None or numbers.max() > graph.n_nodes or roles.is_named(column, "person", "thing"):
            return column
        # Where ids count the nodes, a feature may look the same.
        is_alone = len(table.columns) <= indexes + 1
        if not (is_alone or roles.is_named(column, "numbering") or is_in_order(column)):
            problem = "may hold the ids. If so, name it `node`. If it is a feature, add a column `node`."
            raise InputError(f"{table.name}: {table.label(column)} {problem}")
    # Ids that match no node, as when they lost their leading zeros, are reported by the join.
    return next((c for c in named if c >= indexes and not shares[c] and could_be_ids(table, c)), None)


def _as_frame(given: Any, is_list: bool) -> Any:
    if isinstance(given, str | bytes | PathLike) or is_frame(given):
        return given
    if isinstance(given, Mapping):
        return {"node": list(given), "value": list(given.values())}
    if is_list and isinstance(given, Iterable) and not hasattr(given, "read"):
        ids = sorted(given, key=str) if isinstance(given, set | frozenset) else given
        return {"node": ids if isinstance(ids, np.ndarray) and ids.ndim == 1 else list(ids)}
    return given


def with_row_numbers(table: Table, values: Collection[Any]) -> Table:
    """pandas's default index holds the ids, if no column can. `values` are names of other columns."""
    if not table.default_index or table.find(*ID_NAMES) is not None:
        return table
    others = [column for column, name in enumerate(table.columns) if name not in values]
    like_ids = (is_named(table.columns[c], "identifier") or could_be_ids(table, c) for c in others[:20])
    if len(table.columns) > 1 and any(like_ids):
        return table
    cells = [pa.chunked_array([np.arange(len(table))]), *table.cells]
    facts = table.facts | {"index_columns": 1}
    return replace(table, columns=["", *table.columns], cells=cells, facts=facts, default_index=False)


def open_table(
    given: TableLike, graph: Graph | None, names: Collection[Column], is_list: bool = False, **dialect: Any
) -> Table:
    """`names` are those that the columns are likely to have. `is_list` expects ids alone.

    The graph's ids show whether a line such as `#a` is a comment, and whether spaces separate cells.
    """
    if not isinstance(graph, Graph) and (graph is not None or not is_list):
        raise InputError(
            f"expected a sparsebandit.Graph, not {type_name(graph)}. For a basis, pass basis.graph; "
            "for another library's graph, see Graph.from_networkx and Graph.from_igraph."
        )
    text_ids = graph.ids.tolist() if graph is not None and graph.ids.dtype == object else []
    if dialect.get("comments") is None and any(node.startswith(("#", "%")) for node in text_ids):
        dialect["comments"] = False
    expect = [*ID_NAMES, "name", *(name for name in names if isinstance(name, str))]
    blanks = not is_list or (graph is not None and not any(" " in node for node in text_ids))
    usual, dialect["shared"] = ["user"] * (graph is None), dialect.get("shared", True)
    table = read_table(_as_frame(given, is_list), expect=expect, usual=usual, blanks=blanks, **dialect)
    if not len(table) and table.facts["format"] != "frame":
        raise empty(table.name, "has a header but no rows")
    return table if is_list else with_row_numbers(table, names)


def join(table: Table, column: int, graph: Graph, ignore_unknown: bool) -> tuple[Table, NDArray[np.int64]]:
    """The table's rows whose ids are nodes, and the graph's row for each."""
    rows = find_rows(table, column, graph)
    if count := np.count_nonzero(~(known := rows >= 0)):
        if not (ignore_unknown and known.any()):
            raise unknown_ids(table, column, graph, rows, SKIP_UNKNOWN * bool(known.any()))
        which = "1 row whose id is" if count == 1 else f"{count:,} rows whose ids are"
        caution(f"{table.name}: skipped {which} not in the graph.")
    return table.select(known), rows[known]


def first_rows(table: Table, graph: Graph, rows: NDArray[np.int64], differs: Callable[..., Any]) -> Any:
    """Each node's first row in the table, or -1. `differs(some, others)` says which repeats disagree."""
    found, firsts = np.flatnonzero(rows >= 0)[::-1], np.full(graph.n_nodes, -1)
    firsts[rows[found]] = found
    repeats = np.flatnonzero((rows >= 0) & (firsts[rows] != np.arange(len(rows))))
    for row in repeats[differs(repeats, firsts[rows[repeats]])][:1]:
        node, first = examples(graph.ids[rows[[row]]]), table.place(firsts[rows[row]])
        raise table.error(row, f"node {node} has another value on {first}. Keep one of them.")
    return firsts
