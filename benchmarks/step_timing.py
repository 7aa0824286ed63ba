"""Times a policy's whole steps, and the NumPy scan that they are measured in."""

import statistics
import time

import numpy as np

import sparsebandit as sb
from sparsebandit.spectrum.basis import Evidence

POLICIES = {"ts": sb.SpectralTS, "ucb": sb.SpectralUCB}
STEPS = 2000
NOISE = 0.1


def median_seconds(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    time.sleep(0.3)  # BLAS's threads spin for a while, and would hold up what is timed next
    return statistics.median(times)


def scan_seconds(basis):
    """On a copy in ordinary memory, which NumPy reads faster than a mapped file."""
    matrix = np.array(basis.vectors)
    theta = np.random.default_rng(0).standard_normal(basis.k, dtype=np.float32)
    return median_seconds(lambda: (matrix @ theta).argmax(), 31)


def twin(basis):
    """The same basis as a new object, with no features or index made for it yet."""
    return sb.Basis(basis.graph, basis.eigenvalues, basis.vectors, basis.laplacian, basis.evidence)


def made_up_basis(graph, eigenvalues, vectors):
    evidence = Evidence("formula", "made for a benchmark", 0, 0.0, 0.0, 1e-3, 0)
    return sb.Basis(graph, eigenvalues, vectors, "combinatorial", evidence)


class Game:
    """A seeded smooth reward from 0 to 1, with noise."""

    def __init__(self, basis):
        self._means = dict(zip(basis.ids.tolist(), sb.smooth_rewards(basis, seed=0).tolist(), strict=True))

    def play(self, policy, steps=STEPS):
        """The mean seconds of a select and its update, and the picks."""
        noise, picks = np.random.default_rng(0).normal(0, NOISE, steps).tolist(), []
        start = time.perf_counter()
        for error in noise:
            picks.append(policy.select())
            policy.update(picks[-1], self._means[picks[-1]] + error)
        return (time.perf_counter() - start) / steps, picks


def compile_kernels(path):
    """Run every kernel once, on a basis in memory and on a stored one, so that no timing includes that."""
    basis = sb.embed(sb.generators.lattice((20, 20)), k=10)
    basis.save(path)
    for each in (basis, sb.Basis.load(path)):
        for make in POLICIES.values():
            for search in ("scan", "index"):
                Game(each).play(make(each, search=search, repeat=False), 100)
