"""A campaign on a table's basis speaks in the table's own words."""

import itertools
import re

import openpyxl
import pytest

import sparsebandit as sb
from tests.campaign.worlds import column, file_only

ROWS = list(itertools.product(["lime", "<b>soda", "lye"], [20, 40, 60, 80], [0.1, 0.3]))
pytestmark = file_only


def result(row):
    return row["temp"] / 2 + 30 * (row["base"] == "lye") + 10 * row["setting_source"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    lines = [f"{base},{temp},{source},{'12%' if temp == 20 else ''}," for base, temp, source in ROWS]
    (folder / "runs.csv").write_text("\n".join(["base,temp,source,yield,notes", *lines]))
    sb.embed_table(folder / "runs.csv", ignore=["yield", "notes"]).save(folder / "runs.basis")
    return folder


def test_a_workbook_of_settings_goes_out_and_comes_back(start, cli, path, runs, tmp_path):
    campaign, sheet = start(runs / "runs.basis", repeat=False), tmp_path / "picks.xlsx"
    cli("campaign", "ask", path, "-n", 3, "-o", sheet)
    book = openpyxl.load_workbook(sheet)
    header, *picks = book.active.values
    assert header == ("trial", "user", "node", "base", "temp", "setting_source", "mean", "sd", "yield")
    assert [pick[3:6] for pick in picks] == [ROWS[pick[2]] for pick in picks]
    book.active["I2"], book.active["I3"], book.active["E3"] = 41, 52, 85
    book.save(sheet)
    assert "was for temp" in cli("campaign", "tell", path, sheet, status=2).stderr
    book.active["E3"] = picks[1][4]
    book.save(sheet)
    cli("campaign", "tell", path, sheet)
    assert column(campaign.export(), "reward") == [41, 52, None]
    assert len(campaign.export()[0]) == 16 + 3  # the settings are no notes


@pytest.mark.parametrize("name", ["reward", "yield"])
def test_python_rows_take_either_name(start, runs, name):
    campaign = start(runs / "runs.basis")
    picks = campaign.ask(3)
    campaign.tell([pick | {name: result(pick)} for pick in picks])
    assert column(campaign.export(), "reward") == list(map(result, picks))


def test_results_are_found_by_their_settings(start, tell, runs):
    campaign = start(runs / "runs.basis", repeat=False)
    assert campaign.tell(runs / "runs.csv")["recorded"] == 6
    tell("yield,temp,base,source\n70,80.0,lye,0.30000000000000004\n")
    assert [ROWS[row["node"]] for row in campaign.export()[-2:]] == [("lye", 20, 0.3), ("lye", 80, 0.3)]
    assert "no row of the table" in tell("yield,temp,base,source\n70,85,lye,0.3\n", status=2).stderr


def test_top_and_the_report_show_settings_and_add_nothing_up(start, cli, path, runs, tmp_path):
    campaign = start(runs / "runs.basis", repeat=False)
    campaign.report(html=tmp_path / "r.html")
    picks = campaign.ask(12, random=True)
    campaign.tell([pick | {"yield": f"{result(pick)}%"} for pick in picks])
    best = max(picks, key=result)
    lead = f"The best yield so far is {result(best):g}%, with base={best['base']}, temp={best['temp']}, "
    said = cli("campaign", "report", path, "--html", tmp_path / "r.html").stdout
    assert said.startswith(lead) and "12 candidates are untried. They would average" in said
    page = (tmp_path / "r.html").read_text("utf-8").partition("<body>")[2]
    assert page.index("The best yield") < page.index("Results so far")
    assert "&lt;b&gt;soda" in page and "<b>soda" not in page
    top = cli("campaign", "top", path).stdout
    assert top.split()[:5] == ["base", "temp", "setting_source", "predicted", "yield"]
    for text in (said, page, top, cli("campaign", "status", path).stdout):
        assert not re.search(r"(?i)total|in all|\bnode\b", text)
