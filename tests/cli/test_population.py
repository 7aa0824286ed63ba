import json

import pandas as pd

import sparsebandit as sb
from tests.population.worlds import click_log, star_log


def test_recommend_from_bare_clicks(cli, tmp_path):
    log = click_log()[["user", "node"]]
    log.to_csv(source := tmp_path / "clicks.csv", index=False)
    result = cli("population", "recommend", source, "-n", 4, "-k", 10, "-o", tmp_path / "next.csv")
    found = pd.read_csv(tmp_path / "next.csv")
    assert len(found) == 4 * 90 and found.merge(log).empty and "90 users" in result.stderr
    assert ((found.node - 1000) % 3 == found.user % 3).mean() > 0.8
    assert "overwrite" in cli("population", "recommend", source, "-o", source, status=2).stderr


def test_a_user_is_known_by_any_spelling_of_their_name(cli, tmp_path):
    log = click_log()[["user", "node"]].astype({"user": str}).replace({"user": {"0": "Zo\u00eb"}})
    log.to_csv(source := tmp_path / "clicks.csv", index=False)
    result = cli("population", "recommend", source, "-k", 10, "--user", "Zoe\u0308", "--json")
    assert list(json.loads(result.stdout)["recommended"]) == ["Zo\u00eb"] and "new user" not in result.stderr


def test_every_user_gets_what_list_they_can(cli, tmp_path):
    crawler = pd.DataFrame({"user": "crawler", "node": range(1001, 1120)})
    log = pd.concat([click_log(30)[["user", "node"]], crawler, pd.DataFrame({"user": ["rare"], "node": 5})])
    log.to_csv(source := tmp_path / "clicks.csv", index=False)
    result = cli("population", "recommend", source, "-n", 3, "-k", 10, "--min-ratings", 2, "--json")
    lists = json.loads(result.stdout)["recommended"]
    assert lists.pop("crawler") == [1000] and "left for: crawler" in result.stderr
    assert "rare" in lists and list(map(len, lists.values())) == [3] * 31


def test_compare_from_python_shows_ease_on_a_small_catalogue(monkeypatch):
    log = click_log(150)[["user", "node"]]
    ours, popular, ease = sb.compare_population(log, users=3, picks=3)["lists"]
    assert ease["policy"] == "EASE" and min(ours["reward"], ease["reward"]) > 1.3 * popular["reward"]
    monkeypatch.setattr("sparsebandit.experiment.log_replay.MOST_EASE_ITEMS", 100)
    assert sb.compare_population(log, users=3, picks=3)["lists"] == [ours, popular]


def test_compare_on_ratings(cli, tmp_path):
    star_log().to_csv(source := tmp_path / "ratings.csv", index=False)
    command = "population", "compare", source, "-k", 10, "--picks", 8
    ours, popular, low_rank = json.loads(cli(*command, "--users", 30, "--json").stdout)["policies"]
    assert min(ours["reward"], low_rank["reward"]) > popular["reward"]
    assert popular["lead"] > popular["lead_half_width"]
    shown = cli(*command, "--users", 5, "--at-least", 3, "--missing-reward", 0).stdout
    assert "low-rank" in shown and "EASE" in shown
    assert "--users" in cli(*command, "--users", 150, status=2).stderr
