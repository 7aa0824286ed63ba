"""The plain data from which `plots` draws a campaign's page."""

from typing import Any

import numpy as np

from sparsebandit.campaign.models.replay import Replay
from sparsebandit.campaign.records import queries
from sparsebandit.campaign.records.queries import Predictions
from sparsebandit.campaign.records.users import User, only_user
from sparsebandit.campaign.reports import explanation, ranking
from sparsebandit.campaign.reports.lift import Picks
from sparsebandit.campaign.reports.remaining import leading_figure

_LISTED = 10


def _next(replay: Replay, user: User, tried: Any) -> Predictions:
    core, untried = replay.as_of(user), np.ones(replay.basis.n_nodes, dtype=bool)
    untried[tried], untried[replay.known_rows(user)] = False, False
    rows, nodes = ranking.ranked(replay, core, np.flatnonzero(untried), _LISTED, per_cost=True)
    told = replay.rewards(user, 0, user.rewards)
    for row, node in zip(rows.tolist(), nodes, strict=True):
        node["why"] = explanation.reasons(explanation.parts(replay, core, row, told))[:3]
        node["why"] += explanation.tried_neighbours(replay, row, told)
        node["cost"] = None if core.cost is None else core.cost.item(row)
    return Predictions(replay.worded(nodes), core.blank_reason())


def page_data(
    replay: Replay, title: str, user: User | None, report: dict[str, Any], picks: Picks
) -> dict[str, Any]:
    basis, words = replay.basis, replay.words
    trials = replay.db.execute(
        f"SELECT node, reward FROM trials WHERE {queries.user_filter(user)} "
        f"AND {queries.STANDING} ORDER BY id"
    ).fetchall()
    rows = replay.rows([trial[0] for trial in trials])
    kept, chooser = rows >= 0, user or only_user(replay.db)
    best = queries.best(replay.db, replay.settings, user, _LISTED)
    candidates = Predictions() if chooser is None else _next(replay, chooser, rows[kept])
    best_rows, next_rows = (
        basis.graph.find_rows([row["node"] for row in listed]) for listed in (best, candidates)
    )
    stops, curves = picks.curves()
    remaining = dict(report["remaining"])
    if remaining["estimate"] is not None:
        remaining["lead"] = leading_figure(remaining["estimate"], *remaining["interval"])
    return {
        "title": title,
        "user": user.name if user else None,
        "minimize": replay.settings.minimize,
        "status": queries.status(replay.db, replay.settings, user),
        "report": report | {"remaining": remaining},
        "progress": {"rewards": picks.rewards, "random": picks.random, "stops": stops, "curves": curves},
        "settings": words.names if words else [],
        "best": replay.worded(best),
        "next": candidates,
        "blank_reason": candidates.blank_reason,
        "map": {
            "graph": basis.graph,
            "vectors": basis.vectors,
            "eigenvalues": basis.eigenvalues,
            "rows": rows[kept],
            "rewards": np.array([trial[1] for trial in trials], np.float64)[kept],
            "best_rows": best_rows,
            "next_rows": next_rows,
        },
    }
