"""Making and recording batches of picks in one transaction, with a share at random as the yardstick."""

import warnings
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from sparsebandit import checks, progress
from sparsebandit.bandit import Rows
from sparsebandit.bandit.core import Core
from sparsebandit.campaign.records import Predictions, User, add_user, checked_key, or_blank, user_name
from sparsebandit.campaign.replay import Replay, replaying
from sparsebandit.campaign.transaction import Cache
from sparsebandit.errors import ExhaustedError, InputError, LimitError

Pick = dict[str, Any]

_MOST_PICKS = 1_000_000
_ROUND_OFF = 1e-9


def ask(cache: Cache, count: int, only: Any, user: Any, users: Any, key: Any, random: bool) -> Predictions:
    if users is not None and (user is not None or isinstance(users, str) or not isinstance(users, Iterable)):
        raise InputError("give either `user=` with one user, or `users=` with a list.")
    names = list(dict.fromkeys(map(user_name, [user] if users is None else users)))
    count, random = checks.whole_number("count", count, 1), checks.flag("random", random)
    if (total := count * len(names)) > _MOST_PICKS:
        raise LimitError(f"one ask makes at most {_MOST_PICKS:,} picks, not {total:,}. Split it.")
    if cache.basis is None:
        with cache.begin("read") as tx:
            tx.basis.graph  # noqa: B018 (loaded before other writers are locked out)
    with replaying(cache, "write") as replay:
        among = None if only is None else np.unique(replay.basis.graph.rows_of(only))
        return _Request(replay, count, among, checked_key(key), random).serve(names)


class _Request:
    def __init__(self, replay: Replay, count: int, among: Rows | None, key: str | None, random: bool) -> None:
        self._replay, self._db, self._settings = replay, replay.db, replay.settings
        self._count, self._among, self._key = count, among, key
        self._candidates = replay.basis.n_nodes if among is None else len(among)
        self._random_share = 1.0 if random else replay.settings.holdout
        self._spent: dict[str, float] = {}
        self._blank_reason: str | None = None

    def serve(self, names: list[str]) -> Predictions:
        users = [add_user(self._db, name) for name in names]
        batches = self._earlier_batches(users) if self._key else {}
        unserved = [user for user in users if user not in batches]
        # A bar would cost a single request more than its pick.
        shown = progress.bar("Picking", unit="user", iterable=unserved) if len(unserved) > 1 else unserved
        for done, user in enumerate(shown):
            batches[user] = self._new_batch(user, len(unserved) - done)
        budget, spent = self._settings.policy.get("budget"), self._spent
        if over := [name for name in spent if budget and spent[name] > budget * (1 + _ROUND_OFF)]:
            name = max(over, key=spent.__getitem__)
            whose = f"{f' of user {name!r}' if name else ''} ({spent[name]:,.10g} of {budget:,.10g})"
            whose += f", and that of {len(over) - 1:,} more" if len(over) > 1 else ""
            problem = f"these picks go past the budget{whose}. It is no hard limit, so they were made."
            warnings.warn(problem, stacklevel=4)
        picks = [pick for user in users for pick in batches[user]]
        if self._blank_reason is None and any(pick["sd"] is None for pick in picks):
            self._blank_reason = "the rewards were too few, or too alike, when these picks were made"
        return Predictions(self._replay.worded(picks), self._blank_reason)

    def _pick(self, user: User, trial: int, node: Any, mean: Any, sd: Any) -> Pick:
        node = self._settings.node_id(node)
        return {"trial": trial, "user": user.name, "node": node, "mean": mean, "sd": sd, "reward": None}

    def _earlier_batches(self, users: list[User]) -> dict[User, list[Pick]]:
        """Of those who were served under this key before."""
        ask, batches = "SELECT id FROM asks WHERE user = ? AND key = ?", {}
        query = f"SELECT id, node, mean, sd FROM trials WHERE ask = ({ask}) ORDER BY id"
        for user in users:
            if batch := [self._pick(user, *row) for row in self._db.execute(query, (user.id, self._key))]:
                batches[user] = batch
        if other := set(map(len, batches.values())) - {self._count}:
            raise InputError(
                f"the key {self._key!r} was used for a batch of {min(other):,}, not {self._count:,}. "
                "Ask for as many to see it again, or use a new key for new picks."
            )
        if nodes := [pick["node"] for batch in batches.values() for pick in batch]:
            progress.remark("This key was used before, so these are the picks that it got then.")
            if self._among is not None and (gone := (~np.isin(self._replay.rows(nodes), self._among)).sum()):
                problem = f"{gone:,} of this key's earlier picks are not among today's candidates."
                warnings.warn(problem, stacklevel=5)
        return batches

    def _check_room(self, user: User, core: Core) -> None:
        if (left := core.open_count(self._among)) < self._count:
            whose = f" for user {user.name!r}" if user.name else ""
            where = "" if self._among is None else " among the candidates"
            remedy = "`rebase` onto a larger graph" if self._among is None else "give more candidates"
            raise ExhaustedError(
                f"out of nodes{whose}: asked for {self._count:,}, with {left:,} left to offer{where}. "
                f"Nothing was picked. Ask for fewer, or {remedy}."
            )

    def _holdout(self, user: User, core: Core) -> tuple[list[int], list[int]]:
        """The places in the batch, ascending, and the rows of the picks at random.

        Every pick has the same chance to be random, and each batch has the share as nearly as it can, so that
        a good or bad day touches both groups alike. They are drawn before the model takes the best nodes.
        """
        count, size = self._count, self._candidates
        generator = np.random.default_rng([self._replay.seed(user), user.picks])
        if not (wanted := min(count, int(self._random_share * count + generator.random()))):
            return [], []
        places = sorted(generator.choice(count, wanted, replace=False).tolist())
        drawn = generator.choice(size, min(size, wanted + size - core.open_count(self._among)), replace=False)
        drawn = drawn if self._among is None else self._among[drawn]
        return places, drawn[~core.closed.contains(drawn)][:wanted].tolist()

    def _depletion(self, user: User, core: Core) -> dict[str, Any]:
        """The columns of `asks` from which the report allows for the candidates that were used up."""
        if self._among is None and not self._settings.rebased:
            used = np.ones(user.picks, dtype=bool)
        else:
            query = "SELECT node FROM trials WHERE user = ? AND ask IS NOT NULL ORDER BY id"
            rows = self._replay.rows(self._db.column(query, user.id))
            used = rows >= 0 if self._among is None else np.isin(rows, self._among)
        return {"open": core.open_count(self._among), "used": zlib.compress(np.packbits(used).tobytes())}

    def _new_batch(self, user: User, users_to_go: int) -> list[Pick]:
        db, settings, among, model = self._db, self._settings, self._among, self._replay.ready(user)
        core = model.core
        # Naming only nodes that failed is how one asks to try them again.
        retried = among.tolist() if among is not None and len(among) <= len(model.failed) else []
        if is_retry := bool(retried) and model.failed.issuperset(retried):
            for row in retried:
                core.closed.set(row, False)
        self._check_room(user, core)
        places, random = self._holdout(user, core) if self._random_share and not is_retry else ([], [])
        ask = db.insert(
            "asks",
            user=user.id,
            key=self._key,
            asked_at=db.timestamp(),
            basis=settings.basis_number,
            known=user.rewards,
            candidates=self._candidates,
            pool_known=settings.pool_rewards,
            **(self._depletion(user, core) if random and not settings.repeat else {}),
        )
        for row in random:
            core.take(row)
        core.expect(users_to_go * self._count)
        self._blank_reason = self._blank_reason or core.blank_reason()
        rows = random + core.select(self._count - len(random), among, random)
        means, deviations = (list(map(or_blank, part.tolist())) for part in core.predict(np.array(rows)))
        # Mixed in among the rest, so that whoever runs the trials treats the random picks no differently.
        order, batch = list(range(len(random), self._count)), []
        for pick, place in enumerate(places):
            order.insert(place, pick)
        for i in order:
            shown = {"node": str(self._replay.basis.ids.item(rows[i])), "mean": means[i], "sd": deviations[i]}
            source = "random" if i < len(random) else "model"
            cost = None if core.cost is None else core.cost.item(rows[i])
            model.last_trial = db.insert(
                "trials", user=user.id, source=source, ask=ask, pick=user.picks + i, cost=cost, **shown
            )
            batch.append(self._pick(user, model.last_trial, **shown))
        db.update("users", user.id, picks=core.picks, spent=core.used)
        self._spent[user.name] = core.used
        return batch
