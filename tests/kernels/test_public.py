"""The public kernels against NumPy, and their gate."""

import numba
import numpy as np
import pytest

from sparsebandit import kernels
from sparsebandit.errors import InputError


def test_a_posterior_worked_by_hand():
    posterior = kernels.new_posterior(np.array([1.0, 4.0]))
    direction = kernels.update_posterior(posterior, np.array([1.0, 2.0]), 6.0)
    # V = [[2, 2], [2, 8]] and f = (6, 12); V^-1 went from diag(1, 1/4) to [[8, -2], [-2, 2]] / 12.
    assert kernels.posterior_mean(posterior) == pytest.approx([2.0, 1.0])
    assert np.outer(direction, direction) == pytest.approx(np.array([[4, 2], [2, 1]]) / 12)


def test_draws_have_the_posterior_s_covariance():
    random = np.random.default_rng(0)
    posterior, rows = kernels.new_posterior(np.arange(1.0, 6.0)), random.normal(size=(7, 5))
    for row in rows:
        kernels.update_posterior(posterior, row, random.normal())
    mean = kernels.posterior_mean(posterior)
    root = np.array([kernels.draw_posterior(posterior, unit, scale=3) - mean for unit in np.eye(5)])
    assert root.T @ root == pytest.approx(9 * np.linalg.inv(np.diag(np.arange(1.0, 6.0)) + rows.T @ rows))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("threads", [1, 2])
def test_an_upper_bound_loop_matches_dense_numpy(dtype, threads, monkeypatch):
    monkeypatch.setattr(numba, "get_num_threads", lambda: threads)
    random = np.random.default_rng(1)
    features = random.normal(size=(60_001, 19)).astype(dtype)
    rows, precision, total = features.astype(np.float64), 2 * np.eye(19), np.zeros(19)
    posterior, variances, direction = kernels.new_posterior(np.full(19, 2.0)), (rows**2).sum(1) / 2, None
    for step in range(12):
        among = random.integers(len(rows), size=50) if step % 3 == 2 else np.arange(len(rows))
        limit = {"among": among} if step % 3 == 2 else {}
        theta = kernels.posterior_mean(posterior)
        row, bound = kernels.best_upper_bound(
            features, theta, variances, exploration=0.7, direction=direction, **limit
        )
        means = rows @ np.linalg.solve(precision, total)
        expected = means + 0.7 * np.sqrt((rows @ np.linalg.inv(precision) * rows).sum(1))
        assert (row, bound) == (among[expected[among].argmax()], pytest.approx(expected[among].max()))
        assert kernels.best_score(features, theta, **limit) == (
            among[means[among].argmax()],
            pytest.approx(means[among].max()),
        )
        reward = random.normal()
        direction = kernels.update_posterior(posterior, features[row], reward)
        precision, total = precision + np.outer(rows[row], rows[row]), total + reward * rows[row]


def test_read_only_and_mapped_arrays_are_read(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(3, dtype=np.float32))
    features, variances = np.load(tmp_path / "x.npy", mmap_mode="r"), np.array([0.0, 0.0, 4.0])
    posterior = kernels.new_posterior(np.ones(3))
    posterior.flags.writeable = variances.flags.writeable = False
    assert kernels.best_upper_bound(features, kernels.posterior_mean(posterior), variances) == (2, 2.0)
    with pytest.raises(InputError, match="read-only"):
        kernels.update_posterior(posterior, features[0], 1.0)
    with pytest.raises(InputError, match="read-only"):
        kernels.best_upper_bound(features, np.ones(3), variances, direction=np.ones(3))


FEATURES, THREE = np.ones((4, 3), dtype=np.float32), np.ones(3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": FEATURES.tolist()}, "NumPy array"),
        ({"features": np.ma.array(FEATURES)}, "NumPy array"),
        ({"features": FEATURES.astype(np.int64)}, "not int64"),
        ({"features": FEATURES.astype(">f4")}, "must hold"),
        ({"features": np.asfortranarray(FEATURES)}, "C-contiguous"),
        ({"features": FEATURES[:0]}, "shape"),
        ({"features": FEATURES[0]}, "shape"),
        ({"theta": np.ones(4)}, r"shape \(3,\)"),
        ({"theta": np.array([1, np.nan, 1])}, "finite"),
        ({"variances": np.ones(3)}, r"shape \(4,\)"),
        ({"variances": np.ones(4, dtype=np.float32)}, "float64"),
        ({"variances": np.array([1, -1.0, 1, 1])}, "0 or more"),
        ({"direction": np.ones(2)}, "shape"),
        ({"exploration": -1}, "0 or more"),
        ({"exploration": "1"}, "number"),
        ({"among": [0, 4]}, "row 4"),
        ({"among": [-1]}, "row -1"),
        ({"among": np.array([2**63], dtype=np.uint64)}, "row 9223372036854775808"),
        ({"among": []}, "one or more"),
        ({"among": [0.0]}, "whole"),
        ({"among": [[0], [1, 2]]}, "flat"),
        ({"among": np.ma.array([0, 1], mask=[True, False])}, "flat"),
        ({"among": np.ones(4, dtype=bool)}, "whole"),
    ],
)
def test_bad_arguments_raise_and_change_nothing(change, message):
    arguments = {"features": FEATURES, "theta": THREE, "variances": np.ones(4), "direction": THREE} | change
    before = arguments["variances"].copy()
    with pytest.raises(InputError, match=message):
        kernels.best_upper_bound(**arguments)
    assert np.array_equal(arguments["variances"], before)


def test_a_row_that_is_not_finite_is_named():
    features = FEATURES.copy()
    features[2, 1] = np.nan
    with pytest.raises(InputError, match="row 2"):
        kernels.best_score(features, THREE)


@pytest.mark.parametrize(
    ("row", "reward"),
    [(np.ones(4), 1), (THREE, np.nan), (THREE, None), (THREE * np.inf, 1), (THREE * 1e200, 1)],
)
def test_a_bad_update_changes_nothing(row, reward):
    posterior = kernels.new_posterior(THREE)
    with pytest.raises(InputError):
        kernels.update_posterior(posterior, row, reward)
    assert np.array_equal(posterior, np.eye(3, 4))


@pytest.mark.parametrize("posterior", [np.eye(3), np.zeros((3, 4)), np.eye(3, 4, dtype=np.float32), None])
def test_an_array_that_is_no_posterior_is_refused(posterior):
    with pytest.raises(InputError, match="posterior must"):
        kernels.draw_posterior(posterior, THREE)


@pytest.mark.parametrize("precision", [np.array([1.0, 0.0]), np.eye(2), np.empty(0), 1.0, [[1], [1, 2]]])
def test_a_bad_prior_is_refused(precision):
    with pytest.raises(InputError, match="precision must"):
        kernels.new_posterior(precision)


@pytest.mark.parametrize(
    ("cell", "value", "message"), [((2, 0), 0.5, "Transpose"), ((0, 3), np.nan, "finite")]
)
def test_a_lower_factor_or_a_nan_gives_no_mean(cell, value, message):
    posterior = kernels.new_posterior(THREE)
    posterior[cell] = value
    with pytest.raises(InputError, match=message):
        kernels.posterior_mean(posterior)
