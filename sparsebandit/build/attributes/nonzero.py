"""Reads a wide text table a block at a time, and keeps only its cells that are not 0."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from sparsebandit.formats.source import Source
from sparsebandit.formats.tables.cells import line_end_after, split
from sparsebandit.formats.tables.header import SAMPLE_ROWS
from sparsebandit.formats.tables.syntax import find_syntax
from sparsebandit.formats.tables.table import Table

_WIDE_LINE_BYTES = 128
_ZEROS = ("0", "0.0", "0,0", "False", "FALSE", "false")


def first_lines(source: Source) -> Source | None:
    """Enough of a decoded text to judge its layout. None if its lines are short, or there is little more."""
    end = 0
    for _ in range(SAMPLE_ROWS):
        end = line_end_after(source.data, end)
    if end < SAMPLE_ROWS * _WIDE_LINE_BYTES or 2 * end > len(source.data):
        return None
    return replace(source, data=source.data[:end])


def nonzero_cells(
    source: Source, head: Table, ids: int, chosen: list[int]
) -> tuple[Table, sparse.csr_array] | None:
    """A table of the column `ids`, and a matrix of the `chosen` columns, of a text that starts with `head`.

    None if a row is longer or shorter than the others. A cell that is no number raises `InputError`.
    """
    width, columns = len(head.columns), np.array(chosen, dtype=np.int32)
    names, lines, cells, places, counts = [], [], [], [], []
    for block in split(source, find_syntax(source, head.facts["delimiter"], comments=False)):
        skip = block.lines.searchsorted(head.line(0))
        if (np.diff(block.starts[skip:]) != width).any():
            return None
        starts = block.starts[skip:-1]
        is_zero = pc.is_in(block.cells, pa.array(_ZEROS)).to_numpy(zero_copy_only=False)
        kept = ~is_zero[block.starts[skip] : block.starts[-1]].reshape(-1, width)[:, columns]
        rows, positions = np.nonzero(kept)
        names.append(block.cells.take(starts + ids))
        lines.append(block.lines[skip:])
        cells.append(block.cells.take(starts[rows] + columns[positions]))
        places.append(positions.astype(np.int32))
        counts.append(kept.sum(axis=1))
    table = replace(
        head, columns=[head.columns[ids]], cells=[pa.chunked_array(names)], lines=np.concatenate(lines)
    )
    lengths = np.concatenate(counts)
    entries = replace(
        table, columns=[""], cells=[pa.chunked_array(cells)], lines=np.repeat(table.lines, lengths)
    )
    parts = (entries.numbers(0), np.concatenate(places), np.append(0, np.cumsum(lengths)))
    matrix = sparse.csr_array(parts, (len(table), len(chosen)))
    matrix.eliminate_zeros()
    return table, matrix
