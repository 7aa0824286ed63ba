"""Users simulated from ratings, on a graph that has not seen their ratings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks
from sparsebandit.build.completion import complete
from sparsebandit.build.item_graph import item_graph
from sparsebandit.build.ratings import Ratings, frequent_items
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph


@dataclass(frozen=True, eq=False)
class SimulatedUsers:
    """What `simulate_users` returns, and describes."""

    graph: Graph
    users: NDArray[Any]
    rewards: NDArray[np.float64]
    item_means: NDArray[np.float64]

    def __repr__(self) -> str:
        return f"<SimulatedUsers: {len(self.users):,} users on {self.graph.n_nodes:,} items>"


def simulate_users(
    ratings: Ratings,
    *,
    users: int = 50,
    min_ratings: int = 100,
    rank: int = 10,
    neighbours: int = 10,
    seed: int = 0,
) -> SimulatedUsers:
    """Make users with a known reward for every item, and a graph that has not seen their ratings.

    The users of `ratings` are split in two at random, by `seed`. One half makes the graph, with `rank` and
    `neighbours` as in `item_graph`. The completed ratings of `users` from the other half are the rewards,
    less the first half's mean rating. Items need `min_ratings` in all, and a rating from each half.

    The result has the `graph`, the `users`, their `rewards` of shape (users, items), and `item_means`: each
    item's mean rating in the graph's half, on the same scale, for use as a prior mean.

    Raises `InputError` for more than half of the users, or if fewer than two items are left.

    ```python
    people = sb.simulate_users(sb.read_ratings("ratings.csv"), users=5, min_ratings=5)
    world = sb.Environment(people.graph, people.rewards[0])
    ```
    """
    kept = frequent_items(ratings, min_ratings)
    if ratings.are_clicks:
        raise InputError("the log has no ratings to simulate users from. Choose them with `rating_column=`.")
    half = len(kept.users) // 2
    if checks.whole_number("users", users, 1) > half:
        raise InputError(
            f"only half of the {len(kept.users):,} users can be simulated, since the others make the graph. "
            f"Ask for at most {half:,}, not {users:,}."
        )
    order = np.random.default_rng(checks.whole_number("seed", seed)).permutation(len(kept.users))
    simulated, training = kept.matrix[order[:half]], kept.matrix[order[half:]]
    items = np.intersect1d(simulated.indices, training.indices)
    if len(items) < 2:
        raise InputError("the two halves of the users share fewer than two items. Give more ratings.")
    simulated, training = simulated[:, items], training[:, items]
    seen = Ratings(kept.users[order[half:]], kept.items[items], training)
    graph = item_graph(seen, rank=rank, neighbours=neighbours, seed=seed)
    origin, user_factors, item_factors = complete(simulated, rank, seed)
    # A user with no rating of these items has no taste to simulate.
    chosen = np.argsort(np.diff(simulated.indptr) == 0, kind="stable")[:users]
    mean = training.data.mean()
    item_means = np.bincount(training.indices, training.data) / np.bincount(training.indices)
    rewards = origin - mean + user_factors[chosen] @ item_factors.T
    return SimulatedUsers(graph, kept.users[order[chosen]], rewards, item_means - mean)
