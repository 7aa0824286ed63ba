"""The prior mean, features, costs and history: kept once for all users, by node id so that they survive a
rebase."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks, formats, progress
from sparsebandit.bandit.side_information import PerNode
from sparsebandit.campaign.store.ledger import Database
from sparsebandit.campaign.store.schema import Arrays, pack_arrays, pack_ids, unpack_ids
from sparsebandit.campaign.transaction import Transaction, refuse_addresses
from sparsebandit.errors import InputError, LimitError
from sparsebandit.graph import Graph
from sparsebandit.tables.frames import is_file_or_frame

if TYPE_CHECKING:
    from sparsebandit.population.reward_log import History

PER_NODE = ("prior_mean", "features", "cost")
LARGEST_BYTES = 999_000_000
"""SQLite holds at most 10⁹ bytes in one row."""
_JOINING = ("id_column", "reward_column", "ignore_unknown")
_DIALECT = ("header", "encoding", "delimiter", "decimal", "sheet", "comments", "roles", "types")


class NodeValues(NamedTuple):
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

    def for_policies(self, graph: Graph) -> Any:
        """In the graph's order. A node without values gets the average, or blank features."""
        positions = self.positions(graph)
        if self.name == "features":
            return self.values.at(positions, graph.ids)
        return PerNode(self.name, np.append(self.values, self.values.mean())[positions], graph.ids)

    def updated(self, new: "NodeValues", graph: Graph) -> "NodeValues":
        """Values for only some nodes leave the others theirs, but a revised prior mean replaces the old."""
        kept = np.flatnonzero(~np.isin(graph.find_rows(self.nodes), graph.find_rows(new.nodes)))
        if len(new.nodes) == graph.n_nodes or (self.name == "prior_mean" and len(kept) < len(self.nodes)):
            return new
        old_nodes = np.array(self.nodes, dtype=object)[kept]
        nodes = [*old_nodes.tolist(), *new.nodes.tolist()]
        if self.name == "features":
            return NodeValues(self.name, nodes, self.values.at(kept, old_nodes).stacked(new.values, nodes))
        return NodeValues(self.name, nodes, np.concatenate([self.values[kept], new.values]))

    def arrays(self) -> Arrays:
        values = self.values.arrays() if self.name == "features" else {self.name: self.values}
        return {"nodes": pack_ids(self.nodes), **values}

    @classmethod
    def of(cls, name: str, arrays: Arrays) -> "NodeValues":
        if name != "features":
            return cls(name, unpack_ids(arrays["nodes"]), arrays[name])
        from sparsebandit.build.attributes.features import NodeFeatures  # which loads Arrow

        return cls(name, nodes := unpack_ids(arrays["nodes"]), NodeFeatures.from_arrays(arrays, nodes))

    def warn_of_gaps(self, graph: Graph) -> None:
        if missing := int((self.positions(graph) < 0).sum()):
            filler = "blanks" if self.name == "features" else "the average"
            warnings.warn(
                f"`{self.name}=` omits {missing:,} node{'s' * (missing > 1)} of the graph's "
                f"{graph.n_nodes:,}. Those get {filler}, until `rebase` is given values for them.",
                stacklevel=4,
            )


def is_table(values: Any) -> bool:
    """A file, a mapping or a frame. Anything else is in the graph's order."""
    return isinstance(values, Mapping) or is_file_or_frame(values)


def _dialect(reading: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in reading.items() if key in _DIALECT}


def _check_size(name: str, size: int) -> None:
    if size > LARGEST_BYTES:
        advice = "Give fewer columns, or a sparse matrix" if name == "features" else "Give a part of it"
        raise LimitError(
            f"a campaign holds at most 1 GB of {name}, and this takes {size / 1e9:.2f} GB. {advice}."
        )


def _read(name: str, values: Any, graph: Graph, reading: Mapping[str, Any]) -> NodeValues:
    if name == "features":
        from sparsebandit.build.attributes.features import NodeFeatures

        _check_size(name, getattr(values, "nbytes", 0))
        features = NodeFeatures(values, graph.ids, **reading)
        if is_table(values):
            progress.remark(f"Features: {features.describe()}.")
        listed = features.table.listed
        rows = np.arange(graph.n_nodes) if listed is None else np.flatnonzero(listed)
        return NodeValues(name, graph.ids[rows], features.at(rows, graph.ids[rows]))
    if isinstance(values, Mapping):
        array = np.full(graph.n_nodes, np.nan)
        array[graph.rows_of(list(values))] = checks.finite_array(name, list(values.values()), blanks=True)
    elif is_table(values):
        column = reading.get("reward_column") if name == "prior_mean" else None
        if column is None:
            table = formats.read_table(values, expect=[name], **_dialect(reading))
            column = None if table.find(name) is None else name
        array = formats.read_rewards(values, graph, partial=True, **{**reading, "reward_column": column})
    else:
        array = checks.node_array(name, values, graph.ids, blanks=True)
        PerNode(name, np.nan_to_num(array), graph.ids)  # which checks its shape
    if not (known := ~np.isnan(array)).any():
        raise InputError(f"{name} is blank for every node. Give some values, or leave out `{name}=`.")
    return NodeValues(name, graph.ids[known], array[known])


def read(given: Mapping[str, Any], graph: Graph, reading: Mapping[str, Any]) -> dict[str, NodeValues]:
    """Check the values for each node that the user gave, by name."""
    refuse_addresses(*given.values())
    if unknown := set(reading).difference(_JOINING, _DIALECT):
        raise InputError(f"`reading=` takes {', '.join(_JOINING + _DIALECT)}, not {min(unknown)!r}.")
    return {name: _read(name, values, graph, reading) for name, values in given.items() if values is not None}


def store(db: Database, name: str, arrays: Arrays) -> None:
    _check_size(name, sum(array.nbytes for array in arrays.values()))
    db.write("DELETE FROM inputs WHERE name = ?", name)
    db.write("INSERT INTO inputs VALUES (?, ?)", name, pack_arrays(arrays))


def load(tx: Transaction) -> dict[str, NodeValues]:
    return {name: NodeValues.of(name, arrays) for name in PER_NODE if (arrays := tx.input(name))}


def for_policies(values: Mapping[str, NodeValues], graph: Graph) -> dict[str, Any]:
    """As a policy's keyword arguments."""
    return {name: given.for_policies(graph) for name, given in values.items()}


def current(tx: Transaction) -> dict[str, Any]:
    """`for_policies` of the stored values. All users' models share them."""
    if tx.cache.values is None or tx.cache.values[0] != tx.settings:
        tx.cache.values = tx.settings, for_policies(load(tx), tx.basis.graph)
    return tx.cache.values[1]


def read_history(source: Any, graph: Graph, reading: Mapping[str, Any], *options: Any) -> Arrays:
    """`options` are the missing reward and the half-life."""
    from sparsebandit.population.reward_log import read_history

    history = read_history(source, graph, *options, **_dialect(reading))
    said = "History: {rewards:,} rewards by {users:,} users of {nodes:,} nodes."
    progress.remark(said.format(**history.summary()))
    rows, positions = np.unique(history.rows, return_inverse=True)
    return {
        "names": pack_ids([checks.checked_name("user", name) for name in history.names]),
        "nodes": pack_ids(graph.ids[rows]),
        "user_of": np.asarray(history.users, np.int32),
        "node_of": positions.astype(np.int32),
        "rewards": history.rewards,
        "missing_reward": np.array([] if history.missing_reward is None else [history.missing_reward], float),
        **({} if history.ages is None else {"ages": history.ages}),
    }


def load_history(tx: Transaction) -> "History | None":
    from sparsebandit.population.reward_log import History

    if not (arrays := tx.input("history")):
        return None
    rows = tx.basis.graph.find_rows(unpack_ids(arrays["nodes"]))[arrays["node_of"]]
    missing = next(iter(arrays["missing_reward"].tolist()), None)
    names, users = unpack_ids(arrays["names"]), arrays["user_of"].astype(np.int64)
    return History(names, users, rows, arrays["rewards"], missing, ages=arrays.get("ages")).lines(rows >= 0)
