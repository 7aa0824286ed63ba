"""The sheets of an xlsx workbook, as rows of text."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from datetime import timedelta
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.tables.cells import Block
from sparsebandit.tables.layout import extent, key
from sparsebandit.tables.numbers import UNCOMPUTED
from sparsebandit.tables.source import Source, check_size, empty, parsing
from sparsebandit.tables.table import check_shape

_EXCEL_ROWS = 1_048_576
_STRICT = b"http://purl.oclc.org/ooxml/"
_STRICT_NAMESPACE = re.compile(rb'(?<==["\'])' + re.escape(_STRICT) + rb"(\w+)/")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=.([A-Z]+\d+:[A-Z]+\d+)")


def _transitional(archive: zipfile.ZipFile) -> bytes:
    """A Strict workbook differs from the usual kind, which openpyxl reads, in the names of its namespaces."""
    rewritten = io.BytesIO()
    with zipfile.ZipFile(rewritten, "w") as copy:
        for name in archive.namelist():
            usual = rb"http://schemas.openxmlformats.org/\1/2006/"
            copy.writestr(name, _STRICT_NAMESPACE.sub(usual, archive.read(name)))
    return rewritten.getvalue()


def _inspect(source: Source) -> tuple[bytes, bool, bool]:
    """The workbook, whether it has formulas, and whether it asks that they be computed when it is opened."""
    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        names = archive.namelist()
        books = [name for name in names if name.endswith("workbook.xml")]
        if not books and "xl/workbook.bin" in names:
            raise InputError(f"{source.name} is a binary workbook (xlsb). Save it as xlsx or CSV.")
        if not books and any(name.startswith(("word/", "ppt/")) for name in names):
            raise InputError(f"{source.name} is a Word or PowerPoint file. Save its table as xlsx or CSV.")
        book = archive.read(books[0]) if books else b""
        formulas = any(_FORMULA.search(archive.read(name)) for name in names if "worksheets/" in name)
        data = _transitional(archive) if _STRICT in book else source.data
    return data, formulas, re.search(rb'fullCalcOnLoad="(?:1|true)"', book) is not None


def _text(cell: Any, decimal: str) -> str:
    """As a spreadsheet would write the cell in a CSV, but with all its digits."""
    value, sign = cell.value, ""
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    if type(value) in (int, float) and cell.number_format.endswith("0%"):
        value, sign = float(f"{100 * value:.15g}"), "%"
    if isinstance(value, float):
        whole = value.is_integer() and abs(value) < 2**53
        return (str(int(value)) if whole else str(value).replace(".", decimal)) + sign
    return "" if value is None else str(value).strip()


def _fill_merged(sheet: Any, rows: list[list[str]], lines: list[int]) -> None:
    """A cell that is merged over several rows stands for each of them."""
    # openpyxl lists the merged cells only if it builds an object for each cell that they cover.
    with sheet._get_source() as part:  # noqa: SLF001
        ranges, room = _MERGED.findall(part.read()), sum(map(len, rows)) + len(rows)
    for left, top, _, bottom in (range_boundaries(found.decode()) for found in ranges):
        first, *rest = rows[bisect_left(lines, top) : bisect_right(lines, bottom)] or [[]]
        if (room := room - len(rest)) < 0:
            raise ValueError("its merged cells overlap")
        for row in rest if len(first) >= left else ():
            row.extend([""] * (left - len(row)))
            row[left - 1] = first[left - 1]


def _uncomputed(values: Any, formulas: Any, stale: bool) -> set[tuple[int, int]]:
    """The row and column of each formula with no value. Some writers store 0, and mark all `stale`."""
    formulas.reset_dimensions()
    rows = islice(zip(values.iter_rows(), formulas.iter_rows(), strict=True), _EXCEL_ROWS)
    results = {
        (line, column): value
        for line, cells in enumerate(rows, 1)
        for column, (value, formula) in enumerate(zip(*cells, strict=True))
        if formula.data_type == "f"
    }
    absent = {place for place, cell in results.items() if cell.value is None and cell.data_type == "n"}
    return set(results) if stale and all(results[p].value == 0 for p in results.keys() - absent) else absent


def _read_sheet(source: Source, sheet: Any, formulas: Any, stale: bool, decimal: str) -> Block:
    name = source.name
    sheet.reset_dimensions()  # the size that a sheet states is often wrong
    absent = _uncomputed(sheet, formulas[sheet.title], stale) if formulas else set()
    rows: list[list[str]] = []
    lines, filled, widest, size = [], 0, 0, 0
    for line, cells in enumerate(sheet.iter_rows(), 1):
        if line > _EXCEL_ROWS:
            raise ValueError("a sheet has more rows than Excel allows")
        row = [UNCOMPUTED if (line, i) in absent else _text(cell, decimal) for i, cell in enumerate(cells)]
        filled, widest = filled + len(row) - row.count(""), max(widest, len(row))
        check_shape(name, len(rows), widest, filled)
        size += sum(map(len, row))  # many cells can share one long text
        check_size(name, size, len(source.data))
        if any(row) and not (row[0].startswith(("# ", "% ")) and (rows or extent(row) == 1)):
            rows.append(row)
            lines.append(line)
    _fill_merged(sheet, rows, lines)
    check_size(name, sum(len(cell) for row in rows for cell in row), len(source.data))
    check_shape(name, len(rows), width := max(map(extent, rows), default=0), filled)
    return Block.of([row[:width] + [""] * (width - len(row)) for row in rows], lines)


def read_sheets(source: Source, wanted: str | None, decimal: str) -> dict[str, Block]:
    """The wanted sheet, or else each visible one that is not empty. A formula gives its stored value.

    Numbers are spelled with the mark `decimal`, with which they will be read again.
    """
    with parsing(source.name), warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        data, has_formulas, stale = _inspect(source)
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True) if has_formulas else None
        sheets = {
            sheet.title: _read_sheet(source, sheet, formulas, stale, decimal)
            for sheet in book.worksheets
            if (sheet.sheet_state == "visible" if wanted is None else key(sheet.title) == key(wanted))
        }
    if wanted is not None and not sheets:
        listed = ", ".join(map(shown, book.sheetnames))
        raise InputError(f"{source.name} has no sheet {shown(wanted)}. Its sheets are {listed}.")
    if not (filled := {title: sheet for title, sheet in sheets.items() if len(sheet)}):
        raise empty(source.name)
    return filled
