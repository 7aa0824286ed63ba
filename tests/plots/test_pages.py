import re

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.plots.page import section, write_page
from sparsebandit.plots.page_chart import Series, chart
from sparsebandit.plots.page_map import layout
from tests.experiment.worlds import grid_basis, hill


def markup(value):
    return f"</td></title><script>alert({value})</script><img src=\"absent.png\" onerror='alert(1)'>&amp;"


def told(folder, rewards, **options):
    """A campaign on the grid, with these rewards for its first picks."""
    grid_basis().save(folder / "g.basis")
    campaign = sb.Campaign.create(folder / "c.db", folder / "g.basis", repeat=False, **options)
    for reward in rewards:
        campaign.tell([campaign.ask()[0] | {"reward": reward}])
    return campaign


def page_text(campaign, folder):
    campaign.report(html=folder / "c.html")
    return (folder / "c.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A campaign whose ids and user look like HTML: its page, its report and its best node."""
    folder, ids = tmp_path_factory.mktemp("campaign"), [markup(row) for row in range(108)]
    sb.embed(sb.Graph(grid_basis().graph.adjacency, ids=ids), 20).save(folder / "g.basis")
    campaign = sb.Campaign.create(folder / "&lt;b&gt;.db", folder / "g.basis", repeat=False, holdout=0.4)
    rewards, told = dict(zip(ids, hill().tolist(), strict=True)), []
    for _ in range(6):
        asked = campaign.ask(10, user=markup("ann"))
        campaign.tell([{"trial": row["trial"], "reward": rewards[row["node"]]} for row in asked])
        told += [row["node"] for row in asked]
    return (
        folder / "c.html",
        campaign.report(user=markup("ann"), html=folder / "c.html"),
        max(told, key=rewards.get),
    )


@pytest.mark.parametrize("width", [320, 1200])
def test_a_browser_shows_the_figures_and_ids_stay_text(opened, reported, width):
    path, report, best = reported
    with opened(path, width) as page:
        assert page.title() == "Campaign report: &lt;b&gt;.db"
        assert page.locator("h1 bdi").last.inner_text() == markup("ann")
        assert page.locator(".verdict p").inner_text() == report["message"]
        shown = [float(text) for text in page.locator("main > .tiles b").all_inner_texts()[:3]]
        assert shown == pytest.approx([60, report["model"]["mean"], report["random_play"]], rel=0.01)
        assert page.locator("#best bdi").first.inner_text() == best
        assert len(set(page.locator("#next b bdi").all_inner_texts()) & set(map(markup, range(108)))) == 10
        assert page.locator("#remaining b").first.inner_text() == "48"
        assert (page.locator("#progress .line").count(), page.locator(".map .badge").count()) == (2, 20)
        for figure in ("#progress .line", "#map .map .dots"):
            assert page.locator(figure).first.bounding_box()["width"] > 60


def test_a_best_node_that_left_the_graph_keeps_the_others_numbers(tmp_path):
    campaign = told(tmp_path, [3, 2, 1])
    graph = grid_basis().graph
    kept = graph.ids != campaign.export()[1]["node"]
    sb.embed(sb.Graph(graph.adjacency[kept][:, kept], graph.ids[kept]), 20).save(tmp_path / "less.basis")
    campaign.rebase(tmp_path / "less.basis")
    assert re.findall(r'"badge" style="[^"]*">(\d)', page_text(campaign, tmp_path)) == ["1", "3"]


def test_the_chart_puts_a_value_level_with_its_label(opened, tmp_path):
    lines = [
        Series("a", np.arange(9.0), np.full(9, y), band=[np.full(9, y + d) for d in (-0.5, 0.5)])
        for y in (3, 1)
    ]
    write_page(tmp_path / "c.html", "", "", section("progress", "", chart(lines, "x", "y")))
    with opened(tmp_path / "c.html") as page:
        for line, value in zip(page.locator("#progress .line").all(), "31", strict=True):
            label = page.locator("#progress .y").get_by_text(value, exact=True)
            first, second = (
                box["y"] + box["height"] / 2 for box in (line.bounding_box(), label.bounding_box())
            )
            assert first == pytest.approx(second, abs=1.5)


def test_a_browser_shows_a_comparison(opened, tmp_path):
    policies = {"random": "random", markup(1): "spectral-ucb"}
    result = sb.compare(
        grid_basis(), sb.Environment(grid_basis(), hill()), policies, steps=40, seeds=4, workers=1
    )
    result.save_html(tmp_path / "c.html")
    with opened(tmp_path / "c.html", 320) as page:
        assert page.locator(".verdict > b").inner_text() == f"{markup(1)} did best"
        assert page.locator("tbody th").all_inner_texts() == [markup(1), "random"]
        regret = page.locator("tbody tr").first.locator("td").nth(-2).inner_text().split()[0]
        assert float(regret) == pytest.approx(result.mean()[markup(1)], rel=1e-3)
        assert page.locator("#progress .line").count() == 2


@pytest.mark.parametrize(("seeds", "words"), [(1, "one run cannot show"), (3, "luck could explain")])
def test_equal_policies_have_no_winner(tmp_path, seeds, words):
    world, policies = sb.Environment(grid_basis(), hill()), {"a": "random", "b": "random"}
    sb.compare(grid_basis(), world, policies, steps=5, seeds=seeds, workers=1).save_html(tmp_path / "c.html")
    assert words in (tmp_path / "c.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("count", [0, 1, 12])
def test_a_young_campaign_has_a_page_without_nan(tmp_path, count):
    text = page_text(told(tmp_path, hill()[:count], holdout=0.3, budget=30), tmp_path)
    assert not re.search(r"\b(nan|inf|None)\b", text)
    assert ("No pick has a result yet" in text) == (count == 0)


@pytest.mark.parametrize(("minimize", "best"), [(False, "reward 5 (4)"), (True, "reward 2 (8)")])
def test_the_map_draws_the_better_rewards_last(tmp_path, minimize, best):
    text = page_text(told(tmp_path, [5, 2, 2] * 4, minimize=minimize), tmp_path)
    assert re.findall(r"reward \d \(\d\)", text)[-1] == best


@pytest.mark.parametrize("side", [2, 12, 40])
def test_neighbours_lie_close_on_the_map(side):
    basis = sb.embed(sb.generators.lattice((side, side)), 30)
    points = layout(basis.vectors, basis.eigenvalues, np.arange(side**2))
    first, second = basis.graph.adjacency.nonzero()
    assert points.min() >= 0 and points.max() <= 1
    assert np.linalg.norm(points[first] - points[second], axis=1).mean() < 2 / side < 2 * np.ptp(points)
    assert np.array_equal(
        layout(basis.vectors, basis.eigenvalues, np.array([3, 1])).round(6), points[[3, 1]].round(6)
    )


def test_a_page_needs_its_suffix(tmp_path):
    with pytest.raises(sb.InputError, match=r"End its name in \.html"):
        told(tmp_path, [1]).report(plot=tmp_path / "lift.png", html=tmp_path / "trials.db")
    assert not (tmp_path / "lift.png").exists()


@pytest.mark.parametrize("width", [1000, 360])
def test_the_page_of_a_project(opened, tmp_path, width):
    ligands = {"<script>alert(1)</script>": 30, "C" * 90: 10, "plain": 0}
    rows = sb.candidates({"ligand": list(ligands), "heat": range(20, 120, 5), "gas": ["air", "argon"]})
    for place, row in enumerate(rows):
        results = {"yield": ligands[row["ligand"]] + row["heat"] / 4, "purity": 102 - row["heat"] / 10}
        row |= {"run": 500 - place, **results} if place % 5 == 0 else dict.fromkeys(["run", *results])
    goals, limits = {"yield": "max", "heat": "min"}, {"purity": (95, None)}
    picks = sb.suggest(rows, goals=goals, limits=limits, html=tmp_path / "p.html")
    with opened(tmp_path / "p.html", width) as page:
        assert page.locator(".tiles b").all_inner_texts() == ["47.5", "20", "24", "5"]
        assert "in the order of run" in page.locator("#progress").inner_text()
        assert page.locator("#progress tbody tr").count() == len(picks.summary["best"]) == 5
        assert page.locator("#trade-off figure").count() == 3
        leaders = page.locator("#effects .effects > div:first-child b bdi").all_inner_texts()
        assert leaders == ["ligand", "heat"]
        assert page.locator("#effects li").first.inner_text().startswith("<script>")
        assert page.locator("#held-out figure").count() == 2 and page.locator("#next tbody tr").count() == 5
