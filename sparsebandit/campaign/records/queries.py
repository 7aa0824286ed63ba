"""What the ledger says without any model: its counts, and its rows."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sparsebandit.campaign.records.settings import Settings, find_basis
from sparsebandit.campaign.records.users import User
from sparsebandit.campaign.store import Database
from sparsebandit.errors import InputError

EXPORT_COLUMNS = (
    *("trial", "user", "node", "mean", "sd", "reward", "state", "source"),
    *("asked_at", "told_at", "expired_at", "ask_key", "tell_key", "corrections", "failed_at", "cost"),
)
PENDING = "told IS NULL AND expired_at IS NULL AND failed_at IS NULL AND ask IS NOT NULL"
STANDING = "(ask IS NOT NULL OR told IS NOT NULL OR failed_at IS NOT NULL)"
"""All trials but observations from elsewhere that were withdrawn, which count as never made."""
STATE = (
    "CASE WHEN told IS NOT NULL THEN 'recorded' WHEN failed_at IS NOT NULL THEN 'failed' "
    "WHEN ask IS NULL THEN 'withdrawn' WHEN expired_at IS NULL THEN 'pending' ELSE 'expired' END"
)


class Predictions(list[dict[str, Any]]):
    """A list of rows. Where their `mean` or `sd` is None, `blank_reason` says why."""

    def __init__(self, rows: Iterable[dict[str, Any]] = (), blank_reason: str | None = None) -> None:
        super().__init__(rows)
        self.blank_reason = blank_reason


def or_blank(value: float) -> float | None:
    return None if math.isnan(value) else value


def user_filter(user: User | None) -> str:
    """An SQL condition on trials."""
    return "TRUE" if user is None else f"trials.user = {user.id:d}"


def counts(db: Database, user: User | None) -> dict[str, Any]:
    """asked + elsewhere = pending + expired + failed + recorded."""
    columns = {
        "users": "count(DISTINCT trials.user)",
        "asked": "count(ask)",
        "pending": f"count(CASE WHEN {PENDING} THEN 1 END)",
        "expired": "count(CASE WHEN told IS NULL AND failed_at IS NULL THEN expired_at END)",
        "failed": "count(failed_at)",
        "recorded": "count(told)",
        "elsewhere": f"count(CASE WHEN {STANDING} THEN 1 END) - count(ask)",
        "random": "count(CASE WHEN source = 'random' THEN 1 END)",
        "corrected": "count(CASE WHEN trials.id IN (SELECT trial FROM corrections) THEN 1 END)",
        "withdrawn": "count(CASE WHEN trials.id IN "
        "(SELECT trial FROM events WHERE kind = 'withdrawn') THEN 1 END)",
        "spent": f"coalesce(sum(CASE WHEN {STANDING} THEN coalesce(cost, 1.0) END), 0.0)",
        "total_reward": "coalesce(sum(reward), 0.0)",
        "mean_reward": "avg(reward)",
        "oldest_pending": f"min(CASE WHEN {PENDING} THEN asked_at END)",
        "last_asked": "max(asked_at)",
        "last_told": "max(told_at)",
    }
    row = db.execute(
        f"SELECT {', '.join(columns.values())} FROM trials LEFT JOIN asks ON ask = asks.id "
        f"LEFT JOIN tells ON tell = tells.id WHERE {user_filter(user)}"
    ).fetchone()
    return dict(zip(columns, row, strict=True))


def _changes(db: Database) -> dict[int, str]:
    """What each trial had before it was corrected or withdrawn, in words."""
    changes = defaultdict(list)
    for trial, old, when, withdrawn in db.execute(
        "SELECT trial, old_reward, corrected_at, 0 FROM corrections UNION ALL "
        "SELECT trial, reward, happened_at, 1 FROM events WHERE kind = 'withdrawn' ORDER BY 3, 4, 2"
    ):
        before = "failed" if old is None else repr(old)
        changes[trial].append(f"was {before} until {'withdrawn at ' if withdrawn else ''}{when}")
    return {trial: "; ".join(words) for trial, words in changes.items()}


def export(db: Database, settings: Settings, user: User | None, pending: bool) -> list[dict[str, Any]]:
    changes = _changes(db)
    rows = db.execute(
        f"SELECT trials.id, name, node, mean, sd, reward, {STATE}, "
        "source, asked_at, told_at, expired_at, asks.key, tells.key, NULL, failed_at, cost, notes "
        "FROM trials JOIN users ON trials.user = users.id LEFT JOIN asks ON ask = asks.id "
        "LEFT JOIN tells ON tell = tells.id "
        f"WHERE {user_filter(user)} AND {PENDING if pending else 'TRUE'} ORDER BY trials.id"
    )
    noted = [(row, json.loads(notes or "{}")) for *row, notes in rows]
    blanks = dict.fromkeys(name for _, notes in noted for name in notes)
    trials = [dict(zip(EXPORT_COLUMNS, row, strict=True)) | blanks | notes for row, notes in noted]
    for trial in trials:
        trial.update(node=settings.node_id(trial["node"]), corrections=changes.get(trial["trial"]))
    return trials


def best(db: Database, settings: Settings, user: User | None, count: int) -> list[dict[str, Any]]:
    """The nodes with the best rewards, or average rewards, so far."""
    rows = db.execute(
        "SELECT node, avg(reward) AS observed, count(*) AS rewards, min(trials.id) AS first, "
        "CASE count(DISTINCT user) WHEN 1 THEN min(name) END FROM trials JOIN users ON user = users.id "
        f"WHERE told IS NOT NULL AND {user_filter(user)} GROUP BY node "
        f"ORDER BY observed {'ASC' if settings.minimize else 'DESC'}, count(*) DESC, first LIMIT ?",
        (count,),
    )
    names = ("node", "observed", "rewards", "trial", "user")
    return [dict(zip(names, (settings.node_id(node), *rest), strict=True)) for node, *rest in rows]


def status(db: Database, settings: Settings, user: User | None) -> dict[str, Any]:
    inputs = {name for (name,) in db.execute("SELECT name FROM inputs")}
    try:
        (basis, path), problem = find_basis(settings), None
    except InputError as error:
        basis, path, problem = None, settings.basis_paths[0], str(error)
    plain = ("half_life_seconds", "holdout", "seed", "created_at", "nodes", "fingerprint", "goal", "unit")
    return {
        **counts(db, user),
        **({} if settings.adds_up(basis) else {"total_reward": None}),
        **{"budget": None, "minimize": False, "half_life": None, **settings.policy},
        "pool": settings.pooled,
        **{name: name in inputs for name in ("prior_mean", "features", "cost", "history")},
        **{name: getattr(settings, name) for name in plain},
        "basis": str(path),
        "basis_problem": problem,
    }
