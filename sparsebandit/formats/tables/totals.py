"""Rows of totals below a table, which would otherwise pass for data."""

from itertools import takewhile
from typing import Any

import numpy as np

from sparsebandit.errors import InputError
from sparsebandit.formats.tables.header import key
from sparsebandit.formats.tables.numbers import UNCOMPUTED, is_number
from sparsebandit.formats.tables.table import Table

_SUMS = {"total", "totals", "sum", "grandtotal", "subtotal", "summe", "gesamt", "totale", "totaal"}
_LABELS = _SUMS | {"合計", "合计", "average", "avg", "mean", "mittelwert", "moyenne"}
_STATISTICS = {"min", "minimum", "max", "maximum", "median", "sd", "std", "stdev", "stddev", "sem", "count"}
_MOST_ROWS, _COMPARED_COLUMNS = 8, 20


def _label_column(row: list[str]) -> int | None:
    """The row's first cell that is no number, if it is a word such as Total."""
    column = next((column for column, cell in enumerate(row) if cell and not is_number(cell)), 0)
    return column if key(row[column]) in _LABELS | _STATISTICS else None


def _adds_up(table: Table, row: int, column: int, body: int) -> bool:
    """Whether the cell is the sum or the mean of the first `body` rows, but for rounding."""
    try:
        values = table.numbers(column, blank=True)
    except InputError:
        return False
    total, count = np.nansum(values[:body]), int(np.count_nonzero(~np.isnan(values[:body])))
    both = [total, total / max(count, 1)]
    return bool(values[row] != 0 and np.isclose(values[row], both, rtol=5e-3, atol=0).any())


def _is_summary(table: Table, row: int, label: int, above: Table) -> bool:
    if label == 0 and above.integers(0) is not None:
        return True
    cells = table.row(row, _COMPARED_COLUMNS)
    is_statistic = key(cells[label]) in _STATISTICS  # Max and Min are also names
    filled = [column for column, cell in enumerate(cells) if cell and column != label]
    if not all(is_number(cells[column]) for column in filled):
        return False
    if not filled:
        return any(column[row].as_py() == UNCOMPUTED for column in table.cells)
    if len(filled) > 1 and (is_statistic or len(table) - len(above) > 1):
        return cells[label] not in above.head().text(label)
    return not is_statistic and any(_adds_up(table, row, column, len(above)) for column in filled)


def count_totals(table: Table) -> int:
    """How many of the last rows are such. A row with such a label that does not add up is data."""
    rows = range(len(table) - 1, 1, -1)[:_MOST_ROWS]
    found = (_label_column(table.row(row, _COMPARED_COLUMNS)) for row in rows)
    labels: list[Any] = list(takewhile(lambda column: column is not None, found))
    above = table.span(0, len(table) - len(labels)) if labels else table
    sums = (_is_summary(table, row, label, above) for row, label in zip(rows, labels, strict=False))
    return sum(takewhile(bool, sums))
