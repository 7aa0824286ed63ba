"""`embed_table`: from a table of candidates to a basis that carries the features of its columns.

Rows that fill much of a factorial design are joined where they differ in one variable. That graph is part of
a Cartesian product, of a path for each ordered variable and a clique for each other. All other rows are
joined to their nearest neighbours.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit import __version__, checks
from sparsebandit.build.candidates import CandidateTable, read_candidates
from sparsebandit.build.columns.column import Codes, Column, Variable, principal_components
from sparsebandit.build.interactions import table_features
from sparsebandit.build.points import nearest_graph
from sparsebandit.graph import Graph, graph_of_ids
from sparsebandit.graph.adjacency import GraphParts
from sparsebandit.graph.node_features import Settings
from sparsebandit.spectrum import Basis, embed
from sparsebandit.spectrum.basis import Evidence, digest
from sparsebandit.spectrum.cache import cached

_RECIPE = 3
"""Raise it whenever the features or the graph change within one version, so that the cache is passed over."""
_LARGEST_CLIQUE = 100
_MOST_LINKS = 150_000_000
_LEAST_DEGREE = 8  # below this, part of a factorial falls into pieces
_MOST_VECTORS = 100
_NEIGHBOUR_VECTORS = 32  # the features carry the detail, so the eigenvectors need only give the regions
_MOST_ROWS_SOLVED = 200_000  # above this an eigensolve takes minutes, and the default model gains little
_FEW_ROWS = 60_000  # above this, neighbours are sought in so few dimensions that a k-d tree finds them


def embed_table(
    table: Any,
    *,
    ignore: Iterable[str] = (),
    id_column: str | None = None,
    k: int | None = None,
    cache: bool = True,
    **dialect: Any,
) -> Basis:
    """A basis with a node for each row of `table`, for any policy or campaign.

    It carries features of the columns, and the default model learns which of them matter.

    - `table`: a pandas or polars frame, or the path of a CSV, xlsx or Parquet file.
    - `ignore`: columns to leave out. Name the results here. Ids, running numbers and constant columns are
      left out unasked.
    - `id_column`: the column of the nodes' ids. By default they are the rows' positions, from 0.
    - `k`: the number of eigenvectors. By default it suits the table, and is 1 where they would be slow
      to find: above 200,000 rows that are not a full factorial.
    - `cache`: whether to reuse and keep the basis in the cache on disk.
    - `header`, `delimiter`, `decimal`, `encoding`, `sheet` and `comments` are as in `read_graph`.

    Raises `InputError` for a cell that does not fit its column, and `LimitError` for too large a table.

    ```python
    basis = sb.embed_table("runs.csv", ignore=["yield"])
    row = sb.SpectralUCB(basis, repeat=False).select()
    ```
    """
    return basis_of(read_candidates(table, ignore=ignore, id_column=id_column, **dialect), k, cache)


def basis_of(candidates: CandidateTable, k: int | None = None, cache: bool = True) -> Basis:
    """A node for each row, in the table's order. It is computed in an order that the values alone fix."""
    order = np.argsort(candidates.settings, kind="stable")
    settings = candidates.settings[order]
    replicates = (np.arange(len(order)) - np.searchsorted(settings, settings)).astype(np.int32)
    k = None if k is None else checks.whole_number("k", k, 1)
    embed = partial(_embed_rows, replicates=replicates, k=k)
    basis = _with_features(candidates.columns_at(order), embed, f"k={k}", cache)
    rows, features = np.argsort(order), basis.features
    adjacency = basis.graph.adjacency[rows]
    adjacency.indices = order.astype(adjacency.indices.dtype)[adjacency.indices]  # cheaper than indexing
    adjacency.has_sorted_indices = False
    adjacency.sort_indices()
    assert features is not None
    graph = Graph(GraphParts(adjacency, candidates.ids))
    features = replace(features, matrix=features.matrix[rows], settings=_settings(candidates))
    return Basis(graph, basis.eigenvalues, basis.vectors[rows], basis.laplacian, basis.evidence, features)


def _settings(candidates: CandidateTable) -> Settings:
    """The columns that describe the rows, in the table's order, with a spelling for each level."""
    columns = {column.name: column for column in candidates.columns}
    names, levels, codes = tuple(name for name in candidates.descriptions if name in columns), [], []
    for name in names:
        _, rows, ranks = np.unique(columns[name].codes, return_index=True, return_inverse=True)
        levels.append(candidates.cells(name, rows.tolist()))
        codes.append(ranks.astype(np.int32))
    results = [
        title
        for column, (title, said) in enumerate(candidates.descriptions.items())
        if (said == "left out: as asked" or candidates.roles[title] == "result")
        and (candidates.table.is_numeric(column) or candidates.table.blank(column).all())
    ]
    return Settings(names, levels, np.column_stack(codes), tuple(results))


def basis_of_settings(candidates: CandidateTable, cache: bool = True) -> Basis:
    """A node for each of `candidates.settings`, so that replicates are repeated tries of one node.

    It has no edges, since the default model reads only a table's features.
    """
    n = len(rows := np.unique(candidates.settings, return_index=True)[1])

    def edgeless(_: list[Variable]) -> Basis:
        graph = graph_of_ids(np.arange(n))
        evidence = Evidence("dense", "the graph has no edges", 0, 0.0, 0.0, 1e-3, 0)
        return Basis(graph, np.zeros(1), np.full((n, 1), n**-0.5, np.float32), "combinatorial", evidence)

    return _with_features(candidates.columns_at(rows), edgeless, "settings", cache)


def _with_features(columns: list[Column], embed: Callable[..., Basis], kind: str, cache: bool) -> Basis:
    def make() -> Basis:
        variables = [variable for column in columns for variable in column.variables()]
        features = table_features(variables)
        return embed(variables).with_features(features)

    if not cache:
        return make()
    recipes = [(column.name, column.recipe()) for column in columns]
    arrays: list[NDArray[Any]] = []
    for column in columns:
        levels = ascii(column.levels.tolist()).encode() if column.levels.dtype == object else column.levels
        arrays += [column.codes, np.frombuffer(levels, np.uint8)]
    return cached(digest(f"table {__version__} {_RECIPE} {kind} {recipes}", arrays), make)[0]


class _Axis:
    """A path or a clique, with its edges weighted so that its slowest mode has eigenvalue 1."""

    def __init__(self, codes: Codes, size: int, ordered: bool) -> None:
        self.codes, self.size, self.ordered = codes, size, ordered
        self.degree = min(2, size - 1) if ordered else size - 1
        self.weight = 1 / (2 - 2 * math.cos(math.pi / size)) if ordered else 1 / size
        of_path = self.weight * (2 - 2 * np.cos(np.pi * np.arange(size) / size))
        self.eigenvalues = of_path if ordered else np.arange(size).clip(0, 1)

    def eigenvector(self, mode: int) -> NDArray[np.float64]:
        """A path's are cosines. They serve a clique too, where any vector that sums to 0 is one."""
        cosine = np.cos(np.pi * mode * (np.arange(self.size) + 0.5) / self.size)
        return (cosine / np.linalg.norm(cosine))[self.codes]


def _embed_rows(variables: Sequence[Variable], replicates: Codes, k: int | None) -> Basis:
    """`replicates` counts the earlier rows that equal each row."""
    n = len(replicates)
    axes = [_Axis(variable.codes, variable.n_levels, variable.ordered) for variable in variables]
    if replicates.any():
        axes.append(_Axis(replicates, int(replicates.max()) + 1, ordered=False))
    cells, degree = math.prod(axis.size for axis in axes), sum(axis.degree for axis in axes)
    affordable = max(axis.degree for axis in axes) < _LARGEST_CLIQUE and n * degree <= _MOST_LINKS
    if k is None and n > _MOST_ROWS_SOLVED and not (affordable and cells == n):
        k = 1
    if not affordable or (cells > n and degree * n < _LEAST_DEGREE * cells):
        graph = nearest_graph(_coordinates(variables, 48 if n <= _FEW_ROWS else 5))
        return embed(graph, k or max(2, min(_NEIGHBOUR_VECTORS, n // 4)))
    graph = _product_graph(axes)
    k = min(n, k or min(_MOST_VECTORS, 1 + degree))  # about as many as there are main effects
    return _product_basis(graph, axes, k) if cells == n else embed(graph, k, laplacian="combinatorial")


def _coordinates(variables: Sequence[Variable], dimensions: int) -> NDArray[np.float32]:
    """Points whose distances are about those of the main effects, without the waves that fold a range."""
    blocks = [
        (block.values * np.float32(math.sqrt(block.weight)))[variable.codes]
        for variable in variables
        for block in variable.blocks
        if block.frequency == 1
    ]
    return principal_components(sparse.hstack(blocks, format="csr"), dimensions)


def _product_graph(axes: list[_Axis]) -> Graph:
    n, sizes = len(axes[0].codes), [axis.size for axis in axes]
    cells = np.ravel_multi_index([axis.codes for axis in axes], sizes)
    row_of = np.full(math.prod(sizes), -1, np.int32)
    row_of[cells] = np.arange(n)
    links, weights = [], []
    for index, axis in enumerate(axes):
        stride = math.prod(sizes[index + 1 :])
        for step in (-1, 1) if axis.ordered else range(1, axis.size):
            moved = axis.codes.astype(np.int64) + step
            wrapped = moved % axis.size
            rows = row_of[cells + (wrapped - axis.codes) * stride]
            links.append(np.where(moved == wrapped, rows, -1) if axis.ordered else rows)
            weights.append(axis.weight)
    neighbours = np.stack(links, axis=1)
    del links
    present = neighbours >= 0
    offsets = np.concatenate([[0], np.cumsum(present.sum(axis=1))]).astype(np.int32)
    data = np.broadcast_to(weights, neighbours.shape)[present]
    adjacency = sparse.csr_array((data, neighbours[present], offsets), (n, n))
    adjacency.sort_indices()
    return Graph(GraphParts(adjacency, np.arange(n)))


def _product_basis(graph: Graph, axes: list[_Axis], k: int) -> Basis:
    """The eigenvalues of a Cartesian product are sums of its factors', and the eigenvectors are products."""
    values, modes = np.zeros(1), np.zeros((1, 0), dtype=int)
    for axis in axes:
        sums = np.add.outer(values, axis.eigenvalues[:k])
        earlier, mode = np.unravel_index(np.argsort(sums.round(9), axis=None, kind="stable")[:k], sums.shape)
        values, modes = sums[earlier, mode], np.column_stack([modes[earlier], mode])
    vectors = np.empty((graph.n_nodes, k), np.float32)
    for column, chosen in enumerate(modes):
        level = math.prod(axis.size for axis, mode in zip(axes, chosen, strict=True) if not mode) ** -0.5
        waves = (axis.eigenvector(mode) for axis, mode in zip(axes, chosen, strict=True) if mode)
        vectors[:, column] = math.prod(waves, start=level)
    parts = (part.astype(np.float64) for part in np.array_split(vectors, 1 + len(vectors) // 50_000))
    gram = sum(part.T @ part for part in parts)
    reason = "the rows are a full factorial, whose eigenpairs are known"
    evidence = Evidence("factorial", reason, 0, 0.0, float(np.abs(gram - np.eye(k)).max()), 1e-3, 0)
    return Basis(graph, np.maximum.accumulate(values), vectors, "combinatorial", evidence)
