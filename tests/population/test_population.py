"""A population as users hold it."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb
from tests.population.worlds import NODES, click_log, click_rates, serve, star_log


def from_clicks(basis, log=None, **settings):
    log = click_log() if log is None else log
    return sb.Population(basis, log, missing_reward=0, **{"repeat": False, **settings})


def test_new_users_are_served_by_their_taste(basis):
    nodes, _ = serve(from_clicks(basis), 12, 20)
    rates = [click_rates(user)[nodes[user] - 1000].mean() for user in range(12)]
    assert np.mean(rates) > 0.62  # the best 20 for everyone alike give 0.50, and for each user 0.72


@pytest.mark.parametrize(("log", "missing"), [(click_log(), 0), (star_log(), None)])
def test_a_returning_user_gets_new_nodes_of_their_kind(basis, log, missing):
    lists = sb.Population(basis, log, missing_reward=missing, repeat=False).recommend(range(30), 5)
    assert np.mean([(np.array(nodes) - 1000) % 3 == user % 3 for user, nodes in enumerate(lists)]) > 0.85
    assert not any(set(nodes) & set(log.node[log.user == user]) for user, nodes in enumerate(lists))


def test_without_history_it_learns_means_and_then_tastes(basis):
    nodes, _ = serve(sb.Population(basis, repeat=False), 150, 20)
    assert np.mean([click_rates(user)[nodes[user] - 1000] for user in range(120, 150)]) > 0.54


def test_the_graph_describes_nodes_without_history(basis):
    log, new = click_log(), [1010, 1011, 1012, 1070, 1071, 1072]
    means, deviations = from_clicks(basis, log[~log.node.isin(new)]).predict("x", new)
    assert means == pytest.approx([0.5] * 3 + [0.2] * 3, abs=0.1)
    assert (deviations > 0).all()


@pytest.mark.parametrize("cost", [None, np.linspace(1, 2, NODES)])
def test_a_node_that_nobody_chose_is_listed_after_the_proven_ones_until_someone_does(basis, cost):
    log, unsold = click_log(), [1010, 1011, 1070]
    population = from_clicks(basis, log[~log.node.isin(unsold)], cost=cost)
    population.update("bob", 1010, 0.0)
    for nodes in population.recommend([0, 1, "new"], NODES, allow_fewer=True):
        assert sorted(nodes[-3:-1]) == [1010, 1011] and nodes[-1] == 1070
    population.update("bob", 1011, 1.0)
    assert 1011 in population.recommend(["new"], 40)[0]


def test_features_describe_nodes_without_history(basis):
    liked = np.random.default_rng(0).random(NODES) < 0.5
    log = pd.DataFrame([(u, 1000 + r, float(liked[r])) for u in range(5) for r in range(0, NODES, 2)])
    means, _ = sb.Population(basis, log, features=liked[:, None] * 1e6).predict("x", basis.ids[1::2])
    assert means == pytest.approx(1.0 * liked[1::2], abs=0.2)


@pytest.mark.parametrize("repeat", [False, True])
@pytest.mark.parametrize("among", [None, range(1005, 1100, 2)])
def test_recommend_ranks_by_the_predicted_means(basis, repeat, among):
    population, had = from_clicks(basis, repeat=repeat), {"nobody": set(), "long": set(range(1000, 1070))}
    population.update_many("long", range(1000, 1070), np.arange(70) % 3 == 0)
    had[4] = set(click_log().query("user == 4").node) | set(population.select_many(4, 3, among))
    for user, nodes in zip(had, population.recommend(had, 6, among), strict=True):
        allowed = np.array([node for node in among or basis.ids if repeat or node not in had[user]])
        assert nodes == allowed[np.argsort(-population.predict(user, allowed)[0])[:6]].tolist()


@pytest.mark.parametrize("search", ["scan", "index"])
@pytest.mark.parametrize("cost", [None, np.linspace(9, 1, NODES)])
def test_a_greedy_pick_is_the_first_recommendation(basis, search, cost):
    population = from_clicks(basis, repeat=True, exploration=0, search=search, cost=cost)
    for step in range(15):
        means = population.predict("ann", basis.ids)[0] / (1 if cost is None else cost)
        node = population.select("ann")
        assert population.recommend(["ann"], 1) == [[node]]
        assert node == basis.ids[means.argmax()]
        population.update("ann", node, step % 3 == 0)


def test_minimising_mirrors_maximising(basis):
    log = star_log()
    up, down = sb.Population(basis, log), sb.Population(basis, log.assign(reward=-log.reward), minimize=True)
    for reward in (1.0, 5.0, 2.0):
        node = up.select(3)
        assert node == down.select("3")
        up.update(3, node, reward), down.update(3, node, -reward)
    assert up.predict(3, basis.ids)[0] == pytest.approx(-down.predict(3, basis.ids)[0])


def test_old_rewards_fade(basis):
    fading, lasting = sb.Population(basis, half_life=40), sb.Population(basis)
    for population in (fading, lasting):
        for user in range(300):
            population.update_many(user, [1000, 1060], [user < 200, user >= 200])
    assert fading.predict("x", [1000, 1060])[0] == pytest.approx([0, 1], abs=0.25)
    assert lasting.predict("x", [1000, 1060])[0] == pytest.approx([2 / 3, 1 / 3], abs=0.15)


@pytest.mark.parametrize("in_history", [True, False])
@pytest.mark.parametrize("reward", [1.0, 1e30])
def test_one_user_cannot_take_over(basis, in_history, reward):
    flood = pd.DataFrame({"user": 999, "node": np.tile(np.arange(1060, 1120), 200), "reward": reward})
    flooded = from_clicks(basis, pd.concat([click_log(), flood]) if in_history else None)
    if not in_history:
        flooded.update_many(999, flood.node, flood.reward)
    assert flooded.predict("x", basis.ids)[0] == pytest.approx(
        from_clicks(basis).predict("x", basis.ids)[0], abs=0.04
    )
    assert len(flooded.recommend([999], 3)[0]) == 3 and flooded.select(999) < 1060


def test_pending_picks_and_refusals(basis):
    population = sb.Population(basis, repeat=False)
    first, second = population.select_many("ann", 2, among=[1000, 1001])
    population.cancel("ann", first)
    before = population.summary()
    for error, call in [
        (sb.ExhaustedError, lambda: population.select("ann", among=[first, second])),
        (sb.ExhaustedError, lambda: population.recommend(["bob", "ann"], NODES - 1)),
        (sb.InputError, lambda: population.cancel("ann", first)),
        (sb.InputError, lambda: population.cancel("bob", second)),
        (sb.InputError, lambda: population.update("bob", 5, 1.0)),
        (sb.InputError, lambda: population.update_many("ann", [second, first], [1.0, np.nan])),
        (sb.InputError, lambda: population.select(None)),
        (sb.InputError, lambda: population.recommend("ann", 3)),
        (sb.InputError, lambda: sb.Population(basis, budgt=3)),
    ]:
        with pytest.raises(error):
            call()
    assert population.summary() == before and before["pending"] == 1
    population.update("ann", second, 1.0)
    assert population.summary()["pending"] == 0


def test_threads_lose_nothing(basis):
    population = from_clicks(basis)

    def work(_):
        nodes = []
        for _ in range(25):
            nodes.append(population.select("all"))
            population.update("all", nodes[-1], 1.0)
            population.recommend(["all", 2], 3)
        return nodes

    with ThreadPoolExecutor(4) as threads:
        assert len({node for nodes in threads.map(work, range(4)) for node in nodes}) == 100
    assert population.summary()["rewards"] == len(click_log()) + 100


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (-1, 1), (0, 20)])
@pytest.mark.parametrize("minimize", [False, True])
def test_means_of_yes_or_no_rewards_lie_between_the_two(basis, no, yes, minimize):
    log = click_log().assign(reward=yes)
    population = sb.Population(basis, log, missing_reward=no, minimize=minimize)
    means = np.array([population.predict(user, basis.ids)[0] for user in range(90)])
    assert no <= means.min() and means.max() <= yes
    assert all(len(set(row)) == NODES for row in means)
    population.update_many("x", [1000] * 30, [5 * yes] * 30)
    assert population.predict("x", [1000])[0] > yes


@pytest.mark.parametrize("misses", [0, 20])
@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_deviations_are_in_the_units_of_the_rewards_from_the_first(basis, misses, minimize, factor):
    plain, scaled = (sb.Population(basis, minimize=minimize) for _ in range(2))
    for population in (plain, scaled):
        population.update_many("ann", basis.ids[60 : 60 + misses], np.zeros(misses))
    for node, reward in enumerate(np.random.default_rng(0).normal(size=30), 1000):
        plain.update("ann", node, reward), scaled.update("ann", node, factor * reward)
        for user in ("ann", "new"):
            expected = factor * plain.predict(user, basis.ids)[1]
            assert scaled.predict(user, basis.ids)[1] == pytest.approx(expected, rel=1e-3)


def test_early_deviations_cover_rewards_that_lie_far_from_zero(basis):
    population = sb.Population(basis)
    population.update_many("ann", [1000, 1060], [900, 901])
    (mean,), (deviation,) = population.predict("ann", [1000])
    assert abs(mean - 900) < 2 * deviation


@pytest.mark.parametrize("missing", [None, 0])
@pytest.mark.parametrize("dated", [False, True])
def test_the_old_rows_of_a_history_fade(basis, missing, dated):
    lines = [(user, 1000 if user < 200 else 1060, 1.0) for user in range(300)]
    if missing is None:
        lines = [line for user, node, _ in lines for line in ((user, node, 1.0), (user, 2060 - node, 0.0))]
    log = pd.DataFrame(lines, columns=["user", "node", "reward"])
    if dated:
        log = log.assign(timestamp=1_700_000_000 + log.index).sample(frac=1, random_state=0)
    fading, lasting = (sb.Population(basis, log, missing_reward=missing, half_life=h) for h in (30, None))
    assert fading.predict("x", [1000, 1060])[0] == pytest.approx([0, 1], abs=0.25)
    assert lasting.predict("x", [1000, 1060])[0] == pytest.approx([2 / 3, 1 / 3], abs=0.1)


def test_the_first_rewards_set_the_level_of_the_means(basis):
    population = sb.Population(basis)
    for step, node in enumerate(range(1000, 1120, 6)):
        population.update("ann", node, 500 + np.cos(step))
        assert population.predict("bob", basis.ids)[0] == pytest.approx(500, abs=3)


def test_picks_do_not_depend_on_the_origin_of_the_rewards(basis):
    def picks(offset):
        population, nodes = sb.Population(basis), []
        for step in range(25):
            nodes.append(population.select(step % 4))
            population.update(step % 4, nodes[-1], offset + np.cos(nodes[-1] / 9))
        return nodes

    assert picks(7) == picks(-300) and len(set(picks(7))) > 4


def test_links_find_what_no_few_factors_can():
    """Each user has clicked some of one of 150 small bundles, which the graph knows nothing of."""
    random = np.random.default_rng(0)
    bundles = random.permutation(600).reshape(150, 4)
    had = [random.permutation(bundles[user % 150]) for user in range(1200)]
    log = pd.DataFrame([(user, item) for user, items in enumerate(had) for item in items[: 2 + user % 2]])
    population = sb.Population(sb.embed(sb.generators.lattice((600,)), k=4), log, repeat=False)
    lists = population.recommend(range(1200), 2)
    assert np.mean([items[3] in best for items, best in zip(had, lists, strict=True)]) > 0.95
    for number, bundle in enumerate(bundles[:50]):
        population.update(f"new {number}", bundle[0], 1.0)
    lists = population.recommend([f"new {number}" for number in range(50)], 3)
    assert np.mean([len(set(best) & set(bundle)) for best, bundle in zip(lists, bundles, strict=False)]) > 2.5


def test_a_user_who_has_had_nearly_all_gets_a_short_list_on_request(basis):
    population = from_clicks(basis)
    population.update_many("crawler", basis.ids[2:], np.ones(NODES - 2))
    with pytest.raises(sb.ExhaustedError, match="crawler"):
        population.recommend([1, "crawler"], 5)
    full, short = population.recommend([1, "crawler"], 5, allow_fewer=True)
    assert len(full) == 5 and sorted(short) == [1000, 1001]


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_tiny_and_odd_logs_are_served(basis, seed):
    random = np.random.default_rng(seed)
    size, users, nodes = (random.choice(sizes) for sizes in ([1, 2, 5, 200], [1, 2, 30], [1, 3, NODES]))
    values = [[1.0], [0.0], [0.0, 1.0], [-3.0, 1e-9, 4.0], [1e-30, 2e-30], [0.0, 1.0, 1e30]][seed % 6]
    lines = random.integers(users, size=size), 1000 + random.integers(nodes, size=size)
    log = pd.DataFrame({"user": lines[0], "node": lines[1], "reward": random.choice(values, size)})
    settings = {"missing_reward": [None, 0, 2], "half_life": [None, 1, 50], "minimize": [False, True]}
    population = sb.Population(basis, log, **{key: random.choice(some) for key, some in settings.items()})
    for step in range(4):
        population.update(step % 2, population.select(step % 2), random.choice(values))
    assert [len(set(best)) for best in population.recommend([0, "new"], 5)] == [5, 5]
    means, deviations = population.predict(0, basis.ids)
    if set(values) - {0, 1}:
        assert np.isfinite(means).all() and (deviations > 0).all()


def test_means_are_blank_without_rewards_and_from_hits_alone(basis):
    population = sb.Population(basis)
    for node in (1000, 1001, 1002):
        assert np.isnan(population.predict("ann", [1050])).all()
        population.update("ann", node, node < 1002)
    assert 0 < population.predict("ann", [1050])[0] < 1


def test_export_gives_every_reward_and_pending_pick(basis):
    population = sb.Population(basis, log := star_log(5), minimize=True)
    population.update_many("ann", [1003, 1003], [2.5, -1.0])
    pick = population.select(3)
    told = [("ann", 1003, 2.5), ("ann", 1003, -1.0)]
    rows = [tuple(row.values()) for row in population.export()]
    assert rows == sorted(log.astype({"user": str}).itertuples(index=False, name=None)) + told
    assert [tuple(row.values()) for row in population.export(user="ann")] == told
    assert population.export(pending=True) == [{"user": "3", "node": pick, "reward": None}]
    assert population.export(user="nobody") == population.export(user="ann", pending=True) == []


def test_the_export_of_a_fading_history_rebuilds_it(basis):
    log = pd.DataFrame({"user": list("babab"), "node": 1001, "reward": [3.0, 5.0, 4.0, 0.0, 1.0]})
    population = sb.Population(basis, log, half_life=1)
    assert population.export() == log.to_dict("records")
    rebuilt = sb.Population(basis, population.export(), half_life=1)
    assert np.array_equal(rebuilt.predict("a", basis.ids), population.predict("a", basis.ids))


def test_expire_closes_only_stale_picks(basis, monkeypatch):
    population, now = sb.Population(basis, repeat=False), time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now - 7200)
        stale, _ = population.select_many("ann", 2), population.select("bob")
    fresh = population.select("ann")
    assert population.expire(timedelta(hours=3)) == 0
    assert population.expire(timedelta(hours=1), user="ann") == 2
    assert population.expire(timedelta(hours=1)) == 1
    assert [row["node"] for row in population.export(pending=True)] == [fresh]
    population.update("ann", stale[0], 1.0)
    with pytest.raises(sb.ExhaustedError):
        population.select("ann", among=stale)
    with pytest.raises(sb.InputError, match="timedelta"):
        population.expire(3600)
