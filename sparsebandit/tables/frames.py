"""Recognises data frames and their labels, without importing pandas or polars."""

from collections.abc import Collection, Mapping
from os import PathLike
from typing import Any

import numpy as np


def _is_column(values: Any) -> bool:
    sized = isinstance(values, Collection) or hasattr(values, "__array__")
    return sized and not isinstance(values, str | bytes | Mapping | np.generic)


def is_frame(value: Any) -> bool:
    """Whether this has named columns: a pandas or polars frame or Series, an Arrow table, a structured
    array, a dict of columns, or a list of dicts or named tuples."""
    if isinstance(value, Mapping):
        return bool(value) and all(isinstance(name, str) and _is_column(value[name]) for name in value)
    if isinstance(value, list | tuple):
        return bool(value) and (isinstance(value[0], Mapping) or hasattr(value[0], "_fields"))
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    kind = type(value)
    signs = ("iloc", "collect_schema", "to_arrow", "column_names", "read_all")
    return any(hasattr(kind, sign) for sign in signs)


def is_file_or_frame(value: Any) -> bool:
    """A single Series does not count."""
    return isinstance(value, str | PathLike) or (is_frame(value) and not hasattr(type(value), "to_frame"))


def is_default_index(index: Any) -> bool:
    """Whether a pandas index only counts the rows from 0, and has no name."""
    return index.name is None and index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
