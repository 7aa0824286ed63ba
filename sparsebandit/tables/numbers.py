"""Arrow arrays of text to numbers."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.tables.cells import in_threads, raw

_NUMBER = re.compile(
    r"[-+−\u2013]?(?:(?:\d[\d.,\xa0\u202f']*|[.,]\d+)(?:[eE][-+]?\d+)?%?|nan|inf|infinity)", re.I
)
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0", "y": "1", "n": "0"}
CODES = frozenset({"NA", "na", "None", "null", "-", "?", "."})
"""The spellings of a missing value that, in a column of words, may be a word like any other."""
MISSING = CODES | {"", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "NULL", "\\N", "<NA>", "\u2013", "\u2014"}
"""How people, R, pandas, databases and spreadsheets write a missing value."""
UNCOMPUTED = "\0"
"""The cell of a workbook's formula that has no stored value. No file's text holds this character."""
SPREADSHEET_ERROR = re.compile(r"#(?:REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")
_QUANTITY = re.compile(
    r"([$€£¥]?)\s*([-+−\u2013]?[\d.,]*\d(?:[eE][-+]?\d+)?)\s*((?:[^\d\s.,+\\-][^\d\\]{0,9})?)"
)
WHOLE = r"^-?(?:(?:0|[1-9]\d{0,14})(?:[.,]00?)?|\d(?:\.\d{1,3}|\.\d{18})?e\+(?:0\d|1[0-4]))$"
"""How a whole number may be saved and stay exact: `7`, pandas's `7.0`, R's `1e+05`, or NumPy's 19 digits."""
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d*)?"),
}
_PLAIN = {
    mark: re.compile(rf"[-+]?(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf|infinity)", re.A)
    for mark in ".,"
}


class NotANumber(Exception):
    """Arguments: the row, and what to say after the cell's text."""


def is_number(text: str) -> bool:
    """Whether a cell looks like a number, in any of the usual spellings."""
    return len(text) < 400 and _NUMBER.fullmatch(text.replace("．", ".")) is not None


def split_unit(text: str) -> tuple[str, str] | None:
    """The number and the unit of a cell such as `90 °C`, `45%`, `$12` or `7`."""
    found = _QUANTITY.fullmatch(text) if len(text) < 400 else None
    return (found[2], found[1] + found[3]) if found else None


def _cast(chunk: Any, kind: Any) -> Any:
    try:
        pc.cast(chunk[:16], kind)  # a cast that fails is slow, so fail on a few cells where possible
        return pc.cast(chunk, kind).to_numpy()
    except pa.ArrowInvalid:
        return None


def _plain_part(chunk: Any) -> Any:
    """None unless each cell is an int64 in its one plain spelling: not `007`, `+7`, `-0` or `0x7`."""
    if (part := _cast(chunk, pa.int64())) is None:
        return None
    bounds, data = raw(chunk)
    first = data.take(bounds[:-1])
    doubtful = np.flatnonzero(first <= ord("0"))
    starts, signed = bounds[doubtful], first[doubtful] == ord("-")
    return None if ((data[starts + signed] <= ord("0")) & (bounds[doubtful + 1] - starts > 1)).any() else part


def _gather(convert: Callable[[Any], Any], strings: Any, dtype: type) -> NDArray[Any] | None:
    """The converted chunks end to end, or None as soon as one of them gives None."""
    values: NDArray[Any] = np.empty(len(strings), dtype=dtype)
    done = 0
    for part in in_threads(convert, strings.chunks):
        if part is None:
            return None
        values[done : done + len(part)] = part
        done += len(part)
    return values


def whole_numbers(strings: Any) -> NDArray[np.int64] | None:
    """The values, if every cell is a plain int64, or all are spelled as `WHOLE` allows."""
    if (values := _gather(_plain_part, strings, np.int64)) is not None:
        return values
    if not all(pc.all(pc.match_substring_regex(part, WHOLE)).as_py() for part in (strings[:16], strings)):
        return None
    floats = np.asarray(pc.replace_substring(strings, ",", ".").cast(pa.float64()))
    return None if (floats % 1).any() else floats.astype(np.int64)


def _decimal_mark(spellings: list[str], likely: str | None) -> str | None:
    """None if the commas could as well mark thousands as decimals."""
    with_comma = [text for text in spellings if "," in text and is_number(text)]
    points = sum("." in text and not _GROUPED[","].fullmatch(text) for text in spellings)
    for text in with_comma:
        if not _EITHER_WAY.fullmatch(text):
            # A column with both marks is an error either way, and the rarer mark should get the blame.
            return "." if _GROUPED["."].fullmatch(text) or points > len(with_comma) else ","
    return "." if points or not with_comma else likely


def _spelled(strings: Any, decimal: str | None, likely: str | None) -> NDArray[np.float64]:
    """Read each distinct spelling once, the slow way."""
    encoded = pc.dictionary_encode(strings).combine_chunks()
    codes = encoded.indices.to_numpy()
    written = ["" if text.strip() in MISSING else text[:400] for text in encoded.dictionary.to_pylist()]
    written = [unicodedata.normalize("NFKC", text).strip().lower() for text in written]
    spellings = [re.sub(r"(?<=\d) ?%$", "", re.sub("[−\u2013]", "-", text)) for text in written]
    mark = decimal or _decimal_mark(spellings, likely)
    # Points beside decimal commas are thousands only if the user says so, or a cell such as 1.234,5 shows it.
    grouping = mark != "," or decimal or any("." in text and "," in text for text in spellings)
    values, point = np.full(len(spellings), np.nan), mark or "."

    def refuse(bad: Any, problem: str) -> None:
        if np.any(bad):
            raise NotANumber(int(np.argmax(np.asarray(bad)[codes])), problem)

    if mark is None:
        problem = "could have a decimal or a thousands comma. Pass `decimal='comma'` or `decimal='point'`."
        refuse(["," in text and is_number(text) for text in spellings], problem)
    for code, text in enumerate(spellings):
        text = TRUTHS.get(text, text)
        if _GROUPED[point].fullmatch(text) and (grouping or "." not in text):
            text = re.sub(rf"[^-+\d{point}]", "", text)
        if _PLAIN[point].fullmatch(text):
            values[code] = float(text.replace(",", "."))
        elif text:
            beside = f" with a decimal {'comma' if point == ',' else 'point'}" if is_number(text) else ""
            advice = " If its points mark thousands, pass `decimal='comma'`."
            advice *= bool(_GROUPED[","].fullmatch(text))
            refuse(np.arange(len(values)) == code, f"is not a number{beside}.{advice}")
    if (percent := np.array([text.endswith("%") for text in written], dtype=bool)).any():
        refuse(may_be_fractions(values, ~percent), "is no percentage, as other cells are.")
    if not np.isin(values[~np.isnan(values)], (0, 1)).all():  # among amounts, `no` may mean not done
        refuse([text in TRUTHS for text in spellings], "is not a number, as the other cells are.")
    return values[codes]


def may_be_fractions(values: NDArray[np.float64], bare: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Beside 45%, a `bare` 50 is a percentage too, but 0.5 may be either."""
    bare = bare & (np.abs(values) > 0)
    return np.asarray(bare & ((np.abs(values) < 1) | (values[bare] == 1).all()))


def _check_points(strings: Any) -> None:
    """Where decimal commas are likely, refuse a column whose every point could mark thousands."""
    dotted = pc.match_substring(strings, ".")
    either = pc.match_substring_regex(strings.filter(dotted), r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
    if pc.all(either).as_py() and not pc.any(pc.match_substring_regex(strings, r"^[-+]?\d{4}")).as_py():
        problem = "could have a decimal or a thousands point. Pass `decimal='point'` or `decimal='comma'`."
        raise NotANumber(pc.index(dotted, True).as_py(), problem)


def _float_part(chunk: Any) -> Any:
    blank = np.diff(raw(chunk)[0]) == 0
    return _cast(pc.if_else(blank, "nan", chunk) if blank.any() else chunk, pa.float64())


def to_floats(strings: Any, decimal: str | None, likely: str | None) -> NDArray[np.float64]:
    """45% is 45, and a missing value NaN. `decimal` is the user's mark; else `likely` settles `1,234`."""
    if strings.type != pa.string():
        return np.asarray(strings).astype(np.float64)
    if likely and not decimal:
        _check_points(strings)
    values = None if decimal == "," and len(strings) else _gather(_float_part, strings, np.float64)
    return _spelled(strings, decimal, likely) if values is None else values
