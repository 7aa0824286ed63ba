"""Every solver on every problem: the answer is right, or where a solver cannot reach it, an error."""

from functools import cache

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.spectrum import assembly, memory
from sparsebandit.spectrum.embedding import SOLVERS
from sparsebandit.spectrum.solvers import lobpcg
from tests.spectrum import reference as ref
from tests.spectrum.reference import clique, cycle, path, product, reweighted, star, tree, union

KINDS = ["combinatorial", "normalized", "regularized"]
P, C = ref.path_spectrum, ref.cycle_spectrum

# name: graph, k, combinatorial spectrum
KNOWN = {
    "torus": (product(cycle(20), cycle(20)), 21, ref.sums(C(20), C(20))),
    "long path": (path(10_000), 10, P(10_000)),
    "30 paths": (union(*[path(70)] * 30), 35, np.tile(P(70), 30)),
    "hypercube": (product(*[path(2)] * 10), 60, ref.sums(*[P(2)] * 10)),
    "star": (star(800), 40, np.r_[0, np.ones(798), 800]),
    "clique": (clique(300), 20, np.r_[0, np.full(299, 300.0)]),
    "cube": (product(*[path(12)] * 3), 50, ref.sums(*[P(12)] * 3)),
    "tiny weights": (product(path(30), path(31)) * 1e-200, 20, ref.sums(P(30), P(31)) * 1e-200),
    "huge weights": (product(path(30), path(31)) * 1e200, 20, ref.sums(P(30), P(31)) * 1e200),
    "isolated nodes": (union(ref.isolated(9), cycle(500)), 20, np.r_[np.zeros(9), C(500)]),
    "triangle": (clique(3), 50, np.array([0.0, 3, 3])),
    "k near n": (cycle(300), 298, C(300)),
    "one node": (ref.isolated(1), 5, np.zeros(1)),
}

_bridges = ref.from_pairs([0, 150, 300], [151, 301, 451], [1e-9, 1e-6, 1e-14], n=600)
AWKWARD = {
    "binary tree": (tree(511), 70),
    "equal components": (union(*[tree(70)] * 12), 30),
    "k within a cluster": (union(*[cycle(66)] * 12), 5),
    "twelve decades": (reweighted(product(path(24), path(24)), 12, 0), 20),
    "six decades": (reweighted(ref.uniform(600, 6, 0), 6, 0), 30),
    "weak bridges": (union(*[ref.uniform(150, 12, seed) for seed in range(4)]) + _bridges, 12),
    "barbell": (
        union(clique(150), path(250), clique(150)) + ref.from_pairs([149, 399], [150, 400], n=550),
        20,
    ),
    "small and large": (union(*[path(40)] * 5, ref.neighbours(400, 2, 6, 0), *[clique(3)] * 4), 30),
    "k = 1": (ref.heavy_tailed(500, 8, 0), 1),
    "k = 2": (ref.neighbours(500, 2, 8, 0), 2),
}
# Eigenvalues of 1e-7 of the norm are too close for a polynomial, and for ARPACK on a float32 inverse.
BEYOND_REACH = [("twelve decades", "combinatorial", solver) for solver in ("chebyshev", "lanczos")]


@pytest.fixture(autouse=True)
def without_dense_shortcuts(monkeypatch):
    """Make "auto" treat these graphs as it would large ones."""
    monkeypatch.setattr(memory, "DENSE_NODES", 0)
    monkeypatch.setattr(assembly, "_RESCUE", 0)


def check(graph, k, kind, solver, spectrum):
    ref.assert_right(sb.embed(sb.Graph(graph), k, kind, solver), ref.laplacian(graph, kind), k, spectrum)


@pytest.mark.parametrize(
    ("name", "solver"), [(n, s) for n in KNOWN for s in SOLVERS if (n, s) != ("long path", "dense")]
)
def test_known_spectra(name, solver):
    graph, k, spectrum = KNOWN[name]
    if (name, solver) == ("30 paths", "chebyshev"):  # a tiny eigenvalue, repeated up to the block's edge
        with pytest.raises(sb.ConvergenceError):
            sb.embed(graph, k, "combinatorial", solver)
    else:
        check(graph, k, "combinatorial", solver, spectrum)


@cache
def awkward_spectrum(name, kind):
    return np.linalg.eigvalsh(ref.laplacian(AWKWARD[name][0], kind).toarray())


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_graphs(name, kind, solver):
    if (name, kind, solver) in BEYOND_REACH:
        with pytest.raises(sb.ConvergenceError):
            sb.embed(AWKWARD[name][0], AWKWARD[name][1], kind, solver)
    else:
        check(*AWKWARD[name], kind, solver, awkward_spectrum(name, kind))


@pytest.mark.parametrize("seed", range(18))
def test_random_graphs(seed):
    """These are ordinary, so every solver must succeed."""
    rng = np.random.default_rng(seed)
    n, k, kind = int(rng.integers(500, 800)), int(rng.integers(2, 60)), KINDS[seed // 3 % 3]
    makers = ref.uniform(n, 5, seed), ref.heavy_tailed(n, 10, seed), ref.neighbours(n, 2 + seed % 4, 5, seed)
    graph = reweighted(makers[seed % 3], rng.choice([0, 1]), seed)
    matrix = ref.laplacian(graph, kind)
    spectrum = np.linalg.eigvalsh(matrix.toarray())
    for solver in SOLVERS:
        ref.assert_right(sb.embed(sb.Graph(graph), k, kind, solver, seed), matrix, k, spectrum)


def test_a_regularized_cycle_has_a_narrow_spectrum_far_from_zero():
    check(cycle(50_000), 21, "regularized", "auto", 0.5 + C(50_000) / 4)


def test_a_path_of_a_hundred_thousand():
    check(path(100_000), 5, "combinatorial", "auto", P(100_000))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("tol", [0.05, 1e-7])
def test_tol_sets_the_accuracy(solver, tol):
    graph = ref.neighbours(700, 3, 6, 0)
    basis = sb.embed(sb.Graph(graph), 20, "normalized", solver, tol=tol)
    ref.assert_right(basis, ref.laplacian(graph, "normalized"), 20, tol=tol)


@pytest.mark.parametrize("solver", ["lobpcg", "shift-invert"])
@pytest.mark.parametrize("name", [*AWKWARD, "torus", "hypercube", "cube", "30 paths"])
def test_the_lean_methods_of_large_graphs(monkeypatch, name, solver):
    """A narrow window, and Lanczos vectors that are condensed far more harshly than in use."""
    monkeypatch.setattr(memory, "LARGE_NODES", 0)
    monkeypatch.setattr(memory, "condensed_size", lambda n, wanted: min(max(n // 2, 2 * wanted + 150), n))
    graph, k, spectrum = KNOWN.get(name) or (*AWKWARD[name], awkward_spectrum(name, "combinatorial"))
    check(graph, k, "combinatorial", solver, spectrum)


@pytest.mark.parametrize("tol", [1e-3, 1e-7])
def test_condensed_lanczos_on_a_large_grid(tol):
    graph = product(path(150), path(161))
    assert memory.condensed_size(graph.shape[0], 20) < graph.shape[0] / 2
    basis = sb.embed(sb.Graph(graph), 20, solver="shift-invert", tol=tol)
    ref.assert_right(basis, ref.laplacian(graph, "combinatorial"), 20, ref.sums(P(150), P(161)), tol)


def test_a_long_strip_is_not_condensed(monkeypatch):
    monkeypatch.delattr(lobpcg, "refine")
    check(product(path(6000), path(4)), 20, "combinatorial", "auto", ref.sums(P(6000), P(4)))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", ["auto", *KINDS])
@pytest.mark.parametrize("n", [28, 400])
def test_gaussian_weights_that_underflow(n, kind, solver):
    distances = np.subtract.outer(np.arange(n), np.arange(n))
    graph = ref.sparse.csr_array(np.exp(-(distances**2.0)) * (distances != 0))
    basis = sb.embed(sb.Graph(graph), 6, kind, solver)
    ref.assert_right(basis, ref.laplacian(graph, basis.laplacian), 6)
    if (n, kind) == (28, "auto"):
        np.testing.assert_allclose(basis.eigenvalues[:3], [0, 0.005558, 0.022121], atol=1e-6)
