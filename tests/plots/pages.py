"""The plain data of a campaign's page, made from given trials."""

import numpy as np


def campaign_page(basis, rows, rewards, random, name=str, **changes):
    stops = np.linspace(0, len(rows), 21).astype(int)
    curves = np.full((21, 3, 3), np.nan)
    for curve, stop in zip(curves, stops, strict=True):
        groups = [rewards[:stop][random[:stop] == kind] for kind in (False, True)]
        if min(map(len, groups)) >= 10:
            curve[:2] = [
                np.nanmean(one) + np.nanstd(one) * np.array([0, -2, 2]) / len(one) ** 0.5 for one in groups
            ]
    best = np.argsort(-rewards)[: min(10, np.isfinite(rewards).sum())]
    coming = np.setdiff1d(basis.graph.adjacency[rows[best]].indices, rows)[:10]
    recorded, (ours, theirs) = int(np.isfinite(rewards).sum()), curves[-1, :2, 0].tolist()
    status = {
        "nodes": basis.n_nodes,
        "asked": len(rows),
        "recorded": recorded,
        "pending": len(rows) - recorded,
    }
    status |= {"users": 1, "total_reward": np.nansum(rewards), "spent": len(rows), "budget": 2 * len(rows)}
    remaining = {"estimate": 4321.0, "interval": [3100.0, 5900.0], "untried": basis.n_nodes - len(rows)}
    report = {"verdict": "better", "message": "It is working.", "warnings": [], "per": "pick"}
    report |= {"model": {"mean": ours}, "random": {"mean": theirs}, "random_play": theirs}
    why = ["It is a well-connected node.", f"Its neighbour {name(0)} paid more than expected."]
    return {
        "title": name("trials.db"),
        "user": None,
        "settings": [],
        "minimize": False,
        "status": status,
        "report": report | {"remaining": remaining | {"message": "Much is left.", "lead": ("about", 4321.0)}},
        "blank_reason": None,
        "progress": {"rewards": rewards, "random": random, "stops": stops, "curves": curves},
        "best": [{"node": name(rows[i]), "observed": rewards[i], "rewards": 1, "trial": i + 1} for i in best],
        "next": [
            {"node": name(row), "mean": 0.8 - i / 50, "low": 0.5 - i / 20, "high": 1.1, "why": why}
            for i, row in enumerate(coming)
        ],
        "map": {"graph": basis.graph, "vectors": basis.vectors, "eigenvalues": basis.eigenvalues}
        | {"rows": rows, "rewards": rewards, "best_rows": rows[best], "next_rows": coming},
        **changes,
    }
