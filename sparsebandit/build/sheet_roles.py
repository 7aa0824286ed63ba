"""The evidence for the roles in a sheet of experiments: which columns are settings, and which are not."""

import hashlib
import math
import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sparsebandit.build.columns.categories import Categories
from sparsebandit.build.columns.cells import Cells
from sparsebandit.build.columns.column import Column
from sparsebandit.build.columns.dates import Dates
from sparsebandit.build.columns.numbers import Numbers
from sparsebandit.build.columns.recognition import is_declared, recognise
from sparsebandit.build.columns.sequences import Sequences
from sparsebandit.build.columns.text import Text
from sparsebandit.errors import InputError
from sparsebandit.formats.tables.header import key
from sparsebandit.formats.tables.numbers import SPREADSHEET_ERROR
from sparsebandit.formats.tables.results import UNTRIED_WORDS
from sparsebandit.formats.tables.roles import Roles, is_named

_PREDICTION = re.compile(r"(?:predicted_)*(?:(?:(.+)_)?(?:mean|sd)|chance|pareto|next)")  # from `suggest`
_UNTRIED = f"(?i:|{'|'.join(UNTRIED_WORDS)})"
# As a formula gives over blank cells, or a form has before it is filled in.
_NO_RESULT = rf"{_UNTRIED}|0+(?:[.,]0+)?%?|NA|-|(?i:no|false)|{SPREADSHEET_ERROR.pattern}"
_MOST_REPLICATES = 5
"""More rows than this with equal settings are seldom replicates."""


def combinations(columns: Iterable[Column], rows: int) -> NDArray[np.int64]:
    """The number of each row's combination of values. Replicates share one; row order plays no part."""
    numbers, count = np.zeros(rows, np.int64), 1
    for column in columns:
        if count * len(column.levels) >= 2**62:
            numbers, count = np.unique(numbers, return_inverse=True)[1], len(numbers)
        numbers, count = numbers * len(column.levels) + column.codes, count * len(column.levels)
    return np.unique(numbers, return_inverse=True)[1]


def find_settings(roles: Roles, tried: NDArray[np.bool_]) -> tuple[dict[int, Column], dict[int, str]]:
    """The settings in the order of their names, and why each other free column is left out.

    Every free column gets its role in `roles`.
    """
    cells = {index: Cells(roles.table, index) for index in (*roles.of("setting"), *roles.free)}
    guessed = {index: each for index, each in cells.items() if not is_declared(each) and len(each.filled)}
    if not tried.any():
        _refuse_levels(roles, list(guessed.values()))
    read = {
        i: (i in guessed and _other_role(roles, each, tried)) or recognise(each) for i, each in cells.items()
    }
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
        if (
            not blank.any()
            and 1 < len(cells.texts) < len(blank) / 2
            and np.ptp(np.bincount(cells.codes)) == 0
        ):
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
                raise table.error(int(stray.argmax()), f"{problem} {remedy}")


def _partition(codes: NDArray[np.integer]) -> bytes:
    """Equal for two columns exactly if they put the same rows together."""
    first = np.zeros(int(codes.max()) + 1, np.int32)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return hashlib.sha256(first[codes].data).digest()


def _repeated(columns: dict[int, Column]) -> dict[int, str]:
    """Labels that add nothing to another column, as a reagent's name beside its SMILES, with that column."""

    def is_label(column: Column) -> bool:
        return isinstance(column, Categories) or (isinstance(column, Sequences) and column.length == 1)

    if not any(map(is_label, columns.values())):
        return {}
    seen: dict[bytes, str] = {}
    repeated = {}
    for index, column in sorted(columns.items(), key=lambda item: is_label(item[1])):
        if is_label(column) and (name := seen.get(_partition(column.codes))):
            repeated[index] = name
        elif isinstance(column, Sequences):
            seen |= {_partition(codes): column.name for codes in column.position_codes()}
        elif not isinstance(column, Numbers):
            seen[_partition(column.codes)] = column.name
    return repeated
