"""One campaign shared by eight processes: its rate on both stores beside bare commits, and what it loses when
clients are killed and the server crashes. The server is on this machine, and syncs its commits to disk."""

import multiprocessing
import sqlite3
import time

import pytest

import sparsebandit as sb
from tests.campaign import hosts
from tests.campaign.cluster import Cluster, find_programs

psycopg = pytest.importorskip("psycopg")
SECONDS, TURNS = 2.0, 3


@pytest.fixture(scope="module")
def server():
    if not (programs := find_programs()):
        pytest.skip("PostgreSQL's server is not installed")
    cluster = Cluster(programs, fsync=True)
    cluster.start()
    yield cluster
    cluster.remove()


@pytest.fixture(scope="module")
def basis(data, tmp_path_factory):
    """It also compiles all that a request uses, once for all forks."""
    folder = tmp_path_factory.mktemp("basis")
    sb.embed(sb.read_graph(data / "lastfm-asia" / "edges.csv")).save(folder / "g.basis")
    sb.Campaign.create(folder / "warm.db", folder / "g.basis", repeat=False)
    request = requests(folder / "warm.db", 0)
    for _ in range(80):
        request()
    return folder / "g.basis"


def requests(place, client):
    campaign = sb.Campaign(place)

    def request():
        (pick,) = campaign.ask(user=client)
        campaign.tell([{"trial": pick["trial"], "reward": hosts.reward_of(pick["node"])}])

    return request


def commits(place, _):
    if str(place).startswith("postgresql:"):
        connection = psycopg.connect(place, autocommit=True, options="-c synchronous_commit=on")
        connection.execute("SET default_transaction_isolation = 'read committed'")
    else:
        connection = sqlite3.connect(place, isolation_level=None, timeout=600)
        connection.execute("PRAGMA synchronous = EXTRA")
    return lambda: [connection.execute("INSERT INTO bare VALUES (1)") for _ in ("ask", "tell")]


def rate(make, place, clients):
    """Calls a second, of all clients together, where each piece of work makes two."""
    context = multiprocessing.get_context("fork")
    ready, done = context.Barrier(clients + 1), context.Array("q", clients)

    def client(number):
        (work := make(place, number))()
        ready.wait()
        end = time.perf_counter() + SECONDS
        while time.perf_counter() < end:
            work()
            done[number] += 2

    children = [context.Process(target=client, args=(number,)) for number in range(clients)]
    for child in children:
        child.start()
    ready.wait(600)
    start = time.perf_counter()
    for child in children:
        child.join()
        assert child.exitcode == 0
    return sum(done) / (time.perf_counter() - start)


@pytest.mark.parametrize("clients", [1, 8])
def test_asks_and_tells_a_second(benchmark, server, basis, tmp_path, clients):
    """Each client has a user of its own. The four cases take turns, and the median counts."""
    with psycopg.connect(server.database) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS bare (x int)")
    sqlite3.connect(tmp_path / "bare.db", isolation_level=None).execute("CREATE TABLE bare (x)")
    cases = {
        "postgres": (requests, server.new_url()),
        "sqlite": (requests, tmp_path / "c.db"),
        "postgres_commits": (commits, server.database),
        "sqlite_commits": (commits, tmp_path / "bare.db"),
    }
    for store in ("postgres", "sqlite"):
        sb.Campaign.create(cases[store][1], basis, repeat=False, holdout=0.1)
    turns = benchmark.pedantic(
        lambda: [{name: rate(*case, clients) for name, case in cases.items()} for _ in range(TURNS)], rounds=1
    )
    benchmark.extra_info.update({name: round(sorted(t[name] for t in turns)[TURNS // 2]) for name in cases})


def test_kills_and_crashes(benchmark, server, basis, tmp_path):
    """All eight ask for one user, so that they compete for the same nodes."""
    sb.Campaign.create(url := server.new_url(), basis, repeat=False, holdout=0.1)
    counts = benchmark.pedantic(hosts.storm, (server, url, tmp_path, 8, 100, 60, 5), rounds=1)
    benchmark.extra_info.update(counts)
    assert counts["trials"] == 8 * 100 * hosts.BATCH
    assert counts["rewards_lost"] == counts["nodes_out_twice"] == counts["keys_with_other_picks"] == 0
