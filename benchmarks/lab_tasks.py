"""Thirty experiments on seven measured tables: 5 at random, then 5 batches of 5.

It does not import sparsebandit, so that a peer can use it from a virtualenv of its own.
"""

import time

import numpy as np
import pandas as pd

BATCH, BUDGET = 5, 30
GOALS = {
    "amidation": {"yield": "max"},
    "aryl-scope": {"yield": "max"},
    "crossed-barrel": {"toughness": "max"},
    "polymer-blends": {"degradation": "min"},
    "suzuki-selectivity": {"objective_conversion": "max", "objective_selectivity": "max"},
    "arylation-cost": {"yield": "max", "cost": "min"},
    "lipid-nanoparticles": {"drug_loading": "max", "encap_efficiency": "max", "particle_diameter": "min"},
}


def load(data, name):
    """Shuffled, since a file may be sorted by its results."""
    table = pd.read_csv(data / name / "table.csv", keep_default_na=False)
    return table.sample(frac=1, random_state=0, ignore_index=True)


def hidden(table, columns, tried):
    return table.assign(**{name: table[name].where(table.index.isin(tried)) for name in columns})


def play(n_rows, choose, seed, budget=BUDGET):
    """The rows tried, and each batch's seconds of CPU time. The first batch is the same for every player."""
    tried, seconds = np.random.default_rng(seed).choice(n_rows, BATCH, replace=False).tolist(), []
    while len(tried) < budget:
        started = time.process_time()
        tried += choose(tried, seed)
        seconds.append(time.process_time() - started)
    assert len(set(tried)) == budget
    return tried, seconds


def scaled(table, goals):
    """Each goal with its median at 0 and its best at 1."""
    values = table[list(goals)].to_numpy() * [1 if aim == "max" else -1 for aim in goals.values()]
    middle = np.median(values, axis=0)
    return (values - middle) / (values.max(axis=0) - middle)


def hypervolume(points):
    """Of the boxes from the origin to the points, slice by slice."""
    points = points[(points > 0).all(axis=1)]
    if points.shape[1] == 1 or not len(points):
        return points.max(initial=0.0)
    points = points[np.argsort(-points[:, 0])]
    depths = -np.diff(points[:, 0], append=0)
    if points.shape[1] == 2:
        return depths @ np.maximum.accumulate(points[:, 1])
    return sum(depth * hypervolume(points[: i + 1, 1:]) for i, depth in enumerate(depths))


def scorer(table, goals):
    points = scaled(table, goals)
    whole = hypervolume(points)
    return lambda tried: hypervolume(points[tried]) / whole
