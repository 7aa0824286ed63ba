"""Attributes of nodes as a few dense columns, with their averages over each node's neighbourhood.

Each attribute is encoded as a column of a table of experiments is, and reduced to its principal components.
Averaging those along the edges takes the noise out of a node's own values (Wu et al. 2019). An attribute
that neighbours share starts with more prior variance, and with more of the columns.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.build.columns.column import Codes, Column, principal_components
from sparsebandit.build.columns.numbers import Numbers
from sparsebandit.build.columns.text import tf_idf

Singles = NDArray[np.float32]

MOST_APART = 64
"""Up to this many attributes each have a weight of their own. More are pooled."""
_WIDTH = 96
_COMPONENTS = 32
_WAVES = 3  # components of an ordered attribute
_QUANTILES = 1024
_MOST_WORDS = 200_000
_SAMPLE = 20_000  # rows from which components are found
# Prior variances, for a node's own values and for their averages: one to share among all the attributes,
# and one among those on which neighbours agree.
_OF_ALL = (0.2, 0.03)
_OF_AGREEING = (0.4, 0.5)


class AttributeColumns(NamedTuple):
    matrix: Singles
    """Of shape (n, d), in C order, and centred. d is 0 if no attribute varies."""
    groups: NDArray[np.int32]
    """The group of each column, from 0. A group's columns are side by side."""
    variances: NDArray[np.float64]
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
    codes: Codes | slice = slice(None)

    def rows(self, count: int = _COMPONENTS) -> Singles:
        return _standardised(self.components[:, :count][self.codes])


class _Neighbourhood:
    """Averages over one hop and two. On a bipartite graph, these are the other side and a node's own."""

    def __init__(self, adjacency: sparse.csr_array) -> None:
        totals = adjacency.sum(axis=1)
        shares = (adjacency.data / np.repeat(totals, np.diff(adjacency.indptr))).astype(np.float32)
        self._walk = sparse.csr_array((shares, adjacency.indices, adjacency.indptr), adjacency.shape)
        noise = np.random.default_rng(0).standard_normal((len(totals), 16), np.float32)
        self._of_noise = _variances(self.average(noise / noise.std(axis=0).clip(1e-9)))

    def average(self, values: Singles) -> Singles:
        near = self._walk @ values
        return np.asarray((near + self._walk @ near) / 2)

    def agreement(self, variances: Any, components: Any = 1) -> Any:
        """For values of variance 1 whose averages have these `variances`, the share beyond any chance."""
        by_chance = self._of_noise.mean() + 3 * self._of_noise.std() / np.sqrt(components)
        return np.maximum(0, variances - by_chance) / np.maximum(variances, 1e-30)


def _variances(values: Singles) -> NDArray[np.float64]:
    return np.asarray(values.var(axis=0, dtype=np.float64))


def _standardised(values: Singles) -> Singles:
    """Centred, with a total variance of 1, or less where a few rows would be far more uncertain than others.

    Many components keep only their direction, as words do: the length says how typical a row is.
    """
    if values.shape[1] > _COMPONENTS // 2:
        values = values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-20)
    values = values - values.mean(axis=0, dtype=np.float64).astype(np.float32)
    squares = np.einsum("ij,ij->i", values, values)
    return values / np.float32(max(squares.mean(), squares.max() / 25, 1e-12) ** 0.5)


def _sample(n: int) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(0).choice(n, min(n, _SAMPLE), replace=False))


def _ranked(column: Numbers) -> Numbers:
    """With quantiles for values, since attributes such as incomes and counts have long tails."""
    counts = np.bincount(column.codes, minlength=len(column.levels))
    ranks = np.round(_QUANTILES * (np.cumsum(counts) - counts / 2) / len(column.codes))
    levels, merged = np.unique(np.where(np.isnan(column.levels), np.nan, ranks), return_inverse=True)
    return Numbers(column.name, merged.astype(np.int32)[column.codes], levels + 1000)  # no log scale


def _encoded(column: Column) -> Iterator[_Attribute]:
    for variable in (_ranked(column) if isinstance(column, Numbers) else column).variables():
        blocks = [block.values * np.float32(block.weight**0.5) for block in variable.blocks]
        count = _WAVES if variable.ordered else _COMPONENTS
        # Every level takes part, so that a rare one is not lost with the sample.
        rare = np.arange(variable.n_levels if variable.n_levels <= _QUANTILES else 0)
        rows = np.concatenate([rare, variable.codes[_sample(len(variable.codes))]])
        components = principal_components(sparse.hstack(blocks, format="csr"), count, rows)
        yield _Attribute(variable.name, components, variable.codes)


def _words(counts: Any) -> Singles:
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
    return principal_components(tf_idf(counts[:, np.sort(common)]), _COMPONENTS, _sample(counts.shape[0]))


def _pooled(matrix: Any, neighbourhood: _Neighbourhood) -> Singles:
    """Many numbers in any units. Those that neighbours share count for more, or noise would drown them."""
    rows = np.empty(matrix.shape, np.float32)
    for start in range(0, matrix.shape[1], 16):
        part = np.ma.masked_invalid(_dense(matrix[:, start : start + 16]))
        part = part / np.abs(part).max(axis=0)  # so that squares cannot overflow
        scores = ((part - part.mean(axis=0)) / part.std(axis=0).clip(1e-12)).filled(0).astype(np.float32)
        agreement = neighbourhood.agreement(_variances(neighbourhood.average(scores)))
        rows[:, start : start + 16] = scores.clip(-4, 4) * np.sqrt(0.1 + agreement)
    return principal_components(rows, _COMPONENTS, _sample(len(rows)))


def _dense(matrix: Any) -> NDArray[np.float64]:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def filled_columns(matrix: Any) -> NDArray[np.intp]:
    """Those that are numbers in their own right. In a wide matrix, columns that are mostly 0 are counts."""
    if matrix.shape[1] <= MOST_APART:
        return np.arange(matrix.shape[1])
    if sparse.issparse(matrix):
        used, counts = np.unique(matrix.indices, return_counts=True)
        return used[2 * counts > matrix.shape[0]]
    return np.flatnonzero(2 * np.count_nonzero(matrix, axis=0) > len(matrix))


def _attributes(
    columns: Sequence[Column], numbers: Any, counts: Any, neighbourhood: _Neighbourhood
) -> list[_Attribute]:
    columns = sorted(columns, key=lambda column: column.name)  # so that their order plays no part
    attributes = [attribute for column in columns for attribute in _encoded(column)]
    narrow = [attribute for attribute in attributes if 0 < attribute.components.shape[1] <= _WAVES]
    if len(attributes) > MOST_APART and narrow:
        pooled = _pooled(np.hstack([attribute.rows(1) for attribute in narrow]), neighbourhood)
        attributes = [attribute for attribute in attributes if attribute.components.shape[1] > _WAVES]
        attributes.append(_Attribute("small columns", pooled))
    if numbers is not None:
        attributes.append(_Attribute("numbers", _pooled(numbers, neighbourhood)))
    if counts is not None:
        attributes.append(_Attribute("counts", _words(counts)))
    return [attribute for attribute in attributes if attribute.components.shape[1]]


def attribute_columns(
    adjacency: sparse.csr_array, columns: Sequence[Column], numbers: Any = None, counts: Any = None
) -> AttributeColumns:
    """Of typed `columns`, a wide matrix of `numbers`, and one of `counts`, each with a row for each node."""
    neighbourhood = _Neighbourhood(adjacency)
    attributes = _attributes(columns, numbers, counts, neighbourhood)
    own, nearby = [], []
    for attribute in attributes:
        own.append(_variances(rows := attribute.rows()))
        nearby.append(_variances(neighbourhood.average(rows)))
    sizes = np.array([len(part) for part in own])
    ratios = [b.sum() / a.sum() for a, b in zip(own, nearby, strict=True)]
    agreement = neighbourhood.agreement(np.array(ratios), [part.sum() / part.max() for part in own])
    variances = np.outer(_OF_ALL, sizes / sizes.sum())
    variances += np.outer(_OF_AGREEING, agreement / max(agreement.sum(), 0.7))
    widths = _widths([*own, *nearby], variances.ravel()).reshape(2, -1)

    kept = np.argwhere(widths.T > 0).tolist()
    groups = np.repeat(np.arange(len(kept), dtype=np.int32), [widths[near, at] for at, near in kept])
    matrix = np.empty((adjacency.shape[0], len(groups)), np.float32)
    for group, (at, near) in enumerate(kept):
        rows, start = attributes[at].rows(widths[near, at]), groups.searchsorted(group)
        matrix[:, start : start + rows.shape[1]] = (
            _standardised(neighbourhood.average(rows)) if near else rows
        )
    names = tuple(attributes[at].name + " nearby" * near for at, near in kept)
    return AttributeColumns(matrix, groups, variances.T[widths.T > 0], names)


def _widths(variances: list[NDArray[np.float64]], weights: NDArray[np.float64]) -> NDArray[np.intp]:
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
    best = np.argsort(-joined, kind="stable")[: min(max(_WIDTH, len(worths) // 2), (joined > 0).sum())]
    return np.bincount(np.repeat(np.arange(len(worths)), list(map(len, worths)))[best], minlength=len(worths))
