"""How tastes vary together: low-rank factors and sparse links, with weights learned on held-out rewards.

It is EASE (Steck 2019) with most of the weights held at zero. Conjugate gradients solve it from the log
itself, so the items' Gram matrix is never formed.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsebandit.bandit import Rows, Singles, Values
from sparsebandit.build.item_graph import leading_vectors
from sparsebandit.kernels.runtime.compiler import kernel, strict_kernel
from sparsebandit.population.reward_log import Numbers

Lists = tuple[Rows, Numbers, Singles]
"""A CSR matrix's `indptr`, `indices` and `data`."""

_MOST_LINKS = 150  # from one item
_LINKS_PER_USER = 10  # of that item, so that there are never many more links than rewards
_LONGEST_LIST = 500  # a longer one is sampled in the search for links, whose time goes by its square
RIDGE = 120.0  # in users
_STEPS = 3  # more of them change no list


def lists_of(matrix: sparse.csr_array) -> Lists:
    """In the one set of types for which the kernels are compiled."""
    arrays = zip((matrix.indptr, matrix.indices, matrix.data), (np.int64, np.int32, np.float32), strict=True)
    return tuple(array.astype(kind, copy=False) for array, kind in arrays)


@strict_kernel
def _better(score: float, row: int, other_score: float, other_row: int) -> bool:
    return score > other_score or (score == other_score and row < other_row)


@strict_kernel
def offer(scores: Values, rows: Rows, score: float, row: int) -> None:
    """To a heap of the best so far. On top is the least score, and of equal scores the last row."""
    if not _better(score, row, scores[0], rows[0]):
        return
    parent = 0
    while 2 * parent + 1 < len(scores):
        left, right = 2 * parent + 1, min(2 * parent + 2, len(scores) - 1)
        child = right if _better(scores[left], rows[left], scores[right], rows[right]) else left
        if not _better(score, row, scores[child], rows[child]):
            break
        scores[parent], rows[parent] = scores[child], rows[child]
        parent = child
    scores[parent], rows[parent] = score, row


@kernel
def _strongest(by_user: Lists, by_item: Lists, scales: Values, starts: Rows, targets: Rows) -> None:
    """Fill each item's places in `targets`, which hold -1, with the items that are most alike by cosine."""
    (user_starts, items, values), (item_starts, users, shares) = by_user, by_item
    sums, met, order = np.zeros(len(scales)), np.full(len(scales), -1), np.empty(len(scales), np.int64)
    for item in range(len(scales)):
        count, met[item] = 0, item
        for entry in range(item_starts[item], item_starts[item + 1]):
            first, stop = user_starts[users[entry]], user_starts[users[entry] + 1]
            step = 1 + (stop - first) // _LONGEST_LIST
            for place in range(first + item % step, stop, step):
                other = items[place]
                if met[other] != item:
                    met[other], sums[other], order[count] = item, 0.0, other
                    count += 1
                sums[other] += step * shares[entry] * values[place]
        best = targets[starts[item] : starts[item + 1]]
        scores = np.zeros(len(best))
        for other in order[:count]:
            score = abs(sums[other]) * scales[other]
            if score > scores[0]:
                offer(scores, best, score, other)


@kernel
def _products(by_user: Lists, links: Lists, of_links: bool) -> Singles:
    """X'X B at the places of the links B, or else X'X."""
    (user_starts, items, values), (starts, targets, weights) = by_user, links
    result, sums = np.zeros(len(weights), np.float32), np.zeros(len(starts) - 1, np.float32)
    for user in range(len(user_starts) - 1):
        entries = range(user_starts[user], user_starts[user + 1])
        for entry in entries:
            item, value = items[entry], values[entry]
            if not of_links:
                sums[item] = value
                continue
            for link in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                sums[np.uint32(targets[link])] += value * weights[link]
        for entry in entries:
            item, value = items[entry], values[entry]
            for link in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                result[link] += value * sums[np.uint32(targets[link])]
        for entry in entries:
            item = items[entry]
            sums[item] = 0.0
            for link in range(np.uint64(starts[item]), np.uint64(starts[item + of_links])):
                sums[np.uint32(targets[link])] = 0.0
    return result


def fit_links(matrix: sparse.csr_array) -> sparse.csr_array:
    """B, of shape (items, items), such that `matrix @ B` is near `matrix`, with no item linked to itself."""
    n_items, by_user = matrix.shape[1], lists_of(matrix)
    counts = np.bincount(matrix.indices, minlength=n_items)
    squares = np.bincount(matrix.indices, np.square(matrix.data), n_items)
    # In units of a typical entry, as if the entries were ones.
    typical = float(np.square(np.square(matrix.data)).sum() / max(squares.sum(), 1e-30))
    starts = np.append(0, np.cumsum(np.minimum(_LINKS_PER_USER * counts, min(_MOST_LINKS, n_items))))
    found = np.full(starts[-1], -1)
    _strongest(by_user, lists_of(matrix.T.tocsr()), (squares + typical + 1e-30) ** -0.5, starts, found)
    links = sparse.csr_array((found >= 0, np.maximum(found, 0), starts), (n_items, n_items))
    del found
    links.eliminate_zeros()
    links.sort_indices()  # so that the passes below walk memory in order
    starts, targets, _ = lists_of(links)

    def by_target(first: Singles, second: Singles) -> Singles:
        return np.bincount(targets, first * second, n_items).astype(np.float32) + np.float32(1e-30)

    # Each item's regression is a system of its own, with its own step lengths.
    ridge = np.float32(RIDGE * typical)
    scaling = np.repeat((1 / (squares + ridge + 1e-30)).astype(np.float32), np.diff(starts))
    weights = np.zeros(len(targets), np.float32)
    residual = _products(by_user, (starts, targets, weights), False)
    direction = scaling * residual
    size = by_target(residual, direction)
    for _ in range(_STEPS):
        product = _products(by_user, (starts, targets, direction), True) + ridge * direction
        lengths = (size / by_target(direction, product))[targets]
        weights += lengths * direction
        residual -= lengths * product
        last, size = size, by_target(residual, scaling * residual)
        direction = scaling * residual + (size / last)[targets] * direction
    return sparse.csr_array((weights, targets, starts), (n_items, n_items))


RANK = 48
_TYPICAL_USER = 0.4  # no user weighs more in the factors than the one at this quantile of rewards
_BANDS = np.array([1, 8, 24])  # factors between these share one learned weight
_LENGTH_POWER = 0.5  # a user counts by their number of rewards to the minus this
_PRIOR_COUNT = 20.0  # added to an item's users before dividing by them
_EMPHASIS = 1.1, 0.7  # of the first and the last factor, for a newcomer: the last are partly noise
_HELD_SHARE = 0.2
_MOST_HELD = 20_000  # rewards, which is plenty for a dozen weights
_NEGLIGIBLE = 0.03  # if a smaller share is held out, it is not worth a second fit to put it back
_PRIOR_HELD = 3.0  # what the guess at the weights is worth, in held-out rewards
_GUESS = np.array([0.3] * 4 + [0.5, 0.7])  # of the bands, popularity and the links


class Tastes(NamedTuple):
    factors: Singles
    """Of shape (items, rank): each item's sum of value times taste, over its users."""
    links: sparse.csr_array
    known: Singles | None = None
    """Of shape (users, rank + 2), if the rewards are implicit: what a user's row of the matrix says to
    multiply an item's mean factors, its popularity and the links from that row by."""


class _Parts(NamedTuple):
    users: Singles
    """Their tastes, with mean 0 and covariance I."""
    items: Singles
    """The covariance of each item's value with the tastes."""
    links: sparse.csr_array


def _fit(matrix: sparse.csr_array, user_weights: Values, rank: int) -> _Parts:
    """Tastes are along the leading singular vectors, once each item is scaled by its number of users."""
    lengths = np.maximum(np.diff(matrix.indptr), 1.0)
    evened = lengths**-_LENGTH_POWER
    evened *= user_weights * lengths.sum() / (evened @ lengths)
    weighted = (sparse.diags_array(np.sqrt(evened)) @ matrix).astype(np.float32)
    squares = np.bincount(weighted.indices, np.square(weighted.data), matrix.shape[1])
    typical = np.square(matrix.data).sum() / max(matrix.nnz, 1)
    scaling = sparse.diags_array(((squares + _PRIOR_COUNT * typical + 1e-30) ** -0.5).astype(np.float32))
    users = matrix @ (scaling @ leading_vectors(weighted @ scaling, rank)[0])
    shares = user_weights * np.minimum(np.quantile(lengths, _TYPICAL_USER) / lengths, 1.0)
    shares = (shares / shares.sum()).astype(np.float32)
    users -= shares @ users
    covariance = (users.T * shares @ users).astype(np.float64)
    covariance += (1e-4 * covariance.trace() / max(rank, 1) + 1e-12) * np.eye(rank)
    users = users @ np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
    return _Parts(users, matrix.T @ (shares[:, None] * users), fit_links(weighted))


def _bands(rank: int) -> Values:
    """Of shape (rank, bands), with a 1 in each row."""
    return np.eye(len(_BANDS) + 1)[_BANDS.searchsorted(np.arange(rank), "right")]


def _by_length(matrix: sparse.csr_array) -> Values:
    """Of shape (users, 2). A learned weight is a mix of these, so that short rows get their own."""
    return np.column_stack([np.ones(matrix.shape[0]), (np.diff(matrix.indptr) + 1.0) ** -0.5])


def _only(matrix: sparse.csr_array, kept: np.ndarray) -> sparse.csr_array:
    result = sparse.csr_array((matrix.data * kept, matrix.indices, matrix.indptr), matrix.shape, copy=True)
    result.eliminate_zeros()
    return result


def _held_users(matrix: sparse.csr_array, most_entries: float) -> np.ndarray:
    """A fixed random choice of users."""
    order = np.random.default_rng(0).permutation(matrix.shape[0])
    return np.sort(order[np.cumsum(np.diff(matrix.indptr)[order]) <= most_entries])


def implicit_tastes(matrix: sparse.csr_array, user_weights: Values) -> Tastes:
    """For a matrix of users by items in which an absent entry is a zero."""
    rank = min(RANK, matrix.shape[0] // 2, matrix.shape[1] // 2)
    users = _held_users(matrix, _MOST_HELD / _HELD_SHARE)
    held = np.repeat(np.isin(np.arange(matrix.shape[0]), users), np.diff(matrix.indptr))
    held &= np.random.default_rng(1).random(matrix.nnz) < _HELD_SHARE
    rest = _only(matrix, ~held)
    parts = _fit(rest, user_weights, rank)
    popularity = user_weights @ rest / user_weights.sum() * matrix.nnz / max(rest.nnz, 1)
    held_out = parts._replace(users=parts.users[users])
    weights = _blend(held_out, popularity, rest[users], _only(matrix, held)[users], user_weights[users])
    if held.sum() > _NEGLIGIBLE * matrix.nnz:
        parts = _fit(matrix, user_weights, rank)
    by_factor = np.hstack([weights[:, :-2] @ _bands(rank).T, weights[:, -2:]])
    known = (_by_length(matrix) @ by_factor).astype(np.float32)
    emphasis = np.linspace(*_EMPHASIS, rank, dtype=np.float32)
    known[:, :rank] *= parts.users / emphasis
    return Tastes(parts.items * emphasis * np.float32(user_weights.sum()), parts.links, known)


def _blend(
    parts: _Parts, popularity: Values, known: sparse.csr_array, held: sparse.csr_array, user_weights: Values
) -> Values:
    """The weights of the bands, popularity and the links that best predict `held` from `known`, by least
    squares over all the pairs that are not known. Sums over the items stand in for those many pairs."""
    by_length, rank = _by_length(known), parts.items.shape[1]
    counted = user_weights * by_length[:, 1] ** 2
    groups = sparse.block_diag([_bands(rank), np.ones((1, 1))]).toarray()
    columns = np.column_stack([parts.items, popularity])
    tastes = np.column_stack([parts.users, by_length[:, 0]])
    linked = known @ parts.links
    linked.sort_indices()

    size = groups.shape[1] + 1
    products, grouped = np.empty((len(tastes), size, size)), tastes[:, :, None] * groups
    products[:, :-1, :-1] = grouped.transpose(0, 2, 1) @ (columns.T @ columns @ grouped)
    products[:, -1, :-1] = products[:, :-1, -1] = ((linked @ columns) * tastes) @ groups
    products[:, -1, -1] = linked.power(2).sum(axis=1)
    gram = np.einsum("u,ua,ub,uij->aibj", counted, by_length, by_length, products).reshape(2 * size, -1)

    def at(pairs: sparse.csr_array) -> tuple[Values, Values]:
        """The predictors at these pairs, and the pairs' weights."""
        users, items = pairs.tocoo().coords
        near = linked[users, items] if len(users) else np.empty(0)
        plain = np.column_stack([(tastes[users] * columns[items]) @ groups, near])
        return np.hstack([plain, by_length[users, 1:] * plain]), counted[users]

    predictors, counts = at(known)
    gram -= predictors.T * counts @ predictors
    predictors, counts = at(held)
    right = predictors.T @ (counts * held.data) * (1 - _HELD_SHARE) / _HELD_SHARE
    ridge = np.abs(gram.diagonal()) * (1e-4 + _PRIOR_HELD / (held.nnz + 1)) + 1e-12
    return np.linalg.solve(gram + np.diag(ridge), right + ridge * np.pad(_GUESS, (0, size))).reshape(2, size)


def observed_tastes(residuals: sparse.csr_array, user_weights: Values, evidence: Values) -> Tastes:
    """For a matrix in which an absent entry is unknown. `evidence` is what an item's sums get divided by.

    Each band is scaled to the covariances of pairs of rewards of held-out users, less a standard error, so
    that factors which only fit noise drop out.
    """
    rank = min(RANK, int(residuals.nnz**0.5) // 6, residuals.shape[0] // 4, residuals.shape[1] // 2)
    if residuals.nnz == 0:
        return Tastes(np.empty((len(evidence), 0), np.float32), sparse.csr_array((len(evidence),) * 2))
    users = _held_users(residuals, min(_HELD_SHARE * residuals.nnz, _MOST_HELD))
    others = user_weights.copy()
    others[users] *= 1e-9
    parts, held, bands = _fit(residuals, others, rank), residuals[users], _bands(rank)
    factors = parts.items / evidence[:, None]
    tried = sparse.csr_array((np.ones(held.nnz), held.indices, held.indptr), held.shape)
    agreements = (np.square(held @ factors) - held.power(2) @ factors**2) @ bands
    sizes = (np.square(tried @ factors**2) - tried @ factors**4) @ bands
    counted = user_weights[users] / np.maximum(np.diff(held.indptr), 1)
    variances = (counted @ agreements - np.sqrt(counted**2 @ agreements**2)) / (counted @ sizes + 1e-30)
    if (variances > 0).any() and held.nnz > _NEGLIGIBLE * residuals.nnz:
        parts = _fit(residuals, user_weights, rank)
    scales = np.sqrt(bands @ np.maximum(variances, 0.0)).astype(np.float32)
    return Tastes((parts.items * scales)[:, scales > 0], parts.links)
