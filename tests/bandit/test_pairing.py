"""Rewards in Python's and pandas' containers mean what their labels say."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import sparsebandit as sb
from sparsebandit.bandit.policy import paired

NUMBERED = sb.Graph.from_edges([(node, node + 1) for node in range(40)])
NAMED = sb.Graph.from_edges([("a", "b"), ("b", "c")])
FILTERED = pd.DataFrame({"node": [2, 30], "reward": [9.0, 0.0]}, index=[30, 2])
TOLD = {2: 9.0, 30: 0.0}


@pytest.mark.parametrize(
    ("nodes", "rewards"),
    [
        ([2, 30], pd.Series([0.0, 9.0], index=[30, 2])),
        ([2, 30], pd.Series([9.0, 0.0], index=[2, 30])),
        ([2, 30], pd.Series([0.0, 4.0, 9.0], index=[30, 5, 2])),
        ([2, 30], pd.Series([9.0, 0.0])),
        ([2, 30], pd.Series([9.0, 0.0], index=[17, 4])),
        ([2, 30], pd.Series([9.0, 0.0], index=pd.date_range("2026-01-01", periods=2))),
        ([2, 30], pd.Series([9, 0], dtype="Int8")),
        (FILTERED["node"], FILTERED["reward"]),
        (pl.Series([2, 30]), pl.Series([9.0, 0.0])),
        (TOLD.keys(), TOLD.values()),
        (TOLD, None),
        ([2, 30], {30: 0.0, 5: 4.0, 2: 9.0}),
    ],
)
def test_each_node_gets_its_own_reward(nodes, rewards):
    rows, values = paired(NUMBERED, nodes, rewards)
    assert dict(zip(rows.tolist(), values.tolist(), strict=True)) == TOLD


def test_repeated_labels_keep_their_order():
    rewards = pd.Series([1.0, 2.0, 3.0], index=["b", "a", "a"])
    assert paired(NAMED, ["a", "b", "a"], rewards)[1].tolist() == [2.0, 1.0, 3.0]


@pytest.mark.parametrize(
    ("graph", "nodes", "rewards", "message"),
    [
        (NUMBERED, [1, 0], pd.Series([5.0, 6.0]), "node ids or row numbers"),
        (NUMBERED, [0, 1], pd.Series([5.0, 6.0, 7.0]), "as many rewards"),
        (NUMBERED, pd.Series([7, 8]), pd.Series([5.0, 6.0])[::-1], "two orders"),
        (NUMBERED, [2, 7], TOLD, "no entry for node 7"),
        (NUMBERED, [2, 30], {9.0, 0.0}, "no order"),
        (NUMBERED, [2, 30], None, "one mapping"),
        (NAMED, ["a", "b"], pd.Series([5.0, 6.0], index=["b", "c"]), "some of the nodes"),
        (NAMED, ["a", "b"], pd.Series([5.0, None], index=["b", "a"]), "finite"),
    ],
)
def test_what_could_be_misread_is_refused(graph, nodes, rewards, message):
    with pytest.raises(sb.InputError, match=message):
        paired(graph, nodes, rewards)


def test_a_policy_learns_by_label():
    policy = sb.make_policy("ucb", NUMBERED)
    policy.update_many([2, 30], pd.Series([0.0, 9.0], index=[30, 2]))
    policy.update_many({5: 4.0})
    np.testing.assert_array_equal(policy.predict([2, 30, 5])[0], [9, 0, 4])


def test_the_nodes_of_a_networkx_grid_are_told_as_tuples():
    policy = sb.make_policy("ucb", sb.Graph.from_networkx(nx.grid_2d_graph(3, 3)))
    policy.update((0, 1), 1.0)
    policy.update_many({(1, 0): 2.0})
    policy.update_many([(2, 2), (1, 1)], pd.Series({(1, 1): 4.0, (2, 2): 3.0}))
    policy.update(policy.select(among=[(2, 0)]), 5.0)
    assert policy.predict([(0, 1), (1, 0), (2, 2), (1, 1), (2, 0)])[0].tolist() == [1, 2, 3, 4, 5]
