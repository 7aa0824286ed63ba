"""A lab's sheet, read against its goals and limits: what was measured, and which rows may be run next."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.bandit import Rows, Values
from sparsebandit.build.candidates import CandidateTable, read_candidates, read_with_header
from sparsebandit.build.columns.cells import Cells, quantity, scales, title
from sparsebandit.errors import ExhaustedError, InputError
from sparsebandit.escaping import shown
from sparsebandit.output import PathLike
from sparsebandit.progress import caution
from sparsebandit.suggestion.request import Criterion, joined, pareto_front
from sparsebandit.tables.numbers import is_number
from sparsebandit.tables.roles import is_named
from sparsebandit.tables.table import Results, State, Table, read_results

Mask = NDArray[np.bool_]


class Sheet:
    """`asked` has what is asked of each of some columns, by position, with the goals first."""

    def __init__(self, candidates: CandidateTable, asked: dict[int, Criterion]) -> None:
        self.candidates, table = candidates, candidates.table
        self.criteria = [each for each in asked.values() if not each.is_on_levels]
        """On numbers. Each is measured, or else known beforehand."""
        self.goals = [each for each in self.criteria if each.aim is not None]
        self.measured = [each for each in self.criteria if each.name in candidates.outcomes]
        self.known = [each for each in self.criteria if each not in self.measured]
        self.modelled = [each for each in self.criteria if each in self.goals or each in self.measured]
        self.levels = [each for each in asked.values() if each.is_on_levels]
        self.values: dict[str, Values] = {}
        """Each criterion's number in each row, or NaN."""
        self.in_scope, self._barred = np.ones(len(table), dtype=bool), np.zeros(len(table), dtype=bool)
        """Results out of scope, as of another substrate, inform the model and count for nothing else."""
        for column, each in asked.items():
            if not each.is_on_levels:
                self.values[each.name] = _numbers(candidates, column, each)
            elif candidates.roles[each.name] == "result":
                problem = f"{shown(each.name)} is a result, and cannot be fixed."
                raise InputError(f"{problem} Give it a range, or make it a goal.")
            elif each.level is not None:
                self.in_scope &= _has(table, column, each.level)
            for text in each.barred:
                self._barred |= _has(table, column, text)
        self.has_result = self.having(State.MEASURED, State.BELOW, State.ABOVE)
        within = [each.meets(self.values[each.name]) for each in self.known]
        self.allowed: Mask = np.all([self.in_scope, ~self._barred, *within], axis=0)
        """The rows within the limits on known columns."""

    def having(self, *states: State) -> Mask:
        """The rows in which any result is in one of these states."""
        return np.any([np.isin(each.states, states) for each in self.candidates.outcomes.values()], axis=0)

    @cached_property
    def feasible(self) -> Mask:
        """The results that are seen to be within every limit."""
        met = self.has_result & self.in_scope & ~self._barred
        for each in (each for each in self.criteria if each.has_range):
            met &= each.meets(self.values[each.name])
            if cells := self.candidates.outcomes.get(each.name):  # <5 may or may not be at most 3
                met &= (cells.states != State.BELOW) | ((cells.values <= each.high) & (each.low <= 0))
                met &= (cells.states != State.ABOVE) | ((cells.values >= each.low) & (each.high == np.inf))
        return met

    @cached_property
    def best_rows(self) -> Rows:
        """The feasible results that have every goal, and that no other such result beats."""
        rows = np.flatnonzero(self.feasible)
        utilities = np.column_stack([goal.utility(self.values[goal.name][rows]) for goal in self.goals])
        whole = ~np.isnan(utilities).any(axis=1)
        return rows[whole][pareto_front(utilities[whole])]

    @cached_property
    def open_rows(self) -> Rows:
        """The first blank row of each setting that may be offered, in the order of the settings."""
        candidates, settings = self.candidates, self.candidates.settings
        barred = settings[self.having(State.RUNNING, State.FAILED)]
        if not (is_open := ~candidates.tried & ~np.isin(settings, barred)).any():
            raise ExhaustedError(
                f"{candidates.table.name}: every row has something in "
                f"{' or '.join(map(shown, candidates.outcomes))}, so none is left to suggest. Add a row with "
                "blank results for each thing that could be tried, or name the file of such rows first."
            )
        for name in (each.name for each in self.known):
            problem = f"{shown(name)} is known for nearly every candidate but this one. Fill it in."
            candidates.table.refuse(is_open & np.isnan(self.values[name]), problem)
        if not len(rows := np.flatnonzero(is_open & self.allowed)):
            known = [*self.levels, *(each for each in self.known if each.has_range)]
            limits = "; ".join(f"{shown(each.name)} {replace(each, aim=None).describe()}" for each in known)
            raise ExhaustedError(f"no untried row is within the limits ({limits}). Widen them, or add rows.")
        return rows[np.unique(settings[rows], return_index=True)[1]]


def paths_of(source: Any) -> tuple[PathLike, ...]:
    """The files, if `source` is one or a list of them."""
    given = source if isinstance(source, list | tuple) else [source]
    return tuple(given) if all(isinstance(each, str | os.PathLike) for each in given) else ()


def read_sheet(source: Any, asked: Sequence[Criterion], ignore: Any, **dialect: Any) -> Sheet:
    names, id_column = [each.name for each in asked], dialect.pop("id_column", None)
    parts = [read_with_header(each, names, **dialect) for each in paths_of(source) or [source]]
    table, by_column = _stacked(*parts) if len(parts) > 1 else parts[0], dict[int, Criterion]()
    for criterion in asked:
        column = table.column(criterion.name, "a limit" if criterion.aim is None else "a goal")
        criterion = replace(criterion, name=title(table, column))
        by_column[column] = joined(by_column[column], criterion) if column in by_column else criterion
    measured = _measured(table, [column for column, each in by_column.items() if not each.is_on_levels])
    targets = [table.columns[c] if table.columns.count(table.columns[c]) == 1 else c + 1 for c in measured]
    read = partial(read_candidates, target=targets, ignore=ignore, id_column=id_column)
    candidates = read(table)
    for part, name in product(parts, (setting.name for setting in candidates.columns)):
        if part is not table and len(part) and part.find(name) is None:
            raise InputError(f"{part.name} lacks the setting {shown(name)}. Add it, or name it in `ignore=`.")
    if (copies := _copies(candidates, parts)).any():
        caution(f"{copies.sum():,} rows repeat the settings and results of an earlier file, and count once.")
        candidates = read(table.select(~copies))
    return Sheet(candidates, by_column)


def _measured(table: Table, columns: list[int]) -> list[int]:
    """The others, such as a price, are known beforehand: they are filled in the rows that await a result."""
    cells = {}
    for column in columns:
        try:
            cells[column] = read_results(table, column)
        except InputError:  # a setting may mix units, as in 30 min and 2 h
            if table.blank(column).any() or len(columns) == 1:
                raise
    awaiting = max((~each.tried for each in cells.values()), key=np.count_nonzero, default=np.zeros(1, bool))
    return [
        column
        for column, each in cells.items()
        if not awaiting.any()
        or (each.states[awaiting] == State.MEASURED).mean() < 0.9
        or (awaiting.mean() < 0.5 and is_named(each.name, "result"))
    ] or columns


def _copies(candidates: CandidateTable, parts: Sequence[Table]) -> Mask:
    """The tried rows that an earlier file has too, as when a plate's file was duplicated."""
    copies = np.zeros(len(candidates.table), dtype=bool)
    if len(parts) > 1 and len(rows := np.flatnonzero(candidates.tried)):
        cells = [(each.states, np.nan_to_num(each.values)) for each in candidates.outcomes.values()]
        keys = np.column_stack([candidates.settings[rows], *(each[rows] for pair in cells for each in pair)])
        _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        files = np.searchsorted(np.cumsum([len(part) for part in parts]), rows, side="right")
        copies[rows] = files > files[first[group.ravel()]]
    return copies


def _numbers(candidates: CandidateTable, column: int, criterion: Criterion) -> Values:
    """The column's values, in the unit of what is asked of it."""
    table, asked = candidates.table, criterion.unit
    if results := candidates.outcomes.get(criterion.name):
        values, units = _imputed(results), {results.unit} - {""}
        if not asked or units <= {asked}:
            return values
    else:
        cells = Cells(table, column)
        units = {found[1] for found in map(quantity, cells.sample) if found} - {""}
        values, factors = cells.numbers(), scales(units | ({asked} - {""}))
        has_figure = criterion.has_range or isinstance(criterion.aim, float)
        if not units or not has_figure or (not asked and len(units) == 1):
            return values
        if asked and factors:  # several units are read in their base unit, and one is left as it is
            values = values * (factors[min(units)] if len(units) == 1 else 1)
            levels, places = np.unique(values, return_inverse=True)
            return np.array([float(f"{level / factors[asked]:.13g}") for level in levels])[places]
    raise InputError(
        f"{table.name}: {table.label(column)} is in {' and '.join(map(shown, sorted(units)))}. Give its "
        f"goal or limit a unit to match, as in '2 {min(units)}'."
    )


def _imputed(results: Results) -> Values:
    """A bound counts as the mean of the measurements beyond it or, if there are none, as just beyond it."""
    values, exact = results.values.copy(), results.values[results.states == State.MEASURED]
    for state, side in ((State.BELOW, -1), (State.ABOVE, 1)):
        for bound in np.unique(results.values[results.states == state]):
            beyond = exact[side * exact > side * bound]
            guess = beyond.mean() if len(beyond) else bound and np.nextafter(bound, side * np.inf)
            values[(results.states == state) & (results.values == bound)] = guess
    return values


def _has(table: Table, column: int, level: str) -> Mask:
    texts = np.array([text.strip() for text in table.text(column)])
    if level not in texts and re.fullmatch(r"-?\d*\.?\d+", level) and table.is_numeric(column):
        found = read_results(table, column).values == float(level)
    else:
        found = texts == level
    if not found.any():
        raise InputError(
            f"{table.name}: no row has {shown(level)} in {table.label(column)}, as a limit asks. "
            f"It has {', '.join(map(shown, np.unique(texts)[:8]))}."
        )
    return np.asarray(found)


@dataclass
class _Stack(Table):
    """Its `lines` count the rows of all the parts, and an error names the part's own file and line."""

    parts: Sequence[Table] = ()

    def error(self, row: int, message: str) -> InputError:
        starts = np.cumsum([0, *map(len, self.parts)])
        part = int(starts.searchsorted(self.line(row), "right")) - 1
        return self.parts[part].error(self.line(row) - starts[part], message)


def _stacked(first: Table, *later: Table) -> Table:
    """The first table's columns and then any others. A column that a table lacks is blank in its rows."""
    parts = first, *later
    names, places = list(first.columns), [{column: column for column in range(len(first.columns))}]
    for part in later:
        places.append({i: column for i, name in enumerate(names) if (column := part.find(name)) is not None})
        for column in sorted(set(range(len(part.columns))) - set(places[-1].values())):
            places[-1][len(names)] = column
            names.append(part.columns[column])
    cells = [
        pa.chunked_array([_texts(part, place.get(i)) for part, place in zip(parts, places, strict=True)])
        for i in range(len(names))
    ]
    name = f"{first.name} with {later[0].name if len(later) == 1 else f'{len(later)} more files'}"
    stack = _Stack(name, names, True, cells, np.arange(sum(map(len, parts))), first.decimal, parts=parts)
    stack.facts = {"format": "parquet"}  # as there, no text is left to unescape
    stack.declared_roles, stack.declared_types = first.declared_roles, first.declared_types
    return stack


def _texts(table: Table, column: int | None) -> pa.Array:
    """A file with decimal commas may stand beside a workbook, so numbers are spelled one way."""
    if column is None:
        return pa.repeat("", len(table))
    texts = table.strings(column).combine_chunks()
    commas = [text for text in texts.unique().to_pylist() if "," in text and is_number(text)]
    if table.decimal or not commas or table.declared_types.get(column, "number") != "number":
        return texts
    rows = np.asarray(pc.is_in(texts, pa.array(commas)))
    numbers = pa.array(table.select(rows).numbers(column)).cast(pa.string())
    return pc.replace_with_mask(texts, rows, numbers)
