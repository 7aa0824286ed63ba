"""Files as their own programs write them."""

import struct
import zipfile
from io import BytesIO

import igraph
import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import sparsebandit as sb
from tests.formats.reference import edges_of, merged

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PATH = [(1, 2, 1), (2, 3, 1)]


@pytest.mark.parametrize(
    ("text", "name", "edges"),
    [
        ("% sym positive\n1 2\n2 3 4\n3 4\n", "out.g", [(1, 2, 1), (2, 3, 4), (3, 4, 1)]),
        ("% asym positive\n% 6 4 4\n1 2\n2 3 4\n3 4\n", "out.g", [(1, 2, 1), (2, 3, 4), (3, 4, 1)]),
        ("% asym positive\n1\t2 1 1200000000\n2 3\n", "out.g", PATH),
        ("% sym posweighted\n1 2 1950\n2 3 2001\n", "out.g", [(1, 2, 1950), (2, 3, 2001)]),
        ("% sym multiposweighted\n1 2 .5\n1 2 2\n", "out.g", [(1, 2, 2.5)]),
        ("% sym multiweighted\n1 2 3\n1 2 2\n", "out.g", [(1, 2, 3)]),
        ("% asym positive\n1 2 1\n1 2 1\n2 3 4\n", "out.g", [(1, 2, 2), (2, 3, 4)]),
        ("% asym positive\n1 2\n1 2\n2 1\n", "out.g", [(1, 2, 2)]),
        ("% sym positive\n1 2\n1 2\n2 1\n", "out.g", [(1, 2, 3)]),
        ("% sym positive\n% 2 3 3\n1 2\n2 1\n2 3\n3 2\n", "out.g", PATH),
        ("% bip positive\n1 1 1 7\n1 1 1 9\n", "out.g", [("left:1", "right:1", 2)]),
        ("% bip weighted\n% 1 1 1\n1 1 4.5\n", "out.g", [("left:1", "right:1", 4.5)]),
        ("% sym unweighted\n1,2\n2,3\n", "g.edges", PATH),
        ("p edge 3 2\ne 1 2\ne 2 1\ne 2 3\ne 3 2\n", "g.col", PATH),
        ("p edge 3 2\nd 2 L2\nv 1 0.5 0.5\nx 1 2\nn 1 9\ne 1 2\ne 2 3\n", "g.col", PATH),
        ("3 3\n2 2\n1 1 3\n2\n", "g.graph", PATH),
        ("3 2\n2 2\n1 1 3\n2\n", "g.graph", PATH),
        ("3 2\n2 2\n1 3\n2\n", "g.graph", PATH),
        ("3 7 100\n2 2\n1 1 3\n2 3\n", "g.graph", PATH),
        ("3 2 100\n3 2\n3 1 3\n3 2\n", "g.graph", PATH),
        ("3 4\n2\n1 3\n2\n", "g.graph", PATH),
        (
            '*Vertices 2\n1 "&#268;e&#353;ka"\n2 "R&amp;D&copy"\n*Edges\n1 2 [1-5]\n',
            "g.net",
            [("Češka", "R&D&copy", 1)],
        ),
        ('"from" "to"\n"1" 1 2\n"2" 2 3\n', "g.txt", PATH),
        (
            '"who","whom","weight"\n"7","a","b",0.5\n"3","b","c",4\n',
            "g.csv",
            [("a", "b", 0.5), ("b", "c", 4)],
        ),
        ('"V1" "V2" "V3"\n"1" 1 2 0.5\n"2" 2 3 4\n', "g.txt", [(1, 2, 0.5), (2, 3, 4)]),
        ('"from" "to"\n"1" "say \\"x\\" now" "c"\n', "g.txt", [('say "x" now', "c", 1)]),
        ("*Vertices 3\n*Edgeslist\n2 1 -3\n", "g.net", PATH),
        ("a,b,2\nb,c,3\nTotal,BP,5\n", "g.csv", [("a", "b", 2), ("b", "c", 3), ("Total", "BP", 5)]),
        ("p min 3 2\nn 1 4\na 1 2 0 4 2\na 2 3 0 4 1\n", "g", PATH),
    ],
)
def test_read_without_a_warning(read, text, name, edges):
    assert edges_of(read(text, name)) == merged(edges)


@pytest.mark.parametrize(
    ("text", "warning", "edges"),
    [
        ("% sym dynamic\n1 3 -1 9\n3 1 +1 5\n1 2 +1 1\n2 3 -1 1\n2 3 +1 2\n", "last state", PATH),
        ("% asym dynamic\n1 2 1\n2 1 1\n2 1 -1\n2 3 1\n2 3 1\n2 3 -1\n1 3 1\n1 3 -1\n", "last state", PATH),
        ("% sym weighted\n1 2 1\n2 3 1\n1 3 0\n", "rating of 0", PATH),
        ("p edge 3 4\ne 1 2\ne 2 3\n", "counted twice", PATH),
        ('*Vertices 3\n*Arcs :1 "likes"\n1 2\n*Edges :2 "knows"\n2 3\n', "2 relations", PATH),
        ('*Arcs :1 "a"\n*Arcs :2 "b"\n*Vertices 3\n*Arcs\n1: 1 2 1\n2:2 3\n', "2 relations", PATH),
        ("*Vertices 3\n*Matrix :1\n0 1 0\n0 0 0\n0 0 0\n*Arcslist :2\n2 3\n", "2 relations", PATH),
        ("from\tto\n1\t2\t3\n2\t1\t2\n", "row names", PATH),
    ],
)
def test_read_with_a_warning(read, text, warning, edges):
    with pytest.warns(UserWarning, match=warning):
        assert edges_of(read(text)) == merged(edges)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("% sym signed\n1 2 1\n2 3 -1\n", {}, "line 3.*signed network.*unweighted=True"),
        ("% bip multiweighted\n1 2 -0.5\n", {}, "line 2.*a rating"),
        ("% sym positive\n% 9 3 3\n1 2\n2 3 4\n", {}, "states 9 edges, but 2"),
        ("p edge 3 4\ne 1 2\ne 2 1\n", {}, "states 4 edges, but has 2"),
        ("p cnf 3 2\n1 2 0\n2 3 0\n", {}, "logical formula"),
        ("1,2\n", {"sheet": "Edges"}, "`sheet='Edges'` does not apply.*text"),
        ("p tw 2 1\n1 2\n", {"sheet": "Edges"}, "does not apply.*dimacs"),
        (b"7z\xbc\xaf\x27\x1c\0", {}, "7-Zip"),
        (b"\x89HDF\r\n\x1a\n\0", {}, "HDF5"),
    ],
)
def test_refused_with_the_cause(read, content, options, message):
    with pytest.raises(sb.InputError, match=message):
        read(content, **options)


def test_an_option_with_no_use_is_not_ignored_in_silence(read):
    with pytest.warns(UserWarning, match="`delimiter=';'` does not apply"):
        read("p tw 2 1\n1 2\n", delimiter=";")


def test_pajek_labels_that_igraph_escapes(tmp_path):
    edges = [('say "x"', "two\nlines", 1)]
    igraph.Graph.TupleList(edges).write_pajek(str(tmp_path / "g.net"))
    assert edges_of(sb.read_graph(tmp_path / "g.net")) == merged(edges)


def test_zstd_that_starts_with_a_skippable_frame(read):
    frames = [pa.compress(line, "zstd", asbytes=True) for line in (b"1 2\n", b"2 3\n")]
    packed = b"".join(struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames)
    assert edges_of(read(packed, "g.zst")) == merged(PATH)


def test_a_zip_with_a_password_is_not_called_damaged(read):
    with zipfile.ZipFile(packed := BytesIO(), "w") as archive:
        archive.writestr("g.csv", "1,2\n")
        archive.infolist()[0].flag_bits |= 1
    with pytest.raises(sb.InputError, match="password"):
        read(packed.getvalue())


def test_repeats_in_a_narrow_npz_do_not_overflow(tmp_path):
    sparse.save_npz(
        tmp_path / "g.npz", sparse.coo_array((np.full(2, 128, np.uint8), ([0, 0], [1, 1])), (2, 2))
    )
    assert edges_of(sb.read_graph(tmp_path / "g.npz")) == merged([(0, 1, 256)])
