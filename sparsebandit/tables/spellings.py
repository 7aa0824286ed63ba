"""Ids are kept as they are written. These checks refuse those that would split or join things by accident."""

import re
from collections.abc import Callable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.tables.cells import starts_with
from sparsebandit.tables.numbers import CODES, MISSING
from sparsebandit.tables.table import Table


def differ_only_in_case(words: Sequence[str]) -> bool:
    """Whether words that are equal in lower case are likely to be one. Co and CO, or aXb and aXB, are two."""
    odd = [w for w in words if w not in (w.lower(), w.upper(), w.title(), w.capitalize())]
    return len(words[0]) > 2 and len(odd) < 2


def respelled(table: Table, columns: Sequence[int]) -> Table:
    """With one spelling for what is surely one id: 7.0 among whole numbers, or an accent in two forms."""
    cells = {c: integers for c in columns if (integers := table.integers(c)) is not None}
    texts = {c: table.cells[c] for c in columns if c not in cells and c not in table.declared_types}
    texts = {column: given for column, given in texts.items() if given.type == pa.string()}
    unusual = (pc.unique(given.filter(pc.invert(pc.string_is_ascii(given)))) for given in texts.values())
    wide = {text for part in unusual for text in part.to_pylist()}
    if twice := [text for text in wide if text != (usual := normalize("NFC", text)) and usual in wide]:
        composed = pa.array([normalize("NFC", text) for text in twice])
        for column, given in texts.items():
            cells[column] = pc.coalesce(composed.take(pc.index_in(given, pa.array(twice))), given)
    return table.with_cells(cells)


def _twins(ids: Any) -> list[tuple[int, int]]:
    plain = pc.utf8_lower(ids if pc.all(pc.string_is_ascii(ids)).as_py() else pc.utf8_normalize(ids, "NFKC"))
    odd = pc.or_(pc.ends_with(plain, "."), pa.array(starts_with(plain, "0123456789")))
    variant = r"^0*(\d+)(?:\.0|[,. ](\d{3}))?$|^(.{3,})\.$"
    usual = pc.replace_substring_regex(plain.filter(odd), variant, r"\1\2\3")
    plain = pc.replace_with_mask(plain, odd, usual)
    if plain.equals(ids) or pc.count_distinct(plain).as_py() == len(ids):
        return []
    codes = pc.dictionary_encode(plain).indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    pairs = [(order[i], order[i + 1]) for i in np.flatnonzero(np.diff(codes[order]) == 0)[:1000]]
    words = {pair: ids.take(list(pair)).to_pylist() for pair in pairs}
    return [pair for pair, w in words.items() if w[0].lower() != w[1].lower() or differ_only_in_case(w)]


def check_ids(
    table: Table, columns: Sequence[int], ids: Any, linked: Callable[..., bool] | None = None
) -> None:
    """`ids` are the columns' distinct ids. `linked(pairs)` says whether the data tell such twins apart."""
    if ids.dtype != object or table.declared_types.keys() & columns:
        return

    def refusal(node: str, problem: str) -> InputError:
        column, row = next((c, r) for c in columns if (r := pc.index(table.strings(c), node).as_py()) >= 0)
        option = f"`types={{{table.choice(column)!r}: 'text'}}`"
        return table.error(row, f"{shown(node)} in {table.label(column)} {problem} If not, pass {option}.")

    texts = pa.array(ids, pa.string())
    marks = texts.filter(is_mark := pc.is_in(texts, pa.array(sorted(MISSING)))).to_pylist()
    for mark in marks:
        rest = texts.filter(pc.invert(is_mark))
        numbered = r"^(?:0|[1-9]\d*)(?:\.0)?$" + r"|^\D+\d+$" * (len(rest) > 20)
        if pc.all(pc.match_substring_regex(rest, numbered)).as_py() or mark not in (*CODES - {"None"}, "nan"):
            raise refusal(mark, "seems to stand for a missing id. If so, remove such rows.")
    for text in texts.filter(pc.match_substring(texts, "E+"))[:1].to_pylist():
        if re.fullmatch(r"\d[.,]\d+E\+\d\d", text):
            raise refusal(text, "seems to be a long id that a spreadsheet rounded. If so, export it as text.")
    if (twins := _twins(texts)) and not (linked and linked(twins)):
        one, other = ids[list(twins[0])]
        raise refusal(one, f"may be the same as {shown(other)}. If so, spell them alike.")
    lists = texts.filter(pc.match_substring_regex(texts, "[;|,].*[;|,]")) if linked else texts[:0]
    for text in lists[:1].to_pylist():
        if set(re.findall(r"[^\[\]{};|,'\s]+", text)) <= set(ids) and text[0] != "(":
            raise refusal(text, "seems to list several nodes. If so, give each edge a row.")
    if ids[0][0] in "([" and not set(")]") & set(ids[0]):
        raise refusal(ids[0], "looks like part of a tuple. If so, put quotes around each id.")
