"""What is shared depends on the ordered rewards alone, and agrees with plain linear algebra."""

import numpy as np
import pytest
from scipy import sparse

from sparsebandit.experiment.log_replay import low_rank
from sparsebandit.population import tastes
from sparsebandit.population.pool import Pool
from sparsebandit.population.reward_log import read_history
from tests.population.worlds import NODES, click_log, clicks

ROWS = np.arange(NODES)


@pytest.mark.parametrize(("users", "half_life"), [(0, None), (30, 300), (110, None)])
def test_a_replay_gives_the_same_bits(basis, users, half_life):
    """The longest history is refitted in a thread."""
    history = read_history(click_log(users), basis.graph, 0, half_life) if users else None
    random = np.random.default_rng(0)
    who, rows = random.integers(20, 60, 1800), random.integers(0, NODES, 1800)
    names, rewards = list(map(str, who)), clicks(60)[who, rows]
    live = Pool(basis, history, half_life=half_life)
    for count in range(1, 1801):
        live.core(names[count - 1], 0)
        live.learn(names[count - 1 : count], rows[count - 1 : count], rewards[count - 1 : count])
        if count % 600 == 0:
            replayed = Pool(basis, history, half_life=half_life)
            replayed.learn(names[:count], rows[:count], rewards[:count])
            assert np.array_equal(live.core("25", 0).predict(ROWS), replayed.core("25", 0).predict(ROWS))
    assert live.fitted_on > live.log.history_size


def test_the_parts_of_a_mean_sum_to_it(basis):
    core = Pool(basis, read_history(click_log(), basis.graph, 0), minimize=True).core("3", 0)
    assert [sum(core.parts(row).values()) for row in ROWS] == pytest.approx(core.means(ROWS))


def test_a_newcomers_means_are_the_ridge_solution_and_the_links_of_what_it_leaves(basis):
    pool = Pool(basis, read_history(click_log(), basis.graph, 0), repeat=False)
    rows, rewards = np.arange(0, 60, 5), np.linspace(0, 1, 12)
    pool.learn(["ann"] * 12, rows, rewards)
    fit = pool.shared().fit
    design, weights = fit.design.astype(float), sparse.csr_array(fit.links[::-1]).toarray()
    weighted, errors = design[rows].T / fit.noise[rows], rewards - fit.means[rows]
    taste = np.linalg.solve(weighted @ design[rows] + np.eye(design.shape[1]), weighted @ errors)
    expected = (
        fit.means + design @ taste + fit.link_weights[rows] * (errors - design[rows] @ taste) @ weights[rows]
    )
    others = np.setdiff1d(ROWS, rows)
    assert pool.core("ann", 0).means(others) == pytest.approx(expected[others], abs=1e-5)


@pytest.mark.parametrize("most", [200, 6])
def test_links_are_each_items_ridge_regression_on_those_linked_to_it(most, monkeypatch):
    monkeypatch.setattr(tastes, "_MOST_LINKS", most)
    table = clicks(200)[:, :40]
    weights, gram = tastes.fit_links(sparse.csr_array(table)).toarray(), table.T @ table
    cosines = (gram - np.diag(gram.diagonal())) / np.sqrt(gram.diagonal() + 1)
    for item in range(40):
        strongest = np.sort(cosines[item, cosines[item] > 0])[-most:]
        assert np.sort(cosines[item, weights[item] != 0]) == pytest.approx(strongest)
        sources = np.flatnonzero(weights[:, item])
        system = gram[np.ix_(sources, sources)] + tastes.RIDGE * np.eye(len(sources))
        expected = np.linalg.solve(system, gram[sources, item])
        assert weights[sources, item] == pytest.approx(expected, abs=0.01)


def test_the_low_rank_baseline_has_the_leading_covariance(basis):
    model, table = low_rank(read_history(click_log(), basis.graph, 0), NODES), clicks(90)
    sizes, axes = np.linalg.eigh(np.cov(table.T, bias=True))
    assert model.means == pytest.approx(table.mean(axis=0))
    assert np.allclose(model.factors @ model.factors.T, axes[:, -20:] * sizes[-20:] @ axes[:, -20:].T)
