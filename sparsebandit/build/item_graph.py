"""The graph of items that users rate alike."""

import numpy as np

from sparsebandit import checks
from sparsebandit.build.completion import complete, implicit_factors
from sparsebandit.build.points import nearest_graph
from sparsebandit.build.ratings import Ratings, frequent_items
from sparsebandit.graph import Graph


def item_graph(
    ratings: Ratings,
    *,
    min_ratings: int = 1,
    rank: int = 10,
    neighbours: int = 10,
    seed: int = 0,
    missing_reward: float | None = None,
) -> Graph:
    """Complete the ratings at `rank`, and join each item to the `neighbours` with the nearest factors.

    - `ratings`: from `read_ratings`.
    - `rank`: the factors for each item, at most 100. `seed` fixes their start.
    - `min_ratings`: items with fewer are left out.
    - `missing_reward`: for a log of clicks or purchases, the rating of every pair that it lacks, such as 0.
      Items that the same users chose are then joined. It is 0 by default if the log has no ratings.

    Raises `InputError` if fewer than two items are left, or if all ratings are the same.

    ```python
    graph = sb.item_graph(sb.read_ratings("ratings.csv"), min_ratings=5)
    ```
    """
    kept = frequent_items(ratings, min_ratings)
    if missing_reward is None and ratings.are_clicks:
        missing_reward = 0.0
    if missing_reward is None:
        factors = complete(kept.matrix, rank, seed)[2]
    else:
        (missing,) = checks.finite_array("missing_reward", np.array([missing_reward]))
        factors = implicit_factors(kept.matrix, missing, rank, seed)
    return nearest_graph(factors, kept.items, neighbours=neighbours, seed=seed)
