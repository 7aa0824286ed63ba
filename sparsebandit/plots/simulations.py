"""Simulations drawn: curves and bars with their intervals, one run, its map, and a comparison's web page."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsebandit import numerals
from sparsebandit.escaping import for_plot
from sparsebandit.output import PathLike
from sparsebandit.plots.figure import figure
from sparsebandit.plots.page import Content, definitions, name_of, section, table, tag, write_page
from sparsebandit.plots.page_chart import Series, chart

Band = tuple[Any, Any]
"""Means, and the half-widths of their intervals (NaN where there is none)."""
Values = NDArray[np.float64]
_MOST_NAMES_INSIDE = 7


def spaced_steps(steps: int, most: int) -> NDArray[np.int64]:
    """Evenly spaced steps, counted from 1, at which to keep or draw a long curve."""
    return np.unique(np.linspace(1, steps, most).round().astype(np.int64))


def thinned(values: Values, most: int = 2000) -> tuple[Values, Values]:
    steps = spaced_steps(len(values), most)
    return steps.astype(float), values[steps - 1]


def draw_curves(axes: Any, x: ArrayLike, curves: Mapping[str, Band], **style: Any) -> None:
    lines = []
    for place, band in enumerate(curves.values()):
        mean, margin = map(np.asarray, band)
        dashes = ["-", "--", ":"][place // 10 % 3]
        lines += axes.plot(x, mean, color=f"C{place}", linestyle=dashes, **style)
        axes.fill_between(x, mean - margin, mean + margin, color=f"C{place}", alpha=0.18, linewidth=0)
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(curves) > _MOST_NAMES_INSIDE else {}
    # Given explicitly, since Matplotlib would skip a label that starts with an underscore.
    axes.legend(lines, [for_plot(name) for name in curves], **beside)


def draw_bars(axes: Any, bars: Mapping[str, tuple[float, float]]) -> None:
    """One horizontal bar a policy, in the colours of `draw_curves`."""
    means, margins = np.array(list(bars.values())).T
    places, colours = range(len(bars)), [f"C{place}" for place in range(len(bars))]
    drawn = axes.barh(places, means, xerr=np.nan_to_num(margins), color=colours, height=0.6)
    axes.bar_label(drawn, [f"{float(f'{mean:.3g}'):,g}" for mean in means], padding=3)
    axes.set_yticks(places, [for_plot(name) for name in bars])
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlim(left=0)
    axes.grid(axis="y", visible=False)


def plot_run(
    path: PathLike, title: str, rewards: Values, means: Values, random: Values, best: Values, sign: int = 1
) -> None:
    """Each step's reward, its mean, and what random and perfect play expect. `sign` is -1 to minimise."""
    window, totals = max(1, len(rewards) // 20), np.append(0, np.cumsum(rewards))
    ends = np.arange(1, len(rewards) + 1)
    starts = np.maximum(ends - window, 0)
    recent = (totals[ends] - totals[starts]) / (ends - starts)
    baseline = {"linestyle": "--", "color": "0.4", "linewidth": 1, "label": "random play"}
    with figure(path, columns=2) as (left, right):
        left.plot(*thinned(rewards), ".", color="C0", alpha=0.25, markersize=3, markeredgewidth=0)
        left.plot(*thinned(recent), label=f"mean of the last {window:,}")
        left.plot(*thinned(best), ":", color="C2", label="best possible")
        left.plot(*thinned(random), **baseline)
        left.set(xlabel="step", ylabel="reward" + " (lower is better)" * (sign < 0), title=for_plot(title))
        left.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3, columnspacing=1)
        right.plot(*thinned(sign * np.cumsum(best - means)), label="this run")
        right.plot(*thinned(sign * np.cumsum(best - random)), **baseline)
        right.set(xlabel="step", ylabel="cumulative regret")
        right.legend(loc="upper left")


def plot_map(
    path: PathLike,
    title: str,
    credit: str,
    coordinates: Values,
    played: NDArray[np.int64],
    names: dict[int, str],
) -> None:
    """`coordinates` (n, 2) are latitudes and longitudes. `played` are rows, and `names` labels some."""
    latitude, longitude = coordinates.T
    with figure(path, size=(11, 4.4)) as axes:
        axes.plot(longitude, latitude, ",", color="0.8", rasterized=True)
        dots = axes.scatter(
            longitude[played], latitude[played], c=np.arange(1, len(played) + 1), s=9, linewidths=0, zorder=3
        )
        taken: list[complex] = []
        for row, name in names.items():
            spot = complex(longitude[row] / 25, latitude[row] / 5)  # in units of a label's size
            if all(abs(spot - other) > 1 for other in taken):
                taken.append(spot)
                where = (longitude[row], latitude[row])
                axes.plot(*where, "o", color="C3", markerfacecolor="none", zorder=4)
                axes.annotate(for_plot(name), where, xytext=(5, 3), textcoords="offset points", zorder=5)
        axes.set(xlim=(-182, 182), ylim=(-58, 81), aspect="equal", title=for_plot(title))
        axes.set_axis_off()
        axes.text(0, 0, for_plot(credit), transform=axes.transAxes, color="0.4", fontsize=7, va="top")
        axes.figure.colorbar(dots, label="step", shrink=0.6, pad=0.01, aspect=30)


Summary = Mapping[str, tuple[float, float]]
"""Each policy's mean, and the half-width of its interval."""
Lead = tuple[str, float, float]
"""A measure, the best policy's mean lead in it over the second on paired runs, and that lead's margin."""

_HEADINGS = {
    "score": "score",
    "total_reward": "total reward",
    "best_found": "best found",
    "total_cost": "total cost",
    "regret": "regret",
    "seconds_per_step": "ms a step",
}
_INTRODUCTION = (
    "Each policy is a way to choose which candidate, or node, to try next. In this simulation every node's "
    "reward is known beforehand but hidden from the policies, and they all meet the same luck."
)
_TERMS = {
    "Step, run": "A step is one try of one node. A run is one policy's play from the start to the last step.",
    "Score": "0 is what picking at random gets, and 1 is what picking with full knowledge gets.",
    "Best found": "The best reward among the nodes that a run tried.",
    "Regret": "How much reward was missed beside picking with full knowledge. Less is better.",
    "±": "Half the width of the mean's 95% interval. It narrows with more runs.",
}


def _verdict(ranked: Sequence[str], lead: Lead | None) -> Content:
    if lead is None:
        advice = tag("p", "Add a second policy to compare it with.")
        return tag("div.verdict", tag("b", "Only ", name_of(ranked[0]), " was played"), advice)
    (measure, gap, margin), (first, second) = lead, ranked[:2]
    ahead = f"by {numerals.with_margin(gap, margin, 3)} in {measure}"
    if gap > margin:
        text = tag("p", f"It leads {second} {ahead}, more than luck explains.")
        return tag("div.verdict.better", tag("b", name_of(first), " did best"), text)
    headline = tag("b", "No clear winner between ", name_of(first), " and ", name_of(second))
    luck = "luck could explain that" if math.isfinite(margin) else "one run cannot show whether that is luck"
    return tag("div.verdict", headline, tag("p", f"The first leads {ahead}, and {luck}."))


def _figures(measure: str, mean: float, margin: float) -> tuple[str, str]:
    """A mean and its margin in words. The margin is empty where it is unknown or of no interest."""
    if measure == "seconds_per_step":
        return numerals.number(1000 * mean, 2), ""
    value, error = numerals.score(mean), numerals.score(margin)
    if measure != "score":
        value, error = numerals.number(mean), numerals.number(margin, 2)
    return value, f"± {error}" if math.isfinite(margin) else ""


def table_of(measures: Mapping[str, Summary]) -> tuple[list[str], dict[str, list[tuple[str, str]]]]:
    """The headings, and each policy's figures. A best find that all share, as with hits, is left out."""
    dull = len({mean for mean, _ in measures["best_found"].values()}) < 2
    shown = [name for name in _HEADINGS if name in measures and not (dull and name == "best_found")]
    rows = {
        policy: [_figures(name, *measures[name][policy]) for name in shown] for policy in measures["score"]
    }
    return ["policy", *(_HEADINGS[name] for name in shown)], rows


def write_comparison_page(
    path: PathLike,
    title: str,
    setup: Sequence[tuple[str, str]],
    ranked: Sequence[str],
    measures: Mapping[str, Summary],
    lead: Lead | None,
    unit: str,
    points: Any,
    curves: Mapping[str, Band],
) -> None:
    """`ranked` are the policies, best first. `curves` hold the regret at `points`, which count `unit`."""
    (first, *headings), rows = table_of(measures)
    columns = {first: [name_of(policy) for policy in ranked]}
    for heading, *figures in zip(headings, *(rows[policy] for policy in ranked), strict=True):
        columns[heading] = [tag("span", value, tag("small", margin)) for value, margin in figures]
    lines = [
        Series(policy, points, mean, "guide" if policy == "random" else "line", (mean - half, mean + half))
        for policy, (mean, half) in curves.items()
    ]
    caption = "Lower is better. A line flattens once its policy finds good nodes. Bands are 95% intervals."
    body = (
        _verdict(ranked, lead),
        section("results", "Results, best first", table(columns)),
        section("progress", "Reward missed over the runs", chart(lines, unit, "regret so far", caption)),
        section("details", "What was simulated", definitions(setup)),
        section("terms", "The words on this page", definitions(_TERMS.items())),
    )
    write_page(path, "Comparison of policies", title, tag("p", _INTRODUCTION), *body)
