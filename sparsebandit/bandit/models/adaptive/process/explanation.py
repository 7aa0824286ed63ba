"""Why revision 2 expects what it does of a node: by part of the kernel, and by played node."""

import numpy as np
from scipy import linalg

from sparsebandit.bandit.models.adaptive.process.evidence import Evidence, Played
from sparsebandit.bandit.models.adaptive.process.posterior import ProcessPosterior
from sparsebandit.bandit.models.adaptive.process.prior import Prior
from sparsebandit.bandit.models.belief import Floats
from sparsebandit.kernels.posterior import kernel_factor

_MOST_NODES = 1024  # those most like the node; the others' influence is taken as nothing


def parts(posterior: ProcessPosterior, row: int) -> dict[str, float]:
    """In standard units, and without the constant. See `StoredBelief.parts`."""
    description, rows, (theta, beta) = posterior.description, np.array([row]), posterior.estimates()
    k, n = len(description.layout.roughness), len(description.matrix)
    dense, entries = description.matrix[row] * theta, description.entries(rows)
    sparse, is_feature = (
        entries.values * beta[posterior.sparse.slots_of(entries.columns)],
        entries.columns >= n,
    )
    found = {"region": dense[:k].sum(), "degree": dense[k + 1 : k + 3].sum()}
    nearness = 0.0 if posterior.nearness is None else posterior.nearness[row]
    found |= {
        "neighbours": sparse[~is_feature].sum() + nearness,
        "own": posterior.means(rows)[0] - dense.sum() - sparse.sum() - nearness,
    }
    for j, name in enumerate(description.narrow_names):
        found[f"feature {name}"] = found.get(f"feature {name}", 0.0) + dense[k + 3 + j]
    if description.has_prior:
        found["prior"] = dense[-1]
    # A group's effect is shared equally among the factors that take part in it.
    wide = description.wide
    members = wide.factors[wide.groups[entries.columns[is_feature] - n]] != 0
    counts = members.sum(axis=1)
    for name, effect in zip(wide.names, sparse[is_feature] / np.maximum(counts, 1) @ members, strict=True):
        found[f"feature {name}"] = found.get(f"feature {name}", 0.0) + effect
    if (counts == 0).any():
        found["feature values"] = found.get("feature values", 0.0) + sparse[is_feature][counts == 0].sum()
    return {source: float(effect) for source, effect in found.items()}


def node_weights(
    posterior: ProcessPosterior, prior: Prior, weights: Floats, played: Played, row: int
) -> Floats:
    """The weight of each played node's mean reward in the mean of `row`."""
    description, variances = posterior.description, posterior.variances
    n, entries = len(description.matrix), description.entries(np.array([row]))
    scaled = np.zeros(n + len(variances.wide))
    scaled[entries.columns] = entries.values * variances.of_columns(entries.columns, n)
    covariance = kernel_factor.dots(description.entries(played.rows), scaled)
    covariance += description.matrix[played.rows] @ (description.matrix[row] * variances.dense)
    covariance[played.rows == row] += variances.own
    chosen, result = np.sort(np.argsort(-np.abs(covariance))[:_MOST_NODES]), np.zeros(len(covariance))
    among = Evidence(description, prior, played.take(chosen)).covariance(prior.group_variances(weights))
    result[chosen] = linalg.cho_solve(linalg.cho_factor(among, lower=True), covariance[chosen])
    return result
