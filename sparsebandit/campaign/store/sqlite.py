"""A ledger in an SQLite file: transactions that wait their turn, and the file's failures in plain words.

A rollback journal is used, not WAL, so that a ledger at rest is one file that can be copied or moved.
A ledger of an older schema is migrated by its first write, in that write's transaction. Until then, readers
migrate a copy in memory, so that a read-only ledger can still be looked at.
"""

import os
import sqlite3
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sparsebandit import progress
from sparsebandit.campaign.store import migration, schema
from sparsebandit.campaign.store.ledger import LOCK_TIMEOUT_SECONDS, Database, Ledger, Mode
from sparsebandit.errors import InputError, UnavailableError
from sparsebandit.escaping import for_terminal
from sparsebandit.output import PathLike, check_writable

_APPLICATION_ID = int.from_bytes(b"SpBa")
# Without spills, readers are shut out only while a commit is written.
_PRAGMAS = ("synchronous = EXTRA", "fullfsync = ON", "cache_spill = OFF")
_KEEP_AFTER_WRITES = 16
"""Opening a connection costs a request as much as its commit, so a process that keeps writing keeps one.
Lighter use leaves no file open between calls. Nor does any on Windows, where it could not be moved."""

_CANNOT_WRITE = {
    sqlite3.SQLITE_FULL: "the disk is full. Make room",
    sqlite3.SQLITE_IOERR: "the disk failed, or is full. Check it",
    sqlite3.SQLITE_READONLY: "the file or its folder is read-only. Allow writing to both",
    sqlite3.SQLITE_CANTOPEN: "it or its journal cannot be opened. Check permissions and free space",
    sqlite3.SQLITE_BUSY: "another program keeps it locked. Close that program",
}
# SQLITE_ERROR is a missing table or column, and 0 is text that Python could not decode.
_DAMAGE = (
    0,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_MISMATCH,
)


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _close_all(idle: list[tuple[Any, sqlite3.Connection]]) -> None:
    while idle:
        idle.pop()[1].close()


class SqliteLedger(Ledger):
    path: Path

    def __init__(self, path: PathLike) -> None:
        self.name, self.path = str(path), Path(path).resolve()
        self.title, self._writes = self.path.name, 0
        self._idle: list[tuple[Any, sqlite3.Connection]] = []
        weakref.finalize(self, _close_all, self._idle)

    def _address(self, secrets: bool) -> str:
        return str(self.path)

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
    def _transaction(self, mode: Mode) -> Iterator[Database]:
        with self._begun(mode) as connection:
            if mode == "create":
                if connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise self._taken()
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                migration.create_tables(connection)
            elif self._version(connection) < schema.VERSION:
                if mode == "read":
                    with closing(sqlite3.connect(":memory:")) as copy:
                        connection.backup(copy)
                        migration.upgrade(copy)
                        yield Database(copy, datetime.now(UTC))
                    return
                migration.upgrade(connection)
            yield (db := Database(connection, datetime.now(UTC)))
            db.flush()

    @contextmanager
    def _begun(self, mode: Mode) -> Iterator[sqlite3.Connection]:
        if mode != "create" and not self.path.is_file():
            raise InputError(
                f"there is no campaign file {self.name}. Check the path, or start one with `campaign init`."
            )
        self._writes += mode != "read"
        try:
            with self._connection() as connection:
                self._retry_while_busy(connection, "BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
                yield connection
                self._retry_while_busy(connection, "COMMIT")
        except BaseException as error:
            with suppress(OSError):
                if mode == "create" and not self.path.stat().st_size:
                    self.path.unlink()
            if isinstance(error, sqlite3.DatabaseError):
                raise self._in_words(error) from error
            raise

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """After an error it is closed, which rolls back."""
        idle = self._take_idle()
        # By its path: SQLite refuses the file: address of a Windows network share.
        used = idle or sqlite3.connect(self.path, isolation_level=None, timeout=0.25, check_same_thread=False)
        try:
            for statement in () if idle else _PRAGMAS:
                self._retry_while_busy(used, f"PRAGMA {statement}")
            yield used
        except BaseException:
            used.close()
            raise
        if self._writes > _KEEP_AFTER_WRITES and not self._idle and sys.platform != "win32":
            self._idle.append((self._state(), used))
        else:
            used.close()

    def _take_idle(self) -> sqlite3.Connection | None:
        """Only if the file is untouched since: SQLite would not notice a backup put in its place."""
        with suppress(IndexError):
            state, connection = self._idle.pop()
            if state is not None and state == self._state():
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
        """SQLite's own waiting is deaf to Ctrl-C, so it gets short turns."""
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
