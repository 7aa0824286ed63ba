"""`sparsebandit embed`, `sparsebandit cache`, and the way `run` comes by its basis."""

import json
import os

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.resources import cache_folder
from sparsebandit.spectrum import embedding
from tests.spectrum import reference as ref


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARSEBANDIT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "g.csv").write_text("".join(f"{i},{(i + 1) % 20}\n" for i in range(20)))
    return tmp_path


def reused(cli, *flags):
    return "cached basis" in cli("run", "g.csv", "--steps", 3, *flags).stderr


def test_embed(cli):
    result = json.loads(cli("embed", "g.csv", "-o", "g.basis", "-k", 3, "--json").stdout)
    np.testing.assert_allclose(result["eigenvalues"], [0, 0.097887, 0.097887], atol=1e-6)
    assert (result["solver"], result["laplacian"]) == ("dense", "combinatorial")
    assert sb.Basis.load("g.basis").eigenvalues.tolist() == result["eigenvalues"]
    assert "normalized" in cli("embed", "g.basis", "-o", "g.basis", "--laplacian", "normalized").stdout
    assert sb.Basis.load("g.basis").k == 20


def test_reading_options_cannot_change_a_basis(cli, folder):
    (folder / "w.csv").write_text("source,target,weight\n1,2,5\n2,3,1\n")
    cli("embed", "w.csv", "-o", "w.basis")
    assert "weighted graph" in cli("embed", "w.basis", "-o", "u.basis", "--unweighted", status=2).stderr
    assert "Ignoring --weight" in cli("embed", "w.basis", "-o", "u.basis", "--weight", "other").stderr
    cli("embed", "w.csv", "-o", "u.basis", "--unweighted")
    assert not cli("embed", "u.basis", "-o", "u.basis", "--unweighted", "--encoding", "cp1252").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["g.csv", "-o", "g.csv"], "overwrite the graph"),
        (["g.csv", "-o", "nowhere/g.basis"], "folder does not exist"),
        (["g.csv", "-o", "g.basis", "--tol", "2"], "tol must"),
        (["g.csv", "-o", "g.basis", "-k", "0"], "-k"),
        (["missing.basis", "-o", "g.basis"], "no such file"),
    ],
)
def test_a_refusal_leaves_nothing(cli, folder, arguments, message):
    before = (folder / "g.csv").read_bytes()
    assert message in cli("embed", *arguments, status=2).stderr
    assert os.listdir(folder) == ["g.csv"] and (folder / "g.csv").read_bytes() == before


def test_flags_must_agree_with_a_stored_basis(cli):
    cli("embed", "g.csv", "-o", "g.basis", "-k", 6)
    assert "k = 4" in cli("run", "g.basis", "--steps", 3, "-k", 4).stdout
    assert "holds 6" in cli("run", "g.basis", "-k", 7, status=2).stderr
    assert "combinatorial" in cli("run", "g.basis", "--laplacian", "normalized", status=2).stderr


def test_the_cache_is_keyed_by_content_and_settings(cli, folder):
    assert [reused(cli), reused(cli), reused(cli, "--seed", 1)] == [False, True, True]
    assert not reused(cli, "-k", 5) and not reused(cli, "--laplacian", "normalized")
    assert not reused(cli, "--no-cache")
    with (folder / "g.csv").open("a") as file:
        file.write("0,10\n")
    assert not reused(cli)


def test_a_damaged_entry_is_made_again(cli):
    reused(cli)
    [(path, _)] = embedding.cache_entries()
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert [reused(cli), reused(cli)] == [False, True]


def test_an_unusable_cache_costs_only_time(cli, folder):
    (folder / "cache").write_text("a file")
    assert "could not be cached" in cli("run", "g.csv", "--steps", 3).stderr


def test_the_least_recently_used_go_first(monkeypatch):
    graphs = [sb.Graph(ref.cycle(50) * weight) for weight in (1, 2, 3)]
    embedding.cached_embed(graphs[0], k=50)
    monkeypatch.setenv("SPARSEBANDIT_CACHE_GB", str(2.5 * embedding.cache_entries()[0][1] / 1e9))
    embedding.cached_embed(graphs[1], k=50)
    for age, (path, _) in enumerate(embedding.cache_entries()):
        os.utime(path, (100 - age, 100 - age))
    assert [embedding.cached_embed(graphs[i], k=50)[1] for i in (0, 2, 0, 1)] == [True, False, True, False]
    assert sum(size for _, size in embedding.cache_entries()) <= embedding.cache_limit()


def test_clearing_spares_other_files(cli, monkeypatch):
    reused(cli)
    (cache_folder("bases") / "mine.basis").write_text("keep")
    assert json.loads(cli("cache", "--json").stdout)["bases"] == 1
    assert "1 removed" in cli("cache", "clear").stdout
    assert os.listdir(cache_folder("bases")) == ["mine.basis"]
    monkeypatch.setenv("SPARSEBANDIT_CACHE_GB", "0")
    assert not reused(cli) and not embedding.cache_entries()
    monkeypatch.setenv("SPARSEBANDIT_CACHE_GB", "lots")
    assert "SPARSEBANDIT_CACHE_GB" in cli("cache", status=2).stderr
