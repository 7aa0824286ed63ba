"""Low-rank factors of a ratings matrix: by least squares if absent entries are unknown, else by the SVD."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from sparsebandit import checks, progress
from sparsebandit.errors import InputError, LimitError
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.threads import split

Floats = NDArray[np.float64]

_RIDGE = 0.05  # times a row's count of ratings, in units of the ratings' deviation
_SWEEPS = 25
_POWER_STEPS, _SPARE_COLUMNS = 4, 10
_HIGHEST_RANK = 100


def complete(matrix: sparse.csr_array, rank: int, seed: int) -> tuple[float, Floats, Floats]:
    """Fit each stored `matrix[u, i]`, a 0 too, as `origin + users[u] @ items[i]`, and give those three."""
    rank = _checked_rank(rank)
    if matrix.nnz == 0 or np.ptp(matrix.data) == 0:
        raise InputError(
            "the ratings to complete are all the same. Give ratings that tell items apart, or pass "
            "`missing_reward=0` if they are clicks or purchases."
        )
    scale = float(matrix.data.std())
    # An origin below the mean lets the first factor carry how well an item is liked by everyone.
    origin = float(matrix.data.mean()) - scale
    by_user = sparse.csr_array(((matrix.data - origin) / scale, matrix.indices, matrix.indptr), matrix.shape)
    by_item = by_user.T.tocsr()
    items = np.random.default_rng(checks.whole_number("seed", seed)).normal(0, 0.1, (matrix.shape[1], rank))
    items[:, 0] = 1
    with progress.bar("Completing ratings", _SWEEPS, unit="sweep") as bar:
        for _ in range(_SWEEPS):
            users = _ridge_factors(by_user, items)
            items = _ridge_factors(by_item, users)
            bar.update()
    return origin, users * scale, items


def leading_vectors(matrix: sparse.csr_array, rank: int, seed: int = 0) -> tuple[NDArray[Any], NDArray[Any]]:
    """The `rank` leading right singular vectors, as columns, and their values, by subspace iteration."""
    shape = matrix.shape[1], min(rank + _SPARE_COLUMNS, matrix.shape[1]) if rank else 0
    vectors = np.random.default_rng(seed).standard_normal(shape, matrix.dtype)
    for _ in range(_POWER_STEPS):
        vectors = linalg.qr(matrix.T @ (matrix @ vectors), mode="economic", check_finite=False)[0]
    images = matrix @ vectors
    squares, turn = np.linalg.eigh(images.T @ images)
    values = np.sqrt(np.maximum(squares[::-1][:rank], 0))
    return vectors @ turn[:, ::-1][:, :rank] * (values > 1e-3 * values[:1]), values


def implicit_factors(matrix: sparse.csr_array, missing: float, rank: int, seed: int) -> Floats:
    """Each item's direction among the leading singular vectors, if entries not stored are `missing`."""
    rank, values = min(_checked_rank(rank), *matrix.shape), matrix.data - missing
    if not values.any():
        raise InputError(f"every rating equals the missing reward, {missing:g}. Give some that differ.")
    shifted = sparse.csr_array((values / np.abs(values).max(), matrix.indices, matrix.indptr), matrix.shape)
    # Otherwise the few users who chose the most would decide the factors.
    shifted = sparse.diags_array(np.maximum(np.diff(matrix.indptr), 1) ** -0.5) @ shifted
    items = np.multiply(*leading_vectors(shifted, rank, checks.whole_number("seed", seed)))
    return items / np.maximum(np.linalg.norm(items, axis=1, keepdims=True), 1e-300)


def _checked_rank(rank: int) -> int:
    if checks.whole_number("rank", rank, 1) > _HIGHEST_RANK:
        raise LimitError(f"a rank of {rank:,} is over the limit of {_HIGHEST_RANK}. Try 10.")
    return int(rank)


def _ridge_factors(matrix: sparse.csr_array, others: Floats) -> Floats:
    """Each row's ridge regression on the factors of the columns that it has rated."""
    rank = others.shape[1]
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    factors = np.empty((matrix.shape[0], rank))
    block = 2_000_000 // rank**2
    for start in range(0, len(factors), block):
        part = indptr[start : start + block + 1]
        ridges = _RIDGE * np.maximum(np.diff(part), 1)
        grams, sums = ridges[:, None, None] * np.eye(rank), np.zeros((len(ridges), rank))
        split(_normal_equations, len(ridges), part, indices, matrix.data, others, grams, sums, grain=100)
        factors[start : start + block] = np.linalg.solve(grams, sums[:, :, None])[:, :, 0]
    return factors


@kernel
def _normal_equations(
    start: int,
    stop: int,
    indptr: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: Floats,
    others: Floats,
    grams: Floats,
    sums: Floats,
) -> None:
    """Add each sparse row's Σ f f' to `grams` and Σ value f to `sums`, where f is a row of `others`."""
    rank = others.shape[1]
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            factor = others[indices[entry]]
            for i in range(rank):
                weight = factor[i]
                sums[row, i] += values[entry] * weight
                for j in range(rank):
                    grams[row, i, j] += weight * factor[j]
