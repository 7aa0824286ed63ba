"""Graphs that callers hold in other types, and Laplacians given in place of an adjacency matrix."""

import igraph
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import laplacian

import sparsebandit as sb
from sparsebandit.graph import as_graph, holds_graph
from tests.spectrum import reference as ref

networkx = pytest.importorskip("networkx")

PLAIN = ref.union(ref.isolated(1), ref.neighbours(40, 2, 4, 0))
WEIGHTED = ref.reweighted(PLAIN, 3, 0)
INDEX = np.array(sparse.triu(PLAIN).nonzero())


class Tensor:
    ndim = 2

    def __array__(self, dtype=None, copy=None):
        return INDEX


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        (networkx.from_scipy_sparse_array(WEIGHTED), WEIGHTED),
        (igraph.Graph.Weighted_Adjacency(WEIGHTED.toarray(), "undirected"), WEIGHTED),
        (sparse.coo_matrix(WEIGHTED), WEIGHTED),
        (WEIGHTED.toarray(), WEIGHTED),
        (INDEX.astype(np.uint16), PLAIN),
        (np.hstack([INDEX, INDEX[::-1]]), PLAIN),
        (Tensor(), PLAIN),
        (laplacian(WEIGHTED), WEIGHTED),
        (-laplacian(WEIGHTED).toarray(), WEIGHTED),
        (laplacian(sparse.triu(WEIGHTED)), WEIGHTED),
        (laplacian(WEIGHTED.astype(np.float32)), WEIGHTED.astype(np.float32)),
        (networkx.laplacian_matrix(networkx.from_scipy_sparse_array(PLAIN)), PLAIN),
    ],
)
def test_each_kind_gives_the_graph_and_its_basis(held, expected):
    assert holds_graph(held)
    np.testing.assert_array_equal(as_graph(held).adjacency.toarray(), expected.toarray())
    assert sb.embed(held, 5).fingerprint == sb.embed(sb.Graph(expected), 5).fingerprint


@pytest.mark.parametrize(
    ("held", "message"),
    [
        (laplacian(WEIGHTED, normed=True), "normalized or shifted Laplacian"),
        (ref.laplacian(WEIGHTED, "regularized"), "normalized or shifted Laplacian"),
        (-WEIGHTED, "not negative"),
        (np.array([[0, 1], [1, 2]]), "adjacency matrix or an edge index"),
        (INDEX - 5, "from 0 up"),
        (INDEX / 2, "whole numbers"),
        (INDEX + 10**12, r"from_edges\(index.T\)"),
        (INDEX + 1000, "most of these 1,041 would have no edge"),
        (INDEX.T, "use Graph.from_edges"),
        ({"source": [0], "target": [1]}, "frame of edges"),
        (sb.embed(PLAIN, 2), "Pass its `graph`"),
    ],
)
def test_refusals_name_the_cause(held, message):
    with pytest.raises(sb.InputError, match=message):
        sb.embed(held)
