"""Runs jobs for `earlier.py`, on whichever sparsebandit is first on the path.

It reads one job a line, as a JSON list, and prints the seconds and the result. It uses released names only.
"""

import json
import sys
import time
from functools import cache

import numpy as np

import sparsebandit as sb

graph_of = cache(sb.read_graph)


@cache
def task_of(path):
    basis = sb.Basis.load(path)
    return basis, dict(zip(basis.ids.tolist(), sb.smooth_rewards(basis, seed=0).tolist(), strict=True))


def read(path):
    return sb.read_graph(path).n_edges


def embed(path):
    return sb.embed(graph_of(path)).k


def save_basis(path, target):
    sb.embed(graph_of(path)).save(target)


def steps(path, name):
    basis, means = task_of(path)
    policy = getattr(sb, name)(basis, repeat=False)
    policy.expect(1000)
    for error in np.random.default_rng(0).normal(0, 0.1, 1000).tolist():
        policy.update(node := policy.select(), means[node] + error)


@cache
def world_of(stem):
    return sb.Basis.load(f"{stem}.basis"), np.load(f"{stem}.npy")


def scores(stem, name, seeds, picks, schedule):
    basis, rewards = world_of(stem)
    world = sb.Environment(basis, rewards)
    policies = (sb.make_policy(name, basis, seed=seed, repeat=False, budget=picks) for seed in range(seeds))
    return [sb.simulate(p, world, picks, seed=seed, **schedule).score for seed, p in enumerate(policies)]


def from_hits(stem, name, draws, grades):
    """For each draw of known hits: those among 50 picks in one batch, and one at a time."""
    basis, rewards = world_of(stem)
    found = []
    for draw in range(draws):
        known = np.random.default_rng(draw).choice(np.flatnonzero(rewards), len(grades), replace=False)
        batch, single = (sb.make_policy(name, basis, seed=draw, repeat=False) for _ in range(2))
        for policy in (batch, single):
            policy.update_many(basis.ids[known], grades)
        in_turn = sb.simulate(single, sb.Environment(basis, rewards * max(grades)), 50).total_reward
        found.append([rewards[basis.graph.rows_of(batch.select_many(50))].sum(), in_turn / max(grades)])
    return found


if __name__ == "__main__":
    for line in sys.stdin:
        job, *arguments = json.loads(line)
        start = time.perf_counter()
        result = globals()[job](*arguments)
        print(json.dumps([time.perf_counter() - start, result]), flush=True)
