"""The prior mean, features and costs: kept once for all users, by node id so that they survive a rebase."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks, formats, progress
from sparsebandit.bandit.node_features import NodeFeatures, is_file_or_frame
from sparsebandit.bandit.side_information import PerNode
from sparsebandit.campaign.store import Database, archives, refuse_addresses
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph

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

    def positions(self, graph: Graph) -> NDArray[np.int64]:
        """For each row of the graph, the position of its value, or -1."""
        rows, positions = graph.find_rows(self.nodes), np.full(graph.n_nodes, -1)
        positions[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        return positions

    def for_policies(self, graph: Graph) -> PerNode | NodeFeatures:
        """In the graph's order. A node without values gets the average, or blank features."""
        positions = self.positions(graph)
        if self.name == "features":
            return self.values.at(positions, graph.ids)
        return PerNode(self.name, np.append(self.values, self.values.mean())[positions], graph.ids, 1)

    def updated(self, new: "NodeValues", graph: Graph) -> "NodeValues":
        """With the `new` values, which are for nodes of `graph`, and these for all other nodes."""
        kept = np.flatnonzero(~np.isin(graph.find_rows(self.nodes), graph.find_rows(new.nodes)))
        old_nodes = np.array(self.nodes, dtype=object)[kept]
        nodes = [*old_nodes.tolist(), *new.nodes.tolist()]
        if self.name == "features":
            return replace(
                self, nodes=nodes, values=self.values.at(kept, old_nodes).stacked(new.values, nodes)
            )
        return replace(self, nodes=nodes, values=np.concatenate([self.values[kept], new.values]))

    def arrays(self) -> archives.Arrays:
        values = self.values.arrays() if self.name == "features" else {self.name: self.values}
        return {"nodes": archives.pack_ids(self.nodes), **values}


def is_table(values: Any) -> bool:
    """A file, a mapping or a frame. Anything else is in the graph's order."""
    return isinstance(values, Mapping) or is_file_or_frame(values)


def dialect_of(reading: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in reading.items() if key in _DIALECT}


def _read_features(values: Any, graph: Graph, reading: Mapping[str, Any]) -> NodeValues:
    archives.check_size("features", getattr(values, "nbytes", 0))
    features = NodeFeatures(values, graph.ids, **reading)
    if is_table(values):
        progress.remark(f"Features: {features.describe()}.")
    listed = features.table.listed
    rows = np.arange(graph.n_nodes) if listed is None else np.flatnonzero(listed)
    return NodeValues("features", graph.ids[rows], features.at(rows, graph.ids[rows]))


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


def read(given: Mapping[str, Any], graph: Graph, reading: Mapping[str, Any]) -> dict[str, NodeValues]:
    """Check what the user gave, by name."""
    refuse_addresses(*given.values())
    if unknown := set(reading).difference(_JOINING, _DIALECT):
        raise InputError(f"`reading=` takes {', '.join(_JOINING + _DIALECT)}, not {min(unknown)!r}.")
    return {
        name: _read_features(values, graph, reading)
        if name == "features"
        else _read_numbers(name, values, graph, reading)
        for name, values in given.items()
        if values is not None
    }


def warn_of_gaps(values: NodeValues, graph: Graph) -> None:
    if missing := int((values.positions(graph) < 0).sum()):
        filler = "blanks" if values.name == "features" else "the average"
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
