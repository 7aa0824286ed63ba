"""The two sides of a graph that was read as bipartite."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def side_of(ids: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[np.int64] | None:
    """The rows of the side that holds all of `rows`, or None. The ids tell the sides, in a basis too."""
    if not len(rows) or not all(str(node).startswith(("left:", "right:")) for node in ids):
        return None
    is_left = np.array([node.startswith("left:") for node in ids])
    side = is_left == is_left[rows[0]]
    return np.flatnonzero(side) if side[rows].all() and not side.all() else None
