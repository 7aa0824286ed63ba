"""A slow, plain search to test against. It imports nothing from the package."""

import numpy as np


def scores(matrix, theta, precision, exploration, boost, offsets, tried, ratio, bonus):
    """`tried` maps a row to its rewards and its number of pending picks."""
    rows = matrix.astype(np.float64)
    result = rows @ theta + offsets
    if exploration:
        result += exploration * np.sqrt(np.sum(rows * np.linalg.solve(precision, rows.T).T, axis=1))
    for row, (rewards, pending) in tried.items():
        gain = 1 / (1 + ratio * len(rewards))
        result[row] = gain * result[row] + (1 - gain) * np.mean(rewards or 0)
        result[row] -= boost * bonus * (1 - (1 + ratio * (len(rewards) + pending)) ** -0.5)
    return result


def grid_rows(side, count):
    """Eigenvectors of a side x side grid with the `count` lowest frequencies, with the nodes shuffled."""
    waves = np.cos(np.pi * np.outer(np.arange(side) + 0.5, np.arange(side)) / side)
    waves /= np.linalg.norm(waves, axis=0)
    pairs = sorted(np.ndindex(side, side), key=lambda pair: pair[0] ** 2 + pair[1] ** 2)[:count]
    rows = np.stack([np.outer(waves[:, a], waves[:, b]).ravel() for a, b in pairs], axis=1)
    return np.random.default_rng(0).permutation(rows)
