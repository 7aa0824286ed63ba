"""Starting a campaign, and moving it to another basis. Either is checked by making the model once.

The settings are fixed for good. Trials name nodes by id, so a rebase touches none of them.
"""

import json
import warnings
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit.policy import core_of
from sparsebandit.bandit.registry import POLICIES, STORABLE, from_settings
from sparsebandit.bandit.settings import settings_of
from sparsebandit.campaign.durations import parse_duration
from sparsebandit.campaign.models import node_values
from sparsebandit.campaign.models.node_values import NodeValues
from sparsebandit.campaign.records.outcomes import void_models
from sparsebandit.campaign.records.queries import EXPORT_COLUMNS
from sparsebandit.campaign.records.settings import (
    POOLED,
    basis_path,
    read_settings,
    record_basis,
    record_place,
)
from sparsebandit.campaign.records.table_words import goal_of
from sparsebandit.campaign.records.users import checked_name
from sparsebandit.campaign.store import Database, Ledger, archives, refuse_addresses
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.output import PathLike
from sparsebandit.spectrum import Basis


def _split_half_life(half_life: Any) -> tuple[Any, float | None]:
    """As a number of rewards, or else of seconds."""
    if isinstance(half_life, str):
        try:
            return float(half_life), None
        except ValueError:
            text, half_life = half_life, parse_duration(half_life)
        if half_life is None:
            raise InputError(
                f"a half-life is a number of rewards, or a time such as 30d or 12h, not {text!r}."
            )
    if isinstance(half_life, np.timedelta64):
        half_life = half_life.astype("timedelta64[us]").item()
    if not isinstance(half_life, timedelta):
        return half_life, None
    if half_life < timedelta(milliseconds=1):
        raise InputError(f"a half-life must be a millisecond or longer, not {half_life!r}.")
    return None, half_life.total_seconds()


def _for_policies(basis: Basis, values: Mapping[str, NodeValues]) -> dict[str, Any]:
    return {name: given.for_policies(basis.graph) for name, given in values.items()}


def _check_model(basis: Basis, policy: Mapping[str, Any], values: Mapping[str, NodeValues]) -> None:
    """Raise unless the recorded model takes these values."""
    if policy["policy"] == POOLED:
        from sparsebandit.campaign.models.pooled import new_pool

        new_pool(basis, policy, **_for_policies(basis, values))
    else:
        from_settings(basis, policy, **_for_policies(basis, values))


def _policy_settings(
    basis: Basis, name: str, options: dict[str, Any], values: Mapping[str, NodeValues], by_time: bool
) -> dict[str, Any]:
    if name not in STORABLE:
        raise InputError(f"a campaign's policy is {' or '.join(STORABLE)}, not {name!r}.")
    policy = POLICIES[name].make(basis, **options, **_for_policies(basis, values))
    if by_time:  # a model that cannot fade says so now
        core_of(policy).update(np.zeros(1, np.int64), np.zeros(1), np.zeros(1))
    return settings_of(policy)


def create(
    ledger: Ledger,
    path: PathLike,
    options: dict[str, Any],
    given: Mapping[str, Any],
    reading: Mapping[str, Any],
) -> Basis:
    """`options` and `given`, the values for each node, are the arguments of `Campaign.create`."""
    basis = Basis.load(basis_path(path))
    holdout, name, history = (options.pop(key) for key in ("holdout", "policy", "history"))
    if not 0 <= checks.as_float(holdout) < 1:
        raise InputError(f"the holdout is a share from 0 to below 1, such as 0.1, not {holdout!r}.")
    seed, missing_reward = checks.whole_number("seed", options.pop("seed")), options.pop("missing_reward")
    if missing_reward is not None and history is None:
        raise InputError(
            "`missing_reward=` is the reward of pairs that the history lacks. Give `history=` too."
        )
    goal = goal_of(basis) if (goal := options.pop("goal")) is None else checked_name("goal", goal)
    if goal is not None and goal.lower() in ("", *EXPORT_COLUMNS):
        raise InputError(
            f"the goal cannot be named {goal!r}, as a column of `export` is. Choose another name."
        )
    options["half_life"], seconds = _split_half_life(options["half_life"])
    refuse_addresses(history)
    ledger.check_new()
    values = node_values.read(given, basis.graph, reading)
    inputs = {name: kept.arrays() for name, kept in values.items()}
    if checks.flag("pool", options.pop("pool")) or history is not None:
        from sparsebandit.campaign.models import pooled

        if name != "spectral-ts" or options.pop("model") is not None:
            raise InputError(
                "a pooled campaign has a model and rule of its own. Leave out `policy=` and `model=`."
            )
        policy = pooled.settings_of(basis, options, _for_policies(basis, values))
        if history is not None:
            half_life = timedelta(seconds=seconds) if seconds else policy["half_life"]
            inputs["history"] = pooled.history_arrays(
                history, basis.graph, missing_reward, reading, half_life
            )
    else:
        policy = _policy_settings(basis, name, options, values, seconds is not None)
    for key, kept in values.items():
        if key == "cost" or node_values.is_table(given[key]):  # elsewhere, NaN asks for the average
            node_values.warn_of_gaps(kept, basis.graph)
    for key, arrays in inputs.items():
        archives.check_size(key, sum(array.nbytes for array in arrays.values()))
    with ledger.creating() as db:
        db.write(
            "INSERT INTO settings (policy, seed, holdout, created_at, half_life_seconds, goal) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (json.dumps(policy), seed, float(holdout), db.timestamp(), seconds, goal),
        )
        record_basis(ledger, db, basis, path)
        for key, arrays in inputs.items():
            archives.store(db, key, arrays)
    return basis


def _combined(old: NodeValues | None, new: NodeValues, graph: Graph) -> NodeValues:
    """Values for only some nodes leave the others theirs, but a revised prior mean replaces the old one."""
    if old is None or len(new.nodes) == graph.n_nodes:
        return new
    revises = (old.positions(graph)[graph.find_rows(new.nodes)] >= 0).any()
    return new if new.name == "prior_mean" and revises else old.updated(new, graph)


def rebase(
    ledger: Ledger, path: PathLike, given: Mapping[str, Any], reading: Mapping[str, Any]
) -> tuple[dict[str, Any], Basis]:
    basis = Basis.load(basis_path(path))
    basis.vectors  # noqa: B018 (its first use checks it for damage)
    values = node_values.read(given, basis.graph, reading)
    with ledger.writing() as db:
        return _move(ledger, db, basis, path, values), basis


def _move(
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
        _check_model(basis, before.policy, values)
        void_models(db)
        for kept in values.values():
            node_values.warn_of_gaps(kept, graph)
    if moved and 2 * len(gone) > len(tried):
        warnings.warn(
            "most of the nodes tried are not in this graph. If it is the wrong one, rebase back.",
            stacklevel=4,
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
