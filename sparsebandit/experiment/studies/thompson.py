"""The study of "Spectral Thompson Sampling" (AAAI 2014): four policies, by regret and by time."""

from functools import partial

from sparsebandit.experiment.studies import tuning
from sparsebandit.experiment.studies.arena import NOISE, Arena, Entrant, Problems
from sparsebandit.experiment.studies.movies import movie_problems
from sparsebandit.experiment.studies.problems import RandomGraphs
from sparsebandit.experiment.studies.report import Plan, Report
from sparsebandit.graph import generators

_STEPS = 200
_POLICIES = ("spectral-ts", "spectral-ucb", "linear-ts", "linear-ucb")


def _by_policy(*figures: float) -> dict[str, float]:
    return dict(zip(_POLICIES, figures, strict=True))


def thompson(plan: Plan) -> Report:
    """On Barabási-Albert graphs, or on movies if the plan has ratings."""
    problems: Problems
    if plan.ratings is None:
        unit, (seeds, others) = "seeds", tuning.split_seeds(plan.seeds or 100)
        problems = RandomGraphs(partial(generators.barabasi_albert, 250, 3), 3)
        setup = [
            (
                "Graph",
                "Barabási-Albert, 250 nodes, 3 edges per new node, weights from U(0, 1); the full basis",
            ),
            ("Rewards", f"three eigenvectors with coefficients from U(-1, 1); noise {NOISE}"),
        ]
        published, seconds, claim = _by_policy(10, 11.5, 43, 50), _by_policy(1.6, 4.7, 1.65, 3.8), "2.9"
    else:
        unit, (seeds, others) = "users", tuning.split_seeds(plan.seeds or 50)
        problems, setup = movie_problems(plan, others.stop)
        setup.append(("Published", "on MovieLens 1M"))
        published, seconds, claim = _by_policy(135, 140, 260, 285), None, "4 to 5"
    arena = Arena(problems, {name: Entrant(name) for name in _POLICIES}, _STEPS, regularization=1.0)
    standings = arena.hold(seeds, others, plan.venue)
    setup += [
        ("Runs", f"{len(seeds):,} {unit}, {_STEPS} steps each; regularization 1"),
        tuning.describe(others, unit),
    ]
    findings = [
        standings.regret_finding("spectral-ts", rival, published) for rival in ("spectral-ucb", "linear-ts")
    ]
    slower = standings.ratio("spectral-ucb", "spectral-ts", "seconds_per_step")
    findings.append(f"spectral-ucb takes {slower:.2f} times as long as spectral-ts (published: {claim}).")
    return standings.report(setup, findings, published, seconds, about_time=True)
