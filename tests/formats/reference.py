"""The graph conventions written plainly, and a writer for each format. Nothing here uses the package."""

import csv
import io
from xml.sax.saxutils import quoteattr

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import io as scipy_io
from scipy import sparse


def merged(edges):
    """{pair: weight}, from (id, id, weight) triples."""
    result = {}
    for u, v, weight in edges:
        if u != v and weight:
            pair = frozenset((u, v))
            result[pair] = max(weight, result.get(pair, 0))
    return result


def edges_of(graph):
    matrix, ids = graph.adjacency, graph.ids.tolist()
    dense = matrix.toarray()
    assert matrix.dtype == np.float64 and (dense == dense.T).all() and not dense.diagonal().any()
    assert [(u, v) for u, v in zip(*matrix.tocoo().coords, strict=True)] == sorted(
        zip(*dense.nonzero(), strict=True)
    )
    return {frozenset((ids[u], ids[v])): dense[u, v] for u, v in zip(*dense.nonzero(), strict=True)}


def random_edges(random, ids, weighted):
    """With repeats and self-loops. Every id occurs."""
    pairs = [(node, random.choice(ids)) for node in ids] + [random.choices(ids, k=2) for _ in ids * 2]
    random.shuffle(pairs)
    return [(u, v, random.choice([0.25, 1.5, 2.0, 7.0, 1e-3, 12.75]) if weighted else 1.0) for u, v in pairs]


def _text(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def _plain(edges, weighted, prefix=""):
    return [f"{prefix}{u} {v}" + f" {w}" * weighted for u, v, w in edges]


def _rows(edges, weighted):
    return [row[: 2 + weighted] for row in [("source", "target", "weight"), *edges]]


def _saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def _matrix(ids, edges):
    entries = [(*sorted(ids.index(node) for node in pair), w) for pair, w in merged(edges).items()]
    rows, columns, weights = zip(*entries, strict=True)
    return sparse.coo_array((weights, (rows, columns)), shape=(len(ids), len(ids)))


def write_csv(ids, edges, weighted):
    text = io.StringIO()
    csv.writer(text).writerows(_rows(edges, weighted))
    return text.getvalue().encode()


def write_snap(ids, edges, weighted):
    lines = [line.replace(" ", "\t") for line in _plain(edges, weighted)]
    return _text(["# Undirected graph", f"# Nodes: {len(ids)} Edges: {len(edges)}", *lines])


def write_konect(ids, edges, weighted):
    return _text(["% sym posweighted", f"% {len(edges)} {len(ids)} {len(ids)}", *_plain(edges, weighted)])


def write_ncol(ids, edges, weighted):
    return _text(f"{u} {v}" + f" {w}" * (w != 1) for u, v, w in edges)


def write_lgl(ids, edges, weighted):
    return _text(f"# {u}\n{v}" + f" {w}" * weighted for u, v, w in edges)


def write_xlsx(ids, edges, weighted):
    book = openpyxl.Workbook()
    for row in _rows(edges, weighted):
        book.active.append(row)
    return _saved(book.save)


def write_parquet(ids, edges, weighted):
    table = pa.table({name: list(cells) for name, *cells in zip(*_rows(edges, weighted), strict=True)})
    return _saved(lambda buffer: pq.write_table(table, buffer))


def write_mtx(ids, edges, weighted):
    banner = f"%%MatrixMarket matrix coordinate {'real' if weighted else 'pattern'} symmetric"
    return _text([banner, "% a remark", f"{len(ids)} {len(ids)} {len(edges)}", *_plain(edges, weighted)])


def write_repository_mtx(ids, edges, weighted):
    banner = f"%MatrixMarket matrix coordinate {'real' if weighted else 'pattern'} symmetric "
    return _text([banner, f"% {len(ids)} {len(ids)} {len(edges)}", *_plain(edges, weighted)])


def write_dense_mtx(ids, edges, weighted):
    matrix = _matrix(ids, edges).toarray()
    return _saved(lambda buffer: scipy_io.mmwrite(buffer, matrix + matrix.T if weighted else matrix))


def write_npz(ids, edges, weighted):
    return _saved(
        lambda buffer: sparse.save_npz(buffer, _matrix(ids, edges).asformat("csc" if weighted else "coo"))
    )


def write_dimacs(ids, edges, weighted):
    return _text(["c a remark", f"p edge {len(ids)} {len(edges)}", "n 1 5", *_plain(edges, weighted, "e ")])


def write_pace(ids, edges, weighted):
    return _text([f"p tw {len(ids)} {len(edges)}", "c a remark", *_plain(edges, weighted)])


def write_metis(ids, edges, weighted, sizes=False, node_weights=0):
    pairs = merged(edges)
    lines = [
        f"{len(ids)} {len(pairs)} {sizes:d}{node_weights > 0:d}{weighted:d}"
        + f" {node_weights}" * (node_weights > 1)
    ]
    for u in ids:
        neighbours = [f"{v}" + f" {w}" * weighted for v in ids if (w := pairs.get(frozenset((u, v))))]
        lines.append(" ".join(["9"] * (sizes + node_weights) + neighbours))
    return _text(["% a remark", *lines])


def write_pajek(ids, edges, weighted):
    numbered = [(ids.index(u) + 1, ids.index(v) + 1, w) for u, v, w in edges]
    nodes = [f'{number} "{node}" 0.1 0.2' for number, node in enumerate(ids, 1)]
    return _text(
        [
            f"*Vertices {len(ids)}",
            *nodes,
            "*Arcs",
            *_plain(numbered[:3], weighted),
            "*Edges",
            *_plain(numbered[3:], weighted),
        ]
    )


def write_gml(ids, edges, weighted):
    nodes = [f'node [ id {number} label "{node}" graphics [ x 1.0 ] ]' for number, node in enumerate(ids)]
    links = [
        f"edge [ source {ids.index(u)} target {ids.index(v)} {f'value {w}' * weighted} ]" for u, v, w in edges
    ]
    return _text(['Creator "a test"', "graph [", *nodes, *links, "]"])


def _elements(ids, edges, rest):
    nodes = [f"<node id={quoteattr(str(node))}/>" for node in ids]
    return nodes, [
        f"<edge source={quoteattr(str(u))} target={quoteattr(str(v))}{rest(w)}" for u, v, w in edges
    ]


def write_graphml(ids, edges, weighted):
    nodes, links = _elements(ids, edges, lambda w: f'><data key="d">{w}</data></edge>' if w != 1 else "/>")
    key = '<key id="d" for="edge" attr.name="Weight"/>'
    return _text(["<graphml>", key, "<graph>", *links, *nodes, "</graph></graphml>"])


def write_gexf(ids, edges, weighted):
    nodes, links = _elements(ids, edges, lambda w: f' weight="{w}"/>' if weighted else "/>")
    start = f'<?xml version="1.0"?><gexf><graph><nodes count="{len(ids)}">'
    return _text([start, *nodes, "</nodes><edges>", *links, "</edges></graph></gexf>"])


# name: (writer, file name, the ids that the format can hold)
WRITERS = {
    "csv": (write_csv, "g.csv", "any"),
    "snap": (write_snap, "g.txt", "words"),
    "konect": (write_konect, "out.g", "words"),
    "ncol": (write_ncol, "g.ncol", "words"),
    "lgl": (write_lgl, "g.lgl", "words"),
    "xlsx": (write_xlsx, "g.xlsx", "any"),
    "parquet": (write_parquet, "g.parquet", "any"),
    "mtx": (write_mtx, "g.mtx", "from 1"),
    "repository-mtx": (write_repository_mtx, "g.mtx", "from 1"),
    "dense-mtx": (write_dense_mtx, "g.mtx", "from 1"),
    "npz": (write_npz, "g.npz", "from 0"),
    "dimacs": (write_dimacs, "g.col", "from 1"),
    "pace": (write_pace, "g.gr", "from 1"),
    "metis": (write_metis, "g.graph", "from 1"),
    "pajek": (write_pajek, "g.net", "any"),
    "gml": (write_gml, "g.gml", "any"),
    "graphml": (write_graphml, "g.graphml", "any"),
    "gexf": (write_gexf, "g.gexf", "any"),
}


def random_ids(random, kind):
    count = random.randint(5, 14)
    if kind.startswith("from"):
        return list(range(int(kind[-1]), int(kind[-1]) + count))
    if random.random() < 0.4:
        return random.sample(range(-5, random.choice([30, 10**12])), count)
    words = ["007", "NA", "C#", "Zoë", "東京", "x-1", "a.b", "null", "it's", "ann", "bob", "cy", "di", "ed"]
    return ["word", *random.sample(words + ["New York", "a,b", "x;y", "<b>"] * (kind == "any"), count - 1)]
