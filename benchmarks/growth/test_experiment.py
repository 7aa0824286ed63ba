from functools import cache, partial

import numpy as np
import pytest

import sparsebandit as sb
from benchmarks.growth.harness import check_growth


@cache
def world(nodes):
    """A strip with made-up eigenvectors, since these operations' costs do not depend on their values."""
    graph, random = sb.generators.lattice((nodes // 10, 10)), np.random.default_rng(0)
    evidence = sb.embed(sb.generators.lattice((3, 3)), 2).evidence
    vectors = random.standard_normal((nodes, 20), dtype=np.float32) / np.float32(nodes**0.5)
    basis = sb.Basis(graph, np.linspace(0, 0.1, 20), vectors, "combinatorial", evidence)
    return basis, sb.Environment(basis, sb.smooth_rewards(basis))


@pytest.mark.parametrize("grown", ["steps", "nodes", "batch"])
@pytest.mark.parametrize("costs", [False, True])
def test_simulate(benchmark, grown, costs):
    usual = {"steps": 1000, "nodes": 20_000, "batch": 50}

    def prepare(size):
        steps, nodes, batch = (usual | {grown: size}).values()
        basis, environment = world(nodes)
        policy, cost = sb.make_policy("random", basis, repeat=False), 1 + environment.means if costs else None
        return lambda: sb.simulate(policy, environment, steps, batch=batch, cost=cost).best_nodes()

    check_growth(benchmark, prepare, usual[grown])


@pytest.mark.parametrize("grown", ["seeds", "users"])
def test_compare(benchmark, tmp_path, grown):
    basis, environment = world(2000)

    def prepare(size):
        users, seeds = ([environment] * size, 1) if grown == "users" else (environment, size)
        play = partial(sb.compare, basis, users, ["random", "neighbours"], steps=50, seeds=seeds, workers=1)
        return lambda: play().save_html(tmp_path / "c.html")

    check_growth(benchmark, prepare, 10)


def test_diagnose(benchmark):
    def prepare(nodes):
        basis, environment = world(nodes)
        return partial(sb.diagnose, basis, environment.means, k=2)

    check_growth(benchmark, prepare, 5000, rounds=1)
