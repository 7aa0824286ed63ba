"""The side of a graph with two kinds of node, as its ids tell it."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_KIND = re.compile(r"left:|right:|\D*")


def side_of(ids: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[np.int64] | None:
    """The rows whose ids start as all those of `rows` do, such as left:7 or A7, unless that is every row."""
    if not len(rows) or not isinstance(ids[0], str) or len(kinds := set(map(_kind, ids[rows]))) > 1:
        return None
    side = np.flatnonzero([_kind(node) in kinds for node in ids])
    return side if len(side) < len(ids) else None


def _kind(node: str) -> str:
    return found[0] if (found := _KIND.match(node)) else ""
