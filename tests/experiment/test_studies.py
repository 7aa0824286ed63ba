import csv
from dataclasses import replace

import numpy as np
import pytest

from sparsebandit.experiment import studies
from sparsebandit.experiment.execution import Executor
from sparsebandit.experiment.studies import Movies, Study, published_basis, published_rewards, run_study
from sparsebandit.graph import generators
from tests.experiment.worlds import as_json, grid_basis, hill, ratings_file


@pytest.fixture
def reproduce(cli, monkeypatch):
    """With two scales to tune over, in place of eight."""
    monkeypatch.setattr(studies, "SCALES", (0.03, 0.3))
    return lambda *arguments, **options: cli("reproduce", *arguments, "--workers", 1, **options)


def test_tuning_tries_each_scale_for_each_policy_on_other_seeds():
    seen = set()

    def work(*task):
        seen.add(task)
        return {"regret": abs(task[1] - {"a": 0.01, "b": 1}[task[0]])}

    assert studies.tune(work, "", ["a", "b"], 20, Executor(1))[0] == {"a": 0.01, "b": 1}
    assert len(seen) == 2 * 8 * 4 and not {seed for *_, seed in seen} & set(range(20))


def test_published_rewards_lie_on_the_first_eigenvectors():
    basis = published_basis(generators.erdos_renyi(60, 0.2, weighted=True))
    coefficients = basis.vectors.T @ published_rewards(basis, 5, seed=1)
    assert (basis.k, basis.laplacian) == (60, "combinatorial")
    assert np.abs(coefficients[5:]).max() < 1e-5 < np.abs(coefficients[:5]).min()
    assert np.abs(coefficients).max() < 1


def test_the_best_mean_baseline_plays_one_node():
    movies = Movies(grid_basis(), hill()[None], np.arange(108.0), [])
    result = run_study(Study(["best-mean"], rivals=[], steps=10), 1, Executor(1), movies)
    assert result.runs[0]["regret"] == pytest.approx(10 * (hill().max() - hill()[-1]))


def test_the_graph_helps_on_barabasi_albert(reproduce, tmp_path):
    arguments = ["barabasi-albert", "--seeds", 3, "-o", tmp_path]
    facts = as_json(reproduce(*arguments, "--json"))
    regret = facts["regret"]
    assert regret["spectral-ucb"] < 0.5 * regret["linear-ucb"] and regret["spectral-ts"] < regret["linear-ts"]
    runs = list(csv.DictReader((tmp_path / "barabasi-albert.csv").read_text().splitlines()))
    assert np.mean([float(run["regret"]) for run in runs[::5]]) == pytest.approx(regret["spectral-ucb"])
    assert (tmp_path / "barabasi-albert.png").exists()
    (line,) = (line for line in reproduce(*arguments).stdout.splitlines() if line.startswith("linear-ucb"))
    assert "138" in line.split()


def test_studies_that_share_a_folder_keep_their_runs_apart(reproduce, monkeypatch, tmp_path):
    for name in ("erdos-renyi", "lattice"):
        monkeypatch.setitem(studies.ON_GRAPHS, name, replace(studies.ON_GRAPHS[name], steps=10))
    first, second = (
        as_json(reproduce(name, "--seeds", 1, "-o", tmp_path, "--json"))
        for name in ("erdos-renyi", "lattice")
    )
    assert first["regret"]["random"] != second["regret"]["random"]
    assert second["published"] == {"spectral-ucb": 3.8, "linear-ucb": 14}
    assert "1 seed, 10 steps" in reproduce("lattice", "--seeds", 1, "-o", tmp_path).stdout


@pytest.mark.parametrize(
    ("study", "baseline"), [("movies", "best-mean"), ("thompson", "linear-ucb"), ("reduced-basis", "random")]
)
def test_studies_of_a_ratings_file(reproduce, tmp_path, study, baseline):
    facts = as_json(reproduce(study, "--ratings", ratings_file(tmp_path), "--seeds", 3, "--json"))
    assert facts["seeds"] == 3 and facts["regret"][baseline] > 0
    assert not list(tmp_path.glob("*.png"))


def test_too_many_movies_are_refused_with_a_filter_that_works(reproduce, monkeypatch, tmp_path):
    monkeypatch.setattr(studies, "_MOST_MOVIES", 20)
    arguments = ["movies", "--ratings", ratings_file(tmp_path), "--seeds", 1, "--min-ratings"]
    least = reproduce(*arguments, 1, status=2).stderr.split("--min-ratings to ")[1].split()[0]
    reproduce(*arguments, int(least) - 1, status=2)
    assert int(reproduce(*arguments, least).stdout.split()[1]) <= 20


def test_too_few_users_are_put_in_the_studys_terms(reproduce, tmp_path):
    arguments = ["movies", "--ratings", ratings_file(tmp_path), "--seeds", 1000]
    assert "Lower --seeds" in reproduce(*arguments, status=2).stderr


def test_a_rival_without_regret_gives_no_ratio():
    study = Study(["random", "best-mean"], rivals=[["random", "best-mean"]], steps=5)
    report = run_study(study, 1, Executor(1), Movies(grid_basis(), hill()[None], hill(), []))
    assert "best-mean has no regret" in report.findings[0]


def test_reduced_basis_without_ratings(reproduce, monkeypatch):
    small = replace(studies.ON_GRAPHS["reduced-basis"], graph=("barabasi_albert", 100, 3), sizes=(10, 100))
    monkeypatch.setitem(studies.ON_GRAPHS, "reduced-basis", small)
    regret = as_json(reproduce("reduced-basis", "--seeds", 3, "--json"))["regret"]
    assert max(regret["spectral-ucb, k = 10"], regret["spectral-ucb, k = 100"]) < regret["random"]


def test_linear_regret_is_sublinear_in_time_and_grows_with_the_features(reproduce, monkeypatch, tmp_path):
    monkeypatch.setattr(studies, "_ARM_COUNTS", (10, 100))
    monkeypatch.setattr(studies, "_FEATURE_COUNTS", (5, 20))
    facts = as_json(reproduce("linear", "--seeds", 2, "--json", "-o", tmp_path))
    powers = {growth: fitted["linear-ucb (radius)"] for growth, fitted in facts["powers"].items()}
    assert 0 < powers["regret in steps"] < 0.6 < powers["regret in features"]
    assert powers["error of the estimate in steps"] < 0
    assert (tmp_path / "linear.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["movies"], "needs --ratings"),
        (["movies", "--ratings", "absent.csv"], "absent.csv"),
        (["lattice", "--ratings", "r.csv"], "uses no ratings"),
        (["lattice", "--seeds", 10**9], "over the limit"),
        (["grid"], "lattice"),
    ],
)
def test_bad_requests(reproduce, arguments, message):
    assert message in reproduce(*arguments, status=2).stderr
