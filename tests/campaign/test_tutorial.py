"""The daily routine of docs/guides/campaign.md at full length. Each command opens the ledger anew."""

import csv

import sparsebandit as sb
from tests.campaign.worlds import column


def test_25_days_of_commands_find_what_the_simulator_finds(data, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rewards = data / "facebook-pages" / "rewards.csv"
    answers = dict(csv.reader(rewards.read_text().splitlines()))
    cli("embed", data / "facebook-pages" / "facebook_edges.csv", "-o", "pages.basis")
    cli("campaign", "init", "shows.db", "--basis", "pages.basis", "--no-repeat", "--budget", 500)
    for day in range(25):
        header, *picks = cli("campaign", "ask", "shows.db", "-n", 20, "--key", day).stdout.splitlines()
        sheet = [header, *(pick + answers[pick.split(",")[2]] for pick in picks)]
        cli("campaign", "tell", "shows.db", "-", stdin="\n".join(sheet))
    simulation = ["--steps", 500, "--batch", 20, "--no-repeat", "--trace", "run.csv"]
    cli("run", "pages.basis", "--rewards", rewards, *simulation)
    trials = sb.Campaign(tmp_path / "shows.db").export()
    simulated = list(csv.DictReader((tmp_path / "run.csv").read_text().splitlines()))
    assert len(set(column(trials, "ask_key"))) == 25
    assert [(t["node"], t["reward"]) for t in trials] == [
        (int(s["node"]), float(s["reward"])) for s in simulated
    ]
    assert sum(column(trials, "reward")) > 300  # random play finds 74
