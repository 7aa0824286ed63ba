"""Writes CSV that a spreadsheet will open whole and not run, and that reads back to the same ids."""

import codecs
import io
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import IO, Any

from sparsebandit.escaping import for_cell, for_terminal
from sparsebandit.output import PathLike, whole_file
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
