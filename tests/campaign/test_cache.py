"""An open campaign keeps its models, and must still pick just as a fresh process does."""

import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.campaign import replay
from tests.campaign.cluster import PASSWORD
from tests.campaign.worlds import column, file_only, filled, hill, observed, random_history, sql

SETTINGS = {
    "plain": {"holdout": 0.2},
    "ucb": {"policy": "spectral-ucb", "budget": 90},
    "no repeats": {"repeat": False, "holdout": 0.2, "minimize": True},
    "costs": {"cost": 1 + np.arange(120) % 7, "budget": 300},
    "fading": {"half_life": 20},
    "fading by time": {"half_life": timedelta(seconds=0.2)},
    "pooled": {"pool": True, "holdout": 0.2},
    "history": {"history": random_history, "repeat": False},
}


def disturb(campaign, chance, step):
    """One of the things that can happen to a ledger between two asks."""
    trials = campaign.export()
    waiting = [row for row in trials if row["state"] in ("pending", "expired")]
    recorded = [row for row in trials if row["state"] == "recorded"]
    event = chance.choice(["tell"] * 6 + ["ask", "fail", "withdraw", "correct", "expire", "observe"])
    if event == "tell":
        campaign.tell(filled(chance.sample(waiting, min(3, len(waiting)))))
    elif event == "ask":
        campaign.ask(user=chance.choice("ab"))
    elif event == "fail" and waiting:
        campaign.fail(chance.choice(waiting))
    elif event == "withdraw" and recorded:
        campaign.withdraw(chance.choice(recorded))
    elif event == "correct" and recorded:
        campaign.tell([chance.choice(recorded) | {"reward": chance.random()}], correct=True)
    elif event == "expire":
        campaign.expire(timedelta(0), user=trials[-1]["user"])
    elif event == "observe":
        campaign.tell(observed([trials[-1]["node"]]), user=chance.choice("ab"), key=step)


@pytest.mark.filterwarnings("ignore:trial .* withdrawn")
@pytest.mark.parametrize(
    ("path", "name"),
    [*(("sqlite", name) for name in SETTINGS), ("postgres", "fading by time"), ("postgres", "history")],
    indirect=["path"],
)
def test_whatever_any_process_writes_the_picks_are_those_of_a_replay(start, path, tmp_path, name):
    options = {key: value(tmp_path) if callable(value) else value for key, value in SETTINGS[name].items()}
    kept, other, chance = start(**options), sb.Campaign(path), random.Random(name)
    few = None if "repeat" in options else list(range(1060, 1120, 3))  # so that a node is often pending twice
    for step in range(30):
        user, copy = chance.choice("ab"), tmp_path / f"copy-{step}.db"
        other.copy(copy)
        sql(copy, "DELETE FROM snapshots")
        assert kept.ask(2, user=user, only=few) == sb.Campaign(copy).ask(2, user=user, only=few)
        disturb(chance.choice([kept, other]), chance, step)


def test_models_are_built_once_even_when_others_write(start, path, monkeypatch):
    built, build = [], replay.from_settings
    monkeypatch.setattr(replay, "from_settings", lambda *a, **k: built.append(1) or build(*a, **k))
    workers = start(repeat=False), sb.Campaign(path)
    for step in range(12):
        workers[step % 3 == 0].tell(filled(workers[step % 2].ask(2, user="ann")))
    assert len(built) == 2


@pytest.mark.parametrize("put", [shutil.copy, shutil.move])
@file_only
def test_a_backup_put_in_the_ledgers_place_is_noticed(start, path, tmp_path, put):
    campaign = start()
    for _ in range(20):  # enough for it to keep its connection
        campaign.ask()
    picks = campaign.ask(6)
    backup = shutil.copy(path, tmp_path / "backup.db")
    campaign.tell(filled(picks))
    campaign.ask()
    other = sb.Campaign(backup)
    other.tell(filled(picks, lambda node: -hill(node)))
    other.ask()
    put(shutil.copy(backup, tmp_path / "spare.db"), path)
    assert campaign.ask(4) == other.ask(4)


def test_a_refused_ask_leaves_no_picks_in_the_models(start, ring, tmp_path):
    one, other = start(holdout=0.5), sb.Campaign.create(tmp_path / "other.db", ring, holdout=0.5)
    for campaign in (one, other):
        campaign.ask(3, users=["ann", "bo"])
        campaign.fail(campaign.ask(only=[1000], user="bo"))
    with pytest.raises(sb.ExhaustedError):
        one.ask(2, only=[1000, 1003], users=["ann", "bo"])
    assert one.ask(3, user="ann") == other.ask(3, user="ann")


def test_threads_share_one_campaign_and_it_can_be_pickled(start, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    campaign = start(repeat=False)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: campaign.tell(filled(campaign.ask(2))), range(20)))
    copy = pickle.loads(pickle.dumps(campaign))
    assert len(set(column(copy.export(), "node"))) == 40
    assert "on 120 nodes, 40 recorded, 0 pending" in repr(copy)
