"""A campaign's report as one web page, for a reader who has never used the tool."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from sparsebandit import numerals
from sparsebandit.output import PathLike
from sparsebandit.plots.comparisons import spaced_steps
from sparsebandit.plots.page import Content, definitions, name_of, section, table, tag, tiles, write_page
from sparsebandit.plots.page_chart import Line, line_chart
from sparsebandit.plots.page_map import badge, graph_map

Page = Mapping[str, Any]

_HEADLINES = {
    "better": "The model's picks beat random picks",
    "worse": "The model's picks do worse than random picks",
    "unclear": "No clear difference from random picks yet",
    "trade-off": "The model's picks trade reward against cost",
    "too-early": "Not enough results to judge yet",
    "no-holdout": "There are no random picks to compare with",
}
_COUNTS = {
    "nodes": "Candidates",
    "asked": "Picks made",
    "recorded": "Results",
    "elsewhere": "Results not picked",
    "pending": "Awaiting a result",
    "failed": "Failed",
    "expired": "Expired",
}
_TERMS = {
    "Node": "One of the things that can be tried, such as a product, an account or a molecule.",
    "Graph": "The nodes, and the links between those that are related. Linked nodes often have like rewards.",
    "Trial, reward": "A trial is one try of one node, and its reward is the number that came out.",
    "Model": "The program that learns from the rewards so far, and picks the nodes to try next.",
    "Random picks": "A share of the trials, chosen by lot. They show what one would get without the model.",
    "Random play": "What picking only at random would give. It counts the nodes that the model has used up.",
    "Lift": "How far the model's average reward differs from that of random play.",
    "95% interval": "The range of values that fit the evidence. It narrows as results come in.",
}


def _figure(page: Page, value: float | None) -> str:
    """With enough digits to tell this campaign's rewards apart."""
    rewards = np.asarray(page["map"]["rewards"], dtype=np.float64)
    known = rewards[~np.isnan(rewards)]
    digits = numerals.digits_between(known.min(), known.max()) if len(known) else 4
    return numerals.number(np.nan if value is None else value, digits - 1)


def _per(page: Page) -> str:
    return "unit of cost" if page["report"].get("per") == "cost" else "pick"


def _goal(page: Page) -> str:
    return str(page["status"].get("goal") or ("result" if page["settings"] else "reward"))


def _settings(page: Page, row: Page) -> list[Element]:
    """Of a table's row, one to a line."""
    names = [name for name in page["settings"] if row[name] is not None]
    return [tag("div", name_of(name), ": ", tag("b", name_of(row[name]))) for name in names]


def _headline_figures(page: Page) -> Iterator[tuple[str, str, Content]]:
    status, report = page["status"], page["report"]
    yield "Results so far", f"{status['recorded']:,}", f"{status['pending']:,} more awaited"
    average = f"average {_goal(page)} per {_per(page)}"
    if report["model"]["mean"] is not None:
        yield "Model's picks", _figure(page, report["model"]["mean"]), average
    if report["random_play"] is not None:
        estimate, seen = _figure(page, report["random_play"]), _figure(page, report["random"]["mean"])
        if estimate == seen:
            yield "Random picks", seen, average
        else:
            remark = f"{average}; the {report['random']['recorded']:,} random picks averaged {seen}"
            yield "Random play, estimated", estimate, remark
    if page["settings"] and report["remaining"]["untried"] is not None:
        yield "Not tried", f"{report['remaining']['untried']:,}", f"of {status['nodes']:,} candidates"
    elif page["best"] and not page["settings"]:
        best = page["best"][0]
        node = tag("span", "node ", name_of(best["node"]))
        yield f"Best {_goal(page)}", _figure(page, best["observed"]), node
    if budget := status.get("budget"):
        spent = f"{numerals.number(status['spent'])} of {numerals.number(budget)}"
        yield "Budget used", f"{status['spent'] / budget:.0%}", spent


def _progress(page: Page) -> list[Content]:
    progress = page["progress"]
    stops, curves = np.asarray(progress["stops"]), np.asarray(progress["curves"])
    rewards, random = np.asarray(progress["rewards"], dtype=np.float64), np.asarray(progress["random"], bool)
    caption = f"{'Lower' if page['minimize'] else 'Higher'} is better."
    if np.isfinite(curves).any():
        lines = [Line("the model's picks", stops, *curves[:, 0].T)]
        lines += [Line("random play", stops, *curves[:, 1].T)._replace(is_reference=True)]
        caption += (
            " The shaded bands are 95% intervals: where they do not overlap, luck is an unlikely cause."
        )
        if np.isnan(curves[1]).any():
            caption += " The lines begin once there are enough results of both kinds."
    elif np.isfinite(rewards).any():
        lines, steps = [], spaced_steps(len(rewards), 200)
        unknown = np.full(len(steps), np.nan)
        for label, is_random in (("the model's picks", False), ("random picks", True)):
            counted = (random == is_random) & ~np.isnan(rewards)
            means = np.cumsum(np.where(counted, rewards, 0)) / np.where(
                counted.cumsum(), counted.cumsum(), np.nan
            )
            lines.append(Line(label, steps.astype(float), means[steps - 1], unknown, unknown, is_random))
        caption += " These are plain averages. There is not yet the evidence to draw their uncertainty."
    else:
        return [tag("p", "No pick has a result yet.")]
    return [line_chart(lines, "picks made", f"average {_goal(page)} per {_per(page)} so far", caption)]


def _best_so_far(page: Page) -> Content:
    results = np.asarray(page["map"]["rewards"], dtype=np.float64)
    if not len(results := results[~np.isnan(results)]):
        return tag("p", "There is no result yet.")
    steps, best = spaced_steps(len(results), 200), (np.minimum if page["minimize"] else np.maximum)
    unknown = np.full(len(steps), np.nan)
    line = Line("the best so far", steps.astype(float), best.accumulate(results)[steps - 1], unknown, unknown)
    caption = f"{'Lower' if page['minimize'] else 'Higher'} is better."
    return line_chart([line], "results", f"best {_goal(page)} so far", caption)


def _best(page: Page) -> list[Content]:
    if not (best := page["best"]):
        return [tag("p", "There is no result yet.")]
    goal, names = _goal(page), page["settings"]
    figures: list[Content] = [_figure(page, node["observed"]) for node in best]
    columns: dict[str, list[Content]]
    if names:
        columns = {goal: figures}
        columns |= {name: [name_of("" if row[name] is None else row[name]) for row in best] for name in names}
    else:
        nodes: list[Content] = [tag("span", badge(i), name_of(node["node"])) for i, node in enumerate(best)]
        columns = {"Node": nodes, goal[0].upper() + goal[1:]: figures}
    end = "lowest" if page["minimize"] else "highest"
    text = f"The {'settings' if names else 'nodes'} with the {end} {goal}."
    if any(node["rewards"] > 1 for node in best):
        columns["Results"] = [f"{node['rewards']:,}" for node in best]
        text += " Several results are shown as their average."
    if (ties := int(np.sum(page["map"]["rewards"] == best[0]["observed"]))) > len(best):
        text += f" These are only some: {ties:,} trials share the value {_figure(page, best[0]['observed'])}."
    columns["Trial"] = [name_of(node["trial"]) for node in best]
    if len({node.get("user") for node in best}) > 1:
        columns["User"] = [name_of(node["user"] or "") for node in best]
    return [tag("p", text), table(list(columns), zip(*columns.values(), strict=True))]


def _next(page: Page) -> list[Content]:
    if not (candidates := page["next"]):
        if page["user"] is None and page["status"]["users"] > 1:
            return [tag("p", "Each user has candidates of their own. A report for one user lists them.")]
        return [tag("p", "There is no candidate to show.")]
    known = [node for node in candidates if node["low"] is not None]
    least, most = min((n["low"] for n in known), default=0), max((n["high"] for n in known), default=0)

    def item(index: int, node: Page) -> Element:
        bar, figures = None, []
        if node["low"] is not None:
            low, mean, high = (100 * (node[k] - least) / (most - least or 1) for k in ("low", "mean", "high"))
            span = tag("i", style=f"left:{low:.1f}%;right:{100 - high:.1f}%")
            bar = tag("div.range", span, tag("b", style=f"left:{mean:.1f}%"))
            values = (_figure(page, node[key]) for key in ("mean", "low", "high"))
            figures.append("expected {}, likely {} to {}".format(*values))
        if node.get("cost") is not None:
            figures.append(f"costs {numerals.number(node['cost'])}")
        name = _settings(page, node) or [tag("b", badge(index, is_next=True), name_of(node["node"]))]
        why = tag("ul", *(tag("li", sentence) for sentence in node["why"]))
        return tag("li", tag("div", *name, bar, tag("small", "; ".join(figures))), why)

    text = (
        "The candidates that the model now rates best, and its reasons. These are predictions, not results. "
        "Its next picks may also include less certain ones, in order to learn."
    )
    if candidates[0].get("cost") is not None:
        text += " This list is ranked by expected gain per unit of cost, which favours cheap ones."
    caveat = f"There is an order, but no figures yet: {page['blank_reason']}."
    return [
        tag("p.warning", caveat) if page["blank_reason"] else None,
        tag("p", text),
        tag("ol.candidates", *(item(*pair) for pair in enumerate(candidates))),
    ]


def _remaining(page: Page) -> list[Content]:
    left = page["report"]["remaining"]
    figures: list[tuple[str, str, Content]] = []
    if left["untried"] is not None:
        figures += [("Nodes not tried", f"{left['untried']:,}", f"of {page['status']['nodes']:,}")]
    if left["estimate"] is not None:
        ends = " to ".join(numerals.number(end, 3) for end in left["interval"])
        words, total = left["lead"]
        figures += [("Their total reward", f"{words} {numerals.number(total, 3)}", f"likely {ends}")]
    if (total := page["status"]["total_reward"]) is not None:
        figures += [("Total reward so far", numerals.number(total, 3), None)]
    return [tiles(figures), tag("p", left["message"])]


def _time(stamp: str) -> str:
    return f"{datetime.fromisoformat(stamp).astimezone(UTC):%Y-%m-%d, %H:%M} UTC"


def _details(status: Page) -> list[Content]:
    facts = [(label, f"{status[key]:,}") for key, label in _COUNTS.items() if status.get(key)]
    facts += [("Users", f"{status['users']:,}")] if status["users"] > 1 else []
    times = {"created_at": "Started", "last_told": "Latest result"}
    return [
        definitions(
            [*facts, *((label, _time(status[key])) for key, label in times.items() if status.get(key))]
        )
    ]


def _verdict(report: Page) -> list[Content]:
    headline = tag("b", _HEADLINES[report["verdict"]])
    return [
        tag(f"div.verdict.{report['verdict']}", headline, tag("p", report["message"])),
        *(tag("p.warning", warning) for warning in report["warnings"]),
    ]


def _of_a_graph(page: Page) -> list[Content]:
    return [
        *_verdict(page["report"]),
        tiles(_headline_figures(page)),
        section("progress", "Progress against random picks", *_progress(page)),
        section("best", "The best nodes so far", *_best(page)),
        section("next", "What to try next, and why", *_next(page)),
        section("remaining", "What remains", *_remaining(page)),
        section("map", "Where the trials went", graph_map(page["map"], page["minimize"])),
        section("details", "The campaign in numbers", *_details(page["status"])),
        section("terms", "The words on this page", definitions(_TERMS.items())),
    ]


def _of_a_table(page: Page) -> list[Content]:
    """A lab wants the one best result, and not their sum, so that comes first."""
    report, lead = page["report"], [tag("b", "There is no result yet")]
    if best := report["best"]:
        lead = [tag("b", best["headline"]), *_settings(page, best)]
    compared = report["verdict"] != "no-holdout"
    return [
        tag("div.verdict", *lead),
        tiles(_headline_figures(page)),
        section("progress", "Progress", _best_so_far(page)),
        section("best", "The best results so far", *_best(page)),
        section("next", "What to try next, and why", *_next(page)),
        section("lift", "Against random picks", *_verdict(report), *_progress(page)) if compared else None,
        section("details", "The campaign in numbers", *_details(page["status"])),
    ]


def write_campaign_page(path: PathLike, page: Page) -> None:
    """`page` is the plain data that a campaign gathers, with all figures in the user's own sign."""
    whose: list[Content] = [] if page["user"] is None else [", for ", name_of(page["user"])]
    introduction = (
        f"This campaign searches {page['status']['nodes']:,} candidates"
        f"{'' if page['settings'] else ', called nodes,'} for those with the "
        f"{'lowest' if page['minimize'] else 'highest'} {_goal(page)}. It tries a few at a time, and a model "
        "learns from each result which ones to try next."
    )
    write_page(
        path,
        f"Campaign report: {page['title']}",
        tag("p.kind", "Campaign report"),
        tag("h1", name_of(page["title"]), *whose),
        tag("p", introduction),
        *(_of_a_table(page) if page["settings"] else _of_a_graph(page)),
    )
