"""A column of results as people fill it in: numbers, bounds, and words for runs that have no number."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.escaping import shown
from sparsebandit.tables.layout import key
from sparsebandit.tables.numbers import TRUTHS, may_be_fractions, split_unit
from sparsebandit.tables.table import Table

State = IntEnum("State", ["UNTRIED", "MEASURED", "BELOW", "ABOVE", "RUNNING", "FAILED"], start=0)
UNTRIED_WORDS = ("pending", "todo", "tbd", "planned", "untried", "untested", "notrun", "notdone", "nottested")
_WORDS = dict.fromkeys(UNTRIED_WORDS, State.UNTRIED) | {
    word: state
    for state, words in (
        (State.BELOW, "nd notdetected nr noreaction bdl bql lod loq trace traces"),
        (State.RUNNING, "running inprogress ongoing started submitted queued"),
        (State.FAILED, "failed fail failure error crashed aborted"),
    )
    for word in words.split()
}
_BOUND = re.compile(r"(?:([<≤＜])|[>≥＞])=?\s*")
_REMEDY = "Write a number, a bound such as <1, 'running' or 'failed', or leave it blank if it is untried."


@dataclass(frozen=True, eq=False)
class Results:
    name: str
    states: NDArray[np.int8]
    values: NDArray[np.float64]
    """The number or the bound, without its unit, so that 45% is 45. NaN where there is neither."""
    unit: str = ""
    in_words: bool = False
    """Whether some cells say yes or no."""

    @property
    def measured(self) -> NDArray[np.float64]:
        return np.where(self.states == State.MEASURED, self.values, np.nan)

    @property
    def tried(self) -> NDArray[np.bool_]:
        return np.asarray(self.states != State.UNTRIED)


def _parse(text: str) -> tuple[State, str, str]:
    """A cell's state, number and unit. A cell that is not understood comes back whole, to be refused."""
    bound = _BOUND.match(text := text.strip())
    if (word := _WORDS.get(key(re.split(r" *[(:]", text)[0]))) is not None and (not bound or bound[1]):
        return word, "", ""
    if (quantity := split_unit(text[bound.end() if bound else 0 :])) is None:
        return State.MEASURED, text, ""
    return (State.BELOW if bound[1] else State.ABOVE) if bound else State.MEASURED, *quantity


def read_results(table: Table, column: int, remedy: str = _REMEDY) -> Results:
    """`n.d.` and `trace` are below the lowest bound that the column states, or else 0."""
    states, units = np.full(len(table), State.MEASURED, np.int8), np.full(len(table), "", object)
    in_words = False
    if table.cells[column].type == pa.string():
        texts = table.strings(column).combine_chunks()
        if (worded := np.asarray(pc.match_substring_regex(texts, r"[^-+.,\d]"))).any():
            encoded = pc.dictionary_encode(texts.filter(worded))
            parsed = np.array(list(map(_parse, encoded.dictionary.to_pylist())), object)
            states[worded], numbers, units[worded] = parsed[encoded.indices.to_numpy()].T
            in_words = any(text.lower() in TRUTHS for text in parsed[:, 1])
            table = table.with_cells({column: pc.replace_with_mask(texts, worded, pa.array(numbers))})
    values = table.amounts(column, blank=True, remedy=remedy)
    states[np.isnan(values) & (states == State.MEASURED)] = State.UNTRIED
    stated = np.flatnonzero(units != "")
    unit = units[stated[0]] if len(stated) else ""
    doubtful = may_be_fractions(values, (units == "") & (states == State.MEASURED) & (unit == "%"))
    for row in np.flatnonzero(doubtful | ((units != "") & (units != unit)))[:1]:
        cell = shown(f"{table.cell(row, column)} {units[row]}".strip())
        problem = f"{cell} in {table.label(column)} is not in {shown(unit)}, as other cells are."
        raise table.error(row, f"{problem} Write them all in one unit.")
    below = states == State.BELOW
    limits = values[below & ~np.isnan(values)]
    values[below & np.isnan(values)] = limits.min() if len(limits) else np.nanmin(values, initial=0)
    return Results(table.columns[column], states, values, unit, in_words)
