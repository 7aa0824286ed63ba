"""A population's lists for known users: beside EASE on real logs, and on a log too large for EASE."""

import time

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb
from benchmarks.memory import peak_bytes, reset_peak
from sparsebandit.build.ratings import read_log
from sparsebandit.experiment.log_replay import list_rewards, split_log, summarise

SPLITS = range(5)


def likes(data, name, seed):
    if name == "movielens-small":
        return pd.read_csv(data / name / "ratings.csv").query("rating >= 4")[["userId", "movieId"]]
    plays = pd.read_csv(data / "lastfm-hetrec" / "log.csv.gz")[["user", "item"]]
    most = {"lastfm-hetrec": 50, "lastfm-10": 10, "lastfm-5": 5}[name]
    return plays.sample(frac=1, random_state=seed).groupby("user").head(most)


@pytest.mark.parametrize("name", ["movielens-small", "lastfm-hetrec", "lastfm-10", "lastfm-5"])
def test_precision_at_10(benchmark, data, name):
    """A random fifth of the likes is held out. Items need five likes in the rest."""

    def run(seed):
        log = read_log(likes(data, name, seed))
        return list_rewards(split_log(log, users=None, seed=seed))

    runs = benchmark.pedantic(lambda: [run(seed) for seed in SPLITS], rounds=1)
    ours, popular, ease = summarise({key: np.concatenate([run[key] for run in runs]) for key in runs[0]})
    benchmark.extra_info.update({row["policy"]: round(row["reward"], 4) for row in (ours, popular, ease)})
    benchmark.extra_info["lead_over_ease"] = "{lead:.4f} ± {lead_half_width:.4f}".format(**ease)
    assert ours["reward"] >= 0.95 * ease["reward"] and ours["reward"] > popular["reward"]


def shop(clicks):
    """20 clicks a user and 50 an item, with long tails of both. Most are on one of the user's two shelves."""
    random, users, items = np.random.default_rng(0), clicks // 20, clicks // 50
    activity, appeal = random.lognormal(0, 1, users), (10 + np.arange(items)) ** -0.7
    who = random.choice(users, clicks, p=activity / activity.sum())
    what, shelves = random.choice(items, clicks, p=appeal / appeal.sum()), items // 200
    shelf = random.integers(0, shelves, (users, 2))[who, random.integers(0, 2, clicks)]
    what = np.where(random.random(clicks) < 0.7, what - what % shelves + shelf, what)
    return pd.DataFrame({"user": who, "item": what})


def fit_and_serve(log):
    """The CPU seconds of each stage, and the share of listed items on shelves that the user has clicked."""
    times = [time.process_time()]
    basis = sb.embed(sb.item_graph(sb.read_ratings(log)))
    times.append(time.process_time())
    population = sb.Population(basis, log, repeat=False)
    times.append(time.process_time())
    users = log.user.unique()
    lists = np.array(population.recommend(users, 10))
    times.append(time.process_time())
    for user in users[:500]:
        population.update(user, population.select(user), 0.0)
    times.append(time.process_time())
    shelves = len(log) // 50 // 200
    clicked = log.user.to_numpy() * shelves + log.item.to_numpy() % shelves
    return np.diff(times), np.isin(users[:, None] * shelves + lists % shelves, clicked).mean()


def test_ten_million_clicks(benchmark):
    """From the frame to the items' basis, the fit, a list for every user, and 500 picks and rewards."""
    fit_and_serve(shop(100_000))  # compiles
    tenth, _ = fit_and_serve(shop(1_000_000))
    log = shop(10_000_000)
    reset_peak()
    whole, on_shelf = benchmark.pedantic(fit_and_serve, (log,), rounds=1)
    for stage, small, large in zip(("basis", "fit", "lists", "picks"), tenth, whole, strict=True):
        benchmark.extra_info[f"{stage}_cpu_seconds"] = f"{small:.1f}, {large:.1f}"
    growth = whole.sum() / tenth.sum()
    benchmark.extra_info.update(
        growth=round(growth, 1), gb=round(peak_bytes() / 1e9, 1), on_shelf=round(on_shelf, 3)
    )
    assert growth <= 15 and peak_bytes() <= 8e9
