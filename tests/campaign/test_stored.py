"""A ledger of each schema version, as its release wrote it. These files are never made again."""

import hashlib
import shutil
from pathlib import Path

import pytest

import sparsebandit as sb
from tests.campaign.worlds import column, save_ring, sql

STORED = Path(__file__).parents[1] / "stored"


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
