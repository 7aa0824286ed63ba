"""The two promises: released programs keep working, and stored files open whole."""

import json
import shutil
from pathlib import Path

import pytest

import sparsebandit as sb
from sparsebandit.experiment.execution import read_result
from tests import released

STORED = Path(__file__).parent / "stored" / "release-1"
PINNED = json.loads((STORED / "pinned.json").read_text(encoding="utf-8"))


# The changelog gives the upgrade step for each of these.
REMOVED = {"revision", "--revision", "prior_weight"}


@pytest.mark.parametrize("name", PINNED["campaigns"])
def test_a_stored_campaign_keeps_every_trial_and_goes_on(name, tmp_path):
    for file in (name, "graph.basis"):
        shutil.copy(STORED / file, tmp_path)
    campaign, pinned = sb.Campaign(tmp_path / name), PINNED["campaigns"][name]["trials"]
    assert [
        {key: row[key] for key in old} for row, old in zip(campaign.export(), pinned, strict=True)
    ] == pinned
    picks = campaign.ask(6, user="ann")
    campaign.tell([{"trial": pick["trial"], "reward": 0.5} for pick in picks])
    assert [row["reward"] for row in campaign.export()[len(pinned) :]] == [0.5] * 6


def test_stored_runs_can_be_read():
    results = [read_result(path) for path in (STORED / "finished").iterdir()]
    assert sorted(result["regret"] for result in results) == sorted(run["regret"] for run in PINNED["runs"])


def test_every_released_name_takes_its_released_arguments():
    today = released.python_interface()
    for name, listed in PINNED["python"].items():
        if name.rpartition(".")[2] in REMOVED:
            continue
        parameters = [parameter for parameter in listed if parameter[0] not in REMOVED]
        positional = [parameter[0] for parameter in parameters if "POSITIONAL" in parameter[1]]
        assert [parameter[0] for parameter in today[name][: len(positional)]] == positional, name
        assert {parameter[0] for parameter in parameters} <= {parameter[0] for parameter in today[name]}, name
        required = {parameter[0] for parameter in today[name] if parameter[2]}
        assert required <= {parameter[0] for parameter in parameters if parameter[2]}, name


def test_every_released_command_takes_its_released_flags():
    today = released.command_interface()
    for name, flags in PINNED["commands"].items():
        assert set(flags) - REMOVED <= set(today[name]), name
