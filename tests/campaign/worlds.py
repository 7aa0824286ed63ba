"""Small graphs and rewards for the campaign tests."""

import math
import sqlite3
from contextlib import closing

import numpy as np
from scipy import sparse

import sparsebandit as sb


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


def sql(path, statement, *values):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement, values).fetchall()
