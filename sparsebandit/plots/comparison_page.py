"""A comparison of policies as one web page, for a reader who has never used the tool."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sparsebandit import numerals
from sparsebandit.output import PathLike
from sparsebandit.plots.page import Content, definitions, name_of, section, table, tag, write_page
from sparsebandit.plots.page_chart import Series, chart
from sparsebandit.plots.simulations import Band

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
