"""Numbers that describe each node, with what is known of how they belong together."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.graph.settings import Settings


@dataclass(frozen=True, eq=False)
class GroupedFeatures:
    """Features whose coefficients share a prior variance within each group. Columns are used as they are,
    with no standardising, so whoever makes them chooses their scale.

    The default model gives a coefficient of group g the variance exp(w + factors[g] · v), and learns w and v
    from the rewards. At w = 0 and v = 0, the summed variance of a node's features should be about 1.
    A factor is usually a column of a table, and a group is the features of one column or of several together.
    """

    matrix: sparse.csr_array
    """float32, of shape (n, f), with sorted indices."""
    groups: NDArray[np.int32]
    """The group of each feature, of shape (f,), from 0 to G - 1."""
    factors: NDArray[np.float64]
    """Of shape (G, F): how far each factor takes part in each group."""
    names: tuple[str, ...]
    """Of the F factors, for people to read."""
    settings: Settings | None = None
    """For a table, the cells that the features describe. They are shown to people, and change no pick."""
