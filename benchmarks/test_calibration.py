"""Whether the default model's intervals and chances come true."""

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb
from benchmarks.tasks import AMOUNTS, GRAPHS, HITS

SEEDS = 10


def holds(truth, mean, deviation):
    return np.abs(truth - mean) <= 1.96 * deviation


def forecasts(task, seed, size=20):
    """Over 300 picks in batches: each pick's reward, and its mean and deviation as they were stated."""
    basis, rewards = task
    policy, stated = sb.SpectralTS(basis, seed=seed, repeat=False, budget=300, search="index"), []
    for _ in range(300 // size):
        batch = policy.select_many(size)
        stated.append([paid := rewards[basis.graph.rows_of(batch)], *policy.predict(batch)])
        policy.update_many(batch, paid)
    stated = np.concatenate(stated, axis=1)
    return stated[:, ~np.isnan(stated[1])], policy


def test_picks_and_untried_nodes(benchmark, tasks):
    def measures(name):
        (basis, rewards), picks, untried = tasks[name], [], []
        for seed in range(SEEDS):
            stated, policy = forecasts(tasks[name], seed)
            rows = np.random.default_rng(seed).integers(basis.n_nodes, size=2000)
            picks.append(stated)
            untried.append(holds(rewards[rows], *policy.predict(basis.ids[rows])).mean())
        picks = np.concatenate(picks, axis=1)
        thirds = np.array_split(picks[:, np.argsort(picks[1])], 3, axis=1)
        ratios = [part[1].mean() / part[0].mean() if name in HITS else 1.0 for part in thirds]
        return [holds(*picks).mean(), np.mean(untried), *ratios]

    table = np.array(benchmark.pedantic(lambda: [measures(name) for name in GRAPHS], rounds=1))
    for name, row in zip([*GRAPHS, "mean"], [*table, table.mean(axis=0)], strict=True):
        benchmark.extra_info[name] = row.round(2).tolist()
    benchmark.extra_info["columns"] = (
        "held: picks, any nodes; stated chance over hit rate, by thirds of the picks"
    )
    assert (table[:, :2].mean(axis=0) >= 0.9).all()
    assert 0.5 <= table[:, 2:].min() <= table[:, 2:].max() <= 2


def winner_holds(policy, truth, measure, steps):
    tried = set()
    for _ in range(steps // 5):
        tried.update(batch := policy.select_many(5))
        policy.update_many(batch, [measure(node) for node in batch])
    mean, deviation = policy.predict(tried := sorted(tried))
    best = mean.argmax()
    return holds(truth(tried[best]), mean[best], deviation[best])


@pytest.mark.parametrize("repeat", [False, True], ids=["once", "repeat"])
@pytest.mark.parametrize("name", [*AMOUNTS[:4], "crossed-barrel"])
def test_winners(benchmark, data, tasks, name, repeat):
    """A graph's noise is as large as its rewards' deviation. The table's is that of its real replicates."""
    random = np.random.default_rng(0)
    if name == "crossed-barrel":
        tests = (
            pd.read_csv(data / name / "replicates.csv").groupby(["n", "theta", "r", "t"]).toughness.agg(list)
        )
        basis, steps = sb.embed_table(tests.index.to_frame(index=False), cache=False), 60
        truth, measure = lambda node: np.mean(tests.iloc[node]), lambda node: random.choice(tests.iloc[node])
    else:
        (basis, rewards), steps = tasks[name], 150
        truth, noise = lambda node: rewards[basis.graph.row_of(node)], rewards.std()

        def measure(node):
            return truth(node) + noise * random.normal()

    def share():
        policies = (sb.SpectralTS(basis, seed=seed, repeat=repeat, budget=steps) for seed in range(40))
        return np.mean([winner_holds(policy, truth, measure, steps) for policy in policies])

    benchmark.extra_info["held"] = held = benchmark.pedantic(share, rounds=1)
    assert held >= 0.85  # 90%, less the chance in 40 runs
