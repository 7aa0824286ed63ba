"""The rules by which rewards enter the ledger. They run in one transaction, so an error undoes them all."""

import hashlib
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from sparsebandit import formats, progress
from sparsebandit.campaign import snapshots
from sparsebandit.campaign.cache import Cache
from sparsebandit.campaign.entries import FAILED, Entry, Sheet, TellCounts, read_sheet, shown_reward
from sparsebandit.campaign.observations import Nodes, Observations
from sparsebandit.campaign.outcomes import Outcomes, Trial, find_trials, no_such_trial
from sparsebandit.campaign.settings import Settings, read_settings
from sparsebandit.campaign.spreadsheets import may_have_become
from sparsebandit.campaign.store import Database, archives
from sparsebandit.errors import InputError


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-14)  # a spreadsheet keeps 15 digits


def tell(
    cache: Cache, rows: Any, table: Mapping[str, Any], user: str, key: str | None, correct: bool
) -> dict[str, int]:
    ledger = cache.ledger

    def read_hits(source: Any) -> list[Any]:
        with ledger.reading() as db:
            graph = cache.basis(read_settings(ledger, db)).graph
        return list(formats.read_hits(source, graph, **table).tolist())

    def nodes() -> Nodes:
        costs = cache.node_values(db, settings)["cost"].array if archives.has(db, "cost") else None
        return Nodes(cache.basis(settings).graph, costs)

    sheet = read_sheet(rows, table, read_hits)._replace(user=user, key=key, correct=correct)
    with cache.lock, ledger.writing() as db:
        settings = read_settings(ledger, db)
        if sheet.hits and settings.minimize:
            raise InputError(
                "a bare list of nodes gives each the reward 1, but in this campaign lower is better. "
                "Add a reward column."
            )
        transaction = TellTransaction(db, settings, sheet, nodes)
        counts, touched = transaction.apply(), list(transaction.outcomes.reward_counts)
        overdue = not settings.pooled and snapshots.overdue(db, touched)
    if sheet.hits:
        progress.remark(
            f"With no reward column, its {len(sheet.entries):,} nodes are hits, each with reward 1."
        )
    if overdue:
        cache.refresh_snapshots(touched)
    return asdict(counts)


class TellTransaction:
    """`nodes` is called only for rows that come without a trial number, so the rest need no basis."""

    def __init__(self, db: Database, settings: Settings, sheet: Sheet, nodes: Callable[[], Nodes]) -> None:
        self._db, self._settings, self._sheet, self._nodes = db, settings, sheet, nodes
        self._counts = TellCounts()
        self.outcomes = Outcomes(db, settings, sheet.key)

    def apply(self) -> TellCounts:
        entries = self._sheet.entries
        numbered = self._numbered([entry for entry in entries if entry.trial is not None])
        content = [(trial.name, str(trial.node), reward) for trial, _, reward in numbered]
        observations = None
        if by_node := [entry for entry in entries if entry.trial is None and entry.node]:
            observations = Observations(
                self._db, self._settings, self._sheet, self._nodes(), self.outcomes, self._counts
            )
            content += observations.read(by_node)
        # Stored, so not `repr`, whose escapes follow each Python's version of Unicode.
        self.outcomes.digest = hashlib.sha256(ascii(sorted(content)).encode()).hexdigest()
        told_before = observations is not None and self._told_before()
        self._warn_if_withdrawn({trial.id: new for trial, _, new in numbered if trial.reward is None})
        for trial, position, reward in numbered:
            self._answer(trial, position, reward)
        if observations is not None:
            observations.apply(told_before)
        self.outcomes.finish()
        return self._counts

    def _told_before(self) -> bool:
        keys = self._db.execute("SELECT key FROM tells WHERE digest = ?", (self.outcomes.digest,)).fetchall()
        return any(self._sheet.key in (None, key) for (key,) in keys)

    def _numbered(self, entries: list[Entry]) -> list[tuple[Trial, int, float]]:
        """Each trial with its row's position and reward. They come in the order of the trials, so that
        sorting the sheet does not change the model."""
        found: dict[int, tuple[Trial, int, float]] = {}
        trials = find_trials(self._db, {entry.trial or 0 for entry in entries})
        self.outcomes.expect(trial.user for trial in trials.values())
        for entry in entries:
            trial = self._checked_trial(entry, trials.get(entry.trial or 0))
            if entry.reward is None:
                self._counts.blank += 1
            elif trial.id not in found:
                found[trial.id] = (trial, entry.position, entry.reward)
            elif _same(found[trial.id][2], entry.reward):
                self._counts.unchanged += 1
            else:
                raise self._sheet.error(
                    entry.position,
                    f"trial {trial.id} has the reward {shown_reward(found[trial.id][2])} in an earlier row "
                    f"and {shown_reward(entry.reward)} here. Keep one.",
                )
        return [found[number] for number in sorted(found)]

    def _checked_trial(self, entry: Entry, trial: Trial | None) -> Trial:
        if trial is None:
            problem = no_such_trial(self._db, entry.trial or 0)
            raise self._sheet.error(entry.position, f"{problem} Check that the file came from this campaign.")
        user = entry.user or self._sheet.user
        for kind, written, seen in (("node", trial.node, entry.node), ("user", trial.name, user)):
            if seen and not may_have_become(str(written), seen):
                raise self._sheet.error(
                    entry.position,
                    f"trial {trial.id} was for {kind} {written!r}, not {seen!r}. Is the file from "
                    "another campaign, or was a column sorted on its own? If a spreadsheet has only "
                    f"respelled the ids, delete the {kind} column.",
                )
        return trial

    def _answer(self, trial: Trial, position: int, new: float) -> None:
        old = FAILED if trial.state == "failed" else trial.reward
        if old is None:
            self._settle(trial, new, trial.state == "withdrawn")
            self._counts.failed += new == FAILED
            self._counts.recorded += new != FAILED
        elif _same(old, new):
            self._counts.unchanged += 1
        elif not self._sheet.correct:
            has = "was marked as failed" if old == FAILED else f"already has the reward {old:.15g}"
            raise self._sheet.error(
                position,
                f"trial {trial.id} {has}, not {shown_reward(new)}. Give `correct=True` to replace it.",
            )
        elif FAILED in (old, new):
            self.outcomes.withdraw(trial)
            self._settle(trial, new, trial.ask is None)
            self._counts.corrected += 1
        else:
            self.outcomes.correct(trial.id, trial.user, old, new)
            self._counts.corrected += 1

    def _settle(self, trial: Trial, reward: float, revived: bool) -> None:
        if revived:
            self.outcomes.charge(trial.id, trial.user, 1)
        if reward == FAILED:
            self.outcomes.fail(trial.id, trial.user)
        else:
            self.outcomes.record(trial.id, trial.user, reward, by_node=False)

    def _warn_if_withdrawn(self, rewards: dict[int, float]) -> None:
        """A sheet that is told daily would otherwise bring a withdrawn mistake back in silence."""
        query = "SELECT DISTINCT trial, reward FROM events WHERE reward IS NOT NULL AND trial IN (...)"
        for trial, old in self._db.among(query, rewards):
            if _same(old, rewards[trial]):
                warnings.warn(
                    f"trial {trial} gets the reward {old:.15g} that was withdrawn from it. If it is still "
                    "wrong, withdraw it again, and clear it from the file.",
                    stacklevel=2,
                )
