import csv
import io
import json
import re
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb
from tests.campaign.worlds import column, contents, file_only, filled, hill, observed, save_ring, sql


def test_status_and_export_account_for_every_trial(start, cli, path):
    campaign = start()
    campaign.tell(filled(campaign.ask(4, user="ann", key="mon")[:2], lambda _: 1.5))
    campaign.ask(3, user="bo")
    sql(path, "UPDATE asks SET asked_at = '2020-01-01T00:00:00.000Z' WHERE key = 'mon'")
    assert campaign.expire(timedelta(days=7), user="bo") == 0
    assert campaign.expire(timedelta(days=7)) == 2
    campaign.tell([{"user": "ann", "node": 1000, "reward": 3}], key="survey")
    status = json.loads(cli("campaign", "status", path, "--json").stdout)
    expected = {
        "users": 2,
        "asked": 7,
        "pending": 3,
        "expired": 2,
        "recorded": 3,
        "elsewhere": 1,
        "mean_reward": 2,
    }
    assert {name: status[name] for name in expected} == expected
    assert campaign.status(user="bo")["asked"] == 3
    assert "3, 1 from elsewhere" in cli("campaign", "status", path).stdout
    rows = list(csv.DictReader(io.StringIO(cli("campaign", "export", path).stdout)))
    assert column(rows, "state") == ["recorded"] * 2 + ["expired"] * 2 + ["pending"] * 3 + ["recorded"]
    assert (rows[0]["ask_key"], rows[-1]["tell_key"], rows[-1]["source"]) == ("mon", "survey", "elsewhere")
    assert timedelta(0) <= datetime.now(UTC) - datetime.fromisoformat(rows[0]["told_at"]) < timedelta(hours=1)
    assert column(campaign.export(pending=True), "trial") == [5, 6, 7]


@pytest.mark.parametrize("command", ["status", "top", "report", "export"])
def test_a_query_works_on_an_empty_campaign_changes_nothing_and_knows_its_users(start, cli, path, command):
    campaign = start(holdout=0.1)
    cli("campaign", command, path)
    campaign.tell(filled(campaign.ask(3, user="ann")))
    before = contents(path)
    assert isinstance(json.loads(cli("campaign", command, path, "--user", "ann", "--json").stdout), dict)
    assert "such as 'ann'" in cli("campaign", command, path, "--user", "anne", status=2).stderr
    assert contents(path) == before


@file_only
def test_top_ranks_by_the_policys_mean(start, cli, path, ring):
    campaign, nodes = start(), list(range(1000, 1360, 12))
    campaign.tell(observed(nodes))
    policy = sb.SpectralTS(sb.Basis.load(ring))
    policy.update_many(nodes, map(hill, nodes))
    mean, sd = policy.predict(campaign.basis.ids)
    best, rows = campaign.top(4), np.argsort(-mean)[:4]
    assert column(best, "node") == campaign.basis.ids[rows].tolist()
    assert column(best, "low") == pytest.approx(mean[rows] - 1.96 * sd[rows], abs=1e-3)
    assert abs(best[0]["node"] - 1090) <= 12
    tried = campaign.top(99, tried=True)
    assert {row["node"]: row["observed"] for row in tried} == {node: hill(node) for node in nodes}
    assert set(nodes).isdisjoint(column(campaign.top(99, tried=False), "node"))
    assert str(best[0]["node"]) in cli("campaign", "top", path).stdout.splitlines()[1]


@pytest.mark.parametrize("minimize", [False, True])
@file_only
def test_the_interval_of_a_chance_stays_between_0_and_1(start, minimize):
    campaign = start(minimize=minimize)
    campaign.tell({"node": node, "reward": int(node < 1100)} for node in range(1000, 1360, 30))
    nodes = campaign.top(120)
    assert (min(column(nodes, "low")), max(column(nodes, "high"))) == (0, 1)
    assert all(node["low"] <= node["mean"] <= node["high"] for node in nodes)


@file_only
def test_effects_are_those_of_a_dense_ridge_regression(start, ring):
    campaign, basis = start(model=sb.PaperModel(0.1)), sb.Basis.load(ring)
    rows, rewards = [3, 10, 115, 60], np.array([1.0, -2.0, 4.0, 0.5])
    campaign.tell(
        {"node": basis.ids[row], "reward": reward} for row, reward in zip(rows, rewards, strict=True)
    )
    played = basis.vectors[rows].astype(float)
    precision = np.diag(basis.eigenvalues + 0.1) + played.T @ played
    effects = played @ np.linalg.solve(precision, basis.vectors[2]) * rewards
    found = sorted(campaign.explain(node=basis.ids[2])["influences"], key=lambda past: past["trial"])
    assert column(found, "effect") == pytest.approx(effects, rel=1e-4)
    assert column(found, "distance") == [1, 8, 7, 58]


def test_a_pick_is_explained_by_what_was_known_when_it_was_made(start, cli, path):
    campaign = start(repeat=False)
    campaign.tell(observed(range(1000, 1360, 18), lambda node: float(node == 1090)))
    (pick,) = campaign.ask(only=[1093])
    campaign.tell(observed([1096], lambda _: 5.0))
    found = campaign.explain(pick["trial"], count=2)
    assert (found["mean"], found["rewards_known"]) == (pytest.approx(pick["mean"]), 20)
    assert [found["influences"][0][name] for name in ("node", "reward", "distance")] == [1090, 1, 1]
    assert found["influences"][0]["effect"] > 0.1 > abs(found["start"] - 0.05)
    assert campaign.explain(node=1093)["influences"][0]["node"] == 1096
    assert "1 hop" in cli("campaign", "explain", path, pick["trial"]).stdout
    for arguments, words in [
        ([99], "no trial 99"),
        ([1], "elsewhere"),
        ([], "either"),
        (["--node", 5], "not in"),
    ]:
        assert words in cli("campaign", "explain", path, *arguments, status=2).stderr


@file_only
def test_the_start_and_the_effects_add_up_to_the_mean(start):
    campaign, nodes = start(repeat=False), range(1000, 1081, 3)
    campaign.tell(observed(nodes))
    found = campaign.explain(node=1084, count=3)
    effects = column(found["influences"], "effect")
    assert found["start"] + sum(effects) + found["others"] == pytest.approx(found["mean"])


def test_a_corrected_history_is_not_passed_off_as_what_was_known(start, cli, path):
    campaign = start()
    campaign.tell(observed([1000, 1090, 1201]))
    (pick,) = campaign.ask(only=[1093])
    assert "When it was picked" not in cli("campaign", "explain", path, 4).stdout
    campaign.tell([{"trial": 2, "reward": -5}], correct=True)
    assert campaign.explain(4)["mean_when_picked"] == pick["mean"]
    said = cli("campaign", "explain", path, 4).stdout
    assert "would have been" in said
    assert f"its mean was {pick['mean']:.4g}." in said


@pytest.mark.parametrize("rewards", [[], [5000], [1, 1], [0, 0, 0]])
def test_what_the_model_cannot_state_is_blank_with_the_reason(start, cli, path, tmp_path, rewards):
    campaign = start()
    campaign.tell([{"node": 1000 + 30 * i, "reward": reward} for i, reward in enumerate(rewards)])
    picks, best, found = campaign.ask(2, key="k"), campaign.top(2), campaign.explain(node=1003)
    assert (reason := picks.blank_reason) and reason == best.blank_reason == found["blank_reason"]
    figures = [row.get(name) for row in [*picks, *best, found] for name in ("mean", "sd", "low", "high")]
    assert set(figures) | set(column(found["influences"], "effect")) == {None}
    assert found["parts"] == []
    for arguments in (["ask"], ["top"], ["explain", picks[0]["trial"]]):
        said = cli("campaign", arguments[0], path, *arguments[1:]).output
        assert reason in said and not re.search(r"nan|None|n/a", said)
        as_json = cli("campaign", arguments[0], path, *arguments[1:], "--json").stdout
        assert json.loads(as_json)["blank_reason"] == reason
    campaign.report(html=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert reason in page and "expected" not in page
    campaign.tell(observed(range(1003, 1360, 30)))
    assert campaign.ask().blank_reason is None
    assert "when these picks were made" in campaign.ask(2, key="k").blank_reason


@file_only
def test_csv_is_not_written_under_a_workbooks_name(start, cli, path, tmp_path):
    campaign = start()
    assert ".csv" in cli("campaign", "ask", path, "-o", tmp_path / "picks.XLS", status=2).stderr
    assert campaign.status()["asked"] == 0


@file_only
def test_the_parts_of_a_mean_are_said_in_words(start, cli, path):
    ids = np.arange(1000, 1360, 3)
    frame = pd.DataFrame({"node": ids, "size": ids % 7, "age": ids % 5})[::-1]
    campaign = start(features=frame, prior_mean=np.where(ids == 1021, 10.0, 0.0))
    campaign.tell(observed(ids[::2], lambda node: node % 7 + 0.1 * hill(node)))
    found = campaign.explain(node=1021)  # of size 6, between two that were tried
    parts = {part["source"]: part["effect"] for part in found["parts"]}
    assert sum(parts.values()) == pytest.approx(found["mean"])
    assert parts["feature size"] == pytest.approx(3, abs=0.3)
    assert "prior mean" in found["why"][0]
    assert "the feature size" in found["why"][1]
    assert found["why"][-1] == "2 of its neighbours have been tried, and gave 2.54 on average."
    assert "the feature size" in cli("campaign", "explain", path, "--node", 1021).stdout


@file_only
def test_the_paper_model_tells_the_prior_and_the_trials_from_the_level(start):
    campaign = start(model=sb.PaperModel(), prior_mean=np.arange(120) / 100)
    campaign.tell(observed(range(1000, 1360, 18)))
    found = campaign.explain(node=1093, count=99)
    parts = {part["source"]: part["effect"] for part in found["parts"]}
    assert sum(parts.values()) == pytest.approx(found["mean"])
    assert (parts["prior"], parts["trials"]) == pytest.approx(
        (0.31, sum(column(found["influences"], "effect")))
    )


def test_warnings_reach_python(start, ring, tmp_path):
    campaign = start(shutil.copy(ring, tmp_path / "g.basis"), holdout=0.5)
    picks = campaign.ask(60, key="monday")
    with pytest.warns(UserWarning, match="not among today's candidates"):
        campaign.ask(60, key="monday", only=[1000])
    campaign.tell(filled(picks[:40]))
    with pytest.warns(UserWarning, match="have no reward"):
        campaign.report()
    with pytest.warns(UserWarning, match="with and without"):
        campaign.ask(user="ann")
    (tmp_path / "g.basis").unlink()
    with pytest.warns(UserWarning, match="cannot find"):
        campaign.status()
    with pytest.warns(UserWarning, match="most of the nodes tried"):
        campaign.rebase(save_ring(tmp_path / "other.basis", list(range(20)), k=4))


def test_top_leaves_out_or_names_a_node_that_failed(start):
    campaign = start()
    campaign.tell([{"node": 1000, "reward": 0}, {"node": 1090, "reward": 1}])
    best = campaign.top(1, tried=False)[0]["node"]
    campaign.fail(picks := campaign.ask(only=[best]) + campaign.ask(only=[1090]))
    untried = [row["node"] for row in campaign.top(120, tried=False)]
    assert len(untried) == 117 and best not in untried
    with pytest.warns(UserWarning, match=f"failed, and are not offered again: 1090, {best}"):
        assert len(campaign.top(120)) == 120
    campaign.withdraw(picks)
    assert campaign.top(1, tried=False)[0]["node"] == best
