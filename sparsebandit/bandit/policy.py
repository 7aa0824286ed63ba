"""A policy as users hold it: node ids and checked rewards, over a core that works on rows."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.core import Core
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.ids import NodeId

_ADVICE = "Pass rewards.loc[nodes] to match them by label, or rewards.to_numpy() to match them by position."


def checked_reward(node: Any, reward: Any, cancel: str = "cancel(node)") -> Values:
    """As an array of one."""
    if not abs(value := checks.as_float(reward)) <= checks.LARGEST_REWARD:
        raise InputError(
            f"the reward of node {node!r} must be a finite number within ±{checks.LARGEST_REWARD:g}, "
            f"not {reward!r}. For a reward that will never come, call {cancel}."
        )
    return np.array([value])


def paired(graph: Graph, nodes: Any, rewards: Any) -> tuple[Rows, Values]:
    """The rows of `nodes`, and a checked copy of their rewards. See `Policy.update_many`."""
    if rewards is None:
        if not isinstance(nodes, Mapping):
            raise InputError("give the nodes and their rewards, or one mapping from node to reward.")
        nodes, rewards = list(nodes.keys()), list(nodes.values())
    rows = graph.rows_of(nodes)
    if isinstance(rewards, Mapping):
        values = list(rewards.values())
        rewards = [values[position] for position in _positions(graph, rows, graph.find_rows(list(rewards)))]
    elif _is_series(rewards) and not (_is_series(nodes) and nodes.index.equals(rewards.index)):
        rewards = _by_label(graph, rows, rewards, nodes.index if _is_series(nodes) else None)
    array = checks.finite_array("rewards", rewards)
    if array.shape != rows.shape:
        raise InputError(f"{len(rows)} nodes need a flat list of as many rewards, not shape {array.shape}.")
    return rows, array.copy()


def _is_series(values: Any) -> bool:
    return hasattr(values, "reindex") and hasattr(values, "iloc") and values.ndim == 1


def _positions(graph: Graph, rows: Rows, labels: Rows) -> list[int]:
    position_of = dict(zip(labels.tolist(), range(len(labels)), strict=True))
    try:
        return [position_of[row] for row in rows.tolist()]
    except KeyError as error:
        raise InputError(f"rewards has no entry for node {graph.ids.item(error.args[0])!r}.") from None


def _by_label(graph: Graph, rows: Rows, rewards: Any, node_index: Any) -> Any:
    """A pandas Series in the order of `rows`. Its index may hold node ids, or a table's row numbers."""
    index = rewards.index
    labels = graph.find_rows(index.tolist())
    if np.array_equal(labels, rows):
        return rewards
    unnamed_numbers = index.dtype.kind in "iu" and index.name is None
    row_numbers = unnamed_numbers and np.array_equal(np.sort(index), np.arange(len(index)))
    if np.array_equal(np.sort(labels), np.sort(rows)):
        if row_numbers:
            raise InputError(f"the index of rewards could be node ids or row numbers. {_ADVICE}")
        positions = np.empty(len(rows), dtype=np.int64)
        positions[np.argsort(rows, kind="stable")] = np.argsort(labels, kind="stable")
        return rewards.iloc[positions]
    if len(labels) != len(rows) and index.is_unique and not row_numbers:
        return rewards.iloc[_positions(graph, rows, labels)]
    if node_index is not None and set(node_index) == set(index):
        raise InputError("nodes and rewards have one index in two orders. Pass rewards.loc[nodes.index].")
    if not unnamed_numbers and np.isin(labels, rows).any():
        raise InputError(f"the index of rewards names some of the nodes, but not just those. {_ADVICE}")
    return rewards


CoreType = TypeVar("CoreType", bound=Core, covariant=True)


class Policy(Generic[CoreType]):
    """Chooses nodes and learns from their rewards. A call that raises has changed nothing."""

    name: str
    """As `make_policy` and the command line know it."""

    def __init__(self, graph: Graph, core: CoreType, name: str) -> None:
        self._graph, self._core, self.name = graph, core, name

    def __repr__(self) -> str:
        core, pending = self._core, sum(map(len, self._core.pending.values()))
        model = f" with {core.model!r}" if hasattr(core, "model") else ""
        return f"<{self.name}{model} on {core.n_nodes:,} nodes: {core.picks:,} picks, {pending:,} pending>"

    @property
    def repeat(self) -> bool:
        """Whether a node may be offered again."""
        return self._core.repeat

    def expect(self, steps: int) -> None:
        """Say that this many picks are coming, so that the search can prepare. It changes no pick."""
        self._core.expect(checks.whole_number("steps", steps))

    def select(self, among: Iterable[NodeId] | None = None) -> NodeId:
        """The next node to try, out of `among` if given. It is pending until `update` or `cancel`.

        Raises `InputError` for an unknown node, and `ExhaustedError` if none is left.

        ```python
        node = policy.select(among=[3, 14, 15])
        ```
        """
        return self.select_many(1, among)[0]

    def select_many(self, count: int, among: Iterable[NodeId] | None = None) -> list[NodeId]:
        """A batch of `count` distinct nodes, each chosen with the earlier ones pending.

        `among` is as in `select`. Raises `ExhaustedError` if fewer are left.

        ```python
        batch = policy.select_many(5)
        ```
        """
        count = checks.whole_number("count", count)
        candidates = None if among is None else np.unique(self._graph.rows_of(among))
        return [self._graph.ids.item(row) for row in self._core.select(count, candidates)]

    def update(self, node: NodeId, reward: float) -> None:
        """Learn a reward of any node, selected or not, at any time. It answers the node's oldest pending
        pick.

        Raises `InputError` for an unknown node, or a reward that is not a finite number within ±1e100.

        ```python
        policy.update(node, 0.7)
        ```
        """
        self._core.update(np.array([self._graph.row_of(node)]), checked_reward(node, reward))

    def update_many(
        self,
        nodes: Iterable[NodeId] | Mapping[NodeId, float],
        rewards: Iterable[float] | Mapping[NodeId, float] | None = None,
    ) -> None:
        """`update` for each node and its reward in turn: all of them, or none if any is refused.

        `rewards` go with `nodes` by position. A mapping, or a pandas Series whose index holds the nodes,
        is matched by label. An index that could be either node ids or row numbers raises `InputError`.
        A mapping from node to reward may also be given alone.

        ```python
        policy.update_many([2, 30], [9.0, 0.0])
        policy.update_many({2: 9.0, 30: 0.0})
        ```
        """
        core, told = self._core, paired(self._graph, nodes, rewards)
        features = getattr(getattr(core, "side", None), "features", None)
        if features is not None and not core.picks and not core.rewards:
            features.refuse_leaks(*told)
        core.update(*told)

    def cancel(self, node: NodeId) -> None:
        """Stop waiting for the oldest pending pick of `node`, whose reward will never come.

        Without repeats the node stays used up. Raises `InputError` if it is not pending.

        ```python
        policy.cancel(policy.select())
        ```
        """
        row = self._graph.row_of(node)
        if row not in self._core.pending:
            raise InputError(f"node {node!r} is not pending, so there is nothing to cancel.")
        self._core.release(row)

    def predict(self, nodes: Iterable[NodeId]) -> tuple[Values, Values]:
        """The mean and deviation of each node's expected reward, in the reward's units, without the noise.

        The default model gives NaN until the rewards show a scale, as they do not while all are equal or all
        are hits; `blank_reason` says why. Raises `InputError` for an unknown node.

        ```python
        mean, deviation = policy.predict(basis.ids)
        ```
        """
        return self._core.predict(self._graph.rows_of(nodes))


def core_of(policy: Policy[CoreType]) -> CoreType:
    """For the other packages, which work on rows. It is no part of the public interface."""
    return policy._core  # noqa: SLF001
