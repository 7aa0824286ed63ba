"""The low eigenpairs of a graph's Laplacian, with the graph and the evidence that they are right."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.checks import whole_number
from sparsebandit.errors import InputError
from sparsebandit.output import PathLike
from sparsebandit.spectrum import storage

if TYPE_CHECKING:
    from sparsebandit.graph import Graph
    from sparsebandit.graph.node_features import GroupedFeatures


@dataclass(frozen=True)
class Evidence:
    """How a basis was found, and how good it is."""

    solver: str
    reason: str
    """Why that solver ran, and any that gave up before it."""
    iterations: int
    error: float
    """The estimated largest error of an eigenvalue, as a share of λ_k - λ_1. At most `tol`."""
    orthogonality: float
    """The largest entry of |V'V - I|."""
    tol: float
    left_out: int
    """Nodes of tiny components, whose rows `laplacian="auto"` left zero."""
    changed: float = 0.0
    """The share of the graph that `extend` has seen change since the last eigensolve."""


class Basis:
    """A graph with the smoothest eigenvectors of its Laplacian. Get one from `embed` or `Basis.load`.

    It never changes, so any number of policies can share it. Its attributes are:

    - `graph`, `ids`, `n_nodes`, `k`: the graph and the sizes.
    - `eigenvalues`: of shape (k,), ascending.
    - `vectors`: of shape (n, k), float32 and C-contiguous, with orthonormal columns. Rows follow `ids`.
    - `laplacian`: the matrix's name, never "auto".
    - `evidence`: which `solver` ran and for what `reason`, its `iterations`, the estimated `error` on the
      scale of `tol`, and how many nodes of tiny components were `left_out`.
    - `features`: these describe the nodes to any policy that is given no others. They are None unless
      `embed_table` or `with_features` attached some.

    `load` raises `InputError` for a file that is damaged or is no basis.

    ```python
    basis.save("graph.basis")
    basis = sb.Basis.load("graph.basis")
    ```
    """

    _stored: storage.StoredArrays  # of a loaded basis, whose arrays are read on first use

    def __init__(
        self,
        graph: Graph,
        eigenvalues: NDArray[np.float64],
        vectors: NDArray[np.float32],
        laplacian: str,
        evidence: Evidence,
        features: GroupedFeatures | None = None,
    ) -> None:
        if vectors.shape != (graph.n_nodes, len(eigenvalues)):
            raise InputError("a basis needs one row for each node and one column for each eigenvalue.")
        self.graph, self.ids = graph, graph.ids
        self.eigenvalues = _frozen(np.ascontiguousarray(eigenvalues, dtype=np.float64))
        self.vectors = _frozen(np.ascontiguousarray(vectors, dtype=np.float32))
        self.laplacian, self.evidence = laplacian, evidence
        self.n_nodes, self.k = vectors.shape
        self.features = None if features is None else storage.checked_features(features, self.n_nodes)

    @classmethod
    def load(cls, path: PathLike) -> Basis:
        """Map a saved basis into memory. Damage raises: here, or at the first use of an array over 16 MB."""
        basis = super().__new__(cls)
        basis._stored = stored = storage.StoredArrays(path)
        try:
            basis.laplacian, basis.fingerprint = stored.facts["laplacian"], stored.facts["fingerprint"]
            basis.evidence = Evidence(**stored.facts["evidence"], changed=stored.facts.get("changed", 0.0))
            basis.eigenvalues = _frozen(np.array(stored["eigenvalues"]))
            basis.n_nodes, basis.k = stored.shapes["vectors"]
        except (KeyError, TypeError) as error:
            raise stored.damaged("its header makes no sense") from error
        return basis

    def save(self, path: PathLike) -> None:
        """Write one file, which holds the graph too. It appears whole or not at all."""
        facts = _facts(self.laplacian, self.evidence, self.fingerprint)
        arrays = basis_arrays(self)
        if self.features is not None:
            facts["factor_names"] = self.features.names
            if cells := self.features.settings:  # these are no part of the fingerprint
                arrays["setting_words"] = _json_bytes([cells.names, cells.levels, cells.results])
                arrays["setting_codes"] = cells.codes
        storage.write(path, facts, arrays)

    @cached_property
    def vectors(self) -> NDArray[np.float32]:
        return _frozen(self._stored["vectors"])

    @cached_property
    def ids(self) -> NDArray[Any]:
        ids = np.asarray(self._stored["ids"])
        return np.array(json.loads(ids.tobytes()), dtype=object) if ids.dtype == np.uint8 else ids

    @cached_property
    def graph(self) -> Graph:
        from scipy import sparse

        from sparsebandit.graph import Graph
        from sparsebandit.graph.adjacency import GraphParts

        parts = tuple(np.asarray(self._stored[name]) for name in reversed(storage.ADJACENCY))
        try:
            adjacency = sparse.csr_array(parts, shape=(self.n_nodes, self.n_nodes))
            adjacency.check_format()  # kernels follow these indices unchecked
        except ValueError as error:
            raise self._stored.damaged("its graph makes no sense") from error
        return Graph(GraphParts(adjacency, self.ids))

    @cached_property
    def features(self) -> GroupedFeatures | None:
        return storage.read_features(self._stored, self.n_nodes)

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the content. It is stored, so a loaded basis knows it without reading its arrays."""
        names = "" if self.features is None else json.dumps(self.features.names)
        return digest(self.laplacian + names, basis_arrays(self).values())

    def with_features(self, features: GroupedFeatures | None) -> Basis:
        """The same eigenpairs with these features, one row for each node, in place of any that it had.

        They are saved with the basis and change its fingerprint. `None` removes them.
        """
        return Basis(self.graph, self.eigenvalues, self.vectors, self.laplacian, self.evidence, features)

    def extend(self, graph: Any) -> Basis:
        """A basis for `graph`, a later state of this one's graph, at a fraction of the cost of `embed`.

        `graph` is the whole graph: nodes are matched by id, and nodes and edges may have come or gone. New
        nodes are placed from their neighbours, and one with no path to an embedded node gets a zero row. The
        eigenvalues stay, and old rows move only as far as keeps the columns orthonormal.

        It warns when the graph has changed enough to embed again; `evidence.changed` is the share so far.
        It raises `InputError` if too little of the old graph is left, or if the basis carries features.

        ```python
        basis = sb.embed(sb.Graph.from_edges([(i, i + 1) for i in range(99)]), k=10)
        bigger = basis.extend(sb.Graph.from_edges([(i, i + 1) for i in range(102)]))
        ```
        """
        from sparsebandit.spectrum.extension import extend

        return extend(self, graph)

    def leading(self, k: int) -> Basis:
        """A basis of the first `k` eigenpairs, with the same features, as `-k` gives on the command line.

        Their errors are as before, and so a larger share of their spread. A `k` above `self.k` raises
        `InputError`.
        """
        if whole_number("k", k, 1) > self.k:
            raise InputError(f"the basis holds {self.k} eigenvectors, not {k}. Lower `k=`, or embed again.")
        if k == self.k:
            return self
        values = self.eigenvalues[:k]
        growth = float(np.ptp(self.eigenvalues) / np.ptp(values)) if np.ptp(values) else 1.0
        evidence = replace(self.evidence, error=self.evidence.error * growth, tol=self.evidence.tol * growth)
        return Basis(self.graph, values, self.vectors[:, :k], self.laplacian, evidence, self.features)

    def __reduce__(self) -> tuple[Any, ...]:
        """By content, since the process that unpickles it may not see the file."""
        arguments = (self.graph, self.eigenvalues, np.asarray(self.vectors), self.laplacian, self.evidence)
        return Basis, (*arguments, self.features), {"fingerprint": self.fingerprint}

    def __repr__(self) -> str:
        features = "" if self.features is None else f", {self.features.matrix.shape[1]:,} features"
        return f"Basis({self.n_nodes:,} nodes, k={self.k}, {self.laplacian} Laplacian{features})"


def basis_arrays(basis: Basis) -> dict[str, NDArray[Any]]:
    """All that the file and the fingerprint cover, in their order."""
    arrays = {"eigenvalues": basis.eigenvalues, **graph_arrays(basis.graph), "vectors": basis.vectors}
    if (features := basis.features) is not None:
        arrays |= storage.csr_arrays(features.matrix, storage.FEATURE_MATRIX)
        arrays |= {"feature_groups": features.groups, "factors": features.factors}
    return arrays


def graph_arrays(graph: Graph) -> dict[str, NDArray[Any]]:
    ids = _json_bytes(graph.ids.tolist()) if graph.ids.dtype == object else graph.ids
    return {"ids": ids, **storage.csr_arrays(graph.adjacency, storage.ADJACENCY)}


def _json_bytes(value: Any) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _hashed(state: Any, array: NDArray[Any] | storage.Pieces) -> Iterator[NDArray[Any]]:
    """Pass an array's pieces on, and add them to a hash."""
    state.update(f"{array.dtype.name}{array.shape}".encode())
    for piece in array.rows if isinstance(array, storage.Pieces) else [array]:
        state.update(storage.raw(piece))
        yield piece


def digest(label: str, arrays: Iterable[NDArray[Any]]) -> str:
    state = hashlib.sha256(label.encode())
    for array in arrays:
        list(_hashed(state, array))
    return state.hexdigest()


def save_in_pieces(
    path: PathLike, laplacian: str, arrays: storage.Arrays, evidence: Callable[[], Evidence]
) -> None:
    """As `Basis.save`, for `basis_arrays` that can be read only once. `evidence` is called after the last."""
    state = hashlib.sha256(laplacian.encode())
    arrays = {name: storage.Pieces(one.dtype, one.shape, _hashed(state, one)) for name, one in arrays.items()}
    storage.write(path, {}, arrays, lambda: _facts(laplacian, evidence(), state.hexdigest()))


def _facts(laplacian: str, evidence: Evidence, fingerprint: str) -> dict[str, Any]:
    facts: dict[str, Any] = {"laplacian": laplacian, "fingerprint": fingerprint, "evidence": asdict(evidence)}
    if changed := facts["evidence"].pop("changed"):  # readers of format 1 take no more keys in "evidence"
        facts["changed"] = changed
    return facts


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Read-only, because features and fingerprints are cached for a basis."""
    view = array.view()
    view.flags.writeable = False
    return view
