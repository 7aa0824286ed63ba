"""A table whose rows are things to try: which columns are its settings, and the results so far."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.build.columns.cells import Cells, title
from sparsebandit.build.columns.column import Categories, Column, Dates, Numbers, Sequences, Text
from sparsebandit.build.columns.recognition import recognise
from sparsebandit.errors import InputError, LimitError
from sparsebandit.escaping import shown
from sparsebandit.tables.layout import key
from sparsebandit.tables.numbers import MISSING, SPREADSHEET_ERROR, is_number
from sparsebandit.tables.reader import read_table
from sparsebandit.tables.roles import Roles, is_named
from sparsebandit.tables.table import UNTRIED_WORDS, Results, State, Table, read_results

MOST_ROWS = 5_000_000
_MOST_COLUMNS = 5_000
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_PREDICTION = re.compile(r"(?:predicted_)*(?:(?:(.+)_)?(?:mean|sd)|chance|pareto|next)")  # from `suggest`
_UNTRIED = f"(?i:|{'|'.join(UNTRIED_WORDS)})"
# As a formula gives over blank cells, or a form has before it is filled in.
_NO_RESULT = rf"{_UNTRIED}|0+(?:[.,]0+)?%?|NA|-|(?i:no|false)|{SPREADSHEET_ERROR.pattern}"
_MOST_REPLICATES = 5  # more rows than this with equal settings are seldom replicates


@dataclass(frozen=True, eq=False)
class CandidateTable:
    table: Table
    columns: list[Column]
    """Those that describe the rows, in the order of their names."""
    descriptions: dict[str, str]
    """How each of the table's columns was understood, or why it was left out."""
    roles: dict[str, str]
    """For each of the table's columns: setting, result, id or note."""
    outcomes: dict[str, Results]
    """The columns of results that were asked for, in that order."""
    target: int | None
    """The position of the first of them."""
    ids: NDArray[Any]
    tried: NDArray[np.bool_]
    """Whether a row has anything in the columns of results."""

    @cached_property
    def results(self) -> NDArray[np.float64]:
        """The first target's measurements, with NaN where there is none."""
        return next(iter(self.outcomes.values())).measured

    def require_results(self) -> NDArray[np.float64]:
        """The results of a table that must have one in every row."""
        assert self.target is not None
        problem = f"{self.table.label(self.target)} has no number, and a simulation needs every result."
        remedy = "Remove such rows, or use `suggest` to choose among them."
        self.table.refuse(np.isnan(self.results), f"{problem} {remedy}")
        return self.results

    @cached_property
    def settings(self) -> NDArray[np.int64]:
        """The number of each row's combination of values."""
        return combinations(self.columns, len(self.table))

    def cells(self, name: str, rows: list[int]) -> list[Any]:
        """Numbers are numbers, blanks are None, and all else is as written."""
        texts = self.table.strings(list(self.descriptions).index(name)).take(np.array(rows, int)).to_pylist()
        if (results := self.outcomes.get(name)) is None:
            column = next((column for column in self.columns if column.name == name), None)
            return [_value(text, column, row) for text, row in zip(texts, rows, strict=True)]
        return [
            {State.MEASURED: float(results.values[row]), State.UNTRIED: None}.get(results.states[row], text)
            for text, row in zip(texts, rows, strict=True)
        ]

    def records(self, rows: list[int], names: Iterable[str] = ()) -> list[dict[str, Any]]:
        cells = {name: self.cells(name, rows) for name in names or self.descriptions}
        return [dict(zip(cells, values, strict=True)) for values in zip(*cells.values(), strict=True)]

    def columns_at(self, rows: NDArray[np.intp]) -> list[Column]:
        """The columns, for some of the rows. Every combination of values must be among them."""
        return [replace(column, codes=column.codes[rows]) for column in self.columns]


def _value(text: str, column: Column | None, row: int) -> Any:
    is_plain = (text in MISSING or is_number(text)) and "%" not in text
    if type(column) is Numbers and not column.labels and is_plain:
        number = float(column.levels[column.codes[row]])
        return None if np.isnan(number) else plain_number(number)
    if column is None and _PLAIN_NUMBER.fullmatch(text):  # an id such as 007 stays text
        return int(text) if "." not in text else float(text) if str(float(text)) == text else text
    return text or None


def plain_number(number: Any) -> int | float:
    """An int where it is whole, so that it is written without a point."""
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else float(number)


def as_list(given: Any) -> list[Any]:
    """Of names or rules, where one may be given alone."""
    return [] if given is None else [given] if isinstance(given, str | int) else list(given)


def read_candidates(
    source: Any,
    *,
    target: Iterable[str | int] | str | int | None = None,
    ignore: Iterable[str] | str = (),
    id_column: str | None = None,
    **dialect: Any,
) -> CandidateTable:
    """Read a file, a frame or a `Table`. `target` names the results, and `dialect` is as in `read_table`."""
    targets, ignored = as_list(target), as_list(ignore)
    named = [name for name in (*targets, id_column, *ignored) if isinstance(name, str)]
    table = source if isinstance(source, Table) else read_with_header(source, named, **dialect)
    _check_shape(table)
    roles = Roles(table, ("setting", "result", "id"))
    for name in ignored:
        roles.declare("note", name, "`ignore=`")
    roles.declare("id", id_column, "`id_column=`")
    ids = roles.take("id")
    measured = [roles.declare("result", name, "`target=`") or 0 for name in targets]
    said = dict.fromkeys(roles.of("note", "result"), "left out: as asked")
    said |= dict.fromkeys(roles.of("id"), "the ids")
    # A level of the index counts as a column if it has a name of its own.
    for level in range(table.facts.get("index_columns", 0)):
        if level in roles.free and title(table, level) != table.columns[level]:
            roles.given[level], said[level] = "note", "left out: the index"
    results = {column: read_results(table, column) for column in measured}
    tried = np.any([np.zeros(len(table), bool), *(each.tried for each in results.values())], axis=0)
    used, reasons = _find_settings(roles, tried)
    said |= {column: f"left out: {reason}" for column, reason in reasons.items()}
    said |= {column: setting.summary() for column, setting in used.items()}
    said |= {c: f"the target, with {np.isfinite(r.values).sum():,} results" for c, r in results.items()}
    descriptions = {title(table, column): said[column] for column in sorted(said)}
    if not used:
        listing = "; ".join(f"{shown(name)}: {text}" for name, text in list(descriptions.items())[:12])
        raise InputError(
            f"{table.name} has no column that tells its rows apart ({listing}). "
            "Add the columns that describe each candidate."
        )
    return CandidateTable(
        table,
        list(used.values()),
        descriptions,
        {title(table, column): roles.given[column] for column in sorted(said)},
        {title(table, column): each for column, each in results.items()},
        next(iter(results), None),
        np.arange(len(table)) if ids is None else table.distinct_ids(ids, "Choose another `id_column=`."),
        tried,
    )


def read_with_header(source: Any, expect: list[str], **dialect: Any) -> Table:
    """A sheet has a header, unless the user says not. Titles may stand above it, so it is first sought."""
    table = read_table(source, expect=expect, blanks=False, **dialect)
    if table.has_header or dialect.get("header") is not None:
        return table
    return read_with_header(source, expect, **dialect | {"header": True})


def _check_shape(table: Table) -> None:
    if len(table) < 2:
        raise InputError(f"{table.name} has fewer than two rows. Give a row for each candidate.")
    for name, count in Counter(filter(None, table.columns[table.facts.get("index_columns", 0) :])).items():
        if count > 1:
            raise InputError(f"{table.name} has {count} columns named {shown(name)}. Rename all but one.")
    if len(table) > MOST_ROWS or len(table.columns) > _MOST_COLUMNS:
        raise LimitError(
            f"{table.name} has {len(table):,} rows and {len(table.columns):,} columns. "
            f"The limits are {MOST_ROWS:,} and {_MOST_COLUMNS:,}."
        )


def combinations(columns: Iterable[Column], rows: int) -> NDArray[np.int64]:
    """The number of each row's combination of values. Replicates share one; row order plays no part."""
    numbers, count = np.zeros(rows, np.int64), 1
    for column in columns:
        if count * len(column.levels) >= 2**62:
            numbers, count = np.unique(numbers, return_inverse=True)[1], len(numbers)
        numbers, count = numbers * len(column.levels) + column.codes, count * len(column.levels)
    return np.unique(numbers, return_inverse=True)[1]


def _find_settings(roles: Roles, tried: NDArray[np.bool_]) -> tuple[dict[int, Column], dict[int, str]]:
    """The settings in the order of their names, and why each other free column is left out.

    Every free column gets its role in `roles`.
    """
    cells = {index: Cells(roles.table, index) for index in (*roles.of("setting"), *roles.free)}
    guessed = {index: each for index, each in cells.items() if not each.is_declared and len(each.filled)}
    if not tried.any():
        _refuse_levels(roles, list(guessed.values()))
    read = {i: (i in guessed and _other_role(roles, c, tried)) or recognise(c) for i, c in cells.items()}
    reasons = {index: reason for index, reason in read.items() if isinstance(reason, str)}
    found = {index: column for index, column in read.items() if isinstance(column, Column)}
    found = dict(sorted(found.items(), key=lambda item: (key(item[1].name), item[1].name)))
    reasons |= _row_labels(roles, found, [index for index in guessed if index in found])
    repeated = _repeated({index: column for index, column in found.items() if index not in reasons})
    reasons |= {index: f"it repeats {name}" for index, name in repeated.items() if index in guessed}
    found = {index: column for index, column in found.items() if index not in reasons}
    _refuse_gaps(roles, found, {index: each.blank for index, each in guessed.items() if index in found})
    roles.given = dict.fromkeys(reasons, "note") | roles.given | dict.fromkeys(found, "setting")
    return found, reasons


def _refuse_levels(roles: Roles, lists: list[Cells]) -> None:
    if (
        len({len(cells.filled) for cells in lists}) > 1
        and all(cells.blank[len(cells.filled) :].all() for cells in lists)
        and not any(is_named(cells.name, "note", "result") for cells in lists if cells.blank.any())
        and sum(len(cells.filled) > 1 for cells in lists) > 1
    ):
        short = min(lists, key=lambda cells: len(cells.filled)).column
        raise InputError(
            f"{roles.table.name} lists levels down each column, and {roles.table.label(short)} ends early. "
            "Combine them into rows with `sparsebandit build candidates` or `sb.candidates`. "
            f"If each row is a candidate already, pass {roles.option(short, 'setting')}."
        )


def _other_role(roles: Roles, cells: Cells, tried: NDArray[np.bool_]) -> str | None:
    """Why a column is no setting, to judge by its name and by the rows in which it is filled."""
    table, index, blank = roles.table, cells.column, cells.blank
    goals = {None, *(table.columns[result] for result in roles.of("result"))}
    predicted = _PREDICTION.fullmatch(cells.name)
    if predicted and predicted[1] in goals and blank.any() and any(n.endswith("sd") for n in table.columns):
        return "earlier predictions"
    if is_named(cells.name, "note"):
        is_balanced = 1 < len(cells.texts) < len(blank) / 2 and np.ptp(np.bincount(cells.codes)) == 0
        if is_balanced and not blank.any():
            raise roles.doubt(index, "has each value equally often", setting="it is a setting", note="not")
        return "notes"
    if reason := _as_result(roles, cells, tried):
        roles.given[index] = "result"
    return reason


def _as_result(roles: Roles, cells: Cells, tried: NDArray[np.bool_]) -> str | None:
    table, index, untried = roles.table, cells.column, ~tried
    given, numeric = ~cells.matches(_NO_RESULT)[cells.codes], table.is_numeric(index)
    named = is_named(cells.name, "result") and table.is_numeric(index, or_truth=True)
    varied = 2 * len(cells.among(given)) > given.sum() > 2
    doubtful = numeric and varied and cells.blank.mean() > 0.2 and given[tried].sum() >= 0.9 * tried.sum()
    if tried.any() and untried.any():
        if cells.blank[untried].all() or cells.matches(_UNTRIED)[cells.codes[untried]].all():
            return "blank in every untried row"
        rare = given[untried].mean() <= max(0.2, 1 / max(2, untried.sum()))
        if rare and (named or varied) and given[tried].mean() >= 0.5:
            return "given only for tried rows"
        # One value throughout the untried rows may stand for none yet, as 0, no and -999 do.
        rest, seen = cells.among(untried), cells.among(tried)
        doubtful |= len(rest) == 1 and numeric and rest[0] not in seen and len(seen) > 1
        doubtful |= not given[untried].any() and given.any() and untried.sum() > tried.sum()
        named &= doubtful
    if named:
        return "named like a result"
    if doubtful:
        readings = {"result": "it is known only after a run", "setting": "it is chosen beforehand"}
        raise roles.doubt(index, "seems to be filled in for only some rows, as results are", **readings)
    return None


def _row_labels(roles: Roles, found: dict[int, Column], guessed: list[int]) -> dict[int, str]:
    """The columns that only label the rows: running numbers, dates, and words that seldom recur."""
    rows = len(roles.table)
    dates = [index for index in guessed if isinstance(found[index], Dates)]
    labels = {index: "dates" for index in dates if 2 * len(found[index].levels) > rows}
    labels |= {index: "ids or free text" for index in guessed if isinstance(found[index], Text)}
    whole = [i for i in guessed if type(found[i]) is Numbers and len(found[i].levels) == rows > 2]
    whole = [i for i in whole if not (found[i].levels % 1).any() and not roles.is_named(i, "amount")]
    counters = [i for i in whole if np.ptp(found[i].levels) == rows - 1 or roles.is_named(i, "numbering")]
    counters += [index for index in whole if index not in counters and roles.holds_times(index)]

    def count_without(*indexes: int) -> tuple[int, list[int]]:
        others = [column for index, column in found.items() if index not in indexes]
        return combinations(others, rows).max() + 1, [len(column.levels) for column in others]

    distinct, sizes = count_without(*labels, *whole, *dates)
    # In a design that crosses its settings, one more would be crossed too.
    if len(sizes) > 1 and math.prod(sizes) <= 1.5 * distinct and 4 * distinct >= 3 * rows:
        labels |= dict.fromkeys(counters, "running numbers") | dict.fromkeys(dates, "dates")
        doubted = [index for index in whole if index not in labels and rows > 20]
    else:
        distinct, sizes = count_without(*labels, *counters)
        is_swept = len(counters) == 1 and (rows > _MOST_REPLICATES * distinct or not sizes)
        doubted = [] if is_swept else counters or list(labels) * bool(sizes and rows > 3 * distinct)
    for index in doubted:
        readings = {"setting": "it is a setting", "note": "it only labels the rows"}
        raise roles.doubt(index, "has another value in nearly every row", **readings)
    return labels


def _refuse_gaps(roles: Roles, found: dict[int, Column], blanks: dict[int, NDArray[np.bool_]]) -> None:
    """Blanks that make a row no candidate. `blanks` are those of the settings that were not declared."""
    table = roles.table
    for index, blank in blanks.items():
        # Merged cells that were saved as CSV leave a value in the first row of each block.
        ditto = not blank[0] and 1 < (~blank).sum() <= blank.sum() and (blank[1:] | blank[:-1]).all()
        if ditto and combinations(found.values(), len(blank)).max() + 1 < len(blank):
            raise InputError(
                f"{table.name}: {table.label(index)} is filled only in the first row of each block. "
                "If a blank means the same as above, fill it in. "
                f"If it means none, pass {roles.option(index, 'setting')}."
            )
    if len(blanks) == len(found) > 1:
        shared = sum((np.bincount(c.codes) > 1)[c.codes] & ~blanks[index] for index, c in found.items())
        stray = np.asarray((shared == 0) & (sum(~blank for blank in blanks.values()) <= 1))
        for index, blank in blanks.items():
            if np.array_equal(blank, stray) and 0 < stray.sum() <= len(table) / 10:
                problem = "this row has no settings, like a heading or a remark. Remove it, or fill it in."
                remedy = f"If it is a candidate, pass {roles.option(index, 'setting')}."
                table.refuse(stray, f"{problem} {remedy}")


def _partition(codes: NDArray[np.integer]) -> bytes:
    """Equal for two columns exactly if they put the same rows together."""
    first = np.zeros(int(codes.max()) + 1, np.int32)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return hashlib.sha256(first[codes].data).digest()


def _repeated(columns: dict[int, Column]) -> dict[int, str]:
    """Labels that add nothing to another column, as a reagent's name beside its SMILES, with that column."""
    amino_acids = [i for i, column in columns.items() if isinstance(column, Sequences) and column.length == 1]
    labels = {*amino_acids, *(i for i, column in columns.items() if isinstance(column, Categories))}
    seen: dict[bytes, str] = {}
    repeated = {}
    for index, column in sorted(columns.items(), key=lambda item: item[0] in labels) if labels else ():
        if index in labels and (name := seen.get(_partition(column.codes))):
            repeated[index] = name
        elif isinstance(column, Sequences):
            seen |= {_partition(codes): column.name for codes in column.position_codes()}
        elif not isinstance(column, Numbers):
            seen[_partition(column.codes)] = column.name
    return repeated
