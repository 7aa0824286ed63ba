"""Finds the header among a table's first rows, and the titles above it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from sparsebandit.formats.tables.cells import Syntax
from sparsebandit.formats.tables.numbers import UNCOMPUTED, is_number

Row = list[str]
SAMPLE_ROWS = 200
_TITLE_ROWS = 30


def key(name: str) -> str:
    """Column names match whatever their case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def extent(row: Row) -> int:
    """The length of a row without its trailing blank cells."""
    return next((size for size in range(len(row), 0, -1) if row[size - 1]), 0)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _count_from_zero(cells: Row) -> bool:
    return cells == [str(number) for number in range(len(cells))]


def _holds_units(row: Row) -> bool:
    return any(row) and all(re.fullmatch(r"\(\D*\)|\[\D*\]|-", cell) for cell in row if cell)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


class Heading(NamedTuple):
    header: int | None  # positions among the rows
    first_row: int
    named: bool = False  # whether the header has usual names


class _Sample:
    def __init__(self, rows: list[Row], lines: list[int]) -> None:
        self.rows, self.lines = rows, lines
        body = rows[len(rows) // 2 :]
        self.width = Counter(map(_filled, body)).most_common(1)[0][0]
        self.numeric = []
        for column in range(min(max(map(len, body)), 50)):
            cells = [row[column] for row in body if column < len(row) and row[column]]
            if 2 * sum(map(is_number, cells)) > len(cells):
                self.numeric.append(column)

    def _where_numbers_belong(self, index: int) -> list[bool]:
        row = self.rows[index]
        return [is_number(row[column]) for column in self.numeric if column < len(row) and row[column]]

    def is_unlike(self, index: int) -> bool:
        """Words stand wherever the rest have numbers."""
        numbers = self._where_numbers_belong(index)
        return bool(numbers) and not any(numbers)

    def is_set_apart(self, index: int, below: int) -> bool:
        """An empty line or a comment lies between the two rows."""
        return self.lines[below] - self.lines[index] > below - index

    def is_title(self, index: int) -> bool:
        row = self.rows[index]
        alone = _filled(row) == 1 and self.width > 1 and not any(map(is_number, row))
        return alone and (" " in "".join(row) or self.is_set_apart(index, index + 1) or self.is_unlike(index))

    def is_preamble(self, index: int) -> bool:
        """A title, or a row of words with two signs that it is not the header."""
        if not self.is_unlike(index) or self.recurs(index):
            return self.is_title(index)
        # A header above a blank column of results is wider than the next row, so only a narrower row counts.
        narrower = _filled(self.rows[index]) < _filled(self.rows[index + 1])
        signs = narrower + self.is_set_apart(index, index + 1) + self.is_unlike(index + 1)
        return signs >= 2 or self.is_title(index)

    def may_precede(self, index: int, header: int) -> bool:
        """Whether a row above a header is something other than data."""
        row = self.rows[index]
        if _filled(row) > 1 and all(is_number(cell) for cell in row if cell):
            return False
        differs = _filled(row) != _filled(self.rows[header]) or not all(self._where_numbers_belong(index))
        return differs or self.is_set_apart(index, header)

    def recurs(self, index: int) -> bool:
        """Whether the row's cells are like those below, as `node1 node2` is above `node2 node3`."""
        row = self.rows[index]
        below = {_shape(cell) for other in self.rows[index + 1 :] if other != row for cell in other[:50]}
        return any(_shape(cell) in below for cell in row[:50] if cell and not is_number(cell))

    def leaves_index_unnamed(self, index: int, is_usual: Callable[[Row], bool]) -> bool:
        """pandas and R name every column but the first. pandas's own names are 0, 1, ..."""
        (corner, *names), below = self.rows[index], self.rows[index + 1 :]
        if corner or not below or not all(names) or not all(row[0] for row in below):
            return False
        numbers = [name for name in names if is_number(name)]
        if numbers and _count_from_zero(numbers) and (len(numbers) > 1 or names[-1] == "0"):
            return len(names) == len(below[0]) - 1 or len(numbers) > 1
        if len(names) != len(below[0]) - 1 or self.is_unlike(index + 1) or is_usual(below[0]):
            return False
        labels_a_matrix = len(names) > 2 and names[: len(below)] == [row[0] for row in below]
        return labels_a_matrix or (not numbers and (len(names) > 1 or self.is_unlike(index)))

    def has_names(self, index: int, is_usual: Callable[[Row], bool]) -> bool:
        row = self.rows[index]
        numbers = [cell for cell in row if is_number(cell)]
        counted = len(numbers) > 1 and _count_from_zero(numbers)
        if self.leaves_index_unnamed(index, is_usual) and not (index and _holds_units(row)):
            return True
        if _filled(row) < min(2, self.width) or not is_usual(row):
            return False
        if numbers and not counted and all(self._where_numbers_belong(index)):
            return False
        return self.is_unlike(index) or not (re.search(r"\d", "".join(row)) and self.recurs(index))


def find_heading(
    rows: list[Row], lines: list[int], is_usual: Callable[[Row], bool], header: bool | None
) -> Heading:
    """A header has usual names, or words where the rest have numbers. `header` overrides the guess."""
    rows = [[cell.strip(UNCOMPUTED) for cell in row] if UNCOMPUTED in row else row for row in rows]
    sample = _Sample(rows, lines)
    last = min(len(rows) - 1, _TITLE_ROWS)
    for index in range(0 if header is False else last + 1):
        if sample.has_names(index, is_usual) and all(sample.may_precede(i, index) for i in range(index)):
            below = rows[index + 1] if index < last else ["data"]
            units = _holds_units(below) or below[0] == "-"
            return Heading(index, index + 1 + (units and sample.is_unlike(index + 1)), named=True)

    first = next((index for index in range(last) if not sample.is_preamble(index)), last)
    for row in range(max(first, 1), min(first + sample.is_unlike(first), last) + 1):
        if header is not False and _holds_units(rows[row]):
            return Heading(row - 1, row + 1)
    if header is None:
        header = first < last and sample.is_unlike(first) and not sample.recurs(first)
        # Among ids that are mostly integers, a row of words is no header if there are more like it.
        later = range(first + 1, len(rows) - 1 if 0 in sample.numeric else first + 2)
        header = header and not any(sample.is_unlike(index) and rows[index] != rows[first] for index in later)
    return Heading(first, first + 1) if header else Heading(None, first)


def _may_be_split_decimal(row: Row) -> bool:
    return any(re.fullmatch(r"-?\d+", whole) and fraction.isdigit() for whole, fraction in pairwise(row[1:]))


def has_row_names(rows: list[Row], heading: Heading, syntax: Syntax) -> bool:
    """Whether the first row is a header of R's `write.table`, which has no cell for the rows' names."""
    names, body = rows[0], rows[1:]
    if not body or not all(names) or any(len(row) != len(names) + 1 for row in body):
        return False
    firsts = [row[0] for row in body]
    if max(map(extent, body)) <= len(names) or not all(firsts) or len(set(firsts)) < len(firsts):
        return False
    if syntax.quoted_names:
        return True
    if heading.header != 0 or (syntax.delimiter == "," and all(map(_may_be_split_decimal, body))):
        return False
    counted = firsts == [str(number) for number in range(1, len(body) + 1)]
    numbers_after_words = not any(map(is_number, firsts)) and all(is_number(row[1]) for row in body)
    return counted or numbers_after_words
