"""A ledger in an SQLite file: transactions that wait their turn, and the file's failures in plain words.

A rollback journal is used, not WAL, so that a ledger at rest is one file that can be copied or moved.
A ledger of an older schema is migrated by its first write, in that write's transaction. Until then, readers
migrate a copy in memory, so that a read-only ledger can still be looked at.
"""

import json
import os
import re
import sqlite3
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandit import progress
from sparsebandit.campaign.store import schema
from sparsebandit.campaign.store.ledger import LOCK_TIMEOUT_SECONDS, Database, Ledger, Mode
from sparsebandit.errors import InputError, UnavailableError
from sparsebandit.escaping import for_terminal
from sparsebandit.output import PathLike, check_writable

_APPLICATION_ID = int.from_bytes(b"SpBa")
# Without spills, readers are shut out only while a commit is written.
_PRAGMAS = ("synchronous = EXTRA", "fullfsync = ON", "cache_spill = OFF")
_TURN = 0.25
"""SQLite's own waiting is deaf to Ctrl-C, so it gets turns of this many seconds."""
_KEEP_AFTER_WRITES = 16
"""Opening a connection costs a request as much as its commit (test_campaign_serving.py), so a process that
keeps writing keeps one. Lighter use leaves no file open, nor does any on Windows, where that would pin it."""

_CANNOT_WRITE = {
    sqlite3.SQLITE_FULL: "the disk is full. Make room",
    sqlite3.SQLITE_IOERR: "the disk failed, or is full. Check it",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only. Allow writing to both",
    sqlite3.SQLITE_CANTOPEN: "it or its journal cannot be opened. Check permissions and free space",
    sqlite3.SQLITE_BUSY: "another program keeps it locked. Close that program",
}
_DAMAGE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH)
"""The first is a missing table or column."""


def _code(error: sqlite3.Error) -> int:
    """An error without one is text that Python could not decode."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF


def _create_tables(connection: sqlite3.Connection) -> None:
    for statement in schema.STATEMENTS:  # `executescript` would commit
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {schema.VERSION}")


def _migrate(connection: sqlite3.Connection, version: int) -> None:
    """Make the tables anew and move the rows over. New columns take their defaults. It needs no basis.

    Version 1 lacked costs, failures, withdrawals, pooling and half-lives. Version 2 lacked notes and the
    goal, and kept nodes as numbers or text. PostgreSQL ledgers began with version 3.
    """
    run = connection.execute
    values = run("SELECT name, given FROM node_values").fetchall() if version == 1 else []
    for index in re.findall(r"CREATE INDEX (\w+)", "".join(schema.STATEMENTS)):
        run(f"DROP INDEX IF EXISTS {index}")
    run("DROP TRIGGER IF EXISTS corrections_void_snapshots")
    run("DROP TABLE IF EXISTS node_values")
    run("DROP TABLE IF EXISTS snapshots")
    kept = [table for table in schema.TABLES if run(f"PRAGMA table_info({table})").fetchall()]
    for table in kept:
        run(f"ALTER TABLE {table} RENAME TO old_{table}")
    _create_tables(connection)
    for table in kept:
        old, new = ({row[1] for row in run(f"PRAGMA table_info({name})")} for name in (f"old_{table}", table))
        columns = ", ".join(sorted(old & new))
        run(f"INSERT INTO {table} ({columns}) SELECT {columns} FROM old_{table}")
        run(f"DROP TABLE old_{table}")
    if version == 1:
        run("UPDATE users SET spent = (SELECT count(*) FROM trials WHERE user = users.id)")
    for name, packed in values:
        given = json.loads(zlib.decompress(packed))
        matrix = np.ascontiguousarray(np.array(given["columns"], dtype=np.float64).T)
        arrays = {
            "nodes": schema.pack_ids(given["nodes"]),
            name: matrix if name == "features" else matrix[:, 0],
        }
        run("INSERT INTO inputs VALUES (?, ?)", (name, schema.pack_arrays(arrays)))


class _Connection(sqlite3.Connection):
    file_state: tuple[int, ...] | None = None
    """When it was last used."""


class SqliteLedger(Ledger):
    path: Path

    def __init__(self, path: PathLike) -> None:
        super().__init__(str(path), Path(path).resolve().name, Path(path).resolve())
        self._writes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,), {"basis": self.basis}

    def check_new(self) -> None:
        """An empty file, which a killed creation leaves, counts as none."""
        check_writable(self.name)
        if self.path.exists() and self.path.stat().st_size and not Path(f"{self.path}-journal").exists():
            raise self._taken()

    def verify(self) -> None:
        """Read every page, so that nothing is ever written into a damaged file."""
        with self._begun("read") as connection:
            self._version(connection)
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise self.damaged(verdict.splitlines()[-1])
            if self.path.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:
                raise self.damaged("its last page is cut short")

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Database]:
        with self._begun(mode) as connection:
            if mode == "create":
                if connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise self._taken()
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                _create_tables(connection)
            elif (version := self._version(connection)) < schema.VERSION:
                if mode == "read":
                    with closing(sqlite3.connect(":memory:")) as copy:
                        connection.backup(copy)
                        _migrate(copy, version)
                        yield Database(copy, datetime.now(UTC))
                    return
                _migrate(connection, version)
            yield (db := Database(connection, datetime.now(UTC)))
            db.flush()

    @contextmanager
    def _begun(self, mode: Mode) -> Iterator[sqlite3.Connection]:
        if mode != "create" and not self.path.is_file():
            raise InputError(
                f"there is no campaign file {self.name}. Check the path, or start one with `campaign init`."
            )
        self._writes += mode != "read"
        connection = None
        try:
            if (connection := self._take_idle()) is None:
                # By its path: SQLite refuses the file: address of a Windows network share.
                connection = _Connection(self.path, _TURN, isolation_level=None, check_same_thread=False)
                for pragma in _PRAGMAS:
                    self._retry_while_busy(connection, f"PRAGMA {pragma}")
            self._retry_while_busy(connection, "BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
            yield connection
            self._retry_while_busy(connection, "COMMIT")
        except BaseException as error:
            if connection is not None:
                connection.close()  # which rolls back
            with suppress(OSError):
                if mode == "create" and not self.path.stat().st_size:
                    self.path.unlink()
            if isinstance(error, sqlite3.DatabaseError):
                raise self._in_words(error) from error
            raise
        if self._writes > _KEEP_AFTER_WRITES and not self.idle and sys.platform != "win32":
            connection.file_state = self._state()
            self.idle.append(connection)
        else:
            connection.close()

    def _take_idle(self) -> _Connection | None:
        """Only if the file is untouched since: SQLite would not notice a backup put in its place."""
        with suppress(IndexError):
            connection = self.idle.pop()
            if connection.file_state and connection.file_state == self._state():
                return connection
            connection.close()
        return None

    def _state(self) -> tuple[int, ...] | None:
        try:
            found = self.path.stat()
        except OSError:
            return None
        return os.getpid(), found.st_dev, found.st_ino, found.st_size, found.st_ctime_ns

    def _retry_while_busy(self, connection: sqlite3.Connection, statement: str) -> sqlite3.Cursor:
        start, said = time.monotonic(), False
        while True:
            try:
                return connection.execute(statement)
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - start
                if _code(error) != sqlite3.SQLITE_BUSY or waited > LOCK_TIMEOUT_SECONDS:
                    raise
                if waited > 5 and not said:
                    progress.remark(f"Waiting for another process to finish with {for_terminal(self.name)}.")
                    said = True
                time.sleep(0.005)

    def _version(self, connection: sqlite3.Connection) -> int:
        if self._retry_while_busy(connection, "PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise self._foreign()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        self._check_version(version)
        return int(version)

    def _foreign(self) -> InputError:
        return InputError(
            f"{self.name} is not a campaign file, or its start is damaged. It was left untouched. "
            "Give the file that `campaign init` made, or a backup of it."
        )

    def _in_words(self, error: sqlite3.DatabaseError) -> InputError:
        if _code(error) == sqlite3.SQLITE_NOTADB:
            return self._foreign()
        if _code(error) in _DAMAGE:
            return self.damaged(error)
        cause = _CANNOT_WRITE.get(_code(error), f"SQLite says {str(error)!r}. Remove the cause")
        return UnavailableError(
            f"cannot use {self.name}: {cause}, then run this again. All that was acknowledged before is safe."
        )
