"""Rows of totals below a table, which would otherwise pass for data."""

import numpy as np

from sparsebandit.errors import InputError
from sparsebandit.formats.tables.header import key
from sparsebandit.formats.tables.numbers import is_number
from sparsebandit.formats.tables.table import Table

_SUMS = {"total", "totals", "sum", "grandtotal", "subtotal", "summe", "gesamt", "totale", "totaal"}
_LABELS = _SUMS | {"合計", "合计", "average", "avg", "mean", "mittelwert", "moyenne"}
_STATISTICS = {"min", "minimum", "max", "maximum", "median", "sd", "std", "stdev", "stddev", "sem", "count"}
_MOST_ROWS = 8
_COMPARED_COLUMNS = 20


def _filled(table: Table, row: int) -> dict[int, str]:
    cells = (table.cell(row, column) for column in range(min(len(table.columns), _COMPARED_COLUMNS)))
    return {column: cell for column, cell in enumerate(cells) if cell}


def _label(table: Table, row: int) -> tuple[int, str] | None:
    """The row's first cell that is no number, if it is a word such as Total."""
    words = ((column, cell) for column, cell in _filled(table, row).items() if not is_number(cell))
    column, word = next(words, (0, ""))
    return (column, word) if key(word) in _LABELS | _STATISTICS else None


def _adds_up(table: Table, row: int, column: int, body: int) -> bool:
    """Whether the cell is the sum or the mean of the first `body` rows, but for rounding."""
    try:
        values = table.numbers(column, blank=True)
    except InputError:
        return False
    total, count = np.nansum(values[:body]), int(np.count_nonzero(~np.isnan(values[:body])))
    both = [total, total / max(count, 1)]
    return bool(values[row] != 0 and np.isclose(values[row], both, rtol=5e-3, atol=0).any())


def _is_summary(table: Table, row: int, label_column: int, above: Table) -> bool:
    is_statistic = key(table.cell(row, label_column)) in _STATISTICS  # Max and Min are also names
    if label_column == 0 and above.integers(0) is not None:
        return True
    cells = _filled(table, row)
    del cells[label_column]
    if not all(map(is_number, cells.values())):
        return False
    if not cells:
        return any(table.line(row) in lines for lines in table.uncomputed.values())
    if len(cells) > 1 and (is_statistic or len(table) - len(above) > 1):
        return table.cell(row, label_column) not in above.head().text(label_column)
    return not is_statistic and any(_adds_up(table, row, column, len(above)) for column in cells)


def without_totals(table: Table) -> tuple[Table, list[int]]:
    """The table without such rows, and their lines. A row with such a label that does not add up stays."""
    labels: dict[int, tuple[int, str]] = {}
    for row in range(len(table) - 1, max(1, len(table) - 1 - _MOST_ROWS), -1):
        if (label := _label(table, row)) is None:
            break
        labels[row] = label
    if not labels:
        return table, []
    above, end = table.select(np.arange(len(table)) < min(labels)), len(table)
    while end - 1 in labels and _is_summary(table, end - 1, labels[end - 1][0], above):
        end -= 1
    return table.select(np.arange(len(table)) < end), table.lines[end:].tolist()
