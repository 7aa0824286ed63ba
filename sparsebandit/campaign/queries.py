"""What the ledger says without any model: its users, its trials and their counts.

The user without a name serves campaigns that have no others.
"""

import json
import math
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from sparsebandit.campaign.store.ledger import Database
from sparsebandit.campaign.transaction import Transaction
from sparsebandit.campaign.wording import EXPORT_COLUMNS
from sparsebandit.checks import checked_name
from sparsebandit.errors import InputError

PENDING = "told IS NULL AND expired_at IS NULL AND failed_at IS NULL AND ask IS NOT NULL"
STANDING = "(ask IS NOT NULL OR told IS NOT NULL OR failed_at IS NOT NULL)"
"""All trials but observations from elsewhere that were withdrawn, which count as never made."""
STATE = (
    "CASE WHEN told IS NOT NULL THEN 'recorded' WHEN failed_at IS NOT NULL THEN 'failed' "
    "WHEN ask IS NULL THEN 'withdrawn' WHEN expired_at IS NULL THEN 'pending' ELSE 'expired' END"
)
JOINED = (
    "trials JOIN users ON trials.user = users.id "
    "LEFT JOIN asks ON ask = asks.id LEFT JOIN tells ON tell = tells.id"
)


class Predictions(list[dict[str, Any]]):
    """A list of rows. Where their `mean` or `sd` is None, `blank_reason` says why."""

    def __init__(self, rows: Iterable[dict[str, Any]] = (), blank_reason: str | None = None) -> None:
        super().__init__(rows)
        self.blank_reason = blank_reason


def or_blank(value: float) -> float | None:
    return None if math.isnan(value) else value + 0.0


class User(NamedTuple):
    id: int
    name: str
    rewards: int = 0
    picks: int = 0
    spent: float = 0.0
    edit_stamp: int = 0


def user_name(user: object) -> str:
    return "" if user is None else checked_name("user", user)


def checked_key(key: object) -> str | None:
    text = None if key is None else checked_name("key", key)
    if text == "":  # most likely an unset shell variable, which would replay one batch for ever
        raise InputError("the key is empty. Give a name for this job, such as the date, or no key.")
    return text


def find_user(db: Database, name: str) -> User | None:
    row = db.row("SELECT id, name, rewards, picks, spent, edit_stamp FROM users WHERE name = ?", name)
    return row and User(*row)


def add_user(db: Database, name: str) -> User:
    """The user of that name, added if new."""
    if user := find_user(db, name):
        return user
    number = db.insert("users", name=name)
    if number > 1 and (not name or (number == 2 and find_user(db, ""))):
        warnings.warn(
            "this campaign now has trials both with and without a user's name. Those without "
            "count as one more user, with rewards of their own.",
            stacklevel=2,
        )
    return User(number, name)


def known_user(db: Database, name: str) -> User:
    """For looking only: a misspelt name must not pass for a user with no trials."""
    if user := find_user(db, name):
        return user
    others = list(map(repr, db.column("SELECT name FROM users ORDER BY id LIMIT 3")))
    if not others and not name:
        return User(0, name)
    problem = f"user {name!r} has no trials" if name else "this campaign's users have names"
    advice = f"Give `user=` with one such as {', '.join(others)}" if others else "Ask for picks first"
    raise InputError(f"{problem}. {'Leave out `user=`' if others == [repr('')] else advice}.")


def trials_of(db: Database, user: object) -> str:
    """An SQL condition on trials. None stands for all users."""
    return "TRUE" if user is None else f"trials.user = {known_user(db, user_name(user)).id:d}"


def only_user(db: Database, user: object) -> User | None:
    """The user who is named, or else the campaign's user, unless it has several."""
    names = db.column("SELECT name FROM users LIMIT 2") or [""] if user is None else [user_name(user)]
    return known_user(db, names[0]) if len(names) == 1 else None


_COUNTED = {
    "asked": "ask IS NOT NULL",
    "pending": PENDING,
    "expired": f"{STATE} = 'expired'",
    "failed": "failed_at IS NOT NULL",
    "recorded": "told IS NOT NULL",
    "elsewhere": f"ask IS NULL AND {STANDING}",
    "random": "source = 'random'",
    "corrected": "trials.id IN (SELECT trial FROM corrections)",
    "withdrawn": "trials.id IN (SELECT trial FROM events WHERE kind = 'withdrawn')",
}
_TOTALS = {
    "users": "count(DISTINCT trials.user)",
    **{name: f"count(CASE WHEN {condition} THEN 1 END)" for name, condition in _COUNTED.items()},
    "spent": f"coalesce(sum(CASE WHEN {STANDING} THEN coalesce(cost, 1.0) END), 0.0)",
    "total_reward": "coalesce(sum(reward), 0.0)",
    "mean_reward": "avg(reward)",
    "oldest_pending": f"min(CASE WHEN {PENDING} THEN asked_at END)",
    "last_asked": "max(asked_at)",
    "last_told": "max(told_at)",
}


def status(tx: Transaction, user: object) -> dict[str, Any]:
    totals = tx.db.row(f"SELECT {', '.join(_TOTALS.values())} FROM {JOINED} WHERE {trials_of(tx.db, user)}")
    try:
        path, problem = tx.find_basis()[1], None
    except InputError as error:
        path, problem = tx.basis_places()[0], str(error)
    plain = ("half_life_seconds", "holdout", "seed", "created_at", "nodes", "fingerprint", "goal", "unit")
    return {
        **dict(zip(_TOTALS, totals, strict=True)),
        **({} if tx.adds_up() else {"total_reward": None}),
        **{"budget": None, "minimize": False, "half_life": None, **tx.settings.policy},
        "pool": tx.settings.pooled,
        **{name: tx.has(name) for name in ("prior_mean", "features", "cost", "history")},
        **{name: getattr(tx.settings, name) for name in plain},
        "basis": str(path),
        "basis_problem": problem,
    }


def export(tx: Transaction, user: object, pending: bool) -> list[dict[str, Any]]:
    changes = defaultdict(list)
    for trial, old, when, withdrawn in tx.db.execute(
        "SELECT trial, old_reward, corrected_at, 0 FROM corrections UNION ALL "
        "SELECT trial, reward, happened_at, 1 FROM events WHERE kind = 'withdrawn' ORDER BY 3, 4, 2"
    ):
        before = "failed" if old is None else repr(old)
        changes[trial].append(f"was {before} until {'withdrawn at ' if withdrawn else ''}{when}")
    rows = tx.db.execute(
        f"SELECT trials.id, name, node, mean, sd, reward, {STATE}, source, asked_at, told_at, expired_at, "
        f"asks.key, tells.key, NULL, failed_at, cost, notes FROM {JOINED} "
        f"WHERE {trials_of(tx.db, user)} AND {PENDING if pending else 'TRUE'} ORDER BY trials.id"
    )
    noted = [(row, json.loads(notes or "{}")) for *row, notes in rows]
    blanks = dict.fromkeys(name for _, notes in noted for name in notes)
    trials = [dict(zip(EXPORT_COLUMNS, row, strict=True)) | blanks | notes for row, notes in noted]
    for trial in trials:
        trial["node"] = tx.settings.node_id(trial["node"])
        trial["corrections"] = "; ".join(changes.get(trial["trial"], ())) or None
    return tx.worded(trials)


def best(tx: Transaction, user: object, count: int) -> list[dict[str, Any]]:
    """The nodes with the best rewards, or average rewards, so far."""
    rows = tx.db.execute(
        "SELECT node, avg(reward) AS observed, count(*) AS rewards, min(trials.id) AS first, "
        "CASE count(DISTINCT user) WHEN 1 THEN min(name) END FROM trials JOIN users ON user = users.id "
        f"WHERE told IS NOT NULL AND {trials_of(tx.db, user)} GROUP BY node "
        f"ORDER BY observed {'ASC' if tx.settings.minimize else 'DESC'}, count(*) DESC, first LIMIT {count:d}"
    )
    names, node_id = ("node", "observed", "rewards", "trial", "user"), tx.settings.node_id
    return tx.worded([dict(zip(names, (node_id(node), *rest), strict=True)) for node, *rest in rows])
