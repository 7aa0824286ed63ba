"""Minimising, costs, budgets and known hits, against figures worked out by hand."""

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb
from tests.experiment.worlds import Cancelling, Scripted, grid_basis, hill

PATH = sb.Graph.from_edges([("a", "b"), ("b", "c"), ("c", "d")])
WORLD = sb.Environment(PATH, [6.0, 4.0, 1.0, 9.0])
COST = [2.0, 4.0, 1.0, 1.0]


@pytest.mark.parametrize(("repeat", "best", "regret"), [(True, 2, 8), (False, 5, 5)])
def test_a_minimising_run_is_told_in_the_users_sign(repeat, best, regret):
    run = sb.simulate(policy := Scripted("ab"), WORLD, 2, minimize=True, repeat=repeat)
    assert policy.log[1] == ("update", "a", 6)
    assert (run.total_reward, run.random_reward, run.best_reward, run.regret) == (10, 10, best, regret)
    assert (run.score, run.best_found, run.regret_curve.tolist()) == (0, 4, [5, regret])
    assert [(node["node"], node["reward"], node["rank"]) for node in run.best_nodes()] == [
        ("b", 4, 2),
        ("a", 6, 3),
    ]


def test_minimising_mirrors_maximising():
    policies = {"ts": "spectral-ts", "rank": "pagerank", "near": "neighbours", "class": sb.SpectralUCB}
    up, down = (
        sb.compare(
            grid_basis(),
            sb.Environment(grid_basis(), sign * hill()),
            policies,
            steps=25,
            seeds=1,
            repeat=False,
            minimize=sign < 0,
            workers=1,
        )
        for sign in (1, -1)
    )
    for measure, sign in (("regret", 1), ("score", 1), ("total_reward", -1), ("best_found", -1)):
        assert down.mean(measure) == pytest.approx({key: sign * x for key, x in up.mean(measure).items()})


def test_a_policy_that_seeks_the_opposite_is_refused():
    assert sb.simulate(sb.make_policy("random", PATH, minimize=True), WORLD, 1).minimize
    with pytest.raises(sb.InputError, match="the same `minimize=`"):
        sb.simulate(sb.make_policy("random", PATH), WORLD, 1, minimize=True)
    with pytest.raises(sb.InputError, match="the same `minimize=`"):
        sb.compare(
            PATH,
            WORLD,
            {"own": lambda graph, seed, repeat: sb.make_policy("random", graph)},
            steps=1,
            minimize=True,
        )


@pytest.mark.parametrize(("repeat", "best"), [(True, 6 * 9), (False, 9 + 6 + 3)])
def test_with_costs_a_run_is_judged_at_what_it_spent(repeat, best):
    policy = Cancelling("abcd")
    run = sb.simulate(policy, WORLD, cost=COST, budget=5, batch=3, repeat=repeat)
    assert (run.nodes.tolist(), run.total_cost, run.total_reward) == (["a", "b"], 6, 10)
    assert policy.log[3:] == [("update", "a", 6), ("update", "b", 4), ("cancel", "c")]
    assert (run.random_reward, run.best_reward, run.regret) == pytest.approx((6 * 20 / 8, best, best - 10))
    assert run.score == pytest.approx((10 - 15) / (best - 15))


def test_minimising_with_costs_counts_gains_from_the_worst_reward():
    run = sb.simulate(Scripted("b"), WORLD, 1, cost=COST, minimize=True)
    assert (run.total_reward, run.random_reward, run.best_reward) == pytest.approx((4, 4 * 20 / 8, 4 * 1))
    gain, random, best = 9 - 4, 4 * (3 + 5 + 8) / 8, 4 * (9 - 1)
    assert (run.regret, run.score) == pytest.approx((best - gain, (gain - random) / (best - random)))


@pytest.mark.parametrize("minimize", [False, True])
def test_equal_costs_change_no_measure(minimize):
    plain, costed = (
        sb.simulate(Scripted("cad"), WORLD, 3, repeat=False, minimize=minimize, cost=cost)
        for cost in (None, [7] * 4)
    )
    for measure in ("regret", "score", "random_reward", "best_reward", "regret_curve"):
        assert getattr(costed, measure) == pytest.approx(getattr(plain, measure))


def test_a_comparison_with_costs_spends_alike(tmp_path):
    cost = np.random.default_rng(0).choice([1.0, 10.0], 108)
    world, policies = sb.Environment(grid_basis(), hill()), {"aware": "spectral-ucb", "blind": sb.SpectralUCB}
    result = sb.compare(grid_basis(), world, policies, cost=cost, budget=60, seeds=2, repeat=False, workers=1)
    assert all(60 <= run["total_cost"] < 70 for run in result.runs)
    assert result.mean("total_reward")["aware"] > 1.5 * result.mean("total_reward")["blind"]
    assert result.save(tmp_path)[1].read_text().splitlines()[-1].startswith("blind,60")


@pytest.mark.parametrize(
    "hits", [["d"], ["d", "a"], ("a", "d"), {"d"}, np.array(["a", "d"]), pd.Series(["d"])]
)
def test_a_bare_list_is_a_warm_start_of_hits(hits):
    sb.simulate(policy := Scripted("b"), sb.Environment(PATH, [1, 0, 0, 1]), 1, warm_start=hits)
    assert policy.log[:-2] == [("update", node, 1) for node in hits]


@pytest.mark.parametrize(
    "known", [(["d"], [9]), {"d": 9}, pd.DataFrame({"reward": [9], "node": ["d"]}), pd.Series({"d": 9.0})]
)
def test_a_warm_start_takes_from_the_budget(known):
    run = sb.simulate(policy := Scripted("abc"), WORLD, budget=3, warm_start=known)
    assert (policy.log[0], len(run.nodes)) == (("update", "d", 9), 2)


def test_hits_on_another_scale_get_a_warning():
    with pytest.warns(UserWarning, match="the best reward here is 9"):
        sb.simulate(Scripted("b"), WORLD, 1, warm_start=["d"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give `steps=`"),
        ({"budget": 1, "warm_start": {"a": 6}}, "leaves nothing"),
        ({"budget": -1}, "above 0"),
        ({"budget": 1e15, "cost": COST}, "at most"),
        ({"steps": 1, "cost": [1, 0, 1, 1]}, "node 'b' costs 0"),
        ({"steps": 1, "minimize": "no"}, "minimize"),
    ],
)
def test_bad_objectives_are_refused(options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.simulate(Scripted("abcd"), WORLD, **options)


def test_no_pick_is_asked_for_once_the_budget_is_spent():
    run = sb.simulate(policy := Cancelling("abcd"), WORLD, cost=COST, budget=6)
    assert run.total_cost == 6 and policy.log[-2:] == [("select", "b"), ("update", "b", 4)]
