"""How revision 2 describes a node: a dense row that the search reads, and a sparse row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.bandit.models.adaptive.layout import Layout, build_layout, read_only, standardised
from sparsebandit.bandit.models.adaptive.recipe import ProcessRecipe
from sparsebandit.bandit.models.belief import Floats, Rows, shared
from sparsebandit.bandit.models.node_features import NodeFeatures
from sparsebandit.bandit.models.side_information import SideInformation
from sparsebandit.graph.node_features import GroupedFeatures
from sparsebandit.kernels.posterior import sparse_rows
from sparsebandit.kernels.posterior.sparse_rows import Entries, Neighbourhoods, Wide

_NUMBERS_AT_ONCE = 1 << 20


def _wide(indptr: Any, indices: Any, values: Any) -> Wide:
    kinds = (np.int64, np.int32, np.float32)
    return Wide(
        *(read_only(np.asarray(a, kind)) for a, kind in zip((indptr, indices, values), kinds, strict=True))
    )


@dataclass(frozen=True)
class WideFeatures:
    """Features that stay out of the design matrix. The other fields are as in `GroupedFeatures`."""

    rows: Wide
    groups: NDArray[np.int32]
    factors: Floats
    names: tuple[str, ...]


_NO_FEATURES = WideFeatures(_wide([0], [], []), np.zeros(0, np.int32), np.zeros((0, 0)), ())


@dataclass(frozen=True)
class Description:
    """The design's columns are those of `layout`: the graph's, then narrow features, then the prior mean."""

    layout: Layout
    graph: Neighbourhoods
    wide: WideFeatures
    narrow_names: tuple[str, ...]
    has_prior: bool
    is_table: bool
    """Whether the features were made with the graph, and so say all that it does."""

    @property
    def matrix(self) -> NDArray[np.float32]:
        return self.layout.design.matrix

    @property
    def is_wide(self) -> bool:
        return len(self.wide.rows.values) > 0

    def entries(self, rows: Rows) -> Entries:
        return sparse_rows.gather(rows, self.graph, self.wide.rows)


def _neighbourhoods(adjacency: sparse.csr_array) -> Neighbourhoods:
    """Rows of (A + I) D^-1/2 at length 1, where a node's loop has the mean weight of its edges."""
    degrees, totals = np.diff(adjacency.indptr), adjacency @ np.ones(adjacency.shape[0])
    loops = np.where(totals > 0, totals / np.maximum(degrees, 1), 1.0)
    column_scales = (totals + loops) ** -0.5
    squares = (adjacency.data * column_scales[adjacency.indices]) ** 2
    lengths = sparse.csr_array((squares, adjacency.indices, adjacency.indptr), shape=adjacency.shape).sum(
        axis=1
    )
    row_scales = (lengths + (loops * column_scales) ** 2) ** -0.5
    parts = (adjacency.indptr, adjacency.indices, adjacency.data, loops, column_scales, row_scales)
    return Neighbourhoods(*map(read_only, parts))


def _standardised_rows(matrix: NDArray[Any]) -> Wide:
    """Each column at deviation 1 / sqrt(f), made a few columns at a time."""
    (n, width), out = matrix.shape, np.empty(matrix.shape, np.float32)
    step = max(16, _NUMBERS_AT_ONCE // n)
    for start in range(0, width, step):
        out[:, start : start + step] = (
            standardised(matrix[:, start : start + step].astype(float)) / width**0.5
        )
    return _wide(np.arange(n + 1) * width, [], out.ravel())


def _scaled_rows(matrix: Any) -> Wide:
    """Counts share one scale: standardising each column would make the rarest the loudest."""
    step = 1 + _NUMBERS_AT_ONCE // matrix.shape[1]
    if not sparse.issparse(matrix):
        parts = [sparse.csr_array(matrix[at : at + step].astype(float)) for at in range(0, len(matrix), step)]
        matrix = sparse.vstack(parts, format="csr")
    values = matrix.data.astype(np.float64)
    values /= max(values.max(initial=0.0), -values.min(initial=0.0)) or 1.0
    means = np.bincount(matrix.indices, values) / matrix.shape[0]
    square = values @ values / matrix.shape[0]
    values /= np.sqrt(max(square - means @ means, 1e-3 * square)) or 1.0
    return _wide(matrix.indptr, matrix.indices, values)


def _wide_features(features: NodeFeatures | GroupedFeatures) -> WideFeatures:
    matrix = features.matrix
    grouped = features if isinstance(features, GroupedFeatures) else features.grouped
    if grouped is not None:
        rows = _wide(matrix.indptr, matrix.indices, matrix.data)
        return WideFeatures(rows, grouped.groups, grouped.factors, grouped.names)
    # By the numbers and not by their container, so that the same features give the same picks.
    filled = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
    if 2 * filled > matrix.shape[0] * matrix.shape[1]:
        rows = _standardised_rows(matrix.toarray() if sparse.issparse(matrix) else matrix)
    else:
        rows = _scaled_rows(matrix)
    return WideFeatures(rows, np.zeros(matrix.shape[1], np.int32), np.zeros((1, 0)), ())


def _describe(side: SideInformation, recipe: ProcessRecipe) -> Description:
    basis, given = side.basis, side.features
    columns: list[Any] = []
    names: tuple[str, ...] = ()
    wide = _NO_FEATURES
    if given is not None and given.grouped is None:
        made = given.columns(basis.graph)
        columns.append(made.matrix.astype(np.float64))
        names = tuple(made.names[group] for group in made.groups)
    if given is not None and not columns:
        wide = _wide_features(given)
    elif basis.features is not None:
        wide = _wide_features(basis.features)
    if side.prior_mean is not None:
        columns.append(side.prior_mean)
    if columns:
        layout = build_layout(basis, recipe.columns, np.column_stack(columns))
    else:
        layout = shared(basis, recipe.columns, lambda: build_layout(basis, recipe.columns, None))
    is_table = wide is not _NO_FEATURES and (given is None or given.grouped is not None or bool(names))
    adjacency = basis.graph.adjacency
    if is_table and adjacency.nnz > recipe.densest_table_graph * basis.n_nodes:
        graph = _neighbourhoods(sparse.csr_array(adjacency.shape, dtype=adjacency.dtype))
    else:
        graph = shared(basis, Neighbourhoods, lambda: _neighbourhoods(adjacency))
    return Description(layout, graph, wide, names, side.prior_mean is not None, is_table)


def describe(side: SideInformation, recipe: ProcessRecipe) -> Description:
    """Built once for a basis, its features and its prior mean."""
    given = [numbers for numbers in (side.features, side.prior) if numbers is not None]
    key = (Description, recipe.columns, recipe.most_narrow)
    return shared(side.basis, key, lambda: _describe(side, recipe), given)
