"""A mean, deviation or chance can be believed, or it is blank."""

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.bandit.policy import core_of


@pytest.mark.parametrize(
    ("rewards", "reason"),
    [
        ([], "no reward"),
        ([5000.0], "no two rewards differ"),
        ([0] * 30, "no two rewards differ"),
        ([1] * 30, "every reward so far is a hit"),
        ([5, 4, 3, 4, 5], "every reward so far is a hit"),
        ([1, 0, 1], "at least 8 rewards"),
        ([0] * 11 + [0.4], "all rewards but one"),
    ],
)
def test_rewards_that_give_no_scale_give_no_numbers(plane, rewards, reason):
    policy = sb.SpectralTS(plane)
    policy.update_many(range(len(rewards)), rewards)
    assert np.isnan(policy.predict([0, 100])).all()
    assert reason in policy.blank_reason
    assert np.isfinite(core_of(policy).means(plane.ids)).all()


def test_before_any_reward_the_mean_is_the_prior_mean(plane, hills):
    mean, deviation = sb.SpectralTS(plane, prior_mean=hills, minimize=True).predict(plane.ids)
    assert np.array_equal(mean, hills) and np.isnan(deviation).all()


@pytest.mark.parametrize("minimize", [False, True])
def test_yes_or_no_rewards_give_probabilities(plane, hills, play, minimize):
    hits, policy = ((hills > 0.8) ^ minimize) * 1.0, sb.SpectralTS(plane, repeat=False, minimize=minimize)
    for count in (30, 200):
        play(policy, hits, count)
        mean, deviation = policy.predict(plane.ids)
        assert 0 <= mean.min() <= mean.max() <= 1
        assert deviation.max() <= 0.5


def test_probabilities_from_random_nodes_are_calibrated(plane, hills):
    random = np.random.default_rng(0)
    hits = (random.random(2000) < 1 / (1 + np.exp(2 - 2 * hills))) * 1.0
    policy = sb.SpectralTS(plane)
    policy.update_many(range(500), hits[:500])
    chances = policy.predict(range(500, 2000))[0]
    for part in np.array_split(np.argsort(chances), 5):
        assert hits[500:][part].mean() == pytest.approx(chances[part].mean(), abs=0.1)


def test_the_chances_of_its_own_picks_allow_for_hits_that_nothing_predicts(plane):
    stated, found = [], []
    for seed in range(4):
        hits = np.random.default_rng(seed).random(2000) < 0.05
        policy = sb.SpectralTS(plane, seed=seed, repeat=False)
        for turn in range(15):
            batch = policy.select_many(20)
            if turn >= 5:
                stated += policy.predict(batch)[0].tolist()
                found += hits[batch].tolist()
            policy.update_many(batch, hits[batch])
    assert 0.5 < np.nanmean(stated) / np.mean(found) < 2


@pytest.mark.parametrize("count", [3, 10, 50, 400])
def test_intervals_hold_the_untried_nodes(plane, hills, count):
    covered = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        truth, order = hills + 0.7 * random.normal(size=2000), random.permutation(2000)
        policy = sb.SpectralTS(plane)
        policy.update_many(order[:count], truth[order[:count]])
        mean, deviation = policy.predict(order[count:])
        covered.append(np.mean(np.abs(truth[order[count:]] - mean) < 1.96 * deviation))
    assert 0.9 <= np.mean(covered) <= (0.99 if count >= 50 else 1)


@pytest.mark.parametrize("repeat", [False, True])
def test_the_interval_of_the_winner_of_many_noisy_tries_holds_its_truth(plane, hills, repeat):
    held = 0
    for seed in range(20):
        policy = sb.SpectralTS(plane, seed=seed, repeat=repeat)
        tried = sb.simulate(policy, sb.Environment(plane, hills, noise=1.0), 80, seed=seed).nodes
        mean, deviation = policy.predict(tried)
        winner = mean.argmax()
        held += abs(mean[winner] - hills[tried[winner]]) < 1.96 * deviation[winner]
    assert held >= 17


def test_a_lone_great_result_stays_in_sight(plane):
    policy, rewards = sb.SpectralUCB(plane), np.random.default_rng(0).random(40)
    policy.update_many(range(40), np.where(np.arange(40) == 7, 500.0, rewards))
    (mean, other), (deviation, _) = policy.predict([7, 1000])
    assert mean + 1.96 * deviation > 400 and other < 2
    assert policy.select() == 7


def test_intervals_allow_for_the_poor_nodes_that_a_half_life_has_forgotten(plane, hills):
    covered = []
    for seed in range(3):
        policy = sb.SpectralTS(plane, seed=seed, half_life=50)
        sb.simulate(policy, sb.Environment(plane, hills, noise=0.1), 700, seed=seed)
        mean, deviation = policy.predict(plane.ids)
        covered.append(np.mean(np.abs(hills - mean) < 1.96 * deviation))
    assert np.mean(covered) >= 0.9
