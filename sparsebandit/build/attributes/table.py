"""Attributes as they were read, with a row for each node: to select from, to join and to store."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.errors import InputError
from sparsebandit.tables.table import Table

Rows = NDArray[np.int64]

_CSR_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True, eq=False)
class FeatureTable:
    matrix: Any
    """The plain numbers, of shape (n, f): an array, or a CSR array with sorted indices. NaN is a blank."""
    names: tuple[str, ...] | None = None
    """Of the f columns, unless they came as a matrix."""
    others: Table | None = None
    """The other columns, as text."""
    remarks: tuple[tuple[str, str], ...] = ()
    """What became of the columns that are in neither, and of the rows."""
    listed: NDArray[np.bool_] | None = None
    """Which nodes a table had a row for. The others are blank."""

    @property
    def other_names(self) -> list[str]:
        return [] if self.others is None else self.others.columns

    @property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names or ())}

    def name(self, column: int) -> str:
        return f"column {column + 1}" if self.names is None else self.names[column]

    def numbers(self, column: int) -> NDArray[np.float64]:
        return np.asarray(dense(self.matrix[:, [column]]), np.float64).ravel()

    def take(self, positions: Rows) -> Self:
        """Some rows. The position -1 gives blanks, which in a sparse matrix are zeros."""
        if np.array_equal(positions, np.arange(self.matrix.shape[0])):
            return self
        matrix, others, absent = self.matrix[positions], self.others, positions < 0
        if sparse.issparse(matrix):
            matrix.data[np.repeat(absent, np.diff(matrix.indptr))] = 0
            matrix.eliminate_zeros()
        elif absent.any():
            matrix = np.where(absent[:, None], np.float32("nan"), matrix)
        if others is not None:
            cells = [column.take(pa.array(positions, mask=absent)).fill_null("") for column in others.cells]
            others = replace(others, cells=cells, lines=others.lines[positions])
        return replace(self, matrix=matrix, others=others, listed=None)

    def differs(self, rows: Rows, twins: Rows) -> NDArray[np.bool_]:
        """Whether each of `rows` differs from its twin in any cell."""
        one, other = (sparse.csr_array(self.matrix[some], dtype=np.float64) for some in (rows, twins))
        for part in (one, other):
            np.nan_to_num(part.data, copy=False, nan=np.inf)
        found = (one != other).sum(axis=1) > 0
        for cells in () if self.others is None else self.others.cells:
            found |= np.asarray(pc.not_equal(cells.take(rows), cells.take(twins)))
        return np.asarray(found)

    def without(self, reasons: Mapping[str, str]) -> Self:
        """Less the named columns. Those of a matrix become zeros, so that the rest keep their numbers."""
        matrix, names, others = self.matrix, self.names, self.others
        if names is None:
            matrix = zeroed(matrix, [int(name.split()[-1]) - 1 for name in reasons])
        elif not reasons.keys().isdisjoint(names):
            kept = [place for place, name in enumerate(names) if name not in reasons]
            matrix, names = matrix[:, kept], tuple(names[place] for place in kept)
        if others is not None:
            others = as_text(others, {n: c for c, n in enumerate(others.columns) if n not in reasons})
        remarks = self.remarks + tuple((name, f"left out: {reason}") for name, reason in reasons.items())
        return replace(self, matrix=matrix, names=names, others=others, remarks=remarks)

    def stacked(self, new: "FeatureTable") -> "FeatureTable":
        """These rows and then the `new` ones, in these columns."""
        wanted, places = [*(self.names or ()), *self.other_names], new.places
        is_other_matrix = self.names is None and self.matrix.shape[1] != new.matrix.shape[1]
        if is_other_matrix or set(wanted).difference(places, new.other_names):
            raise InputError(
                "the new features cover only some nodes, and their columns are not those of the old ones. "
                "Give the same columns, or features for every node."
            )
        upper, lower, names = self.matrix, new.matrix, self.names
        if names is not None:  # a column may be plain numbers in only one of the two
            plain = {name: place for place, name in enumerate(names) if name in places}
            upper, names = upper[:, list(plain.values())], tuple(plain)
            lower, wanted = lower[:, [places[name] for name in plain]], [n for n in wanted if n not in plain]
        if sparse.issparse(upper):
            matrix = sparse.vstack([upper, sparse.csr_array(lower)], format="csr")
        else:
            matrix = np.concatenate([upper, dense(lower)])
        if not wanted:
            return FeatureTable(matrix, names)
        cells = [pa.chunked_array([*self.texts(name).chunks, *new.texts(name).chunks]) for name in wanted]
        reading = new.others if self.others is None else self.others
        assert reading is not None
        return FeatureTable(matrix, names, _table(wanted, cells, **_reading(reading)))

    def texts(self, name: str) -> Any:
        if self.others is not None and name in self.other_names:
            return self.others.cells[self.other_names.index(name)]
        numbers = pa.array(self.numbers(self.places[name]), from_pandas=True)
        return pa.chunked_array([numbers.cast(pa.string()).fill_null("")])

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For storing. A plain array is stored as "features" alone."""
        matrix, stored = self.matrix, {}
        if self.names is not None:
            stored["feature_names"] = np.frombuffer(json.dumps(self.names).encode(), np.uint8)
        if self.others is not None:
            texts = (cells.cast(pa.large_string()).combine_chunks() for cells in self.others.cells)
            cells = [each.dictionary_encode() for each in texts]
            reading = json.dumps(_reading(self.others), default=str)
            packed = pa.table(cells, self.other_names, metadata={"reading": reading})
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), packed.schema) as writer:
                writer.write(packed)
            stored["feature_cells"] = np.frombuffer(sink.getvalue(), np.uint8)
        if not sparse.issparse(matrix):
            return stored | {"features": matrix}
        stored |= {f"feature_{part}": getattr(matrix, part) for part in _CSR_PARTS}
        return stored | {"feature_shape": np.array(matrix.shape)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self | None:
        """The reverse of `arrays`, or None if they hold no features. Damage raises a ValueError."""
        names = tuple(json.loads(arrays["feature_names"].tobytes())) if "feature_names" in arrays else None
        matrix, others = arrays.get("features"), None
        if "feature_shape" in arrays:
            parts = tuple(arrays[f"feature_{name}"] for name in _CSR_PARTS)
            matrix = sparse.csr_array(parts, shape=tuple(arrays["feature_shape"].tolist()))
            matrix.check_format()  # SciPy follows these indices unchecked
        if "feature_cells" in arrays:
            packed = pa.ipc.open_stream(arrays["feature_cells"].tobytes()).read_all()
            packed.validate(full=True)
            cells = [column.cast(pa.string()) for column in packed.columns]
            others = _table(packed.column_names, cells, **json.loads(packed.schema.metadata[b"reading"]))
        return None if matrix is None else cls(matrix, names, others)


def as_text(table: Table, columns: Mapping[str, int]) -> Table | None:
    """Some columns under new names. Messages about their cells still name the file and the line."""
    if not columns:
        return None
    types = table.declared_types
    return replace(
        table,
        columns=list(columns),
        has_header=True,
        cells=[table.strings(column) for column in columns.values()],
        facts={**table.facts, "index_columns": 0},
        declared_roles={},
        declared_types={place: types[c] for place, c in enumerate(columns.values()) if c in types},
    )


def dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def zeroed(matrix: Any, columns: Collection[int]) -> Any:
    if not len(columns):
        return matrix
    matrix = matrix.copy()
    if sparse.issparse(matrix):
        matrix.data[np.isin(matrix.indices, list(columns))] = 0
        matrix.eliminate_zeros()
    else:
        matrix[:, list(columns)] = 0
    return matrix


def _reading(table: Table) -> dict[str, Any]:
    """What it takes to read the cells again as they were read at first."""
    facts = {name: table.facts[name] for name in ("ordered", "delimiter") if name in table.facts}
    types = {table.columns[column]: kind for column, kind in table.declared_types.items()}
    return {"decimal": table.decimal, "facts": facts, "types": types}


def _table(names: list[str], cells: list[Any], decimal: str | None, facts: Any, types: Any) -> Table:
    table = Table("the features", names, True, cells, np.arange(len(cells[0])) + 1, decimal)
    table.facts = {**facts, "format": "frame"}
    table.declared_types = {place: types[name] for place, name in enumerate(names) if name in types}
    return table
