"""A ledger of each schema version, as its release wrote it. These files are never made again."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

import sparsebandit as sb
from tests.campaign.worlds import STORED, column, file_only, save_ring, sql


def test_version_1_opens_and_goes_on(tmp_path):
    for name in ("campaign-1.db", "campaign-1.basis"):
        shutil.copy(STORED / name, tmp_path)
    campaign = sb.Campaign(tmp_path / "campaign-1.db")
    status, trials = campaign.status(), campaign.export()
    expected = {"users": 2, "asked": 12, "pending": 4, "expired": 2, "recorded": 7, "corrected": 1, "seed": 3}
    assert {name: status[name] for name in expected} == expected
    assert status["model"] == {"name": "adaptive", "revision": 1}
    assert column(trials, "reward") == [0.5, 1, 2, 3, 4, 5, None, None, 7, None, None, None, None]
    assert column(campaign.ask(4, user="ann", key="tuesday"), "trial") == [10, 11, 12, 13]
    assert campaign.tell([{"node": "n0", "reward": 7}], user="bo", key="survey")["unchanged"] == 1
    assert campaign.tell([{"trial": 10, "reward": 1}])["recorded"] == 1
    assert campaign.top(1, user="bo", tried=True)[0]["observed"] >= 5
    assert campaign.report()["random"]["picks"] == 3
    tried = {trial["node"] for trial in trials if trial["user"] == "ann"}
    assert tried.isdisjoint(column(campaign.ask(16, user="ann"), "node"))
    with pytest.raises(sb.ExhaustedError):
        campaign.ask(user="ann")
    # The prior mean and the features are read in their other form only by a rebase.
    assert campaign.rebase(save_ring(tmp_path / "new.basis", [f"n{i}" for i in range(30)]))["gone_nodes"] == 0
    assert len(campaign.ask(6, user="ann")) == 6


def test_version_2_opens_and_goes_on(tmp_path):
    for name in ("campaign-2.db", "campaign-1.basis"):
        shutil.copy(STORED / name, tmp_path)
    campaign = sb.Campaign(tmp_path / "campaign-2.db")
    trials, status = campaign.export(), campaign.status()
    assert column(trials, "state") == ["recorded"] * 3 + [
        "failed",
        "pending",
        "pending",
        "withdrawn",
        "recorded",
    ]
    assert column(trials, "cost") == [1 + int(trial["node"][1:]) % 4 for trial in trials]
    expected = {"budget": 40, "minimize": True, "withdrawn": 2, "features": True, "elsewhere": 1}
    assert {name: status[name] for name in expected} == expected
    tried = {trial["node"] for trial in trials if trial["state"] != "withdrawn"}
    assert set(column(campaign.ask(17), "node")) == {f"n{i}" for i in range(24)} - tried


@pytest.mark.parametrize("statement", ["SELECT 1", "DELETE FROM snapshots"])
def test_a_pooled_version_2_keeps_its_history(tmp_path, statement):
    for name in ("campaign-2-pooled.db", "campaign-1.basis"):
        shutil.copy(STORED / name, tmp_path)
    sql(tmp_path / "campaign-2-pooled.db", statement)
    campaign = sb.Campaign(tmp_path / "campaign-2-pooled.db")
    status = campaign.status()
    expected = {"pool": True, "half_life_seconds": 30 * 86_400, "recorded": 3, "failed": 1, "pending": 3}
    assert {name: status[name] for name in expected} == expected
    assert len(campaign.top(24, user="u7", tried=True)) == 8
    assert column(campaign.ask(3, users=["u1", "ann"]), "user") == ["u1"] * 3 + ["ann"] * 3


@pytest.mark.parametrize("name", ["2-plain-full", "2-pooled-full", "3"])
def test_every_trial_and_setting_is_as_its_release_showed_it(tmp_path, name):
    """Each has pending picks, costs, features and a half-life, and a prior mean or a history."""
    for file in (f"campaign-{name}.db", "campaign-1.basis"):
        shutil.copy(STORED / file, tmp_path)
    shown = json.loads((STORED / f"campaign-{name[0]}.json").read_text())[f"campaign-{name}.db"]
    campaign = sb.Campaign(tmp_path / f"campaign-{name}.db")
    for _ in ("as stored", "after the write that migrates it"):
        assert campaign.export() == shown["trials"]
        assert {key: campaign.status()[key] for key in shown["status"]} == pytest.approx(shown["status"])
        assert column(campaign.ask(4, user="ann", key="last"), "trial") == [35, 36, 37, 38]
    told = [row for row in shown["trials"] if row["user"] == "ann" and row["state"] == "recorded"]
    assert sum(column(campaign.top(24, user="ann"), "rewards")) == len(told)
    assert campaign.tell([{"trial": 38, "reward": 2}])["recorded"] == 1
    picks = campaign.ask(3, user="ann")
    assert column(campaign.export()[-3:], "cost") == [1 + int(pick["node"][1:]) % 4 for pick in picks]


@file_only
def test_version_1_is_migrated_by_its_first_write_and_not_by_looking(start, path, tmp_path):
    old = shutil.copy(STORED / "campaign-1.db", tmp_path / "old.db")
    shutil.copy(STORED / "campaign-1.basis", tmp_path)
    campaign, before = sb.Campaign(old), old.read_bytes()

    def look():
        return (
            campaign.export(),
            campaign.status(),
            campaign.top(user="bo"),
            campaign.explain(10),
            campaign.report(),
        )

    with closing(sqlite3.connect(old, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")  # shuts out writes as a read-only file does, even for root
        seen = look()
    with pytest.raises(sb.InputError):
        campaign.withdraw(10)
    assert old.read_bytes() == before
    assert campaign.expire(timedelta(days=90_000)) == 0
    assert look() == seen
    start()
    for query in ("PRAGMA user_version", "SELECT name, sql FROM sqlite_master ORDER BY name"):
        assert sql(old, query) == sql(path, query)


@file_only
def test_new_ledgers_have_the_schema_of_their_version(start, path, tmp_path):
    start()
    ((version,),) = sql(path, "PRAGMA user_version")
    released = shutil.copy(STORED / f"campaign-{version}.db", tmp_path)
    query = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert sql(path, query) == sql(released, query)


def test_the_digest_of_a_file_does_not_depend_on_pythons_unicode(start, path):
    start().tell([{"user": "Zoë", "node": 1000, "reward": 0.5}])
    digest = hashlib.sha256(rb"[('Zo\xeb', '1000', 0.5)]").hexdigest()
    assert sql(path, "SELECT digest FROM tells") == [(digest,)]
