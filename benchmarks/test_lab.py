"""`suggest` as a lab uses it: beside BayBE, with limits and failures, and how far its predictions hold.

BayBE needs PyTorch, so it runs in a virtualenv of its own, whose interpreter BAYBE_PYTHON names. It plays the
first BAYBE_SEEDS seeds. Its runs take minutes, so they are kept in pytest's cache and reused.
"""

import json
import os
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sparsebandit as sb
from benchmarks import lab_tasks
from benchmarks.lab_tasks import BATCH, BUDGET, GOALS, hidden, play
from benchmarks.timing import interleave

SEEDS = range(int(os.environ.get("LAB_SEEDS", 20)))
KINDS = {
    "one_goal": [n for n in GOALS if len(GOALS[n]) == 1],
    "several": [n for n in GOALS if len(GOALS[n]) > 1],
}
# A goal, and a result that must be in the better quarter of its column.
LIMITS = {
    "arylation-cost": ("yield", "cost"),
    "suzuki-selectivity": ("objective_conversion", "objective_selectivity"),
    "lipid-nanoparticles": ("drug_loading", "particle_diameter"),
}
load = cache(lab_tasks.load)


def player(table, results, seen=None, **asked):
    """`seen` collects the picks with their predictions."""

    def choose(tried, seed):
        picks = sb.suggest(hidden(table, results, tried), count=BATCH, budget=BUDGET, seed=seed, **asked)
        if seen is not None:
            seen.append(picks)
        return picks.index.tolist()

    return choose


@cache
def ours(data, name):
    """Each seed's score, each batch's seconds, and all the picks."""
    table, goals, seen = load(data, name), GOALS[name], []
    sb.suggest(hidden(table, goals, range(10)), goals=goals)  # makes the basis, as BayBE's space is made once
    runs = [play(len(table), player(table, goals, seen, goals=goals), seed) for seed in SEEDS]
    score = lab_tasks.scorer(table, goals)
    return pd.Series([score(run[0]) for run in runs]), np.ravel([run[1] for run in runs]), pd.concat(seen)


def baybe_runs(data, path):
    wanted = [(name, seed) for seed in range(int(os.environ.get("BAYBE_SEEDS", 0))) for name in GOALS]
    path.touch()
    done = {(run["table"], run["seed"]) for run in map(json.loads, path.read_text().splitlines())}
    if missing := [f"{name}:{seed}" for name, seed in wanted if (name, seed) not in done]:
        with path.open("a") as log:
            command = [os.environ["BAYBE_PYTHON"], "-m", "benchmarks.baybe_peer", data, *missing]
            subprocess.run(command, stdout=log, check=True)
    return pd.DataFrame(map(json.loads, path.read_text().splitlines()))


def figure(values):
    return f"{values.mean():.3f} ± {values.sem():.3f}"


def not_significantly_below(leads):
    return len(leads) < 2 or leads.mean() + stats.t.ppf(0.975, len(leads) - 1) * leads.sem() >= 0


@pytest.mark.parametrize("kind", KINDS)
def test_beside_baybe(benchmark, data, pytestconfig, kind):
    found = benchmark.pedantic(lambda: {name: ours(data, name) for name in KINDS[kind]}, rounds=1)
    benchmark.extra_info.update({name: figure(scores) for name, (scores, *_) in found.items()})
    if (runs := baybe_runs(data, pytestconfig.cache.mkdir("baybe") / "runs.jsonl")).empty:
        pytest.skip("set BAYBE_PYTHON and BAYBE_SEEDS to play BayBE")
    leads, ratios = {}, {}
    for name, (scores, seconds, _) in found.items():
        theirs = runs[(runs.table == name) & (runs.seed < len(SEEDS))].set_index("seed")
        rival = theirs.tried.map(lab_tasks.scorer(load(data, name), GOALS[name]))
        leads[name], slow = scores[rival.index] - rival, np.median(theirs.seconds.sum())
        ratios[name] = slow / np.median(seconds)
        benchmark.extra_info[f"{name} on BayBE's {len(rival)} seeds"] = (
            f"{scores[rival.index].mean():.3f} against {rival.mean():.3f}, "
            f"{np.median(seconds):.3f} s against {slow:.2f} s"
        )
    assert np.mean([lead.mean() for lead in leads.values()]) >= 0
    assert all(map(not_significantly_below, leads.values())) and min(ratios.values()) >= 10


def test_beside_the_average_of_the_goals(benchmark, data):
    """The rival is told more than a lab knows: each goal is scaled by the whole table's median and best."""

    def by_average(name):
        table, goals = load(data, name), GOALS[name]
        merged = table.drop(columns=list(goals)).assign(average=lab_tasks.scaled(table, goals).mean(axis=1))
        choose, score = player(merged, ["average"], target="average"), lab_tasks.scorer(table, goals)
        return pd.Series([score(play(len(table), choose, seed)[0]) for seed in SEEDS])

    rivals = benchmark.pedantic(lambda: {name: by_average(name) for name in KINDS["several"]}, rounds=1)
    benchmark.extra_info.update({name: figure(scores) for name, scores in rivals.items()})
    leads = sum(ours(data, name)[0] - scores for name, scores in rivals.items()) / len(rivals)
    benchmark.extra_info["lead"] = figure(leads)
    assert leads.mean() >= 0


def test_intervals_hold_on_the_picks(benchmark, data):
    shares = {}
    for name, picks in benchmark.pedantic(lambda: {n: ours(data, n)[2] for n in GOALS}, rounds=1).items():
        for goal in GOALS[name]:
            prefix = f"{goal}_" * (len(GOALS[name]) > 1)
            stated = picks.dropna(subset=f"{prefix}mean")
            errors = load(data, name)[goal][stated.index].to_numpy() - stated[f"{prefix}mean"]
            shares[f"{name} {goal}"] = round((errors.abs() <= 1.96 * stated[f"{prefix}sd"]).mean(), 3)
    benchmark.extra_info.update(shares)
    assert min(shares.values()) >= 0.9


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_on_a_result(benchmark, data, name):
    (goal, limited), seen = LIMITS[name], []
    table = load(data, name).drop(columns=GOALS[name].keys() - {goal, limited})
    low, high = table[limited].quantile([0.25, 0.75])
    limit = (high, np.inf) if GOALS[name][limited] == "max" else (-np.inf, low)
    meets = table[limited].between(*limit).to_numpy()
    worth = np.where(meets, table[goal], 0) / table[goal][meets].max()

    def played(choose):
        tried = np.array([play(len(table), choose, seed)[0] for seed in SEEDS])
        best = worth[tried].max(axis=1)
        return {"meet": meets[tried[:, BATCH:]].mean(), "found": (best == 1).mean(), "best": best.mean()}

    choose = player(table, [goal, limited], seen, target=goal, limits={limited: limit})
    learned = benchmark.pedantic(played, [choose], rounds=1)
    ignored = played(player(table, [goal], target=goal, ignore=[limited]))
    stated = pd.concat(seen).chance.dropna()
    benchmark.extra_info.update({key: f"{learned[key]:.2f} against {ignored[key]:.2f}" for key in learned})
    benchmark.extra_info["chance"] = f"{stated.mean():.2f} stated, {meets[stated.index].mean():.2f} true"
    assert learned["meet"] > ignored["meet"] and learned["found"] > ignored["found"]
    assert 0.5 < stated.mean() / meets[stated.index].mean() < 2


def test_failures_that_cluster(benchmark, data):
    """The barrels with the most struts fail. The rival deletes each failed row."""
    table = load(data, "crossed-barrel")
    fails = (table.n == table.n.max()).to_numpy()
    table = table.assign(toughness=table.toughness.astype(object).mask(fails, "failed"))

    def without_failures(tried, seed):
        kept = table.drop([row for row in tried if fails[row]])
        return player(kept, ["toughness"], target="toughness")(tried, seed)

    def failed(choose):
        return np.mean([fails[play(len(table), choose, seed)[0][BATCH:]] for seed in SEEDS])

    learned = benchmark.pedantic(failed, [player(table, ["toughness"], target="toughness")], rounds=1)
    benchmark.extra_info.update(failed=learned, deleting=failed(without_failures))
    assert learned < benchmark.extra_info["deleting"]


@pytest.mark.parametrize("goals", [{"y": "max"}, {"y": "max", "z": "min"}], ids=["one_goal", "two_goals"])
def test_ten_times_the_results(benchmark, goals):
    """2,000 against 200, among 10,000 candidates."""
    table = pd.DataFrame(sb.candidates({"a": list("pqrstuvwxy"), **dict.fromkeys("bcd", range(10))}))
    table, rng = table.sample(frac=1, random_state=0, ignore_index=True), np.random.default_rng(0)
    table["y"] = np.sin(table.b / 2) + table.a.map(ord) % 3 * table.c / 9 + rng.normal(0, 0.1, len(table))
    table["z"] = table.c + np.cos(table.d) + rng.normal(0, 0.1, len(table))
    many, few = (hidden(table, "yz", range(results)) for results in (2000, 200))
    medians = interleave(
        benchmark, lambda: sb.suggest(many, goals=goals), lambda: sb.suggest(few, goals=goals), rounds=3
    )
    assert medians.case <= 15 * medians.peer
