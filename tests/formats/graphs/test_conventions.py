"""How particular files are understood, and what is said about bad ones."""

import bz2
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import sparsebandit as sb
from sparsebandit.tables import source
from tests.formats.reference import edges_of, merged

PATH = [(1, 2, 1), (2, 3, 1)]
CLIQUE = [(u, v, 1) for u in range(1, 5) for v in range(1, u)]
WEIGHTED = [(1, 2, 0.5), (2, 3, 4)]
MTX = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("text", "options", "edges"),
    [
        ("1 2 1200000000\n2 3 1300000000\n", {}, PATH),
        ("u,v,distance\n1,2,5\n2,3,6\n", {}, PATH),
        ("# src dst year\n1 2 5\n2 3 6\n", {}, PATH),
        ("p sp 3 2\na 1 2 0.5\na 2 3 4\n", {}, PATH),
        ("1 2 {'sim': 5}\n2 3 {}\n", {}, PATH),
        ("007,7\n7,0x7\n", {}, [("007", "7", 1), ("7", "0x7", 1)]),
        ("1,2.0\n2,3e+00\n", {}, PATH),
        ("NA,null\nnull,nan\n", {}, [("NA", "null", 1), ("null", "nan", 1)]),
        ("1,2\nNA,2\n", {"types": {1: "text"}}, [("1", "2", 1), ("NA", "2", 1)]),
        ("user_id,item_id\n1,2\n2,3\n", {"bipartite": False}, PATH),
        ("account,device\nann,phone\n", {}, [("ann", "phone", 1)]),
        ("who,what\na1,b1\na2,b1\na3,b1\n", {}, [(f"a{i}", "b1", 1) for i in (1, 2, 3)]),
        ("a likes b\nb hates c\nc likes a\n", {}, [*zip("abc", "bca", [1] * 3, strict=True)]),
        ("login_id,account,device\n5,ann,phone\n6,ann,phone\n", {}, [("ann", "phone", 2)]),
        ("from,to,weight_km\n1,2,5\n2,3,6\n", {}, PATH),
        ("Zo\xeb,a\nZoe\u0308,b\n", {}, [("Zo\xeb", "a", 1), ("Zo\xeb", "b", 1)]),
        ("From,To,Subject,start,end\n1,2,hi,1,4\n2,3,re,2,5\n", {}, PATH),
        ("subject,predicate,object\nx,binds,y\n", {}, [("x", "y", 1)]),
        ("src_ip,src_port,dst_ip,dst_port\nx,80,y,81\n", {}, [("x", "y", 1)]),
        ("u,v,retry_count\n1,2,0\n2,3,3\n", {}, PATH),
        ("head,relation,tail\nx,binds,y\n", {}, [("x", "y", 1)]),
        ("0,5,6\n1,6,7\n", {"roles": {1: "note"}}, [(5, 6, 1), (6, 7, 1)]),
        ("p,q,r\n1,0.5,2\n2,4,3\n", {"roles": {"q": "weight"}}, WEIGHTED),
        ("".join(f"{1 + i % 2} {2 + i % 2} {i * 10**5}\n" for i in range(8)), {}, [(1, 2, 4), (2, 3, 4)]),
        ("u,v,count\n1,2,1\n1,2,2\n2,1,1\n2,3,2\n", {}, [(1, 2, 4), (2, 3, 2)]),
        ("u,v,count\n1,2,3\n2,1,3\n", {}, [(1, 2, 3)]),
        ("u,v,count\n1,2,3\n1,2,2\n", {"repeats": "largest"}, [(1, 2, 3)]),
        ("1,2\n1,2\n2,3\n", {}, PATH),
        ("1,2\n1,2\n2,3\n", {"repeats": "add"}, [(1, 2, 2), (2, 3, 1)]),
        ("tx_id,payer,amount,payee\n7,1,9.5,2\n8,2,1,1\n9,2,3,3\n", {}, [(1, 2, 2), (2, 3, 1)]),
        ("from,to,amount\n1,2,9.5\n1,2,1\n2,3,3\n", {"weight": "amount"}, [(1, 2, 10.5), (2, 3, 3)]),
        ("u,v,weight\n1,2,0.5\n2,3,4\n", {"types": {"weight": "number"}}, WEIGHTED),
        ("u,v,weight\n1,2,5\n2,3,6\n", {"types": {"weight": "text"}, "roles": {"weight": "note"}}, PATH),
        ("% sym unweighted\n1 2\n", {"types": {1: "text"}}, [("1", "2", 1)]),
        ("C# F#\na b\n", {}, [("C#", "F#", 1), ("a", "b", 1)]),
        ("9007199254740992 9007199254740993", {}, [(2**53, 2**53 + 1, 1)]),
        ("RELA,RELB\nRELB,MYC\n", {}, [("RELA", "RELB", 1), ("RELB", "MYC", 1)]),
        ("n.name,type(r),m.name\nx,KNOWS,y\n", {}, [("x", "y", 1)]),
        (":START_ID(P),weight:float,:END_ID(P)\n1,0.5,2\n2,4,3\n", {}, WEIGHTED),
        (",who,whom\n0,x,y\n1,y,z\n", {}, [("x", "y", 1), ("y", "z", 1)]),
        ("1,2,{'weight': 0.5}\n2,3,{'a': 1, 'weight': 4}\n", {}, WEIGHTED),
        ("1\t2\t{'sim': 0.5}\n2\t3\t{'sim': '4'}\n", {"weight": "sim"}, WEIGHTED),
        ("graph theory {}\n", {}, [("graph", "theory", 1)]),
        ("1;2;1.200\n2;3;950\n", {"decimal": "comma"}, [(1, 2, 1200), (2, 3, 950)]),
        ("1;2;0.500\n2;3;4\n", {}, WEIGHTED),
        ("node1,node2\nnode2,node3\n", {}, [("node1", "node2", 1), ("node2", "node3", 1)]),
        ("node1,node2\n1,2\n2,3\n", {}, PATH),
        ("geneA\tgeneB\nx\ty\n", {}, [("x", "y", 1)]),
        ("caller,callee\n1,2\n2,3\n", {}, PATH),
        ("caller,callee\nx,y\n", {"header": True}, [("x", "y", 1)]),
        ("from,to\nto,be\n", {"header": False}, [("from", "to", 1), ("to", "be", 1)]),
        (",source,target\n0,1,2\n1,2,3\n", {}, PATH),
        (",0,1\n0,1,2\n1,2,3\n", {}, PATH),
        ("Source,Target,Type,Id,Label,Weight\n1,2,Directed,0,,0.5\n2,3,Directed,1,,4\n", {}, WEIGHTED),
        ("t,b,s,a\n9,2,0.5,1\n9,3,4,2\n", {"source": "a", "target": "B", "weight": "s"}, WEIGHTED),
        ("9 2 0.5 1\n9 3 4 2\n", {"source": 4, "target": "2", "weight": 3}, WEIGHTED),
        ("1 2 0,5\n2 3 4,0\n", {}, WEIGHTED),
        ("sep=;\n1;2;0,5\n2;3;4\n", {}, WEIGHTED),
        ('1,2,"0,5"\n2,3,4\n', {}, WEIGHTED),
        ("1 2\t0.5\t1200000000\n2 3\t4\t1200000001\n", {}, WEIGHTED),
        ("1 2 # a remark\n#5 6\n2 3\n", {}, PATH),
        ("1,2,-1\n2,3,nan\n", {"unweighted": True}, PATH),
        ("#py,#rs\n#rs,go\n", {}, [("#py", "#rs", 1), ("#rs", "go", 1)]),
        ("a,b\n#c,d\n", {"comments": True}, [("a", "b", 1)]),
        ("a,b\n#c,d\n", {"comments": False}, [("a", "b", 1), ("#c", "d", 1)]),
        ('"a\nb","say ""x"""\n5" disk,c\n', {}, [("a\nb", 'say "x"', 1), ('5" disk', "c", 1)]),
        ("1 1\n2 1\n", {"bipartite": True}, [("left:1", "right:1", 1), ("left:2", "right:1", 1)]),
        ("% bip unweighted\n1 1\n1 2\n", {}, [("left:1", "right:1", 1), ("left:1", "right:2", 1)]),
        (MTX + "2 3 1\n2 2 5\n", {}, [("left:2", "right:2", 5)]),
        ("*Vertices 3\n*Edgeslist\n2 1 3\n", {}, PATH),
        ("*Vertices 3\n*Matrix\n0 0.5 0\n0 0 4\n0 0 0\n", {}, WEIGHTED),
        ("3 2\n2\n1 3\n2\n", {"format": "metis"}, PATH),
        ("Zoë,b\n".encode("cp1252"), {"encoding": "cp1252"}, [("Zoë", "b", 1)]),
        ("a,b\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, [("a", "b", 1)]),
    ],
)
def test_understood_without_a_doubt(read, text, options, edges):
    assert edges_of(read(text, **options)) == merged(edges)


def test_the_summary_says_what_was_merged_and_dropped(read):
    graph = read("u,v,w\n1,2,1\n2,1,3\n4,4,1\n5,6,0\n")
    assert graph.ids.tolist() == [1, 2, 4, 5, 6] and edges_of(graph) == merged([(1, 2, 3)])
    facts = {"listed": 4, "duplicates": 1, "self_loops": 1, "zero_weights": 1, "isolated": 3, "components": 4}
    assert facts.items() <= graph.summary().items()


@pytest.mark.parametrize(
    ("text", "doubt", "edges"),
    [
        ("My links,\nExported,today\n\nsource,target\n1,2\n2,3\n", "line 1, 2", PATH),
        ("u,v,weight\n1,2,0.5\n2,3,4\nTotal,,4.5\n", "line 4", WEIGHTED),
        ("p tw 3 2\n1 2\n2 3", "no line end", PATH),
        ("# Nodes: 3 Edges: 2\n1 2\n2 3", "no line end", PATH),
        ("# Nodes: 9 Edges: 2\n1 2\n2 3\n", "states 9 nodes, but the edges name 3", PATH),
    ],
)
def test_what_was_skipped_or_may_be_cut_off_is_said(read, text, doubt, edges):
    with pytest.warns(UserWarning) as warned:
        graph = read(text)
    assert edges_of(graph) == merged(edges)
    assert any(re.search(doubt, str(warning.message)) for warning in warned)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("who,whom\na,b\nb,c\nc,a\n", {}, "header=True"),
        ("4 6\n1 2\n1 3\n1 4\n2 3\n2 4\n3 4", {}, "count the nodes and edges"),
        ("u v\nv w\n", {}, "'v' is a node too"),
        ("a likes b\n", {}, "`source=1` and `target=2`, or `source=1` and `target=3`"),
        ("0,5,6\n1,6,7\n2,7,8\n3,8,5\n", {}, "`source=2` and `target=3`"),
        ("0,0,1,1,2,3,4\n1,2,2,3,4,4,5\n", {}, "Transpose"),
        ("(1, 2)\n", {}, "tuple"),
        ("from,to,value\n1,2,5\n1,2,7\n", {}, "repeats='add'.*repeats='largest'"),
        (
            "From Bank,Account,To Bank,Account.1\n1,a,2,b\n",
            {},
            "or `source='Account'` and `target='Account.1'`",
        ),
        ("0,1\n100,101\n101,102\n", {}, "pandas's names"),
        ("u,v\n1.23457E+15,2\n", {}, "spreadsheet rounded"),
        ("u,v,label\n1,2,1\n2,3,0\n", {}, "'label' is 0 in some rows"),
        ("u,v,weight\n1,2,3\nu,v,weight\n", {}, "header is repeated"),
        ("a,b;c;d\nb,a\nc,a\nd,a\n", {"delimiter": ","}, "list several nodes"),
        ("target,weight\na,0.5\nb,0.25\n", {}, "cannot tell which columns"),
        ("user_id,item_id\n1,2\n2,3\n", {}, "'2' is in both.*bipartite=True.*bipartite=False"),
        ("1,2\nNA,2\n", {}, "line 2: 'NA' in column 1.*missing"),
        ("ann,bob\nbob,NULL\n", {}, "line 2: 'NULL' in column 2.*missing"),
        ("ann,bob\nbob,cy\nAnn,cy\n", {}, "'Ann' in column 1 may be the same as 'ann'"),
        ("12,5\n5,012\n", {}, "'012' in column 2 may be the same as '12'"),
        ("u,v,sim,strength\n1,2,3,4\n", {}, "`weight='sim'` or `weight='strength'`"),
        ("1;2;1.200\n2;3;2.500\n", {}, "thousands point"),
        ("u,v\n1,2\n", {"roles": {"u": "user"}}, "source, target, weight, time or note"),
        (MTX + "2 2 1\n1 2 1\n", {"repeats": "add"}, "does not apply"),
        ("u,v,weight\n1,2,3\n", {"types": {"weight": "category"}}, "declares it category.*'note'"),
        ("u,v,r\n1,2,3\n", {"weight": "r", "types": {"r": "text"}}, "'r' is used as numbers"),
        ("u,v,weight\n1,2,1\n2,3,4\n", {"types": {"weight": "boolean"}}, "line 3: '4'.*no boolean"),
        ("% sym posweighted\n1 2 3\n", {"types": {3: "date"}}, "declares it date"),
        ("# only this\n", {}, "no rows"),
        ("source,target\n", {}, "no edges"),
        ("1\n2\n", {}, "line 1.*two ids"),
        ("1,2\n\n# x\n3\n4,5\n", {}, "line 4.*blank or missing"),
        ("1,2\n2,3\n3,4,5\n", {}, "line 3.*3 cells, not 2"),
        ("u,v,w\n1,2,0,5\n", {}, "line 2.*decimal comma"),
        ('"a\nb",c,1\nc,d,-2\n', {}, "line 3.*unweighted=True"),
        ("1,2,1\r2,3,nan\r", {}, "line 2.*unweighted=True"),
        ("1,2,1\n2,3,1e999\n", {}, "line 2.*unweighted=True"),
        ("1,2,1\n2,3,\n", {}, "line 2.*unweighted=True"),
        ("1\t2\t1,250\n", {}, "line 1.*decimal="),
        ('a,b\n"c,d\ne,f\n', {}, "line 2.*quote"),
        ("a,b\n#c,d\n", {}, "line 2.*comments=False"),
        ("1,2\n#N/A,3\n", {}, "line 2.*spreadsheet"),
        ("u,v\n1,2\nu,v\n2,3\n", {}, "line 3.*header is repeated"),
        ("0,1,0,0\n1,0,1,0\n0,1,0,1\n0,0,1,0\n", {}, "adjacency matrix"),
        ("u,v\n1,2\n", {"weight": "x"}, "no column 'x' for `weight=.*'u', 'v'"),
        ("a,b\nZoë,b\n".encode("cp1252"), {}, "line 2.*encoding="),
        (b"\xe9,b", {"encoding": "nonsense"}, "unknown"),
        ("1,2", {"format": "nonsense"}, "Choose one of"),
        ("<!DOCTYPE html><html>", {}, "web page"),
        ("nodedef>name,label\na,b\n", {}, "GDF, which is not read"),
        ("digraph {\na -> b\n}\n", {}, "Graphviz"),
        ("#x.py\n# GMT Mon Jan  5 10:00:00 2026\n# \n1 2\n", {}, "list of neighbours"),
        (b"MATLAB 5.0 MAT-file\0\xff", {}, "MATLAB.*Matrix Market"),
        ("(0, 0) (0, 1) {}\n", {}, "line 1.*holds the separator"),
        ("1 2 {'sim': 5}\n", {"weight": "x"}, "no edge has the attribute 'x'"),
        ("from to\n4 5 6\n2 6 7\n", {}, "line 2.*row names"),
        (";a;b;c\na;0;1;0\nb;1;0;1\nc;0;1;0\n", {}, "adjacency matrix"),
        ("0 2 0 3\n2 0 4 0\n0 4 0 5\n3 0 5 0\n", {}, "adjacency matrix"),
        ("1;2;950\n2;3;1.200\n", {}, "line 2.*thousands point"),
        ('{"nodes": [], "links": []}', {}, "JSON"),
        (MTX + "2 2 1\n1 2 -1\n", {}, "line 3.*unweighted=True"),
        (MTX + "2 2 1\n0 1 1\n", {}, "line 3.*from 1 to 2"),
        (MTX + "2 2 1\n1 2 1\n2 1 1\n", {}, "states 1 entries, but has 2"),
        (MTX + "2 2 1\n1 2 1\n", {"source": "a"}, "does not apply"),
        ("3 2\n2\n1 3\n1\n", {"format": "metis"}, "line 3.*both ends"),
        ("*Vertices 2\n*Edges\n1 2 -1\n", {}, "line 3.*unweighted=True"),
        ("*Vertices 2\n*Matrix\n0 1\n", {}, "cut short"),
        ('*Vertices 2\n1 "a"\n', {}, "cut short"),
        ("graph [\nnode [ id 1 ]\nedge [ source 1 target 2 ] ]", {}, "line 3.*not declared"),
        ("graph [ node [ id 1 ]\nedge [ source 1 target 1 weight NAN ] ]", {}, "line 2.*unweighted=True"),
    ],
)
def test_refused_with_the_cause(read, text, options, message):
    with pytest.raises(sb.InputError, match=message):
        read(text, **options)


def test_missing_files_and_folders(tmp_path):
    for path, message in [(tmp_path / "no", "does not exist"), (tmp_path, "folder"), ("road-nyc", "road-ny")]:
        with pytest.raises(sb.InputError, match=message):
            sb.read_graph(path)


@pytest.mark.parametrize("compress", [bz2.compress, gzip.compress, lzma.compress])
def test_a_damaged_later_stream_is_not_dropped(read, compress, monkeypatch):
    first, later = compress(b"1 2\n"), compress(b"2 3\n")
    assert read(first + later).n_nodes == 3
    with pytest.raises(sb.InputError, match="damaged"):
        read(first + b"XX" + later[2:])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(first + b"XX" + later[2:])))
    with pytest.raises(sb.InputError, match="standard input is cut short or damaged"):
        sb.read_graph("-")


def test_the_sheet_is_found_or_asked_for(tmp_path):
    book = openpyxl.Workbook()
    for title, rows in {
        "Notes": [["about", "this"]] * 2,
        "Edges": [["from", "to"], [1, 2], [2.0, 3]],
    }.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([None, *row])
    book.save(tmp_path / "g.xlsx")
    assert edges_of(sb.read_graph(tmp_path / "g.xlsx")) == merged(PATH)
    book.copy_worksheet(book["Edges"]).append([None, 3, 4])
    book.save(tmp_path / "g.xlsx")
    with pytest.raises(sb.InputError, match="sheet="):
        sb.read_graph(tmp_path / "g.xlsx")
    assert sb.read_graph(tmp_path / "g.xlsx", sheet="Edges Copy").n_edges == 3


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (MTX + "5000000000 5000000000 1\n1 2 1\n", "g.mtx"),
        ("p tw 400000000 1\n1 2\n", "g.gr"),
        ("3000000000 1\n2\n1\n", "g.graph"),
        ("*Vertices 3000000000\n*Edges\n1 2\n", "g.net"),
        (
            '<!DOCTYPE g [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><graphml><node id="&b;"/></graphml>',
            "g.graphml",
        ),
        ("<gexf>" + "<a>" * 2000, "g.gexf"),
        ("1," * 200_000, "g.csv"),
    ],
    ids=["mtx", "pace", "metis", "pajek", "entities", "depth", "columns"],
)
def test_limits(read, text, name):
    with pytest.raises(sb.LimitError):
        read(text, name)


def test_endless_lines_and_boundless_expansion(read, monkeypatch):
    repeated = b"1 2\n" * 10**7
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("g.txt", repeated)
    for packed in (gzip.compress(repeated), zipped.getvalue()):
        with pytest.raises(sb.LimitError, match="expands"):
            read(packed)
    monkeypatch.setattr(source, "_LINE_BYTES", 5 * 10**6)
    with pytest.raises(sb.LimitError, match="line longer"):
        read(b"1 2\n" + b"x" * 10**7)


def test_one_long_text_repeated_in_parquet(tmp_path):
    column = pa.DictionaryArray.from_arrays(np.zeros(10**5, dtype=np.int32), ["x" * 10**4])
    pq.write_table(pa.table({"u": column, "v": column}), tmp_path / "g.parquet", store_schema=False)
    with pytest.raises(sb.LimitError, match="expands"):
        sb.read_graph(tmp_path / "g.parquet")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_an_npz_runs_no_code_and_its_indices_are_checked(tmp_path):
    path, parts = tmp_path / "g.npz", {"format": "csr", "shape": (2, 2), "indptr": [0, 1, 1]}
    np.savez(path, data=np.array([Trap(tmp_path / "ran")]), indices=[1], **parts)
    with pytest.raises(sb.InputError, match="pickles"):
        sb.read_graph(path)
    assert not (tmp_path / "ran").exists()
    np.savez(path, data=[1.0], indices=[10**6], **parts)
    with pytest.raises(sb.InputError, match="damaged"):
        sb.read_graph(path)
    sparse.save_npz(path, sparse.coo_array(([1.0], ([0], [1])), shape=(2**33, 2**33)))
    with pytest.raises(sb.LimitError):
        sb.read_graph(path)
