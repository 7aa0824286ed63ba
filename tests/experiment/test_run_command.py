import csv
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.bandit.registry import POLICIES
from tests.experiment.worlds import as_json, grid_basis, grid_files, hill, write_table


@pytest.fixture
def grid(tmp_path):
    edges, rewards = grid_files(tmp_path)
    return [edges, "--rewards", rewards, "-k", 20]


def read_trace(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_summary_agrees_with_the_trace_and_the_table(cli, grid, tmp_path):
    arguments = ["run", *grid, "--steps", 30, "--no-repeat"]
    facts = as_json(cli(*arguments, "--json", "--trace", tmp_path / "t.csv", "--plot", tmp_path / "p.png"))
    trace, truth = read_trace(tmp_path / "t.csv"), dict(zip(grid_basis().ids, hill(), strict=True))
    assert list(trace[0])[:3] == ["step", "node", "reward"]
    assert [int(row["step"]) for row in trace] == list(range(1, 31))
    paid = {int(row["node"]): float(row["reward"]) for row in trace}
    assert len(paid) == 30 and paid == pytest.approx({node: truth[node] for node in paid})
    total, best, random = sum(paid.values()), np.sort(hill())[-30:].sum(), 30 * hill().mean()
    assert facts["total_reward"] == pytest.approx(total)
    assert facts["regret"] == pytest.approx(best - total) == float(trace[-1]["regret"])
    assert facts["score"] == pytest.approx((total - random) / (best - random))
    assert facts["score"] > 0.4
    assert [node["node"] for node in facts["best_nodes"]] == sorted(paid, key=paid.get, reverse=True)[:10]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    summary = cli(*arguments).stdout
    assert f"{total:.4g}  (random play {random:.4g}" in summary and "Peak memory" in summary
    assert "synthetic" not in summary


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_runs_in_late_and_lossy_batches(cli, grid, tmp_path, policy):
    options = ["--steps", 42, "--batch", 5, "--delay", 1, "--lost", 0.2, "--clicks", "--no-repeat"]
    cli("run", *grid, "--policy", policy, *options, "--trace", tmp_path / "t.csv")
    trace = read_trace(tmp_path / "t.csv")
    assert len({row["node"] for row in trace}) == 42 and trace[-1]["batch"] == "9"
    assert {row["lost"] for row in trace} == {"0", "1"}
    assert policy in cli("run", "--help").stdout


def test_a_seed_fixes_the_run_and_a_saved_basis_gives_the_same(cli, grid, tmp_path):
    sb.embed(sb.read_graph(grid[0]), k=20).save(tmp_path / "g.basis")
    traces = []
    for source, seed in ((grid[0], 1), (tmp_path / "g.basis", 1), (grid[0], 2)):
        cli(
            "run",
            source,
            *grid[1:],
            "--steps",
            20,
            "--noise",
            0.1,
            "--seed",
            seed,
            "--trace",
            tmp_path / "t.csv",
        )
        traces.append(read_trace(tmp_path / "t.csv"))
    assert traces[0] == traces[1] != traces[2]


def test_synthetic_rewards_are_called_so(cli, grid):
    assert "synthetic" in cli("run", grid[0], "--steps", 5).stdout
    assert as_json(cli("run", grid[0], "--steps", 5, "--json"))["synthetic"] is True


def test_a_trace_is_a_warm_start(cli, grid, tmp_path):
    first, second = tmp_path / "1.csv", tmp_path / "2.csv"
    cli("run", *grid, "--policy", "random", "--steps", 30, "--no-repeat", "--trace", first)
    facts = as_json(
        cli("run", *grid, "--steps", 10, "--no-repeat", "--warm-start", first, "--trace", second, "--json")
    )
    assert not {row["node"] for row in read_trace(first)} & {row["node"] for row in read_trace(second)}
    assert facts["score"] > 0.8


@pytest.mark.parametrize("flag", ["--prior-mean", "--features"])
def test_knowledge_of_rough_rewards_is_joined_by_id(cli, grid, tmp_path, flag):
    ids, rough = grid_basis().ids, np.random.default_rng(0).normal(size=108)
    rewards = write_table(tmp_path / "rough.csv", "node,reward", ids, rough)
    known = write_table(tmp_path / "known.csv", "node,guess", ids[::-1], rough.round()[::-1])
    arguments = ["compare", grid[0], "--rewards", rewards, "-k", 20, "--steps", 30, "--no-repeat", "--json"]
    arguments += ["--policies", "spectral-ts", "--seeds", 3, "--workers", 1]
    blind, informed = (
        as_json(cli(*arguments, *more))["score"]["spectral-ts"] for more in ([], [flag, known])
    )
    assert informed > blind + 0.25


def test_odd_ids_stay_text(cli, tmp_path):
    ids = ["=1+1", "\x1b[31mred", "007"]
    edges = write_table(tmp_path / "e.csv", "source,target", ids[:2], ids[1:])
    rewards = write_table(tmp_path / "r.csv", "node,reward", ids, [1, 2, 3])
    result = cli(
        "run", edges, "--rewards", rewards, "--steps", 3, "--no-repeat", "--trace", tmp_path / "t.csv"
    )
    assert r"\x1b[31mred" in result.stdout and "007" in result.stdout
    assert "'=1+1" in {row["node"] for row in read_trace(tmp_path / "t.csv")}


def test_the_summary_says_what_was_read_and_asked_for(cli, tmp_path):
    (tmp_path / "e.csv").write_text("source,target,weight\n1,2,5\n2,1,7\n2,3,1\n3,3,1\n")
    arguments = ["run", tmp_path / "e.csv", "--steps", 3, "--model", "paper", "--exploration", 0.3]
    summary, facts = cli(*arguments).stdout, as_json(cli(*arguments, "--json"))
    assert "2 weighted edges; repeated pairs merged: 1; self-loops dropped: 1\n" in summary
    assert "spectral-ts, model paper, exploration 0.3, seed 0" in summary
    assert (facts["model"], facts["exploration"]) == ("paper", 0.3)


def test_rewards_that_are_close_together_are_told_apart(cli, tmp_path):
    edges = write_table(tmp_path / "e.csv", "source,target", [1, 2], [2, 3])
    rewards = write_table(tmp_path / "r.csv", "node,reward", [1, 2, 3], [1000.1, 1000.2, 1000.3])
    summary = cli(
        "run", edges, "--rewards", rewards, "--policy", "random", "--steps", 2, "--no-repeat"
    ).stdout
    assert "random play 2,000.4, best possible 2,000.5" in summary and summary.count("1,000.") == 2


def test_reading_options_are_not_dropped_in_silence_for_a_basis(cli, tmp_path):
    grid_basis().save(tmp_path / "g.basis")
    assert "Ignoring --bipartite" in cli("run", tmp_path / "g.basis", "--steps", 2, "--bipartite").stderr


def test_a_warm_start_that_the_policy_would_refuse_costs_no_embedding(cli, grid, tmp_path, monkeypatch):
    monkeypatch.delattr("sparsebandit.cli.bases.basis_for")
    past = write_table(tmp_path / "past.csv", "node,reward", grid_basis().ids[:2], [1, 5])
    assert (
        "between 0 and 1"
        in cli("run", *grid, "--policy", "logistic-ts", "--warm-start", past, status=2).stderr
    )


def test_ctrl_c_while_the_trace_is_written_leaves_no_plot(cli, grid, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("sparsebandit.experiment.simulation.write_csv", interrupt)
    (out := tmp_path / "out").mkdir()
    cli("run", *grid, "--steps", 2, "--trace", out / "t.csv", "--plot", out / "p.png", status=130)
    assert not list(out.iterdir())


def test_a_trace_to_redirected_output_does_not_replace_the_log(grid, tmp_path):
    (log := tmp_path / "log").write_text("earlier lines")
    arguments = [sys.executable, "-m", "sparsebandit", "run", grid[0], "--trace", "/dev/stdout"]
    with log.open("a") as stream:
        status = subprocess.run(arguments, stdout=stream, check=False).returncode
    assert (status, log.read_text()) == (2, "earlier lines")


EDGES, REWARDS = "a,b\nb,c\nc,a\n", "node,reward\na,1\nb,2\nc,3\n"


@pytest.mark.parametrize(
    ("edges", "rewards", "options", "message"),
    [
        (None, REWARDS, [], "e.csv"),
        ("", REWARDS, [], "empty"),
        ("a,b\nb,c\nc\nc,a\n", REWARDS, [], "line 3"),
        (EDGES, None, [], "r.csv"),
        (EDGES, "", [], "empty"),
        (EDGES, REWARDS.replace("2", "NaN"), [], "line 3"),
        (EDGES, REWARDS + "z,4\n", [], "'z'"),
        (EDGES, REWARDS[:-4], [], "1 of the graph's 3 nodes"),
        (EDGES, REWARDS, ["--steps", 4, "--no-repeat"], "the graph has 3"),
        (EDGES, REWARDS, ["--steps", 10**11], "at most"),
        (EDGES, REWARDS, ["--batch", 4], "Lower --batch"),
        (EDGES, REWARDS, ["--lost", 20], "such as 0.2"),
        (EDGES, REWARDS, ["--noise", "nan"], "--noise"),
        (EDGES, REWARDS, ["--clicks"], "from 0 to 1"),
        (EDGES, REWARDS, ["--policy", "thomson"], "Did you mean thompson"),
        (EDGES, REWARDS, ["--policy", "logistic-ts"], "logistic-ts"),
        (EDGES, REWARDS, ["--policy", "random", "--features", "r.csv"], "--features is for spectral-ts"),
        (EDGES, REWARDS, ["--model", "paper", "--features", "r.csv"], "adaptive model"),
        (EDGES, REWARDS, ["--warm-start", "r.csv", "--no-repeat"], "0 outside the warm start"),
        (EDGES, "node,reward,x\na,1,1\nb,2,1\nc,3,1\n", ["--prior-mean", "r.csv"], "one number a node"),
        (EDGES, REWARDS, ["--trace", "r.csv"], "would overwrite"),
        (EDGES, REWARDS, ["--trace", "absent/t.csv"], "folder does not exist"),
        (EDGES, REWARDS, ["--trace", "t.xlsx"], "would hold CSV"),
        (EDGES, REWARDS, ["--trace", "-"], "standard stream"),
        (EDGES, REWARDS, ["--plot", "p.doc"], ".png"),
        (EDGES, REWARDS, ["--exploration", "paper-2014", "--model", "adaptive"], "for the paper model"),
        (EDGES, REWARDS, ["--exploration", "paper-2014", "--policy", "ucb"], "is for spectral-ts"),
    ],
)
def test_bad_input_gets_one_message_before_any_embedding(
    cli, tmp_path, monkeypatch, edges, rewards, options, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARSEBANDIT_CACHE", str(tmp_path / "cache"))
    given = {name: text for name, text in (("e.csv", edges), ("r.csv", rewards)) if text is not None}
    for name, text in given.items():
        (tmp_path / name).write_text(text)
    result = cli(
        "run", "e.csv", "--rewards", "r.csv", "--trace", "t.csv", "--plot", "p.png", *options, status=2
    )
    assert message in result.stderr and result.stderr.count("Error") == 1 and not result.stdout
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == given


@pytest.mark.parametrize("command", ["run", "compare"])
def test_ctrl_c_stops_it_cleanly(grid, tmp_path, command):
    out = tmp_path / "out"
    options = {
        "run": ["--steps", 10**7, "--trace", out],
        "compare": ["--steps", 2000, "--seeds", 10**4, "--policies", "random", "--workers", 2, "-o", out],
    }
    arguments = [sys.executable, "-m", "sparsebandit", *map(str, [command, *grid, *options[command]])]
    environment = os.environ | {"SPARSEBANDIT_CACHE": str(tmp_path / "cache")}
    process = subprocess.Popen(
        arguments,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    )
    try:
        under_way = "cache/bases/[0-9a-f]*.basis" if command == "run" else "out/finished/[0-9a-f]*.json"
        while process.poll() is None and not any(tmp_path.glob(under_way)):
            time.sleep(0.05)
        time.sleep(0.5)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does, to the workers too
        errors = process.communicate(timeout=60)[1]
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert (process.returncode, errors.strip()) == (130, "Interrupted.")
    assert not out.is_file() and not list(tmp_path.rglob(".partial-*")) and not (out / "runs.csv").exists()
