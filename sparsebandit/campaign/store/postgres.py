"""A ledger on a PostgreSQL server, in a schema of its own.

Writers take turns under a lock on one table, which the server releases when a client dies. So all hosts see
one order of trials, as they would in one SQLite file. Every setting is local to its transaction.
"""

import hashlib
import os
import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from multiprocessing.reduction import ForkingPickler
from typing import Any
from urllib.parse import quote, unquote, urlencode

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from sparsebandit.campaign.store import schema
from sparsebandit.campaign.store.ledger import LOCK_TIMEOUT_SECONDS, Database, Ledger, Mode, close_all
from sparsebandit.errors import InputError, UnavailableError

Connection = psycopg.Connection[Any]

# A stray @, / or ? in a password would pass a part of it off as the host or the database, which are shown.
_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://((?:[^@/?]*@)?[^@?]*)(?:\?([^@]*))?", re.IGNORECASE)
_SECRET = re.compile(r"password|secret|scram_")
_TYPES = {"INTEGER": "bigint", "REAL": "float8", "BLOB": "bytea", "TEXT": 'text COLLATE "C"'}
# Each side gives up on a silent peer after about 30 seconds, and not after the system's two hours.
_KEEPALIVES = {"keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 3}
_SILENCE_MS = 30_000
_CONNECT_SECONDS = 10


def parse_url(url: str) -> tuple[dict[str, Any], str]:
    """libpq's options, and the campaign's name. No error quotes the URL, since it may hold a password."""
    options, names = None, []
    if match := _URL.fullmatch(url.strip()):
        pairs = [pair for pair in (match[2] or "").split("&") if pair]
        names = [unquote(pair.partition("=")[2]) for pair in pairs if pair.startswith("campaign=")]
        others = "&".join(pair for pair in pairs if not pair.startswith("campaign="))
        with suppress(psycopg.Error, UnicodeError):
            options = conninfo_to_dict(f"postgresql://{match[1]}?{others}")
    if options is None or not re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
        raise InputError(
            "the campaign's URL is malformed, or has an option that libpq does not know. It is not shown, in "
            "case it holds a password. Write it as postgresql://USER@HOST:PORT/DATABASE?campaign=NAME. "
            "Within a part, write @ as %40, / as %2F, ? as %3F, & as %26 and % as %25, or set PGPASSWORD."
        )
    if len(names) != 1 or not names[0].strip() or not names[0].isprintable():
        raise InputError(
            "the URL must have ?campaign=NAME exactly once, since a database holds many campaigns. In a "
            "shell, put the URL in quotes."
        )
    return options, names[0]


def _schema_name(campaign: str) -> str:
    """Only small letters, digits and _ reach SQL. A name that has more gets a digest, to keep it distinct."""
    plain = re.sub(r"[^a-z0-9_]", "_", campaign.lower())[:32]
    digest = "" if plain == campaign else f"_{hashlib.sha256(campaign.encode()).hexdigest()[:16]}"
    return f"sparsebandit_{plain}{digest}"


@lru_cache(maxsize=1024)
def _translated(statement: str) -> str:
    """From SQLite's spelling: the marks for values, the types, and a column whose name is reserved."""
    places = count(1)
    statement = re.sub(r"\?(\d*)", lambda mark: f"${mark[1] or next(places)}", statement)
    statement = re.sub(r"\buser\b", '"user"', statement)
    return re.sub(r"\w+", lambda word: _TYPES.get(word[0], word[0]), statement)


class _Database(Database):
    def _run(self, query: str, values: Sequence[Any]) -> Any:
        # In binary, so that no setting of the server can round a number.
        return self._connection.execute(_translated(query), values, binary=True)

    def _send(self, runs: list[tuple[str, list[Sequence[Any]]]]) -> None:
        cursor = self._connection.cursor()
        with self._connection.pipeline():
            for statement, rows in runs:
                cursor.executemany(_translated(statement), rows)


class PostgresLedger(Ledger):
    def __init__(self, url: str) -> None:
        self._options, title = parse_url(url)
        self._schema = _schema_name(title)
        user, host, port, base = (self._options.get(key, "") for key in ("user", "host", "port", "dbname"))
        server = f"{user}{'@' * bool(user)}{quote(host, ',:')}{':' * bool(port)}{port}"
        super().__init__(f"postgresql://{server}/{base}?campaign={title}", title)
        _LEDGERS.add(self)

    def __reduce__(self, secrets: bool = False) -> tuple[Any, ...]:
        """Without a password, since a pickle may be stored."""
        kept = {key: value for key, value in self._options.items() if secrets or not _SECRET.search(key)}
        query = urlencode(kept | {"campaign": self.title}, quote_via=quote)
        return type(self), (f"postgresql://?{query}",), {"basis": self.basis}

    def check_new(self) -> None:
        with self._begun("BEGIN; SELECT 0", "read") as (connection, _):
            self._refuse_if_taken(connection)

    def _refuse_if_taken(self, connection: Connection) -> None:
        if connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = $1", [self._schema]).fetchone():
            raise self._taken()

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Database]:
        with self._begun(self._opening(mode), mode) as (connection, (version, seconds)):
            if mode == "create":
                self._refuse_if_taken(connection)
                connection.execute(
                    f"CREATE SCHEMA {self._schema}; CREATE TABLE version AS SELECT {version} AS number; "
                    + _translated(";\n".join(schema.STATEMENTS))
                )
            self._check_version(version)
            yield (db := _Database(connection, datetime.fromtimestamp(float(seconds), UTC)))
            db.flush()

    def _opening(self, mode: Mode) -> str:
        """The statements that begin a transaction. The last gives the schema's version and the time."""
        now, version = "extract(epoch FROM clock_timestamp())", f"{self._schema}.version"
        look = f"SET LOCAL search_path = {self._schema}; SET LOCAL jit = off"
        if mode == "read":
            return f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {look}; SELECT *, {now} FROM {version}"
        turn = f"LOCK {version} IN EXCLUSIVE MODE; SELECT *, {now} FROM {version}"
        if mode == "create":
            lock = f"pg_advisory_xact_lock(hashtext('{self._schema}'))"
            turn = f"SELECT {lock}; SELECT {schema.VERSION}, {now}"
        limits = {f"tcp_{name}": value for name, value in _KEEPALIVES.items()}
        limits |= {"tcp_user_timeout": _SILENCE_MS, "lock_timeout": max(1, int(1000 * LOCK_TIMEOUT_SECONDS))}
        return (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {look}; "
            + "".join(f"SET LOCAL {name} = {value}; " for name, value in limits.items())
            + "SELECT set_config('synchronous_commit', 'on', true) "  # or a crash could lose what was told
            + f"WHERE current_setting('synchronous_commit') = 'off'; {turn}"
        )

    @contextmanager
    def _begun(self, opening: str, mode: Mode) -> Iterator[tuple[Connection, Any]]:
        """A connection in a transaction, and the row that `opening` ended with."""
        connection, stage = None, "begin"
        try:
            connection, row = self._begin(opening)
            stage = "work"
            yield connection, row
            stage = "work" if mode == "read" else "commit"
            connection.execute("COMMIT")
        except psycopg.Error as error:
            raise self._in_words(error, stage) from None  # the driver's error holds the connection's options
        finally:
            if connection is not None:
                if connection.info.transaction_status == TransactionStatus.IDLE and not self.idle:
                    self.idle.append(connection)
                else:
                    connection.close()  # which rolls back

    def _begin(self, opening: str) -> tuple[Connection, Any]:
        while True:
            try:
                connection, fresh = self.idle.pop(), False
            except IndexError:
                connection, fresh = self._connect(), True
            try:
                cursor = connection.execute(opening, prepare=False)
            except BaseException:
                stale = connection.broken and not fresh  # the server has restarted since its last use
                connection.close()
                if not stale:
                    raise
            else:
                while cursor.nextset():
                    pass
                return connection, cursor.fetchone()

    def _connect(self) -> Connection:
        defaults = dict(_KEEPALIVES, tcp_user_timeout=_SILENCE_MS, fallback_application_name="sparsebandit")
        if "PGCONNECT_TIMEOUT" not in os.environ:
            defaults["connect_timeout"] = _CONNECT_SECONDS
        options: dict[str, Any] = defaults | self._options | {"client_encoding": "UTF8"}
        return psycopg.connect(autocommit=True, cursor_factory=psycopg.RawCursor, **options)

    def _in_words(self, error: psycopg.Error, stage: str) -> InputError:
        said = (error.diag.message_primary or str(error)).splitlines()[0]
        said = said.rpartition("failed: ")[2].rstrip(".")
        if isinstance(error, errors.UndefinedTable | errors.InvalidSchemaName) and stage == "begin":
            return InputError(
                f"there is no campaign {self.name}. Check its name, or start one with `campaign init`."
            )
        if isinstance(error, errors.UndefinedTable | errors.UndefinedColumn | psycopg.IntegrityError):
            return self.damaged(said)
        if isinstance(error, psycopg.DataError | errors.ProgramLimitExceeded):
            return InputError(
                f"{self.name} cannot hold this: {said}. A user's name, a key or a node's id may have up to "
                "2,600 bytes there, and no NUL. Nothing was changed."
            )
        if stage == "commit":
            return UnavailableError(
                f"{self.name} did not confirm the commit ({said}), so all of it is recorded, or none. Run "
                "it again: an ask with its key, or a tell with its trial numbers or key, counts only once."
            )
        if isinstance(error, errors.LockNotAvailable):
            remedy = "Another client keeps it locked. End that session"
        elif isinstance(error, errors.InsufficientPrivilege):
            remedy = f"The role must be allowed to create, or to use, the schema {self._schema}. Grant that"
        elif "password" in said:
            remedy = "Check the user, and the password in the URL, PGPASSWORD or ~/.pgpass"
        else:
            remedy = "Check that the server is up and that the URL is right"
        return UnavailableError(
            f"cannot use {self.name}: {said}. {remedy}, then run this again. Nothing was changed."
        )


def _before_fork() -> None:
    """A child that held its parent's socket would keep the parent's lock after the parent's death."""
    for ledger in list(_LEDGERS):
        close_all(ledger.idle)


_LEDGERS: weakref.WeakSet[PostgresLedger] = weakref.WeakSet()
ForkingPickler.register(PostgresLedger, lambda ledger: ledger.__reduce__(secrets=True))  # pipes store nothing
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
