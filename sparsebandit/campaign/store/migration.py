"""Bringing an older SQLite ledger to the present schema, inside a transaction, so that it is all or nothing.

Version 1 lacked costs, failures, withdrawals, pooling and half-lives. Version 2 lacked notes and the goal,
and kept nodes as numbers or text. PostgreSQL ledgers began with version 3.
"""

import json
import re
import sqlite3
import zlib

import numpy as np

from sparsebandit.campaign.store import archives, schema


def create_tables(connection: sqlite3.Connection) -> None:
    for statement in schema.STATEMENTS:  # `executescript` would commit
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {schema.VERSION}")


def upgrade(connection: sqlite3.Connection) -> None:
    """Make the tables anew and move the rows over. New columns take their defaults. It needs no basis."""
    run = connection.execute
    (version,) = run("PRAGMA user_version").fetchone()
    values = run("SELECT name, given FROM node_values").fetchall() if version == 1 else []
    for index in re.findall(r"CREATE INDEX (\w+)", "".join(schema.STATEMENTS)):
        run(f"DROP INDEX IF EXISTS {index}")
    run("DROP TRIGGER IF EXISTS corrections_void_snapshots")
    for table in ("node_values", "snapshots"):
        run(f"DROP TABLE IF EXISTS {table}")
    kept = [table for table in schema.TABLES if run(f"PRAGMA table_info({table})").fetchall()]
    for table in kept:
        run(f"ALTER TABLE {table} RENAME TO old_{table}")
    create_tables(connection)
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
        arrays = {"nodes": archives.pack_ids(given["nodes"])}
        arrays[name] = matrix if name == "features" else matrix[:, 0]
        run("INSERT INTO inputs VALUES (?, ?)", (name, archives.to_bytes(arrays)))
