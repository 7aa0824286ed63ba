"""The default model against dense matrices, and its state under replay."""

import gc
import tracemalloc
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, sparse

import sparsebandit as sb
from sparsebandit.bandit.adaptive.belief import AdaptiveBelief
from sparsebandit.bandit.adaptive.graph import SHARED, graph_features
from sparsebandit.bandit.adaptive.prior import NOISE, OWN, fit_weights
from sparsebandit.bandit.adaptive.recipe import RECIPE
from sparsebandit.bandit.policy import core_of
from sparsebandit.graph.node_features import GroupedFeatures
from tests.bandit.adaptive import reference

NODES = 150
EVERY = np.arange(NODES)


@pytest.fixture(scope="module")
def small():
    return sb.embed(sb.generators.barabasi_albert(NODES, 3, weighted=True, seed=1), 12)


def side_information(kind, n=NODES):
    random = np.random.default_rng(0)
    words = sparse.csr_array(random.poisson(0.1, size=(n, 300)) / 6, dtype=np.float32)
    groups = np.repeat(np.arange(3, dtype=np.int32), [10, 30, 260])
    table = GroupedFeatures(words, groups, np.array([[1.0, 0], [0, 1], [1, 1]]), ("a", "b"))
    return {
        "plain": {},
        "narrow": {"features": random.normal(size=(n, 3)), "prior_mean": random.normal(size=n)},
        "table": {"features": table},
        "table with a prior": {"features": table, "prior_mean": random.normal(size=n)},
    }[kind]


def trained(basis, count, repeats=True, **options):
    random = np.random.default_rng(2)
    rows = random.integers(NODES, size=count) if repeats else random.permutation(NODES)[:count]
    rewards = 5 + 9 * basis.vectors[rows, 2] + random.normal(size=count)
    policy = sb.SpectralUCB(basis, **options)
    policy.update_many(rows, rewards)
    belief = core_of(policy).belief
    return policy, belief, rows, belief.history.units.standard(rewards)


def exact_model(belief):
    """The prior mean and kernel of the expected rewards in standard units, and the noise's variance."""
    sample, variances = belief.process.sample(EVERY), belief.variances
    return sample.means, sample.covariance(variances) + variances[OWN] * np.eye(NODES), variances[NOISE]


def test_a_node_s_row_is_as_the_manual_says(small):
    rows = core_of(sb.SpectralTS(small)).belief.design.rows(EVERY)
    expected = reference.spectral_rows(small.vectors.astype(float), small.eigenvalues, RECIPE.damping)
    np.testing.assert_allclose(rows[:, :12], RECIPE.spectrum**0.5 * expected, atol=1e-6)
    assert np.abs(rows[:, 12:]).max() == 1


@pytest.mark.parametrize("kind", ["plain", "narrow"])
@pytest.mark.parametrize("count", [3, 62, 190])
def test_a_graph_s_posterior_matches_the_dense_filter(small, kind, count):
    policy, belief, rows, values = trained(small, count, **side_information(kind))
    variances, fitted = belief.variances, belief.history.fitted
    own, noise, observations = variances[OWN], variances[NOISE], []

    def summary(row, stop):
        """The mean of a node's rewards so far, and its precision as an estimate of the common part."""
        seen = values[:stop][rows[:stop] == row]
        return (seen.mean(), 1 / (own + noise / len(seen))) if len(seen) else (0.0, 0.0)

    for row in dict.fromkeys(rows[:fitted]):
        observations.append((row, summary(row, fitted)[0], 1 / summary(row, fitted)[1]))
    for step, row in enumerate(rows[fitted:], fitted):
        (old, before), (new, after) = summary(row, step), summary(row, step + 1)
        observations.append((row, (new * after - old * before) / (after - before), 1 / (after - before)))
    groups, near = (
        graph_features(core_of(policy).side, RECIPE).groups,
        reference.neighbour_rows(small.graph.adjacency.toarray()),
    )
    prior = belief.process._means, variances[groups], variances[SHARED]
    mean, variance = reference.filtered(belief.design.rows(EVERY), near, *prior, observations)
    np.testing.assert_allclose(belief.process.means(EVERY), mean, atol=1e-6)
    np.testing.assert_allclose(belief.process.variances(EVERY, ()), variance, rtol=1e-6)


@pytest.mark.parametrize("most_dense", [0, NODES**2])
def test_a_sample_s_shared_part_is_the_overlap_of_neighbourhoods(small, most_dense, monkeypatch):
    monkeypatch.setattr("sparsebandit.bandit.adaptive.graph._MOST_DENSE", most_dense)
    sample = core_of(sb.SpectralTS(small)).belief.process.sample(EVERY[::7])
    root = sample.columns[:, sample.groups == SHARED]
    near = reference.neighbour_rows(small.graph.adjacency.toarray())
    np.testing.assert_allclose(root @ root.T, near[::7] @ near[::7].T, atol=1e-6)


def test_the_filter_stays_close_to_the_exact_process(small):
    policy, belief, rows, values = trained(small, 100, repeats=False)
    mean, deviation = reference.posterior(*exact_model(belief), rows, values)
    found = belief.history.units.standard(policy.predict(EVERY)[0])
    assert np.abs(found - mean).mean() < 0.2 * deviation.mean()


@pytest.mark.parametrize("kind", ["table", "table with a prior"])
@pytest.mark.parametrize("count", [3, 62, 190])
def test_a_table_s_posterior_is_the_exact_process(small, kind, count):
    options = side_information(kind)
    policy, belief, rows, values = trained(small, count, **options)
    mean, kernel, noise = exact_model(belief)
    if kind == "table":
        words = options["features"].matrix.toarray().astype(float)
        plain = words * belief.variances[4 + options["features"].groups] @ words.T + belief.variances[0]
        np.testing.assert_allclose(kernel, plain + belief.variances[OWN] * np.eye(NODES), atol=1e-6)
    mean, deviation = reference.posterior(mean, kernel, noise, rows, values)
    np.testing.assert_allclose(belief.history.units.standard(policy.predict(EVERY)[0]), mean, atol=1e-6)
    for untried in (np.setdiff1d(EVERY, rows), np.setdiff1d(EVERY, rows)[:2]):
        variances = belief.process.variances(untried, ()) + belief.variances[OWN]
        np.testing.assert_allclose(variances, deviation[untried] ** 2, rtol=1e-6)


def test_a_table_with_more_results_than_it_holds_still_learns_its_means_from_all(small):
    class Small(sb.AdaptiveModel):
        def start(self, side):
            return AdaptiveBelief(side, replace(RECIPE, most_exact=20))

    policy, belief, rows, _ = trained(small, 120, False, model=Small(), **side_information("table"))
    belief.refit()
    mean = reference.posterior(*exact_model(belief), rows, belief.history.counted(120)[1])[0]
    np.testing.assert_allclose(belief.history.units.standard(policy.predict(EVERY)[0]), mean, atol=1e-3)


@pytest.mark.parametrize("kind", ["plain", "narrow", "table"])
def test_the_weights_are_near_the_best_by_the_dense_marginal_likelihood(small, kind):
    _, belief, rows, _ = trained(small, 93, repeats=False, **side_information(kind))
    prior, played, sample = belief.process.prior, belief.history.played(93), belief.process.sample(rows)

    def cost(weights):
        weights = np.where(np.arange(len(weights)) == NOISE, 0.0, weights)  # no repeats tell of it
        variances = prior.variances(weights)
        model = sample.means, sample.covariance(variances), variances[OWN] + variances[NOISE]
        return weights @ weights / 2 - reference.log_evidence(*model, np.arange(93), played.means)

    weights = fit_weights(prior, sample, played)
    best = optimize.minimize(cost, weights, method="L-BFGS-B", options={"maxiter": 8}).fun
    assert cost(weights) < best + 0.3 < cost(0 * weights)


def test_on_a_table_each_pick_of_a_batch_allows_exactly_for_the_earlier_ones(small):
    options = {"exploration": 2.0, "repeat": False, **side_information("table")}
    policy, belief, rows, values = trained(small, 40, repeats=False, **options)
    model, scale = exact_model(belief), 2 * belief.exploration_factor(0, False, warm=True)
    mean, tried = reference.posterior(*model, rows, values)[0], rows.tolist()
    policy.cancel(cancelled := policy.select())
    for pick in policy.select_many(12):
        variances = reference.posterior(*model, tried, np.zeros(len(tried)))[1] ** 2 - belief.variances[OWN]
        bounds = mean + scale * np.sqrt(variances.clip(0))
        bounds[[*tried, cancelled]] = -np.inf
        assert pick == bounds.argmax()
        tried.append(pick)


@pytest.mark.parametrize("kind", ["plain", "narrow", "table"])
@pytest.mark.parametrize("half_life", [None, 60])
def test_a_replay_and_a_saved_file_go_on_as_the_unbroken_run(plane, hills, kind, half_life, tmp_path):
    options = {"half_life": half_life, **side_information(kind, 2000)}
    policy, random, told = sb.SpectralUCB(plane, **options), np.random.default_rng(1), []
    for _ in range(35 if kind == "plain" else 6):
        for node in [policy.select(), *random.integers(2000, size=19).tolist()]:
            told.append((node, hills[node] + random.normal()))
            policy.update(*told[-1])
    replay = sb.SpectralUCB(plane, **options)
    replay.update_many(*zip(*told, strict=True))
    core_of(replay).picks = core_of(policy).picks
    pending = policy.select_many(3)
    assert replay.select_many(3) == pending
    policy.save(tmp_path / "policy")
    loaded = sb.SpectralUCB.load(tmp_path / "policy", plane)
    np.testing.assert_allclose(loaded.predict(plane.ids), replay.predict(plane.ids))
    assert policy.select_many(15) == replay.select_many(15) == loaded.select_many(15)


@pytest.mark.parametrize("kind", ["plain", "narrow", "table with a prior"])
def test_parts_add_up_to_the_mean_and_influences_to_the_exact_process_s_move(small, kind):
    policy, belief, rows, values = trained(small, 70, **side_information(kind))
    model = exact_model(belief)
    moves = belief.units()[1] * (reference.posterior(*model, rows, values)[0] - model[0])
    for row in (rows[0], 0, 149):
        assert sum(belief.parts(row).values()) == pytest.approx(policy.predict([row])[0][0])
        assert belief.influences(row, rows, values).sum() == pytest.approx(moves[row], abs=1e-5)


def test_a_policy_with_its_index_is_small_beside_the_basis(play):
    basis = sb.embed(sb.generators.lattice((200, 200)), 100)
    twin = sb.Basis(basis.graph, basis.eigenvalues, basis.vectors, basis.laplacian, basis.evidence)
    play(sb.SpectralUCB(twin, search="index"), basis.vectors[:, 3], 20)  # compiles
    tracemalloc.start()
    play(policy := sb.SpectralUCB(basis, search="index"), basis.vectors[:, 3], 20)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert np.shares_memory(core_of(policy).belief.design.matrix, basis.vectors)
    assert held < 0.6 * basis.vectors.nbytes


def test_features_are_freed_with_their_policies(plane):
    policy = sb.SpectralTS(plane, **side_information("narrow", 2000))
    policy.select()
    matrix = weakref.ref(core_of(policy).belief.design.features.extra)
    del policy
    gc.collect()
    assert matrix() is None


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_of_features_is_matched_by_its_column_of_ids(plane, hills, play, library):
    values, order = side_information("narrow", 2000)["features"], np.random.default_rng(0).permutation(2000)
    frame = library.DataFrame(
        {"a": values[order, 0], "node": order, "b": values[order, 1], "c": values[order, 2]}
    )
    assert play(sb.SpectralTS(plane, features=frame), hills, 20) == play(
        sb.SpectralTS(plane, features=values), hills, 20
    )
