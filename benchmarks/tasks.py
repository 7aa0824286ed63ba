"""The real graphs and rewards on which picks are judged."""

import numpy as np
from scipy import stats
from scipy.sparse import csgraph

import sparsebandit as sb

EDGES = {
    "lastfm-asia": "edges.csv",
    "facebook-pages": "facebook_edges.csv",
    "wiki-crocodile": "crocodile_edges.csv",
    "citeseer": "edge_list",
    "com-dblp": "dblp.csv.gz",
}
FIVE_TASKS = ["lastfm-asia", "facebook-pages", "wiki-crocodile", "com-dblp", "places"]
AMOUNTS = ["wiki-crocodile", "chicago-traffic", "california-housing", "us-counties", "places"]
HITS = ["lastfm-asia", "facebook-pages", "citeseer", "cora-ml", "flickr", "blogcatalog", "deezer-ro"]
HITS += ["bitcoin-otc", "reddit-banned", "cancer-drivers", "actor", "com-dblp"]
GRAPHS = HITS + AMOUNTS


def budget_of(name):
    return 500 if name in ("com-dblp", "places") else 300


def largest_component(graph):
    labels = csgraph.connected_components(graph.adjacency)[1]
    kept = labels == np.bincount(labels).argmax()
    return sb.Graph(graph.adjacency[kept][:, kept], ids=graph.ids[kept])


class Tasks(dict):
    """Each task's basis and rewards, by name. They are kept in the folder `cache` from run to run."""

    def __init__(self, data, cache):
        self._data, self._cache = data, cache

    def __missing__(self, name):
        folder, path = self._data / name, self._cache / f"{name}.basis"
        if not path.exists():
            graph = sb.read_graph(folder / EDGES.get(name, "edges.csv.gz"))
            sb.embed(largest_component(graph) if name == "citeseer" else graph).save(path)
        basis = sb.Basis.load(path)
        if name == "citeseer":
            venues = dict(np.loadtxt(folder / "labels", dtype=int).tolist())
            rewards = np.array([float(venues[node] == 3) for node in basis.ids.tolist()])
        else:
            rewards = sb.read_rewards(next(folder.glob("rewards.csv*")), basis.graph, ignore_unknown=True)
        np.save(path.with_suffix(".npy"), rewards)
        return self.setdefault(name, (basis, rewards))

    def stem(self, name):
        """Of the task's two files, for `commit_worker.py`."""
        self[name]
        return self._cache / name


def interval(values):
    """The mean over seeds, and half the width of its 95% interval."""
    return np.mean(values), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
