"""SpectralUCB's regret and time as the number of eigenvectors grows."""

import numpy as np

from sparsebandit.experiment.studies import tuning
from sparsebandit.experiment.studies.arena import NOISE, Arena, Entrant
from sparsebandit.experiment.studies.movies import movie_problems
from sparsebandit.experiment.studies.problems import OneGraph, published_basis, published_rewards
from sparsebandit.experiment.studies.report import Plan, Report
from sparsebandit.graph import generators

_STEPS = 100
_SIZES = (20, 200, 2000)


def reduced_basis(plan: Plan) -> Report:
    """On movies if the plan has ratings, else on one Barabási-Albert graph."""
    seeds, others = tuning.split_seeds(plan.seeds or 20)
    if plan.ratings is None:
        basis = published_basis(generators.barabasi_albert(_SIZES[-1], 3, weighted=True))
        problems = OneGraph(
            basis, np.array([published_rewards(basis, 5, seed) for seed in range(others.stop)])
        )
        setup = [
            ("Graph", f"Barabási-Albert, {basis.n_nodes:,} nodes (give --ratings FILE for movies)"),
            ("Rewards", f"five eigenvectors with coefficients from U(-1, 1); noise {NOISE}"),
        ]
    else:
        problems, setup = movie_problems(plan, others.stop, _SIZES[-1])
    sizes = sorted({min(k, problems.basis.k) for k in _SIZES})
    labels = [f"spectral-ucb, k = {k}" for k in sizes]
    entrants = {label: Entrant("spectral-ucb", k) for label, k in zip(labels, sizes, strict=True)}
    standings = Arena(problems, {**entrants, "random": Entrant("random")}, _STEPS).hold(
        seeds, others, plan.venue
    )
    unit = "seeds" if plan.ratings is None else "users"
    setup += [
        ("Runs", f"{len(seeds):,} {unit}, {_STEPS} steps each; regularization 0.01"),
        tuning.describe(others, unit),
    ]
    findings = [
        f"Beside k = {sizes[-1]}, k = {k} has {standings.ratio(label, labels[-1]):.2f} of the regret "
        f"in {standings.ratio(label, labels[-1], 'seconds_per_step'):.3f} of the time."
        for label, k in zip(labels[:-1], sizes, strict=False)
    ]
    return standings.report(setup, findings, {}, about_time=True)
