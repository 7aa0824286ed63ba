"""An attribute's type. It is that of a table's column, with allowance for what exports of records hold."""

import re
from collections.abc import Iterable, Iterator
from contextvars import copy_context

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from sparsebandit.build.attributes.table import FeatureTable
from sparsebandit.build.columns.categories import Categories
from sparsebandit.build.columns.cells import MOST_LABELS, Cells
from sparsebandit.build.columns.column import Column
from sparsebandit.build.columns.numbers import Numbers
from sparsebandit.build.columns.recognition import as_column, is_declared, recognise, type_of
from sparsebandit.build.columns.text import Text
from sparsebandit.formats.tables.cells import in_threads
from sparsebandit.formats.tables.roles import is_named
from sparsebandit.formats.tables.table import Table

_BOUND = re.compile(r"^[<>≤≥]=?\s*|\+$")


def from_table(table: Table) -> dict[str, Column | str]:
    contexts = [copy_context() for _ in table.columns]  # which say where progress and warnings go
    found = in_threads(lambda c: contexts[c].run(_from_cells, Cells(table, c)), range(len(contexts)))
    return dict(zip(table.columns, found, strict=True))


def from_matrix(table: FeatureTable, columns: Iterable[int]) -> Iterator[Column]:
    return in_threads(lambda column: _from_numbers(table.name(column), table.numbers(column)), columns)


def _from_cells(cells: Cells) -> Column | str:
    """The attribute, or the reason why it says nothing."""
    declared = is_declared(cells)
    if len(cells.texts) > 1 and type_of(cells) == "number":
        if not declared and is_named(cells.name, "code") and cells.share(r"\d+(\.0)?") > 0.9:
            return as_column(cells, "category")
        # Among numbers, a word such as unknown or inf is a blank, and 65+ is 65. A slip like 6O is refused.
        if cells.share(r".*\d.*") > 0.5:
            bare = pc.replace_substring_regex(cells.texts, _BOUND.pattern, "")
            cells.respell(pc.if_else(cells.matches(r"\D*"), "", bare))
            vars(cells).pop("sample", None)
    found = recognise(cells)
    # Many labels that are made of parts, such as lists of tags, go by the parts.
    is_many = isinstance(found, Categories) and len(found.levels) > MOST_LABELS and not declared
    if is_many and cells.share(r".*\pL.*[|;, ].*") > 0.5:
        found = Text(cells.name, cells.codes, cells.levels())
    return "ids" if isinstance(found, Text) and not found.counts.shape[1] else found


def _from_numbers(name: str, values: NDArray[np.float64]) -> Column:
    """0 and 1 are no and yes, so that a frame's booleans are as a file's."""
    levels, codes = np.unique(
        np.nan_to_num(values + 0.0, nan=np.inf), return_inverse=True
    )  # NaN sorts slowly
    levels[levels == np.inf] = np.nan
    if levels[:2].tolist() != [0, 1] or not np.isnan(levels[2:]).all():
        return Numbers(name, codes.astype(np.int32), levels)
    words = np.array(["", "no", "yes"][3 - len(levels) :], dtype=object)
    return Categories(name, ((codes + len(levels) - 2) % len(levels)).astype(np.int32), words)
