"""The calls that every spectral policy answers."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb
from sparsebandit.bandit.policy import core_of


@pytest.fixture(scope="module")
def cycle():
    names = ["007", "NA", "C#", *"abcdefghi"]
    return sb.embed(sb.Graph.from_edges(list(zip(names, np.roll(names, 1).tolist(), strict=True))))


@pytest.fixture(params=[sb.AdaptiveModel(), sb.PaperModel()], ids=["adaptive", "paper"])
def model(request):
    return request.param


def test_no_node_is_offered_twice(cycle, kind, model):
    policy = kind(cycle, model=model, repeat=False)
    policy.update("NA", 1.0)
    first = policy.select()
    policy.cancel(first)
    with pytest.raises(sb.ExhaustedError, match="10 left"):
        policy.select_many(11)
    assert sorted(["NA", first, *policy.select_many(10)]) == sorted(cycle.ids)
    with pytest.raises(sb.ExhaustedError):
        policy.select()


def test_batches_are_distinct_and_within_the_candidates(cycle, kind, model):
    policy = kind(cycle, model=model)
    for _ in range(3):
        assert sorted(policy.select_many(3, among=["a", "007", "a", "C#"])) == ["007", "C#", "a"]
    for among in ([], ["a", "a"]):
        with pytest.raises(sb.ExhaustedError):
            policy.select_many(2, among=among)


def test_first_picks_spread_over_tied_nodes(cycle, kind, model):
    assert len({kind(cycle, model=model, seed=seed).select() for seed in range(120)}) == 12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.update_many([1, 2], [1.0, np.nan]), "finite"),
        (lambda p: p.update_many([1, -5], [1.0, 2.0]), "not in the graph"),
        (lambda p: p.update_many([1, 2], [1.0]), "as many rewards"),
        (lambda p: p.update_many([1], ["3"]), "numbers"),
        (lambda p: p.update(1, None), "cancel"),
        (lambda p: p.update(1, np.inf), "finite"),
        (lambda p: p.update(1, 10**400), "finite"),
        (lambda p: p.update(1.5, 1.0), "not in the graph"),
        (lambda p: p.cancel(1), "not pending"),
        (lambda p: p.select(among=[1, "x"]), "not in the graph"),
        (lambda p: p.select_many(-1), "whole number"),
        (lambda p: p.predict(3), "in a list"),
    ],
)
def test_a_refused_call_changes_nothing(plane, hills, play, call, message):
    policy, twin = sb.SpectralTS(plane, repeat=False), sb.SpectralTS(plane, repeat=False)
    assert play(policy, hills, 3) == play(twin, hills, 3)
    with pytest.raises(sb.InputError, match=message):
        call(policy)
    assert play(policy, hills, 10) == play(twin, hills, 10)


@pytest.mark.parametrize(
    "options",
    [
        {"exploration": -1},
        {"exploration": np.nan},
        {"seed": 1.5},
        {"model": "paper"},
        {"model": sb.PaperModel},
        {"search": "fast"},
        {"prior_mean": [1.0]},
        {"prior_mean": dict.fromkeys(range(2000), 1.0)},
        {"features": np.full((1999, 2), 1.0)},
        {"features": np.ones((2000, 2)), "model": sb.PaperModel()},
    ],
)
def test_bad_settings_are_refused(plane, options):
    with pytest.raises(sb.InputError):
        sb.SpectralTS(plane, **options)


def test_the_seed_alone_fixes_the_picks(plane, hills, kind, play):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    runs = [play(kind(plane, seed=seed), hills, 30) for seed in (4, 4)]
    assert runs[0] == runs[1]
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    assert play(sb.SpectralTS(plane, seed=5), hills, 30) != play(sb.SpectralTS(plane, seed=4), hills, 30)


@pytest.mark.parametrize(
    "edges", [[(0, 1)], [(0, 0)], [(0, 0), (1, 1), (2, 3)], [(0, i) for i in range(1, 30)]]
)
def test_tiny_and_edgeless_graphs_can_be_played_out(edges, kind, play):
    basis = sb.embed(sb.Graph.from_edges(edges))
    policy = kind(basis, repeat=False)
    assert sorted(play(policy, np.arange(30.0), basis.n_nodes)) == sorted(basis.ids)
    assert np.isfinite(core_of(policy).means(np.arange(basis.n_nodes))).all()


def test_labelled_values_are_never_taken_in_another_order(cycle):
    guess = pd.Series(np.arange(12.0), index=cycle.ids)
    for values in (guess, guess.reset_index(drop=True)):
        assert sb.SpectralTS(cycle, prior_mean=values).predict(cycle.ids)[0].tolist() == guess.tolist()
    with pytest.raises(sb.InputError, match="reindex"):
        sb.SpectralTS(cycle, prior_mean=guess[::-1])
    by_label = core_of(sb.SpectralTS(cycle, features=guess[::-1].to_frame("guess"))).side.features
    assert by_label.matrix[:, 0].tolist() == guess.tolist()
    shuffled = sb.Graph(cycle.graph.adjacency, ids=np.arange(12)[::-1])
    with pytest.raises(sb.InputError, match="reindex"):
        sb.Environment(shuffled, pd.Series(np.arange(12.0)))


def test_masks_and_mappings_are_not_taken_for_values(cycle):
    policy = sb.SpectralTS(cycle)
    with pytest.raises(sb.InputError, match="entry 1 is nan"):
        policy.update_many(["a", "b"], np.ma.array([1, 2], mask=[False, True]))
    with pytest.raises(sb.InputError, match="no entry for node"):
        policy.update_many(["a"], {0: 1.0})
    with pytest.raises(sb.InputError, match=r"ids\[mask\]"):
        policy.select(among=np.ones(12, dtype=bool))


def test_exploration_that_would_overflow_is_refused(cycle, kind):
    with pytest.raises(sb.InputError, match="at most"):
        kind(cycle, exploration=1e308)
    assert sorted(kind(cycle, exploration=1e20, repeat=False).select_many(12)) == sorted(cycle.ids)


def test_picks_on_a_bare_graph_load_no_code_for_attributes_tables_or_files():
    code = """
import sys, sparsebandit as sb
policy = sb.SpectralTS(sb.embed(sb.generators.lattice((10, 10)), k=5))
for step in range(12):
    policy.update(policy.select(), step % 3)
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy.special", "pyarrow", "sparsebandit.build", "sparsebandit.formats"} & set(loaded)


def test_text_is_not_taken_for_a_flag(cycle):
    with pytest.raises(sb.InputError, match="repeat must be True or False"):
        sb.SpectralTS(cycle, repeat="false")
