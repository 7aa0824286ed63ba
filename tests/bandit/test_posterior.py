"""The posterior against batch solves."""

import numpy as np
import pytest

from sparsebandit.bandit.posterior import GaussianPosterior


def observed(count, dimension=6):
    random = np.random.default_rng(count)
    prior = random.uniform(0.1, 3, dimension)
    rows, targets = random.normal(size=(count, dimension)), random.normal(size=count)
    posterior = GaussianPosterior(prior)
    for row, target in zip(rows, targets, strict=True):
        posterior.add(row, target)
    return posterior, np.diag(prior) + rows.T @ rows, rows.T @ targets


def covariance(posterior, scale=1.0):
    """A draw is linear in its normals, so unit vectors give its covariance exactly."""
    mean = posterior.mean()
    root = np.array([posterior.draw(unit, scale) - mean for unit in np.eye(len(mean))])
    return root.T @ root


@pytest.mark.parametrize("count", [0, 1, 40])
@pytest.mark.parametrize("refit", [False, True])
def test_it_matches_a_batch_solve(count, refit):
    posterior, precision, total = observed(count)
    if refit:
        posterior = GaussianPosterior(np.ones(6))
        posterior.reset(precision, total)
    inverse, rows = np.linalg.inv(precision), np.random.default_rng(9).normal(size=(5, 6))
    assert posterior.mean() == pytest.approx(inverse @ total)
    assert posterior.solve(rows[0]) == pytest.approx(inverse @ rows[0])
    assert posterior.variances(rows) == pytest.approx(np.diag(rows @ inverse @ rows.T))
    assert covariance(posterior, 0.3) == pytest.approx(0.09 * inverse)


def test_a_million_nearly_collinear_updates_under_a_weak_prior():
    random = np.random.default_rng(0)
    rows = random.normal(size=8) + 1e-5 * random.normal(size=(1_000_000, 8))
    targets = rows @ random.normal(size=8) + random.normal(size=len(rows))
    posterior = GaussianPosterior(np.full(8, 1e-6))
    for row, target in zip(rows, targets, strict=True):
        posterior.add(row, target)
    # The normal equations would square the condition number, so the batch solve is a QR.
    stacked = np.block([[rows, targets[:, None]], [1e-3 * np.eye(8), np.zeros((8, 1))]])
    batch = np.linalg.qr(stacked, mode="r")[:8]
    factor = posterior.state[:, :8]
    assert factor.diagonal().min() > 0
    assert np.linalg.svdvals(factor) == pytest.approx(np.linalg.svdvals(batch[:, :8]), rel=1e-6)
    deviations_off = np.linalg.norm(batch[:, :8] @ posterior.mean() - batch[:, 8])
    assert deviations_off < 1e-5


@pytest.mark.parametrize("count", [3, 700])
def test_expected_rows_narrow_draws_and_nothing_else(count):
    posterior, precision, total = observed(10)
    mean, state = posterior.mean(), posterior.state
    rows = np.random.default_rng(1).normal(size=(count, 6))
    for key, row in enumerate(rows):
        posterior.expect(key, row)
    assert covariance(posterior) == pytest.approx(np.linalg.inv(precision + rows.T @ rows))
    assert np.array_equal(posterior.draw(np.zeros(6), 1.0), mean)
    assert np.array_equal(posterior.state, state)
    posterior.forget(1)
    posterior.forget("never expected")
    posterior.reset(2 * precision, total)
    rest = np.delete(rows, 1, axis=0)
    assert covariance(posterior) == pytest.approx(np.linalg.inv(2 * precision + rest.T @ rest))


@pytest.mark.parametrize("backlog", [0, 600])
def test_draws_depend_only_on_the_state_and_the_expected_rows(backlog):
    random = np.random.default_rng(2)
    posterior, expected = observed(3)[0], {-1 - key: random.normal(size=6) for key in range(backlog)}
    for key, row in expected.items():
        posterior.expect(key, row)
    for step in range(200):
        event = random.random()
        if event < 0.5 or not expected:
            expected[step] = random.normal(size=6)
            posterior.expect(step, expected[step])
        elif event < 0.85:
            key = list(expected)[random.choice([0, -1, random.integers(len(expected))])]
            posterior.forget(key)
            del expected[key]
        else:
            posterior.add(random.normal(size=6), random.normal())
        if random.random() < 0.5:
            reloaded, normals = GaussianPosterior(np.ones(6)), random.normal(size=6)
            reloaded.state = posterior.state
            for key, row in expected.items():
                reloaded.expect(key, row)
            np.testing.assert_allclose(reloaded.draw(normals, 1.0), posterior.draw(normals, 1.0), atol=1e-12)


def test_wrong_shapes_never_reach_a_kernel():
    posterior = GaussianPosterior(np.ones(3))
    for call in (
        lambda: posterior.add(np.ones(4), 0.0),
        lambda: posterior.draw(np.ones(2), 1.0),
        lambda: posterior.variances(np.ones((2, 4))),
        lambda: setattr(posterior, "state", np.eye(3)),
    ):
        with pytest.raises(ValueError, match="shape"):
            call()
