"""The transformer against scikit-learn's own, and against its checks for any estimator."""

import numpy as np
import pytest
from scipy import sparse

pytest.importorskip("sklearn")

from sklearn import datasets, manifold
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from sparsebandit.sklearn import SpectralEmbedding

POINTS = np.random.default_rng(0).random((1700, 2)) * [2.3, 1]


def kernel(points):
    return rbf_kernel(points, gamma=30)


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf"])
def test_the_estimator_checks(affinity):
    check_estimator(SpectralEmbedding(affinity=affinity), on_skip=None)


CASES = {
    "nearest_neighbors": ({"n_neighbors": 12}, lambda points, fitted: points),
    "rbf": ({"gamma": 30}, lambda points, fitted: points),
    "precomputed": ({}, lambda points, fitted: rbf_kernel(points, fitted, gamma=30)),
    "precomputed_nearest_neighbors": ({"n_neighbors": 15}, pairwise_distances),
    kernel: ({}, lambda points, fitted: points),
}


@pytest.mark.parametrize(("affinity", "n"), [*((name, 400) for name in CASES), ("nearest_neighbors", 1500)])
def test_it_agrees_with_scikit_learn_and_places_new_points(affinity, n):
    settings, as_input = CASES[affinity]
    fitted, new = as_input(POINTS[:n], POINTS[:n]), as_input(POINTS[1500:], POINTS[:n])
    model = SpectralEmbedding(3, affinity=affinity, random_state=0, **settings)
    ours = model.fit_transform(fitted)
    theirs = manifold.SpectralEmbedding(3, affinity=affinity, random_state=0, **settings).fit_transform(
        fitted
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-3 * abs(theirs).max())
    np.testing.assert_array_equal(model.transform(fitted[::-1]), ours[::-1])
    # The first coordinate is a cosine along the rectangle, for new points as for the fitted ones.
    wave = np.cos(np.pi * POINTS[:, 0] / 2.3)
    line = np.polyfit(wave[:n], ours[:, 0], 1)
    errors = model.transform(new)[:, 0] - np.polyval(line, wave[1500:])
    assert np.sqrt(np.mean(errors**2)) < 0.2 * ours[:, 0].std()


def test_sparse_points_are_the_same_points():
    dense, thin = (
        SpectralEmbedding(n_neighbors=8).fit(kind(POINTS[:300])) for kind in (np.array, sparse.csr_array)
    )
    np.testing.assert_allclose(dense.embedding_, thin.embedding_, atol=1e-7)
    mixed = POINTS[290:310]
    np.testing.assert_allclose(dense.transform(sparse.csr_array(mixed)), thin.transform(mixed), atol=1e-7)


def test_equal_points_count_once():
    plain = SpectralEmbedding(n_neighbors=8).fit_transform(POINTS[:300])
    rows = np.r_[np.arange(300), np.zeros(50, dtype=int), 7]
    np.testing.assert_array_equal(SpectralEmbedding(n_neighbors=8).fit_transform(POINTS[rows]), plain[rows])


@pytest.mark.parametrize("count", [2, 7])
def test_separate_clusters_stay_apart_in_few_dimensions(count):
    points, labels = datasets.make_blobs(300, centers=100 * np.eye(6), random_state=0)
    model = SpectralEmbedding(count, n_neighbors=8, random_state=0).fit(points)
    places = np.unique(np.column_stack([labels, model.embedding_[:, :5].round(9)]), axis=0)
    assert len(places) == len(np.unique(places[:, 1:], axis=0)) == 6
    assert (model.eigenvalues_ == 0).sum() == min(count, 5)


def test_a_pipeline_classifies_held_out_points():
    points, labels = datasets.make_circles(600, noise=0.08, factor=0.4, random_state=0)
    pipeline = make_pipeline(SpectralEmbedding(n_neighbors=10), StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, points, labels, cv=3).min() > 0.97
    assert list(pipeline.fit(points, labels)[0].get_feature_names_out()) == [
        "spectralembedding0",
        "spectralembedding1",
    ]


@pytest.mark.parametrize(
    ("settings", "points", "message"),
    [
        ({"n_components": 3}, np.eye(3), "more than 3 different samples"),
        ({"n_neighbors": 1}, POINTS[:20], "2 or more"),
        ({"affinity": "precomputed"}, POINTS[:20], "square"),
        ({"affinity": "precomputed"}, np.cos(np.arange(16.0)).reshape(4, 4), "not negative"),
    ],
)
def test_refusals(settings, points, message):
    with pytest.raises(ValueError, match=message):
        SpectralEmbedding(**settings).fit(points)
