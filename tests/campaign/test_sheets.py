"""What a sheet's cells mean, and that none of them is lost."""

import csv
import io
import os
import shutil
import time

import numpy as np
import openpyxl
import pytest

import sparsebandit as sb
from tests.campaign.worlds import STORED, column, contents, file_only


def rewards(campaign):
    return column(campaign.export(), "reward")


def rows(day):
    return [{"node": node, "reward": reward} for node, reward in day.items()]


@pytest.mark.parametrize("tuesday", [{1000: 1, 1003: 0}, {1000: 1}, {1000: 1, 1006: 0, 1003: 0}])
def test_a_second_days_equal_reward_is_never_dropped(start, tuesday):
    campaign = start()
    campaign.tell(rows({1000: 1, 1003: 0}))
    with pytest.raises(sb.InputError, match=r"may be old or new.*key="):
        campaign.tell(rows(tuesday))
    for _ in range(2):
        campaign.tell(rows(tuesday), key="tuesday")
    assert rewards(campaign) == [1, 0, *tuesday.values()]


@file_only
def test_only_the_very_file_counts_as_told_twice(start, tmp_path):
    campaign, monday, tuesday = start(), tmp_path / "monday.csv", tmp_path / "tuesday.csv"
    for file in (monday, tuesday):
        file.write_text("node,reward\n1000,1\n")
    campaign.tell(monday)
    with pytest.warns(UserWarning, match="repeated"):
        assert campaign.tell(monday)["unchanged"] == 1
    os.utime(monday, (time.time() + 86_400,) * 2)  # as a daily job writes it
    for file in (monday, tuesday):
        with pytest.raises(sb.InputError, match=r"line 2.*old or new"):
            campaign.tell(file)


def test_other_columns_are_kept_and_come_back_in_the_export(start, tell, cli, path):
    campaign = start()
    campaign.ask(3)
    sheet = "trial,mean,reward,who,cost\n1,0.3,1,=ann,12\n2,0.1,,bo,\n"
    tell(sheet)
    before = contents(path)
    tell(sheet)
    assert contents(path) == before
    campaign.tell(
        [{"trial": 2, "reward": 0, "note": 'it\'s "late"\0'}, {"node": 1000, "reward": 2, "who": 7}]
    )
    campaign.tell([{"trial": 2, "reward": 0, "note": "called twice", "who": None}])
    trials = campaign.export()
    assert [(row["who"], row["told_cost"], row["note"], row["cost"]) for row in trials] == [
        ("=ann", "12", None, None),
        ("bo", None, "called twice", None),
        (None, None, None, None),
        ("7", None, None, None),
    ]
    tell(text := cli("campaign", "export", path).stdout)
    assert "'=ann" in text
    campaign.tell(trials)
    assert campaign.export() == trials


@file_only
def test_rows_from_a_dict_reader(start, cli, path):
    campaign = start()
    sheet = list(csv.DictReader(io.StringIO(cli("campaign", "ask", path, "-n", 4, "--user", "=a").stdout)))
    for row, cell in zip(sheet, ["0.5", "", "failed", " 2 "], strict=True):
        row["reward"] = cell
    campaign.tell(iter(sheet))
    campaign.tell(csv.DictReader(["\ufeffNode,User,Reward", "1000,bo,3"]))
    assert rewards(campaign) == [0.5, None, None, 2, 3]
    assert column(campaign.export(), "state")[1:3] == ["pending", "failed"]
    with pytest.raises(sb.InputError, match="'good'"):
        campaign.tell([{"trial": "2", "reward": "good"}])


@file_only
def test_percentages_bounds_and_the_states_of_a_run(start, tell):
    campaign = start()
    campaign.ask(7)
    tell("trial,reward\n1,45%\n2,50 %\n3,<1%\n4,running\n5,NA\n")
    assert rewards(campaign)[:5] == [45, 50, 1, None, None]
    assert campaign.export()[2]["told_reward"] == "<1%"
    assert "may be fractions" in tell("trial,reward\n4,0.6\n", status=2).stderr
    assert "Convert them" in tell("trial,reward\n4,6 mg\n", status=2).stderr
    tell("trial,reward\n4,60\n")
    assert (rewards(campaign)[3], campaign.status()["unit"]) == (60, "%")


@file_only
def test_percentages_are_not_mixed_with_fractions(start, tell):
    start().ask(2)
    tell("trial,reward\n1,0.45\n")
    assert "fractions or percentages" in tell("trial,reward\n2,50%\n", status=2).stderr


def test_percentages_go_on_as_fractions_where_a_release_read_them_so(tmp_path):
    for name in ("campaign-2-pooled.db", "campaign-1.basis"):
        shutil.copy(STORED / name, tmp_path)
    campaign = sb.Campaign(tmp_path / "campaign-2-pooled.db")
    trial = campaign.export(pending=True)[0]["trial"]
    campaign.tell([{"trial": trial, "reward": "45%"}])
    assert rewards(campaign)[trial - 1] == 0.45


def test_no_is_not_taken_for_an_amount(start, tell):
    campaign = start(minimize=True)
    assert "line 3" in tell("node,reward\n1000,31.5\n1003,no\n1006,64\n", status=2).stderr
    tell("node,reward\n1000,yes\n1003,no\n")
    tell("node,reward\n1006,31.5\n")
    assert "amounts such as 31.5" in tell("node,reward\n1009,no\n", status=2).stderr
    assert rewards(campaign) == [1, 0, 31.5]


@file_only
@pytest.mark.parametrize("text", ["1000\n999\n1003\n", "node,reward\n1000,1\n999,1\n1003,1\n"])
def test_the_advice_on_an_unknown_node_works(start, tell, text):
    campaign = start()
    assert "--ignore-unknown" in tell(text, status=2).stderr
    tell(text, "--ignore-unknown")
    assert column(campaign.export(), "node") == [1000, 1003]


@file_only
def test_the_order_and_spelling_of_columns_and_stray_ones_change_nothing(start, tell):
    campaign, chance = start(), np.random.default_rng(0)
    for _ in range(12):
        picks, values = campaign.ask(4), chance.integers(0, 400, 4) / 4
        respelled = [str(chance.choice(["{:.0f}", "{:.1f}", " {:.0f} "])) for _ in range(2)]
        cells = {
            "Trial": [respelled[0].format(pick["trial"]) for pick in picks],
            "NODE": [respelled[1].format(pick["node"]) for pick in picks],
            "reward": [str(chance.choice(["{}", "{:.4e}", "+{}"])).format(value) for value in values],
        }
        for name in chance.choice(["id", "score", "price", "date", "rating", "yield"], 3, replace=False):
            cells[name] = chance.integers(1, 5, 4).astype(str)
        names = chance.permutation(list(cells))
        tell("\n".join(map(",".join, [names, *zip(*map(cells.get, names), strict=True)])))
        assert rewards(campaign)[-4:] == values.tolist()


@file_only
def test_first_rewards_that_a_feature_gives_away_are_refused(start):
    nodes, values = np.arange(1000, 1360, 3), np.random.default_rng(0).normal(size=120)
    campaign = start(features={"node": nodes, "size": nodes % 7, "copy": 2 * values})
    with pytest.raises(sb.InputError, match=r"give these rewards away.*copy"):
        campaign.tell({"node": nodes[:40], "reward": values[:40]})
    assert campaign.tell({"node": nodes[:40], "reward": values[40:80]})["recorded"] == 40


@file_only
def test_results_beside_a_blank_reward_column_are_not_passed_over(start, tell):
    campaign, sheet = start(), "trial,reward,result\n1,,1\n2,,0\n"
    campaign.ask(2)
    assert "--role result=reward" in tell(sheet, status=2).stderr
    tell(sheet, "--role", "result=reward")
    assert rewards(campaign) == [1, 0]


@pytest.mark.parametrize("command", ["ask", "export", "top"])
@pytest.mark.parametrize(
    "text",
    [
        "trial,reward\n1,1\n2,0\n",
        "trial,reward\n1,2\n",
        "trial,reward\n2,failed\n",
        "trial,reward\n2,good\n",
        "trial,reward\n1,1\n2,0,5\n",
        "trial,reward,result\n2,,1\n",
        "trial,user,node,reward;\n2,,1003,1;\n",
        "trial,node,reward\n1,1006,1\n",
        "node,reward\n1000,1\n",
    ],
)
@file_only
def test_results_that_were_not_told_are_never_overwritten(start, cli, path, tmp_path, command, text):
    campaign, sheet = start(), tmp_path / "picks.csv"
    campaign.ask(only=[1000]), campaign.ask(only=[1003])
    campaign.tell([{"trial": 1, "reward": 1}])
    sheet.write_text(text)
    before = contents(path)
    assert "would lose results" in cli("campaign", command, path, "-o", sheet, status=2).stderr
    assert (sheet.read_text(), contents(path)) == (text, before)


def test_a_sheet_that_is_blank_or_told_may_be_replaced(start, cli, path, tmp_path):
    campaign, sheet = start(), tmp_path / "picks.csv"
    for _ in range(2):
        cli("campaign", "ask", path, "-n", 3, "-o", sheet)
    sheet.write_text(
        sheet.read_text().replace(",\n", ",0.1\n", 1).replace(",\n", ",failed\n", 1) + ",,1000,,,2\n"
    )
    assert "line 2" in cli("campaign", "ask", path, "-o", sheet, status=2).stderr
    campaign.tell(sheet)
    cli("campaign", "export", path, "-o", sheet)
    campaign.tell([{"trial": 4, "reward": 3}], correct=True)
    campaign.withdraw(7)
    for command in ("top", "top", "ask"):
        cli("campaign", command, path, "-o", sheet)
    assert sheet.read_text().splitlines()[1].startswith("8,")


@file_only
def test_a_filled_workbook_and_a_list_of_candidates_are_kept(start, cli, path, tmp_path):
    campaign, sheet, stock = start(goal="yield"), tmp_path / "picks.xlsx", tmp_path / "stock.csv"
    cli("campaign", "ask", path, "-o", sheet)
    book = openpyxl.load_workbook(sheet)
    book.active["F2"] = 41
    book.save(sheet)
    assert "row 2" in cli("campaign", "ask", path, "-o", sheet, status=2).stderr
    campaign.tell(sheet)
    cli("campaign", "ask", path, "-o", sheet)
    stock.write_text("node\n1000\n")
    assert "would overwrite" in cli("campaign", "ask", path, "--only", stock, "-o", stock, status=2).stderr
