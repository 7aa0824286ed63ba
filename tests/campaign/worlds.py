"""Small graphs and rewards for the campaign tests."""

import math
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import sparsebandit as sb
from sparsebandit.campaign.store import schema
from sparsebandit.campaign.transaction import ledger_at

STORED = Path(__file__).parents[1] / "stored"
file_only = pytest.mark.parametrize("path", ["sqlite"], indirect=True)
server_only = pytest.mark.parametrize("path", ["postgres"], indirect=True)


def save_ring(path, ids, k=12):
    rows = np.arange(len(ids))
    adjacency = sparse.coo_array((np.ones(len(ids)), (rows, np.roll(rows, 1))))
    sb.embed(sb.Graph(adjacency, ids), k=k, laplacian="combinatorial").save(path)
    return path


def hill(node):
    """Smooth on the ring fixture, and highest at node 1090."""
    return math.sin(2 * math.pi * (int(node) - 1000) / 360)


def filled(picks, reward=hill):
    return [pick | {"reward": reward(pick["node"])} for pick in picks]


def observed(nodes, reward=hill):
    return [{"node": node, "reward": reward(node)} for node in nodes]


def column(rows, name):
    return [row[name] for row in rows]


def contents(path):
    """What a call that changes nothing must leave as it was: a file's bytes, or the rows on a server."""
    if isinstance(path, Path):
        return path.read_bytes()
    with ledger_at(path).transaction("read") as db:
        return [db.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall() for table in schema.TABLES]


def sql(path, statement, *values):
    if not isinstance(path, Path):
        with ledger_at(path).transaction("write") as db:
            cursor = db.execute(statement, values)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement, values).fetchall()


def random_history(folder):
    """A file in which each of 40 users, "a" among them, likes one half of the ring fixture."""
    generator, lines = np.random.default_rng(0), ["user,node,reward"]
    for user, name in enumerate(["a", *(f"u{i}" for i in range(1, 40))]):
        for node in 1000 + 3 * generator.choice(120, 30, replace=False):
            lines.append(f"{name},{node},{int((hill(node) > 0) == (user % 2 == 0))}")
    (folder / "history.csv").write_text("\n".join(lines))
    return folder / "history.csv"
