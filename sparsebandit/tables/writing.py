"""Writes CSV and workbooks that a spreadsheet opens whole and does not run, and that read back alike."""

import codecs
import io
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from sparsebandit.errors import InputError, LimitError
from sparsebandit.escaping import for_cell, for_terminal
from sparsebandit.output import PathLike, check_csv_output, check_distinct, check_writable, whole_file
from sparsebandit.tables import COMPRESSED

# More than the csv module quotes: also whatever a reader could take for a separator, a comment or padding.
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|::|^[\s#%\ufeff]|\s$')


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None or value != value else str(value)
    text = for_cell(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write(stream: IO[str], lines: Iterator[str]) -> bool:
    """Says whether all was ASCII."""
    if stream.isatty():
        lines = map(for_terminal, lines)
    elif stream is sys.stdout and isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors=stream.errors)  # the locale's may not hold every id
    is_ascii = True
    for line in lines:
        stream.write(f"{line}\n")
        is_ascii &= line.isascii()
    return is_ascii


def write_csv(target: PathLike | IO[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write to a text stream, or to a file that appears whole, compressed as its suffix says.

    None and NaN become blank cells. On a terminal, control characters are spelled out.
    """
    lines = (",".join(map(_cell, row)) for row in chain([header], rows))
    if not isinstance(target, str | os.PathLike):
        _write(target, lines)
        return
    with whole_file(target) as scratch:
        opener: Any = open
        if packs := scratch.suffix in COMPRESSED:
            from xopen import xopen

            opener = partial(xopen, threads=0)
        with opener(scratch, "wt", encoding="utf-8", newline="") as stream:
            is_ascii = _write(stream, lines)
        if not (is_ascii or packs):  # Excel takes a file for UTF-8 only if it starts with a byte-order mark
            with whole_file(scratch) as marked, marked.open("wb") as file, scratch.open("rb") as plain:
                file.write(codecs.BOM_UTF8)
                shutil.copyfileobj(plain, file)


_EXCEL_ROWS = 1_048_575  # below the header


def _is_workbook(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".xlsx"


def check_table_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any work, a place that cannot be written or that holds one of the `inputs`."""
    check_distinct(path, inputs)
    if Path(path).suffix.lower() in (".xls", ".xlsm", ".ods"):
        raise InputError(f"cannot write {path} in that format. End the name in .xlsx or .csv.")
    (check_writable if _is_workbook(path) else check_csv_output)(path)


def _refuse_filled(path: PathLike, results: set[str]) -> None:
    """Last week's command, run again, would replace a sheet into which results have since been typed."""
    if not results or not Path(path).is_file() or not Path(path).stat().st_size:
        return
    from sparsebandit.tables.reader import read_table

    try:
        with warnings.catch_warnings(action="ignore"):
            table = read_table(path, expect=results, blanks=False)
        filled = any(not table.blank(c).all() for name in results if (c := table.find(name)) is not None)
    except InputError as error:  # we write no file that cannot be read, so someone has worked on it
        raise InputError(f"{path} has been filled in or is no sheet, so choose a new name. {error}") from None
    if filled:
        raise InputError(f"{path} has been filled in, and writing it would lose that. Choose a new name.")


def save_records(path: PathLike, records: Sequence[Mapping[str, Any]], to_fill: Iterable[str] = ()) -> None:
    """The records share their keys. The columns `to_fill` are for results, and a workbook shades them."""
    check_table_output(path)
    _refuse_filled(path, shaded := set(to_fill))
    if not _is_workbook(path):
        write_csv(path, list(records[0]), (list(record.values()) for record in records))
        return
    if len(records) > _EXCEL_ROWS:
        raise LimitError(f"a workbook holds {_EXCEL_ROWS:,} rows, not {len(records):,}. Write a .csv file.")
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.styles import Font, PatternFill
    from openpyxl.utils import get_column_letter

    book, names = Workbook(write_only=True), list(records[0])
    sheet, bold, shade = book.create_sheet("Sheet1"), Font(bold=True), PatternFill("solid", fgColor="FFF8DC")
    sheet.freeze_panes = "A2"
    for place, name in enumerate(names, 1):
        longest = max(len(name), *(len(str(record[name])) for record in records[:100]))
        sheet.column_dimensions[get_column_letter(place)].width = min(max(longest + 2, 10), 50)

    def cell(value: Any, **style: Any) -> Any:
        if isinstance(value, int) and abs(value) >= 10**15:  # a spreadsheet keeps 15 digits
            value = str(value)
        if isinstance(value, str):
            value = ILLEGAL_CHARACTERS_RE.sub(lambda match: for_terminal(match[0]), value)
        made = WriteOnlyCell(sheet, value if value == value else None)
        if isinstance(value, str):  # so that it is no formula or error, now or when it is edited
            made.data_type, made.number_format = "s", "@"
        for name, setting in style.items():
            setattr(made, name, setting)
        return made

    with whole_file(path) as scratch:
        sheet.append([cell(name, font=bold) for name in names])
        for record in records:
            sheet.append([cell(record[n], fill=shade) if n in shaded else cell(record[n]) for n in names])
        book.save(scratch)
