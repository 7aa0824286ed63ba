import csv
import io
import json
import subprocess
import sys
from collections import Counter
from datetime import timedelta

import numpy as np
import pytest

import sparsebandit as sb
from tests.campaign.worlds import column, contents, file_only, filled, hill, observed, sql


@pytest.mark.parametrize("repeat", [True, False])
@pytest.mark.parametrize("model", [None, sb.PaperModel(0.1)], ids=["adaptive", "paper"])
@pytest.mark.parametrize(("name", "kind"), [("spectral-ts", sb.SpectralTS), ("spectral-ucb", sb.SpectralUCB)])
@file_only
def test_picks_are_those_of_a_policy_that_never_stopped(start, path, ring, name, kind, model, repeat):
    prior = np.cos(np.arange(120) / 9)
    options = {"seed": 5, "repeat": repeat, "model": model, "prior_mean": prior}
    start(policy=name, **options)
    policy = kind(sb.Basis.load(ring), **options)
    history = observed([1000 + 3 * (i % 40) for i in range(300)])
    sb.Campaign(path).tell(history)
    policy.update_many(*(column(sorted(history, key=lambda row: row["node"]), c) for c in ("node", "reward")))
    late = []
    for day in range(6):
        picks = sb.Campaign(path).ask(6)
        nodes = policy.select_many(6)
        assert column(picks, "node") == nodes
        assert np.array_equal([column(picks, "mean"), column(picks, "sd")], policy.predict(nodes))
        sb.Campaign(path).tell(filled(late))
        policy.update_many(column(late, "node"), [hill(pick["node"]) for pick in late])
        late = picks[: 3 + day % 4]


def test_a_correction_reaches_the_model(start, ring, tmp_path):
    nodes = [1000 + 3 * (i % 100) for i in range(300)]
    wrong, right = start(), sb.Campaign.create(tmp_path / "right.db", ring)
    rows = observed(nodes)
    wrong.tell([rows[0] | {"reward": 9.0}, *rows[1:]])
    wrong.tell([{"trial": 1, "reward": rows[0]["reward"]}], correct=True)
    right.tell(rows)
    assert wrong.ask(5) == right.ask(5)


def test_pending_picks_turn_the_next_ones_away_until_they_expire(start, tmp_path):
    campaign = start(policy="spectral-ucb")
    campaign.tell(observed([1000, 1150, 1270]))
    campaign.ask(3)
    waiting, unasked = campaign.copy(tmp_path / "waiting.db"), campaign.copy(tmp_path / "unasked.db")
    sql(tmp_path / "unasked.db", "DELETE FROM trials WHERE ask IS NOT NULL")
    assert campaign.expire(timedelta(days=1)) == 0
    assert campaign.expire(timedelta(0)) == 3
    picks = [column(each.ask(3), "node") for each in (campaign, unasked, waiting)]
    assert picks[0] == picks[1] != picks[2]


@pytest.mark.parametrize("holdout", [0.0, 0.4])
def test_no_node_comes_twice_whatever_became_of_it(start, holdout):
    campaign = start(repeat=False, holdout=holdout)
    campaign.tell(observed([1000, 1003]))
    campaign.tell(filled(campaign.ask(40)))
    campaign.ask(40)
    campaign.expire(timedelta(0))
    campaign.ask(30)
    with pytest.raises(sb.ExhaustedError, match="asked for 9, with 8 left"):
        campaign.ask(9)
    campaign.ask(8)
    assert sorted(column(campaign.export(), "node")) == campaign.basis.ids.tolist()


def test_a_batch_is_distinct_and_within_only_with_repeats_and_a_holdout(start):
    campaign, stock = start(holdout=0.5), [1000, 1030, 1060, 1090, 1120, 1150]
    for _ in range(10):
        assert sorted(column(campaign.ask(6, only=stock), "node")) == stock


@file_only
def test_the_holdout_is_uniform_and_has_its_share_of_every_batch(start):
    campaign, stock = start(holdout=0.25), list(range(1000, 1030, 3))
    campaign.tell(observed(stock))
    campaign.ask(6, only=stock, users=range(400))
    random = [row for row in campaign.export() if row["source"] == "random"]
    assert set(Counter(column(random, "user")).values()) == {1, 2}
    assert len(random) == pytest.approx(600, abs=35)
    for counts in (Counter(column(random, "node")), Counter(row["trial"] % 6 for row in random)):
        expected = len(random) / len(counts)
        assert len(counts) in (6, 10)
        assert sum((count - expected) ** 2 / expected for count in counts.values()) < 28


def test_a_key_replays_its_picks_and_changes_nothing(start, cli, path):
    campaign = start()
    first = cli("campaign", "ask", path, "-n", 4, "--key", "monday").stdout
    campaign.tell([{"trial": 1, "reward": 1}])
    before = contents(path)
    again = cli("campaign", "ask", path, "-n", 4, "--key", "monday")
    assert again.stdout == first
    assert "used before" in again.stderr
    assert "batch of 4, not 5" in cli("campaign", "ask", path, "-n", 5, "--key", "monday", status=2).stderr
    assert "key is empty" in cli("campaign", "ask", path, "--key", "", status=2).stderr
    assert contents(path) == before
    assert column(campaign.ask(2, key="monday", users=["ann", "bo"]), "trial") == [5, 6, 7, 8]
    assert column(campaign.ask(2, key="monday", users=["cy", "ann"]), "trial") == [9, 10, 5, 6]


def test_users_learn_apart_and_pick_the_same_alone_or_together(start, ring, tmp_path):
    together, alone = start(), sb.Campaign.create(tmp_path / "alone.db", ring)
    nodes, names = range(1000, 1360, 12), ["up", "down", *(f"new{i}" for i in range(300))]
    for campaign in (together, alone):
        campaign.tell(observed(nodes), user="up")
        campaign.tell(observed(nodes, lambda node: -hill(node)), user="down")
    picks = column(together.ask(users=names), "node")
    assert hill(picks[0]) > 0.7 > -0.7 > hill(picks[1])
    assert len(set(picks)) > 30
    for place in (0, 1, 2, 100, 301):
        assert alone.ask(user=names[place])[0]["node"] == picks[place]


def test_one_user_out_of_nodes_refuses_the_whole_ask(start, path):
    campaign = start(repeat=False)
    campaign.tell(observed([1000]), user="bo")
    before = contents(path)
    with pytest.raises(sb.ExhaustedError, match="user 'bo'"):
        campaign.ask(2, only=[1000, 1003], users=["ann", "bo"])
    assert contents(path) == before


@file_only
def test_a_user_costs_a_few_hundred_bytes_even_with_a_prior(start, path):
    campaign = start(prior_mean=np.arange(120.0))
    empty = path.stat().st_size
    campaign.ask(users=range(500))
    assert (path.stat().st_size - empty) / 500 < 300


@file_only
def test_the_command_reads_lists_and_writes_csv_or_json(cli, path, ring, tmp_path):
    (tmp_path / "prior.csv").write_text("node,guess\n1090,9\n1093,1\n1096,2\n")
    (tmp_path / "stock.csv").write_text("title,node\ncup,1090\npot,1093\nmug,1200000\nurn,1300\n")
    (tmp_path / "users.txt").write_text("=ann\n007\n=ann\n")
    started = cli("campaign", "init", path, "--basis", ring, "--prior-mean", tmp_path / "prior.csv")
    assert "omits 117 nodes" in started.stderr
    ask = (
        "campaign",
        "ask",
        path,
        "-n",
        3,
        "--only",
        tmp_path / "stock.csv",
        "--users",
        tmp_path / "users.txt",
    )
    assert "line 4" in cli(*ask, status=2).stderr
    text = cli(*ask, "--ignore-unknown", "--key", 1).stdout
    assert text.startswith("trial,user,node,mean,sd,reward\n")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert column(rows, "user") == ["'=ann"] * 3 + ["007"] * 3
    assert {row["node"]: float(row["mean"]) for row in rows} == {"1090": 9, "1093": 1, "1300": 4}
    picks = json.loads(cli(*ask, "--ignore-unknown", "--key", 1, "--json").stdout)["picks"]
    assert column(picks, "user") == ["=ann"] * 3 + ["007"] * 3


@file_only
def test_output_cannot_land_on_the_ledger_or_its_basis_or_nowhere(start, cli, path, ring, tmp_path):
    campaign = start()
    for target, words in [(path, "destroy"), (ring, "destroy"), (tmp_path / "no" / "x.csv", "folder")]:
        for command in ("ask", "export", "top"):
            assert words in cli("campaign", command, path, "-o", target, status=2).stderr
    assert campaign.status()["asked"] == 0


@pytest.mark.parametrize(
    "arguments",
    [
        {"count": 0},
        {"count": 1.5},
        {"count": 2_000_000},
        {"users": "ann"},
        {"user": "ann", "users": ["bo"]},
        {"user": "a\nb"},
        {"user": 1.5},
        {"only": [5]},
    ],
)
@file_only
def test_bad_arguments_are_refused(start, arguments):
    with pytest.raises(sb.InputError):
        start().ask(**arguments)


@pytest.mark.parametrize(
    "options",
    [
        {"holdout": 1},
        {"holdout": float("nan")},
        {"policy": "random"},
        {"seed": -1},
        {"prior_mean": np.zeros(5)},
        {"prior_mean": np.full(120, np.nan)},
        {"features": np.zeros((120, 1)), "model": sb.PaperModel()},
        {"basis": "missing.basis"},
        {"basis": 7},
    ],
)
@file_only
def test_a_refused_start_leaves_no_file(start, path, options):
    with pytest.raises(sb.InputError):
        start(**options)
    assert not path.exists()


@file_only
def test_the_command_loads_only_what_it_needs(start, path):
    start(holdout=0.1).ask(20)
    command = [sys.executable, "-X", "importtime", "-m", "sparsebandit", "campaign", "ask", path]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "sparsebandit.campaign.ask" in loaded
    unwanted = [
        "pyarrow",
        "scipy.special",
        "sparsebandit.population",
        "campaign.reports.",
        "campaign.tell",
    ]
    assert [name for name in unwanted if name in loaded] == []
