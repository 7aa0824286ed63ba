"""Does a graph predict these rewards? Held-out fit of the default model, and agreement of neighbours."""

import textwrap
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from sparsebandit import checks, progress
from sparsebandit.advice import as_flags, type_name
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.adaptive.history import clip_outliers
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.rules import UpperBound
from sparsebandit.build.attributes.features import NodeFeatures
from sparsebandit.errors import ConvergenceError, InputError
from sparsebandit.experiment import diagnosis_advice as advice
from sparsebandit.experiment.diagnosis_advice import AttributeFit, Fit
from sparsebandit.graph import Graph, graph_of_ids
from sparsebandit.graph.laplacian import LAPLACIANS, choose_laplacian
from sparsebandit.output import PathLike
from sparsebandit.plots.figure import figure
from sparsebandit.spectrum import Basis, embed

_SIZES = (2, 5, 10, 20, 50, 100, 200, 500, 1000)
_FEWEST = 20  # rewards, to try at all
_MOST_TRAINED, _MOST_HELD_OUT = 2_000, 20_000
_MOST_EXPLAINED = 1_000  # held-out nodes of a block, on which the columns are compared
_SHUFFLES, _CHANCE = 199, 0.01
_LEAST_FIT, _LEAST_AGREEMENT = 0.005, 0.07  # weaker than these is real, perhaps, but of no use to a bandit


@dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` returns.

    `helps` is the verdict, and `recommendation` gives it in words, with any settings to change. `rewards`
    counts the known rewards, and `fits` holds the held-out R² for each Laplacian and k.

    With `features=`, `attributes` has the held-out R² of the `graph` alone, of the attributes `alone`, and of
    `both`. Its `columns` say about how much of that R² is each attribute's, most first.
    """

    helps: bool
    recommendation: str
    rewards: int
    mean_reward: float
    """With outliers pulled in, as in `fits`."""
    default_laplacian: str
    fits: list[Fit]
    fit_p_value: float
    """The chance that shuffled rewards follow any of the fits' predictions this closely."""
    agreement: float
    """The correlation of a node's reward with the mean of its neighbours'; NaN if too few are adjacent."""
    agreement_p_value: float
    failed: dict[str, str]
    """The Laplacians whose eigenvectors did not converge, and why."""
    attributes: AttributeFit | None

    def __repr__(self) -> str:
        best = max(fit.r_squared for fit in self.fits)
        best = best if self.attributes is None else max(best, self.attributes.both.r_squared)
        return f"Diagnosis({self.rewards:,} rewards, held-out R² {best:.3f}: {self.recommendation})"

    def curves(self) -> dict[str, list[tuple[int, float, float]]]:
        """Each Laplacian's fits, as (k, R², top reward)."""
        curves: dict[str, list[tuple[int, float, float]]] = {}
        for fit in self.fits:
            label = fit.laplacian + " (default)" * (fit.laplacian == self.default_laplacian)
            curves.setdefault(label, []).append((fit.k, fit.r_squared, fit.top_reward))
        return curves

    def plot(self, path: PathLike) -> None:
        """Draw the held-out fit against k, as .png, .svg or .pdf."""
        with figure(path, columns=2, size=(9, 3.8)) as (fit, top):
            for label, points in self.curves().items():
                sizes, r_squared, top_reward = zip(*points, strict=True)
                fit.plot(sizes, r_squared, "o-", markersize=3, label=label)
                top.plot(sizes, top_reward, "o-", markersize=3)
            if found := self.attributes:
                levels = ("with attributes", found.both, "-"), ("attributes alone", found.alone, ":")
                for label, one, style in levels:
                    fit.axhline(one.r_squared, color="black", linestyle=style, label=label)
                    top.axhline(one.top_reward, color="black", linestyle=style)
            fit.axhline(0, color="0.4", linestyle="--", linewidth=1, label="no graph")
            top.axhline(self.mean_reward, color="0.4", linestyle="--", linewidth=1)
            fit.set_ylim(top=max(fit.get_ylim()[1], 0.05))  # so that noise around 0 looks small
            for axes, label in ((fit, "held-out R²"), (top, "mean reward of the predicted best 5%")):
                axes.set(xscale="log", xlabel="eigenvectors (k)", ylabel=label)
                axes.set_xticks(sizes, [str(size) for size in sizes])
                axes.minorticks_off()
            fit.legend()
            title = textwrap.fill(as_flags(self.recommendation), 110)
            fit.figure.suptitle(title, x=0.01, ha="left", fontsize=10)


def diagnose(
    graph: Graph | Basis,
    rewards: Any,
    *,
    k: int = 100,
    laplacian: str | None = None,
    seed: int = 0,
    minimize: bool = False,
    features: Any = None,
    ignore: Collection[str] = (),
) -> Diagnosis:
    """Tell whether a graph predicts these rewards, and with which settings.

    - `graph`: a Graph, for which up to `k` eigenvectors of each Laplacian are tried, or of the `laplacian`
      named. A Basis, such as one from `embed_table`, is tried as it is.
    - `rewards`: of shape (n,), in the order of `graph.ids`, with NaN where unknown.
    - `seed`: fixes which rewards are held out.
    - `minimize`: whether the best rewards are the lowest.
    - `features`: the nodes' attributes, as in `SpectralTS`, less the columns to `ignore`.

    Raises `InputError` for fewer than 20 rewards, or rewards that are all equal.

    ```python
    known = sb.read_rewards("sample.csv", graph, partial=True)
    print(sb.diagnose(basis, known).recommendation)
    ```
    """
    if not isinstance(graph, Graph | Basis):
        raise InputError(f"diagnose needs a Graph or a Basis, not a {type_name(graph)}.")
    features = NodeFeatures.of(features, graph.ids, ignore=ignore)
    if isinstance(graph, Basis):
        if laplacian not in (None, "auto", graph.laplacian):
            raise InputError(
                f"the basis is of the {graph.laplacian} Laplacian. Pass basis.graph to try another."
            )
        graph = graph.leading(min(checks.whole_number("k", k, 1), graph.k))
    return diagnose_with(partial(embed, k=k), graph, rewards, laplacian, seed, minimize, features)


def diagnose_with(
    embedder: Callable[..., Basis],
    opened: Graph | Basis,
    rewards: Any,
    laplacian: str | None,
    seed: int,
    minimize: bool = False,
    features: NodeFeatures | None = None,
) -> Diagnosis:
    """`diagnose`, where `embedder(graph, laplacian=...)` gives each basis that is needed."""
    graph, laplacian = (opened.graph, opened.laplacian) if isinstance(opened, Basis) else (opened, laplacian)
    values, known = _known(graph, rewards)
    given = values[known]
    values[known] = clip_outliers(given)
    random = np.random.default_rng(checks.whole_number("seed", seed))
    held = _HoldOut(values, random.permutation(known), checks.flag("minimize", minimize))

    default, predictions, failed = choose_laplacian(graph), {}, {}
    usual: tuple[Basis, Fit] | None = None
    names = LAPLACIANS if laplacian is None else [default if laplacian == "auto" else laplacian]
    for name in names:
        try:
            asked = "auto" if name == default else name  # as other commands ask, so that they share a cache
            basis = opened if isinstance(opened, Basis) else embedder(graph, laplacian=asked)
        except ConvergenceError as error:
            failed[name] = str(error)
            if len(failed) == len(names):
                raise
            continue
        # A table's features do most of its predicting, so fewer eigenvectors would show nothing.
        sizes = [size for size in _SIZES if size < basis.k and basis.features is None] + [basis.k]
        with progress.bar(f"Fitting ({name})", len(sizes), "fit") as bar:
            for size in sizes:
                predicted = held.predict(basis.leading(size))
                predictions[fit := held.fit(name, size, predicted)] = predicted
                bar.update()
        usual = (basis, fit) if usual is None or name == default else usual

    errors = {fit: held.errors(predicted) for fit, predicted in predictions.items()}
    # Testing the best correlation over all fits allows for having tried many.
    directions = np.array([_unit(parts) for parts in predictions.values()])
    fit_chance = _chance(lambda parts: (directions @ _unit(parts)).max(), held.actual, random)
    agreement, agreement_chance, adjacent = _agreement(graph, known, values[known], random)
    predicts = fit_chance <= _CHANCE and max(fit.r_squared for fit in errors) >= _LEAST_FIT
    helps = predicts or (agreement_chance <= _CHANCE and agreement >= _LEAST_AGREEMENT)
    if basis.features is not None:
        words = advice.on_table(helps, given)
    elif helps:
        words = advice.on_settings(errors, default, graph.n_nodes) if predicts else advice.SHORT_RANGE
    else:
        words = advice.refusal(given, adjacent, int(np.count_nonzero(np.diff(graph.adjacency.indptr)[known])))
    attributes = None
    if features is not None and usual is not None:
        attributes = _attribute_fit(held, *usual, errors[usual[1]], features.without_leaks(known, given))
        words, helps = advice.on_attributes(attributes, words, helps, given), helps or attributes.helps
    evidence = default, list(errors), fit_chance, agreement, agreement_chance
    return Diagnosis(helps, words, len(known), float(values[known].mean()), *evidence, failed, attributes)


def _known(graph: Graph, rewards: Any) -> tuple[Values, Rows]:
    values = checks.node_array("rewards", rewards, graph.ids, blanks=True)
    if values.shape != (graph.n_nodes,):
        raise InputError(
            f"rewards must have shape ({graph.n_nodes},), with NaN where unknown, not {values.shape}."
        )
    known = np.flatnonzero(~np.isnan(values))
    if len(known) < _FEWEST:
        raise InputError(
            f"a diagnosis needs the rewards of at least {_FEWEST} nodes, and there are {len(known)}."
        )
    if np.ptp(values[known]) == 0:
        raise InputError(
            f"all {len(known):,} rewards are {values[known[0]]:g}, so there is nothing to predict."
        )
    return values.copy(), known


class _HoldOut:
    """Known rewards in blocks, of which each but the first is predicted from those before it alone.

    Cross-validation would use each pair both ways round, and shuffling would then understate chance.
    """

    def __init__(self, values: Values, order: Rows, minimize: bool) -> None:
        order = order[: _MOST_TRAINED + _MOST_HELD_OUT]
        sixths = [len(order) * part // 6 for part in range(2, 6)]
        cuts = [_MOST_TRAINED] if len(order) >= 2 * _MOST_TRAINED else sixths
        self.values, self.minimize, self.blocks = values, minimize, np.split(order, cuts)
        self.actual = [values[block] for block in self.blocks[1:]]
        self._averages = np.repeat([values[order[:cut]].mean() for cut in cuts], [*map(len, self.actual)])

    def trained(self, basis: Basis, features: NodeFeatures | None) -> Iterator[tuple[ModelCore, Rows]]:
        """Each block but the first, with the model that has learned those before it."""
        core = ModelCore(basis, None, UpperBound(), minimize=self.minimize, features=features)
        for trained, tested in pairwise(self.blocks):
            core.update(trained, self.values[trained])
            yield core, tested

    def predict(self, basis: Basis, features: NodeFeatures | None = None) -> list[Values]:
        return [core.means(tested) for core, tested in self.trained(basis, features)]

    def errors(self, predictions: list[Values]) -> Values:
        actual = np.concatenate(self.actual)
        return np.square((np.concatenate(predictions) - actual) / (np.ptp(actual) or abs(actual[0]) or 1.0))

    def fit(self, laplacian: str, k: int, predictions: list[Values]) -> Fit:
        predicted, actual, baseline = np.concatenate(predictions), np.concatenate(self.actual), self._averages
        unit = np.abs(actual - baseline).max() or 1.0  # the squares of tiny rewards would underflow
        spread, missed = (np.square((actual - guess) / unit).sum() for guess in (baseline, predicted))
        ranking = np.argsort((baseline - predicted) * (-1 if self.minimize else 1), kind="stable")
        best = actual[ranking[: max(3, len(actual) // 20)]]
        return Fit(laplacian, k, float(1 - missed / spread) if spread else 0.0, float(best.mean()))


def _attribute_fit(
    held: _HoldOut, basis: Basis, usual: Fit, usual_errors: Values, features: NodeFeatures
) -> AttributeFit:
    """A column's part of R² is the covariance of its part of the predictions with the held-out rewards."""
    unit, predicted, seen, effects = np.ptp(held.values[np.concatenate(held.blocks)]), [], [], []
    for core, tested in held.trained(basis, features):
        predicted.append(core.means(tested))
        seen.append(held.values[some := tested[:_MOST_EXPLAINED]] / unit)
        effects += [features.effects(core.parts(int(row))) for row in some]
    centred = np.concatenate([part - part.mean() for part in seen])
    shares = {
        name: float(centred @ [one[name] / unit for one in effects] / (centred @ centred or 1.0))
        for name in effects[0]
    }
    columns = dict(sorted(shares.items(), key=lambda item: -item[1]))
    constant = np.full((basis.n_nodes, 1), basis.n_nodes**-0.5)
    bare = Basis(graph_of_ids(basis.ids), np.zeros(1), constant, basis.laplacian, basis.evidence)
    alone = held.fit(basis.laplacian, 0, held.predict(bare, features))
    both = held.fit(basis.laplacian, basis.k, predicted)
    helps = both.r_squared >= _LEAST_FIT and advice.beats(both, usual, usual_errors - held.errors(predicted))
    return AttributeFit(helps, usual, alone, both, columns, features.descriptions())


def _unit(parts: Sequence[Values]) -> Values:
    """The parts, each centred, joined into a vector of length 1 (or 0)."""
    joined = np.concatenate([part - part.mean() for part in parts])
    joined /= np.abs(joined).max() or 1.0
    return joined / (np.linalg.norm(joined) or 1.0)


def _chance(statistic: Callable[..., float], parts: list[Values], random: np.random.Generator) -> float:
    """A permutation test: how often the `statistic` is as high with each part shuffled."""
    observed = statistic(parts)
    shuffled = (statistic([random.permutation(part) for part in parts]) for _ in range(_SHUFFLES))
    return float(1 + sum(value >= observed - 1e-12 for value in shuffled)) / (1 + _SHUFFLES)


def _agreement(
    graph: Graph, known: Rows, values: Values, random: np.random.Generator
) -> tuple[float, float, int]:
    """The correlation, its p-value and the nodes behind it.

    A random sample holds few neighbours, so the held-out fit misses structure finer than the basis.
    """
    links = graph.adjacency[known][:, known]
    linked = random.permutation(np.flatnonzero(np.diff(links.indptr)))[:_MOST_HELD_OUT]
    if len(linked) < _FEWEST:
        return float("nan"), 1.0, len(linked)
    links = links[linked]
    totals = links.sum(axis=1)

    def correlation(parts: list[Values]) -> float:
        return float(_unit([parts[0][linked]]) @ _unit([links @ parts[0] / totals]))

    return correlation([values]), _chance(correlation, [values], random), len(linked)
