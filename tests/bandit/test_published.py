import numpy as np
import pytest

import sparsebandit as sb
from tests.bandit import reference


@pytest.fixture(scope="module")
def full():
    return sb.embed(sb.generators.barabasi_albert(40, 2, weighted=True, seed=3), 40, "combinatorial")


def test_means_and_deviations_match_the_oracle(full, kind):
    random = np.random.default_rng(0)
    rows, rewards = random.integers(40, size=70), random.normal(size=70)
    policy = kind(full, model=sb.PaperModel(regularization=0.05))
    policy.update_many(rows, rewards)
    mean, covariance = reference.node_posterior(full.graph.adjacency.toarray(), 0.05, rows, rewards)
    np.testing.assert_allclose(policy.predict(full.ids), (mean, np.sqrt(np.diag(covariance))), atol=1e-5)


def test_ucb_picks_match_a_dense_reference(full):
    random = np.random.default_rng(1)
    policy = sb.SpectralUCB(full, model=sb.PaperModel(), exploration=0.3)
    features, truth = full.vectors.astype(float), random.normal(size=40)
    rows, rewards = [], []
    for _ in range(150):
        bounds = reference.upper_bounds(features, full.eigenvalues + 0.01, rows, rewards, 0.3)
        rows.append(policy.select())
        assert rows[-1] == bounds.argmax()
        rewards.append(truth[rows[-1]] + 0.3 * random.normal())
        policy.update(rows[-1], rewards[-1])


def test_thompson_picks_as_often_as_draws_from_the_oracle(full):
    random = np.random.default_rng(2)
    rows, rewards = random.integers(40, size=30), random.normal(size=30)
    policy = sb.SpectralTS(full, model=sb.PaperModel(), exploration=0.7)
    policy.update_many(rows, rewards)
    picked = np.bincount([policy.select() for _ in range(5000)], minlength=40) / 5000
    mean, covariance = reference.node_posterior(full.graph.adjacency.toarray(), 0.01, rows, rewards)
    draws = random.multivariate_normal(mean, 0.7**2 * covariance, size=100_000)
    np.testing.assert_allclose(picked, np.bincount(draws.argmax(axis=1), minlength=40) / 100_000, atol=0.02)


def test_a_prior_mean_shifts_rewards_and_estimates(full):
    prior = np.linspace(0, 50, 40)
    plain = sb.SpectralUCB(full, model=sb.PaperModel())
    shifted = sb.SpectralUCB(full, model=sb.PaperModel(), prior_mean=prior)
    plain.update(3, 1.0)
    shifted.update(3, 1.0 + prior[3])
    np.testing.assert_allclose(shifted.predict(full.ids)[0], plain.predict(full.ids)[0] + prior)
    assert shifted.select() >= 37
