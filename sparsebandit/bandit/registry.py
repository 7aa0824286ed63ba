"""Every policy on a graph, by the name that the command line uses."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sparsebandit import checks
from sparsebandit.bandit import Values
from sparsebandit.bandit.baselines import BetaArms, GaussianArms, Neighbours, PageRank, RandomPlay
from sparsebandit.bandit.core import Core, check_clicks
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.policy import Policy, core_of
from sparsebandit.bandit.published import Eliminator, FlatModel, LogisticModel, PaperModel
from sparsebandit.bandit.rules import Thompson, UpperBound
from sparsebandit.bandit.side_information import check_basis
from sparsebandit.bandit.spectral import MODELS, SpectralTS, SpectralUCB, arguments_of
from sparsebandit.bandit.theory import SpectralTheory
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.spectrum import Basis

FORMULAS = {"paper-2014": 2014, "paper-2020": 2020}


class _ClickCore(ModelCore):
    needs_clicks = "a logistic policy"


def _logistic(rule: Any, basis: Basis, model: Any, **options: Any) -> Core:
    return _ClickCore(basis, LogisticModel(model if isinstance(model, PaperModel) else None), rule, **options)


def _thompson(graph: Graph, clicks: bool, **options: Any) -> Core:
    return BetaArms(graph, **options) if clicks else GaussianArms(graph, upper_bound=False, **options)


class Entry(NamedTuple):
    make: Callable[..., Any]
    """Gives a `Core`, or a whole `Policy`."""
    takes: frozenset[str]
    """The options of `make_policy` that it reads, besides `seed`, `repeat` and `minimize`."""
    needs_basis: bool = True
    formula: Callable[[SpectralTheory, int], float] | None = None


_linear = partial(ModelCore, model=FlatModel(1.0))
_COST = frozenset({"cost"})
_SEARCHING = frozenset({"exploration", "search"})
_LINEAR = _SEARCHING | {"prior_mean", "cost"}
_ELIMINATING = _SEARCHING | {"model", "prior_mean"}
_LOGISTIC = _SEARCHING | {"model", "features"}
_SPECTRAL = _LINEAR | _LOGISTIC | {"budget", "half_life"}
POLICIES = {
    "spectral-ts": Entry(SpectralTS, _SPECTRAL, formula=SpectralTheory.ts_exploration),
    "spectral-ucb": Entry(SpectralUCB, _SPECTRAL, formula=SpectralTheory.ucb_exploration),
    "spectral-eliminator": Entry(Eliminator, _ELIMINATING, formula=lambda of, _: of.eliminator_exploration()),
    "linear-ts": Entry(partial(_linear, rule=Thompson()), _LINEAR, formula=SpectralTheory.ts_exploration),
    "linear-ucb": Entry(partial(_linear, rule=UpperBound()), _LINEAR, formula=SpectralTheory.ucb_exploration),
    "logistic-ts": Entry(partial(_logistic, Thompson()), _LOGISTIC),
    "logistic-ucb": Entry(partial(_logistic, UpperBound()), _LOGISTIC),
    "thompson": Entry(_thompson, _COST | {"exploration", "clicks"}, False),
    "ucb": Entry(partial(GaussianArms, upper_bound=True), _COST | {"exploration", "horizon"}, False),
    "neighbours": Entry(Neighbours, _COST, False),
    "pagerank": Entry(PageRank, _COST, False),
    "random": Entry(RandomPlay, frozenset(), False),
}
STORABLE = [name for name, entry in POLICIES.items() if hasattr(entry.make, "save")]


def check_name(name: str) -> None:
    if not isinstance(name, str) or name not in POLICIES:
        close = get_close_matches(str(name).lower(), POLICIES, n=1)
        guess = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"unknown policy {name!r}.{guess} Choose from {', '.join(POLICIES)}.")


def check_rewards(name: str, rewards: ArrayLike) -> None:
    """Refuse, before any long work, rewards that the policy would refuse in mid-run."""
    if name.startswith("logistic-"):
        check_clicks(np.asarray(rewards, dtype=np.float64), name)


def make_policy(
    name: str,
    basis: Basis | Graph,
    *,
    seed: int = 0,
    repeat: bool = True,
    model: Any = None,
    exploration: float | str | None = None,
    search: str = "auto",
    prior_mean: ArrayLike | None = None,
    features: ArrayLike | None = None,
    clicks: bool = False,
    horizon: int | None = None,
    noise: float = 0.01,
    delta: float = 0.001,
    norm: float = 1.0,
    budget: float | None = None,
    minimize: bool = False,
    cost: ArrayLike | None = None,
    half_life: float | None = None,
) -> Policy[Core]:
    """The policy called `name`. It reads the options that apply to it, so one set can serve several.

    The names are "spectral-ts", "spectral-ucb", "spectral-eliminator", "linear-ts", "linear-ucb",
    "logistic-ts" and "logistic-ucb", and the baselines "thompson", "ucb", "neighbours", "pagerank" and
    "random", which need only a Graph. `SpectralPolicy` describes most options. Here they differ:

    - `model` may also be "adaptive" or "paper".
    - `exploration` may also be "paper-2014" or "paper-2020", for that paper's formula in `horizon`,
      `noise` (R), `delta` and `norm` (C). That implies the published model.
    - `clicks` makes "thompson" Beta-Bernoulli.
    - Every policy reads `minimize`. All read `cost` but the eliminator, the logistic pair and "random".
      Only "spectral-ts" and "spectral-ucb" read `budget` and `half_life`.

    An unknown name or a bad option raises `InputError`.

    ```python
    policy = sb.make_policy("pagerank", graph, repeat=False)
    ```
    """
    check_name(name)
    entry = POLICIES[name]
    if entry.needs_basis or not isinstance(basis, Graph):
        check_basis(basis, name)
    clicks = checks.flag("clicks", clicks)
    if horizon is not None:
        horizon = checks.whole_number("horizon", horizon, 1)
    model = MODELS[model]() if isinstance(model, str) and model in MODELS else model
    if model is not None and not hasattr(model, "start"):
        raise InputError(f"model must be adaptive or paper, AdaptiveModel() or PaperModel(), not {model!r}.")
    if isinstance(exploration, str):
        if exploration not in FORMULAS:
            raise InputError(f"exploration must be a number, {' or '.join(FORMULAS)}, not {exploration!r}.")
        paper, exploration = FORMULAS[exploration], None
        if entry.formula is not None:
            model = (model or PaperModel()) if "model" in entry.takes else FlatModel(1.0)
            theory = _theory(basis, model, horizon, noise=noise, delta=delta, norm=norm)
            exploration = entry.formula(theory, paper)
    arguments, graph = locals(), basis.graph if isinstance(basis, Basis) else basis
    taken = {key: arguments[key] for key in (*entry.takes, "seed", "repeat", "minimize")}
    made = entry.make(basis if entry.needs_basis else graph, **taken)
    return made if isinstance(made, Policy) else Policy(graph, made, name)


def from_settings(basis: Basis, settings: Mapping[str, Any], **options: Any) -> ModelCore:
    """A new core from `settings_of` a policy. `options` give the seed and the values for each node."""
    return core_of(POLICIES[settings["policy"]].make(basis, **arguments_of(settings), **options))


def _theory(basis: Any, model: Any, horizon: int | None, **settings: float) -> SpectralTheory:
    if not isinstance(model, PaperModel):
        raise InputError("the papers' exploration is for the paper model. Choose that, or give a number.")
    if horizon is None:
        raise InputError("the papers' exploration depends on the number of steps. Give a horizon.")
    theory = _FlatTheory if isinstance(model, FlatModel) else SpectralTheory
    return theory(basis, horizon, regularization=model.regularization, **settings)


class _FlatTheory(SpectralTheory):
    """The formulas with Λ = I: every eigenvalue is 0, as on a graph of k isolated nodes."""

    @property
    def _prior(self) -> Values:
        return np.ones(len(self.basis.eigenvalues))

    @property
    def _components(self) -> int:
        return len(self.basis.eigenvalues)
