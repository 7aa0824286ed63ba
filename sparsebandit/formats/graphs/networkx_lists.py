"""NetworkX's edge lists, whose lines end with a dictionary such as `{'weight': 2}`."""

import re

from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.graphs.edges import Options
from sparsebandit.formats.source import Source

_LINE = re.compile(rb"[^\r\n{]*([ \t,;|])\{(?:'[^\r\n]*)?\}[ \t]*(?:[\r\n]|\Z)")


def find_delimiter(source: Source, start: int) -> bytes:
    """What stands before the dictionary on the line at `start`, or nothing if it has none."""
    line = _LINE.match(source.data, start)
    return line[1] if line else b""


def unwrap(source: Source, delimiter: bytes, options: Options) -> None:
    """Replace each dictionary by its weight, or 1."""
    attribute = str(options.weight or "weight")
    number = re.compile(rf"'{re.escape(attribute)}': (?:np\.\w+\()?'?([^,)}}']*)".encode())
    if options.weight is not None and not number.search(source.data):
        raise InputError(f"{source.name}: no edge has the attribute {shown(attribute)}. Check `weight=`.")
    source.data = re.sub(
        rb"(?<=%s)\{(?=['}])[^\r\n]*" % re.escape(delimiter),
        lambda cell: found[1] if (found := number.search(cell[0])) else b"1",
        source.data,
    )
