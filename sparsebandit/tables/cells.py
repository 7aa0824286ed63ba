"""Splits text into rows of cells, each row with its line number.

CSV libraries take no runs of blanks or rows of unequal length, do not say which line a row came from,
and cannot tell blanks inside quotes from padding. So Arrow's string functions do the splitting, a block
at a time on several threads. A block with a separator or line end inside quotes is matched cell by cell.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.tables.source import Source

Item = TypeVar("Item")
Result = TypeVar("Result")

BLANKS = " "
_LINE_END = re.compile(rb"\r\n?|\n|\Z")
_BLOCK_BYTES = 1 << 20
_TRAILING_COMMENT = r"[ \t]+[#%](?:[ \t].*)?$"


@dataclass(frozen=True)
class Syntax:
    delimiter: str = BLANKS
    marks: str = "#%"  # the characters that start a comment line
    marked_ids: bool = False  # "#word" is data, and only "# word" is a comment
    keep_empty: bool = False
    literal: bool = False  # there are neither comments nor quotes
    quoted_names: bool = False  # the header and the first row's name are in quotes, as R's usually are

    @property
    def comment(self) -> str:
        return f"[{self.marks}]" + (rf"(?:[ \t{self.marks}]|$)" if self.marked_ids else "")


@dataclass
class Block:
    """Row i holds `cells[starts[i]:starts[i + 1]]`, and begins on line `lines[i]`."""

    cells: Any
    starts: NDArray[np.int32]
    lines: NDArray[np.int64]

    @classmethod
    def of(cls, rows: list[list[str]], lines: list[int]) -> "Block":
        listed = pa.array(rows, pa.list_(pa.string()))
        return cls(listed.values, listed.offsets.to_numpy(), np.array(lines, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.lines)

    def filled(self) -> NDArray[np.bool_]:
        """Which rows are more than bare separators."""
        return np.diff(raw(self.cells)[0].take(self.starts)) > 0


def raw(strings: Any) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """The offsets and the bytes of an Arrow string array, without a copy."""
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    return bounds, np.frombuffer(data or b"\0", np.uint8)


def starts_with(strings: Any, characters: str) -> NDArray[np.bool_]:
    bounds, data = raw(strings)
    wanted = np.zeros(256, dtype=bool)
    wanted[list(characters.encode())] = True
    return wanted.take(data.take(bounds[:-1], mode="clip")) & (bounds[1:] > bounds[:-1])


def _lines(text: bytes) -> Any:
    data = np.frombuffer(text, np.uint8)
    is_end = data == 10
    if b"\r" in text:
        is_end[:-1] |= (data[:-1] == 13) & ~is_end[1:]
    is_end[-1] = True
    bounds = np.concatenate(([0], np.flatnonzero(is_end) + 1), dtype=np.int32)
    return pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(text))


def _split_plain(text: bytes, syntax: Syntax) -> tuple[Block, int] | None:
    """The rows, with lines counted from 0, and the number of lines. None if the quotes need more care."""
    lines = pc.ascii_trim(_lines(text), " \r\n" if syntax.delimiter == "\t" else " \t\r\n\v\f")
    count = len(lines)
    keep = np.ones(count, dtype=bool) if syntax.keep_empty else np.diff(raw(lines)[0]) > 0
    if not syntax.literal and any(mark.encode() in text for mark in syntax.marks):
        keep &= ~pc.match_substring_regex(lines, f"^{syntax.comment}").to_numpy(zero_copy_only=False)
        if syntax.delimiter == BLANKS:
            lines = pc.replace_substring_regex(lines, _TRAILING_COMMENT, "")
    if not keep.all():
        lines = lines.filter(keep)
    if syntax.delimiter == BLANKS:
        rows = pc.ascii_split_whitespace(lines)
        cells = rows.values
    else:
        rows = pc.split_pattern(lines, syntax.delimiter)
        padded = b" " in text or (b"\t" in text and syntax.delimiter != "\t") or b"\xc2\xa0" in text
        cells = pc.utf8_trim(rows.values, " \t\xa0") if padded else rows.values
    if b'"' in text and not syntax.literal:
        quoted = starts_with(cells, '"')
        if not pc.all(pc.match_substring_regex(cells.filter(quoted), '^"[^"]*"$'), min_count=0).as_py():
            return None
        cells = pc.if_else(quoted, pc.ascii_trim(cells, '"'), cells)
    return Block(cells, rows.offsets.to_numpy(), np.flatnonzero(keep)), count


def _split_quoted(source: Source, start: int, stop: int, syntax: Syntax) -> tuple[Block, int, int]:
    """As `_split_plain`, and where the last row ended, which is past `stop` if its quotes run on."""
    text, blanks = source.data, syntax.delimiter == BLANKS
    pad = " *+" if syntax.delimiter == "\t" else r"[ \t]*+"
    gap = r"[ \t]++" if blanks else re.escape(syntax.delimiter)
    line_end = rf"{pad}(?:[#%](?:[ \t][^\r\n]*+)?)?" if blanks else pad
    end = rf"(?:{line_end}(\r\n?|\n|\Z)|{'' if blanks else pad}{gap})"
    in_quotes = re.compile(rf'{pad}"((?:[^"]++|"")*+)"{end}'.encode())
    bare = re.compile(rf"{pad}((?:(?!{gap})[^\r\n])*+){end}".encode())
    comment = rf"(?={syntax.comment}|[{syntax.marks}]\r)[^\r\n]*+"
    skipped = re.compile(rf"{pad}(?:{comment})?(?:\r\n?|\n|\Z)".encode())
    rows, lines, line, place = [], [], 0, start
    while place < stop:
        if match := skipped.match(text, place):
            place, line = match.end(), line + 1
            continue
        row: list[str] = []
        lines.append(line)
        while not match or match[2] is None:
            if match := in_quotes.match(text, place):
                row.append(match[1].decode().replace('""', '"'))
                line += len(_LINE_END.findall(match[1])) - 1
            else:
                match = bare.match(text, place)
                if not match or (match[1].startswith(b'"') and match[1].count(b'"') == 1):
                    raise source.error_at(place, "a quote opens here and is not closed. Close or remove it.")
                row.append(match[1].decode().strip(" \t\xa0"))
            place = match.end()
        rows.append(row)
        line += 1
    return Block.of(rows, lines), line, place


def line_end_after(text: bytes, offset: int) -> int:
    match = _LINE_END.search(text, min(offset, len(text)))
    return match.end() if match else len(text)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, for work that releases the GIL. It runs only a few items ahead, which bounds its memory."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    ahead: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads := min(pa.cpu_count(), 8)) as pool:
        for item in chain(first, rest):
            ahead.append(pool.submit(work, item))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def split(source: Source, syntax: Syntax) -> Iterator[Block]:
    """The rows of decoded text, without comments, empty lines, or the quotes and blanks around cells."""
    text, cuts, done, line = source.data, [0], 0, 1
    while cuts[-1] < len(text):
        cuts.append(line_end_after(text, cuts[-1] + _BLOCK_BYTES))
    attempts = in_threads(lambda span: _split_plain(text[span[0] : span[1]], syntax), pairwise(cuts))
    for (start, stop), plain in zip(pairwise(cuts), attempts, strict=True):
        if start == done and plain:
            (block, count), done = plain, stop
        else:
            block, count, done = _split_quoted(source, done, stop, syntax)
        block.lines += line
        line += count
        if len(block):
            yield block
