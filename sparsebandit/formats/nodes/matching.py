"""Joins a column of ids to a graph's rows, and explains the ids that do not match."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.formats.tables.numbers import WHOLE
from sparsebandit.formats.tables.table import Table
from sparsebandit.graph import Graph
from sparsebandit.graph.ids import examples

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
