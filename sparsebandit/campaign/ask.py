"""Making and recording batches of picks, in one transaction."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsebandit import progress
from sparsebandit.bandit.core import Rows
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.campaign import holdout
from sparsebandit.campaign.queries import or_blank
from sparsebandit.campaign.replay import Replay, UserModel
from sparsebandit.campaign.users import User, add_user
from sparsebandit.errors import ExhaustedError, InputError

Pick = dict[str, Any]

_ROUND_OFF = 1e-9


class AskTransaction:
    def __init__(self, replay: Replay, count: int, among: Rows | None, key: str | None, random: bool) -> None:
        self._replay, self._db = replay, replay.db
        self._count, self._among, self._key = count, among, key
        self._random_share = 1.0 if random else replay.settings.holdout
        self._overspent: dict[str, float] = {}
        self.blank_reason: str | None = None

    def serve(self, names: Sequence[str]) -> list[Pick]:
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
        if self.blank_reason is None and any(pick["sd"] is None for pick in picks):
            self.blank_reason = "the rewards were too few, or too alike, when these picks were made"
        return picks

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
            stacklevel=4,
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
                    stacklevel=4,
                )

    def _draw_random(self, user: User, model: UserModel) -> holdout.Holdout:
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
        random = holdout.draw(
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
        self.blank_reason = self.blank_reason or core.blank_reason()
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
