"""How good the default model's picks are on real tasks, from nothing, beside the last release and a rival."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import sparsebandit as sb
from benchmarks.tasks import FIVE_TASKS, GRAPHS, budget_of, interval
from sparsebandit.bandit.adaptive.belief import AdaptiveBelief
from sparsebandit.bandit.adaptive.recipe import RECIPE, Recipe

SEEDS = 10


@pytest.mark.parametrize("late", [False, True], ids=["one-by-one", "late-batches"])
def test_scores(benchmark, tasks, workers, late):
    """The release's UCB makes the same picks under every seed, so it is run once."""
    (now, earlier), schedule = workers, {"batch": 20, "delay": 3} if late else {}
    names, players = (
        FIVE_TASKS if late else GRAPHS,
        {
            "ts": (now, "spectral-ts", SEEDS),
            "ucb": (now, "spectral-ucb", SEEDS),
            "released ts": (earlier, "spectral-ts", SEEDS),
            "released ucb": (earlier, "spectral-ucb", 1),
            "neighbours": (now, "neighbours", SEEDS),
        },
    )

    def scores(name, worker, policy, seeds):
        picks = 500 if late else budget_of(name)
        return np.resize(worker.ask("scores", tasks.stem(name), policy, seeds, picks, schedule), SEEDS)

    table = np.array(
        benchmark.pedantic(
            lambda: [[scores(n, *player) for player in players.values()] for n in names], rounds=1
        )
    )
    for name, row in zip([*names, "mean"], [*table, table.mean(axis=0)], strict=True):
        benchmark.extra_info[name] = " | ".join("{:.3f} ± {:.3f}".format(*interval(seeds)) for seeds in row)
    losses = [name for name, row in zip(names, table, strict=True) if sum(interval(row[0] - row[2])) < -0.05]
    benchmark.extra_info.update(columns=" | ".join(players), significant_losses=losses)
    ts, ucb, released = table.mean(axis=2).T[:3]
    assert ts.mean() >= released.mean() and not losses
    assert ucb.mean() >= ts.mean() - 0.02 and (ucb > ts - 0.15).all()


@dataclass(frozen=True)
class Variant(sb.AdaptiveModel):
    recipe: Recipe

    def start(self, side):
        return AdaptiveBelief(side, self.recipe)


ABLATIONS = {
    "nothing": {},
    "eigenvectors": {"spectrum": 0.0},
    "shared-neighbours": {"shared": 0.0},
    "degree": {"degree": 0.0},
    "learned-weights": {"graph_weights": 0.0},
    "opening": {"opening": 0.0},
}


@pytest.mark.parametrize("part", ABLATIONS)
def test_without(benchmark, tasks, part):
    """SpectralTS with one part switched off."""

    def scores(name):
        (basis, rewards), picks = tasks[name], budget_of(name)
        options = {"model": Variant(replace(RECIPE, **ABLATIONS[part])), "repeat": False, "budget": picks}
        policies = (sb.SpectralTS(basis, seed=seed, search="index", **options) for seed in range(SEEDS))
        return [sb.simulate(policy, sb.Environment(basis, rewards), picks).score for policy in policies]

    table = benchmark.pedantic(lambda: [scores(name) for name in GRAPHS], rounds=1)
    benchmark.extra_info.update(
        {name: round(np.mean(row), 2) for name, row in zip(GRAPHS, table, strict=True)}
    )
    benchmark.extra_info["mean"] = "{:.3f} ± {:.3f}".format(*interval(np.mean(table, axis=0)))
    assert np.mean(table) > 0.2


@pytest.mark.parametrize("kind", [sb.SpectralTS, sb.SpectralUCB])
def test_a_long_run(benchmark, tasks, kind):
    """The share of picks that miss in each block of 10,000, with repeats and noise."""
    basis, rewards = tasks["lastfm-asia"]

    def misses(seed):
        policy, world = kind(basis, seed=seed, search="index"), sb.Environment(basis, rewards, noise=0.3)
        return 1 - sb.simulate(policy, world, 100_000, seed=seed).means.reshape(10, -1).mean(axis=1)

    shares = np.array(benchmark.pedantic(lambda: [misses(seed) for seed in range(SEEDS)], rounds=1))
    benchmark.extra_info["worst_of_each_block"] = shares.max(axis=0).round(4).tolist()
    assert shares[:, 1:].max() <= 0.03


@pytest.mark.parametrize("name", FIVE_TASKS)
def test_diagnosis(benchmark, tasks, name):
    basis, rewards = tasks[name]

    def diagnose(values):
        return sb.diagnose(basis, values)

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
