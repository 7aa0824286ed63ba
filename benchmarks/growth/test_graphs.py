"""Reading and making graphs, and reading the values of their nodes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb
from benchmarks.growth.harness import check_growth
from sparsebandit import formats
from sparsebandit.build.attributes.reading import read_features


@cache
def edges(count, degree=10):
    ends = np.random.default_rng(0).integers(1, 2 * count // degree + 1, size=(count, 2))
    return pd.DataFrame(ends, columns=["source", "target"]).assign(weight=0.5)


@cache
def path_graph(count):
    return sb.generators.lattice([count])


def lines(frame):
    return frame.to_csv(sep=" ", header=False, index=False)


def graphml(frame):
    nodes = "".join(f'<node id="{node}"/>' for node in range(1, len(frame) + 1))
    links = "".join(f'<edge source="{u}" target="{v}"/>' for u, v, _ in frame.itertuples(index=False))
    return f"<graphml><graph>{nodes}{links}</graph></graphml>"


WRITERS = {
    "csv": (50_000, lambda frame: frame.to_csv(index=False)),
    "konect": (50_000, lambda frame: "% sym dynamic\n" + lines(frame.assign(weight=1))),
    "mtx": (
        50_000,
        lambda frame: (
            f"%%MatrixMarket matrix coordinate real general\n{f'{len(frame)} ' * 3}\n{lines(frame)}"
        ),
    ),
    "pajek": (5_000, lambda frame: f"*Vertices {len(frame)}\n*Edges\n{lines(frame)}"),
    "graphml": (3_000, graphml),
}


@pytest.mark.parametrize("format", WRITERS)
def test_edges_of_a_file(benchmark, tmp_path, format):
    size, write = WRITERS[format]

    @cache
    def prepare(count):
        (path := tmp_path / str(count)).write_text(write(edges(count)))
        return lambda: sb.read_graph(path)

    check_growth(benchmark, prepare, size)


@pytest.mark.parametrize("form", ["frame", "text frame", "tuples", "matrix"])
def test_edges_from_python(benchmark, form):
    @cache
    def prepare(count):
        frame = edges(count)
        if form == "matrix":
            adjacency = sb.Graph.from_edges(frame).adjacency
            return lambda: sb.Graph(adjacency).summary()
        if form == "text frame":
            frame = frame.assign(source="u" + frame.source.astype(str), target="u" + frame.target.astype(str))
        given = list(frame.itertuples(index=False, name=None)) if form == "tuples" else frame
        return lambda: sb.Graph.from_edges(given)

    check_growth(benchmark, prepare, 10_000 if form == "tuples" else 50_000)


def test_degree(benchmark):
    def prepare(degree):
        frame = edges(5000 * degree, degree)
        return lambda: sb.Graph.from_edges(frame)

    check_growth(benchmark, prepare, 10)


@pytest.mark.parametrize("read", [sb.read_rewards, formats.read_known])
def test_rewards(benchmark, tmp_path, read):
    @cache
    def prepare(count):
        nodes = np.random.default_rng(0).permutation(count)
        pd.DataFrame({"node": nodes, "reward": nodes / 8}).to_csv(path := tmp_path / str(count), index=False)
        return lambda: read(path, path_graph(count))

    check_growth(benchmark, prepare, 30_000)


@pytest.mark.parametrize("dimension", ["nodes", "columns"])
def test_sparse_features(benchmark, tmp_path, dimension):
    @cache
    def prepare(size):
        nodes, columns = (size, 200) if dimension == "nodes" else (2000, size)
        ones = np.random.default_rng(0).random((nodes, columns)) < 0.02
        pd.DataFrame(ones.astype(np.int8)).add_prefix("f").to_csv(
            path := tmp_path / str(size), index_label="node"
        )
        return lambda: read_features(path, path_graph(nodes))

    check_growth(benchmark, prepare, 2000 if dimension == "nodes" else 200)


@pytest.mark.parametrize("dimension", ["points", "neighbours"])
def test_nearest(benchmark, dimension):
    def prepare(size):
        count, neighbours = (size, 10) if dimension == "points" else (5000, size)
        points = np.random.default_rng(0).random((count, 3))
        return lambda: sb.nearest_graph(points, neighbours=neighbours)

    check_growth(benchmark, prepare, 5000 if dimension == "points" else 10)


@pytest.mark.parametrize("kind", ["barabasi_albert", "erdos_renyi", "lattice"])
def test_generators(benchmark, kind):
    def prepare(count):
        arguments = {
            "barabasi_albert": (count,),
            "erdos_renyi": (count, 6 / count),
            "lattice": ([count // 100, 100],),
        }
        return lambda: getattr(sb.generators, kind)(*arguments[kind])

    check_growth(benchmark, prepare, 10_000)


def test_rows_written(benchmark, tmp_path):
    def prepare(count):
        return lambda: formats.write_csv(
            tmp_path / "t.csv", ["node", "x"], (("é", row) for row in range(count))
        )

    check_growth(benchmark, prepare, 10_000)
