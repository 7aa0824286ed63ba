"""`embed`'s arguments, its choice of Laplacian, components and memory."""

import re

import numpy as np
import pytest
from scipy import sparse

import sparsebandit as sb
from sparsebandit import resources
from sparsebandit.graph.adjacency import GraphParts
from tests.spectrum import reference as ref

TRIANGLE = sb.Graph(ref.clique(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 2.5}, "k must be"),
        ({"k": True}, "k must be"),
        ({"seed": -1}, "seed must be"),
        ({"tol": 0}, "tol must"),
        ({"tol": float("nan")}, "tol must"),
        ({"laplacian": "signless"}, "combinatorial, normalized"),
        ({"solver": "arpack"}, "lanczos"),
        ({"graph": "edges.csv"}, "not str. Use read_graph"),
        ({"graph": sb.Graph(ref.clique(3) * 1e308)}, "overflow"),
        (
            {"graph": sb.Graph(ref.from_pairs([0, 1], [1, 2], [1e-200, 1e200])), "laplacian": "normalized"},
            "300 orders",
        ),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(sb.InputError, match=message):
        sb.embed(**{"graph": TRIANGLE, **arguments})


def test_int64_indices():
    cycle = ref.cycle(2000)
    wide = sparse.csr_array((cycle.data, cycle.indices.astype(np.int64), cycle.indptr.astype(np.int64)))
    basis = sb.embed(sb.Graph(GraphParts(wide, np.arange(2000))), 3)
    ref.assert_right(basis, ref.laplacian(cycle, "combinatorial"), 3, ref.cycle_spectrum(2000))


def many_pairs(count):
    return sparse.kron(sparse.eye_array(count), ref.path(2), format="csr")


def test_null_vectors_are_written_down_largest_component_first():
    graph = ref.union(many_pairs(50_000), ref.star(3000))
    basis = sb.embed(sb.Graph(graph), 20, "normalized")
    assert (basis.evidence.solver, basis.evidence.iterations) == ("components", 0)
    assert (basis.eigenvalues == 0).all() and np.count_nonzero(basis.vectors[:, 0]) == 3000
    assert abs(ref.laplacian(graph, "normalized") @ basis.vectors).max() < 1e-6


def test_tiny_components_compete_for_places_under_the_regularized_laplacian():
    parts = [ref.neighbours(1300, 2, 4, 0), ref.clique(6), ref.clique(9), ref.isolated(2)]
    graph, small = ref.union(*parts, many_pairs(20_000)), sum(part.shape[0] for part in parts) + 2
    matrix = ref.laplacian(graph, "regularized")
    spectrum = np.linalg.eigvalsh(matrix[:small][:, :small].toarray())  # each pair adds values above the 40th
    basis = sb.embed(sb.Graph(graph), 40, "regularized")
    ref.assert_right(basis, matrix, 40, spectrum)
    assert np.count_nonzero(basis.vectors[:, 0]) == 9


def test_auto_leaves_tiny_components_out():
    basis = sb.embed(sb.Graph(ref.union(ref.cycle(2000), many_pairs(300), ref.isolated(5))), 11)
    assert (basis.laplacian, basis.evidence.left_out) == ("combinatorial", 605)
    assert not basis.vectors[2000:].any()
    np.testing.assert_allclose(basis.eigenvalues, np.sort(ref.cycle_spectrum(2000))[:11], atol=3e-7)


@pytest.mark.parametrize(
    ("graph", "k"),
    [(many_pairs(500), 10), (ref.isolated(7), 3), (ref.union(ref.path(20), ref.isolated(3)), 22)],
    ids=["all tiny", "no edges", "k near n"],
)
def test_auto_keeps_everything_when_too_little_would_remain(graph, k):
    basis = sb.embed(sb.Graph(graph), k)
    assert basis.evidence.left_out == 0
    ref.assert_right(basis, ref.laplacian(graph, basis.laplacian), k)


def test_a_job_that_cannot_fit_is_refused_with_a_k_that_does(monkeypatch):
    monkeypatch.setattr(resources, "available_memory", lambda: 40_000_000)
    graph = sb.Graph(ref.heavy_tailed(20_000, 12, 0))
    with pytest.raises(sb.LimitError, match="k = 900 needs about") as refusal:
        sb.embed(graph, 900)
    fits = int(re.search(r"k = (\d+) would fit", str(refusal.value))[1])
    assert sb.embed(graph, fits).k == fits
    with pytest.raises(sb.LimitError):
        sb.embed(graph, fits + 1)


@pytest.mark.parametrize("graph", [ref.product(ref.path(90), ref.path(90)), ref.heavy_tailed(3000, 8, 0)])
def test_free_memory_refuses_a_job_or_leaves_its_basis_alone(monkeypatch, graph):
    fingerprints, refusals = {sb.embed(graph, 10).fingerprint}, 0
    for free in np.geomspace(1e6, 2e7, 12):
        monkeypatch.setattr(resources, "available_memory", lambda free=free: free)
        try:
            fingerprints.add(sb.embed(graph, 10).fingerprint)
        except sb.LimitError:
            refusals += 1
    assert len(fingerprints) == 1 and 0 < refusals < 12


def test_dense_is_refused_on_a_large_graph():
    with pytest.raises(sb.LimitError, match="solver auto"):
        sb.embed(sb.Graph(ref.path(1_000_000)), 5, solver="dense")
