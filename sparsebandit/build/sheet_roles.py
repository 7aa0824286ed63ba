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
from sparsebandit.formats.roles import Roles, is_named
from sparsebandit.formats.tables.header import key
from sparsebandit.formats.tables.numbers import SPREADSHEET_ERROR

_PREDICTION = re.compile(r"(?:predicted_)*(?:(?:(.+)_)?(?:mean|sd)|chance|pareto|next)")  # from `suggest`
_NO_RESULT = rf"|0+(?:[.,]0+)?%?|NA|-|{SPREADSHEET_ERROR.pattern}"  # as a formula gives over blank cells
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
    table = roles.table
    cells = {index: Cells(table, index) for index in (*roles.of("setting"), *roles.free)}
    if not tried.any():
        _refuse_levels(roles, list(cells.values()))
    found: dict[int, Column] = {}
    reasons: dict[int, str] = {}
    for index, column_cells in cells.items():
        reason = None if is_declared(column_cells) else _other_role(roles, column_cells, tried)
        if isinstance(column := reason or recognise(column_cells), str):
            reasons[index] = column
        elif isinstance(column, Text) and index not in table.declared_types:
            found[index] = Categories(column.name, column.codes, column.levels)
        else:
            found[index] = column
    guessed = [index for index in found if not is_declared(cells[index])]
    reasons |= _row_labels(roles, found, [index for index in guessed if _is_unique(found[index])])
    names = {
        index: (key(column.name), column.name) for index, column in found.items() if index not in reasons
    }
    found = {index: found[index] for index in sorted(names, key=names.__getitem__)}
    reasons |= {index: f"it repeats {name}" for index, name in _repeated(found).items() if index in guessed}
    found = {index: column for index, column in found.items() if index not in reasons}
    for index in found.keys() & guessed:
        _refuse_ditto_blanks(roles, index, cells[index].blank, found)
    roles.given |= dict.fromkeys(found, "setting")
    roles.given |= {index: "note" for index in reasons if roles.given.get(index) != "result"}
    return found, reasons


def _refuse_levels(roles: Roles, columns: list[Cells]) -> None:
    lists = [cells for cells in columns if len(cells.filled) and not is_declared(cells)]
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
    if blank.all():
        return None
    goals = {None, *(table.columns[result] for result in roles.of("result"))}
    predicted = _PREDICTION.fullmatch(cells.name)
    if predicted and predicted[1] in goals and blank.any() and any(n.endswith("sd") for n in table.columns):
        return "earlier predictions"
    if is_named(cells.name, "note"):
        return "notes"
    if reason := _as_result(roles, cells, tried):
        roles.given[index] = "result"
    return reason


def _as_result(roles: Roles, cells: Cells, tried: NDArray[np.bool_]) -> str | None:
    table, index = roles.table, cells.column
    given = ~cells.matches(_NO_RESULT)[cells.codes]
    named = is_named(cells.name, "result") and table.is_numeric(index, or_truth=True)
    readings = {"result": "it is measured", "setting": "it is chosen beforehand"}

    def is_varied(rows: NDArray[np.bool_]) -> bool:
        return bool(2 * len(np.unique(cells.codes[rows])) > rows.sum() > 2)

    if tried.all() or not tried.any():
        if named:
            return "named like a result"
        if cells.blank.mean() > 0.2 and table.is_numeric(index) and is_varied(given):
            raise roles.doubt(index, "is partly blank, as results are", **readings)
        return None
    if cells.blank[~tried].all():
        return "blank in every untried row"
    if given[~tried].mean() <= max(0.2, 1 / max(2, (~tried).sum())) and given[tried].mean() >= 0.5:
        if named or is_varied(given):
            return "given only for tried rows"
        if given[tried].mean() > 0.9 and (~tried).sum() > tried.sum():
            raise roles.doubt(index, "is given for the tried rows, and for hardly any other", **readings)
    rest = np.unique(cells.codes[~tried])
    if len(rest) == 1 and table.is_numeric(index) and rest[0] not in cells.codes[tried] and is_varied(tried):
        raise roles.doubt(index, "varies only among the tried rows", **readings)
    return None


def _is_unique(column: Column) -> bool:
    """Whether it might only label the rows: by running numbers, dates or words that seldom recur."""
    levels, rows = column.levels, len(column.codes)
    if isinstance(column, Dates | Categories):
        return len(levels) == rows > 2 or 2 * len(levels) > max(rows, 40)
    if not isinstance(column, Numbers) or column.labels or not len(levels) == rows > 2 or (levels % 1).any():
        return False
    return bool((np.diff(levels) == 1).all()) or is_named(column.name, "numbering")


def _row_labels(roles: Roles, found: dict[int, Column], unique: list[int]) -> dict[int, str]:
    """Those of the `unique` columns that the others leave no need of."""
    rows = len(roles.table)
    others = [column for index, column in found.items() if index not in unique]
    distinct = int(combinations(others, rows).max()) + 1
    counters = [index for index in unique if isinstance(found[index], Numbers)]
    reasons = {i: "dates" if isinstance(found[i], Dates) else "ids or free text" for i in unique}
    needed = rows > _MOST_REPLICATES * distinct or not others
    if needed and len(counters) == 1:
        return {index: reason for index, reason in reasons.items() if index not in counters}
    # In a design that crosses its settings, one more would be crossed too.
    sizes = [len(column.levels) for column in others]
    if len(sizes) > 1 and math.prod(sizes) <= 1.5 * distinct and 4 * distinct >= 3 * rows:
        return reasons | dict.fromkeys(counters, "running numbers")
    for index in counters or (unique if others and rows > 3 * distinct else ()):
        readings = {"setting": "it is a setting", "note": "it only labels the rows"}
        raise roles.doubt(index, "has another value in nearly every row", **readings)
    return reasons


def _refuse_ditto_blanks(
    roles: Roles, index: int, blank: NDArray[np.bool_], found: dict[int, Column]
) -> None:
    """Merged cells that were saved as CSV leave a value in the first row of each block, and blanks below."""
    if (
        blank[0]
        or blank.mean() < 0.5
        or (~blank).sum() < 2
        or not blank[np.flatnonzero(~blank[:-1]) + 1].all()
    ):
        return
    if combinations(found.values(), len(blank)).max() + 1 < len(blank):
        raise InputError(
            f"{roles.table.name}: {roles.table.label(index)} is filled only in the first row of each block. "
            "If a blank means the same as above, fill it in. If it means none, pass "
            f"{roles.option(index, 'setting')}."
        )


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
