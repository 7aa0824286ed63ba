"""Random graphs and lattices, made by igraph. Nodes are numbered from 0.

`weighted` draws each weight from U(0, 1), and `seed` fixes the graph. A bad size raises `InputError`, and
over 100 million nodes or edges `LimitError`. igraph has one random generator for the whole process: each call
sets its own, and then puts back igraph's default.

```python
hubs = sb.generators.barabasi_albert(500, edges_per_node=3, weighted=True)
chance = sb.generators.erdos_renyi(500, probability=0.03)
grid = sb.generators.lattice((5, 5, 5))
```
"""

import math
import random
import threading
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from sparsebandit.checks import as_float, whole_number
from sparsebandit.errors import InputError, LimitError
from sparsebandit.graph.graph import Graph

__all__ = ["barabasi_albert", "erdos_renyi", "lattice"]

_MOST_EDGES = 100_000_000
_PART_EDGES = 30_000
_igraph_lock = threading.Lock()


def _ends(made: Any) -> Any:
    """The edges in order, shape (m, 2). igraph gives a large tuple for each, so take a part at a time."""
    ends = np.empty((made.ecount(), 2), dtype=np.int32)
    step = max(_PART_EDGES, len(ends) // 8 + 1)
    for start in range(0, len(ends), step):
        part = made.subgraph_edges(range(start, min(start + step, len(ends))), delete_vertices=False)
        flat = np.fromiter(chain.from_iterable(part.get_edgelist()), np.int32)
        ends[start : start + step] = flat.reshape(-1, 2)
    return ends


def _generate(method: str, size: float, seed: int, weighted: bool, **arguments: Any) -> Graph:
    import igraph

    seed = whole_number("the seed", seed)
    if size > _MOST_EDGES:
        raise LimitError(f"that is about {size:,.0f} nodes or edges, over {_MOST_EDGES:,}. Ask for fewer.")
    # igraph has one generator for the whole process, by default the `random` module.
    with _igraph_lock:
        igraph.set_random_number_generator(random.Random(seed))
        try:
            made = getattr(igraph.Graph, method)(**arguments)
        finally:
            igraph.set_random_number_generator(random)
    ends = _ends(made)
    # A stream of their own keeps the weights independent of rewards drawn from the same seed.
    weights = 1 - np.random.default_rng([seed, 0x6564]).random(len(ends)) if weighted else np.ones(len(ends))
    return Graph(sparse.coo_array((weights, ends.T), shape=(made.vcount(), made.vcount())))


def barabasi_albert(n_nodes: int, edges_per_node: int = 3, *, weighted: bool = False, seed: int = 0) -> Graph:
    """Preferential attachment: each new node joins `edges_per_node` earlier ones, and favours hubs."""
    count, links = whole_number("n_nodes", n_nodes, 1), whole_number("edges_per_node", edges_per_node, 1)
    return _generate("Barabasi", count * links, seed, weighted, n=count, m=links)


def erdos_renyi(n_nodes: int, probability: float, *, weighted: bool = False, seed: int = 0) -> Graph:
    """Each pair of nodes is joined with `probability`."""
    count, chance = whole_number("n_nodes", n_nodes, 1), as_float(probability)
    if not 0 <= chance <= 1:
        raise InputError(f"the probability must lie between 0 and 1, not {probability!r}.")
    size = max(count, chance * count * count / 2)
    return _generate("Erdos_Renyi", size, seed, weighted, n=count, p=chance)


def lattice(shape: Sequence[int], *, weighted: bool = False, seed: int = 0) -> Graph:
    """A grid with `shape[i]` nodes along axis i, which does not wrap around."""
    if np.ndim(shape) != 1 or not len(shape):
        raise InputError(f"a lattice's shape is a list of whole numbers, such as (5, 5), not {shape!r}.")
    sides = [whole_number("each side of a lattice", side, 1) for side in shape]
    return _generate("Lattice", math.prod(sides) * len(sides), seed, weighted, dim=sides, circular=False)
