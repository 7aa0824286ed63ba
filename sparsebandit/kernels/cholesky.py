"""A Gaussian posterior as one float64 array [R | z] of shape (d, d + 1).

R is upper triangular with precision V = R'R, and the mean is R^-1 z. Indices are unsigned where a loop
should vectorise: numba tests a signed one for wrapping round.
"""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.compiler import kernel, strict_kernel

Floats = NDArray[np.float64]


@strict_kernel
def rotate_in(state: Floats, row: Floats, target: float) -> None:
    """V += row row' and V mean += row target, by Givens rotations, which cannot lose definiteness."""
    d = len(row)
    rest = np.empty(d + 1)
    for j in range(d):
        rest[j] = row[j]
    rest[d] = target
    for i in range(d):
        if rest[i] == 0.0:
            continue
        length = np.sqrt(state[i, i] * state[i, i] + rest[i] * rest[i])
        cosine, sine = state[i, i] / length, rest[i] / length
        state[i, i] = length
        for j in range(np.uint64(i + 1), np.uint64(d + 1)):
            kept = state[i, j]
            state[i, j] = cosine * kept + sine * rest[j]
            rest[j] = cosine * rest[j] - sine * kept


@kernel
def backward(state: Floats, vector: Floats) -> None:
    """vector = R^-1 vector."""
    d = len(vector)
    for i in range(d - 1, -1, -1):
        total = 0.0
        for j in range(np.uint64(i + 1), np.uint64(d)):
            total += state[i, j] * vector[j]
        vector[i] = (vector[i] - total) / state[i, i]


@strict_kernel
def forward(state: Floats, vector: Floats) -> float:
    """vector = R'^-1 vector. Returns its squared length, which is x' V^-1 x for the x that came in."""
    d = len(vector)
    squares = 0.0
    for i in range(d):
        if vector[i] == 0.0:
            continue
        value = vector[i] / state[i, i]
        vector[i] = value
        squares += value * value
        for j in range(np.uint64(i + 1), np.uint64(d)):
            vector[j] -= value * state[i, j]
    return squares


@kernel
def mean(state: Floats) -> Floats:
    d = len(state)
    result = np.empty(d)
    for i in range(d):
        result[i] = state[i, d]
    backward(state, result)
    return result


@kernel
def draw(state: Floats, spread: Floats, normals: Floats, scale: float) -> Floats:
    """The mean of `state` plus a draw with the covariance of `spread`, times scale squared."""
    result = mean(state)
    noise = normals.copy()
    backward(spread, noise)
    for i in range(len(result)):
        result[i] += scale * noise[i]
    return result


@kernel
def narrowing(state: Floats, row: Floats, direction: Floats) -> None:
    """Set `direction` to the u for which rotating `row` in will take u u' off V^-1."""
    for j in range(len(row)):
        direction[j] = row[j]
    shrink = 1.0 / np.sqrt(1.0 + forward(state, direction))
    backward(state, direction)
    for j in range(len(row)):
        direction[j] *= shrink


@kernel
def variances(state: Floats, rows: Floats) -> Floats:
    """x' V^-1 x for each row x. Overwrites `rows`."""
    result = np.empty(len(rows))
    for i in range(len(rows)):
        result[i] = forward(state, rows[i])
    return result
