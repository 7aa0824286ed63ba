"""A table of points: vectors, or latitudes and longitudes."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.output import PathLike
from sparsebandit.tables.layout import key
from sparsebandit.tables.numbers import is_number
from sparsebandit.tables.reader import TableLike, read_table
from sparsebandit.tables.roles import Roles, is_named
from sparsebandit.tables.table import Table

_LIST = re.compile(r"[\[{]\s*[-+]?\d*\.\d")
_ROW_NUMBERS = "row numbers from 0"


class Points(NamedTuple):
    ids: NDArray[Any]
    values: NDArray[np.float64]
    on_sphere: bool
    """Whether the columns are named as a latitude and a longitude. They then come in that order."""
    id_source: str
    columns: list[str]
    dropped: dict[str, str]
    """Why each column that is neither a coordinate nor the ids was left out."""


def read_points(
    path: TableLike,
    *,
    id_column: str | None = None,
    columns: Sequence[str] | None = None,
    row_ids: bool = False,
    **table_options: Any,
) -> Points:
    """Read a table or frame with one point a line, or an (n, d) array in a .npy file."""
    suffix = Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else ""
    if suffix == ".npy":
        if id_column or columns or table_options:
            raise InputError(f"{path} is an array, with no columns to name or table options. Leave them out.")
        return _read_array(path)
    if suffix == ".npz":
        raise InputError(f"{path} is an archive of arrays. Save the points alone, with numpy.save.")
    if id_column is not None and row_ids:
        raise InputError("give either `id_column=` or `row_ids=True`.")
    table = read_table(path, expect=("lat", "latitude"), usual=["node"], **table_options)
    if len(table) < 2:
        raise InputError(f"{table.name} holds fewer than two points. Give one point a line.")
    if not table.has_header and table_options.get("header") is None:
        table = _without_numeric_header(table)
    roles = Roles(table, ("id", "coordinate"))
    roles.declare("id", id_column, "`id_column=`")
    for name in columns or ():
        roles.declare("coordinate", name, "`columns=`")
    chosen = roles.of("coordinate")
    place = _place_columns(table, chosen or roles.free)
    place = place if len(chosen) in (0, 2) else []
    roles.given |= dict.fromkeys(place, "coordinate")
    ids = None if row_ids else _id_column(roles)
    used = place or chosen or _coordinate_columns(roles)
    reason = "not chosen" if chosen else "the latitude and longitude are used" if place else None
    dropped = {}
    for column in sorted(set(range(len(table.columns))) - {ids, *used}):
        kind = "no coordinate" if reason or table.is_numeric(column) else "not numeric"
        dropped[table.columns[column] or table.label(column)] = reason or kind
    remedy = "Choose another `id_column=`, or give `row_ids=True`."
    nodes = np.arange(len(table)) if ids is None else table.distinct_ids(ids, remedy)
    values, names = np.column_stack([table.amounts(c) for c in used]), [table.columns[c] for c in used]
    id_source = _ROW_NUMBERS if ids is None else table.label(ids)
    return Points(nodes, values, bool(place), id_source, names, dropped)


def _read_array(path: PathLike) -> Points:
    try:
        values = np.load(path, allow_pickle=False, mmap_mode="r").astype(np.float64, casting="same_kind")
    except (OSError, ValueError, TypeError, EOFError, AttributeError) as error:
        raise InputError(f"cannot read {path} as an array of numbers from numpy.save: {error}") from error
    if values.ndim != 2:
        raise InputError(f"{path} holds the shape {values.shape}. Save one row for each point, (n, d).")
    return Points(np.arange(len(values)), values, False, _ROW_NUMBERS, [], {})


def _without_numeric_header(table: Table) -> Table:
    """Drop a first line that only looks like data: word2vec's sizes, or pandas's column names 0,1,2,..."""
    first, rest = table.row(0), table.span(1)
    if len(first) > 2 and first == [str(len(rest)), str(len(first) - 1), *[""] * (len(first) - 2)]:
        return rest
    counted = [column for column, cell in enumerate(first) if is_number(cell)]
    if len(counted) < 2 or any(first[column] != str(place) for place, column in enumerate(counted)):
        return table
    above_fractions = not any(map(Roles(rest).holds_ids, counted[:2]))
    if len(counted) > 2 and (above_fractions or len(counted) == len(first) - first.count("")):
        return replace(rest, columns=first, has_header=True)
    if len(counted) > 2 or above_fractions:
        raise table.error(0, "this may be a point, or column names. Give `header=True` or `header=False`.")
    return table


def _place_columns(table: Table, among: list[int]) -> list[int]:
    """The latitude and the longitude. Their names agree in all else, as stop_lat and stop_lon do."""
    latitudes, longitudes = (
        {
            re.sub(word, "", key(table.columns[column])): column
            for column in among
            if is_named(table.columns[column], meaning) and table.is_numeric(column)
        }
        for meaning, word in (("latitude", "lat(itude)?"), ("longitude", "longitude|long?|lng"))
    )
    pairs = {stem: [column, longitudes[stem]] for stem, column in latitudes.items() if stem in longitudes}
    if len(pairs) > 1 and "" not in pairs:
        choices = [f"`columns={[table.columns[column] for column in pair]}`" for pair in pairs.values()]
        problem = f"{table.name} has several latitudes and longitudes."
        raise InputError(f"{problem} Give {' or '.join(choices[:3])}.")
    return pairs.get("") or next(iter(pairs.values()), [])


def _coordinate_columns(roles: Roles) -> list[int]:
    """The numeric ones, but for indexes, further ids and class labels, whose numbers would swamp the rest."""
    table, indexes = roles.table, roles.table.facts.get("index_columns", 0)
    for column in (column for column in roles.free if _LIST.match(table.cell(0, column))):
        raise InputError(
            f"{table.name}: {table.label(column)} holds a whole vector in each cell. Give each "
            "coordinate a column, or save a .npy array. To use other columns, give `columns=`."
        )
    labels = set(filter(roles.holds_ids, roles.named("index", "identifier", "counter", "label")))
    if not (used := [c for c in roles.free if c >= indexes and c not in labels and table.is_numeric(c)]):
        raise InputError(f"{table.name} has no numeric columns but its ids. {table.listing()}")
    axes = [table.columns[column] for column in used if roles.is_named(column, "axis")]
    stems = {re.sub(r"\d+|^[xyz]$|(east|north)ing", "", name.lower()) for name in axes}
    if len(stems) == 1 < len(axes) < len(used):
        other = next(column for column in used if table.columns[column] not in axes)
        example = f", as in `columns={axes}`" * (len(axes) < 9)
        problem = f"{table.label(other)} may or may not be a coordinate like {shown(axes[0])}."
        raise InputError(f"{table.name}: {problem} Choose the coordinates with `columns=`{example}.")
    return used


def _id_column(roles: Roles) -> int | None:
    """A column named as ids, or else a first column that is no coordinate."""
    table = roles.table
    unnamed_index = table.is_typed and not table.columns[0] and table.is_numeric(0)  # as left by a filter
    tiers = (roles.named(*names) for names in (["node"], ["identifier"], ["index", "counter", "numbering"]))
    named = [[c for c in tier if roles.holds_ids(c) and not (c == 0 and unnamed_index)][:1] for tier in tiers]
    first = not table.is_numeric(0) or (table.facts.get("index_columns") == 1 and not unnamed_index)
    if (found := roles.take("id", *named, [0] * first)) is not None or 0 in roles.given or table.is_typed:
        return found
    if table.integers(0) is None or not roles.is_distinct(0) or roles.is_named(0, "axis"):
        return None
    before_fractions = not table.has_header and len(table.columns) > 1 and not roles.holds_ids(1)
    if roles.of("coordinate") or before_fractions or (np.diff(table.ids(0)) == 1).all():
        return roles.take("id", [0])
    raise InputError(
        f"{table.name}: the first column, of distinct whole numbers, may be ids or a coordinate. "
        "Give `id_column=1` if it holds ids, or `row_ids=True` to number the rows."
    )
