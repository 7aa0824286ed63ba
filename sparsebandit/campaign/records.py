"""The ledger's users and trials: counting and listing them, and the changes that they go through.

The user without a name serves campaigns that have no others.
"""

import json
import math
import re
import secrets
import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

from sparsebandit import checks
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


FAILED = math.inf
"""Stands for the reward of a trial that will never have one."""
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_DURATION = r"(?a)(\d{1,6}(?:\.\d*)?|\.\d+) ?(w|weeks?|d|days?|h|hours?|m|min|minutes?|s|seconds?)"


class Trial(NamedTuple):
    """The schema describes these. `key` is that of its tell."""

    user: User
    id: int
    node: str
    state: str = "withdrawn"
    reward: float | None = None
    ask: int | None = None
    known: int = 0
    tell: int | None = None
    told: int = 0
    by_node: int = 0
    key: str | None = None


def find_trials(db: Database, condition: str, listed: Iterable[Any]) -> dict[int, Trial]:
    """By their numbers. `condition` ends in `IN (...)`, which stands for `listed`."""
    columns = f"trials.id, node, {STATE}, reward, ask, known, tell, told, by_node, tells.key"
    rows = db.among(f"SELECT users.id, name, rewards, {columns} FROM {JOINED} WHERE {condition}", listed)
    return {row[3]: Trial(User(*row[:3]), *row[3:]) for row in rows}


class Outcomes:
    """Writes within one transaction. `finish` brings the users' counts up to date, and voids their models."""

    def __init__(self, tx: Transaction, **tell: Any) -> None:
        """`tell` has the digest, key and file of the rows being told, if there are any."""
        self._db, self._settings, self._tell_row = tx.db, tx.settings, tell
        self._rewards: dict[int, int] = {}
        """The count of each user whose rewards have changed."""
        self._pool_rewards = tx.settings.pool_rewards
        self._edited: set[int] = set()
        self._rewritten = False
        self._gaps: dict[int, list[int]] = defaultdict(list)
        self._notes: dict[int, dict[str, str]] = {}

    @cached_property
    def _now(self) -> str:
        """Never before the last tell, whatever the clock says, since rewards may fade by these times."""
        last = self._db.column("SELECT told_at FROM tells ORDER BY id DESC LIMIT 1")
        return max([self._db.timestamp(), *last])

    @cached_property
    def _tell(self) -> int | None:
        """Made on first use, so that a file with no news leaves the ledger as it was, byte for byte."""
        return self._db.insert("tells", told_at=self._now, **self._tell_row) if self._tell_row else None

    def note(self, trial: Trial, cells: dict[str, str]) -> None:
        if cells:
            self._notes[trial.id] = self._notes.get(trial.id, {}) | cells

    def settle(self, trial: Trial, reward: float, *, by_node: bool = False) -> None:
        """Give a reward, or `FAILED`, to a trial that has neither."""
        user = trial.user
        if trial.state == "withdrawn":
            self._charge(trial, "+")
        if reward == FAILED:
            self._db.update("trials", trial.id, failed_at=self._now, tell=self._tell)
            self._log(trial, "failed", None)
            return
        self._rewards[user.id] = told = self._rewards.get(user.id, user.rewards) + 1
        self._pool_rewards += self._settings.pooled
        places = {"told": told, "pool_told": self._pool_rewards or None}
        self._db.update("trials", trial.id, reward=reward, tell=self._tell, by_node=int(by_node), **places)

    def correct(self, trial: Trial, reward: float) -> None:
        if trial.reward is None or reward == FAILED:
            self.settle(self.withdraw(trial), reward)
            return
        self._db.update("trials", trial.id, reward=reward)
        self._db.insert("corrections", trial=trial.id, old_reward=trial.reward, corrected_at=self._now)
        self._edited.add(trial.user.id)
        self._rewritten = True

    def withdraw(self, trial: Trial) -> Trial:
        """Take back a reward or a failure, and return the trial as it then is."""
        blanks = dict.fromkeys(("reward", "told", "tell", "pool_told", "failed_at", "expired_at"))
        self._db.update("trials", trial.id, by_node=0, **blanks)
        self._db.update("tells", trial.tell or 0, digest="")  # the same rows, told again, are now news
        self._log(trial, "withdrawn", trial.reward)
        if trial.ask is None:
            self._charge(trial, "-")
        if trial.told:
            self._gaps[trial.user.id].append(trial.told)
            self._rewards.setdefault(trial.user.id, trial.user.rewards)
        self._rewritten = True
        return trial._replace(state="pending" if trial.ask else "withdrawn")

    def finish(self) -> None:
        db = self._db
        for user, gaps in self._gaps.items():
            self._close_gaps(user, sorted(gaps))
        for user, count in self._rewards.items():
            db.update("users", user, rewards=count)
        _void_users(db, self._edited)
        for trial, text in list(db.among("SELECT id, notes FROM trials WHERE id IN (...)", self._notes)):
            if (notes := json.dumps(json.loads(text or "{}") | self._notes[trial])) != text:
                db.update("trials", trial, notes=notes)
        if self._pool_rewards > self._settings.pool_rewards:
            db.write("UPDATE settings SET pool_rewards = ?", self._pool_rewards)
        if self._settings.pooled and self._rewritten:
            void_models(db)

    def _log(self, trial: Trial, kind: str, reward: float | None) -> None:
        self._db.insert("events", trial=trial.id, kind=kind, reward=reward, happened_at=self._now)
        self._edited.add(trial.user.id)

    def _charge(self, trial: Trial, sign: str) -> None:
        """Count a trial from elsewhere against its user's budget, or no longer."""
        cost = "(SELECT coalesce(cost, 1) FROM trials WHERE id = ?)"
        self._db.write(f"UPDATE users SET spent = spent {sign} {cost} WHERE id = ?", trial.id, trial.user.id)

    def _close_gaps(self, user: int, gaps: list[int]) -> None:
        """Number the user's rewards as if those at `gaps` had never come."""
        for table, column in (("trials", "told"), ("asks", "known")):
            query = f"SELECT {column}, id FROM {table} WHERE user = ? AND {column} >= ?"
            for place, number in self._db.execute(query, (user, gaps[0])).fetchall():
                self._db.update(table, number, **{column: place - bisect_right(gaps, place)})
        self._rewards[user] -= len(gaps)


def _void_users(db: Database, users: Iterable[int]) -> None:
    """Have every process build these users' models afresh."""
    for user in users:
        db.update("users", user, edit_stamp=secrets.randbits(63))


def void_models(db: Database) -> None:
    """Have every process build every model afresh."""
    db.write("UPDATE settings SET edit_stamp = ?", secrets.randbits(63))
    db.write("DELETE FROM snapshots")


def _existing(tx: Transaction, given: Any) -> list[Trial]:
    """Distinct and in order, from one number, or from numbers or rows such as `ask` returns."""
    several = isinstance(given, Iterable) and not isinstance(given, str | dict)
    listed = (row.get("trial") if isinstance(row, dict) else row for row in (given if several else [given]))
    numbers = {checks.whole_number("a trial", number, 1) for number in listed}
    trials = find_trials(tx.db, "trials.id IN (...)", numbers)
    if absent := numbers - trials.keys():
        raise InputError(f"{tx.no_such_trial(min(absent))} Give a number from the trial column.")
    return [trials[number] for number in sorted(numbers)]


def fail(tx: Transaction, given: Any) -> int:
    outcomes, trials = Outcomes(tx), [trial for trial in _existing(tx, given) if trial.state != "failed"]
    for trial in trials:
        if trial.state == "recorded":
            raise InputError(
                f"trial {trial.id} already has the reward {trial.reward:.15g}. If that was a mistake, "
                "`withdraw` it first."
            )
        outcomes.settle(trial, FAILED)
    outcomes.finish()
    return len(trials)


def withdraw(tx: Transaction, given: Any) -> int:
    outcomes, trials = Outcomes(tx), _existing(tx, given)
    for trial in trials:
        if trial.state not in ("recorded", "failed"):
            raise InputError(
                f"trial {trial.id} has no reward to withdraw: it is {trial.state}. Check its number."
            )
        outcomes.withdraw(trial)
    outcomes.finish()
    return len(trials)


def parse_duration(text: str) -> timedelta | None:
    """None unless `text` is a number and a unit, such as 30d. A bare m is refused: it may mean months."""
    match = re.fullmatch(_DURATION, text.strip().lower())
    if match and match[2] == "m":
        raise InputError(
            f"{text!r} could be minutes or months. Write {match[1]}min for minutes, or give months in days, "
            f"as {30 * float(match[1]):g}d."
        )
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2][0]]) if match else None


def expire(db: Database, user: object, given: timedelta | str) -> int:
    age: Any = given
    if isinstance(given, str) and (age := parse_duration(given)) is None:
        age = parse_duration(f"{given.strip()}d")
    if not isinstance(age, timedelta) or age < timedelta(0):
        raise InputError(f"{given!r} is not an age. Give `older_than=` a time such as 7d, 12h, 30min or 2w.")
    cutoff = db.timestamp(min(age, timedelta(days=100_000)))
    due = f"{trials_of(db, user)} AND {PENDING} AND (SELECT asked_at FROM asks WHERE id = ask) <= ?"
    owners = db.column(f"SELECT user FROM trials WHERE {due}", cutoff)
    _void_users(db, set(owners))
    db.write(f"UPDATE trials SET expired_at = ? WHERE {due}", db.timestamp(), cutoff)
    return len(owners)
