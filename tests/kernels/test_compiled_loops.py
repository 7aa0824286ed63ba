"""The public kernels inside a user's compiled function, and the calls that play many steps."""

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

import sparsebandit as sb
from sparsebandit import kernels

RANDOM = np.random.default_rng(0)
FEATURES, PRECISION = RANDOM.normal(size=(300, 7)).astype(np.float32), RANDOM.uniform(0.5, 2, 7)
FEATURES.flags.writeable = False  # as the Python entry passes them, so that they compile once
MEANS, NOISE, NORMALS = FEATURES @ RANDOM.normal(size=7), RANDOM.normal(size=60), RANDOM.normal(size=(60, 7))


def reference(thompson, weight, repeat=True, among=None):
    """The rows played and the last mean, by dense solves."""
    rows, precision, total, played = FEATURES.astype(np.float64), np.diag(PRECISION), np.zeros(7), []
    for error, normals in zip(NOISE, NORMALS, strict=True):
        scores = rows @ np.linalg.solve(precision, total)
        if thompson:
            scores += weight * rows @ np.linalg.solve(np.linalg.cholesky(precision).T, normals)
        else:
            scores += weight * np.sqrt((rows @ np.linalg.inv(precision) * rows).sum(axis=1))
        scores[[] if repeat else played] = -np.inf
        played.append(row := scores.argmax() if among is None else among[scores[among].argmax()])
        precision, total = (
            precision + np.outer(rows[row], rows[row]),
            total + (MEANS[row] + error) * rows[row],
        )
    return played, pytest.approx(np.linalg.solve(precision, total))


def play(thompson, posterior, steps=slice(None), closed=None, features=FEATURES):
    if thompson:
        return kernels.play_thompson(
            features, posterior, MEANS, NOISE[steps], NORMALS[steps], scale=2, closed=closed
        )
    return kernels.play_upper_bound(features, posterior, MEANS, NOISE[steps], exploration=2, closed=closed)


@pytest.mark.parametrize("repeat", [True, False])
@pytest.mark.parametrize("thompson", [True, False])
def test_many_steps_agree_with_the_reference_and_go_on_in_a_later_call(thompson, repeat):
    posterior, closed = kernels.new_posterior(PRECISION), None if repeat else np.zeros(300, dtype=bool)
    rows, rewards = np.hstack(
        [play(thompson, posterior, steps, closed) for steps in (slice(25), slice(25, 60))]
    )
    assert (rows.tolist(), kernels.posterior_mean(posterior)) == reference(thompson, 2, repeat)
    assert np.array_equal(rewards, MEANS[rows.astype(int)] + NOISE)


def test_on_a_basis_many_steps_are_those_of_the_published_model():
    points = np.random.default_rng(1).random((300, 2))
    basis = sb.embed(
        sb.Graph.from_edges(np.argwhere(np.triu(np.linalg.norm(points[:, None] - points, axis=2) < 0.15, 1))),
        k=12,
    )
    policy, posterior = (
        sb.SpectralUCB(basis, model=sb.PaperModel(0.5)),
        kernels.new_posterior(basis.eigenvalues + 0.5),
    )
    rows, rewards = kernels.play_upper_bound(basis.vectors, posterior, MEANS, NOISE)
    for row, reward in zip(rows, rewards, strict=True):
        assert policy.select() == basis.ids[row]
        policy.update(basis.ids[row], reward)


@pytest.mark.parametrize("thompson", [True, False])
def test_many_steps_that_fail_change_nothing(thompson):
    posterior, closed, broken = kernels.new_posterior(PRECISION), np.arange(300) > 58, FEATURES.copy()
    broken[200, 3] = np.nan
    with pytest.raises(sb.InputError, match="leaves 59 rows open"):
        play(thompson, posterior, closed=closed)
    with pytest.raises(sb.InputError, match="not finite"):
        play(thompson, posterior, slice(5), closed, broken)
    with pytest.raises(sb.InputError, match="posterior must have shape"):
        play(thompson, kernels.new_posterior(np.ones(6)))
    assert np.array_equal(posterior, kernels.new_posterior(PRECISION)) and closed.sum() == 241


@numba.njit
def users_loops(features, precision, means, noise, normals, variances, among):
    rows, direction = np.empty((4, len(noise)), np.int64), None
    first, second = kernels.new_posterior(precision), kernels.new_posterior(precision)
    for step in range(len(noise)):
        row = rows[0, step] = kernels.best_score(
            features, kernels.draw_posterior(first, normals[step], scale=2)
        )[0]
        kernels.update_posterior(first, features[row], means[row] + noise[step])
        theta = kernels.posterior_mean(second)
        row, _ = kernels.best_upper_bound(features, theta, variances, direction=direction, among=among)
        rows[1, step], direction = (
            row,
            kernels.update_posterior(second, features[row], means[row] + noise[step]),
        )
    closed = np.zeros(len(features), np.bool_)
    thompson = kernels.play_thompson(
        features, kernels.new_posterior(precision), means, noise, normals, closed=closed
    )
    upper_bound = kernels.play_upper_bound(features, kernels.new_posterior(precision), means, noise)
    return rows[0], rows[1], thompson[0], upper_bound[0]


def run_users_loops(**changes):
    arguments = {
        "features": FEATURES,
        "precision": PRECISION,
        "means": MEANS,
        "noise": NOISE,
        "normals": NORMALS,
    }
    arguments |= {
        "variances": FEATURES.astype(np.float64) ** 2 @ (1 / PRECISION),
        "among": np.arange(0, 300, 3),
    }
    return users_loops(**arguments | changes)


def test_every_kernel_runs_in_a_compiled_function():
    expected = (
        reference(True, 2),
        reference(False, 1, among=np.arange(0, 300, 3)),
        reference(True, 1, False),
        reference(False, 1),
    )
    assert [rows.tolist() for rows in run_users_loops()] == [rows for rows, _ in expected]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"precision": np.ones(6)}, "normals has the wrong shape"),
        ({"precision": np.zeros(7)}, "positive"),
        ({"variances": np.ones(299)}, "variances has the wrong shape"),
        ({"among": np.array([300])}, "does not have"),
        ({"noise": np.full(60, np.nan)}, "finite"),
    ],
)
def test_compiled_callers_get_checks_too(change, message):
    with pytest.raises(sb.InputError, match=message):
        run_users_loops(**change)


def test_a_wrong_dtype_does_not_compile():
    with pytest.raises(TypingError, match="posterior must be a 2-D array of float64"):
        numba.njit(lambda posterior: kernels.posterior_mean(posterior))(np.eye(3, 4, dtype=np.int64))
