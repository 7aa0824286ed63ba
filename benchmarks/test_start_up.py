"""Two commands on a small graph, beside a process that only imports NumPy, SciPy and numba."""

import statistics
import subprocess
import sys
import time

import numpy as np
import pytest

import sparsebandit as sb


def seconds(folder, *arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


@pytest.mark.parametrize("command", ["campaign ask c.db", "suggest edges.txt --rewards known.csv -n 5"])
def test_start_up(benchmark, tmp_path, command):
    graph, rewards = sb.generators.barabasi_albert(500, 3), np.random.default_rng(0).random(20)
    np.savetxt(tmp_path / "edges.txt", np.transpose(graph.adjacency.nonzero()), "%d")
    lines = [f"{7 * node},{reward:.3f}" for node, reward in enumerate(rewards)]
    (tmp_path / "known.csv").write_text("\n".join(["node,reward", *lines]))
    sb.embed(graph, output=tmp_path / "g.basis")
    program = ["-m", "sparsebandit"]
    seconds(tmp_path, *program, "campaign", "init", "c.db", "--basis", "g.basis")
    seconds(tmp_path, *program, *command.split())  # compiles, and caches the basis
    floor = []

    def imports():
        floor.append(seconds(tmp_path, "-c", "import numpy, scipy.sparse, numba"))

    benchmark.pedantic(seconds, (tmp_path, *program, *command.split()), setup=imports, rounds=3)
    ours, least = benchmark.stats["median"], statistics.median(floor)
    benchmark.extra_info.update(seconds=round(ours, 2), import_seconds=round(least, 2))
    assert ours <= 2 * least
