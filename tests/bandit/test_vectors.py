"""Bandits on feature vectors, and the logistic estimate."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import sparsebandit as sb
from sparsebandit.bandit.registry import make_policy
from sparsebandit.bandit.vectors import FeatureBandit
from tests.bandit.playing import play, small_basis, smooth

THETA = np.array([0.6, -0.6, 0.4, 0.0, 0.3])


def scikit_learn(rows, clicks, strength=1.0):
    fit = LogisticRegression(C=1 / strength, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    return fit.fit(rows, clicks).coef_[0]


def test_linucb_matches_a_dense_reference_and_the_potential_lemma():
    rng, policy = (
        np.random.default_rng(0),
        FeatureBandit("linear-ucb", 5, regularization=2, noise=0.3, norm=1.5),
    )
    precision, sums, potential = 2 * np.eye(5), np.zeros(5), 0
    for _ in range(200):
        arms, inverse = rng.normal(size=(30, 5)), np.linalg.inv(precision)
        radius = np.sqrt(2) * 1.5 + 0.3 * np.sqrt(2 * np.log(100) + np.log(np.linalg.det(precision) / 2**5))
        widths = np.sqrt(((arms @ inverse) * arms).sum(axis=1))
        choice = policy.select(arms)
        assert policy.exploration == pytest.approx(radius)
        assert choice == (arms @ inverse @ sums + radius * widths).argmax()
        potential += min(1, policy.predict(arms)[1][choice] ** 2)
        reward = rng.normal(arms[choice] @ THETA, 0.3)
        policy.update(arms[choice], reward)
        precision += np.outer(arms[choice], arms[choice])
        sums += reward * arms[choice]
    assert potential <= 2 * np.log(np.linalg.det(precision) / 2**5)


def test_the_confidence_ellipsoid_covers_at_every_step_and_is_not_idle():
    worst = []
    for seed in range(100):
        rng, precision, ratios = np.random.default_rng(seed), 0.1 * np.eye(5), []
        policy = FeatureBandit("linear-ucb", 5, regularization=0.1, delta=0.1, seed=seed)
        for arms in rng.normal(size=(40, 10, 5)):
            arm = arms[policy.select(arms)]
            policy.update(arm, rng.normal(arm @ THETA))
            precision += np.outer(arm, arm)
            error = policy.coefficients - THETA
            ratios.append(np.sqrt(error @ precision @ error) / policy.exploration)
        worst.append(max(ratios))
    assert np.mean(np.array(worst) <= 1) >= 0.9
    assert np.median(worst) > 0.4


@pytest.mark.parametrize("name", ["linear-ucb", "linear-ts", "logistic-ucb", "logistic-ts"])
def test_regret_falls_far_below_random_play(name):
    rng, policy, regret, at_random = np.random.default_rng(1), FeatureBandit(name, 5), [], []
    for arms in rng.normal(size=(600, 20, 5)):
        means, choice = expit(arms @ THETA * 2), policy.select(arms)
        reward = (
            rng.random() < means[choice] if name.startswith("logistic") else rng.normal(arms[choice] @ THETA)
        )
        policy.update(arms[choice], reward)
        regret.append(means.max() - means[choice])
        at_random.append(means.max() - means.mean())
    assert sum(regret[300:]) < 0.1 * sum(at_random[300:])


@pytest.mark.parametrize("strength", [1e-3, 1.0])
def test_logistic_estimate_is_exact_at_doubling_counts_and_near_between(strength):
    rng, policy = np.random.default_rng(2), FeatureBandit("logistic-ucb", 5, regularization=strength)
    rows = rng.normal(size=(512, 5))
    clicks = rng.random(512) < expit(rows @ THETA)
    for count in range(1, 513):
        before = policy.coefficients
        policy.update(rows[count - 1], clicks[count - 1])
        assert (policy.coefficients != before).any()
        if count in (8, 16, 32, 64, 128, 256, 512, 255, 511):
            exact = scikit_learn(rows[:count], clicks[:count], strength)
            gap = np.abs(policy.coefficients - exact).max()
            assert 1e-6 < gap < 0.03 if count % 2 else gap < 1e-6


def test_logistic_deviation_comes_from_the_hessian():
    rng, policy = np.random.default_rng(3), FeatureBandit("logistic-ts", 5)
    rows = rng.normal(size=(64, 5))
    for row in rows:
        policy.update(row, rng.random() < expit(row @ THETA))
    logits = rows @ policy.coefficients
    hessian = np.eye(5) + (rows.T * expit(logits) * expit(-logits)) @ rows
    width = np.sqrt((rows @ np.linalg.inv(hessian) * rows).sum(axis=1))
    expected = expit(logits), (expit(logits + width) - expit(logits - width)) / 2
    np.testing.assert_allclose(policy.predict(rows), expected, rtol=1e-5)


def test_logistic_on_a_graph_matches_scikit_learn_at_a_refit():
    basis, rng = small_basis(12), np.random.default_rng(4)
    policy, chances = make_policy("logistic-ts", basis, model="paper"), smooth(basis)
    nodes, clicks = zip(*play(policy, lambda node: rng.random() < chances[node], 128), strict=True)
    # Dividing each column by the root of its precision turns the prior into scikit-learn's plain ridge.
    whitened = basis.vectors / np.sqrt(basis.eigenvalues + 0.01)
    expected = expit(whitened @ scikit_learn(whitened[list(nodes)], clicks))
    np.testing.assert_allclose(policy.predict(range(60))[0], expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e8])
def test_separable_and_collinear_clicks_stay_finite(scale):
    rng, policy = np.random.default_rng(5), FeatureBandit("logistic-ucb", 3, regularization=1e-6)
    for value in rng.normal(size=200):
        policy.update(scale * np.array([value, value, 0]), value > 0)
    (high, low), deviation = policy.predict(scale * np.array([[1, 1, 0], [-1, -1, 0]]))
    assert high > low and np.isfinite(deviation).all()


def test_the_columns_of_frames_go_by_name():
    arms, policy = pd.DataFrame({"size": [1.0, 0.0], "price": [0.0, 1.0]}), FeatureBandit("linear-ucb", 2)
    policy.update(arms.iloc[0], 4)
    swapped = arms[["price", "size"]]
    policy.update(swapped.iloc[1], -2)
    np.testing.assert_allclose([policy.predict(swapped)[0], policy.coefficients], [[2, -1], [2, -1]])
    with pytest.raises(sb.InputError, match=r"features are \['size', 'price'\]"):
        policy.select(arms.rename(columns={"size": "weight"}))


def test_ties_spread_over_seeds():
    assert {FeatureBandit("linear-ucb", 4, seed=seed).select(np.eye(4)) for seed in range(40)} == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.select(np.ones((7, 4))), r"takes 5 features.*\(7, 4\).*\(m, 5\)"),
        (lambda p: p.update(np.ones(6), 1), "takes 5 features"),
        (lambda p: p.update(3, 1), r"arms\[i\]"),
        (lambda p: p.select(np.ones((0, 5))), "no arms"),
        (lambda p: p.select(np.full((2, 5), np.nan)), "finite"),
        (lambda p: p.update(np.ones(5), np.nan), "finite"),
        (lambda p: p.update(np.ones(5), 2), "between 0 and 1"),
        (lambda p: FeatureBandit("linucb", 5), "Choose from linear-ucb"),
        (lambda p: FeatureBandit("linear-ts", 10**6), "limit"),
    ],
)
def test_refusals_change_nothing(call, message):
    policy = FeatureBandit("logistic-ucb", 5)
    with pytest.raises(sb.InputError, match=message):
        call(policy)
    assert not policy.coefficients.any()


def test_logistic_ucb_adds_its_width_to_the_logit_and_not_to_the_chance():
    policy = FeatureBandit("logistic-ucb", 2)
    policy.update([1.0, 0.0], 1.0)
    # The logits are 0.40 and 0, and the widths 0.90 and 2. The chances' deviations are 0.20 and 0.38.
    assert policy.select([[1.0, 0.0], [0.0, 2.0]]) == 1
