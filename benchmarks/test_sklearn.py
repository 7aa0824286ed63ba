"""The transformer beside scikit-learn's own with its fastest solver, on 100,000 points."""

import time

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn import datasets, manifold

from sparsebandit.sklearn import SpectralEmbedding

SETTINGS = {"n_components": 9, "n_neighbors": 10, "random_state": 0}
POINTS = {
    "swiss roll": lambda n: datasets.make_swiss_roll(n, random_state=0)[0],
    "solid": lambda n: np.random.default_rng(0).random((n, 3)) * [1, 1.3, 1.7],
}


def timed(model, points):
    started = time.perf_counter()
    return model.fit_transform(points), round(time.perf_counter() - started, 2)


def roughness(affinity, embedding):
    """The sum of the Rayleigh quotients of L y = λ D y, which the true eigenvectors make least."""
    affinity = affinity.tolil()
    affinity.setdiag(0)
    affinity = affinity.tocsr()
    weighted = np.asarray(affinity.sum(axis=1)).reshape(-1, 1) * embedding
    return (1 - (embedding * (affinity @ embedding)).sum(axis=0) / (embedding * weighted).sum(axis=0)).sum()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("shape", "solver"), [("swiss roll", "amg"), ("swiss roll", "arpack"), ("solid", "amg")]
)
def test_beside_scikit_learn(benchmark, shape, solver):
    points, model = POINTS[shape](100_000), SpectralEmbedding(**SETTINGS)
    model.fit(points[:20_000])  # loads the kernels
    ours, seconds = benchmark.pedantic(timed, (model, points))
    theirs, peer = timed(manifold.SpectralEmbedding(eigen_solver=solver, **SETTINGS), points)
    excess = roughness(model.affinity_matrix_, ours) / roughness(model.affinity_matrix_, theirs) - 1
    benchmark.extra_info.update(seconds=seconds, peer_seconds=peer, speedup=round(peer / seconds, 1))
    benchmark.extra_info.update(excess=f"{excess:.1e}", angle=f"{subspace_angles(ours, theirs).max():.1e}")
    assert excess < 1e-3 and seconds < peer
