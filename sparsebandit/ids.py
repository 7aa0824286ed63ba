"""Node ids: int64 when all are integers that fit, else text, and the way from an id to its row."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown

NodeId = int | str
Rows = NDArray[np.integer[Any]]
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def as_integer(node: Any) -> int | None:
    """The int64 that a number of any type, or the plain spelling of one, stands for."""
    if isinstance(node, str):
        whole = _PLAIN_INTEGER.fullmatch(node) is not None
    elif isinstance(node, int | np.integer):
        whole = not isinstance(node, bool)
    else:
        whole = isinstance(node, Real | Decimal) and abs(float(node)) < 2**53 and float(node).is_integer()
    return int(node) if whole and -(2**63) <= int(node) < 2**63 else None


def is_missing(value: Any) -> bool:
    """None, NaN, NaT, pandas's NA, or a masked entry."""
    if value is None or value is np.ma.masked:
        return True
    if isinstance(value, int | str | np.ndarray):
        return False
    unequal = value != value
    return not isinstance(unequal, bool | np.bool_) or bool(unequal)


def id_text(node: Any) -> str:
    """The text id that a value stands for, whatever the types of its numbers: `7`, or `(0, 1)`."""
    if isinstance(node, tuple | list | np.ndarray) and np.iterable(node) and not hasattr(node, "_fields"):
        return str(tuple(part.item() if isinstance(part, np.generic) else part for part in node))
    number = None if isinstance(node, str) else as_integer(node)
    return str(node if number is None else number)


def as_ids(values: Iterable[Any]) -> NDArray[Any]:
    """An int64 array, or an object array of str. Text is never turned into numbers here."""
    if type(values) is np.ndarray and values.dtype.kind in "iuf":
        limit = 2**53 if values.dtype.kind == "f" else 2**63
        if not values.size or (-limit < float(values.min()) and float(values.max()) < limit):
            whole = values.astype(np.int64)
            if values.dtype.kind != "f" or (whole == values).all():
                return whole
    items = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
    if set(map(type, items)) == {str}:
        return np.array(items, dtype=object)
    if any(map(is_missing, items)):
        raise InputError("a node id is missing (None or NaN). Drop it, or fill it in.")
    integers = [None if isinstance(item, str) else as_integer(item) for item in items]
    if None not in integers:
        return np.array(integers, dtype=np.int64)
    # Among fractions, 2.0 is one of them. Elsewhere it is the node 2.
    fractions = any(isinstance(item, float | np.floating) and as_integer(item) is None for item in items)
    return np.array([str(item) if fractions else id_text(item) for item in items], dtype=object)


def distinct_ids(values: Iterable[Any]) -> NDArray[Any]:
    ids = as_ids(values)
    if ids.ndim != 1 or not len(ids):
        raise InputError("a graph needs a flat list of at least one node id.")
    if len(set(ids.tolist())) != len(ids):
        repeated = Counter(ids.tolist()).most_common(1)[0][0]
        raise InputError(f"ids must be distinct, but {repeated!r} is given more than once.")
    return ids


def examples(ids: NDArray[Any], most: int = 5) -> str:
    """The first few ids, for a message."""
    first = (shown(node) if isinstance(node, str) else str(node) for node in ids[:most].tolist())
    return ", ".join(first) + ", ..." * (len(ids) > most)


def number_ids(columns: Sequence[Any]) -> tuple[NDArray[Any], list[Rows]]:
    """The distinct ids of some columns in ascending order, and the row of each cell among them.

    The columns are all int64 or all text, in NumPy or chunked Arrow arrays, and none is empty.
    """
    with ThreadPoolExecutor(2) as pool:
        if isinstance(columns[0], np.ndarray) and columns[0].dtype != object:
            low, high = min(int(c.min()) for c in columns), max(int(c.max()) for c in columns)
            # For ids that lie close, a table is faster than hashing: see benchmarks/test_reading.py.
            if high - low <= (reach := 4 * len(columns[0]) + 1024):
                low = 0 if low >= 0 and high <= reach else low
                columns, used = [c - low if low else c for c in columns], np.zeros(high - low + 1, dtype=bool)
                list(pool.map(lambda column: used.__setitem__(column, True), columns))
                row_of = np.cumsum(used, dtype=np.int32) - 1
                return np.flatnonzero(used) + low, list(pool.map(row_of.__getitem__, columns))
        import pyarrow as pa
        import pyarrow.compute as pc

        columns = [c if hasattr(c, "chunks") else pa.chunked_array([c]) for c in columns]
        parts = [encoded.chunks for encoded in pool.map(pc.dictionary_encode, columns)]
    # Each column was hashed on a thread of its own. A second pass merges what they found.
    merged = pa.chunked_array([chunks[-1].dictionary for chunks in parts]).dictionary_encode().chunks
    order = pc.sort_indices(merged[-1].dictionary).to_numpy()
    rank = np.empty(len(order), dtype=np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    rows = []
    for codes, chunks in zip(merged, parts, strict=True):
        row_of = rank[codes.indices.to_numpy()]
        rows.append(np.concatenate([row_of.take(chunk.indices.to_numpy()) for chunk in chunks]))
    return merged[-1].dictionary.take(order).to_numpy(zero_copy_only=False, writable=True), rows


class IdIndex:
    """Finds the rows of ids, which are read as the graph's kind of id."""

    def __init__(self, ids: NDArray[Any]) -> None:
        self._ids = ids

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {node: row for row, node in enumerate(self._ids.tolist())}

    @cached_property
    def _by_number(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        order = np.argsort(self._ids, kind="stable")
        return self._ids[order], order

    def _find_text(self, node: Any) -> int:
        row = self._by_text.get(str(node), -1)
        if isinstance(node, str):
            return row
        return -1 if is_missing(node) else row if row >= 0 else self._by_text.get(id_text(node), -1)

    def find(self, nodes: Iterable[Any]) -> NDArray[np.int64]:
        """The row of each node, or -1 where there is none."""
        if isinstance(nodes, str | bytes) or not isinstance(nodes, Iterable):
            raise InputError(f"expected a list of node ids, not {nodes!r}. Put a single id in a list.")
        if self._ids.dtype == object:
            return np.array([self._find_text(node) for node in nodes], dtype=np.int64)
        known: Any = True
        if type(nodes) is np.ndarray and nodes.dtype.kind == "i" and nodes.ndim == 1:
            numbers = nodes
        else:
            read = [as_integer(node) for node in nodes]
            known = np.array([number is not None for number in read], dtype=bool)
            numbers = np.array([number or 0 for number in read], dtype=np.int64)
        ordered, order = self._by_number
        places = np.minimum(np.searchsorted(ordered, numbers), len(ordered) - 1)
        return np.where(known & (ordered[places] == numbers), order[places], -1)

    def rows(self, nodes: Iterable[Any]) -> NDArray[np.int64]:
        """The row of each node. An unknown node is an error."""
        if hasattr(nodes, "columns"):
            raise InputError("expected a list of node ids, not a whole frame. Pass its column of ids.")
        if isinstance(nodes, Iterable) and not isinstance(nodes, np.ndarray | str | bytes):
            nodes = nodes.to_pylist() if hasattr(nodes, "to_pylist") else list(nodes)
        rows = self.find(nodes)
        if rows.size and rows.min() < 0:
            raise self._unknown(list(nodes)[int(rows.argmin())])
        return rows

    def row(self, node: Any) -> int:
        """`rows` for one node, at a fraction of its overhead."""
        if self._ids.dtype == object:
            if (row := self._find_text(node)) >= 0:
                return row
        elif (number := as_integer(node)) is not None:
            ordered, order = self._by_number
            place = ordered.searchsorted(number)
            if place < len(ordered) and ordered[place] == number:
                return int(order[place])
        raise self._unknown(node)

    def _unknown(self, node: Any) -> InputError:
        node = node.item() if isinstance(node, np.generic) else node
        if isinstance(node, bool):
            return InputError("expected node ids, not True or False. For a mask, pass graph.ids[mask].")
        return InputError(
            f"node {node!r} is not in the graph. Use the graph's own ids, such as {examples(self._ids[:3])}."
        )


_KIND = re.compile(r"left:|right:|\D*")


def side_of(ids: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[np.int64] | None:
    """The rows whose ids start as all those of `rows` do, such as left:7 or A7, unless that is every row."""
    if not len(rows) or not isinstance(ids[0], str) or len(kinds := set(map(_kind, ids[rows]))) > 1:
        return None
    side = np.flatnonzero([_kind(node) in kinds for node in ids])
    return side if len(side) < len(ids) else None


def _kind(node: str) -> str:
    return found[0] if (found := _KIND.match(node)) else ""
