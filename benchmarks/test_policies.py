"""What each policy of the family finds on real graphs with 0/1 rewards, beside random play."""

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.bandit.registry import make_policy
from sparsebandit.experiment.environment import Environment
from sparsebandit.experiment.simulation import simulate
from sparsebandit.formats import read_rewards

NAMES = [
    "random",
    "neighbours",
    "pagerank",
    "logistic-ts",
    "logistic-ucb",
    "linear-ucb",
    "spectral-eliminator",
    "thompson",
]


@pytest.mark.parametrize(
    ("folder", "edges"), [("lastfm-asia", "edges.csv"), ("facebook-pages", "facebook_edges.csv")]
)
def test_hits_in_500_tries(benchmark, data, folder, edges):
    basis = sb.embed(sb.read_graph(data / folder / edges))
    world = Environment(basis, read_rewards(data / folder / "rewards.csv", basis.graph))

    def hits(name):
        policies = (make_policy(name, basis, seed=seed, repeat=False, clicks=True) for seed in range(10))
        return round(float(np.mean([simulate(policy, world, 500).total_reward for policy in policies])))

    found = benchmark.pedantic(lambda: {name: hits(name) for name in NAMES}, rounds=1)
    benchmark.extra_info.update(found)
    assert min(found[name] for name in NAMES[1:5]) > 3 * found["random"]
