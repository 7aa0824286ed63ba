"""Minimising, budgets, costs, fading and features."""

import json
import warnings
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sparsebandit as sb
from sparsebandit.campaign import inputs
from tests.campaign.worlds import column, file_only, filled, hill, observed, save_ring, sql

IDS = 1000 + 3 * np.arange(120)
COSTS = 1.0 + np.arange(120) % 10
WIDE = sparse.random_array((120, 3000), density=0.01, rng=0, format="csr")


@pytest.mark.parametrize(
    "options",
    [
        {"minimize": True, "prior_mean": np.cos(IDS / 30)},
        {"budget": 40},
        {"cost": COSTS, "budget": 150},
        {"half_life": 10},
        {"features": WIDE},
        {"features": pd.DataFrame({"size": IDS % 7, "age": IDS % 5}, index=IDS)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_picks_are_those_of_a_policy_with_the_same_settings(start, path, ring, options):
    start(repeat=False, **options)
    policy = sb.SpectralTS(sb.Basis.load(ring), repeat=False, **options)
    sb.Campaign(path).tell(observed([1000, 1150]))
    policy.update_many([1000, 1150], [hill(1000), hill(1150)])
    for _ in range(6):
        picks, nodes = sb.Campaign(path).ask(5), policy.select_many(5)
        assert column(picks, "node") == nodes
        assert np.array_equal(
            np.array(column(picks, "mean"), float), policy.predict(nodes)[0], equal_nan=True
        )
        sb.Campaign(path).tell(filled(picks[:4]))
        sb.Campaign(path).fail(picks[4:])
        policy.update_many(nodes[:4], map(hill, nodes[:4]))
        policy.cancel(nodes[4])


def test_minimising_is_shown_in_the_users_own_sign(start, cli, path):
    campaign = start(minimize=True, holdout=0.3)
    for _ in range(8):
        campaign.tell(filled(campaign.ask(10), lambda node: 5 + hill(node)))
    best = campaign.top(3)
    assert column(best, "mean") == sorted(column(best, "mean"))
    assert best[0]["mean"] == pytest.approx(4, abs=0.1)
    report, explained = campaign.report(), campaign.explain(node=1270)
    assert (report["verdict"], report["lift"] < 0) == ("better", True)
    assert sum(column(explained["parts"], "effect")) == pytest.approx(explained["mean"])
    assert "lower is better" in cli("campaign", "status", path).stdout
    with pytest.raises(sb.InputError, match="lower is better"):
        campaign.tell([1000, 1003])


def test_the_command_takes_costs_a_budget_and_a_half_life(cli, path, ring, tmp_path):
    table = pd.DataFrame({"weight": 7, "node": IDS, "cost": COSTS})[::-1]
    table.to_csv(costs := tmp_path / "costs.csv", index=False)
    started = cli(
        "campaign", "init", path, "--basis", ring, "--cost", costs, "--budget", 90, "--half-life", "30d"
    )
    assert "budget 90, half-life 30 days, with cost" in started.stdout
    campaign = sb.Campaign(path)
    campaign.ask(2, only=[1003, 1006])
    campaign.tell(observed([1027]))
    assert column(campaign.export(), "cost") in ([2, 3, 10], [3, 2, 10])
    assert "15 of 90" in cli("campaign", "status", path).stdout
    assert campaign.report()["per"] == "cost"
    counted = cli("campaign", "init", tmp_path / "n.db", "--basis", ring, "--half-life", 200, "--json")
    assert json.loads(counted.stdout)["half_life"] == 200


def test_rewards_fade_by_the_time_between_them(ring, tmp_path):
    means = []
    for days in (0, 300):
        campaign = sb.Campaign.create(tmp_path / f"{days}.db", ring, half_life=timedelta(days=30))
        campaign.tell(observed(IDS[::2]))
        campaign.tell(observed(IDS[::2], lambda node: -hill(node)), key="later")
        later = f"strftime('%Y-%m-%dT%H:%M:%fZ', told_at, '+{days} days')"
        sql(tmp_path / f"{days}.db", f"UPDATE tells SET told_at = {later} WHERE id = 2")
        means.append(campaign.explain(node=1090)["mean"])
    assert abs(means[0]) < 0.3
    assert means[1] < -0.8


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cost": COSTS - 1}, "node 1000 costs 0"),
        ({"cost": {5: 1.0}}, "not in the graph"),
        ({"budget": -1}, "budget"),
        ({"half_life": "soon"}, "such as 30d"),
        ({"half_life": "6M"}, "minutes or months.*6min.*180d"),
        ({"half_life": "6m"}, "minutes or months"),
        ({"half_life": timedelta(0)}, "half-life"),
        ({"half_life": "1d", "model": sb.PaperModel()}, "half_life"),
        ({"minimize": "no"}, "True or False"),
        ({"missing_reward": 0}, "history="),
        ({"pool": True, "policy": "spectral-ucb"}, "pooled"),
        ({"features": np.broadcast_to(np.float32(1), (120, 3_000_000))}, "at most 1 GB of features"),
    ],
)
@file_only
def test_a_bad_setting_is_named_and_leaves_no_file(start, path, options, words):
    with pytest.raises(sb.InputError, match=words):
        start(**options)
    assert not path.exists()


@file_only
def test_sparse_features_past_the_limit_are_not_called_damaged(start, path, monkeypatch):
    monkeypatch.setattr(inputs, "LARGEST_BYTES", 10_000)
    with pytest.raises(sb.LimitError, match="at most 1 GB of features"):
        start(features=WIDE)
    assert not path.exists()


def test_new_nodes_get_their_own_values_and_the_old_keep_theirs(start, ring, cli, path, tmp_path):
    ids = [*IDS.tolist(), 1, 2]
    values = {
        "cost": 1.0 + np.arange(122) % 10,
        "prior_mean": np.arange(122) / 99,
        "features": np.arange(122.0) % 7,
    }
    campaign = start(**{name: array[:120] for name, array in values.items()})
    campaign.tell(observed(IDS[::5]))
    edges = [(ids[i], ids[(i + 1) % 120]) for i in range(120)] + [(1, 1090), (2, 1201)]
    sb.Basis.load(ring).extend(sb.Graph.from_edges(edges, ids=ids)).save(bigger := tmp_path / "bigger.basis")
    assert "--cost omits 2 nodes" in cli("campaign", "rebase", path, bigger).stderr
    flags = []
    for name, array in values.items():
        (tmp_path / f"{name}.csv").write_text(f"node,{name}\n2,{array[121]}\n1,{array[120]}\n")
        flags += [f"--{name.replace('_', '-')}", tmp_path / f"{name}.csv"]
    assert "omits" not in cli("campaign", "rebase", path, bigger, *flags).stderr
    whole = sb.Campaign.create(tmp_path / "whole.db", bigger, **values)
    whole.tell(observed(IDS[::5]))
    assert campaign.ask(5) == whole.ask(5)
    assert campaign.top(122) == whole.top(122)


def test_sparse_features_follow_their_nodes(start, tmp_path):
    campaign, other = start(features=WIDE), save_ring(tmp_path / "other.basis", [7, *IDS[:0:-1].tolist()])
    campaign.tell(rows := observed(IDS[1::3]))
    with pytest.warns(UserWarning, match="omits 1 node "):
        campaign.rebase(other)
    moved = sparse.vstack([sparse.csr_array((1, 3000)), WIDE[:0:-1]])
    fresh = sb.Campaign.create(tmp_path / "fresh.db", other, features=moved)
    fresh.tell(rows)
    assert campaign.top(120) == fresh.top(120)


def test_an_age_in_m_is_never_silently_minutes(cli, path, ring):
    assert (
        "half-life 1 minute." in cli("campaign", "init", path, "--basis", ring, "--half-life", "1min").stdout
    )
    assert "minutes or months" in cli("campaign", "expire", path, "--older-than", "6M", status=2).stderr
    assert "30min" in cli("campaign", "expire", path, "--older-than", "30m", status=2).stderr


@pytest.mark.parametrize("pool", [False, True])
def test_asking_past_the_budget_warns_once(start, pool):
    campaign = start(budget=0.3, cost=np.full(120, 0.1), pool=pool)
    with warnings.catch_warnings(action="error", category=UserWarning):
        campaign.ask(3, users=["a", "b"])
    with pytest.warns(UserWarning, match=r"of user 'a' \(0.4 of 0.3\), and that of 1 more") as caught:
        assert len(campaign.ask(users=["a", "b", "c"])) == 3
    assert [warning.filename for warning in caught] == [__file__]


def test_new_costs_on_the_same_basis_are_a_change(start, ring):
    campaign = start(cost=COSTS)
    assert not campaign.rebase(ring)["changed"]
    result = campaign.rebase(ring, cost=2 * COSTS)
    assert (result["changed"], result["moved"]) == (True, False)


@file_only
def test_nan_in_a_dict_gets_the_average(start):
    with pytest.warns(UserWarning, match="omits 118 nodes"):
        campaign = start(cost={1000: 2.0, 1003: np.nan, 1006: 4.0})
    campaign.ask(only=[1003])
    assert column(campaign.export(), "cost") == [3]
