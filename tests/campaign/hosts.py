"""Processes that serve one campaign, as hosts would, while they are killed and the server crashes.

A client logs each answer that it gets, and repeats a request until it has one. Its successor repeats the last
request under the same key.
"""

import json
import os
import random
import signal
import time
from collections import Counter

import sparsebandit as sb
from tests.campaign.drills import fork, outcome

BATCH = 2


def reward_of(trial):
    return trial % 7 / 7


def _until_answered(call, *arguments, **options):
    while True:
        try:
            return call(*arguments, **options)
        except sb.UnavailableError:
            time.sleep(0.05)


def _entries(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def serve(url, log, rounds):
    campaign = _until_answered(sb.Campaign, url)
    done = max((entry["round"] + entry["told"] for entry in _entries(log)), default=0)
    with log.open("ab", buffering=0) as file:
        for number in range(done, rounds):
            picks = _until_answered(campaign.ask, BATCH, key=f"{log.stem}-{number}")
            entry = {"round": number, "picks": [(pick["trial"], pick["node"]) for pick in picks]}
            file.write(json.dumps(entry | {"told": False}).encode() + b"\n")
            _until_answered(campaign.tell, [pick | {"reward": reward_of(pick["trial"])} for pick in picks])
            file.write(json.dumps(entry | {"told": True}).encode() + b"\n")


def storm(cluster, url, folder, clients, rounds, kills, crashes):
    """The kills and crashes are spread over the work, on a machine of any speed. Returns what was counted."""
    logs, chance = [folder / f"client-{number}.log" for number in range(clients)], random.Random(0)

    def start(number):
        return fork(lambda: serve(url, logs[number], rounds))

    children, counts = [start(number) for number in range(clients)], Counter()
    events = ["kill"] * kills
    for number in range(crashes):
        events.insert((number + 1) * kills // (crashes + 1), "crash")
    try:
        for number, event in enumerate(events, 1):
            due, deadline = 2 * clients * rounds * number / (len(events) + 2), time.monotonic() + 600
            while sum(log.read_bytes().count(b"\n") for log in logs if log.exists()) < due:
                assert time.monotonic() < deadline, "the clients are stuck"
                time.sleep(0.02)
            if event == "crash":
                cluster.stop(), cluster.start()
                counts["crashes"] += 1
                continue
            os.kill(children[victim := chance.randrange(clients)], signal.SIGKILL)
            status, children[victim] = outcome(children[victim]), start(victim)
            assert status in (0, -signal.SIGKILL)
            counts["kills"] += status != 0
        while children:
            assert outcome(children.pop()) == 0
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
    return {**counts, **audit(url, logs)}


def audit(url, logs):
    """The ledger against what the clients were answered."""
    trials, batches, lost = {row["trial"]: row for row in sb.Campaign(url).export()}, {}, 0
    for log in logs:
        for entry in _entries(log):
            batches.setdefault((log, entry["round"]), set()).add(str(entry["picks"]))
            for trial, node in entry["picks"] if entry["told"] else ():
                row = trials.get(trial, {})
                lost += (row.get("node"), row.get("reward")) != (node, reward_of(trial))
    return {
        "trials": len(trials),
        "rewards_lost": lost,
        "nodes_out_twice": len(trials) - len({row["node"] for row in trials.values()}),
        "keys_with_other_picks": sum(len(picks) > 1 for picks in batches.values()),
    }
