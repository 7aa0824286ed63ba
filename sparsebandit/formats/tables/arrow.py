"""Typed columns as a table. Parquet files and data frames both take this path."""

import math
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.tables.table import Table
from sparsebandit.progress import caution

NamedColumns = list[tuple[str, Any]]
"""Each column's name, and its Arrow array."""
UNNAMED_LEVEL = re.compile(r"__index_level_\d+__")
_IN_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def _spelled_bytes(column: Any, is_uuid: bool) -> Any:
    def spell(value: bytes | None) -> str | None:
        return None if value is None else str(uuid.UUID(bytes=value)) if is_uuid else value.hex()

    return pa.chunked_array([map(spell, column.to_pylist())], pa.string())


def _simplified(column: Any) -> Any:
    """int64, float64 or text. Whole floats become integers, as pandas stores ids beside a missing one."""
    if pa.types.is_duration(column.type):  # in seconds, whichever unit the library chose
        column = pc.divide(
            pc.cast(column, pa.int64()).cast(pa.float64(), safe=False), _IN_A_SECOND[column.type.unit]
        )
    kind = column.type
    if pa.types.is_floating(kind):
        column = pc.cast(column, pa.float64())
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):
            return pc.cast(column, pa.int64())
        return column
    if pa.types.is_integer(kind) or kind == pa.bool_():
        with suppress(pa.ArrowInvalid):
            return pc.cast(column, pa.int64())
    if pa.types.is_decimal(kind) and kind.scale == 0:
        with suppress(pa.ArrowInvalid):
            return pc.cast(column, pa.int64())
    try:
        return pc.cast(column, pa.string()).fill_null("")
    except pa.ArrowInvalid:
        if "binary" not in str(kind):
            raise
        return _spelled_bytes(column, is_uuid=False).fill_null("")


def _plain(column: Any) -> Any:
    """Without a dictionary or an extension type around the values."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        column = pc.cast(column, pa.dictionary(pa.int64(), pa.string())) if "view" in str(kind) else column
        return pc.cast(column, column.type.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        stored = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        return _spelled_bytes(stored, is_uuid=True) if kind.extension_name == "arrow.uuid" else _plain(stored)
    return column


def _flattened(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """A column of equally long lists, such as embeddings, becomes one column for each position."""
    if not pa.types.is_nested(column.type):
        yield name, _simplified(column)
    elif hasattr(column.type, "value_type") and not pa.types.is_nested(column.type.value_type):
        lengths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
        for position in range(lengths[0] if len(lengths) == 1 else 0):
            yield f"{name}_{position}", _simplified(_plain(pc.list_element(column, position)))


def _levels(column: Any) -> list[str]:
    categories = pa.chunked_array([column.unify_dictionaries().chunk(0).dictionary])
    return list(pc.cast(_simplified(categories), pa.string()).to_pylist())


def _may_be_rounded(column: Any) -> bool:
    """Whether floats are so large that their type skips some whole numbers."""
    if not pa.types.is_floating(column.type):
        return False
    largest = pc.max(pc.abs(pc.cast(column, pa.float64()))).as_py() or 0
    return bool(2 ** {16: 11, 32: 24, 64: 53}[column.type.bit_width] <= largest < math.inf)


def typed_table(name: str, format: str, index: NamedColumns, columns: NamedColumns, first_line: int) -> Table:
    """The columns of pandas's `index` come first, as they do in its CSV."""
    unnamed = [("", cells) for title, cells in columns if UNNAMED_LEVEL.fullmatch(title)]
    index, columns = index + unnamed, [pair for pair in columns if not UNNAMED_LEVEL.fullmatch(pair[0])]
    flat: NamedColumns = []
    ordered, unread, rounded = {}, [], set()
    for title, given in (*index, *columns):
        column = given if isinstance(given, pa.ChunkedArray) else pa.chunked_array([given])
        parts = list(_flattened(title, _plain(column)))
        flat += parts
        if _may_be_rounded(column):
            rounded.add(title)
        if not parts:
            unread.append(title)
        elif pa.types.is_dictionary(column.type) and column.type.ordered and len(column):
            ordered[title] = _levels(column)
    if not flat:
        raise InputError(f"{name} has no column of numbers or text. Check the export that made it.")
    if unread:
        listed = ", ".join(map(shown, unread[:12]))
        caution(f"{name}: left out as holding records, or lists of unequal length: {listed}.")
    facts: dict[str, Any] = {"format": format, "header": True, "index_columns": len(index)}
    if ordered:
        facts["ordered"] = ordered
    lines = np.arange(first_line, first_line + len(flat[0][1]))
    return Table(
        name,
        [title for title, _ in flat],
        True,
        [cells for _, cells in flat],
        lines,
        facts=facts,
        rounded=rounded,
    )
