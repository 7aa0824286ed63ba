"""What the two stores have in common: transactions, and the way to read and write within one."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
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

    def row(self, query: str, *values: Any) -> Any:
        """The first row, or None."""
        return self.execute(query, values).fetchone()

    def column(self, query: str, *values: Any) -> list[Any]:
        return [value for (value,) in self.execute(query, values)]

    def among(self, query: str, listed: Iterable[Any], *values: Any) -> Iterator[Any]:
        """The rows of a query whose last values are a list of any length, written `IN (...)`."""
        listed = list(listed)
        for start in range(0, len(listed), _LISTED):
            part = listed[start : start + _LISTED]
            marks = ", ".join("?" * len(part))
            yield from self.execute(query.replace("...", marks), [*values, *part]).fetchall()

    def write(self, statement: str, *values: Any) -> None:
        self._queue.append((statement, values))
        if len(self._queue) >= _QUEUED:
            self.flush()

    def insert(self, table: str, **row: Any) -> int:
        """Add a row, and return its id. Writers take turns, so the next id is free."""
        if table not in self._last_ids:
            query = f"SELECT coalesce(max(id), 0) FROM {table}"
            self._last_ids[table] = self._run(query, ()).fetchone()[0]
        self._last_ids[table] = number = self._last_ids[table] + 1
        marks = ", ?" * len(row)
        self.write(f"INSERT INTO {table} (id, {', '.join(row)}) VALUES (?{marks})", number, *row.values())
        return number

    def update(self, table: str, number: int, **row: Any) -> None:
        self.write(f"UPDATE {table} SET {' = ?, '.join(row)} = ? WHERE id = ?", *row.values(), number)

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


def close_all(connections: list[Any]) -> None:
    with suppress(IndexError):  # another thread may take the last one
        while True:
            connections.pop().close()


class Ledger(ABC):
    """No two transactions share a connection at once, which makes it safe across threads and forks."""

    def __init__(self, name: str, title: str, path: Path | None = None) -> None:
        """`name` is for messages, and holds no password. `title` is for pages."""
        self.name, self.title, self.path = name, title, path
        self.basis: Path | None = None
        """Where this host keeps the basis, if it has said: the file, or its folder."""
        self.idle: list[Any] = []
        """Open connections that are in no transaction."""
        weakref.finalize(self, close_all, self.idle)

    @abstractmethod
    def transaction(self, mode: Mode) -> AbstractContextManager[Database]:
        """A reader gets one consistent view. A writer is alone among writers, and all its work is on disk
        when the block ends, or none of it. "create" writes to the empty tables of a new ledger."""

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
