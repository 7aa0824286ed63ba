"""A campaign's operations, against the size of its ledger, its users and its batch."""

import itertools
import shutil
from datetime import timedelta
from functools import cache

import numpy as np
import pytest

import sparsebandit as sb
from benchmarks.growth.harness import LEVEL, LINEAR, check_growth
from sparsebandit.plots.page_map import graph_map
from tests.campaign.worlds import filled, save_ring

NODES, USUAL = 40_000, 1500


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    """Gives a fresh copy of a ledger with so many random picks, all answered, for each of its users."""
    folder, copies = tmp_path_factory.mktemp("ledgers"), itertools.count()
    basis = save_ring(folder / "ring.basis", np.arange(NODES), k=12)

    @cache
    def original(trials, users):
        path = folder / f"{trials}-{users}.db"
        campaign = sb.Campaign.create(path, basis, repeat=False, holdout=0.1)
        for _ in range(max(trials // 50, 1)):
            campaign.tell(filled(campaign.ask(min(trials, 50), users=range(users), random=True)))
        return path

    return lambda trials, users=1: shutil.copy(original(trials, users), folder / f"copy-{next(copies)}.db")


def request(campaign):
    for _ in range(10):
        campaign.tell(filled(campaign.ask(user=0)))


OPERATIONS = {
    "status": lambda campaign: campaign.status(),
    "export": lambda campaign: campaign.export(),
    "report": lambda campaign: campaign.report(user=0),
    "withdraw": lambda campaign: campaign.withdraw([1, 2]),
    "fail and expire": lambda campaign: (campaign.fail(campaign.ask(user=0)), campaign.expire(timedelta(0))),
    "top and explain": lambda campaign: (campaign.top(user=0), campaign.explain(node=7, user=0)),
}


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("dimension", ["trials", "users"])
def test_opening_and_one_operation(benchmark, ledger, dimension, name):
    def prepare(size):
        path = ledger(size) if dimension == "trials" else ledger(5, size // 5)
        return lambda: OPERATIONS[name](sb.Campaign(path))

    check_growth(benchmark, prepare, USUAL)


@pytest.mark.parametrize("dimension", ["trials", "users"])
def test_requests_to_an_open_campaign(benchmark, ledger, dimension):
    def prepare(size):
        campaign = sb.Campaign(ledger(size) if dimension == "trials" else ledger(5, size // 5))
        campaign.ask(user=0)
        return lambda: request(campaign)

    check_growth(benchmark, prepare, USUAL, time=LEVEL, memory=LEVEL)


@pytest.mark.parametrize("dimension", ["batch", "users", "observations"])
def test_size_of_one_call(benchmark, ledger, dimension):
    def prepare(size):
        campaign = sb.Campaign(ledger(5))
        if dimension == "observations":
            return lambda: campaign.tell(filled({"node": node} for node in range(9000, 9000 + size)), user=1)
        count, users = (size, [0]) if dimension == "batch" else (1, range(size))
        return lambda: campaign.tell(filled(campaign.ask(count, users=users)))

    check_growth(benchmark, prepare, 100)


@pytest.mark.parametrize("grown", ["nodes", "trials"])
def test_the_map_of_the_page(benchmark, grown):
    usual, evidence = {"nodes": 20_000, "trials": 1000}, sb.embed(sb.generators.lattice((3, 3)), 2).evidence

    def prepare(size):
        (nodes, trials), random = (usual | {grown: size}).values(), np.random.default_rng(0)
        vectors = random.standard_normal((nodes, 20), dtype=np.float32)  # the cost is the same for any values
        graph = sb.generators.lattice((nodes // 10, 10))
        basis = sb.Basis(graph, np.linspace(0, 0.1, 20), vectors / nodes**0.5, "combinatorial", evidence)
        rows = random.choice(nodes, trials, replace=False)
        return lambda: graph_map(basis, rows, random.random(trials), False, rows[:10], rows[10:20])

    most = LEVEL if grown == "nodes" else LINEAR
    check_growth(benchmark, prepare, usual[grown], time=most, memory=most, rounds=1)
