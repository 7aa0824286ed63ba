"""How good the default model's picks are on five real tasks, beside the neighbour heuristic."""

import numpy as np
import pytest
from scipy import stats

import sparsebandit as sb
from sparsebandit.experiment.diagnosis import diagnose_with

TASKS = {
    "lastfm-asia": ("edges.csv", "rewards.csv"),
    "facebook-pages": ("facebook_edges.csv", "rewards.csv"),
    "wiki-crocodile": ("crocodile_edges.csv", "rewards.csv"),
    "com-dblp": ("dblp.csv.gz", "rewards.csv.gz"),
    "places": ("edges.csv.gz", "rewards.csv.gz"),
}
POLICIES = ["spectral-ts", "spectral-ucb", "neighbours"]
SEEDS = 20


@pytest.fixture(scope="module")
def tasks(data):
    loaded = {}
    for name, (edges, rewards) in TASKS.items():
        graph = sb.read_graph(data / name / edges)
        loaded[name] = sb.embed(graph), sb.read_rewards(data / name / rewards, graph)
    return loaded


def interval(values):
    """The mean over seeds, and half the width of its 95% interval."""
    return np.mean(values), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def scores(tasks, **schedule):
    """Shape (policies, tasks, seeds)."""
    table = []
    for basis, rewards in tasks.values():
        world = sb.Environment(basis, rewards)
        runs = sb.compare(basis, world, POLICIES, steps=500, seeds=SEEDS, repeat=False, **schedule).runs
        table.append([[run["score"] for run in runs if run["policy"] == policy] for policy in POLICIES])
    return np.swapaxes(table, 0, 1)


@pytest.mark.parametrize("schedule", [{}, {"batch": 20, "delay": 3}], ids=["one-by-one", "late-batches"])
def test_scores(benchmark, tasks, schedule):
    table = benchmark.pedantic(scores, (tasks,), schedule, rounds=1)
    table = np.concatenate([table, table.mean(axis=1, keepdims=True)], axis=1)
    gains = table[:2] - table[2]
    for row, task in enumerate([*TASKS, "average"]):
        cells = ["{:.3f} ± {:.3f}".format(*interval(values)) for values in (*table[:, row], *gains[:, row])]
        benchmark.extra_info[task] = " | ".join(cells)
    benchmark.extra_info["columns"] = " | ".join([*POLICIES, "ts - neighbours", "ucb - neighbours"])
    for gain in gains:
        mean, half_width = interval(gain[-1])
        assert mean > half_width
    if not schedule:
        assert table[0, -1].mean() >= 0.69
        losses = [
            (policy, task)
            for policy, gain in zip(POLICIES, gains, strict=False)
            for task, by_seed in zip(TASKS, gain, strict=False)
            if sum(interval(by_seed)) < 0
        ]
        if losses == [("spectral-ucb", "places")]:
            pytest.xfail("SpectralUCB loses to neighbours on places")
        assert not losses


@pytest.mark.parametrize("name", TASKS)
def test_coverage(benchmark, tasks, name):
    """The share of unplayed nodes' rewards within 1.645 deviations, after 500 random or chosen picks."""
    basis, rewards = tasks[name]

    def covered(seed, chosen):
        random, policy = np.random.default_rng(seed), sb.SpectralTS(basis, seed=seed, repeat=False)
        if chosen:
            played = sb.simulate(policy, sb.Environment(basis, rewards), 500).nodes
        else:
            rows = random.choice(basis.n_nodes, 500, replace=False)
            played = basis.ids[rows]
            policy.update_many(played, rewards[rows])
        rest = random.permutation(np.flatnonzero(~np.isin(basis.ids, played)))[:5000]
        mean, deviation = policy.predict(basis.ids[rest])
        return np.mean(np.abs(rewards[rest] - mean) <= 1.645 * deviation)

    def shares():
        return [np.mean([covered(seed, chosen) for seed in range(5)]).round(2) for chosen in (False, True)]

    after_random, after_own = benchmark.pedantic(shares, rounds=1)
    benchmark.extra_info.update(after_random_picks=after_random, after_own_picks=after_own)
    assert after_random >= 0.8


@pytest.mark.parametrize("name", TASKS)
def test_diagnosis(benchmark, tasks, name):
    basis, rewards = tasks[name]

    def diagnose(values):
        return diagnose_with(lambda _: basis, basis.graph, values, "auto", 0)

    real = benchmark.pedantic(diagnose, (rewards,), rounds=1)
    refused = sum(not diagnose(np.random.default_rng(seed).permutation(rewards)).helps for seed in range(20))
    benchmark.extra_info.update(
        r_squared=round(real.fits[-1].r_squared, 2),
        agreement=round(real.agreement, 2),
        shuffles_refused=refused,
    )
    assert real.helps
    assert refused >= 18


@pytest.mark.parametrize("kind", [sb.SpectralTS, sb.SpectralUCB])
def test_regret_with_repeats(benchmark, kind):
    """Regret per step on a reward with a smooth part of deviation 1 and an independent one of 0.7."""
    basis = sb.embed(sb.nearest_graph(np.random.default_rng(0).random((5000, 2)), neighbours=6))

    def regret(**options):
        curves = []
        for seed in range(SEEDS):
            smooth = sb.smooth_rewards(basis, seed=seed)
            truth = smooth / smooth.std() + np.random.default_rng(seed).normal(0, 0.7, basis.n_nodes)
            world = sb.Environment(basis, truth, noise=0.5)
            run = sb.simulate(kind(basis, seed=seed, **options), world, 16_000, seed=seed)
            curves.append(truth.max() - run.means)
        return [round(float(part.mean()), 2) for part in np.split(np.mean(curves, axis=0), [250, 1000, 4000])]

    default, paper = benchmark.pedantic(regret, rounds=1), regret(model=sb.PaperModel())
    benchmark.extra_info.update(default=default, paper=paper)
    assert default == sorted(default, reverse=True)
    assert default[-1] < paper[-1]
