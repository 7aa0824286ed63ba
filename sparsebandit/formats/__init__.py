"""Graph files, and tables about a graph's nodes. Each name is loaded on first use, to keep start-up quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sparsebandit.formats.graphs import registry

if TYPE_CHECKING:
    from sparsebandit.formats.graphs.reader import read_graph as read_graph
    from sparsebandit.formats.nodes.values import read_hits as read_hits
    from sparsebandit.formats.nodes.values import read_known as read_known
    from sparsebandit.formats.nodes.values import read_node_values as read_node_values
    from sparsebandit.formats.nodes.values import read_nodes as read_nodes
    from sparsebandit.formats.nodes.values import read_rewards as read_rewards
    from sparsebandit.tables.frames import is_frame as is_frame
    from sparsebandit.tables.reader import read_table as read_table
    from sparsebandit.tables.table import Table as Table
    from sparsebandit.tables.writing import write_csv as write_csv

FORMATS = tuple(registry.FORMATS)
_HOMES = {
    "sparsebandit.formats.graphs.reader": "read_graph",
    "sparsebandit.formats.nodes.values": "read_hits read_known read_node_values read_nodes read_rewards",
    "sparsebandit.tables.reader": "Table is_frame read_table",
    "sparsebandit.tables.writing": "write_csv",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
