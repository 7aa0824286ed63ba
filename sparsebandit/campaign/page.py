"""The plain data from which `plots` draws a campaign's page."""

from typing import Any

import numpy as np

from sparsebandit.campaign import explanation, queries, ranking
from sparsebandit.campaign.comparison import Picks
from sparsebandit.campaign.remaining import leading_figure
from sparsebandit.campaign.replay import Replay
from sparsebandit.campaign.table_words import TableWords
from sparsebandit.campaign.users import User, only_user
from sparsebandit.campaign.wording import without_advice

_LISTED = 10


def _next(replay: Replay, user: User, tried: Any) -> tuple[list[dict[str, Any]], str | None]:
    """The best untried nodes, and why their figures are blank, if they are."""
    core, untried = replay.as_of(user), np.ones(replay.basis.n_nodes, dtype=bool)
    untried[tried], untried[replay.known_rows(user)] = False, False
    rows, nodes = ranking.ranked(replay, core, np.flatnonzero(untried), _LISTED, per_cost=True)
    told = replay.rewards(user, 0, user.rewards)
    for row, node in zip(rows.tolist(), nodes, strict=True):
        node["why"] = explanation.reasons(explanation.parts(replay, core, row, told))[:3]
        node["why"] += explanation.tried_neighbours(replay, row, told)
        node["cost"] = None if core.cost is None else core.cost.item(row)
    return nodes, core.blank_reason()


def page_data(
    replay: Replay, title: str, user: User | None, report: dict[str, Any], picks: Picks
) -> dict[str, Any]:
    basis, words = replay.basis, TableWords.of(replay.basis)
    trials = replay.db.execute(
        f"SELECT node, reward FROM trials WHERE {queries.user_filter(user)} "
        f"AND {queries.STANDING} ORDER BY id"
    ).fetchall()
    rows = replay.rows([trial[0] for trial in trials])
    kept, chooser = rows >= 0, user or only_user(replay.db)
    best = queries.best(replay.db, replay.settings, user, _LISTED)
    candidates, blank_reason = ([], None) if chooser is None else _next(replay, chooser, rows[kept])
    best_rows, next_rows = (
        basis.graph.find_rows([row["node"] for row in listed]) for listed in (best, candidates)
    )
    stops, curves = picks.curves()
    remaining = report["remaining"] | {"message": without_advice(report["remaining"]["message"])}
    if remaining["estimate"] is not None:
        remaining["lead"] = leading_figure(remaining["estimate"], *remaining["interval"])
    return {
        "title": title,
        "user": user.name if user else None,
        "minimize": replay.settings.minimize,
        "status": queries.status(replay.db, replay.settings, user),
        "report": report | {"message": without_advice(report["message"]), "remaining": remaining},
        "progress": {"rewards": picks.rewards, "random": picks.random, "stops": stops, "curves": curves},
        "settings": words.names if words else [],
        "best": words.added(best) if words else best,
        "next": words.added(candidates) if words else candidates,
        "blank_reason": blank_reason,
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
