import json
import re

import numpy as np
import pytest
from scipy import stats

from sparsebandit.campaign.reports.estimates import mean_estimate
from tests.campaign.simulation import clicks, coverage, gaussian, purchases, simulate_reports
from tests.campaign.worlds import file_only, filled, hill, observed, save_ring, sql

BUMP = np.exp(-(((np.arange(400) - 100) / 16.0) ** 2))


@pytest.fixture(scope="module")
def large_ring(tmp_path_factory):
    return save_ring(tmp_path_factory.mktemp("bases") / "large.basis", list(range(400)), k=16)


@pytest.mark.parametrize(("hits", "count"), [(0, 50), (1, 50), (7, 20), (20, 20)])
def test_for_hits_the_interval_is_clopper_and_pearsons(hits, count):
    estimate = mean_estimate((np.arange(count) < hits) * 4.0 + 1, (1.0, 5.0))
    exact = stats.binomtest(hits, count).proportion_ci()
    assert estimate == pytest.approx([1 + 4 * share for share in (hits / count, exact.low, exact.high)])


def test_for_many_normal_rewards_it_is_nearly_students():
    values = np.random.default_rng(0).normal(size=5000)
    _, low, high = mean_estimate(values, (values.min(), values.max()))
    assert (low, high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=0.002)


@pytest.mark.parametrize(
    ("means", "world"),
    [
        (0.01 + 0.3 * BUMP, {"noise": clicks, "delay": 1, "lost": 0.2}),
        (0.2 + 0.7 * BUMP, {"noise": purchases, "stock": 0.5, "repeat": False}),
        (3 * BUMP, {"noise": gaussian, "drift": 0.3}),
    ],
    ids=["rare clicks, late and lost", "skewed amounts, changing stock", "drifting days"],
)
@file_only
def test_the_interval_covers_the_true_lift(path, large_ring, means, world):
    results = simulate_reports(path, large_ring, means, campaigns=60, days=5, batch=25, holdout=0.2, **world)
    assert coverage(results) >= 0.9
    errors = [report["lift"] - truth for report, truth in results if report["lift"] is not None]
    widths = [np.ptp(report["interval"]) for report, _ in results if report["interval"]]
    assert np.mean(widths) < 10 * np.std(errors)  # an exact normal interval would have 3.9


@file_only
def test_using_up_the_good_nodes_does_not_flatter_the_lift(path, large_ring):
    means = (BUMP > 0.001).astype(float)
    results = simulate_reports(
        path, large_ring, means, campaigns=60, days=6, batch=20, holdout=0.2, repeat=False, stock=0.8
    )
    assert np.mean([report["random"]["mean"] for report, _ in results]) < means.mean() - 0.04
    assert np.mean([report["random_play"] for report, _ in results]) == pytest.approx(means.mean(), abs=0.02)
    assert coverage(results) >= 0.9
    assert np.mean([report["verdict"] == "better" for report, _ in results]) > 0.8


@file_only
def test_no_lift_is_claimed_where_there_is_none(path, large_ring):
    results = simulate_reports(
        path, large_ring, np.full(400, 0.2), campaigns=60, days=4, batch=25, holdout=0.2, noise=clicks
    )
    assert np.mean([report["verdict"] == "unclear" for report, _ in results]) >= 0.9


@file_only
def test_it_says_when_it_is_too_early(start, cli, path, tmp_path):
    campaign = start(holdout=0.2)
    campaign.tell(filled(campaign.ask(45), lambda _: 0))
    early = cli("campaign", "report", path, "--plot", tmp_path / "early.png").stdout
    assert "too early to tell: it takes 10 rewards of each kind, and there are 36" in early
    campaign.tell(filled(campaign.ask(45), lambda _: 0))
    report = json.loads(cli("campaign", "report", path, "--json").stdout)
    assert (report["verdict"], report["lift"], report["interval"]) == ("too-early", None, None)
    assert "every reward so far is 0" in report["message"]


@file_only
def test_without_a_holdout_it_claims_nothing(start):
    campaign = start()
    campaign.tell(filled(campaign.ask(50)))
    assert campaign.report()["verdict"] == "no-holdout"


@file_only
def test_a_loss_and_uneven_answers_are_reported_and_drawn(start, cli, path, tmp_path):
    campaign = start(holdout=0.5)
    campaign.tell([{"node": 1000, "reward": 1e6}])  # no pick, so no part of the report
    campaign.ask(120)
    campaign.tell(
        {"trial": row["trial"], "reward": float(row["source"] == "random")}
        for row in campaign.export(pending=True)
        if row["source"] == "model" or row["trial"] % 2
    )
    text = cli("campaign", "report", path, "--plot", tmp_path / "lift.svg").stdout
    assert "worse than random play" in text
    assert "may be biased" in text
    assert campaign.report()["lift"] == -1
    assert "the model's picks" in (tmp_path / "lift.svg").read_text()


def told_by_source(campaign, path, model, random):
    """Give each group's picks one (reward, cost)."""
    campaign.ask(80)
    groups = {"model": model, "random": random}
    campaign.tell({"trial": row["trial"], "reward": groups[row["source"]][0]} for row in campaign.export())
    for source, (_, cost) in groups.items():
        sql(path, "UPDATE trials SET cost = ? WHERE source = ?", cost, source)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("model", "random", "verdict", "per", "lift"),
    [
        ((-90, 1), (-100, 5), "better", "pick", 10),
        ((-100, 5), (-90, 1), "worse", "pick", -10),
        ((-90, 5), (-100, 1), "trade-off", "pick", 10),
        ((-100, 1), (-90, 5), "trade-off", "pick", -10),
        ((90, 1), (100, 5), "better", "cost", 70),
        ((10, 5), (-1, 1), "better", "cost", 3),
    ],
)
@file_only
def test_losses_are_not_divided_by_costs(start, path, sign, model, random, verdict, per, lift):
    campaign = start(holdout=0.5, cost=np.ones(120), minimize=sign < 0)
    told_by_source(campaign, path, *((sign * reward, cost) for reward, cost in (model, random)))
    report = campaign.report(html=path.with_suffix(".html"))
    assert (report["verdict"], report["per"], report["lift"]) == (verdict, per, pytest.approx(sign * lift))


@pytest.mark.parametrize("sign", [1, -1])
@file_only
def test_the_page_shows_costs_and_ranks_the_cheap_losses_first(start, tmp_path, sign):
    campaign = start(cost=np.where(np.arange(120) % 2, 50.0, 2.0), minimize=sign < 0)
    campaign.tell(observed(range(1000, 1360, 15), lambda node: sign * (hill(node) - 5)))
    campaign.report(html=tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert re.findall(r"; costs (\d+)", text) == ["2"] * 10
    assert "per unit of cost" in text and "no figures yet" not in text


def test_the_page_does_not_pass_estimates_off_as_results(start, tmp_path):
    campaign = start(holdout=0.5, repeat=False)
    campaign.report(html=tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text(encoding="utf-8").partition("<body>")[2]
    assert "no figures yet" in text and "would overstate it." in text
    assert not re.search("`|--(random|only|holdout)", text)
    for _ in range(2):
        campaign.ask(30)
        pending = campaign.export(pending=True)
        hit = next(row for row in pending if row["source"] == "model")
        campaign.tell({"trial": row["trial"], "reward": int(row is hit)} for row in pending)
    high = campaign.report(html=tmp_path / "r.html")["remaining"]["interval"][1]
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Random play, estimated" in text and "the 30 random picks averaged 0<" in text
    assert f"<b>up to {high:.3g}</b>" in text
