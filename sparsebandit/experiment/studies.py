"""The published experiments, from the table in studies.toml, and one of how a linear bandit's regret grows.

Each tunes its policies on some seeds, and reports on others.
"""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib.resources import files
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from sparsebandit import formats
from sparsebandit.bandit import Values
from sparsebandit.bandit.published import PaperModel
from sparsebandit.bandit.vectors import FeatureBandit
from sparsebandit.build.item_graph import simulate_users
from sparsebandit.build.ratings import Ratings, read_ratings
from sparsebandit.errors import InputError, LimitError
from sparsebandit.experiment.comparison import Comparison, condense, interval
from sparsebandit.experiment.environment import Conditions, Environment, stream
from sparsebandit.experiment.execution import Executor, Result, Work, check_run_count, digest, make_folder
from sparsebandit.experiment.simulation import make_and_play, play
from sparsebandit.graph import Graph, generators
from sparsebandit.numerals import counted
from sparsebandit.output import PathLike
from sparsebandit.plots.figure import figure
from sparsebandit.plots.simulations import draw_curves
from sparsebandit.spectrum import Basis, embed

SCALES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # of exploration, for tuning
_NOISE = 0.01
_MEANS, _INFORMED = "best-mean", "spectral-ucb + means"  # these use the movies' mean ratings
_MOST_MOVIES = 4000  # on the full basis, a step's time and a run's memory grow with the square of this


@dataclass(frozen=True, eq=False)
class Study:
    """Of the published model. The defaults are those of the first paper's synthetic graphs."""

    policies: Sequence[str] = ("spectral-ucb", "linear-ucb", "spectral-ts", "linear-ts", "random")
    rivals: Sequence[Sequence[str]] = (("spectral-ucb", "linear-ucb"), ("spectral-ts", "linear-ts"))
    """The pairs of policies whose regrets are compared in words."""
    steps: int = 250
    seeds: int = 100
    regularization: float = 0.01
    sizes: Sequence[int] = ()
    """spectral-ucb also plays with each of these numbers of eigenvectors."""
    graph: Sequence[Any] = ()
    """A generator's name and arguments. Each seed has a graph of its own, unless there are `sizes`."""
    about: str = ""
    coefficients: int = 5
    """The number of eigenvectors in the rewards."""
    notes: Mapping[str, str] = field(default_factory=dict)
    published: Mapping[str, float] = field(default_factory=dict)
    published_seconds: Mapping[str, float] = field(default_factory=dict)
    published_slowdown: str = ""
    """Of spectral-ucb beside spectral-ts."""


_TABLE = tomllib.loads(files(__package__).joinpath("studies.toml").read_text("utf-8"))
ON_GRAPHS = {name: Study(**entry) for name, entry in _TABLE["graphs"].items()}
ON_RATINGS = {name: Study(**entry) for name, entry in _TABLE["ratings"].items()}


@dataclass(frozen=True)
class Report:
    setup: list[tuple[str, str]]
    table: list[dict[str, Any]]
    """Rows of text, numbers, (mean, margin) pairs and None."""
    findings: list[str]
    facts: dict[str, Any]
    """For programs."""
    runs: list[dict[str, Any]]
    panels: Sequence[Callable[[Any], None]]
    """Each draws on one Axes."""

    def save(self, folder: PathLike, name: str) -> list[Path]:
        """Write `name`.csv, with a row for each run, and `name`.png."""
        table, plot = (make_folder(folder) / f"{name}.{suffix}" for suffix in ("csv", "png"))
        formats.write_csv(table, list(self.runs[0]), (list(run.values()) for run in self.runs))
        with figure(plot, columns=2, rows=len(self.panels) // 2) as grid:
            for draw, axes in zip(self.panels, grid.flat, strict=True):
                draw(axes)
        return [table, plot]


def reproduce(
    name: str, executor: Executor, seeds: int | None, ratings: PathLike | None, min_ratings: int | None
) -> Report:
    """`seeds` are users in a study of `ratings`. By default there are as many as the study's own."""
    if ratings is None and (name == "movies" or min_ratings is not None):
        raise InputError(
            "this needs `ratings=FILE`: ratings.csv, ratings.dat or u.data from any MovieLens data set "
            "(grouplens.org/datasets/movielens)."
        )
    if ratings is not None and name not in ON_RATINGS:
        raise InputError(f"{name} uses no ratings. `ratings=` is for {', '.join(ON_RATINGS)}.")
    executor.check_usable()
    if name == "linear":
        return _linear_study(seeds or 20, executor)
    study = (ON_GRAPHS if ratings is None else ON_RATINGS)[name]
    count, k = seeds or study.seeds, max(study.sizes, default=None)
    movies = None if ratings is None else _movies(ratings, tuning_seeds(count).stop, min_ratings, k)
    return run_study(study, count, executor, movies)


def tuning_seeds(count: int) -> range:
    """Those that follow the `count` that are reported: a fifth as many, from 2 to 10."""
    check_run_count(20 * count)
    return range(count, count + min(10, max(2, count // 5)))


def tune(
    work: Work, identity: str, labels: list[str], count: int, executor: Executor
) -> tuple[dict[str, float], dict[str, Values]]:
    """Each label's best exploration, and its mean regret at each. `work` takes (label, exploration, seed)."""
    seeds = tuning_seeds(count)
    tasks = [(label, scale, seed) for seed, label, scale in product(seeds, labels, SCALES)]
    results = executor.run(work, tasks, identity, "Tuning")[0].values()
    table = np.reshape([one["regret"] for one in results], (len(seeds), len(labels), len(SCALES)))
    regrets = dict(zip(labels, table.mean(axis=0), strict=True))
    return {label: SCALES[means.argmin()] for label, means in regrets.items()}, regrets


def _describe_tuning(count: int, unit: str) -> tuple[str, str]:
    others = len(tuning_seeds(count))
    return "Tuning", f"exploration from {SCALES[0]:g} to {SCALES[-1]:g}, on {others:,} other {unit}s"


def _draw_tuning(regrets: dict[str, Values], axes: Any) -> None:
    draw_curves(axes, SCALES, {label: (means, np.nan) for label, means in regrets.items()}, marker=".")
    axes.get_legend().remove()  # the panel beside it has the same colours
    axes.set(xscale="log", xlabel="exploration", ylabel="mean final regret", title="Tuning, on other seeds")


def published_basis(graph: Graph, k: int | None = None) -> Basis:
    """The papers use the combinatorial Laplacian and, unless they say otherwise, all its eigenvectors."""
    return embed(graph, k or graph.n_nodes, laplacian="combinatorial", solver="dense")


def published_rewards(basis: Basis, coefficients: int, seed: int) -> Values:
    """The first few eigenvectors with coefficients from U(-1, 1), not rescaled."""
    weights = stream(seed, "coefficients").uniform(-1, 1, coefficients)
    return (basis.vectors[:, :coefficients] * weights).sum(axis=1)


@lru_cache(1)  # tasks come seed by seed, so this saves nearly all the embedding
def _random_basis(study: Study, seed: int) -> Basis:
    generator, *arguments = study.graph
    return published_basis(getattr(generators, generator)(*arguments, weighted=True, seed=seed))


class Movies(NamedTuple):
    basis: Basis
    rewards: Values
    """Of shape (users, movies)."""
    means: Values
    setup: list[tuple[str, str]]


def usual_filter(ratings: Ratings) -> int:
    """The papers ask for 100 ratings of each movie, which few movies in a smaller file have."""
    return 100 if ratings.matrix.nnz >= 1_000_000 else 30


def _movies(path: PathLike, users: int, least: int | None, k: int | None) -> Movies:
    """With `k`, the default filter leaves about that many movies."""
    ratings = read_ratings(path)
    counts = sorted(np.bincount(ratings.matrix.indices).tolist(), reverse=True)
    within_limit = counts[_MOST_MOVIES] + 1 if len(counts) > _MOST_MOVIES else 1
    least = least or max(within_limit, usual_filter(ratings) if k is None else counts[:k][-1])
    if least < within_limit:
        raise LimitError(
            f"this study takes at most {_MOST_MOVIES:,} movies, since it uses every eigenvector. "
            f"Raise `min_ratings=` to {within_limit:,} or more."
        )
    if users > (half := len(ratings.filter_items(least).users) // 2):
        raise InputError(
            f"the study needs {users:,} users, those for tuning included, and {path} can give "
            f"{half:,}: half of its own. Lower `seeds=`, or use a larger file."
        )
    made = simulate_users(ratings, users=users, min_ratings=least)
    graph = f"{made.graph.n_nodes:,} movies with {least:,} ratings or more, joined by half of the users"
    lines = [("Graph", graph), ("Rewards", "the other users' ratings, completed at rank 10 and centred")]
    return Movies(published_basis(made.graph, k), made.rewards, made.item_means, lines)


def _findings(study: Study, result: Comparison, sizes: dict[str, int]) -> list[str]:
    def ratio(first: str, second: str, measure: str = "regret") -> float:
        means = result.mean(measure)
        return means[first] / means[second] if means[second] else float("nan")

    findings, known = [], study.published
    for first, second in study.rivals:
        theirs = f" (published: {known[first] / known[second]:.2f})" if {first, second} <= {*known} else ""
        if result.mean()[second]:
            findings.append(f"The regret of {first} is {ratio(first, second):.2f} of {second}'s{theirs}.")
        else:
            findings.append(f"{second} has no regret, so there is no ratio to give for {first}{theirs}.")
    if claim := study.published_slowdown:
        slower = ratio("spectral-ucb", "spectral-ts", "seconds_per_step")
        findings.append(f"spectral-ucb takes {slower:.2f} times as long as spectral-ts (published: {claim}).")
    for label in (labels := list(sizes))[:-1]:
        findings.append(
            f"Beside k = {sizes[labels[-1]]}, k = {sizes[label]} has {ratio(label, labels[-1]):.2f} of the "
            f"regret in {ratio(label, labels[-1], 'seconds_per_step'):.3f} of the time."
        )
    return findings


def run_study(study: Study, count: int, executor: Executor, movies: Movies | None = None) -> Report:
    """Report `count` seeds, or with `movies` as many users."""
    ks = study.sizes if movies is None else [min(k, movies.basis.k) for k in study.sizes]
    sizes = {f"spectral-ucb, k = {k}": k for k in ks}
    labels = [*sizes, *study.policies]

    def work(label: str, exploration: float | None, seed: int) -> Result:
        if movies is None:
            basis = _random_basis(study, 0 if sizes else seed)
            rewards = published_rewards(basis, study.coefficients, seed)
        else:
            basis, rewards = movies.basis, movies.rewards[seed]
        terms = Environment(basis, rewards, noise=_NOISE), Conditions(basis.graph, study.steps), seed
        if movies and label == _MEANS:
            best = basis.ids.item(movies.means.argmax())
            return condense(play(SimpleNamespace(select=lambda: best, update=lambda *_: None), *terms))
        name = "spectral-ucb" if label in (_INFORMED, *sizes) else label
        options: dict[str, Any] = {"model": PaperModel(study.regularization), "exploration": exploration}
        options |= {"prior_mean": movies.means if movies and label == _INFORMED else None}
        return condense(make_and_play(name, basis.leading(sizes.get(label, basis.k)), *terms, **options))

    identity = digest(repr(study), movies and (movies.basis.fingerprint, movies.rewards, movies.means))
    tunable = [label for label in labels if label not in (_MEANS, "random")]
    scales, tuned = tune(work, identity, tunable, count, executor)
    tasks = [(label, scales.get(label), seed) for seed in range(count) for label in labels]
    results = executor.run(work, tasks, identity)[0]
    result = Comparison({(label, 0, seed): one for (label, _, seed), one in results.items()}, study.steps)

    times, table = result.mean("seconds_per_step"), []
    for label, regret in result.summary("regret").items():
        row = {"policy": label, "exploration": scales.get(label), "regret": regret}
        row |= {"published": study.published.get(label)} if study.published else {}
        row |= {"seconds a run": study.steps * times[label]}
        row |= {"published seconds": study.published_seconds[label]} if study.published_seconds else {}
        table.append(row)
    facts = {"steps": study.steps, "seeds": count, "regret": result.mean()}
    facts |= {"margin": {"regret": result.margin()}, "published": study.published}
    facts |= {"exploration": scales, "seconds_per_step": times}
    runs = [run | {"exploration": scales.get(run["policy"])} for run in result.runs]
    runs = [{key: value for key, value in run.items() if key != "user"} for run in runs]
    second = result.draw_time if sizes or study.published_slowdown else partial(_draw_tuning, tuned)
    graph = study.about + ", weights from U(0, 1); a new one for each seed; the full basis" * (not sizes)
    smooth = f"{study.coefficients} eigenvectors with coefficients from U(-1, 1); noise {_NOISE}"
    unit, setup = ("user", movies.setup) if movies else ("seed", [("Graph", graph), ("Rewards", smooth)])
    each = f"{counted(count, unit)}, {study.steps} steps each; regularization {study.regularization:g}"
    setup = [*setup, *study.notes.items(), ("Runs", each), _describe_tuning(count, unit)]
    return Report(setup, table, _findings(study, result, sizes), facts, runs, [result.draw_regret, second])


_STEPS, _ARMS, _FEATURES = 1000, 100, 5
_ARM_COUNTS, _FEATURE_COUNTS = (10, 100, 1000), (5, 10, 20, 40)
# The first tenth of a run is left out of its growth rates.
_CHECKPOINTS = np.geomspace(_STEPS // 10, _STEPS, 11).round().astype(int)
_RADIUS = "linear-ucb (radius)"
_TUNED = {"linear-ucb (tuned)": "linear-ucb", "linear-ts (tuned)": "linear-ts"}


def _linear_run(
    label: str, exploration: float | None, seed: int, arms: int = _ARMS, features: int = _FEATURES
) -> Result:
    bandit = FeatureBandit(_TUNED.get(label, "linear-ucb"), features, exploration=exploration, seed=seed)
    random, gaps, errors = stream(seed, "arms"), [], []
    truth = random.standard_normal(features)
    truth /= np.linalg.norm(truth)
    for step, noise in enumerate(stream(seed, "noise").standard_normal(_STEPS), 1):
        offered = random.standard_normal((arms, features))
        chosen, means = bandit.select(offered), offered @ truth
        bandit.update(offered[chosen], float(offered[chosen] @ truth + noise))
        gaps.append(means.max() - means[chosen])
        if step in _CHECKPOINTS:
            errors.append(float(np.linalg.norm(bandit.coefficients - truth)))
    curve = np.cumsum(gaps)[_CHECKPOINTS - 1].tolist()
    return {"regret": curve[-1], "curve": curve, "error": errors}


def _draw_growth(x: Any, curves: dict[str, Any], power: float | None, axes: Any, **labels: str) -> None:
    draw_curves(axes, x, curves, marker=".")
    if power is not None:
        axes.plot(x, curves[_RADIUS][0][0] * (np.array(x) / x[0]) ** power, ":", color="0.3")
        axes.set_title(f"Dotted: the expected power, {power:g}")
    axes.set(xscale="log", yscale="log", **labels)
    axes.set_xticks(ticks := x if len(x) < 6 else x[::5], [str(tick) for tick in ticks])
    axes.set_xticks([], minor=True)


def _linear_study(count: int, executor: Executor) -> Report:
    """With new Gaussian arms at each step: how regret grows with time, arms and features."""
    identity, labels = digest("linear", _STEPS, _ARMS, _FEATURES), [_RADIUS, *_TUNED]
    scales, _ = tune(_linear_run, identity, list(_TUNED), count, executor)
    by_arms = [(arms, _FEATURES) for arms in _ARM_COUNTS]
    by_features = [(_ARMS, features) for features in _FEATURE_COUNTS]
    turns = product(range(count), labels, dict.fromkeys(by_arms + by_features))
    tasks = [(label, scales.get(label), seed, *shape) for seed, label, shape in turns]
    results, _ = executor.run(_linear_run, tasks, identity)

    def samples(measure: str, label: str, shape: tuple[int, int] = (_ARMS, _FEATURES)) -> list[Any]:
        return [results[label, scales.get(label), seed, *shape][measure] for seed in range(count)]

    def sweep(over: list[tuple[int, int]], label: str) -> Any:
        return np.transpose([samples("regret", label, shape) for shape in over])

    # Each is (what grows, with what): the values on the x axis, the samples, the claim and its power.
    growths: dict[tuple[str, str], tuple[Any, Callable[[str], Any], str, float | None]] = {
        ("regret", "steps"): (_CHECKPOINTS, partial(samples, "curve"), "0.5", 0.5),
        ("error of the estimate", "steps"): (_CHECKPOINTS, partial(samples, "error"), "-0.5", -0.5),
        ("regret", "arms"): (_ARM_COUNTS, partial(sweep, by_arms), "near 0", None),
        ("regret", "features"): (_FEATURE_COUNTS, partial(sweep, by_features), "about 1", 1),
    }
    regrets = {label: interval(samples("regret", label)) for label in labels}
    table: list[dict[str, Any]] = [
        {"": "exploration", **{label: scales.get(label) for label in labels}, "expected": None},
        {"": "regret", **regrets, "expected": None},
    ]
    powers, panels = {}, []
    for (what, cause), (x, measure, claim, power) in growths.items():
        curves = {label: interval(measure(label)) for label in labels}
        fitted = {label: np.polyfit(np.log(x), np.log(mean), 1)[0] for label, (mean, _) in curves.items()}
        powers[f"{what} in {cause}"] = fitted
        rounded = {label: f"{slope:.2f}" for label, slope in fitted.items()}
        table.append({"": f"{what} grows as {cause} to the power", **rounded, "expected": claim})
        panels.append(partial(_draw_growth, x, curves, power, xlabel=cause, ylabel=what))
    setup = [
        ("Arms", f"{_ARMS} new ones at each step, with {_FEATURES} features from N(0, I), unless varied"),
        ("Rewards", "linear, with coefficients of length 1; noise 1"),
        (
            "Runs",
            f"{counted(count, 'seed')} of {_STEPS:,} steps; radius is LinUCB's own, from det V, δ = 0.01",
        ),
        _describe_tuning(count, "seed"),
    ]
    facts = {"steps": _STEPS, "seeds": count, "exploration": scales, "powers": powers}
    facts |= {"regret": {label: mean for label, (mean, _) in regrets.items()}}
    facts |= {"margin": {"regret": {label: margin for label, (_, margin) in regrets.items()}}}
    columns = ("policy", "exploration", "seed", "arms", "features", "regret", "error")
    rows = ((*task, result["regret"], result["error"][-1]) for task, result in results.items())
    runs = [dict(zip(columns, row, strict=True)) for row in rows]
    findings = ["A power is the slope of a straight line through the means, on logarithmic axes."]
    return Report(setup, table, findings, facts, runs, panels)
