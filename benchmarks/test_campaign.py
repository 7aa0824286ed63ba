"""`campaign ask` as a whole process on com-dblp, beside starting Python and beside NumPy's scan;
and how often `report`'s interval holds the true lift."""

import shutil
import statistics
import subprocess
import sys
import time

import numpy as np
import pytest

import sparsebandit as sb
from benchmarks.timing import interleave
from sparsebandit.formats import read_rewards
from tests.campaign.simulation import clicks, coverage, purchases, simulate_reports

USERS = 10_000
# A child's ru_maxrss starts at its parent's, so the child reads its own high-water mark.
MEASURED = """
import atexit, sys
atexit.register(lambda: sys.stderr.writelines(x for x in open("/proc/self/status") if "VmHWM" in x))
from sparsebandit.cli import main
main()
"""


@pytest.fixture(scope="module")
def dblp(data, pytestconfig):
    """The basis's path and the rewards. The basis is kept in pytest's cache from run to run."""
    path = pytestconfig.cache.mkdir("bases") / "com-dblp.basis"
    if not path.exists():
        sb.embed(sb.read_graph(data / "com-dblp" / "dblp.csv.gz")).save(path)
    return path, read_rewards(data / "com-dblp" / "rewards.csv.gz", sb.Basis.load(path).graph)


def with_history(path, dblp, rows_by_user, **options):
    basis, rewards = dblp
    campaign = sb.Campaign.create(path, basis, repeat=False, **options)
    ids = campaign.basis.ids
    campaign.tell(
        {"user": user, "node": node, "reward": reward}
        for user, rows in rows_by_user.items()
        for node, reward in zip(ids[rows].tolist(), rewards[rows].tolist(), strict=True)
    )
    return path


def seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def ask(path, *options):
    """Returns the peak memory in GB."""
    command = [sys.executable, "-c", MEASURED, "campaign", "ask", str(path), *map(str, options)]
    return int(subprocess.run(command, check=True, capture_output=True).stderr.split()[-2]) * 1024 / 1e9


@pytest.mark.parametrize("holdout", [0.0, 0.1])
def test_ask_20(benchmark, dblp, tmp_path, holdout):
    order = np.random.default_rng(0).permutation(len(dblp[1]))
    short, long = (
        with_history(tmp_path / f"{trials}.db", dblp, {"": order[:trials]}, holdout=holdout)
        for trials in (10_000, 100_000)
    )
    floor, longer = [], []

    def peers():  # between the rounds, so that all three see the same machine
        floor.append(seconds("-c", "import numba, scipy.sparse"))
        longer.append(seconds("-m", "sparsebandit", "campaign", "ask", long, "-n", 20))

    ask(short, "-n", 20)
    peak = benchmark.pedantic(ask, (short, "-n", 20), setup=peers, rounds=5)
    ours = benchmark.stats["median"]
    benchmark.extra_info.update(
        seconds=round(ours, 2),
        import_seconds=round(statistics.median(floor), 2),
        times_imports=round(ours / statistics.median(floor), 2),
        ten_times_the_ledger=round(statistics.median(longer) / ours, 2),
        peak_gb=round(peak, 2),
    )
    assert ours <= 3 * statistics.median(floor)
    assert statistics.median(longer) <= 2 * ours


def test_ask_on_a_small_graph(benchmark, data, tmp_path):
    sb.embed(sb.read_graph(data / "lastfm-asia" / "edges.csv")).save(basis := tmp_path / "g.basis")
    rewards = read_rewards(data / "lastfm-asia" / "rewards.csv", sb.Basis.load(basis).graph)
    path = with_history(tmp_path / "c.db", (basis, rewards), {"": np.arange(0, 7000, 35)}, holdout=0.1)
    medians = interleave(
        benchmark,
        lambda: seconds("-m", "sparsebandit", "campaign", "ask", path, "-n", 20),
        lambda: seconds("-c", "import numpy, scipy.sparse, numba"),
        name="imports",
    )
    assert medians.case <= 2 * medians.peer


def scan_seconds(basis):
    matrix = np.array(sb.Basis.load(basis).vectors)
    times = []
    for theta in np.random.default_rng(0).standard_normal((200, matrix.shape[1]), dtype=np.float32):
        start = time.perf_counter()
        (matrix @ theta).argmax()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@pytest.mark.parametrize(("history", "prior"), [(0, False), (10, False), (10, True)])
def test_one_pick_for_each_of_10_000_users(benchmark, dblp, tmp_path, history, prior):
    """Each user has `history` rewards, three in ten of them hits, so that each model has something to fit."""
    generator, rewards = np.random.default_rng(0), dblp[1]
    hits, misses = np.flatnonzero(rewards), np.flatnonzero(rewards == 0)
    rows = {
        f"u{user}": generator.permutation([*generator.choice(hits, 3), *generator.choice(misses, 7)])[
            :history
        ]
        for user in range(USERS)
    }
    prior_mean = 0.1 * rewards + 0.1 * generator.random(len(rewards)) if prior else None
    start = with_history(tmp_path / "start.db", dblp, rows, prior_mean=prior_mean)
    (tmp_path / "users.csv").write_text("\n".join(["user", *rows]))
    (tmp_path / "few.csv").write_text("\n".join(["user", *list(rows)[:300]]))
    ask(shutil.copy(start, tmp_path / "compile.db"), "--users", tmp_path / "few.csv")
    peak = benchmark.pedantic(ask, (start, "--users", tmp_path / "users.csv"), rounds=1)
    scans = USERS * scan_seconds(dblp[0])
    ours = benchmark.stats["median"]
    benchmark.extra_info.update(
        seconds=round(ours, 1),
        scans_seconds=round(scans, 1),
        share_of_scans=round(ours / scans, 2),
        peak_gb=round(peak, 2),
    )
    assert sb.Campaign(start).status()["pending"] == USERS
    assert ours <= scans / 2
    assert peak < 1


# name: (a node's expected reward from its label, the world)
WORLDS = {
    "depletion": (lambda hit: hit, {"repeat": False}),
    "rare-late-lost": (lambda hit: 0.01 + 0.2 * hit, {"noise": clicks, "delay": 3, "lost": 0.2}),
    "skewed-stock": (lambda hit: 0.1 + 0.5 * hit, {"noise": purchases, "stock": 0.5, "repeat": False}),
    "no-lift": (lambda hit: 0.1 + 0 * hit, {"noise": clicks, "repeat": False}),
}


@pytest.mark.parametrize("name", WORLDS)
def test_report_coverage(benchmark, data, tmp_path, name):
    graph = sb.read_graph(data / "lastfm-asia" / "edges.csv")
    sb.embed(graph).save(tmp_path / "g.basis")
    expected, world = WORLDS[name]
    means = expected(read_rewards(data / "lastfm-asia" / "rewards.csv", graph))
    plan = {"campaigns": 100, "days": 25, "batch": 20, "holdout": 0.1, **world}
    results = benchmark.pedantic(simulate_reports, (tmp_path / "c.db", tmp_path / "g.basis", means), plan)
    judged = [(report, truth) for report, truth in results if report["interval"]]
    benchmark.extra_info.update(
        intervals=len(judged),
        coverage=round(coverage(results), 3),
        true_lift=round(np.mean([truth for _, truth in judged]), 3),
        reported_lift=round(np.mean([report["lift"] for report, _ in judged]), 3),
        width=round(np.mean([np.ptp(report["interval"]) for report, _ in judged]), 3),
        better=sum(report["verdict"] == "better" for report, _ in judged),
    )
    assert coverage(results) >= 0.9
