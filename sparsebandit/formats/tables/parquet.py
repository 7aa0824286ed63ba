"""A Parquet file as a table."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal
from sparsebandit.formats import limits
from sparsebandit.formats.source import Source, damaged
from sparsebandit.formats.tables.arrow import UNNAMED_LEVEL, NamedColumns, typed_table
from sparsebandit.formats.tables.table import Table


def _text_size(chunk: Any) -> int:
    if isinstance(chunk, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _text_size(chunk.values)
    if not isinstance(chunk, pa.DictionaryArray) or not re.search("string|binary", str(chunk.type)):
        return 0
    return int(pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices), min_count=0).as_py())


def _read(source: Source) -> Any:
    file = pq.ParquetFile(pa.BufferReader(source.data))
    groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
    values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    size = max(values, sum(group.total_byte_size for group in groups))
    limits.check_size(source.name, size, len(source.data))
    # Text stays in its dictionary until its size is known, since many cells can share one long text.
    texts = [column.path for column in file.schema if column.physical_type == "BYTE_ARRAY"]
    content = pq.ParquetFile(pa.BufferReader(source.data), read_dictionary=texts).read()
    content.validate(full=True)
    chunks = (chunk for column in content.columns for chunk in column.chunks)
    limits.check_size(source.name, sum(map(_text_size, chunks)), len(source.data))
    for place, stored in enumerate(file.schema_arrow):  # `read_dictionary` forgets that levels are ordered
        if (
            pa.types.is_dictionary(stored.type)
            and stored.type.ordered
            and pa.types.is_dictionary(content.schema[place].type)
        ):
            column = content.column(place)
            ordered = [
                pa.DictionaryArray.from_arrays(c.indices, c.dictionary, ordered=True) for c in column.chunks
            ]
            content = content.set_column(place, stored.name, pa.chunked_array(ordered) if ordered else column)
    return content


def _split_index(content: Any) -> tuple[NamedColumns, NamedColumns]:
    """pandas stores its index after the other columns or, if it is a range, only in the metadata."""
    columns = list(zip(content.column_names, content.columns, strict=True))
    unnamed = [name for name in content.column_names if UNNAMED_LEVEL.fullmatch(name)]
    levels = (content.schema.pandas_metadata or {}).get("index_columns") or unnamed
    index = []
    for level in levels:
        if isinstance(level, str):
            index += [("" if name in unnamed else name, cells) for name, cells in columns if name == level]
            continue
        span, name = range(level["start"], level["stop"], level["step"]), level["name"]
        # Other tools keep the metadata while they drop rows, or write the index out as a column.
        fits = len(span) == content.num_rows and str(name) not in content.column_names
        if fits and (name is not None or span != range(len(span))):
            index.append(
                ("" if name is None else str(name), pa.array(np.arange(span.start, span.stop, span.step)))
            )
    return index, [(name, cells) for name, cells in columns if name not in levels]


def read_parquet(source: Source) -> Table:
    try:
        content = _read(source)
        index, columns = _split_index(content)
        table = typed_table(source.name, "parquet", index, columns, 1)
        table.default_index = not index and bool((content.schema.pandas_metadata or {}).get("index_columns"))
        table.counts_index = len(index) == 1 and "__index_level_0__" in content.column_names
        return table
    except (InputError, MemoryError):
        raise
    except pa.ArrowNotImplementedError as error:
        raise InputError(
            f"{source.name} uses a part of Parquet that is not read ({for_terminal(error):.200}). "
            "Export it with plain columns of numbers and text."
        ) from error
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(source.name, error) from error
