"""Nearest-neighbour graphs."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

import sparsebandit as sb
from sparsebandit.build.points import join_nearest, nearest_graph
from tests.build import neighbour_reference as reference

DEFAULTS = {"metric": None, "scale": None, "exact": False, "seed": 0}


def edges(graph):
    return set(zip(*(ends.tolist() for ends in sparse.triu(graph.adjacency).coords), strict=True))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_nearest_matches_all_pairs(metric, scale):
    points = np.random.default_rng(0).normal(size=(200, 6))
    expected = reference.nearest_edges(cdist(points, points, metric), 4)
    assert edges(nearest_graph(points * scale, neighbours=4, metric=metric)) == expected


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_points_match_all_pairs(metric):
    points = sparse.random_array((120, 40), density=0.3, rng=0)
    expected = reference.nearest_edges(cdist(points.toarray(), points.toarray(), metric), 4)
    assert edges(nearest_graph(points, neighbours=4, metric=metric)) == expected


def test_attributes_in_different_units_count_alike_but_axes_keep_their_scale():
    points = np.random.default_rng(0).normal(size=(80, 2)) * [20, 1]
    for names, metric in ((["grams", "years"], "seuclidean"), ("xy", "euclidean")):
        graph = nearest_graph(dict(zip(names, points.T, strict=True)), neighbours=3)
        assert edges(graph) == reference.nearest_edges(cdist(points, points, metric), 3)


def test_the_sphere_wraps_around():
    points = np.random.default_rng(1).uniform([-90, -180], [90, 180], (300, 2))
    assert edges(nearest_graph(points, metric="sphere")) == reference.nearest_edges(
        reference.haversine(points), 10
    )


def test_a_heap_of_equal_points_makes_no_hub():
    assert set(np.diff(nearest_graph(np.zeros((50_000, 2)), neighbours=3).adjacency.indptr)) == {6}


def test_each_of_several_equal_points_gets_its_nearest():
    points = np.random.default_rng(2).integers(0, 6, (90, 2))
    distances, joined = cdist(points, points), nearest_graph(points, neighbours=5).adjacency.toarray() > 0
    for row, linked in zip(distances, joined, strict=True):
        np.testing.assert_array_equal(np.sort(row[linked])[:5], np.sort(row)[1:6])


def test_fewer_points_than_neighbours():
    graph = nearest_graph([[0.0], [1.0], [5.0]], ["a", "b", "c"])
    assert (graph.ids.tolist(), graph.n_edges) == (["a", "b", "c"], 3)


@pytest.mark.parametrize(("apart", "method"), [(0, "exhaustive"), (1e5, "k-d tree")])
def test_float32_is_used_only_where_it_can_tell_points_apart(apart, method):
    points = np.random.default_rng(3).normal(size=(3200, 32))
    points[::2] += apart
    graph, search = join_nearest(points + 1e7, None, neighbours=5, **DEFAULTS)
    assert search["method"] == method
    assert len(edges(graph) ^ reference.nearest_edges(cdist(points, points), 5)) <= 4


def test_the_approximate_search_reports_its_recall_and_repeats_itself():
    rng = np.random.default_rng(4)
    points = np.tanh(rng.normal(size=(21_000, 5)) @ rng.normal(size=(5, 16)))
    (first, search), (again, _) = (join_nearest(points, None, neighbours=10, **DEFAULTS) for _ in "12")
    assert search["method"] == "inverted lists" and (first.adjacency != again.adjacency).nnz == 0
    true = kneighbors_graph(points, 10)
    assert search["recall"] - 0.01 <= first.adjacency.multiply(true).sum() / true.nnz
    assert 0.96 < search["recall"] < 1


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[0, 1], [np.nan, 2]], {"ids": ["a", "b"]}, "point 'b' has a NaN"),
        ([[10, 1], [120, 2]], {"metric": "sphere"}, "latitude, then longitude"),
        ([[0, 0], [1, 2]], {"metric": "cosine"}, "all zeros"),
        ([[0], [1]], {"ids": [1, 1]}, "distinct"),
        ([[0], [1]], {"metric": "taxi"}, "Choose from"),
        ([1, 2, 3], {}, "shape"),
        (np.zeros((20_000, 1)), {"neighbours": 10_000}, "fewer neighbours"),
    ],
)
def test_bad_points(points, options, message):
    with pytest.raises(sb.InputError, match=message):
        nearest_graph(points, **options)


FORKING = """
import os, signal, numpy, sparsebandit
points = numpy.random.default_rng(0).normal(size=(3200, 32))
edges = sparsebandit.nearest_graph(points).n_edges
if not os.fork():
    signal.alarm(60)
    os._exit(sparsebandit.nearest_graph(points).n_edges != edges)
print(os.wait()[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only there is a fork without exec supported")
def test_a_forked_process_can_search_too():
    environment = {**os.environ, "OMP_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", FORKING], env=environment, capture_output=True, check=True)
    assert done.stdout.strip() == b"0"
