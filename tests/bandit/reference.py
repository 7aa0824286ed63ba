"""Dense, plain versions of the models. Nothing here imports the package."""

import numpy as np


def node_posterior(adjacency, regularization, rows, rewards):
    """The published model with k = n, over node values and without eigenvectors: mean and covariance."""
    n = len(adjacency)
    precision = np.diag(adjacency.sum(axis=1) + regularization + np.bincount(rows, minlength=n)) - adjacency
    covariance = np.linalg.inv(precision)
    return covariance @ np.bincount(rows, rewards, minlength=n), covariance


def upper_bounds(features, prior_precision, rows, rewards, exploration):
    played = features[rows]
    inverse = np.linalg.inv(np.diag(prior_precision) + played.T @ played)
    widths = np.sqrt(np.einsum("ij,jk,ik->i", features, inverse, features))
    return features @ inverse @ played.T @ np.array(rewards) + exploration * widths
