"""The prior mean, features and costs: kept once for all users, by node id so that they survive a rebase."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit import checks, formats, progress
from sparsebandit.bandit.models.node_features import NodeFeatures, is_file_or_frame
from sparsebandit.bandit.models.side_information import PerNode
from sparsebandit.campaign.store import Database, archives
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.graph.frames import has_columns

NAMES = ("prior_mean", "features", "cost")
_JOINING = ("id_column", "reward_column", "ignore_unknown")
_DIALECT = ("header", "encoding", "delimiter", "decimal", "sheet", "comments", "roles", "types")


@dataclass(frozen=True)
class NodeValues:
    """Values as they were given: for some nodes, which need not all be in today's graph."""

    name: str
    nodes: Any
    values: Any
    """An array with an entry for each of `nodes`, or their `NodeFeatures`."""

    @property
    def matrix(self) -> Any:
        return self.values.matrix if self.name == "features" else self.values

    def _like(self, matrix: Any, nodes: Any) -> Any:
        if self.name != "features":
            return matrix
        grouped = self.values.grouped
        features = NodeFeatures(matrix if grouped is None else replace(grouped, matrix=matrix), nodes)
        features.names = self.values.names
        return features

    def positions(self, graph: Graph) -> NDArray[np.int64]:
        """For each row of the graph, the position of its value, or -1."""
        rows, positions = graph.find_rows(self.nodes), np.full(graph.n_nodes, -1)
        positions[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        return positions

    def for_policies(self, graph: Graph) -> PerNode | NodeFeatures:
        """In the graph's order. A node without values gets the average, or no sparse features."""
        positions, matrix, values = self.positions(graph), self.matrix, self.values
        if not np.array_equal(positions, np.arange(matrix.shape[0])):
            if positions.min() < 0:
                # Column by column, so that the sum does not depend on the array's layout.
                filler = (
                    sparse.csr_array((1, matrix.shape[1]), dtype=matrix.dtype)
                    if sparse.issparse(matrix)
                    else np.ascontiguousarray(matrix.T).mean(axis=-1)[None]
                )
                matrix = _stack(matrix, filler)
            values = self._like(matrix[positions % matrix.shape[0]], graph.ids)
        return values if self.name == "features" else PerNode(self.name, values, graph.ids, 1)

    def updated(self, new: "NodeValues", graph: Graph) -> "NodeValues":
        """With the `new` values, which are for nodes of `graph`, and these for all other nodes."""
        if self.name == "features" and (
            self.matrix.shape[1] != new.matrix.shape[1] or self.values.names not in (None, new.values.names)
        ):
            raise InputError(
                "the new features cover only some nodes, and their columns are not those of the old ones. "
                "Give the same columns in the same order, or features for every node."
            )
        kept = np.flatnonzero(~np.isin(graph.find_rows(self.nodes), graph.find_rows(new.nodes)))
        nodes = [*np.array(self.nodes, dtype=object)[kept].tolist(), *new.nodes.tolist()]
        return replace(self, nodes=nodes, values=self._like(_stack(self.matrix[kept], new.matrix), nodes))

    def arrays(self) -> archives.Arrays:
        values = self.values.arrays() if self.name == "features" else {self.name: self.values}
        return {"nodes": archives.pack_ids(self.nodes), **values}


def _stack(upper: Any, lower: Any) -> Any:
    """In the form of `upper`."""
    if sparse.issparse(upper):
        return sparse.vstack([upper, sparse.csr_array(lower)], format="csr")
    return np.concatenate([upper, lower.toarray() if sparse.issparse(lower) else lower])


def is_table(values: Any) -> bool:
    """A file, a mapping or a frame. Anything else is in the graph's order."""
    return isinstance(values, Mapping) or is_file_or_frame(values)


def dialect_of(reading: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in reading.items() if key in _DIALECT}


def _read_features(values: Any, graph: Graph, partial: bool, reading: Mapping[str, Any]) -> NodeValues:
    options = {key: value for key, value in reading.items() if key != "reward_column"}
    has_ids = is_table(values)
    if has_columns(values) and not isinstance(values, Mapping):
        chosen = options.get("id_column")
        if chosen is None or str(chosen) not in map(str, getattr(values, "columns", [chosen])):
            found = formats.frame_id_column(values, graph)
            has_ids, options["id_column"] = found is not None, found if chosen is None else chosen
    if not has_ids:
        archives.check_size("features", getattr(values, "nbytes", 0))
        return NodeValues("features", graph.ids, NodeFeatures(values, graph.ids))
    table = formats.read_features(values, graph, partial=partial, **options)
    progress.remark(f"Features: {table.describe()}.")
    nodes = graph.ids[table.known]
    features = NodeFeatures(table.matrix if table.known.all() else table.matrix[table.known], nodes)
    features.names = tuple(table.columns)
    return NodeValues("features", nodes, features)


def _read_numbers(name: str, values: Any, graph: Graph, reading: Mapping[str, Any]) -> NodeValues:
    if isinstance(values, Mapping):
        array = np.full(graph.n_nodes, np.nan)
        array[graph.rows_of(list(values))] = checks.finite_array(name, list(values.values()))
    elif is_table(values):
        column = reading.get("reward_column") if name == "prior_mean" else None
        dialect = dialect_of(reading)
        if column is None and formats.read_table(values, expect=[name], **dialect).find(name) is not None:
            column = name
        array = formats.read_rewards(values, graph, partial=True, **{**reading, "reward_column": column})
    else:
        array = checks.node_array(name, values, graph.ids, blanks=True)
    if array.shape != (graph.n_nodes,):
        raise InputError(
            f"{name} must have one value for each of the {graph.n_nodes:,} nodes, in the order of basis.ids, "
            f"but its shape is {array.shape}."
        )
    if not (known := ~np.isnan(array)).any():
        raise InputError(f"{name} is blank for every node. Give some values, or leave out `{name}=`.")
    if name == "cost" and (array <= 0).any():
        row = int(np.argmax(array <= 0))
        raise InputError(
            f"every cost must be above 0, but node {graph.ids.item(row)!r} costs {array[row]:g}."
        )
    return NodeValues(name, graph.ids[known], array[known])


def read(
    given: Mapping[str, Any], graph: Graph, reading: Mapping[str, Any], *, partial: bool = False
) -> dict[str, NodeValues]:
    """Check what the user gave, by name. `partial` lets a table of features omit nodes, as the others may."""
    if unknown := set(reading).difference(_JOINING, _DIALECT):
        raise InputError(f"`reading=` takes {', '.join(_JOINING + _DIALECT)}, not {min(unknown)!r}.")
    return {
        name: _read_features(values, graph, partial, reading)
        if name == "features"
        else _read_numbers(name, values, graph, reading)
        for name, values in given.items()
        if values is not None
    }


def warn_of_gaps(values: NodeValues, graph: Graph) -> None:
    if missing := int((values.positions(graph) < 0).sum()):
        filler = "none" if sparse.issparse(getattr(values.values, "matrix", None)) else "the average"
        warnings.warn(
            f"`{values.name}=` omits {missing:,} node{'s' * (missing > 1)} of the graph's {graph.n_nodes:,}. "
            f"Those get {filler}, until `rebase` is given values for them.",
            stacklevel=4,
        )


def load(db: Database, names: tuple[str, ...] = NAMES) -> dict[str, NodeValues]:
    loaded = {}
    for name in names:
        if (arrays := archives.load(db, name)) is not None:
            nodes = archives.unpack_ids(arrays["nodes"])
            values = NodeFeatures.from_arrays(arrays, nodes) if name == "features" else arrays[name]
            loaded[name] = NodeValues(name, nodes, values)
    return loaded
