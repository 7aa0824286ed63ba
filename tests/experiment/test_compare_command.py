import csv

import pytest

from tests.experiment.worlds import as_json, grid_basis, grid_files, hill, ratings_file, write_table


@pytest.fixture
def grid(tmp_path):
    edges, rewards = grid_files(tmp_path)
    return [edges, "--rewards", rewards, "-k", 20, "--steps", 25]


def test_each_seed_is_the_run_that_run_makes(cli, grid, tmp_path):
    options = [*grid, "--noise", 0.2, "--batch", 2, "--json"]
    policies = ["--policies", "spectral-ucb, neighbours"]
    facts = as_json(cli("compare", *options, *policies, "--seeds", 2, "--seed", 5, "-o", tmp_path / "out"))
    alone = [as_json(cli("run", *options, "--policy", "spectral-ucb", "--seed", seed)) for seed in (5, 6)]
    assert list(facts["regret"]) == ["spectral-ucb", "neighbours"]
    for measure in ("regret", "total_reward", "score"):
        assert facts[measure]["spectral-ucb"] == pytest.approx((alone[0][measure] + alone[1][measure]) / 2)
    runs = list(csv.DictReader((tmp_path / "out" / "runs.csv").read_text().splitlines()))
    assert [(run["policy"], run["seed"]) for run in runs[:2]] == [("spectral-ucb", "5"), ("neighbours", "5")]


def test_more_seeds_add_to_the_finished_runs(cli, grid, tmp_path):
    arguments = ["compare", *grid, "--policies", "random,ucb", "-o", tmp_path / "out"]
    cli(*arguments, "--seeds", 2)
    result = cli(*arguments, "--seeds", 3)
    assert "4 of 6 runs are finished" in result.stderr
    assert "95% interval over seeds" in result.stdout and "ms a step" in result.stdout


@pytest.mark.parametrize("source", ["synthetic", "ratings", "columns"])
def test_several_users(cli, grid, tmp_path, source):
    columns = write_table(
        tmp_path / "users.csv", "node,a,b,c,d,e", grid_basis().ids, *(hill() ** n for n in range(1, 6))
    )
    subject = {
        "synthetic": [grid[0]],
        "ratings": ["--ratings", ratings_file(tmp_path)],
        "columns": [grid[0], "--rewards", columns],
    }[source]
    options = ["--users", 4, "--seeds", 2, "--steps", 60, "--policies", "spectral-ts,random", "--workers", 1]
    facts = as_json(cli("compare", *subject, *options, "--json"))
    assert facts["users"] == 4 and facts["synthetic"] == (source == "synthetic")
    assert facts["regret"]["spectral-ts"] < facts["regret"]["random"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policies", "random,greedy"], "unknown policy 'greedy'"),
        (["--policies", "logistic-ucb", "--noise", 1], "--clicks"),
        (["--users", 3], "3 users need as many columns"),
        (["--ratings", "r.csv"], "Leave out GRAPH"),
        (["--seeds", 10**9], "over the limit"),
        (["--html", "out/page.txt"], "End its name in .html"),
        (["-o", "edges.csv"], "not a writable folder"),
    ],
)
def test_bad_input_leaves_no_folder(cli, grid, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    assert message in cli("compare", *grid, "-o", "out", *options, status=2).stderr
    assert not (tmp_path / "out").exists()
