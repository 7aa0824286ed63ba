"""`suggest` on a graph or a basis."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb

# Six cliques of ten nodes, in a chain.
EDGES = [pair for start in range(0, 60, 10) for pair in itertools.combinations(range(start, start + 10), 2)]
EDGES += [(end - 1, end) for end in range(10, 60, 10)]


@pytest.fixture(scope="module")
def basis():
    return sb.embed(sb.Graph.from_edges(EDGES), 10)


def test_hits_lead_to_their_neighbours(basis):
    picks = sb.suggest(basis, [22, 23, 24], 4)
    assert len(nodes := {pick["node"] for pick in picks}) == 4
    assert nodes <= set(range(20, 30)) - {22, 23, 24}


@pytest.mark.parametrize(("minimize", "clique"), [(False, 5), (True, 0)])
def test_rewards_lead_to_the_best_region_in_any_order(basis, minimize, clique):
    known = {node: node // 10 + node % 10 / 100 for node in range(60) if node % 10 in (2, 4, 6)}
    picks = sb.suggest(basis, known, 3, minimize=minimize)
    assert {pick["node"] // 10 for pick in picks} == {clique}
    assert picks[0]["mean"] == pytest.approx(clique, abs=1)
    assert sb.suggest(basis, dict(reversed(known.items())), 3, minimize=minimize) == picks


def test_the_command_takes_a_graph_and_a_bare_list(cli, basis, tmp_path):
    (tmp_path / "edges.csv").write_text("".join(f"{a},{b}\n" for a, b in EDGES))
    (tmp_path / "hits.txt").write_text("22\n23\n24\n")
    lines = cli(
        "suggest", tmp_path / "edges.csv", "--rewards", tmp_path / "hits.txt", "-k", 10
    ).stdout.splitlines()
    assert lines[0] == "node,mean,sd,reason"
    assert [int(line.split(",")[0]) for line in lines[1:]] == [
        p["node"] for p in sb.suggest(basis, [22, 23, 24], 20)
    ]


def test_nothing_left_is_an_error(basis):
    with pytest.raises(sb.ExhaustedError, match="none is left"):
        sb.suggest(basis, list(range(60)))


def test_no_rewards_give_no_predictions(basis):
    picks = sb.suggest(basis, [], 3)
    assert np.isnan([[pick["mean"], pick["sd"]] for pick in picks]).all()
    assert picks.summary["method"] == "spread"


@pytest.mark.parametrize(
    ("options", "message"), [({"minimize": True}, "lower is better"), ({"cost": 1}, "no argument 'cost'")]
)
def test_options_that_do_not_fit_a_list_of_hits(basis, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.suggest(basis, [22, 23], **options)


def test_a_mask_is_refused_wherever_hits_are_taken(basis, tmp_path):
    mask = (basis.ids % 7 == 3).astype(int)
    np.savetxt(tmp_path / "mask.txt", mask, fmt="%d")
    basis.save(tmp_path / "b.basis")
    campaign = sb.Campaign.create(tmp_path / "c.db", tmp_path / "b.basis")
    environment = sb.Environment(basis, mask)
    for given in (mask, tmp_path / "mask.txt"):
        with pytest.raises(sb.InputError, match="a mask or rewards"):
            sb.suggest(basis, given)
        with pytest.raises(sb.InputError, match="a mask or rewards"):
            campaign.tell(given)
        with pytest.raises(sb.InputError, match="a mask or rewards"):
            sb.simulate(sb.SpectralUCB(basis), environment, 1, warm_start=given)


def test_only_limits_the_picks(cli, basis, tmp_path):
    picks = sb.suggest(basis, [22, 23, 24], 2, only=[22, 25, 26, 50, 55])
    assert ({pick["node"] for pick in picks}, picks.summary["candidates"]) == ({25, 26}, 4)
    basis.save(tmp_path / "b.basis")
    (tmp_path / "hits.txt").write_text("22\n23\n24\n")
    (tmp_path / "only.csv").write_text("node,kind\n5,a\n25,a\n")
    arguments = ["--rewards", tmp_path / "hits.txt", "--only", tmp_path / "only.csv", "-n", 2]
    lines = cli("suggest", tmp_path / "b.basis", *arguments).stdout.splitlines()
    assert [line.split(",")[0] for line in lines] == ["node", "25", "5"]


@pytest.mark.parametrize(
    ("only", "message"),
    [([], "no node"), ([22], "none is left"), ([5, 99], "not in the graph"), (np.arange(60) % 2, "a mask")],
)
def test_only_must_list_open_nodes(basis, only, message):
    with pytest.raises(sb.SparseBanditError, match=message):
        sb.suggest(basis, [22, 23], only=only)


def test_a_bipartite_graph_gives_picks_from_the_side_with_the_rewards(tmp_path):
    (tmp_path / "uses.csv").write_text("".join(f"{n},{n // 4}\n{n},{n // 4 + 1}\n" for n in range(40)))
    basis = sb.embed(sb.read_graph(tmp_path / "uses.csv", bipartite=True), 10)

    def sides(hits, **options):
        return {pick["node"].split(":")[0] for pick in sb.suggest(basis, hits, 8, **options)}

    assert sides(["left:8", "left:9"]) == {"left"}
    assert sides(["right:2"]) == {"right"}
    assert sides(["left:8", "right:3"]) == sides(["left:8", "left:9"], only=basis.ids) == {"left", "right"}


@pytest.mark.parametrize("sign", [1, -1])
def test_the_reason_names_the_good_known_nodes_beside_a_pick(basis, sign):
    known = {22: 5 * sign, 24: 4.5 * sign} | {node: sign * node / 100 for node in (3, 5, 13, 33, 43, 45, 55)}
    for pick in sb.suggest(basis, known, 3, minimize=sign < 0, exploration=0):
        assert pick["reason"].startswith("linked to 22, 24")


def test_ids_of_two_kinds_tell_the_sides_too():
    uses = [(f"A{n}", f"D{n // 4 + more}") for n in range(40) for more in (0, 1)]
    for edges, kinds in ((uses, {"A"}), ([*uses, ("A0", "A39")], {"A", "D"})):
        picks = sb.suggest(sb.embed(sb.Graph.from_edges(edges), 10), ["A8", "A9"], 8)
        assert {pick["node"][0] for pick in picks} == kinds


def test_only_is_no_table_of_flags(basis):
    with pytest.raises(sb.InputError, match="whatever column 'eligible' says"):
        sb.suggest(basis, [22], only=pd.DataFrame({"node": [1, 2, 3], "eligible": [True, False, True]}))


def test_a_bare_graph_loads_no_code_for_tables_attributes_or_plots(basis, tmp_path):
    basis.save(tmp_path / "b.basis")
    (tmp_path / "hits.txt").write_text("22\n23\n24\n")
    command = [sys.executable, "-X", "importtime", "-m", "sparsebandit", "suggest", "b.basis"]
    done = subprocess.run([*command, "--rewards", "hits.txt"], cwd=tmp_path, capture_output=True, check=True)
    assert b"sparsebandit.suggestion.graphs" in done.stderr
    for unused in (b"build.columns", b"attributes.reading", b"suggestion.sheet", b"sparsebandit.plots"):
        assert unused not in done.stderr


def test_a_list_to_which_rewards_were_added_is_not_overwritten(basis, tmp_path):
    picks = sb.suggest(basis, [22, 23], 2)
    for _ in range(2):
        picks.save(path := tmp_path / "next.csv")
    pd.read_csv(path).assign(reward=[1, 0]).to_csv(path, index=False)
    with pytest.raises(sb.InputError, match="has been filled in"):
        picks.save(path)
