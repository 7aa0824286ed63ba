"""The sparse item-to-item part: a ridge regression of each item on the items that go with it.

It is EASE (Steck 2019) with most of the weights held at zero. Conjugate gradients solve it from the log
itself, so the items' Gram matrix is never formed.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.bandit.core import Rows, Values
from sparsebandit.kernels.runtime.compiler import kernel, strict_kernel
from sparsebandit.population.reward_log import Numbers

Singles = NDArray[np.float32]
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
