"""A basis larger than the memory of any process that makes it, on a cluster of two workers on 127.0.0.1.

Dask has its default settings, and ends a worker at 95% of its limit. The client's peak must be below it too.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import sparsebandit as sb
from benchmarks.embed_cluster import communities

NODES, LIMIT = int(os.environ.get("CLUSTER_NODES", 3_600_000)), float(os.environ.get("CLUSTER_LIMIT", 1.43e9))


def start(*arguments):
    command = [sys.executable, "-m", "benchmarks.embed_cluster", *map(str, arguments)]
    return subprocess.Popen(command, cwd=Path(__file__).parent.parent, stdout=subprocess.PIPE)


def outcome(process):
    printed = process.communicate()[0]
    assert process.returncode == 0
    return json.loads(printed)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """A folder with the graph and with one process's basis, and that process's figures."""
    folder = tmp_path_factory.mktemp("cluster")
    sparse.save_npz(folder / "graph.npz", communities(NODES).adjacency, compressed=False)
    sb.embed(communities(8000), 100, "normalized", "chebyshev")  # compiles the kernels
    return folder, outcome(start("embed", folder / "graph.npz", folder / "alone.basis"))


def worker_facts(dask_worker):
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    spilled = dask_worker.data.cumulative_metrics.get(("disk-write", "bytes"), 0)
    return os.getpid(), peak, dask_worker.transfer_outgoing_bytes_total, spilled


def on_cluster(folder, kill_after=None):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=int(LIMIT), **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        before = list(client.run(os.getpid).values())
        running = start("embed", folder / "graph.npz", folder / "cluster.basis", cluster.scheduler_address)
        if kill_after:
            while running.poll() is None and kill_after not in cluster.scheduler.task_prefixes:
                time.sleep(0.1)
            os.kill(before[0], signal.SIGKILL)
        facts = outcome(running)
        pids, peaks, sent, spilled = zip(*client.run(worker_facts).values(), strict=True)
    assert len(set(before) - set(pids)) == bool(kill_after)
    sizes = {"worker_peak_gb": max(peaks), "moved_gb": sum(sent), "spilled_gb": sum(spilled)}
    return facts | {name: round(size / 1e9, 2) for name, size in sizes.items()}


@pytest.mark.parametrize("kill_after", [None, "combine"], ids=["undisturbed", "a worker killed"])
def test_a_basis_larger_than_any_process(benchmark, alone, kill_after):
    folder, single = alone
    facts = benchmark.pedantic(on_cluster, (folder, kill_after))
    ours, theirs = (sb.Basis.load(folder / f"{name}.basis") for name in ("cluster", "alone"))
    difference = abs(ours.eigenvalues - theirs.eigenvalues).max() / np.ptp(theirs.eigenvalues)
    benchmark.extra_info.update(facts, difference=f"{difference:.1e}", basis_gb=ours.vectors.nbytes / 1e9)
    benchmark.extra_info.update(single_seconds=single["seconds"], single_peak_gb=single["peak_gb"])
    assert 1e9 * max(facts["peak_gb"], facts["worker_peak_gb"]) < LIMIT < ours.vectors.nbytes
    assert difference <= 1e-3 and ours.evidence.error <= 1e-3


def test_playing_it_makes_no_copy(benchmark, alone):
    path = alone[0] / "cluster.basis"
    if not path.exists():
        on_cluster(alone[0])
    facts = benchmark.pedantic(lambda: outcome(start("play", path)))
    benchmark.extra_info.update(facts)
    assert 1e9 * facts["private_gb"] < 2 / 3 * 400 * NODES  # its index, its terms and Python; a copy adds 400
