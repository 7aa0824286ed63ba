"""The fixed part of the default model: feature rows and the links along which nodes vote."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit.adaptive.knobs import K
from sparsebandit.bandit.belief import Knowledge, shared
from sparsebandit.bandit.search import Features
from sparsebandit.graph import Graph
from sparsebandit.kernels import _unit_rows
from sparsebandit.kernels._threads import split

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Layout:
    """The columns are the k eigenvectors, a constant, the log degree, and then any attributes."""

    features: Features
    links: tuple[Any, ...]
    """See `kernels._local`."""
    roughness: Floats
    """Of each eigenvector: its eigenvalue above the first, plus a gap, over that gap."""
    energy: Floats
    """The mean square of each eigenvector's column."""

    def variances(self, tilt: float, attributes: float) -> Floats:
        """Each coefficient's prior variance, up to the signal. A tilt above 0 favours smooth columns."""
        smooth = self.roughness**-tilt
        smooth *= (self.energy.sum() or 1.0) / ((smooth * self.energy).sum() or 1.0)
        count = self.features.matrix.shape[1] - len(smooth) - 2
        return np.concatenate(
            [smooth, [K["constant"], K["degvar"]], np.full(count, attributes / max(count, 1))]
        )


def _standardised(columns: Floats) -> Floats:
    shifted = columns - columns[0]  # so that a constant column becomes exactly 0
    deviation = shifted.std(axis=0)
    return (shifted - shifted.mean(axis=0)) / np.where(deviation > 0, deviation, 1.0)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    """numba compiles anew for each kind of array, and those of a stored basis are read-only."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _links(graph: Graph) -> tuple[Any, ...]:
    adjacency = graph.adjacency
    degrees = np.diff(adjacency.indptr)
    totals = adjacency @ np.ones(graph.n_nodes)
    trust = degrees / np.where(totals > 0, totals, 1.0)
    trust *= ((degrees.mean() + 1) / (degrees + 1.0)) ** K["trust"]
    return tuple(map(_read_only, (adjacency.indptr, adjacency.indices, adjacency.data, trust)))


def _roughness(eigenvalues: Floats) -> Floats:
    above = np.maximum(eigenvalues - eigenvalues[0], 0.0)
    # Components and symmetries repeat the first eigenvalue; the gap is measured past those.
    distinct = above[above > 1e-9 * above[-1]]
    return 1.0 + above / distinct[min(K["gap"], len(distinct)) - 1] if len(distinct) else above + 1.0


def _build(knowledge: Knowledge) -> Layout:
    basis = knowledge.basis
    n, k = basis.vectors.shape
    degree = _standardised(np.log1p(np.diff(basis.graph.adjacency.indptr)))
    columns = [np.ones(n), K["degree"] * degree]
    if knowledge.attributes is not None:
        columns.append(_standardised(knowledge.attributes))
    extra = np.column_stack(columns).astype(np.float32)
    roughness = _roughness(basis.eigenvalues)
    scales = (roughness ** -K["power"]).astype(np.float32)
    floor = K["floor"] * float(np.sqrt((scales**2).sum() / n))
    matrix = np.empty((n, k + extra.shape[1]), dtype=np.float32)
    split(_unit_rows.unit_rows, n, _read_only(basis.vectors), scales, floor, extra, matrix, grain=20_000)
    energy = np.square(matrix[:: 1 + n // 4096, :k], dtype=np.float64).mean(axis=0)
    return Layout(Features(matrix, smooth=k), _links(basis.graph), roughness, energy)


def layout_of(knowledge: Knowledge) -> Layout:
    """Built once for a basis and its attributes."""
    key = knowledge.attributes_key
    return shared(
        knowledge.basis,
        ("adaptive", key, *(K[x] for x in "gap power floor degree trust".split())),
        lambda: _build(knowledge),
    )
