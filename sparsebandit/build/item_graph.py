"""Low-rank factors of ratings, the graph of items that they give, and users simulated from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from sparsebandit import checks, progress
from sparsebandit.build.points import nearest_graph
from sparsebandit.build.ratings import Ratings
from sparsebandit.errors import InputError, LimitError
from sparsebandit.graph import Graph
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


def _checked(ratings: Ratings) -> Ratings:
    if not isinstance(ratings, Ratings):
        raise InputError(f"expected Ratings, not a {type(ratings).__name__}. Call read_ratings(path) first.")
    return ratings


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


def item_graph(
    ratings: Ratings,
    *,
    min_ratings: int = 1,
    rank: int = 10,
    neighbours: int = 10,
    seed: int = 0,
    missing_reward: float | None = None,
) -> Graph:
    """Complete the ratings at `rank`, and join each item to the `neighbours` with the nearest factors.

    - `ratings`: from `read_ratings`.
    - `rank`: the factors for each item, at most 100. `seed` fixes their start.
    - `min_ratings`: items with fewer are left out.
    - `missing_reward`: for a log of clicks or purchases, the rating of every pair that it lacks, such as 0.
      Items that the same users chose are then joined. It is 0 by default if the log has no ratings.

    Raises `InputError` if fewer than two items are left, or if all ratings are the same.

    ```python
    graph = sb.item_graph(sb.read_ratings("ratings.csv"), min_ratings=5)
    ```
    """
    kept = _checked(ratings).filter_items(min_ratings)
    if missing_reward is None and ratings.are_clicks:
        missing_reward = 0.0
    if missing_reward is None:
        factors = complete(kept.matrix, rank, seed)[2]
    else:
        (missing,) = checks.finite_array("missing_reward", np.array([missing_reward]))
        factors = implicit_factors(kept.matrix, missing, rank, seed)
    return nearest_graph(factors, kept.items, neighbours=neighbours, seed=seed)


@dataclass(frozen=True, eq=False)
class SimulatedUsers:
    """What `simulate_users` returns, and describes."""

    graph: Graph
    users: NDArray[Any]
    rewards: NDArray[np.float64]
    item_means: NDArray[np.float64]

    def __repr__(self) -> str:
        return f"<SimulatedUsers: {len(self.users):,} users on {self.graph.n_nodes:,} items>"


def simulate_users(
    ratings: Ratings,
    *,
    users: int = 50,
    min_ratings: int = 100,
    rank: int = 10,
    neighbours: int = 10,
    seed: int = 0,
) -> SimulatedUsers:
    """Make users with a known reward for every item, and a graph that has not seen their ratings.

    The users of `ratings` are split in two at random, by `seed`. One half makes the graph, with `rank` and
    `neighbours` as in `item_graph`. The completed ratings of `users` from the other half are the rewards,
    less the first half's mean rating. Items need `min_ratings` in all, and a rating from each half.

    The result has the `graph`, the `users`, their `rewards` of shape (users, items), and `item_means`: each
    item's mean rating in the graph's half, on the same scale, for use as a prior mean.

    Raises `InputError` for more than half of the users, or if fewer than two items are left.

    ```python
    people = sb.simulate_users(sb.read_ratings("ratings.csv"), users=5, min_ratings=5)
    world = sb.Environment(people.graph, people.rewards[0])
    ```
    """
    kept = _checked(ratings).filter_items(min_ratings)
    if ratings.are_clicks:
        raise InputError("the log has no ratings to simulate users from. Choose them with `rating_column=`.")
    half = len(kept.users) // 2
    if checks.whole_number("users", users, 1) > half:
        raise InputError(
            f"only half of the {len(kept.users):,} users can be simulated, since the others make the graph. "
            f"Ask for at most {half:,}, not {users:,}."
        )
    order = np.random.default_rng(checks.whole_number("seed", seed)).permutation(len(kept.users))
    simulated, training = kept.matrix[order[:half]], kept.matrix[order[half:]]
    items = np.intersect1d(simulated.indices, training.indices)
    if len(items) < 2:
        raise InputError("the two halves of the users share fewer than two items. Give more ratings.")
    simulated, training = simulated[:, items], training[:, items]
    seen = Ratings(kept.users[order[half:]], kept.items[items], training)
    graph = item_graph(seen, rank=rank, neighbours=neighbours, seed=seed)
    origin, user_factors, item_factors = complete(simulated, rank, seed)
    # A user with no rating of these items has no taste to simulate.
    chosen = np.argsort(np.diff(simulated.indptr) == 0, kind="stable")[:users]
    mean = training.data.mean()
    item_means = np.bincount(training.indices, training.data) / np.bincount(training.indices)
    rewards = origin - mean + user_factors[chosen] @ item_factors.T
    return SimulatedUsers(graph, kept.users[order[chosen]], rewards, item_means - mean)
