"""A table whose rows are things to try: its columns by kind, and the results so far."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.build.columns import quantities
from sparsebandit.build.columns.cells import Cells, title
from sparsebandit.build.columns.column import Column
from sparsebandit.build.columns.numbers import Numbers
from sparsebandit.build.sheet_roles import combinations, find_settings
from sparsebandit.errors import InputError, LimitError
from sparsebandit.escaping import shown
from sparsebandit.formats.tables.numbers import MISSING, is_number
from sparsebandit.formats.tables.reader import read_table
from sparsebandit.formats.tables.results import Results, State, read_results
from sparsebandit.formats.tables.roles import Roles
from sparsebandit.formats.tables.table import Table

MOST_ROWS = 5_000_000
MOST_COLUMNS = 5_000
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")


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

    @cached_property
    def results(self) -> NDArray[np.float64]:
        """The first target's measurements, with NaN where there is none."""
        return next(
            (results.measured for results in self.outcomes.values()), np.full(len(self.table), np.nan)
        )

    @cached_property
    def tried(self) -> NDArray[np.bool_]:
        return _tried(self.table, list(self.outcomes.values()))

    def numbers(self, name: str | int) -> NDArray[np.float64]:
        """Any column as numbers, whatever its role, with NaN for blanks."""
        return quantities.numbers(Cells(self.table, self.table.column(name, "`limits=`")))

    def require_results(self) -> NDArray[np.float64]:
        """The results of a table that must have one in every row."""
        assert self.target is not None
        if (blank := np.isnan(self.results)).any():
            raise self.table.error(
                int(blank.argmax()),
                f"{self.table.label(self.target)} has no number, and a simulation needs every result. "
                "Remove such rows, or use `suggest` to choose among them.",
            )
        return self.results

    @cached_property
    def settings(self) -> NDArray[np.int64]:
        """The number of each row's combination of values. Replicates share one; row order plays no part."""
        return combinations(self.columns, len(self.table))

    def cells(self, name: str, rows: list[int]) -> list[Any]:
        """Numbers are numbers, blanks are None, and all else is as written."""
        texts = self.table.strings(list(self.descriptions).index(name)).take(rows).to_pylist()
        if (results := self.outcomes.get(name)) is None:
            column = next((column for column in self.columns if column.name == name), None)
            return [_value(text, column, row) for text, row in zip(texts, rows, strict=True)]
        return [
            {State.MEASURED: float(results.values[row]), State.UNTRIED: None}.get(results.states[row], text)
            for text, row in zip(texts, rows, strict=True)
        ]

    def records(self, rows: list[int]) -> list[dict[str, Any]]:
        cells = {name: self.cells(name, rows) for name in self.descriptions}
        return [dict(zip(cells, values, strict=True)) for values in zip(*cells.values(), strict=True)]

    def columns_at(self, rows: NDArray[np.intp]) -> list[Column]:
        """The columns, for some of the rows. Every combination of values must be among them."""
        return [replace(column, codes=column.codes[rows]) for column in self.columns]


def _value(text: str, column: Column | None, row: int) -> Any:
    if (
        type(column) is Numbers
        and not column.labels
        and (text in MISSING or is_number(text))
        and "%" not in text
    ):
        number = float(column.levels[column.codes[row]])
        return (
            None if np.isnan(number) else int(number) if number % 1 == 0 and abs(number) < 2**53 else number
        )
    if column is None and _PLAIN_NUMBER.fullmatch(text):  # an id such as 007 stays text
        return int(text) if "." not in text else float(text) if str(float(text)) == text else text
    return text or None


def _tried(table: Table, outcomes: list[Results]) -> NDArray[np.bool_]:
    return np.any([np.zeros(len(table), bool), *(results.tried for results in outcomes)], axis=0)


def _names(given: Iterable[str | int] | str | int | None) -> list[str | int]:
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
    targets, ignored = _names(target), _names(ignore)
    table = _read(
        source, [name for name in (*targets, id_column, *ignored) if isinstance(name, str)], dialect
    )
    roles = Roles(table, ("setting", "result", "id"))
    for name in ignored:
        roles.declare("note", name, "`ignore=`")
    roles.declare("id", id_column, "`id_column=`")
    ids = roles.take("id")
    for name in targets:
        roles.declare("result", name, "`target=`")
    said = dict.fromkeys(roles.of("note", "result"), "left out: as asked") | dict.fromkeys(
        roles.of("id"), "the ids"
    )
    # A level of the index counts as a column if it has a name of its own.
    for level in range(table.facts.get("index_columns", 0)):
        if level in roles.free and title(table, level) != table.columns[level]:
            roles.given[level], said[level] = "note", "left out: the index"
    results = {
        column: read_results(table, column) for column in (table.column(n, "`target=`") for n in targets)
    }
    used, reasons = find_settings(roles, _tried(table, list(results.values())))
    said |= {column: f"left out: {reason}" for column, reason in reasons.items()}
    for column, setting in used.items():
        blanks = int(_blank(setting).sum())
        said[column] = setting.describe() + f"; {blanks:,} blank" * bool(blanks)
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
    )


def _blank(column: Column) -> NDArray[np.bool_]:
    levels = column.levels
    return np.asarray(np.isnan(levels) if levels.dtype.kind == "f" else ~levels.astype(bool))[column.codes]


def _read(source: Any, names: list[str], dialect: dict[str, Any]) -> Table:
    table = source if isinstance(source, Table) else read_table(source, expect=names, blanks=False, **dialect)
    if not table.has_header and dialect.get("header") is None and table is not source:
        return _read(source, names, dialect | {"header": True})  # a sheet has one, unless the user says not
    if len(table) < 2:
        raise InputError(f"{table.name} has fewer than two rows. Give a row for each candidate.")
    for name, count in Counter(filter(None, table.columns[table.facts.get("index_columns", 0) :])).items():
        if count > 1:
            raise InputError(f"{table.name} has {count} columns named {shown(name)}. Rename all but one.")
    if len(table) > MOST_ROWS or len(table.columns) > MOST_COLUMNS:
        raise LimitError(
            f"{table.name} has {len(table):,} rows and {len(table.columns):,} columns. "
            f"The limits are {MOST_ROWS:,} and {MOST_COLUMNS:,}."
        )
    return table
