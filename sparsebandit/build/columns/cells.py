"""A column's cells as distinct texts, and the numbers they stand for: quantities, durations and dates."""

import re
import unicodedata
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.escaping import shown
from sparsebandit.tables.numbers import CODES, MISSING, is_number, split_unit
from sparsebandit.tables.table import Table

MOST_LABELS = 20
"""More distinct values than this are not a short list of choices."""
_SAMPLE = 500
_REMEDY = "Correct it, or leave the cell blank."
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_TIMES = {
    1e-3: "ms",
    1: "s sec secs second seconds",
    60: "min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    604800: "wk week weeks",
}
SECONDS = {unit: seconds for seconds, units in _TIMES.items() for unit in units.split()}
_PREFIXES = {"p": 1e-12, "n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0, "k": 1e3}
_PREFIXED = re.compile(r"([pnμumck]?)((?:M|mol|g|L|l|m|Pa|bar|V|A|W|Hz)(?:/\w+)?)")
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y")


def title(table: Table, column: int) -> str:
    """Its name, unless it has none, or is a frame's index that shares its name with a column."""
    name = table.columns[column]
    return name if name and name not in table.columns[column + 1 :] else f"column {column + 1}"


class Cells:
    """A column as its distinct texts, in ascending order, and each row's place among them.

    Missing values are blank, except for codes such as `NA`, whose meaning depends on the column's type.
    """

    def __init__(self, table: Table, column: int) -> None:
        self.table, self.column = table, column
        self.name = title(table, column)
        encoded = pc.dictionary_encode(table.strings(column)).combine_chunks()
        self.texts, self.codes = pc.utf8_trim_whitespace(encoded.dictionary), encoded.indices.to_numpy()
        self.respell(pc.if_else(pc.is_in(self.texts, pa.array(sorted(MISSING - CODES))), "", self.texts))

    def blank_out(self, marks: frozenset[str]) -> None:
        if pc.any(marked := pc.is_in(self.texts, pa.array(sorted(marks), pa.string()))).as_py():
            self.respell(pc.if_else(marked, "", self.texts))

    def respell(self, texts: Any) -> None:
        """Replace each distinct text, and merge those that become equal."""
        ranks = pc.rank(texts, tiebreaker="dense").to_numpy().astype(np.int32) - 1
        self.texts, self.codes = texts.take(np.unique(ranks, return_index=True)[1]), ranks[self.codes]

    @property
    def filled(self) -> Any:
        return self.texts[1:] if len(self.texts) and self.texts[0].as_py() == "" else self.texts

    @cached_property
    def sample(self) -> list[str]:
        """Some of the texts that cannot stand for a missing value."""
        some = self.texts.take(np.arange(0, len(self.texts), 1 + len(self.texts) // _SAMPLE))
        return [text for text in some.to_pylist() if text not in MISSING]

    @property
    def blank(self) -> NDArray[np.bool_]:
        return self.codes < len(self.texts) - len(self.filled)

    @property
    def mostly_distinct(self) -> bool:
        return 2 * len(self.filled) > len(self.codes)

    @property
    def is_declared(self) -> bool:
        """Whether the user gave the column a type or a role, and so wants it used."""
        with_roles = [self.table.column(name, "`roles=`") for name in self.table.declared_roles]
        return self.column in (*self.table.declared_types, *with_roles)

    def among(self, rows: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The places of the texts that these rows hold."""
        return np.flatnonzero(np.bincount(self.codes[rows]))

    def levels(self) -> NDArray[Any]:
        return np.asarray(self.texts.to_numpy(zero_copy_only=False))

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        return np.asarray(pc.match_substring_regex(self.texts, f"^(?:{pattern})$"))

    def share(self, pattern: str) -> float:
        """Of the texts that are not missing, those that match."""
        given = ~np.asarray(pc.is_in(self.texts, pa.array(sorted(MISSING))))
        return float(self.matches(pattern)[given].sum() / max(1, given.sum()))

    def are_all(self, pattern: str) -> bool:
        """Whether `share` is 1. One text usually shows that it is not, which spares a pass over all."""
        first = pc.match_substring_regex(pa.array(self.sample[:1], pa.string()), f"^(?:{pattern})$")
        return not first.false_count and self.share(pattern) == 1

    def refuse(self, wrong: Any, problem: str) -> None:
        """Raise at the first row that has one of the texts that are marked as `wrong`."""
        for level in np.flatnonzero(wrong)[:1]:
            self.table.refuse(self.codes == level, problem, self.column)

    def numbers(self) -> NDArray[np.float64]:
        """Each row's number, or NaN. Times in several units, or written as 1:30:00, are in seconds."""
        if not (worded := np.flatnonzero(self.matches(r".*[^-+.,\deE].*"))).size:
            return _without_rounding_errors(self._parsed(self.texts))
        texts, units = self.texts.to_pylist(), np.full(len(self.texts), "", object)
        for level in worded:
            texts[level], units[level] = quantity(texts[level]) or (texts[level], "")
        values, bare = self._parsed(pa.array(texts)), (units == "")[self.codes]
        if not (found := sorted(set(units) - {""})):
            return _without_rounding_errors(values)
        if not (factors := scales(found)):
            problem = f"is not in {shown(found[0])}, as other cells are. Write them in one unit."
            self.refuse(units == found[1], problem)
        if 2 * (bare & ~np.isnan(values)).sum() > (~np.isnan(values)).sum():
            self.refuse(units != "", f"is not a number, as the other cells are. {_REMEDY}")
        # A number without the unit is plainly in it only if it lies among those that have it.
        unclear = (values < values[~bare].min()) | (values > values[~bare].max())
        unclear = bare & (np.abs(values) > 0) & (unclear | (len(set(factors.values())) > 1))
        self.table.refuse(unclear, f"has no unit, and others have {shown(found[0])}. Add it.", self.column)
        return _without_rounding_errors(values * np.array([factors.get(u, 1.0) for u in units])[self.codes])

    def _parsed(self, texts: Any) -> NDArray[np.float64]:
        """By the table's own rules, if the distinct texts are spelled as in `texts`."""
        is_text = self.table.cells[self.column].type == pa.string()
        table = self.table.with_cells({self.column: texts.take(self.codes)}) if is_text else self.table
        return table.numbers(self.column, blank=True, remedy=_REMEDY)


def quantity(text: str) -> tuple[str, str] | None:
    """A cell's number and unit, which is empty for a bare number. None for what is no quantity."""
    if clock := _CLOCK.fullmatch(text):
        seconds = np.dot([float(part or 0) for part in clock.groups()], [86400, 3600, 60, 1])
        return f"{seconds * 1e3:.0f}e-3", "s"
    return split_unit(text) or ((text, "") if is_number(text.replace(" ", "")) else None)


def scales(units: Collection[str]) -> dict[str, float]:
    """What brings each unit to a common one; empty if there is none. A single unit stays as it is."""
    if len(units) < 2:
        return dict.fromkeys(units, 1.0)
    if all(unit.lower() in SECONDS for unit in units):
        return {unit: SECONDS[unit.lower()] for unit in units}
    parts = {unit: _PREFIXED.fullmatch(unicodedata.normalize("NFKC", unit)) for unit in units}
    if all(parts.values()) and len({part[2].replace("l", "L") for part in parts.values() if part}) == 1:
        return {unit: _PREFIXES[part[1]] for unit, part in parts.items() if part}
    return dict.fromkeys(units, 1.0) if len({re.sub(r"[\s°º]", "", unit) for unit in units}) == 1 else {}


def _without_rounding_errors(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """0.30000000000000004 is 0.3, as is its image in single precision, and 5e-17 among tenths is 0."""
    levels, codes = np.unique(values, return_inverse=True)
    sizes = np.unique(np.abs(levels[np.abs(levels) > 0]))
    for gap in np.flatnonzero((sizes[:-1] < 1e-14 * sizes[-1:]) & (sizes[:-1] < 1e-11 * sizes[1:]))[-1:]:
        levels[np.abs(levels) <= sizes[gap]] *= sizes[gap] >= 1e-12
    fractions = np.flatnonzero(levels % 1 > 0)
    if len(fractions) < 100_000:  # more are measurements, and no levels that anyone types twice
        levels[fractions] = [float(f"{value:.13g}") for value in levels[fractions]]
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        stored = np.unique(codes[(single == values) & (values % 1 > 0)])
        short = single[np.unique(codes, return_index=True)[1][stored]].astype(str).astype(np.float64)
        levels[stored] = np.where(np.isin(short, levels), short, levels[stored])
    return levels[codes]


def seconds_since_1970(texts: Any) -> NDArray[np.float64] | None:
    """NaN for a blank. None if one is no date, or if the day cannot be told from the month."""
    clock = r"(?:[T ,]+(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:\.\d+)?))? ?(?P<half>(?i:[ap]m)?).*)?"
    parts = pc.extract_regex(texts, rf"(?s)^(?P<day>.*?){clock}$")
    days = pc.replace_substring_regex(parts.field("day"), r"^(\d\d?/\d\d?/)(\d\d)$", r"\120\2")
    days, given = pc.replace_substring_regex(days, r"[-/., ]+", " "), np.asarray(pc.not_equal(texts, ""))
    readings = []
    for layout in _DAYS[:2] if pc.any(pc.match_substring(parts.field("day"), ".")).as_py() else _DAYS:
        parsed = pc.strptime(days, layout, "s", error_is_null=True).cast(pa.int64())
        if parsed.null_count == (~given).sum():
            readings.append(np.asarray(parsed, np.float64))
    if len({np.argsort(reading, kind="stable").tobytes() for reading in readings}) != 1:
        return None
    hours, minutes, seconds = (
        np.asarray(pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.float64())) for name in "hms"
    )
    half = np.asarray(pc.utf8_lower(parts.field("half")))
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "pm"))
    return np.asarray(readings[0] + 3600 * hours + 60 * minutes + seconds)
