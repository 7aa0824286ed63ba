"""The formats of graph files. A new one is a module with `read(source, options) -> Edges`, and a row here."""

from typing import NamedTuple


class Format(NamedTuple):
    reader: str
    """A module of this folder that has `read`, or `module:function`."""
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
COLUMNS = ("source", "target", "weight", "bipartite", "repeats")
_GML_START = rb"\s*+(?:(?:#|Creator\b|Version\b)[^\r\n]*+\s*+)*+graph\s*\["
_PAJEK_START = rb"(?i)\s*+(?:%[^\r\n]*+\s*+)*+\*(?:(?:network|vertices)\b|(?:arcs|edges) *:)"

FORMATS = {
    **dict.fromkeys(("edges", "csv", "tsv", "parquet", "xlsx"), Format("edge_list", options=COLUMNS)),
    "konect": Format("edge_list:read_konect", start=KONECT_BANNER, options=COLUMNS),
    "ncol": Format("edge_list", (".ncol",), options=COLUMNS),
    "lgl": Format("edge_list:read_lgl", (".lgl",)),
    "mtx": Format("numbered:read_matrix_market", (".mtx",), MATRIX_MARKET_BANNER, ("bipartite",)),
    "npz": Format("numbered:read_npz", (".npz",), options=("bipartite",)),
    "metis": Format("numbered:read_metis", (".graph", ".mgraph", ".metis")),
    "dimacs": Format("numbered:read_dimacs", (".dimacs",), DIMACS_PROBLEM_LINE),
    "pace": Format("numbered:read_dimacs"),
    "graphml": Format("builder:read_xml", (".graphml",), options=("weight",)),
    "gexf": Format("builder:read_xml", (".gexf",), options=("weight",)),
    "gml": Format("builder:read_gml", (".gml",), _GML_START, ("weight",)),
    "pajek": Format("numbered:read_pajek", start=_PAJEK_START),
}
ALIASES = {"edgelist": "edges", "snap": "edges", "matrixmarket": "mtx", "mm": "mtx", "net": "pajek"}
