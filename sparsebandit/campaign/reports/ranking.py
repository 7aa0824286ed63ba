"""The nodes that a user's model thinks best."""

import warnings
from typing import Any

import numpy as np

from sparsebandit.bandit.core import Rows
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.campaign.models.replay import Replay
from sparsebandit.campaign.records.queries import STANDING, Predictions, or_blank
from sparsebandit.campaign.records.users import User

_DEVIATIONS_95 = 1.959964
_NAMED = 10


def ranked(
    replay: Replay, core: ModelCore, rows: Rows, count: int, per_cost: bool = False
) -> tuple[Rows, list[dict[str, Any]]]:
    """The best `count` of `rows`, with their means and 95% intervals. `per_cost` ranks as picks do."""
    scores = core.sign * core.means(rows)
    if per_cost and core.costs is not None and len(rows):
        scores = core.costs.ratios(rows, scores)
    rows = rows[np.argsort(-scores, kind="stable")[:count]]
    means, deviations = core.predict(rows)
    least, most = replay.bounds(core).tolist()
    means, margins = means.clip(least, most), _DEVIATIONS_95 * deviations
    figures = {
        "mean": means,
        "sd": deviations,
        "low": (means - margins).clip(least),
        "high": (means + margins).clip(None, most),
    }
    return rows, [
        {"node": replay.basis.ids.item(row)}
        | {name: or_blank(values.item(i)) for name, values in figures.items()}
        for i, row in enumerate(rows.tolist())
    ]


def _failed_rows(replay: Replay, user: User) -> Rows:
    """Those whose latest trial failed."""
    latest = f"SELECT max(id) FROM trials WHERE user = ? AND {STANDING} GROUP BY node"
    query = f"SELECT node FROM trials WHERE id IN ({latest}) AND failed_at IS NOT NULL"
    rows = replay.rows([node for (node,) in replay.db.execute(query, (user.id,))])
    return rows[rows >= 0]


def top(replay: Replay, user: User, count: int, tried: bool | None) -> Predictions:
    size, told = replay.basis.n_nodes, replay.rewards(user, 0, user.rewards)
    pulls, totals = np.bincount(told.rows, minlength=size), np.bincount(told.rows, told.values, size)
    has_reward = pulls > 0
    has_reward[replay.known_rows(user)] = True
    listed = np.ones(size, dtype=bool) if tried is None else has_reward == tried
    failed = _failed_rows(replay, user)
    if tried is not None and not tried:
        listed[failed] = False
    rows, nodes = ranked(replay, core := replay.as_of(user), np.flatnonzero(listed), count)
    if len(marked := rows[np.isin(rows, failed)]):
        named = ", ".join(repr(replay.basis.ids.item(row)) for row in marked[:_NAMED].tolist())
        more = f" and {len(marked) - _NAMED:,} more" if len(marked) > _NAMED else ""
        warnings.warn(f"some nodes listed failed, and are not offered again: {named}{more}.", stacklevel=3)
    for row, node in zip(rows.tolist(), nodes, strict=True):
        node.update(
            rewards=pulls.item(row), observed=totals.item(row) / pulls.item(row) if pulls[row] else None
        )
    return Predictions(replay.worded(nodes), core.blank_reason())
