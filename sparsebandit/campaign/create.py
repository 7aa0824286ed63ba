"""Starting a campaign, and moving it to another basis or store. Its settings are fixed for good.

Settings and values are checked by making the model once. Trials name nodes by id, so a rebase touches none.
"""

import json
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandit import checks
from sparsebandit.bandit.registry import POLICIES, STORABLE, from_settings
from sparsebandit.bandit.spectral import settings_of
from sparsebandit.campaign import inputs
from sparsebandit.campaign.records import parse_duration, void_models
from sparsebandit.campaign.replay import new_pool
from sparsebandit.campaign.store import schema
from sparsebandit.campaign.store.ledger import Database, Ledger
from sparsebandit.campaign.transaction import POOLED, Cache, basis_path, ledger_at, refuse_addresses
from sparsebandit.campaign.wording import EXPORT_COLUMNS, TableWords
from sparsebandit.errors import InputError
from sparsebandit.output import PathLike
from sparsebandit.spectrum import Basis


def _split_half_life(given: Any) -> tuple[Any, timedelta | None]:
    """As a number of rewards, or else as a time."""
    time = given.astype("timedelta64[us]").item() if isinstance(given, np.timedelta64) else given
    if isinstance(given, str):
        with suppress(ValueError):
            return float(given), None
        if (time := parse_duration(given)) is None:
            raise InputError(f"a half-life is a number of rewards, or a time such as 30d, not {given!r}.")
    if not isinstance(time, timedelta):
        return time, None
    if time < timedelta(milliseconds=1):
        raise InputError(f"a half-life must be a millisecond or longer, not {time!r}.")
    return None, time


def _policy(
    basis: Basis, values: dict[str, Any], pooled: bool, by_time: bool, policy: str, **options: Any
) -> dict[str, Any]:
    """Its settings, for JSON."""
    if pooled:
        if policy != "spectral-ts" or options.pop("model") is not None:
            raise InputError(
                "a pooled campaign has a model and rule of its own. Leave out `policy=` and `model=`."
            )
        pool = new_pool(basis, options, **values)
        return {"policy": POOLED, "model": {"name": POOLED}} | {name: getattr(pool, name) for name in options}
    if policy not in STORABLE:
        raise InputError(f"a campaign's policy is {' or '.join(STORABLE)}, not {policy!r}.")
    if by_time:  # a model that cannot fade says so now
        POLICIES[policy].make(basis, **options | {"half_life": 1})
    return settings_of(POLICIES[policy].make(basis, **options, **values))


def _record_basis(ledger: Ledger, db: Database, path: PathLike, new: Basis | None = None) -> None:
    """Make `new` the basis in use, or else note the place of the one that is."""
    # The folder is resolved, as the ledger's is. The file is not: a link beside the ledger moves with it.
    relative = absolute = Path(path).parent.resolve() / Path(path).name
    if ledger.path is not None and absolute.drive == ledger.path.drive:
        relative = Path(os.path.relpath(absolute, ledger.path.parent))
    place = {"relative_path": os.fsencode(relative.as_posix()), "absolute_path": os.fsencode(absolute)}
    if new is None:
        db.update("bases", db.row("SELECT max(id) FROM bases")[0], **place)
    else:
        facts = {"fingerprint": new.fingerprint, "nodes": new.n_nodes, "since": db.timestamp()}
        db.insert("bases", text_ids=int(new.ids.dtype == object), **facts, **place)


def create(path: PathLike, **options: Any) -> Basis:
    """`options` are the other arguments of `Campaign.create`. Those that are left over go to the policy."""
    ledger, place, reading = ledger_at(path), options.pop("basis"), options.pop("reading") or {}
    basis, given = Basis.load(basis_path(place)), {name: options.pop(name) for name in inputs.PER_NODE}
    holdout, history, missing, goal = map(options.pop, ("holdout", "history", "missing_reward", "goal"))
    seed = checks.whole_number("seed", options.pop("seed"))
    pooled = checks.flag("pool", options.pop("pool")) or history is not None
    options["half_life"], time = _split_half_life(options["half_life"])
    if not 0 <= checks.as_float(holdout) < 1:
        raise InputError(f"the holdout is a share from 0 to below 1, such as 0.1, not {holdout!r}.")
    if missing is not None and history is None:
        raise InputError(
            "`missing_reward=` is the reward of pairs that the history lacks. Give `history=` too."
        )
    if goal is None:
        goal = (words := TableWords.of(basis)) and words.goal()
    elif (goal := checks.checked_name("goal", goal)).lower() in ("", *EXPORT_COLUMNS):
        raise InputError(
            f"the goal cannot be named {goal!r}, as a column of `export` is. Choose another name."
        )
    refuse_addresses(history)
    ledger.check_new()
    values = inputs.read(given, graph := basis.graph, reading)
    policy = _policy(basis, inputs.for_policies(values, graph), pooled, time is not None, **options)
    stored = {name: kept.arrays() for name, kept in values.items()}
    if history is not None:
        stored["history"] = inputs.read_history(history, graph, reading, missing, time or policy["half_life"])
    for name, kept in values.items():
        if name == "cost" or inputs.is_table(given[name]):  # elsewhere, NaN asks for the average
            kept.warn_of_gaps(graph)
    with ledger.transaction("create") as db:
        columns = "policy, seed, holdout, created_at, half_life_seconds, goal"
        row = json.dumps(policy), seed, float(holdout), db.timestamp(), time and time.total_seconds(), goal
        db.write(f"INSERT INTO settings ({columns}) VALUES (?, ?, ?, ?, ?, ?)", *row)
        _record_basis(ledger, db, place, basis)
        for name, arrays in stored.items():
            inputs.store(db, name, arrays)
    return basis


def rebase(cache: Cache, path: PathLike, reading: Mapping[str, Any], **arguments: Any) -> dict[str, Any]:
    basis = Basis.load(basis_path(path))
    basis.vectors  # noqa: B018 (its first use checks it for damage)
    given = inputs.read(arguments, graph := basis.graph, reading)
    with cache.begin("write") as tx:
        db, before, values = tx.db, tx.settings, inputs.load(tx)
        if "cost" in given and "cost" not in values:
            raise InputError(
                "this campaign was started without costs, so its trials have none. Leave out `cost=`."
            )
        moved = basis.fingerprint != before.fingerprint
        _record_basis(cache.ledger, db, path, basis if moved else None)
        for name, new in given.items():
            values[name] = values[name].updated(new, graph) if name in values else new
            inputs.store(db, name, values[name].arrays())
        if moved or given:
            make = new_pool if before.pooled else from_settings
            make(basis, before.policy, **inputs.for_policies(values, graph))
            void_models(db)
            for kept in values.values():
                kept.warn_of_gaps(graph)
        tried = dict(db.execute("SELECT node, count(*) FROM trials GROUP BY node").fetchall())
        gone = np.array(list(tried.values()), np.int64)[graph.find_rows(tried) < 0]
        if moved and 2 * len(gone) > len(tried):
            problem = "most of the nodes tried are not in this graph. If it is the wrong one, rebase back."
            warnings.warn(problem, stacklevel=3)
    cache.basis = basis
    return {
        "changed": moved or bool(given),
        "moved": moved,
        "nodes_before": before.nodes,
        "nodes": basis.n_nodes,
        "tried_nodes": len(tried),
        "gone_nodes": len(gone),
        "gone_trials": int(gone.sum()),
    }


def copy(cache: Cache, target: Ledger) -> None:
    """Row for row, from one consistent view into one transaction."""
    target.check_new()
    # The source is let go before the commit, so that no failure of its own can follow a copy that was made.
    with target.transaction("create") as new, cache.begin("read") as old:
        for table in schema.TABLES:
            rows = old.db.execute(f"SELECT * FROM {table} ORDER BY 1")
            statement = f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})"
            for row in rows:
                new.write(statement, *row)
        with suppress(InputError):  # a host that has no basis can still copy
            _record_basis(target, new, old.find_basis()[1])
