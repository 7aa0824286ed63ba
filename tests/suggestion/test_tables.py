"""`suggest` on tables, from Python and from the command line."""

import csv
import io
import itertools
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sparsebandit as sb
from sparsebandit.suggestion.improvement import warp_for

BASES = {"p": 0.0, "q": 10.0, "=r": 30.0, "s": 5.0}


@pytest.fixture(scope="module")
def truth():
    """The base and the heat matter, and the gas does not."""
    rows = itertools.product(BASES, "uvwxy", [-20.5, 0, 20, 40, 60])
    table = pd.DataFrame(rows, columns=["base", "gas", "heat"])
    table["y"] = table.base.map(BASES) + 50 - (table.heat - 40) ** 2 / 100
    table.insert(0, "run", range(1, len(table) + 1))
    return table.set_axis([f"r{run}" for run in table.run])


@pytest.fixture(scope="module")
def runs(truth):
    return truth.assign(y=truth.y.where(np.random.default_rng(0).random(len(truth)) < 0.3))


def settings(picks):
    return pd.DataFrame(list(picks) if isinstance(picks, list) else picks)[
        ["base", "gas", "heat"]
    ].values.tolist()


def test_a_frame_gives_its_own_blank_rows_with_predictions(runs, truth):
    before = runs.copy()
    picks = sb.suggest(runs, "y", 3, exploration=0)
    assert picks.drop(columns=["mean", "sd"]).equals(runs.loc[picks.index])
    assert picks.y.isna().all() and runs.equals(before)
    assert (picks.base == "=r").all() and picks.heat.iloc[0] == 40
    assert picks["mean"].to_numpy() == pytest.approx(truth.y[picks.index].to_numpy(), abs=3)
    assert picks.sd.between(0.01, 5).all()
    assert picks.attrs["columns"]["run"] == "left out: ids"


def test_minimize_mirrors_the_results(runs):
    high, low = sb.suggest(runs, "y"), sb.suggest(runs.assign(y=-runs.y), "y", minimize=True)
    assert low.index.equals(high.index)
    assert low["mean"].to_numpy() == pytest.approx(-high["mean"].to_numpy())


def test_the_last_batch_of_a_budget_hardly_explores(runs):
    last = sb.suggest(runs, "y", 5, budget=int(runs.y.count()) + 5)
    assert last["mean"].mean() > sb.suggest(runs, "y", 5, exploration=20)["mean"].mean()


@pytest.mark.parametrize("known", [True, False])
def test_order_and_format_do_not_change_the_picks(runs, tmp_path, known):
    table = runs if known else runs.assign(y=np.nan)
    expected = settings(sb.suggest(table, "y", cache=False))
    shuffled = table.sample(frac=1, random_state=1).iloc[:, ::-1]
    shuffled.to_csv(tmp_path / "t.csv", index=False, na_rep="NA")
    shuffled.to_csv(tmp_path / "european.csv", index=False, sep=";", decimal=",")
    shuffled.to_parquet(tmp_path / "t.parquet")
    shuffled.replace("=r", "'=r").to_excel(tmp_path / "t.xlsx", index=False)
    for source in (shuffled, *tmp_path.iterdir()):
        assert settings(sb.suggest(source, "y")) == expected, source
    from_polars = sb.suggest(pl.read_parquet(tmp_path / "t.parquet"), "y")
    assert isinstance(from_polars, pl.DataFrame) and settings(from_polars.to_dicts()) == expected


def test_the_first_batch_is_balanced_and_follows_the_seed(truth):
    first, second = (sb.suggest(truth.assign(y=None), "y", 20, seed=seed) for seed in (0, 1))
    assert not first.index.equals(second.index)
    assert first["mean"].isna().all()
    for picks, column in itertools.product((first, second), ["base", "gas", "heat"]):
        counts = picks[column].value_counts()
        assert len(counts) == truth[column].nunique() and counts.max() - counts.min() <= 2


def test_equal_results_spread_the_batch_away_from_them(truth):
    tried = truth.assign(y=np.where((truth.base == "p") & (truth.gas == "u"), 0.0, np.nan))
    picks = sb.suggest(tried, "y", 3)
    assert "p" not in set(picks.base) and "u" not in set(picks.gas)


def test_replicates_are_averaged_and_offered_last():
    table = {"x": list("aabbccdd"), "z": [1] * 8, "y": [9, None, 1, 2, 4, 5, None, None]}
    with pytest.warns(UserWarning, match="only 2 of the 3"):
        picks = sb.suggest(table, "y", 3)
    assert [pick["x"] for pick in picks] == ["d", "a"] and picks.rows == [6, 1]
    assert picks.summary["replicates"] == 4


def test_a_column_named_mean_is_kept(runs):
    picks = sb.suggest(runs.rename(columns={"y": "mean"}), "mean", 1)
    assert list(picks.columns[-3:]) == ["mean", "predicted_mean", "predicted_sd"]


def test_molecules_and_sequences_are_learned():
    chains = [
        f"{'C' * a}{end}{'C' * b}" for a in range(1, 9) for b in range(a, 9) for end in ("C(=O)", "N(C)")
    ]
    peptides = ["".join(letters) for letters in itertools.product("ADKW", repeat=4)]
    for texts, letter in ((chains, "C"), (peptides, "W")):
        values = np.array([float(text.count(letter)) for text in texts])
        hidden = (values >= np.sort(values)[-3]) | (np.random.default_rng(0).random(len(texts)) < 0.6)
        picks = sb.suggest({"x": texts, "y": np.where(hidden, np.nan, values)}, "y", 3, exploration=0)
        assert picks[0]["x"].count(letter) == values.max()


@pytest.mark.parametrize(("tail", "name"), [(1, "square root"), (-1, "logarithm")])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_warp_keeps_the_order_and_leads_back(tail, name, sign):
    results = sign * np.sort(np.random.default_rng(0).lognormal(0, 2, 200))
    warp = warp_for(results, tail * sign)
    assert warp.name == name
    warped = warp.forward(results)
    assert (sign * np.diff(warped) > 0).all()
    assert warp.moments(warped, 0 * warped)[0] == pytest.approx(results)
    draws = warped[190] + 0.02 * np.random.default_rng(1).standard_normal(100_000)
    back = np.interp(sign * draws, sign * warp.forward(grid := np.linspace(*results[[0, -1]], 10**5)), grid)
    moments = np.ravel(warp.moments(warped[190:191], np.array([0.02])))
    assert moments == pytest.approx([back.mean(), back.std()], rel=0.02)


def test_skewed_results_are_predicted_in_their_own_units():
    x = np.arange(60) / 7
    picks = sb.suggest({"x": x, "y": np.where(np.arange(60) % 4 == 1, np.nan, 5 + np.exp(x))}, "y", 15)
    assert [pick["mean"] for pick in picks] == pytest.approx(
        [5 + np.exp(p["x"]) for p in picks], rel=0.5, abs=20
    )


def test_the_command_writes_safe_csv_and_explains_itself(cli, runs, tmp_path):
    runs.to_csv(source := tmp_path / "t.csv", index=False)
    result = cli("suggest", source, "--target", "y", "-n", 70, "--ignore", "run")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert list(rows[0]) == ["run", "base", "gas", "heat", "y", "mean", "sd"]
    assert "'=r" in {row["base"] for row in rows} and "-20.5" in {row["heat"] for row in rows}
    assert "numbers, 5 values from -20.5 to 60" in result.stderr and "left out: as asked" in result.stderr
    facts = json.loads(
        cli("suggest", source, "--target", "y", "-n", 70, "--json", "-o", tmp_path / "n.csv").stdout
    )
    assert (tmp_path / "n.csv").read_text() == result.stdout
    assert [pick["run"] for pick in facts["picks"]] == [row + 1 for row in facts["rows"]]


@pytest.mark.parametrize(
    ("results", "flags", "message"),
    [
        (["1", "2", ""], ["--target", "yeild"], "Its columns are 'x', 'yield'"),
        (["1", "good", ""], ["--target", "yield"], "line 3: 'good' in column 'yield' is not a number"),
        (["1", "#DIV/0!", ""], ["--target", "yield"], "line 3: '#DIV/0!'"),
        (["1", "2", "3"], ["--target", "yield"], "none is left to suggest"),
        (["1", "2", ""], ["--target", "yield", "--ignore", "z"], "no column 'z' for --ignore"),
        (["1", "2", ""], ["--target", "yield", "--hit", "a=b"], "--hit is for a graph"),
        (["1", "2", ""], ["--target", "yield", "-o", "t.csv"], "would overwrite"),
        (["1", "2", ""], [], "--target COLUMN for a table"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, tmp_path, monkeypatch, results, flags, message):
    monkeypatch.chdir(tmp_path)
    text = "x,yield\n" + "".join(f"{x},{y}\n" for x, y in zip((1, 2, 4), results, strict=True))
    (tmp_path / "t.csv").write_text(text)
    assert message in cli("suggest", "t.csv", "-o", "next.csv", *flags, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_settings_in_a_named_index_count(runs):
    expected = sb.suggest(runs, "y")
    for indexed in (runs.set_index(["heat", "base"]), runs.set_index("base", drop=False)):
        assert (
            sb.suggest(indexed, "y")[["run", "mean"]].values.tolist()
            == expected[["run", "mean"]].values.tolist()
        )


def test_names_that_differ_in_case_keep_one_order(runs):
    table = runs.rename(columns={"heat": "T", "base": "t"})
    assert sb.suggest(table, "y")["mean"].equals(sb.suggest(table.iloc[:, ::-1], "y")["mean"])


@pytest.mark.parametrize("separator", ",;\t")
def test_a_first_heading_may_be_a_number_sign(runs, tmp_path, separator):
    runs.rename(columns={"run": "#"}).to_csv(tmp_path / "t.csv", index=False, sep=separator)
    assert [pick["#"] for pick in sb.suggest(tmp_path / "t.csv", "y")] == sb.suggest(runs, "y").run.tolist()


def test_a_saved_basis_is_played_and_diagnosed_as_a_table(cli, truth, tmp_path):
    truth.to_csv(source := tmp_path / "t.csv", index=False)
    sb.embed_table(source, ignore=["y"], id_column="run").save(tmp_path / "t.basis")
    arguments = [tmp_path / "t.basis", "--rewards", source, "--id-column", "run"]
    assert "10 steps without repeats" in cli("run", *arguments).stdout
    said = cli("diagnose", *arguments).stdout
    assert "the table's columns" in said and "combinatorial" not in said
