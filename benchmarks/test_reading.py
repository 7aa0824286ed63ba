"""From a file of edges to a Graph, beside pandas, `numpy.unique` and SciPy doing the same job."""

import subprocess
import sys
import time
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from scipy import sparse

import sparsebandit as sb

EDGES = 10_000_000
PEAK_OF_READING = """
import re, sys, sparsebandit
sparsebandit.read_graph(sys.argv[1])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
FIRST_READ = """
import sys, time, sparsebandit
sparsebandit.read_graph(sys.argv[1])  # loads the libraries
start = time.perf_counter()
sparsebandit.read_graph(sys.argv[2])
print(time.perf_counter() - start)
"""


@pytest.fixture(scope="module")
def edge_file(tmp_path_factory):
    """Uniformly random pairs in no order, ten edges to a node: the worst case for the processor's caches."""
    folder = tmp_path_factory.mktemp("edges")

    @cache
    def write(kind, edges=EDGES):
        random = np.random.default_rng(0)
        nodes = edges // 10
        ids = pa.array(random.choice(10**12 if kind == "scattered" else 2 * nodes, nodes, replace=False))
        if kind == "text":
            ids = pc.binary_join_element_wise("user_", pc.cast(ids, pa.string()), "")
        columns = {name: ids.take(random.integers(nodes, size=edges)) for name in ("source", "target")}
        if kind == "weighted":
            columns["weight"] = random.integers(1, 10_000, edges) / 1000
        path = folder / f"{kind}-{edges}.csv"
        pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
        return path

    yield write
    for path in folder.iterdir():
        path.unlink()


def read_with_pandas(path):
    frame = pd.read_csv(path)
    ids, rows = np.unique(frame[["source", "target"]].to_numpy().ravel(), return_inverse=True)
    sources, targets = rows[0::2], rows[1::2]
    keep = sources != targets
    weights = frame["weight"].to_numpy()[keep] if "weight" in frame else np.ones(keep.sum())
    matrix = sparse.csr_array((weights, (sources[keep], targets[keep])), shape=(len(ids), len(ids)))
    matrix = matrix.maximum(matrix.T)
    if "weight" not in frame:
        matrix.data[:] = 1
    return ids, matrix


def best_time(function, path, rounds):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        result = function(path)
        times.append(time.perf_counter() - start)
    return min(times), result


def measure(benchmark, path):
    graph = benchmark.pedantic(sb.read_graph, (path,), rounds=3)
    kilobytes = subprocess.run([sys.executable, "-c", PEAK_OF_READING, path], capture_output=True, check=True)
    benchmark.extra_info["peak_gb"] = round(int(kilobytes.stdout) * 1024 / 1e9, 2)
    benchmark.extra_info["seconds"] = round(benchmark.stats["min"], 2)
    return benchmark.stats["min"], graph


@pytest.mark.parametrize("kind", ["integers", "scattered", "weighted"])
def test_against_pandas(benchmark, edge_file, kind):
    seconds, graph = measure(benchmark, edge_file(kind))
    baseline, (ids, matrix) = best_time(read_with_pandas, edge_file(kind), rounds=2)
    benchmark.extra_info.update(pandas_seconds=round(baseline, 2), speed_up=round(baseline / seconds, 2))
    assert np.array_equal(graph.ids, ids) and np.array_equal(graph.adjacency.indices, matrix.indices)
    assert baseline / seconds >= 1.5
    assert benchmark.extra_info["peak_gb"] < 1.5


def test_text_ids(benchmark, edge_file):
    seconds, graph = measure(benchmark, edge_file("text"))
    baseline, same = best_time(sb.read_graph, edge_file("integers"), rounds=3)
    benchmark.extra_info["times_integers"] = round(seconds / baseline, 2)
    assert (graph.n_nodes, graph.n_edges) == (same.n_nodes, same.n_edges)
    assert seconds / baseline <= 3


def test_ten_times_the_edges(benchmark, edge_file):
    """Judged on first reads: read again, the small file alone fits in memory that the allocator has kept."""
    tiny, small, large = (edge_file("integers", edges) for edges in (1000, EDGES // 10, EDGES))

    def first_read(path):
        return float(subprocess.check_output([sys.executable, "-c", FIRST_READ, tiny, path]))

    tenth, whole = np.min([(first_read(small), first_read(large)) for _ in range(5)], axis=0)
    again = measure(benchmark, large)[0] / best_time(sb.read_graph, small, rounds=3)[0]
    benchmark.extra_info.update(times_a_tenth=round(whole / tenth, 2), when_read_again=round(again, 2))
    assert whole / tenth <= 13
