"""Results on standard output: a summary for people, or one JSON object."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from sparsebandit.escaping import for_terminal

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(result: Mapping[str, Any]) -> None:
    """NumPy values become plain ones, and NaN and infinity, which JSON lacks, become null."""
    click.echo(json.dumps(_plain(result)))


def print_rows(rows: Iterable[Sequence[object]], indent: int = 0) -> None:
    """Print rows of equal length in aligned columns: labelled facts, or a table under its header."""
    cells = [[for_terminal(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo(" " * indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def peak_memory() -> int:
    """The most bytes that this process has held."""
    if sys.platform == "win32":
        import psutil

        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
