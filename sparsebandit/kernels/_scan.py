"""The compiled loops behind the public kernels, each with the caller that checks it. Sums are float64."""

from typing import Any

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.kernels import _checks, cholesky
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.simd import prefetch
from sparsebandit.kernels.runtime.threads import split

Floats = NDArray[np.float64]

_AHEAD = 8


@kernel
def assign(target: NDArray[Any], source: NDArray[Any]) -> None:
    """`target[:] = source`, which numba takes seconds to compile."""
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@kernel
def is_posterior(state: Floats) -> bool:
    sound = len(state) > 0 and state.shape[1] == len(state) + 1
    for i in range(len(state) if sound else 0):
        for j in range(len(state) + 1):
            sound &= np.isfinite(state[i, j]) & ((j >= i) | (state[i, j] == 0))
        sound &= state[i, i] > 0
    return sound


@_checks.jitable
def dimension(posterior: Floats) -> int:
    if not is_posterior(posterior):
        raise InputError(
            "posterior must be as new_posterior makes it: of shape (d, d + 1), finite, positive on its "
            "diagonal and 0 below it. Transpose a lower Cholesky factor."
        )
    return len(posterior)


@kernel
def _best_row(
    start: int,
    stop: int,
    features: NDArray[np.floating],
    among: NDArray[np.int64],
    theta: Floats,
    exploration: float,
    variances: Floats,
    direction: Floats,
    closed: NDArray[np.bool_],
) -> tuple[int, float]:
    """The first row with the largest score and that score, or the first whose score is not finite and NaN.

    It reads `among[start:stop]`, or those rows themselves if `among` is empty. The last three arrays
    may be empty too. With a direction, each row read has its variance lowered.
    """
    best, top = -1, -np.inf
    for i in range(start, stop):
        row = among[i] if len(among) else i
        prefetch(features, among[min(i + _AHEAD, stop - 1)] if len(among) else i + _AHEAD)
        score = along = 0.0
        if len(direction):
            for j in range(len(theta)):
                score += features[row, j] * theta[j]
                along += features[row, j] * direction[j]
            variances[row] = max(variances[row] - along * along, 0.0)
        else:
            for j in range(len(theta)):
                score += features[row, j] * theta[j]
        if len(variances):
            score += exploration * np.sqrt(variances[row])
        if not np.isfinite(score):
            return row, np.nan
        if score > top and not (len(closed) and closed[row]):
            best, top = row, score
    return best, top


def _best_rows(count: int, features: Any, *arguments: Any) -> list[tuple[int, float]]:
    """The result of each thread."""
    return split(_best_row, count, features, *arguments, grain=1 + 500_000 // features.shape[1])


@overload(_best_rows, strict=False)
def _on_one_thread(count: Any, features: Any, *arguments: Any) -> Any:
    return lambda count, features, *arguments: [_best_row(np.int64(0), count, features, *arguments)]


@_checks.jitable
def best(features: Any, rows: Any, theta: Any, weight: float, variances: Any, update: Any) -> Any:
    _checks.shape("features", features, features.shape)
    theta, count = _checks.finite("theta", theta, features.shape[1]), len(rows) or len(features)
    winner = -1, -np.inf
    for found in _best_rows(count, features, rows, theta, weight, variances, update, np.empty(0, np.bool_)):
        if np.isnan(found[1]):
            advice = "Check the features of row {}, and its variance if given."
            _checks.refuse("a row has no finite score.", advice, found[0])
        winner = found if found[1] > winner[1] else winner
    return winner


@kernel
def _play(
    features: Any, state: Floats, means: Floats, noise: Floats, normals: Floats, weight: float, closed: Any
) -> tuple[NDArray[np.int64], Floats]:
    """The rows and rewards of Thompson sampling, or of upper bounds if `normals` is empty.

    `closed` is empty if rows may repeat. It stops early at a score that is not finite.
    """
    count, d = features.shape
    rows, rewards = np.empty(len(noise), np.int64), np.empty(len(noise))
    vector, update = np.empty(d), np.zeros(0 if len(normals) else d)
    variances = np.empty(0 if len(normals) else count)
    for row in range(len(variances)):
        for j in range(d):
            vector[j] = features[row, j]
        variances[row] = cholesky.forward(state, vector)
    for step in range(len(noise)):
        theta = cholesky.draw(state, state, normals[step], weight) if len(normals) else cholesky.mean(state)
        row, top = _best_row(np.int64(0), count, features, rows[:0], theta, weight, variances, update, closed)
        if not np.isfinite(top):
            return rows[:step], rewards[:step]
        rows[step], rewards[step] = row, means[row] + noise[step]
        for j in range(d):
            vector[j] = features[row, j]
        if len(update):
            cholesky.narrowing(state, vector, update)
        cholesky.rotate_in(state, vector, rewards[step])
        if len(closed):
            closed[row] = True
    return rows, rewards


@_checks.jitable
def play(
    features: Any, posterior: Any, means: Any, noise: Any, normals: Any, weight: float, closed: Any
) -> Any:
    if features.shape[1] != dimension(posterior):
        raise InputError("posterior must have shape (d, d + 1), where d is the number of features.")
    values, errors = _checks.finite("means", means, len(features)), _checks.finite("noise", noise, len(noise))
    marks = _checks.closed(closed, len(features), len(noise))
    state, used = posterior.copy(), marks.copy()  # so that a failure changes nothing
    rows, rewards = _play(features, state, values, errors, normals, weight, used)
    if len(rows) < len(noise) or not is_posterior(state):
        raise InputError("a score or the posterior is not finite. Check the features, or scale them down.")
    assign(posterior, state)
    assign(marks, used)
    return rows, rewards
