"""`embed` against n, against k, on every Laplacian of every real graph, and before anything is compiled."""

import os

import pytest

from benchmarks.embed_once import FILES, measure


@pytest.mark.parametrize("n", [30_000, 300_000, 3_000_000])
@pytest.mark.parametrize("family", ["grid", "barabasi-albert"])
def test_against_n(benchmark, family, n):
    assert measure(benchmark, f"{family}:{n}", "auto")["peak_gb"] < 8


@pytest.mark.parametrize("k", [20, 200, 500])
@pytest.mark.parametrize("name", ["road-ny", "com-dblp"])
def test_against_k(benchmark, data, name, k):
    assert len(measure(benchmark, data / name / FILES[name], "auto", k)["eigenvalues"]) == k


@pytest.mark.parametrize("kind", ["combinatorial", "normalized", "regularized"])
@pytest.mark.parametrize("name", FILES)
def test_every_laplacian_finishes(benchmark, data, name, kind):
    assert measure(benchmark, data / name / FILES[name], kind)["error"] <= 1e-3


def test_compile_time(benchmark, tmp_path):
    """The second solver reuses the first one's kernels."""
    result = measure(benchmark, "grid:2000", "auto", 5, env={**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)})
    benchmark.extra_info.update(result["first_use"])
