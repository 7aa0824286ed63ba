"""A table of points: vectors, or latitudes and longitudes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.formats.table import Table
from sparsebandit.formats.table_reader import read_table
from sparsebandit.output import PathLike

_LATITUDE = ("latitude", "lat")
_LONGITUDE = ("longitude", "lon", "lng", "long")
_IDS = ("node", "id", "node_id", "item")
_ID_NAME = re.compile(r"(^|id|index|name|label|key|point|unnamed: 0)$", re.IGNORECASE)
_AXIS_NAME = re.compile(r"[xyz]|[a-z_]*[01]", re.IGNORECASE)
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]?\d+)?", re.IGNORECASE)
_ROW_NUMBERS = "row numbers from 0"


class Points(NamedTuple):
    ids: NDArray[Any]
    values: NDArray[np.float64]
    on_sphere: bool
    """Whether the columns are named as a latitude and a longitude. They then come in that order."""
    id_source: str
    columns: list[str]
    unused: list[str]


def read_points(
    path: PathLike,
    *,
    id_column: str | None = None,
    columns: Sequence[str] | None = None,
    row_ids: bool = False,
    **table_options: Any,
) -> Points:
    """Read a table with one point a line, or an (n, d) array in a .npy file."""
    if Path(path).suffix.lower() == ".npy":
        if id_column or columns or table_options:
            raise InputError(f"{path} is an array, with no columns to name or table options. Leave them out.")
        return _read_array(path)
    table = read_table(path, expect=(*_IDS, *_LATITUDE, *_LONGITUDE), **table_options)
    if len(table) < 2:
        raise InputError(f"{table.name} holds fewer than two points. Give one point a line.")
    if not table.has_header and table_options.get("header") is None and _has_counted_header(table):
        names = [table.cell(0, column) for column in range(len(table.columns))]
        table = replace(table.after_first(), columns=names, has_header=True)
    place = [c for c in (table.find(*_LATITUDE), table.find(*_LONGITUDE)) if c is not None]
    used = [table.column(name, "--columns") for name in columns or ()]
    on_sphere = len(place) == 2 and (not used or sorted(used) == sorted(place))
    used = place if on_sphere else used
    if id_column is not None and row_ids:
        raise InputError("give either --id-column or --row-ids.")
    key = None if id_column is None else table.column(id_column, "--id-column")
    if key is None and not row_ids:
        key = _id_column(table, used)
    used = used or [c for c in range(len(table.columns)) if c != key and table.is_numeric(c)]
    if not used:
        raise InputError(
            f"{table.name} has no numeric columns but its ids. Check --delimiter and --id-column."
        )
    values = np.column_stack([table.numbers(column) for column in used])
    ids = np.arange(len(table)) if key is None else _distinct_ids(table, key)
    unused = [name for c, name in enumerate(table.columns) if c != key and c not in used]
    source = _ROW_NUMBERS if key is None else table.label(key)
    return Points(ids, values, on_sphere, source, [table.columns[c] for c in used], unused)


def _read_array(path: PathLike) -> Points:
    try:
        values = np.load(path, allow_pickle=False, mmap_mode="r").astype(np.float64, casting="same_kind")
    except (OSError, ValueError, TypeError, EOFError, AttributeError) as error:
        raise InputError(
            f"cannot read {path} as an array of numbers, saved by numpy.save: {error}"
        ) from error
    if values.ndim != 2:
        raise InputError(f"{path} holds the shape {values.shape}. Save one row for each point, (n, d).")
    return Points(np.arange(len(values)), values, False, _ROW_NUMBERS, [], [])


def _has_counted_header(table: Table) -> bool:
    """Whether the first line is pandas's header for an array, 0,1,2,..., perhaps after the index's blank."""
    first = [table.cell(0, column) for column in range(len(table.columns))]
    first = first[1:] if first[0] == "" else first
    return len(first) > 2 and first == [str(number) for number in range(len(first))]


def _has_fractions(table: Table, column: int) -> bool:
    return any(_FRACTION.fullmatch(table.cell(row, column)) for row in range(min(len(table), 100)))


def _id_column(table: Table, used: list[int]) -> int | None:
    """A column named as ids, or else a first column that is no coordinate."""
    if (named := table.find(*_IDS)) is not None and named not in used:
        return named
    titles = enumerate(table.columns if table.has_header else ())
    for column, title in sorted(titles, key=lambda pair: not pair[1].lower().endswith("id")):
        # "acid" and "heat_index" are named like ids, but hold fractions.
        if column not in used and _ID_NAME.search(title) and not _has_fractions(table, column):
            return column
    name = table.columns[0] if table.has_header else None
    if 0 in used:
        return None
    if not table.is_numeric(0):
        return 0
    numbers = table.integers(0)
    if numbers is None or len(np.unique(numbers)) < len(numbers) or _AXIS_NAME.fullmatch(name or ""):
        return None
    before_fractions = name is None and len(table.columns) > 1 and _has_fractions(table, 1)
    if used or before_fractions or (np.diff(numbers) == 1).all():
        return 0
    raise InputError(
        f"{table.name}: the first column, of distinct whole numbers, may be ids or a coordinate. "
        "Give --id-column 1 if it holds ids, or --row-ids to number the rows."
    )


def _distinct_ids(table: Table, column: int) -> NDArray[Any]:
    ids, seen = table.ids(column), set()
    for row, node in enumerate(ids.tolist()):
        if node in seen:
            raise table.error(
                row,
                f"the id {node!r} is there twice. Choose distinct ids with --id-column, or give --row-ids.",
            )
        seen.add(node)
    return ids
