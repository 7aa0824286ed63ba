"""`embed` in a process of its own, so that the peak memory is the job's.

`python -m benchmarks.embed_once GRAPH LAPLACIAN K RUNS STEPS` prints JSON. GRAPH is a file, `grid:N`,
`weighted-grid:N` or `barabasi-albert:N`. The peak is taken after the first run, and the time is the median.
Then SpectralTS plays STEPS steps on the basis.
"""

import json
import math
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

FILES = {
    "lastfm-asia": "edges.csv",
    "wiki-crocodile": "crocodile_edges.csv",
    "facebook-pages": "facebook_edges.csv",
    "places": "edges.csv.gz",
    "road-ny": "NY.gr.xz",
    "mdual": "mdual.graph.gz",
    "com-dblp": "dblp.csv.gz",
    "road-fla": "FLA.gr.xz",
}


def run_once(source, laplacian, k=100, runs=1, steps=0, folder=Path(__file__).parent.parent):
    command = [sys.executable, "-m", "benchmarks.embed_once", *map(str, (source, laplacian, k, runs, steps))]
    return json.loads(subprocess.check_output(command, cwd=folder))


def measure(benchmark, *arguments, **options):
    """`run_once` as a benchmark's case, with its figures recorded."""
    result = benchmark.pedantic(run_once, arguments, options)
    benchmark.extra_info.update(
        {name: result[name] for name in ("seconds", "peak_gb", "peak_ratio", "solver", "iterations")}
    )
    return result


def generated(kind, size):
    import sparsebandit as sb
    from tests.spectrum.reference import reweighted

    if kind == "barabasi-albert":
        return sb.generators.barabasi_albert(size, 3)
    grid = sb.generators.lattice((math.ceil(size**0.5),) * 2)
    return grid if kind == "grid" else sb.Graph(reweighted(grid.adjacency, 4, 0))


def open_graph(source):
    """Another process generates a graph, since importing igraph would add 40 MB to the peak."""
    import sparsebandit as sb

    kind, _, size = source.partition(":")
    if not size.isdigit():
        return sb.read_graph(source)
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(generated, kind, int(size)).result()


def play(basis, steps):
    import sparsebandit as sb

    started, policy = time.perf_counter(), sb.SpectralTS(basis, budget=steps)
    rewards = (basis.vectors[:, 3] + basis.vectors[:, -1] / 2) * basis.n_nodes**0.5
    for _ in range(steps):
        node = policy.select()
        policy.update(node, float(rewards[basis.graph.row_of(node)]))
    return round(time.perf_counter() - started, 2)


def main(source, laplacian, k, runs, steps):
    import sparsebandit as sb
    from benchmarks.embed_peers import peak_gb

    graph, small = open_graph(source), open_graph("grid:2000")
    for solver in ("chebyshev", "shift-invert"):  # loads the kernels, or compiles them
        sb.embed(small, 5, solver=solver)
    times, peaks = [], []
    for _ in range(int(runs)):
        basis, started = None, time.perf_counter()
        basis = sb.embed(graph, int(k), laplacian)
        times.append(round(time.perf_counter() - started, 2))
        peaks.append(peak_gb())
    facts = {"seconds": statistics.median(times), "peak_gb": peaks[0]}
    facts["peak_ratio"] = round(1e9 * peaks[0] / basis.vectors.nbytes, 2)
    if int(steps):
        facts |= {"play_seconds": play(basis, int(steps)), "play_peak_gb": peak_gb()}
    print(json.dumps({**facts, **asdict(basis.evidence), "eigenvalues": basis.eigenvalues.tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
