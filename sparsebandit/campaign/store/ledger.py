"""What the two stores have in common: transactions, and the way to read and write within one."""

import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from sparsebandit.campaign.store import schema
from sparsebandit.errors import InputError

Mode = Literal["read", "write", "create"]
LOCK_TIMEOUT_SECONDS = 600.0
_QUEUED = 10_000
_LISTED = 500  # older SQLite takes at most 999 values in a statement


class Database:
    """One open transaction. Values are always bound, to `?` or `?1`, and are never part of a statement.

    Writes wait until the next read or the commit, so that a server gets them in one round trip.
    """

    def __init__(self, connection: Any, now: datetime) -> None:
        self._connection, self._now = connection, now
        self._queue: list[tuple[str, Sequence[Any]]] = []
        self._last_ids: dict[str, int] = {}

    def timestamp(self, ago: timedelta = timedelta(0)) -> str:
        """When the transaction began, by the store's clock, since those of hosts differ."""
        return (self._now - ago).astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def execute(self, query: str, values: Sequence[Any] = ()) -> Any:
        """A cursor on the rows."""
        self.flush()
        return self._run(query, values)

    def among(self, query: str, listed: Iterable[Any], values: Sequence[Any] = ()) -> Iterator[Any]:
        """The rows of a query whose last values are a list of any length, written `IN (...)`."""
        listed = list(listed)
        for start in range(0, len(listed), _LISTED):
            part = listed[start : start + _LISTED]
            marks = ", ".join("?" * len(part))
            yield from self.execute(query.replace("...", marks), [*values, *part]).fetchall()

    def write(self, statement: str, values: Sequence[Any] = ()) -> None:
        self._queue.append((statement, values))
        if len(self._queue) >= _QUEUED:
            self.flush()

    def insert(self, table: str, **row: Any) -> int:
        """Add a row, and return its id. Writers take turns, so the next id is free."""
        if table not in self._last_ids:
            query = f"SELECT coalesce(max(id), 0) FROM {table}"
            self._last_ids[table] = self._run(query, ()).fetchone()[0]
        self._last_ids[table] = number = self._last_ids[table] + 1
        statement = f"INSERT INTO {table} (id, {', '.join(row)}) VALUES (?{', ?' * len(row)})"
        self.write(statement, (number, *row.values()))
        return number

    def flush(self) -> None:
        queue, self._queue = self._queue, []
        if queue:
            runs = groupby(queue, lambda entry: entry[0])
            self._send([(statement, [values for _, values in run]) for statement, run in runs])

    def _run(self, query: str, values: Sequence[Any]) -> Any:
        return self._connection.execute(query, values)

    def _send(self, runs: list[tuple[str, list[Sequence[Any]]]]) -> None:
        for statement, rows in runs:
            self._connection.executemany(statement, rows)


class Ledger(ABC):
    """No two transactions share a connection at once, which makes it safe across threads and forks."""

    name: str
    """For messages. It holds no password."""
    title: str
    path: Path | None = None
    basis: Path | None = None
    """Where this host keeps the basis, if it has said: the file, or its folder."""

    def __reduce__(self, secrets: bool = False) -> tuple[Any, ...]:
        """Without a password, since a pickle may be stored."""
        return type(self), (self._address(secrets),), {"basis": self.basis}

    def reading(self) -> AbstractContextManager[Database]:
        """One consistent view."""
        return self._checked("read")

    def writing(self) -> AbstractContextManager[Database]:
        """Alone among writers. All of it is on disk when the block ends, or none of it."""
        return self._checked("write")

    def creating(self) -> AbstractContextManager[Database]:
        """`writing`, to the empty tables of a new ledger."""
        self.check_new()
        return self._checked("create")

    @abstractmethod
    def check_new(self) -> None:
        """Refuse a place that is taken or cannot work, before long work is spent on it."""

    def verify(self) -> None:  # noqa: B027 (a server looks after its own pages)
        """Refuse a store that is damaged."""

    def damaged(self, detail: object) -> InputError:
        salvage = ", or salvage a copy with the sqlite3 shell's .recover" if self.path else ""
        return InputError(
            f"{self.name} is damaged ({detail}). It was left untouched. Restore it from a backup{salvage}."
        )

    @abstractmethod
    def _address(self, secrets: bool) -> str:
        """From which another process can open it."""

    @abstractmethod
    def _transaction(self, mode: Mode) -> AbstractContextManager[Database]:
        """It flushes and commits if the block succeeds, and puts the store's failures in plain words."""

    @contextmanager
    def _checked(self, mode: Mode) -> Iterator[Database]:
        try:
            with self._transaction(mode) as db:
                yield db
        except (UnicodeDecodeError, zlib.error, zipfile.BadZipFile) as error:
            raise self.damaged(error) from error

    def _taken(self) -> InputError:
        return InputError(f"{self.name} already exists. Choose another name, or delete it to start again.")

    def _check_version(self, version: int) -> None:
        if version > schema.VERSION:
            raise InputError(
                f"{self.name} was written by a newer sparsebandit (schema version {version}; this one reads "
                f"up to {schema.VERSION}). It was left untouched. Upgrade sparsebandit."
            )
        if version < 1:
            raise self.damaged(f"schema version {version}")
