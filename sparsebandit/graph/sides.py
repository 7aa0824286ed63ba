"""The two sides of a graph that was read as bipartite."""

import numpy as np
from numpy.typing import NDArray


def side_of(ids: NDArray[np.object_], rows: NDArray[np.int64]) -> NDArray[np.int64] | None:
    """The rows of the side that holds all of `rows`, or None. The ids tell the sides, in a basis too."""
    if ids.dtype != object or not len(rows) or not all(node.startswith(("left:", "right:")) for node in ids):
        return None
    is_left = np.array([node.startswith("left:") for node in ids])
    side = is_left == is_left[rows[0]]
    return np.flatnonzero(side) if side[rows].all() and not side.all() else None
