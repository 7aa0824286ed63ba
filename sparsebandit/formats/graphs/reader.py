"""`read_graph`: works out a file's format, calls its reader, and builds the graph."""

import re
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module

import pyarrow as pa

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.registry import ALIASES, COLUMNS, FORMATS
from sparsebandit.graph import Graph
from sparsebandit.graph.edge_table import Edges, Options, from_table
from sparsebandit.output import PathLike
from sparsebandit.tables.frames import is_frame
from sparsebandit.tables.reader import TableLike, parse_table
from sparsebandit.tables.source import NO_GRAPH, Source, refuse_unread, unpack

_XML_START = re.compile(rb"\s*<(?:\?xml|!--|!doctype|graphml|gexf|html)", re.IGNORECASE)


def _text_format(source: Source) -> str:
    """The content decides where it can, and then the extension."""
    if _XML_START.match(source.data):
        if root := re.search(rb"<(?:\w+:)?(graphml|gexf)\b", source.data):
            return root[1].decode()
        raise InputError(f"{source.name} is a web page or other XML, not GraphML or GEXF. Get the raw file.")
    refuse_unread(source, NO_GRAPH)
    by_start = (name for name, known in FORMATS.items() if known.start and re.match(known.start, source.data))
    by_suffix = (name for name, known in FORMATS.items() if source.suffix in known.suffixes)
    return next(by_start, None) or next(by_suffix, "edges")


def _read_file(path: PathLike, format: str | None, options: Options) -> tuple[str, Edges]:
    file = unpack(path)
    binary = file.binary_format
    if format in ("npz", "xlsx", "parquet") and format != binary:
        raise InputError(f"{file.name} is not in the {format} format. Leave `format=` out, or give another.")
    if binary and format not in (None, binary) and (format != "edges" or binary == "npz"):
        raise InputError(f"{file.name} is in the {binary} format, not {format}. Leave `format=` out.")
    if not binary:
        declared = re.match(rb"<\?xml[^>]*encoding=.([\w-]+)", file.data)
        file.decode(options.encoding or (declared[1].decode() if declared else None))
    options = replace(options, format=binary or format or _text_format(file))
    known = FORMATS[options.format]
    for option in (name for name in COLUMNS if name not in known.options):  # refused, not ignored
        if (given := getattr(options, option)) is not None and given is not False:
            problem = f"`{option}=` does not apply to {file.name}, whose format is {options.format}."
            raise InputError(f"{problem} Leave it out.")
    if "source" not in known.options:
        of_tables = "sheet", "delimiter", "header", "roles", "types"
        options.check_unused(file.name, f"in the {options.format} format", *of_tables)
    module, _, function = known.reader.partition(":")
    edges = getattr(import_module(f"{__package__}.{module}"), function or "read")(file, options)
    edges.facts = {"format": options.format, **edges.facts}
    return file.name, edges


def read_graph(
    path: TableLike,
    *,
    format: str | None = None,
    source: str | int | None = None,
    target: str | int | None = None,
    weight: str | int | None = None,
    unweighted: bool = False,
    bipartite: bool | None = None,
    repeats: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    comments: bool | None = None,
    roles: Mapping[str | int, str] | None = None,
    types: Mapping[str | int, str] | None = None,
) -> Graph:
    """Read a graph from a file, standard input (`"-"`), a data set of the catalogue, or a frame of edges.

    Whatever is left at None is worked out from the input, and `graph.summary()` says how it was understood.

    - `format`: "edges", "csv", "tsv", "konect", "ncol", "parquet", "xlsx", "mtx", "metis", "dimacs", "pace",
      "npz", "graphml", "gml", "gexf", "pajek" or "lgl".
    - `source`, `target`, `weight`: columns, by name or by number from 1. `weight` may name an edge attribute.
    - `unweighted`: give every listed edge the weight 1.
    - `bipartite`: the two columns have separate ids, which become `left:ID` and `right:ID`.
    - `repeats`: "add" sums the rows of one pair, and "largest" keeps the largest weight. By default counts
      and logs of events, such as transactions, add up.
    - `roles`: columns as "source", "target" or "weight", or as a "note" that is not used.
    - `types`: `{column: "text"}` keeps its ids as written, even `NA`, or `7` beside `007`.
    - `header`: whether the first row names the columns.
    - `encoding`: that of a file which is not UTF-8 and has no byte-order mark.
    - `delimiter`, `decimal`: the separator of cells, and "point" or "comma".
    - `sheet`: the name of a workbook's sheet.
    - `comments`: whether a line such as `#a,b` is a comment. `# a,b` always is.

    Raises `InputError`, naming the line, for input that is damaged or ambiguous, and `LimitError` for input
    past a limit.

    ```python
    graph = sb.read_graph("edges.csv", weight="similarity")
    ```
    """
    if unweighted and weight is not None:
        raise InputError("`weight=` and `unweighted=True` contradict each other. Give one of them.")
    if repeats not in (None, "add", "largest"):
        raise InputError(f"`repeats=` must be add or largest, not {shown(repeats)}.")
    if format is not None:
        format = re.sub("[-_ ]", "", format.lower())
        format = ALIASES.get(format, format)
        if format not in FORMATS:
            raise InputError(f"the format {shown(format)} is unknown. Choose one of {', '.join(FORMATS)}.")
    dialect = header, encoding, delimiter, decimal, sheet, comments, roles, types
    options = Options(*dialect, source, target, weight, unweighted, bipartite, repeats)
    if is_frame(path):
        if format not in (None, "edges"):
            raise InputError(f"a frame is a list of edges, not {format}. Leave `format=` out.")
        table = parse_table(path, options.is_header, options)
        name, edges = table.name, from_table(table, options)
    else:
        name, edges = _read_file(path, format, options)
    pa.default_memory_pool().release_unused()  # or Arrow keeps the table's memory, which NumPy cannot use
    return Graph(edges.parts(name))
