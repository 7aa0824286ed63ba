"""Random graphs come back from every format and form, and damaged files never break the reader."""

import bz2
import csv
import gzip
import io
import lzma
import tarfile
import zipfile
from contextlib import suppress
from itertools import product
from random import Random

import networkx as nx
import pyarrow as pa
import pytest

import sparsebandit as sb
from sparsebandit.tables import cells
from tests.formats.reference import WRITERS, edges_of, merged, random_edges, random_ids, write_metis

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}
BINARY = ("xlsx", "parquet", "npz")


def random_file(name, seed):
    random = Random(f"{name}{seed}")
    write, filename, kind = WRITERS[name]
    ids = random_ids(random, kind)
    edges = random_edges(random, ids, weighted=seed % 2)
    return write(ids, edges, bool(seed % 2)), filename, ids, edges


def assert_same(graph, ids, edges):
    assert sorted(graph.ids.tolist()) == sorted(ids)
    assert edges_of(graph) == merged(edges)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_under_every_compression(read, name):
    for seed, (suffix, pack) in enumerate(list(PACKERS.items()) * 4):
        content, filename, ids, edges = random_file(name, seed)
        assert_same(read(pack(content), filename + suffix), ids, edges)
        assert_same(read(content, filename, unweighted=True), ids, [(u, v, 1) for u, v, _ in edges])


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in BINARY])
def test_every_text_format_as_windows_and_old_macs_save_it(read, name):
    forms = product(["\r\n", "\r", " \n"], ["utf-8-sig", "utf-16", "utf-32"])
    for seed, (line_end, encoding) in enumerate(forms):
        content, filename, ids, edges = random_file(name, seed)
        text = content.decode().replace("\r\n", "\n").replace("\n", line_end)
        assert_same(read(text.encode(encoding), filename.upper()), ids, edges)


def messy_list(random, edges, weighted):
    delimiter = random.choice([",", ";", "\t", " ", "   ", ", ", "|"])
    quote_all, decimal = random.random() < 0.3, "," if delimiter == ";" else "."

    def cell(value):
        text = str(value).replace(".", decimal) if isinstance(value, float) else str(value)
        return f'"{text}"' if quote_all or (not isinstance(value, float) and set(text) & set(" ,;")) else text

    names = random.choice(
        [None, ("source", "target", "weight"), ("From", "To", "Weight"), ("id_1", "id_2", "w")]
    )
    lines = random.choice([[], ["# made by a test"], ["% one", "% two", ""]])
    if names:
        lines += random.choice([[], ["Links of 2024", ""], ["Links"]])
    for row in ([names] if names else []) + edges:
        lines.append(delimiter.join(map(cell, row[: 2 + weighted])) + random.choice(["", "", " "]))
        lines += random.choice([[]] * 12 + [[""], ["  "], ["# it's a \"remark"], [delimiter]])
    return random.choice(["\n", "\r\n", "\r"]).join(lines) + random.choice(["", "\n"])


@pytest.mark.parametrize("block_bytes", [40, 1 << 20])
def test_edge_lists_as_really_saved(read, monkeypatch, block_bytes):
    monkeypatch.setattr(cells, "_BLOCK_BYTES", block_bytes)
    for seed in range(150 if block_bytes > 40 else 40):
        random = Random(seed)
        ids = random_ids(random, "any")
        edges = random_edges(random, ids, weighted=seed % 2)
        assert_same(read(messy_list(random, edges, seed % 2)), ids, edges)


@pytest.mark.parametrize(("sizes", "node_weights", "weighted"), list(product([0, 1], [0, 1, 3], [0, 1])))
def test_metis_with_every_flag(read, sizes, node_weights, weighted):
    ids = list(range(1, 10))
    edges = random_edges(Random(0), ids[1:-1], weighted)
    assert_same(read(write_metis(ids, edges, weighted, sizes, node_weights), "g.graph"), ids, edges)


@pytest.mark.parametrize("writer", ["graphml", "gml", "gexf", "pajek", "edgelist", "weighted_edgelist"])
def test_files_that_networkx_writes(tmp_path, writer):
    ids = ["Zoë", "a&b", "C#", "007", "9007199254740993", "NA"]
    edges = [(*pair, weight) for pair, weight in merged(random_edges(Random(1), ids, True)).items()]
    original = nx.Graph()
    original.add_weighted_edges_from(edges)
    getattr(nx, f"write_{writer}")(original, tmp_path / "g")
    assert_same(sb.read_graph(tmp_path / "g"), ids, edges)


@pytest.mark.parametrize("format", ["graphml", "gml", "pajek", "ncol", "lgl"])
def test_files_that_igraph_writes(tmp_path, format):
    import igraph

    ids = ["Zoe" if format in ("ncol", "lgl") else "Zoë", "a&b", "007", "NA", "x"]
    edges = [(*pair, weight) for pair, weight in merged(random_edges(Random(2), ids, True)).items()]
    igraph.Graph.TupleList(edges, weights=True).write(str(tmp_path / "g"), format=format)
    assert_same(sb.read_graph(tmp_path / "g", format=format), ids, edges)


def test_archives_as_the_collections_serve_them(read):
    content, _, ids, edges = random_file("mtx", 1)
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("readme.html", "<html>")
        archive.writestr("g.mtx", content)
    with tarfile.open(fileobj=tarred, mode="w:gz") as archive:
        for name in ("g/g_coord.mtx", "g/g.mtx"):
            member = tarfile.TarInfo(name)
            member.size = len(content) if name == "g/g.mtx" else 0
            archive.addfile(member, io.BytesIO(content))
    assert_same(read(zipped.getvalue(), "g.zip"), ids, edges)
    assert_same(read(tarred.getvalue(), "g.tar.gz"), ids, edges)
    with zipfile.ZipFile(zipped, "a") as archive:
        archive.writestr("other.csv", "1,2")
    with pytest.raises(sb.InputError, match=r"'g\.mtx', 'other\.csv'\. Unpack"):
        read(zipped.getvalue(), "g.zip")


def mutate(random, content):
    pieces = [
        b"",
        b"\n",
        b" ",
        b'"',
        b"-",
        b"0",
        b"#",
        b"%",
        b",",
        b"\0",
        b"\xff",
        b"9" * 25,
        b"nan",
        b"]",
        b"<",
        b"*",
    ]
    for _ in range(random.randint(1, 3)):
        start = random.randrange(min(len(content), random.choice([80, 10**6])) + 1)
        piece = random.choice([*pieces, random.randbytes(1)])
        content = content[:start] + piece + content[start + random.choice([0, 1, 1, len(piece), 9, 10**6]) :]
    return content


@pytest.mark.parametrize("name", WRITERS)
def test_mutated_files_give_a_graph_or_our_error(read, name):
    for seed in range(60):
        content, filename, _, _ = random_file(name, seed % 6)
        with suppress(sb.InputError):
            matrix = read(mutate(Random(seed), content), filename).adjacency
            assert (matrix != matrix.T).nnz == 0 and (matrix.data > 0).all()


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("csv", "ncol", "lgl", "pajek")])
def test_a_truncated_file_is_refused(read, name):
    content, filename, _, _ = random_file(name, 1)
    for share in (0.4, 0.6, 0.8):
        cut = int(len(content) * share)
        for part in (content[:cut], content[: content.rfind(b"\n", 0, cut) + 1]):
            with pytest.raises(sb.InputError):
                read(part, filename)


@pytest.mark.parametrize("suffix", [suffix for suffix in PACKERS if suffix])
def test_a_truncated_compressed_file_is_refused(read, suffix):
    packed = PACKERS[suffix](random_file("csv", 1)[0])
    for cut in (len(packed) // 2, len(packed) - 1):
        with pytest.raises(sb.InputError, match="cut short"):
            read(packed[:cut], f"g.csv{suffix}")


def test_the_samples_give_their_counts(data):
    with (data / "formats" / "expected.csv").open() as file:
        samples = list(csv.DictReader(file))
    assert len(samples) > 20
    for sample in samples:
        graph = sb.read_graph(data / "formats" / sample["file"], unweighted=sample["file"] == "LFAT5.mtx")
        for fact in ("nodes", "edges", "components"):
            assert graph.summary()[fact] == int(sample[fact]), sample["file"]


@pytest.mark.parametrize(
    ("file", "nodes", "edges"),
    [
        ("road-ny/NY.gr.xz", 264_346, 365_050),
        ("mdual/mdual.graph.gz", 258_569, 513_132),
        ("com-dblp/dblp.csv.gz", 317_080, 1_049_866),
        ("places/edges.csv.gz", 234_341, 1_401_425),
        ("facebook-pages/facebook_edges.csv", 22_470, 170_823),
        ("wiki-crocodile/crocodile_edges.csv", 11_631, 170_773),
        ("lastfm-asia/edges.csv", 7_624, 27_806),
    ],
)
def test_real_graphs(data, file, nodes, edges):
    graph = sb.read_graph(data / file)
    assert (graph.n_nodes, graph.n_edges) == (nodes, edges)
