"""Writes CSV that a spreadsheet will open whole and not run, and that reads back to the same ids."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from sparsebandit.escaping import for_cell, for_terminal
from sparsebandit.formats import COMPRESSED
from sparsebandit.output import PathLike, whole_file

# More than the csv module quotes: also whatever a reader could take for a separator, a comment or padding.
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|::|^[\s#%\ufeff]|\s$')
_BATCH = 1000


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None or value != value else str(value)
    text = for_cell(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _to_stream(stream: IO[str], lines: Iterator[str]) -> None:
    if stream.isatty():
        lines = map(for_terminal, lines)
    elif stream is sys.stdout and isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors=stream.errors)  # the locale's may not hold every id
    stream.writelines(f"{line}\n" for line in lines)


def _to_file(path: Path, lines: Iterator[str]) -> None:
    """Excel takes a file for UTF-8 only if it starts with a byte-order mark, which ASCII does not need."""
    with path.open("w+b") as file:
        marked = False
        while batch := "".join(f"{line}\n" for line in islice(lines, _BATCH)).encode():
            if not marked and not batch.isascii():
                file.seek(0)
                batch, marked = codecs.BOM_UTF8 + file.read() + batch, True
                file.seek(0)
            file.write(batch)


def write_csv(target: PathLike | IO[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write to a text stream, or to a file that appears whole, compressed as its suffix says.

    None and NaN become blank cells. On a terminal, control characters are spelled out.
    """
    lines = (",".join(map(_cell, row)) for row in chain([header], rows))
    if not isinstance(target, str | os.PathLike):
        _to_stream(target, lines)
        return
    with whole_file(target) as scratch:
        if scratch.suffix not in COMPRESSED:
            _to_file(scratch, lines)
            return
        from xopen import xopen

        with xopen(scratch, "wt", threads=0, encoding="utf-8", newline="") as stream:
            _to_stream(stream, lines)
