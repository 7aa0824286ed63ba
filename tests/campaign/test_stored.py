"""A ledger of each schema version, as its release wrote it. These files are never made again."""

import shutil
from pathlib import Path

import pytest

import sparsebandit as sb
from tests.campaign.worlds import column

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
