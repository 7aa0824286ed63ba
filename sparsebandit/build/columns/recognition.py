"""The type of a column, and its cells as a column of that type. Nothing depends on the order of the rows."""

import re
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.build.columns import molecules, quantities
from sparsebandit.build.columns.categories import Categories
from sparsebandit.build.columns.cells import MOST_LABELS, Cells
from sparsebandit.build.columns.column import Column
from sparsebandit.build.columns.dates import Dates
from sparsebandit.build.columns.numbers import Numbers, ranks_of_words
from sparsebandit.build.columns.sequences import AMINO_ACIDS, Sequences
from sparsebandit.build.columns.text import Text
from sparsebandit.errors import InputError
from sparsebandit.formats.tables.header import key
from sparsebandit.formats.tables.numbers import CODES, MISSING, SPREADSHEET_ERROR
from sparsebandit.formats.tables.roles import DATE, FRACTION, is_named
from sparsebandit.formats.tables.spellings import differ_only_in_case
from sparsebandit.progress import caution

_BOOLEANS = {
    "yes": "yes",
    "true": "yes",
    "y": "yes",
    "1": "yes",
    "no": "no",
    "false": "no",
    "n": "no",
    "0": "no",
}
_LETTERED = r"\d+[A-Za-z]{1,2}"
_LABEL = r"\d+(?:[abcefijnopqrzABDE]|[ab][a-l])"  # with letters that are seldom a unit's symbol


def recognise(cells: Cells) -> Column | str:
    """The column in its type, or else the reason why it says nothing of its rows."""
    if len(cells.texts) < 2:
        return "the same in every row" if len(cells.filled) else "empty"
    for level in np.flatnonzero(cells.matches(SPREADSHEET_ERROR.pattern))[:1]:
        raise cells.refuse(level, "is a spreadsheet's error. Correct it.")
    kind, name = type_of(cells), cells.table.columns[cells.column]
    # A refractive index is named like an id, but has fractions.
    if (
        kind in ("number", "category", "text")
        and not is_declared(cells)
        and is_named(name, "index", "identifier", "counter")
        and cells.share(FRACTION) <= 0.5
    ):
        certain = not is_named(name, "counter")
        if len(cells.filled) >= 0.9 * (~cells.blank).sum() or (certain and _is_free_text(cells)):
            return "ids"
        kind = "category" if certain else kind  # ids that recur are labels: their size means nothing
    column = as_column(cells, kind)
    return column if len(column.levels) > 1 else "the same in every row"


def is_declared(cells: Cells) -> bool:
    """Whether the user gave the column a type or a role, and so wants it used."""
    table = cells.table
    return cells.column in (
        *table.declared_types,
        *(table.column(c, "`roles=`") for c in table.declared_roles),
    )


def type_of(cells: Cells) -> str:
    """One of the types that can be declared, or `ordered` for words of a scale."""
    if declared := cells.table.declared_types.get(cells.column):
        return declared
    if _ranks(cells) is not None:
        return "ordered"
    if "smiles" in key(cells.name) or molecules.look_like_smiles(cells.sample):
        return "molecule"
    if _are_sequences(cells):
        return "sequence"
    if cells.share(DATE.pattern) == 1 and _seconds(cells) is not None:
        return "date"
    if cells.share(f"(?i:{'|'.join(_BOOLEANS)})") == 1 and cells.share("[01]") < 1:
        return "boolean"
    return _quantity_type(cells) or (
        "text" if _is_free_text(cells) and not is_declared(cells) else "category"
    )


def as_column(cells: Cells, kind: str) -> Column:
    if kind == "category":
        return _categories(cells)
    if kind == "text":
        return Text(cells.name, cells.codes, cells.levels())
    if kind == "sequence":
        return _sequences(cells)
    if kind == "ordered":
        ranks, words = _ranks(cells) or [], cells.filled.to_pylist()
        values = np.array([np.nan] * (len(cells.texts) - len(words)) + ranks)[cells.codes]
        labels = dict(sorted(zip(ranks, words, strict=True)))
        return Numbers(cells.name, *_coded(values), tuple(labels.values()))
    cells.blank_out(CODES | {"none"} if kind == "molecule" else CODES)
    if kind == "molecule":
        return _molecules(cells)
    if kind == "boolean":
        for level in np.flatnonzero(~cells.matches(f"(?i:{'|'.join(_BOOLEANS)}|)"))[:1]:
            raise cells.refuse(level, "is neither yes nor no. Correct it.")
        cells.respell(pa.array([_BOOLEANS.get(word.lower(), "") for word in cells.texts.to_pylist()]))
        return Categories(cells.name, cells.codes, cells.levels())
    if kind != "date":
        return Numbers(cells.name, *_coded(quantities.numbers(cells)))
    if (seconds := _seconds(cells)) is None:
        level = int(np.argmin(cells.matches(f"{DATE.pattern}|")))
        raise cells.refuse(level, "cannot be read as a date. Write the column's dates like 2025-03-31.")
    return Dates(cells.name, *_coded(seconds[cells.codes]))


def _as_category(cells: Cells) -> str:
    return f"`types={{{cells.name!r}: 'category'}}`"


def _coded(values: NDArray[np.float64]) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    levels, codes = np.unique(values + 0.0, return_inverse=True)
    return codes.astype(np.int32), levels


def _seconds(cells: Cells) -> NDArray[np.float64] | None:
    missing = pc.is_in(cells.texts, pa.array(sorted(CODES)))
    return quantities.seconds_since_1970(pc.if_else(missing, "", cells.texts))


def _ranks(cells: Cells) -> list[int] | None:
    declared = cells.table.facts.get("ordered", {}).get(cells.name)
    if declared is None and not 3 <= len(cells.filled) <= MOST_LABELS:
        return None
    words = cells.filled.to_pylist()
    if declared is None:
        return ranks_of_words([key(word) for word in words])
    rank_of = {str(word).strip(): rank for rank, word in enumerate(declared)}
    return [rank_of[word] for word in words] if rank_of.keys() >= set(words) else None


def _molecules(cells: Cells) -> Column:
    if molecules.have_rdkit():
        return molecules.read_molecules(cells)
    said = f"{cells.table.name}: {cells.table.label(cells.column)} holds SMILES"
    if len(cells.texts) > molecules.FEW_MOLECULES or _mostly_distinct(cells):
        raise InputError(f"{said}, which cannot be read without RDKit. {molecules.INSTALL}")
    caution(f"{said}, which count as plain categories without RDKit. {molecules.INSTALL}")
    return Categories(cells.name, cells.codes, cells.levels())


def _mostly_distinct(cells: Cells) -> bool:
    return 2 * len(cells.filled) > len(cells.codes)


def _is_free_text(cells: Cells) -> bool:
    """Whether too few rows share a value for a result to say anything of another row."""
    count = len(cells.filled)
    return count == len(cells.codes) > 2 or (count > MOST_LABELS and _mostly_distinct(cells))


def _usual_length(cells: Cells) -> int:
    return int(np.bincount([len(text) for text in cells.sample], minlength=1).argmax())


def _are_sequences(cells: Cells) -> bool:
    length, named = _usual_length(cells), is_named(cells.name, "sequence")
    even = cells.share(f".{{{min(length, 1000)}}}") == 1
    letters = f"[{AMINO_ACIDS}UX*_-]+|(?i:[acgtun-]+)"
    if length == 1:  # the first letters of the alphabet are more often plain labels, and B gives them away
        return cells.share(f"[{AMINO_ACIDS}*_]") == 1 and cells.matches(f"[{AMINO_ACIDS}]").sum() >= 10
    if cells.share("[01]+") == 1:
        return length > 2 and even and cells.share("0.*") > 0
    many = len(cells.filled) > MOST_LABELS
    return (
        cells.share(f"(?i:{letters})" if named or length >= 20 else letters) >= 0.9
        and (named or length >= 10 or many)  # DMF, THF and DCM spell peptides too
        and (even or many or length >= 1000 or _mostly_distinct(cells))
    )


def _sequences(cells: Cells) -> Column:
    length = _usual_length(cells)
    cells.blank_out(frozenset(code for code in CODES if len(code) != length))
    lengths = np.asarray(pc.utf8_length(cells.texts))
    for level in np.flatnonzero((lengths > 0) & (lengths != length))[:1]:
        raise cells.refuse(
            level,
            f"has {lengths[level]} letters, where most have {length}. Sequences must be of equal length: "
            f"correct it, or align them with - for a gap. For words, pass {_as_category(cells)}.",
        )
    for level in np.flatnonzero(~cells.matches(r"[A-Za-z01*_.-]*"))[:1]:
        raise cells.refuse(level, "is not a sequence of letters, as the other cells are. Correct it.")
    cells.respell(pc.ascii_upper(cells.texts))
    return Sequences(cells.name, cells.codes, cells.levels().astype(f"S{length}"))


def _quantity_type(cells: Cells) -> str | None:
    if cells.share(_LETTERED) == 1 and cells.share(_LABEL) > 0:  # 1a and 3ab, as chemists number compounds
        return None
    units = {t: "s" if quantities.CLOCK.fullmatch(t) else quantities.unit_of(t) for t in cells.sample}
    # An accountant's negative number is no word, and is refused where the numbers are read.
    units |= {text: "" for text in units if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", text)}
    words = [text for text, unit in units.items() if unit is None]
    stated = {unit for unit in units.values() if unit}
    if 2 * len(words) >= len(units):
        return None
    if words or quantities.scales(stated) is None:
        if len(units) > MOST_LABELS:
            return "number" if 2 * max(Counter(units.values()).values()) > len(units) else None
        # A choice such as rt among temperatures recurs, and a slip such as 6O does not.
        usual = Counter(units.values()).most_common(1)[0][0]
        counts = dict(zip(cells.texts.to_pylist(), np.bincount(cells.codes), strict=True))
        if _mostly_distinct(cells) or sum(counts[text] for text in units if units[text] != usual) > 1:
            return None
    return "duration" if stated and all(unit.lower() in quantities.SECONDS for unit in stated) else "number"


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
                raise cells.refuse(
                    words.index(alike[0]),
                    f"may be the same as {alike[-1]!r}. If so, spell them alike. If not, pass "
                    f"{_as_category(cells)}.",
                )
        cells.respell(pa.array([usual.get(word, word) for word in words]))
    return Categories(cells.name, cells.codes, cells.levels())
