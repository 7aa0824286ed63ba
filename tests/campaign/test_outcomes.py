"""Failed and withdrawn trials."""

import json
from datetime import timedelta

import pytest

import sparsebandit as sb
from tests.campaign.worlds import column, contents, file_only, filled, hill, observed


def states(campaign):
    return column(campaign.export(), "state")


@pytest.mark.parametrize("holdout", [0.0, 0.5])
@pytest.mark.parametrize("repeat", [True, False])
def test_a_failed_node_is_offered_again_only_when_it_alone_is_asked_for(start, path, repeat, holdout):
    campaign = start(repeat=repeat, holdout=holdout)
    assert campaign.fail(campaign.ask(2, only=[1087, 1090])) == 2
    assert campaign.fail([1, 2]) == 0
    status = campaign.status()
    assert (status["failed"], status["pending"], status["recorded"]) == (2, 0, 0)
    with pytest.raises(sb.ExhaustedError):
        campaign.ask(2, only=[1087, 1090, 1093])
    (retry,) = campaign.ask(only=[1090])
    assert {1087, 1090}.isdisjoint(
        column(sb.Campaign(path).ask(118, only=campaign.basis.ids[[*range(30), *range(31, 120)]]), "node")
    )
    campaign.tell(filled([retry]))
    assert campaign.ask(user="bo", only=[1087, 1090, 1093], count=3)  # another user's trials are their own
    if repeat:
        assert set(column(campaign.ask(119), "node")) == set(campaign.basis.ids.tolist()) - {1087}


def test_a_failure_teaches_nothing(start):
    campaign = start()
    campaign.tell(observed([1000, 1090, 1201]))
    before = campaign.top(120)
    campaign.fail(campaign.ask(5))
    assert campaign.top(120) == before


def test_a_sheet_can_say_failed(start, tell, path):
    campaign = start()
    campaign.ask(4)
    sheet = "trial,reward\n1,0.5\n2, Failed\n3,\n4,FAILED\n"
    assert tell(sheet).stdout == "Recorded 1 reward, 2 failed, 1 left blank.\n"
    before = contents(path)
    tell(sheet)
    assert contents(path) == before
    assert states(campaign) == ["recorded", "failed", "pending", "failed"]
    assert "line 3" in tell("trial,reward\n2,failed\n3,flopped\n", status=2).stderr
    assert "marked as failed" in tell("trial,reward\n2,1\n", status=2).stderr
    assert "--correct" in tell("trial,reward\n1,failed\n", status=2).stderr
    tell("trial,reward\n2,1\n1,failed\n", "--correct")
    assert states(campaign) == ["failed", "recorded", "pending", "failed"]
    assert [(row["observed"], row["rewards"]) for row in campaign.top(tried=True)] == [(1, 1)]


def test_a_failure_can_be_told_by_node(start):
    campaign = start(repeat=False)
    campaign.ask(only=[1000])
    rows = [{"node": 1000, "reward": "failed"}, {"node": 1003, "reward": "failed"}]
    assert campaign.tell(rows)["failed"] == 2
    with pytest.warns(UserWarning, match="repeated earlier"):
        assert campaign.tell([*rows, *observed([1006])])["unchanged"] == 2
    assert states(campaign) == ["failed", "failed", "recorded"]
    with pytest.raises(sb.InputError, match="withdraw"):
        campaign.tell([{"node": 1006, "reward": "failed"}])


@pytest.mark.parametrize("policy", ["spectral-ts", "spectral-ucb"])
def test_after_a_withdrawal_all_is_as_if_the_reward_had_never_come(start, ring, tmp_path, policy):
    wrong, right = start(policy=policy), sb.Campaign.create(tmp_path / "right.db", ring, policy=policy)
    for campaign in (wrong, right):
        picks = campaign.ask(4, only=range(1201, 1290, 3))
        campaign.tell(filled(picks[:1]))
        if campaign is wrong:
            campaign.tell(filled(picks[1:3], lambda _: 2.0))
        campaign.tell(filled(picks[3:]))
        campaign.tell(observed([1000 + 3 * (i % 50) for i in range(12)]), key="survey")
        (later,) = campaign.ask(only=[1300])
    assert wrong.withdraw([2, 3]) == 2
    assert wrong.status()["pending"] == 3
    assert wrong.explain(later["trial"]) | {"mean_when_picked": 0} == right.explain(later["trial"]) | {
        "mean_when_picked": 0
    }
    for _ in range(2):
        picks = wrong.ask(5)
        assert picks == right.ask(5)
        wrong.tell(filled(picks)), right.tell(filled(picks))
    assert wrong.export()[1]["corrections"].startswith("was 2.0 until withdrawn at 20")


def test_a_withdrawn_observation_frees_its_node_and_can_be_told_again(start):
    campaign = start(repeat=False, budget=50)
    campaign.tell(observed([1000, 1003]))
    campaign.withdraw(1)
    status = campaign.status()
    assert [status[name] for name in ("elsewhere", "pending", "withdrawn", "spent")] == [1, 0, 1, 1]
    with pytest.warns(UserWarning, match="1 of the rows"):
        assert campaign.tell(observed([1000, 1003]))["recorded"] == 1
    campaign.withdraw(3)
    assert column(campaign.ask(only=[1000, 1003]), "node") == [1000]


def test_a_withdrawn_reward_does_not_come_back_in_silence(start):
    campaign = start()
    sheet = filled(campaign.ask(2))
    campaign.tell(sheet)
    campaign.withdraw([2])
    with pytest.warns(UserWarning, match="withdrawn from it"):
        campaign.tell(sheet)
    assert column(campaign.export(), "reward") == [hill(row["node"]) for row in sheet]


def test_the_commands_change_all_or_nothing(start, cli, path):
    campaign = start()
    campaign.tell(filled(campaign.ask(4)[:1]))
    before = contents(path)
    for arguments, words in [
        (["fail", 2, 1], "`withdraw` it first"),
        (["fail", 2, 9], "no trial 9"),
        (["withdraw", 1, 2], "it is pending"),
        (["withdraw"], "TRIAL"),
    ]:
        assert words in cli("campaign", arguments[0], path, *arguments[1:], status=2).stderr
    assert contents(path) == before
    assert json.loads(cli("campaign", "fail", path, 2, 3, "--json").stdout) == {"failed": 2}
    assert "2 trials" in cli("campaign", "withdraw", path, 1, 2).stdout
    assert campaign.expire(timedelta(0)) == 3
    assert states(campaign) == ["expired", "expired", "failed", "expired"]
    assert "failed" in cli("campaign", "status", path).stdout


@pytest.mark.parametrize("trials", ["12", [1.5], [True], None, [{"node": 1000}]])
@file_only
def test_only_trial_numbers_are_taken(start, trials):
    campaign = start()
    campaign.ask(2)
    with pytest.raises(sb.InputError, match="whole number"):
        campaign.fail(trials)
