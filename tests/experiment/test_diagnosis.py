import json

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb


@pytest.fixture(scope="module")
def grid():
    return sb.generators.lattice((25, 25))


def waves(period):
    x, y = np.divmod(np.arange(625), 25)
    return np.sin(x / period) + np.cos(y / period) + 0.3 * np.random.default_rng(0).normal(size=625)


def test_smooth_rewards_help_even_from_a_partial_table(grid):
    rewards = np.where(np.random.default_rng(1).random(625) < 0.2, waves(5), np.nan)
    result = sb.diagnose(grid, rewards, k=20)
    assert result.helps
    assert {fit.laplacian for fit in result.fits} == {"combinatorial", "normalized", "regularized"}
    assert max(fit.r_squared for fit in result.fits) > 0.5


def test_structure_finer_than_the_basis_still_counts(grid):
    assert sb.diagnose(grid, waves(1), k=2, laplacian="auto").helps


@pytest.mark.parametrize("rare", [False, True])
def test_shuffled_rewards_do_not_help(grid, rare):
    rewards = (waves(5) > 1.7) * 1.0 if rare else waves(5)
    results = [
        sb.diagnose(grid, np.random.default_rng(seed).permutation(rewards), k=10, laplacian="auto")
        for seed in range(20)
    ]
    assert sum("This graph does not help" in result.recommendation for result in results) >= 18


def test_few_rewards_give_no_verdict(grid):
    rewards = np.full(625, np.nan)
    rewards[::20] = np.random.default_rng(2).normal(size=32)
    assert "few" in sb.diagnose(grid, rewards, k=5).recommendation
    rewards[200:] = np.nan
    with pytest.raises(sb.InputError, match="at least 20"):
        sb.diagnose(grid, rewards)
    with pytest.raises(sb.InputError, match="nothing to predict"):
        sb.diagnose(grid, np.ones(625))


def test_the_command_on_a_real_graph(cli, data, tmp_path):
    folder = data / "lastfm-asia"
    (tmp_path / "some.csv").write_text("".join((folder / "rewards.csv").read_text().splitlines(True)[:800]))
    arguments = ["diagnose", folder / "edges.csv", "--rewards", tmp_path / "some.csv", "-k", 20]
    assert "This graph helps" in cli(*arguments, "--plot", tmp_path / "fit.png").stdout
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    result = json.loads(cli(*arguments, "--json").stdout)
    assert (result["helps"], result["rewards"]) == (True, 799)


def test_few_hits_give_no_verdict(grid):
    rewards = np.zeros(625)
    rewards[[3, 200, 411, 590]] = 1
    assert "20 or more hits" in sb.diagnose(grid, rewards, k=5, laplacian="auto").recommendation


def test_an_outlier_does_not_hide_the_fit(grid):
    rewards = waves(5)
    rewards[300] = 1e9
    assert sb.diagnose(grid, rewards, k=20, laplacian="auto").fits[-1].r_squared > 0.4


def test_an_outlier_does_not_hide_rare_hits():
    graph, rewards = sb.generators.lattice((50, 50)), np.zeros((50, 50))
    rewards[10:14, 10:15] = np.arange(40, 60).reshape(4, 5)
    rewards[40, 40] = 1e7
    result = sb.diagnose(graph, rewards.ravel(), k=2, laplacian="auto")
    assert result.helps
    assert result.mean_reward < 1  # the plot sets it beside the fits


def test_scattered_rewards_leave_short_range_open():
    graph, rewards = sb.generators.lattice((50, 50)), np.full((50, 50), np.nan)
    rewards[::3, ::3] = np.random.default_rng(0).normal(size=(17, 17))
    result = sb.diagnose(graph, rewards.ravel(), k=2, laplacian="auto")
    assert not result.helps
    assert "too few of these nodes are adjacent" in result.recommendation


@pytest.mark.parametrize(("period", "setting"), [(2, "Use"), (5, "laplacian=")])
def test_a_chance_lead_does_not_unseat_the_defaults(grid, period, setting):
    """The Laplacians of a grid hardly differ. Long waves do fit better with a small k."""
    random = np.random.default_rng(3)
    for _ in range(5):
        rewards = np.where(random.random(625) < 0.15, waves(period) + random.normal(size=625), np.nan)
        assert setting not in sb.diagnose(grid, rewards, k=50).recommendation


def test_a_clear_lead_is_recommended(grid):
    ripple = np.cos(9 * np.pi * (np.arange(25) + 0.5) / 25)
    rewards = np.outer(ripple, ripple).ravel()  # an eigenvector past the 100th
    assert "Use `k=200`." in sb.diagnose(grid, rewards, k=200, laplacian="auto").recommendation


def test_advice_says_what_was_not_tried(grid):
    assert "No k above 5 was tried" in sb.diagnose(grid, waves(5), k=5, laplacian="auto").recommendation
    advice = sb.diagnose(grid, waves(5), k=20, laplacian="normalized").recommendation
    assert "combinatorial, was not compared" in advice
    assert "Use" not in advice


def test_units_do_not_matter(grid):
    usual, tiny = (sb.diagnose(grid, waves(5) * unit, k=5, laplacian="auto") for unit in (1, 1e-200))
    assert tiny.recommendation == usual.recommendation
    assert tiny.fits[-1].r_squared == pytest.approx(usual.fits[-1].r_squared)


ATTRIBUTES = pd.DataFrame(np.random.default_rng(5).normal(size=(625, 4)), columns=["a", "b", "size", "d"])


def test_attributes_are_told_from_the_graph(grid):
    """Half of the variance is smooth, and the other half is one column's."""
    rewards = waves(5) / waves(5).std() + ATTRIBUTES["size"].to_numpy()
    result = sb.diagnose(grid, rewards, k=20, laplacian="auto", features=ATTRIBUTES)
    found = result.attributes
    assert [found.graph.r_squared, found.alone.r_squared] == pytest.approx([0.45, 0.5], abs=0.15)
    assert found.both.r_squared > 0.8
    assert found.leading() == {"size": pytest.approx(0.5, abs=0.15)}
    assert "The attributes help, above all 'size'." in result.recommendation


def test_attributes_may_help_where_the_graph_does_not_and_the_reverse(grid):
    rough = sb.diagnose(grid, ATTRIBUTES.a + ATTRIBUTES.b, k=5, laplacian="auto", features=ATTRIBUTES)
    assert rough.helps and rough.recommendation.startswith("The graph alone shows no sign")
    smooth = sb.diagnose(grid, waves(5), k=20, laplacian="auto", features=ATTRIBUTES)
    assert smooth.helps and smooth.recommendation.endswith("The attributes add little or nothing.")


def test_the_command_leaves_out_a_leak(cli, grid, tmp_path):
    sb.embed(grid, 10).save(tmp_path / "b.basis")
    ATTRIBUTES.assign(node=grid.ids, spend=waves(5)).to_csv(table := tmp_path / "t.csv", index=False)
    pd.DataFrame({"node": grid.ids, "reward": np.exp(waves(5))}).to_csv(tmp_path / "r.csv", index=False)
    arguments = ["--rewards", tmp_path / "r.csv", "--features", table, "--ignore", "d"]
    shown = cli("diagnose", tmp_path / "b.basis", *arguments, "--plot", tmp_path / "p.svg").stdout
    assert "left out: the reward itself" in shown and "left out: as asked" in shown
    assert "add little or nothing" in " ".join(shown.split())
    assert "with attributes" in (tmp_path / "p.svg").read_text()
