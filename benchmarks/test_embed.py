"""`embed` beside the fastest SciPy call that reaches the same accuracy, and beside SLEPc.

SLEPC_PYTHON names a Python that has slepc4py and SciPy; without it SLEPc is left out. It runs as one
process, with BLAS on two threads, and under Open MPI's `mpiexec` as two. Its better time counts.
A peer is stopped after PEER_SECONDS (600), or once it cannot beat its other way of running, and then counts
as having taken that long.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import sparsebandit as sb
from benchmarks.embed_once import FILES, measure
from tests.spectrum.reference import laplacian

K, PATIENCE = 100, int(os.environ.get("PEER_SECONDS", 600))

# graph, Laplacian, the peer's call, the least speed-up
SCIPY_CASES = [
    ("road-ny", "combinatorial", "scipy_shift_invert", 4),
    ("road-ny", "normalized", "scipy_shift_invert", 4),
    ("places", "normalized", "scipy_deflated", 3),
    ("com-dblp", "regularized", "scipy_largest", 4),
    ("road-fla", "combinatorial", "scipy_shift_invert", 4),
    ("mdual", "combinatorial", "scipy_smallest", 12),
]
SLEPC_CASES = [
    ("road-ny", "combinatorial", "slepc_shift_invert", 10),
    ("mdual", "combinatorial", "slepc_shift_invert", 10),
    ("com-dblp", "regularized", "slepc", 10),
]


def compare(benchmark, label, command, env, ours, patience):
    """Record a peer's figures. Returns our speed-up, and any eigenvalues' difference over their spread."""
    process = subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE)
    try:
        peer = json.loads(process.communicate(timeout=patience + 2)[0])  # it takes a second to start
    except subprocess.TimeoutExpired:
        process.terminate()  # which mpiexec passes on
        process.wait()
        benchmark.extra_info[f"{label}_seconds"] = f"over {patience:.1f}"
        benchmark.extra_info[f"{label}_speedup"] = f"over {patience / ours['seconds']:.1f}"
        return patience / ours["seconds"], None
    theirs = np.array(peer["eigenvalues"])
    speedup, difference = (
        peer["seconds"] / ours["seconds"],
        abs(ours["eigenvalues"] - theirs).max() / np.ptp(theirs),
    )
    benchmark.extra_info[f"{label}_seconds"] = round(peer["seconds"], 1)
    benchmark.extra_info[f"{label}_peak_gb"] = peer["peak_gb"]
    benchmark.extra_info[f"{label}_speedup"] = round(speedup, 1)
    benchmark.extra_info[f"{label}_difference"] = f"{difference:.1e}"
    return speedup, difference


def check_beside(benchmark, data, folder, case, launchers):
    """`launchers` gives each label its Python command and its environment."""
    name, kind, call, least_speedup = case
    source, matrix = data / name / FILES[name], folder / "laplacian.npz"
    ours = measure(benchmark, source, kind, K, runs=3)
    sparse.save_npz(matrix, laplacian(sb.read_graph(source).adjacency, kind), compressed=False)
    arguments = [Path(__file__).with_name("embed_peers.py"), call, matrix, str(K)]
    outcomes = []
    for label, (python, env) in launchers.items():
        patience = min([PATIENCE, *(speedup * ours["seconds"] for speedup, _ in outcomes)])
        outcomes.append(compare(benchmark, label, [*python, *arguments], env, ours, patience))
    assert all(difference is None or difference <= 1e-3 for _, difference in outcomes)
    assert min(speedup for speedup, _ in outcomes) >= least_speedup


@pytest.mark.parametrize("case", SCIPY_CASES, ids=lambda case: "-".join(case[:2]))
def test_beside_scipy(benchmark, data, tmp_path, case):
    check_beside(benchmark, data, tmp_path, case, {"scipy": ([sys.executable], {})})


@pytest.mark.skipif("SLEPC_PYTHON" not in os.environ, reason="set SLEPC_PYTHON to a Python with slepc4py")
@pytest.mark.parametrize("case", SLEPC_CASES, ids=lambda case: case[0])
def test_beside_slepc(benchmark, data, tmp_path, case):
    python = Path(os.environ["SLEPC_PYTHON"])
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "btl", "self,sm"]

    def threads(count):
        return {"OPENBLAS_NUM_THREADS": str(count), "OMP_NUM_THREADS": str(count)}

    launchers = {
        "one_process": ([python], threads(2)),
        "two_processes": ([python.with_name("mpiexec"), *options, "-n", "2", python], threads(1)),
    }
    check_beside(benchmark, data, tmp_path, case, launchers)
