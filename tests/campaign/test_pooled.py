"""Campaigns whose users learn from each other. `test_cache` checks them against a replay."""

import numpy as np
import pytest

import sparsebandit as sb
from tests.campaign.worlds import (
    column,
    file_only,
    filled,
    hill,
    observed,
    random_history,
    save_ring,
    sql,
)


def taste(user):
    return lambda node: float((hill(node) > 0) == (user % 2 == 0))


def test_a_newcomer_starts_from_what_others_found_only_if_pooled(ring, tmp_path):
    means = {}
    for pool in (True, False):
        campaign = sb.Campaign.create(tmp_path / f"{pool}.db", ring, pool=pool, repeat=False)
        for _ in range(5):
            campaign.tell(filled(campaign.ask(4, users=range(15))))
        means[pool] = np.mean([hill(pick["node"]) for pick in campaign.ask(3, users=range(100, 120))])
    assert means[True] > 0.8 > 0.4 > means[False]


def test_a_history_is_kept_and_is_a_returning_users_warm_start(cli, path, ring, tmp_path):
    history = random_history(tmp_path)
    seen = {int(line.split(",")[1]) for line in history.read_text().splitlines() if line.startswith("u1,")}
    started = cli("campaign", "init", path, "--basis", ring, "--history", history, "--no-repeat")
    assert "1,200 rewards by 40 users" in started.stderr
    history.unlink()
    campaign = sb.Campaign(path)
    assert set(column(campaign.top(120, user="u1", tried=True), "node")) == seen
    for user in (1, 2):
        assert np.mean(list(map(taste(user), column(campaign.ask(10, user=f"u{user}"), "node")))) >= 0.8
    explained = campaign.explain(1)
    assert explained["mean"] == pytest.approx(explained["mean_when_picked"])
    assert sum(column(explained["parts"], "effect")) == pytest.approx(explained["mean"], abs=1e-5)
    assert "users" in cli("campaign", "explain", path, 1).stdout
    assert campaign.report(user="u1", html=tmp_path / "r.html")["remaining"]["untried"] == 80
    assert "pooled over users" in cli("campaign", "status", path).stdout
    campaign.rebase(save_ring(tmp_path / "new.basis", [1000 + 3 * i for i in range(129, 9, -1)]))
    tried = seen | set(column(campaign.export(user="u1"), "node"))
    rest = set(campaign.basis.ids.tolist()) - tried
    assert set(column(campaign.ask(len(rest), user="u1"), "node")) == rest


def test_a_pick_is_explained_by_what_all_users_had_told_by_then(start):
    campaign = start(pool=True)
    campaign.tell(observed(range(1000, 1360, 9)), user="ann")
    (pick,) = campaign.ask(user="bo")
    campaign.tell(observed(range(1000, 1360, 3), lambda node: -hill(node)), user="cy")
    assert campaign.explain(pick["trial"])["mean"] == pytest.approx(pick["mean"])
    assert campaign.explain(node=pick["node"], user="bo")["mean"] != pytest.approx(pick["mean"], abs=0.05)


def test_a_withdrawn_reward_leaves_the_pool_too(start, path, ring, tmp_path):
    wrong, right = start(pool=True), sb.Campaign.create(tmp_path / "right.db", ring, pool=True)
    for campaign in (wrong, right):
        picks = campaign.ask(10, users=range(6))
        campaign.tell(filled(picks[campaign is right :]))
        campaign.ask(only=[1000], user="new")
    assert sql(path, "SELECT count(*) FROM snapshots") == [(1,)]
    wrong.withdraw(1)
    assert wrong.top(120) == right.top(120)
    assert wrong.ask(3, users=range(6)) == right.ask(3, users=range(6))


@file_only
def test_a_prior_mean_is_refused_by_name(start, path):
    with pytest.raises(sb.InputError, match="prior_mean="):
        start(pool=True, prior_mean=np.arange(120.0))
    assert not path.exists()


def test_a_newcomer_sees_means_and_intervals_within_the_two_rewards(start, cli, path):
    campaign = start(pool=True)
    for _ in range(4):
        campaign.tell(filled(campaign.ask(10, users=range(4)), taste(0)))
    with pytest.warns(UserWarning, match="'new' has no trials.*newcomer"):
        nodes = campaign.top(120, user="new")
    assert nodes == campaign.top(120)
    for node in nodes + campaign.top(120, user=1):
        assert 0 <= node["low"] <= node["mean"] <= node["high"] <= 1
        assert node["low"] < node["high"]
    assert "No trials are named" in cli("campaign", "explain", path, 100).stdout
