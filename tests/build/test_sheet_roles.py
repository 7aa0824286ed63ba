"""Which columns of a sheet are settings, and what its cells of results say."""

from datetime import timedelta
from itertools import product

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

import sparsebandit as sb
from sparsebandit.build.candidates import read_candidates
from sparsebandit.tables.table import State

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROWS = list(product(["KOH", "LiOH", "NaH"], [20, 45, 70, 95], [0.5, 1.5]))
GRID = dict(zip(("base", "heat", "dose"), map(list, zip(*ROWS, strict=True)), strict=True))
TRIED = [row % 4 == 1 for row in range(len(ROWS))]


def after_a_run(untried):
    return [f"{3.5 * row}" if tried else untried for row, tried in enumerate(TRIED)]


def settings(columns, **options):
    return [column.name for column in read_candidates(columns, **options).columns]


SHEET = GRID | {"y": after_a_run("")}


@pytest.mark.parametrize(
    "extra",
    [
        *({"mass": after_a_run(untried)} for untried in ("", "0", "-", "NA", "#DIV/0!", "PENDING")),
        {"mass": ["7", *after_a_run("")[1:]]},
        {"stage": ["done" if tried else "todo" for tried in TRIED]},
        {"Versuch": range(1, 25)},
        {"timestamp": [1_700_000_000 + row**2 for row in range(24)]},
        {"__index_level_0__": [row**2 for row in range(24)]},
    ],
)
def test_what_is_no_setting_is_left_out(extra):
    assert settings(pa.table(SHEET | {name: list(cells) for name, cells in extra.items()}), target="y") == [
        "base",
        "dose",
        "heat",
    ]


@pytest.mark.parametrize(
    ("sheet", "name"),
    [
        (SHEET | {"z": after_a_run("-999")}, "z"),
        (SHEET | {"z": TRIED}, "z"),
        (SHEET | {"description": ["wet", "dry"] * 12}, "description"),
        (SHEET | {"z": [900 + row**2 for row in range(24)]}, "z"),
        ({"z": range(24), "rate": np.linspace(0, 1, 24), "y": SHEET["y"]}, "z"),
        (SHEET | {"base": [base * (row % 8 == 0) for row, base in enumerate(GRID["base"])]}, "base"),
        ({"base": ["KOH", "NaH", "LiOH"], "heat": [20, 45, None], "y": [None] * 3}, "heat"),
    ],
)
def test_a_column_with_two_readings_is_refused_until_it_is_declared(sheet, name):
    with pytest.raises(sb.InputError, match=f"`roles={{'{name}': 'setting'}}`"):
        read_candidates(sheet, target="y")
    assert name in settings(sheet, target="y", roles={name: "setting"})


@pytest.mark.parametrize("name", ["depth", "order", "Rayleigh number"])
def test_a_swept_setting_is_kept(name):
    assert name in settings({name: range(1, 25), "gas": ["air", "argon"] * 12, "y": SHEET["y"]}, target="y")


def test_an_earlier_substrate_is_a_setting_and_results_are_none():
    assert "on" in settings(SHEET | {"on": ["old" if tried else "new" for tried in TRIED]}, target="y")
    assert settings(GRID | {"yield": SHEET["y"]}) == ["base", "dose", "heat"]
    with pytest.raises(sb.InputError, match=r"`roles=\{'z': 'result'\}`"):
        read_candidates(GRID | {"z": SHEET["y"]})


def test_a_remark_below_the_rows_is_no_candidate():
    with pytest.raises(sb.InputError, match="row 24: this row has no settings"):
        read_candidates(
            {name: [*cells, "checked" * (name == "base")] for name, cells in SHEET.items()}, target="y"
        )


def test_rows_of_statistics_are_no_experiments():
    below = {
        "base": ["Min", "Max", "SD"],
        "heat": [20, 95, 28],
        "dose": [0.5, 1.5, 0.5],
        "y": ["3", "73", "26"],
    }
    with pytest.warns(UserWarning, match="totals on row 24, 25, 26"):
        assert (
            len(read_candidates({name: SHEET[name] + below[name] for name in SHEET}, target="y").table) == 24
        )


def test_a_declared_type_wins():
    found = read_candidates(SHEET, target="y", types={"heat": "category"}).descriptions
    assert found["heat"] == "categories, 4"
    with pytest.raises(sb.InputError, match="'KOH' in column 'base' is not a number"):
        read_candidates(SHEET, target="y", types={"base": "number"})


def test_the_states_of_results():
    cells = {
        "45%": (State.MEASURED, 45),
        "7.5": (State.MEASURED, 7.5),
        "<2": (State.BELOW, 2),
        "n.d.": (State.BELOW, 2),
        "≥ 99 %": (State.ABOVE, 99),
        "Running": (State.RUNNING, np.nan),
        "Failed (leak)": (State.FAILED, np.nan),
        "PENDING": (State.UNTRIED, np.nan),
        "N/A": (State.UNTRIED, np.nan),
    }
    found = read_candidates({"x": np.arange(9) / 2, "y": list(cells)}, target="y").outcomes["y"]
    np.testing.assert_equal(list(zip(found.states, found.values, strict=True)), list(cells.values()))
    for odd in (["45%", "0.5"], ["3 mg", "2 g"]):
        with pytest.raises(sb.InputError, match="one unit"):
            read_candidates({"x": [1.5, 2], "y": odd}, target="y")


@pytest.mark.parametrize("first", ["% acid", "# acid", "#"])
def test_a_header_that_looks_like_a_comment(tmp_path, first):
    (tmp_path / "t.csv").write_text(f"{first},b,c\n" + "".join(f"{h},{d},{b}\n" for b, h, d in ROWS))
    assert len(read_candidates(tmp_path / "t.csv").table) == len(ROWS)


def test_a_workbook_is_read_as_it_looks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["% acid", "wait", "y"])
    for acid, hours in product([5, 10], [2, 26]):
        book.active.append([acid, timedelta(hours=hours), 0.45 if hours == 2 else None])
    for top in (2, 4):
        book.active.merge_cells(f"A{top}:A{top + 1}")
        book.active[f"C{top}"].number_format = "0%"
    book.save(tmp_path / "t.xlsx")
    found = read_candidates(tmp_path / "t.xlsx", target="y")
    assert [c.levels[c.codes].tolist() for c in found.columns] == [[5, 5, 10, 10], [7200, 93600] * 2]
    np.testing.assert_equal(found.results, [45, np.nan] * 2)
