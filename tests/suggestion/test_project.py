"""A lab's project: several goals, limits, the states of a row, plates, and files that come back."""

import itertools
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import sparsebandit as sb
from sparsebandit.suggestion.request import pareto_front

LIGANDS = {"L1": 0.0, "L2": 25.0, "L3": 8.0, "L4": -10.0}


@pytest.fixture(scope="module")
def truth():
    """Heat raises the yield and spoils the purity. L2 is the best ligand, and the dearest."""
    rows = itertools.product(LIGANDS, range(30, 130, 10), [0.05, 0.1, 0.2, 0.4], ["air", "argon"])
    table = pd.DataFrame(rows, columns=["ligand", "heat", "dose", "gas"])
    table["yield"] = 10 + 0.5 * table.heat + table.ligand.map(LIGANDS) + 10 * table.dose
    table["purity"] = 103.2 - table.heat / 10 - table.dose
    return table


def sheet(truth, tried=30, columns=("yield", "purity"), seed=0):
    known = np.random.default_rng(seed).permutation(len(truth)) < tried
    return truth[["ligand", "heat", "dose", "gas"]].assign(**{c: truth[c].where(known) for c in columns})


def unbeaten(points):
    beats = lambda a, b: all(x >= y for x, y in zip(a, b, strict=True)) and tuple(a) != tuple(b)  # noqa: E731
    return {i for i, point in enumerate(points) if not any(beats(other, point) for other in points)}


@pytest.mark.parametrize("goals", [1, 2, 3])
def test_the_front_is_what_nothing_beats(goals):
    points = np.random.default_rng(goals).integers(6, size=(60, goals)).astype(float)
    assert set(pareto_front(points)) == unbeaten(points)


def test_a_batch_spreads_along_the_trade_off(truth):
    runs = sheet(truth)
    runs.loc[runs.dropna().index[:4], "purity"] = np.nan  # these rows were tried all the same
    picks = sb.suggest(runs, goals={"yield": "max", "purity": "max"}, count=6)
    assert (picks.ligand == "L2").all() and picks.heat.nunique() >= 4 and np.ptp(picks.heat) >= 40
    assert picks["yield"].isna().all()
    for name, room in (("yield", 6), ("purity", 1)):
        assert picks[f"{name}_mean"].to_numpy() == pytest.approx(
            truth[name][picks.index].to_numpy(), abs=room
        )
    whole = runs.dropna()
    expected = whole.index[list(unbeaten(whole[["yield", "purity"]].to_numpy()))]
    assert set(picks.attrs["summary"]["best_rows"]) == set(expected)


def test_a_goal_may_be_a_value(truth):
    picks = sb.suggest(sheet(truth, columns=["yield"]), goals={"yield": 52}, count=4)
    assert (truth["yield"][picks.index] - 52).abs().max() < 4


def test_a_measured_limit_is_learned(truth):
    runs = sheet(truth)
    picks = sb.suggest(runs, "yield", 3, limits={"purity": (95, None)})
    assert (truth.purity[picks.index] >= 95).sum() >= 2 and picks.heat.between(70, 90).all()
    assert list(picks.columns[-5:]) == ["mean", "sd", "purity_mean", "purity_sd", "chance"]
    assert ((picks.chance > 0.5) == (picks.purity_mean > 95)).all() and (picks.ligand == "L2").all()
    assert picks.attrs["summary"]["best_rows"] == [runs["yield"][runs.purity >= 95].idxmax()]
    assert (truth.purity[sb.suggest(runs, "yield", 3).index] < 95).all()


def test_a_limit_may_be_a_pass_or_a_fail(truth):
    runs = sheet(truth.assign(clear=truth.heat <= 70), 40, ["yield", "clear"])
    picks = sb.suggest(runs, "yield", 4, limits={"clear": (1, None)})
    assert (picks.heat <= 70).sum() >= 3 and ((picks.chance > 0.5) == (picks.heat <= 70)).all()


def test_a_known_column_filters_or_is_traded(truth):
    runs = sheet(truth, columns=["yield"])
    runs["price"] = runs.ligand.map({"L1": 1, "L2": 9, "L3": 2, "L4": 3})
    picks = sb.suggest(runs, "yield", 4, limits={"price": (None, 5), "heat": (None, 80), "gas": "air"})
    assert (picks.ligand != "L2").all() and picks.heat.max() == 80 and set(picks.gas) == {"air"}
    assert "chance" not in picks
    picks = sb.suggest(runs, goals={"price": "min", "yield": "max"}, count=6)
    assert {"L1", "L3"} <= set(picks.ligand) <= {"L1", "L2", "L3"} and "price_mean" not in picks
    with pytest.raises(sb.ExhaustedError, match=r"'price' at most 0\.5"):
        sb.suggest(runs, "yield", limits={"price": (None, 0.5)})
    runs.loc[runs["yield"].isna().idxmax(), "price"] = np.nan
    with pytest.raises(sb.InputError, match="'price' is known for nearly every candidate"):
        sb.suggest(runs, "yield", limits={"price": (None, 5)})


@pytest.mark.parametrize("limits", [{}, {"yield": (0, None)}], ids=["upper bound", "improvement"])
def test_the_batch_keeps_away_from_running_rows(truth, limits):
    """Beside a sheet from which those rows are deleted, the picks share fewer settings with them."""
    cells, lead = truth.iloc[:, :4].to_numpy(), 0
    for seed in range(3):
        runs = sheet(truth, 6, ["yield"], seed).astype({"yield": object})
        running = sb.suggest(runs, "yield", 6, limits=limits).index
        runs.loc[running, "yield"] = "running"
        for table, sign in ((runs, -1), (runs.drop(running), 1)):
            picks = sb.suggest(table, "yield", 3, limits=limits).index
            assert picks.intersection(running).empty
            lead += sign * (cells[picks, None] == cells[running]).sum(axis=2).max(axis=1).sum()
    assert lead >= 2


def test_failures_that_cluster_steer_the_picks_away(truth):
    runs = sheet(truth, 40, ["yield"]).astype({"yield": object})
    lone = runs.copy()
    lone.loc[lone["yield"].astype(float).idxmin(), "yield"] = "failed"
    assert sb.suggest(lone, "yield", 4).heat.min() >= 100
    runs.loc[runs["yield"].notna() & (runs.heat >= 100), "yield"] = "failed"
    picks = sb.suggest(runs, "yield", 4)
    assert (picks.heat < 100).sum() >= 3 and (picks.ligand == "L2").sum() >= 3


def test_limits_take_units_and_bar_levels(cli, truth, tmp_path):
    runs = sheet(truth, columns=["yield"])
    runs["dose"] = runs.dose.map({0.05: "30 min", 0.1: "2 h", 0.2: "150 min", 0.4: "16 h"})
    runs.to_csv(source := tmp_path / "t.csv", index=False)
    limits = ["--limit", "0.5 h<dose<=2 h", "--limit", "ligand!=L2", "--limit", "ligand != L3"]
    facts = json.loads(cli("suggest", source, "--target", "yield", "-n", 12, *limits, "--json").stdout)
    for rows in (facts["picks"], facts["best"]):
        assert {row["dose"] for row in rows} == {"2 h"} and {row["ligand"] for row in rows} <= {"L1", "L4"}
    assert set(sb.suggest(runs, "yield", limits={"dose": ("3 h", None)}).dose) == {"16 h"}
    with pytest.raises(sb.InputError, match="a unit to match"):
        sb.suggest(runs, "yield", limits={"dose": (None, 120)})


@pytest.mark.parametrize("longest", ["16:00:00", "16 h"])
def test_a_limit_in_hours_applies_to_clock_times(longest):
    table = {"time": ["0:30:00", "2:00:00", longest] * 2, "gas": list("aaabbb"), "y": [None] * 6}
    with pytest.warns(UserWarning, match="only 4 of the 5"):
        picks = sb.suggest(table, "y", limits={"time": (None, "2 h")})
    assert sorted(picks.rows) == [0, 1, 3, 4]


def test_goals_and_limits_may_be_written_as_on_the_command_line(truth):
    runs = sheet(truth)
    texts = sb.suggest(runs, goals=["yield:max", "heat:60"], limits=["purity>=95", "purity<=99", "gas!=air"])
    dicts = sb.suggest(runs, goals={"yield": "max", "heat": 60}, limits={"purity": (95, 99), "gas": "!=air"})
    assert texts.equals(dicts) and set(texts.gas) == {"argon"}


def test_a_loose_bound_does_not_show_that_a_limit_is_met():
    table = {"x": [1, 2, 4, 8, 9], "y": [9, 5, 1, None, None], "z": ["<5", "<2", "1", None, None]}
    assert sb.suggest(table, "y", 1, limits={"z": (None, 3)}).summary["best_rows"] == [1]


def test_bounds_count_as_results(truth):
    runs = sheet(truth, columns=["yield"])
    words = runs["yield"].astype(object).mask(runs["yield"] > 70, ">70").mask(runs["yield"] < 35, "<35")
    picks = sb.suggest(runs.assign(**{"yield": words}), "yield", 3, limits={"yield": (70.0, None)})
    assert picks.attrs["summary"]["results"] == 30 and truth["yield"][picks.index].min() > 70
    assert {best["yield"] for best in picks.attrs["summary"]["best"]} == {">70"}


@pytest.mark.parametrize("tried", [0, 30])
def test_a_plate_has_one_heat(truth, tried):
    picks = sb.suggest(sheet(truth, tried, ["yield"]), "yield", 8, same=["heat", "gas"])
    assert len(picks) == 8 and picks.heat.nunique() == picks.gas.nunique() == 1
    assert picks.heat.iloc[0] >= 110 if tried else picks.ligand.nunique() == 4
    with pytest.warns(UserWarning, match="only 8 untried rows agree"):
        assert len(sb.suggest(sheet(truth, tried), "yield", 9, same=["heat", "ligand"])) == 8


@pytest.mark.parametrize("sign", [1, -1])
def test_a_penalty_does_not_attract_the_picks(truth, sign):
    runs = sheet(truth, 16, ["yield"])
    runs.loc[runs["yield"].idxmin(), "yield"] = -1e6
    picks = sb.suggest(runs.assign(**{"yield": sign * runs["yield"]}), "yield", 3, minimize=sign < 0)
    assert truth["yield"][picks.index].mean() > 80 and (sign * picks["mean"]).between(50, 110).all()
    assert "penalty" in picks.attrs["summary"]["notes"][0]


@pytest.mark.parametrize("results", [[1, 2, 3], [0] * 11 + [0.4]])
def test_too_little_is_blank_with_the_reason(truth, results):
    runs = sheet(truth, 0, []).assign(y=pd.Series(results, 23 * np.arange(len(results))))
    picks = sb.suggest(runs, "y")
    assert picks[["mean", "sd"]].isna().all(axis=None)
    assert "Nothing is predicted for y" in picks.attrs["summary"]["notes"][0]


def test_nothing_is_said_of_a_setting_that_was_never_varied(truth, tmp_path):
    runs = sheet(truth, len(truth), ["yield"])
    runs["yield"] = runs["yield"].where((runs.heat == 80) & (runs.gas == "air")).mask(runs.index == 40)
    picks = sb.suggest(runs, "yield", runs["yield"].isna().sum(), html=tmp_path / "p.html")
    assert "Not varied yet: <bdi>gas, heat" in (tmp_path / "p.html").read_text()
    assert picks["mean"].dropna().index.tolist() == [40]
    assert "at another gas, heat" in picks.attrs["summary"]["notes"][0]
    runs.loc[runs["yield"].idxmax(), "heat"] = 81
    assert sb.suggest(runs, "yield", limits={"heat": (100, None), "gas": "air"})["mean"].isna().all()


def test_another_substrate_informs_but_is_neither_offered_nor_best(truth):
    new = sheet(truth, 0, ["yield"]).assign(substrate="new")
    new.loc[0, "yield"] = 3
    runs = pd.concat([new, sheet(truth, 30, ["yield"]).assign(substrate="old")], ignore_index=True)
    picks = sb.suggest(runs, "yield", 4, limits={"substrate": "new"})
    assert set(picks.substrate) == {"new"} and (picks.ligand == "L2").sum() >= 3
    assert picks.attrs["summary"]["best_rows"] == [0]


def test_a_lazy_frame_is_collected_once(truth):
    frame = pl.from_pandas(sheet(truth, columns=["yield"]))
    assert sb.suggest(frame.lazy().unique(), "yield").equals(sb.suggest(frame, "yield"))


def test_a_notebook_shows_text_as_text():
    picks = sb.suggest({"<i>": ["<script>", "$a$", "b"], "z": [1, 2, 2], "y": [None, None, 1]}, "y", 2)
    page = picks._repr_html_()
    assert "<td>&lt;script&gt;</td>" in page and "<th>&lt;i&gt;</th>" in page and "$a" not in page
    assert page.count("<tr>") == 3 and "nan" not in page


def test_workbooks_go_out_and_come_back(cli, truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, whole = ["ligand", "heat", "dose", "gas"], sheet(truth, 0)
    whole.to_excel("all.xlsx", index=False)
    asked, files = ["--goal", "yield:max", "--limit", "95<=purity<101", "-n", 10], ["all.xlsx"]
    for name in ("first.xlsx", "second.xlsx"):
        cli("suggest", *files, *asked, "-o", name)
        book = openpyxl.load_workbook(name)
        head, *rows = book.active.rows
        assert [cell.value for cell in head[:7]] == [*names, "yield", "purity", "mean"] and len(rows) == 10
        for row in rows:
            (place,) = np.flatnonzero((truth[names] == [cell.value for cell in row[:4]]).all(axis=1))
            assert np.isnan(whole["yield"][place])
            whole.loc[place] = truth.loc[place]
            row[4].value, row[5].value = truth.loc[place, ["yield", "purity"]]
        book.save(name)
        files.append(name)
    pd.read_excel("second.xlsx").iloc[:, ::-1].to_csv("second.csv", sep=";", decimal=",", index=False)
    whole.to_csv("whole.csv", index=False)
    sources = [["whole.csv"], files, [*files[:2], "second.csv"]]
    one, *others = (
        pd.DataFrame(json.loads(cli("suggest", *s, *asked, "--json").stdout)["picks"]) for s in sources
    )
    for other in others:
        pd.testing.assert_frame_equal(other, one)
    assert "would overwrite" in cli("suggest", *files, *asked, "-o", "first.xlsx", status=2).stderr
    before = (tmp_path / "first.xlsx").read_bytes()
    assert "has been filled in" in cli("suggest", "all.xlsx", *asked, "-o", "first.xlsx", status=2).stderr
    assert (tmp_path / "first.xlsx").read_bytes() == before
    assert "none is left" in cli("suggest", "first.xlsx", *asked, status=2).stderr
    with pytest.warns(UserWarning, match="10 rows repeat"):
        assert sb.suggest([*files, "second.csv"], "yield").summary["results"] == 20
    pd.read_excel("first.xlsx").drop(columns="gas").to_csv("short.csv", index=False)
    assert (
        "short.csv lacks the setting 'gas'"
        in cli("suggest", "all.xlsx", "short.csv", *asked, status=2).stderr
    )
    pd.read_excel("first.xlsx").assign(purity=[9, "high", *[9] * 8]).to_csv("odd.csv", index=False)
    assert "odd.csv, line 3: 'high'" in cli("suggest", "all.xlsx", "odd.csv", *asked, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target yield --target purity", "For several, use --goal"),
        ("--goal yield", "as in yield:max"),
        ("--goal yield:high", "Give max, min, or a number"),
        ("--goal yield:max --goal Yield:min", "at odds with itself"),
        ("--goal yield:max --minimize", "--goal takes the place of --target"),
        ("--goal yield:max --limit purity", "with the quotes"),
        ("--goal yield:max --limit purity>9 --limit purity<9", "at odds with itself"),
        ("--goal yield:max --limit gas=neon", "no row has 'neon'"),
        ("--goal yield:max --limit purity=95", "is a result"),
        ("--goal yield:max --same purity", "'purity' is not one"),
        ("--goal yield:max --only t.csv", "--only is for a graph"),
        ("--goal yield:max --html page.pdf", "End its name in .html"),
    ],
)
def test_a_bad_request_is_refused(cli, truth, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    sheet(truth).to_csv("t.csv", index=False)
    assert message in cli("suggest", "t.csv", *flags.split(), "-o", "n.xlsx", status=2).stderr
    assert not (tmp_path / "n.xlsx").exists()
