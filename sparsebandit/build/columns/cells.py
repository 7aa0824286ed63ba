"""A column's cells as distinct texts, on which its type is judged and its numbers are read."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.tables.numbers import CODES, MISSING
from sparsebandit.formats.tables.table import Table

MOST_LABELS = 20
"""More distinct values than this are not a short list of choices."""
_SAMPLE = 500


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
        encoded = pc.dictionary_encode(pc.utf8_trim_whitespace(table.strings(column))).combine_chunks()
        self.texts, self.codes = encoded.dictionary, encoded.indices.to_numpy()
        self.respell(pc.if_else(pc.is_in(self.texts, pa.array(sorted(MISSING - CODES))), "", self.texts))

    def blank_out(self, marks: frozenset[str]) -> None:
        if pc.any(marked := pc.is_in(self.texts, pa.array(sorted(marks), pa.string()))).as_py():
            self.respell(pc.if_else(marked, "", self.texts))

    def respell(self, texts: Any) -> None:
        """Replace each distinct text, and merge those that become equal."""
        encoded = pc.dictionary_encode(texts)
        order = pc.sort_indices(encoded.dictionary).to_numpy()
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order))
        self.texts, self.codes = encoded.dictionary.take(order), ranks[encoded.indices.to_numpy()][self.codes]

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

    def refuse(self, level: int, problem: str) -> InputError:
        row = int(np.argmax(self.codes == level))
        cell = f"{shown(self.table.cell(row, self.column))} in {self.table.label(self.column)}"
        return self.table.error(row, f"{cell} {problem}")

    def numbers(self, texts: Any, remedy: str) -> NDArray[np.float64]:
        """Each row's number, by the table's own rules, if the distinct texts are spelled as in `texts`."""
        cells = list(self.table.cells)
        if cells[self.column].type == pa.string():
            cells[self.column] = pa.chunked_array([texts.take(self.codes)])
        return replace(self.table, cells=cells).numbers(self.column, blank=True, remedy=remedy)
