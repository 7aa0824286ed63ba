"""Moving a campaign to another basis. Trials name nodes by id, so none of them is touched."""

import warnings
from typing import Any

from sparsebandit.campaign import node_values
from sparsebandit.campaign.create import check_model
from sparsebandit.campaign.node_values import NodeValues
from sparsebandit.campaign.outcomes import void_models
from sparsebandit.campaign.settings import read_settings, record_basis, record_place
from sparsebandit.campaign.store import Database, Ledger, archives
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.output import PathLike
from sparsebandit.spectrum import Basis


def _combined(old: NodeValues | None, new: NodeValues, graph: Graph) -> NodeValues:
    """Values for only some nodes leave the others theirs, but a revised prior mean replaces the old one."""
    if old is None or len(new.nodes) == graph.n_nodes:
        return new
    revises = (old.positions(graph)[graph.find_rows(new.nodes)] >= 0).any()
    return new if new.name == "prior_mean" and revises else old.updated(new, graph)


def rebase(
    ledger: Ledger, db: Database, basis: Basis, path: PathLike, given: dict[str, NodeValues]
) -> dict[str, Any]:
    before, graph, values = read_settings(ledger, db), basis.graph, node_values.load(db)
    if "cost" in given and "cost" not in values:
        raise InputError(
            "this campaign was started without costs, so its trials have none. Leave out `cost=`."
        )
    moved = basis.fingerprint != before.fingerprint
    tried = db.execute("SELECT node, count(*) FROM trials GROUP BY node").fetchall()
    rows = graph.find_rows([node for node, _ in tried]).tolist()
    gone = [trials for (_, trials), row in zip(tried, rows, strict=True) if row < 0]
    if moved:
        record_basis(ledger, db, basis, path)
    else:
        record_place(ledger, db, path)
    for name, new in given.items():
        values[name] = _combined(values.get(name), new, graph)
        archives.store(db, name, values[name].arrays())
    if moved or given:
        check_model(basis, before.policy, values)
        void_models(db)
        for kept in values.values():
            node_values.warn_of_gaps(kept, graph)
    if moved and 2 * len(gone) > len(tried):
        warnings.warn(
            "most of the nodes tried are not in this graph. If it is the wrong one, rebase back.",
            stacklevel=3,
        )
    return {
        "changed": moved or bool(given),
        "moved": moved,
        "nodes_before": before.nodes,
        "nodes": basis.n_nodes,
        "tried_nodes": len(tried),
        "gone_nodes": len(gone),
        "gone_trials": sum(gone),
    }
