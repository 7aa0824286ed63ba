"""A whole step, select and update, against one NumPy float32 scan in the same run."""

import time
import tracemalloc

import numpy as np
import pytest

import sparsebandit as sb
from benchmarks.step_timing import (
    NOISE,
    POLICIES,
    STEPS,
    Game,
    compile_kernels,
    made_up_basis,
    median_seconds,
    scan_seconds,
    twin,
)
from benchmarks.timing import Seconds, interleave
from sparsebandit.bandit.policy import core_of
from sparsebandit.bandit.search.index import build_index

FILES = {"road-ny": "NY.gr.xz", "places": "edges.csv.gz", "road-fla": "FLA.gr.xz", "com-dblp": "dblp.csv.gz"}
SPEED_UPS = {
    "road-ny": {"ts": 5, "ucb": 2},
    "places": {"ts": 5, "ucb": 2},
    "road-fla": {"ts": 60, "ucb": 20},
    "com-dblp": {"ts": 8, "ucb": 5},
}


@pytest.fixture(scope="module")
def load(data, pytestconfig, tmp_path_factory):
    """Bases with k = 100, kept in pytest's cache from run to run."""
    compile_kernels(tmp_path_factory.mktemp("steps") / "small.basis")

    def basis_of(name):
        path = pytestconfig.cache.mkdir("bases") / f"{name}.basis"
        if not path.exists():
            sb.embed(sb.read_graph(data / name / FILES[name])).save(path)
        return sb.Basis.load(path)

    return basis_of


def once(benchmark, function, *arguments):
    return benchmark.pedantic(function, arguments, rounds=1)


def beside_a_scan(benchmark, basis, make_policy, steps=STEPS, warm_up=True):
    """The median seconds of a step and of a scan. The round that warms up also builds the index."""
    game = Game(basis)
    return interleave(
        benchmark,
        lambda: Seconds(game.play(make_policy(), steps)[0]),
        lambda: Seconds(scan_seconds(basis)),
        rounds=3,
        warm_up=warm_up,
        name="scan",
    )


@pytest.mark.parametrize("repeat", [True, False], ids=["repeat", "once"])
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("graph", FILES)
def test_default_step(benchmark, load, graph, policy, repeat):
    """First with no index and no hint, so that the early scans and the build count; then with it built."""
    basis = load(graph)
    cold, _ = Game(basis).play(POLICIES[policy](basis, repeat=repeat))
    medians = beside_a_scan(benchmark, basis, lambda: POLICIES[policy](basis, repeat=repeat), warm_up=False)
    benchmark.extra_info["speed_up_with_build"] = round(medians.peer / cold, 1)
    assert medians.speed_up >= SPEED_UPS[graph][policy]


@pytest.mark.parametrize("policy", POLICIES)
def test_scan_step(benchmark, load, policy):
    basis = load("road-ny")
    medians = beside_a_scan(benchmark, basis, lambda: POLICIES[policy](basis, search="scan"), 1000, False)
    assert medians.case / medians.peer <= 1.3


def test_upper_bounds_beside_every_width(benchmark, load):
    basis = load("road-ny")
    game, matrix, inverse = Game(basis), np.array(basis.vectors), np.eye(basis.k, dtype=np.float32)
    product = np.empty_like(matrix)

    def every_width():
        widths = np.sqrt(np.einsum("ij,ij->i", np.matmul(matrix, inverse, out=product), matrix))
        return (matrix @ inverse[0] + widths).argmax()

    medians = interleave(
        benchmark,
        lambda: Seconds(game.play(sb.SpectralUCB(basis))[0]),
        lambda: Seconds(median_seconds(every_width, 5)),
        rounds=3,
        name="every_width",
    )
    assert medians.speed_up >= 15


@pytest.mark.parametrize("policy", POLICIES)
def test_rows_with_no_structure(benchmark, load, policy):
    roads = load("road-ny")
    vectors = np.random.default_rng(0).standard_normal(roads.vectors.shape, dtype=np.float32)
    basis = made_up_basis(roads.graph, roads.eigenvalues, vectors / np.float32(len(vectors) ** 0.5))
    medians = beside_a_scan(benchmark, basis, lambda: POLICIES[policy](basis, repeat=False), 1000, False)
    assert medians.case / medians.peer <= 1.3


@pytest.mark.parametrize("policy", POLICIES)
def test_a_step_after_ten_times_the_rewards(benchmark, load, policy):
    """After 50,000 rewards of random nodes, beside a step after 5,000."""
    basis = load("com-dblp")
    game, random, rewards = Game(basis), np.random.default_rng(0), sb.smooth_rewards(basis, seed=0)

    def steps_after(count):
        made, rows = POLICIES[policy](basis, repeat=False), random.choice(len(rewards), count, replace=False)
        made.update_many(basis.ids[rows], rewards[rows] + random.normal(0, NOISE, count))
        made.expect(STEPS)
        return lambda: Seconds(game.play(made, 200)[0])

    medians = interleave(benchmark, steps_after(50_000), steps_after(5_000), name="earlier")
    assert medians.case <= 1.5 * medians.peer


@pytest.mark.parametrize("graph", FILES)
def test_index_build(benchmark, load, graph):
    """Memory is what a policy under UCB holds with its index after 200 steps, over the basis's own."""
    basis = load(graph)
    game, fresh = Game(basis), twin(basis)
    tracemalloc.start()
    game.play(policy := sb.SpectralUCB(fresh, search="index", repeat=False), 200)
    held, peak = (size / basis.vectors.nbytes for size in tracemalloc.get_traced_memory())
    tracemalloc.stop()
    scan, start = scan_seconds(basis), time.perf_counter()
    once(benchmark, build_index, core_of(policy).belief.design)
    build = time.perf_counter() - start
    benchmark.extra_info.update(
        seconds=round(build, 2), scans=round(build / scan), held=round(held, 2), peak=round(peak, 2)
    )
    assert build / scan <= 500
    assert peak <= 0.6


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("graph", ["road-ny", "com-dblp"])
def test_batches(benchmark, load, graph, policy):
    """Batches of 20, with rewards three batches late."""
    basis = load(graph)
    environment, scan = sb.Environment(basis, sb.smooth_rewards(basis), noise=0.1), scan_seconds(basis)
    made = POLICIES[policy](basis, repeat=False)
    run = once(benchmark, lambda: sb.simulate(made, environment, 1000, batch=20, delay=3))
    benchmark.extra_info.update(scans_per_pick=round(run.seconds / 1000 / scan, 2))


@pytest.mark.parametrize("model", [None, sb.PaperModel()], ids=["default", "paper"])
@pytest.mark.parametrize("graph", FILES)
def test_same_picks_as_a_scan(benchmark, load, graph, model):
    basis = load(graph)
    game, steps = Game(basis), 100_000_000 // len(basis.ids)
    for make in POLICIES.values():
        _, expected = game.play(make(basis, model=model, repeat=False, search="scan"), steps)
        _, picks = game.play(make(basis, model=model, repeat=False, search="index"), steps)
        assert picks == expected
    step, _ = once(benchmark, game.play, sb.SpectralTS(basis, model=model), steps)
    benchmark.extra_info.update(steps=steps, ts_step_ms=round(step * 1e3, 2))
