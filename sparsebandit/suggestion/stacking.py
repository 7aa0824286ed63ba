"""Several tables as one, with their columns matched by name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsebandit.errors import InputError
from sparsebandit.formats.tables.numbers import is_number
from sparsebandit.formats.tables.table import Table


@dataclass
class Stack(Table):
    """Its `lines` count the rows of all the parts, and an error names the part's own file and line."""

    parts: Sequence[Table] = ()

    def error(self, row: int, message: str) -> InputError:
        row = self.line(row)
        for part in self.parts:
            if row < len(part):
                break
            row -= len(part)
        return part.error(row, message)


def stacked(parts: Sequence[Table]) -> Table:
    """The first table's columns and then any others. A column that a table lacks is blank in its rows."""
    if len(parts) == 1:
        return parts[0]
    first, *later = parts
    names, places = list(first.columns), [{column: column for column in range(len(first.columns))}]
    for part in later:
        places.append({i: column for i, name in enumerate(names) if (column := part.find(name)) is not None})
        for column in sorted(set(range(len(part.columns))) - set(places[-1].values())):
            places[-1][len(names)] = column
            names.append(part.columns[column])
    cells = [
        pa.chunked_array([_texts(part, place.get(i)) for part, place in zip(parts, places, strict=True)])
        for i in range(len(names))
    ]
    name = f"{first.name} with {later[0].name if len(later) == 1 else f'{len(later)} more files'}"
    stack = Stack(name, names, True, cells, np.arange(sum(map(len, parts))), first.decimal, parts=parts)
    stack.facts = {"format": "parquet"}  # as there, no text is left to unescape
    stack.declared_roles, stack.declared_types = first.declared_roles, first.declared_types
    return stack


def _texts(table: Table, column: int | None) -> pa.Array:
    """A file with decimal commas may stand beside a workbook, so numbers are spelled one way."""
    if column is None:
        return pa.repeat("", len(table))
    texts = table.strings(column).combine_chunks()
    commas = [text for text in texts.unique().to_pylist() if "," in text and is_number(text)]
    if table.decimal or not commas or table.declared_types.get(column, "number") != "number":
        return texts
    rows = np.asarray(pc.is_in(texts, pa.array(commas)))
    numbers = pa.array(table.select(rows).numbers(column)).cast(pa.string())
    return pc.replace_with_mask(texts, rows, numbers)
