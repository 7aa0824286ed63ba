"""Does a graph predict these rewards? Held-out fit of the default model, and agreement of neighbours."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks, progress
from sparsebandit.advice import as_flags, type_name
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.models.adaptive.units import clip_outliers
from sparsebandit.bandit.node_features import NodeFeatures, graph_of_ids
from sparsebandit.bandit.rules import UpperBound
from sparsebandit.errors import ConvergenceError, InputError
from sparsebandit.experiment.diagnosis_advice import (
    SHORT_RANGE,
    AttributeFit,
    Fit,
    attribute_advice,
    beats,
    refusal,
    settings_advice,
    table_advice,
)
from sparsebandit.graph import Graph
from sparsebandit.graph.laplacian import LAPLACIANS, choose_laplacian
from sparsebandit.output import PathLike
from sparsebandit.plots.diagnosis import plot_fits
from sparsebandit.spectrum import Basis, embed

Floats = NDArray[np.float64]
Rows = NDArray[np.int64]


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
    failed: dict[str, str] = field(default_factory=dict)
    """The Laplacians whose eigenvectors did not converge, and why."""
    attributes: AttributeFit | None = None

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
        levels = {}
        if (found := self.attributes) is not None:
            levels = {"with attributes": found.both, "attributes alone": found.alone}
        lines = {label: (fit.r_squared, fit.top_reward) for label, fit in levels.items()}
        plot_fits(path, self.curves(), lines, self.mean_reward, as_flags(self.recommendation))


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
        basis = graph
        if laplacian not in (None, "auto", basis.laplacian):
            raise InputError(
                f"the basis is of the {basis.laplacian} Laplacian. Pass basis.graph to try another."
            )
        basis = basis.leading(min(k, basis.k))
        return diagnose_with(lambda _: basis, basis.graph, rewards, basis.laplacian, seed, minimize, features)
    return diagnose_with(
        lambda name: embed(graph, k, name), graph, rewards, laplacian, seed, minimize, features
    )


def diagnose_with(
    basis_of: Callable[[str], Basis],
    graph: Graph,
    rewards: Any,
    laplacian: str | None,
    seed: int,
    minimize: bool = False,
    features: NodeFeatures | None = None,
) -> Diagnosis:
    minimize = checks.flag("minimize", minimize)
    given, known = _known(graph, rewards)
    values = given.copy()
    values[known] = clip_outliers(given[known])
    random = np.random.default_rng(checks.whole_number("seed", seed))
    order = random.permutation(known)[: _MOST_TRAINED + _MOST_HELD_OUT]
    # Each block is predicted from those before it alone. Cross-validation would use each pair of rewards
    # both ways round, and shuffling would then understate chance.
    sixths = [len(order) * part // 6 for part in range(2, 6)]
    cuts = [_MOST_TRAINED] if len(order) >= 2 * _MOST_TRAINED else sixths
    blocks = [order[start:stop] for start, stop in pairwise([0, *cuts, len(order)])]

    default = choose_laplacian(graph)
    fits, predictions, failed = [], [], {}
    usual: tuple[Basis, Fit] | None = None
    names = LAPLACIANS if laplacian is None else [default if laplacian == "auto" else laplacian]
    for name in names:
        try:
            basis = basis_of("auto" if name == default else name)
        except ConvergenceError as error:
            failed[name] = str(error)
            if len(failed) == len(names):
                raise
            continue
        # A table's features do most of its predicting, so fewer eigenvectors would show nothing.
        sizes = [size for size in _SIZES if size < basis.k and basis.features is None] + [basis.k]
        with progress.bar(f"Fitting ({name})", len(sizes), "fit") as bar:
            for size in sizes:
                predictions.append(_held_out(basis.leading(size), blocks, values, minimize))
                fits.append(Fit(name, size, *_quality(predictions[-1], blocks, values, minimize)))
                bar.update()
        usual = (basis, fits[-1]) if usual is None or name == default else usual

    held_out = [values[block] for block in blocks[1:]]
    errors = {fit: _errors(parts, held_out) for fit, parts in zip(fits, predictions, strict=True)}
    fit_chance = _fit_chance(predictions, held_out, random)
    agreement, agreement_chance, adjacent = _agreement(graph, known, values[known], random)
    predicts = fit_chance <= _CHANCE and max(fit.r_squared for fit in fits) >= _LEAST_FIT
    agrees = agreement_chance <= _CHANCE and agreement >= _LEAST_AGREEMENT
    if basis.features is not None:
        advice = table_advice(predicts or agrees, given[known])
    elif predicts:
        advice = settings_advice(errors, default, graph.n_nodes)
    elif agrees:
        advice = SHORT_RANGE
    else:
        connected = int(np.count_nonzero(np.diff(graph.adjacency.indptr)[known]))
        advice = refusal(given[known], adjacent, connected)
    attributes = None
    if features is not None and usual is not None:
        features = features.without_leaks(known, given[known])
        attributes = _attribute_fit(*usual, errors[usual[1]], features, blocks, values, minimize)
        advice = attribute_advice(attributes, advice, predicts or agrees, given[known])
    return Diagnosis(
        predicts or agrees or (attributes is not None and attributes.helps),
        advice,
        len(known),
        float(values[known].mean()),
        default,
        fits,
        fit_chance,
        agreement,
        agreement_chance,
        failed,
        attributes,
    )


def _known(graph: Graph, rewards: Any) -> tuple[Floats, Rows]:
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
    return values, known


def _trained(
    basis: Basis, blocks: Sequence[Rows], values: Floats, minimize: bool, features: NodeFeatures | None = None
) -> Iterator[tuple[ModelCore, Rows]]:
    """Each block but the first, with the model that has learned those before it."""
    core = ModelCore(basis, None, UpperBound(), minimize=minimize, features=features)
    for trained, tested in pairwise(blocks):
        core.update(trained, values[trained])
        yield core, tested


def _held_out(*arguments: Any) -> list[Floats]:
    return [core.means(tested) for core, tested in _trained(*arguments)]


def _errors(predictions: list[Floats], actual: list[Floats]) -> Floats:
    joined = np.concatenate(actual)
    return np.square((np.concatenate(predictions) - joined) / (np.ptp(joined) or np.abs(joined).max() or 1.0))


def _attribute_fit(
    basis: Basis,
    usual: Fit,
    usual_errors: Floats,
    features: NodeFeatures,
    blocks: Sequence[Rows],
    values: Floats,
    minimize: bool,
) -> AttributeFit:
    """A column's part of R² is the covariance of its part of the predictions with the held-out rewards."""
    unit, both, seen, effects = np.ptp(values[np.concatenate(blocks)]), [], [], []
    for core, tested in _trained(basis, blocks, values, minimize, features):
        both.append(core.means(tested))
        seen.append(values[some := tested[:_MOST_EXPLAINED]] / unit)
        effects += [features.effects(core.parts(int(row))) for row in some]
    centred = np.concatenate([part - part.mean() for part in seen])
    shares = {
        name: float(centred @ [one[name] / unit for one in effects] / (centred @ centred or 1.0))
        for name in effects[0]
    }
    columns = dict(sorted(shares.items(), key=lambda item: -item[1]))

    n = basis.n_nodes
    bare = Basis(
        graph_of_ids(basis.ids), np.zeros(1), np.full((n, 1), n**-0.5), basis.laplacian, basis.evidence
    )
    alone = _held_out(bare, blocks, values, minimize, features)
    fits = [
        Fit(basis.laplacian, k, *_quality(p, blocks, values, minimize))
        for k, p in ((0, alone), (basis.k, both))
    ]
    gains = usual_errors - _errors(both, [values[block] for block in blocks[1:]])
    helps = fits[1].r_squared >= _LEAST_FIT and beats(fits[1], usual, gains)
    return AttributeFit(helps, usual, fits[0], fits[1], columns, features.descriptions())


def _quality(
    predictions: list[Floats], blocks: Sequence[Rows], values: Floats, minimize: bool
) -> tuple[float, float]:
    predicted, actual = np.concatenate(predictions), values[np.concatenate(blocks[1:])]
    averages = [values[np.concatenate(blocks[:end])].mean() for end in range(1, len(blocks))]
    baseline = np.repeat(averages, [len(block) for block in blocks[1:]])
    unit = np.abs(actual - baseline).max() or 1.0  # the squares of tiny rewards would underflow
    spread, missed = (np.square((actual - guess) / unit).sum() for guess in (baseline, predicted))
    best = np.argsort((baseline - predicted) * (-1 if minimize else 1), kind="stable")[
        : max(3, len(actual) // 20)
    ]
    return float(1 - missed / spread) if spread else 0.0, float(actual[best].mean())


def _unit(parts: Sequence[Floats]) -> Floats:
    """The parts, each centred, joined into a vector of length 1 (or 0)."""
    joined = np.concatenate([part - part.mean() for part in parts])
    joined /= np.abs(joined).max() or 1.0
    return joined / (np.linalg.norm(joined) or 1.0)


def _chance(observed: float, shuffled: Sequence[float]) -> float:
    return (1 + sum(value >= observed - 1e-12 for value in shuffled)) / (1 + len(shuffled))


def _fit_chance(predictions: list[list[Floats]], actual: list[Floats], random: np.random.Generator) -> float:
    """A permutation test of the best correlation over all fits, which allows for having tried many."""
    directions = np.array([_unit(parts) for parts in predictions])
    shuffled = [(directions @ _unit([random.permutation(a) for a in actual])).max() for _ in range(_SHUFFLES)]
    return float(_chance((directions @ _unit(actual)).max(), shuffled))


def _agreement(
    graph: Graph, known: Rows, values: Floats, random: np.random.Generator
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

    def correlation(rewards: Floats) -> float:
        return float(_unit([rewards[linked]]) @ _unit([links @ rewards / totals]))

    observed = correlation(values)
    shuffled = [correlation(random.permutation(values)) for _ in range(_SHUFFLES)]
    return observed, _chance(observed, shuffled), len(linked)
