"""A step's time against the number of nodes, and beside other libraries, on square grids with k = 100."""

import numpy as np
import pytest
from bayesianbandits import NormalRegressor
from mabwiser.mab import MAB, LearningPolicy

import sparsebandit as sb
from benchmarks.step_timing import (
    POLICIES,
    Game,
    compile_kernels,
    made_up_basis,
    median_seconds,
    scan_seconds,
    twin,
)

SIDES = {"10k": 100, "100k": 316, "300k": 548, "1M": 1000, "3M": 1732}


@pytest.fixture(scope="module", autouse=True)
def compiled(tmp_path_factory):
    compile_kernels(tmp_path_factory.mktemp("steps") / "small.basis")


def grid_basis(side, k=100):
    """A grid's eigenvectors are products of cosines, so no solver is needed."""
    waves = np.cos(np.pi * np.outer(np.arange(side) + 0.5, np.arange(k)) / side)
    waves = (waves / np.linalg.norm(waves, axis=0)).astype(np.float32)
    values = 2 - 2 * np.cos(np.pi * np.arange(k) / side)
    down, across = np.divmod(np.argsort(np.add.outer(values, values), axis=None, kind="stable")[:k], k)
    vectors = np.multiply(waves[:, None, down], waves[None, :, across], order="C").reshape(-1, k)
    return made_up_basis(sb.generators.lattice((side, side)), values[down] + values[across], vectors)


@pytest.mark.parametrize("size", SIDES)
def test_step_against_n(benchmark, size):
    basis = grid_basis(SIDES[size])
    game, figures = Game(basis), {"scan_ms": scan_seconds(basis)}

    def measure():
        for name, make in POLICIES.items():
            fresh = twin(basis)
            figures[f"{name}_with_build_ms"] = game.play(make(fresh, repeat=False))[0]
            figures[f"{name}_ms"] = game.play(make(fresh, repeat=False))[0]

    benchmark.pedantic(measure, rounds=1)
    benchmark.extra_info.update({name: round(seconds * 1e3, 2) for name, seconds in figures.items()})


def bayesianbandits_step(matrix, policy):
    """The library's regressor alone, without an object per arm. Its UCB is a quantile of 1,000 draws for
    each row; here it is the better of two."""
    model = NormalRegressor(alpha=1.0, beta=1.0, random_state=0)

    def step():
        scores = model.sample(matrix)[0] if policy == "ts" else model.sample_marginal(matrix, 2).max(axis=0)
        model.partial_fit(matrix[[scores.argmax()]], np.ones(1))

    return step


def mabwiser_step(matrix, policy):
    """One arm with the nodes as its contexts. The arm's model is called directly, which saves a dictionary
    for each node."""
    bandit = MAB([0], LearningPolicy.LinTS() if policy == "ts" else LearningPolicy.LinUCB())
    bandit.fit([0], [1.0], matrix[:1])

    def step():
        row = bandit._imp.arm_to_model[0].predict(matrix).argmax()
        bandit.partial_fit([0], [1.0], matrix[[row]])

    return step


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("peer", [bayesianbandits_step, mabwiser_step], ids=["bayesianbandits", "mabwiser"])
@pytest.mark.parametrize("size", ["100k", "300k"])
def test_peer_step(benchmark, size, peer, policy):
    """The peer gets whichever precision and layout it is fastest with."""
    vectors = grid_basis(SIDES[size]).vectors
    forms = [(np.float32, "C"), (np.float64, "C"), (np.float64, "F")]

    def fastest():
        steps = (peer(np.array(vectors, dtype=dtype, order=order), policy) for dtype, order in forms)
        return min(median_seconds(step, 3) for step in steps)

    benchmark.extra_info["step_ms"] = round(benchmark.pedantic(fastest, rounds=1) * 1e3, 1)
