"""Typed columns as a table: Parquet files, data frames, and the plain Python that stands for a frame.

Each becomes Arrow arrays, and then takes one path. Neither pandas nor polars is imported.
"""

import math
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.ids import as_integer, id_text, is_missing
from sparsebandit.progress import caution
from sparsebandit.tables.frames import is_default_index
from sparsebandit.tables.source import Source, check_size, empty, parsing
from sparsebandit.tables.table import Table

NamedColumns = list[tuple[str, Any]]
"""Each column's name, and its Arrow array."""
_UNNAMED_LEVEL = re.compile(r"__index_level_\d+__")
_IN_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def _spelled_bytes(column: Any, spell: Any) -> Any:
    return pa.chunked_array([[None if v is None else spell(v) for v in column.to_pylist()]], pa.string())


def _simplified(column: Any) -> Any:
    """int64, float64 or text. Whole floats become integers, as pandas stores ids beside a missing one."""
    if pa.types.is_duration(column.type):  # in seconds, whichever unit the library chose
        ticks = pc.cast(column, pa.int64()).cast(pa.float64(), safe=False)
        column = pc.divide(ticks, _IN_A_SECOND[column.type.unit])
    if is_float := pa.types.is_floating(kind := column.type):
        column = pc.cast(column, pa.float64())
        column = pc.if_else(pc.is_nan(column), None, column)
    is_whole = pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0)
    if is_float or is_whole or kind == pa.bool_():
        with suppress(pa.ArrowInvalid):
            return pc.cast(column, pa.int64())
    try:
        return column if is_float else pc.cast(column, pa.string()).fill_null("")
    except pa.ArrowInvalid:
        if "binary" not in str(kind):
            raise
        return _spelled_bytes(column, bytes.hex).fill_null("")


def _plain(column: Any) -> Any:
    """Without a dictionary or an extension type around the values."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        column = pc.cast(column, pa.dictionary(pa.int64(), pa.string())) if "view" in str(kind) else column
        return pc.cast(column, column.type.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        stored = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        is_uuid = kind.extension_name == "arrow.uuid"
        return _spelled_bytes(stored, lambda v: str(uuid.UUID(bytes=v))) if is_uuid else _plain(stored)
    return column


def _flattened(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """A column of equally long lists, such as embeddings, becomes one column for each position."""
    if not pa.types.is_nested(column.type):
        yield name, _simplified(column)
    elif hasattr(column.type, "value_type") and not pa.types.is_nested(column.type.value_type):
        lengths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
        for position in range(lengths[0] if len(lengths) == 1 else 0):
            yield f"{name}_{position}", _simplified(_plain(pc.list_element(column, position)))


def _may_be_rounded(column: Any) -> bool:
    """Whether floats are so large that their type skips some whole numbers."""
    if not pa.types.is_floating(column.type):
        return False
    largest = pc.max(pc.abs(pc.cast(column, pa.float64()))).as_py() or 0
    return bool(2 ** {16: 11, 32: 24, 64: 53}[column.type.bit_width] <= largest < math.inf)


def _typed_table(name: str, format: str, index: NamedColumns, columns: NamedColumns) -> Table:
    """The columns of pandas's `index` come first, as they do in its CSV. A frame's rows count from 0."""
    index = index + [("", cells) for title, cells in columns if _UNNAMED_LEVEL.fullmatch(title)]
    flat: NamedColumns = []
    ordered, unread, rounded = {}, [], set()
    for title, given in (*index, *(pair for pair in columns if not _UNNAMED_LEVEL.fullmatch(pair[0]))):
        column = given if isinstance(given, pa.ChunkedArray) else pa.chunked_array([given])
        flat += (parts := list(_flattened(title, _plain(column))))
        if _may_be_rounded(column):
            rounded.add(title)
        if not parts:
            unread.append(title)
        elif pa.types.is_dictionary(column.type) and column.type.ordered and len(column):
            levels = pa.chunked_array([column.unify_dictionaries().chunk(0).dictionary])
            ordered[title] = pc.cast(_simplified(levels), pa.string()).to_pylist()
    if not flat:
        raise empty(name, "has no column of numbers or text")
    if listed := ", ".join(map(shown, unread[:12])):
        caution(f"{name}: left out as holding records, or lists of unequal length: {listed}.")
    facts = {"format": format, "index_columns": len(index)} | ({"ordered": ordered} if ordered else {})
    titles, cells = map(list, zip(*flat, strict=True))
    lines = np.arange(len(cells[0])) + (format != "frame")
    return Table(name, titles, True, cells, lines, facts=facts, rounded=rounded)


def _text_size(chunk: Any) -> int:
    if isinstance(chunk, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _text_size(chunk.values)
    if not isinstance(chunk, pa.DictionaryArray) or not re.search("string|binary", str(chunk.type)):
        return 0
    return int(pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0).as_py())


def _parquet_columns(source: Source) -> tuple[NamedColumns, dict[str, Any]]:
    """The columns, and what pandas recorded about them."""
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(source.data))
    groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
    values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    check_size(source.name, max(values, sum(group.total_byte_size for group in groups)), len(source.data))
    # Text stays in its dictionary until its size is known, since many cells can share one long text.
    texts = [column.path for column in file.schema if column.physical_type == "BYTE_ARRAY"]
    content = pq.ParquetFile(pa.BufferReader(source.data), read_dictionary=texts).read()
    content.validate(full=True)
    chunks = (chunk for column in content.columns for chunk in column.chunks)
    check_size(source.name, sum(map(_text_size, chunks)), len(source.data))
    columns = []
    for stored, cells in zip(file.schema_arrow, content.columns, strict=True):
        # `read_dictionary` forgets that levels are ordered.
        if getattr(stored.type, "ordered", False) and pa.types.is_dictionary(cells.type) and len(cells):
            parts = [(chunk.indices, chunk.dictionary) for chunk in cells.chunks]
            cells = pa.chunked_array([pa.DictionaryArray.from_arrays(*p, ordered=True) for p in parts])
        columns.append((stored.name, cells))
    return columns, content.schema.pandas_metadata or {}


def read_parquet(source: Source) -> Table:
    """pandas stores its index after the other columns or, if it is a range, only in the metadata."""
    with parsing(source.name):
        columns, recorded = _parquet_columns(source)
        named, levels, index = dict(columns), recorded.get("index_columns") or [], []
        for level in levels:
            if not isinstance(level, str):
                span, name = range(level["start"], level["stop"], level["step"]), level["name"]
                # Other tools keep the metadata while they drop rows, or write the index out as a column.
                fits = columns and len(span) == len(columns[0][1]) and str(name) not in named
                if fits and (name is not None or span != range(len(span))):
                    index.append((_title(name), pa.array(np.arange(span.start, span.stop, span.step))))
            elif level in named:
                index.append(("" if _UNNAMED_LEVEL.fullmatch(level) else level, named[level]))
        table = _typed_table(source.name, "parquet", index, [p for p in columns if p[0] not in levels])
    table.default_index = bool(levels) and not table.facts["index_columns"]
    table.counts_index = table.facts["index_columns"] == 1 and "__index_level_0__" in named
    return table


def _from_objects(values: list[Any]) -> Any:
    """Numbers of any mixture of types stay numbers, and lists stay lists. All else becomes text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str} or kinds == {bytes} or kinds == {float}:
        return pa.array(values)
    values = [None if is_missing(value) else value for value in values]
    given = [value for value in values if value is not None]
    if all(isinstance(value, Real | Decimal | np.bool_) for value in given):
        whole = [int(v) if isinstance(v, bool | np.bool_) else as_integer(v) for v in values]
        if whole.count(None) == len(values) - len(given):
            return pa.array(whole, pa.int64())
        if not any(isinstance(value, int | np.integer) and abs(int(value)) > 2**53 for value in given):
            return pa.array([None if value is None else float(value) for value in values], pa.float64())
    elif all(isinstance(value, list | np.ndarray) for value in given):
        with suppress(pa.ArrowException):
            return pa.array(values)
    return pa.array([None if value is None else id_text(value) for value in values], pa.string())


def _column(values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    kind = str(getattr(values, "dtype", "object"))
    if hasattr(values, "to_arrow") and kind not in ("Object", "Int128", "UInt128"):  # polars
        return values.to_arrow()
    if kind == "category":
        coded = values.array
        codes = pa.array(coded.codes, mask=coded.codes < 0)
        return pa.DictionaryArray.from_arrays(codes, _column(coded.categories), ordered=coded.ordered)
    if kind.startswith("Sparse"):
        return _column(np.asarray(values))
    if kind != "object" and not kind.startswith(("period", "interval")) and not hasattr(values, "to_arrow"):
        with suppress(pa.ArrowException):  # such as long doubles, or bytes in the other order
            return pa.array(values, from_pandas=True)
    return _from_objects(list(values))


def _title(label: Any) -> str:
    """The levels of a pandas column's name are joined by spaces."""
    if isinstance(label, tuple):
        return " ".join(map(str, label)).strip()
    return "" if label is None else str(label)


def _from_pandas(frame: Any) -> Table:
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    labels, index = frame.index, []
    if labels.nlevels > 1 and not any(labels.names):  # tuples as ids
        index = [("", _from_objects(list(labels)))]
    elif not is_default_index(labels):
        index = [(_title(name), _column(labels.get_level_values(i))) for i, name in enumerate(labels.names)]
    columns = [(_title(name), _column(values)) for name, values in frame.items()]
    table = _typed_table("the frame", "frame", index, columns)
    table.row_labels, table.default_index = labels, not index
    return table


def _from_records(records: Any) -> dict[Any, Any]:
    if hasattr(records[0], "_fields"):
        columns = dict(zip(records[0]._fields, zip(*records, strict=False), strict=False))
        return {"" if name == "Index" else name: cells for name, cells in columns.items()}  # `itertuples`
    if not all(isinstance(record, Mapping) for record in records):
        raise InputError("the first row is a mapping, but not all the others are. Give all rows one form.")
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _named_columns(frame: Any) -> NamedColumns:
    if isinstance(frame, list | tuple):
        frame = _from_records(frame)
    if isinstance(frame, Mapping):
        indexes = [values.index for values in frame.values() if hasattr(values, "iloc")]
        if not all(index.equals(indexes[0]) for index in indexes):
            raise InputError("the columns are Series with different indexes. Join them in a DataFrame first.")
        return [(_title(name), _column(values)) for name, values in frame.items()]
    if isinstance(frame, np.ndarray):
        return [(name, _column(frame[name])) for name in frame.dtype.names or ()]
    if hasattr(frame, "collect_schema"):  # polars, perhaps lazy
        return [(series.name, _column(series)) for series in frame.lazy().collect().get_columns()]
    if hasattr(frame, "to_frame"):
        return [(frame.name or "value", _column(frame))]
    content = pa.table(frame)
    return list(zip(content.column_names, content.columns, strict=True))


def frame_table(frame: Any) -> Table:
    """Of anything that `is_frame` accepts. The rows keep their order, and `lines` counts them from 0."""
    if hasattr(frame, "iloc"):
        return _from_pandas(frame)
    columns = _named_columns(frame)
    if len(lengths := {len(cells) for _, cells in columns}) > 1:
        problem = f"the columns hold from {min(lengths):,} to {max(lengths):,} values."
        raise InputError(f"{problem} Make them equal.")
    return _typed_table("the frame", "frame", [], columns)
