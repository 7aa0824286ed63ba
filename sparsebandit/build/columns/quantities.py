"""Cells that stand for a number: quantities with units, durations and dates."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.build.columns.cells import Cells
from sparsebandit.escaping import shown
from sparsebandit.formats.tables.numbers import is_number, split_unit

CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
SECONDS = {
    unit: seconds
    for seconds, units in (
        (1e-3, "ms"),
        (1, "s sec secs second seconds"),
        (60, "min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (604800, "wk week weeks"),
    )
    for unit in units.split()
}
_PREFIXES = {"p": 1e-12, "n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0, "k": 1e3}
_PREFIXED = re.compile(r"([pnμumck]?)((?:M|mol|g|L|l|m|Pa|bar|V|A|W|Hz)(?:/\w+)?)")
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y")


def unit_of(text: str) -> str | None:
    """It is empty for a bare number, and None for what is no quantity."""
    if quantity := split_unit(text):
        return quantity[1]
    return "" if is_number(text.replace(" ", "")) else None


def scales(units: Collection[str]) -> dict[str, float] | None:
    """What brings each unit to a common one, if there is one. A single unit stays as it is."""
    if len(units) < 2:
        return dict.fromkeys(units, 1.0)
    if all(unit.lower() in SECONDS for unit in units):
        return {unit: SECONDS[unit.lower()] for unit in units}
    parts = {unit: _PREFIXED.fullmatch(unicodedata.normalize("NFKC", unit)) for unit in units}
    if all(parts.values()) and len({part[2].replace("l", "L") for part in parts.values() if part}) == 1:
        return {unit: _PREFIXES[part[1]] for unit, part in parts.items() if part}
    return dict.fromkeys(units, 1.0) if len({re.sub(r"[\s°º]", "", unit) for unit in units}) == 1 else None


def numbers(cells: Cells) -> NDArray[np.float64]:
    """Each row's number. Times in several units, or written as 1:30:00, are in seconds."""
    remedy = "Correct it, or leave the cell blank."
    if not (worded := np.flatnonzero(cells.matches(r".*[^-+.,\deE].*"))).size:
        return _without_rounding_errors(cells.numbers(cells.texts, remedy))
    texts, units = cells.texts.to_pylist(), np.full(len(cells.texts), "", object)
    for level in worded:
        if clock := CLOCK.fullmatch(texts[level]):
            seconds = np.dot([float(part or 0) for part in clock.groups()], [86400, 3600, 60, 1])
            texts[level], units[level] = f"{seconds * 1e3:.0f}e-3", "s"
        elif quantity := split_unit(texts[level]):
            texts[level], units[level] = quantity
    values = cells.numbers(pa.array(texts), remedy)
    if (factors := scales(found := sorted(set(units) - {""}))) is None:
        raise cells.refuse(
            int(np.argmax(units == found[1])),
            f"is not in {shown(found[0])}, as other cells are. Write them in one unit.",
        )
    bare = (units == "")[cells.codes]
    if found and 2 * (bare & ~np.isnan(values)).sum() > (~np.isnan(values)).sum():
        raise cells.refuse(int(np.argmax(units != "")), f"is not a number, as the other cells are. {remedy}")
    if found:  # a number without the unit is plainly in it only if it lies among those that have it
        low, high = values[~bare].min(), values[~bare].max()
        odd = (
            bare
            & (np.abs(values) > 0)
            & ((values < low) | (values > high) | (len(set(factors.values())) > 1))
        )
        for row in np.flatnonzero(odd)[:1]:
            raise cells.refuse(cells.codes[row], f"has no unit, and others have {shown(found[0])}. Add it.")
    return _without_rounding_errors(values * np.array([factors.get(u, 1.0) for u in units])[cells.codes])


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
