"""`embed_table`: from a table of candidates to the features of its columns, and a basis that carries them.

The kernel that is aimed at is the product over variables of 1 + (the variable's own kernel). Multiplied out,
it is a sum of terms, each a product of blocks of distinct variables. The terms with the most prior variance
for their size are kept, and the model learns each variable's weight in them.

Rows that fill much of a factorial design are joined where they differ in one variable. That graph is part of
a Cartesian product, of a path for each ordered variable and a clique for each other. All other rows are
joined to their nearest neighbours.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit import __version__, checks
from sparsebandit.build.candidates import CandidateTable, read_candidates
from sparsebandit.build.columns.column import Block, Codes, Column, Variable, principal_components
from sparsebandit.build.points import nearest_graph
from sparsebandit.errors import LimitError
from sparsebandit.graph import Graph, graph_of_ids
from sparsebandit.graph.adjacency import GraphParts
from sparsebandit.graph.node_features import GroupedFeatures, Settings
from sparsebandit.spectrum import Basis, embed
from sparsebandit.spectrum.basis import Evidence, digest
from sparsebandit.spectrum.embedding import cached

_MOST_FACTORS = 30  # beside the two that all variables share; the fit's cost grows with them
_MOST_TERMS = 250
_MOST_FEATURES = 200_000
_USUAL_ENTRIES = 8_000_000  # interactions stop here, within the bounds for a row below
_ROW_ENTRIES = (32, 400)
_MOST_ENTRIES = 500_000_000
_INTERACTION = 2.0  # pairs have about half this times the prior variance of the main effects
_LEVELS_POWER, _MANY_LEVELS = 0.7, 12  # a prior variance grows as this power of the levels, up to so many
_CHUNK_ENTRIES = 2_000_000


class _Part(NamedTuple):
    variable: int
    block: Block
    entries: float
    """For an average row of the table."""


Term = tuple[_Part, ...]


def table_features(variables: Sequence[Variable]) -> GroupedFeatures:
    n = len(variables[0].codes)
    parts = [
        _Part(index, block, float(np.diff(block.values.indptr)[variable.codes].mean()))
        for index, variable in enumerate(variables)
        for block in variable.blocks
    ]
    strength = min(1.0, _INTERACTION / len(variables))
    terms = _chosen_terms(parts, n, strength)
    if (entries := n * sum(map(_entries, terms))) > _MOST_ENTRIES:
        raise LimitError(
            f"the table's features would hold {entries:,.0f} numbers, and the limit is {_MOST_ENTRIES:,}. "
            "Use fewer rows, or leave out columns with `ignore=`."
        )
    # People list more levels of the settings that they expect to matter, and those have more to gain.
    levels = np.log([min(variable.n_levels, _MANY_LEVELS) for variable in variables])
    emphasis = np.exp(_LEVELS_POWER * (levels - levels.mean()))
    emphases = [math.prod(emphasis[part.variable] for part in term) for term in terms]
    variances = np.multiply([_variance(term, strength) for term in terms], emphases)
    matrix = _matrix(variables, terms, np.sqrt(variances / variances.sum()))

    apart = len(variables) <= _MOST_FACTORS
    names = [variable.name for variable in variables] if apart else ["columns"]
    exponents = np.zeros((len(terms), len(names) + 2))
    for row, term in zip(exponents, terms, strict=True):
        for part in term:
            row[part.variable if apart else 0] += (1 + part.block.frequency) / 2
            row[-1] += part.block.similarity
        row[-2] = len(term) - 1
    used = exponents.sum(axis=0) > 0
    factors, groups = np.unique(exponents[:, used], axis=0, return_inverse=True)
    of_features = np.repeat(groups.ravel().astype(np.int32), [_width(term) for term in terms])
    named = tuple(compress([*names, "interactions", "similarity"], used))
    return GroupedFeatures(matrix, of_features, factors, named)


def _variance(term: Term, strength: float) -> float:
    return math.prod(strength * part.block.weight for part in term)


def _entries(term: Term) -> float:
    return math.prod(part.entries for part in term)


def _width(term: Term) -> int:
    return math.prod(part.block.values.shape[1] for part in term)


def _chosen_terms(parts: list[_Part], n: int, strength: float) -> list[Term]:
    """Terms of equal worth go in together or not at all, so that no column is favoured for its name."""
    # Among very many columns, only the slowest waves of each can be afforded.
    room = float(np.clip(_USUAL_ENTRIES / n, *_ROW_ENTRIES))
    highest = max(1, int(room / 4 / (parts[-1].variable + 1)))
    terms: list[Term] = [(part,) for part in parts if part.block.frequency <= highest]
    room = max(room - sum(map(_entries, terms)), room / 2)
    width = _MOST_FEATURES - sum(map(_width, terms))
    waiting: dict[float, list[Term]] = defaultdict(list)
    parts = [part for part in parts if part.block.interacts]
    admitted = [term for term in terms if term[0].block.interacts and len(terms) < _MOST_TERMS]
    while True:
        for term in admitted:
            for longer in ((*term, part) for part in parts if part.variable > term[-1].variable):
                worth = _variance(longer, strength) / max(1.0, math.prod(round(p.entries) for p in longer))
                waiting[round(math.log(worth), 6)].append(longer)
        if not waiting:
            return terms
        # A term with more features than the table has rows could only describe single rows.
        admitted = [term for term in waiting.pop(max(waiting)) if _width(term) < n]
        entries, features = sum(map(_entries, admitted)), sum(map(_width, admitted))
        if entries > room or features > width or len(terms) + len(admitted) > _MOST_TERMS:
            admitted = []
        else:
            terms, room, width = terms + admitted, room - entries, width - features


def _row_products(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """The Kronecker product of each row of `left` with the same row of `right`."""
    rows = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    repeated = right[rows]
    counts = np.diff(repeated.indptr)
    data = np.repeat(left.data, counts) * repeated.data
    columns = np.repeat(left.indices, counts) * right.shape[1] + repeated.indices
    shape = (left.shape[0], left.shape[1] * right.shape[1])
    return sparse.csr_array((data, columns, repeated.indptr[left.indptr]), shape)


def _matrix(variables: Sequence[Variable], terms: list[Term], scales: np.ndarray) -> sparse.csr_array:
    n = len(variables[0].codes)
    step = max(1, int(_CHUNK_ENTRIES / max(1.0, sum(map(_entries, terms)))))
    chunks = []
    for start in range(0, n, step):
        products: dict[Term, sparse.csr_array] = {}
        for term in terms:  # each comes after the shorter term that it extends
            if (last := products.get(term[-1:])) is None:
                last = term[-1].block.values[variables[term[-1].variable].codes[start : start + step]]
            products[term] = last if len(term) == 1 else _row_products(products[term[:-1]], last)
        scaled = [products[term] * np.float32(scale) for term, scale in zip(terms, scales, strict=True)]
        chunks.append(sparse.hstack(scaled, format="csr"))
    matrix = sparse.vstack(chunks, format="csr")
    matrix.sort_indices()
    indices, offsets = matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int32, copy=False)
    return sparse.csr_array((matrix.data, indices, offsets), matrix.shape)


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
