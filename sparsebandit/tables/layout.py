"""Works out a table's layout: its delimiter and comments, its header, and the titles above that."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from itertools import islice, pairwise
from typing import NamedTuple

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.tables.cells import BLANKS, Syntax, line_end_after
from sparsebandit.tables.numbers import SPREADSHEET_ERROR, UNCOMPUTED, is_number
from sparsebandit.tables.source import Source, empty

_DELIMITERS = ["\t", ";", ",", "::", "|"]
_NAMES = {"tab": "\t", "blanks": BLANKS, "comma": ",", "semicolon": ";", "space": BLANKS, "\\t": "\t"}
_LINE = re.compile(rb"[^\r\n]+")
_QUOTED = re.compile(r'"[^"]*"')
_SEPARATOR_LINE = re.compile(rb'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_MARKED_LINE = re.compile(rb"[#%](?<![^\r\n].)[^ \t\r\n#%][^\r\n]*")
_NUMBER = rb"[-+]?[\d.]++(?:[eE][-+]?\d++)?"
_WORD_VECTOR = re.compile(rb"\S++(?:[ \t]%s)++[ \t]*" % _NUMBER)
# A line of several names, of R's name for a bare vector, or of one name above numbers. Else it is a title.
_QUOTED_START = re.compile(
    rb'(?:(?:"[^"\r\n]*"[ \t,;]?){2,}|"x")[\r\n]+"|"[^"\r\n]*"[\r\n]+"[^"]*"[ \t,;][^"]'
)


def delimiter_name(delimiter: str) -> str:
    return next((name for name, value in _NAMES.items() if value == delimiter), delimiter)


def _sample(text: bytes) -> list[str]:
    """The first lines, with quoted text masked. Those that may be comments count only if all are such."""
    found = (match[0][:100_000].decode(errors="ignore") for match in islice(_LINE.finditer(text), 2000))
    lines = [_QUOTED.sub("q", line) for line in found if line.strip()]
    return ([line for line in lines if line.lstrip()[0] not in "#%"] or lines)[:200]


def _blanks_fit_better(lines: list[str], delimiter: str) -> bool:
    rows = [line.split() for line in lines]
    words = [word for row in rows for word in row]
    if len({len(row) for row in rows}) > 1 or len(rows[0]) < 2:
        return False
    if delimiter == "\t":  # columns aligned with several tabs, or numbers between both tabs and spaces
        uneven = len({line.rstrip().count("\t") for line in lines}) > 1
        return uneven or all(map(is_number, words)) or all("\t\t" in line for line in lines)
    if delimiter == ",":  # decimal commas
        decimal = all(re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", word) for word in words if "," in word)
        return decimal and (len(rows[0]) > 2 or is_number(rows[-1][0]) or "," not in lines[0])
    return delimiter != ";" and not any(w.startswith(delimiter) or w.endswith(delimiter) for w in words)


def _guess_delimiter(lines: list[str], blanks: bool) -> str:
    def agreement(delimiter: str) -> int:
        if not any(delimiter in line.strip() for line in lines):
            return 0
        counts = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return counts.total() + max(counts.values())

    best = max(_DELIMITERS, key=agreement)
    # The later lines decide, since a title may fill the first ones.
    later = lines[len(lines) // 2 :]
    if agreement(best) and 2 * sum(best in line for line in later) >= len(later):
        return BLANKS if blanks and _blanks_fit_better(lines, best) else best
    if blanks and any(len(line.split()) > 1 for line in later):
        return BLANKS
    return best if agreement(best) and best in lines[0] else "\t"


def _has_marked_ids(source: Source, lines: list[str], delimiter: str) -> bool:
    """Whether lines such as `#python,#rust` are data. Where that cannot be told, ask."""
    text = source.data
    last_mark = max(text.rfind(b"#"), text.rfind(b"%"))
    if last_mark < 0:
        return False
    gap = None if delimiter == BLANKS else delimiter
    later = [line.split(gap) for line in lines[len(lines) // 2 :]]
    like_rows = [
        match
        for match in islice(_MARKED_LINE.finditer(text, 0, line_end_after(text, last_mark)), 10_000)
        if len(_QUOTED.sub("q", match[0].decode()).split(gap)) == len(later[-1])
    ]
    for match in like_rows:
        if error := re.match(f"#N/A|{SPREADSHEET_ERROR.pattern}", match[0].decode()):
            raise source.error_at(match.start(), f"{error[0]} is a spreadsheet's error, not an id. Mend it.")
    if not like_rows or all(is_number(row[0].strip()) for row in later):
        return False
    between = rb"[ \t]" if gap is None else re.escape(gap.encode()) + b" ?"
    first_plain = re.search(rb"(?<![^\r\n])[^#%\s]", text)
    if not first_plain or re.search(between + rb"[#%][^\s#%]", text):
        return True
    if like_rows[-1].start() < first_plain.start():
        return False
    doubtful = next(match for match in like_rows if match.start() > first_plain.start())
    raise source.error_at(
        doubtful.start(),
        f"{shown(doubtful[0].decode())} could be a comment or a row. "
        "Pass `comments=True` to skip such lines, or `comments=False` to read them.",
    )


def _word_vector_delimiter(text: bytes) -> str | None:
    """GloVe and word2vec write a word and its numbers unquoted, and `"` or `#` is a word like any other.

    Gives their delimiter if the lines are such, and one of the words would be misread.
    """
    lines = [match[0] for match in islice(_LINE.finditer(text), 1, 50) if match[0].strip()]
    widths = {len(line.split()) for line in lines}
    if len(widths) != 1 or not all(map(_WORD_VECTOR.fullmatch, lines)):
        return None
    if 2 * sum(is_number(line.split()[0].decode()) for line in lines) > len(lines):
        return None
    count = widths.pop() - 1
    numbers = rb"(?:[ \t]%s){%d}[ \t]*(?![^\r\n])" % (_NUMBER, count)
    # Each pattern starts with its one character, which a search finds at the speed of memory.
    words = [rb'"(?<![^\r\n].)[^"\s]*+', rb"#(?<![^\r\n].)", rb"%(?<![^\r\n].)"][: 3 if count > 1 else 1]
    if any(re.search(word + numbers, text) for word in words):
        return "\t" if b"\t" in lines[0] and b" " not in lines[0] else BLANKS
    return None


def commented_names(text: bytes, delimiter: str) -> list[str]:
    """The last comment above the rows, if it could name their columns.

    SNAP and `numpy.savetxt` write headers so, and a first name such as `% catalyst` or `#` looks like one.
    """
    last = (leading_comments(text).strip().splitlines() or [b""])[-1].decode()
    if delimiter == BLANKS:
        names = re.split(r"\s*[,;\t]\s*" if re.search("[,;\t]", last) else r"\s+", last.lstrip("#% \t"))
    else:
        last = re.sub(rf"^#+ *(?=[^ {re.escape(delimiter)}])", "", last)
        names = [name.strip(' "') for name in last.split(delimiter if delimiter in last else None)]
    width = len(_sample(text)[-1].split(None if delimiter == BLANKS else delimiter))
    return names if len(names) == width > 1 and not any(map(is_number, names)) else []


def leading_comments(text: bytes) -> bytes:
    return re.match(rb"(?:[#%][^\r\n]*+\s*+)*+", text)[0]  # type: ignore[index]


def find_syntax(source: Source, delimiter: str | None, comments: bool | None, blanks: bool = True) -> Syntax:
    """`blanks=False` is for a list whose entries may hold spaces. Excel's `sep=` line is used and removed."""
    quoted = _QUOTED_START.match(source.data) is not None
    if quoted and re.search(rb'\\"\w', source.data):  # R escapes a quote so, which is no valid CSV
        source.data = source.data.replace(b'\\"', b'""')
    if declared := _SEPARATOR_LINE.match(source.data):
        delimiter, source.data = delimiter or declared[1].decode(), source.data[declared.end() :]
    may_be_words = not comments and _NAMES.get(delimiter or "space", delimiter) in (BLANKS, "\t")
    if may_be_words and (found := _word_vector_delimiter(source.data)):
        return Syntax(found, literal=True, quoted_names=quoted)
    if not (lines := _sample(source.data)):
        raise empty(source.name)
    delimiter = _guess_delimiter(lines, blanks) if delimiter is None else _NAMES.get(delimiter, delimiter)
    if not delimiter or not delimiter.isascii() or re.search(r'[\w"\r\n]', delimiter):
        raise InputError(
            f"`delimiter={shown(delimiter)}` cannot be used. Give tab, blanks, or a sign like ';'."
        )
    marked_ids = _has_marked_ids(source, lines, delimiter) if comments is None else not comments
    return Syntax(delimiter, marked_ids=marked_ids, quoted_names=quoted)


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
