import json
import pickle
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import sparsebandit as sb
from tests.population.worlds import NODES, click_log, serve

STORED = Path(__file__).parents[1] / "stored"
EVERYTHING = {"budget": 40, "minimize": True, "half_life": 500, "cost": np.linspace(1, 2, NODES), "seed": 3}


@pytest.mark.parametrize("settings", [{"repeat": False}, {**EVERYTHING, "features": np.eye(NODES)}])
@pytest.mark.parametrize("users", [0, 6])
def test_a_loaded_population_goes_on_alike(basis, tmp_path, settings, users):
    unbroken = sb.Population(basis, click_log(users) if users else None, missing_reward=0, **settings)
    serve(unbroken, 9, 15)
    unbroken.cancel("new 9", unbroken.select_many("new 9", 3)[1])
    unbroken.save(tmp_path / "p")
    copies = sb.Population.load(tmp_path / "p", basis), pickle.loads(pickle.dumps(unbroken))
    expected = serve(unbroken, 5, 15, start=8)
    for copy in copies:
        assert np.array_equal(serve(copy, 5, 15, start=8), expected)
        assert (copy.summary(), copy.export()) == (unbroken.summary(), unbroken.export())


def test_other_bases_and_damage_are_refused(basis, tmp_path):
    sb.Population(basis).save(path := tmp_path / "p")
    with pytest.raises(sb.InputError, match="another basis"):
        sb.Population.load(path, basis.leading(3))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(sb.InputError, match="damaged"):
        sb.Population.load(path, basis)


def stored(name):
    return sb.Population.load(STORED / f"population-{name}.npz", sb.Basis.load(STORED / "population-1.basis"))


def test_version_1_opens_and_goes_on():
    population = stored("1")
    assert (population.summary()["rewards"], population.summary()["pending"]) == (343, 1)
    assert serve(population, 6, 15, start=2)[1].mean() > 0.4  # random picks get 0.28


@pytest.mark.parametrize("name", ["1-settings", "2"])
def test_every_reward_pick_and_setting_of_a_stored_file_survives(name, tmp_path):
    population, given = stored(name), json.loads((STORED / "population-1-settings.json").read_text())
    assert population.summary() == given["summary"]
    assert [list(row.values()) for row in population.export()] == given["history"] + given["told"]
    assert [[row["user"], row["node"]] for row in population.export(pending=True)] == given["pending"]
    with pytest.raises(sb.ExhaustedError):
        population.select("Zoë", among=[node for _, node in given["cancelled"]])
    population.save(tmp_path / "p.npz")
    with np.load(tmp_path / "p.npz") as new, np.load(STORED / "population-1-settings.npz") as old:
        header = json.loads(new["header"].tobytes())
        settings = header["settings"] | {key: header[key] for key in ("seed", "missing_reward")}
        assert settings == given["settings"]
        assert all(np.array_equal(new[key], old[key]) for key in ("cost", "features", "picks"))
    assert population.expire(timedelta(0)) == 3


def catalogue(nodes, *links):
    """A ring of `nodes`, and more edges."""
    return sb.embed(sb.Graph.from_edges([*zip(nodes, np.roll(nodes, 1).tolist(), strict=True), *links]), k=16)


def test_a_new_node_goes_to_those_who_like_its_neighbours(basis):
    population = sb.Population(basis, click_log(), missing_reward=0, repeat=False)
    pick, before = population.select("ann"), population.export()
    links = [(2000 + kind, 1000 + row) for kind in range(3) for row in range(30 + kind, NODES, 9)]
    assert population.rebase(catalogue(basis.ids.tolist(), *links)) == {"new_nodes": 3, "gone_nodes": 0}
    assert population.export() == before and population.export(pending=True)[0]["node"] == pick
    lists = population.recommend(range(90), 1, among=[2000, 2001, 2002])
    assert np.mean([best == [2000 + user % 3] for user, best in enumerate(lists)]) > 0.9


def test_a_node_that_leaves_keeps_its_rewards_and_can_come_back(basis, tmp_path):
    costs = np.linspace(1, 2, NODES)
    population = sb.Population(basis, click_log(30), missing_reward=0, repeat=False, budget=50, cost=costs)
    population.select_many("ann", 2, among=[1000, 1001])
    before, smaller = population.export(), catalogue(list(range(1119, 1009, -1)))
    assert population.rebase(smaller) == {"new_nodes": 0, "gone_nodes": 10}
    population.save(tmp_path / "p")
    population = sb.Population.load(tmp_path / "p", smaller)
    population.update("ann", 1000, 1.0)
    assert population.recommend(["bob"], 1, among=[1000, 1050]) == [[1050]]
    assert min(population.select_many("ann", 110)) == min(population.recommend(["bob"], 110)[0]) == 1010
    with pytest.raises(sb.InputError, match="none of the population's nodes"):
        population.rebase(catalogue(list(range(20))))
    with pytest.warns(UserWarning, match="10 new nodes get the average cost"):
        population.rebase(basis)
    assert population.export() == [*before, {"user": "ann", "node": 1000, "reward": 1.0}]
    assert sorted(population.recommend(["ann"], 10, allow_fewer=True)[0]) == list(range(1002, 1010))
