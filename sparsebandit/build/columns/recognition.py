"""Decides what kind of column some cells are. No decision depends on the order of the rows."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.build.columns import molecules
from sparsebandit.build.columns.categories import Categories
from sparsebandit.build.columns.cells import MOST_LABELS, Cells
from sparsebandit.build.columns.column import Column
from sparsebandit.build.columns.numbers import Numbers, ranks_of_words
from sparsebandit.build.columns.sequences import AMINO_ACIDS, Sequences
from sparsebandit.errors import InputError
from sparsebandit.formats.source import shown
from sparsebandit.formats.tables.header import key
from sparsebandit.formats.tables.table import Table
from sparsebandit.progress import caution

RUNNING_NUMBERS = "running numbers"
_SPREADSHEET_ERROR = re.compile(r"#(REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")
_TRUTHS = {"yes": "yes", "true": "yes", "y": "yes", "no": "no", "false": "no", "n": "no"}
_ID_NAME = re.compile(r"|unnamed: \d+(\.\d+)?|\.\.\.1|level_0|#|(.*[\W_])?u{0,2}id|entry|node", re.I)
_COUNTER_NAME = re.compile(
    r"(.*[\W_])?(index|idx|entry|row|no|nr|number|name|order|rank|serial)\.?|run|trial|exp(eriment)?|sample",
    re.I,
)


def recognise(cells: Cells) -> Column | str:
    """The column as one of the kinds, or else the reason to leave it out."""
    if len(cells.texts) == 1:
        return "the same in every row" if len(cells.filled) else "empty"
    for level in np.flatnonzero(cells.matches(_SPREADSHEET_ERROR.pattern))[:1]:
        raise cells.refuse(level, "is a spreadsheet's error. Correct it.")
    kinds: list[Callable[[Cells], Column | str | None]]
    kinds = [_ordered_levels, _molecules, _named_ids, _sequences, _numbers, _categories]
    found = next(found for kind in kinds if (found := kind(cells)) is not None)
    return found if isinstance(found, str) or len(found.levels) > 1 else "the same in every row"


def _as_numbers(name: str, values: NDArray[np.float64], labels: tuple[str, ...] = ()) -> Numbers:
    levels, codes = np.unique(values + 0.0, return_inverse=True)
    return Numbers(name, codes.astype(np.int32), levels, labels)


def _ordered_levels(cells: Cells) -> Column | None:
    declared = cells.table.facts.get("ordered", {}).get(cells.name)
    if declared is None and not 3 <= len(cells.filled) <= MOST_LABELS:
        return None
    words = cells.filled.to_pylist()
    if declared is None:
        ranks = ranks_of_words([key(word) for word in words])
    else:
        rank_of = {str(word).strip(): rank for rank, word in enumerate(declared)}
        ranks = [rank_of[word] for word in words] if rank_of.keys() >= set(words) else None
    if ranks is None:
        return None
    values = np.array([np.nan] * (len(cells.texts) - len(words)) + ranks, dtype=np.float64)
    labels = dict(sorted(zip(ranks, words, strict=True)))
    return _as_numbers(cells.name, values[cells.codes], tuple(labels.values()))


def _molecules(cells: Cells) -> Column | None:
    if "smiles" not in key(cells.name) and not molecules.look_like_smiles(cells.sample):
        return None
    if molecules.have_rdkit():
        cells.respell(pc.if_else(cells.matches("(?i:none)|-"), "", cells.texts))
        return molecules.read_molecules(cells)
    said = f"{cells.table.name}: {cells.table.label(cells.column)} holds SMILES"
    if len(cells.texts) > molecules.FEW_MOLECULES or 2 * len(cells.texts) > len(cells.codes):
        raise InputError(f"{said}, which cannot be read without RDKit. {molecules.INSTALL}")
    caution(f"{said}, which count as plain categories without RDKit. {molecules.INSTALL}")
    return Categories(cells.name, cells.codes, cells.levels())


def _mostly_distinct(cells: Cells) -> bool:
    return 2 * len(cells.filled) > len(cells.codes)


def _is_free_text(cells: Cells) -> bool:
    """Whether too few rows share a value for a result to say anything of another row."""
    count = len(cells.filled)
    return count == len(cells.codes) > 2 or (count > MOST_LABELS and _mostly_distinct(cells))


def _named_ids(cells: Cells) -> Column | str | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cells.table.columns[cells.column])
    certain = _ID_NAME.fullmatch(words)
    # A refractive index is named like an id, but has fractions.
    if (
        not (certain or _COUNTER_NAME.fullmatch(words))
        or cells.share(r"[-+]?\d*[.,]\d*[1-9]\d*([eE].*)?") > 0.5
    ):
        return None
    if len(cells.filled) >= 0.9 * (~cells.blank).sum() or (certain and _is_free_text(cells)):
        return "ids"
    # Ids that recur, as a ligand's does, are labels: their size means nothing.
    return Categories(cells.name, cells.codes, cells.levels()) if certain else None


def _sequences(cells: Cells) -> Column | None:
    lengths = np.asarray(pc.utf8_length(cells.texts))
    length = int(np.bincount(lengths[lengths > 0]).argmax())
    named = re.search(r"seq|variant|genotype|peptide|combo|protein|[dr]na$", key(cells.name)) is not None
    letters = f"[{AMINO_ACIDS}UX*_-]+|(?i:[acgtun-]+)"
    if length == 1:
        fits = cells.matches(f"[{AMINO_ACIDS}*_-]|")
        # The first letters of the alphabet are more often plain labels, and B gives them away.
        if not fits.all() or cells.share(f"[{AMINO_ACIDS}]") * len(cells.filled) < 10:
            return None
    elif cells.share("[01]+") == 1:
        if length < 3 or cells.share("0.*") == 0 or (lengths[lengths > 0] != length).any():
            return None
    elif cells.share(f"(?i:{letters})" if named or length >= 20 else letters) < 0.9:
        return None
    elif not (named or length >= 10 or len(cells.filled) > MOST_LABELS):
        return None  # DMF, THF and DCM spell peptides too
    elif (odd := np.flatnonzero((lengths > 0) & (lengths != length))).size:
        if not _mostly_distinct(cells) and len(cells.filled) <= MOST_LABELS:
            return None
        raise cells.refuse(
            odd[0],
            f"has {lengths[odd[0]]} letters, where most have {length}. Sequences must be of equal length: "
            "correct it, or align them with - for a gap.",
        )
    for level in np.flatnonzero(~cells.matches(r"[A-Za-z01*_.-]*"))[:1]:
        raise cells.refuse(level, "is not a sequence of letters, as the other cells are. Correct it.")
    cells.respell(pc.ascii_upper(cells.texts))
    return Sequences(cells.name, cells.codes, cells.levels().astype(f"S{length}"))


def _warn_of_lost_order(cells: Cells, units: dict[str, str | None]) -> None:
    """For a column of text in which at least half the values are numbers, with or without a unit."""
    quantities = {unit: text for text, unit in units.items() if unit is not None}
    words = [text for text, unit in units.items() if unit is None]
    if 2 * len(words) > len(units) or len(units) < 3:  # two values have no order to lose
        return
    cause = (
        f"has {shown(words[0])} among its numbers"
        if words
        else f"mixes units, as in {' and '.join(map(shown, list(quantities.values())[:2]))}"
    )
    caution(
        f"{cells.table.name}: {cells.table.label(cells.column)} {cause}, so its values count as text, with "
        "no order. To keep their order, write them all as numbers in one unit."
    )


def _numbers(cells: Cells) -> Column | str | None:
    if cells.are_lettered_labels():
        if len(set(cells.units().values())) == 1:
            caution(
                f"{cells.table.name}: values such as {shown(cells.sample[0])} in "
                f"{cells.table.label(cells.column)} count as labels, with no order. If the letter is a unit, "
                "put a space before it."
            )
        return None
    if not cells.drop_unit():
        units = cells.units()
        words = [text for text, unit in units.items() if unit != ""]
        if 2 * len(words) >= len(units):
            _warn_of_lost_order(cells, units)
            return None
        if words and len(cells.filled) <= MOST_LABELS:
            _warn_of_lost_order(cells, units)
            return Categories(cells.name, cells.codes, cells.levels())
    column = _as_numbers(cells.name, cells.numbers("Correct it, or leave the cell blank."))
    values = column.levels
    if len(values) == len(cells.codes) > 2 and (np.diff(values) == 1).all() and values[0] % 1 == 0:
        return RUNNING_NUMBERS
    return column


def as_plain_numbers(table: Table, column: int) -> Column:
    """For running numbers that are all a table has, and so must be the setting that is varied."""
    return _as_numbers(table.columns[column], table.numbers(column))


def _categories(cells: Cells) -> Column | str:
    cells.respell(pc.utf8_normalize(cells.texts, "NFKC"))
    if len(cells.filled) <= MOST_LABELS:
        words = cells.texts.to_pylist()
        if all(word.lower() in _TRUTHS for word in words if word):
            cells.respell(pa.array([_TRUTHS.get(word.lower(), "") for word in words]))
        spellings: dict[str, str] = {}
        for word in cells.texts.to_pylist():
            if (other := spellings.setdefault(" ".join(word.casefold().split()), word)) != word:
                caution(
                    f"{cells.table.name}: {shown(other)} and {shown(word)} in "
                    f"{cells.table.label(cells.column)} count as two categories. If they are one, respell it."
                )
    if _is_free_text(cells):
        return "ids or free text"
    return Categories(cells.name, cells.codes, cells.levels())
