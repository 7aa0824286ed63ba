"""Recognises formats that are not read. They would be called damaged, or would pass for an edge list."""

import re
from collections.abc import Iterable
from typing import Any

from sparsebandit.errors import InputError
from sparsebandit.formats.source import Source

_AS_GRAPH = "Export a CSV of edges, or GraphML."
_AS_TABLE = "Save it as CSV or Parquet."
_UNPACK = "Unpack it first."
# What a file is, how it starts or what its extensions are, and what to do.
_NEVER_READ = [
    ("an old or encrypted Excel file", rb"\xd0\xcf\x11\xe0", "Save it as xlsx or CSV."),
    ("a basis", rb"\x89SBBASIS", "Give its path uncompressed, or use Basis.load in Python."),
    ("a MATLAB file", rb"MATLAB \d\.\d MAT-file", "Use the Matrix Market version, or scipy.sparse.save_npz."),
    ("a NumPy array", rb"\x93NUMPY", "Save a table as CSV, or a matrix with scipy.sparse.save_npz."),
    ("a pickle", rb"\x80[\x02-\x05][\x95c}\](]", _AS_TABLE),
    ("a Feather file", rb"ARROW1\0\0", _AS_TABLE),
    ("an HDF5 file", rb"\x89HDF\r\n", _AS_TABLE),
    ("R's own format", rb"(?:RDX\d\n)?X\n\0\0\0", _AS_TABLE),
    ("an SQLite database", rb"SQLite format 3\0", _AS_TABLE),
    ("an encrypted Parquet file", rb"PARE[^\0]*\0", "Save it without encryption."),
    ("a PDF", rb"%PDF-\d", _AS_TABLE),
    ("compressed twice", rb"\x1f\x8b\x08|\xfd7zXZ\0|\x28\xb5\x2f\xfd|BZh\d1AY&SY", _UNPACK),
    ("packed by 7-Zip or RAR", rb"7z\xbc\xaf|Rar!\x1a", _UNPACK),
    ("packed by LZ4, lzma or compress", rb"\x04\x22M\x18|\]\0\0|\x1f\x9d", _UNPACK),
    ("a Git LFS pointer, not the data", rb"version https://git-lfs", "Run `git lfs pull`."),
]
_JSON = ("JSON", rb'\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{])')
_FENCED = ("a Markdown block", rb"\s*```\w*\s*[\r\n]", "Remove the lines of backticks.")
NO_TABLE = [
    (*_JSON, _AS_TABLE),
    _FENCED,
    ("a web page or XML", rb"(?i)\s*<(?:\?xml|!doctype|html)", "Get the raw file, or save it as CSV."),
]
NO_GRAPH: list[tuple[str, Any, str]] = [
    (*_JSON, _AS_GRAPH),
    _FENCED,
    ("GDF", rb"nodedef>", _AS_GRAPH),
    ("VNA", rb"(?i)\*(?:node|tie) data", _AS_GRAPH),
    ("LEDA", rb"LEDA\.GRAPH", _AS_GRAPH),
    ("UCINET's DL", rb"(?i)dl[\s,]+nr?\s*=\s*\d", _AS_GRAPH),
    ("Graphviz", rb"(?:/\*[^*]*\*/\s*)?(?:strict )?(?:di)?graph\b[^\r\n{\[,;]*\{(?![}'])", _AS_GRAPH),
    ("a list of neighbours", rb"#[^\r\n]*\s+# GMT \w{3} \w{3} ", _AS_GRAPH),
    ("Graphviz", (".dot", ".gv"), _AS_GRAPH),
    ("TGF", (".tgf",), _AS_GRAPH),
    ("SIF", (".sif",), "With one edge on each line, pass `format='edges'`, `source=1` and `target=3`."),
    ("a list of neighbours", (".adjlist",), _AS_GRAPH),
]


def refuse_unread(source: Source, formats: Iterable[tuple[str, Any, str]]) -> None:
    for kind, sign, advice in formats:
        if source.suffix in sign if isinstance(sign, tuple) else re.match(sign, source.data[:4096]):
            raise InputError(f"{source.name} is {kind}, which is not read. {advice}")


def refuse_binary(source: Source) -> None:
    refuse_unread(source, _NEVER_READ)
