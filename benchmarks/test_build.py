"""Making graphs from 200,000 vectors, beside scikit-learn's exact search."""

import time

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from sparsebandit.build.points import join_nearest

N, DIMENSIONS, PEER_QUERIES = 200_000, 64, 10_000


def clustered(rng):
    """Like learned embeddings: 200 overlapping clusters, with variances that fall as 1/j."""
    scales = np.arange(1, DIMENSIONS + 1) ** -0.5
    centres = rng.normal(size=(200, DIMENSIONS))
    return (centres[rng.integers(200, size=N)] + 0.7 * rng.normal(size=(N, DIMENSIONS))) * scales


def structureless(rng):
    """The worst case for any index."""
    return rng.normal(size=(N, DIMENSIONS))


@pytest.mark.parametrize("make", [clustered, structureless])
def test_vectors(benchmark, make):
    points = make(np.random.default_rng(0))
    options = {"neighbours": 10, "metric": "euclidean", "scale": False, "exact": False, "seed": 0}
    graph, search = benchmark.pedantic(join_nearest, (points, None), options, rounds=1)

    # The peer's cost is the same for every query, so it answers one in twenty and its time is scaled up.
    single = points.astype(np.float32)
    started = time.perf_counter()
    true = (
        NearestNeighbors(n_neighbors=11, algorithm="brute").fit(single).kneighbors(single[:PEER_QUERIES])[1]
    )
    peer = (time.perf_counter() - started) * N / PEER_QUERIES
    found = graph.adjacency[np.repeat(np.arange(PEER_QUERIES), 10), true[:, 1:].ravel()].mean()
    benchmark.extra_info.update(
        method=search["method"],
        reported_recall=round(search["recall"], 4),
        true_edges_found=round(float(found), 4),
        peer_seconds=round(peer, 1),
    )
    assert found >= 0.97
