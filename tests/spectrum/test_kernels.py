"""The block, sparse and factorisation kernels against NumPy."""

import numpy as np
import pytest
from scipy.sparse.linalg import splu
from scipy.special import eval_jacobi

import sparsebandit as sb
from sparsebandit.graph.laplacian import laplacian
from sparsebandit.kernels.runtime.threads import thread_limit
from sparsebandit.spectrum.assembly import Components
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import unpack
from sparsebandit.spectrum.blocks.problem import Problem
from sparsebandit.spectrum.solvers import chebyshev
from sparsebandit.spectrum.solvers.chebyshev import estimate_density
from sparsebandit.spectrum.solvers.factor import Factoriser, fill_reducing_order
from tests.spectrum import reference as ref


def problem_of(matrix, kind="combinatorial"):
    graph = sb.Graph(matrix)
    components = Components(graph)
    return Problem.of(laplacian(graph, kind), components.labels, components.sizes > 1, 1e-3)


def random_block(panels, n, seed=0):
    block = arrays.new_block(panels, n)
    block[:] = np.random.default_rng(seed).uniform(-1, 1, block.shape)
    return block


def plain(block):
    return np.hstack(list(block)).astype(np.float64)


@pytest.mark.parametrize("n", [1, 3, 130, 20_001])
def test_dense_block_operations(n):
    left, right = random_block(3, n), random_block(2, n, 1)
    a, b, weights = plain(left), plain(right), np.random.default_rng(0).normal(size=(48, 32))
    np.testing.assert_allclose(arrays.inner(left, right), a.T @ b, atol=1e-5 * np.sqrt(n))
    np.testing.assert_allclose(arrays.dots(left[0], right[0]), (a[:, :16] * b[:, :16]).sum(axis=0), atol=1e-9)
    arrays.combine(left, weights, right, add=True)
    np.testing.assert_allclose(plain(right), b + a @ weights, atol=2e-5)
    arrays.combine(left, weights, left[1:])
    np.testing.assert_allclose(plain(left[1:]), a @ weights, atol=2e-5)


@pytest.mark.parametrize("kind", ["combinatorial", "normalized", "regularized"])
def test_the_problem_is_the_laplacian_renumbered(kind):
    graph = ref.reweighted(ref.union(ref.heavy_tailed(30_000, 8, 0), ref.path(50)), 2, 0)
    problem, unit = problem_of(graph, kind), laplacian(sb.Graph(graph), kind).unit
    matrix = ref.laplacian(graph, kind)[problem.rows][:, problem.rows] / unit
    x, out = random_block(2, problem.n)
    shifts = np.linspace(0, 1, 16)
    problem.multiply(out, x, shifts)
    np.testing.assert_allclose(out, matrix @ x - (shifts + problem.floor) * x, atol=1e-6)


@pytest.mark.parametrize(
    "graph",
    [
        ref.path(200),
        ref.star(400),
        ref.clique(70),
        ref.product(ref.cycle(15), ref.cycle(16)),
        ref.union(ref.tree(100, 5), ref.uniform(200, 3, 0), ref.clique(2)),
        *(ref.heavy_tailed(400, 4 + 4 * seed, seed) for seed in range(4)),
    ],
)
def test_the_factor_solves_and_counts(graph):
    problem = problem_of(ref.reweighted(graph, 1, 0))
    order = fill_reducing_order(problem, 1e12)
    assert sorted(order) == list(range(problem.n))
    factoriser = Factoriser(problem, order)
    matrix, block = factoriser.problem.as_scipy().toarray(), random_block(1, problem.n)
    expected = np.linalg.solve(matrix + 0.01 * np.eye(problem.n), block[0])
    factoriser.inverse(-0.01)(block[0])
    np.testing.assert_allclose(block[0], expected, atol=1e-5 * abs(expected).max())
    values = np.linalg.eigvalsh(matrix)
    for shift in (0.001, 0.0437, 0.51):
        assert factoriser.count_below(shift) == (values < shift).sum()


def test_the_ordering_fills_no_more_than_superlu_and_keeps_to_its_budget():
    problem = problem_of(ref.neighbours(5000, 2, 8, 0))
    matrix = problem.as_scipy().tocsc()
    matrix.setdiag(matrix.diagonal() + 1)
    peer = (
        splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).L.nnz - problem.n
    )
    entries = Factoriser(problem, fill_reducing_order(problem, 1e12)).entries
    assert entries < 1.1 * peer
    assert fill_reducing_order(problem, entries) is None


@pytest.mark.parametrize(
    ("n", "solved", "k", "panels"), [(5, 5, 3, 1), (3000, 2990, 32, 3), (2048, 700, 50, 1)]
)
def test_a_block_unpacks_in_its_own_memory(n, solved, k, panels):
    rng, block = np.random.default_rng(0), random_block(panels, solved)
    rows, count = rng.permutation(n)[:solved], min(k - 1, 16 * panels)
    columns = np.sort(rng.permutation(k)[:count])
    columns[:2] = columns[1::-1]
    expected = np.zeros((n, k))
    expected[np.ix_(rows, columns)] = plain(block)[:, :count]
    assert (unpack(block, rows, columns, (n, k)) == expected).all()


@pytest.mark.parametrize("graph", [ref.product(ref.path(70), ref.path(90)), ref.uniform(60_000, 6, 0)])
@pytest.mark.parametrize("count", [1, 8, 19])
def test_a_recurrence_gives_the_same_bits_fused_or_step_by_step(graph, count):
    problem, steps = problem_of(graph), random_block(count, 3)
    assert problem.is_banded == (graph.shape[0] == 6300)
    matrix, (x, previous) = problem.as_scipy(), random_block(2, problem.n).astype(np.float64)
    for a, b, c in steps:
        x, previous = a * (matrix @ x) + b * x + c * previous, x
    results = []
    for threads in (1, 2):
        with thread_limit(threads):
            results.append(problem.recur(*random_block(2, problem.n), steps))
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], [x, previous], atol=1e-5 * abs(x).max())


@pytest.mark.parametrize("alpha", [0.5, 3.0])
@pytest.mark.parametrize("degree", [3, 20, 150])
def test_a_filter_is_the_jacobi_polynomial_and_keeps_below_its_envelope(alpha, degree):
    polynomial, values = chebyshev._Filter(0.1, 1.9, alpha, degree), np.linspace(0.09, 1.9, 2000)
    x, previous = np.ones((2, 2000, 16))
    for a, b, c in polynomial.steps():
        x, previous = (a * values[:, None] + b) * x + c * previous, x
    arguments = polynomial._slope(np.linspace(0.97, 1.03, 16)) * (1.9 - values[:, None]) - 1
    expected = eval_jacobi(degree, alpha, -0.5, arguments) / eval_jacobi(degree, alpha, -0.5, 1)
    np.testing.assert_allclose(x, expected, rtol=2e-3, atol=2e-3 * abs(expected[10:]).max())
    sizes = abs(eval_jacobi(degree, alpha, -0.5, polynomial._slope() * (1.9 - np.append(values, 0.1)) - 1))
    assert (sizes[:-1] / sizes[-1] <= 1.5 * np.exp(polynomial.gain(values))).all()


def test_the_density_places_the_eigenvalues_of_a_mesh():
    spectrum = np.sort(ref.sums(*map(ref.path_spectrum, (25, 28, 31))))[1:] / 6
    problem = problem_of(ref.product(*map(ref.path, (25, 28, 31))))
    density = estimate_density(problem, np.uint64(0), 128, 400)
    assert density.nodes.shape[1] < 60 and spectrum[-1] < density.ceiling < 1.02 * spectrum[-1]
    np.testing.assert_allclose(density.quantile([100, 160, 5000]), spectrum[[99, 159, 4999]], rtol=0.1)
