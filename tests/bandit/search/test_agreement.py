"""Every kind of search against the plain one, through seeded runs in which everything keeps changing."""

import numpy as np
import pytest

from sparsebandit.bandit.core import ClosedRows
from sparsebandit.bandit.posterior import Design, GaussianPosterior
from sparsebandit.bandit.rules import Query
from sparsebandit.bandit.search.scoring import TALLY, Terms
from sparsebandit.bandit.search.search import Search
from tests.bandit.search import reference


def with_rough_columns(random):
    rows = reference.grid_rows(45, 17)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return np.column_stack([rows, np.ones(len(rows)), random.standard_exponential(len(rows))])


MATRICES = {
    "smooth": lambda random: reference.grid_rows(100, 12),
    "rough columns": with_rough_columns,
    "no structure": lambda random: random.normal(size=(1500, 33)),
    "duplicates": lambda random: random.normal(size=(9, 6))[random.integers(9, size=1200)],
    "near duplicates": lambda random: random.normal(size=8) + 1e-6 * random.normal(size=(900, 8)),
    "zero rows": lambda random: random.normal(size=(1000, 5)) * (random.random((1000, 1)) < 0.02),
    "all zero": lambda random: np.zeros((200, 3)),
    "wide lengths": lambda random: random.normal(size=(1100, 9)) * 10 ** random.uniform(-30, 3, (1100, 1)),
    "tiny": lambda random: 1e-25 * random.normal(size=(300, 4)),
    "huge": lambda random: 1e25 * random.normal(size=(300, 4)),
    "one column": lambda random: np.linspace(-1, 1, 700)[:, None],
    "one row": lambda random: random.normal(size=(1, 3)),
    "one over a tile": lambda random: random.normal(size=(65, 70)),
}


class World:
    """One posterior and its terms, each beside a plain twin."""

    def __init__(self, matrix, random, scale):
        self.rows, self.random, self.scale = matrix.astype(np.float64), random, scale
        self.size = np.abs(self.rows).max() or 1.0
        self.precision = np.diag(self.size**2 * 10 ** random.uniform(-3, 1, matrix.shape[1]))
        self.posterior = GaussianPosterior(np.diag(self.precision))
        self.offsets, self.tried, self.pending = np.zeros(len(matrix)), {}, {}
        self.closed = [ClosedRows(len(matrix)) for _ in range(3)]  # one for each search
        self.changes = [np.zeros((20, 2)) for _ in range(3)]

    def terms(self, search):
        slots, tally = np.zeros(len(self.rows), np.int32), np.zeros(1 + len(self.tried), TALLY)
        for slot, (row, (rewards, pending)) in enumerate(self.tried.items(), 1):
            slots[row], tally[slot] = slot, (row, pending, len(rewards), sum(rewards), 0, 0, 0)
        return Terms(self.offsets, self.changes[search], slots, tally, 0.7, self.scale)

    def observe(self, row):
        self.posterior.add(self.rows[row], self.scale * self.random.normal())
        self.precision = self.precision + np.outer(self.rows[row], self.rows[row])

    def adjust(self, row, closed):
        random = self.random
        rise = self.scale * random.normal(0, 0.3)
        self.offsets[row] += rise
        if random.random() < 0.3:
            self.tried[row] = (
                (self.scale * random.normal(size=random.integers(3))).tolist(),
                random.integers(2),
            )
        for changes, rows in zip(self.changes, self.closed, strict=True):
            if changes[0, 0] < len(changes) - 1:
                changes[0, 0] += 1
                changes[int(changes[0, 0])] = row, rise
            rows.set(row, closed and len(rows) + 1 < len(self.rows))

    def expect(self, key, row):
        self.posterior.expect(key, self.rows[row])
        self.pending[key] = self.rows[row]

    def change(self, step, row):
        random, event = self.random, self.random.random()
        anywhere = random.integers(len(self.rows), size=40).tolist()
        if event < 0.4:
            self.observe(row)
        elif event < 0.7:
            self.expect(step, row)
        elif event < 0.8:
            for key in [key for key in self.pending if random.random() < 0.9]:
                self.posterior.forget(key)
                del self.pending[key]
        elif event < 0.84:
            self.offsets = self.offsets * random.uniform(0, 2)
            self.precision = self.precision * random.uniform(0.2, 1.5)
            self.posterior.reset(self.precision, self.precision @ self.posterior.mean())
        elif event < 0.88:
            for other in anywhere:
                self.observe(other)
        elif event < 0.9:
            for number, other in enumerate(anywhere):
                self.expect((step, number), other)
        if random.random() < 0.5:
            self.adjust(row, closed=random.random() < 0.5)
            for other in [*anywhere[:5], *self.closed[0].rows()[:1].tolist()]:
                self.adjust(other, closed=False)

    def narrowed_precision(self):
        return self.precision + sum(np.outer(row, row) for row in self.pending.values())


@pytest.mark.parametrize("priced", [False, True])
@pytest.mark.parametrize("rule", ["thompson", "upper bound", "both"])
@pytest.mark.parametrize("name", MATRICES)
def test_searches_agree_and_find_the_best_row(name, rule, priced, monkeypatch):
    monkeypatch.setattr("sparsebandit.bandit.search.search._REFERENCE_COST", 3)
    random = np.random.default_rng([len(name), len(rule), priced])
    matrix = MATRICES[name](random).astype(np.float32)
    scale = random.choice([1e-9, 1.0, 1e12, 1e60])
    world, costs = World(matrix, random, scale), random.uniform(1, 2, len(matrix)).round(1)
    design = Design(matrix, smooth=17 if name == "rough columns" else None)
    kinds = zip(("scan", "index", "index"), world.closed, strict=True)
    scan, index, late = (Search(design, kind, closed, True, costs) for kind, closed in kinds)
    for step in range(80):
        bounded = rule == "upper bound" or (rule == "both" and step > 10 and random.random() < 0.5)
        exploration, price = (
            bounded * scale * random.choice([1.0, 1.0, 0.1]),
            priced * scale * random.random(),
        )
        theta = world.posterior.draw(random.normal(size=matrix.shape[1]), 0 if bounded or step < 2 else scale)
        query = Query(theta, int(random.integers(2**63)), exploration, random.random())
        is_open = ~world.closed[0].contains(np.arange(len(matrix)))
        among = np.flatnonzero(random.random(len(matrix)) < random.choice([0.003, 0.3]))
        among = among if random.random() < 0.2 and is_open[among].any() else None

        row, score = scan.best(query, world.posterior, world.terms(0), among, price)
        assert index.best(query, world.posterior, world.terms(1), among, price)[0] == row
        if step % 7 == 6:
            assert late.best(query, world.posterior, world.terms(2), among, price)[0] == row
        terms = exploration, query.boost, world.offsets, world.tried, 0.7, scale
        expected = reference.scores(matrix, theta, world.narrowed_precision(), *terms) - price * costs
        best = expected[is_open].max() if among is None else expected[among[is_open[among]]].max()
        assert is_open[row] and (among is None or row in among)
        assert score == pytest.approx(best, rel=2e-6, abs=1e-12 * scale) == expected[row]
        world.change(step, row)
