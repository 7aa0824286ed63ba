"""The changes that a trial can go through once it exists: a reward, a correction, a failure, a withdrawal."""

import json
import secrets
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

from sparsebandit import checks
from sparsebandit.campaign.records.queries import PENDING, STATE, user_filter
from sparsebandit.campaign.records.settings import Settings
from sparsebandit.campaign.records.users import User
from sparsebandit.campaign.store import Database
from sparsebandit.campaign.store.schema import plain_node
from sparsebandit.errors import InputError
from sparsebandit.graph.ids import NodeId


class Trial(NamedTuple):
    id: int
    user: int
    name: str
    node: NodeId
    reward: float | None
    state: str
    ask: int | None


def find_trials(db: Database, numbers: Iterable[int]) -> dict[int, Trial]:
    query = (
        f"SELECT trials.id, user, name, node, reward, {STATE}, ask FROM trials JOIN users ON user = users.id "
        "WHERE trials.id IN (...)"
    )
    rows = db.among(query, (number for number in numbers if number < 2**63))
    return {row[0]: Trial(*row)._replace(node=plain_node(row[3])) for row in rows}


def no_such_trial(db: Database, number: int) -> str:
    (last,) = db.execute("SELECT coalesce(max(id), 0) FROM trials").fetchone()
    return f"there is no trial {number}: this campaign has {last:,}."


class Outcomes:
    """Writes within one transaction. `finish` brings the users' counts and the caches up to date."""

    def __init__(self, db: Database, settings: Settings, key: str | None = None, file: str = "") -> None:
        self._db, self._pooled, self._key, self._file = db, settings.pooled, key, file
        self.digest = ""
        """Of the rows being told."""
        self._reward_counts: dict[int, int] = {}
        """For each user whose rewards have changed."""
        self._edited: set[int] = set()
        self._rewritten = False
        self._gaps: dict[int, list[int]] = defaultdict(list)
        self._pool_rewards = settings.pool_rewards
        self._stored_counts: dict[int, int] = {}
        self._notes: dict[int, dict[str, str]] = defaultdict(dict)

    @cached_property
    def _now(self) -> str:
        """Never before the last tell, whatever the clock says, since rewards may fade by these times."""
        last = self._db.execute("SELECT told_at FROM tells ORDER BY id DESC LIMIT 1").fetchone()
        return max(self._db.timestamp(), last[0] if last else "")

    @cached_property
    def _tell(self) -> int:
        """Made on first use, so that a file with no news leaves the ledger as it was, byte for byte."""
        return self._db.insert("tells", digest=self.digest, key=self._key, told_at=self._now, file=self._file)

    def expect(self, users: Iterable[int]) -> None:
        """Read these users' counts of rewards, which they need before theirs can change."""
        unread = set(users) - self._stored_counts.keys()
        self._stored_counts.update(self._db.among("SELECT id, rewards FROM users WHERE id IN (...)", unread))

    def note(self, trial: int, cells: Mapping[str, str]) -> None:
        if cells:
            self._notes[trial].update(cells)

    def add_observation(self, user: int, node: NodeId, cost: float | None) -> int:
        """A trial that was made elsewhere. It is given its reward, or failed, next."""
        trial = self._db.insert("trials", user=user, node=str(node), source="elsewhere", cost=cost)
        self.charge(trial, user, 1)
        return trial

    def charge(self, trial: int, user: int, sign: int) -> None:
        """Count the trial against the user's budget, or with a `sign` of -1, no longer."""
        self._db.write(
            "UPDATE users SET spent = spent + ? * (SELECT coalesce(cost, 1) FROM trials WHERE id = ?) "
            "WHERE id = ?",
            (sign, trial, user),
        )

    def record(self, trial: int, user: int, reward: float, *, by_node: bool) -> None:
        self._reward_counts[user] = told = self._reward_count(user) + 1
        self._pool_rewards += self._pooled
        self._db.write(
            "UPDATE trials SET reward = ?, tell = ?, told = ?, by_node = ?, pool_told = ? WHERE id = ?",
            (reward, self._tell, told, int(by_node), self._pool_rewards or None, trial),
        )

    def correct(self, trial: int, user: int, old: float, new: float) -> None:
        self._db.write("UPDATE trials SET reward = ? WHERE id = ?", (new, trial))
        self._db.insert("corrections", trial=trial, old_reward=old, corrected_at=self._now)
        self._rewrite(user)

    def fail(self, trial: int, user: int) -> None:
        tell = self._tell if self.digest else None
        self._db.write("UPDATE trials SET failed_at = ?, tell = ? WHERE id = ?", (self._now, tell, trial))
        self._log(trial, "failed", None)
        self._edited.add(user)

    def withdraw(self, trial: Trial) -> None:
        """Take back a reward or a failure."""
        told, tell = self._db.execute("SELECT told, tell FROM trials WHERE id = ?", (trial.id,)).fetchone()
        self._db.write(
            "UPDATE trials SET reward = NULL, told = NULL, tell = NULL, pool_told = NULL, by_node = 0, "
            "failed_at = NULL, expired_at = NULL WHERE id = ?",
            (trial.id,),
        )
        # The same rows, told again, are now news.
        self._db.write("UPDATE tells SET digest = '' WHERE id = ?", (tell,))
        self._log(trial.id, "withdrawn", trial.reward)
        if trial.ask is None:
            self.charge(trial.id, trial.user, -1)
        if told is not None:
            self._gaps[trial.user].append(told)
        self._rewrite(trial.user)

    def finish(self) -> None:
        db = self._db
        for user, gaps in self._gaps.items():
            self._close_gaps(user, sorted(gaps))
        for counted in self._reward_counts.items():
            db.write("UPDATE users SET rewards = ?2 WHERE id = ?1", counted)
        _void_users(db, self._edited)
        for trial, text in list(db.among("SELECT id, notes FROM trials WHERE id IN (...)", self._notes)):
            if (notes := json.dumps(json.loads(text or "{}") | self._notes[trial])) != text:
                db.write("UPDATE trials SET notes = ? WHERE id = ?", (notes, trial))
        if self._pooled and self._reward_counts:
            db.write("UPDATE settings SET pool_rewards = ?", (self._pool_rewards,))
        if self._pooled and self._rewritten:
            void_models(db)

    def _reward_count(self, user: int) -> int:
        return self._reward_counts.get(user, self._stored_counts[user])

    def _rewrite(self, user: int) -> None:
        self._reward_counts[user] = self._reward_count(user)
        self._edited.add(user)
        self._rewritten = True

    def _log(self, trial: int, kind: str, reward: float | None) -> None:
        self._db.insert("events", trial=trial, kind=kind, reward=reward, happened_at=self._now)

    def _close_gaps(self, user: int, gaps: list[int]) -> None:
        """Number the user's rewards as if those at `gaps` had never come."""
        for table, column in (("trials", "told"), ("asks", "known")):
            query = f"SELECT {column}, id FROM {table} WHERE user = ? AND {column} >= ?"
            for place, number in self._db.execute(query, (user, gaps[0])).fetchall():
                moved = place - bisect_right(gaps, place)
                self._db.write(f"UPDATE {table} SET {column} = ? WHERE id = ?", (moved, number))
        self._reward_counts[user] -= len(gaps)


def _void_users(db: Database, users: Iterable[int]) -> None:
    """Have every process build these users' models afresh."""
    for user in users:
        db.write("UPDATE users SET edit_stamp = ? WHERE id = ?", (secrets.randbits(63), user))


def void_models(db: Database) -> None:
    """Have every process build every model afresh."""
    db.write("UPDATE settings SET edit_stamp = ?", (secrets.randbits(63),))
    db.write("DELETE FROM snapshots")


def _existing(db: Database, given: Any) -> list[Trial]:
    """Distinct and in order, from one number, or from numbers or rows such as `ask` returns."""
    several = isinstance(given, Iterable) and not isinstance(given, str | dict)
    listed = (row.get("trial") if isinstance(row, dict) else row for row in (given if several else [given]))
    numbers = sorted({checks.whole_number("a trial", number, 1) for number in listed})
    trials = find_trials(db, numbers)
    for number in numbers:
        if number not in trials:
            raise InputError(f"{no_such_trial(db, number)} Give a number from the trial column.")
    return [trials[number] for number in numbers]


def fail(db: Database, settings: Settings, given: Any) -> int:
    outcomes = Outcomes(db, settings)
    trials = [trial for trial in _existing(db, given) if trial.state != "failed"]
    for trial in trials:
        if trial.state == "recorded":
            raise InputError(
                f"trial {trial.id} already has the reward {trial.reward:.15g}. If that was a mistake, "
                "`withdraw` it first."
            )
        if trial.state == "withdrawn":
            outcomes.charge(trial.id, trial.user, 1)
        outcomes.fail(trial.id, trial.user)
    outcomes.finish()
    return len(trials)


def withdraw(db: Database, settings: Settings, given: Any) -> int:
    outcomes, trials = Outcomes(db, settings), _existing(db, given)
    outcomes.expect(trial.user for trial in trials)
    for trial in trials:
        if trial.state not in ("recorded", "failed"):
            raise InputError(
                f"trial {trial.id} has no reward to withdraw: it is {trial.state}. Check its number."
            )
        outcomes.withdraw(trial)
    outcomes.finish()
    return len(trials)


def expire(db: Database, user: User | None, older_than: timedelta) -> int:
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise InputError(f"older_than must be a timedelta from 0 up, not {older_than!r}.")
    cutoff = db.timestamp(min(older_than, timedelta(days=100_000)))
    due = f"{user_filter(user)} AND {PENDING} AND (SELECT asked_at FROM asks WHERE id = ask) <= ?"
    counts = dict(
        db.execute(f"SELECT user, count(*) FROM trials WHERE {due} GROUP BY user", (cutoff,)).fetchall()
    )
    _void_users(db, counts)
    db.write(f"UPDATE trials SET expired_at = ? WHERE {due}", (db.timestamp(), cutoff))
    return sum(counts.values())
