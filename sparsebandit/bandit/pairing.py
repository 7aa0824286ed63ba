"""Pairing nodes with the rewards that a caller gives for them, which may carry labels of their own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit import Rows, Values
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph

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
