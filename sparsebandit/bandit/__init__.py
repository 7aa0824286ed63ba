"""Models, rules and the named policies."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]
"""Positions in the graph's ids."""
Values = NDArray[np.float64]
Singles = NDArray[np.float32]
