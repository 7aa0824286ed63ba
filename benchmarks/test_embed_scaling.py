"""`embed` against n, against k, and on every Laplacian of every real graph."""

import numpy as np
import pytest

from benchmarks.earlier import earlier_source
from benchmarks.embed_once import FILES, measure, open_graph, run_once
from benchmarks.timing import interleave
from sparsebandit.kernels.runtime.threads import thread_limit
from tests.spectrum.test_kernels import problem_of, random_block


@pytest.mark.parametrize("n", [30_000, 300_000, 3_000_000])
@pytest.mark.parametrize("family", ["grid", "barabasi-albert"])
def test_against_n(benchmark, family, n):
    assert measure(benchmark, f"{family}:{n}", "auto")["peak_gb"] < 3.6


@pytest.mark.parametrize("source", ["road-fla", "grid:1000000", "barabasi-albert:1000000"])
def test_peak_at_a_million_nodes(benchmark, data, source):
    """The whole process's peak, with Python, numba and the graph, over the bytes of the vectors."""
    source = data / source / FILES[source] if source in FILES else source
    assert measure(benchmark, source, "auto")["peak_ratio"] <= 2.5


def test_few_vectors_of_a_widely_weighted_grid(benchmark):
    """Its weights span four decades, which slows multigrid down."""
    assert measure(benchmark, "weighted-grid:1000000", "auto", 5)["solver"] == "shift-invert"


def test_ten_million_nodes(benchmark):
    """Embedded and played for 1,000 steps, beside a grid of one million."""
    usual = run_once("grid:1000000", "auto", steps=1000)
    large = measure(benchmark, "grid:10000000", "auto", steps=1000)
    totals = [result["seconds"] + result["play_seconds"] for result in (usual, large)]
    benchmark.extra_info.update({name: large[name] for name in ("play_seconds", "play_peak_gb")})
    benchmark.extra_info.update(million_seconds=round(totals[0], 1), growth=round(totals[1] / totals[0], 1))
    assert large["peak_ratio"] <= 2.5 and large["play_peak_gb"] <= 12
    assert totals[1] <= 15 * totals[0]


@pytest.mark.parametrize("k", [20, 200, 500])
@pytest.mark.parametrize("name", ["road-ny", "com-dblp"])
def test_against_k(benchmark, data, name, k):
    assert len(measure(benchmark, data / name / FILES[name], "auto", k)["eigenvalues"]) == k


@pytest.mark.parametrize("kind", ["combinatorial", "normalized", "regularized"])
@pytest.mark.parametrize("name", FILES)
def test_every_laplacian_finishes(benchmark, data, name, kind):
    assert measure(benchmark, data / name / FILES[name], kind)["error"] <= 1e-3


def test_hubs_beside_the_release(benchmark, pytestconfig):
    released = run_once("barabasi-albert:1000000", "auto", folder=earlier_source(pytestconfig.cache))
    ours = measure(benchmark, "barabasi-albert:1000000", "auto")
    benchmark.extra_info.update(released_seconds=released["seconds"])
    assert ours["seconds"] <= released["seconds"] / 2


@pytest.mark.parametrize("source", ["grid:1000000", "barabasi-albert:1000000"])
def test_a_product_beside_the_memory_speed(benchmark, source):
    """On one core. It moves three panels and the matrix and, with hubs, a scattered row for each entry."""
    problem = problem_of(open_graph(source).adjacency)
    (x, y), step = random_block(2, problem.n), np.full((1, 3, 16), 0.1, np.float32)
    with thread_limit(1):
        medians = interleave(benchmark, lambda: problem.recur(x, y, step), lambda: np.add(x, y, out=y))
    moved = 3 * x.nbytes + len(problem.columns) * (8 if problem.is_banded else 72)
    ours, plain = moved / medians.case / 1e9, 3 * x.nbytes / medians.peer / 1e9
    benchmark.extra_info.update(gb_a_second=round(ours, 1), numpy_gb_a_second=round(plain, 1))
    assert ours > plain / 4
