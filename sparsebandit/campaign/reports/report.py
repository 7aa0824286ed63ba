"""A campaign's report: as figures, as a plot, and as a page for a reader who has never used the tool."""

import re
import warnings
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from sparsebandit.campaign import records
from sparsebandit.campaign.reports.estimates import Picks, leading_figure, remaining, summarise
from sparsebandit.campaign.transaction import Cache, Transaction
from sparsebandit.numerals import digits_between, number
from sparsebandit.output import PathLike
from sparsebandit.plots import page as pages
from sparsebandit.plots.figure import check_figure_path, figure
from sparsebandit.plots.page import Content, definitions, name_of, section, table, tag, tiles, write_page
from sparsebandit.plots.page_chart import Series, Values, chart, range_bar
from sparsebandit.plots.page_map import badge, graph_map
from sparsebandit.plots.simulations import thinned


def plot_lift(path: PathLike, picks: Values, curves: Values, title: str, per: str) -> None:
    """`curves[i, j]` is (value, low, high) after `picks[i]` picks, for j = model, random play, lift."""
    with figure(path, columns=2, sharex=True) as (means, lift):
        means.figure.suptitle(title, x=0.01, ha="left", fontsize=10, wrap=True)
        means.set(title="Mean reward so far, with 95% intervals", xlabel="picks", ylabel=f"reward per {per}")
        lift.set(title="Lift over random play, with its 95% interval", xlabel="picks")
        means.set_xlim(0, 1.02 * max(picks[-1], 1))
        if np.isnan(curves).all():
            for axes in (means, lift):
                axes.set_yticks([])
                axes.annotate("nothing to compare yet", (0.5, 0.5), xycoords=axes, ha="center", color="0.4")
            return
        lines = (means, "C0", "the model's picks"), (means, "0.35", "random play"), (lift, "C2", "lift")
        for (axes, colour, label), (value, low, high) in zip(lines, curves.transpose(1, 2, 0), strict=True):
            axes.fill_between(picks, low, high, color=colour, alpha=0.2, linewidth=0)
            axes.plot(picks, value, color=colour, label=label, marker="o", markersize=4, markevery=[-1])
        lift.axhline(0, color="black", linewidth=0.8)
        means.legend()


_LISTED = 10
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


class Page:
    """It reads the ledger when it is made, and draws in `write`, so that no transaction waits for the map."""

    def __init__(self, tx: Transaction, user: object, report: dict[str, Any], picks: Picks) -> None:
        from sparsebandit.campaign.replay import replay_of
        from sparsebandit.campaign.reports.predictions import Beliefs

        self._tx, self._report, self._picks, self._status = tx, report, picks, records.status(tx, user)
        self._user, self._left = None if user is None else records.user_name(user), report["remaining"]
        self._settings = tx.words.names if tx.words else []
        self._goal = tx.settings.goal or ("result" if tx.words else "reward")
        self._average = f"average {self._goal} per {'unit of cost' if picks.per_cost else 'pick'}"
        self._end, self._better = ("lowest", "Lower") if tx.settings.minimize else ("highest", "Higher")
        standing = f"{records.trials_of(tx.db, user)} AND {records.STANDING}"
        trials = tx.db.execute(f"SELECT node, reward FROM trials WHERE {standing} ORDER BY id").fetchall()
        rows, rewards = tx.rows([node for node, _ in trials]), np.array([trial[1] for trial in trials], float)
        self._rows, self._rewards = rows[rows >= 0], rewards[rows >= 0]
        self._results = known = self._rewards[~np.isnan(self._rewards)]
        self._digits = (digits_between(known.min(), known.max()) if len(known) else 4) - 1
        """Enough to tell this campaign's rewards apart."""
        self._best, self._next = records.best(tx, user, _LISTED), records.Predictions()
        if chooser := records.only_user(tx.db, user):
            beliefs = Beliefs(replay := replay_of(tx), chooser)
            tried, costs = np.append(self._rows, replay.known_rows(chooser)), beliefs.core.cost
            untried = np.delete(np.arange(tx.basis.n_nodes), tried)
            nodes = [
                node | {"why": beliefs.why(row, 3), "cost": None if costs is None else costs.item(row)}
                for row, node in beliefs.ranked(untried, _LISTED, per_cost=True).items()
            ]
            self._next = records.Predictions(tx.worded(nodes), beliefs.core.blank_reason())

    def write(self, path: PathLike) -> None:
        aim = (
            f"This campaign searches {self._status['nodes']:,} candidates"
            f"{'' if self._settings else ', called nodes,'} for those with the {self._end} {self._goal}. It "
            "tries a few at a time, and a model learns from each result which ones to try next."
        )
        body = self._of_a_table() if self._settings else self._of_a_graph()
        write_page(path, "Campaign report", self._tx.ledger.title, tag("p", aim), *body, user=self._user)

    def _of_a_graph(self) -> Iterator[Content]:
        yield from self._verdict()
        yield tiles(self._headline_figures())
        yield section("progress", "Progress against random picks", self._progress())
        yield section("best", "The best nodes so far", *self._best_nodes())
        yield section("next", "What to try next, and why", *self._next_nodes())
        yield section("remaining", "What remains", tiles(self._remaining()), tag("p", self._left["message"]))
        marked = ([row["node"] for row in rows] for rows in (self._best, self._next))
        drawn = graph_map(self._tx.basis, self._rows, self._rewards, self._status["minimize"], *marked)
        yield section("map", "Where the trials went", drawn)
        yield self._details()
        yield section("terms", "The words on this page", definitions(_TERMS.items()))

    def _of_a_table(self) -> Iterator[Content]:
        """A lab wants the one best result, and not their sum, so that comes first."""
        if best := self._report["best"]:
            yield tag("div.verdict", tag("b", best["headline"]), *self._settings_of(best))
        yield tiles(self._headline_figures())
        if len(self._results):
            so_far = (np.minimum if self._status["minimize"] else np.maximum).accumulate(self._results)
            labels = "results", f"best {self._goal} so far", f"{self._better} is better."
            yield section("progress", "Progress", chart([Series("", *thinned(so_far, 200))], *labels))
        yield section("best", "The best results so far", *self._best_nodes())
        yield section("next", "What to try next, and why", *self._next_nodes())
        if self._report["verdict"] != "no-holdout":
            yield section("lift", "Against random picks", *self._verdict(), self._progress())
        yield self._details()

    def _figure(self, value: float) -> str:
        return number(value, self._digits)

    def _settings_of(self, row: dict[str, Any]) -> list[Element]:
        """Of a table's row, one to a line."""
        names = [name for name in self._settings if row[name] is not None]
        return [tag("div", name_of(name), ": ", tag("b", name_of(row[name]))) for name in names]

    def _verdict(self) -> Iterator[Content]:
        kind = self._report["verdict"]
        yield tag(f"div.verdict.{kind}", tag("b", _HEADLINES[kind]), tag("p", self._report["message"]))
        yield from (tag("p.warning", warning) for warning in self._report["warnings"])

    def _headline_figures(self) -> Iterator[tuple[str, str, Content]]:
        status, report = self._status, self._report
        yield "Results so far", f"{status['recorded']:,}", f"{status['pending']:,} more awaited"
        if report["model"]["mean"] is not None:
            yield "Model's picks", self._figure(report["model"]["mean"]), self._average
        if report["random_play"] is not None:
            estimate, seen = self._figure(report["random_play"]), self._figure(report["random"]["mean"])
            if estimate == seen:
                yield "Random picks", seen, self._average
            else:
                remark = f"the {report['random']['recorded']:,} random picks averaged {seen}"
                yield "Random play, estimated", estimate, f"{self._average}; {remark}"
        if self._settings and self._left["untried"] is not None:
            yield "Not tried", f"{self._left['untried']:,}", f"of {status['nodes']:,} candidates"
        elif (best := report["best"]) and not self._settings:
            node = tag("span", "node ", name_of(best["node"]))
            yield f"Best {self._goal}", self._figure(best["observed"]), node
        if budget := status["budget"]:
            spent = status["spent"]
            yield "Budget used", f"{spent / budget:.0%}", f"{number(spent)} of {number(budget)}"

    def _progress(self) -> Content:
        (stops, curves), rewards = self._picks.curves(), self._picks.rewards
        if not np.isfinite(rewards).any():
            return tag("p", "No pick has a result yet.")
        lines, caption = [], "Bands are 95% intervals: where they do not overlap, luck is an unlikely cause."
        if np.isfinite(curves).any():
            (ours, *our_band), (theirs, *their_band), _ = curves.transpose(1, 2, 0)
            lines += [Series("the model's picks", stops, ours, "line", our_band)]
            lines += [Series("random play", stops, theirs, "guide", their_band)]
        else:
            caption = "These are plain averages. There is not yet the evidence to draw their uncertainty."
            for group, (label, kind) in enumerate([("the model's picks", "line"), ("random picks", "guide")]):
                counts = (counted := (self._picks.random == group) & ~np.isnan(rewards)).cumsum()
                means = np.where(counted, rewards, 0).cumsum() / np.where(counts, counts, np.nan)
                lines.append(Series(label, *thinned(means, 200), kind))
        return chart(lines, "picks made", f"{self._average} so far", f"{self._better} is better. {caption}")

    def _best_nodes(self) -> list[Content]:
        if not (best := self._best):
            return [tag("p", "There is no result yet.")]
        goal, figures = self._goal, [self._figure(node["observed"]) for node in best]
        nodes = [tag("span", badge(i), name_of(node["node"])) for i, node in enumerate(best)]
        columns: dict[str, Any] = {} if self._settings else {"Node": nodes}
        columns[goal if self._settings else goal[0].upper() + goal[1:]] = figures
        for name in self._settings:
            columns[name] = [name_of("" if row[name] is None else row[name]) for row in best]
        text = f"The {'settings' if self._settings else 'nodes'} with the {self._end} {goal}."
        if any(node["rewards"] > 1 for node in best):
            columns["Results"] = [f"{node['rewards']:,}" for node in best]
            text += " Several results are shown as their average."
        if (ties := np.sum(self._results == best[0]["observed"])) > len(best):
            text += f" These are only some: {ties:,} trials share the value {figures[0]}."
        columns["Trial"] = [name_of(node["trial"]) for node in best]
        if len({node["user"] for node in best}) > 1:
            columns["User"] = [name_of(node["user"] or "") for node in best]
        return [tag("p", text), table(columns)]

    def _next_nodes(self) -> list[Content]:
        if not (nodes := self._next):
            if self._user is None and self._status["users"] > 1:
                return [tag("p", "Each user has candidates of their own. A report for one user lists them.")]
            return [tag("p", "There is no candidate to show.")]
        figures, items = np.array([[node["mean"], node["low"], node["high"]] for node in nodes], float), []
        for index, (node, (mean, low, high)) in enumerate(zip(nodes, figures, strict=True)):
            bar, said = None, [] if node["cost"] is None else [f"costs {number(node['cost'])}"]
            if node["low"] is not None:
                bar = range_bar(low, high, mean, figures)
                said.insert(0, "expected {}, likely {} to {}".format(*map(self._figure, (mean, low, high))))
            name = self._settings_of(node) or [tag("b", badge(index, is_next=True), name_of(node["node"]))]
            why = tag("ul", *(tag("li", sentence) for sentence in node["why"]))
            items.append(tag("li", tag("div", *name, bar, tag("small", "; ".join(said))), why))
        text = (
            "The candidates that the model now rates best, and its reasons. These are predictions, not "
            "results. Its next picks may also include less certain ones, in order to learn."
        )
        if nodes[0]["cost"] is not None:
            text += " This list is ranked by expected gain per unit of cost, which favours cheap ones."
        caveat = tag("p.warning", f"There is an order, but no figures yet: {nodes.blank_reason}.")
        return [caveat if nodes.blank_reason else None, tag("p", text), tag("ol.candidates", *items)]

    def _remaining(self) -> Iterator[tuple[str, str, Content]]:
        left = self._left
        if left["untried"] is not None:
            yield "Nodes not tried", f"{left['untried']:,}", f"of {self._status['nodes']:,}"
        if left["estimate"] is not None:
            words, total = leading_figure(left["estimate"], *left["interval"])
            ends = " to ".join(number(end, 3) for end in left["interval"])
            yield "Their total reward", f"{words} {number(total, 3)}", f"likely {ends}"
        if (total := self._status["total_reward"]) is not None:
            yield "Total reward so far", number(total, 3), None

    def _details(self) -> Element | None:
        status, times = self._status, {"Started": "created_at", "Latest result": "last_told"}
        facts = [(label, f"{status[key]:,}") for key, label in _COUNTS.items() if status[key]]
        facts += [("Users", f"{status['users']:,}")] if status["users"] > 1 else []
        facts += [(name, f"{t[:10]}, {t[11:16]} UTC") for name, key in times.items() if (t := status[key])]
        return section("details", "The campaign in numbers", definitions(facts))


def _without_advice(part: dict[str, Any]) -> dict[str, Any]:
    """For readers who have only the page or the plot. Arguments and commands stand in backticks."""
    sentences = re.split(r"(?<=\.) ", part["message"])
    return part | {"message": " ".join(sentence for sentence in sentences if "`" not in sentence)}


def _best(tx: Transaction, user: object) -> dict[str, Any] | None:
    """The best node so far, with a sentence on it."""
    for best in records.best(tx, user, 1):
        unit = f" {tx.settings.unit or ''}".replace(" %", "%").rstrip()
        lead = f"The best {tx.settings.goal or 'reward'} so far is {number(best['observed'])}{unit}"
        where = f"with {tx.words.describe(best['node'])}" if tx.words else f"at node {best['node']}"
        trials = "the mean of {rewards:,} results" if best["rewards"] > 1 else "trial {trial}"
        return best | {"headline": lead, "message": f"{lead}, {where} ({trials.format_map(best)})."}
    return None


def make_report(cache: Cache, user: object, plot: PathLike | None, html: PathLike | None) -> dict[str, Any]:
    with cache.lock, cache.begin("read") as tx:
        for path, check_format in ((plot, check_figure_path), (html, pages.check_page_path)):
            if path is not None:
                tx.check_output(path)
                check_format(path)
        report = summarise(picks := Picks(tx, user), tx.settings)
        report["remaining"] = remaining(tx, records.only_user(tx.db, user))
        report |= {"goal": tx.settings.goal, "table": bool(tx.words), "best": _best(tx, user)}
        shown: dict[str, Any] = _without_advice(report) | {"remaining": _without_advice(report["remaining"])}
        page = None if html is None else Page(tx, user, shown, picks)
    for warning in report["warnings"]:
        warnings.warn(warning, stacklevel=3)
    if plot is not None:
        plot_lift(plot, *picks.curves(), shown["message"], report["per"])
    if page and html is not None:
        page.write(html)
    return report
