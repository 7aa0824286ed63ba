import multiprocessing
import os
import random
import shutil
import sqlite3
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.campaign.store import schema, sqlite
from tests.campaign.worlds import STORED, column, file_only, filled, sql

COMMANDS = [
    ["ask"],
    ["expire", "--older-than", "0"],
    *([name] for name in ("status", "top", "report", "export")),
    *([name, "1"] for name in ("explain", "fail", "withdraw")),
]


@pytest.fixture(scope="module")
def drill(ring, tmp_path_factory):
    if not hasattr(os, "fork"):
        pytest.skip("the drills fork")
    from tests.campaign import drills, hosts

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(drills.warm_up, ring, tmp_path_factory.mktemp("warm")).result()
        yield lambda name, *arguments: pool.submit((vars(drills) | vars(hosts))[name], *arguments).result()


@file_only
def test_ask_and_tell_killed_at_random_moments(start, path, drill):
    start(repeat=False, holdout=0.2)
    kills = drill("kill_at_random", path, 10, 20)
    assert min(kills["ask"], kills["tell"]) >= 5


@file_only
def test_a_pooled_campaign_killed_at_random_picks_as_an_unbroken_one(start, path, ring, drill, tmp_path):
    options = {"repeat": False, "holdout": 0.2, "pool": True}
    killed, unbroken = start(**options), sb.Campaign.create(tmp_path / "unbroken.db", ring, **options)
    assert sum(drill("kill_at_random", path, 4, 20).values()) >= 4
    for day in range(4):
        unbroken.tell(filled(unbroken.ask(20, user=day % 3)))
    for name in ("node", "mean", "reward"):
        assert column(killed.export(), name) == column(unbroken.export(), name)


@pytest.mark.parametrize("fatal", [False, True], ids=["error", "death"])
@pytest.mark.parametrize("command", ["ask", "tell"])
@file_only
def test_writes_that_fail_at_every_page(start, path, drill, command, fatal):
    campaign, sheet = start(repeat=False), path.with_name("sheet.csv")
    campaign.tell(filled(campaign.ask(10)))
    campaign.ask(10)
    sheet.write_text("trial,reward\n" + "".join(f"{trial},1\n" for trial in range(11, 21)))
    job = ("ask", path, "-n", 100) if command == "ask" else ("tell", path, sheet)
    failures, torn = drill("run_out_of_room", path, job, fatal)
    assert failures > 8
    assert torn > 0
    status = campaign.status()
    assert (status["asked"], status["recorded"]) == ((120, 10) if command == "ask" else (20, 20))


@pytest.mark.parametrize("fatal", [False, True], ids=["error", "death"])
@file_only
def test_a_migration_stopped_at_every_page_leaves_the_old_file(drill, path, tmp_path, fatal):
    for name in ("campaign-1.db", "campaign-1.basis"):
        shutil.copy(STORED / name, tmp_path)
    (tmp_path / "campaign-1.db").rename(path)
    failures, torn = drill("run_out_of_room", path, ("withdraw", path, 2), fatal)
    assert failures > 8
    assert (torn > 0) == fatal  # the journal holds every old page, so there is room to roll back at once
    assert sql(path, "PRAGMA user_version") == [(schema.VERSION,)]
    assert sb.Campaign(path).status()["recorded"] == 6


@file_only
def test_a_start_on_a_full_disk_leaves_nothing(path, ring, drill):
    assert drill("start_without_room", path, ring) == 2
    assert list(path.parent.iterdir()) == []


@file_only
def test_a_path_is_not_made_into_an_address(start, path, monkeypatch):
    """SQLite refuses file://server/share, which is what a Windows network path would become."""
    monkeypatch.setattr(Path, "as_uri", lambda self: f"file://server{self}")
    assert len(start().ask(2)) == 2


@file_only
def test_picks_that_could_not_be_printed_can_be_found_again(start, path, drill):
    if not os.path.exists("/dev/full"):
        pytest.skip("no /dev/full")
    campaign = start()
    status, message = drill("print_to_a_full_disk", path)
    assert status == 2
    assert "export --pending" in message
    assert len(campaign.export(pending=True)) == 3


@file_only
def test_eight_processes_at_once(start, path, drill):
    start(repeat=False, holdout=0.2)
    assert drill("race", path, 8, 3) == (81, 81)


def test_eight_hosts_that_are_killed_while_the_server_crashes(postgres, ring, drill, tmp_path):
    sb.Campaign.create(url := postgres.new_url(), ring, repeat=False, holdout=0.2)
    counts = drill("storm", postgres, url, tmp_path, 8, 7, 8, 1)
    assert counts.pop("kills") >= 3
    faults = dict.fromkeys(["rewards_lost", "nodes_out_twice", "keys_with_other_picks"], 0)
    assert counts == {"crashes": 1, "trials": 8 * 7 * 2, **faults}


@file_only
def test_a_writer_waits_its_turn_but_not_for_ever(start, path, monkeypatch):
    campaign = start()
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with monkeypatch.context() as patch, pytest.raises(sb.InputError, match="keeps it locked"):
            patch.setattr(sqlite, "LOCK_TIMEOUT_SECONDS", 0.0)
            campaign.ask()
        release = threading.Timer(0.4, other.rollback)
        release.start()
        assert len(campaign.ask()) == 1
        release.join()


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


HARMS = {
    "newer": (lambda path: sql(path, "PRAGMA user_version = 99"), "newer sparsebandit"),
    "another database": (lambda path: sql(path, "PRAGMA application_id = 0"), "not a campaign file"),
    "text": (lambda path: path.write_text("node,reward\n" * 50), "not a campaign file"),
    "empty": (lambda path: path.write_bytes(b""), "not a campaign file"),
    "header": (lambda path: overwrite(path, 0, bytes(40)), "damaged"),
    "half": (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
    "tail": (lambda path: os.truncate(path, path.stat().st_size - 7), "damaged"),
    "last page": (lambda path: overwrite(path, path.stat().st_size - 4096, bytes(4096)), "damaged"),
    "settings": (lambda path: sql(path, "UPDATE settings SET policy = '{'"), "damaged"),
    "table": (lambda path: sql(path, "DROP TABLE bases"), "damaged"),
}


@pytest.mark.parametrize("name", HARMS)
@file_only
def test_a_damaged_or_newer_file_is_named_and_left_untouched(start, cli, tell, path, ring, name):
    campaign = start()
    campaign.tell(filled(campaign.ask(100)[:90]))
    harm, words = HARMS[name]
    harm(path)
    before = path.read_bytes()
    for command, *options in [*COMMANDS, ["rebase", ring]]:
        assert words in cli("campaign", command, path, *options, status=2).stderr
    assert words in tell("trial,reward\n100,1\n", status=2).stderr
    assert path.read_bytes() == before
    assert [file.name for file in path.parent.glob("c.db*")] == ["c.db"]


@file_only
def test_noise_on_any_page_is_noticed(start, cli, path):
    campaign = start(prior_mean=np.arange(120.0))
    campaign.tell(filled(campaign.ask(100)))
    whole, chance = path.read_bytes(), random.Random(0)
    for page in range(0, len(whole), 4096):
        damaged = whole[:page] + chance.randbytes(4096) + whole[page + 4096 :]
        path.write_bytes(damaged)
        assert "damaged" in cli("campaign", "ask", path, status=2).stderr
        assert path.read_bytes() == damaged


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        (
            "UPDATE inputs SET archive = substr(archive, 1, 1500) || x'07' || substr(archive, 1502)",
            "prior_mean has changed",
        ),
        ("DELETE FROM trials WHERE id = 2", "some are missing"),
        ("UPDATE settings SET policy = replace(policy, 'adaptive', 'future')", "Upgrade"),
        ("""UPDATE settings SET policy = json_set(policy, '$.model.revision', 99)""", "Upgrade"),
    ],
)
@file_only
def test_the_model_is_never_built_from_what_it_cannot_trust(start, cli, path, statement, words):
    campaign = start(prior_mean=np.arange(120.0))
    campaign.tell(filled(campaign.ask(3)))
    sql(path, statement)
    before = path.read_bytes()
    assert words in cli("campaign", "ask", path, status=2).stderr
    assert path.read_bytes() == before


@file_only
def test_init_overwrites_nothing_and_other_commands_create_nothing(cli, path, ring):
    for command, *options in COMMANDS:
        assert "no campaign file" in cli("campaign", command, path, *options, status=2).stderr
    assert not path.exists()
    cli("campaign", "init", path, "--basis", ring)
    for taken in (path, ring):
        before = taken.read_bytes()
        assert "already exists" in cli("campaign", "init", taken, "--basis", ring, status=2).stderr
        assert taken.read_bytes() == before
