"""A table that was read: the line of each row, and its columns as text, ids, numbers or results."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError, LimitError
from sparsebandit.escaping import for_terminal, from_cell, shown
from sparsebandit.ids import Rows, id_text, number_ids
from sparsebandit.tables import numbers
from sparsebandit.tables.cells import Block, in_threads, raw, starts_with
from sparsebandit.tables.layout import SAMPLE_ROWS, key
from sparsebandit.tables.numbers import TRUTHS, may_be_fractions, split_unit
from sparsebandit.tables.source import line_error

MOST_COLUMNS = 100_000


@dataclass
class Table:
    """Methods take a column's position, from `find` or `column`. Blank cells are empty strings."""

    name: str
    columns: list[str]  # the header's names, or "1", "2", ...
    has_header: bool
    cells: list[Any]  # a chunked Arrow array for each column: text, int64 or float64
    lines: NDArray[np.integer[Any]]
    decimal: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # how the file was understood
    rounded: set[str] = field(default_factory=set)  # the names of columns of floats too large to be exact ids
    default_index: bool = False  # pandas numbered the rows from 0, and no column holds those numbers
    counts_index: bool = False  # when columns go by number, the index comes first and not last
    row_labels: Any = None  # a pandas frame's index, by `lines`
    declared_roles: Mapping[str | int, str] = field(default_factory=dict)  # `roles=`, as the user gave it
    declared_types: dict[int, str] = field(default_factory=dict)  # `types=`, by position

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def is_typed(self) -> bool:
        """Whether it came with its names and types, and nothing was guessed from text."""
        return self.facts.get("format") in ("parquet", "frame")

    def find(self, *names: str) -> int | None:
        """The column that has the first of these names to be present."""
        for name in names if self.has_header else ():
            found = [i for i, column in enumerate(self.columns) if column == name]
            found = found or [i for i, column in enumerate(self.columns) if key(column) == key(name)]
            if len(found) > 1:
                problem = f"{self.name} has {len(found)} columns named {shown(name)}."
                raise InputError(f"{problem} Rename all but one.")
            if found:
                return found[0]
        return None

    def column(self, choice: str | int, argument: str) -> int:
        """The column that the user chose, by name or by number from 1. `argument` is for the message."""
        is_label = isinstance(choice, str) or self.row_labels is not None  # pandas's may be numbers
        if is_label and (found := self.find(str(choice))) is not None:
            return found
        if str(choice) in map(str, range(1, len(self.columns) + 1)):
            return (int(choice) - 1 + self._first_counted) % len(self.columns)
        raise InputError(f"{self.name} has no column {shown(choice)} for {argument}. {self.listing()}")

    def choice(self, column: int) -> str | int:
        """How the user would choose a column: by its name, or else by its number."""
        if self.has_header and (name := self.columns[column]) and self.columns.count(name) == 1:
            return name
        return (column - self._first_counted) % len(self.columns) + 1

    @property
    def _first_counted(self) -> int:
        return 0 if self.counts_index else self.facts.get("index_columns", 0)

    def listing(self) -> str:
        """A sentence for messages that says which columns there are."""
        if not self.has_header:
            return f"It has no header, so its columns go by number, 1 to {len(self.columns)}."
        more = ", ..." if len(self.columns) > 12 else ""
        return f"Its columns are {', '.join(map(shown, self.columns[:12]))}{more}."

    def label(self, column: int) -> str:
        named = self.has_header and self.columns[column]
        if not named and column < self.facts.get("index_columns", 0):
            return "the index"
        return f"column {shown(self.columns[column]) if named else column + 1}"

    def line(self, row: int) -> int:
        return int(self.lines[row])

    def place(self, row: int) -> str:
        """Where a row is, for a message: its line, its row in a workbook, or its label in a frame."""
        if self.row_labels is not None:
            label = self.row_labels[self.line(row)]
            return f"row {shown(label) if isinstance(label, str) else for_terminal(id_text(label))}"
        return f"{'row' if self.is_typed or self.facts.get('format') == 'xlsx' else 'line'} {self.line(row)}"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.name}, {self.place(row)}: {message}")

    def refuse(self, bad: Any, problem: str, column: int | None = None) -> None:
        """Raise for the first `bad` row, if any. A `column` puts its cell before the problem."""
        for row in np.flatnonzero(bad)[:1]:
            cell = "" if column is None else f"{shown(self.cell(row, column))} in {self.label(column)} "
            raise self.error(row, cell + problem)

    def select(self, keep: NDArray[np.bool_]) -> Self:
        """The rows where `keep` is true."""
        if keep.all():
            return self
        return replace(self, cells=[cells.filter(keep) for cells in self.cells], lines=self.lines[keep])

    def span(self, start: int, stop: int | None = None) -> Self:
        return replace(self, cells=[cells[start:stop] for cells in self.cells], lines=self.lines[start:stop])

    def head(self) -> Self:
        """The rows from which a table's layout is judged."""
        return self.span(0, SAMPLE_ROWS)

    def with_cells(self, changed: Mapping[int, Any]) -> Self:
        """With other cells, each a NumPy or Arrow array, in some columns."""
        cells = [changed.get(column, old) for column, old in enumerate(self.cells)]
        return replace(self, cells=[c if hasattr(c, "chunks") else pa.chunked_array([c]) for c in cells])

    def only(self, columns: slice) -> Self:
        return replace(self, cells=self.cells[columns], columns=self.columns[columns])

    def cell(self, row: int, column: int) -> str:
        value = self.cells[column][int(row)].as_py()
        return "" if value in (None, numbers.UNCOMPUTED) else str(value)

    def row(self, row: int, most: int | None = None) -> list[str]:
        return [self.cell(row, column) for column in range(len(self.columns))[:most]]

    def first_uncomputed(self, column: int) -> int:
        """The first row whose formula has no value, or -1."""
        is_text = (cells := self.cells[column]).type == pa.string()
        return pc.index(cells, numbers.UNCOMPUTED).as_py() if "sheet" in self.facts and is_text else -1

    def _values(self, column: int) -> Any:
        """A formula with no value is an error once its column is used."""
        if (row := self.first_uncomputed(column)) >= 0:
            raise self.error(
                row,
                f"{self.label(column)} holds a formula with no stored value, as when a program wrote the "
                "workbook. Open it in a spreadsheet and save it, which computes the formulas.",
            )
        return self.cells[column]

    def blank(self, column: int) -> NDArray[np.bool_]:
        cells = self._values(column)
        if cells.type != pa.string():
            return np.asarray(cells.is_null())
        return np.concatenate([np.empty(0, dtype=bool), *(np.diff(raw(c)[0]) == 0 for c in cells.chunks)])

    def require(self, column: int, remedy: str = "Fill it in, or remove the row.") -> None:
        """Refuse blank cells."""
        self.refuse(self.blank(column), f"{self.label(column)} is blank or missing. {remedy}")

    def require_ids(self, column: int, remedy: str = "Fill it in, or remove the row.") -> None:
        self.require(column, remedy)
        if self.columns[column] in self.rounded:
            raise InputError(
                f"{self.name}: the ids in {self.label(column)} are floats too large to be exact, and may "
                "have been rounded. Store them as integers or text."
            )

    def strings(self, column: int) -> Any:
        """Arrow text, without the apostrophes that `write_csv` puts before would-be formulas."""
        cells = self._values(column)
        if cells.type != pa.string():
            return pc.cast(cells, pa.string()).fill_null("")
        chunks = cells.chunks
        for place in (i for i, c in enumerate(chunks) if not self.is_typed and starts_with(c, "'").any()):
            chunks[place] = pa.array(map(from_cell, chunks[place].to_pylist()), pa.string())
        return pa.chunked_array(chunks, pa.string())

    def text(self, column: int) -> list[str]:
        return list(self.strings(column).to_pylist())

    def integers(self, column: int) -> NDArray[np.int64] | None:
        """The values, if all are whole numbers. A frame's text stays text, as it does in plain Python."""
        cells = self.cells[column]
        if self.declared_types.get(column) == "text":
            return None
        if cells.type == pa.string():
            return None if self.facts.get("format") == "frame" else numbers.whole_numbers(cells)
        return np.asarray(cells) if cells.type == pa.int64() and not cells.null_count else None

    def ids(self, column: int) -> NDArray[Any]:
        """int64 if all are plain integers, else objects of `str`. A blank is an error."""
        self.require_ids(column)
        integers = self.integers(column)
        return self.strings(column).to_numpy() if integers is None else integers

    def numbered(self, columns: list[int]) -> tuple[NDArray[Any], list[Rows]]:
        """The distinct ids in some columns without blanks, in order, and each cell's place among them."""
        integers = [values for column in columns if (values := self.integers(column)) is not None]
        return number_ids(integers if len(integers) == len(columns) else [self.strings(c) for c in columns])

    def distinct_ids(self, column: int, remedy: str) -> NDArray[Any]:
        cells = pa.array(ids := self.ids(column))
        for row in np.flatnonzero(np.asarray(pc.index_in(cells, cells)) != np.arange(len(ids)))[:1]:
            raise self.error(row, f"the id {shown(ids[row])} is there twice. {remedy}")
        return ids

    def is_numeric(self, column: int, or_truth: bool = False) -> bool:
        """Whether most of the first filled cells look like numbers, or else are all `true` and the like."""
        if column in self.declared_types or self.first_uncomputed(column) >= 0:
            return self.declared_types.get(column, "number") in ("number", *["boolean"] * or_truth)
        filled = np.flatnonzero(~self.blank(column))[:100]
        if self.cells[column].type != pa.string() or not len(filled):
            return bool(len(filled))
        first = self.cells[column][: filled[-1] + 1].take(filled).to_pylist()
        cells = Counter(text.replace(" ", "").lstrip("$€£¥") for text in first if text not in numbers.MISSING)
        if or_truth and all(cell.lower() in numbers.TRUTHS for cell in cells):
            return True
        return not cells or 2 * sum(n for cell, n in cells.items() if numbers.is_number(cell)) > cells.total()

    def numbers(self, column: int, blank: bool = False, remedy: str = "Correct it.") -> NDArray[np.float64]:
        """Finite numbers. A blank or a mark such as `NA` is an error, or NaN with `blank=True`."""
        if not blank:
            self.require(column, remedy)
        cells = self._values(column)
        likely = "," if self.facts.get("delimiter") == "semicolon" else None
        in_workbook = "sheet" in self.facts and cells.type == pa.string()
        # A workbook's own numbers have no trailing zero, so 1.500 was typed as text.
        if in_workbook and np.any(pc.match_substring_regex(cells, r"^\d+\.\d\d0$")):
            likely = ","
        try:
            values = numbers.to_floats(cells, self.decimal, likely)
        except numbers.NotANumber as error:
            row, problem = error.args
            said = f"{shown(self.cell(row, column))} in {self.label(column)} {problem}"
            raise self.error(row, said if "`decimal=" in problem else f"{said} {remedy}") from None
        bad = np.isinf(values) if blank else ~np.isfinite(values)
        self.refuse(bad, f"is not a finite number. {remedy}", column)
        return values

    def amounts(self, column: int, blank: bool = False, remedy: str = "Correct it.") -> NDArray[np.float64]:
        """`numbers`, for a role that needs them, such as a weight. A declared type must agree."""
        if (kind := self.declared_types.get(column, "number")) not in ("number", "boolean", "duration"):
            raise InputError(
                f"{self.name}: {self.label(column)} is used as numbers, but `types=` declares it {kind}. "
                f"Leave that out, or set the column aside with `roles={{{self.choice(column)!r}: 'note'}}`."
            )
        values = self.numbers(column, blank, remedy)
        if kind == "boolean":
            self.refuse(np.abs(values * (values - 1)) > 0, "is no boolean, as `types=` declares.", column)
        return values


def check_shape(name: str, rows: int, columns: int, filled: int) -> None:
    """Short rows are padded, so a few very long ones could make a small file into a huge table."""
    problem = f"{name} has {columns:,} columns"
    if columns > MOST_COLUMNS:
        raise LimitError(f"{problem}, and the limit is {MOST_COLUMNS:,}. Check its line ends.")
    if rows * columns > 100 * filled + 10**7:
        raise LimitError(f"{problem}, but under 1% of its cells exist. Check its header.")


def tabulate(name: str, blocks: Iterable[Block], width: int, first_line: int, too_long: str) -> Table:
    """Rows from `first_line` on, in `width` columns. A row with more gets the advice `too_long`."""
    check_shape(name, 0, width, 0)

    def to_columns(block: Block) -> tuple[list[Any], NDArray[np.uint32]]:
        skip = int(block.lines.searchsorted(first_line))
        starts, filled = block.starts[skip:], block.filled()[skip:]
        lines = block.lines[skip:].astype(np.uint32)
        check_shape(name, len(lines), width, len(block.cells))
        counts, bounds = np.diff(starts), raw(block.cells)[0]
        long = np.flatnonzero(counts > width)
        for row in long[bounds[starts[long] + width] < bounds[starts[long + 1]]][:1]:  # more than blanks
            raise line_error(name, lines[row], f"there are {counts[row]} cells, not {width}. {too_long}")
        shortest = counts.min(initial=width)
        columns = [pc.take(block.cells, starts[:-1] + i, boundscheck=False) for i in range(shortest)]
        places = (pa.array(starts[:-1] + i, mask=counts <= i) for i in range(shortest, width))
        columns += [block.cells.take(padded).fill_null("") for padded in places]
        return (columns, lines) if filled.all() else ([c.filter(filled) for c in columns], lines[filled])

    parts = [part for part in in_threads(to_columns, blocks) if len(part[1])]
    cells = [pa.chunked_array([columns[i] for columns, _ in parts], pa.string()) for i in range(width)]
    lines = np.concatenate([np.empty(0, dtype=np.uint32), *(lines for _, lines in parts)])
    return Table(name, [str(i + 1) for i in range(width)], False, cells, lines)


State = IntEnum("State", ["UNTRIED", "MEASURED", "BELOW", "ABOVE", "RUNNING", "FAILED"], start=0)
UNTRIED_WORDS = ("pending", "todo", "tbd", "planned", "untried", "untested", "notrun", "notdone", "nottested")
_WORDS = dict.fromkeys(UNTRIED_WORDS, State.UNTRIED) | {
    word: state
    for state, words in (
        (State.BELOW, "nd notdetected nr noreaction bdl bql lod loq trace traces"),
        (State.RUNNING, "running inprogress ongoing started submitted queued"),
        (State.FAILED, "failed fail failure error crashed aborted"),
    )
    for word in words.split()
}
_BOUND = re.compile(r"(?:([<≤＜])|[>≥＞])=?\s*")
_REMEDY = "Write a number, a bound such as <1, 'running' or 'failed', or leave it blank if it is untried."


@dataclass(frozen=True, eq=False)
class Results:
    name: str
    states: NDArray[np.int8]
    values: NDArray[np.float64]
    """The number or the bound, without its unit, so that 45% is 45. NaN where there is neither."""
    unit: str = ""
    in_words: bool = False
    """Whether some cells say yes or no."""

    @property
    def measured(self) -> NDArray[np.float64]:
        return np.where(self.states == State.MEASURED, self.values, np.nan)

    @property
    def tried(self) -> NDArray[np.bool_]:
        return np.asarray(self.states != State.UNTRIED)


def _parse(text: str) -> tuple[State, str, str]:
    """A cell's state, number and unit. A cell that is not understood comes back whole, to be refused."""
    bound = _BOUND.match(text := text.strip())
    if (word := _WORDS.get(key(re.split(r" *[(:]", text)[0]))) is not None and (not bound or bound[1]):
        return word, "", ""
    if (quantity := split_unit(text[bound.end() if bound else 0 :])) is None:
        return State.MEASURED, text, ""
    return (State.BELOW if bound[1] else State.ABOVE) if bound else State.MEASURED, *quantity


def read_results(table: Table, column: int, remedy: str = _REMEDY) -> Results:
    """`n.d.` and `trace` are below the lowest bound that the column states, or else 0."""
    states, units = np.full(len(table), State.MEASURED, np.int8), np.full(len(table), "", object)
    in_words = False
    if table.cells[column].type == pa.string():
        texts = table.strings(column).combine_chunks()
        if (worded := np.asarray(pc.match_substring_regex(texts, r"[^-+.,\d]"))).any():
            encoded = pc.dictionary_encode(texts.filter(worded))
            parsed = np.array(list(map(_parse, encoded.dictionary.to_pylist())), object)
            states[worded], numbers, units[worded] = parsed[encoded.indices.to_numpy()].T
            in_words = any(text.lower() in TRUTHS for text in parsed[:, 1])
            table = table.with_cells({column: pc.replace_with_mask(texts, worded, pa.array(numbers))})
    values = table.amounts(column, blank=True, remedy=remedy)
    states[np.isnan(values) & (states == State.MEASURED)] = State.UNTRIED
    stated = np.flatnonzero(units != "")
    unit = units[stated[0]] if len(stated) else ""
    doubtful = may_be_fractions(values, (units == "") & (states == State.MEASURED) & (unit == "%"))
    for row in np.flatnonzero(doubtful | ((units != "") & (units != unit)))[:1]:
        cell = shown(f"{table.cell(row, column)} {units[row]}".strip())
        problem = f"{cell} in {table.label(column)} is not in {shown(unit)}, as other cells are."
        raise table.error(row, f"{problem} Write them all in one unit.")
    below = states == State.BELOW
    limits = values[below & ~np.isnan(values)]
    values[below & np.isnan(values)] = limits.min() if len(limits) else np.nanmin(values, initial=0)
    return Results(table.columns[column], states, values, unit, in_words)
