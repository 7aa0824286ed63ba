"""Kills, full disks and races. They run in one spawned process, which forks each command: a fork costs
milliseconds, so a random kill lands in the command's work and not in Python's start-up."""

import csv
import os
import random
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import sparsebandit as sb
from sparsebandit.cli import main
from tests.campaign.worlds import column, hill, sql


def warm_up(ring, folder):
    """Import and compile all that the commands use, once for all forks."""
    paths = [folder / "plain.db", folder / "pooled.db"]
    for path in paths:
        sb.Campaign.create(path, ring, repeat=False, holdout=0.2, pool=path.stem == "pooled")
    for path in paths * 3:
        picks = path.with_suffix(".csv")
        main(["campaign", "ask", str(path), "-n", "20", "-o", str(picks)], standalone_mode=False)
        fill(picks, picks)
        main(["campaign", "tell", str(path), str(picks)], standalone_mode=False)


def fork(work):
    if child := os.fork():
        return child
    try:
        work()
        os._exit(0)
    except SystemExit as stop:
        os._exit(stop.code)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def outcome(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def launch(*arguments, before=lambda: None, errors=None):
    def work():
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        if errors is not None:
            sys.stderr = open(errors, "w", buffering=1)  # noqa: SIM115
        before()
        main(["campaign", *map(str, arguments)])

    return fork(work)


def fill(source, target):
    rows = list(csv.DictReader(Path(source).read_text().splitlines()))
    Path(target).write_text(
        "trial,node,reward\n" + "".join(f"{r['trial']},{r['node']},{hill(r['node'])}\n" for r in rows)
    )
    return {int(row["trial"]): int(row["node"]) for row in rows}


def check_ledger(path, acknowledged):
    """Every acknowledged reward is there, no node came twice, and the model has seen each reward once."""
    campaign = sb.Campaign(path)
    rows = campaign.export()
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    recorded = {row["trial"]: row["node"] for row in rows if row["reward"] == hill(row["node"])}
    assert acknowledged.items() <= recorded.items()
    assert len({(row["user"], row["node"]) for row in rows}) == len(rows)
    for user, count in Counter(row["user"] for row in rows if row["reward"] is not None).items():
        assert sum(column(campaign.top(1000, user=user, tried=True), "rewards")) == count
    return rows


def kill_at_random(path, days, batch):
    """Each job is retried until it succeeds. Returns how many were killed, by command."""
    chance, kills, acknowledged = random.Random(0), Counter(), {}
    patience = {"ask": 0.004, "tell": 0.004}
    for day in range(days):
        picks, sheet = path.with_name("picks.csv"), path.with_name("sheet.csv")
        for job in [
            ("ask", path, "-n", batch, "--key", day, "--user", day % 3, "-o", picks),
            ("tell", path, sheet),
        ]:
            if job[0] == "tell":
                trials = fill(picks, sheet)
            while True:
                child = launch(*job)
                time.sleep(patience[job[0]] * chance.uniform(0.5, 1))
                os.kill(child, signal.SIGKILL)
                status = outcome(child)
                assert status in (0, -signal.SIGKILL)
                # Homes in on the end of the command, where it commits, on a machine of any speed.
                patience[job[0]] *= 1.25 if status else 0.5
                rows = check_ledger(path, acknowledged)
                assert len(rows) in ((day + 1) * batch, day * batch)
                assert sum(row["reward"] is not None for row in rows) in (day * batch, (day + 1) * batch)
                if status == 0:
                    break
                kills[job[0]] += 1
        acknowledged |= trials
    assert len(check_ledger(path, acknowledged)) == len(acknowledged) == days * batch
    return kills


def _limit(size, fatal):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fatal else signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def run_out_of_room(path, job, fatal):
    """Let the job's writes stop at each page in turn, with an error or with death in mid-write.

    Returns how often that happened, and how often it left the ledger half written beside its journal.
    """
    before, journal, torn = path.read_bytes(), Path(f"{path}-journal"), 0
    rows = sb.Campaign(path).export()
    for failures, size in enumerate(range(1000, 10**6, 4096)):
        read_end, write_end = os.pipe()
        status = outcome(launch(*job, before=lambda size=size: _limit(size, fatal), errors=write_end))
        os.close(write_end)
        with open(read_end) as pipe:
            message = pipe.read()
        if status == 0:
            return failures, torn
        assert status == (-signal.SIGXFSZ if fatal else 2)
        assert fatal or ("is full" in message and "Traceback" not in message)
        torn += journal.exists() and path.read_bytes() != before
        assert sb.Campaign(path).export() == rows
        assert path.read_bytes() == before
    raise AssertionError("it never succeeded")


def start_without_room(path, ring):
    return outcome(launch("init", path, "--basis", ring, before=lambda: _limit(9000, False)))


def print_to_a_full_disk(path):
    def redirect():
        sys.stdout = open("/dev/full", "w")  # noqa: SIM115

    errors = path.with_name("errors.txt")
    return outcome(launch("ask", path, "-n", 3, before=redirect, errors=errors)), errors.read_text()


def race(path, workers, rounds):
    """All ask for one user at once: picks of their own, and a keyed batch that all of them then tell."""

    def work(worker):
        for day in range(rounds):
            for name, key in [("own", ()), ("common", ("--key", day))]:
                picks = path.with_name(f"{name}-{day}-{worker}.csv")
                assert outcome(launch("ask", path, "-n", 3, *key, "-o", picks)) == 0
                fill(picks, picks.with_suffix(".told"))
                assert outcome(launch("tell", path, picks.with_suffix(".told"))) == 0

    children = [fork(lambda worker=worker: work(worker)) for worker in range(workers)]
    assert [outcome(child) for child in children] == [0] * workers
    acknowledged = {}
    for picks in path.parent.glob("*-*-*.csv"):
        acknowledged |= fill(picks, os.devnull)
    return len(acknowledged), len(check_ledger(path, acknowledged))
