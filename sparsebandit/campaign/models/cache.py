"""What a process keeps of a campaign between calls. All of it can be made again from the ledger, and it is
checked against the ledger in each transaction, since other processes write too."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from sparsebandit.campaign.records.settings import Settings, find_basis, read_settings
from sparsebandit.campaign.records.table_words import TableWords
from sparsebandit.campaign.store import Database, Ledger
from sparsebandit.errors import InputError
from sparsebandit.spectrum import Basis

if TYPE_CHECKING:
    from sparsebandit.campaign.models.replay import Replay, Warm

_MARKS = (
    "SELECT asks.id, asked_at, tells.id, told_at FROM settings "
    "LEFT JOIN asks ON asks.id = {} LEFT JOIN tells ON tells.id = {}"
)
"""An ask and a tell, by which a ledger is known again."""
_LAST_MARKS = _MARKS.format("(SELECT max(id) FROM asks)", "(SELECT max(id) FROM tells)")


class Cache:
    """Take `lock` before the ledger's own lock, never after it."""

    def __init__(self, ledger: Ledger, goal: str | None, basis: Basis | None) -> None:
        self.ledger, self.goal, self.loaded = ledger, goal, basis
        self.lock, self.process = threading.RLock(), os.getpid()
        self._warm: Warm | None = None
        self._values: dict[str, Any] | None = None
        self._settings: Settings | None = None
        self._marks: Any = None

    def basis(self, settings: Settings) -> Basis:
        if self.loaded is None or self.loaded.fingerprint != settings.fingerprint:
            self.loaded = find_basis(settings)[0]
        return self.loaded

    def words(self, settings: Settings) -> TableWords | None:
        """None for a graph. Also where the basis cannot be found, since rewards are taken even then."""
        with suppress(InputError):
            return TableWords.of(self.basis(settings))
        return None

    def node_values(self, db: Database, settings: Settings) -> dict[str, Any]:
        """As a policy's keyword arguments."""
        from sparsebandit.campaign.models import node_values

        if settings != self._settings:
            self._settings, self._values, self._warm = settings, None, None
        if self._values is None:
            graph = self.basis(settings).graph
            self._values = {name: given.for_policies(graph) for name, given in node_values.load(db).items()}
        return self._values

    def replay(self, db: Database, settings: Settings) -> Replay:
        """The models for one transaction. The caller holds `lock`."""
        from sparsebandit.campaign.models.replay import Replay, Warm

        kind = Replay
        if settings.pooled:
            from sparsebandit.campaign.models.pooled import PooledReplay

            kind = PooledReplay
        values, last = self.node_values(db, settings), db.execute(_LAST_MARKS).fetchone()
        if self._warm is None or not (last == self._marks or self._continues(db)):
            self._warm = Warm()
        self._marks = last
        return kind(self.ledger, db, settings, self.basis(settings), values, self._warm)

    @contextmanager
    def replaying(self, *, write: bool) -> Iterator[Replay]:
        """A transaction with the models. Those that it uses are kept only if it commits."""
        with self.lock:
            with self.ledger.writing() if write else self.ledger.reading() as db:
                yield (replay := self.replay(db, read_settings(self.ledger, db)))
                marks = db.execute(_LAST_MARKS).fetchone()
            self._marks = marks
            replay.keep()

    def _continues(self, db: Database) -> bool:
        """Whether this is the ledger that was last seen, or a later state of it, and not a backup."""
        return bool(db.execute(_MARKS.format("?", "?"), self._marks[::2]).fetchone() == self._marks)
