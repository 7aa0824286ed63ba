import itertools
import time

import numba
import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.experiment.simulation import stopwatch
from tests.experiment.worlds import Cancelling, Scripted, grid_basis, hill

PATH = sb.Graph(np.eye(5, k=1), ids=list("abcde"))
MEANS = [0.0, 1.0, 2.0, 3.0, 9.0]


def test_measures_worked_by_hand_with_repeats():
    run = sb.simulate(Scripted("aee"), sb.Environment(PATH, MEANS), 3)
    assert run.nodes.tolist() == list("aee")
    assert (run.total_reward, run.random_reward, run.best_reward, run.regret) == (18, 9, 27, 9)
    assert run.regret_curve.tolist() == [9, 9, 9]
    assert run.score == 0.5


def test_without_repeats_the_best_nodes_are_the_yardstick():
    run = sb.simulate(Scripted("dbe"), sb.Environment(PATH, MEANS), 3, repeat=False)
    assert (run.best_reward, run.regret) == (14, 1)
    assert run.regret_curve.tolist() == [6, 8, 1]
    assert run.score == pytest.approx(0.8)


def test_the_best_nodes_in_any_order_have_exactly_no_regret():
    basis, order = grid_basis(), np.argsort(hill())[-50:]
    run = sb.simulate(Scripted(basis.ids[order]), sb.Environment(basis, hill()), 50, repeat=False)
    assert (run.regret, run.score) == (0, 1)


def test_a_warm_start_is_told_first_and_leaves_the_yardsticks():
    policy = Scripted("da")
    run = sb.simulate(policy, sb.Environment(PATH, MEANS), 2, repeat=False, warm_start=(["e"], [7.0]))
    assert policy.log[0] == ("update", "e", 7.0)
    assert (run.best_reward, run.random_reward, run.total_reward) == (5, 3, 3)


@pytest.mark.parametrize(("means", "repeat"), [([0.1] * 5, True), ([0.0] * 5, True), (hill()[:5], False)])
def test_no_score_where_every_policy_does_the_same(means, repeat):
    assert np.isnan(sb.simulate(Scripted("abcde"), sb.Environment(PATH, means), 5, repeat=repeat).score)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_the_score_ignores_the_units(scale, offset):
    environment = sb.Environment(PATH, np.array(MEANS) * scale + offset)
    assert sb.simulate(Scripted("aee"), environment, 3).score == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("batch", "delay", "order"),
    [
        (1, 0, "aAbBcCdDeE"),
        (2, 0, "abABcdCDeE"),
        (1, 2, "abcAdBeCDE"),
        (2, 1, "abcdABeCDE"),
        (9, 9, "abcdeABCDE"),
    ],
)
def test_rewards_come_so_many_batches_late(batch, delay, order):
    policy = Scripted("abcde")
    sb.simulate(policy, sb.Environment(PATH, MEANS), 5, batch=batch, delay=delay)
    assert "".join(node if call == "select" else node.upper() for call, node, *_ in policy.log) == order


@pytest.mark.parametrize("kind", [Scripted, Cancelling])
def test_lost_rewards_are_earned_but_never_told(kind):
    policy = kind(itertools.cycle("abcde"))
    run = sb.simulate(policy, sb.Environment(PATH, MEANS), 2000, batch=4, delay=1, lost=0.3)
    assert run.lost.mean() == pytest.approx(0.3, abs=0.04)
    assert run.total_reward == 6000
    assert [call[2] for call in policy.log if call[0] == "update"] == run.rewards[~run.lost].tolist()
    cancelled = [call[1] for call in policy.log if call[0] == "cancel"]
    assert cancelled == (run.nodes[run.lost].tolist() if kind is Cancelling else [])


def test_a_real_policy_is_left_with_nothing_pending():
    policy, environment = sb.SpectralUCB(grid_basis(), repeat=False), sb.Environment(grid_basis(), hill())
    run = sb.simulate(policy, environment, 47, batch=5, delay=2, lost=0.2)
    assert len(set(run.nodes)) == 47 and not policy._core.pending
    assert run.best_reward == pytest.approx(np.sort(hill())[-47:].sum())


def test_the_policy_hears_how_many_steps_are_coming():
    policy = Scripted("ab")
    policy.expect = policy.log.append
    sb.simulate(policy, sb.Environment(PATH, MEANS), 2)
    assert policy.log[0] == 2


def test_every_policy_meets_the_same_noise():
    environment = sb.Environment(PATH, MEANS, noise=0.5)
    runs = [
        sb.simulate(Scripted(itertools.repeat(n)), environment, 3000, seed=s)
        for n, s in [("a", 1), ("e", 1), ("a", 2)]
    ]
    first, second, other = (run.rewards - run.means for run in runs)
    np.testing.assert_allclose(first, second, atol=1e-12)
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.1
    assert first.std() == pytest.approx(0.5, rel=0.05)
    assert runs[1].regret == 0


def test_clicks_have_their_probability():
    environment = sb.Environment(PATH, [0, 0.2, 0.5, 0.9, 1], clicks=True)
    rewards = sb.simulate(Scripted(itertools.cycle("abcde")), environment, 10_000).rewards
    assert set(rewards) == {0, 1}
    np.testing.assert_allclose(rewards.reshape(-1, 5).mean(axis=0), environment.means, atol=0.04)


def test_synthetic_rewards_are_smooth_and_seeded():
    basis = grid_basis()
    rewards = sb.smooth_rewards(basis, seed=3)
    rows, columns = basis.graph.adjacency.nonzero()
    assert (rewards.min(), rewards.max()) == (0, 1)
    assert np.corrcoef(rewards[rows], rewards[columns])[0, 1] > 0.6
    assert np.array_equal(rewards, sb.smooth_rewards(basis, seed=3))
    assert not np.array_equal(rewards, sb.smooth_rewards(basis, seed=4))
    assert set(sb.smooth_rewards(basis.leading(1))) == {0.5}


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("aa", {"repeat": False}, "again at step 2"),
        ("az", {}, "'z' is not in the graph"),
        ("ab", {"lost": 20}, "share from 0 to 1"),
        ("ab", {"lost": float("nan")}, "share from 0 to 1"),
        ("ab", {"batch": 0}, "batch must be"),
        ("ab", {"delay": -1}, "delay must be"),
        ("ab", {"warm_start": (["a"], [1, 2])}, "1 nodes need"),
        ("ab", {"warm_start": (list("abcd"), [1] * 4), "repeat": False}, "1 outside the warm start"),
    ],
)
def test_bad_runs_are_refused(script, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.simulate(Scripted(script), sb.Environment(PATH, MEANS), 2, **options)


@pytest.mark.parametrize(
    ("means", "options", "message"),
    [
        (MEANS[1:], {}, "each of the 5 nodes"),
        ([np.nan] * 5, {}, "finite"),
        (MEANS, {"noise": -1}, "noise"),
        (MEANS, {"clicks": True}, "node 'c' has 2"),
        ([0] * 5, {"clicks": True, "noise": 1}, "not both"),
    ],
)
def test_bad_environments_are_refused(means, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.Environment(PATH, means, **options)


def test_the_clock_leaves_out_compiling():
    wall, function = time.perf_counter(), numba.njit(lambda x: x + 1)
    with stopwatch() as elapsed:
        function(1)
        (timers,) = (metadata["timers"] for metadata in function.get_metadata().values())
        assert 0 < elapsed() < time.perf_counter() - wall - timers["compiler_lock"] / 2
