"""Attributes of nodes as a few dense columns, with their averages over each node's neighbourhood.

Each attribute is encoded as a column of a table of experiments is, and reduced to its principal components.
Averaging those along the edges takes the noise out of a node's own values (Wu et al. 2019). An attribute
that neighbours share starts with more prior variance, and with more of the columns.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.build.attributes.table import dense
from sparsebandit.build.columns.column import Codes, Column, Floats, Numbers, principal_components, tf_idf
from sparsebandit.resources import single_blas_thread
from sparsebandit.tables.cells import in_threads

Singles = NDArray[np.float32]

MOST_APART = 64
"""Up to this many attributes each have a weight of their own. More are pooled."""
_WIDTHS, _SPARE = (64, 96), 44  # within these, a column for each attribute and so many more
_COMPONENTS = 32
_WAVES = 3  # components of an ordered attribute
_QUANTILES = 1024
_MOST_WORDS = 200_000
_SAMPLE = 20_000  # nodes on which components and scales are found
_ROWS_AT_ONCE = 4096
# Prior variances, for a node's own values and for their averages: one to share among all the attributes,
# and one among those on which neighbours agree.
_OF_ALL = (0.2, 0.03)
_OF_AGREEING = (0.4, 0.5)


class AttributeColumns(NamedTuple):
    matrix: Singles
    """Of shape (n, d), in C order, and centred. d is 0 if no attribute varies."""
    groups: NDArray[np.int32]
    """The group of each column, from 0. A group's columns are side by side."""
    variances: Floats
    """For each group, the prior variance of each of its coefficients, where rewards have variance 1."""
    names: tuple[str, ...]
    """Of the groups, for people: an attribute's name, or that with `nearby` for its average."""

    def scaled(self) -> Singles:
        """The columns, scaled so that every coefficient has the prior variance 1."""
        return self.matrix * np.sqrt(self.variances, dtype=np.float32)[self.groups]


class _Attribute(NamedTuple):
    name: str
    components: Singles
    """A row for each level, largest component first."""
    codes: Codes
    """Each node's level."""


def _scaler(sample: Singles, extremes: Singles) -> Callable[[Singles], Singles]:
    """Centres rows like `sample` at a total variance of 1, or less if `extremes` lie very far out."""
    centre = _directions(sample).mean(axis=0, dtype=np.float64).astype(np.float32)
    usual, rare = (np.square(_directions(rows) - centre).sum(axis=1) for rows in (sample, extremes))
    factor = np.float32(max(usual.mean(), rare.max() / 25, 1e-12) ** -0.5)
    return lambda rows: (_directions(rows) - centre) * factor


def _directions(rows: Singles) -> Singles:
    """Many components keep only their direction, as words do: the length says how typical a row is."""
    if rows.shape[1] <= _COMPONENTS // 2:
        return rows
    return np.asarray(rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + np.float32(1e-30))[:, None])


class _Neighbourhood:
    """Averages over one hop and two. On a bipartite graph, these are the other side and a node's own.

    What is only measured is measured on the nodes of `sample`, whose averages depend on those of `reach`.
    """

    def __init__(self, adjacency: sparse.csr_array) -> None:
        totals = adjacency @ np.ones(adjacency.shape[0])
        shares = (adjacency.data / np.repeat(totals, np.diff(adjacency.indptr))).astype(np.float32)
        self.walk = sparse.csr_array((shares, adjacency.indices, adjacency.indptr), adjacency.shape)
        n = len(totals)
        self.sample = np.sort(np.random.default_rng(0).choice(n, min(n, _SAMPLE), replace=False))
        near = np.union1d(self.sample, self.walk[self.sample].indices)
        self.reach = np.flatnonzero(np.bincount(np.append(self.walk[near].indices, near)))
        self._first, self._second = self.walk[near][:, self.reach], self.walk[self.sample][:, near]
        self._places = near.searchsorted(self.sample)
        noise = np.random.default_rng(0).standard_normal((len(self.reach), 16), np.float32)
        self._of_noise = _variances(self.sampled_average(noise / noise.std(axis=0).clip(1e-9)))

    def sampled_average(self, reached: Singles) -> Singles:
        near = self._first @ reached
        return np.asarray((near[self._places] + self._second @ near) / 2)

    def agreement(self, variances: Any, components: Any = 1) -> Any:
        """For values of variance 1 whose averages have these `variances`, the share beyond any chance."""
        by_chance = self._of_noise.mean() + 3 * self._of_noise.std() / np.sqrt(components)
        return np.maximum(0, variances - by_chance) / np.maximum(variances, 1e-30)


def _variances(values: Singles) -> Floats:
    return np.asarray(values.var(axis=0, dtype=np.float64))


def _ranked(column: Numbers) -> Numbers:
    """With quantiles for values, since attributes such as incomes and counts have long tails.

    They start from 1000, so that they are never taken to be on a log scale.
    """
    counts = np.bincount(column.codes, minlength=len(column.levels))
    ranks = np.round(_QUANTILES * (np.cumsum(counts) - counts / 2) / len(column.codes)) + 1000
    merged = Numbers.of(column.name, np.where(np.isnan(column.levels), np.nan, ranks))
    return Numbers(column.name, merged.codes[column.codes], merged.levels)


def _encoded(column: Column, sample: NDArray[np.intp]) -> list[_Attribute]:
    attributes = []
    for variable in (_ranked(column) if isinstance(column, Numbers) else column).variables():
        blocks = [block.values * np.float32(block.weight**0.5) for block in variable.blocks]
        count = _WAVES if variable.ordered else _COMPONENTS
        if variable.ordered and np.isnan(column.levels[-1]):  # in records, a blank often says much
            blocks[0], count = 2 * blocks[0], count + 1
        # On a large graph every level takes part, so that a rare one is not lost with the sample.
        is_short = variable.n_levels <= _QUANTILES and len(sample) < len(variable.codes)
        rows = np.append(np.arange(variable.n_levels * is_short), variable.codes[sample])
        components = principal_components(sparse.hstack(blocks, format="csr"), count, rows)
        attributes.append(_Attribute(variable.name, components, variable.codes))
    return attributes


def _words(counts: Any, sample: NDArray[np.intp]) -> Singles:
    """Counts share one scale: standardising each column would make the rarest the loudest."""
    counts = sparse.csr_array(counts, dtype=np.float64, copy=True)
    np.nan_to_num(counts.data, copy=False)
    counts.eliminate_zeros()
    used, places, holders = np.unique(counts.indices, return_inverse=True, return_counts=True)
    if not (holders > 1).any():
        return np.empty((counts.shape[0], 0), np.float32)
    damped = np.sign(counts.data) * np.log1p(np.abs(counts.data) / np.median(np.abs(counts.data)))
    counts = sparse.csr_array((damped, places, counts.indptr), (counts.shape[0], len(used)))
    common = np.argsort(-holders, kind="stable")[: min(_MOST_WORDS, (holders > 1).sum())]
    return principal_components(tf_idf(counts[:, np.sort(common)]), _COMPONENTS, sample)


def _pooled(matrix: Any, neighbourhood: _Neighbourhood) -> Singles:
    """Many numbers in any units. Those that neighbours share count for more, or noise would drown them."""
    rows = np.empty(matrix.shape, np.float32)
    for start in range(0, matrix.shape[1], 16):
        part = np.ma.masked_invalid(np.asarray(dense(matrix[:, start : start + 16]), np.float64))
        part = part / np.abs(part).max(axis=0)  # so that squares cannot overflow
        scores = ((part - part.mean(axis=0)) / part.std(axis=0).clip(1e-12)).filled(0).astype(np.float32)
        averages = neighbourhood.sampled_average(scores[neighbourhood.reach])
        weights = np.sqrt(0.1 + neighbourhood.agreement(_variances(averages)))
        rows[:, start : start + 16] = scores.clip(-4, 4) * weights
    return principal_components(rows, _COMPONENTS, neighbourhood.sample)


def _attributes(
    columns: list[Column], numbers: Any, counts: Any, neighbourhood: _Neighbourhood
) -> list[_Attribute]:
    columns = sorted(columns, key=lambda column: column.name)  # so that their order plays no part
    encoded = in_threads(lambda column: _encoded(column, neighbourhood.sample), columns)
    attributes = [one for several in encoded for one in several if one.components.shape[1]]
    narrow = [one for one in attributes if one.components.shape[1] <= _WAVES + 1]
    pools = {}
    if len(attributes) > MOST_APART and narrow:
        attributes = [one for one in attributes if one.components.shape[1] > _WAVES + 1]
        leading = np.column_stack([one.components[one.codes, 0] for one in narrow])
        pools["small columns"] = _pooled(leading, neighbourhood)
    if numbers is not None:
        pools["numbers"] = _pooled(numbers, neighbourhood)
    if counts is not None:
        pools["counts"] = _words(counts, neighbourhood.sample)
    nodes = np.arange(neighbourhood.walk.shape[0], dtype=np.int32)
    return attributes + [_Attribute(name, rows, nodes) for name, rows in pools.items() if rows.shape[1]]


class _Group:
    """An attribute's first components at their scale, and the scale of their averages."""

    def __init__(self, attribute: _Attribute, width: int, neighbourhood: _Neighbourhood) -> None:
        self.name, self._codes = attribute.name, attribute.codes
        self._components = components = attribute.components[:, :width]
        self.width, sample = components.shape[1], components[self._codes[neighbourhood.sample]]
        extremes = components if len(components) <= _QUANTILES else sample
        self._scale = _scaler(sample, extremes)
        averages = neighbourhood.sampled_average(self._scale(components[self._codes[neighbourhood.reach]]))
        self.scale_averages = _scaler(averages, averages)
        self.variances = _variances(self._scale(sample if np.ptp(sample) else extremes)), _variances(averages)
        """Of each component, and of its average before that is scaled."""

    @cached_property
    def _levels(self) -> Singles:
        return np.ascontiguousarray(self._scale(self._components))

    def rows(self, nodes: slice) -> Singles:
        return self._levels.take(self._codes[nodes], axis=0)


@single_blas_thread()  # the attributes have threads of their own
def attribute_columns(adjacency: Any, columns: list[Column], numbers: Any, counts: Any) -> AttributeColumns:
    """Of typed `columns`, and any wide matrices of `numbers` and `counts`, each with a row for each node."""
    neighbourhood = _Neighbourhood(adjacency)
    attributes = _attributes(columns, numbers, counts, neighbourhood)
    whole = list(in_threads(lambda one: _Group(one, _COMPONENTS, neighbourhood), attributes))
    own, nearby = ([group.variances[kind] for group in whole] for kind in (0, 1))
    sizes = np.array([len(part) for part in own])
    ratios = [b.sum() / max(a.sum(), 1e-30) for a, b in zip(own, nearby, strict=True)]
    agreement = neighbourhood.agreement(np.array(ratios), [part.sum() / part.max() for part in own])
    variances = np.outer(_OF_ALL, sizes / sizes.sum())
    variances += np.outer(_OF_AGREEING, agreement / max(agreement.sum(), 0.7))
    widths = _widths([*own, *nearby], variances.ravel()).reshape(2, -1)
    own_groups, nearby_groups = (
        [
            group if width == group.width else _Group(attribute, width, neighbourhood)
            for attribute, group, width in zip(attributes, whole, kept, strict=True)
            if width
        ]
        for kept in widths
    )
    names = [group.name for group in own_groups] + [f"{group.name} nearby" for group in nearby_groups]
    groups = np.repeat(np.arange(len(names), dtype=np.int32), widths[widths > 0])
    matrix = _matrix(own_groups, nearby_groups, neighbourhood.walk)
    return AttributeColumns(matrix, groups, variances[widths > 0], tuple(names))


def main_columns(matrix: sparse.csr_array) -> AttributeColumns:
    """Of features that come at their scale, and say all that their graph does, as a table's do."""
    main = principal_components(matrix, _COMPONENTS) if matrix.shape[1] else np.empty(matrix.shape, "f4")
    return AttributeColumns(main, np.zeros(main.shape[1], np.int32), np.ones(1), ("columns",))


def _matrix(own: list[_Group], nearby: list[_Group], walk: sparse.csr_array) -> Singles:
    """The groups' columns side by side, made a few rows at a time, which keeps them in the cache."""

    def by_rows(width: int, parts: Callable[[slice], list[Singles]]) -> Singles:
        out = np.empty((n := walk.shape[0], width), np.float32)
        slices = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, n * bool(width), _ROWS_AT_ONCE))
        for _ in in_threads(lambda rows: np.concatenate(parts(rows), axis=1, out=out[rows]), slices):
            pass
        return out

    ends = np.cumsum([0, *(group.width for group in nearby)])
    values = by_rows(ends[-1], lambda rows: [group.rows(rows) for group in nearby])
    values = by_rows(ends[-1], lambda rows: [walk[rows] @ values])

    def parts(rows: slice) -> list[Singles]:
        averages = np.split((values[rows] + walk[rows] @ values) / 2, ends[1:-1], axis=1)
        scaled = [group.scale_averages(part) for group, part in zip(nearby, averages, strict=False)]
        return [group.rows(rows) for group in own] + scaled

    return by_rows(sum(group.width for group in own) + ends[-1], parts)


def _widths(variances: list[Floats], weights: Floats) -> NDArray[np.intp]:
    """How many components each group keeps. Every attribute keeps one of its own, which come first."""
    worths = [
        weight * np.minimum.accumulate(part / part.max()) / np.sqrt(1 + np.arange(len(part)))
        if part.sum() > 1e-9
        else np.zeros(len(part))
        for part, weight in zip(variances, weights, strict=True)
    ]
    for worth in worths[: len(worths) // 2]:
        worth[0] = np.inf
    joined = np.concatenate([[], *worths])
    width = max(np.clip(len(worths) // 2 + _SPARE, *_WIDTHS), len(worths) // 2)
    best = np.argsort(-joined, kind="stable")[: min(width, (joined > 0).sum())]
    return np.bincount(np.repeat(np.arange(len(worths)), list(map(len, worths)))[best], minlength=len(worths))
