"""How good the default model's picks are on real tasks, beside its rivals. It starts from nothing."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from sparsebandit.bandit.models.adaptive.process.belief import ProcessBelief

import sparsebandit as sb
from benchmarks.tasks import FIVE_TASKS as TASKS
from benchmarks.tasks import interval
from sparsebandit.bandit.models.adaptive.recipe import REVISION_2, ProcessRecipe
from sparsebandit.experiment.diagnosis import diagnose_with

SEEDS = 20
FIRST = sb.AdaptiveModel(revision=1)
POLICIES = {
    "ts": sb.SpectralTS,
    "ucb": sb.SpectralUCB,
    "ts-1": partial(sb.SpectralTS, model=FIRST),
    "ucb-1": partial(sb.SpectralUCB, model=FIRST),
    "neighbours": partial(sb.make_policy, "neighbours"),
}


def scores(task, make, seeds=SEEDS, budget=500, **schedule):
    basis, rewards = task
    world = sb.Environment(basis, rewards)
    policies = (make(basis, seed=seed, repeat=False, budget=budget) for seed in range(seeds))
    return [sb.simulate(p, world, 500, seed=seed, **schedule).score for seed, p in enumerate(policies)]


@pytest.mark.parametrize("late", [False, True], ids=["one-by-one", "late-batches"])
def test_scores(benchmark, tasks, late):
    names, schedule = [*TASKS, "citeseer"], {"batch": 20, "delay": 3} if late else {}

    def play():
        return [[scores(tasks[name], make, **schedule) for name in names] for make in POLICIES.values()]

    table = np.array(benchmark.pedantic(play, rounds=1))
    table = np.concatenate([table, table[:, :-1].mean(axis=1, keepdims=True)], axis=1)
    for row, name in enumerate([*names, "average of five"]):
        benchmark.extra_info[name] = " | ".join("{:.3f} ± {:.3f}".format(*interval(v)) for v in table[:, row])
    benchmark.extra_info["columns"] = " | ".join(POLICIES)
    ours = list(POLICIES)
    losses = [
        f"{ours[new]} to {ours[rival]} on {name}"
        for new, rival in ((0, 2), (0, 4), (1, 3), (1, 4))
        for row, name in enumerate(names)
        if sum(interval(table[new, row] - table[rival, row])) < 0
    ]
    benchmark.extra_info["significant losses"] = losses
    assert table[0, -1].mean() >= (0.60 if late else 0.73)
    assert late or (table[0, -2].mean() >= 0.43 and not losses)


@dataclass(frozen=True)
class Variant:
    recipe: ProcessRecipe

    def start(self, side):
        return ProcessBelief(side, self.recipe)

    def default_exploration(self, rule):
        return sb.AdaptiveModel().default_exploration(rule)


def without(**parts):
    return replace(
        REVISION_2, **{kind: replace(getattr(REVISION_2, kind), **parts) for kind in ("amounts", "hits")}
    )


ABLATIONS = {
    "nothing": REVISION_2,
    "eigenvectors": without(spectrum=0.0),
    "shared-neighbours": without(shared=0.0),
    "degree": without(degree=0.0, lean=0.0),
    "own-part": without(own=0.0),
    "learned-weights": replace(REVISION_2, fewest_to_fit=10**9),
    "budget": REVISION_2,
}


@pytest.mark.parametrize("part", ABLATIONS)
def test_without(benchmark, tasks, part):
    """SpectralTS with one part switched off."""
    make, budget = partial(sb.SpectralTS, model=Variant(ABLATIONS[part])), None if part == "budget" else 500
    table = benchmark.pedantic(lambda: [scores(task, make, 10, budget) for task in tasks.values()], rounds=1)
    benchmark.extra_info.update(
        {name: round(np.mean(row), 3) for name, row in zip(tasks, table, strict=True)}
    )
    benchmark.extra_info["average"] = "{:.3f} ± {:.3f}".format(*interval(np.mean(table, axis=0)))
    assert np.mean(table) > 0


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
