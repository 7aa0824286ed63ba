"""`Basis.extend` and `sparsebandit extend`, against fresh eigenvectors."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.graph.node_features import Settings
from tests.spectrum import reference as ref

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

PLANE = ref.neighbours(500, 2, 8, 0)


def part(matrix, rows, name=int):
    return sb.Graph(matrix[rows][:, rows], [name(row) for row in rows])


@pytest.mark.parametrize("name", [int, "n{}".format])
@pytest.mark.parametrize("kind", ["combinatorial", "normalized", "regularized"])
def test_new_rows_are_near_those_of_fresh_eigenvectors(kind, name):
    order = np.random.default_rng(0).permutation(500)
    old = sb.embed(part(PLANE, np.arange(25, 500), name), 12, kind)
    basis = old.extend(part(PLANE, order, name))
    assert basis.ids.tolist() == [name(row) for row in order] and basis.laplacian == kind
    vectors = basis.vectors[np.argsort(order)].astype(np.float64)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(12), atol=1e-5)
    assert (vectors[25:] * old.vectors).sum(axis=0).min() > 0.93
    exact = np.linalg.eigh(ref.laplacian(PLANE, kind).toarray())[1][:, :24]
    nearest = exact @ (exact.T @ vectors)
    assert np.linalg.norm((vectors - nearest)[:25]) < 0.15 * np.linalg.norm(nearest[:25])


@pytest.mark.parametrize("weight", [1.0, 1e-200, 1e200])
def test_a_long_new_tail_follows_its_root(weight):
    old = sb.embed(sb.Graph(ref.path(300) * weight), 3)
    vectors = old.extend(sb.Graph(ref.path(330) * weight)).vectors
    np.testing.assert_allclose(vectors[300:], np.tile(vectors[299], (30, 1)), rtol=1e-2)


def test_a_left_out_node_gets_a_row_once_it_is_joined():
    old = sb.embed(sb.Graph(ref.union(ref.path(100), ref.isolated(2))), 4)
    basis = old.extend(sb.Graph(ref.union(ref.path(101), ref.isolated(2))))
    assert basis.vectors.any(axis=1).tolist() == [True] * 101 + [False] * 2
    assert (old.evidence.left_out, basis.evidence.left_out, basis.evidence.solver) == (2, 2, "extend")


def test_a_vector_goes_with_its_component():
    old = sb.embed(sb.Graph(ref.union(ref.path(100), ref.clique(4))), 5, "combinatorial")
    basis = old.extend(sb.Graph(ref.path(100)))
    np.testing.assert_allclose(basis.eigenvalues, ref.path_spectrum(100)[:4], atol=1e-9)
    assert basis.evidence.error < 1e-4


def test_change_adds_up_through_files_until_it_warns(tmp_path):
    basis = sb.embed(sb.Graph(ref.path(100)), 4)
    assert basis.extend(sb.Graph(ref.path(100))) is basis
    for n in (115, 130):
        basis.extend(sb.Graph(ref.path(n))).save(tmp_path / f"{n}.basis")
        basis = sb.Basis.load(tmp_path / f"{n}.basis")
    assert basis.evidence.changed == pytest.approx(15 / 114 + 15 / 129)
    with pytest.warns(UserWarning, match="38% of the graph has changed.*Embed the graph again"):
        basis.extend(sb.Graph(ref.path(150)))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (ref.cycle(100), "join or part regions"),
        (ref.union(ref.path(100), ref.path(20)), "20 new nodes have no"),
    ],
)
def test_a_small_change_that_alters_the_spectrum_warns(graph, message):
    with pytest.warns(UserWarning, match=message):
        sb.embed(sb.Graph(ref.path(100)), 8).extend(sb.Graph(graph))


def test_what_cannot_be_extended_is_refused():
    basis = sb.embed(sb.Graph(ref.path(100)), 8)
    described = sb.Basis.load(Path(__file__).parent.parent / "stored" / "path-features-2.basis")
    for old, graph, message in [
        (basis, "edges.csv", "Use read_graph"),
        (basis, sb.Graph(ref.path(2), ["a", "b"]), "none of the basis's nodes"),
        (basis, sb.Graph(ref.path(6)), "too little"),
        (described, sb.Graph(ref.path(5), [10, 20, 30, 40, 50]), "carries features"),
    ]:
        with pytest.raises(sb.InputError, match=message):
            old.extend(graph)
    turned = described.extend(sb.Graph(ref.path(4), [40, 30, 20, 10]))
    assert (turned.features.matrix.toarray() == described.features.matrix.toarray()[::-1]).all()


def test_a_tables_cells_follow_their_nodes():
    described = sb.Basis.load(Path(__file__).parent.parent / "stored" / "path-features-2.basis")
    settings = Settings(("node",), [[10, 20, 30, 40]], np.arange(4, dtype=np.int32)[:, None], ())
    basis = described.with_features(replace(described.features, settings=settings))
    turned = basis.extend(sb.Graph(ref.path(4), [40, 30, 20, 10]))
    assert [turned.features.settings.record(row)["node"] for row in range(4)] == turned.ids.tolist()


def test_the_command_and_a_campaign_that_moves_onto_its_basis(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n in (60, 63, 120):
        Path(f"{n}.csv").write_text("".join(f"{i},{i + 1}\n" for i in range(n - 1)))
    cli("embed", "60.csv", "-k", 5, "-o", "old.basis")
    done = cli("extend", "old.basis", "63.csv", "-o", "new.basis", "--json")
    assert json.loads(done.stdout)["added"] == 3 and not done.stderr
    assert "Embed the graph again" in cli("extend", "old.basis", "120.csv", "-o", "far.basis").stderr
    assert "overwrite the graph" in cli("extend", "old.basis", "63.csv", "-o", "63.csv", status=2).stderr
    cli("campaign", "init", "c.db", "--basis", "old.basis", "--no-repeat")
    cli("campaign", "rebase", "c.db", "new.basis")
    sheet = csv.DictReader(cli("campaign", "ask", "c.db", "-n", 63).stdout.splitlines())
    assert {int(trial["node"]) for trial in sheet} == set(range(63))
