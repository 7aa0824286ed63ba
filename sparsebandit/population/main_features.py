"""Any number of node features, reduced to their principal components."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.models.side_information import SideInformation
from sparsebandit.kernels.posterior.counter_random import normals
from sparsebandit.spectrum import Basis

_COMPONENTS = 32  # every refit reads them for every node
_POWER_STEPS = 4


class MainFeatures(NamedTuple):
    matrix: NDArray[np.float32]
    """Of shape (n, components), largest first. The mean squared length of a row is 1."""


def main_features(features: Any, basis: Basis) -> MainFeatures | None:
    """Of `features` as a policy takes them, or else of those that the basis carries."""
    if isinstance(features, MainFeatures):
        return features
    checked = SideInformation(basis, features=basis.features if features is None else features).features
    if checked is None or not (matrix := checked.columns(basis.graph).scaled().astype(np.float64)).size:
        return None
    centre, count = np.asarray(matrix.mean(axis=0)).ravel(), min(_COMPONENTS, *matrix.shape)
    axes = normals(0, len(centre) * count).reshape(-1, count)
    for _ in range(_POWER_STEPS):
        scores = matrix @ axes - centre @ axes
        axes = np.linalg.qr(matrix.T @ (scores / (np.abs(scores).max() or 1.0)))[0]
    scores = matrix @ axes - centre @ axes
    sizes, rotation = np.linalg.eigh(scores.T @ scores / len(scores))
    if not sizes.sum() > 0:
        return None
    return MainFeatures((scores @ rotation[:, ::-1] / np.sqrt(sizes.sum())).astype(np.float32))
