"""`embed` beside the fastest SciPy call that reaches the same accuracy, and beside SLEPc.

SLEPC_PYTHON names a Python that has slepc4py and SciPy; without it SLEPc is left out.
A peer is stopped after PEER_SECONDS (600), and then counts as having taken that long.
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

# graph, Laplacian, SciPy's call, SLEPc's, the least speed-up over SciPy, the most memory in GB
CASES = [
    ("road-ny", "combinatorial", "scipy_shift_invert", "slepc_shift_invert", 4, 0.8),
    ("road-ny", "normalized", "scipy_shift_invert", None, 4, 0.8),
    ("places", "normalized", "scipy_deflated", None, 3, 0.9),
    ("com-dblp", "regularized", "scipy_largest", "slepc", 4, 0.9),
    ("road-fla", "combinatorial", "scipy_shift_invert", None, 4, 2.5),
    ("mdual", "combinatorial", "scipy_smallest", "slepc_shift_invert", 12, 0.9),
]


def compare(benchmark, label, command, ours):
    """Record a peer's figures. Returns our speed-up, and any eigenvalues' difference over their spread."""
    try:
        peer = json.loads(subprocess.check_output(command, timeout=PATIENCE))
    except subprocess.TimeoutExpired:
        benchmark.extra_info[f"{label}_seconds"] = f"over {PATIENCE}"
        benchmark.extra_info[f"{label}_speedup"] = f"over {PATIENCE / ours['seconds']:.1f}"
        return PATIENCE / ours["seconds"], None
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


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(case[:2]))
def test_beside_peers(benchmark, data, tmp_path, case):
    name, kind, scipy_call, slepc_call, least_speedup, most_memory = case
    source, matrix = data / name / FILES[name], tmp_path / "laplacian.npz"
    ours = measure(benchmark, source, kind, K, runs=3)
    sparse.save_npz(matrix, laplacian(sb.read_graph(source).adjacency, kind), compressed=False)
    peers = {"scipy": (sys.executable, scipy_call, least_speedup)}
    if slepc_call and os.environ.get("SLEPC_PYTHON"):
        peers["slepc"] = os.environ["SLEPC_PYTHON"], slepc_call, 2
    script = Path(__file__).with_name("embed_peers.py")
    outcomes = [
        (label, least, *compare(benchmark, label, [python, script, call, matrix, str(K)], ours))
        for label, (python, call, least) in peers.items()
    ]
    for label, least, speedup, difference in outcomes:
        assert difference is None or difference <= 1e-3, label
        assert speedup >= least, label
    assert ours["peak_gb"] <= most_memory
