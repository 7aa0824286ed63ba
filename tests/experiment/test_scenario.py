"""Tables, and the files of costs, hits and features, through the commands."""

import itertools

import numpy as np
import pytest
from scipy import sparse

import sparsebandit as sb
from tests.experiment.worlds import as_json, grid_basis, grid_files, hill, write_table

ROWS = [
    (metal, base, heat, 50 - 9 * index - 4 * (base == "soda") + abs(heat - 70) / 10)
    for (index, metal), base, heat in itertools.product(
        enumerate(["tin", "zinc", "gold", "iron"]), ["lime", "soda", "lye"], range(40, 120, 10)
    )
]


def table(path, rows=ROWS):
    return write_table(path, "metal,base,heat,waste", *zip(*rows, strict=True))


def test_run_finds_the_best_row_of_a_table(cli, tmp_path):
    arguments = ["run", table(tmp_path / "t.csv"), "--target", "waste", "--minimize", "--budget", 30]
    facts = as_json(cli(*arguments, "--json"))
    assert (facts["steps"], facts["repeat"], list(facts["columns"])) == (
        30,
        False,
        ["metal", "base", "heat", "waste"],
    )
    best = facts["best_nodes"][0]
    assert tuple(best["columns"].values()) == ROWS[best["node"]] and best["reward"] == ROWS[best["node"]][3]
    assert best["columns"]["metal"] == "iron" and facts["score"] > 0.3
    assert "lower is better" in (summary := cli(*arguments).stdout) and "iron" in summary


def test_the_order_of_a_tables_rows_does_not_reach_the_scores(cli, tmp_path):
    scores = []
    for sign in (1, -1):
        path = table(tmp_path / "t.csv", sorted(ROWS, key=lambda row: sign * row[3]))
        options = ["--ignore", "heat", "--policies", "spectral-ucb,neighbours,ucb", "--seeds", 1, "--json"]
        scores.append(as_json(cli("compare", path, "--target", "waste", *options))["score"])
    assert scores[0] == scores[1]


def test_a_tables_column_can_be_the_cost(cli, tmp_path):
    options = ["--target", "waste", "--cost", "heat", "--steps", 1, "--policy", "random", "--json"]
    facts = as_json(cli("run", table(tmp_path / "t.csv"), *options))
    assert facts["total_cost"] == ROWS[facts["best_nodes"][0]["node"]][2]


def test_diagnose_takes_a_table_with_blanks(cli, tmp_path):
    rows = [(*row[:3], row[3] if index % 5 else "") for index, row in enumerate(ROWS)]
    arguments = [table(tmp_path / "t.csv", rows), "--target", "waste", "--minimize"]
    facts = as_json(cli("diagnose", *arguments, "--json"))
    assert facts["helps"] and facts["fits"][0]["top_reward"] < facts["mean_reward"] - 5
    assert "These columns help" in cli("diagnose", *arguments).stdout
    assert "line 2" in cli("run", *arguments, status=2).stderr


@pytest.mark.parametrize("target", ["target", "2"])
def test_target_still_names_the_end_of_an_edge(cli, tmp_path, target):
    facts = as_json(cli("run", grid_files(tmp_path)[0], "--target", target, "--steps", 2, "--json"))
    assert (facts["nodes"], facts["synthetic"]) == (108, True)


@pytest.mark.parametrize("spell", [int, "n{}".format])
@pytest.mark.parametrize("header", ["left,far", "left,far,weight"])
def test_target_names_the_end_of_an_edge_under_any_header(cli, tmp_path, spell, header):
    columns = [map(spell, range(29)), map(spell, range(1, 30)), [2] * 29][: header.count(",") + 1]
    path = write_table(tmp_path / "edges.csv", header, *columns)
    facts = as_json(cli("run", path, "--target", "far", "--steps", 2, "--json"))
    assert (facts["nodes"], facts["synthetic"]) == (30, True)


def test_a_narrow_table_of_whole_numbers_is_still_a_table(cli, tmp_path):
    path = write_table(
        tmp_path / "t.csv", "heat,yield", [100 + 7 * (i % 12) for i in range(36)], range(1, 37)
    )
    assert "heat" in as_json(cli("run", path, "--target", "yield", "--steps", 2, "--json"))["columns"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "waist"], "metal"),
        (["--target", "waste", "--laplacian", "normalized"], "--laplacian is for a graph"),
        (["--target", "waste", "--cost", "price"], "price"),
        (["--ignore", "heat"], "--ignore is for a table"),
        (["--half-life", 5, "--policy", "random"], "--half-life is for spectral-ts"),
        (["--budget", "nan"], "--budget"),
    ],
)
def test_bad_requests(cli, tmp_path, options, message):
    assert message in cli("run", table(tmp_path / "t.csv"), *options, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], {}),
        (["--model", "paper"], {"model": sb.PaperModel()}),
        (["--budget", 90, "--minimize", "--half-life", 8], {"budget": 90, "minimize": True, "half_life": 8}),
    ],
)
def test_run_plays_the_policy_that_python_makes(cli, tmp_path, flags, options):
    grid_basis().save(tmp_path / "g.basis")
    facts = as_json(
        cli(
            "run", tmp_path / "g.basis", "--rewards", grid_files(tmp_path)[1], "--steps", 30, *flags, "--json"
        )
    )
    policy = sb.SpectralTS(grid_basis(), **{"budget": 30, **options})
    assert facts["regret"] == sb.simulate(policy, sb.Environment(grid_basis(), hill()), 30).regret


def test_compare_takes_hits_and_costs_and_writes_a_page(cli, tmp_path):
    ids, hits = grid_basis().ids, hill() > 0.6
    rewards = write_table(tmp_path / "hit.csv", "node,reward", ids, hits.astype(int))
    (tmp_path / "known.txt").write_text("".join(f"{node}\n" for node in ids[hits][:3]))
    cost = write_table(tmp_path / "cost.csv", "node,cost", ids, [2] * 108)
    given = ["--rewards", rewards, "--warm-start", tmp_path / "known.txt", "--cost", cost, "--budget", 26]
    outputs = ["-o", tmp_path / "new", "--html", tmp_path / "new" / "c.html", "--json"]
    options = ["--no-repeat", "--policies", "pagerank,random", "--seeds", 2]
    facts = as_json(cli("compare", grid_files(tmp_path)[0], *given, *options, *outputs))
    assert (facts["known"], facts["total_cost"]) == (["3 hits"], {"pagerank": 20, "random": 20})
    assert facts["score"]["pagerank"] > facts["score"]["random"] + 0.3
    assert "3 hits" in (tmp_path / "new" / "c.html").read_text(encoding="utf-8")


def test_features_say_what_was_used_and_what_was_not(cli, tmp_path):
    path = write_table(tmp_path / "f.csv", "node,size,colour", grid_basis().ids, hill(), ["red"] * 108)
    result = cli("run", grid_files(tmp_path)[0], "--features", path, "--steps", 2)
    assert "size (numbers" in result.stdout and "colour (left out: the same in every row)" in result.stdout


def test_a_sparse_file_gives_the_same_run_as_a_table(cli, tmp_path):
    ids, values = grid_basis().ids, np.column_stack([hill() > 0.5, hill() < 0.1]).astype(float)
    by_id = np.zeros((ids.max() + 1, 2))
    by_id[ids] = values
    sparse.save_npz(tmp_path / "f.npz", sparse.csr_array(by_id))
    edges, rewards = grid_files(tmp_path)
    first, second = (
        as_json(cli("run", edges, "--rewards", rewards, "--features", path, "--steps", 15, "--json"))
        for path in (tmp_path / "f.npz", write_table(tmp_path / "f.csv", "node,high,low", ids, *values.T))
    )
    assert first["regret"] == second["regret"] and "column 2 (yes or no)" in first["known"][0]
