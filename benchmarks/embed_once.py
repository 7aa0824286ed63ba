"""`embed` in a process of its own, so that the peak memory is the job's.

`python -m benchmarks.embed_once GRAPH LAPLACIAN K RUNS` prints JSON. GRAPH is a file, `grid:N` or
`barabasi-albert:N`. The peak is taken after the first run, and the time is that of the fastest.
"""

import json
import math
import subprocess
import sys
import time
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


def measure(benchmark, source, laplacian, k=100, runs=1, env=None):
    """Run this script as a benchmark's case, and record its figures."""
    command = [sys.executable, "-m", "benchmarks.embed_once", *map(str, (source, laplacian, k, runs))]
    options = {"cwd": Path(__file__).parent.parent, "env": env}
    result = json.loads(benchmark.pedantic(subprocess.check_output, (command,), options))
    benchmark.extra_info.update(
        {name: result[name] for name in ("seconds", "peak_gb", "solver", "iterations")}
    )
    return result


def open_graph(source):
    import sparsebandit as sb
    from sparsebandit.graph.generators import barabasi_albert, lattice

    kind, _, size = source.partition(":")
    if kind == "grid":
        return lattice((math.ceil(int(size) ** 0.5),) * 2)
    return barabasi_albert(int(size), 3) if kind == "barabasi-albert" else sb.read_graph(source)


def main(source, laplacian, k, runs):
    import sparsebandit as sb
    from benchmarks.embed_peers import peak_gb

    graph, small, first_use = open_graph(source), open_graph("grid:2000"), {}
    for solver in ("chebyshev", "shift-invert"):  # loads the kernels, or compiles them
        started = time.perf_counter()
        sb.embed(small, 5, solver=solver)
        first_use[solver] = round(time.perf_counter() - started, 1)
    times, peaks = [], []
    for _ in range(int(runs)):
        started = time.perf_counter()
        basis = sb.embed(graph, int(k), laplacian)
        times.append(round(time.perf_counter() - started, 2))
        peaks.append(peak_gb())
        facts = {**asdict(basis.evidence), "eigenvalues": basis.eigenvalues.tolist()}
        del basis
    print(json.dumps({"seconds": min(times), "peak_gb": peaks[0], "first_use": first_use, **facts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
