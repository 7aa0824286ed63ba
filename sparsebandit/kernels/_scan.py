"""The pass over all rows behind the public kernels, and their loop of many steps. All sums are float64."""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels.posterior import cholesky
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.kernels.runtime.simd import prefetch

Floats = NDArray[np.float64]

_AHEAD = 8


@kernel
def best_row(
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


@kernel
def play(
    features: NDArray[np.floating],
    posterior: Floats,
    means: Floats,
    noise: Floats,
    normals: Floats,
    exploration: float,
    closed: NDArray[np.bool_],
) -> tuple[NDArray[np.int64], Floats]:
    """The rows and rewards of Thompson sampling, or of upper bounds if `normals` is empty.

    `closed` is empty if rows may repeat. If a score or the posterior is not finite, fewer steps than asked
    for are returned, and `posterior` and `closed` are left as they were.
    """
    count, d = features.shape
    rows, rewards = np.empty(len(noise), np.int64), np.empty(len(noise))
    state, used, every_row = posterior.copy(), closed.copy(), rows[:0]
    vector, direction = np.empty(d), np.zeros(0 if len(normals) else d)
    variances = np.empty(0 if len(normals) else count)
    for row in range(len(variances)):
        for j in range(d):
            vector[j] = features[row, j]
        variances[row] = cholesky.forward(state, vector)
    for step in range(len(noise)):
        theta = (
            cholesky.draw(state, state, normals[step], exploration) if len(normals) else cholesky.mean(state)
        )
        row, score = best_row(
            np.int64(0), count, features, every_row, theta, exploration, variances, direction, used
        )
        if not np.isfinite(score):
            return rows[:step], rewards[:step]
        rows[step], rewards[step] = row, means[row] + noise[step]
        for j in range(d):
            vector[j] = features[row, j]
        if len(direction):
            cholesky.narrowing(state, vector, direction)
        cholesky.rotate_in(state, vector, rewards[step])
        if len(used):
            used[row] = True
    for value in state.flat:
        if not np.isfinite(value):
            return rows[:0], rewards[:0]
    for i in range(state.size):
        posterior.flat[i] = state.flat[i]
    for row in range(len(used)):
        closed[row] = used[row]
    return rows, rewards
