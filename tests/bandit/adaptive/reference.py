"""The default model in dense matrices, written from the manual. Nothing here imports the package."""

import numpy as np


def neighbour_rows(adjacency):
    """Each node's sparse row, from a dense adjacency matrix."""
    degrees = (adjacency > 0).sum(axis=1)
    looped = adjacency + np.diag(np.where(degrees, adjacency.sum(axis=1) / np.maximum(degrees, 1), 1))
    rows = looped / np.sqrt(looped.sum(axis=1))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def posterior(mean, kernel, noise, rows, values):
    """Every node's mean and deviation, after a value with its own `noise` variance at each of `rows`."""
    gains = np.linalg.solve(kernel[np.ix_(rows, rows)] + noise * np.eye(len(rows)), kernel[rows]).T
    variances = kernel.diagonal() - (gains * kernel[:, rows]).sum(axis=1)
    return mean + gains @ (values - mean[rows]), np.sqrt(variances)


def log_evidence(mean, kernel, noise, rows, values):
    covariance, residuals = kernel[np.ix_(rows, rows)] + noise * np.eye(len(rows)), values - mean[rows]
    return -(np.linalg.slogdet(covariance)[1] + residuals @ np.linalg.solve(covariance, residuals)) / 2


def spectral_rows(vectors, eigenvalues, damping):
    heights = eigenvalues - eigenvalues[0]
    rows = vectors / (1 + heights / heights[5]) ** damping
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows - rows.mean(axis=0)


def filtered(dense, near, means, variances, shared, observations):
    """Assumed density filtering: after each exact update, those of `near` forget their covariances.

    Each keeps the variance that it has given the dense ones. Returns every node's mean and variance.
    """
    d = dense.shape[1]
    rows, mean = np.hstack([dense, near]), np.append(means, np.zeros(near.shape[1]))
    covariance = np.diag(np.append(variances, np.full(near.shape[1], shared)))
    for row, value, noise in observations:
        gain = covariance @ rows[row] / (rows[row] @ covariance @ rows[row] + noise)
        mean += gain * (value - rows[row] @ mean)
        covariance -= np.outer(gain, rows[row] @ covariance)
        cross = covariance[:d, d:].copy()
        given = covariance.diagonal()[d:] - (cross * np.linalg.solve(covariance[:d, :d], cross)).sum(axis=0)
        covariance[d:], covariance[:, d:] = 0, 0
        covariance[d:, d:] = np.diag(given)
    return rows @ mean, ((rows @ covariance) * rows).sum(axis=1)
