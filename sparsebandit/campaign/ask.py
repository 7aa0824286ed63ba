"""Making and recording batches of picks in one transaction, with a share at random as the yardstick."""

import warnings
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks, progress
from sparsebandit.bandit.core import Core, Rows
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.campaign.models.cache import Cache
from sparsebandit.campaign.models.replay import Replay, UserModel
from sparsebandit.campaign.records.queries import Predictions, or_blank
from sparsebandit.campaign.records.settings import read_settings
from sparsebandit.campaign.records.users import User, add_user, user_name
from sparsebandit.errors import ExhaustedError, InputError, LimitError

Pick = dict[str, Any]

_MOST_PICKS = 1_000_000
_ROUND_OFF = 1e-9


def user_names(user: object, users: Any) -> list[str]:
    if users is None:
        return [user_name(user)]
    if user is not None or isinstance(users, str) or not isinstance(users, Iterable):
        raise InputError("give either one user, or a list of users.")
    return list(dict.fromkeys(map(user_name, users)))


def ask(cache: Cache, count: int, only: Any, names: list[str], key: str | None, random: bool) -> Predictions:
    count, random = checks.whole_number("count", count, 1), checks.flag("random", random)
    if count * len(names) > _MOST_PICKS:
        raise LimitError(
            f"one ask makes at most {_MOST_PICKS:,} picks, not {count * len(names):,}. Split it."
        )
    if cache.loaded is None:
        with cache.ledger.reading() as db:
            settings = read_settings(cache.ledger, db)
        cache.basis(settings).graph  # noqa: B018 (loaded before other writers are locked out)
    with cache.replaying(write=True) as replay:
        among = None if only is None else np.unique(replay.basis.graph.rows_of(only))
        return _AskTransaction(replay, count, among, key, random).serve(names)


class Holdout(NamedTuple):
    positions: list[int]
    """In the batch, ascending."""
    rows: list[int]
    open: int | None = None
    used: bytes | None = None
    """`open` and `used` are the columns of `asks`, from which the report undoes depletion."""


_NO_HOLDOUT = Holdout([], [])


def _picked_among(replay: Replay, user: User, among: Rows | None) -> NDArray[np.bool_]:
    """For each of the user's picks so far, whether its node is one of today's candidates."""
    if among is None and replay.settings.basis_number == 1:
        return np.ones(user.picks, dtype=bool)
    query = "SELECT node FROM trials WHERE user = ? AND ask IS NOT NULL ORDER BY id"
    rows = replay.rows([node for (node,) in replay.db.execute(query, (user.id,))])
    return rows >= 0 if among is None else np.isin(rows, among)


def _draw_holdout(
    replay: Replay, user: User, core: Core, count: int, among: Rows | None, share: float
) -> Holdout:
    """Every pick has the same chance to be random, and each batch has the share as nearly as it can, so
    that a good or bad day touches both groups alike. They are drawn before the model takes the best nodes."""
    if not share:
        return _NO_HOLDOUT
    generator = np.random.default_rng([replay.seed(user), user.picks])
    wanted = min(count, int(share * count + generator.random()))
    if not wanted:
        return _NO_HOLDOUT
    positions = sorted(generator.choice(count, wanted, replace=False).tolist())
    size, left = replay.basis.n_nodes if among is None else len(among), core.open_count(among)
    drawn = generator.choice(size, min(size, wanted + size - left), replace=False)
    drawn = drawn if among is None else among[drawn]
    rows = drawn[~core.closed.contains(drawn)][:wanted].tolist()
    if replay.settings.repeat:
        return Holdout(positions, rows)
    return Holdout(
        positions, rows, left, zlib.compress(np.packbits(_picked_among(replay, user, among)).tobytes())
    )


class _AskTransaction:
    def __init__(self, replay: Replay, count: int, among: Rows | None, key: str | None, random: bool) -> None:
        self._replay, self._db = replay, replay.db
        self._count, self._among, self._key = count, among, key
        self._random_share = 1.0 if random else replay.settings.holdout
        self._overspent: dict[str, float] = {}
        self._blank_reason: str | None = None

    def serve(self, names: Sequence[str]) -> Predictions:
        users = [add_user(self._db, name) for name in names]
        asks = {user: ask for user in users if self._key and (ask := self._earlier_ask(user))}
        self._check_repeated_key([self._picks(user, ask) for user, ask in asks.items()])
        unserved = [user for user in users if user not in asks]
        if len(unserved) == 1:  # a bar would cost a single request more than its pick
            asks[unserved[0]] = self._serve(unserved[0], 1)
        elif unserved:
            with progress.bar("Picking", len(unserved), unit="user") as bar:
                for done, user in enumerate(unserved):
                    asks[user] = self._serve(user, len(unserved) - done)
                    bar.update()
        self._warn_of_overspending()
        picks = [pick for user in users for pick in self._picks(user, asks[user])]
        if self._blank_reason is None and any(pick["sd"] is None for pick in picks):
            self._blank_reason = "the rewards were too few, or too alike, when these picks were made"
        return Predictions(self._replay.worded(picks), self._blank_reason)

    def _warn_of_overspending(self) -> None:
        if not self._overspent:
            return
        name, spent = max(self._overspent.items(), key=lambda item: item[1])
        whose = f" of user {name!r}" if name else ""
        others = f", and that of {len(self._overspent) - 1:,} more" if len(self._overspent) > 1 else ""
        budget = self._replay.settings.policy["budget"]
        warnings.warn(
            f"these picks go past the budget{whose} ({spent:,.10g} of {budget:,.10g}){others}. "
            "It is no hard limit, so they were made.",
            stacklevel=5,
        )

    def _earlier_ask(self, user: User) -> int | None:
        row = self._db.execute(
            "SELECT id FROM asks WHERE user = ? AND key = ?", (user.id, self._key)
        ).fetchone()
        return row[0] if row else None

    def _picks(self, user: User, ask: int) -> list[Pick]:
        node_id = self._replay.settings.node_id
        query = "SELECT id, node, mean, sd FROM trials WHERE ask = ? ORDER BY id"
        return [
            {"trial": trial, "user": user.name, "node": node_id(node), "mean": mean, "sd": sd, "reward": None}
            for trial, node, mean, sd in self._db.execute(query, (ask,))
        ]

    def _check_repeated_key(self, batches: list[list[Pick]]) -> None:
        picks = [pick for batch in batches for pick in batch]
        if other := {len(batch) for batch in batches} - {self._count}:
            raise InputError(
                f"the key {self._key!r} was used for a batch of {min(other):,}, not {self._count:,}. "
                "Ask for as many to see it again, or use a new key for new picks."
            )
        if picks:
            progress.remark("This key was used before, so these are the picks that it got then.")
        if picks and self._among is not None:
            outside = ~np.isin(self._replay.rows([pick["node"] for pick in picks]), self._among)
            if outside.any():
                warnings.warn(
                    f"{outside.sum():,} of this key's earlier picks are not among today's candidates.",
                    stacklevel=5,
                )

    def _draw_random(self, user: User, model: UserModel) -> Holdout:
        core, among = model.core, self._among
        # Naming only nodes that failed is how one asks to try them again.
        retry = (
            among is not None and 0 < len(among) <= len(model.failed) and model.failed >= set(among.tolist())
        )
        if retry and among is not None:
            self._replay.in_use.pop(user.id, None)
            for row in among.tolist():
                core.closed.set(row, False)
        self._check_room(user, core)
        random = _draw_holdout(
            self._replay, user, core, self._count, among, 0 if retry else self._random_share
        )
        for row in random.rows:
            core.take(row)
        return random

    def _check_room(self, user: User, policy: ModelCore) -> None:
        if (left := policy.open_count(self._among)) < self._count:
            whose = f" for user {user.name!r}" if user.name else ""
            where = "" if self._among is None else " among the candidates"
            remedy = "`rebase` onto a larger graph" if self._among is None else "give more candidates"
            raise ExhaustedError(
                f"out of nodes{whose}: asked for {self._count:,}, with {left:,} left to offer{where}. "
                f"Nothing was picked. Ask for fewer, or {remedy}."
            )

    def _serve(self, user: User, users_to_go: int) -> int:
        model, settings, basis = self._replay.ready(user), self._replay.settings, self._replay.basis
        core, random = model.core, self._draw_random(user, model)
        core.expect(users_to_go * self._count)
        self._blank_reason = self._blank_reason or core.blank_reason()
        rows = random.rows + core.select(self._count - len(random.rows), self._among, random.rows)
        means, deviations = core.predict(np.array(rows))
        # Mixed in among the rest, so that whoever runs the trials treats the random picks no differently.
        order = list(range(len(random.rows), self._count))
        for pick, position in enumerate(random.positions):
            order.insert(position, pick)
        candidates = basis.n_nodes if self._among is None else len(self._among)
        ask = self._db.insert(
            "asks",
            user=user.id,
            key=self._key,
            asked_at=self._db.timestamp(),
            basis=settings.basis_number,
            known=user.rewards,
            open=random.open,
            used=random.used,
            candidates=candidates,
            pool_known=settings.pool_rewards,
        )
        for i in order:
            model.last_trial = self._db.insert(
                "trials",
                user=user.id,
                node=str(basis.ids.item(rows[i])),
                source="random" if i < len(random.rows) else "model",
                ask=ask,
                pick=user.picks + i,
                mean=or_blank(means.item(i)),
                sd=or_blank(deviations.item(i)),
                cost=None if core.cost is None else core.cost.item(rows[i]),
            )
        self._db.write("UPDATE users SET picks = ?, spent = ? WHERE id = ?", (core.picks, core.used, user.id))
        if core.budget is not None and core.used > core.budget * (1 + _ROUND_OFF):
            self._overspent[user.name] = core.used
        return ask
