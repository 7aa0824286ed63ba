"""Campaigns whose users learn from each other. One pool takes all rewards in the order told, and each
request gets a short-lived policy from it."""

import warnings
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from sparsebandit import __version__, progress
from sparsebandit.bandit.core import Rows, Values
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.campaign.models.node_values import dialect_of
from sparsebandit.campaign.models.replay import Replay, Rewards, UserModel
from sparsebandit.campaign.records.settings import POOLED
from sparsebandit.campaign.records.users import User, checked_name, find_user
from sparsebandit.campaign.store import archives
from sparsebandit.errors import InputError
from sparsebandit.graph import Graph
from sparsebandit.population.history import History, read_history
from sparsebandit.population.pool import SETTINGS, Pool
from sparsebandit.spectrum import Basis


def _taken(values: Mapping[str, Any]) -> Mapping[str, Any]:
    if "prior_mean" in values:
        raise InputError(
            "a pooled campaign learns each node's mean from its users. Leave out `prior_mean=`, or give "
            "those numbers as `features=`."
        )
    return values


def settings_of(basis: Basis, options: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """For JSON. The pool checks them."""
    pool = Pool(basis, None, **options, **_taken(values))
    return {"policy": POOLED, "model": {"name": POOLED}, **{name: getattr(pool, name) for name in SETTINGS}}


def new_pool(
    basis: Basis, settings: Mapping[str, Any], history: History | None = None, **values: Any
) -> Pool:
    options = {name: settings[name] for name in SETTINGS}
    return Pool(basis, history, **options, **_taken(values))


def history_arrays(
    source: Any,
    graph: Graph,
    missing_reward: float | None,
    reading: Mapping[str, Any],
    half_life: float | timedelta | None,
) -> archives.Arrays:
    """By node id, so that the history survives a rebase."""
    history = read_history(source, graph, missing_reward, half_life, **dialect_of(reading))
    progress.remark(
        "History: {rewards:,} rewards by {users:,} users of {nodes:,} nodes.".format(**history.summary())
    )
    rows, positions = np.unique(history.rows, return_inverse=True)
    return {
        "names": archives.pack_ids([checked_name("user", name) for name in history.names]),
        "nodes": archives.pack_ids(graph.ids[rows]),
        "user_of": np.asarray(history.users, np.int32),
        "node_of": positions.astype(np.int32),
        "rewards": history.rewards,
        "missing_reward": np.array([] if history.missing_reward is None else [history.missing_reward], float),
        **({} if history.ages is None else {"ages": history.ages}),
    }


def _history(arrays: archives.Arrays | None, graph: Graph) -> History | None:
    if arrays is None:
        return None
    rows = graph.find_rows(archives.unpack_ids(arrays["nodes"]))[arrays["node_of"]]
    kept, missing = rows >= 0, next(iter(arrays["missing_reward"].tolist()), None)
    names, users = archives.unpack_ids(arrays["names"]), arrays["user_of"].astype(np.int64)
    return History(names, users, rows, arrays["rewards"], missing, ages=arrays.get("ages")).lines(kept)


@dataclass
class WarmPool:
    pool: Pool
    history: History | None
    told: int = 0
    """The last place in the ledger's order that it has seen."""
    stored_fit: int | None = None


class PooledReplay(Replay):
    def user(self, name: str) -> User:
        """Those who are only in the history can be looked at too, and so can a newcomer."""
        history = self._current().history
        if user := find_user(self.db, name):
            return user
        if name and (history is None or name not in history.names):  # it may be misspelt
            warnings.warn(f"user {name!r} has no trials, so this is what any newcomer gets.", stacklevel=3)
        return User(0, name)

    def as_of(self, user: User, known: int | None = None, pool_known: int | None = None) -> ModelCore:
        warm = self._current() if pool_known is None else self._advanced(self._new(), pool_known)
        return warm.pool.core(user.name, self.seed(user))

    def influences(self, core: ModelCore, row: int, told: Rewards) -> Values:
        """The pooled model gives the parts of a mean, but does not trace them to single rewards."""
        return np.zeros(len(told.rows))

    def bounds(self, core: ModelCore) -> Values:
        """Rewards of two values bound the means, as without pooling. Just two amounts do not show that."""
        values = self._some_values()
        recur = self._current().pool.log.size > 2 or values.tolist() == [0, 1]
        return values if len(values) == 2 and recur else core.bounds()

    def known_rows(self, user: User) -> Rows:
        history = self._current().history
        if history is None or user.name not in history.names:
            return super().known_rows(user)
        return np.unique(history.rows[history.users == history.names.index(user.name)])

    def ready(self, user: User) -> UserModel:
        warm = self._current()
        model = UserModel(warm.pool.core(user.name, self.seed(user)), user.edit_stamp, user.rewards)
        if warm.stored_fit != warm.pool.fitted_on:
            self._store_fit(warm)
        self._add_unanswered(model, user)
        return model

    def _some_values(self) -> Values:
        """The distinct rewards of all users, ascending. Of more than two, it may give only three."""
        query = "SELECT DISTINCT reward FROM trials WHERE told IS NOT NULL LIMIT 3"
        values = [reward for (reward,) in self.db.execute(query)]
        if (history := self._current().history) is not None:
            values += np.unique(history.rewards)[:3].tolist()
            values += [] if history.missing_reward is None else [history.missing_reward]
        return np.unique(np.array(values, np.float64))

    def _new(self) -> WarmPool:
        history = _history(archives.load(self.db, "history"), self.basis.graph)
        try:
            return WarmPool(new_pool(self.basis, self.settings.policy, history, **self.node_values), history)
        except (KeyError, TypeError) as error:
            raise self._unknown_policy() from error

    def _current(self) -> WarmPool:
        warm, self._warm.pool = self._warm.pool, None  # an interrupt must not leave it half taught
        if warm is None:
            warm = self._new()
            query = "SELECT rewards, checksum, CAST(state AS BLOB) FROM snapshots"
            for rewards, checksum, state in self.db.execute(query).fetchall():
                if checksum == self._checksum(rewards, state):
                    warm.stored_fit = rewards
                    warm.pool.restore(archives.from_bytes(state))
        self._warm.pool = self._advanced(warm, self.settings.pool_rewards)
        return warm

    def _store_fit(self, warm: WarmPool) -> None:
        """Spare other processes the fit, unless one of them has stored it already."""
        rewards, stored = warm.pool.fitted_on, self.db.execute("SELECT rewards FROM snapshots").fetchone()
        if warm.stored_fit is None or stored != (rewards,):
            state = archives.to_bytes(warm.pool.snapshot())
            if len(state) <= archives.LARGEST_BYTES:
                self.db.write("DELETE FROM snapshots")
                row = rewards, self._checksum(rewards, state), state
                self.db.write("INSERT INTO snapshots VALUES (?, ?, ?)", row)
        warm.stored_fit = rewards

    def _checksum(self, rewards: int, state: bytes) -> int:
        """A snapshot made by another release, or on another basis, fails this and is passed over."""
        context = (__version__, self.settings.fingerprint, self.settings.policy, rewards)
        return zlib.crc32(state, zlib.crc32(repr(context).encode()))

    def _advanced(self, warm: WarmPool, stop: int) -> WarmPool:
        if stop > warm.told:
            name = "(SELECT name FROM users WHERE users.id = user)"
            between = "pool_told > ? AND pool_told <= ? ORDER BY pool_told"
            told = self._in_graph(self._told(name, between, (warm.told, stop)))
            warm.pool.learn(told.labels, told.rows, told.values, told.clock)
            warm.told = stop
        return warm
