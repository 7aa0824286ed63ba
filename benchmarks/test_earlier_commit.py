"""Reading, embedding and steps, beside an earlier commit's in the same run. See `earlier.py`."""

import pytest

from benchmarks.timing import interleave

FILES = {"road-ny": "NY.gr.xz", "com-dblp": "dblp.csv.gz"}
NOISE = 1.15  # the medians of the same code differ by up to this factor on a shared machine


def compare(benchmark, workers, *job, rounds=5):
    now, earlier = workers
    medians = interleave(
        benchmark, lambda: now.run(*job), lambda: earlier.run(*job), rounds=rounds, name="earlier"
    )
    assert now.result == earlier.result
    assert medians.case <= NOISE * medians.peer


@pytest.mark.parametrize("graph", FILES)
def test_reading(benchmark, workers, data, graph):
    compare(benchmark, workers, "read", data / graph / FILES[graph], rounds=9)


@pytest.mark.parametrize("graph", FILES)
def test_embedding(benchmark, workers, data, graph):
    compare(benchmark, workers, "embed", data / graph / FILES[graph], rounds=3)


@pytest.mark.parametrize("policy", ["SpectralTS", "SpectralUCB"])
@pytest.mark.parametrize("graph", FILES)
def test_steps(benchmark, workers, pytestconfig, data, graph, policy):
    if not (basis := pytestconfig.cache.mkdir("bases") / f"{graph}.basis").exists():
        workers[1].run("save_basis", data / graph / FILES[graph], basis)
    compare(benchmark, workers, "steps", basis, policy, rounds=3)
