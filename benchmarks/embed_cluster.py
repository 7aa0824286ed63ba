"""The client of a cluster's `embed`, and then a policy on its basis, each in a process of its own.

`python -m benchmarks.embed_cluster embed|play ...` prints JSON.
"""

import json
import sys
import threading
import time
from pathlib import Path

import numpy as np
from scipy import sparse

import sparsebandit as sb
from benchmarks.embed_once import play
from benchmarks.embed_peers import peak_gb
from sparsebandit.graph.adjacency import GraphParts


def communities(n, count=130, seed=0):
    """Two edges from each node to random others. A share of 1 to 10% of them leave its community."""
    rng, size = np.random.default_rng(seed), n // count
    sources = np.tile(np.arange(size * count), 2)
    leaves = rng.random(len(sources)) < np.linspace(0.01, 0.1, count)[sources // size]
    homes = np.where(leaves, rng.integers(count, size=len(sources)), sources // size)
    return sb.Graph.from_edges(
        np.column_stack([sources, homes * size + rng.integers(size, size=len(sources))])
    )


def embed(matrix, output, scheduler=None):
    adjacency = sparse.csr_array(sparse.load_npz(matrix))
    graph, started = sb.Graph(GraphParts(adjacency, np.arange(adjacency.shape[0]))), time.perf_counter()
    basis = sb.embed(graph, 100, "normalized", scheduler=scheduler, output=output)
    facts = {"seconds": round(time.perf_counter() - started, 1), "peak_gb": peak_gb()}
    return facts | {"iterations": basis.evidence.iterations, "solver": basis.evidence.solver}


def private_gb():
    """Memory that is not a mapped file's, which the system can take back at any time."""
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024 / 1e9


def play_stored(path):
    sizes = []

    def watch():
        while True:
            sizes.append(private_gb())
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    return {"seconds": play(sb.Basis.load(path), 1000), "private_gb": round(max(sizes), 2)}


if __name__ == "__main__":
    print(json.dumps({"embed": embed, "play": play_stored}[sys.argv[1]](*sys.argv[2:])))
