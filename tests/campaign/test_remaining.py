"""What the untried nodes still hold."""

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.campaign.reports.estimates import Tried, estimate_remaining
from tests.campaign.worlds import column, filled, hill, observed, save_ring

WORLDS = {
    "rare hits": lambda generator: 1.0 * (generator.random(5000) < 0.01),
    "skewed": lambda generator: generator.lognormal(0, 1.5, 5000),
    "skewed, and sought at the other end": lambda generator: -generator.lognormal(0, 1.5, 5000),
    "normal": lambda generator: generator.normal(3, 1, 5000),
}


def search(values, generator, days=10, batch=30, random=5):
    """A searcher who sees each value with noise, and takes the best each day after the random picks."""
    scores = values + values.std() * generator.standard_normal(len(values))
    order, untried = [], np.argsort(-scores)
    for _ in range(days):
        drawn = generator.choice(len(untried), random, replace=False)
        rest = np.delete(untried, drawn)
        order += [*untried[drawn], *rest[: batch - random]]
        untried = rest[batch - random :]
    position = np.arange(len(order))
    tried = Tried(values[order], position % batch < random, position // batch * batch, position >= 0)
    return tried, values[untried]


@pytest.mark.parametrize("name", WORLDS)
def test_the_interval_covers_the_truth_and_is_not_needlessly_wide(name):
    generator, results = np.random.default_rng(0), []
    for _ in range(300):
        tried, left = search(WORLDS[name](generator), generator)
        results.append([*estimate_remaining(tried, len(left)), left.sum()])
    value, low, high, truth = np.array(results).T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92
    if name == "normal":
        assert abs(np.mean(value - truth)) < 0.2 * np.std(value - truth)
        assert np.mean(high - low) < 6 * np.std(value - truth)


@pytest.mark.parametrize("repeat", [True, False])
def test_the_estimate_is_des_rajs(start, repeat):
    campaign = start(repeat=repeat, holdout=0.5)
    campaign.tell(observed([1000, 1090]))
    untried, estimates = set(campaign.basis.ids.tolist()) - {1000, 1090}, []
    for _ in range(5):
        picks = campaign.ask(12)
        campaign.tell(filled(picks))
        random = [row["node"] for row in campaign.export()[-12:] if row["source"] == "random"]
        estimates += [len(untried) * hill(node) for node in random if node in untried]
        taken = untried.intersection(column(picks, "node"))
        estimates, untried = [total - sum(map(hill, taken)) for total in estimates], untried - taken
    found = campaign.report()["remaining"]
    assert (found["untried"], found["random_picks"]) == (len(untried), len(estimates))
    assert found["estimate"] == pytest.approx(np.mean(estimates))
    assert found["interval"][0] < sum(map(hill, untried)) < found["interval"][1]


def test_without_random_picks_of_the_whole_graph_it_says_how_to_get_them(start, cli, path):
    campaign = start(repeat=False)
    campaign.tell(filled(campaign.ask(30)))
    campaign.tell(filled(campaign.ask(15, random=True, only=campaign.basis.ids[:60])))
    found = campaign.report()["remaining"]
    assert (found["estimate"], found["interval"], found["untried"]) == (None, None, 75)
    assert "--random" in cli("campaign", "report", path).stdout
    cli("campaign", "ask", path, "-n", 15, "--random")
    campaign.tell(filled(campaign.export(pending=True)))
    assert "The 60 untried nodes hold about" in cli("campaign", "report", path).stdout
    campaign.ask(60)
    assert campaign.report()["remaining"]["interval"] == [0, 0]


def test_it_is_for_one_user_and_follows_a_rebase(start, path, tmp_path):
    campaign = start(repeat=False)
    for user in ("ann", "bo"):
        campaign.tell(filled(picks := campaign.ask(20, user=user, random=True)))
    assert "user=" in campaign.report()["remaining"]["message"]
    ids = [1000 + 3 * i for i in range(10, 140)]
    campaign.rebase(save_ring(tmp_path / "new.basis", ids))
    found = campaign.report(user="bo")["remaining"]
    assert found["untried"] == len(set(ids) - set(column(picks, "node")))
    assert "Nodes added since" in found["message"]
    (tmp_path / "new.basis").unlink()
    assert "cannot find" in sb.Campaign(path).report(user="bo")["remaining"]["message"]
