"""The words of a diagnosis: which settings to use, or why there is no verdict."""

from dataclasses import dataclass

import numpy as np

from sparsebandit.bandit import Values
from sparsebandit.escaping import shown

_ENOUGH = 200  # rewards, to trust a "no"
_ENOUGH_HITS = 20  # rewards other than the commonest, to trust a "no"
_ENOUGH_ADJACENT = 100  # nodes with a known neighbour, to trust a "no" at short range
_CLEAR_GAIN = 3.0  # standard errors; the best of many fits often leads by two through chance
_TRY_ATTRIBUTES = " Try another graph, or node attributes (`features=`)."
SHORT_RANGE = (
    "This graph helps, at short range: neighbours agree, but these eigenvectors predict little. "
    "The default model learns that and follows neighbours. A larger `k=` may add to it."
)


@dataclass(frozen=True)
class Fit:
    laplacian: str
    k: int
    r_squared: float
    """The share of held-out variance explained, beyond predicting the average."""
    top_reward: float
    """The mean reward of the held-out nodes predicted to be in the best 5%."""


@dataclass(frozen=True)
class AttributeFit:
    helps: bool
    """Whether the attributes add to what the graph gives."""
    graph: Fit
    alone: Fit
    """Of the attributes, as if there were no edges."""
    both: Fit
    columns: dict[str, float]
    """Each attribute's part of the R² of `both`, most first."""
    descriptions: dict[str, str]
    """How each column was read."""

    def leading(self) -> dict[str, float]:
        """The few columns that matter."""
        least = max(0.005, 0.05 * max(self.columns.values(), default=0))
        return {name: worth for name, worth in list(self.columns.items())[:8] if worth >= least}


def _too_few(rewards: Values, subject: str) -> str | None:
    unusual = len(rewards) - int(np.unique(rewards, return_counts=True)[1].max())
    if len(rewards) < _ENOUGH:
        return (
            f"No sign yet that {subject}, but {len(rewards)} rewards are few. "
            f"Try again with {_ENOUGH} or more."
        )
    if unusual < _ENOUGH_HITS:
        return (
            f"No sign yet that {subject}, but all rewards but {unusual} are equal, and that is few. "
            f"Try again with {_ENOUGH_HITS} or more hits."
        )
    return None


def on_table(helps: bool, rewards: Values) -> str:
    if helps:
        return "These columns help: they predict results that were held out."
    return _too_few(rewards, "these columns help") or (
        "These columns do not help: they predict these results too little to be of use. "
        "Expect no more than random play finds. Add columns that describe the rows better."
    )


def refusal(rewards: Values, adjacent: int, connected: int) -> str:
    """Of the nodes with rewards, `connected` have any neighbour and `adjacent` have one with a reward."""
    if too_few := _too_few(rewards, "this graph helps"):
        return too_few
    if adjacent < min(_ENOUGH_ADJACENT, connected):
        return (
            "This graph does not help at long range, and too few of these nodes are adjacent to tell whether "
            f"it does at short range. Add the rewards of {_ENOUGH_ADJACENT} of their neighbours."
        )
    return (
        "This graph does not help: it predicts these rewards too little to be of use. "
        f"Expect no more than random play finds.{_TRY_ATTRIBUTES}"
    )


def on_attributes(fit: AttributeFit, of_graph: str, graph_helps: bool, rewards: Values) -> str:
    """Beside the advice `of_graph` alone."""
    of_graph = of_graph.removesuffix(_TRY_ATTRIBUTES)
    if not fit.helps:
        too_few = _too_few(rewards, "the attributes add to the graph")
        return f"{of_graph} {too_few or 'The attributes add little or nothing.'}"
    leading = ", ".join(map(shown, list(fit.leading())[:3]))
    verdict = f"The attributes help{f', above all {leading}' * (len(fit.columns) > 1 and bool(leading))}."
    return f"{of_graph if graph_helps else 'The graph alone shows no sign of helping.'} {verdict}"


def beats(fit: Fit, usual: Fit, gains: Values) -> bool:
    """By enough to matter, and by more than chance. `gains` are the falls in the held-out squared errors."""
    large = fit.r_squared >= usual.r_squared + max(0.02, 0.1 * min(usual.r_squared, 1 - usual.r_squared))
    return large and bool(gains.mean() > _CLEAR_GAIN * gains.std() / np.sqrt(len(gains)))


def _winner(fits: list[Fit], usual: Fit, errors: dict[Fit, Values]) -> Fit:
    better = [fit for fit in fits if beats(fit, usual, errors[usual] - errors[fit])]
    return max(better, key=lambda fit: fit.r_squared, default=usual)


def on_settings(errors: dict[Fit, Values], default: str, n_nodes: int) -> str:
    """`errors` holds each fit's squared errors on the held-out nodes."""
    fits, default_k = list(errors), min(100, n_nodes)
    tried = {fit.laplacian for fit in fits}
    # The nearest to the defaults that was tried.
    usual = max(fits, key=lambda fit: (fit.laplacian == default, -abs(fit.k - default_k)))
    # Another Laplacian must beat the usual one at its best k, or a gain from k would carry it along.
    best = _winner([fit for fit in fits if fit.laplacian == usual.laplacian], usual, errors)
    best = _winner([fit for fit in fits if fit.laplacian != usual.laplacian], best, errors)
    if best is not usual:
        choice = f"Use {'' if best.laplacian == default else f'`laplacian={best.laplacian!r}` '}`k={best.k}`."
    elif default not in tried:
        choice = f"It does so with `laplacian={usual.laplacian!r}` `k={usual.k}`."
    elif usual.k < default_k:
        choice = f"Keep the default Laplacian. No k above {usual.k} was tried."
    else:
        choice = "Keep the defaults."
    if default not in tried:
        choice += f" The default Laplacian, {default}, was not compared."
    curve = [fit for fit in fits if fit.laplacian == best.laplacian]
    rising = len(curve) > 1 and best is curve[-1] and best.r_squared > 1.1 * curve[-2].r_squared + 0.01
    if rising and best.k < n_nodes:
        choice += " The fit still rises with k, so a larger `k=` may do better."
    return f"This graph helps. {choice}"
