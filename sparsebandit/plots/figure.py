"""The one way to make and save a figure. It leaves pyplot and Matplotlib's global settings alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sparsebandit.errors import InputError
from sparsebandit.output import PathLike, check_writable, whole_file

# Without the date, the same figure gives the same file.
_METADATA: dict[str, dict[str, Any]] = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "svg.hashsalt": "sparsebandit",
    "text.usetex": False,
}


def check_figure_path(path: PathLike) -> None:
    """Refuse a destination that cannot work, before long work is spent on it."""
    if Path(path).suffix.lower() not in _METADATA:
        raise InputError(f"cannot write a plot to {path}. End its name in .png, .svg or .pdf.")
    check_writable(path)


@contextmanager
def figure(
    path: PathLike, columns: int = 1, rows: int = 1, size: tuple[float, float] | None = None, **options: Any
) -> Iterator[Any]:
    """Yield one Axes, or an array of them, and save the figure whole when the block succeeds.

    `size` is in inches, and `options` go to `Figure.subplots`. Pass users' text through `for_plot`.
    """
    import matplotlib
    from matplotlib.figure import Figure

    check_figure_path(path)
    suffix = Path(path).suffix.lower()
    with matplotlib.rc_context(_STYLE):
        canvas = Figure(figsize=size or (2 + 4 * columns, 0.6 + 3 * rows), layout="constrained")
        yield canvas.subplots(rows, columns, **options)
        with whole_file(path) as scratch:
            canvas.savefig(scratch, format=suffix[1:], dpi=110, metadata=_METADATA[suffix])
