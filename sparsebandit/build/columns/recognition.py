"""The type of a column, and its cells as a column of that type. Nothing depends on the order of the rows."""

import re
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.build.columns.cells import MOST_LABELS, SECONDS, Cells, quantity, scales, seconds_since_1970
from sparsebandit.build.columns.column import AMINO_ACIDS, Categories, Column, Dates, Numbers, Sequences, Text
from sparsebandit.build.columns.molecules import look_like_smiles, read_molecules
from sparsebandit.tables.layout import key
from sparsebandit.tables.numbers import CODES, MISSING, SPREADSHEET_ERROR
from sparsebandit.tables.roles import DATE, FRACTION, differ_only_in_case, is_named

_YES, _NO = "(?i:yes|true|y|1)", "(?i:no|false|n|0)"
_LETTERED = r"\d+[A-Za-z]{1,2}"
_LABEL = r"\d+(?:[abcefijnopqrzABDE]|[ab][a-l])"  # with letters that are seldom a unit's symbol
# Each list is in ascending order. Words on one step are separated by a slash.
_SCALES = (
    "none/no/zero/off, trace, verylow, low/lo, medium/med/mid/middle/moderate/normal, high/hi, veryhigh",
    "tiny/xs, small/s, medium/m, large/big/l, huge/xl, xxl",
    "none, weak/mild/light, medium/moderate, strong/severe/heavy/harsh",
    "veryslow, slow, medium/normal, fast, veryfast",
    "short, medium, long",
    "cold, cool, ambient/rt/room, warm, hot",
    "verypoor, poor/bad, fair/average, good, verygood, excellent",
    "never, rarely, sometimes, often, always",
)


def recognise(cells: Cells) -> Column | str:
    """The column in its type, or else the reason why it says nothing of its rows."""
    if len(cells.texts) < 2:
        return "the same in every row" if len(cells.filled) else "empty"
    cells.refuse(cells.matches(SPREADSHEET_ERROR.pattern), "is a spreadsheet's error. Correct it.")
    kind, name = _type_of(cells), cells.table.columns[cells.column]
    may_be_ids = kind in ("number", "category", "text") and is_named(name, "index", "identifier", "counter")
    # A refractive index is named like an id, but has fractions.
    if may_be_ids and not cells.is_declared and cells.share(FRACTION) <= 0.5:
        certain = not is_named(name, "counter")
        if len(cells.filled) >= 0.9 * (~cells.blank).sum() or (certain and _is_free_text(cells)):
            return "ids"
        kind = "category" if certain else kind  # ids that recur are labels: their size means nothing
    column = _as_column(cells, kind)
    return column if len(column.levels) > 1 else "the same in every row"


def recognise_attribute(cells: Cells) -> Column | str:
    """As `recognise`, with allowance for what exports of records hold."""
    if len(cells.texts) > 1 and _type_of(cells) == "number":
        if not cells.is_declared and is_named(cells.name, "code") and cells.share(r"\d+(\.0)?") > 0.9:
            return _categories(cells)
        # Among numbers, a word such as unknown or inf is a blank, and 65+ is 65. A slip like 6O is refused.
        if cells.share(r".*\d.*") > 0.5:
            bare = pc.replace_substring_regex(cells.texts, r"^[<>≤≥]=?\s*|\+$", "")
            cells.respell(pc.if_else(cells.matches(r"\D*"), "", bare))
            vars(cells).pop("sample", None)
    found = recognise(cells)
    # Many labels that are made of parts, such as lists of tags, go by the parts.
    is_many = isinstance(found, Categories) and len(found.levels) > MOST_LABELS and not cells.is_declared
    if is_many and cells.share(r".*\pL.*[|;, ].*") > 0.5:
        found = _as_column(cells, "text")
    return "ids" if isinstance(found, Text) and not len(found.words[0]) else found


def _type_of(cells: Cells) -> str:
    """One of the types that can be declared, or `ordered` for words of a scale."""
    if declared := cells.table.declared_types.get(cells.column):
        return declared
    if _ranks(cells) is not None:
        return "ordered"
    if "smiles" in key(cells.name) or look_like_smiles(cells.sample):
        return "molecule"
    if _are_sequences(cells):
        return "sequence"
    if cells.are_all(DATE.pattern) and _seconds(cells) is not None:
        return "date"
    if cells.are_all(f"{_YES}|{_NO}") and not cells.are_all("[01]"):
        return "boolean"
    return _quantity_type(cells) or ("text" if _is_free_text(cells) and not cells.is_declared else "category")


def _as_column(cells: Cells, kind: str) -> Column:
    if kind == "category":
        return _categories(cells)
    if kind == "text":
        return Text(cells.name, cells.codes, cells.levels())
    if kind == "sequence":
        return _sequences(cells)
    if kind == "ordered":
        ranks, words = _ranks(cells) or [], cells.filled.to_pylist()
        values = np.array([np.nan] * (len(cells.texts) - len(words)) + ranks)[cells.codes]
        return Numbers.of(cells.name, values, tuple(dict(sorted(zip(ranks, words, strict=True))).values()))
    cells.blank_out(CODES | {"none"} if kind == "molecule" else CODES)
    if kind == "molecule":
        return read_molecules(cells)
    if kind == "boolean":
        cells.refuse(~cells.matches(f"{_YES}|{_NO}|"), "is neither yes nor no. Correct it.")
        cells.respell(pa.array(np.select([cells.matches(_YES), cells.matches(_NO)], ["yes", "no"], "")))
        return Categories(cells.name, cells.codes, cells.levels())
    if kind != "date":
        return Numbers.of(cells.name, cells.numbers())
    if (seconds := _seconds(cells)) is None:
        fits = cells.matches(f"{DATE.pattern}|")
        problem = "cannot be read as a date. Write the column's dates like 2025-03-31."
        cells.refuse(~cells.matches("") if fits.all() else ~fits, problem)
    return Dates.of(cells.name, np.asarray(seconds)[cells.codes])


def _as_category(cells: Cells) -> str:
    return f"`types={{{cells.name!r}: 'category'}}`"


def _seconds(cells: Cells) -> NDArray[np.float64] | None:
    missing = pc.is_in(cells.texts, pa.array(sorted(CODES)))
    return seconds_since_1970(pc.if_else(missing, "", cells.texts))


def _ranks(cells: Cells) -> list[int] | None:
    """The rank of each word, if all are in a declared order or belong to one of the usual scales."""
    if (declared := cells.table.facts.get("ordered", {}).get(cells.name)) is not None:
        rank_of = {str(word).strip(): rank for rank, word in enumerate(declared)}
        words = cells.filled.to_pylist()
        return [rank_of[word] for word in words] if rank_of.keys() >= set(words) else None
    if 3 <= len(cells.filled) <= MOST_LABELS:
        words = [key(word) for word in cells.filled.to_pylist()]
        for scale in _SCALES:
            rank_of = {word: rank for rank, step in enumerate(scale.split(", ")) for word in step.split("/")}
            if rank_of.keys() >= set(words):
                return np.unique([rank_of[word] for word in words], return_inverse=True)[1].tolist()
    return None


def _is_free_text(cells: Cells) -> bool:
    """Whether too few rows share a value for a result to say anything of another row."""
    count = len(cells.filled)
    return count == len(cells.codes) > 2 or (count > MOST_LABELS and cells.mostly_distinct)


def _usual_length(cells: Cells) -> int:
    return int(np.bincount([len(text) for text in cells.sample], minlength=1).argmax())


def _are_sequences(cells: Cells) -> bool:
    length, named = _usual_length(cells), is_named(cells.name, "sequence")
    even = cells.are_all(f".{{{min(length, 1000)}}}")
    letters = f"[{AMINO_ACIDS}UX*_-]+|(?i:[acgtun-]+)"
    if length == 1:  # the first letters of the alphabet are more often plain labels, and B gives them away
        return cells.are_all(f"[{AMINO_ACIDS}*_]") and cells.matches(f"[{AMINO_ACIDS}]").sum() >= 10
    if cells.are_all("[01]+"):
        return length > 2 and even and cells.share("0.*") > 0
    many = len(cells.filled) > MOST_LABELS
    return (
        cells.share(f"(?i:{letters})" if named or length >= 20 else letters) >= 0.9
        and (named or length >= 10 or many)  # DMF, THF and DCM spell peptides too
        and (even or many or length >= 1000 or cells.mostly_distinct)
    )


def _sequences(cells: Cells) -> Column:
    length = _usual_length(cells)
    cells.blank_out(frozenset(code for code in CODES if len(code) != length))
    lengths = np.asarray(pc.utf8_length(cells.texts))
    if (uneven := (lengths > 0) & (lengths != length)).any():
        problem = (
            f"has {lengths[uneven][0]} letters, where most have {length}. Sequences must be of equal length"
        )
        remedy = f"correct it, or align them with - for a gap. For words, pass {_as_category(cells)}."
        cells.refuse(uneven, f"{problem}: {remedy}")
    problem = "is not a sequence of letters, as the other cells are. Correct it."
    cells.refuse(~cells.matches(r"[A-Za-z01*_.-]*"), problem)
    cells.respell(pc.ascii_upper(cells.texts))
    return Sequences(cells.name, cells.codes, cells.levels().astype(f"S{length}"))


def _quantity_type(cells: Cells) -> str | None:
    if cells.are_all(_LETTERED) and cells.share(_LABEL) > 0:  # 1a and 3ab, as chemists number compounds
        return None
    units = {text: found[1] if (found := quantity(text)) else None for text in cells.sample}
    # An accountant's negative number is no word, and is refused where the numbers are read.
    units |= {text: "" for text in units if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", text)}
    words = [text for text, unit in units.items() if unit is None]
    stated = {unit for unit in units.values() if unit}
    if 2 * len(words) >= len(units):
        return None
    if words or (stated and not scales(stated)):
        if len(units) > MOST_LABELS:
            return "number" if 2 * max(Counter(units.values()).values()) > len(units) else None
        # A choice such as rt among temperatures recurs, and a slip such as 6O does not.
        usual = Counter(units.values()).most_common(1)[0][0]
        counts = dict(zip(cells.texts.to_pylist(), np.bincount(cells.codes), strict=True))
        if cells.mostly_distinct or sum(counts[text] for text in units if units[text] != usual) > 1:
            return None
    return "duration" if stated and all(unit.lower() in SECONDS for unit in stated) else "number"


def _categories(cells: Cells) -> Column:
    """Unless the type was declared, spellings that differ only in spaces or in capitals are one."""
    if cells.column not in cells.table.declared_types:
        texts = pc.replace_substring_regex(pc.utf8_normalize(cells.texts, "NFKC"), r"\s+", " ")
        cells.respell(pc.replace_substring_regex(texts, r"^(-?\d+)\.0$", r"\1"))
        spellings = defaultdict(list)
        for word in (words := cells.texts.to_pylist()):
            spellings[word.casefold().rstrip(".") or word].append(word)
        usual: dict[str, str] = {}
        counts = dict(zip(words, np.bincount(cells.codes), strict=True))
        for alike in (alike for alike in spellings.values() if len(alike) > 1 and MISSING.isdisjoint(alike)):
            alike.sort(key=counts.__getitem__)
            if differ_only_in_case(alike):
                usual |= dict.fromkeys(alike, alike[-1])
            elif len(words) <= MOST_LABELS:
                remedy = f"If so, spell them alike. If not, pass {_as_category(cells)}."
                cells.refuse(pc.equal(cells.texts, alike[0]), f"may be the same as {alike[-1]!r}. {remedy}")
        cells.respell(pa.array([usual.get(word, word) for word in words]))
    return Categories(cells.name, cells.codes, cells.levels())
