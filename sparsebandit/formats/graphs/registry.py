"""The formats of graph files. A new one is a module with `read(source, options) -> Edges`, and a row here."""

from typing import NamedTuple


class Format(NamedTuple):
    module: str
    """The module of this folder that reads it."""
    suffixes: tuple[str, ...] = ()
    start: bytes | None = None
    """A pattern that only the start of such a file matches. It counts for more than the suffix."""
    options: tuple[str, ...] = ()
    """Which of `source`, `target`, `weight`, `bipartite` and `repeats` it uses. The others are refused."""


MATRIX_MARKET_BANNER = rb"(?i)\s*%+[ \t]*MatrixMarket\b([^\r\n]*)"
KONECT_BANNER = rb"%[ \t]*(sym|asym|bip)[ \t]+([\w-]+)"
DIMACS_PROBLEM_LINE = (
    rb"\s*+(?:(?:c\b|[#%])[^\r\n]*+\s*+)*+"
    rb"p[ \t]+([A-Za-z]\w*)[ \t]+(\d{1,30})[ \t]+(\d{1,30})[ \t\d]*(?![^\r\n])"
)
_COLUMNS = ("source", "target", "weight", "bipartite", "repeats")

FORMATS = {
    "edges": Format("edge_list", options=_COLUMNS),
    "csv": Format("edge_list", options=_COLUMNS),
    "tsv": Format("edge_list", options=_COLUMNS),
    "konect": Format("konect", start=KONECT_BANNER, options=_COLUMNS),
    "ncol": Format("edge_list", (".ncol",), options=_COLUMNS),
    "parquet": Format("edge_list", options=_COLUMNS),
    "xlsx": Format("edge_list", options=_COLUMNS),
    "mtx": Format("matrix_market", (".mtx",), MATRIX_MARKET_BANNER, ("bipartite",)),
    "metis": Format("metis", (".graph", ".mgraph", ".metis")),
    "dimacs": Format("dimacs", (".dimacs",), DIMACS_PROBLEM_LINE),
    "pace": Format("dimacs"),
    "npz": Format("npz", (".npz",), options=("bipartite",)),
    "graphml": Format("graphml_gexf", (".graphml",), options=("weight",)),
    "gml": Format(
        "gml", (".gml",), rb"\s*+(?:(?:#|Creator\b|Version\b)[^\r\n]*+\s*+)*+graph\s*\[", ("weight",)
    ),
    "gexf": Format("graphml_gexf", (".gexf",), options=("weight",)),
    "pajek": Format(
        "pajek", start=rb"(?i)\s*+(?:%[^\r\n]*+\s*+)*+\*(?:(?:network|vertices)\b|(?:arcs|edges) *:)"
    ),
    "lgl": Format("lgl", (".lgl",)),
}
ALIASES = {"edgelist": "edges", "snap": "edges", "matrixmarket": "mtx", "mm": "mtx", "net": "pajek"}
