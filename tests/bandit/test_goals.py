"""What a policy is asked to seek: `minimize`, `cost`, `budget` and `half_life`."""

from datetime import timedelta

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.bandit.policy import core_of
from sparsebandit.bandit.registry import POLICIES
from tests.bandit import policy_reference as reference
from tests.bandit.playing import play, small_basis, smooth

COSTS = 10 ** np.random.default_rng(0).random(60)
BY_COST = [name for name, entry in POLICIES.items() if "cost" in entry.takes]


class Recording(sb.parts.LinearBelief):
    """Notes what the core tells a belief."""

    def __init__(self, side):
        super().__init__(sb.parts.Design(side.basis.vectors), side.basis.eigenvalues + 1)
        self.spent, self.clock = [], []

    def exploration_factor(self, pick, random, spent=None, warm=False):
        self.spent.append(spent)
        return 1 - (spent or 0) % 1

    def learn_fading(self, rows, rewards, clock):
        self.clock += clock.tolist()
        self.learn(rows, rewards)


class RecordingModel(sb.PaperModel):
    def start(self, side):
        return Recording(side)


@pytest.mark.parametrize("name", POLICIES)
def test_minimising_mirrors_maximising(name):
    basis = small_basis(20)
    gains, clicks = np.round(smooth(basis) * 64) / 64, name.startswith("logistic")
    losses, prior = (1 - gains if clicks else -gains), np.cos(np.arange(60))
    options = {"model": "paper"} if name.startswith("spectral") else {}
    up = sb.make_policy(name, basis, prior_mean=prior, **options)
    down = sb.make_policy(name, basis, prior_mean=-prior, minimize=True, **options)
    assert [node for node, _ in play(down, losses.item, 70)] == [node for node, _ in play(up, gains.item, 70)]
    (mean, deviation), (mirrored, same) = up.predict(range(60)), down.predict(range(60))
    np.testing.assert_allclose([clicks - mean, deviation], [mirrored, same], atol=1e-12)


def test_the_default_model_minimises_and_explains_in_the_users_sign(kind):
    basis = small_basis(20)
    losses, policy = 100 + 10 * smooth(basis), kind(basis, minimize=True, repeat=False)
    nodes, paid = map(np.array, zip(*play(policy, losses.item, 40), strict=True))
    assert losses.argmin() in nodes
    np.testing.assert_allclose(policy.predict(nodes)[0], paid, atol=3)
    core, worst = core_of(policy), int(paid.argmax())
    assert sum(core.parts(nodes[0]).values()) == pytest.approx(policy.predict(nodes[:1])[0][0])
    assert core.influences(nodes[worst], nodes, paid)[worst] > 0


def test_a_minimised_click_is_still_from_0_to_1():
    policy = sb.make_policy("thompson", small_basis(20), clicks=True, minimize=True)
    with pytest.raises(sb.InputError, match="one is -1"):
        policy.update(0, -1)
    policy.update_many([0, 0, 1], [1, 1, 0])
    np.testing.assert_allclose(policy.predict([0, 1])[0], [3 / 4, 1 / 3])


@pytest.mark.parametrize("search", ["scan", "index"])
@pytest.mark.parametrize("shift", [0.0, -0.5, -3.0], ids=["gains", "both", "losses"])
def test_the_pick_has_the_best_upper_bound_per_cost(shift, search):
    basis, rewards = small_basis(20), smooth(small_basis(20)) + shift
    policy = sb.SpectralUCB(basis, model=sb.PaperModel(1), cost=COSTS, exploration=0.3, search=search)
    history, blind = play(policy, rewards.item, 50), 0
    for step, (node, _) in enumerate(history):
        mean, width = reference.ridge(basis.vectors.astype(float), basis.eigenvalues + 1, history[:step])
        bounds, seen = mean + 0.3 * width, [reward for _, reward in history[:step]]
        level = 0 if bounds.max() > 0 < max(seen, default=0) else min([0, *seen])
        assert node == ((bounds - level) / COSTS).argmax()
        blind += node == bounds.argmax()
    assert blind < 50


@pytest.mark.parametrize("prior", [None, 10 + np.cos(np.arange(60))], ids=["plain", "prior"])
@pytest.mark.parametrize("model", [sb.PaperModel(), sb.AdaptiveModel()], ids=repr)
def test_the_greedy_pick_has_the_best_mean_per_cost(kind, model, prior):
    basis, rewards = small_basis(20), 5 + 10 * smooth(small_basis(20))
    for known in (20, 24, 28, 32, 40, 48):
        policy = kind(basis, model=model, prior_mean=prior, cost=COSTS, exploration=0, repeat=False)
        policy.update_many(range(known), rewards[:known])
        ratios = policy.predict(range(known, 60))[0] / COSTS[known:]
        assert policy.select_many(5) == (known + np.argsort(-ratios)[:5]).tolist()


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("name", BY_COST)
def test_knowing_the_costs_lowers_what_is_spent(name, minimize):
    basis = small_basis(20)
    runs = [
        play(sb.make_policy(name, basis, cost=cost, minimize=minimize, repeat=False), smooth(basis).item, 35)
        for cost in (COSTS, None)
    ]
    knowing, blind = (COSTS[[node for node, _ in run]].sum() for run in runs)
    assert knowing < blind


@pytest.mark.parametrize("cost", [None, COSTS], ids=["tries", "costs"])
def test_the_budget_counts_each_try_once(kind, cost):
    policy = kind(small_basis(20), model=RecordingModel(), budget=8, cost=cost, repeat=False)
    policy.update_many([0, 1], [1.0, 0.0])
    batch = policy.select_many(3)
    policy.update(batch[0], 0.5)
    policy.cancel(batch[1])
    tries = [0, 1, *batch, *policy.select_many(5)]
    used = np.cumsum(np.ones(10) if cost is None else cost[tries])
    assert core_of(policy).belief.spent == pytest.approx(used[1:-1] / 8)


@pytest.mark.parametrize("model", [None, RecordingModel()])
def test_a_batch_is_the_picks_made_one_at_a_time(model):
    basis = small_basis(20)
    ahead, single = (sb.SpectralTS(basis, model=model, budget=30, repeat=False) for _ in range(2))
    for _ in range(5):
        batch = ahead.select_many(8)
        assert batch == [single.select() for _ in range(8)]
        for policy in (ahead, single):
            policy.update_many(batch[:6], smooth(basis)[batch[:6]])


def test_the_clock_counts_rewards_in_half_lives(kind):
    policy = kind(small_basis(20), model=RecordingModel(), half_life=4)
    policy.update_many([0, 1, 0], [1, 2, 3])
    policy.update(policy.select(), 1)
    assert core_of(policy).belief.clock == [0.25, 0.5, 0.75, 1.0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget must be a finite number above 0"),
        ({"budget": "5"}, "budget must be"),
        ({"minimize": "false"}, "True or False"),
        ({"cost": np.arange(60)}, "node 0 costs 0"),
        ({"cost": -COSTS}, "above 0"),
        ({"cost": COSTS[:5]}, "each of the 60 nodes"),
        ({"cost": COSTS * np.nan}, "finite"),
        ({"half_life": 0.5}, "at least 1"),
        ({"half_life": timedelta(days=3)}, "Campaign"),
        ({"half_life": 10, "model": sb.PaperModel()}, "needs the default model"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.SpectralTS(small_basis(20), **options)
