"""From lists of levels to a table of candidates."""

import itertools
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import sparsebandit as sb

LEVELS = {"solvent": ["water", "1,4-dioxane"], "heat": "40 to 120 step 40", "dose": [0.1, 0.1 + 0.2, 0.3]}


def cells(rows):
    return [tuple(row.values()) for row in rows]


def test_ranges_are_exact_and_rules_leave_rows_out():
    whole = list(itertools.product(["water", "1,4-dioxane"], [40, 80, 120], [0.1, 0.3], [None]))
    assert cells(sb.candidates(LEVELS | {"yield": []})) == whole
    rules = ["solvent=water and heat>100", "solvent = 1,4-dioxane, dose != 0.3"]
    kept = sb.candidates(LEVELS | {"yield": []}, exclude=rules, where=lambda row: row["heat"] != 80)
    assert cells(kept) == [whole[i] for i in (0, 1, 7, 11)]
    assert cells(sb.candidates({"t": ["30 min", "4 h", "1 d"]}, exclude="t>4 h")) == [("30 min",), ("4 h",)]
    assert cells(sb.candidates({"x": ["0.1..0.3 by 0.1", 5]})) == [(0.1,), (0.2,), (0.3,), (5,)]


@pytest.mark.parametrize("seed", range(5))
def test_a_mixture_is_every_combination_with_the_total(seed):
    rng = np.random.default_rng(seed)
    tenths = {name: rng.permutation(11)[:7].tolist() for name in ("a", "Na+", "other", "a b")}
    expected = [row for row in itertools.product(*tenths.values()) if sum(row) - row[2] == 10]
    rows = sb.candidates({name: np.array(x) * 0.1 for name, x in tenths.items()}, mixture="a + Na+ + a b = 1")
    assert sorted(cells(rows)) == sorted(tuple(x / 10 for x in row) for row in expected)


@pytest.mark.parametrize("others", [0, 12])
def test_a_vast_space_is_refused_or_sampled_evenly(others):
    levels = {f"x{i}": range(101) for i in range(6 + others)}
    options = {"mixture": "x0+x1+x2+x3+x4+x5=100"}
    with pytest.raises(sb.LimitError, match=f"refused: the levels make {96_560_646 * 101**others:,} comb"):
        sb.candidates(levels, **options)
    with pytest.warns(UserWarning, match="sampled 2,000 of"):
        rows = np.array(cells(sb.candidates(levels, sample=2000, **options)))
    assert len(np.unique(rows, axis=0)) == 2000 and (rows[:, :6].sum(axis=1) == 100).all()
    assert rows[:, :6].mean(axis=0) == pytest.approx(100 / 6, abs=1.3)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"exclude": "solvent=watr"}, "not a level of 'solvent'"),
        ({}, {"exclude": "solvent=water and het>3"}, "not a level of 'solvent'"),
        ({}, {"exclude": "het>3"}, "with these settings: 'solvent', 'heat'"),
        ({}, {"exclude": "solvent>3"}, "needs numbers"),
        ({}, {"exclude": "heat>3"}, "leave no combination"),
        ({}, {"mixture": "heat+dose=7"}, "no levels of heat, dose sum to 7"),
        ({}, {"mixture": "heat+heat=80"}, "repeats a setting"),
        ({"heat": "40 to 80"}, {}, "must rise by a step"),
        ({"heat": "0 to 1e30 step 1"}, {}, "more than 100,000 levels"),
    ],
)
def test_a_bad_rule_is_refused(changes, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.candidates(LEVELS | changes, **options)


@pytest.mark.parametrize(
    ("levels", "rule"),
    [("1,000 to 5,000 step 500", ()), ([500, 2000], "rpm>1,000"), (["1,000,000 Hz", "5 kHz"], "rpm>9 kHz")],
)
def test_a_mark_for_thousands_is_not_taken_for_a_decimal_comma(levels, rule):
    with pytest.raises(sb.InputError, match="may have a mark for thousands"):
        sb.candidates({"rpm": levels}, exclude=rule)


def test_a_filled_sheet_that_cannot_be_read_is_not_overwritten(cli, tmp_path):
    (source := tmp_path / "levels.csv").write_text("base,yield\nKOH,\nNaH,\n")
    (sheet := tmp_path / "c.csv").write_text(filled := "base,yield\nKOH,41\nNaH,7,5\n")
    assert "has been filled in" in cli("build", "candidates", source, "-o", sheet, status=2).stderr
    assert sheet.read_text() == filled


def test_a_missing_value_is_no_level_and_a_spreadsheets_error_is_refused(tmp_path):
    (source := tmp_path / "levels.csv").write_text("base,heat\nKOH,40\nNone,60\nNaH,n/a\nN/A,NaN\n")
    assert cells(sb.candidates(source)) == list(itertools.product(["KOH", "None", "NaH"], [40, 60]))
    source.write_text("base,heat\nKOH,40\nNaH,#DIV/0!\n")
    with pytest.raises(sb.InputError, match="line 3: '#DIV/0!' in column 'heat' is a spreadsheet's error"):
        sb.candidates(source)


def test_the_command_keeps_text_as_text_and_spares_its_input(cli, tmp_path):
    text = "code;dose;yield\n007;0,5;\n=1+1;1 to 2 step 0,5;\n1E5;;\n"
    (source := tmp_path / "levels.csv").write_text(text)
    facts = json.loads(cli("build", "candidates", source, "-o", tmp_path / "c.xlsx", "--json").stdout)
    assert facts["levels"] == {"code": 3, "dose": 4, "yield": 0}
    sheet = openpyxl.load_workbook(tmp_path / "c.xlsx").active
    expected = list(itertools.product(["007", "=1+1", "1E5"], [0.5, 1, 1.5, 2], [None]))
    assert list(sheet.values) == [("code", "dose", "yield"), *expected]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert "would overwrite" in cli("build", "candidates", source, "-o", source, status=2).stderr
    sheet["C2"] = 71
    sheet.parent.save(tmp_path / "c.xlsx")
    assert (
        "has been filled in" in cli("build", "candidates", source, "-o", tmp_path / "c.xlsx", status=2).stderr
    )
    frame = pd.DataFrame({"base": ["p", "q", "r"], "heat": [40, 60, None]}, index=[5, 6, 7])
    assert cells(sb.candidates(frame)) == list(itertools.product("pqr", [40, 60]))
