"""What the nodes' attributes add to the picks, beside ridge regression, and what they cost."""

import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize, scale

import sparsebandit as sb
from benchmarks.step_timing import Game, median_seconds
from benchmarks.timing import Seconds, interleave
from sparsebandit.build.attributes.features import NodeFeatures

WORDS = ("cora-ml", "flickr", "actor")
TASKS = (*WORDS, "reddit-banned", "cancer-drivers", "chicago-traffic", "california-housing", "us-counties")
PICKS, SEEDS = 300, 10


@pytest.fixture(scope="module")
def load(data, pytestconfig):
    """A task's basis, its rewards, and the path of its attributes."""

    def task(name):
        if not (path := pytestconfig.cache.mkdir("bases") / f"{name}.basis").exists():
            sb.embed(sb.read_graph(data / name / "edges.csv.gz")).save(path)
        basis = sb.Basis.load(path)
        rewards = (
            pd.read_csv(data / name / "rewards.csv.gz", index_col="node").reward[basis.ids].to_numpy(float)
        )
        return basis, rewards, data / name / ("features.npz" if name in WORDS else "features.csv.gz")

    return task


def attributes(basis, path):
    if path.suffix == ".npz":
        return sparse.csr_array(sparse.load_npz(path))[basis.ids]
    return pd.read_csv(path, index_col="node").loc[basis.ids]


def score(rewards, picks):
    return (rewards[picks].mean() - rewards.mean()) / (np.sort(rewards)[-PICKS:].mean() - rewards.mean())


def thompson(basis, rewards, features=None, seeds=SEEDS):
    features, world = NodeFeatures.of(features, basis.ids), sb.Environment(basis, rewards)
    policies = (
        sb.SpectralTS(basis, features=features, seed=s, repeat=False, budget=PICKS) for s in range(seeds)
    )
    return np.mean(
        [score(rewards, basis.graph.rows_of(sb.simulate(p, world, PICKS).nodes)) for p in policies]
    )


def ridge(basis, rewards, given):
    """Greedy, and refitted every 5 picks after 20 random ones. The best of six settings."""
    if sparse.issparse(given):
        own = TruncatedSVD(64, random_state=0).fit_transform(TfidfTransformer().fit_transform(given))
    else:
        own = pd.get_dummies(given).rank(pct=True).fillna(0.5).to_numpy()
    walk, degrees = normalize(basis.graph.adjacency, "l1"), np.diff(basis.graph.adjacency.indptr)
    plain = np.column_stack([own, walk @ (walk @ own), np.log(degrees)])

    def play(columns, penalty, seed):
        picks = list(np.random.default_rng(seed).choice(len(rewards), 20, replace=False))
        while len(picks) < PICKS:
            predicted = columns @ Ridge(penalty).fit(columns[picks], rewards[picks]).coef_
            predicted += np.random.default_rng(seed).random(len(rewards)) * 1e-12
            predicted[picks] = -np.inf
            picks += list(np.argpartition(-predicted, 5)[:5])
        return score(rewards, picks)

    settings = [(plain, penalty) for penalty in (0.1, 1, 10)] + [(scale(plain), p) for p in (10, 100, 1000)]
    return max(np.mean([play(*setting, seed) for seed in range(SEEDS)]) for setting in settings)


def test_picks(benchmark, load):
    def play():
        rows = []
        for basis, rewards, path in map(load, TASKS):
            rival = ridge(basis, rewards, attributes(basis, path))
            rows.append([thompson(basis, rewards, path), thompson(basis, rewards), rival])
        return np.array(rows)

    table = benchmark.pedantic(play, rounds=1)
    ours, without, rival = table.T
    for name, *row in zip(
        [*TASKS, "mean"], *(np.append(c, c.mean()) for c in (ours, without, rival)), strict=True
    ):
        benchmark.extra_info[name] = "{:.3f} | {:.3f} | {:.3f}".format(*row)
    benchmark.extra_info["columns"] = "with | without | ridge"
    assert ours.mean() >= 0.60
    assert (ours >= np.maximum(without, rival) - 0.05).all()


def useless(kind, n):
    random = np.random.default_rng(0)
    if kind == "noise":
        return random.normal(size=(n, 50))
    return sparse.csr_array(
        (np.ones(30 * n), (np.arange(n).repeat(30), random.integers(10_000, size=30 * n)))
    )


def joined(given, more):
    if sparse.issparse(given):
        return sparse.hstack([given, sparse.csr_array(more)], format="csr")
    if sparse.issparse(more):  # as a column of text
        return given.assign(text=[" ".join(f"w{w}" for w in words) for words in more.tolil().rows])
    return given.join(pd.DataFrame(more, index=given.index).add_prefix("noise"))


@pytest.mark.parametrize("beside", [False, True], ids=["alone", "beside-real-ones"])
def test_useless_attributes(benchmark, load, beside):
    """Fifty columns of noise, or 30 of 10,000 random words for each node."""

    def play():
        rows = []
        for basis, rewards, path in map(load, TASKS):
            real, more = (
                attributes(basis, path),
                [useless(kind, basis.n_nodes) for kind in ("noise", "words")],
            )
            given = [real, *(joined(real, one) for one in more)] if beside else [None, *more]
            rows.append([thompson(basis, rewards, features, 4) for features in given])
        return np.mean(rows, axis=0)

    plain, noise, words = benchmark.pedantic(play, rounds=1)
    benchmark.extra_info.update(plain=round(plain, 3), noise=round(noise, 3), words=round(words, 3))
    assert min(noise, words) >= plain - 0.03


def test_step_with_tags(benchmark, load):
    basis, rewards, path = load("flickr")
    rewards = dict(zip(basis.ids.tolist(), rewards.tolist(), strict=True))

    def step(features):
        policy = sb.SpectralTS(basis, features=features, repeat=False, budget=PICKS)
        start = time.perf_counter()
        for _ in range(PICKS):
            node = policy.select()
            policy.update(node, rewards[node])
        return Seconds((time.perf_counter() - start) / PICKS)

    tags = NodeFeatures(path, basis.ids)
    medians = interleave(benchmark, lambda: step(tags), lambda: step(None), name="without")
    assert medians.case <= 3 * medians.peer


def mixed_columns(basis):
    """Twenty columns. Every other one is smooth on the graph, with noise; the rest are independent."""
    random, n, table = np.random.default_rng(0), basis.n_nodes, {"node": basis.ids}
    for number, kind in enumerate(["number"] * 12 + ["category"] * 4 + ["boolean"] * 2 + ["date", "text"]):
        values = random.normal(size=n)
        values += 0 if number % 2 else 2 * scale(sb.smooth_rewards(basis, seed=number + 1))
        if kind == "number":
            values = np.where(random.random(n) < 0.05, np.nan, np.exp(values / 2).round(4))
        elif kind == "category":
            values = pd.qcut(values, 12, labels=[f"kind {letter}" for letter in "abcdefghijkl"]).astype(str)
        elif kind == "date":
            values = pd.Timestamp("2020-01-01") + pd.to_timedelta((200 * values).round(), "D")
        elif kind == "text":
            values = [
                f"w{a} w{b} w{c} w{d}" for a, b, c, d in random.zipf(1.3, (n, 4)).clip(max=5000).tolist()
            ]
        table[f"{kind}{number}"] = values > 1 if kind == "boolean" else values
    return pd.DataFrame(table)


def test_a_million_nodes(benchmark, data, tmp_path):
    graph, start = sb.read_graph(data / "road-fla" / "FLA.gr.xz"), time.perf_counter()
    basis = sb.embed(graph)
    embedding = time.perf_counter() - start
    pl.from_pandas(mixed_columns(basis)).cast({pl.Datetime: pl.Date}).write_csv(tmp_path / "table.csv")
    start = time.perf_counter()
    features = NodeFeatures(tmp_path / "table.csv", basis.ids)
    columns = features.columns(graph).matrix
    preparing = time.perf_counter() - start

    matrix, game = np.hstack([basis.vectors, columns]), Game(basis)
    theta = np.random.default_rng(0).standard_normal(matrix.shape[1], dtype=np.float32)
    medians = interleave(
        benchmark,
        lambda: Seconds(game.play(sb.SpectralTS(basis, features=features))[0]),
        lambda: Seconds(median_seconds(lambda: (matrix @ theta).argmax(), 11)),
        rounds=1,
        name="scan",
    )
    benchmark.extra_info.update(
        embed=round(embedding, 1), prepare=round(preparing, 1), width=columns.shape[1]
    )
    assert preparing <= embedding
    assert medians.speed_up >= 10
