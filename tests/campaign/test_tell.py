import json
from datetime import timedelta

import numpy as np
import openpyxl
import pytest

import sparsebandit as sb
from sparsebandit.campaign.wording import may_have_become
from tests.campaign.worlds import column, contents, file_only, filled, observed, save_ring


def rewards(campaign):
    return column(campaign.export(), "reward")


def sheet(picks, values, separator=","):
    rows = [("trial", "user", "node", "reward")]
    rows += [
        (pick["trial"], pick["user"], pick["node"], value) for pick, value in zip(picks, values, strict=True)
    ]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def test_a_file_filled_in_over_days_counts_each_reward_once(start, tell, path):
    campaign = start()
    picks = campaign.ask(3)
    assert tell(sheet(picks, [1, "", 0])).stdout == "Recorded 2 rewards, 1 left blank.\n"
    before = contents(path)
    tell(sheet(picks, [1, "", 0]))
    assert contents(path) == before
    assert campaign.status()["pending"] == 1
    told = json.loads(tell(sheet(picks, ["", 0.5, 0]), "--json").stdout)
    assert (told["recorded"], told["unchanged"], told["blank"]) == (1, 1, 1)
    assert rewards(campaign) == [1, 0.5, 0]


def test_a_conflict_needs_correct_and_the_old_value_is_kept(start, tell):
    campaign = start()
    picks = campaign.ask(2)
    tell(sheet(picks, ["", 1]))
    assert "line 3: trial 2 already has the reward 1, not 2" in tell(sheet(picks, [5, 2]), status=2).stderr
    tell(sheet(picks, [5, 2]), "--correct")
    assert rewards(campaign) == [5, 2]
    assert campaign.export()[1]["corrections"].startswith("was 1.0 until 20")


@file_only
def test_a_spreadsheets_15_digits_are_no_conflict(start, tell):
    picks = start().ask(1)
    tell(sheet(picks, [1 / 3]))
    assert "1 already known" in tell(sheet(picks, ["0.333333333333333"])).stdout
    tell(sheet(picks, ["0.3333"]), status=2)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("2,,,inf", "inf"),
        ("2,,,good", "good"),
        ("2,,,1e200", "within"),
        ("99,,,1", "no trial 99"),
        ("2.5,,,1", "not a trial number"),
        ("0,,,1", "not a trial number"),
        ("2,,5,1", "another campaign"),
        ("2,,5,", "another campaign"),
        ("2,bo,,1", "not 'bo'"),
        ("1,,,0", "earlier row"),
        (",,,1", "neither a trial nor a node"),
        (",,5,1", "not in the graph"),
    ],
)
@file_only
def test_one_bad_row_refuses_the_file_and_names_its_line(start, tell, row, words):
    start().ask(3)
    message = tell(f"trial,user,node,reward\n1,,,1\n\n{row}\n3,,,1\n", "--correct", status=2).stderr
    assert "told.csv, line 4" in message
    assert words in message


@pytest.mark.parametrize(
    "text", ["1,0.5\n2,1\n", "trial,result\n1,2\n", "user,reward\nann,1\n", "trial\n1000\n"]
)
@file_only
def test_columns_are_never_guessed(start, tell, text):
    start().ask(2)
    assert "trial and reward, or node and reward" in tell(text, status=2).stderr


@file_only
def test_a_column_sorted_on_its_own_is_caught(start, tell):
    picks = start().ask(3)
    slipped = [pick | {"trial": 4 - pick["trial"]} for pick in picks]
    assert "sorted on its own" in tell(sheet(slipped, [1, 2, 3]), status=2).stderr


def test_sorted_rows_give_the_same_model(start, ring, tmp_path):
    one, other = start(), sb.Campaign.create(tmp_path / "other.db", ring)
    one.tell(filled(one.ask(21)))
    other.tell(sorted(filled(other.ask(21)), key=lambda row: row["reward"]))
    assert one.ask(5) == other.ask(5)


@file_only
def test_a_european_csv_and_a_workbook(start, tell, tmp_path):
    campaign = start()
    picks = campaign.ask(4)
    tell("\ufeff" + sheet(picks, ["0,5", "1,25", "", ""], ";").upper().replace("\n", "\r\n") + ";;;\r\n")
    book = openpyxl.Workbook()
    for row in [list(picks[0]), *(list(pick.values()) for pick in filled(picks[2:], lambda _: 2.5))]:
        book.active.append(row)
    book.save(tmp_path / "told.xlsx")
    campaign.tell(tmp_path / "told.xlsx")
    assert rewards(campaign) == [0.5, 1.25, 2.5, 2.5]


def test_awkward_ids_and_names_come_back_from_the_file_that_ask_wrote(start, cli, tell, path, tmp_path):
    ids = [
        "007",
        "7",
        "=1+1",
        "-x",
        "NA",
        "a,b",
        'say "hi"',
        "#tag",
        "Zoë",
        " padded ",
        "'quote",
        "1e5",
        "a\nb",
    ]
    campaign = start(save_ring(tmp_path / "text.basis", ids, k=4))
    cli("campaign", "ask", path, "-n", len(ids), "--user", "@é;1", "-o", tmp_path / "picks.csv")
    tell((tmp_path / "picks.csv").read_text("utf-8").replace(",\n", ",1\n"))
    assert {row["node"]: row["reward"] for row in campaign.export()} == dict.fromkeys(ids, 1)
    assert "13 already known" in tell(cli("campaign", "export", path).stdout).stdout


@pytest.mark.parametrize(
    ("written", "seen", "possible"),
    [
        ("007", "7", True),
        ("12", "12.0", True),
        ("12345", "12,345", True),
        ("123456789012", "1.23457E+11", True),
        ("123456789012", "1,23457E+11", True),
        ("9007199254740993", "9007199254740990", True),
        ("1e5", "1.00E+05", True),
        ("SEPT2", "2-Sep", True),
        ("1-2", "02-Jan", True),
        ("2024-03-01", "3/1/2024", True),
        ("true", "TRUE", True),
        ("Łódź", "?ód?", True),
        ("Zoë8", "ZoÃ«8", True),
        ("Ád à", "Ã\x81d Ã", True),
        ("7", "8", False),
        ("123456789012", "123456789013", False),
        ("123456789012", "1.23458E+11", False),
        ("9007199254740993", "9007199254740994", False),
        ("3-14", "5-9", False),
        ("SEPT2", "MARCH1", False),
        ("cup", "Cup", False),
        ("Łódź", "Lublin", False),
    ],
)
def test_what_a_spreadsheet_may_do_to_an_id(written, seen, possible):
    assert may_have_become(written, seen) == possible


def test_a_late_reward_for_an_expired_trial_is_taken(start, cli, path):
    campaign = start()
    picks = campaign.ask(2)
    assert "0 pending" in cli("campaign", "expire", path, "--older-than", "12h").stdout
    assert "not an age" in cli("campaign", "expire", path, "--older-than", "soon", status=2).stderr
    assert campaign.expire("90min") == 0
    assert "2 pending" in cli("campaign", "expire", path, "--older-than", "0").stdout
    campaign.tell(filled(picks[:1]))
    assert column(campaign.export(), "state") == ["recorded", "expired"]


@pytest.mark.parametrize("repeat", [True, False])
def test_observations_count_once_when_retold_resorted_or_extended(start, tell, repeat):
    campaign = start(repeat=repeat)
    tell("node,reward\n1000,1\n1003,2\n1000,1\n")
    assert "--key" in tell("Reward;Node\n2,0;1003\n1;1000\n1;1000.0\n").stderr
    assert campaign.status()["recorded"] == 3
    tell("node,reward\n1000,1\n1003,2\n1000,1\n1006,0\n1003,7\n", *["--correct"] * repeat)
    assert sorted(rewards(campaign)) == [0, 1, 1, 2, 7]


def test_a_second_observation_needs_a_key_and_a_correction_needs_correct(start, tell):
    campaign = start()
    tell("node,reward\n1000,1\n")
    message = tell("node,reward\n1000,2\n", status=2).stderr
    assert "--correct" in message
    assert "--key" in message
    tell("node,reward\n1000,2\n", "--correct")
    for _ in range(2):
        tell("node,reward\n1000,2\n", "--key", "tuesday")
    assert rewards(campaign) == [2, 2]
    tell("node,reward\n1000,3\n", "--key", "tuesday", status=2)
    assert "unclear which" in tell("node,reward\n1000,3\n", "--correct", status=2).stderr
    tell("node,reward\n1000,3\n", "--key", "tuesday", "--correct")
    assert rewards(campaign) == [2, 3]


@pytest.mark.parametrize("repeat", [True, False])
def test_a_node_answers_its_pending_trial_and_the_same_sheet_without_trials_is_no_news(start, repeat):
    campaign = start(repeat=repeat)
    first = campaign.ask(2)
    campaign.expire(timedelta(0))
    second = campaign.ask(2, only=[1000, 1003])
    campaign.tell(observed(column(first, "node")))
    campaign.tell(filled(second))
    campaign.tell(filled(first))
    campaign.tell(observed(column(second, "node")), correct=repeat)
    status = campaign.status()
    assert [status[name] for name in ("recorded", "elsewhere", "pending", "expired")] == [4, 0, 0, 0]


def test_a_reward_equal_to_an_earlier_one_answers_the_trial_that_waits_for_it(start):
    campaign = start()
    for _ in range(3):
        campaign.ask(only=[1000])
        assert campaign.tell([{"node": 1000, "reward": 1}])["recorded"] == 1
    assert rewards(campaign) == [1, 1, 1]


def test_a_retry_does_not_answer_a_second_trial(start):
    campaign = start()
    campaign.ask(only=[1000]), campaign.ask(only=[1000])
    campaign.tell([{"node": 1000, "reward": 1}])
    with pytest.raises(sb.InputError, match="trial 2 is pending"):
        campaign.tell([{"node": 1000, "reward": 1}])
    assert rewards(campaign) == [1, None]


def test_an_old_file_of_observations_never_answers_a_later_trial(start, tell):
    campaign = start()
    tell("node,reward\n1000,1\n1006,0\n")
    campaign.ask(only=[1000])
    assert "pending, and stay so" in tell("node,reward\n1000,1\n1006,0\n").stderr
    assert "trial 3 is pending" in tell("node,reward\n1000,1\n1003,0\n", status=2).stderr
    assert rewards(campaign) == [1, 0, None]
    tell("node,reward\n1000,0\n")
    assert rewards(campaign) == [1, 0, 0]


@pytest.mark.parametrize(
    "text", ["1090\n1000\n", "node\r\n1090\r\n1000\r\n1090\r\n", "\ufeffgene\n1090\n1000"]
)
@file_only
def test_a_bare_list_is_a_list_of_hits(start, tell, text):
    campaign = start()
    assert "each with reward 1" in tell(text).stderr
    with pytest.warns(UserWarning, match="repeated"):
        assert campaign.tell(np.array([1000, 1090]))["unchanged"] == 2
    assert [(row["node"], row["reward"]) for row in campaign.export()] == [(1090, 1), (1000, 1)]


def test_ids_that_excel_garbled_are_understood_and_make_no_new_user(start, tell, tmp_path):
    campaign = start(save_ring(tmp_path / "text.basis", ["Zoë", "Åsa", "Bo", "Di"], k=2))
    campaign.ask(only=["Zoë"], user="José")
    tell("trial,user,node,reward\n1,JosÃ©,ZoÃ«,1\n,José,Ã…sa,2\n")
    assert [(row["node"], row["reward"]) for row in campaign.export()] == [("Zoë", 1), ("Åsa", 2)]
    assert "as Excel garbles it" in tell("user,node,reward\nJosÃ©,Bo,1\n", status=2).stderr


@file_only
def test_hits_may_hold_spaces_and_come_through_a_pipe(start, cli, path, tmp_path):
    campaign = start(save_ring(tmp_path / "text.basis", ["Ada Lovelace", "Bo", "Carl F Gauss", "Di"], k=2))
    cli("campaign", "tell", path, "-", stdin="Carl F Gauss\nBo\nAda Lovelace\n")
    cli("campaign", "tell", path, "-", stdin="node reward\nDi 0.5\n")
    assert rewards(campaign) == [1, 1, 1, 0.5]


@pytest.mark.parametrize("library", ["pandas", "polars"])
@file_only
def test_a_frames_nan_stays_pending(start, library):
    frame, campaign = pytest.importorskip(library).DataFrame, start()
    picks = campaign.ask(4)
    told = campaign.tell(
        frame([row | {"reward": r} for row, r in zip(picks, [1.5, np.nan, None, 0.0], strict=True)])
    )
    assert (told["recorded"], told["blank"]) == (2, 2)
    campaign.tell(frame({"trial": [2.0, None], "node": [None, 1003.0], "reward": ["failed", "2"]}))
    assert rewards(campaign) == [1.5, None, None, 0, 2]
    with pytest.raises(sb.InputError, match="finite"):
        campaign.tell(frame({"trial": [3], "reward": [np.inf]}))


def test_rewards_are_not_filed_under_a_new_user_by_mistake(start, tell):
    campaign = start()
    campaign.ask(users=["007", "123456789012"], only=[1003])
    assert "--user" in tell("node,reward\n1000,1\n", status=2).stderr
    assert "'007'" in tell("user,node,reward\n7,1000,1\n", status=2).stderr
    assert "long number" in tell("user,node,reward\n1.23457E+11,1000,1\n", status=2).stderr
    tell("user,node,reward\nbo,1000,1\n", "--user", "007", status=2)
    tell("node,reward\n1000,1\n", "--user", "007")
    assert "1 new user" in tell("user,node,reward\nZoë,1000,2\n").stdout
    assert "1 already known" in tell("user,node,reward\nZoe\u0308,1000,2\n").stdout
    assert [(row["user"], row["reward"]) for row in campaign.export()[2:]] == [("007", 1), ("Zoë", 2)]


def test_numpy_values_are_taken(start):
    campaign = start()
    campaign.ask(1, only=[1003])
    campaign.tell([{"trial": np.int64(1), "reward": np.True_}, {"node": 1000.0, "reward": np.float32(0.5)}])
    assert rewards(campaign) == [1, 0.5]


@pytest.mark.parametrize(
    "row", [{"trial": 2, "reward": float("nan")}, {"trial": 2, "reward": [1]}, {"trial": 2}, (2, 1.0)]
)
@file_only
def test_a_bad_row_in_python_refuses_them_all(start, row):
    campaign = start()
    campaign.ask(2)
    with pytest.raises(sb.InputError, match=r"rows\[1\]"):
        campaign.tell([{"trial": 1, "reward": 1}, row])
    assert rewards(campaign) == [None, None]


@pytest.mark.parametrize("name", ["user_id", "UserID", "Customer"])
@file_only
def test_a_user_column_under_another_name_is_not_passed_over(start, tell, name):
    campaign = start()
    assert f"--role {name}=user" in tell(f"{name},node,reward\nann,1000,1\nbo,1003,0\n", status=2).stderr
    campaign.ask()
    tell(f"trial,{name},reward\n1,ann,1\n")
    tell(f"{name},node,paid\nann,1000,2\n", "--role", f"{name}=user", "--role", "paid=reward")
    assert [(row["user"], row["reward"]) for row in campaign.export()] == [("", 1), ("ann", 2)]


def test_mixing_named_and_unnamed_users_is_remarked_on(start, tell, cli, path, ring, tmp_path):
    start().ask()
    assert "with and without" in tell("user,node,reward\nann,1000,1\n").stderr
    assert not tell("user,node,reward\nbo,1000,1\n").stderr
    sb.Campaign.create(tmp_path / "named.db", ring).ask(users=["ann", "bo"])
    assert "with and without" in cli("campaign", "ask", tmp_path / "named.db").stderr


@file_only
def test_a_data_frames_missing_name_is_no_name(start):
    campaign = start()
    campaign.tell([{"user": float("nan"), "node": 1000, "reward": 1}])
    assert column(campaign.export(), "user") == [""]


@file_only
def test_rows_that_a_spreadsheet_left_in_one_cell_get_advice(start, tell):
    start().ask()
    assert "split the cells" in tell("trial,user,node,reward;\n1,,1000,1;\n", status=2).stderr
