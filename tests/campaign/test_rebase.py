import json
import shutil

import numpy as np
import pytest

import sparsebandit as sb
from tests.campaign.worlds import column, filled, observed, save_ring

SHIFTED = [1000 + 3 * i for i in range(149, 29, -1)]  # 30 nodes gone, 30 new, and in another order


@pytest.fixture(scope="module")
def shifted(tmp_path_factory):
    return save_ring(tmp_path_factory.mktemp("bases") / "shifted.basis", SHIFTED)


def test_a_campaign_and_its_basis_move_together(ring, tmp_path, monkeypatch):
    for folder in ("bases", "runs"):
        (tmp_path / "old" / folder).mkdir(parents=True)
    shutil.copy(ring, tmp_path / "old" / "bases" / "g.basis")
    monkeypatch.chdir(tmp_path / "old")
    picks = sb.Campaign.create("runs/c.db", "bases/g.basis").ask(3, key="k")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").rename("new place?")
    assert sb.Campaign("new place?/runs/c.db").ask(3, key="k") == picks
    shutil.move("new place?/runs/c.db", ".")
    shutil.move("new place?/bases/g.basis", ".")
    assert len(sb.Campaign("c.db").ask(3)) == 3


def test_another_basis_in_its_place_is_refused_but_rewards_are_still_taken(
    start, cli, path, ring, shifted, tmp_path
):
    picks = start(shutil.copy(ring, tmp_path / "g.basis")).ask(2)
    (tmp_path / "g.basis").rename(tmp_path / "elsewhere.basis")
    assert "cannot find" in cli("campaign", "ask", path, status=2).stderr
    shutil.copy(shifted, tmp_path / "g.basis")
    assert "fingerprint" in cli("campaign", "ask", path, status=2).stderr
    assert "different basis" in cli("campaign", "status", path).stderr
    assert sb.Campaign(path).tell(filled(picks))["recorded"] == 2
    assert "place is recorded" in cli("campaign", "rebase", path, tmp_path / "elsewhere.basis").stdout
    cli("campaign", "ask", path)


def test_the_model_after_a_rebase_is_that_of_the_surviving_history(start, cli, path, shifted):
    campaign = start(prior_mean=np.arange(120.0) / 100, features=np.arange(120.0) % 7)
    history = observed(sorted(list(range(1000, 1360, 6)) * 5))
    campaign.tell(history)
    result = json.loads(cli("campaign", "rebase", path, "--basis", shifted, "--json").stdout)
    assert (result["gone_nodes"], result["gone_trials"]) == (15, 75)
    place = (np.array(SHIFTED) - 1000) / 3
    policy = sb.SpectralTS(
        sb.Basis.load(shifted),
        prior_mean=np.where(place < 120, place / 100, 0.595),
        features=np.where(place < 120, place % 7, np.nan),
    )
    policy.update_many(column(history[75:], "node"), column(history[75:], "reward"))
    best = campaign.top(120)  # an object that was open during the rebase follows it
    assert column(best, "mean") == pytest.approx(policy.predict(column(best, "node"))[0].tolist(), abs=1e-6)


def test_nodes_that_go_keep_their_trials_and_count_again_on_return(start, ring, shifted):
    campaign = start(repeat=False, holdout=0.3)
    picks = campaign.ask(3, only=[1000, 1003, 1006])
    campaign.tell(filled(picks[:1]))
    before = campaign.export()
    campaign.rebase(shifted)
    assert campaign.export() == before
    campaign.tell([{"node": f"{picks[1]['node']}.0", "reward": 1}])  # as a spreadsheet may spell it
    with pytest.raises(sb.InputError, match="left the graph"):
        campaign.explain(1)
    assert sorted(column(campaign.ask(120), "node")) == sorted(SHIFTED)
    campaign.rebase(ring)
    assert len(campaign.top(tried=True)) == 2
    assert sorted(column(campaign.ask(27), "node")) == list(range(1009, 1090, 3))
    assert campaign.report()["model"]["picks"] + campaign.report()["random"]["picks"] == 150


def test_ids_that_turn_into_text_are_the_same_nodes(start, ring, tmp_path):
    campaign = start(repeat=False)
    campaign.tell(observed([1000]))
    campaign.rebase(save_ring(tmp_path / "text.basis", ["1000", "1003", "new"], k=2))
    assert sorted(column(campaign.ask(2), "node")) == ["1003", "new"]
    assert campaign.tell(observed(["1000"]))["unchanged"] == 1
    campaign.rebase(ring)
    assert {1000, 1003}.isdisjoint(column(campaign.ask(118), "node"))
