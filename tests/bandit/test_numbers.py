"""Numbers of any type get the same checks and give the same results, without a warning."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import sparsebandit as sb
from tests.bandit.playing import small_basis

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
FLOATS = [float, np.float16, np.float32, np.float64, np.longdouble, Decimal, np.array]
WHOLE = [int, bool, np.bool_, np.int8, np.uint64, Fraction]


@pytest.mark.parametrize("number", FLOATS + WHOLE)
def test_rewards_and_settings_of_any_type_give_the_same_policy(number):
    values = [0.5, -2.25, 60000.0] if number in FLOATS else [1, 0, 1]
    results = []
    for cast in (number, float):
        policy = sb.SpectralTS(small_basis(20), exploration=cast(1), budget=cast(1), cost=[cast(1)] * 60)
        for node, value in enumerate(values):
            policy.update(node, cast(value))
        policy.update_many(range(3, 9), [cast(value) for value in values] * 2)
        results.append((policy.select_many(5), np.array(policy.predict(range(60))).tolist()))
    np.testing.assert_equal(results[0], results[1])


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("number", FLOATS)
def test_what_is_not_finite_is_refused_in_any_type(number, value):
    policy, bad = sb.SpectralTS(small_basis(20)), number(value)
    for call in (
        lambda: policy.update(3, bad),
        lambda: policy.update_many([3], [bad]),
        lambda: sb.SpectralTS(small_basis(20), exploration=bad),
        lambda: sb.FeatureBandit("linear-ucb", 1).update([1.0], bad),
        lambda: sb.FeatureBandit("linear-ucb", 1, noise=bad),
    ):
        with pytest.raises(sb.InputError, match="finite"):
            call()


@pytest.mark.parametrize(
    "bad",
    [np.timedelta64(3), 1j, np.complex64(1), "1", np.ma.masked, Decimal("sNaN"), Decimal("1e400"), 10**400],
    ids=lambda bad: type(bad).__name__,
)
def test_what_only_looks_like_a_reward_is_refused(bad):
    with pytest.raises(sb.InputError, match="finite number"):
        sb.SpectralTS(small_basis(20)).update(3, bad)


@pytest.mark.parametrize("number", [np.float16, np.float32, Decimal])
def test_the_papers_formulas_are_worked_in_double_precision(number):
    def results(cast):
        settings = {"regularization": cast(2**-10), "noise": cast(0.5), "delta": cast(2**-20)}
        theory = sb.theory.SpectralTheory(small_basis(20), np.int16(30_000), **settings)
        bandit = sb.FeatureBandit("linear-ucb", 2, **settings)
        bandit.update([1.0, 2.0], cast(1))
        return theory.ts_bound(), bandit.exploration, sb.theory.linear_ucb_bound(5, 10**6, **settings)

    assert results(number) == results(float)
