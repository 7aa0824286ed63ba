"""What the default model does with rewards of each kind."""

import numpy as np
import pytest
from scipy.sparse import csgraph

import sparsebandit as sb
from sparsebandit.bandit.policy import core_of


def trained(basis, rewards, count, seed=0, **options):
    """A policy that has seen `count` random nodes, and the other nodes."""
    order = np.random.default_rng(seed).permutation(basis.n_nodes)
    policy = sb.SpectralTS(basis, **options)
    policy.update_many(order[:count], rewards[order[:count]])
    return policy, order[count:]


def error(policy, nodes, truth):
    return np.sqrt(np.mean((policy.predict(nodes)[0] - truth[nodes]) ** 2))


def short_range(basis, seed):
    """Rewards that neighbours share, with nothing that the basis can see."""
    adjacency, values = basis.graph.adjacency, np.random.default_rng(seed).normal(size=basis.n_nodes)
    for _ in range(3):
        values = (values + adjacency @ values) / (1 + adjacency.sum(axis=1))
    values -= basis.vectors @ (basis.vectors.T @ values)
    return values / values.std()


def test_a_greedy_pick_has_the_best_predicted_mean(plane, hills):
    policy, rest = trained(plane, hills + short_range(plane, 0), 320, exploration=0.0, repeat=False)
    best = np.sort(policy.predict(rest)[0])[:-11:-1]
    np.testing.assert_allclose(policy.predict(policy.select_many(10))[0], best, rtol=1e-5)


def test_state_does_not_depend_on_how_updates_are_split(plane, hills, kind):
    random = np.random.default_rng(3)
    rows = random.integers(300, size=333)
    rewards = hills[rows] + random.normal(size=333)
    whole, single = kind(plane), kind(plane)
    whole.update_many(rows, rewards)
    for row, reward in zip(rows, rewards, strict=True):
        single.update(row, reward)
    np.testing.assert_array_equal(whole.predict(plane.ids), single.predict(plane.ids))
    assert whole.select_many(20) == single.select_many(20)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1.8, 32), (1, 1e9), (1e-200, 0)])
def test_other_units_give_the_same_picks(plane, hills, kind, play, scale, offset):
    rewards = np.round((hills + short_range(plane, 1)) * 1024) / 1024  # exact even beside 1e9
    plain, other = kind(plane, repeat=False), kind(plane, repeat=False)
    assert play(plain, rewards, 150) == play(other, scale * rewards + offset, 150)
    np.testing.assert_allclose(other.predict([7])[1], scale * plain.predict([7])[1], rtol=1e-5)


@pytest.mark.parametrize("repeat", [False, True])
@pytest.mark.parametrize("constant", [0.0, 0.1, -1e12])
def test_constant_rewards_keep_it_exploring(plane, kind, play, constant, repeat):
    policy = kind(plane, repeat=repeat)
    assert len(set(play(policy, np.full(2000, constant), 200))) > 150


def test_a_hit_after_a_long_run_of_zeros_is_followed_up(plane, hills, kind, play):
    hits = (hills > np.quantile(hills, 0.97)).astype(float)
    policy = kind(plane, repeat=False)
    policy.update_many(np.flatnonzero(hits == 0)[:600], np.zeros(600))
    policy.update(hills.argmax(), 1.0)
    assert hits[play(policy, hits, 40)].sum() >= 20


@pytest.mark.parametrize("outlier", [1e12, -1e12])
@pytest.mark.parametrize("before", [0, 50])
def test_one_huge_outlier_does_not_blind_it(plane, hills, kind, play, outlier, before):
    policy = kind(plane, repeat=False)
    play(policy, hills, before)
    policy.update(np.argsort(hills)[1000], outlier)
    nodes = play(policy, hills, 150)
    assert hills[nodes[-50:]].mean() > np.quantile(hills, 0.85)
    assert np.isfinite(policy.predict(plane.ids)).all()


def test_it_learns_what_the_basis_misses(plane):
    truth = short_range(plane, 2)
    assert error(*trained(plane, truth, 1000), truth) < 0.65


def test_it_learns_that_neighbours_say_nothing(plane):
    runs = [trained(plane, np.random.default_rng(seed).normal(size=2000), 1000) for seed in range(4, 8)]
    assert np.mean([policy.predict(rest)[0].std() for policy, rest in runs]) < 0.25


def test_repeats_tell_apart_nodes_that_the_basis_cannot(kind):
    basis = sb.embed(sb.Graph.from_edges([(0, leaf) for leaf in range(1, 21)]), 1)
    truth, random = np.r_[0.0, np.linspace(0, 1, 20) ** 3], np.random.default_rng(5)
    policy, nodes = kind(basis), []
    for _ in range(1500):
        nodes.append(policy.select())
        policy.update(nodes[-1], truth[nodes[-1]] + 0.3 * random.normal())
    assert truth[nodes[-300:]].mean() > 0.95


def test_regret_keeps_falling_and_ends_below_the_published_models(plane, hills, kind):
    def regret(**options):
        curves = []
        for seed in range(2):
            truth = hills + 0.7 * np.random.default_rng(seed).normal(size=2000)
            environment = sb.Environment(plane, truth, noise=0.5)
            run = sb.simulate(kind(plane, seed=seed, **options), environment, 4000, seed=seed)
            curves.append(truth.max() - run.means)
        return [part.mean() for part in np.split(np.mean(curves, axis=0), [100, 1500])]

    early, middle, late = regret()
    assert early > middle > late
    assert late < regret(model=sb.PaperModel())[-1]


def test_a_prior_mean_is_used_and_corrected(plane, hills, kind, play):
    prior = 3 * np.random.default_rng(6).normal(size=2000)
    assert prior[kind(plane, prior_mean=prior).select_many(10)].mean() > 3
    assert error(*trained(plane, prior + hills, 200, prior_mean=prior), prior + hills) < 0.4
    runs = [play(kind(plane, prior_mean=unit * prior), unit * (prior + hills), 50) for unit in (1.0, 1e6)]
    assert runs[0] == runs[1]


def test_attributes_are_used_where_they_help_and_cost_little_elsewhere(plane, hills):
    attributes = np.random.default_rng(7).normal(size=(2000, 4)) * [1e6, 1, 1e-3, 0] + 5
    truth = hills + 2e-6 * attributes[:, 0]
    assert error(*trained(plane, truth, 200, features=attributes), truth) < 0.25 * error(
        *trained(plane, truth, 200), truth
    )
    assert error(*trained(plane, hills, 200, features=attributes), hills) < 1.2 * error(
        *trained(plane, hills, 200), hills
    )


def test_a_batch_spreads_out(plane, kind):
    batch = kind(plane).select_many(20)
    assert plane.graph.adjacency[batch][:, batch].nnz <= 6


def test_pending_picks_are_not_made_again_and_again(plane):
    policy = sb.SpectralUCB(plane)
    assert len({policy.select() for _ in range(20)}) == 20


def test_under_the_paper_model_an_influence_is_what_a_change_of_that_reward_does(plane, hills):
    model = sb.PaperModel()
    rows = np.r_[np.arange(0, 2000, 25), plane.graph.adjacency[[25]].indices[:2], 1001]
    rewards = hills[rows]
    policy = sb.SpectralTS(plane, model=model)
    policy.update_many(rows, rewards)
    average = policy._core.belief.units()[0]
    for trial in (78, 80, 82):
        other = sb.SpectralTS(plane, model=model)
        other.update_many(rows, np.where(np.arange(len(rows)) == trial, average, rewards))
        for row in (25, rows[80], plane.graph.adjacency[[1001]].indices[0]):
            moved = policy.predict([row])[0] - other.predict([row])[0]
            assert policy._core.belief.influences(row, rows, rewards)[trial] == pytest.approx(
                moved[0], abs=1e-8
            )


def test_a_prior_mean_does_not_hide_that_rewards_are_hits(plane, hills, play):
    hits = (hills > 1) * 1.0
    guess = 0.05 + 0.1 * hits + 0.05 * np.random.default_rng(0).normal(size=2000)
    runs = [play(sb.SpectralTS(plane, seed=s, repeat=False, prior_mean=guess), hits, 30) for s in range(5)]
    assert hits[runs].mean() > 0.8


@pytest.mark.parametrize("reward", [1, True, 7.5, -3])
def test_known_hits_lead_a_batch_to_their_neighbourhood(plane, kind, reward):
    distances = csgraph.dijkstra(plane.graph.adjacency, indices=5, unweighted=True)
    region = np.argsort(distances)[:200]
    policy = kind(plane, repeat=False)
    policy.update_many(region[:100:20], [reward] * 5)
    assert np.isin(policy.select_many(30), region).mean() > 0.9


@pytest.mark.parametrize("prior", [-1.0, "noise", "huge"])
def test_a_poor_prior_mean_does_little_harm(plane, hills, play, prior):
    noise = np.random.default_rng(0).normal(size=2000)
    guess = {"noise": noise, "huge": 1e6 * noise}.get(prior, -hills)

    def late(**options):
        runs = [play(sb.SpectralTS(plane, seed=s, repeat=False, **options), hills, 100) for s in range(3)]
        return hills[runs][:, 50:].mean()

    assert late(prior_mean=guess) > 0.85 * late()


def test_exploration_ends_with_the_budget_and_comes_back_past_it(plane):
    belief = core_of(sb.SpectralTS(plane)).belief
    early, late, past = (belief.exploration_factor(500, True, spent) for spent in (0.0, 0.99, 1.5))
    assert early > past > 10 * late


def test_a_warm_start_skips_the_survey_through_a_batch_longer_than_itself(plane, hills, kind):
    known = np.argsort(hills)[-400::80]
    policy = kind(plane, repeat=False, exploration=0.01)
    policy.update_many(known, hills[known])
    factors, belief = [], core_of(policy).belief
    factor = belief.exploration_factor
    belief.exploration_factor = lambda *arguments: factors.append(factor(*arguments)) or factors[-1]
    policy.select_many(20)
    assert factors == [factors[0]] * 20


@pytest.mark.parametrize(
    "grades", [[5, 4, 3, 4, 5], [0.9, 0.7, 1.0, 0.8, 0.9], [2, 1, 3, 3, 2], [4, 5, 3] * 4]
)
def test_graded_hits_are_all_hits(plane, kind, grades):
    region = np.argsort(csgraph.dijkstra(plane.graph.adjacency, indices=5, unweighted=True))[:200]
    policy = kind(plane, repeat=False)
    policy.update_many(region[: 8 * len(grades) : 8], grades)
    assert np.isin(policy.select_many(30), region).mean() > 0.9


def test_known_hits_lead_through_their_own_component_before_the_hubs_of_another():
    hubs = np.argwhere(sb.generators.barabasi_albert(200, 3, seed=2).adjacency.toarray())
    basis = sb.embed(sb.Graph.from_edges([*hubs.tolist(), *((i, i + 1) for i in range(200, 209))]))
    policy = sb.SpectralUCB(basis, exploration=0, repeat=False)
    policy.update_many([203, 204], [1, 1])
    assert min(policy.select_many(8)) >= 200


@pytest.mark.parametrize("penalties", [1, 6])
def test_penalties_neither_attract_picks_nor_hide_the_other_rewards(plane, hills, kind, penalties):
    known = np.random.default_rng(0).permutation(2000)[:40]
    rewards = np.where(hills[known] < np.sort(hills[known])[penalties], -1e6, hills[known])
    policy = kind(plane, repeat=False)
    policy.update_many(known, rewards)
    assert hills[policy.select_many(10)].mean() > np.quantile(hills, 0.85)


def test_a_reward_beside_a_great_hub_changes_few_nodes():
    star = sb.Graph.from_edges([(0, leaf) for leaf in range(1, 1100)])
    core = core_of(policy := sb.SpectralTS(sb.embed(star, 1)))
    policy.update_many([1, 2, 3], [0.31, 0.77, 0.52])
    assert np.count_nonzero(core.belief.terms(0.0).offsets) <= 4


@pytest.mark.parametrize("minimize", [False, True])
def test_a_penalty_among_hits_and_misses_is_a_miss(plane, hills, kind, play, minimize):
    plain = ((hills > 1.2) ^ minimize) * 1.0
    penalised = np.where((hills < 1) & (np.arange(2000) % 3 == 0), 1e6 if minimize else -1e6, plain)
    runs = []
    for rewards in (plain, penalised):
        policy = kind(plane, repeat=False, minimize=minimize)
        policy.update_many(known := np.flatnonzero(hills < 0)[:6], rewards[known])
        runs.append(play(policy, rewards, 80))
    assert runs[0] == runs[1] and (np.abs(penalised[runs[1]]) > 1).any()


def test_zeros_after_an_early_loss_are_not_taken_for_the_best_there_is(plane, hills, play):
    rewards = np.where(hills > np.quantile(hills, 0.95), 1.0, 0.0)
    for seed in range(6):
        policy = sb.SpectralTS(plane, seed=seed, repeat=False)
        policy.update(policy.select(among=np.argsort(hills)[:200]), -1.0)
        assert rewards[play(policy, rewards, 150)].sum() > 30
