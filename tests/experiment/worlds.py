"""Small graphs, files and policies for the tests of this package."""

import json
from functools import cache

import numpy as np

import sparsebandit as sb
from sparsebandit.graph.generators import lattice


@cache
def grid_basis():
    """A 12 x 9 grid whose ids are not its rows."""
    graph = lattice((12, 9))
    return sb.embed(sb.Graph(graph.adjacency, ids=1000 - 3 * np.arange(108)), k=20)


def hill():
    """One smooth peak of height 1, in the order of the grid's ids."""
    y, x = np.divmod(np.arange(108), 12)
    return np.exp(-((x - 8.2) ** 2 + (y - 2.9) ** 2) / 20)


def write_table(path, header, *columns):
    lines = [header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]
    path.write_text("\n".join(lines) + "\n")
    return path


def grid_files(folder):
    """The grid's edges and the hill, as a user would have them."""
    basis = grid_basis()
    rows, columns = basis.graph.adjacency.nonzero()
    edges = write_table(folder / "edges.csv", "source,target", basis.ids[rows], basis.ids[columns])
    return edges, write_table(folder / "rewards.csv", "node,reward", basis.ids, hill())


def ratings_file(folder, users=60, items=40):
    """MovieLens 1M's format, with tastes of rank 2."""
    random = np.random.default_rng(0)
    stars = np.clip(3 + random.normal(size=(users, 2)) @ random.normal(size=(2, items)), 1, 5).round()
    rated = np.argwhere(random.random(stars.shape) < 0.8)
    path = folder / "ratings.dat"
    path.write_text("".join(f"{u + 1}::{i + 1}::{stars[u, i]:.0f}::978300760\n" for u, i in rated))
    return path


def as_json(result):
    return json.loads(result.stdout)


class Scripted:
    """Plays the given nodes in turn, and logs every call. It has only the two required methods."""

    def __init__(self, nodes):
        self.nodes, self.log = iter(nodes), []

    def select(self):
        self.log.append(("select", node := next(self.nodes)))
        return node

    def update(self, node, reward):
        self.log.append(("update", node, reward))


class Cancelling(Scripted):
    def cancel(self, node):
        self.log.append(("cancel", node))


def without_times(runs):
    return [{key: value for key, value in run.items() if key != "seconds_per_step"} for run in runs]
