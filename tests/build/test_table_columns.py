"""How each column of a table of candidates is understood."""

import itertools

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb
from sparsebandit.build.candidates import read_candidates
from sparsebandit.build.columns import molecules

N = 24
PEPTIDES = ["".join(letters) for letters in itertools.product("DKW", "AF", "GLPS")]
SMILES = [f"{'C' * size}{end}" for size in range(1, 7) for end in ("(=O)O", "c1ccccc1", "N", "C#N")]


def cycle(*values):
    return [values[row % len(values)] for row in range(N)]


def described(name, cells):
    design = {"one": np.arange(N) // 4, "two": np.arange(N) % 4 / 2}
    return read_candidates(design | {name: cells}).descriptions[name]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("heat", cycle(90, 105, 120), "numbers, 3 values from 90 to 120"),
        ("heat", cycle("90 °C", "105 °C", "-20 °C"), "numbers, 3 values from -20 to 105"),
        ("heat", cycle("90", "90.0", "NA", "1e2"), "numbers, 2 values from 90 to 100; 6 blank"),
        ("heat", cycle("\u201378", "0", "25"), "numbers, 3 values from -78 to 25"),
        ("heat", cycle("\u201378 °C", "0 °C"), "numbers, 2 values from -78 to 0"),
        ("time", cycle("1h", "2h", "3h"), "numbers, 3 values from 1 to 3"),
        ("ligand", cycle("1a", "1d", "2a"), "categories, 3"),
        ("additive", cycle("None", "NA", "-", "Na"), "categories, 4"),
        ("region", cycle("EU", "NA", "N/A"), "categories, 2; 8 blank"),
        ("gas", cycle("Air", "air", "argon  gas", "argon gas"), "categories, 2"),
        ("heat", cycle("40", "60", "rt"), "categories, 3"),
        ("time", cycle("30 min", "0.5 h", "12 h"), "numbers, 2 values from 1800 to 43200"),
        ("time", cycle("1:00:00", "1 day, 6:00:00"), "numbers, 2 values from 3600 to 108000"),
        ("dose", cycle("500 µM", "0.5 mM", "2 mM"), "numbers, 2 values from 0.0005 to 0.002"),
        ("price", cycle("$4.50", "$12"), "numbers, 2 values from 4.5 to 12"),
        (
            "x",
            cycle(0.1 * 3, 0.3, float(np.float32(0.3)), 0, 0.3 - 0.1 * 3),
            "numbers, 2 values from 0 to 0.3",
        ),
        ("sown", cycle("2024-03-01", "2024-04-15"), "left out: dates"),
        ("remarks", cycle("ok", "ok", "cloudy"), "left out: notes"),
        ("dose", cycle(1e-9, 1e-8, 1e-7, 1e-6), "numbers, 4 values from 1e-09 to 1e-06, on a log scale"),
        ("refractive index", np.linspace(1.3, 1.53, N), "numbers, 24 values from 1.3 to 1.53"),
        ("stirring", cycle("High", "low", "medium"), "ordered levels, low < medium < High"),
        ("solvent", cycle("DMF", "THF", "DCM"), "categories, 3"),
        ("cation", cycle("Na", "K", "Li"), "categories, 3"),
        ("well", cycle("B1", "C1", "C2"), "categories, 3"),
        ("dry", cycle("yes", "No", "TRUE"), "yes or no"),
        ("variant", PEPTIDES, "sequences of 3 amino acids, which vary at 3 positions"),
        ("x", PEPTIDES, "sequences of 3 amino acids, which vary at 3 positions"),
        ("x", [f"{row:06b}" for row in range(N)], "sequences of 6 letters, which vary at 5 positions"),
        ("site", cycle(*"ACDEFGHIKLMN"), "amino acids, 12"),
        ("compound", SMILES, "molecules, 24"),
        ("sampleId", [7 * row for row in range(N)], "left out: ids"),
        ("ligand_id", cycle(4, 17, 9), "categories, 3"),
        ("cycle number", cycle(4, 17, 9), "numbers, 3 values from 4 to 17"),
        ("maker", cycle("Zo\u00eb", "Zoe\u0308", "Al"), "categories, 2"),
        ("code", [f"CPD{row:04}" for row in range(N)], "left out: ids or free text"),
        ("x", np.random.default_rng(0).permutation(N) + 1, "left out: running numbers"),
        ("x", cycle(5), "left out: the same in every row"),
        ("x", cycle(""), "left out: empty"),
    ],
)
def test_kinds(name, cells, expected):
    assert described(name, cells) == expected


def test_an_ordered_categorical_keeps_its_own_order():
    cells = pd.Categorical(cycle("b", "a", "c"), ["c", "a", "b"], ordered=True)
    assert read_candidates(pd.DataFrame({"x": cells})).descriptions == {"x": "ordered levels, c < a < b"}


def test_running_numbers_are_used_if_there_is_nothing_else():
    assert read_candidates({"heat": range(20, 40)}).descriptions["heat"].startswith("numbers, 20 values")


def test_a_label_that_repeats_another_column_is_left_out():
    table = {"seq": PEPTIDES, "first": [p[0] for p in PEPTIDES], "base": cycle(*SMILES[:3])}
    found = read_candidates(table | {"short": cycle("one", "two", "three")}).descriptions
    assert (found["first"], found["short"]) == ("left out: it repeats seq", "left out: it repeats base")


def test_results_may_share_a_unit_and_pasted_predictions_are_left_out():
    table = {
        "x": [1, 2, 4, 8],
        "y": ["45%", "7.5 %", "", "NA"],
        "mean": [1, 2, 3, None],
        "sd": [2, 1, 1, None],
    }
    read = read_candidates(table, target="y")
    assert read.results == pytest.approx([45, 7.5, np.nan, np.nan], nan_ok=True)
    assert [column.name for column in read.columns] == ["x"]


def test_a_second_measurement_is_left_out():
    table = {"x": [1, 2, 4, 8], "y": [3, 4, None, None], "purity": [0.9, 0.8, None, None]}
    assert read_candidates(table, target="y").descriptions["purity"] == "left out: blank in every untried row"


@pytest.mark.parametrize("odd", ["no", "12,5"])
def test_the_odd_result_is_named(odd):
    with pytest.raises(sb.InputError, match=f"row 2: '{odd}' in column 'y' is not a number"):
        read_candidates({"x": [1, 2, 4, 8], "y": ["6.5", "7.5", odd, ""]}, target="y")


def test_results_may_mix_yes_and_no_with_1_and_0():
    read = read_candidates({"x": [1, 2, 4, 8], "y": ["yes", "0", "No", "1.0"]}, target="y")
    assert read.results.tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    "days", [("2024-03-01", "2024-04-15"), ("01/03/2024", "15/04/2024"), ("3/1/24 1:30 PM", "4/15/24")]
)
def test_dates_that_tell_rows_apart_are_a_setting(days):
    found = read_candidates({"plot": np.arange(N) // 2 / 4, "sown": cycle(*days)})
    assert found.descriptions["sown"] == "dates, from 2024-03-01 to 2024-04-15"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*SMILES[:5], "C1CC(", *SMILES[6:]], r"line 7: 'C1CC\(' in column 'x' is not a valid SMILES"),
        ([*SMILES[:5], "CCO CCN", *SMILES[6:]], "line 7: 'CCO CCN' in column 'x' is not a valid SMILES"),
        (
            [*PEPTIDES[:5], "DAGG", *PEPTIDES[6:]],
            "line 7: 'DAGG' in column 'x' has 4 letters, where most have 3",
        ),
        ([*range(5), "1O", *range(10, 28)], "line 7: '1O' in column 'x' is not a number"),
        (cycle("30 min", "2", "1 h"), "line 3: '2' in column 'x' has no unit"),
        (cycle("CO", "CO", "Co"), "line 4: 'Co' in column 'x' may be the same as 'CO'"),
        ([*"ababa", "#REF!", *"ab" * 9], "line 7: '#REF!' in column 'x' is a spreadsheet's error"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, cells, message):
    pd.DataFrame({"z": cycle(1, 2), "x": cells}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(sb.InputError, match=message):
        sb.embed_table(tmp_path / "t.csv")


def test_without_rdkit_reagents_are_categories_and_a_library_is_refused(monkeypatch):
    monkeypatch.setattr(molecules, "find_spec", lambda name: None)
    with pytest.warns(UserWarning, match=r"sparsebandit\[molecules\]"):
        assert described("base", cycle(*SMILES[:3])) == "categories, 3"
    with pytest.raises(sb.InputError, match=r"sparsebandit\[molecules\]"):
        described("compound", SMILES)


def test_a_table_of_ids_alone_is_refused():
    with pytest.raises(sb.InputError, match=r"no column that tells its rows apart.*'id': left out: ids"):
        read_candidates({"id": list("abcde"), "y": [1, 2, None, None, None]}, target="y")


def test_spellings_of_one_molecule_are_one_level_and_stereoisomers_are_two():
    pytest.importorskip("rdkit")
    pairs = [("C[C@H](O)CC", "C[C@@H](O)CC"), ("C/C=C/CO", "C/C=C\\CO")]
    smiles = ["Oc1ccccc1", "C1=CC=CC=C1O", *pairs[0], *pairs[1], *("C" * n + "N" for n in range(1, 70))]
    (column,) = read_candidates(pd.DataFrame({"smiles": smiles})).columns
    assert column.codes[0] == column.codes[1]
    (variable,) = column.variables()
    counts = np.hstack([block.values.toarray() for block in variable.blocks[:2]])[column.codes]
    assert (counts[2] != counts[3]).any() and (counts[4] != counts[5]).any()
