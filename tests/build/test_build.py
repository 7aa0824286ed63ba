"""`build points`, `build ratings` and simulated users."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import sparsebandit as sb
from sparsebandit.bandit.theory import smoothness
from sparsebandit.build.item_graph import complete, simulate_users
from sparsebandit.build.ratings import read_ratings
from tests.build import neighbour_reference as reference

POINTS = np.random.default_rng(0).normal(size=(40, 3)).round(4)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pairs(path="edges.csv"):
    return {tuple(sorted(pair)) for pair in pd.read_csv(path).to_numpy().tolist()}


def two_genres(separator=",", header=""):
    """Odd users like odd items, and even users even ones."""
    rng = np.random.default_rng(1)
    lines = [
        separator.join(map(str, (user, item, 5 * (user % 2 == item % 2), 978300760 + item)))
        for user in range(1, 81)
        for item in rng.choice(np.arange(101, 131), 20, replace=False)
    ]
    return header + "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame.to_csv("p.csv"),
        lambda frame: frame.to_csv("p.csv", index=False),
        lambda frame: frame.to_csv("p.csv", header=False),
        lambda frame: frame.to_csv("p.csv", index_label="movieId"),
        lambda frame: frame.assign(wineId=range(40), shop_id=[0, 900] * 20).to_csv("p.csv"),
        lambda frame: frame.add_prefix("f").assign(id=range(40), label=[0, 9] * 20).to_csv("p.csv"),
        lambda frame: frame.to_csv("p.csv", header=False, index=False, sep=" "),
        lambda frame: frame.set_axis(list("xyz"), axis=1).to_csv("p.csv", index=False, sep=";", decimal=","),
        lambda frame: frame.add_prefix("f").assign(kind="a").to_csv("p.csv", index_label="productId"),
        lambda frame: (
            frame.set_axis(["acid", "b", "c"], axis=1).assign(wineId=range(40)).to_csv("p.csv", index=False)
        ),
    ],
)
def test_points_as_pandas_saves_them(cli, save):
    save(pd.DataFrame(POINTS))
    cli("build", "points", "p.csv", "-o", "edges.csv", "-k", 3)
    assert pairs() == reference.nearest_edges(cdist(POINTS, POINTS), 3)


def test_points_from_an_array(cli):
    np.save("p.npy", POINTS)
    cli("build", "points", "p.npy", "-o", "edges.csv", "--metric", "cosine")
    assert pairs() == reference.nearest_edges(cdist(POINTS, POINTS, "cosine"), 10)


@pytest.mark.parametrize("first", ["40 3", "word 0 1 2"])
def test_a_numeric_first_line_is_no_point(cli, tmp_path, first):
    lines = [" ".join(map(str, [f"w{row}", *point])) for row, point in enumerate(POINTS)]
    (tmp_path / "p.txt").write_text("\n".join([first, *lines]))
    cli("build", "points", "p.txt", "-o", "edges.csv")
    assert set(sb.read_graph("edges.csv").ids) == {f"w{row}" for row in range(40)}


@pytest.mark.parametrize(
    ("lat", "lon", "options"),
    [
        ("Lat", "Lon", []),
        ("stop_lat", "stop_lon", []),
        ("latitude_deg", "longitude_deg", []),
        ("decimalLatitude", "decimalLongitude", ["--columns", "2,4", "--metric", "sphere"]),
    ],
)
def test_latitude_and_longitude_are_found_by_name(cli, lat, lon, options):
    place = np.random.default_rng(2).uniform([-90, -180], [90, 180], (40, 2))
    frame = pd.DataFrame({"id": range(40), lon: place[:, 1], "size": 1e6 * POINTS[:, 0], lat: place[:, 0]})
    frame.to_csv("p.csv", index=False)
    report = json.loads(cli("build", "points", "p.csv", "-o", "edges.csv", "--json", *options).stdout)
    assert (report["metric"], report["unused"]) == ("sphere", ["size"])
    assert pairs() == reference.nearest_edges(reference.haversine(place), 10)


def test_text_ids_read_back(cli, tmp_path):
    (tmp_path / "p.csv").write_text('name,x\n=1+1,0\n"a,b",1\n007,2.5\nNA,9\nC#,20\n')
    cli("build", "points", "p.csv", "-o", "edges.csv")
    assert set(sb.read_graph("edges.csv").ids) == {"=1+1", "a,b", "007", "NA", "C#"}


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("points", "id,x,y\na,1,2\nb,oops,3\nc,4,5\n", "line 3"),
        ("points", "id,x,y\na,1,2\nb,,3\nc,4,5\n", "line 3"),
        ("points", "id,x\na,1\na,2\n", "twice"),
        ("points", "7,3\n2,9\n40,1\n", "--row-ids"),
        ("points", "id,lat,lon\na,120,3\nb,1,2\n", "latitude beyond 90"),
        ("points", "id,x\na,1\n", "fewer than two"),
        ("points", "0,1\n0.5,0.25\n1.5,2.5\n", "--no-header"),
        (
            "points",
            "id,from_lat,from_lon,to_lat,to_lon\na,1,2,3,4\nb,5,6,7,8\n",
            "or --columns to_lat,to_lon",
        ),
        ("points", 'id,size,vector\na,3,"[0.1, 0.2]"\nb,4,"[0.3, 0.1]"\n', "whole vector"),
        (
            "ratings",
            "user,item,z\n1,2,3\n1,3,5\n",
            "--rating-column z. If each row is a click, pass --role z=note",
        ),
        ("points", "x,y,price\n0.5,1.5,7\n0.7,2,9\n", "--columns x,y"),
        ("points", "f1,f2\n0.5,1000.5\n0.7,9000\n", "--no-scale"),
        ("ratings", "user,item,rating\n1,2,4\n1,3,good\n", "line 3"),
        ("ratings", "user,item,rating\n1,2,1\n1,3,1\n", "all the same"),
        ("ratings", "user,item,rating\n1,2,1\n", "two items"),
    ],
)
def test_bad_files_leave_no_output(cli, tmp_path, kind, text, message):
    (tmp_path / "in.csv").write_text(text)
    assert message in cli("build", kind, "in.csv", "-o", "edges.csv", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_the_input_is_never_overwritten(cli, tmp_path):
    (tmp_path / "r.csv").write_text(two_genres())
    assert "overwrite" in cli("build", "ratings", "r.csv", "-o", "./r.csv", status=2).stderr


def test_options_that_would_mislead_are_refused(cli):
    assert "end the name in .csv" in cli("build", "points", "p.csv", "-o", "e.mtx", status=2).stderr.lower()
    assert "--rewards" in cli("build", "ratings", "r.csv", "-o", "e.csv", "--users", 5, status=2).stderr
    assert "numpy.save" in cli("build", "points", "p.npz", "-o", "e.csv", status=2).stderr
    for make in (sb.item_graph, sb.simulate_users):
        with pytest.raises(sb.InputError, match="read_ratings"):
            make("ratings.csv")


@pytest.mark.parametrize("header", ["movie_title,user_name,rating", "asin,reviewerID,overall"])
def test_an_item_column_that_comes_first_is_not_taken_for_the_users(tmp_path, header):
    (tmp_path / "r.csv").write_text(f"{header}\nup,ann,4\nheat,ann,2\n")
    assert list(read_ratings("r.csv").users) == ["ann"]


def test_every_movielens_form_gives_the_graph_of_genres(cli, tmp_path):
    graphs = []
    for name, text in [
        ("ratings.csv", two_genres(header="userId,movieId,rating,timestamp\n")),
        ("u.data", two_genres("\t")),
        ("ratings.dat", two_genres("::")),
    ]:
        (tmp_path / name).write_text(text)
        report = json.loads(cli("build", "ratings", name, "-o", "edges.csv", "--json").stdout)
        assert (report["ratings"], report["nodes"], report["components"]) == (1600, 30, 2)
        graphs.append(pairs())
    assert graphs[0] == graphs[1] == graphs[2]
    assert all(a % 2 == b % 2 for a, b in graphs[0])


def test_columns_go_by_name_and_the_last_rating_counts(tmp_path):
    (tmp_path / "r.csv").write_text("Rating,movie,user\n4,m2,ann\n0,m1,bob\n2,m2,ann\n")
    ratings = read_ratings("r.csv")
    assert (list(ratings.users), list(ratings.items), ratings.replaced) == (["ann", "bob"], ["m1", "m2"], 1)
    assert ratings.matrix.toarray().tolist() == [[0, 2], [0, 0]] and ratings.matrix.nnz == 2


@pytest.mark.parametrize(("scale", "offset"), [(1, 3), (1000, -1e6)])
def test_completion_recovers_hidden_entries_in_any_units(scale, offset):
    rng = np.random.default_rng(3)
    full = scale * rng.normal(size=(200, 3)) @ rng.normal(size=(3, 120)) + offset
    seen = rng.random(full.shape) < 0.4
    origin, users, items = complete(sparse.csr_array((full[seen], np.nonzero(seen))), 5, seed=0)
    assert np.sqrt(np.mean((origin + users @ items.T - full)[~seen] ** 2)) < 0.15 * full.std()


def test_simulated_users_keep_their_tastes_and_feed_run(cli, tmp_path):
    (tmp_path / "r.csv").write_text(two_genres())
    cli("build", "ratings", "r.csv", "-o", "edges.csv", "--rewards", "users.csv", "--users", 4)
    table = pd.read_csv("users.csv", index_col="node")
    assert table.shape == (30, 4)
    for column in table:
        assert ((table[column] > 0) == (table.index % 2 == int(column[5:]) % 2)).all()
    cli("run", "edges.csv", "--rewards", "users.csv", "--reward-column", column, "--steps", 5)
    assert (
        "at most 40" in cli("build", "ratings", "r.csv", "-o", "e.csv", "--rewards", "u.csv", status=2).stderr
    )


def test_the_graph_never_sees_a_simulated_users_ratings(tmp_path):
    (tmp_path / "r.csv").write_text(two_genres())
    ratings = read_ratings("r.csv")
    before = simulate_users(ratings, users=40, min_ratings=1)
    ratings.matrix.data[np.repeat(np.isin(ratings.users, before.users), 20)] **= 2
    after = simulate_users(ratings, users=40, min_ratings=1)
    assert (before.graph.adjacency != after.graph.adjacency).nnz == 0
    np.testing.assert_array_equal(before.item_means, after.item_means)
    assert after.rewards.max() > 2 * before.rewards.max()


def test_real_users_rewards_are_smooth_on_the_item_graph(data):
    simulated = simulate_users(read_ratings(data / "movielens-small" / "ratings.csv"), min_ratings=20)
    shuffled = np.random.default_rng(0).permutation(simulated.rewards.T).T
    real, chance = (
        sum(smoothness(simulated.graph, f) for f in rows) for rows in (simulated.rewards, shuffled)
    )
    assert real < 0.8 * chance
