"""A population's rewards beside the baselines on MovieLens, and its costs beside a lone policy and NumPy."""

import gc
import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import sparsebandit as sb
from benchmarks.timing import Seconds, interleave
from sparsebandit.build.ratings import read_log
from sparsebandit.experiment.log_replay import replay, split_log, summarise
from sparsebandit.population.reward_log import History

HITS = {"at_least": 4, "missing_reward": 0}
SPLITS = range(5)


@pytest.fixture(scope="module")
def log(data):
    return read_log(data / "movielens-small" / "ratings.csv")


@pytest.fixture(scope="module")
def splits(log):
    return [split_log(log, seed=seed, **HITS) for seed in SPLITS]


def compared(benchmark, splits):
    """Over the new users of all the splits. Returns the row of the low-rank baseline."""
    runs = benchmark.pedantic(lambda: [replay(split) for split in splits], rounds=1)
    rows = summarise({name: np.concatenate([run[name] for run in runs]) for name in runs[0]})
    benchmark.extra_info.update({row["policy"]: round(row["reward"], 4) for row in rows})
    benchmark.extra_info["lead"] = "{lead:.4f} ± {lead_half_width:.4f}".format(**rows[-1])
    benchmark.extra_info["leads"] = [round(summarise(run)[-1]["lead"], 4) for run in runs]
    return rows[-1]


def test_new_users(benchmark, splits):
    assert compared(benchmark, splits)["lead"] >= 0


def test_a_fifth_of_the_movies_withheld(benchmark, log, splits):
    withheld = []
    for seed, split in enumerate(splits):
        withheld.append(split_log(log, lambda _, made=split.basis: made, seed=seed, withhold=0.2, **HITS))
    low_rank = compared(benchmark, withheld)
    assert low_rank["lead"] > low_rank["lead_half_width"]


def test_stars_among_a_users_own_movies(benchmark, log, splits):
    stars = [split_log(log, lambda _, made=split.basis: made, seed=seed) for seed, split in enumerate(splits)]
    compared(benchmark, stars)


def test_no_history(benchmark, log, splits):
    everyone = split_log(log, splits[0].basis, users=608, **HITS)
    rewards = benchmark.pedantic(
        replay,
        (replace(everyone, history=History([], *np.zeros((3, 0), int), 0.0)),),
        {"rivals": False},
        rounds=1,
    )
    last, hindsight = rewards["population"][-200:].mean(), np.sort(everyone.rewards[-200:].mean(axis=0))[-30:]
    benchmark.extra_info.update(last_200=round(last, 4), popular_in_hindsight=round(hindsight.mean(), 4))
    assert last >= 0.21


def step_times(split, start, users=100):
    """Of each select and update. `start(name)` gives a user's two functions."""
    times, truth = [], split.rewards.toarray()
    for user in range(users):
        select, update = start(f"new {user}")
        rewards = dict(zip(split.basis.ids.tolist(), truth[user % len(truth)].tolist(), strict=True))
        for _ in range(30):
            began = time.perf_counter()
            node = select()
            update(node, rewards[node])
            times.append(time.perf_counter() - began)
    return np.array(times)


def test_a_step_beside_a_lone_policy(benchmark, splits):
    """Means over 9,000 steps, so that refits count. The lone policy makes 500 picks, as in its own tasks."""
    split, tails = splits[0], []

    def pooled():
        population = sb.Population(split.basis, split.history, repeat=False)
        times = step_times(
            split,
            lambda user: (lambda: population.select(user), lambda *told: population.update(user, *told)),
            300,
        )
        tails.append(np.array([np.quantile(times, 0.99), times.max()]) / np.median(times))
        return Seconds(times.mean())

    def alone():
        policy = sb.SpectralTS(split.basis, repeat=False)
        return Seconds(step_times(split, lambda _: (policy.select, policy.update), 17).mean())

    medians = interleave(benchmark, pooled, alone, rounds=2, name="lone_policy")
    p99, longest = np.round(tails[-1], 1).tolist()
    benchmark.extra_info.update(p99_over_median=p99, longest_over_median=longest)
    assert medians.case <= 2 * medians.peer and p99 <= 10


def test_recommend_beside_numpy(benchmark, splits):
    """100,000 users of 30 rewards each. NumPy is given their tastes, and works in float32 and in blocks."""
    basis, random, users = splits[0].basis, np.random.default_rng(0), 100_000
    population = sb.Population(basis, splits[0].history, repeat=False)
    names = [f"user {user}" for user in range(users)]
    for name in names:
        population.update_many(
            name, basis.ids[random.integers(0, basis.n_nodes, 30)], random.random(30) < 0.3
        )
    tastes, nodes = (random.normal(size=(count, 64)).astype(np.float32) for count in (users, basis.n_nodes))

    def plain():
        for start in range(0, users, 1000):
            scores = tastes[start : start + 1000] @ nodes.T
            best = np.argpartition(scores, -10, axis=1)[:, -10:]
            np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)

    medians = interleave(benchmark, lambda: population.recommend(names, 10), plain, rounds=1, name="numpy")
    tracemalloc.start()
    lists = population.recommend(names[:20_000], 10)
    result, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    benchmark.extra_info["working_mb"] = round((peak - result) / 1e6, 1)
    assert len(lists) == 20_000 and peak - result < 50e6 and medians.case <= 3 * medians.peer


def test_a_user_at_rest(benchmark, splits, tmp_path):
    """What 2,000 more users add to the file, and to a loaded population, where no refit is under way."""
    basis, random, held = splits[0].basis, np.random.default_rng(0), []
    population = sb.Population(basis, splits[0].history, repeat=False)
    for users in (range(10_000, 10_010), range(20_000, 22_000)):
        for user in users:
            nodes = [population.select(user), *random.choice(basis.ids, 29)]
            population.update_many(user, nodes, random.random(30) < 0.3)
        population.save(path := tmp_path / "population")
        tracemalloc.start()
        loaded = sb.Population.load(path, basis)
        gc.collect()
        held.append(np.array([tracemalloc.get_traced_memory()[0], path.stat().st_size]))
        tracemalloc.stop()
    assert benchmark.pedantic(loaded.summary, rounds=1) == population.summary()
    in_memory, on_disk = ((held[1] - held[0]) // 2000).tolist()
    benchmark.extra_info.update(bytes_in_memory=in_memory, bytes_on_disk=on_disk)
    assert max(in_memory, on_disk) <= 2000
