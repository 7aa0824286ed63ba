"""A campaign's report, as figures, as a plot and as a page."""

import re
import warnings
from typing import Any

import numpy as np

from sparsebandit.campaign.models.cache import Cache
from sparsebandit.campaign.records import queries
from sparsebandit.campaign.records.settings import Settings, check_output, read_settings
from sparsebandit.campaign.records.table_words import TableWords
from sparsebandit.campaign.records.users import User, only_user, user_or_all
from sparsebandit.campaign.reports import lift, remaining
from sparsebandit.campaign.store import Database
from sparsebandit.errors import InputError
from sparsebandit.numerals import number
from sparsebandit.output import PathLike


def _without_advice(part: dict[str, Any]) -> dict[str, Any]:
    """For readers who have only the page or the plot. Arguments and commands stand in backticks."""
    sentences = re.split(r"(?<=\.) ", part["message"])
    return part | {"message": " ".join(sentence for sentence in sentences if "`" not in sentence)}


def _remaining(cache: Cache, db: Database, settings: Settings, user: User | None) -> dict[str, Any]:
    """The basis is opened only if the ledger alone cannot say which nodes are untried."""
    if (user := user or only_user(db)) is None:
        return remaining.unknown(" for several users at once. Choose one with `user=`.")
    if settings.basis_number == 1 and not settings.pooled:
        return remaining.remaining(db, settings, user, 0, lambda nodes: np.ones(len(nodes), dtype=bool))
    try:
        cache.basis(settings)
    except InputError as error:
        return remaining.unknown(f": {error}")
    replay = cache.replay(db, settings)
    earlier = replay.known_rows(user)
    return remaining.remaining(
        db, settings, user, len(earlier), lambda nodes: ~np.isin(replay.rows(nodes), np.append(earlier, -1))
    )


def _best(db: Database, settings: Settings, user: User | None, words: TableWords | None) -> Any:
    """The best node so far, with a sentence on it."""
    for best in queries.best(db, settings, user, 1):
        unit = f" {settings.unit or ''}".replace(" %", "%").rstrip()
        where = f"with {words.describe(best['node'])}" if words else f"at node {best['node']}"
        trials = (
            f"the mean of {best['rewards']:,} results" if best["rewards"] > 1 else f"trial {best['trial']}"
        )
        lead = f"The best {settings.goal or 'reward'} so far is {number(best['observed'])}{unit}"
        message = f"{lead}, {where} ({trials})."
        return (words.added([best])[0] if words else best) | {"headline": lead, "message": message}
    return None


def make_report(cache: Cache, name: object, plot: PathLike | None, html: PathLike | None) -> dict[str, Any]:
    ledger = cache.ledger
    for path in (plot, html):
        if path is not None:
            check_output(ledger, path)
    with cache.lock, ledger.reading() as db:
        settings, user = read_settings(ledger, db), user_or_all(db, name)
        picks = lift.read_picks(db, user, settings.minimize)
        report = lift.summarise(picks, settings)
        left, words = _remaining(cache, db, settings, user), cache.words(settings)
        report["remaining"] = left if settings.adds_up(cache.loaded) else remaining.as_average(left)
        report |= {"goal": settings.goal, "table": bool(words), "best": _best(db, settings, user, words)}
        shown: dict[str, Any] = _without_advice(report) | {"remaining": _without_advice(report["remaining"])}
        if html is not None:
            from sparsebandit.campaign.reports.page import page_data

            page = page_data(cache.replay(db, settings), ledger.title, user, shown, picks)
    for warning in report["warnings"]:
        warnings.warn(warning, stacklevel=3)
    if plot is not None:
        from sparsebandit.plots.lift import plot_lift

        plot_lift(plot, *picks.curves(), shown["message"], report["per"])
    if html is not None:
        from sparsebandit.plots.campaign_page import write_campaign_page

        write_campaign_page(html, page)
    return report
