"""A population's state as plain arrays: for its file, for pickling, and for the move to another basis."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks, progress
from sparsebandit.bandit.spectral import Arrays, read_archive
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph, graph_of_ids
from sparsebandit.output import PathLike
from sparsebandit.population.pool import SETTINGS, Pool
from sparsebandit.population.reward_log import History
from sparsebandit.spectrum import Basis

# Version 2 added the history's ages, the picks' times and the retired nodes. Version 1 holds another fit.
KIND, _VERSION = "population", 2
_FIT = "fit_"


@dataclass(slots=True)
class Picks:
    """One user's picks. It outlives the cores, each of which serves one request."""

    count: int = 0
    pending: list[tuple[int, int, float]] = field(default_factory=list)
    """The number, row and time of each unanswered pick, oldest first."""
    cancelled: list[int] = field(default_factory=list)
    """Rows. They stay used up, and count against a budget."""

    def add(self, rows: list[int]) -> None:
        self.pending += [(pick, row, time.time()) for pick, row in enumerate(rows, self.count)]
        self.count += len(rows)

    def release(self, rows: list[int]) -> int:
        """Drop the oldest pending pick of each of `rows`. Returns how many there were."""
        left, before, self.pending = Counter(rows), self.pending, []
        for pick in before:
            left[pick[1]] -= 1
            if left[pick[1]] < 0:
                self.pending.append(pick)
        return len(before) - len(self.pending)

    def unanswered(self) -> list[int]:
        return [row for _, row, _ in self.pending] + self.cancelled


@dataclass(frozen=True)
class State:
    pool: Pool
    seed: int
    picks: dict[str, Picks]
    history: dict[str, Any] | None
    """Its summary."""
    nodes: Graph
    """Only for its ids: those of the basis, and then the retired ones, which an earlier basis had."""


def _text(names: Any) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(list(names)).encode(), dtype=np.uint8)


def contents(state: State) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays, which later rewards and picks do not change."""
    pool, log, sign = state.pool, state.pool.log, state.pool.log.sign
    header = {
        "version": _VERSION,
        "basis": pool.basis.fingerprint,
        "seed": state.seed,
        "settings": {name: getattr(pool, name) for name in SETTINGS},
        "history": state.history,
        "history_size": log.history_size,
        "missing_reward": None if log.missing_reward is None else sign * log.missing_reward,
    }
    served = list(enumerate(state.picks.values()))
    pending = [(user, pick, row) for user, picks in served for pick, row, _ in picks.pending]
    cancelled = [(user, row) for user, picks in served for row in picks.cancelled]
    arrays: Arrays = {
        "names": _text(log.numbers),
        "users": log.entries.users[: log.size],
        "rows": log.entries.rows[: log.size],
        "rewards": sign * log.entries.rewards[: log.size],
        "served": _text(state.picks),
        "picks": np.array([picks.count for _, picks in served], dtype=np.int64),
        "pending": np.array(pending, dtype=np.int64).reshape(-1, 3),
        "since": np.array([since for _, picks in served for _, _, since in picks.pending]),
        "retired": _text(state.nodes.ids[pool.basis.n_nodes :].tolist()),
        "cancelled": np.array(cancelled, dtype=np.int64).reshape(-1, 2),
    }
    if log.ages is not None:
        arrays["ages"] = log.ages
    if pool.costs is not None:
        arrays["cost"] = pool.costs.array
    if pool.components is not None:
        arrays["features"] = pool.components
    return header, arrays | {_FIT + name: array for name, array in pool.snapshot().items()}


def _below(limit: int, numbers: NDArray[Any]) -> NDArray[np.int64]:
    """Kernels do not check their indices."""
    if numbers.ndim != 1 or (numbers.size and not 0 <= numbers.min() <= numbers.max() < limit):
        raise ValueError("it names users or nodes that it lacks")
    return numbers.astype(np.int64, casting="safe")


def read(path: PathLike, basis: Basis, search: str) -> State:
    with read_archive(path, basis, KIND, newest=_VERSION) as (header, arrays):
        if header["version"] == 1:  # it is fitted again, and its picks count as made now
            now = np.full(len(arrays["pending"]), time.time())
            arrays = _without_fit(arrays) | {"retired": _text([]), "since": now}
        return restored(header, arrays, basis, search)


def restored(header: dict[str, Any], arrays: Arrays, basis: Basis, search: str, **values: Any) -> State:
    """The reverse of `contents`. `values` replace the stored `features` and `cost`."""
    names, retired, served = (json.loads(arrays[name].tobytes()) for name in ("names", "retired", "served"))
    nodes = _with_retired(basis.graph, retired)
    users, rows = _below(len(names), arrays["users"]), _below(nodes.n_nodes, arrays["rows"])
    rewards, old = checks.finite_array("its rewards", arrays["rewards"]), header["history_size"]
    ages = arrays["ages"].astype(np.float64).reshape(old) if "ages" in arrays else None
    history = History(names, users[:old], rows[:old], rewards[:old], header["missing_reward"], ages=ages)
    values = {"cost": arrays.get("cost"), "components": arrays.get("features")} | values
    settings = {name: header["settings"][name] for name in SETTINGS}
    pool = Pool(basis, history, search=search, retired=len(retired), **values, **settings)
    pool.learn([names[user] for user in users[old:].tolist()], rows[old:], rewards[old:])
    if fit := {name.removeprefix(_FIT): arrays[name] for name in arrays if name.startswith(_FIT)}:
        pool.restore(fit)
    picks = [Picks(count) for count in arrays["picks"].tolist()]
    for table in (arrays["pending"], arrays["cancelled"]):
        _below(nodes.n_nodes, table[:, -1])
    for (user, pick, row), since in zip(arrays["pending"].tolist(), arrays["since"].tolist(), strict=True):
        picks[user].pending.append((pick, row, since))
    for user, row in arrays["cancelled"].tolist():
        picks[user].cancelled.append(row)
    return State(pool, header["seed"], dict(zip(served, picks, strict=True)), header["history"], nodes)


def _without_fit(arrays: Arrays) -> Arrays:
    return {name: array for name, array in arrays.items() if not name.startswith(_FIT)}


def _with_retired(graph: Graph, retired: list[Any]) -> Graph:
    if not retired:
        return graph
    ids = [*graph.ids.tolist(), *retired]
    numbers = all(isinstance(node, int) for node in ids)
    return graph_of_ids(np.array(ids) if numbers else np.array(list(map(str, ids)), dtype=object))


def rebased(state: State, basis: Basis, features: Any, cost: Any) -> State:
    """The same rewards and picks on the rows of `basis`. Those of their nodes that it lacks retire."""
    header, arrays = contents(state)
    arrays = _without_fit(arrays)
    moved = basis.graph.find_rows(state.nodes.ids)
    if (moved < 0).all():
        raise InputError("the new basis has none of the population's nodes. Give one with the same ids.")
    present = moved[: state.pool.basis.n_nodes]
    named = np.concatenate([arrays["rows"], arrays["pending"][:, -1], arrays["cancelled"][:, -1]])
    retired = np.unique(named[moved[named] < 0])
    given = {name: value for name, value in {"features": features, "cost": cost}.items() if value is not None}
    for name in ("features", "cost"):
        if name in arrays and name not in given:
            old = arrays[name]
            arrays[name] = np.repeat(old.mean(axis=0, keepdims=True), basis.n_nodes, axis=0)
            arrays[name][present[present >= 0]] = old[present >= 0]
            if new := basis.n_nodes - int((present >= 0).sum()):
                progress.caution(
                    f"{new:,} new nodes get the average {name}, until `rebase` is given `{name}=`."
                )
    moved[retired] = basis.n_nodes + np.arange(len(retired))
    arrays |= {"rows": moved[arrays["rows"]], "retired": _text(state.nodes.ids[retired].tolist())}
    for table in (arrays["pending"], arrays["cancelled"]):
        table[:, -1] = moved[table[:, -1]]
    return restored(header, arrays, basis, state.pool.search, **given)
