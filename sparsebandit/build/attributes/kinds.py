"""Attributes as typed columns, and the words for their values."""

from collections.abc import Iterable, Iterator
from contextvars import copy_context
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sparsebandit.build.attributes.table import FeatureTable
from sparsebandit.build.columns.cells import Cells
from sparsebandit.build.columns.column import Categories, Column, Dates, Floats, Numbers, Text
from sparsebandit.build.columns.recognition import recognise_attribute
from sparsebandit.formats.tables.cells import in_threads
from sparsebandit.formats.tables.table import Table


def from_table(table: Table) -> dict[str, Column | str]:
    """By name, each attribute or the reason why it says nothing."""
    contexts = [copy_context() for _ in table.columns]  # which say where progress and warnings go
    found = in_threads(lambda c: contexts[c].run(recognise_attribute, Cells(table, c)), range(len(contexts)))
    return dict(zip(table.columns, found, strict=True))


def from_matrix(table: FeatureTable, columns: Iterable[int]) -> Iterator[Column]:
    """0 and 1 are no and yes, so that a frame's booleans are as a file's."""

    def typed(column: int) -> Column:
        found = Numbers.of(table.name(column), table.numbers(column))
        if found.levels[:2].tolist() != [0, 1] or not np.isnan(found.levels[2:]).all():
            return found
        words = np.array(["", "no", "yes"][3 - len(found.levels) :], dtype=object)
        return Categories(found.name, (found.codes + len(words) - 2) % len(words), words)

    return in_threads(typed, columns)


@dataclass(frozen=True, eq=False)
class Wording:
    """Says what some nodes have in a column. `gains` say how good the `known` nodes are."""

    column: Column
    known: NDArray[np.int64]
    gains: Floats

    def of(self, nodes: NDArray[np.int64], own: bool) -> str:
        """Of one node's `own` value, or else of what its neighbours have."""
        column, name, codes = self.column, self.column.name, self.column.codes[nodes]
        if 2 * len(codes := codes[~column.is_blank(codes)]) < len(nodes):
            return f"no {name}"
        if isinstance(column, Categories):
            return f"{name} {column.levels[np.bincount(codes).argmax()][:40]}"
        if isinstance(column, Numbers):
            sizes = "early middling late" if isinstance(column, Dates) else "low middling high"
            size = sizes.split()[min(2, int(3 * self._measure[codes].mean()))]
            return f"{size} {name} ({column.spelled(codes[0])})" if own else f"{size} {name}"
        if isinstance(column, Text):
            words, counts = column.words
            if (worths := self._measure * counts[codes].sign().sum(axis=0)).max() > 0:
                return f"{words[int(worths.argmax())].as_py()[:40]!r} in {name}"
        return f"such a {name}"

    @cached_property
    def _measure(self) -> Floats:
        """The quantile of each number, or how far each word goes with the good known nodes."""
        column = self.column
        counts = np.bincount(column.codes[~column.is_blank(column.codes)], minlength=len(column.levels))
        if not isinstance(column, Text):
            return np.asarray((np.cumsum(counts) - counts / 2) / counts.sum())
        holds = column.words[1].sign()
        return np.asarray(self.gains @ holds[column.codes[self.known]] / np.sqrt(counts @ holds))
