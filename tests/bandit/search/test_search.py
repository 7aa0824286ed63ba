"""Ties, threads, and when the index is built."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.bandit.core import ClosedRows
from sparsebandit.bandit.posterior import Design, GaussianPosterior
from sparsebandit.bandit.rules import Query
from sparsebandit.bandit.search import search as module
from sparsebandit.bandit.search.index import build_index
from sparsebandit.bandit.search.scoring import Terms
from sparsebandit.kernels.runtime.threads import thread_limit
from tests.bandit.search import reference


@pytest.fixture(scope="module")
def grid():
    return reference.grid_rows(260, 32).astype(np.float32)


def new_search(design, kind):
    return module.Search(design, kind, ClosedRows(design.shape[0]), repeat=True)


def picks(search, d, exploration, steps=30):
    posterior, random = GaussianPosterior(np.full(d, 1e-3)), np.random.default_rng(0)
    rows = []
    for key in range(steps):
        query = Query(posterior.draw(random.normal(size=d), 0 if exploration else 1), key, exploration)
        rows.append(search.best(query, posterior, Terms(), None)[0])
        posterior.add(search._design.rows(rows[-1]), random.normal())
    return rows


@pytest.mark.parametrize("exploration", [0.0, 1.0])
@pytest.mark.parametrize("kind", ["scan", "index"])
def test_keys_spread_ties_evenly_and_over_the_tied_only(kind, exploration):
    matrix, tied = np.full((500, 2), 0.5), [3, 70, 255, 499]
    matrix[tied] = 1.0
    search, posterior = new_search(Design(matrix), kind), GaussianPosterior(np.ones(2))
    queries = (Query(np.ones(2), key, exploration) for key in range(800))
    counts = Counter(search.best(query, posterior, Terms(), None)[0] for query in queries)
    assert sorted(counts) == tied and min(counts.values()) > 150


@pytest.mark.parametrize("exploration", [0.0, 1.0])
def test_one_thread_and_two_pick_the_same_rows(grid, exploration):
    runs = []
    for threads in (1, 2):
        with thread_limit(threads):
            runs += [picks(new_search(Design(grid), kind), 32, exploration) for kind in ("scan", "index")]
    assert all(run == runs[0] for run in runs)


def test_policies_in_different_threads_share_one_index(grid):
    design = Design(grid)
    with ThreadPoolExecutor(3) as pool:
        runs = list(
            pool.map(lambda kind: picks(new_search(design, kind), 32, 1.0), ["index", "index", "scan"])
        )
    assert runs[0] == runs[1] == runs[2]


@pytest.mark.parametrize("exploration", [0.0, 0.01])
def test_the_index_reads_few_tiles_of_a_smooth_design(grid, exploration):
    search, posterior = new_search(Design(grid), "index"), GaussianPosterior(np.ones(32))
    for key, theta in enumerate(np.random.default_rng(0).normal(size=(20, 32))):
        search.best(Query(theta, key, exploration), posterior, Terms(), None)
    assert 0 < search._read / 20 < 0.25 * len(grid) / 64


def test_auto_builds_the_index_only_where_it_pays(grid):
    def is_built(matrix, steps, expected=0):
        search = new_search(design := Design(matrix), "auto")
        search.expect(expected)
        picks(search, 32, 0.0, steps)
        return design.index is not None

    assert [is_built(grid, 5), is_built(grid, 60), is_built(grid, 1, 1000)] == [False, True, True]
    assert not is_built(grid[:5000], 60, 1000)


def test_each_row_lies_in_the_cell_that_its_codes_name(grid):
    index = build_index(Design(grid))
    assert np.array_equal(index.rows.ravel()[index.places], np.arange(len(grid)))
    for tile in (0, 500, len(index.rows) - 1):
        codes = np.concatenate([index.codes[tile] >> shift & 15 for shift in (0, 4, 8, 12)], axis=1).T
        columns, (lows, steps) = index.columns[tile], index.boxes[tile]
        cells = (grid[index.rows[tile]] - lows)[:, columns] / (steps[columns] + 1e-30)
        assert (np.abs(cells - codes - 0.5) <= 0.501)[index.rows[tile] >= 0].all()


def test_bad_arguments_never_reach_a_kernel(grid):
    with pytest.raises(sb.InputError, match="search must be"):
        new_search(Design(grid), "tree")
    search, posterior = new_search(Design(grid), "scan"), GaussianPosterior(np.ones(32))
    for query, terms in [
        (Query(np.ones(31), 0), Terms()),
        (Query(np.ones(32), 0, -1.0), Terms()),
        (Query(np.ones(32), 0), Terms(np.ones(5))),
    ]:
        with pytest.raises(ValueError, match="a search needs"):
            search.best(query, posterior, terms, None)
    with pytest.raises(sb.InputError, match="no node has a score"):
        search.best(Query(np.full(32, np.nan), 0), posterior, Terms(), None)
