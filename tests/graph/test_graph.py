from random import Random

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sparsebandit as sb
from sparsebandit.graph import adjacency
from tests.formats.reference import edges_of, merged, random_edges, random_ids


@pytest.mark.parametrize("in_blocks", [False, True])
def test_edges_follow_the_conventions(monkeypatch, in_blocks):
    if in_blocks:
        monkeypatch.setattr(adjacency, "_CACHED", 3)
    for seed in range(100):
        random = Random(seed)
        ids = random_ids(random, "any")
        edges = [(u, v, w * (random.random() < 0.9)) for u, v, w in random_edges(random, ids, seed % 2)]
        graph = sb.Graph.from_edges(edges)
        assert graph.ids.tolist() == sorted(ids) and edges_of(graph) == merged(edges)
        plain = sb.Graph.from_edges([edge[:2] for edge in edges])
        assert edges_of(plain) == merged([(u, v, 1) for u, v, _ in edges])


def test_many_repeats_of_one_edge():
    assert edges_of(sb.Graph.from_edges(np.tile([1, 2], (512, 1)))) == merged([(1, 2, 1)])


def test_ids_are_exact():
    frame = pd.DataFrame({"u": [2**53], "v": [2**53 + 1], "w": [0.5]})
    assert edges_of(sb.Graph.from_edges(frame)) == merged([(2**53, 2**53 + 1, 0.5)])
    assert sb.Graph.from_edges([(-(2**63), 2**63 - 1)]).ids.dtype == np.int64
    assert sb.Graph.from_edges([(1, 2**63)]).ids.tolist() == ["1", str(2**63)]
    graph = sb.Graph.from_edges([("b", "a")], [3], ids=["c", "b", "a"])
    assert graph.ids.tolist() == ["c", "b", "a"] and graph.adjacency[1, 2] == 3
    assert sb.Graph.from_edges([], ids=[5, 4]).summary()["isolated"] == 2


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, sparse.lil_array, np.array])
def test_any_matrix(form):
    dense = np.array([[5, 1, 0], [3, 0, 0], [0, 2, 0]])
    matrix = form(dense)
    assert edges_of(sb.Graph(matrix, ids=list("abc"))) == merged([("a", "b", 3), ("b", "c", 2)])
    assert (sparse.csr_array(matrix).toarray() == dense).all()


def test_other_libraries_graphs():
    original = nx.MultiDiGraph([("b", "a", {"weight": 2}), ("a", "b", {"weight": 5}), ("a", "c", {})])
    original.add_node("alone")
    expected = merged([("a", "b", 5), ("a", "c", 1)])
    converted = igraph.Graph.from_networkx(original, vertex_attr_hashable="name")
    for graph in (sb.Graph.from_networkx(original), sb.Graph.from_igraph(converted)):
        assert graph.ids.tolist() == ["b", "a", "c", "alone"] and edges_of(graph) == expected
    assert not sb.Graph.from_networkx(original, weight=None).summary()["weighted"]
    assert sb.Graph.from_igraph(igraph.Graph.Ring(4)).ids.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sb.Graph(np.ones((2, 3))), "square"),
        (lambda: sb.Graph("edges.csv"), "read_graph"),
        (lambda: sb.Graph(-np.ones((2, 2))), "not negative"),
        (lambda: sb.Graph(np.ones((2, 2)) * 1j), "complex"),
        (lambda: sb.Graph(np.ones((2, 2)), ids=[1, 1]), "more than once"),
        (lambda: sb.Graph(np.ones((2, 2)), ids=[1]), "2 distinct"),
        (lambda: sb.Graph.from_edges([]), "no edges"),
        (lambda: sb.Graph.from_edges([(1, 2), (3,)]), "pairs"),
        (lambda: sb.Graph.from_edges([(1, None)]), "missing"),
        (lambda: sb.Graph.from_edges([(1, 2)], [np.nan]), "finite"),
        (lambda: sb.Graph.from_edges([(1, 2)], [1, 2]), "1 weights"),
        (lambda: sb.Graph.from_edges([(1, 2)], ids=[1]), "not in the graph"),
        (lambda: sb.Graph.from_networkx(nx.path_graph(2), weight="w"), "attribute 'w'"),
        (lambda: sb.Graph.from_igraph(nx.path_graph(2)), "an igraph"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(sb.InputError, match=message):
        build()


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble, ">f4", np.uint8, object])
def test_a_matrix_of_any_real_type(dtype):
    dense = np.array([[0, 2, 0], [2, 0, 3], [0, 3, 0]], dtype=dtype)
    assert edges_of(sb.Graph(dense)) == merged([(0, 1, 2), (1, 2, 3)])


def test_sparse_entries_are_summed_in_float64():
    narrow = sparse.coo_array((np.full(2, 100, np.int8), ([0, 0], [1, 1])), shape=(2, 2))
    assert edges_of(sb.Graph(narrow)) == merged([(0, 1, 200)])
    half = sparse.csr_array(narrow.toarray() != 0)
    half.data = half.data.astype(np.float16)
    assert edges_of(sb.Graph(half)) == merged([(0, 1, 1)])


def test_a_labelled_matrix_goes_by_its_labels():
    frame = pd.DataFrame([[0, 0, 5], [7, 5, 0], [0, 0, 7]], index=list("abc"), columns=list("cab"))
    for ids in (None, list("cba")):
        graph = sb.Graph(frame, ids)
        assert graph.ids.tolist() == (ids or list("abc")) and edges_of(graph) == merged(
            [("a", "b", 5), ("b", "c", 7)]
        )
    with pytest.raises(sb.InputError, match="different labels"):
        sb.Graph(frame.set_axis(list("xyz"), axis=1))


def test_tuples_are_ids():
    grid = nx.grid_2d_graph(2, 2)
    graph = sb.Graph.from_networkx(grid)
    for edges in (grid.edges, grid.edges(data=True), nx.MultiGraph(grid).edges, np.array(list(grid.edges))):
        assert edges_of(sb.Graph.from_edges(edges)) == edges_of(graph)
    assert graph.rows_of([(1, 0), (np.int64(0), np.int64(1))]).tolist() == [2, 1]
    assert graph.rows_of(np.array([[1, 1]])).tolist() == [graph.row_of((1, 1))] == [3]


def test_a_number_is_one_id_whatever_its_type():
    graph = sb.Graph.from_edges([(1, "a"), (1.0, "b"), (np.float32(1), "c")])
    assert graph.ids.tolist() == ["1", "a", "b", "c"] and graph.row_of(1.0) == 0
    assert repr(graph) == "Graph(4 nodes, 3 edges, ids '1', 'a', 'b', ...)"


@pytest.mark.parametrize("missing", [pd.NA, pd.NaT, np.float16("nan"), np.ma.masked])
def test_no_missing_value_becomes_a_node(missing):
    with pytest.raises(sb.InputError, match="missing"):
        sb.Graph.from_edges([("a", missing)])
