"""Each user's policy, brought up to date from the ledger: from where this process left it, or from the
start. Both give the same picks."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparsebandit.bandit.core import Rows, Values
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.registry import from_settings
from sparsebandit.campaign.records.queries import STANDING, STATE
from sparsebandit.campaign.records.settings import Settings
from sparsebandit.campaign.records.table_words import TableWords
from sparsebandit.campaign.records.users import User, known_user
from sparsebandit.campaign.store import Database, Ledger
from sparsebandit.errors import InputError
from sparsebandit.graph.ids import NodeId
from sparsebandit.spectrum import Basis

_WARM_USERS, _WARM_NODES = 256, 50_000_000
"""Users whose models are kept, and their nodes in all, at about 20 bytes each. Others are replayed."""


class Rewards(NamedTuple):
    """In the order told. Those of nodes that have left the graph are left out."""

    trials: Rows
    rows: Rows
    values: Values
    clock: Values | None
    """In half-lives, where rewards fade by time."""
    labels: list[Any]
    """One more column, which the caller chose."""


@dataclass
class UserModel:
    """A user's policy, and how much of the ledger it has seen."""

    core: ModelCore
    edit_stamp: int
    rewards: int
    last_trial: int = 0
    failed: set[int] = field(default_factory=set)
    """The rows whose latest trial failed."""


def _seconds_since(start: str, times: Sequence[str]) -> Values:
    moments = np.array([time.removesuffix("Z") for time in (start, *times)], "datetime64[ms]")
    return (moments[1:] - moments[0]) / np.timedelta64(1, "s")


@dataclass
class Warm:
    """What a process keeps of its models between transactions."""

    users: OrderedDict[int, UserModel] = field(default_factory=OrderedDict)
    pool: Any = None


class Replay:
    """Valid for the one transaction `db`. `node_values` are a policy's keyword arguments."""

    def __init__(
        self,
        ledger: Ledger,
        db: Database,
        settings: Settings,
        basis: Basis,
        node_values: dict[str, Any],
        warm: Warm,
    ) -> None:
        self.db, self.settings, self.basis, self.node_values = db, settings, basis, node_values
        self.in_use: OrderedDict[int, UserModel] = OrderedDict()
        """Taken from the warm ones or newly made."""
        self.words, self._ledger, self._warm = TableWords.of(basis), ledger, warm
        self._room = min(_WARM_USERS, max(1, _WARM_NODES // basis.n_nodes))

    def keep(self) -> None:
        """Keep the models in use, once the transaction has committed."""
        self._warm.users.update(self.in_use)
        while len(self._warm.users) > self._room:
            self._warm.users.popitem(last=False)

    def worded(self, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """With the settings of their nodes, on a table's basis."""
        return self.words.added(records) if self.words else records

    def rows(self, nodes: Sequence[NodeId]) -> Rows:
        """-1 for a node that has gone from the graph."""
        if self.settings.text_ids or self.settings.basis_number > 1:  # an earlier one may have had text
            return self.basis.graph.find_rows(nodes)
        return self.basis.graph.find_rows(np.fromiter(map(int, nodes), np.int64, len(nodes)))

    def user(self, name: str) -> User:
        return known_user(self.db, name)

    def seed(self, user: User) -> int:
        """The unnamed user has the campaign's own seed, and so picks as a bare policy would."""
        if not user.name:
            return self.settings.seed
        digest = hashlib.blake2b(f"{self.settings.seed} {user.name}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) >> 1

    def rewards(self, user: User, start: int, stop: int) -> Rewards:
        """The user's rewards after the first `start`, up to `stop`, labelled with their picks' numbers."""
        told = self._told("pick", "user = ? AND told > ? AND told <= ? ORDER BY told", (user.id, start, stop))
        if len(told) != stop - start:
            raise self._ledger.damaged(
                f"user {user.name!r} should have {stop:,} rewards, and some are missing"
            )
        return self._in_graph(told)

    def as_of(self, user: User, known: int | None = None, pool_known: int | None = None) -> ModelCore:
        """For looking only: the belief after the user's first `known` rewards (default all)."""
        return self._rebuilt(user, user.rewards if known is None else known).core

    def influences(self, core: ModelCore, row: int, told: Rewards) -> Values:
        """How far each of the user's rewards moved the mean of `row`."""
        return core.influences(row, told.rows, told.values) if len(told.rows) else np.zeros(0)

    def bounds(self, core: ModelCore) -> Values:
        """The least and the most that an expected reward can be."""
        return core.bounds()

    def known_rows(self, user: User) -> Rows:
        """The rows that the user tried before the campaign began."""
        return np.zeros(0, np.int64)

    def ready(self, user: User) -> UserModel:
        """The user's policy as it stands, about to pick. The transaction must be one that writes."""
        model = self._warm.users.pop(user.id, None)
        if model is None or not self._caught_up(model, user):
            model = self._rebuilt(user, user.rewards)
        self._add_unanswered(model, user)
        self.in_use[user.id] = model
        if len(self.in_use) > self._room:
            self.in_use.popitem(last=False)
        return model

    def _told(self, label: str, condition: str, values: tuple[Any, ...]) -> list[Any]:
        by_time = self.settings.half_life_seconds is not None
        time = "(SELECT told_at FROM tells WHERE tells.id = tell)" if by_time else "0"
        query = f"SELECT id, node, reward, {time}, {label} FROM trials WHERE {condition}"
        return self.db.execute(query, values).fetchall()

    def _in_graph(self, told: list[Any]) -> Rewards:
        rows, seconds = self.rows([reward[1] for reward in told]), self.settings.half_life_seconds
        if len(rows) and rows.min() < 0:
            told, rows = [told[i] for i in np.flatnonzero(rows >= 0).tolist()], rows[rows >= 0]
        trials, _, values, times, labels = zip(*told, strict=True) if told else ((),) * 5
        clock = None if seconds is None else _seconds_since(self.settings.created_at, times) / seconds
        return Rewards(np.array(trials, np.int64), rows, np.array(values, np.float64), clock, list(labels))

    def _caught_up(self, model: UserModel, user: User) -> bool:
        """Teach the model the rewards that have come since. False where only a rebuild would be exact."""
        if model.edit_stamp != user.edit_stamp or model.rewards > user.rewards:
            return False
        if model.rewards == user.rewards:
            return True
        told, pending = self.rewards(user, model.rewards, user.rewards), model.core.pending
        # A core takes each reward for the answer to its row's oldest pending pick.
        queues = {row: iter(pending.get(row, ())) for row in told.rows.tolist()}
        for row, pick in zip(told.rows.tolist(), told.labels, strict=True):
            if row in model.failed or next(queues[row], pick) != pick:
                return False
        model.core.update(told.rows, told.values, told.clock)
        model.rewards = user.rewards
        return True

    def _rebuilt(self, user: User, rewards: int) -> UserModel:
        """After the user's first `rewards`, with nothing pending."""
        try:
            core = from_settings(self.basis, self.settings.policy, seed=self.seed(user), **self.node_values)
        except (KeyError, TypeError) as error:
            raise self._unknown_policy() from error
        if rewards:
            told = self.rewards(user, 0, rewards)
            core.update(told.rows, told.values, told.clock)
        return UserModel(core, user.edit_stamp, rewards)

    def _add_unanswered(self, model: UserModel, user: User) -> None:
        """Add the trials without a reward that the model has not seen."""
        core = model.core
        retried = (
            "state = 'failed' AND EXISTS (SELECT 1 FROM trials "
            f"WHERE user = ?1 AND node = tried.node AND id > tried.id AND {STANDING})"
        )
        trials = self.db.execute(
            f"SELECT id, node, pick, state, {retried} "
            f"FROM (SELECT id, node, pick, {STATE} AS state FROM trials "
            f"WHERE user = ?1 AND told IS NULL AND id > ?2 AND {STANDING}) AS tried ORDER BY pick",
            (user.id, model.last_trial),
        ).fetchall()
        if trials:
            rows = self.rows([trial[1] for trial in trials])
            for (_, _, pick, state, _), row in zip(trials, rows.tolist(), strict=True):
                if row in model.failed:
                    model.failed.remove(row)
                    core.closed.set(row, False)
                if row >= 0 and state == "pending":
                    core.hold(pick, row)
            failed = [i for i, trial in enumerate(trials) if trial[3] == "failed" and not trial[4]]
            for row in rows[failed].tolist():
                if row >= 0:
                    model.failed.add(row)
                    core.closed.set(row, True)
            core.spend(rows[rows >= 0])
            model.last_trial = max(trial[0] for trial in trials)
        core.picks, core.used = user.picks, user.spent

    def _unknown_policy(self) -> InputError:
        recorded = self.settings.policy
        return InputError(
            f"{self._ledger.name} records a policy that this sparsebandit lacks ({recorded['policy']}, "
            f"{recorded['model']}). It was left untouched. Upgrade sparsebandit."
        )
