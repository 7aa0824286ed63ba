"""A table's features: the main effects of its variables, then their interactions as far as size allows.

The kernel that is aimed at is the product over variables of 1 + (the variable's own kernel). Multiplied out,
it is a sum of terms, each a product of blocks of distinct variables. The terms with the most prior variance
for their size are kept, and the model learns each variable's weight in them.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsebandit.build.columns.column import Block, Variable
from sparsebandit.errors import LimitError
from sparsebandit.graph.node_features import GroupedFeatures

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
