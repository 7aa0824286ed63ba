"""Iteration counts, which catch a slowdown without a clock; and failures, which must be reported."""

import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse.linalg import eigsh
from scipy.special import roots_jacobi

import sparsebandit as sb
from sparsebandit import progress
from sparsebandit.spectrum import assembly
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.problem import Space
from sparsebandit.spectrum.solvers import chebyshev, choice, lobpcg, multigrid, ritz, shift_invert
from sparsebandit.spectrum.solvers.ritz import Goal
from tests.spectrum import reference as ref
from tests.spectrum.test_kernels import problem_of

PLANE = ref.neighbours(8000, 2, 8, 0)
MESH = ref.product(*[ref.path(32)] * 3)
HUBS = ref.heavy_tailed(8000, 12, 0)


@pytest.mark.parametrize(
    ("graph", "kind", "solver", "most"),
    [
        (PLANE, "combinatorial", "shift-invert", 13),
        (MESH, "combinatorial", "chebyshev", 110),
        (HUBS, "regularized", "chebyshev", 110),
    ],
    ids=["plane", "mesh", "hubs"],
)
def test_auto_picks_the_solver_of_each_family(graph, kind, solver, most):
    basis = sb.embed(sb.Graph(graph), 50)
    assert (basis.laplacian, basis.evidence.solver) == (kind, solver)
    assert 0 < basis.evidence.iterations <= most
    assert basis.evidence.orthogonality < 1e-5
    assert "separators" in basis.evidence.reason or "factor" in basis.evidence.reason


@pytest.mark.parametrize("copies", [1, 2])
def test_a_start_from_the_small_levels_saves_sweeps(monkeypatch, copies):
    """The levels are scaled down from those of a grid of millions."""
    grid = ref.union(*[ref.product(ref.path(150 // copies), ref.path(150))] * copies)
    spectrum = np.sort(np.tile(ref.sums(ref.path_spectrum(150 // copies), ref.path_spectrum(150)), copies))
    monkeypatch.setattr(multigrid, "_COARSEST", 300)
    plain = sb.embed(sb.Graph(grid), 30, solver="lobpcg")
    monkeypatch.setattr(multigrid, "_SMALL", 4)
    refined = sb.embed(sb.Graph(grid), 30, solver="lobpcg")
    ref.assert_right(refined, ref.laplacian(grid, "combinatorial"), 30, spectrum)
    assert refined.evidence.iterations < plain.evidence.iterations


def test_multigrid_on_a_long_strip():
    strip, spectrum = ref.product(ref.path(200_000), ref.path(3)), ref.path_spectrum(200_000)
    basis = sb.embed(strip, 5, solver="lobpcg")
    np.testing.assert_allclose(basis.eigenvalues, spectrum[:5], atol=1e-3 * spectrum[4])
    assert basis.evidence.iterations <= 3


def test_uneven_weights_buy_a_factor_more_time(monkeypatch):
    grid, ordering = ref.product(ref.path(60), ref.path(60)), choice.fill_reducing_order
    monkeypatch.setattr(choice, "fill_reducing_order", lambda problem, most: ordering(problem, most / 40))
    monkeypatch.setattr(choice, "_SURVEY_STEPS", 14)
    solvers = [sb.embed(ref.reweighted(grid, decades, 0), 5).evidence.solver for decades in (0, 3)]
    assert solvers == ["lobpcg", "shift-invert"]


def test_lobpcg_refuses_what_its_preconditioner_cannot_see():
    """Multigrid misses modes of a grid with a few very heavy edges, and so its errors look small."""
    upper = ref.sparse.triu(ref.product(ref.path(150), ref.path(140))).tocsr()
    upper.data = np.where(np.random.default_rng(0).random(upper.nnz) < 0.2, 1e6, 1.0)
    with pytest.raises(sb.ConvergenceError, match="lobpcg gave up"):
        sb.embed(upper + upper.T, 12, "combinatorial", "lobpcg")


def test_a_poor_preconditioner_hides_no_eigenvalue(monkeypatch):
    """With so small a gap, a few directions make up nearly all of a random residual's size."""
    graph, coarsest = ref.reweighted(ref.product(ref.path(24), ref.path(24)), 12, 0), multigrid._coarsest

    def narrow(problem, matrix, mass, count, rng):
        _, gap, modes = coarsest(problem, matrix, mass, count, rng)
        return np.linalg.inv((matrix + gap / 20 * mass).toarray()), gap / 20, modes

    monkeypatch.setattr(multigrid, "_coarsest", narrow)
    with pytest.raises(sb.ConvergenceError, match="lobpcg gave up"):
        sb.embed(graph, 20, "combinatorial", "lobpcg")


def test_multigrid_is_symmetric_and_reports_its_own_norm(monkeypatch):
    monkeypatch.setattr(multigrid, "_COARSEST", 30)
    problem = problem_of(ref.reweighted(PLANE, 1, 0))
    cycle, (b,) = multigrid.Multigrid(problem, 16, np.uint64(0)), arrays.new_block(1, problem.n)
    problem.randomise(b, np.uint64(1))
    sizes, matrix = cycle(x := b.copy()), problem.as_scipy()
    products = b.T.astype(float) @ x
    assert any(level.matrix for level in cycle._levels)  # one is visited twice
    np.testing.assert_allclose(products, products.T, atol=1e-5 * sizes.max())
    np.testing.assert_allclose(sizes, np.diag(products), rtol=1e-4)
    assert np.linalg.norm(b - matrix @ x - cycle.gap * x) < 0.5 * np.linalg.norm(b)


def test_a_preconditioner_that_is_not_positive_proves_nothing(monkeypatch):
    cycle = multigrid.Multigrid.__call__

    def negated(self, panel, depth=0):
        sizes, sign = cycle(self, panel, depth), 1 if depth else -1
        panel *= sign
        return sign * sizes

    monkeypatch.setattr(multigrid.Multigrid, "__call__", negated)
    with pytest.raises(sb.ConvergenceError, match="no eigenvalue was missed"):
        sb.embed(sb.Graph(PLANE), 5, solver="lobpcg")


@pytest.mark.parametrize(("solver", "most"), [("lobpcg", 8), ("chebyshev", 110), ("lanczos", 260)])
def test_other_solvers_on_the_plane(solver, most):
    assert sb.embed(sb.Graph(PLANE), 50, solver=solver).evidence.iterations <= most


def test_a_real_graph_against_scipy(data):
    kind = "regularized"
    graph = sb.read_graph(data / "lastfm-asia" / "edges.csv")
    matrix = ref.laplacian(graph.adjacency, kind)
    start = np.random.default_rng(0).normal(size=graph.n_nodes)
    values = eigsh(matrix, 30, which="SA", v0=start, tol=1e-8, return_eigenvectors=False)
    ref.assert_right(sb.embed(graph, 30, kind), matrix, 30, values)


@pytest.mark.parametrize(
    ("solver", "module", "limit"),
    [
        ("lobpcg", lobpcg, "MAX_ITERATIONS"),
        ("chebyshev", chebyshev, "MAX_DEGREE"),
        ("lanczos", shift_invert, "MAX_PRODUCTS"),
    ],
)
def test_running_out_of_iterations_is_an_error(monkeypatch, solver, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(sb.ConvergenceError, match=f"{solver} gave up.*Try solver auto"):
        sb.embed(sb.Graph(PLANE), 20, solver=solver)


def test_auto_moves_on_and_says_so(monkeypatch, capsys):
    monkeypatch.setattr(chebyshev, "MAX_DEGREE", 1)
    graph = ref.heavy_tailed(1500, 20, 0)
    monkeypatch.setattr(choice, "_MOST_OPERATIONS", 0)
    with progress.shown():
        basis = sb.embed(sb.Graph(graph), 20, "regularized")
    assert basis.evidence.solver == "lobpcg"
    assert "chebyshev gave up" in basis.evidence.reason and "chebyshev gave up" in capsys.readouterr().err
    ref.assert_right(basis, ref.laplacian(graph, "regularized"), 20)

    monkeypatch.setattr(lobpcg, "MAX_ITERATIONS", 1)
    assert sb.embed(sb.Graph(graph), 20, "regularized").evidence.solver == "dense"
    monkeypatch.setattr(assembly, "_RESCUE", 0)
    with pytest.raises(sb.ConvergenceError, match=r"chebyshev gave up.*lobpcg gave up.*shift-invert gave up"):
        sb.embed(sb.Graph(graph), 20, "regularized")


def test_a_missed_eigenvector_is_found_though_every_residual_is_zero():
    problem = problem_of(ref.neighbours(600, 2, 8, 1))
    values, vectors = np.linalg.eigh(problem.as_scipy().toarray())
    space, rng = arrays.new_block(2, problem.n), np.random.default_rng(0)
    arrays.pack(np.delete(vectors, [0, 7], axis=1)[:, :32], space)
    assert ritz.residuals(Space(problem), space[:2], np.delete(values, [0, 7])[:32])[1].max() < 1e-6
    found = lobpcg.refine(
        Space(problem),
        Goal(16, 15, 1e-3, np.zeros(1)),
        space,
        lambda panel: arrays.dots(panel, panel),
        -1.0,
        rng,
    )
    np.testing.assert_allclose(found.values[:15], values[1:16], atol=1e-3 * values[15])


@pytest.mark.parametrize(("place", "root"), [(12, 1), (12, 3), (19, 1), (19, 3), (19, 5)])
def test_an_eigenvalue_on_a_root_of_the_first_filter_is_found(monkeypatch, place, root):
    graph, adopt = ref.neighbours(700, 3, 6, 0), chebyshev._Plan._adopt
    matrix = ref.laplacian(graph, "normalized")
    spectrum = np.linalg.eigvalsh(matrix.toarray())

    def unlucky(plan, choices, places):
        adopt(plan, choices, places)
        if len(plan.filters) == 1:
            first = plan.filters[0]
            argument = roots_jacobi(first.degree, first.alpha, -0.5)[0][-root]
            reach = (first.ceiling - spectrum[place]) * first._slope() / (argument + 1)
            plan.filters[0] = replace(first, edge=first.ceiling - reach * (first.ceiling - first.edge))

    monkeypatch.setattr(chebyshev._Plan, "_adopt", unlucky)
    ref.assert_right(sb.embed(sb.Graph(graph), 20, "normalized", "chebyshev"), matrix, 20, spectrum)


@pytest.mark.parametrize("solver", ["shift-invert", "lobpcg", "chebyshev", "lanczos"])
def test_a_seed_fixes_the_result_and_global_randomness_is_untouched(solver):
    graph, state = sb.Graph(ref.neighbours(2000, 2, 8, 0)), np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (sb.embed(graph, 10, solver=solver, seed=seed) for seed in (3, 3, 4))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


_LONG_FACTORISATION = """
import sparsebandit as sb
from sparsebandit.graph.generators import lattice
from sparsebandit.spectrum.solvers.factor import Factoriser

factorise = Factoriser._factorise
sb.embed(lattice((20, 20)), 5, solver="shift-invert")
Factoriser._factorise = lambda *arguments: (print(flush=True), factorise(*arguments), print("finished"))[1]
sb.embed(lattice((52, 52, 52)), 5, solver="shift-invert")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_factorisation():
    child = subprocess.Popen(
        [sys.executable, "-c", _LONG_FACTORISATION],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    child.stdout.readline()
    with pytest.raises(subprocess.TimeoutExpired):
        child.wait(0.5)
    child.send_signal(signal.SIGINT)
    output, errors = child.communicate()
    assert "KeyboardInterrupt" in errors and "finished" not in output
