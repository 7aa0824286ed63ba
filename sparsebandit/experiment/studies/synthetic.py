"""The three synthetic graphs of "Spectral Bandits for Smooth Graph Functions" (ICML 2014)."""

from functools import partial

from sparsebandit.experiment.studies import tuning
from sparsebandit.experiment.studies.arena import NOISE, Arena, Entrant
from sparsebandit.experiment.studies.problems import RandomGraphs
from sparsebandit.experiment.studies.report import Plan, Report
from sparsebandit.graph import Graph, generators

_STEPS = 250
_POLICIES = ("spectral-ucb", "linear-ucb", "spectral-ts", "linear-ts", "random")


def _study(plan: Plan, generator: partial[Graph], graph: str, spectral: float, linear: float) -> Report:
    """`spectral` and `linear` are the published regrets of SpectralUCB and LinUCB."""
    seeds, others = tuning.split_seeds(plan.seeds or 100)
    arena = Arena(RandomGraphs(generator, 5), {name: Entrant(name) for name in _POLICIES}, _STEPS)
    standings = arena.hold(seeds, others, plan.venue)
    published = {"spectral-ucb": spectral, "linear-ucb": linear}
    setup = [
        ("Graph", f"{graph}, weights from U(0, 1); the full basis"),
        ("Rewards", f"five eigenvectors with coefficients from U(-1, 1); noise {NOISE}"),
        ("Runs", f"{len(seeds):,} seeds of {_STEPS} steps, each with its own graph; regularization 0.01"),
        tuning.describe(others),
    ]
    findings = [
        standings.regret_finding(f"spectral-{rule}", f"linear-{rule}", published) for rule in ("ucb", "ts")
    ]
    return standings.report(setup, findings, published)


def barabasi_albert(plan: Plan) -> Report:
    graphs = partial(generators.barabasi_albert, 500, 3)
    return _study(plan, graphs, "Barabási-Albert, 500 nodes, 3 edges per new node", 24, 138)


def erdos_renyi(plan: Plan) -> Report:
    return _study(
        plan, partial(generators.erdos_renyi, 500, 0.03), "Erdős-Rényi, 500 nodes, p = 0.03", 20, 140
    )


def lattice(plan: Plan) -> Report:
    return _study(plan, partial(generators.lattice, (5, 5, 5, 5)), "5 x 5 x 5 x 5 lattice", 3.8, 14)
