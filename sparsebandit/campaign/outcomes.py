"""The changes that a trial can go through once it exists: a reward, a correction, a failure, a withdrawal."""

import json
import math
import re
import secrets
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

from sparsebandit import checks
from sparsebandit.campaign.queries import JOINED, PENDING, STATE, User, trials_of
from sparsebandit.campaign.store.ledger import Database
from sparsebandit.campaign.transaction import Transaction
from sparsebandit.errors import InputError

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
