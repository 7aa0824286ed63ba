"""A campaign's report, as figures, as a plot and as a page."""

import re
import warnings
from typing import Any

from sparsebandit.campaign import queries
from sparsebandit.campaign.reports.lift import Picks, summarise
from sparsebandit.campaign.reports.page import Page
from sparsebandit.campaign.reports.remaining import remaining
from sparsebandit.campaign.transaction import Cache, Transaction
from sparsebandit.numerals import number
from sparsebandit.output import PathLike
from sparsebandit.plots.lift import plot_lift


def _without_advice(part: dict[str, Any]) -> dict[str, Any]:
    """For readers who have only the page or the plot. Arguments and commands stand in backticks."""
    sentences = re.split(r"(?<=\.) ", part["message"])
    return part | {"message": " ".join(sentence for sentence in sentences if "`" not in sentence)}


def _best(tx: Transaction, user: object) -> dict[str, Any] | None:
    """The best node so far, with a sentence on it."""
    for best in queries.best(tx, user, 1):
        unit = f" {tx.settings.unit or ''}".replace(" %", "%").rstrip()
        lead = f"The best {tx.settings.goal or 'reward'} so far is {number(best['observed'])}{unit}"
        where = f"with {tx.words.describe(best['node'])}" if tx.words else f"at node {best['node']}"
        trials = "the mean of {rewards:,} results" if best["rewards"] > 1 else "trial {trial}"
        return best | {"headline": lead, "message": f"{lead}, {where} ({trials.format_map(best)})."}
    return None


def make_report(cache: Cache, user: object, plot: PathLike | None, html: PathLike | None) -> dict[str, Any]:
    with cache.lock, cache.begin("read") as tx:
        for path in (plot, html):
            if path is not None:
                tx.check_output(path)
        report = summarise(picks := Picks(tx, user), tx.settings)
        report["remaining"] = remaining(tx, queries.only_user(tx.db, user))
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
