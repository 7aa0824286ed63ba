"""`embed_table`: from a table of candidates to a basis that carries the features of its columns."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit import __version__, checks
from sparsebandit.build.candidates import CandidateTable, read_candidates
from sparsebandit.build.columns.column import Column, Variable
from sparsebandit.build.interactions import table_features
from sparsebandit.build.table_graph import embed_rows
from sparsebandit.graph import Graph
from sparsebandit.graph.edges import GraphParts
from sparsebandit.graph.settings import Settings
from sparsebandit.spectrum import Basis
from sparsebandit.spectrum.basis import Evidence, digest
from sparsebandit.spectrum.cache import cached

_RECIPE = 3
"""Raise it whenever the features or the graph change within one version, so that the cache is passed over."""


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
    embed = partial(embed_rows, replicates=replicates, k=k)
    basis = _with_features(candidates.columns_at(order), embed, f"k={k}", cache)
    return _reordered(basis, np.argsort(order), candidates.ids, settings_of(candidates))


def settings_of(candidates: CandidateTable) -> Settings:
    """The columns that describe the rows, in the table's order, with a spelling for each level."""
    titles = list(candidates.descriptions)
    columns = sorted(candidates.columns, key=lambda column: titles.index(column.name))
    levels, codes = [], []
    for column in columns:
        _, rows, ranks = np.unique(column.codes, return_index=True, return_inverse=True)
        levels.append(candidates.cells(column.name, rows.tolist()))
        codes.append(ranks.astype(np.int32))
    results = [
        title
        for column, (title, said) in enumerate(candidates.descriptions.items())
        if (said == "left out: as asked" or candidates.roles[title] == "result")
        and (candidates.table.is_numeric(column) or candidates.table.blank(column).all())
    ]
    return Settings(tuple(column.name for column in columns), levels, np.column_stack(codes), tuple(results))


def basis_of_settings(candidates: CandidateTable, cache: bool = True) -> Basis:
    """A node for each of `candidates.settings`, so that replicates are repeated tries of one node.

    It has no edges, since the default model reads only a table's features.
    """
    n = len(rows := np.unique(candidates.settings, return_index=True)[1])

    def edgeless(_: list[Variable]) -> Basis:
        graph = Graph(GraphParts(sparse.csr_array((n, n)), np.arange(n)))
        evidence = Evidence("dense", "the graph has no edges", 0, 0.0, 0.0, 1e-3, 0)
        return Basis(graph, np.zeros(1), np.full((n, 1), n**-0.5, np.float32), "combinatorial", evidence)

    return _with_features(candidates.columns_at(rows), edgeless, "settings", cache)


def _with_features(
    columns: list[Column], embed: Callable[[list[Variable]], Basis], kind: str, cache: bool
) -> Basis:
    def make() -> Basis:
        variables = [variable for column in columns for variable in column.variables()]
        features = table_features(variables)
        return embed(variables).with_features(features)

    if not cache:
        return make()
    recipes = [(column.name, column.recipe()) for column in columns]
    arrays = [array for column in columns for array in (column.codes, _as_bytes(column.levels))]
    return cached(digest(f"table {__version__} {_RECIPE} {kind} {recipes}", arrays), make)[0]


def _as_bytes(levels: NDArray[Any]) -> NDArray[np.uint8]:
    return np.frombuffer(ascii(levels.tolist()).encode() if levels.dtype == object else levels, np.uint8)


def _reordered(basis: Basis, rows: NDArray[np.intp], ids: NDArray[Any], settings: Settings) -> Basis:
    """The same basis, with its row `rows[i]` in place i."""
    adjacency = basis.graph.adjacency[rows]
    adjacency.indices = np.argsort(rows).astype(adjacency.indices.dtype)[adjacency.indices]
    adjacency.has_sorted_indices = False
    adjacency.sort_indices()
    graph, features = Graph(GraphParts(adjacency, ids)), basis.features
    assert features is not None
    moved = Basis(graph, basis.eigenvalues, basis.vectors[rows], basis.laplacian, basis.evidence)
    return moved.with_features(replace(features, matrix=features.matrix[rows], settings=settings))
