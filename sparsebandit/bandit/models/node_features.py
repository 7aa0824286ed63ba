"""The features that a user gives a policy, checked and kept in the form in which they came."""

import hashlib
import json
from collections.abc import Hashable, Mapping
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit import checks, formats
from sparsebandit.build.columns.attributes import AttributeColumns, attribute_columns
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.graph.edges import GraphParts
from sparsebandit.graph.frames import has_columns
from sparsebandit.graph.node_features import GroupedFeatures
from sparsebandit.progress import caution

_CHECKED_AT_ONCE = 1 << 20  # numbers; the check makes float64 copies


def _dense(values: Any, ids: NDArray[Any]) -> NDArray[Any]:
    """Whole and single-precision numbers keep their type, since float64 would take up to 8 times the room."""
    array = np.asarray(values) if hasattr(values, "shape") and not np.ma.is_masked(values) else None
    if array is None or array.ndim != 2 or array.dtype.kind not in "biuf" or array.itemsize > 4:
        array = checks.node_array("features", values, ids)
        return np.array(array[:, None] if array.ndim == 1 else array, order="C")
    if hasattr(values, "iloc") and array.size:
        checks.node_array("features", values.iloc[:, 0], ids)  # for its index
    step = 1 + _CHECKED_AT_ONCE // (1 + array.shape[1])
    for start in range(0, len(array), step):
        if not np.isfinite(array[start : start + step]).all():
            checks.finite_array("features", array[: start + step])
    return np.array(array, order="C")


def _sparse(values: Any) -> sparse.csr_array:
    if values.ndim != 2:
        raise InputError(f"sparse features must have rows and columns, but their shape is {values.shape}.")
    matrix = sparse.csr_array(values, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if matrix.dtype.kind not in "biuf":
        raise InputError("features must be numbers.")
    if (bad := np.flatnonzero(~(np.abs(matrix.data, dtype=np.float64) <= checks.LARGEST_REWARD))).size:
        row = matrix.indptr.searchsorted(bad[0], side="right") - 1
        raise InputError(
            f"features must be finite and within ±{checks.LARGEST_REWARD:g}, "
            f"but entry {row}, {matrix.indices[bad[0]]} is {matrix.data[bad[0]]}."
        )
    return matrix


def is_file_or_frame(values: Any) -> bool:
    return isinstance(values, str | PathLike) or has_columns(values)


def graph_of_ids(ids: NDArray[Any]) -> Graph:
    """Without edges, for the readers that match rows to nodes."""
    return Graph(GraphParts(sparse.csr_array((len(ids), len(ids))), ids))


def _from_table(values: Any, ids: NDArray[Any]) -> tuple[Any, tuple[str, ...] | None]:
    """A file's or frame's rows in the order of `ids`, and its columns' names."""
    graph, id_column = graph_of_ids(ids), None
    if has_columns(values) and (id_column := formats.frame_id_column(values, graph)) is None:
        columns = getattr(values, "column_names", None) or getattr(values, "columns", None)
        return values, None if columns is None else tuple(map(str, columns))
    table = formats.read_features(values, graph, id_column=id_column)
    if set(table.dropped.values()) - {"no name"}:  # pandas's row numbers are no loss
        caution(f"features: used {table.describe()}.")
    return table.matrix, tuple(table.columns)


class NodeFeatures:
    """A checked, private copy of an array, a sparse matrix, a file, a frame or `GroupedFeatures`, with a row
    for each of `ids`: in their order, unless a table lists ids. Many policies can be given one, and then
    share the copy and what is made of it."""

    def __init__(self, values: Any, ids: NDArray[Any]) -> None:
        self.names: tuple[str, ...] | None = None
        if is_file_or_frame(values):
            values, self.names = _from_table(values, ids)
        if hasattr(values, "iloc") and hasattr(values, "sparse") and values.ndim == 2:
            checks.node_array("features", values.iloc[:, 0], ids)  # for its index
            if all(dtype.fill_value == 0 for dtype in values.dtypes):
                values = values.sparse.to_coo()
        self.grouped = values if isinstance(values, GroupedFeatures) else None
        self.matrix: Any
        """Of shape (n, f): an array, or a CSR array with sorted indices."""
        if self.grouped is not None:
            self.matrix = self.grouped.matrix
        else:
            self.matrix = _sparse(values) if sparse.issparse(values) else _dense(values, ids)
        shape = self.matrix.shape
        if len(shape) != 2 or shape[0] != len(ids) or (shape[1] == 0 and self.grouped is None):
            raise InputError(
                f"features must have one row for each of the {len(ids):,} nodes, in the order of basis.ids, "
                f"but its shape is {shape}."
            )
        self.derived: dict[Hashable, Any] = {}
        """What models have made of these features. It lives as long as they do."""

    def columns(self, graph: Graph) -> AttributeColumns:
        """The dense columns that models use. They are made once, and shared."""
        if self.derived.get(Graph) is not graph:
            made = attribute_columns(self.matrix, self.names, graph.adjacency)
            self.derived |= {Graph: graph, AttributeColumns: made}
        return self.derived[AttributeColumns]

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For storing. A plain array is stored as "features" alone."""
        matrix, names = self.matrix, self.names if self.grouped is None else self.grouped.names
        stored = {} if names is None else {"feature_names": np.frombuffer(json.dumps(names).encode(), "u1")}
        if not sparse.issparse(matrix):
            return stored | {"features": matrix}
        if self.grouped is not None:
            stored |= {"feature_groups": self.grouped.groups, "feature_factors": self.grouped.factors}
        parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
        stored |= {f"feature_{name}": part for name, part in parts.items()}
        return stored | {"feature_shape": np.array(matrix.shape)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], ids: NDArray[Any]) -> "NodeFeatures | None":
        """The reverse of `arrays`, or None if they hold no features. Damage raises a ValueError."""
        names = tuple(json.loads(arrays["feature_names"].tobytes())) if "feature_names" in arrays else None
        values: Any = arrays.get("features")
        if "feature_shape" in arrays:
            parts = tuple(arrays[f"feature_{name}"] for name in ("data", "indices", "indptr"))
            values = sparse.csr_array(parts, shape=tuple(arrays["feature_shape"].tolist()))
            values.check_format()  # kernels follow these indices unchecked
        if "feature_groups" in arrays:
            values = GroupedFeatures(values, arrays["feature_groups"], arrays["feature_factors"], names or ())
        if values is None:
            return None
        features = cls(values, ids)
        features.names = names
        return features

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256()
        for name, array in self.arrays().items():
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()
