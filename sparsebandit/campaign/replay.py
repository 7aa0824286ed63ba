"""Each user's policy, brought up to date from the ledger: from where this process left it, or from the
start. Both give the same picks."""

import hashlib
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sparsebandit import __version__
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.registry import from_settings
from sparsebandit.campaign import inputs
from sparsebandit.campaign.records import STANDING, STATE, User
from sparsebandit.campaign.store.ledger import Mode
from sparsebandit.campaign.store.schema import pack_arrays, unpack_arrays
from sparsebandit.campaign.transaction import Cache, Settings, Transaction
from sparsebandit.errors import InputError
from sparsebandit.spectrum import Basis

if TYPE_CHECKING:
    from sparsebandit.population.pool import Pool
    from sparsebandit.population.reward_log import History

_WARM_USERS, _WARM_NODES = 256, 50_000_000
"""Users whose models are kept, and their nodes in all, at about 20 bytes each. Others are replayed."""
_MARKS = (
    "SELECT asks.id, asked_at, tells.id, told_at FROM settings "
    "LEFT JOIN asks ON asks.id = {} LEFT JOIN tells ON tells.id = {}"
)
"""An ask and a tell, by which a ledger is told from a backup that was put in its place."""
_LAST_MARKS = _MARKS.format("(SELECT max(id) FROM asks)", "(SELECT max(id) FROM tells)")


class Rewards(NamedTuple):
    """In the order told. Those of nodes that have left the graph are left out."""

    trials: tuple[int, ...]
    rows: Rows
    values: Values
    clock: Values | None
    """In half-lives, where rewards fade by time."""
    labels: tuple[Any, ...]
    """One more column, which the caller chose."""


@dataclass
class UserModel:
    """A user's policy, and how much of the ledger it has seen."""

    core: ModelCore
    edit_stamp: int
    rewards: int
    last_trial: int = 0
    failed: set[int] = field(default_factory=set)


@dataclass
class _WarmPool:
    pool: "Pool"
    history: "History | None"
    told: int = 0
    """The last place in the ledger's order that it has seen."""
    stored_fit: int | None = None


@dataclass
class _Models:
    """What a process keeps of its models between transactions."""

    settings: Settings
    marks: Any = None
    users: dict[int, UserModel] = field(default_factory=dict)
    """The one last used comes last."""
    pool: _WarmPool | None = None


class Replay(Transaction):
    """A transaction with the models. The caller holds the cache's lock."""

    def __init__(self, tx: Transaction) -> None:
        super().__init__(tx.cache, tx.db, tx.settings)
        self.values, self.served = inputs.current(tx), set[int]()
        models, marks = self.cache.models, self.db.row(_LAST_MARKS)
        continues = models and models.settings == self.settings
        if continues and marks != models.marks:
            continues = self.db.row(_MARKS.format("?", "?"), *models.marks[::2]) == models.marks
        self.models: _Models = models if continues else _Models(self.settings)
        self.cache.models, self.models.marks = self.models, marks

    def seed(self, user: User) -> int:
        """The unnamed user has the campaign's own seed, and so picks as a bare policy would."""
        digest = hashlib.blake2b(f"{self.settings.seed} {user.name}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) >> 1 if user.name else self.settings.seed

    def rewards(self, user: User, start: int, stop: int) -> Rewards:
        """The user's rewards after the first `start`, up to `stop`, labelled with their picks' numbers."""
        count, told = self._told("pick", "user = ?3", "told", start, stop, user.id)
        if count != stop - start:
            raise self.ledger.damaged(f"of the {stop:,} rewards of user {user.name!r}, some are missing")
        return told

    def failed_rows(self, user: User) -> set[int]:
        """Those whose latest trial failed."""
        later = f"SELECT 1 FROM trials WHERE user = ?1 AND node = tried.node AND id > tried.id AND {STANDING}"
        failed = "SELECT node FROM trials AS tried WHERE user = ?1 AND told IS NULL AND failed_at IS NOT NULL"
        return set(self.rows(self.db.column(f"{failed} AND NOT EXISTS ({later})", user.id)).tolist()) - {-1}

    def known_rows(self, user: User) -> Rows:
        """The rows that the user tried before the campaign began."""
        return np.zeros(0, np.int64)

    def as_of(self, user: User, known: int, pool_known: int | None = None) -> ModelCore:
        """A new policy that knows the user's first `known` rewards, and has nothing pending."""
        with self._known_policy():
            core = from_settings(self.basis, self.settings.policy, seed=self.seed(user), **self.values)
        if known:
            told = self.rewards(user, 0, known)
            core.update(told.rows, told.values, told.clock)
        return core

    def ready(self, user: User) -> UserModel:
        """The user's policy as it stands, about to pick. The transaction must be one that writes."""
        kept = self.models.users
        self.served.add(user.id)
        if (model := kept.pop(user.id, None)) is None or not self._caught_up(model, user):
            model = UserModel(self.as_of(user, user.rewards), user.edit_stamp, user.rewards)
        kept[user.id] = model
        if len(kept) > min(_WARM_USERS, max(1, _WARM_NODES // self.basis.n_nodes)):
            del kept[next(iter(kept))]
        return self._with_unanswered(model, user)

    def _told(self, label: str, whose: str, place: str, *values: int) -> tuple[int, Rewards]:
        """Those whose `place` is after the first value, up to the second. The count includes gone nodes."""
        seconds, clock = self.settings.half_life_seconds, None
        time = "(SELECT told_at FROM tells WHERE tells.id = tell)" if seconds else "0"
        query = f"SELECT id, node, reward, {time}, {label} FROM trials WHERE {whose} AND {place} > ?1"
        told = self.db.execute(f"{query} AND {place} <= ?2 ORDER BY {place}", values).fetchall()
        rows = self.rows([reward[1] for reward in told])
        kept = list(compress(told, (rows >= 0).tolist()))
        trials, _, rewards, times, labels = zip(*kept, strict=True) if kept else ((),) * 5
        if seconds:
            moments = np.array([t.removesuffix("Z") for t in (self.settings.created_at, *times)], "M8[ms]")
            clock = (moments[1:] - moments[0]) / np.timedelta64(1, "s") / seconds
        return len(told), Rewards(trials, rows[rows >= 0], np.array(rewards, np.float64), clock, labels)

    def _caught_up(self, model: UserModel, user: User) -> bool:
        """Teach the model the rewards that have come since. False where only a rebuild would be exact."""
        if model.edit_stamp != user.edit_stamp or model.rewards > user.rewards:
            return False
        if model.failed and model.failed != self.failed_rows(user):
            return False
        if model.rewards < user.rewards:
            told = self.rewards(user, model.rewards, user.rewards)
            # A core takes each reward for the answer to its row's oldest pending pick.
            queues = {row: iter(model.core.pending.get(row, ())) for row in told.rows.tolist()}
            for row, pick in zip(told.rows.tolist(), told.labels, strict=True):
                if next(queues[row], pick) != pick:
                    return False
            model.core.update(told.rows, told.values, told.clock)
            model.rewards = user.rewards
        return True

    def _with_unanswered(self, model: UserModel, user: User) -> UserModel:
        """Add the trials without a reward that the model has not seen."""
        core, unseen = model.core, f"user = ? AND told IS NULL AND id > ? AND {STANDING}"
        query = f"SELECT id, node, pick, {STATE} FROM trials WHERE {unseen} ORDER BY pick"
        if trials := self.db.execute(query, (user.id, model.last_trial)).fetchall():
            numbers, nodes, picks, states = zip(*trials, strict=True)
            rows, model.last_trial = self.rows(nodes), max(numbers)
            for row, pick, state in zip(rows.tolist(), picks, states, strict=True):
                if row >= 0 and state == "pending":
                    core.hold(pick, row)
            core.spend(rows[rows >= 0])
            if "failed" in states:
                model.failed = self.failed_rows(user)
                for row in model.failed:
                    core.closed.set(row, True)
        core.picks, core.used = user.picks, user.spent
        return model

    @contextmanager
    def _known_policy(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError) as error:
            advice = "It was left untouched. Upgrade sparsebandit."
            lacked = f"a policy that this sparsebandit lacks ({self.settings.policy})"
            raise InputError(f"{self.ledger.name} records {lacked}. {advice}") from error


def new_pool(basis: Basis, options: Mapping[str, Any], history: Any = None, **values: Any) -> "Pool":
    from sparsebandit.population.pool import SETTINGS, Pool

    if "prior_mean" in values:
        raise InputError(
            "a pooled campaign learns each node's mean from its users. Leave out `prior_mean=`, or give "
            "those numbers as `features=`."
        )
    return Pool(basis, history, **{name: options[name] for name in SETTINGS}, **values)


class PooledReplay(Replay):
    """One pool takes all users' rewards in the order told, and gives each request a short-lived policy."""

    def known_rows(self, user: User) -> Rows:
        if (history := self._current().history) is None or user.name not in history.names:
            return super().known_rows(user)
        return np.unique(history.rows[history.users == history.names.index(user.name)])

    def as_of(self, user: User, known: int, pool_known: int | None = None) -> ModelCore:
        warm = self._current() if pool_known is None else self._advanced(self._new(), pool_known)
        return warm.pool.core(user.name, self.seed(user))

    def ready(self, user: User) -> UserModel:
        """It also spares other processes the pool's fit, unless one of them has stored that already."""
        warm = self._current()
        model = UserModel(warm.pool.core(user.name, self.seed(user)), user.edit_stamp, user.rewards)
        if warm.stored_fit != (size := warm.pool.fitted_on):
            if warm.stored_fit is None or self.db.column("SELECT rewards FROM snapshots") != [size]:
                state = pack_arrays(warm.pool.snapshot())
                self.db.write("DELETE FROM snapshots")
                if len(state) <= inputs.LARGEST_BYTES:
                    checksum = self._checksum(size, state)
                    self.db.write("INSERT INTO snapshots VALUES (?, ?, ?)", size, checksum, state)
            warm.stored_fit = size
        return self._with_unanswered(model, user)

    def _new(self) -> _WarmPool:
        history = inputs.load_history(self)
        with self._known_policy():
            return _WarmPool(new_pool(self.basis, self.settings.policy, history, **self.values), history)

    def _current(self) -> _WarmPool:
        warm, self.models.pool = self.models.pool, None  # an interrupt must not leave it half taught
        if warm is None:
            warm = self._new()
            stored = self.db.row("SELECT rewards, CAST(state AS BLOB), checksum FROM snapshots")
            if stored and self._checksum(*stored[:2]) == stored[2]:
                warm.stored_fit = stored[0]
                warm.pool.restore(unpack_arrays(stored[1]))
        self.models.pool = self._advanced(warm, self.settings.pool_rewards)
        return warm

    def _checksum(self, rewards: int, state: bytes) -> int:
        """A snapshot made by another release, or on another basis, fails this and is passed over."""
        context = (__version__, self.settings.fingerprint, self.settings.policy, rewards)
        return zlib.crc32(state, zlib.crc32(repr(context).encode()))

    def _advanced(self, warm: _WarmPool, stop: int) -> _WarmPool:
        if stop > warm.told:
            name = "(SELECT name FROM users WHERE users.id = user)"
            _, told = self._told(name, "TRUE", "pool_told", warm.told, stop)
            warm.pool.learn(told.labels, told.rows, told.values, told.clock)
            warm.told = stop
        return warm


def replay_of(tx: Transaction) -> Replay:
    return PooledReplay(tx) if tx.settings.pooled else Replay(tx)


@contextmanager
def replaying(cache: Cache, mode: Mode) -> Iterator[Replay]:
    """The models that picked are kept only if the transaction commits."""
    replay = None
    with cache.lock:
        try:
            with cache.begin(mode) as tx:
                yield (replay := replay_of(tx))
                marks = tx.db.row(_LAST_MARKS)
            replay.models.marks = marks
        except BaseException:
            for user in replay.served if replay else ():
                cache.models.users.pop(user, None)
            raise
